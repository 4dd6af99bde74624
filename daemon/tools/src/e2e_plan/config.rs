//! Reads the literal values in a JavaScript, TypeScript or JSON config, without running it.

use std::collections::HashMap;
use std::fmt::{self, Display};

use wstack_analysis::syntax::{field, parts};
use wstack_analysis::{Input, Node, Source, Text};
use wstack_api::protocol::text::headline;

/// The key under which an object holds a spread that only running would tell.
pub const SPREAD: &str = "...";
const MAX_NESTING: usize = 32;
/// How many values are read. A constant may be used many times in another, and that in a third.
const MAX_VALUES: usize = 20_000;

/// A value in a config, as far as its text tells.
#[derive(Debug, Clone, PartialEq)]
pub enum Setting {
    Missing,
    /// A string or a number.
    Text(String),
    /// A regular expression, in Rust's syntax.
    Pattern(String),
    List(Vec<Setting>),
    Object(Vec<(String, Setting)>),
    /// The source of an expression whose value only running would tell.
    Computed(String),
}

impl Setting {
    /// Returns what the config file with this name and text exports. It parses, so call it within
    /// `off_thread`.
    pub fn exported_by(name: &str, text: &str) -> Self {
        let export = parse(name, text).and_then(|source| Evaluator::new(&source).export());
        export.unwrap_or_else(|| Self::Computed(headline(text, 60)))
    }

    /// Returns a field of an object. Of several with the same key, the last counts.
    pub fn get(&self, key: &str) -> &Self {
        let Self::Object(fields) = self else {
            return &Self::Missing;
        };
        let found = fields.iter().rfind(|(name, _)| name == key);
        found.map_or(&Self::Missing, |(_, value)| value)
    }

    /// Returns this setting, or `other` if this one is missing.
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if *self == Self::Missing { other } else { self }
    }

    /// Returns the items of a list. Configs take one value wherever they take a list.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Missing => &[],
            Self::List(items) => items,
            one => std::slice::from_ref(one),
        }
    }

    /// Returns the fields that spreading this value adds to an object.
    fn spread(self) -> Vec<(String, Self)> {
        match self {
            Self::Object(fields) => fields,
            other => vec![(SPREAD.into(), other)],
        }
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) | Self::Pattern(text) => f.write_str(&headline(text, 300)),
            Self::Computed(source) => write!(f, "<computed: {}>", headline(source, 120)),
            _ => f.write_str("<unknown>"),
        }
    }
}

/// Parses a config, even one that is generated or all on one line. JSON is read as a module that
/// exports it.
fn parse(name: &str, text: &str) -> Option<Source> {
    let mut file = Text {
        path: name.into(),
        text: text.into(),
        is_generated: false,
        is_lossy: false,
    };
    if name.ends_with(".json") {
        file.path = "config.js".into();
        file.text.insert_str(0, "export default ");
    }
    Source::from_text(file).ok()
}

/// Turns the expressions of one file into settings.
struct Evaluator<'a> {
    source: &'a Source,
    /// The expression of each top-level `const`.
    constants: HashMap<&'a str, Node<'a>>,
    nesting: usize,
    values_left: usize,
}

impl<'a> Evaluator<'a> {
    fn new(source: &'a Source) -> Self {
        let mut constants = HashMap::new();
        for statement in parts(source.root()) {
            let declaration = field(statement, "declaration").unwrap_or(statement);
            if source.field_text(declaration, "kind") != Some("const") {
                continue;
            }
            for declarator in parts(declaration) {
                let name = source.field_text(declarator, "name");
                constants.extend(name.zip(field(declarator, "value")));
            }
        }
        Self {
            source,
            constants,
            nesting: 0,
            values_left: MAX_VALUES,
        }
    }

    /// Returns the value of the last `export default` or `module.exports =`.
    fn export(mut self) -> Option<Setting> {
        let statements = parts(self.source.root());
        let expression = statements
            .filter_map(|statement| self.exported(statement))
            .last()?;
        Some(self.evaluate(expression))
    }

    fn exported(&self, statement: Node<'a>) -> Option<Node<'a>> {
        match statement.kind() {
            "export_statement" => field(statement, "value"),
            "expression_statement" => {
                let assignment = parts(statement).next()?;
                let target = self.source.field_text(assignment, "left")?;
                field(assignment, "right").filter(|_| target == "module.exports")
            }
            _ => None,
        }
    }

    fn evaluate(&mut self, expression: Node<'a>) -> Setting {
        self.values_left = self.values_left.saturating_sub(1);
        let mut literal = None;
        if self.nesting < MAX_NESTING && self.values_left > 0 {
            self.nesting += 1;
            literal = self.literal(without_types(expression));
            self.nesting -= 1;
        }
        literal.unwrap_or_else(|| Setting::Computed(self.source.text_of(expression).into()))
    }

    /// Returns `None` for an expression that would have to be run.
    fn literal(&mut self, node: Node<'a>) -> Option<Setting> {
        let source = self.source;
        let text = source.text_of(node);
        match node.kind() {
            "number" => Some(Setting::Text(text.into())),
            "string" | "template_string" => {
                let is_filled_in = parts(node).any(|part| part.kind() == "template_substitution");
                unquoted(text).filter(|_| !is_filled_in).map(Setting::Text)
            }
            "regex" => {
                let pattern = source.field_text(node, "pattern")?;
                let flags = source.field_text(node, "flags").unwrap_or_default();
                let prefix = if flags.contains('i') { "(?i)" } else { "" };
                Some(Setting::Pattern(format!("{prefix}{pattern}")))
            }
            "identifier" | "shorthand_property_identifier" => {
                let value = *self.constants.get(text)?;
                Some(self.evaluate(value))
            }
            "array" => Some(Setting::List(
                parts(node).map(|item| self.evaluate(item)).collect(),
            )),
            "object" => Some(Setting::Object(
                parts(node).flat_map(|member| self.fields(member)).collect(),
            )),
            // It takes several configs, of which the later win.
            "call_expression" if source.field_text(node, "function") == Some("defineConfig") => {
                let configs = parts(field(node, "arguments")?);
                let fields = configs.flat_map(|config| self.evaluate(config).spread());
                Some(Setting::Object(fields.collect()))
            }
            _ => None,
        }
    }

    /// Returns the fields that one member of an object gives it.
    fn fields(&mut self, member: Node<'a>) -> Vec<(String, Setting)> {
        if member.kind() == "spread_element" {
            let operand = parts(member).next().unwrap_or(member);
            return self.evaluate(operand).spread();
        }
        // A pair has a key, a method has a name, and a shorthand is both its key and its value.
        let key = field(member, "key")
            .or(field(member, "name"))
            .unwrap_or(member);
        let key = self.source.text_of(key).trim_matches(['"', '\'']);
        let value = field(member, "value").unwrap_or(member);
        vec![(key.into(), self.evaluate(value))]
    }
}

/// Returns the `x` of `x as T` and of `x satisfies T`.
fn without_types(mut node: Node<'_>) -> Node<'_> {
    while matches!(node.kind(), "as_expression" | "satisfies_expression")
        && let Some(operand) = parts(node).next()
    {
        node = operand;
    }
    node
}

/// Returns a string's value. Of its escapes, only those of its quote and of `\` are resolved.
fn unquoted(literal: &str) -> Option<String> {
    let (quote, rest) = literal.split_at_checked(1)?;
    let inner = rest.strip_suffix(quote)?;
    Some(
        inner
            .replace(&format!("\\{quote}"), quote)
            .replace(r"\\", r"\"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{MANY, generators};

    fn read(source: &str) -> Setting {
        Setting::exported_by("playwright.config.ts", source)
    }

    #[test]
    fn literals_are_read_and_the_rest_is_quoted() {
        let config = read(
            r#"import { defineConfig } from '@playwright/test' // testDir: 'commented'
            const port = 4173
            const shared: Partial<Config> = { testDir: "./e2e", timeout: 60 / 2 } as const;
            export default defineConfig<Options>({
                ...shared, /* port: 1 */ testMatch: [/a[/']\.ts/i, `b.ts`,],
                setup(on) { return { testDir: 'inner' } },
                webServer: { port, url: `http://localhost:${port}`, command: CI ? 'a' : 'b' },
            })"#,
        );
        assert_eq!(config.get("testDir"), &Setting::Text("./e2e".into()));
        assert_eq!(
            config.get("testMatch").items(),
            [
                Setting::Pattern(r"(?i)a[/']\.ts".into()),
                Setting::Text("b.ts".into())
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
    fn json_and_common_js_are_read_and_a_syntax_error_costs_only_its_statement() {
        let base_url = |name, source| {
            Setting::exported_by(name, source)
                .get("baseUrl")
                .to_string()
        };
        assert_eq!(base_url("cypress.json", r#"{ "baseUrl": "a" }"#), "a");
        assert_eq!(
            base_url("a.cjs", "const baseUrl = 'b'; module.exports = { baseUrl }"),
            "b"
        );
        assert_eq!(
            base_url("a.js", "export default { baseUrl: 'c' };\nlet = = 1;"),
            "c"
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
            assert!(read(&format!("export default {source}")).to_string().len() < 400);
        }
        assert!(matches!(
            read("const a = [a, a, a]; export default a"),
            Setting::List(_)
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
            assert!(!read(&source).to_string().contains("inmost"), "{open}");
        }
    }
}
