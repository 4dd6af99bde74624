//! Walks bash's syntax tree, keeping track of the directory.

use std::path::PathBuf;

use tree_sitter::Node;

use super::find::Find;
use super::flow::{Binding, Name, Site, Source};
use super::{Command, Redirection, Script, Word};
use crate::Workspace;

/// Keeps the recursion well inside a thread's stack.
const MAX_DEPTH: usize = 100;
/// Wrappers and inner shells read text again, and `xargs` multiplies that at each level.
pub(super) const MAX_REREAD_BYTES: usize = 4 << 20;
/// What starting the grammar counts for, however short the text.
const LEAST_SCRIPT_BYTES: usize = 1 << 10;

pub(super) struct Parser<'a> {
    pub script: &'a mut Script,
    pub workspace: &'a Workspace,
    pub directory: Option<PathBuf>,
    /// What the pipe gives to the next command, if that is known.
    piped: Option<Word>,
    is_after_pipe: bool,
    /// The latest of the script's bindings that holds here.
    pub scope: Option<usize>,
    /// What the commands of the current statement read.
    pub input: Option<Source>,
    /// The position of the command that ran last, which printed what a pipe or a substitution
    /// passes on.
    pub output: Option<usize>,
    /// Whether the loop around this point has tested anything yet. `None` outside of loops.
    pub has_tested: Option<bool>,
    depth: usize,
    reread: usize,
    /// Those of `HOME` and `PWD` that the script does nothing with but read.
    pub only_read: Vec<&'static str>,
}

impl<'a> Parser<'a> {
    pub fn new(script: &'a mut Script, workspace: &'a Workspace) -> Self {
        let text = &script.text;
        let is_read =
            |(at, _): (usize, &str)| text[..at].ends_with('$') || text[..at].ends_with("${");
        let only_read = ["HOME", "PWD"]
            .into_iter()
            .filter(|name| text.match_indices(name).all(is_read))
            .collect();
        let directory = Some(workspace.cwd.clone());
        Self {
            script,
            workspace,
            directory,
            piped: None,
            is_after_pipe: false,
            scope: None,
            input: None,
            output: None,
            has_tested: None,
            depth: 0,
            reread: 0,
            only_read,
        }
    }

    pub fn script(&mut self, source: &str) {
        let mut parser = tree_sitter::Parser::new();
        let ready = parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .is_ok();
        let Some(tree) = ready.then(|| parser.parse(source, None)).flatten() else {
            return self.hide("it cannot be parsed");
        };
        if tree.root_node().has_error() {
            match super::heredocs::inline_first(tree.root_node(), source) {
                Some(simpler) if self.may_parse_again(&simpler) => {
                    return self.nested(|this| this.script(&simpler));
                }
                _ => self.hide("it cannot be parsed"),
            }
        }
        // The grammar reads two subshells here, and bash reads arithmetic.
        let mut continued = source.split("(\\\n").skip(1);
        if continued.any(|rest| rest.trim_start_matches("\\\n").starts_with('(')) {
            self.hide("an operator is split over two lines");
        }
        self.statement(tree.root_node(), source, &[]);
    }

    pub fn hide(&mut self, reason: &str) {
        self.script.hidden.get_or_insert_with(|| reason.into());
    }

    /// Hides a test or a sum that may hold a substitution in quotes, which arithmetic still runs.
    fn distrust_quoted_substitutions(&mut self, text: &str) {
        if text.contains(['\'', '\\']) && (text.contains("$(") || text.contains('`')) {
            self.hide("arithmetic may run what stands in its quotes");
        }
    }

    pub fn may_reread(&mut self, bytes: usize) -> bool {
        self.reread = self.reread.saturating_add(bytes);
        if self.reread > MAX_REREAD_BYTES {
            self.hide("it starts too many commands to follow");
        }
        self.reread <= MAX_REREAD_BYTES
    }

    pub fn may_parse_again(&mut self, source: &str) -> bool {
        self.may_reread(source.len().max(LEAST_SCRIPT_BYTES))
    }

    pub fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            return self.hide("it is nested too deeply");
        }
        self.depth += 1;
        work(self);
        self.depth -= 1;
    }

    /// A `cd` or a variable in `work` does not outlast it.
    pub fn in_subshell(&mut self, work: impl FnOnce(&mut Self)) {
        let directory = self.directory.clone();
        let scope = self.scope;
        work(self);
        self.directory = directory;
        self.scope = scope;
    }

    /// Reads what runs once for each value of a list.
    pub fn in_loop(&mut self, work: impl FnOnce(&mut Self)) {
        let outer = self.has_tested;
        self.has_tested = Some(outer == Some(true));
        work(self);
        self.has_tested = outer;
    }

    /// Notes that the rest of the loop may run for only some of its values.
    pub fn note_test(&mut self) {
        if self.has_tested.is_some() {
            self.has_tested = Some(true);
        }
    }

    pub fn bind(&mut self, name: Name, source: Source) {
        let site = Site {
            directory: self.directory.clone(),
            scope: self.scope,
        };
        self.scope = Some(self.script.bindings.len());
        self.script.bindings.push(Binding { name, source, site });
    }

    pub fn bind_variable(&mut self, name: &str, words: &[Word]) {
        self.bind(Name::Variable(name.into()), Source::Words(words.into()));
    }

    /// Notes that the shell is in a folder which nothing can tell.
    pub fn lose_directory(&mut self) {
        self.directory = None;
        self.bind(Name::Variable("PWD".into()), Source::Unknown);
    }

    /// Makes a file the input of the current statement.
    pub fn read_from(&mut self, file: &Word) {
        let words = vec![Word::literal("cat"), file.clone()];
        let cat = Command {
            words,
            directory: self.directory.clone(),
            scope: self.scope,
            ..Command::default()
        };
        self.input = Some(Source::Printed(cat.into()));
    }

    /// The grammar hangs the redirections of `a && b > f` on the whole list; they belong to its
    /// last command.
    pub fn statement(&mut self, node: Node<'_>, source: &str, redirects: &[Node<'_>]) {
        let input = self.input.clone();
        self.nested(|this| match node.kind() {
            "command"
            | "declaration_command"
            | "unset_command"
            | "variable_assignment"
            | "variable_assignments" => {
                this.command(node, source, redirects);
            }
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let own = children(node)
                    .into_iter()
                    .filter(|child| Some(*child) != body);
                let all: Vec<_> = own.chain(redirects.iter().copied()).collect();
                match body {
                    Some(body) => this.statement(body, source, &all),
                    None => this.redirect_block(&all, source),
                }
            }
            "list" | "pipeline" | "negated_command" => {
                let parts = flatten(node);
                for (index, part) in parts.iter().enumerate() {
                    let redirects = if index + 1 == parts.len() {
                        redirects
                    } else {
                        &[]
                    };
                    match node.kind() {
                        "pipeline" => {
                            let before = this.script.commands.len();
                            this.is_after_pipe = index > 0 && part.kind() == "command";
                            if index > 0 {
                                this.input = this.output.map(Source::Output);
                            }
                            this.in_subshell(|this| this.statement(*part, source, redirects));
                            let feeds = index + 1 < parts.len() && part.kind() == "command";
                            this.piped = this.script.commands[before..]
                                .last()
                                .filter(|_| feeds)
                                .and_then(known_output);
                        }
                        _ => this.statement(*part, source, redirects),
                    }
                }
            }
            "for_statement" | "while_statement" => {
                this.redirect_block(redirects, source);
                this.in_loop(|this| this.block(node, source));
            }
            _ => {
                this.redirect_block(redirects, source);
                this.block(node, source);
            }
        });
        self.input = input;
    }

    fn block(&mut self, node: Node<'_>, source: &str) {
        let before = self.directory.clone();
        let scope = self.scope;
        let mut listed = Vec::new();
        match node.kind() {
            "for_statement" => listed = self.loop_header(node, source),
            "if_statement" | "case_statement" => self.note_test(),
            "comment" => return,
            "file_redirect" | "herestring_redirect" => return self.redirect_block(&[node], source),
            "test_command" => {
                self.distrust_quoted_substitutions(&source[node.byte_range()]);
                self.run(Command {
                    words: vec![Word::literal("test")],
                    ..Command::default()
                });
            }
            // Arithmetic sets variables, and runs the substitutions in an array's subscript.
            "compound_statement" if source[node.byte_range()].starts_with("((") => {
                self.distrust_quoted_substitutions(&source[node.byte_range()]);
                self.run(Command {
                    words: vec![Word::literal("let")],
                    ..Command::default()
                });
            }
            "word" | "regex" | "extglob_pattern" => {
                self.distrust_substitutions(&source[node.byte_range()])
            }
            "command_substitution" => {
                self.output = None;
                let text = &source[node.byte_range()];
                if text.starts_with('`') && text.contains('\\') {
                    self.hide("it has escapes between backquotes");
                }
            }
            _ => {}
        }
        // `next_sibling` would start from the root each time, which is far away in a long chain.
        let all: Vec<_> = node.children(&mut node.walk()).collect();
        for (at, &child) in all.iter().enumerate().filter(|(_, child)| child.is_named()) {
            if listed.binary_search(&child.start_byte()).is_ok() {
                continue;
            }
            if all.get(at + 1).is_some_and(|next| next.kind() == "&") {
                self.in_subshell(|this| this.statement(child, source, &[]));
            } else {
                self.statement(child, source, &[]);
            }
        }
        match node.kind() {
            "subshell" | "command_substitution" | "process_substitution" => {
                self.directory = before;
                self.scope = scope;
                if node.kind() == "command_substitution" {
                    let name = Name::StandIn(source[node.byte_range()].trim().into());
                    self.bind(name, self.output.map_or(Source::Unknown, Source::Output));
                }
            }
            "if_statement" | "while_statement" | "for_statement" | "c_style_for_statement"
                if (self.directory != before || before.is_none()) && !has_alternatives(node) =>
            {
                let either = Source::FolderHereOrAt(Site {
                    directory: before,
                    scope,
                });
                self.bind(Name::Variable("PWD".into()), either);
                self.directory = None;
            }
            "if_statement" | "case_statement" | "function_definition"
                if self.directory != before =>
            {
                self.lose_directory();
            }
            _ => {}
        }
    }

    /// Reads the words of `for NAME in WORDS`, and returns the bytes at which they start.
    fn loop_header(&mut self, node: Node<'_>, source: &str) -> Vec<usize> {
        let values: Vec<_> = node
            .children_by_field_name("value", &mut node.walk())
            .collect();
        let mut words: Vec<_> = values
            .iter()
            .map(|value| self.word(*value, source))
            .collect();
        if words.is_empty() {
            words.push(Word::unresolved("$@"));
        }
        if let Some(name) = node.child_by_field_name("variable") {
            self.bind_variable(&source[name.byte_range()], &words);
        }
        values.iter().map(Node::start_byte).collect()
    }

    /// The grammar leaves substitutions as plain text in a few places.
    pub fn distrust_substitutions(&mut self, text: &str) {
        let unescaped = text
            .replace("\\\\", "")
            .replace("\\`", "")
            .replace("\\$", "");
        if unescaped.contains('`') || unescaped.contains("$(") {
            self.hide("it has a substitution that cannot be followed");
        }
    }

    fn command(&mut self, node: Node<'_>, source: &str, redirects: &[Node<'_>]) {
        let mut command = Command {
            stdin: self.piped.take(),
            ..Command::default()
        };
        command.is_piped_into = std::mem::take(&mut self.is_after_pipe);
        let mut following = Vec::new();
        let parts = if node.kind() == "variable_assignment" {
            vec![node]
        } else {
            children(node)
        };
        if let ("declaration_command" | "unset_command", Some(keyword)) =
            (node.kind(), node.child(0))
        {
            command.words.push(Word::literal(keyword.kind()));
        }
        let mut previous_end = None;
        for part in parts.iter().chain(redirects) {
            // Bash joins `gi\` and `t` on the next line; the grammar sees two words.
            let gap = previous_end.and_then(|end| source.get(end..part.start_byte()));
            if gap.is_some_and(|gap| !gap.is_empty() && gap.replace("\\\n", "").is_empty()) {
                self.hide("a word is split over two lines");
            }
            // It also drops the dash of `cat - <<END`.
            if gap.is_some_and(|gap| gap.trim() == "-") {
                command.words.push(Word::literal("-"));
            }
            previous_end = Some(part.end_byte());
            self.part(*part, source, &mut command, &mut following);
        }
        self.run(command);
        for statement in following {
            self.statement(statement, source, &[]);
        }
    }

    fn redirect_block(&mut self, redirects: &[Node<'_>], source: &str) {
        let mut following = Vec::new();
        for node in redirects {
            self.part(*node, source, &mut Command::default(), &mut following);
        }
        for statement in following {
            self.statement(statement, source, &[]);
        }
    }

    /// `following` receives the rest of a here-document's line, which the grammar puts inside it.
    fn part<'t>(
        &mut self,
        node: Node<'t>,
        source: &str,
        command: &mut Command,
        following: &mut Vec<Node<'t>>,
    ) {
        match node.kind() {
            "comment" | "file_descriptor" | "heredoc_start" | "heredoc_end" | "heredoc_body" => {}
            "variable_assignment" if command.words.is_empty() => {
                command.assignments.push(self.word(node, source))
            }
            // As in `time (make)`.
            "subshell" => following.push(node),
            "file_redirect" => self.file_redirect(node, source, command),
            "herestring_redirect" => {
                command.stdin = children(node).pop().map(|word| self.word(word, source));
                self.input = Some(Source::Words(command.stdin.as_slice().into()));
            }
            "heredoc_redirect" => {
                command.stdin = Some(self.heredoc(node, source));
                self.input = Some(Source::Words(command.stdin.as_slice().into()));
                let right = node.child_by_field_name("right");
                for child in children(node) {
                    if Some(child) == right || child.kind() == "pipeline" {
                        following.push(child);
                    } else {
                        self.part(child, source, command, following);
                    }
                }
            }
            _ => command.words.push(self.word(node, source)),
        }
    }

    fn file_redirect(&mut self, node: Node<'_>, source: &str, command: &mut Command) {
        let operator = node
            .children(&mut node.walk())
            .find(|child| !child.is_named())
            .map_or("", |operator| operator.kind());
        let destinations: Vec<_> = node
            .children_by_field_name("destination", &mut node.walk())
            .collect();
        let mut destinations = destinations.into_iter();
        if !operator.ends_with('-')
            && let Some(destination) = destinations.next()
        {
            let target = self.word(destination, source);
            let is_descriptor = operator.ends_with('&')
                && target
                    .text
                    .bytes()
                    .all(|byte| byte.is_ascii_digit() || byte == b'-');
            if operator == "<" && destination.kind() == "process_substitution" {
                self.input = self.output.map(Source::Output);
            } else if operator == "<" {
                self.read_from(&target);
            }
            if !is_descriptor && destination.kind() != "process_substitution" {
                let directory = self.directory.clone();
                self.script.redirections.push(Redirection {
                    target,
                    directory,
                    writes: operator.contains('>'),
                    appends: operator.contains(">>"),
                    is_conditional: self.has_tested == Some(true),
                    scope: self.scope,
                });
            }
        }
        // In `git > log push`, the grammar takes `push` for a second destination.
        command.words.extend(
            destinations
                .map(|argument| self.word(argument, source))
                .collect::<Vec<_>>(),
        );
    }
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// Returns what `echo` prints, or the names that `ls` or `find` is asked for.
fn known_output(command: &Command) -> Option<Word> {
    let found = Find(command).shallow_finds();
    let words = if found.is_empty() {
        command.arguments()
    } else {
        &found
    };
    let is_plain = !words.is_empty()
        && words
            .iter()
            .all(|word| !word.is_option() && !word.text.contains('\\'));
    let names_files = || {
        words.iter().all(|word| {
            word.path_from(command.directory.as_deref())
                .is_none_or(|path| !path.is_dir())
        })
    };
    let prints_them = !found.is_empty()
        || command.program() == Some("echo")
        || command.program() == Some("ls") && names_files();
    Word::joined(words).filter(|_| is_plain && prints_them)
}

fn has_alternatives(statement: Node<'_>) -> bool {
    children(statement)
        .iter()
        .any(|child| matches!(child.kind(), "elif_clause" | "else_clause"))
}

/// `a && b && c` nests to the left, once for each command.
fn flatten(mut node: Node<'_>) -> Vec<Node<'_>> {
    let mut reversed = Vec::new();
    loop {
        let mut parts = children(node).into_iter();
        let first = parts.next();
        reversed.extend(parts.rev());
        match first {
            Some(first) if first.kind() == node.kind() => node = first,
            first => {
                return first
                    .into_iter()
                    .chain(reversed.into_iter().rev())
                    .collect();
            }
        }
    }
}
