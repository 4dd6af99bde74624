//! Nothing that was acknowledged is lost, whatever befalls the daemon. Damaged files are in
//! `storage`.
#![cfg(target_os = "linux")]

mod clients;
mod deletions;
mod full_disk;
mod kills;
mod soak;
mod syncs;

use crate::support::*;

fn letter(world: &World, body: &str) -> Value {
    json!({ "cwd": world.project, "to": "*", "type": "status", "subject": "news", "body": body, "idempotencyKey": &body[..body.len().min(99)] })
}

/// Oldest first.
fn all_mail(world: &World) -> Vec<Value> {
    let (mut rpc, newest) = (world.rpc(), json!({ "cwd": world.project, "limit": 1 }));
    let count = rpc.call("mail/list", newest)[0]["seq"]
        .as_u64()
        .unwrap_or(0);
    rpc.call(
        "mail/subscribe",
        json!({ "cwd": world.project, "afterSeq": 0 }),
    );
    (0..count).map(|_| rpc.event()).collect()
}

/// Returns its last event.
fn take_turn(world: &World, session: &Value, prompt: &str) -> Result<Value, Value> {
    let mut rpc = world.rpc();
    let turn = json!({ "sessionId": session, "prompt": prompt, "env": world.variables() });
    let started = rpc.try_call("turn/start", turn)?;
    rpc.try_call(
        "session/subscribe",
        json!({ "sessionId": session, "afterSeq": started["afterSeq"] }),
    )?;
    Ok(rpc.events_until("turn.completed").pop().unwrap())
}
