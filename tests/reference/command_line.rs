//! Generates `command-line.md` from the help that `wstack` prints.

use super::{Table, opening};
use crate::support::*;

const INTRODUCTION: &str = "\
This page lists every `wstack` command with its arguments and flags. [Commands](commands.md)
describes their behaviour, output and exit statuses, and [Daily use](../guide/daily-use.md) shows
the common ones at work.
";

#[test]
fn the_page_is_what_the_commands_say_of_themselves() {
    let world = World::new();
    let top = Help::read(&world, "wstack");
    let common_flags = top.entries("Options:");

    // These two commands have nothing in common but that they start turns.
    let cron_parameters = Help::read(&world, "wstack cron add").parameters();
    let mut turn_flags = Help::read(&world, "wstack run").entries("Options:");
    turn_flags.retain(|flag| cron_parameters.contains(flag) && !common_flags.contains(flag));
    assert!(!turn_flags.is_empty());

    let mut text = opening("Command line", INTRODUCTION, "the output of `--help`");
    text.push_str("\n## Common flags\n\nEvery command takes `--json` and `--help`. ");
    text.push_str("Only `wstack` itself takes `--version`.\n");
    text.push_str(&parameter_table(&common_flags));
    text.push_str("\n## Turn flags\n\nThe commands that start turns share these flags.\n");
    text.push_str(&parameter_table(&turn_flags));

    let mut page = CommandPage {
        world: &world,
        common_flags,
        turn_flags,
        text,
    };
    page.add_subcommands("wstack", &top);
    assert_generated("docs/reference/command-line.md", &page.text);
}

/// The page so far, with the flags that it lists once and not under each command.
struct CommandPage<'a> {
    world: &'a World,
    common_flags: Vec<Entry>,
    turn_flags: Vec<Entry>,
    text: String,
}

impl CommandPage<'_> {
    /// Adds a section for each command under `parent`, and for those under them.
    fn add_subcommands(&mut self, parent: &str, parent_help: &Help) {
        for entry in parent_help.entries("Commands:") {
            if entry.name == "help" {
                continue;
            }
            let command = format!("{parent} {}", entry.name);
            let help = Help::read(self.world, &command);
            let section = self.section(&command, &entry.meaning, &help);
            self.text.push_str(&section);
            self.add_subcommands(&command, &help);
        }
    }

    fn section(&self, command: &str, summary: &str, help: &Help) -> String {
        let level = "#".repeat(command.split(' ').count());
        let usage = help.usage();
        let mut section = format!("\n{level} {command}\n\n{summary}.\n\nUsage: `{usage}`\n");

        let mut parameters = help.parameters();
        parameters.retain(|parameter| !self.common_flags.contains(parameter));
        let starts_turns = self.turn_flags.iter().all(|flag| parameters.contains(flag));
        if starts_turns {
            parameters.retain(|parameter| !self.turn_flags.contains(parameter));
            section.push_str("\nThis command takes the [turn flags](#turn-flags).\n");
        }
        // The usage line already shows an argument that has no description.
        parameters.retain(|parameter| parameter.is_flag() || !parameter.meaning.is_empty());
        section.push_str(&parameter_table(&parameters));

        let examples = help.lines_under("Examples:");
        if !examples.is_empty() {
            section.push_str(&format!("\n```sh\n{}\n```\n", examples.join("\n")));
        }
        section
    }
}

fn parameter_table(parameters: &[Entry]) -> String {
    let mut table = Table::new(&["Argument or flag", "Meaning"]);
    for parameter in parameters {
        let name = format!("`{}`", parameter.name);
        table.add_row(&[&name, &parameter.meaning]);
    }
    table.render()
}

/// The help of one command, with each entry on a single line.
struct Help {
    text: String,
}

impl Help {
    /// Reads the help of a command such as `wstack cron add`.
    fn read(world: &World, command: &str) -> Self {
        let mut arguments: Vec<&str> = command.split(' ').skip(1).collect();
        arguments.push("-h");
        let mut process = world.command(&arguments);
        process.env("COLUMNS", "1000");
        let text = Running::start(&mut process).finish().ok();
        Self { text }
    }

    fn usage(&self) -> &str {
        self.text
            .lines()
            .find_map(|line| line.strip_prefix("Usage: "))
            .expect("every help has a usage line")
    }

    /// Returns the command's arguments, and then its flags under whichever heading they stand.
    fn parameters(&self) -> Vec<Entry> {
        let mut parameters = self.entries("Arguments:");
        for line in self.text.lines() {
            if line == "Options:" || line.ends_with(" options:") {
                parameters.extend(self.entries(line));
            }
        }
        parameters
    }

    fn entries(&self, heading: &str) -> Vec<Entry> {
        let lines = self.lines_under(heading);
        lines.into_iter().map(Entry::parse).collect()
    }

    /// Returns the lines between a heading and the next blank line, without their indentation.
    fn lines_under(&self, heading: &str) -> Vec<&str> {
        self.text
            .lines()
            .skip_while(|line| *line != heading)
            .skip(1)
            .take_while(|line| !line.is_empty())
            .map(str::trim)
            .collect()
    }
}

/// One line of a list in the help: a command, an argument or a flag, and what it means.
#[derive(PartialEq)]
struct Entry {
    name: String,
    meaning: String,
}

impl Entry {
    fn parse(line: &str) -> Self {
        let (name, meaning) = line.split_once("  ").unwrap_or((line, ""));
        Self {
            name: name.to_owned(),
            meaning: meaning.trim().to_owned(),
        }
    }

    fn is_flag(&self) -> bool {
        self.name.starts_with('-')
    }
}
