use std::cmp::Reverse;
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wstack_api::protocol::Timestamp;
use wstack_api::{
    Access, Context, Counter, Error, Host, Output, Plan, Plugin, Registry, Result, Tool,
};

use crate::memory::notebook::{Notebook, Page};
use crate::status::Status;

const USUAL_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;
const MAX_ITEM_CHARS: usize = 8000;

pub struct TodoTracker {
    config: Config,
    backlog: Notebook<Item>,
    status: Status,
    added: Counter,
    closed: Counter,
    removed: Counter,
}

/// Keeps a backlog that all sessions of a project share, and that outlasts them.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// A file for the backlog, from the project's root. Empty keeps it in the project's state
    /// directory.
    file_path: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    id: String,
    content: String,
    status: State,
    priority: Priority,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    notes: Option<String>,
    source_session_id: String,
    created_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    Pending,
    InProgress,
    Completed,
    Dropped,
}

#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

impl Item {
    fn is_open(&self) -> bool {
        matches!(self.status, State::Pending | State::InProgress)
    }
}

impl Plugin for TodoTracker {
    const NAME: &str = "todo-tracker";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            backlog: Notebook::open::<Self>(&config.file_path, host),
            config,
            status: Status::of::<Self>(host),
            added: host.counter("added"),
            closed: host.counter("closed"),
            removed: host.counter("removed"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<List>()
            .tool::<Add>()
            .tool::<Complete>()
            .tool::<Abandon>()
            .tool::<Remove>();
        plugin.tool::<Pull>().tool::<Show>();
    }
}

impl TodoTracker {
    /// The most urgent first, then the oldest; and how many there were before the limit.
    async fn select(
        &self,
        offset: usize,
        limit: Option<NonZeroUsize>,
        is_wanted: impl Fn(&Item) -> bool,
        cx: &Context,
    ) -> Result<(Vec<Item>, usize)> {
        let mut items = self.backlog.read(cx).await?;
        items.retain(is_wanted);
        items.sort_by_key(|item| Reverse(item.priority));
        let total = items.len();
        items.drain(..offset.min(total));
        items.truncate(limit.map_or(USUAL_LIMIT, usize::from).min(MAX_LIMIT));
        Ok((items, total))
    }

    fn close(&self, id: String, state: State, verb: &'static str, cx: &Context) -> Plan<'_> {
        let closed = self.closed.clone();
        self.backlog.change(cx, move |page| {
            let index = position(page, &id)?;
            let item = &mut page.entries[index];
            closed.add(item.is_open().into());
            if item.status != state {
                (item.status, item.updated_at) = (state, Timestamp::now());
            }
            Ok(format!("{verb} {id}."))
        })
    }
}

fn position(page: &Page<Item>, id: &str) -> Result<usize> {
    page.entries
        .iter()
        .position(|item| item.id == id)
        .ok_or_else(|| {
            Error::not_found(format!("the backlog has no item `{id}`"))
                .hint("`todo_tracker_list` has the ids")
        })
}

/// Lists the project's backlog, the most urgent first.
#[derive(Deserialize, JsonSchema)]
struct List {
    /// Left out, it is `pending` and `in_progress`.
    status: Option<Filter>,
    priority: Option<Priority>,
    tag: Option<String>,
    /// How many items to skip.
    offset: Option<usize>,
    /// 50 by default, and at most 200.
    limit: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Filter {
    Pending,
    InProgress,
    Completed,
    Dropped,
    All,
}

impl Tool<List> for TodoTracker {
    const NAME: &str = "todo_tracker_list";

    async fn prepare(
        &self,
        List {
            status,
            priority,
            tag,
            offset,
            limit,
        }: List,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let is_wanted = |item: &Item| {
            let has_status = match status {
                None => item.is_open(),
                Some(Filter::Pending) => item.status == State::Pending,
                Some(Filter::InProgress) => item.status == State::InProgress,
                Some(Filter::Completed) => item.status == State::Completed,
                Some(Filter::Dropped) => item.status == State::Dropped,
                Some(Filter::All) => true,
            };
            has_status
                && priority.is_none_or(|it| it == item.priority)
                && tag
                    .as_ref()
                    .is_none_or(|tag| item.tags.iter().any(|it| it.eq_ignore_ascii_case(tag)))
        };
        let offset = offset.unwrap_or(0);
        let (items, total) = self.select(offset, limit, is_wanted, cx).await?;
        Ok(Plan::new().say(Output::json(&json!({ "total": total, "items": items }))?))
    }
}

/// Adds work for later to the project's backlog, which outlasts this session.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Add {
    content: String,
    priority: Option<Priority>,
    tags: Option<Vec<String>>,
    /// This session by default.
    source_session_id: Option<String>,
    notes: Option<String>,
}

impl Tool<Add> for TodoTracker {
    const NAME: &str = "todo_tracker_add";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, input: Add, cx: &Context) -> Result<Plan<'_>> {
        let (content, tags, notes) = (
            input.content.trim().to_owned(),
            input.tags.unwrap_or_default(),
            input.notes,
        );
        if content.is_empty() {
            return Err(Error::invalid("`content` is empty").hint("say what is to be done"));
        }
        let source_session_id = input
            .source_session_id
            .unwrap_or_else(|| cx.session_id().into());
        let texts = [&content, &source_session_id]
            .into_iter()
            .chain(&tags)
            .chain(&notes);
        let whole = Vec::from_iter(texts.map(String::as_str)).join("\n");
        if whole.chars().count() > MAX_ITEM_CHARS {
            return Err(Error::invalid(format!(
                "an item may have {MAX_ITEM_CHARS} characters in all"
            ))
            .hint("put the details in a file, and name that"));
        }
        cx.refuse_secrets(&whole).await?;
        let (priority, added) = (input.priority.unwrap_or_default(), self.added.clone());
        Ok(self.backlog.change(cx, move |page| {
            let (id, now) = (page.new_id("todo"), Timestamp::now());
            let said = format!("Added {id}.");
            page.entries.push(Item {
                id,
                content,
                status: State::Pending,
                priority,
                tags,
                notes,
                source_session_id,
                created_at: now,
                updated_at: now,
            });
            added.increment();
            Ok(said)
        }))
    }
}

/// Marks an item of the project's backlog as done.
#[derive(Deserialize, JsonSchema)]
struct Complete {
    id: String,
}

impl Tool<Complete> for TodoTracker {
    const NAME: &str = "todo_tracker_complete";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Complete { id }: Complete, cx: &Context) -> Result<Plan<'_>> {
        Ok(self.close(id, State::Completed, "Completed", cx))
    }
}

/// Marks an item of the project's backlog as no longer wanted. It stays on record.
#[derive(Deserialize, JsonSchema)]
struct Abandon {
    id: String,
}

impl Tool<Abandon> for TodoTracker {
    const NAME: &str = "todo_tracker_drop";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Abandon { id }: Abandon, cx: &Context) -> Result<Plan<'_>> {
        Ok(self.close(id, State::Dropped, "Dropped", cx))
    }
}

/// Deletes an item from the project's backlog for good.
#[derive(Deserialize, JsonSchema)]
struct Remove {
    id: String,
}

impl Tool<Remove> for TodoTracker {
    const NAME: &str = "todo_tracker_remove";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, Remove { id }: Remove, cx: &Context) -> Result<Plan<'_>> {
        let (subject, removed) = (id.clone(), self.removed.clone());
        let plan = self.backlog.change(cx, move |page| {
            page.entries.remove(position(page, &id)?);
            removed.increment();
            Ok(format!("Removed {id}."))
        });
        Ok(plan.about(subject))
    }
}

/// Gives the backlog's open items in the form that the `todo` tool takes. It changes neither list.
#[derive(Deserialize, JsonSchema)]
struct Pull {
    /// 50 by default, and at most 200.
    limit: Option<NonZeroUsize>,
}

impl Tool<Pull> for TodoTracker {
    const NAME: &str = "todo_tracker_pull";

    async fn prepare(&self, Pull { limit }: Pull, cx: &Context) -> Result<Plan<'_>> {
        let (items, total) = self.select(0, limit, Item::is_open, cx).await?;
        let todos: Value = items
            .iter()
            .map(|it| json!({ "id": it.id, "content": it.content, "status": it.status }))
            .collect();
        Ok(Plan::new().say(Output::json(&json!({ "total": total, "todos": todos }))?))
    }
}

/// Shows how many items the project's backlog has in each state.
#[derive(Deserialize, JsonSchema)]
struct Show {}

impl Tool<Show> for TodoTracker {
    const NAME: &str = "todo_tracker_status";

    async fn prepare(&self, _: Show, cx: &Context) -> Result<Plan<'_>> {
        let items = self.backlog.read(cx).await?;
        let count = |state| items.iter().filter(|item| item.status == state).count();
        let figures = json!({
            "total": items.len(),
            "pending": count(State::Pending),
            "inProgress": count(State::InProgress),
            "completed": count(State::Completed),
            "dropped": count(State::Dropped),
        });
        self.status.show(&self.config, figures)
    }
}
