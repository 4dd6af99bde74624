//! Commands that run other commands, or move them to another directory.

use super::find::{Find, STARTING};
use super::flow::{Name, Source, variables_set_by};
use super::launchers::{self, Folder, Launch, Launched};
use super::parser::{MAX_REREAD_BYTES, Parser};
use super::{Command, Word, WordKind, options};

/// No system enters a longer one. Each command holds a copy.
const MAX_DIRECTORY_BYTES: usize = 4096;
/// Stands for the items that `xargs` reads, where the text does not say what they are.
const XARGS_INPUT: &str = "<input of xargs>";
/// Stands for the folder that `cd` is about to enter.
const ENTERED: &str = "<target of cd>";

/// Programs whose success a loop asks for, to choose among its values.
const TESTS: &[&str] = &["test", "[", "grep", "rg", "cmp", "diff"];

impl Parser<'_> {
    /// Lists a command, then whatever it starts.
    pub fn run(&mut self, mut command: Command) {
        command.directory.clone_from(&self.directory);
        command.scope = self.scope;
        command.is_conditional = self.has_tested == Some(true);
        if command
            .program()
            .is_some_and(|program| TESTS.contains(&program))
        {
            self.note_test();
        }
        command.input.clone_from(&self.input);
        if command
            .words
            .first()
            .is_some_and(|name| name.value().is_none())
        {
            self.hide(&format!(
                "the command name `{}` is only known when it runs",
                command.words[0].text
            ));
        }
        let position = self.script.commands.len();
        self.script.commands.push(command.clone());
        self.output = Some(position);
        for (name, source) in variables_set_by(&command) {
            self.bind(name, source);
        }
        let mut transparent = false;
        self.nested(|this| transparent = this.follow(&command));
        // `./timeout` is some other program, and `BASH_ENV=x bash` does more than it shows.
        let is_plain = command.assignments.is_empty()
            && command.words.first().map(|name| &*name.text) == command.program();
        self.script.commands[position].transparent = transparent && is_plain;
    }

    /// Returns whether the command does nothing besides what is now listed.
    fn follow(&mut self, command: &Command) -> bool {
        let rest = command.subcommand();
        let leading = command.leading_options();
        let has = |names: &[&str]| {
            leading
                .iter()
                .any(|word| names.iter().any(|name| word.text.starts_with(name)))
        };
        match command.program().unwrap_or_default() {
            program @ ("cd" | "pushd") => {
                if program == "pushd" {
                    self.bind_variable("DIRSTACK", &[Word::unresolved("$PWD")]);
                }
                self.change_directory(rest.first());
                self.directory
                    .as_ref()
                    .is_some_and(|directory| self.workspace.resolve(directory).is_in_project())
            }
            "popd" => {
                self.change_directory(Some(&Word::unresolved("$DIRSTACK")));
                self.bind(Name::Variable("DIRSTACK".into()), Source::Unknown);
                false
            }
            "command" if has(&["-v", "-V"]) => false,
            "command" | "builtin" => self.start(command, rest),
            "nice" | "ionice" | "stdbuf" | "exec" | "time" => {
                self.start_apart(command, leading, rest) && !has(&["-o", "--output"])
            }
            "timeout" => self.start_apart(command, leading, rest.get(1..).unwrap_or_default()),
            "env" if has(&["-S", "--split-string"]) => {
                self.hide("`env -S` builds its own command line");
                false
            }
            "env" => self.start_apart(command, leading, rest),
            "sudo" | "doas" | "nohup" | "setsid" | "busybox" | "coproc" => {
                self.start_apart(command, leading, rest);
                false
            }
            "xargs" => !rest.is_empty() && self.xargs(command, leading, rest),
            "find" => {
                self.find_actions(command);
                false
            }
            "sh" | "bash" | "zsh" | "dash" | "ksh" => self.shell(command, leading, rest),
            "cmd" | "powershell" | "pwsh" => {
                self.hide("only bash's grammar is understood, and this starts another shell");
                false
            }
            "eval" => Word::joined(command.arguments()).is_some_and(|text| self.interpret(&text)),
            "alias" => {
                for definition in rest {
                    let Some((_, text)) = definition.text.split_once('=') else {
                        continue;
                    };
                    self.implying(|this| {
                        _ = this.interpret(&definition.with_text(&format!("{text} \"$@\"")))
                    });
                }
                false
            }
            "trap" if rest.len() > 1 && rest[0].text != "-" => {
                self.in_subshell(|this| _ = this.interpret(&rest[0]));
                false
            }
            _ => {
                if let Some(launch) = launchers::launch_by(command) {
                    self.launch(command, launch);
                }
                false
            }
        }
    }

    /// Lists what a launcher starts, as implied commands.
    fn launch(&mut self, launcher: &Command, launch: Launch) {
        self.implying(|this| {
            match launch.folder {
                Folder::Same => {}
                Folder::Known(directory) => this.directory = Some(directory),
                Folder::Unknown => this.lose_directory(),
            }
            match launch.launched {
                Launched::Command(words) => _ = this.start(launcher, &words),
                Launched::Script(text) => _ = this.interpret(&text),
            }
        });
    }

    /// Marks the commands that `work` lists as implied. A `cd` among them does not outlast it.
    pub(super) fn implying(&mut self, work: impl FnOnce(&mut Self)) {
        let first = self.script.commands.len();
        self.in_subshell(work);
        for command in &mut self.script.commands[first..] {
            command.implied = true;
        }
    }

    /// Notes the folder that the shell is about to enter, and the one that it leaves.
    fn bind_move(&mut self, target: Word) {
        // The target is worked out first, since it may name the folder that was left before.
        self.bind(Name::StandIn(ENTERED.into()), Source::Folder(target));
        self.bind_variable("OLDPWD", &[Word::unresolved("$PWD")]);
        self.bind_variable("PWD", &[Word::unresolved(ENTERED)]);
    }

    /// Notes the arguments that follow the text of `sh -c`.
    fn bind_parameters(&mut self, words: &[Word]) {
        for (number, word) in words.iter().enumerate().take(10) {
            self.bind_variable(&number.to_string(), std::slice::from_ref(word));
        }
        self.bind_variable("@", words.get(1..).unwrap_or_default());
    }

    fn change_directory(&mut self, target: Option<&Word>) {
        self.bind_move(match target {
            None => Word::unresolved("$HOME"),
            Some(target) if target.text == "-" => Word::unresolved("$OLDPWD"),
            Some(target) => target.clone(),
        });
        self.directory = match target {
            None => self.workspace.user_home.clone(),
            Some(target) if target.text == "-" => None,
            Some(target) => {
                let path = target
                    .path_from(self.directory.as_deref())
                    .map(|path| crate::follow_links(&path));
                path.filter(|path| path.as_os_str().len() <= MAX_DIRECTORY_BYTES)
            }
        };
    }

    fn start(&mut self, wrapper: &Command, words: &[Word]) -> bool {
        if !self.may_reread(bytes_of(words)) {
            return false;
        }
        let (assignments, words) =
            words.split_at(words.iter().take_while(|word| is_assignment(word)).count());
        if !words.is_empty() {
            self.run(Command {
                assignments: assignments.into(),
                words: words.into(),
                stdin: wrapper.stdin.clone(),
                ..Command::default()
            });
        }
        !words.is_empty()
    }

    /// Starts a command as a process of its own.
    fn start_apart(&mut self, wrapper: &Command, leading: &[Word], words: &[Word]) -> bool {
        let moves: &[&str] = match wrapper.program() {
            Some("env") => &["-C", "--chdir"],
            Some("sudo") => &["-D", "--chdir"],
            _ => &[],
        };
        let target = options::value_of(leading, moves);
        let mut started = false;
        self.in_subshell(|this| {
            if target.is_some() {
                this.change_directory(target.as_ref());
            }
            started = this.start(wrapper, words);
        });
        started && target.is_none()
    }

    fn xargs(&mut self, xargs: &Command, leading: &[Word], template: &[Word]) -> bool {
        let mut started = false;
        self.in_subshell(|this| {
            if let Some(list) = options::value_of(leading, &["-a", "--arg-file"]) {
                this.read_from(&list);
            }
            // The globs that stand for a search cover only its first levels.
            let globs = xargs
                .stdin
                .iter()
                .filter(|input| input.kind == WordKind::Glob);
            let first_glob = globs.filter_map(|input| input.text.split_whitespace().next());
            let slot = xargs_slot(leading);
            if let Some(input) = this.input.take() {
                for stand_in in first_glob.chain(slot.as_deref()).chain([XARGS_INPUT]) {
                    this.bind(Name::StandIn(stand_in.into()), input.clone());
                }
            }
            let lines = xargs_lines(xargs, slot, template);
            this.in_loop(|this| {
                started = lines
                    .iter()
                    .all(|line| this.start_apart(&Command::default(), &[], line));
            });
        });
        started
    }

    fn find_actions(&mut self, find: &Command) {
        for start in Find(find).positions_of(STARTING) {
            let action = &find.words[start + 1..];
            let words = action
                .iter()
                .take_while(|word| word.text != ";" && word.text != "+");
            let found = |word: &Word| {
                if word.text.contains("{}") {
                    Word::unresolved(&word.text)
                } else {
                    word.clone()
                }
            };
            let mut words: Vec<_> = words.map(found).collect();
            if words.last().is_some_and(|last| last.text == "{}") {
                words.extend(Find(find).shallow_finds());
            }
            if !self.may_reread(bytes_of(&find.words)) {
                return;
            }
            self.in_subshell(|this| {
                this.bind(
                    Name::StandIn("{}".into()),
                    Source::Printed(Find(find).printing_at(start).into()),
                );
                this.in_loop(|this| {
                    if Find(find).has_test_before(start) {
                        this.note_test();
                    }
                    this.start_apart(find, &[], &words);
                });
            });
        }
    }

    fn shell(&mut self, command: &Command, leading: &[Word], rest: &[Word]) -> bool {
        let has_flag = |flag| {
            leading
                .iter()
                .any(|word| !word.text.starts_with("--") && word.text.contains(flag))
        };
        let source = match rest.first() {
            Some(source) if has_flag('c') => Some(source),
            Some(file) if !has_flag('s') && !["-", "/dev/stdin"].contains(&&*file.text) => {
                if file.text.starts_with("<(") {
                    self.hide("a shell runs the output of another command");
                }
                return false;
            }
            _ if leading
                .iter()
                .any(|word| word.text == "--version" || word.text == "--help") =>
            {
                return false;
            }
            _ => command.stdin.as_ref(),
        };
        let mut followed = false;
        match source {
            Some(source) => self.in_subshell(|this| {
                this.bind_parameters(rest.get(1..).unwrap_or_default());
                followed = this.interpret(source);
            }),
            None => self.hide("a shell reads its commands from a pipe"),
        }
        followed && !has_flag('i') && !leading.iter().any(|word| word.text.starts_with("--"))
    }

    pub(super) fn interpret(&mut self, source: &Word) -> bool {
        if source.value().is_none() {
            self.hide("a shell runs text that is only known when it runs");
        }
        if !self.may_parse_again(&source.text) {
            return false;
        }
        self.script(&source.text);
        source.value().is_some()
    }
}

/// The text that `xargs -I` replaces with each item.
fn xargs_slot(leading: &[Word]) -> Option<String> {
    let attached = leading
        .iter()
        .find_map(|word| word.text.strip_prefix("-I").filter(|slot| !slot.is_empty()));
    attached
        .map(String::from)
        .or_else(|| options::value_of(leading, &["-I"]).map(|word| word.text))
}

/// The command lines that `xargs` builds.
fn xargs_lines(xargs: &Command, slot: Option<String>, template: &[Word]) -> Vec<Vec<Word>> {
    // Each byte of the template may be a place for an item.
    let fits =
        |input: &&Word| input.text.len().saturating_mul(bytes_of(template)) <= MAX_REREAD_BYTES;
    let items: Vec<_> = match xargs
        .stdin
        .as_ref()
        .filter(fits)
        .filter(|input| !input.text.contains(['\'', '"', '\\']))
    {
        Some(input) => {
            let is_guess = input.kind == WordKind::Glob;
            let items = input.text.split_whitespace().take(100);
            items
                .map(|item| Word {
                    is_guess,
                    ..input.with_text(item)
                })
                .collect()
        }
        None => Vec::new(),
    };
    let items = if (1..100).contains(&items.len()) {
        items
    } else {
        vec![Word::unresolved(XARGS_INPUT)]
    };
    let Some(slot) = slot else {
        return vec![[template, &items].concat()];
    };
    let fill = |item: &Word, word: &Word| {
        if !word.text.contains(&slot) {
            word.clone()
        } else if item.value().is_some() {
            word.with_text(&word.text.replace(&slot, &item.text))
        } else if word.text == slot {
            item.clone()
        } else {
            Word::unresolved(&word.text)
        }
    };
    items
        .iter()
        .map(|item| template.iter().map(|word| fill(item, word)).collect())
        .collect()
}

fn bytes_of(words: &[Word]) -> usize {
    words.iter().map(|word| word.text.len() + 1).sum()
}

fn is_assignment(word: &Word) -> bool {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    word.text
        .split_once('=')
        .is_some_and(|(name, _)| is_name(name))
}
