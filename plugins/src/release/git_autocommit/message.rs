//! A commit's message, from the call, a model or the changed paths, in that order.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::protocol::text::keep_ends;
use wstack_api::{Context, Error, Result};
use wstack_toolchain::commits::{Header, Message};

use super::changes::{Changes, File};
use super::{Commit, Config};
use crate::answer::unfenced;

const MAX_DIFF_BYTES: usize = 24_000;
const MAX_DESCRIPTION_CHARS: usize = 60;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Feat,
    Fix,
    Docs,
    Style,
    Refactor,
    Perf,
    Test,
    Build,
    Ci,
    Chore,
    Revert,
}

impl Kind {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn of_path(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_within = |folders: &[&str]| path.split('/').any(|it| folders.contains(&it));
        let is_manifest = wstack_toolchain::Language::ALL
            .iter()
            .any(|it| it.manifests().contains(&name));
        if path.starts_with(".github/workflows/")
            || name == ".gitlab-ci.yml"
            || is_within(&[".ci", ".circleci"])
        {
            Some(Self::Ci)
        } else if is_within(&["test", "tests", "__tests__"])
            || name.starts_with("test_")
            || ["_test.", ".test.", ".spec."]
                .iter()
                .any(|it| name.contains(it))
        {
            Some(Self::Test)
        } else if is_manifest
            || name.contains("-lock.")
            || name.ends_with(".lock")
            || ["go.sum", "Makefile", "Dockerfile"].contains(&name)
        {
            Some(Self::Build)
        } else {
            (is_within(&["doc", "docs"])
                || [".md", ".mdx", ".rst"].iter().any(|it| name.ends_with(it)))
            .then_some(Self::Docs)
        }
    }
}

/// The message, and why no model wrote it if one should have.
pub async fn compose(
    input: &Commit,
    config: &Config,
    changes: &Changes,
    cx: &Context,
) -> (String, Option<String>) {
    let given = |text: &Option<String>| {
        text.as_deref()
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(String::from)
    };
    let (mut text, mut remark) = (given(&input.message), None);
    if input.generate.unwrap_or(config.use_llm && text.is_none()) {
        match ask_model(text.as_deref(), config, changes, cx).await {
            Ok(written) => text = Some(written),
            Err(error) => remark = Some(format!("no model wrote the message: {}", error.message)),
        }
    }
    let Message {
        first_line,
        header,
        body,
        ..
    } = Message::parse(&text.unwrap_or_else(|| describe(&changes.files)));
    let scope = given(&input.scope);
    let first_line = if config.conventional_commits || input.kind.is_some() || scope.is_some() {
        let mut header = header.unwrap_or_else(|| {
            let mut kinds = changes.files.iter().map(|it| Kind::of_path(&it.path));
            let common = kinds
                .next()
                .flatten()
                .filter(|first| kinds.all(|it| it == Some(*first)));
            Header {
                kind: common.unwrap_or(config.default_type).name(),
                scope: None,
                description: first_line,
                is_breaking: false,
            }
        });
        header.kind = input.kind.map_or(header.kind, Kind::name);
        header.scope = scope.or(header.scope);
        header.to_string()
    } else {
        first_line
    };
    let paragraphs = [
        Some(first_line),
        Some(body).filter(|it| !it.is_empty()),
        given(&input.body),
    ];
    (
        Vec::from_iter(paragraphs.into_iter().flatten()).join("\n\n"),
        remark,
    )
}

async fn ask_model(
    hint: Option<&str>,
    config: &Config,
    changes: &Changes,
    cx: &Context,
) -> Result<String> {
    let form = if config.conventional_commits {
        "`type(scope): description`, as in Conventional Commits"
    } else {
        "an imperative"
    };
    let system = format!(
        "Write the git commit message for this diff. The first line is {form}, with at most 72 characters and no \
         full stop. Add a short body only if it says more. Answer with the message alone."
    );
    let hint = hint
        .map(|it| format!("The author says: {it}\n\n"))
        .unwrap_or_default();
    let prompt = format!(
        "{hint}{}\n\n{}",
        changes.listing(),
        keep_ends(changes.diff.clone(), MAX_DIFF_BYTES)
    );
    let answer = cx
        .ask_chosen_model(&config.llm, &system, &prompt)
        .await?
        .text();
    let message = Message::parse(if answer.trim_start().starts_with("```") {
        unfenced(&answer)
    } else {
        &answer
    });
    if message.first_line.is_empty() || config.conventional_commits && message.header.is_none() {
        return Err(Error::failed("its answer was not a commit message"));
    }
    Ok(format!(
        "{}\n\n{}",
        message.first_line.trim_end_matches('.'),
        message.body
    ))
}

/// Such as `add b.rs, update a.rs`; with more files than fit, their count and folder.
fn describe(files: &[File]) -> String {
    let name = |file: &File| {
        file.path
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .replace('\n', " ")
    };
    let clauses = ["add", "update", "remove"].map(|verb| {
        let names = Vec::from_iter(files.iter().filter(|it| it.verb == verb).map(name));
        (!names.is_empty()).then(|| format!("{verb} {}", names.join(" and ")))
    });
    let line = Vec::from_iter(clauses.into_iter().flatten()).join(", ");
    if files.len() == 1 || files.len() <= 3 && line.chars().count() <= MAX_DESCRIPTION_CHARS {
        return line;
    }
    let verb = if files.iter().all(|it| it.verb == files[0].verb) {
        files[0].verb
    } else {
        "update"
    };
    let folders = std::path::Path::new(&files[0].path)
        .ancestors()
        .filter(|it| !it.as_os_str().is_empty());
    let common = { folders }.find(|folder| {
        files
            .iter()
            .all(|it| std::path::Path::new(&it.path).starts_with(folder))
    });
    let place = common
        .map(|it| format!(" in {}", it.display()))
        .unwrap_or_default();
    format!("{verb} {} files{place}", files.len())
}
