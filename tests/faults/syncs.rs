//! A kill cannot reveal a missing sync, since the kernel keeps what was written. The order of
//! system calls can.

use std::collections::HashMap;

use super::*;

/// A system call, and the lines of the trace on which it began and ended.
struct Call {
    text: String,
    began: usize,
    ended: usize,
}

impl Call {
    fn is(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.text.starts_with(name))
    }

    /// What its first argument, a descriptor, leads to.
    fn target(&self) -> &str {
        self.text.split(['<', '>']).nth(1).unwrap_or_default()
    }
}

struct Trace(Vec<Call>);

impl Trace {
    fn read(text: &str) -> Self {
        let (mut calls, mut unfinished) = (Vec::<Call>::new(), HashMap::new());
        for (at, line) in text.lines().enumerate() {
            let (thread, text) = line
                .split_once(' ')
                .map(|(thread, text)| (thread, text.trim()))
                .unwrap();
            if text.starts_with("<...") {
                unfinished
                    .remove(thread)
                    .into_iter()
                    .for_each(|call: usize| calls[call].ended = at);
                continue;
            }
            let is_finished = !text.ends_with("<unfinished ...>");
            unfinished.extend((!is_finished).then_some((thread, calls.len())));
            calls.push(Call {
                text: text.into(),
                began: at,
                ended: if is_finished { at } else { usize::MAX },
            });
        }
        Self(calls)
    }

    #[track_caller]
    fn after(&self, line: usize, what: &str, is_it: impl Fn(&Call) -> bool) -> &Call {
        self.0
            .iter()
            .find(|call| call.began >= line && is_it(call))
            .unwrap_or_else(|| panic!("nothing {what}"))
    }

    /// The line from which this text would survive a power cut, in a file of this folder or under
    /// it.
    #[track_caller]
    fn durable(&self, text: &str, folder: &str) -> usize {
        let sync = |line, path: &str| {
            self.after(line, &format!("synced {path}"), |it| {
                it.is(&["fsync", "fdatasync"]) && it.target() == path
            })
            .ended
        };
        let written = self.after(0, &format!("stored {text}"), |it| {
            it.is(&["write"]) && it.target().contains(folder) && it.text.contains(text)
        });
        let (file, synced) = (written.target(), sync(written.ended, written.target()));
        // The file's name must last too. A document gets its name after its content.
        let named = match file.ends_with(".jsonl") {
            true => self.after(0, "made it", |it| {
                it.is(&["open"]) && it.text.contains(file) && it.text.contains("O_CREAT")
            }),
            false => self.after(synced, "renamed it", |it| {
                it.is(&["rename"]) && it.text.contains(file.rsplit_once('/').unwrap().1)
            }),
        };
        synced.max(sync(named.ended, file.rsplit_once('/').unwrap().0))
    }

    #[track_caller]
    fn told(&self, text: &str) -> usize {
        self.after(0, &format!("told of {text}"), |it| {
            it.target().starts_with("UNIX") && it.text.contains(text)
        })
        .began
    }
}

#[test]
fn the_sync_comes_before_the_acknowledgement() {
    let mut world = World::new();
    if !world.use_programs(&["strace"]) {
        return;
    }
    let calls = "trace=/^(write|send|open|rename|execve$|f(data)?sync)";
    let daemon = world.daemon_under(
        "strace",
        &[
            "-f", "-yy", "-qq", "-s", "9999", "-e", calls, "-o", "../trace",
        ],
    );
    world.model.runs("true the-command").calls(
        "write",
        json!({ "path": "a.txt", "content": "the-content" }),
    );
    world.model.says("Done.");

    let mut rpc = world.rpc();
    let session = world.create_session(&mut rpc);
    let turn = take_turn(&world, &session, "go").unwrap();
    let mail = rpc.call("mail/send", letter(&world, "hello"));
    rpc.call(
        "lease/claim",
        json!({ "cwd": world.project, "sessionId": session, "paths": ["the-lease"] }),
    );
    world
        .wstack(&["cron", "add", "the-job", "--every", "9h", "go"])
        .ok();
    world.wstack(&["daemon", "stop"]).ok();
    daemon.finish().exits(0);

    let trace = Trace::read(&world.read("../trace"));
    for (text, folder) in [
        (text(&session), "/journal.jsonl"),
        (text(&turn["turnId"]), "/journal.jsonl"),
        ("tool.result", "/journal.jsonl"),
        ("turn.completed", "/journal.jsonl"),
        (text(&mail["id"]), "/mail.jsonl"),
        ("the-lease", "/projects/"),
        ("the-job", "/jobs/"),
    ] {
        assert!(
            trace.durable(text, folder) < trace.told(text),
            "{text} was acknowledged before its sync"
        );
    }
    let ran = trace.after(0, "ran", |it| {
        it.is(&["execve"]) && it.text.contains("the-command")
    });
    assert!(trace.durable("tool.started", "/journal.jsonl") < ran.began);
    assert!(trace.durable("the-content", "/project/") < trace.told("turn.completed"));
}
