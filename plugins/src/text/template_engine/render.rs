//! Handlebars, within limits of size, depth and time. The crate itself has none.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use handlebars::template::{Parameter, TemplateElement};
use handlebars::{
    Decorator, Handlebars, Helper, Output, RenderContext, RenderError, RenderErrorReason, Template,
};
use regex::Regex;
use serde_json::{Map, Value};
use wstack_api::{Error, ProjectPath, Result, lock};

const MAX_TEMPLATE_BYTES: usize = 256 << 10;
const MAX_OUTPUT_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 64;
const MAX_TIME: Duration = Duration::from_secs(5);

/// Every body is put between these two, so that no loop or partial gets round the limits.
static CHECKS: LazyLock<Template> =
    LazyLock::new(|| Template::compile("{{*enter}}{{*leave}}").expect("a valid template"));

#[derive(Clone)]
pub struct Source {
    /// For messages.
    pub name: String,
    pub text: String,
    pub file: Option<ProjectPath>,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub escapes: bool,
    pub is_strict: bool,
}

pub struct Filled {
    pub text: String,
    pub missing: BTreeSet<String>,
    pub has_escapes: bool,
}

pub fn fill(
    source: &Source,
    partials: &BTreeMap<String, Source>,
    variables: &Map<String, Value>,
    style: Style,
) -> Result<Filled> {
    let (mut engine, progress) = (Handlebars::new(), Arc::<Progress>::default());
    engine.set_strict_mode(style.is_strict);
    engine.set_recursive_lookup(true);
    engine.unregister_helper("log");
    progress.follow(&mut engine, style.escapes);
    for (name, source) in partials
        .iter()
        .map(|(name, it)| (name.as_str(), it))
        .chain([("", source)])
    {
        engine.register_template(name, source.compile(&mut BTreeSet::new())?);
    }
    let mut output = Bounded(Vec::new());
    engine
        .render_to_write("", variables, &mut output)
        .map_err(|error| failure(&error))?;
    let (missing, has_escapes) = (
        lock(&progress.missing).clone(),
        progress.has_escapes.load(Relaxed),
    );
    Ok(Filled {
        text: String::from_utf8_lossy(&output.0).into(),
        missing,
        has_escapes,
    })
}

impl Source {
    pub fn unnamed(text: String) -> Self {
        Self {
            name: "template".into(),
            text,
            file: None,
        }
    }

    /// The names that it includes. Fails unless it is a sound template.
    pub fn partials(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        self.compile(&mut names).map(|_| names)
    }

    fn compile(&self, partials: &mut BTreeSet<String>) -> Result<Template> {
        let name = &self.name;
        if self.text.len() > MAX_TEMPLATE_BYTES {
            return Err(Error::limit(format!(
                "{name} is larger than {} KiB",
                MAX_TEMPLATE_BYTES >> 10
            ))
            .hint("split it into partials"));
        }
        if nesting(&self.text) > MAX_DEPTH {
            return Err(
                Error::limit(format!("{name} nests more than {MAX_DEPTH} deep"))
                    .hint("look for blocks that are not closed"),
            );
        }
        let mut template = Template::compile(&self.text).map_err(|error| {
            let place = error
                .pos()
                .map(|(line, column)| format!(":{line}:{column}"))
                .unwrap_or_default();
            Error::invalid(format!("{name}{place}: {}", error.reason()))
                .hint("close every tag and block; write `\\{{` for braces that are only text")
        })?;
        template.name = Some(name.clone());
        self.add_checks(&mut template, partials)?;
        Ok(template)
    }

    fn add_checks(&self, body: &mut Template, partials: &mut BTreeSet<String>) -> Result<()> {
        let unsupported = |what: &str| {
            Error::invalid(format!("{}: {what} are not supported", self.name))
                .hint("store the part with `template_create`, and include it with `{{> name}}`")
        };
        for element in &mut body.elements {
            match element {
                TemplateElement::HelperBlock(block) => {
                    for inner in block.template.iter_mut().chain(&mut block.inverse) {
                        self.add_checks(inner, partials)?;
                    }
                }
                TemplateElement::PartialExpression(partial) => match &partial.name {
                    Parameter::Name(name) => _ = partials.insert(name.clone()),
                    _ => return Err(unsupported("computed names of partials")),
                },
                TemplateElement::PartialBlock(_) => return Err(unsupported("partial blocks")),
                TemplateElement::DecoratorBlock(_) | TemplateElement::DecoratorExpression(_) => {
                    return Err(unsupported("inline partials and decorators"));
                }
                _ => {}
            }
        }
        body.elements.insert(0, CHECKS.elements[0].clone());
        body.mapping.insert(
            0,
            body.mapping.first().unwrap_or(&CHECKS.mapping[0]).clone(),
        );
        body.elements.push(CHECKS.elements[1].clone());
        Ok(())
    }
}

/// How deep blocks and the brackets within tags go. The parser recurses that far, and `else if` is
/// a block too.
fn nesting(text: &str) -> usize {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)\\\\+|\\\{\{(?:\{\{)?|\{\{!--.*?--~?\}\}|\{\{!.*?\}\}|\{\{~?\s*((?:"[^"]*"|'[^']*'|.)*?)(?:\}\}|$)"#)
            .expect("a valid pattern")
    });
    // For each open block, the depth outside it.
    let (mut open, mut blocks, mut deepest, mut is_raw) = (Vec::new(), 0, 0, false);
    for tag in TAG
        .captures_iter(text)
        .filter_map(|it| Some(it.get(1)?.as_str()))
    {
        let chained = tag
            .strip_prefix("else")
            .filter(|it| it.starts_with(char::is_whitespace))
            .or(tag.strip_prefix('^'));
        match tag.chars().next() {
            _ if tag.starts_with("{{") => {
                is_raw = !tag.trim_start_matches(['{', '~', ' ']).starts_with('/')
            }
            Some('#') => {
                open.push(blocks);
                blocks += 1;
            }
            Some('/') if !is_raw => blocks = open.pop().unwrap_or_default(),
            _ if chained.is_some_and(|it| it.contains(char::is_alphanumeric)) => blocks += 1,
            _ => {}
        }
        deepest = deepest.max(blocks + tag.matches(['(', '[', '{']).count());
    }
    deepest
}

#[derive(Default)]
struct Progress {
    depth: AtomicUsize,
    missing: Mutex<BTreeSet<String>>,
    has_escapes: AtomicBool,
}

impl Progress {
    fn follow(self: &Arc<Self>, engine: &mut Handlebars<'_>, escapes: bool) {
        type Data = handlebars::Context;
        let (progress, deadline) = (self.clone(), Instant::now() + MAX_TIME);
        let enter = move |_: &Decorator, _: &Handlebars, _: &Data, _: &mut RenderContext| {
            let problem = if progress.depth.fetch_add(1, Relaxed) > MAX_DEPTH {
                format!("blocks and partials nest more than {MAX_DEPTH} deep")
            } else if Instant::now() > deadline {
                format!("filling it takes more than {} seconds", MAX_TIME.as_secs())
            } else {
                return Ok(());
            };
            Err(RenderErrorReason::Other(problem).into())
        };
        engine.register_decorator("enter", Box::new(enter));

        let progress = self.clone();
        let leave = move |_: &Decorator, _: &Handlebars, _: &Data, _: &mut RenderContext| {
            progress.depth.fetch_sub(1, Relaxed);
            Ok(())
        };
        engine.register_decorator("leave", Box::new(leave));

        let progress = self.clone();
        let missing = move |tag: &Helper,
                            _: &Handlebars,
                            _: &Data,
                            _: &mut RenderContext,
                            _: &mut dyn Output| {
            if !tag.params().is_empty() || !tag.hash().is_empty() {
                return Err(RenderErrorReason::HelperNotFound(tag.name().into()).into());
            }
            lock(&progress.missing).insert(tag.name().into());
            Ok(())
        };
        engine.register_helper("helperMissing", Box::new(missing));

        let progress = self.clone();
        engine.register_escape_fn(move |value| {
            let written = if escapes {
                handlebars::html_escape(value)
            } else {
                value.into()
            };
            progress.has_escapes.fetch_or(written != value, Relaxed);
            written
        });
    }
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn failure(error: &RenderError) -> Error {
    let line = error
        .line_no
        .map(|line| format!(":{line}"))
        .unwrap_or_default();
    let place = format!(
        "{}{line}",
        error.template_name.as_deref().unwrap_or("template")
    );
    let endless = "look for a partial that includes itself without end, or for loops within loops";
    match error.reason() {
        RenderErrorReason::MissingVariable(name) => {
            Error::invalid(format!("{place}: `{}` has no value", name.as_deref().unwrap_or("a variable")))
                .hint("add it to `variables`; `strictVariables` is on")
        }
        RenderErrorReason::HelperNotFound(name) => Error::invalid(format!(
            "{place}: there is no helper `{name}`"
        ))
        .hint("there are if, unless, each, with, lookup, len, eq, ne, gt, gte, lt, lte, and, or and not"),
        RenderErrorReason::IOError(_) => {
            Error::limit(format!("{place}: the result is larger than {} MiB", MAX_OUTPUT_BYTES >> 20))
                .hint(endless)
        }
        RenderErrorReason::Other(problem) => Error::limit(format!("{place}: {problem}")).hint(endless),
        reason => Error::invalid(format!("{place}: {reason}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_way_to_nest_escapes_the_count() {
        for level in [
            "{{#if a}}",
            "{{else if a}}",
            "{{^if a}}",
            r"{{#if a}}\{{/if}}",
            r"\\{{#if a}}",
            "{{#if a}}{{{{r}}}}{{/if}}{{{{/r}}}}",
        ] {
            let error = Source::unnamed(level.repeat(5000)).partials().unwrap_err();
            assert!(error.message.contains("nests more than"), "{level}");
        }
        assert_eq!(
            nesting(&"{{#if a}}{{else if b}}{{else}}{{/if}}".repeat(100)),
            2
        );
    }

    #[test]
    fn a_damaged_template_is_filled_or_blamed() {
        let variables = Map::from_iter([("a".into(), serde_json::json!([1, "<"]))]);
        let sample = "É {{#each a}}{{@index}} {{{this}}}{{else}}\\{{x}}{{/each}}\n{{!-- b --}}{{~#if (eq a.[0] 1)}}{{c}}{{/if}}";
        crate::mutation::each_mutant(&[sample], |text| {
            match fill(
                &Source::unnamed(text.into()),
                &BTreeMap::new(),
                &variables,
                Style {
                    escapes: true,
                    is_strict: false,
                },
            ) {
                Ok(filled) => assert!(filled.missing.iter().all(|name| text.contains(name))),
                Err(error) => assert!(error.message.starts_with("template"), "{}", error.message),
            }
        });
    }
}
