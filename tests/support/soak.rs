use super::{Reply, Value, World, json};

const STEPS_A_TURN: usize = 100;

/// One session that runs, writes, reads, searches and sends mail without end, and is compacted as
/// it goes.
pub struct Soak {
    pub world: World,
    session: Value,
}

impl Soak {
    pub fn start() -> Self {
        let (world, mut steps) = (World::new(), 1..);
        world.git("init -q");
        world.configure(json!({ "context": { "effectiveMaxContext": 8000 } }));
        world.model.answers_with(move |request| {
            let reply = match request.tools().is_empty() {
                true => Reply::text(&"What has happened so far. ".repeat(20)),
                false => reply(steps.next().unwrap()),
            };
            Reply {
                tokens: Some((request.size as u64 / 4, 20)),
                ..reply
            }
        });
        Self {
            session: world.create_session(&mut world.rpc()),
            world,
        }
    }

    /// In whole turns.
    pub fn take_steps(&self, count: usize) {
        for _ in 0..count / STEPS_A_TURN {
            let events = self
                .world
                .run(
                    &["--json", "--session", super::text(&self.session)],
                    "Go on.",
                )
                .exits(0)
                .events();
            let results = super::of_type(&events, "tool.result");
            assert_eq!(results.len(), STEPS_A_TURN - 1);
            assert_eq!(results.iter().find(|it| it["isError"] == true), None);
            self.world.model.take_requests();
        }
    }
}

fn reply(step: usize) -> Reply {
    let path = format!("notes{}.txt", step / 10 % 50);
    match step % 10 {
        _ if step.is_multiple_of(STEPS_A_TURN) => Reply::text("Done."),
        1 => Reply::call(
            "write",
            json!({ "path": path, "content": format!("step {step}\n") }),
        ),
        2 => Reply::call("read", json!({ "path": path })),
        3 => Reply::call("grep", json!({ "pattern": format!("step {}$", step - 2) })),
        4 => Reply::call(
            "mail_send",
            json!({ "to": "*", "type": "status", "subject": "at", "body": step.to_string() }),
        ),
        // By the time that this name is written again, compaction may have dropped its read.
        5 => Reply::call("bash", json!({ "command": format!("rm {path}") })),
        _ => Reply::call(
            "bash",
            json!({ "command": format!("printf '%200s\\n' {step}") }),
        ),
    }
}
