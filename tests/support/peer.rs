use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use super::{PATIENCE, World, are_installed, eventually, leave_out};

/// Where the protocols' own npm packages are, if they and Node are installed.
pub fn npm_folder() -> Option<String> {
    let folder = std::env::var("WSTACK_TEST_CLIENTS").unwrap_or_default();
    if !Path::new(&folder).join("node_modules").is_dir() {
        leave_out("the ACP and MCP packages from npm");
        return None;
    }
    are_installed(&["node"], &std::env::var("PATH").unwrap()).then_some(folder)
}

/// A program that takes and gives one JSON value a line. Dropping it kills it.
pub struct Peer {
    child: Child,
    lines: mpsc::Receiver<String>,
    next_id: u64,
}

impl Peer {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, (sender, lines)) = (
            BufReader::new(child.stdout.take().unwrap()),
            mpsc::channel(),
        );
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            child,
            lines,
            next_id: 0,
        }
    }

    /// Runs a script of `tests/clients`, which starts `wstack` with these arguments. `None` if its
    /// package is missing.
    pub fn official_client(world: &World, script: &str, arguments: &[&str]) -> Option<Self> {
        npm_folder().map(|folder| {
            // Given as text, a module finds packages from the current directory.
            let mut node = world.program("node", &["--input-type=module", "--eval", script, "--"]);
            Self::start(
                node.current_dir(folder)
                    .arg(&world.project)
                    .arg(&world.program)
                    .args(arguments),
            )
        })
    }

    pub fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// Returns its id.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.send(
            json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params }),
        );
        self.next_id
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(PATIENCE).expect("a message")).unwrap()
    }

    /// The whole response. What comes before it is skipped.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        loop {
            let message = self.receive();
            if message["id"] == id {
                return message;
            }
        }
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> Option<i32> {
        eventually("the peer exits", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
