//! Asking the person at the terminal, also when standard input is a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::output::{BOLD, Stream};
use crate::platform;

pub struct Terminal {
    input: Arc<File>,
    /// A read cannot be called off, so one that lost to another client's answer serves the next
    /// question.
    reading: Option<oneshot::Receiver<Option<String>>>,
}

impl Terminal {
    pub fn open() -> Option<Self> {
        let input = io::stderr()
            .is_terminal()
            .then(platform::terminal_input)??;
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

    /// `None` at the end of input.
    pub async fn answer(&mut self) -> Option<String> {
        let reading = self.reading.get_or_insert_with(|| {
            let (input, (sender, receiver)) = (self.input.clone(), oneshot::channel());
            std::thread::spawn(move || {
                sender.send(BufReader::new(&*input).lines().next().and_then(Result::ok))
            });
            receiver
        });
        let line = reading.await.ok().flatten();
        self.reading = None;
        line.map(|line| line.trim().to_owned())
    }

    pub async fn confirm(&mut self, question: &str) -> bool {
        self.ask(&format!("{question} [y/N] "));
        self.answer()
            .await
            .is_some_and(|answer| ["y", "yes"].contains(&answer.to_lowercase().as_str()))
    }
}
