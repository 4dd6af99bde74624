//! What the connections of sandboxed programs mean for a turn.
//!
//! They are made while a call runs, or by a background job between calls. So their questions belong
//! to the turn, and outlast the connection that raised them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{Shared, join_all};
use wstack_api::{BoxFuture, CancellationToken, Error, Output, Result, lock};
use wstack_sandbox::Blocked;

use super::call::Call;
use super::prompter::Prompter;
use crate::basics::Basics;
use crate::control::Control;
use crate::notices::Notices;
use crate::permission::Rule;
use crate::scope::Scope;

/// How many questions may wait at once. A program could otherwise bury a person in them.
const MAX_OPEN_QUESTIONS: usize = 16;
/// How often new servers are looked for during a turn. A look can take longer than a whole step.
const SERVER_INTERVAL: Duration = Duration::from_secs(2);

/// A question about a host that a running program wants to reach.
pub struct HostQuestion {
    /// The host, with its port if the rule has one.
    pub subject: String,
    /// The rules that a yes keeps.
    pub rules: Vec<Rule>,
    /// Why the person is asked.
    pub reason: String,
}

/// How a question about a host has ended.
#[derive(Debug, Clone, PartialEq)]
pub enum HostAnswer {
    /// A person has allowed it.
    Allowed,
    /// A person has refused it, and may have said why.
    Refused(Option<String>),
    /// Nobody could be asked, or nobody answered.
    Nobody,
}

/// Asks about hosts, and tells the model and the person what became of connections.
pub(crate) struct Connections {
    scope: Arc<Scope>,
    notices: Arc<Notices>,
    prompter: Arc<Prompter>,
    control: Control,
    /// The turn's questions by their subject. Each is asked once, however often a program retries.
    asked: Mutex<BTreeMap<String, Asked>>,
    /// The hosts that calls have failed without, and that nobody was there to allow.
    missed: Mutex<Vec<Missed>>,
    looked_for_servers: Mutex<Instant>,
    ended: CancellationToken,
}

#[derive(Clone)]
struct Asked {
    answer: Shared<BoxFuture<'static, HostAnswer>>,
    /// When a connection last began to wait for it.
    wanted_at: Instant,
}

struct Missed {
    /// What the call was about, such as its command.
    subject: String,
    host: String,
    rule: String,
}

impl Connections {
    pub(super) fn new(basics: &Basics, prompter: Arc<Prompter>) -> Self {
        Self {
            scope: basics.scope.clone(),
            notices: basics.notices.clone(),
            prompter,
            control: basics.control.clone(),
            asked: Mutex::default(),
            missed: Mutex::default(),
            looked_for_servers: Instant::now().into(),
            ended: CancellationToken::new(),
        }
    }

    /// Has this work's rules judge the session's connections from now on.
    pub async fn take_over(&self) -> Result<()> {
        if let Some(gateway) = self.scope.settings.gateway() {
            self.control.unless_stopped(gateway.ready()).await?;
            gateway.take_over();
        }
        Ok(())
    }

    /// Puts a question unless it has been put in this turn, and returns its answer.
    pub fn ask(&self, question: HostQuestion) -> BoxFuture<'static, HostAnswer> {
        let mut asked = lock(&self.asked);
        if let Some(earlier) = asked.get_mut(&question.subject) {
            earlier.wanted_at = Instant::now();
            return earlier.answer.clone().boxed();
        }
        let open = asked.values().filter(|asked| asked.is_open()).count();
        if self.ended.is_cancelled() || open >= MAX_OPEN_QUESTIONS {
            return async { HostAnswer::Nobody }.boxed();
        }
        let subject = question.subject.clone();
        let prompter = self.prompter.clone();
        let ended = self.ended.clone();
        let asking = async move { prompter.ask_about_host(question, &ended).await };
        let answer = asking.boxed().shared();
        // The question stays open when its connection gives up.
        tokio::spawn(answer.clone());
        let new = Asked {
            answer: answer.clone(),
            wanted_at: Instant::now(),
        };
        asked.insert(subject, new);
        answer.boxed()
    }

    /// Adds to a call's output what has become of the connections since `began`.
    pub(super) async fn review(
        &self,
        call: &Call<'_>,
        mut output: Output,
        began: Instant,
    ) -> Output {
        let Some(gateway) = self.scope.settings.gateway() else {
            return output;
        };
        let mut notes = self.settle_questions(output.is_error, began).await;
        let blocked = gateway.take_blocked();
        self.note_missed(call, &output, &blocked);
        for Blocked { explanation, .. } in blocked {
            self.notices.warn(explanation.clone());
            notes.push(explanation);
        }
        if self.is_time_to_look_for_servers() {
            for server in gateway.take_new_servers() {
                self.notices.inform(server.clone());
                notes.push(server);
            }
        }
        for note in notes {
            output = output.with_note(note);
        }
        output
    }

    /// Withdraws the open questions, and has the turn stop short if its work lacked a host.
    pub async fn close(&self) {
        let open = self.open_questions();
        self.ended.cancel();
        for host in open.keys() {
            self.notices.warn(format!(
                "the turn ended before you answered about `{host}`, which stays blocked; \
                 `wstack permissions allow 'host({host})'` allows it"
            ));
        }
        let withdrawn = self.open_questions().into_values();
        join_all(withdrawn.map(|asked| asked.answer)).await;
        if let Some(gateway) = self.scope.settings.gateway() {
            for blocked in gateway.take_blocked() {
                self.notices.warn(blocked.explanation);
            }
            for server in gateway.take_new_servers() {
                self.notices.inform(server);
            }
        }
        if let Some(error) = self.lack_of_hosts() {
            let error = self.scope.redactor.scrub_error(error).await;
            self.prompter.stop_short(error);
        }
    }

    /// Returns a note for each question that a call has left open. A call that has failed, as by
    /// its timeout, first waits for the answers, since they decide whether to try again.
    async fn settle_questions(&self, has_failed: bool, began: Instant) -> Vec<String> {
        let mut notes = Vec::new();
        let mut wanted = lock(&self.asked).clone();
        wanted.retain(|_, asked| asked.wanted_at >= began);
        for (host, asked) in wanted {
            let is_open = asked.is_open();
            if !has_failed {
                let note = format!("the user has not yet answered whether `{host}` may be reached");
                notes.extend(is_open.then_some(note));
                continue;
            }
            notes.push(match asked.answer.await {
                HostAnswer::Allowed => format!(
                    "the user has allowed `{host}`; if the call gave up waiting for that, try again"
                ),
                // The connection itself was refused, which the gateway tells of.
                _ if !is_open => continue,
                HostAnswer::Refused(Some(reason)) => format!("the user refused `{host}`: {reason}"),
                HostAnswer::Refused(None) => format!("the user refused `{host}`"),
                HostAnswer::Nobody => format!("nobody answered whether `{host}` may be reached"),
            });
        }
        notes
    }

    /// Notes the hosts that a call needed and nobody could allow. A command that succeeds without a
    /// word about one, as after a refused attempt to send telemetry, did not need it.
    fn note_missed(&self, call: &Call<'_>, output: &Output, blocked: &[Blocked]) {
        let mut missed = lock(&self.missed);
        // A call's latest run counts, since an earlier one may have failed for another reason.
        missed.retain(|earlier| earlier.subject != call.subject);
        // A restart takes questions away from people who are there.
        if call.effects.scripts().next().is_none() || self.control.suspending.is_cancelled() {
            return;
        }
        // A pipe hides a command's status, but not its complaint.
        let mut words = output.text.split(|letter: char| !letter.is_alphanumeric());
        let has_failed = output.is_error || words.any(|word| word == "403");
        for blocked in blocked {
            if let Some(rule) = &blocked.unasked_rule
                && (has_failed || output.text.contains(&blocked.host))
            {
                missed.push(Missed {
                    subject: call.subject.clone(),
                    host: blocked.host.clone(),
                    rule: rule.clone(),
                });
            }
        }
    }

    fn lack_of_hosts(&self) -> Option<Error> {
        let missed = lock(&self.missed);
        let host = &missed.first()?.host;
        let mut flags = Vec::new();
        for Missed { rule, .. } in missed.iter() {
            let flag = format!("--allow '{rule}'");
            if !flags.contains(&flag) {
                flags.push(flag);
            }
        }
        let error = Error::limit(format!(
            "a connection to `{host}` needed approval, and nobody was there to give it"
        ));
        Some(error.hint(format!("run in a terminal, or pass `{}`", flags.join(" "))))
    }

    fn is_time_to_look_for_servers(&self) -> bool {
        let mut looked = lock(&self.looked_for_servers);
        let is_time = looked.elapsed() >= SERVER_INTERVAL;
        if is_time {
            *looked = Instant::now();
        }
        is_time
    }

    fn open_questions(&self) -> BTreeMap<String, Asked> {
        let mut asked = lock(&self.asked).clone();
        asked.retain(|_, asked| asked.is_open());
        asked
    }
}

impl Asked {
    fn is_open(&self) -> bool {
        self.answer.peek().is_none()
    }
}
