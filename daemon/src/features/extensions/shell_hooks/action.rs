//! What a hook does with its input: run a command, post it, or put it to the model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wstack_api::{
    Context, Error, Exit, Finished, Get, Http, ModelChoice, Process, Result, Workspace,
};

use crate::base::scripts::{self, SHELLS};

/// The exit status with which a hook objects.
pub const BLOCKS: Exit = Exit::Code(2);
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const ROOT_VARIABLES: [&str; 2] = ["CLAUDE_PROJECT_DIR", "WSTACK_PROJECT_DIR"];
const JUDGE: &str = "You check one step of a coding agent. Answer only with JSON: {\"ok\": true} \
                     if the condition is met, or else {\"ok\": false, \"reason\": \"…\"}.";

/// What a hook does when it runs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Shell(String),
    PowerShell(String),
    /// Runs without a shell.
    Program {
        name: String,
        arguments: Vec<String>,
    },
    /// A header may use the variables that are named.
    Post {
        url: String,
        headers: BTreeMap<String, String>,
        variables: Vec<String>,
    },
    Prompt {
        text: String,
        model: Option<String>,
        ends_turn: bool,
    },
}

/// How a hook ended, in a command's terms.
pub struct Answer {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

impl Answer {
    /// Returns the reason that a hook gave for objecting.
    pub fn into_objection(self) -> String {
        if self.stderr.is_empty() {
            self.stdout
        } else {
            self.stderr
        }
    }

    /// Returns the JSON that the hook printed. It may follow other lines, such as those of a
    /// shell's profile.
    pub fn json(&self) -> Result<Option<Value>> {
        let start = if self.stdout.starts_with('{') {
            Some(0)
        } else {
            self.stdout.find("\n{")
        };
        let json = start
            .map(|at| serde_json::from_str(&self.stdout[at..]))
            .transpose();
        json.map_err(|cause| Error::failed(format!("printed JSON that is not valid: {cause}")))
    }

    fn printing(stdout: String) -> Self {
        Self {
            exit: Exit::Code(0),
            stdout,
            stderr: String::new(),
        }
    }
}

impl Action {
    /// Describes the action for messages. An address's path may be a secret, so only its origin
    /// shows.
    pub fn describe(&self) -> String {
        match self {
            Self::Shell(text) | Self::PowerShell(text) | Self::Prompt { text, .. } => text.clone(),
            Self::Program { name, arguments } => {
                format!("{name} {}", arguments.join(" ")).trim_end().into()
            }
            Self::Post { url, .. } => url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/"),
        }
    }

    /// Whether it is a shell with no script, which would take its input, the model's text, for
    /// commands.
    pub fn would_run_its_input(&self) -> bool {
        let words = match self {
            Self::Shell(text) => shlex::split(text).unwrap_or_default(),
            Self::Program { name, arguments } => [std::slice::from_ref(name), arguments].concat(),
            _ => return false,
        };
        let Some((program, arguments)) = words.split_first() else {
            return false;
        };
        let name = Path::new(program).file_stem().unwrap_or_default();
        SHELLS.iter().any(|shell| name == *shell)
            && arguments.iter().all(|argument| argument.starts_with('-'))
    }

    /// The files that it runs as programs.
    pub fn scripts(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let words = match self {
            Self::Shell(text) | Self::PowerShell(text) => {
                vec!["sh".into(), "-c".into(), text.clone()]
            }
            Self::Program { name, arguments } => [std::slice::from_ref(name), arguments].concat(),
            _ => return Vec::new(),
        };
        // The root's own path might need quoting, so `.` stands in for it, and the script is also
        // read from there.
        let from_root = |word: &String| {
            ROOT_VARIABLES.iter().fold(word.clone(), |word, name| {
                word.replace(&format!("${{{name}}}"), ".")
                    .replace(&format!("${name}"), ".")
            })
        };
        let words: Vec<_> = words.iter().map(from_root).collect();
        scripts::run_by(&words, workspace)
    }

    /// Runs the action with this input, and waits for its answer.
    pub async fn perform(&self, input: &Value, timeout: Duration, cx: &Context) -> Result<Answer> {
        let root = cx.workspace().root.to_string_lossy();
        let with_root = |text: &String| {
            ROOT_VARIABLES.iter().fold(text.clone(), |text, name| {
                text.replace(&format!("${{{name}}}"), &root)
            })
        };
        let process = match self {
            Self::Shell(text) => Process::shell(text, cx.env()),
            Self::PowerShell(text) => {
                Process::new("pwsh", ["-NoProfile", "-NonInteractive", "-Command", text])
            }
            Self::Program { name, arguments } => {
                Process::new(with_root(name), arguments.iter().map(with_root))
            }
            Self::Post {
                url,
                headers,
                variables,
            } => {
                let mut request = Get::new(url);
                request.headers = headers
                    .iter()
                    .map(|(name, value)| (name.clone(), fill(value, variables, cx)))
                    .collect();
                request.timeout = timeout;
                return post(request, input, cx).await;
            }
            Self::Prompt {
                text,
                model,
                ends_turn,
            } => {
                let asking = ask_model(text, model.as_deref(), *ends_turn, input, cx);
                let timed_out = Answer {
                    exit: Exit::TimedOut,
                    ..Answer::printing(String::new())
                };
                return tokio::time::timeout(timeout, asking)
                    .await
                    .unwrap_or(Ok(timed_out));
            }
        };
        run(process, input, timeout, cx).await
    }
}

async fn run(
    mut process: Process,
    input: &Value,
    timeout: Duration,
    cx: &Context,
) -> Result<Answer> {
    let root = cx.workspace().root.to_string_lossy();
    process
        .env
        .extend(ROOT_VARIABLES.map(|name| (name.into(), root.to_string())));
    process.stdin = Some(format!("{input}\n").into_bytes());
    process.timeout = timeout;
    process.keep_bytes = MAX_OUTPUT_BYTES;
    let Finished {
        exit,
        stdout,
        stderr,
        ..
    } = cx.run(process).await?;
    let stdout = stdout
        .whole()
        .or((exit == BLOCKS).then(Vec::new))
        .ok_or_else(too_long)?;
    Ok(Answer {
        exit,
        stdout: decoded(&stdout),
        stderr: stderr.text().trim().to_owned(),
    })
}

async fn post(mut request: Get, input: &Value, cx: &Context) -> Result<Answer> {
    if cx.is_network_closed() {
        return Err(Error::denied("a sandboxed session has no network"));
    }
    request.method = "POST".into();
    request
        .headers
        .insert("content-type".into(), "application/json".into());
    request.body = Some(input.to_string().into_bytes());
    request.max_bytes = MAX_OUTPUT_BYTES;
    let http: Arc<dyn Http> = cx.service()?;
    let page = cx
        .cancellation()
        .run_until_cancelled(http.get(&request))
        .await;
    let page = page.ok_or_else(|| Error::failed("was cancelled"))??;
    if !(200..300).contains(&page.status) {
        return Err(Error::failed(format!(
            "answered with HTTP status {}",
            page.status
        )));
    }
    if page.is_cut {
        return Err(too_long());
    }
    Ok(Answer::printing(decoded(&page.body)))
}

/// Replaces `$NAME` and `${NAME}`. A variable that is not allowed, or that a command would not get,
/// is empty.
fn fill(template: &str, allowed: &[String], cx: &Context) -> String {
    let mut parts = template.split('$');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part
            .strip_prefix('{')
            .and_then(|inner| inner.split_once('}'));
        let end = part
            .find(|next: char| !next.is_ascii_alphanumeric() && next != '_')
            .unwrap_or(part.len());
        let (name, rest) = braced.unwrap_or_else(|| part.split_at(end));
        let variable = cx
            .env()
            .for_commands()
            .find(|(key, _)| *key == name && allowed.contains(key));
        filled += variable.map_or(if name.is_empty() { "$" } else { "" }, |(_, value)| value);
        filled += rest;
    }
    filled
}

/// The model's "not ok" blocks. Its "ok" is no objection, and never an approval.
async fn ask_model(
    text: &str,
    model: Option<&str>,
    ends_turn: bool,
    input: &Value,
    cx: &Context,
) -> Result<Answer> {
    #[derive(Deserialize)]
    struct Finding {
        ok: bool,
        #[serde(default)]
        reason: String,
    }

    let question = if text.contains("$ARGUMENTS") {
        text.replace("$ARGUMENTS", &input.to_string())
    } else {
        format!("{text}\n\n{input}")
    };
    let choice: ModelChoice =
        serde_json::from_value(json!({ "model": model })).map_err(Error::failed)?;
    let reply = cx.ask_chosen_model(&choice, JUDGE, &question).await?.text();
    let object = reply
        .find('{')
        .zip(reply.rfind('}'))
        .and_then(|(start, end)| reply.get(start..=end));
    let finding = object.and_then(|object| serde_json::from_str::<Finding>(object).ok());
    let Finding { ok, reason } =
        finding.ok_or_else(|| Error::failed("the model did not answer with `ok`"))?;
    if ok {
        return Ok(Answer::printing(String::new()));
    }
    let stdout = json!({ "continue": !ends_turn, "stopReason": reason }).to_string();
    Ok(Answer {
        exit: BLOCKS,
        stdout,
        stderr: reason,
    })
}

fn decoded(bytes: &[u8]) -> String {
    wstack_text::decode(bytes).text.trim().to_owned()
}

fn too_long() -> Error {
    Error::failed(format!("printed more than {} MiB", MAX_OUTPUT_BYTES >> 20))
}
