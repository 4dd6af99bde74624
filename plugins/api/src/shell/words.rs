//! What a word is once the shell has removed its quotes.

use tree_sitter::Node;

use super::parser::{Parser, children};
use super::{Quoting, Word, WordKind};

impl Parser<'_> {
    /// Also lists the commands that the word's substitutions run.
    pub fn word(&mut self, node: Node<'_>, source: &str) -> Word {
        let mut word = Word::literal("");
        self.append(node, source, &mut word);
        let written = &source[node.byte_range()];
        if has_brace_expansion(node, source) {
            word.kind = WordKind::Unresolved;
        }
        if word.kind == WordKind::Unresolved && written.contains('"') {
            word.quoting = if node.kind() == "string" {
                Quoting::All
            } else {
                Quoting::Part
            };
        }
        if written.starts_with('~') {
            match &self.workspace.user_home {
                Some(home) if written == "~" || written.starts_with("~/") => {
                    word.text.replace_range(..1, &home.to_string_lossy());
                }
                _ => word.kind = WordKind::Unresolved,
            }
        }
        word
    }

    fn append(&mut self, node: Node<'_>, source: &str, word: &mut Word) {
        let text = &source[node.byte_range()];
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" => {
                for part in node.children(&mut node.walk()) {
                    // In `for ((a=b=c=…`, each assignment holds the next.
                    match part.kind() {
                        "variable_assignment" => {
                            self.nested(|this| this.append(part, source, word))
                        }
                        _ => self.append(part, source, word),
                    }
                }
            }
            "raw_string" => word.text += between_quotes(text, 1),
            "ansi_c_string" if !text.contains('\\') => word.text += between_quotes(text, 2),
            "string" => {
                let mut plain_from = node.start_byte() + 1;
                for part in children(node)
                    .into_iter()
                    .filter(|part| part.kind() != "string_content")
                {
                    word.text += &unescape(
                        source
                            .get(plain_from..part.start_byte())
                            .unwrap_or_default(),
                        Some("$`\"\\"),
                    );
                    self.append(part, source, word);
                    plain_from = part.end_byte();
                }
                word.text += &unescape(
                    source
                        .get(plain_from..node.end_byte() - 1)
                        .unwrap_or_default(),
                    Some("$`\"\\"),
                );
            }
            "word" | "number" | "variable_name" if node.named_child_count() == 0 => {
                self.distrust_substitutions(text);
                let wildcard = |(at, _): (usize, &str)| !text[..at].ends_with('\\');
                // A lone `[` is the test command, unless more of the word follows.
                let is_test = text == "[" && node.next_sibling().is_none();
                if text.match_indices(['*', '?', '[']).any(wildcard) && !is_test {
                    word.kind = word.kind.max(WordKind::Glob);
                }
                word.text += &unescape(text, None);
            }
            _ if !node.is_named() && text != "$" => word.text += text,
            _ => match self
                .known_directory(text)
                .or_else(|| self.printed_heredoc(node, source))
            {
                Some(printed) => word.text += printed.trim_end_matches('\n'),
                None => {
                    self.statement(node, source, &[]);
                    word.text += text;
                    word.kind = WordKind::Unresolved;
                }
            },
        }
    }

    pub fn heredoc(&mut self, redirect: Node<'_>, source: &str) -> Word {
        let part = |kind| {
            children(redirect)
                .into_iter()
                .find(|child| child.kind() == kind)
        };
        let Some(body) = part("heredoc_body") else {
            return Word::literal("");
        };
        let text = &source[body.byte_range()];
        if part("heredoc_start")
            .is_some_and(|start| source[start.byte_range()].contains(['\'', '"', '\\']))
        {
            return Word::literal(text);
        }
        let expansions: Vec<_> = children(body)
            .into_iter()
            .filter(|part| part.kind() != "heredoc_content")
            .collect();
        let mut plain_from = body.start_byte();
        for expansion in &expansions {
            self.distrust_substitutions(
                source
                    .get(plain_from..expansion.start_byte())
                    .unwrap_or_default(),
            );
            self.statement(*expansion, source, &[]);
            plain_from = expansion.end_byte();
        }
        self.distrust_substitutions(source.get(plain_from..body.end_byte()).unwrap_or_default());
        if expansions.is_empty() && !text.replace("\\$", "").contains('$') {
            Word::literal(unescape(text, Some("$`\\")))
        } else {
            Word::unresolved(text)
        }
    }

    /// `$HOME` and `$PWD`, unless the script might set them or the shell would split their value.
    fn known_directory(&self, expansion: &str) -> Option<String> {
        let (name, directory) = match expansion {
            "$HOME" | "${HOME}" => ("HOME", self.workspace.user_home.as_ref()?),
            "$PWD" | "${PWD}" => ("PWD", self.directory.as_ref()?),
            _ => return None,
        };
        let only_read = self.only_read.contains(&name);
        let value = directory
            .to_str()
            .filter(|path| only_read && !path.contains([' ', '\t', '\n', '*', '?', '[']))?;
        Some(value.into())
    }

    /// The text of `"$(cat <<'EOF' … EOF)"`, which is how commit messages are usually passed.
    fn printed_heredoc(&mut self, node: Node<'_>, source: &str) -> Option<String> {
        let [statement] = children(node)[..] else {
            return None;
        };
        let [cat, redirect] = children(statement)[..] else {
            return None;
        };
        let only_heredoc = children(redirect)
            .iter()
            .all(|part| part.kind().starts_with("heredoc_"));
        let fits = &source[cat.byte_range()] == "cat" && redirect.kind() == "heredoc_redirect";
        let is_quoted = || {
            node.kind() == "command_substitution"
                && node
                    .parent()
                    .is_some_and(|parent| parent.kind() == "string")
        };
        (fits && only_heredoc && is_quoted())
            .then(|| self.heredoc(redirect, source))?
            .value()
            .map(Into::into)
    }
}

fn between_quotes(text: &str, opening: usize) -> &str {
    text.get(opening..text.len().saturating_sub(1))
        .unwrap_or_default()
}

/// Removes backslashes: all of them, or in quotes only those before `special` characters.
fn unescape(text: &str, special: Option<&str>) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(current) = chars.next() {
        match (current == '\\').then(|| chars.next()).flatten() {
            None => plain.push(current),
            Some('\n') => {}
            Some(next) if special.is_none_or(|special| special.contains(next)) => plain.push(next),
            Some(next) => plain.extend([current, next]),
        }
    }
    plain
}

/// `{a,b}` makes several words; `{}` and `HEAD@{1}` do not.
fn has_brace_expansion(node: Node<'_>, source: &str) -> bool {
    if node.kind() == "command_name" {
        return children(node)
            .into_iter()
            .any(|name| has_brace_expansion(name, source));
    }
    let parts = if node.kind() == "concatenation" {
        children(node)
    } else {
        vec![node]
    };
    let unquoted: String = parts
        .iter()
        .filter(|part| part.kind() == "word")
        .map(|part| &source[part.byte_range()])
        .collect();
    let braced = unquoted
        .split_once('{')
        .and_then(|(_, rest)| rest.rsplit_once('}'));
    braced.is_some_and(|(inside, _)| inside.contains(',') || inside.contains(".."))
}
