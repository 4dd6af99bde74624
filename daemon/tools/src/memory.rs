//! Notes that join the system prompt of later turns and sessions.

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::{Memory, MemoryKind, MemoryPriority, MemoryScope, Timestamp, digest};
use wstack_api::{
    Access, Context, Error, Host, Nothing, Plan, Plugin, Registry, Response, Result, SlashCommand,
    Snapshot, Tool, blocking,
};

const MAX_CHARS: usize = 1000;
const MAX_MEMORIES: usize = 200;
const AGENTS_FILE: &str = ".wrongstack/AGENTS.md";

pub struct Memories;

impl Plugin for Memories {
    const NAME: &str = "memory";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<Remember>()
            .tool::<Forget>()
            .command::<Memory>();
    }
}

/// `project-agents` is a file in the repository, for everyone who works on it.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Scope {
    ProjectAgents,
    #[default]
    ProjectMemory,
    UserMemory,
}

impl Scope {
    fn stored(self) -> Option<(MemoryScope, &'static str)> {
        match self {
            Self::ProjectAgents => None,
            Self::ProjectMemory => Some((MemoryScope::Project, "for this project")),
            Self::UserMemory => Some((MemoryScope::User, "for all projects")),
        }
    }
}

/// Remembers a fact, decision or preference for later sessions.
#[derive(Deserialize, JsonSchema)]
struct Remember {
    text: String,
    scope: Option<Scope>,
    r#type: Option<MemoryKind>,
    tags: Option<Vec<String>>,
    /// Decides which memories are in the prompt when not all fit.
    priority: Option<MemoryPriority>,
}

impl Tool<Remember> for Memories {
    const NAME: &str = "remember";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, input: Remember, cx: &Context) -> Result<Plan<'_>> {
        let text = input.text.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.is_empty() || text.chars().count() > MAX_CHARS {
            return Err(
                Error::invalid(format!("a memory must have 1 to {MAX_CHARS} characters"))
                    .hint("put a longer text in a file, and remember where it is"),
            );
        }
        cx.refuse_secrets(&format!(
            "{text} {}",
            input.tags.as_deref().unwrap_or_default().join(" ")
        ))
        .await?;
        let Some((scope, place)) = input.scope.unwrap_or_default().stored() else {
            let (file, old) = agents_file(cx).await?;
            let line_end = if old.contains("\r\n") { "\r\n" } else { "\n" };
            let separator = if old.is_empty() || old.ends_with('\n') {
                ""
            } else {
                line_end
            };
            return Ok(
                match old
                    .lines()
                    .any(|line| line.strip_prefix("- ") == Some(&text))
                {
                    true => Plan::new().say(format!("{AGENTS_FILE} already says that.")),
                    false => Plan::write(file, format!("{old}{separator}- {text}{line_end}"))
                        .say(format!("Added to {AGENTS_FILE}.")),
                },
            );
        };
        let mut memory = Memory::default();
        memory.id = format!(
            "m-{}",
            &digest(format!("{scope:?} {}", text.to_lowercase()).as_bytes())[..8]
        );
        (memory.text, memory.at, memory.tags) =
            (text, Timestamp::now(), input.tags.unwrap_or_default());
        (memory.kind, memory.priority) = (
            input.r#type.unwrap_or_default(),
            input.priority.unwrap_or_default(),
        );
        Ok(Plan::new()
            .about(format!("{place}: {}", memory.text))
            .then(async move |cx| {
                let said = format!("Remembered {place}, as {}.", memory.id);
                blocking(move || cx.memory().update(scope, &mut |all| add(all, &memory)))
                    .await
                    .map(|()| said.into())
            }))
    }
}

fn add(all: &mut Vec<Memory>, memory: &Memory) -> Result<()> {
    all.retain(|other| other.id != memory.id);
    if all.len() >= MAX_MEMORIES {
        return Err(
            Error::limit(format!("there are already {MAX_MEMORIES} memories"))
                .hint("`forget` some first"),
        );
    }
    all.push(memory.clone());
    Ok(())
}

/// Removes the memories that have this text, tag or id.
#[derive(Deserialize, JsonSchema)]
struct Forget {
    query: String,
    scope: Option<Scope>,
}

impl Tool<Forget> for Memories {
    const NAME: &str = "forget";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, Forget { query, scope }: Forget, cx: &Context) -> Result<Plan<'_>> {
        let query = query.trim().to_lowercase();
        if query.is_empty() {
            return Err(Error::invalid("`query` is empty").hint("give some words of the memory"));
        }
        let none = |place: &str| {
            Error::not_found(format!("no memory {place} has `{query}`")).hint("try another `scope`")
        };
        let Some((scope, place)) = scope.unwrap_or_default().stored() else {
            let (file, old) = agents_file(cx).await?;
            let lines: Vec<_> = old.split_inclusive('\n').collect();
            let items = lines
                .chunk_by(|_, next| next.starts_with([' ', '\t']))
                .map(<[_]>::concat);
            let is_meant =
                |item: &String| item.starts_with("- ") && item.to_lowercase().contains(&query);
            let (gone, kept): (String, String) = items.partition(is_meant);
            return match gone.is_empty() {
                true => Err(none(&format!("in {AGENTS_FILE}"))),
                false => Ok(Plan::write(file, kept).say(format!("Forgot:\n{gone}"))),
            };
        };
        let mut meant = load(scope, cx).await?;
        meant.retain(|it| {
            it.id == query
                || it.text.to_lowercase().contains(&query)
                || it.tags.iter().any(|tag| tag.to_lowercase() == query)
        });
        if meant.is_empty() {
            return Err(none(place));
        }
        let listed = list(&meant);
        Ok(Plan::new()
            .about(format!("{place}:\n{listed}"))
            .then(async move |cx| {
                let mut remove = move |all: &mut Vec<Memory>| {
                    all.retain(|memory| !meant.iter().any(|it| it.id == memory.id));
                    Ok(())
                };
                blocking(move || cx.memory().update(scope, &mut remove)).await?;
                Ok(format!("Forgot:\n{listed}").into())
            }))
    }
}

impl SlashCommand<Memory> for Memories {
    const NAME: &str = "memory";
    const HELP: &str = "Shows what is remembered for you and for this project";

    async fn run(&self, _: &str, cx: &Context) -> Result<Response> {
        let all = [
            load(MemoryScope::User, cx).await?,
            load(MemoryScope::Project, cx).await?,
        ]
        .concat();
        Ok(Response::Show(if all.is_empty() {
            "Nothing is remembered.".into()
        } else {
            list(&all)
        }))
    }
}

async fn load(scope: MemoryScope, cx: &Context) -> Result<Vec<Memory>> {
    let store = cx.memory();
    blocking(move || store.load(scope)).await
}

fn list(memories: &[Memory]) -> String {
    memories
        .iter()
        .map(|it| format!("{}  {}", it.id, it.text))
        .collect::<Vec<_>>()
        .join("\n")
}

async fn agents_file(cx: &Context) -> Result<(Snapshot, String)> {
    let file = cx.load(cx.workspace().root.join(AGENTS_FILE)).await?;
    let text = String::from_utf8(file.bytes.as_deref().unwrap_or_default().into());
    Ok((
        file,
        text.map_err(|_| {
            Error::invalid(format!("{AGENTS_FILE} is not UTF-8")).hint("change it with `edit`")
        })?,
    ))
}
