//! Follows a session's events across lag and daemon restarts, and asks for approvals on the way.

use std::collections::HashSet;
use std::process::ExitCode;

use jsonrpsee::core::client::Subscription;
use wstack_protocol::methods::{CancelTurn, Pause, Respond, SubscribeToSession};
use wstack_protocol::{
    Decision, Error, ErrorKind, Event, Home, Outcome, PermissionRequest, Result, TurnReport,
};

use crate::connection::Connection;
use crate::printer::{self, Printer};
use crate::signals::Interrupts;
use crate::terminal::Terminal;
use crate::transcript::{Transcript, Update};
use crate::{launch, output, progress};

const MAX_RECONNECTIONS: u32 = 5;

/// Prints a session as it goes on, for the commands that wait for a turn.
pub struct Follower<'a> {
    pub home: &'a Home,
    pub connection: Connection,
    pub session_id: String,
    pub printer: Printer,
    /// Where to ask for approvals. Without one, the follower only says how to answer.
    pub terminal: Option<Terminal>,
    /// The number of the last event seen.
    pub seq: u64,
    /// Events up to this number are history, so their requests may have been answered since.
    pub live_from: u64,
}

/// When a [`Follower`] stops.
pub enum Until {
    /// This turn ends. With `cancels`, an interrupt cancels it instead of only leaving.
    Turn { id: String, cancels: bool },
    /// No turn is running or queued.
    Idle,
}

/// What a follower has learnt of the session, and what it has asked the person.
#[derive(Default)]
struct State {
    transcript: Transcript,
    last_report: Option<TurnReport>,
    /// The request that the person is being asked about.
    shown: Option<PermissionRequest>,
    /// The ids of the requests that were answered here. The daemon's word on them comes later.
    answered: HashSet<String>,
    /// The last pause that the person was told of.
    shown_pause: Option<Pause>,
}

impl Follower<'_> {
    /// Follows the session, and returns how the last turn ended, if there was one.
    pub async fn follow(
        &mut self,
        until: Until,
        interrupts: Interrupts,
    ) -> Result<Option<TurnReport>> {
        let events = self.subscribe().await?;
        self.follow_on(events, until, interrupts).await
    }

    /// Does the same on a subscription that is already open.
    pub async fn follow_on(
        &mut self,
        mut events: Subscription<Event>,
        mut until: Until,
        mut interrupts: Interrupts,
    ) -> Result<Option<TurnReport>> {
        let mut state = State::default();
        loop {
            let is_asking = state.shown.is_some() && self.terminal.is_some();
            let doing = self.printer.doing(&state.transcript);
            let doing = doing.filter(|_| state.shown.is_none());
            let typed = async { self.terminal.as_mut()?.answer().await };
            tokio::select! {
                never = progress::show(doing) => match never {},
                event = events.next() => match event {
                    Some(Ok(event)) => self.take(event, &mut state)?,
                    Some(Err(cause)) => {
                        return Err(Error::failed(format!("cannot read an event: {cause}")));
                    }
                    None => {
                        events = self.subscribe().await?;
                        if self.seq == 0 {
                            state.transcript = Transcript::default();
                        }
                    }
                },
                typed = typed, if is_asking => self.answer(typed, &mut state).await,
                () = interrupts.next() => self.interrupt(&mut until).await?,
            }
            if self.has_reached(&until, &state) {
                progress::clear();
                return Ok(state.last_report);
            }
            self.show_request(&mut state);
            self.show_pause(&mut state);
        }
    }

    /// Subscribes to the events after `seq`, which it sets to 0 if the journal has been repaired.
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
                Err(error)
                    if error.kind == ErrorKind::Unavailable
                        && reconnections < MAX_RECONNECTIONS =>
                {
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

    fn take(&mut self, event: Event, state: &mut State) -> Result<()> {
        self.seq = event.seq.unwrap_or(self.seq);
        for update in self.printer.print(event, &mut state.transcript)? {
            match update {
                Update::TurnEnded(end) => state.last_report = Some(end.report),
                Update::ApprovalResolved { request_id } => {
                    let withdrawn = state.shown.take_if(|shown| shown.request_id == request_id);
                    if withdrawn.is_some() && self.terminal.is_some() {
                        output::note("(no longer waiting)");
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn has_reached(&self, until: &Until, state: &State) -> bool {
        match until {
            Until::Turn { id, .. } => {
                let report = state.last_report.as_ref();
                report.is_some_and(|report| report.turn_id == *id)
            }
            Until::Idle => self.seq >= self.live_from && !state.transcript.is_busy(),
        }
    }

    fn show_pause(&self, state: &mut State) {
        if let Some(pause) = state.transcript.pause()
            && self.seq >= self.live_from
            && state.shown_pause.as_ref() != Some(pause)
        {
            self.printer.print_pause(pause);
            state.shown_pause = Some(pause.clone());
        }
    }

    fn show_request(&mut self, state: &mut State) {
        if state.shown.is_some() || self.seq < self.live_from {
            return;
        }
        let mut waiting = state.transcript.approvals().iter();
        let is_open = |request: &&PermissionRequest| !state.answered.contains(&request.request_id);
        let Some(request) = waiting.find(is_open) else {
            return;
        };
        self.printer.end_line();
        printer::print_request(request);
        match &mut self.terminal {
            Some(terminal) => terminal.ask(&question(request)),
            None => printer::print_how_to_answer(&self.session_id, request),
        }
        state.shown = Some(request.clone());
    }

    async fn answer(&mut self, typed: Option<String>, state: &mut State) {
        let Some(request) = state.shown.take() else {
            return;
        };
        let Some(typed) = typed else {
            // The terminal has closed, which is not an answer.
            self.terminal = None;
            return;
        };
        let (word, reason) = typed.split_once([' ', ',', ':']).unwrap_or((&typed, ""));
        let reason = reason.trim();
        let offers = |decision| request.offers(decision);
        let decision = match (word.to_lowercase().as_str(), reason) {
            ("y" | "yes", "") => Decision::Once,
            ("a" | "always", "") if offers(Decision::Always) => Decision::Always,
            ("t", "") | ("this", "session") if offers(Decision::Session) => Decision::Session,
            ("e" | "everywhere", "") if offers(Decision::Everywhere) => Decision::Everywhere,
            ("n" | "no", _) => Decision::Deny,
            _ => {
                if let Some(terminal) = &mut self.terminal {
                    terminal.ask(&question(&request));
                }
                state.shown = Some(request);
                return;
            }
        };
        state.answered.insert(request.request_id.clone());
        let answer = Respond {
            session_id: self.session_id.clone(),
            request_id: Some(request.request_id),
            decision,
            reason: (!decision.approves() && !reason.is_empty()).then(|| reason.to_owned()),
        };
        if let Err(error) = self.connection.call(answer).await {
            output::warning(error.message);
        }
    }

    async fn interrupt(&mut self, until: &mut Until) -> Result<()> {
        self.printer.end_line();
        if let Until::Turn { id, cancels } = until
            && *cancels
        {
            // A second interrupt leaves without waiting for the tools to end.
            *cancels = false;
            let cancel = CancelTurn {
                session_id: self.session_id.clone(),
                turn_id: Some(id.clone()),
            };
            self.connection.call(cancel).await?;
            return Ok(());
        }
        let session_id = &self.session_id;
        let hint = format!("`wstack attach {session_id}` shows the session again");
        Err(Error::cancelled("stopped following").hint(hint))
    }
}

fn question(request: &PermissionRequest) -> String {
    let approvals = [
        (Decision::Once, "[y]es"),
        (Decision::Always, "[a]lways"),
        (Decision::Session, "[t]his session"),
        (Decision::Everywhere, "[e]verywhere"),
    ];
    let mut offered = Vec::new();
    for (decision, word) in approvals {
        if request.offers(decision) {
            offered.push(word);
        }
    }
    let offered = offered.join(", ");
    if request.blocked.is_some() {
        format!("Lift the block? {offered}, [n]o: ")
    } else {
        format!("Allow? {offered}, [n]o and why: ")
    }
}

/// Says why a turn fell short, if it did, and returns the exit status for it.
pub fn conclude(report: &TurnReport) -> ExitCode {
    let mut is_usage_error = false;
    if let Some(error) = &report.error {
        output::error(error);
        is_usage_error = error.kind.exit_status() == 2;
    }
    match report.outcome {
        Outcome::Completed => ExitCode::SUCCESS,
        Outcome::Stopped => 3.into(),
        Outcome::Cancelled => 130.into(),
        _ if is_usage_error => 2.into(),
        _ => ExitCode::FAILURE,
    }
}
