//! Colours code with the terminal's own sixteen, which suit its background whatever that is.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use two_face::re_exports::syntect::easy::ScopeRegionIterator;
use two_face::re_exports::syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::output::{CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::ui::Line;

/// Longer lines are not parsed, since some grammars take seconds over a minified line.
const MAX_LINE_BYTES: usize = 500;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The style for each prefix of a scope. The first that fits is used.
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let magenta = AnsiColor::Magenta.on_default();
    let blue = AnsiColor::Blue.on_default();
    let styles = [
        ("comment", DIM),
        ("string", GREEN),
        ("constant", YELLOW),
        ("keyword.operator", PLAIN),
        ("keyword", magenta),
        ("storage", magenta),
        ("entity.name.function", blue),
        ("support.function", blue),
        ("support.macro", blue),
        ("entity", CYAN),
        ("support", CYAN),
        ("markup.inserted", GREEN),
        ("markup.deleted", RED),
        ("meta.diff", CYAN),
    ];
    styles
        .into_iter()
        .filter_map(|(scope, style)| Some((Scope::new(scope).ok()?, style)))
        .collect()
});

/// One block of code, which may grow at its end. Each whole line is parsed once.
pub struct Highlighter {
    language: String,
    /// The whole lines that have been parsed.
    done: String,
    /// The same lines, coloured.
    lines: Vec<Line>,
    /// `None` for a language that has no grammar.
    parser: Option<ParseState>,
    scopes: ScopeStack,
}

impl Highlighter {
    /// Returns a highlighter for the language that a code fence names, which may be empty.
    pub fn new(language: &str) -> Self {
        let token = match language {
            "shell" | "console" | "zsh" => "sh",
            "golang" => "go",
            "jsonc" | "json5" => "json",
            "jsx" => "tsx",
            other => other,
        };
        // The grammars are loaded on first use, which a reply without code must not cause.
        let syntax = match token {
            "" => None,
            _ => SYNTAXES.find_syntax_by_token(token),
        };
        Self {
            language: language.into(),
            done: String::new(),
            lines: Vec::new(),
            parser: syntax.map(ParseState::new),
            scopes: ScopeStack::new(),
        }
    }

    /// Returns the code's lines. It starts over unless this is the same block as last time.
    pub fn lines(&mut self, language: &str, code: &str) -> Vec<Line> {
        if language != self.language || !code.starts_with(&self.done) {
            *self = Self::new(language);
        }
        let (whole, unfinished) = code.split_at(code.rfind('\n').map_or(0, |end| end + 1));
        for text in whole[self.done.len()..].split_inclusive('\n') {
            let unparsed = || Line::of(CYAN, text.trim_end_matches(['\r', '\n']));
            let line = self.coloured(text).unwrap_or_else(unparsed);
            self.lines.push(line);
            self.done += text;
        }
        let mut lines = self.lines.clone();
        if !unfinished.is_empty() {
            lines.push(Line::of(PLAIN, unfinished));
        }
        lines
    }

    fn coloured(&mut self, text: &str) -> Option<Line> {
        if text.len() > MAX_LINE_BYTES {
            return None;
        }
        let changes = self.parser.as_mut()?.parse_line(text, &SYNTAXES).ok()?;
        let mut line = Line::default();
        for (piece, change) in ScopeRegionIterator::new(&changes, text) {
            self.scopes.apply(change).ok()?;
            let style = self.scopes.as_slice().iter().rev().find_map(style_of);
            line.push(style.unwrap_or(PLAIN), piece.trim_end_matches(['\r', '\n']));
        }
        Some(line)
    }
}

fn style_of(scope: &Scope) -> Option<Style> {
    let found = STYLES
        .iter()
        .find(|(prefix, _)| prefix.is_prefix_of(*scope));
    found.map(|(_, style)| *style)
}
