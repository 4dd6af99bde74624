//! The browser tools, on a real Chromium. Its processes and ports are looked up in `/proc`.
#![cfg(target_os = "linux")]

mod e2e_plan;
mod frames;
mod lifecycle;
mod network;
mod pages;

use std::path::PathBuf;

use crate::support::*;

/// A world whose `tool` calls act in the browser session `b1`.
struct Visitor {
    world: World,
    site: Site,
}

impl Visitor {
    /// Serves these pages, and opens their origin. `None` if there is no Chromium.
    fn of(pages: &[(&'static str, &str)]) -> Option<Self> {
        let pages: Vec<_> = pages
            .iter()
            .map(|(path, html)| (*path, (*html).to_owned()))
            .collect();
        Self::on(Site::start(move |visit| {
            let page = pages
                .iter()
                .find(|(path, _)| visit.path.split('?').next() == Some(path));
            page.map_or(Page::status(404), |(_, html)| Page::html(html.as_str()))
        }))
    }

    fn on(site: Site) -> Option<Self> {
        let mut world = World::new();
        world
            .env
            .push(("WRONGSTACK_BROWSER_PRIVATE_ORIGINS", site.origin.clone()));
        are_installed(&["chromium"], &std::env::var("PATH").unwrap())
            .then_some(Self { world, site })
    }

    #[track_caller]
    fn open(&self, path: &str) -> String {
        self.world
            .tool("browser_open", json!({ "url": self.site.url(path) }))
            .ok()
    }

    #[track_caller]
    fn call(&self, tool: &str, mut input: Value) -> Ran {
        input
            .as_object_mut()
            .unwrap()
            .entry("sessionId")
            .or_insert("b1".into());
        self.world.tool(&format!("browser_{tool}"), input)
    }

    #[track_caller]
    fn on_element(&self, tool: &str, selector: &str) -> Ran {
        self.call(tool, json!({ "selector": selector }))
    }

    #[track_caller]
    fn evaluate(&self, expression: &str) -> String {
        self.call("evaluate", json!({ "expression": expression }))
            .ok()
            .trim_end()
            .into()
    }

    /// With the site's origin left out.
    #[track_caller]
    fn snapshot(&self) -> String {
        self.call("snapshot", json!({}))
            .ok()
            .replace(&self.site.origin, "")
    }
}

/// The running browser, as the system sees it.
struct Chromium {
    pid: u32,
    profile: PathBuf,
}

impl Chromium {
    #[track_caller]
    fn named_in(status: &str) -> Self {
        let pid = after(status, "process ").parse().unwrap();
        let command = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
        let profile = after(&command, "--user-data-dir=")
            .split([' ', '\0'])
            .next()
            .unwrap()
            .into();
        Self { pid, profile }
    }

    #[track_caller]
    fn of(world: &World) -> Self {
        Self::named_in(&world.tool("browser_status", json!({})).ok())
    }

    /// Every one has the profile among its arguments, even those that leave the process group.
    fn processes(&self) -> Vec<u32> {
        let names = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .map(|it| it.file_name());
        let is_ours = |pid: &u32| {
            let command =
                std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            command.contains(self.profile.to_str().unwrap()) && is_alive(*pid)
        };
        names
            .filter_map(|name| name.to_str()?.parse().ok())
            .filter(is_ours)
            .collect()
    }

    #[track_caller]
    fn wait_until_gone(&self) {
        eventually("the browser is gone", || {
            (self.processes().is_empty() && !self.profile.exists()).then_some(())
        });
    }
}

/// The rest of the line.
#[track_caller]
fn after<'a>(text: &'a str, start: &str) -> &'a str {
    let (_, rest) = text
        .split_once(start)
        .unwrap_or_else(|| panic!("expected {start:?} in:\n{text}"));
    rest.lines().next().unwrap()
}

#[track_caller]
fn size_of_screenshot(answer: &str) -> [u32; 2] {
    let png = std::fs::read(after(answer, "Saved as ")).unwrap();
    assert!(png.starts_with(b"\x89PNG"));
    [16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap()))
}

const FORM: &str = r#"<title>Sign up</title><h1>Join <em>us</em></h1>
    <form method=post action=/welcome enctype=multipart/form-data>
    <label>Name <input name=name value=old></label> <input name=password aria-label=Password oninput="console.log(value)">
    <select name=plan aria-label=Plan><option value=free>Free<option value=pro>Professional</select>
    <label><input type=checkbox name=agreed> I agree</label> <input type=file name=photo hidden>
    <button>Sign up</button></form>"#;

#[test]
fn an_agent_fills_in_a_form_takes_a_screenshot_and_leaves_no_process() {
    let site = Site::start(|visit| match visit.path.as_str() {
        "/" => Page::html(FORM),
        _ => Page::html([b"<title>Welcome</title><pre>", &visit.body[..]].concat()),
    });
    let Some(Visitor { mut world, site }) = Visitor::on(site) else {
        return;
    };
    let password = "s3cr&t w0rd";
    world.env.push(("LOGIN_PASSWORD", password.into()));
    world.write("me.txt", "a portrait");
    let (look, in_b1) = (Gate::default(), |tool: &str, mut input: Value| {
        input["sessionId"] = "b1".into();
        world.model.calls(tool, input);
    });
    world.model.calls(
        "tool_search",
        json!({ "query": "fill in a form in a browser" }),
    );
    world.model.calls(
        "browser_open",
        json!({ "url": site.origin, "width": 800, "height": 600 }),
    );
    in_b1("browser_snapshot", json!({}));
    in_b1("browser_type", json!({ "selector": "e1", "text": "Ada" }));
    in_b1(
        "browser_type",
        json!({ "selector": "label=Password", "secretEnv": "LOGIN_PASSWORD" }),
    );
    in_b1(
        "browser_select",
        json!({ "selector": "select", "value": "Professional" }),
    );
    in_b1("browser_click", json!({ "selector": "text=I agree" }));
    in_b1(
        "browser_upload",
        json!({ "selector": "[type=file]", "files": ["me.txt"] }),
    );
    in_b1(
        "browser_evaluate",
        json!({ "expression": "new URLSearchParams(new FormData(document.forms[0])) + ''" }),
    );
    in_b1(
        "browser_click",
        json!({ "selector": "role=button[name=\"Sign up\"]" }),
    );
    in_b1("browser_snapshot", json!({}));
    in_b1("browser_screenshot", json!({}));
    world.model.calls("browser_status", json!({}));
    world.model.replies(
        Reply::call("browser_close", json!({ "sessionId": "b1" })).held_at("browser_close", &look),
    );
    world.model.says("Signed up.");

    let turn = world.start(&["--allow", "browser_*"], "Sign me up.");
    world.model.wait_for_requests(14);
    let chromium = Chromium::named_in(&world.model.last_result());
    assert!(chromium.processes().len() > 2 && chromium.profile.is_dir());
    look.open();
    turn.finish().ok();

    chromium.wait_until_gone();
    let sent = site
        .visits()
        .into_iter()
        .find(|it| it.path == "/welcome")
        .unwrap();
    for part in [
        "\r\n\r\nAda\r\n",
        password,
        "\r\n\r\npro\r\n",
        "name=\"agreed\"",
        "me.txt",
        "a portrait",
    ] {
        assert_has(String::from_utf8_lossy(&sent.body), part);
    }
    assert!(sent.headers.get("proxy-authorization").is_none());
    let results: Vec<_> = world
        .model
        .last_request()
        .results()
        .iter()
        .map(|it| it.replace(&site.origin, ""))
        .collect();
    assert_has(&results[0], "browser_type: ");
    assert!(
        !world
            .model
            .last_request()
            .tools()
            .iter()
            .any(|name| name.starts_with("browser"))
    );
    let outline = r#"Page: / "Sign up"

heading "Join us" level=1
form
  textbox "Name" value="old" [ref=e1]
  textbox "Password" [ref=e2]
  combobox "Plan" value="Free" [ref=e3]
    option "Free" selected [ref=e4]
    option "Professional" [ref=e5]
  checkbox "I agree" [ref=e6]
  button "Sign up" [ref=e7]

Console errors: 0
Failed requests: 0 of 1"#;
    assert_eq!(results[2], outline);
    assert_has(
        &results[8],
        "name=Ada&password=[REDACTED:LOGIN_PASSWORD]&plan=pro",
    );
    assert_has(&results[9], "Page: /welcome \"Welcome\"");
    assert_has(&results[10], "name=\"password\" [REDACTED:LOGIN_PASSWORD]");
    assert_has(&results[10], "log: [REDACTED:LOGIN_PASSWORD]");
    assert_eq!(size_of_screenshot(&results[11]), [800, 600]);
    assert_eq!(world.model.last_request().images().len(), 1);
    let trace = std::fs::read_to_string(after(&results[13], "Trace: ")).unwrap();
    assert_has(
        &trace,
        "type the secret $LOGIN_PASSWORD into `label=Password`",
    );
    assert_has(&trace, &format!("POST {}: 200", site.url("/welcome")));
    // The letters alone can turn up by chance in a screenshot's Base64.
    for start in ["s3cr&", "s3cr%", "s3cr\\"] {
        assert_lacks(world.stored() + &results.concat(), start);
    }
    assert_eq!(std::fs::read_dir(&world.project).unwrap().count(), 1);
}
