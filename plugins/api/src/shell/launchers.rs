//! Programs that do something of their own and also start a command, such as `flock` and `uv run`.

use std::path::PathBuf;

use super::{Command, Word, options};

/// What a launcher starts, and where.
pub(super) struct Launch {
    pub launched: Launched,
    pub folder: Folder,
}

/// What a launcher starts.
pub(super) enum Launched {
    /// A program with its arguments.
    Command(Vec<Word>),
    /// Text for a shell.
    Script(Word),
}

/// The folder in which a launcher starts something.
pub(super) enum Folder {
    /// The launcher's own.
    Same,
    Known(PathBuf),
    Unknown,
}

/// How the command line of some launchers is read.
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

/// Returns what a command starts, if it is a launcher and is given anything to start.
pub(super) fn launch_by(command: &Command) -> Option<Launch> {
    if let Some(verb) = command.program()?.strip_prefix("git-") {
        let mut words = vec![Word::literal("git"), Word::literal(verb)];
        words.extend_from_slice(command.arguments());
        return Some(Launch {
            launched: Launched::Command(words),
            folder: Folder::Same,
        });
    }
    for launcher in LAUNCHERS {
        let mut names = launcher.names.iter();
        if let Some(arguments) = names.find_map(|name| arguments_after(name, command)) {
            return Some(Launch {
                launched: launcher.launched(arguments)?,
                folder: launcher.folder(command),
            });
        }
    }
    None
}

impl Launcher {
    fn folder(&self, command: &Command) -> Folder {
        if command.program() != Some("git") {
            return Folder::Same;
        }
        match command.git_directory() {
            Some(directory) if self.rest != Rest::ScriptElsewhere => Folder::Known(directory),
            _ => Folder::Unknown,
        }
    }

    fn launched(&self, arguments: &[Word]) -> Option<Launched> {
        let mut taking_values: Vec<_> = self.taking_values.split_whitespace().collect();
        taking_values.extend(self.taking_scripts);
        let mut rest = options::skip(arguments, &taking_values);
        if self.own_operands > 0 {
            rest = options::skip(
                rest.get(self.own_operands..).unwrap_or_default(),
                &taking_values,
            );
        }
        if self.rest == Rest::Other {
            rest = &[];
        }
        let own = &arguments[..arguments.len() - rest.len()];
        if let Some(script) = options::value_of(own, self.taking_scripts) {
            Some(Launched::Script(script))
        } else if self.rest == Rest::Command {
            Some(Launched::Command(rest.into()))
        } else {
            Word::joined(rest).map(Launched::Script)
        }
    }
}

/// Returns the arguments that follow a launcher's name, if the command starts with that name.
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
