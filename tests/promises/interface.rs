//! Methods, commands, flags and config keys are only ever added to.

use std::collections::BTreeSet;

use super::*;

pub fn record(release: &Path) {
    let world = World::new();
    save(
        &release.join("openrpc.json"),
        format!("{:#}\n", openrpc(&world)),
    );
    save(&release.join("help.txt"), help(&world, "wstack"));
    save(
        &release.join("config.json"),
        format!("{:#}\n", world.wstack(&["config", "show"]).json()),
    );
}

fn openrpc(world: &World) -> Value {
    world.rpc().call("rpc.discover", json!({}))
}

/// The help of a command and of all under it, each after a line `$ COMMAND`.
fn help(world: &World, command: &str) -> String {
    let own = world
        .wstack(&Vec::from_iter(command.split(' ').skip(1).chain(["-h"])))
        .ok();
    let under = entries(&own, "Commands:")
        .filter_map(|it| it.split(' ').next())
        .filter(|it| *it != "help");
    let under: String = under
        .map(|name| help(world, &format!("{command} {name}")))
        .collect();
    format!("$ {command}\n{own}\n{under}")
}

/// The first column of a section.
fn entries<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    let section = help
        .lines()
        .skip_while(move |line| *line != heading)
        .skip(1)
        .take_while(|it| !it.is_empty());
    section
        .filter(|line| !line.starts_with("       "))
        .filter_map(|line| line.trim().split("  ").next())
}

/// What a program may rely on, and what it must supply. The first may only grow, and the second
/// only shrink.
#[derive(Default)]
struct Terms {
    offers: BTreeSet<String>,
    /// Each with the offer that it is a condition of.
    demands: BTreeSet<(String, String)>,
}

impl Terms {
    fn broken_by(&self, now: &Self) -> Vec<String> {
        let gone = self
            .offers
            .difference(&now.offers)
            .map(|it| format!("{it} has gone"));
        let new = now
            .demands
            .difference(&self.demands)
            .filter(|(of, _)| self.offers.contains(of));
        gone.chain(new.map(|(of, what)| format!("{of} now needs {what}")))
            .collect()
    }

    fn of_help(all: &str) -> Self {
        let mut terms = Self::default();
        for page in format!("\n{all}").split("\n$ ").skip(1) {
            let command = page.lines().next().unwrap();
            terms.offers.insert(command.into());
            for heading in page
                .lines()
                .filter(|line| line.ends_with(':') && !line.starts_with(' '))
            {
                for entry in entries(page, heading).filter(|it| it.starts_with('-')) {
                    let value = if entry.contains('<') { " VALUE" } else { "" };
                    let flags = entry.split([',', ' ']).filter(|it| it.starts_with('-'));
                    terms
                        .offers
                        .extend(flags.map(|flag| format!("{command} {flag}{value}")));
                }
            }
            let positions = 1..=entries(page, "Arguments:").count();
            terms
                .offers
                .extend(positions.map(|at| format!("argument {at} of {command}")));
            let usage = page
                .lines()
                .find(|line| line.starts_with("Usage:"))
                .unwrap()
                .split(' ');
            let (flags, values) = (
                usage.clone().filter(|it| it.starts_with("--")),
                usage.filter(|it| it.starts_with('<')),
            );
            let needs = flags
                .map(String::from)
                .chain((1..=values.count()).map(|count| format!("{count} values")));
            terms.demands.extend(needs.map(|it| (command.into(), it)));
        }
        terms
    }

    fn of_openrpc(document: &Value) -> Self {
        let mut terms = Self::default();
        for method in items(&document["methods"]) {
            let name = text(&method["name"]);
            terms.offers.insert(name.into());
            for param in items(&method["params"]) {
                let field = text(&param["name"]);
                terms
                    .demands
                    .extend((param["required"] == true).then(|| (name.into(), field.into())));
                terms.walk(document, &param["schema"], &format!("{name} {field}"), true);
            }
            terms.walk(
                document,
                &method["result"]["schema"],
                &format!("{name} result"),
                false,
            );
            let notification = &method["x-notification"];
            terms.walk(
                document,
                &notification["result"],
                &format!("{name} {}", notification["name"]),
                false,
            );
        }
        terms
    }

    fn walk(&mut self, document: &Value, schema: &Value, at: &str, is_input: bool) {
        if let Some(target) = schema["$ref"].as_str() {
            return self.walk(
                document,
                document.pointer(&target[1..]).unwrap(),
                at,
                is_input,
            );
        }
        let tag = schema["properties"]["type"]["const"]
            .as_str()
            .map(|it| format!("({it})"))
            .unwrap_or_default();
        let at = &format!("{at}{tag}");
        self.offers.insert(at.into());
        let values = ["type", "enum", "const"]
            .into_iter()
            .map(|key| &schema[key]);
        for value in values.flat_map(|it| {
            it.as_array()
                .map_or(std::slice::from_ref(it), Vec::as_slice)
        }) {
            // A result that was sometimes null need not stay so.
            let is_promised = !value.is_null() && (is_input || value != "null");
            self.offers
                .extend(is_promised.then(|| format!("{at} as {value}")));
        }
        for field in items(&schema["required"]).iter().map(text) {
            _ = match is_input {
                true => self.demands.insert((at.into(), field.into())),
                false => self.offers.insert(format!("{at} always with {field}")),
            };
        }
        for choice in ["oneOf", "anyOf", "allOf"]
            .iter()
            .flat_map(|key| items(&schema[key]))
        {
            // An input's new alternative has needs of its own, which old callers do not meet.
            let keys = items(&choice["required"])
                .iter()
                .map(text)
                .take(1)
                .filter(|_| is_input);
            self.walk(
                document,
                choice,
                &format!(
                    "{at}{}",
                    String::from_iter(keys.map(|it| format!("{{{it}}}")))
                ),
                is_input,
            );
        }
        for inner in ["items", "additionalProperties"]
            .map(|key| &schema[key])
            .iter()
            .filter(|it| it.is_object())
        {
            self.walk(document, inner, &format!("{at}[]"), is_input);
        }
        for (field, inner) in schema["properties"].as_object().into_iter().flatten() {
            self.walk(document, inner, &format!("{at}.{field}"), is_input);
        }
    }
}

#[test]
fn methods_and_commands_are_only_added_to() {
    let world = World::new();
    let (methods, commands) = (
        Terms::of_openrpc(&openrpc(&world)),
        Terms::of_help(&help(&world, "wstack")),
    );
    for release in releases() {
        assert_eq!(
            Terms::of_openrpc(&load(&release.join("openrpc.json"))).broken_by(&methods),
            [""; 0]
        );
        let help = fs::read_to_string(release.join("help.txt")).unwrap();
        assert_eq!(Terms::of_help(&help).broken_by(&commands), [""; 0]);
    }
}

#[test]
fn every_earlier_config_key_is_accepted() {
    for release in releases() {
        let world = World::new();
        world.configure(load(&release.join("config.json")));
        assert_lacks(
            world.wstack(&["config", "check"]).exits(0).stderr,
            "warning",
        );
    }
}

#[test]
fn a_break_is_noticed() {
    let read = |name| fs::read_to_string(Path::new(FOLDER).join("0.1.0").join(name)).unwrap();
    let of_openrpc: fn(&str) -> Terms =
        |text| Terms::of_openrpc(&serde_json::from_str(text).unwrap());
    for (file, terms, old, new, complaint) in [
        (
            "openrpc.json",
            of_openrpc,
            "turn/cancel",
            "turn/stop",
            "turn/cancel has gone",
        ),
        (
            "openrpc.json",
            of_openrpc,
            "\"uptimeMs\"",
            "\"uptime\"",
            "daemon/status result.uptimeMs has gone",
        ),
        (
            "openrpc.json",
            of_openrpc,
            "\"tool.started\"",
            "\"tool.began\"",
            "(tool.started) has gone",
        ),
        (
            "openrpc.json",
            of_openrpc,
            "\"required\": false",
            "\"required\": true",
            "turn/start now needs steer",
        ),
        (
            "help.txt",
            Terms::of_help,
            "--detach",
            "--leave",
            "wstack run --detach has gone",
        ),
        (
            "help.txt",
            Terms::of_help,
            "--max-cost <",
            "--max-cost ",
            "wstack cron add --max-cost VALUE has gone",
        ),
        (
            "help.txt",
            Terms::of_help,
            "[PROMPT]",
            "<PROMPT>",
            "wstack run now needs 1 values",
        ),
    ] {
        assert_has(
            terms(&read(file))
                .broken_by(&terms(&read(file).replace(old, new)))
                .join("\n"),
            complaint,
        );
    }
}
