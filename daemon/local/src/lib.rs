//! The starter model, on candle. The daemon starts this process, and ends it to get the memory
//! back.

mod chat;
mod engine;
mod llama;
#[cfg(test)]
#[path = "../../../tests/support/mutation.rs"]
mod mutation;
mod room;
mod weights;

use std::io::{BufRead, Write};
use std::process::ExitCode;

use wstack_protocol::starter::{News, Order};
use wstack_protocol::{Error, Result};

use self::engine::Engine;

pub fn main() -> ExitCode {
    if std::env::args_os().skip(1).ne(["--serve"]) {
        eprintln!("wstackd starts this program by itself; use `wstack --model local`");
        return ExitCode::from(2);
    }
    let mut engine = None;
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let order = serde_json::from_str(&line).map_err(|cause| {
            Error::failed(format!(
                "wstack-local does not understand the daemon: {cause}"
            ))
            .hint("run `wstack daemon restart`")
        });
        let obeyed =
            order.and_then(|it| candle_core::utils::with_threadpool(|| obey(it, &mut engine)));
        tell(&obeyed.unwrap_or_else(News::Failed));
    }
    ExitCode::SUCCESS
}

fn obey(order: Order, engine: &mut Option<Engine>) -> Result<News> {
    match order {
        Order::CheckRoom {
            folder,
            weight_bytes,
            download_bytes,
        } => room::check(&folder, weight_bytes, download_bytes)?,
        Order::Quantise {
            source,
            sha256,
            target,
        } => weights::quantise(&source, &sha256, &target)?,
        Order::Load { file } => *engine = Some(Engine::load(&file)?),
        Order::Ping => {}
        Order::Answer(question) => {
            return engine
                .as_mut()
                .ok_or_else(|| Error::failed("no model is loaded"))?
                .answer(&question);
        }
    }
    Ok(News::Done)
}

fn tell(news: &News) {
    let line = serde_json::to_string(news).expect("news is plain data");
    if writeln!(std::io::stdout(), "{line}").is_err() {
        // The daemon has gone.
        std::process::exit(1);
    }
}

/// Tells the daemon each time that the percentage changes.
struct Progress {
    doing: &'static str,
    total: u64,
    done: u64,
}

impl Progress {
    fn start(doing: &'static str, total: u64) -> Self {
        tell(&News::Progress {
            doing: doing.into(),
            percent: 0,
        });
        Self {
            doing,
            total: total.max(1),
            done: 0,
        }
    }

    fn add(&mut self, amount: usize) {
        let before = self.done * 100 / self.total;
        self.done = self.total.min(self.done + amount as u64);
        let percent = self.done * 100 / self.total;
        if percent > before {
            tell(&News::Progress {
                doing: self.doing.into(),
                percent: percent as u8,
            });
        }
    }
}
