//! Describes a page as text: its outline, its console and its requests.

use std::collections::{HashMap, HashSet};

use serde_json::json;
use wstack_api::Result;

use super::evidence::{Evidence, Log};
use super::frame::NodeId;
use super::handles::Handles;
use super::outline::{Line, Node, Outline};
use super::page::Page;
use super::secrets::Secrets;
use super::tab::Tab;

const MAX_OUTLINE_BYTES: usize = 24_000;
const HOW_TO_SCROLL: &str = "scroll with `browser_press` (PageDown, End, Home) or `browser_hover`, \
                             and take another snapshot";

/// Takes a snapshot, and gives each control in it a ref. An outline that is too long starts at the
/// viewport.
pub async fn take(page: &Page, handles: &mut Handles) -> Result<String> {
    let tab = page.tab()?;
    let lines = outline(&tab, page.secrets()).await?;
    let mut above = 0;
    if lines.iter().map(size).sum::<usize>() > MAX_OUTLINE_BYTES {
        above = count_above_view(&lines, &tab).await.unwrap_or_default();
    }

    let mut text = format!("{}\n\n", page.describe().await);
    if lines.is_empty() {
        text += "[the page shows nothing]\n";
    } else if above > 0 {
        text += &format!("[{above} lines above the viewport left out]\n");
    }
    let mut used = 0;
    for (index, line) in lines.iter().enumerate().skip(above) {
        used += size(line);
        if used > MAX_OUTLINE_BYTES {
            let rest = lines.len() - index;
            text += &format!("[{rest} more lines left out; {HOW_TO_SCROLL}]\n");
            break;
        }
        text += &"  ".repeat(line.depth);
        text += &line.text;
        if line.is_operable
            && let Some(node) = line.element
        {
            text += &format!(" [ref=e{}]", handles.of(node, &tab));
        }
        text += "\n";
    }
    text += &page.monitor.change(|state| {
        state.evidence.unmentioned = 0;
        summary(&state.evidence)
    });
    Ok(text)
}

async fn outline(tab: &Tab, secrets: &Secrets) -> Result<Vec<Line>> {
    let top = Node::all(&tab.top()).await?;
    let mut frames = HashMap::new();
    for frame in tab.frames().await?.iter().skip(1) {
        // A frame may have gone meanwhile.
        if let Ok(owner) = tab.owner_of(frame).await
            && let Ok(nodes) = Node::all(frame).await
        {
            frames.insert(owner, nodes);
        }
    }
    Ok(Outline::of(&top, &frames, &tab.origin(), secrets))
}

/// Returns the bytes that a line takes, with room for a ref.
fn size(line: &Line) -> usize {
    let ending = if line.is_operable { 12 } else { 1 };
    2 * line.depth + line.text.len() + ending
}

/// Counts the lines whose elements lie above the viewport. This is a count and not a position,
/// because a fixed bar is in view wherever the page has it.
async fn count_above_view(lines: &[Line], tab: &Tab) -> Option<usize> {
    let params = json!({ "computedStyles": [] });
    let answer = tab
        .target
        .call("DOMSnapshot.captureSnapshot", params)
        .await
        .ok()?;
    let document = &answer["documents"][0];
    let view_top = document["scrollOffsetY"]
        .as_f64()
        .filter(|top| *top > 0.0)?;
    let indices = document["layout"]["nodeIndex"].as_array()?;
    let boxes = document["layout"]["bounds"].as_array()?;
    let mut placed = HashSet::new();
    let mut above = HashSet::new();
    for (index, bounds) in indices.iter().zip(boxes) {
        let number = document["nodes"]["backendNodeId"][index.as_u64()? as usize].as_i64()?;
        let node = NodeId { root: 0, number };
        let bottom = bounds[1].as_f64()? + bounds[3].as_f64()?;
        placed.insert(node);
        if bottom < view_top {
            above.insert(node);
        }
    }
    let mut count = 0;
    let mut is_above = false;
    for line in lines {
        // What has no box of its own goes with the line before it.
        if let Some(node) = line.element
            && placed.contains(&node)
        {
            is_above = above.contains(&node);
        }
        count += usize::from(is_above);
    }
    Some(count)
}

fn summary(evidence: &Evidence) -> String {
    let list = |log: &Log| -> String { log.lines().map(|line| format!("\n  {line}")).collect() };
    let mut text = format!("\nConsole errors: {}", evidence.errors.count());
    text += &list(&evidence.errors);
    if evidence.messages.count() > 0 {
        text += &format!("\nOther console messages: {}", evidence.messages.count());
        text += &list(&evidence.messages);
    }
    let failed = evidence.failures.count();
    text += &format!(
        "\nFailed requests: {failed} of {}",
        evidence.finished_requests
    );
    text + &list(&evidence.failures)
}
