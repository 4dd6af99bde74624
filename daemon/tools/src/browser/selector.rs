//! Selectors: CSS, a snapshot's handles, and the forms that Playwright adds.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use wstack_api::protocol::text::headline;
use wstack_api::{Error, Result};

pub const FORMS: &str = r#"use a ref from `browser_snapshot` such as `e12`, CSS, `text=Save` or `role=button[name="Save"]`"#;
const MAX_BYTES: usize = 2000;

pub struct Selector {
    written: String,
    pub target: Sought,
}

#[derive(Debug, PartialEq)]
pub enum Sought {
    Handle(usize),
    /// Whatever any of these chains leads to.
    Chains(Vec<Vec<Step>>),
}

/// Each starts from the elements that the one before it found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Css(String),
    Xpath(String),
    /// The smallest elements with this text.
    Text(Text),
    HasText(Text),
    Visible(bool),
    Nth(isize),
    /// An empty role stands for any form control.
    Role {
        role: String,
        name: Option<Text>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Text {
    pub text: String,
    /// Otherwise case is ignored, and a part will do.
    pub exact: bool,
}

impl Selector {
    pub fn parse(written: &str) -> Result<Self> {
        static HANDLE: LazyLock<Regex> =
            LazyLock::new(|| regex(r#"^\[?(?:@|(?:aria-)?ref="?)?e(\d{1,9})"?\]?$"#));
        let written = written.trim();
        let target = match HANDLE.captures(written).and_then(|it| it[1].parse().ok()) {
            Some(number) => Some(Sought::Handle(number)),
            None => Some(written)
                .filter(|it| it.len() <= MAX_BYTES)
                .and_then(chains)
                .map(Sought::Chains),
        };
        let invalid = || {
            Error::invalid(format!("`{}` is not a selector", headline(written, 200))).hint(FORMS)
        };
        Ok(Self {
            written: written.into(),
            target: target.ok_or_else(invalid)?,
        })
    }
}

impl Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.written)
    }
}

fn chains(written: &str) -> Option<Vec<Vec<Step>>> {
    let mut chains = vec![Vec::new()];
    for part in split(written, ">>") {
        let choices = choices(part.trim()).filter(|it| chains.len() * it.len() <= 16)?;
        chains = chains
            .iter()
            .flat_map(|chain| choices.iter().map(|it| [&chain[..], it].concat()))
            .collect();
    }
    Some(chains)
}

fn choices(part: &str) -> Option<Vec<Vec<Step>>> {
    let step = match part.split_once('=').unwrap_or_default() {
        ("text", text) => Step::Text(quoted_or_bare(text)?),
        ("label", text) => Step::Role {
            role: String::new(),
            name: Some(quoted_or_bare(text)?),
        },
        ("role", rest) => role(rest)?,
        ("xpath", path) => Step::Xpath(path.into()),
        ("nth", index) => Step::Nth(index.parse().ok()?),
        ("visible", is_visible) => Step::Visible(is_visible.parse().ok()?),
        (name @ ("id" | "data-testid" | "placeholder"), value) => Step::Css(format!(
            "[{name}={}]",
            serde_json::json!(quoted_or_bare(value)?.text)
        )),
        ("css", css) => return css_choices(css),
        _ if ["//", "(//", ".."]
            .iter()
            .any(|start| part.starts_with(start)) =>
        {
            Step::Xpath(part.into())
        }
        _ if part.starts_with(['"', '\'']) => Step::Text(quoted_or_bare(part)?),
        _ => return css_choices(part),
    };
    Some(vec![vec![step]])
}

fn role(written: &str) -> Option<Step> {
    static ROLE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^([a-z]+)(?:\[name\s*=\s*(".*"|'.*'|[^\]/"']+)\s*([is]?)\])?$"#));
    let parts = ROLE.captures(written)?;
    let name = match parts.get(2) {
        Some(name) => Some(Text {
            exact: &parts[3] == "s",
            ..quoted_or_bare(name.as_str())?
        }),
        None => None,
    };
    // Chromium has this one by its newer name.
    Some(Step::Role {
        role: if &parts[1] == "img" {
            "image"
        } else {
            &parts[1]
        }
        .into(),
        name,
    })
}

/// Takes out the pseudo-classes that only Playwright knows.
fn css_choices(css: &str) -> Option<Vec<Vec<Step>>> {
    static PSEUDO: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#":visible\b|:(has-text|contains|text|text-is)\(("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')\)"#,
        )
    });
    if !PSEUDO.is_match(css) {
        return (!css.is_empty()).then(|| vec![vec![Step::Css(css.into())]]);
    }
    let steps = |css: &str| {
        let (mut steps, mut done) = (Vec::new(), 0);
        for pseudo in PSEUDO.captures_iter(css) {
            let (whole, kind) = (pseudo.get(0)?, pseudo.get(1).map(|it| it.as_str()));
            let before = &css[done..whole.start()];
            let any = if before.ends_with([' ', '>']) || whole.start() == 0 {
                "*"
            } else {
                ""
            };
            steps.extend(continued(&format!("{before}{any}"), done)?);
            let text = || {
                Some(Text {
                    exact: kind == Some("text-is"),
                    ..quoted_or_bare(&pseudo[2])?
                })
            };
            steps.push(match kind {
                None => Step::Visible(true),
                Some("has-text" | "contains") => Step::HasText(text()?),
                Some(_) => Step::Text(text()?),
            });
            done = whole.end();
        }
        steps.extend(continued(&css[done..], done)?);
        Some(steps).filter(|it| !it.is_empty())
    };
    split(css, ",")
        .into_iter()
        .map(|css| steps(css.trim()))
        .collect()
}

/// The step for the CSS that starts at this byte, if there is any. After a pseudo-class it can only
/// go inwards.
fn continued(css: &str, start: usize) -> Option<Option<Step>> {
    match css {
        "" => Some(None),
        _ if start == 0 => Some(Some(Step::Css(css.into()))),
        _ => (css.starts_with([' ', '>']) && !css.trim_start().starts_with(['+', '~']))
            .then(|| Some(Step::Css(format!(":scope{css}")))),
    }
}

fn quoted_or_bare(text: &str) -> Option<Text> {
    let text = text.trim();
    let unquote = |quote: char| {
        Some(
            text.strip_prefix(quote)?
                .strip_suffix(quote)?
                .replace(&format!("\\{quote}"), &quote.to_string()),
        )
    };
    let (exact, text) = unquote('"')
        .or(unquote('\''))
        .map_or((false, text.into()), |text| (true, text));
    Some(Text {
        text: text.split_whitespace().collect::<Vec<_>>().join(" "),
        exact,
    })
    .filter(|it| !it.text.is_empty())
}

/// Splits outside quotes and brackets. An apostrophe within a word opens no quote.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth, mut quote, mut previous) = (Vec::new(), 0, 0, None, ' ');
    for (at, character) in text.char_indices() {
        match (character, quote) {
            _ if previous == '\\' => {}
            (_, Some(open)) => quote = quote.filter(|_| character != open),
            ('"' | '\'', _) if !previous.is_alphanumeric() => quote = Some(character),
            ('(' | '[', _) => depth += 1,
            (')' | ']', _) => depth -= 1,
            _ if depth <= 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
        previous = character;
    }
    parts.push(&text[start..]);
    parts
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_models_write_are_understood() {
        let parsed = |written: &str| Selector::parse(written).unwrap().target;
        let (css, text) = (
            |it: &str| Step::Css(it.into()),
            |it: &str, exact| Text {
                text: it.into(),
                exact,
            },
        );
        for handle in ["e12", "@e12", "[ref=e12]", "aria-ref=e12"] {
            assert_eq!(parsed(handle), Sought::Handle(12));
        }
        let cases = [
            (
                r#"a[title=">>"], b"#,
                vec![vec![css(r#"a[title=">>"], b"#)]],
            ),
            (
                "text=Don't  go >> nth=-1",
                vec![vec![Step::Text(text("Don't go", false)), Step::Nth(-1)]],
            ),
            (
                r#"text="a \"b\"""#,
                vec![vec![Step::Text(text(r#"a "b""#, true))]],
            ),
            (
                "role=link[name='A]' s]",
                vec![vec![Step::Role {
                    role: "link".into(),
                    name: Some(text("A]", true)),
                }]],
            ),
            (
                r#"tr:has-text("a, b") > td, p:visible"#,
                vec![
                    vec![
                        css("tr"),
                        Step::HasText(text("a, b", false)),
                        css(":scope > td"),
                    ],
                    vec![css("p"), Step::Visible(true)],
                ],
            ),
        ];
        for (written, chains) in cases {
            assert_eq!(parsed(written), Sought::Chains(chains), "{written}");
        }
        for wrong in [
            "",
            "text=",
            "a >>",
            "a >>>> b",
            "nth=x",
            "role=button[pressed]",
            "a:visible.b",
            "a:visible,",
        ] {
            assert!(Selector::parse(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_selector_that_is_taken_has_few_chains_and_no_empty_one() {
        let samples = [
            r#"tr:has-text("é, \"b") > td, p:visible >> nth=1"#,
            "role=link[name='A]' s] >> text=Don't",
            "[ref=e12]",
        ];
        crate::mutation::each_mutant(&samples, |text| {
            if let Ok(Sought::Chains(chains)) = Selector::parse(text).map(|it| it.target) {
                assert!((1..=16).contains(&chains.len()) && chains.iter().all(|it| !it.is_empty()));
            }
        });
    }
}
