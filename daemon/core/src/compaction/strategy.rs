//! The default compactor.

use std::collections::BTreeMap;
use std::sync::Arc;

use wstack_api::{BoxFuture, Context, Message, Result};

use super::crowding::{Compaction, Compactor, Crowding, Urgency, boundary, elide};
use super::summary;

/// What is left of an old result: enough to see what it was and how it ended.
const STUB_BYTES: usize = 300;

/// Elides old tool output; if that is not enough, summarises; and last cuts the newest results to
/// what fits.
pub struct ElideThenSummarize;

impl Compactor for ElideThenSummarize {
    fn compact<'a>(
        &'a self,
        crowding: &'a Crowding,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Compaction>> {
        Box::pin(compact(crowding, cx))
    }
}

async fn compact(crowding: &Crowding, cx: &Context) -> Result<Compaction> {
    let messages = &crowding.messages;
    let goal = crowding.share(crowding.thresholds.soft);
    if let Urgency::Requested { focus } = &crowding.urgency {
        let text = summary::write(messages, focus, crowding, cx).await?;
        return Ok(Compaction {
            summary: Some((text, messages.len())),
            ..Compaction::default()
        });
    }
    let cut = first_recent(crowding);
    let (old, recent) = messages.split_at(cut);
    let is_large = |message: &&Arc<Message>| {
        crowding.size_of(std::slice::from_ref(message)) > crowding.thresholds.elide_above
    };
    let mut compaction = Compaction {
        elided: capped(old.iter().filter(is_large), STUB_BYTES),
        summary: None,
    };
    let freed = crowding
        .size_of(old)
        .saturating_sub(size_after(old, &compaction.elided, crowding));
    let left = crowding.tokens.saturating_sub(freed);
    match crowding.urgency {
        Urgency::Soft if freed < crowding.share(0.1) => return Ok(Compaction::default()),
        Urgency::Soft => return Ok(compaction),
        Urgency::Hard if left < goal => return Ok(compaction),
        Urgency::Overflow if left < goal / 2 => return Ok(compaction),
        _ => {}
    }

    // This includes what only the provider can count, such as encrypted reasoning.
    let mut before_recent = left.saturating_sub(crowding.preamble() + crowding.size_of(recent));
    if cut > 0 && before_recent >= goal / 4 {
        let text = summary::write(old, "", crowding, cx).await?;
        before_recent = crowding.size_of(&[Arc::new(Message::user(&text))]) + goal / 8;
        compaction = Compaction {
            summary: Some((text, cut)),
            ..Compaction::default()
        };
    }
    let room = goal
        .saturating_sub(crowding.preamble() + before_recent)
        .max(goal / 6);
    compaction.elided.extend(fit(recent, room, crowding));
    Ok(compaction)
}

/// Returns where the messages that stay begin. The newest results stay even if they must be cut,
/// because the model has not read them yet.
fn first_recent(crowding: &Crowding) -> usize {
    let messages = &crowding.messages;
    let goal = crowding.share(crowding.thresholds.soft);
    let last_reply = messages
        .iter()
        .rposition(|message| matches!(**message, Message::Assistant { .. }))
        .unwrap_or_default();
    let earliest = messages
        .len()
        .saturating_sub(crowding.thresholds.recent_messages)
        .max(messages.len() / 2);
    let fits = |at: &usize| {
        let recent = &messages[*at..];
        if *at < last_reply {
            crowding.size_of(recent) <= goal * 2 / 5
        } else {
            size_after(recent, &capped(recent, STUB_BYTES), crowding) <= goal * 2 / 3
        }
    };
    let mut places =
        (earliest.min(last_reply)..messages.len()).filter(|at| boundary(messages, *at) == *at);
    places
        .find(fits)
        .unwrap_or(messages.len())
        .min(crowding.unread_from)
}

/// Cuts the largest results, all to one size.
fn fit(messages: &[Arc<Message>], room: u64, crowding: &Crowding) -> BTreeMap<String, usize> {
    let mut bytes = crowding.bytes_for(room * 2);
    let mut elided = BTreeMap::new();
    while size_after(messages, &elided, crowding) > room && bytes > STUB_BYTES {
        bytes = (bytes * 4 / 5).max(STUB_BYTES);
        elided = capped(messages, bytes);
    }
    elided
}

/// Returns the cuts that bring these results down to so many bytes.
fn capped<'a>(
    messages: impl IntoIterator<Item = &'a Arc<Message>>,
    bytes: usize,
) -> BTreeMap<String, usize> {
    /// The notes on a cut take room too, and a stub must not be cut again.
    const SLACK: usize = 100;
    let mut elided = BTreeMap::new();
    for message in messages {
        if let Message::ToolResult {
            call_id, content, ..
        } = &**message
        {
            let loses_images = bytes == STUB_BYTES && !message.images().is_empty();
            if content.len() > bytes + SLACK || loses_images {
                elided.insert(call_id.clone(), bytes);
            }
        }
    }
    elided
}

/// Returns how many tokens these messages would be after the cuts.
fn size_after(
    messages: &[Arc<Message>],
    elided: &BTreeMap<String, usize>,
    crowding: &Crowding,
) -> u64 {
    let mut messages = messages.to_vec();
    elide(&mut messages, elided);
    crowding.size_of(&messages)
}
