use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::BeforeTool;
use wstack_api::shell::{Command, Word};
use wstack_api::{Context, Counter, Effects, Hook, Host, Plugin, Registry, Result, Verdict};
use wstack_toolchain::commits::Message;

use super::{Mode, Objections};

/// Git writes these itself, or reads them back when it rebases.
const EXEMPT: &[&str] = &["Merge ", "Revert \"", "fixup! ", "squash! ", "amend! "];

pub struct CommitValidator {
    config: Config,
    objections: Objections,
    unchecked: Counter,
}

/// Holds commit messages to the Conventional Commits format.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `block` a commit with a bad message, or only `warn` the model.
    mode: Mode,
    /// Require a scope, as in `fix(parser): …`.
    require_scope: bool,
    /// The types that may be used; any, if empty.
    allowed_types: Vec<String>,
    /// The most characters after `type(scope): `.
    #[default(72)]
    max_subject_length: usize,
    /// Require a body.
    body_required: bool,
    /// The fewest characters of a required body.
    #[default(10)]
    min_body_length: usize,
    /// Propose a first line that would pass.
    suggest_fix: bool,
}

impl Plugin for CommitValidator {
    const NAME: &str = "commit-validator";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            objections: Objections::new(host),
            unchecked: host.counter("unchecked"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .status_tool("commit_validator_status");
    }
}

impl Hook<BeforeTool> for CommitValidator {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        for commit in call.effects.commands().filter(|it| it.makes_commit()) {
            let problem = match message(commit, &call.effects, cx).await {
                Some(message) => self.config.problem(message.trim()),
                None => {
                    self.unchecked.increment();
                    Some(
                        "the commit message is only known when the command runs. Write it out after `-m`"
                            .into(),
                    )
                }
            };
            if let Some(problem) = problem {
                return Ok(self.objections.raise(self.config.mode, problem));
            }
        }
        Ok(Verdict::Continue)
    }
}

/// Empty if the command gives none, as with `--amend --no-edit`. `None` if it cannot be known.
async fn message(commit: &Command, effects: &Effects, cx: &Context) -> Option<String> {
    let (mut paragraphs, mut words) = (Vec::new(), commit.subcommand()[1..].iter());
    while let Some(word) = words.next() {
        if word.text.starts_with("--fixup") || word.text.starts_with("--squash") {
            return Some(String::new());
        }
        let Some((from_file, attached)) = message_option(&word.text) else {
            continue;
        };
        let value =
            attached.map_or_else(|| words.next().cloned(), |text| Some(word.with_text(text)))?;
        paragraphs.push(if from_file {
            read_message(&value, commit, effects, cx).await?
        } else {
            value.value()?.to_owned()
        });
    }
    Some(paragraphs.join("\n\n"))
}

/// For `-m`, `-am`, `--message=…`, `-F` and the like: whether it names a file, and a value joined
/// to it.
fn message_option(word: &str) -> Option<(bool, Option<&str>)> {
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) = long
            .split_once('=')
            .map_or((long, None), |(name, value)| (name, Some(value)));
        return matches!(name, "message" | "file").then_some((name == "file", value));
    }
    let rest = word
        .strip_prefix('-')?
        .trim_start_matches(['a', 'q', 'n', 's', 'v', 'e', 'i', 'o']);
    let value = rest.strip_prefix(['m', 'F'])?;
    Some((
        rest.starts_with('F'),
        Some(value).filter(|value| !value.is_empty()),
    ))
}

async fn read_message(
    file: &Word,
    commit: &Command,
    effects: &Effects,
    cx: &Context,
) -> Option<String> {
    if file.text == "-" {
        return commit.stdin.as_ref()?.value().map(String::from);
    }
    let file = cx
        .load(file.path_from(commit.git_directory().as_deref())?)
        .await
        .ok()?;
    let bytes = file
        .bytes
        .filter(|_| effects.written_paths().all(|path| *path != file.path))?;
    // Git takes the bytes as they are, so a byte order mark becomes part of the message.
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

impl Config {
    fn problem(&self, message: &str) -> Option<String> {
        if message.is_empty() || EXEMPT.iter().any(|start| message.starts_with(start)) {
            return None;
        }
        let message = Message::parse(message);
        let (
            Message {
                first_line: header,
                header: commit,
                body,
                ..
            },
            subject,
        ) = (&message, message.description());
        let is_allowed = |kind: &str| {
            self.allowed_types.is_empty() || self.allowed_types.iter().any(|it| it == kind)
        };
        let faults = [
            commit
                .is_none()
                .then(|| "start with `type: ` or `type(scope): `".to_owned()),
            commit
                .as_ref()
                .filter(|it| !is_allowed(&it.kind))
                .map(|_| format!("use one of the types {}", self.allowed_types.join(", "))),
            (self.require_scope && message.scope().is_none()).then(|| "name a scope".into()),
            (subject.chars().count() > self.max_subject_length)
                .then(|| format!("keep the subject to {} characters", self.max_subject_length)),
            subject
                .ends_with('.')
                .then(|| "leave out the full stop".into()),
            (self.body_required && body.chars().count() < self.min_body_length.max(1))
                .then(|| format!("add a body of at least {} characters", self.min_body_length)),
        ];
        let faults: Vec<_> = faults.into_iter().flatten().collect();
        let suggestion = self.suggest_fix.then(|| {
            let written = commit
                .as_ref()
                .map(|it| &*it.kind)
                .filter(|kind| is_allowed(kind));
            let kind = written
                .or(Some(guess_type(subject)).filter(|kind| is_allowed(kind)))
                .unwrap_or_else(|| &self.allowed_types[0]);
            let scope = message.scope().or(self.require_scope.then_some("<scope>"));
            let subject: String = subject.chars().take(self.max_subject_length).collect();
            format!(
                ". For example: `{kind}{}: {}`",
                scope.map(|it| format!("({it})")).unwrap_or_default(),
                subject.trim_end_matches(['.', ' '])
            )
        });
        (!faults.is_empty()).then(|| {
            format!(
                "in the commit message `{header}`, {}{}",
                faults.join("; "),
                suggestion.unwrap_or_default()
            )
        })
    }
}

fn guess_type(subject: &str) -> &'static str {
    let subject = subject.to_lowercase();
    let by_start = [
        ("fix", "fix"),
        ("add", "feat"),
        ("doc", "docs"),
        ("test", "test"),
        ("refactor", "refactor"),
    ];
    by_start
        .into_iter()
        .find(|(start, _)| subject.starts_with(start))
        .map_or("chore", |(_, kind)| kind)
}
