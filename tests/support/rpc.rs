use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use super::PATIENCE;

/// A client that shares no code with the product.
pub struct Rpc {
    socket: BufReader<UnixStream>,
    notifications: VecDeque<Value>,
    next_id: u64,
}

impl Rpc {
    pub fn connect(socket: &str) -> Self {
        let socket = UnixStream::connect(socket).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self {
            socket: BufReader::new(socket),
            notifications: VecDeque::new(),
            next_id: 0,
        }
    }

    pub fn hello() -> Value {
        json!({ "protocolVersion": 1, "client": { "name": "test", "version": "0" } })
    }

    #[track_caller]
    pub fn send(&mut self, line: impl AsRef<[u8]>) {
        self.write(line.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        self.read().unwrap()
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        self.socket.get_mut().write_all(&[line, b"\n"].concat())
    }

    fn read(&mut self) -> io::Result<Value> {
        let mut line = String::new();
        self.socket.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// For a daemon that may die meanwhile.
    pub fn exchange(&mut self, method: &str, params: Value) -> io::Result<Result<Value, Value>> {
        self.next_id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params });
        self.write(request.to_string().as_bytes())?;
        loop {
            let mut message = self.read()?;
            if message["id"] == self.next_id {
                return Ok(message
                    .get("result")
                    .cloned()
                    .ok_or(message["error"].take()));
            }
            self.notifications.push_back(message);
        }
    }

    #[track_caller]
    pub fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.exchange(method, params).unwrap()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap()
    }

    pub fn try_event(&mut self) -> io::Result<Value> {
        let mut message = self
            .notifications
            .pop_front()
            .map_or_else(|| self.read(), Ok)?;
        Ok(message["params"]["result"].take())
    }

    #[track_caller]
    pub fn event(&mut self) -> Value {
        self.try_event().unwrap()
    }

    /// The events up to the next one of this type, which is the last.
    #[track_caller]
    pub fn events_until(&mut self, kind: &str) -> Vec<Value> {
        let mut events = vec![self.event()];
        while events[events.len() - 1]["type"] != kind {
            events.push(self.event());
        }
        events
    }
}
