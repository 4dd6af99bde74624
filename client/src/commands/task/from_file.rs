//! Makes tasks of the unchecked items of a checklist that no task has yet.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use wstack_protocol::methods::NewTask;
use wstack_protocol::text::{decode, headline};
use wstack_protocol::{Error, Result, TaskInfo, TaskState};

use crate::commands::{Context, prompt};
use crate::output;
use crate::tasks::checklist::{self, Checklist, Item};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_TASKS: usize = 200;
/// How much of one item is quoted in another's prompt.
const QUOTED_CHARS: usize = 200;

/// What becomes of an item.
enum Fate {
    /// It is checked, or its task has landed.
    Done,
    /// It has a task of this name already.
    HandedOut(String),
    /// It gets a task of this name.
    New(String),
}

/// Returns the tasks for the checklist in `file`, or on standard input if that is `-`.
pub(super) async fn tasks(file: &Path, cx: &Context) -> Result<Vec<NewTask>> {
    let is_piped = file == Path::new("-");
    let source = if is_piped {
        "the checklist".into()
    } else {
        format!("`{}`", file.display())
    };
    let located = |mut error: Error| {
        error.message = format!("{source}, {}", error.message);
        error
    };
    let bytes = if is_piped {
        prompt::read_piped()?
    } else {
        read_start(file).map_err(|cause| Error::io(format!("read {source}"), cause))?
    };
    let checklist = Checklist::parse(&text_of(&bytes, &source)?).map_err(located)?;
    for line in &checklist.near_misses {
        output::warning(format!(
            "{source}, line {line}: this is no item, since an item begins with `- [ ] `"
        ));
    }
    let items = checklist.items;
    check_count(&items, &source)?;

    let known = super::handed_out(&cx.connect().await?, cx).await?;
    let fates = fates(&items, &known);
    let mut new = Vec::new();
    for (index, fate) in fates.iter().enumerate() {
        if let Fate::New(name) = fate {
            new.push(NewTask {
                name: name.clone(),
                prompt: prompt_for(index, &items),
                after: predecessors(&items[index], &items, &fates, &known).map_err(located)?,
                backlog_item: None,
            });
        }
    }
    Ok(new)
}

fn read_start(file: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut start = File::open(file)?.take(MAX_FILE_BYTES as u64 + 1);
    start.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn text_of(bytes: &[u8], source: &str) -> Result<String> {
    if bytes.len() > MAX_FILE_BYTES {
        let message = format!("{source} is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error::invalid(message).hint("split it into several files"));
    }
    match decode(bytes).unless_binary() {
        Some(decoded) if !decoded.is_lossy => Ok(decoded.text),
        _ => Err(
            Error::invalid(format!("{source} is not text in UTF-8 or UTF-16"))
                .hint("save it as Markdown in UTF-8"),
        ),
    }
}

fn check_count(items: &[Item], source: &str) -> Result<()> {
    if items.is_empty() {
        return Err(Error::invalid(format!("{source} has no items"))
            .hint("begin each with `- [ ] `, indented by fewer than four spaces"));
    }
    let open = items.iter().filter(|item| !item.is_checked).count();
    if open > MAX_TASKS {
        let message = format!("{source} has {open} unchecked items, and the most is {MAX_TASKS}");
        return Err(Error::invalid(message).hint("split it into several files"));
    }
    Ok(())
}

/// Decides for each item whether a task has it already, and otherwise names its task.
fn fates(items: &[Item], known: &[TaskInfo]) -> Vec<Fate> {
    let mut unclaimed: Vec<_> = known.iter().collect();
    let mut fates = Vec::new();
    let mut new_names: Vec<String> = Vec::new();
    for item in items {
        let position = unclaimed.iter().position(|task| is_task_for(task, item));
        let task = position.map(|position| unclaimed.remove(position));
        let place = format!("line {}", item.line);
        if item.is_checked {
            fates.push(Fate::Done);
        } else if item.text.is_empty() {
            output::warning(format!("the item in {place} is empty, and is left out"));
            fates.push(Fate::Done);
        } else if let Some(task) = task {
            super::mention_handed_out(&place, task);
            fates.push(match task.state {
                TaskState::Landed => Fate::Done,
                _ => Fate::HandedOut(task.name.clone()),
            });
        } else if item.is_name_given {
            fates.push(Fate::New(item.name.clone()));
        } else {
            let is_taken = |name: &str| {
                let is_another_items =
                    name != item.name && items.iter().any(|other| other.name == name);
                is_another_items
                    || known.iter().any(|task| task.name == name)
                    || new_names.iter().any(|new| new == name)
            };
            let name = checklist::free_name(&checklist::name_from(&item.text), is_taken);
            new_names.push(name.clone());
            fates.push(Fate::New(name));
        }
    }
    fates
}

/// Returns whether a task was made from this item. A name that is given decides that, until the
/// task has landed and the name is free. Otherwise the text must begin as the task's title does.
fn is_task_for(task: &TaskInfo, item: &Item) -> bool {
    const TITLE_CHARS: usize = 72;
    let start = |text: &str| headline(text, TITLE_CHARS).replace('…', "");
    let has_same_title = start(&task.title) == start(&item.text);
    if item.is_name_given {
        task.name == item.name && (has_same_title || task.state != TaskState::Landed)
    } else {
        has_same_title && task.name.starts_with(&checklist::name_from(&item.text))
    }
}

/// Returns an item's text, and tells the agent of the items around it that other agents have.
fn prompt_for(index: usize, items: &[Item]) -> String {
    let item = &items[index];
    let mut prompt = item.text.clone();
    if let Some(parent) = item.parent {
        let whole = headline(&items[parent].text, QUOTED_CHARS);
        prompt += &format!("\n\nThis is a part of: {whole}");
    }
    let is_open_part = |other: &&Item| other.parent == Some(index) && !other.is_checked;
    let parts: Vec<_> = items.iter().filter(is_open_part).collect();
    if !parts.is_empty() {
        prompt += "\n\nLater tasks do these parts, so leave them out:";
    }
    for part in parts {
        prompt += &format!("\n- {}", headline(&part.text, QUOTED_CHARS));
    }
    prompt
}

/// Returns the names of the unfinished tasks that an item comes after.
fn predecessors(
    item: &Item,
    items: &[Item],
    fates: &[Fate],
    known: &[TaskInfo],
) -> Result<Vec<String>> {
    let mut indexes = Vec::from_iter(item.parent);
    let mut names = Vec::new();
    for name in &item.after {
        if let Some(index) = items.iter().position(|other| other.name == *name) {
            indexes.push(index);
        } else if known.iter().any(|task| task.name == *name) {
            names.push(name.clone());
        } else {
            let message = format!("line {}: no item or task is named `{name}`", item.line);
            let hint = format!("end the item that is meant with `(name: {name})`");
            return Err(Error::invalid(message).hint(hint));
        }
    }
    for index in indexes {
        if let Fate::HandedOut(name) | Fate::New(name) = &fates[index]
            && !names.contains(name)
        {
            names.push(name.clone());
        }
    }
    Ok(names)
}
