//! Colours code with the terminal's own sixteen, which suit its background whatever that is.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use two_face::re_exports::syntect::easy::ScopeRegionIterator;
use two_face::re_exports::syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::output::{CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::ui::Line;

/// Some grammars take seconds over a minified line.
const MAX_LINE_BYTES: usize = 500;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let (magenta, blue) = (
        AnsiColor::Magenta.on_default(),
        AnsiColor::Blue.on_default(),
    );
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
    done: String,
    lines: Vec<Line>,
    state: Option<(ParseState, ScopeStack)>,
}

impl Highlighter {
    pub fn new(language: &str) -> Self {
        let token = match language {
            "shell" | "console" | "zsh" => "sh",
            "golang" => "go",
            "jsonc" | "json5" => "json",
            "jsx" => "tsx",
            other => other,
        };
        let syntax = (!token.is_empty())
            .then(|| SYNTAXES.find_syntax_by_token(token))
            .flatten();
        let state = syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new()));
        Self {
            language: language.into(),
            done: String::new(),
            lines: Vec::new(),
            state,
        }
    }

    pub fn lines(&mut self, language: &str, code: &str) -> Vec<Line> {
        if language != self.language || !code.starts_with(&self.done) {
            *self = Self::new(language);
        }
        let (whole, unfinished) = code.split_at(code.rfind('\n').map_or(0, |end| end + 1));
        for line in whole[self.done.len()..].split_inclusive('\n') {
            let coloured = self.coloured(line);
            self.lines.push(
                coloured.unwrap_or_else(|| Line::of(CYAN, line.trim_end_matches(['\r', '\n']))),
            );
            self.done += line;
        }
        let unfinished = (!unfinished.is_empty()).then(|| Line::of(PLAIN, unfinished));
        self.lines.iter().cloned().chain(unfinished).collect()
    }

    fn coloured(&mut self, text: &str) -> Option<Line> {
        let (parser, scopes) = self
            .state
            .as_mut()
            .filter(|_| text.len() <= MAX_LINE_BYTES)?;
        let (changes, mut line) = (parser.parse_line(text, &SYNTAXES).ok()?, Line::default());
        for (piece, change) in ScopeRegionIterator::new(&changes, text) {
            scopes.apply(change).ok()?;
            let known = |scope: &Scope| STYLES.iter().find(|(start, _)| start.is_prefix_of(*scope));
            let style = scopes
                .as_slice()
                .iter()
                .rev()
                .find_map(known)
                .map_or(PLAIN, |(_, style)| *style);
            line.push(style, piece.trim_end_matches(['\r', '\n']));
        }
        Some(line)
    }
}
