//! A page as text: its outline, its console and its requests.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use wstack_api::{Output, Result};

use super::evidence::{Evidence, Log};
use super::frame::NodeId;
use super::outline::{Line, Node, Outline};
use super::session::Session;
use super::tab::Tab;

const MAX_OUTLINE_BYTES: usize = 24_000;
const SCROLL: &str = "scroll with `browser_press` (PageDown, End, Home) or `browser_hover`, and take another snapshot";

impl Session {
    pub async fn snapshot(&mut self) -> Result<Output> {
        let (tab, mut frames) = (self.tab()?, HashMap::new());
        let top = Node::all(&tab.top()).await?;
        for frame in tab.frames().await?.iter().skip(1) {
            // A frame may have gone meanwhile.
            if let (Ok(owner), Ok(nodes)) = (tab.owner_of(frame).await, Node::all(frame).await) {
                frames.insert(owner, nodes);
            }
        }
        let lines = Outline::of(&top, &frames, &tab.origin(), self.secrets());
        let fits = lines.iter().map(size).sum::<usize>() <= MAX_OUTLINE_BYTES;
        let above = if fits {
            0
        } else {
            count_above_view(&lines, &tab).await.unwrap_or_default()
        };

        let mut text = format!("{}\n\n", self.whereabouts().await);
        if lines.is_empty() {
            text += "[the page shows nothing]\n";
        } else if above > 0 {
            text += &format!("[{above} lines above the viewport left out]\n");
        }
        let mut room = MAX_OUTLINE_BYTES;
        for (at, line) in lines.iter().enumerate().skip(above) {
            let Some(rest) = room.checked_sub(size(line)) else {
                text += &format!("[{} more lines left out; {SCROLL}]\n", lines.len() - at);
                break;
            };
            room = rest;
            let handle = line
                .element
                .filter(|_| line.is_operable)
                .map(|node| self.handles.of(node, &tab));
            let handle = handle
                .map(|handle| format!(" [ref=e{handle}]"))
                .unwrap_or_default();
            text += &format!("{}{}{handle}\n", "  ".repeat(line.depth), line.text);
        }
        text += &self.monitor.change(|state| summary(&mut state.evidence));
        Ok(text.into())
    }
}

/// With room for a ref.
fn size(line: &Line) -> usize {
    2 * line.depth + line.text.len() + if line.is_operable { 12 } else { 1 }
}

/// A count and not a position, because a fixed bar is in view wherever the page has it.
async fn count_above_view(lines: &[Line], tab: &Tab) -> Option<usize> {
    let snapshot = tab
        .target
        .call(
            "DOMSnapshot.captureSnapshot",
            json!({ "computedStyles": [] }),
        )
        .await
        .ok()?;
    let document = &snapshot["documents"][0];
    let (layout, top) = (
        &document["layout"],
        document["scrollOffsetY"]
            .as_f64()
            .filter(|top| *top > 0.0)?,
    );
    let (mut placed, mut above) = (HashSet::new(), HashSet::new());
    let boxes: (&Vec<Value>, _) = (
        layout["nodeIndex"].as_array()?,
        layout["bounds"].as_array()?,
    );
    for (index, bounds) in boxes.0.iter().zip(boxes.1) {
        let number = document["nodes"]["backendNodeId"][index.as_u64()? as usize].as_i64()?;
        let node = NodeId { root: 0, number };
        placed.insert(node);
        above.extend((bounds[1].as_f64()? + bounds[3].as_f64()? < top).then_some(node));
    }
    let mut is_above = false;
    let passed = lines.iter().filter(|line| {
        // What has no box of its own goes with the line before it.
        is_above = line
            .element
            .filter(|node| placed.contains(node))
            .map_or(is_above, |node| above.contains(&node));
        is_above
    });
    Some(passed.count())
}

fn summary(evidence: &mut Evidence) -> String {
    evidence.unmentioned = 0;
    let Evidence {
        errors,
        messages,
        failures,
        finished_requests,
        ..
    } = evidence;
    let listed = |log: &Log| {
        log.lines()
            .map(|line| format!("\n  {line}"))
            .collect::<String>()
    };
    format!(
        "\nConsole errors: {}{}{}\nFailed requests: {} of {finished_requests}{}",
        errors.count(),
        listed(errors),
        match messages.count() {
            0 => String::new(),
            count => format!("\nOther console messages: {count}{}", listed(messages)),
        },
        failures.count(),
        listed(failures),
    )
}
