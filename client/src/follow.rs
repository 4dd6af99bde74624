//! Follows a session's events across lag and daemon restarts, and asks for approvals on the way.

use std::process::ExitCode;

use jsonrpsee::core::client::Subscription;
use wstack_protocol::methods::{CancelTurn, Respond, SubscribeToSession};
use wstack_protocol::{
    Decision, Error, ErrorKind, Event, EventKind, Home, Outcome, PermissionRequest, Result,
    TurnReport,
};

use crate::connection::Connection;
use crate::signals::Interrupts;
use crate::terminal::Terminal;
use crate::view::{self, View};
use crate::{launch, output};

pub struct Follower<'a> {
    pub home: &'a Home,
    pub connection: Connection,
    pub session_id: String,
    pub view: View,
    pub terminal: Option<Terminal>,
    /// The last event seen.
    pub seq: u64,
    /// Events up to here are history: their requests may have been answered since.
    pub live_from: u64,
}

pub enum Until {
    /// This turn ends. With `cancels`, an interrupt cancels it instead of only leaving.
    Turn { id: String, cancels: bool },
    /// No turn is running or queued.
    Idle,
}

#[derive(Default)]
struct Progress {
    open_turns: Vec<String>,
    last_report: Option<TurnReport>,
    waiting: Vec<PermissionRequest>,
    /// The request that the person has been shown.
    shown: Option<String>,
}

impl Follower<'_> {
    /// Returns how the last turn ended, if there was one.
    pub async fn follow(
        &mut self,
        until: Until,
        interrupts: Interrupts,
    ) -> Result<Option<TurnReport>> {
        self.follow_with(None, until, interrupts).await
    }

    /// The same, perhaps on a subscription from `seq` that is already open.
    pub async fn follow_with(
        &mut self,
        events: Option<Subscription<Event>>,
        mut until: Until,
        mut interrupts: Interrupts,
    ) -> Result<Option<TurnReport>> {
        let mut events = match events {
            Some(events) => events,
            None => self.subscribe().await?,
        };
        let mut progress = Progress::default();
        loop {
            let asking = progress.shown.is_some() && self.terminal.is_some();
            let doing = self.view.doing().filter(|_| progress.shown.is_none());
            tokio::select! {
                never = crate::progress::show(doing) => match never {},
                event = events.next() => match event {
                    Some(Ok(event)) => self.take(&event, &mut progress)?,
                    Some(Err(cause)) => return Err(Error::failed(format!("cannot read an event: {cause}"))),
                    None => events = self.subscribe().await?,
                },
                answer = async { self.terminal.as_mut()?.answer().await }, if asking => self.answer(answer, &mut progress).await?,
                () = interrupts.next() => self.interrupt(&mut until).await?,
            }
            let done = match &until {
                Until::Turn { id, .. } => progress
                    .last_report
                    .as_ref()
                    .is_some_and(|report| report.turn_id == *id),
                Until::Idle => self.seq >= self.live_from && progress.open_turns.is_empty(),
            };
            if done {
                crate::progress::clear();
                return Ok(progress.last_report);
            }
            self.show_request(&mut progress);
        }
    }

    async fn subscribe(&mut self) -> Result<Subscription<Event>> {
        let mut reconnections = 0;
        loop {
            let params = SubscribeToSession {
                editor: false,
                session_id: self.session_id.clone(),
                after_seq: self.seq,
                attended: self.terminal.is_some(),
            };
            match self.connection.subscribe(params).await {
                Err(error) if error.kind == ErrorKind::Unavailable && reconnections < 5 => {
                    reconnections += 1;
                    self.connection = launch::connect(self.home).await?;
                }
                Err(error) if error.kind == ErrorKind::StaleCursor && self.seq > 0 => {
                    output::warning(
                        "the session's journal was repaired; showing it from the start",
                    );
                    self.seq = 0;
                }
                subscribed => return subscribed,
            }
        }
    }

    fn take(&mut self, event: &Event, progress: &mut Progress) -> Result<()> {
        self.seq = event.seq.unwrap_or(self.seq);
        match &event.kind {
            EventKind::TurnQueued { turn_id, .. } => progress.open_turns.push(turn_id.clone()),
            EventKind::TurnCompleted(report) => {
                progress.open_turns.retain(|id| *id != report.turn_id);
                progress.last_report = Some(report.clone());
            }
            EventKind::PermissionRequested(request) => progress.waiting.push(request.clone()),
            EventKind::PermissionResolved { request_id, .. } => {
                let was_open = progress
                    .waiting
                    .iter()
                    .any(|request| request.request_id == *request_id);
                progress
                    .waiting
                    .retain(|request| request.request_id != *request_id);
                if progress
                    .shown
                    .take_if(|shown| shown == request_id)
                    .is_some()
                    && was_open
                    && self.terminal.is_some()
                {
                    output::note("(no longer waiting)");
                }
            }
            _ => {}
        }
        self.view.show(event)
    }

    fn show_request(&mut self, progress: &mut Progress) {
        let Some(request) = progress
            .waiting
            .first()
            .filter(|_| progress.shown.is_none() && self.seq >= self.live_from)
        else {
            return;
        };
        progress.shown = Some(request.request_id.clone());
        self.view.end_line();
        view::request(request);
        match &mut self.terminal {
            Some(terminal) => terminal.ask(question(request)),
            None => view::how_to_answer(&self.session_id, request),
        }
    }

    async fn answer(&mut self, typed: Option<String>, progress: &mut Progress) -> Result<()> {
        let Some(request) = progress.waiting.first() else {
            return Ok(());
        };
        let Some(typed) = typed else {
            // The terminal has closed, which is not an answer.
            (self.terminal, progress.shown) = (None, None);
            return Ok(());
        };
        let (word, rest) = typed.split_once([' ', ',', ':']).unwrap_or((&typed, ""));
        let decision = match (word.to_lowercase().as_str(), rest.trim()) {
            ("y" | "yes", "") => Decision::Once,
            ("a" | "always", "") if !request.always.is_empty() => Decision::Always,
            ("n" | "no", _) => Decision::Deny,
            _ => {
                self.terminal
                    .iter_mut()
                    .for_each(|terminal| terminal.ask(question(request)));
                return Ok(());
            }
        };
        let (session_id, request_id) = (self.session_id.clone(), Some(request.request_id.clone()));
        let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
        progress.waiting.remove(0);
        progress.shown = None;
        if let Err(error) = self
            .connection
            .call(Respond {
                session_id,
                request_id,
                decision,
                reason,
            })
            .await
        {
            output::warning(error.message);
        }
        Ok(())
    }

    async fn interrupt(&mut self, until: &mut Until) -> Result<()> {
        self.view.end_line();
        match until {
            // A second interrupt leaves without waiting for the tools to end.
            Until::Turn {
                id,
                cancels: cancels @ true,
            } => {
                *cancels = false;
                self.connection
                    .call(CancelTurn {
                        session_id: self.session_id.clone(),
                        turn_id: Some(id.clone()),
                    })
                    .await
                    .map(drop)
            }
            _ => Err(Error::cancelled("stopped following").hint(format!(
                "`wstack attach {}` shows the session again",
                self.session_id
            ))),
        }
    }
}

fn question(request: &PermissionRequest) -> &'static str {
    if request.blocked.is_some() {
        "Lift the block? [y]es, [a]lways, [n]o: "
    } else if request.always.is_empty() {
        "Allow? [y]es, [n]o and why: "
    } else {
        "Allow? [y]es, [a]lways, [n]o and why: "
    }
}

/// Says why a turn fell short, and gives its exit status.
pub fn conclude(report: &TurnReport) -> ExitCode {
    report.error.iter().for_each(output::error);
    match report.outcome {
        Outcome::Completed => ExitCode::SUCCESS,
        Outcome::Stopped => 3.into(),
        Outcome::Cancelled => 130.into(),
        _ if report
            .error
            .as_ref()
            .is_some_and(|error| error.kind.exit_status() == 2) =>
        {
            2.into()
        }
        _ => ExitCode::FAILURE,
    }
}
