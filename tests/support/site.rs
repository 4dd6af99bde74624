//! A web server on loopback.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::model::read_request;

#[derive(Clone, Debug)]
pub struct Visit {
    /// With its query.
    pub path: String,
    /// An object with lower-case keys.
    pub headers: Value,
    pub body: Vec<u8>,
}

pub struct Page {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Page {
    pub fn of(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: 200,
            headers: vec![("content-type", content_type.into())],
            body: body.into(),
        }
    }

    pub fn html(body: impl Into<Vec<u8>>) -> Self {
        Self::of("text/html; charset=utf-8", body)
    }

    pub fn redirect(to: &str) -> Self {
        Self {
            status: 302,
            headers: vec![("location", to.into())],
            body: Vec::new(),
        }
    }

    pub fn status(status: u16) -> Self {
        Self {
            status,
            ..Self::of("text/plain", "no")
        }
    }
}

pub struct Site {
    /// Such as `http://127.0.0.1:4000`.
    pub origin: String,
    visits: Arc<Mutex<Vec<Visit>>>,
}

impl Site {
    pub fn start(answer: impl Fn(&Visit) -> Page + Send + Sync + 'static) -> Self {
        let (listener, visits) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let (origin, weak) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::downgrade(&visits),
        );
        let answer = Arc::new(move |visit: Visit| {
            weak.upgrade()?.lock().unwrap().push(visit.clone());
            Some(answer(&visit))
        });
        let wanted = Arc::downgrade(&visits);
        std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| wanted.strong_count() > 0)
            {
                let answer = answer.clone();
                std::thread::spawn(move || serve(stream, &*answer));
            }
        });
        Self { origin, visits }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// The rule that opens this site.
    pub fn rule(&self) -> String {
        format!("fetch({}/*)", self.origin)
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().unwrap().clone()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.visits));
        // Wakes the listener, which then sees that it is no longer wanted.
        _ = TcpStream::connect(self.origin.trim_start_matches("http://"));
    }
}

fn serve(mut stream: impl Read + Write, answer: &dyn Fn(Visit) -> Option<Page>) -> io::Result<()> {
    let (path, headers, body) = read_request(&mut BufReader::new(&mut stream))?;
    let page = answer(Visit {
        path,
        headers,
        body,
    })
    .ok_or(io::ErrorKind::NotFound)?;
    let headers: String = page
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    // A page that states a longer length is one that is cut.
    let length = (!headers.contains("content-length"))
        .then(|| format!("content-length: {}\r\n", page.body.len()));
    let (status, length) = (page.status, length.unwrap_or_default());
    write!(
        stream,
        "HTTP/1.1 {status} Status\r\nconnection: close\r\n{length}{headers}\r\n"
    )?;
    stream.write_all(&page.body)
}
