use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::hooks::Compaction;
use wstack_api::{
    Access, Context, Error, EventKind, Exposure, Hook, Host, Nothing, Output, Plan, Plugin,
    Presentation, Registry, Response, Result, SlashCommand, Store, Tool,
};

const LIST: &str = "list";

pub struct Todos {
    store: Store,
}

impl Plugin for Todos {
    const NAME: &str = "todos";
    type Config = Nothing;

    fn start(_: Nothing, host: &Host) -> Result<Self> {
        Ok(Self {
            store: host.session_store(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Todo>().hook::<Compaction>().command::<Todo>();
    }
}

impl Todos {
    async fn items(&self) -> Result<Vec<Item>> {
        Ok(self.store.get(LIST).await?.unwrap_or_default())
    }
}

impl Hook<Compaction> for Todos {
    async fn on(&self, _: &Compaction, _: &Context) -> Result<Option<String>> {
        let items = self.items().await?;
        Ok((!items.is_empty()).then(|| format!("Your task list:\n{}", show(&items).text)))
    }
}

impl SlashCommand<Todo> for Todos {
    const NAME: &str = "todo";
    const HELP: &str = "Shows the agent's task list";

    async fn run(&self, _: &str, _: &Context) -> Result<Response> {
        Ok(Response::Show(show(&self.items().await?).text))
    }
}

/// Replaces this session's task list. Without `todos`, shows it.
#[derive(Deserialize, JsonSchema)]
struct Todo {
    todos: Option<Vec<Item>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Item {
    id: String,
    content: String,
    status: Status,
    /// The wording while it is in progress.
    active_form: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

/// A task list that an agent has set.
pub struct TodoList(Vec<Item>);

impl TodoList {
    /// Returns the list that an event sets, if it is the start of such a call of this tool.
    pub fn set_by(event: &EventKind) -> Option<Self> {
        let EventKind::ToolStarted { name, input, .. } = event else {
            return None;
        };
        if name != <Todos as Tool<Todo>>::NAME {
            return None;
        }
        let call: Todo = wstack_api::schema::deserialize(input).ok()?;
        call.todos.map(Self)
    }

    /// Returns the wording of each item that is not completed.
    pub fn unfinished(self) -> Vec<String> {
        let items = self.0.into_iter();
        let open = items.filter(|item| item.status != Status::Completed);
        open.map(|item| item.content).collect()
    }
}

impl Tool<Todo> for Todos {
    const NAME: &str = "todo";
    const PRESENTATION: Presentation = Presentation::PLAN;
    const ACCESS: Access = Access::READ_ONLY;
    const EXPOSURE: Exposure = Exposure::Listed;

    async fn prepare(&self, Todo { todos }: Todo, _: &Context) -> Result<Plan<'_>> {
        let Some(items) = todos else {
            return Ok(Plan::new().then(async |_| Ok(show(&self.items().await?))));
        };
        let mut ids = HashSet::new();
        if let Some(repeated) = items.iter().find(|item| !ids.insert(&item.id)) {
            return Err(
                Error::invalid(format!("two items have the id `{}`", repeated.id))
                    .hint("give each its own"),
            );
        }
        let done = items
            .iter()
            .filter(|item| item.status == Status::Completed)
            .count();
        Ok(Plan::new()
            .about(format!("{done} of {} done", items.len()))
            .then(async move |_| {
                match done == items.len() {
                    true => self.store.remove(LIST).await?,
                    false => self.store.put(LIST, &items).await?,
                }
                Ok(show(&items))
            }))
    }
}

fn show(items: &[Item]) -> Output {
    let line = |item: &Item| match item.status {
        Status::Pending => format!("[ ] {}: {}\n", item.id, item.content),
        Status::InProgress => {
            format!(
                "[>] {}: {}\n",
                item.id,
                item.active_form.as_ref().unwrap_or(&item.content)
            )
        }
        Status::Completed => format!("[x] {}: {}\n", item.id, item.content),
    };
    if items.is_empty() {
        "The list is empty.".into()
    } else {
        items.iter().map(line).collect::<String>().into()
    }
}
