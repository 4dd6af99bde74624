//! Reads the literal values out of a JavaScript or TypeScript config, without running it.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::LazyLock;

use regex::Regex;
use wstack_api::protocol::text::headline;

const MAX_NESTING: usize = 32;
/// A constant may be used many times in another, and that in a third.
const MAX_VALUES: usize = 20_000;

#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Missing,
    Text(String),
    /// A regular expression, in Rust's syntax.
    Pattern(String),
    List(Vec<Literal>),
    /// A spread has the key `...`.
    Object(Vec<(String, Literal)>),
    /// The source of what only running would tell.
    Computed(String),
}

impl Literal {
    /// What the file exports. A JSON file is its own export.
    pub fn exported_by(source: &str) -> Self {
        let tokens = tokens(source);
        let words: Vec<_> = tokens.iter().map(|it| it.text).collect();
        let mut reader = Reader {
            source,
            tokens: &tokens,
            constants: HashMap::new(),
            budget: MAX_VALUES,
        };
        let mut export = (words.first() == Some(&"{")).then_some(0);
        for at in (0..words.len()).filter(|at| tokens[*at].depth == 0) {
            match words[at..] {
                ["export", "default", ..] => export = Some(at + 2),
                ["module", ".", "exports", "=", ..] => export = Some(at + 4),
                ["const", name, ..] => {
                    let value = words[at..]
                        .iter()
                        .take(32)
                        .position(|it| *it == "=")
                        .map(|offset| at + offset + 1);
                    reader.constants.extend(value.map(|value| (name, value)));
                }
                _ => {}
            }
        }
        export.map_or(Self::Computed(headline(source, 60)), |at| {
            reader.value(at, 0).0
        })
    }

    pub fn get(&self, key: &str) -> &Self {
        let Self::Object(fields) = self else {
            return &Self::Missing;
        };
        fields
            .iter()
            .rfind(|(name, _)| name == key)
            .map_or(&Self::Missing, |(_, value)| value)
    }

    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if *self == Self::Missing { other } else { self }
    }

    /// Configs take one value wherever they take a list.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Missing => &[],
            Self::List(items) => items,
            one => std::slice::from_ref(one),
        }
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) | Self::Pattern(text) => f.write_str(&headline(text, 300)),
            Self::Computed(source) => write!(f, "<computed: {}>", headline(source, 120)),
            _ => f.write_str("<unknown>"),
        }
    }
}

struct Token<'a> {
    text: &'a str,
    start: usize,
    /// The brackets around it. A bracket is outside itself.
    depth: usize,
}

fn tokens(source: &str) -> Vec<Token<'_>> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let token = r#"(?s)^(?:\s+|//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`|[\w$]+|\.\.\.|.)"#;
        let regex = r"^/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n*])(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n])*/[a-z]*";
        [token, regex].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let (mut tokens, mut start, mut depth) = (Vec::<Token>::new(), 0, 0_usize);
    while let Some(token) = PATTERNS[0].find(&source[start..]) {
        // After a value, a slash divides.
        let may_be_regex = token.as_str() == "/"
            && tokens
                .last()
                .is_some_and(|it| ":,([=?|&!".contains(it.text));
        let text = may_be_regex
            .then(|| PATTERNS[1].find(&source[start..]))
            .flatten()
            .unwrap_or(token)
            .as_str();
        depth = depth.saturating_sub(matches!(text, ")" | "]" | "}").into());
        if !text.trim().is_empty() && !text.starts_with("//") && !text.starts_with("/*") {
            tokens.push(Token { text, start, depth });
        }
        depth += usize::from(matches!(text, "(" | "[" | "{"));
        start += text.len();
    }
    tokens
}

struct Reader<'a> {
    source: &'a str,
    tokens: &'a [Token<'a>],
    /// Where the value of each top-level `const` starts.
    constants: HashMap<&'a str, usize>,
    budget: usize,
}

impl Reader<'_> {
    /// The expression that starts at this token, and the token after it.
    fn value(&mut self, start: usize, nesting: usize) -> (Literal, usize) {
        const STATEMENTS: &[&str] = &[
            "const", "let", "var", "export", "import", "module", "function", "if",
        ];
        let Some(first) = self.tokens.get(start) else {
            return (Literal::Missing, start + 1);
        };
        let is_end = |it: &Token| {
            it.depth < first.depth
                || it.depth == first.depth
                    && (matches!(it.text, "," | ";")
                        || it.depth == 0 && STATEMENTS.contains(&it.text))
        };
        let end = self.tokens[start + 1..]
            .iter()
            .position(is_end)
            .map_or(self.tokens.len(), |it| start + 1 + it);
        let last = &self.tokens[end - 1];
        let computed =
            Literal::Computed(self.source[first.start..last.start + last.text.len()].into());
        self.budget = self.budget.saturating_sub(1);
        if nesting == MAX_NESTING || self.budget == 0 {
            return (computed, end);
        }
        let outer = self.tokens[start..end]
            .iter()
            .filter(|it| it.depth == first.depth)
            .map(|it| it.text);
        let outer: Vec<_> = outer
            .take_while(|it| !matches!(*it, "as" | "satisfies"))
            .collect();
        let literal = match outer[..] {
            ["{", "}"] => Some(self.object(start, nesting)),
            ["[", "]"] => Some(self.list(start, nesting)),
            ["defineConfig", "(", ")"] | ["defineConfig", "<", .., ">", "(", ")"] => {
                let open = self.tokens[start..]
                    .iter()
                    .position(|it| it.text == "(")
                    .unwrap_or_default();
                Some(merged(self.list(start + open, nesting).items()))
            }
            [word] => {
                scalar(word).or_else(|| Some(self.value(*self.constants.get(word)?, nesting + 1).0))
            }
            _ => None,
        };
        (literal.unwrap_or(computed), end)
    }

    fn list(&mut self, open: usize, nesting: usize) -> Literal {
        let (mut items, mut at) = (Vec::new(), open + 1);
        while self.next_entry(&mut at, open) {
            let (item, end) = self.value(at, nesting + 1);
            items.push(item);
            at = end;
        }
        Literal::List(items)
    }

    fn object(&mut self, open: usize, nesting: usize) -> Literal {
        let (mut fields, mut at) = (Vec::new(), open + 1);
        while self.next_entry(&mut at, open) {
            let key = self.tokens[at].text.trim_matches(['"', '\'']);
            let has_colon = self.tokens.get(at + 1).is_some_and(|it| it.text == ":");
            let (value, end) = self.value(
                at + if has_colon {
                    2
                } else {
                    usize::from(key == "...")
                },
                nesting + 1,
            );
            match value {
                Literal::Object(spread) if key == "..." => fields.extend(spread),
                value => fields.push((key.into(), value)),
            }
            at = end;
        }
        Literal::Object(fields)
    }

    /// Skips commas. False at the closing bracket.
    fn next_entry(&self, at: &mut usize, open: usize) -> bool {
        *at += self
            .tokens
            .iter()
            .skip(*at)
            .take_while(|it| it.text == ",")
            .count();
        self.tokens
            .get(*at)
            .is_some_and(|it| it.depth > self.tokens[open].depth)
    }
}

/// `defineConfig` takes several configs, of which the later win.
fn merged(configs: &[Literal]) -> Literal {
    let fields = |config: &Literal| match config {
        Literal::Object(fields) => fields.clone(),
        other => vec![("...".into(), other.clone())],
    };
    Literal::Object(configs.iter().flat_map(fields).collect())
}

fn scalar(token: &str) -> Option<Literal> {
    match token.chars().next()? {
        '`' if token.contains("${") => None,
        quote @ ('"' | '\'' | '`') => {
            let inner = token[1..].strip_suffix(quote)?;
            Some(Literal::Text(
                inner
                    .replace(&format!("\\{quote}"), &quote.to_string())
                    .replace(r"\\", r"\"),
            ))
        }
        '/' => {
            let (pattern, flags) = token[1..].rsplit_once('/')?;
            Some(Literal::Pattern(format!(
                "{}{pattern}",
                if flags.contains('i') { "(?i)" } else { "" }
            )))
        }
        '0'..='9' => Some(Literal::Text(token.into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{MANY, generators};

    #[test]
    fn literals_are_read_and_the_rest_is_quoted() {
        let config = Literal::exported_by(
            r#"import { defineConfig } from '@playwright/test' // testDir: 'commented'
            const port = 4173
            const shared: Partial<Config> = { testDir: "./e2e", timeout: 60 / 2 } as const;
            export default defineConfig<Options>({
                ...shared, /* port: 1 */ testMatch: [/a[/']\.ts/i, `b.ts`,],
                setup(on) { return { testDir: 'inner' } },
                webServer: { port, url: `http://localhost:${port}`, command: CI ? 'a' : 'b' },
            })"#,
        );
        assert_eq!(config.get("testDir"), &Literal::Text("./e2e".into()));
        assert_eq!(
            config.get("testMatch").items(),
            [
                Literal::Pattern(r"(?i)a[/']\.ts".into()),
                Literal::Text("b.ts".into())
            ]
        );
        let server =
            ["port", "url", "command"].map(|key| config.get("webServer").get(key).to_string());
        assert_eq!(
            server,
            [
                "4173",
                "<computed: `http://localhost:${port}`>",
                "<computed: CI ? 'a' : 'b'>"
            ]
        );
    }

    #[test]
    fn no_source_makes_it_panic_or_loop() {
        let pieces = [
            "export default ",
            "const a = ",
            "defineConfig",
            "a",
            "a:",
            "{",
            "}",
            "[",
            "]",
            "(",
            ")",
            ",",
            ";",
            "'",
            "`",
            "/",
            "...",
            "é",
            "\\",
            " ",
        ];
        for mut random in generators(5000) {
            let source: String = (0..random.usize(..30))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            assert!(
                Literal::exported_by(&format!("export default {source}"))
                    .to_string()
                    .len()
                    < 400
            );
        }
        assert!(matches!(
            Literal::exported_by("const a = [a, a, a]; export default a"),
            Literal::List(_)
        ));
    }

    #[test]
    fn what_is_nested_too_deeply_is_left_unread() {
        for (open, close) in [
            ("[", "]"),
            ("{a:", "}"),
            ("(", ")"),
            ("defineConfig(", ")"),
            ("`${", "}`"),
        ] {
            let source = format!(
                "export default {}'inmost'{}",
                open.repeat(MANY),
                close.repeat(MANY)
            );
            assert!(
                !Literal::exported_by(&source).to_string().contains("inmost"),
                "{open}"
            );
        }
    }
}
