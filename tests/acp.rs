//! `wstack acp`, driven by the protocol's official TypeScript client.

mod buffers;
mod sharing;
mod turns;

use std::collections::HashMap;

use crate::support::*;

struct Editor {
    peer: Peer,
    session: String,
    /// Everything that has come, in order.
    heard: Vec<Value>,
    /// By path. A file that is not here is read from the disk.
    buffers: HashMap<String, String>,
    answers_reads: bool,
}

impl Editor {
    fn start(world: &World, flags: &[&str]) -> Option<Self> {
        let arguments = [&["acp", "--model", world.wire.model()], flags].concat();
        let peer = Peer::official_client(world, include_str!("clients/acp.mjs"), &arguments)?;
        let mut editor = Self {
            peer,
            session: String::new(),
            heard: Vec::new(),
            buffers: HashMap::new(),
            answers_reads: true,
        };
        let capabilities = json!({ "fs": { "readTextFile": true, "writeTextFile": true } });
        let hello = editor.call(
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": capabilities }),
        );
        assert_eq!(hello["result"]["agentCapabilities"]["loadSession"], true);
        Some(editor)
    }

    fn with_session(world: &World, flags: &[&str]) -> Option<Self> {
        let mut editor = Self::start(world, flags)?;
        let made = editor.call(
            "session/new",
            json!({ "cwd": world.project, "mcpServers": [] }),
        );
        editor.session = text(&made["result"]["sessionId"]).into();
        Some(editor)
    }

    fn load(&mut self, world: &World, session: &str) -> Value {
        self.session = session.into();
        self.call(
            "session/load",
            json!({ "sessionId": session, "cwd": world.project, "mcpServers": [] }),
        )
    }

    /// Serves its buffers meanwhile.
    #[track_caller]
    fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = self.peer.receive();
            let (params, path) = (
                &message["params"],
                message["params"]["path"].as_str().unwrap_or_default(),
            );
            if message["method"] == "read" && self.answers_reads {
                let content = self
                    .buffers
                    .get(path)
                    .cloned()
                    .unwrap_or_else(|| std::fs::read_to_string(path).unwrap());
                self.peer
                    .send(json!({ "asked": message["asked"], "params": { "content": content } }));
            } else if message["method"] == "write" {
                self.buffers
                    .insert(path.into(), text(&params["content"]).into());
                self.peer
                    .send(json!({ "asked": message["asked"], "params": {} }));
            }
            self.heard.push(message.clone());
            if is_wanted(&message) {
                return message;
            }
        }
    }

    #[track_caller]
    fn response(&mut self, id: u64) -> Value {
        self.until(|message| message["id"] == id)
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.peer.request(method, params);
        self.response(id)
    }

    fn begin(&mut self, prompt: &str) -> u64 {
        self.peer.request(
            "session/prompt",
            json!({ "sessionId": self.session, "prompt": [{ "type": "text", "text": prompt }] }),
        )
    }

    #[track_caller]
    fn finish(&mut self, turn: u64) {
        let response = self.response(turn);
        assert_eq!(response["result"]["stopReason"], "end_turn", "{response}");
    }

    #[track_caller]
    fn prompt(&mut self, prompt: &str) {
        let turn = self.begin(prompt);
        self.finish(turn);
    }

    #[track_caller]
    fn question(&mut self) -> Value {
        self.until(|message| message["method"] == "permission")
    }

    fn choose(&mut self, question: &Value, kind: &str) {
        let option = question["params"]["options"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["kind"] == kind)
            .unwrap();
        let outcome = json!({ "outcome": "selected", "optionId": option["optionId"] });
        self.peer
            .send(json!({ "asked": question["asked"], "params": { "outcome": outcome } }));
    }

    #[track_caller]
    fn hear(&mut self, words: &str) {
        while !self.said("agent_message_chunk").contains(words) {
            self.until(|_| true);
        }
    }

    fn updates(&self, kind: &str) -> Vec<&Value> {
        self.heard
            .iter()
            .map(|message| &message["update"])
            .filter(|it| it["sessionUpdate"] == kind)
            .collect()
    }

    fn said(&self, kind: &str) -> String {
        self.updates(kind)
            .iter()
            .map(|chunk| text(&chunk["content"]["text"]))
            .collect()
    }

    /// Each call as it was last shown.
    fn calls(&self) -> Vec<&Value> {
        let latest = |id: &Value| {
            self.heard
                .iter()
                .map(|it| &it["update"])
                .rfind(|it| it["toolCallId"] == *id)
        };
        self.updates("tool_call")
            .iter()
            .filter_map(|call| latest(&call["toolCallId"]))
            .collect()
    }

    fn type_into(&mut self, world: &World, file: &str, content: &str) {
        self.buffers
            .insert(world.path(file).display().to_string(), content.into());
    }

    fn buffer(&self, world: &World, file: &str) -> &str {
        &self.buffers[&world.path(file).display().to_string()]
    }

    fn close(mut self) {
        self.peer.close_input();
        assert_eq!(self.peer.exit_status(), Some(0));
    }
}

fn reads(world: &World, file: &str) {
    world.model.calls("read", json!({ "path": file }));
}

fn edits(world: &World, file: &str, old: &str, new: &str) {
    world.model.calls(
        "edit",
        json!({ "path": file, "old_string": old, "new_string": new }),
    );
}
