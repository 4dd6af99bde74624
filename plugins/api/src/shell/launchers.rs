//! Programs that do something of their own and also start a command, such as `flock` and `uv run`.

use super::parser::Parser;
use super::{Command, Word, options};

struct Launcher {
    /// Each is a program with its subcommands, such as `uv run`.
    names: &'static [&'static str],
    /// Options whose value is the next word.
    taking_values: &'static str,
    /// Options whose value is text for a shell.
    taking_scripts: &'static [&'static str],
    /// How many operands of its own come before the command.
    own_operands: usize,
    rest: Rest,
}

/// What the words after the launcher's own are.
#[derive(PartialEq)]
enum Rest {
    Command,
    /// They are joined and given to a shell.
    Script,
    /// Likewise, in directories that are not known.
    ScriptElsewhere,
    Other,
}

const fn launcher(names: &'static [&'static str], taking_values: &'static str) -> Launcher {
    Launcher {
        names,
        taking_values,
        taking_scripts: &[],
        own_operands: 0,
        rest: Rest::Command,
    }
}

const LAUNCHERS: &[Launcher] = &[
    launcher(
        &[
            "chronic",
            "eatmydata",
            "fakeroot",
            "torsocks",
            "unbuffer",
            "valgrind",
            "cross-env",
        ],
        "",
    ),
    launcher(
        &[
            "bundle exec",
            "pipenv run",
            "poetry run",
            "pdm run",
            "hatch run",
            "git bisect run",
        ],
        "",
    ),
    launcher(
        &[
            "prlimit",
            "setpriv",
            "numactl",
            "ssh-agent",
            "dbus-run-session",
        ],
        "",
    ),
    launcher(&["caffeinate"], "-t -w"),
    launcher(&["proxychains", "proxychains4"], "-f"),
    launcher(&["strace", "ltrace"], "-o -e -p -s -u -E -P -a"),
    launcher(&["unshare"], "-S -G --setuid --setgid"),
    launcher(
        &["systemd-run"],
        "-u --unit -p --property -E --setenv --slice",
    ),
    launcher(&["xvfb-run"], "-s --server-args -n --server-num -e -f"),
    launcher(&["dotenv"], "-e -v -f"),
    launcher(
        &["conda run", "mamba run", "micromamba run"],
        "-n --name -p --prefix",
    ),
    launcher(
        &["uv run"],
        "--with --with-requirements -p --python --extra --group --package --env-file",
    ),
    Launcher {
        taking_scripts: &["-c", "--call"],
        ..launcher(&["npx", "npm exec", "npm x"], "-p --package -w --workspace")
    },
    launcher(&["pnpm exec", "yarn exec"], ""),
    Launcher {
        own_operands: 1,
        ..launcher(&["taskset", "chrt", "faketime", "direnv exec"], "")
    },
    Launcher {
        own_operands: 1,
        ..launcher(&["rustup run"], "")
    },
    Launcher {
        own_operands: 1,
        taking_scripts: &["-c", "--command"],
        ..launcher(&["flock"], "-w --wait --timeout -E --conflict-exit-code")
    },
    Launcher {
        taking_scripts: &["-c", "--command"],
        ..launcher(&["runuser"], "-u --user -g --group")
    },
    Launcher {
        taking_scripts: &[
            "-c",
            "--command",
            "-qc",
            "-ec",
            "-qec",
            "-qfc",
            "-qefc",
            "-lc",
        ],
        rest: Rest::Other,
        ..launcher(&["su", "sg", "script"], "")
    },
    Launcher {
        taking_scripts: &["--run", "--command"],
        rest: Rest::Other,
        ..launcher(&["nix-shell"], "")
    },
    Launcher {
        taking_scripts: &["-x", "--exec"],
        rest: Rest::Other,
        ..launcher(&["git rebase"], "")
    },
    Launcher {
        rest: Rest::Script,
        ..launcher(&["watch"], "-n --interval")
    },
    Launcher {
        rest: Rest::ScriptElsewhere,
        ..launcher(&["git submodule foreach"], "")
    },
];

impl Parser<'_> {
    /// Lists what a launcher starts, as implied commands.
    pub(super) fn follow_launcher(&mut self, command: &Command) {
        let Some(program) = command.program() else {
            return;
        };
        if let Some(verb) = program.strip_prefix("git-") {
            let words = [
                &[Word::literal("git"), Word::literal(verb)],
                command.arguments(),
            ]
            .concat();
            return self.implying(|this| _ = this.start(command, &words));
        }
        for launcher in LAUNCHERS {
            if let Some(arguments) = launcher
                .names
                .iter()
                .find_map(|name| arguments_after(name, command))
            {
                return self.implying(|this| this.launch(launcher, command, arguments));
            }
        }
    }

    /// Marks the commands that `work` lists as implied. A `cd` among them does not outlast it.
    pub(super) fn implying(&mut self, work: impl FnOnce(&mut Self)) {
        let first = self.script.commands.len();
        self.in_subshell(work);
        for command in &mut self.script.commands[first..] {
            command.implied = true;
        }
    }

    fn launch(&mut self, launcher: &Launcher, command: &Command, arguments: &[Word]) {
        if command.program() == Some("git") {
            match command
                .git_directory()
                .filter(|_| launcher.rest != Rest::ScriptElsewhere)
            {
                Some(directory) => self.directory = Some(directory),
                None => self.lose_directory(),
            }
        }
        let mut taking_values: Vec<_> = launcher.taking_values.split_whitespace().collect();
        taking_values.extend(launcher.taking_scripts);
        let mut rest = options::skip(arguments, &taking_values);
        if launcher.own_operands > 0 {
            rest = options::skip(
                rest.get(launcher.own_operands..).unwrap_or_default(),
                &taking_values,
            );
        }
        if launcher.rest == Rest::Other {
            rest = &[];
        }
        let own = &arguments[..arguments.len() - rest.len()];
        if let Some(script) = options::value_of(own, launcher.taking_scripts) {
            self.interpret(&script);
        } else if launcher.rest == Rest::Command {
            self.start(command, rest);
        } else if let Some(script) = Word::joined(rest) {
            self.interpret(&script);
        }
    }
}

/// The arguments that follow a launcher's name, if the command starts with that name.
fn arguments_after<'a>(name: &str, command: &'a Command) -> Option<&'a [Word]> {
    let mut parts = name.split(' ');
    if parts.next() != command.program() {
        return None;
    }
    let mut arguments = command.arguments();
    for subcommand in parts {
        let (next, rest) =
            options::skip(arguments, options::taking_values(command.program()?)).split_first()?;
        if next.text != subcommand {
            return None;
        }
        arguments = rest;
    }
    Some(arguments)
}
