//! Asks the person at the terminal, also when standard input is a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::output::{BOLD, Stream};
use crate::platform;

/// The terminal, for questions that are answered with a line.
pub struct Terminal {
    input: Arc<File>,
    /// The read that is under way. It cannot be called off, so one that lost to another client's
    /// answer serves the next question.
    reading: Option<oneshot::Receiver<Option<String>>>,
}

impl Terminal {
    /// Returns the terminal, or `None` if nobody would see a question.
    pub fn open() -> Option<Self> {
        if !io::stderr().is_terminal() {
            return None;
        }
        let input = platform::terminal_input()?;
        Some(Self {
            input: Arc::new(input),
            reading: None,
        })
    }

    /// Shows a question. What was typed before it does not answer it.
    pub fn ask(&mut self, question: &str) {
        platform::discard_typed(&self.input);
        self.reading.take_if(|reading| reading.try_recv().is_ok());
        Stream::Err.write(BOLD, question);
    }

    /// Waits for a line, and returns `None` at the end of input. It is safe to cancel.
    pub async fn answer(&mut self) -> Option<String> {
        let reading = self
            .reading
            .get_or_insert_with(|| read_line(self.input.clone()));
        let line = reading.await.ok().flatten();
        self.reading = None;
        line.map(|line| line.trim().to_owned())
    }

    /// Asks a question, and returns whether the answer is yes.
    pub async fn confirm(&mut self, question: &str) -> bool {
        self.ask(&format!("{question} [y/N] "));
        let answer = self.answer().await.unwrap_or_default();
        matches!(answer.to_lowercase().as_str(), "y" | "yes")
    }

    /// Asks until the answer is yes, which Enter also means, or no. Returns `None` at the end of
    /// input.
    pub async fn offer(&mut self, question: &str) -> Option<bool> {
        loop {
            self.ask(&format!("{question} [Y/n] "));
            match self.answer().await?.to_lowercase().as_str() {
                "" | "y" | "yes" => return Some(true),
                "n" | "no" => return Some(false),
                _ => {}
            }
        }
    }
}

/// Reads one line on a thread of its own.
fn read_line(input: Arc<File>) -> oneshot::Receiver<Option<String>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let line = BufReader::new(&*input).lines().next();
        sender.send(line.and_then(Result::ok))
    });
    receiver
}
