//! A model server that plays back a script, and rejects what real providers reject.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{PATIENCE, Request, Wire, eventually};

thread_local! {
    /// This thread's test lacks a program. It may have scripted replies before it found that out.
    pub(super) static IS_LEFT_OUT: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Default)]
pub struct Reply {
    pub thinking: Option<String>,
    pub text: String,
    /// Names, and inputs as they are streamed.
    pub calls: Vec<(String, String)>,
    pub hit_output_limit: bool,
    /// Input and output tokens, reported in the wire's own shape.
    pub tokens: Option<(u64, u64)>,
    /// Reported as it is, in place of `tokens`.
    pub usage: Option<Value>,
    /// Sent in place of all of the above.
    pub events: Option<Vec<Value>>,
    pub failure: Option<(u16, String)>,
    /// Sent with the status of `failure`, in place of its message.
    pub failure_body: Option<Value>,
    pub headers: Vec<(&'static str, String)>,
    /// Before the first event that has this text, wait for the gate; without a gate, hang up.
    pub break_at: Option<(&'static str, Option<Gate>)>,
    /// For benchmarks: the time that a real model would take.
    pub delay: Duration,
    /// Send only this many bytes of the event stream, then hang up.
    pub cut_at_byte: Option<usize>,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn call(name: &str, input: Value) -> Self {
        Self::default().and_call(name, input)
    }

    pub fn failure(status: u16, message: &str) -> Self {
        Self {
            failure: Some((status, message.into())),
            ..Self::default()
        }
    }

    pub fn and_call(mut self, name: &str, input: Value) -> Self {
        self.calls.push((name.into(), input.to_string()));
        self
    }

    pub fn held_at(self, text: &'static str, gate: &Gate) -> Self {
        Self {
            break_at: Some((text, Some(gate.clone()))),
            ..self
        }
    }

    pub(super) fn counts(&self) -> (u64, u64) {
        self.tokens.unwrap_or((1000, 100))
    }
}

#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    fn pass(&self) {
        drop(
            self.0
                .1
                .wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, |open| !*open),
        );
    }
}

pub struct Model {
    pub url: String,
    state: Arc<Mutex<State>>,
}

type Answerer = Box<dyn FnMut(&Request) -> Reply + Send>;

#[derive(Default)]
struct State {
    script: VecDeque<Reply>,
    answerer: Option<Answerer>,
    requests: Vec<Request>,
    complaints: Vec<String>,
}

impl Model {
    pub fn start() -> Self {
        let (listener, state) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::<Mutex<State>>::default(),
        );
        let (url, weak) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::downgrade(&state),
        );
        std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| weak.strong_count() > 0)
            {
                let weak = weak.clone();
                std::thread::spawn(move || serve(&stream, &weak));
            }
        });
        Self { url, state }
    }

    pub fn replies(&self, reply: Reply) -> &Self {
        self.state.lock().unwrap().script.push_back(reply);
        self
    }

    /// Answers every valid request that finds the script empty. `answer` must not use this model.
    pub fn answers_with(&self, answer: impl FnMut(&Request) -> Reply + Send + 'static) -> &Self {
        self.state.lock().unwrap().answerer = Some(Box::new(answer));
        self
    }

    pub fn says(&self, text: &str) -> &Self {
        self.replies(Reply::text(text))
    }

    pub fn calls(&self, name: &str, input: Value) -> &Self {
        self.replies(Reply::call(name, input))
    }

    pub fn reads(&self, path: &str) -> &Self {
        self.calls("read", json!({ "path": path }))
    }

    pub fn runs(&self, command: &str) -> &Self {
        self.calls("bash", json!({ "command": command }))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// Also forgets them.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn last_request(&self) -> Request {
        self.state
            .lock()
            .unwrap()
            .requests
            .last()
            .cloned()
            .expect("the model was never asked")
    }

    pub fn last_result(&self) -> String {
        self.last_request()
            .results()
            .pop()
            .expect("no tool has run")
    }

    pub fn wait_for_requests(&self, count: usize) {
        eventually("the model is asked", || {
            (self.state.lock().unwrap().requests.len() >= count).then_some(())
        });
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let state = std::mem::take(&mut self.state);
        let (unused, complaints) = state
            .lock()
            .map(|it| (it.script.len(), it.complaints.clone()))
            .unwrap();
        drop(state);
        // Wakes the listener, which then sees that it is no longer wanted.
        _ = TcpStream::connect(self.url.trim_start_matches("http://"));
        if !std::thread::panicking() {
            assert_eq!(complaints, [""; 0], "the model rejected requests");
            assert!(
                unused == 0 || IS_LEFT_OUT.get(),
                "{unused} scripted replies were never asked for"
            );
        }
    }
}

fn serve(mut stream: &TcpStream, state: &Weak<Mutex<State>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let (path, headers, body) = read_request(&mut reader)?;
        let Some(wire) = Wire::at(&path) else {
            return match path.as_str() {
                "/v1/models" => {
                    send_json(stream, 200, &[], &json!({ "data": [{ "id": "local-7b" }] }))
                }
                _ => send_json(stream, 404, &[], &json!({ "error": "no such route" })),
            };
        };
        let arrived = Instant::now();
        let request = Request {
            wire,
            path,
            headers,
            arrived,
            answered: arrived,
            size: body.len(),
            body: serde_json::from_slice(&body)?,
        };
        let (reply, frames) = state
            .upgrade()
            .ok_or(io::ErrorKind::NotFound)?
            .lock()
            .unwrap()
            .answer(request);
        std::thread::sleep(reply.delay);
        if let Some((status, message)) = &reply.failure {
            let body = reply
                .failure_body
                .clone()
                .unwrap_or_else(|| wire.failure(*status, message));
            return send_json(stream, *status, &reply.headers, &body);
        }
        let mut pending =
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
                .to_vec();
        let mut break_at = reply.break_at.clone();
        let mut room = reply.cut_at_byte.unwrap_or(usize::MAX);
        for frame in frames {
            if let Some((_, gate)) = break_at.take_if(|(text, _)| frame.contains(*text)) {
                stream.write_all(&std::mem::take(&mut pending))?;
                gate.ok_or(io::ErrorKind::ConnectionAborted)?.pass();
            }
            let part = &frame.as_bytes()[..frame.len().min(room)];
            room -= part.len();
            if !part.is_empty() {
                write!(pending, "{:x}\r\n", part.len())?;
                pending.extend([part, b"\r\n"].concat());
            }
        }
        if reply.cut_at_byte.is_some() {
            return stream.write_all(&pending);
        }
        stream.write_all(&[&pending[..], b"0\r\n\r\n"].concat())?;
    }
}

impl State {
    fn answer(&mut self, request: Request) -> (Reply, Vec<String>) {
        let reply = request.validate().and_then(|()| {
            let next = self
                .script
                .pop_front()
                .or_else(|| Some(self.answerer.as_mut()?(&request)));
            next.ok_or("the script has run out".into())
        });
        let reply = reply.unwrap_or_else(|complaint| {
            self.complaints.push(complaint.clone());
            Reply::failure(400, &complaint)
        });
        let frames = request.frames(&reply, self.requests.len() + 1);
        self.requests.push(Request {
            answered: Instant::now(),
            ..request
        });
        (reply, frames)
    }
}

/// The path, the headers as an object with lower-case keys, and the body.
pub(super) fn read_request(reader: &mut impl BufRead) -> io::Result<(String, Value, Vec<u8>)> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut slots = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).map_err(io::Error::other)?;
    let headers: Value = parsed
        .headers
        .iter()
        .map(|it| (it.name.to_lowercase(), String::from_utf8_lossy(it.value)))
        .collect();
    let mut body = vec![
        0;
        headers["content-length"]
            .as_str()
            .map_or(0, |length| length.parse().unwrap())
    ];
    reader.read_exact(&mut body)?;
    Ok((parsed.path.unwrap_or_default().into(), headers, body))
}

fn send_json(
    mut stream: &TcpStream,
    status: u16,
    headers: &[(&str, String)],
    body: &Value,
) -> io::Result<()> {
    let headers: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let head = format!(
        "HTTP/1.1 {status} Status\r\ncontent-type: application/json\r\nconnection: close\r\n{headers}"
    );
    stream.write_all(
        format!(
            "{head}content-length: {}\r\n\r\n{body}",
            body.to_string().len()
        )
        .as_bytes(),
    )
}
