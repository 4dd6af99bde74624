//! Compiles and runs jq filters.

use jaq_core::data::JustLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars};
use jaq_json::Val;
use jaq_json::write::Pp;
use wstack_api::protocol::text::headline;
use wstack_api::{Error, Result};

/// Hands each result, as indented JSON, to `take`, for as long as that returns true.
pub fn run(filters: &[String], json: &str, mut take: impl FnMut(&str) -> bool) -> Result<()> {
    let stages = filters.iter().map(|text| {
        // `dependencies.serde` is a path as many people write it.
        let as_path = format!(".{}", text.trim_start_matches(['$', '.']));
        let is_path = text
            .trim_start_matches('$')
            .chars()
            .all(|letter| letter.is_alphanumeric() || "_.[]".contains(letter));
        let text = match compile(text) {
            Err(_) if is_path && compile(&as_path).is_ok() => &as_path,
            outcome => outcome.map(|_| text)?,
        };
        Ok(format!(" | ({text}\n)"))
    });
    let filter = compile(&format!(".{}", stages.collect::<Result<String>>()?))?;
    let style = Pp {
        indent: Some("  ".into()),
        sep_space: true,
        ..Pp::default()
    };
    for document in jaq_json::read::parse_many(json.as_bytes()) {
        let context = Ctx::<JustLut<Val>>::new(&filter.lut, Vars::new([]));
        for result in filter.id.run((context, document.map_err(Error::invalid)?)) {
            let value = match result.map_err(|stop| stop.get_err()) {
                Ok(value) => value,
                Err(Ok(cause)) => {
                    return Err(Error::invalid(format!(
                        "the query failed: {}",
                        headline(&cause.to_string(), 300)
                    ))
                    .hint(
                        "`keys` and `type` show what is there, and `?` skips what does not fit",
                    ));
                }
                Err(Err(_halt)) => return Ok(()),
            };
            let mut printed = Vec::new();
            jaq_json::write::write(&mut printed, &style, 0, &value).map_err(Error::failed)?;
            if !take(&String::from_utf8_lossy(&printed)) {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn compile(code: &str) -> Result<Filter<JustLut<Val>>> {
    let invalid = |problem: Option<String>| {
        Error::invalid(format!(
            "the query is not valid: {}",
            problem.unwrap_or_default()
        ))
        .hint(r#"write it as for jq, such as `.items[] | select(.name == "a") | .id`"#)
    };
    let expected = |what: &str, rest: &str| match rest {
        "" => format!("expected {what} at its end"),
        rest => format!("expected {what} at `{}`", headline(rest, 40)),
    };
    let arena = Arena::default();
    let definitions = jaq_core::defs()
        .chain(jaq_std::defs())
        .chain(jaq_json::defs());
    let modules = Loader::new(definitions)
        .load(&arena, File { code, path: () })
        .map_err(|errors| {
            invalid(errors.into_iter().find_map(|(_, error)| {
                match error {
                    load::Error::Io(_) => Some("it cannot load modules".into()),
                    load::Error::Lex(all) => all
                        .first()
                        .map(|(what, rest)| expected(what.as_str(), rest)),
                    load::Error::Parse(all) => all
                        .first()
                        .map(|(what, rest)| expected(what.as_str(), rest)),
                }
            }))
        })?;
    // Where an agent is embedded, this runs in a process whose variables hold keys.
    let functions = jaq_core::funs()
        .chain(jaq_std::funs())
        .chain(jaq_json::funs())
        .filter(|function| function.0 != "env");
    Compiler::default()
        .with_funs(functions)
        .compile(modules)
        .map_err(|errors| {
            let first = errors.into_iter().flat_map(|(_, all)| all).next();
            invalid(first.map(|(name, kind)| format!("there is no {} `{name}`", kind.as_str())))
        })
}
