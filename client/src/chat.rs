//! The interactive chat. It only shows a session and sends to it, so leaving it stops nothing.
//!
//! Keys go to the [`Composer`], which turns them into [`Intent`]s. Those become [`Requests`] to the
//! daemon, whose [`Response`]s arrive later. The session's events go to the [`Conversation`], which
//! draws them. [`Chat`] is the loop that connects these parts.

mod calls;
mod choices;
mod completion;
mod composer;
mod conversation;
mod dial;
mod highlight;
mod history;
mod mail;
mod markdown;
mod outbox;
mod question;
mod requests;
mod scrollback;
mod session;
mod slash;
mod status;

use std::io;
use std::time::Duration;

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use tokio::time::{Instant, sleep_until};
use wstack_protocol::methods::{ChosenModel, Respond, TurnOptions};
use wstack_protocol::{Approvals, Decision, Error, Event, Home, Result, SessionSummary, VERSION};

use self::composer::{Composer, Intent};
use self::conversation::Conversation;
use self::dial::Dial;
use self::history::History;
use self::mail::Inbox;
use self::outbox::Outbox;
use self::question::{Answer, Question, Topic};
use self::requests::{Requests, Response};
use self::session::Session;
use self::slash::Command;
use self::status::{Model, Status};
use crate::alerts::AlertFeed;
use crate::commands::undo::{self, Direction};
use crate::link::{Link, News};
use crate::output::{self, BOLD, DIM, PLAIN, YELLOW};
use crate::signals::Interrupts;
use crate::transcript::{DEFAULT_MODE, Update};
use crate::ui::{Frame, Inline, Keyboard, Line};
use crate::{deadline, ui};

/// The least time between two frames.
const FRAME_TIME: Duration = Duration::from_millis(16);
/// The time between two frames while only a spinner changes.
const SPIN_TIME: Duration = Duration::from_millis(100);
/// How long requests that are under way may hold up leaving.
const LEAVE_TIME: Duration = Duration::from_secs(5);
/// The time between two looks for new mail.
const MAIL_TIME: Duration = Duration::from_secs(2);

/// How a chat begins.
#[derive(Default)]
pub struct Opening {
    /// Without a session, the first prompt makes one, so that looking in leaves nothing behind.
    pub session: Option<SessionSummary>,
    /// The name for that new session.
    pub name: Option<String>,
    /// A prompt to send at once.
    pub prompt: Option<String>,
    /// For each turn, with `cwd` and `env`. `model` and `mode` hold until a command changes them.
    pub options: TurnOptions,
}

/// Runs a chat, and returns when the person leaves.
pub async fn open(home: &Home, link: Link, opening: Opening) -> Result<()> {
    let mut chat = Chat::new(home, link, opening).await?;
    let interrupts = Interrupts::catch()?;
    let keyboard = Keyboard::take()?;
    chat.run(keyboard, interrupts)
        .await
        .map_err(|cause| Error::io("write to the terminal", cause))?;
    chat.say_goodbye();
    Ok(())
}

struct Chat {
    composer: Composer,
    conversation: Conversation,
    requests: Requests,
    outbox: Outbox,
    dial: Dial,
    /// Whether a request has offered auto. Only the first that it would help does.
    has_offered_auto: bool,
    inbox: Inbox,
    alerts: AlertFeed,
    session: Option<Session>,
    model: Model,
    /// Set once the person leaves. What they have just asked for has until then to reach the
    /// daemon.
    leave_by: Option<Instant>,
}

impl Chat {
    async fn new(home: &Home, link: Link, opening: Opening) -> Result<Self> {
        let mut options = opening.options;
        let mut cwd = options.cwd.clone().unwrap_or_default();
        let mut model = options.model.clone();
        let mut session = None;
        if let Some(summary) = opening.session {
            session = Some(Session::follow(&link, &summary).await?);
            // A session of another project, or in a worktree, goes on working where it is.
            if !cwd.starts_with(&summary.project) {
                options.cwd = None;
                cwd = summary.project;
            }
            model = model.or(summary.model);
        }
        let heading = Line::of(BOLD, "wstack").and(DIM, format!(" {VERSION} · {}", cwd.display()));
        let usual_approvals = link.usual_approvals(cwd.clone()).await;
        let mut chat = Self {
            composer: Composer::new(History::open(home)),
            conversation: Conversation::default(),
            alerts: AlertFeed::new(link.clone()),
            requests: Requests::new(link, cwd, options.env.clone().unwrap_or_default()),
            outbox: Outbox::new(options, opening.name),
            dial: Dial::new(usual_approvals),
            has_offered_auto: false,
            inbox: Inbox::default(),
            session,
            model: Model::default(),
            leave_by: None,
        };
        chat.conversation.scrollback.lines(vec![heading]);
        // A missing key is said before the person has typed a prompt in vain.
        chat.look_up_model(model, opening.prompt.is_none());
        if let Some(prompt) = opening.prompt {
            chat.send(prompt);
        }
        Ok(chat)
    }

    async fn run(&mut self, mut keyboard: Keyboard, mut interrupts: Interrupts) -> io::Result<()> {
        let mut screen = Inline::new();
        self.conversation.scrollback.width = screen.size.width;
        let mut drawn_at = Instant::now();
        let mut draw_at = Some(drawn_at);
        let mut mail_at = drawn_at;
        while !self.may_leave() {
            let switch_at = self.dial.due_at().filter(|_| !self.outbox.awaits_answer());
            let news = async { Some(self.session.as_mut()?.feed.next().await) };
            tokio::select! {
                input = keyboard.next() => match input {
                    Some(input) => self.take_input(input, &keyboard, &mut screen)?,
                    None => return Ok(()),
                },
                Some(news) = news => self.take_news(news),
                Some(response) = self.requests.next() => match response {
                    Ok(response) => self.take_response(response),
                    Err(error) => self.conversation.scrollback.error(&error),
                },
                lines = self.alerts.next() => {
                    self.conversation.scrollback.remark(YELLOW, &lines.join("\n"));
                }
                () = interrupts.next() => break,
                () = deadline::reached(self.leave_by) => break,
                () = deadline::reached(switch_at) => self.send_next(),
                () = sleep_until(mail_at) => {
                    self.requests.check_mail();
                    mail_at = Instant::now() + MAIL_TIME;
                }
                () = deadline::reached(draw_at) => {
                    self.draw(&mut screen)?;
                    drawn_at = Instant::now();
                    let is_moving = self.is_busy() || self.composer.has_question();
                    draw_at = is_moving.then(|| drawn_at + SPIN_TIME);
                    continue;
                }
            }
            draw_at = Some(drawn_at + FRAME_TIME);
        }
        let scrollback = &mut self.conversation.scrollback;
        scrollback.end_reply();
        screen.draw(&scrollback.take_lines().settled, Frame::default())
    }

    fn take_input(
        &mut self,
        input: Input,
        keyboard: &Keyboard,
        screen: &mut Inline,
    ) -> io::Result<()> {
        // A resize that arrives together with keys is not always reported.
        if matches!(input, Input::Resize(..)) || ui::size() != screen.size {
            screen.measure();
        }
        let intents = match input {
            Input::Paste(text) => self.composer.paste(&text),
            Input::Key(key) => match (key.modifiers, key.code) {
                (KeyModifiers::CONTROL, KeyCode::Char('l')) => {
                    screen.clear()?;
                    self.conversation.forget_shown_request();
                    Vec::new()
                }
                (KeyModifiers::CONTROL, KeyCode::Char('o')) => {
                    self.conversation.expand_last_result();
                    Vec::new()
                }
                (KeyModifiers::CONTROL, KeyCode::Char('z')) => {
                    screen.draw(&[], Frame::default())?;
                    keyboard.suspend();
                    screen.measure();
                    Vec::new()
                }
                _ => self.composer.press(key),
            },
            _ => Vec::new(),
        };
        for intent in intents {
            self.take_intent(intent);
        }
        self.conversation.scrollback.width = screen.size.width;
        Ok(())
    }

    fn take_intent(&mut self, intent: Intent) {
        match intent {
            Intent::Submit(prompt) => match Command::parse(&prompt) {
                Some(command) => self.run_command(command, &prompt),
                None => self.send(prompt),
            },
            Intent::Answer(answer) => self.answer(answer),
            Intent::Interrupt { by_control_c: true } if self.leave_by.is_some() => self.leave(),
            Intent::Interrupt { .. } => {
                if self.is_working() || self.outbox.is_sending() {
                    self.interrupt();
                }
            }
            Intent::Leave => self.leave(),
            Intent::AdvanceDial => self.advance_dial(),
            Intent::ChooseAuto => self.dial.set(&mut self.outbox.options, Approvals::Auto),
            Intent::LoadChoices(source) => self.requests.load_choices(source),
        }
    }

    fn run_command(&mut self, command: Command<'_>, typed: &str) {
        let mut parting = None;
        match command {
            Command::Quit => self.leave(),
            Command::New => parting = self.leave_session_for(None),
            Command::Help => self.requests.list_commands(),
            Command::Revert(direction) => {
                let session_id = self.session.as_ref().map(|session| session.id.clone());
                self.requests.plan_revert(direction, session_id);
            }
            Command::ReadMail => self.requests.read_mail(),
            Command::SendMail(message) => self.requests.send_mail(mail::draft(message)),
            Command::ListSessions => self.requests.list_sessions(),
            Command::Resume(reference) => self.requests.resume(reference),
        }
        let scrollback = &mut self.conversation.scrollback;
        if self.leave_by.is_none() {
            scrollback.prompt(typed);
        }
        if let Some(parting) = parting {
            scrollback.remark(DIM, &parting);
        }
    }

    fn take_response(&mut self, response: Response) {
        let scrollback = &mut self.conversation.scrollback;
        match response {
            Response::Nothing => {}
            Response::PromptSent(outcome) => self.prompt_sent(outcome),
            Response::Switched { mode, outcome } => self.switched(mode, outcome),
            Response::RulesSaved { rules, reach } => {
                let rules = rules.join(", ");
                let text = format!("From now on, {rules} is allowed {reach}.");
                scrollback.remark(DIM, &text);
            }
            Response::Model {
                asked_for,
                chosen,
                reports_errors,
            } => self.model_chosen(asked_for, chosen, reports_errors),
            Response::Choices(source, choices) => self.composer.learn_choices(source, choices),
            Response::Commands(commands) => scrollback.lines(slash::help(commands)),
            Response::Sessions(sessions) => scrollback.lines(slash::session_list(sessions)),
            Response::Resumed { session, model } => {
                if let Some(parting) = self.leave_session_for(Some(session)) {
                    self.conversation.scrollback.remark(DIM, &parting);
                }
                self.look_up_model(model, false);
            }
            Response::RevertPlanned(direction, plan) => {
                scrollback.remark(PLAIN, &undo::describe(&plan, direction));
                self.composer
                    .ask_if_free(Question::of_revert(direction, plan.turn_id));
            }
            Response::Reverted(direction, report) => {
                scrollback.remark(PLAIN, &undo::describe(&report, direction));
                if let Err(error) = undo::conclude(&report, direction, false) {
                    scrollback.error(&error);
                }
            }
            Response::UnreadMail(unread) => {
                if let Some(announcement) = self.inbox.update(unread) {
                    scrollback.remark(YELLOW, &announcement);
                }
            }
            Response::MailRead(messages) => scrollback.lines(self.inbox.read(&messages)),
            Response::MailSent(sent) => {
                scrollback.remark(DIM, &format!("Sent. {}", sent.delivery.join("\n")));
            }
        }
    }

    fn take_news(&mut self, news: News) {
        let Some(session) = &mut self.session else {
            return;
        };
        match news {
            News::Event(event) => self.take_event(*event),
            News::Lost => session.is_offline = true,
            News::Back => session.is_offline = false,
            News::Rewound => {
                self.conversation.reset();
                let text = "The session's journal was repaired; here it is from the start.";
                self.conversation.scrollback.remark(YELLOW, text);
            }
            News::Ended(error) => {
                self.switch_to(None);
                let text = format!("{}; your next prompt starts a new one.", error.message);
                self.conversation.scrollback.remark(YELLOW, &text);
            }
        }
    }

    fn take_event(&mut self, event: Event) {
        for update in self.conversation.take(event) {
            match update {
                Update::PromptQueued(prompt) | Update::SteeringSent(prompt)
                    if self.outbox.has_sent(&prompt) =>
                {
                    self.composer.store_in_history(&prompt.text);
                }
                Update::TurnStarted(_) => self.follow_model(),
                _ => {}
            }
        }
    }

    fn advance_dial(&mut self) {
        let mode = self.mode().map(String::from);
        let is_asking = !self.conversation.transcript().approvals().is_empty();
        self.dial.advance(&mut self.outbox.options, mode, is_asking);
        // The status line names every other position.
        if self.outbox.options.approvals() == Approvals::Ask && self.mode().is_none() {
            self.composer.hint = Some("asks first");
        }
    }

    fn switched(&mut self, mode: Option<String>, outcome: Result<()>) {
        self.dial.confirm();
        match outcome {
            Ok(()) if mode.is_some() => {
                self.outbox.mode_arrived(&mode);
                self.conversation.mode = mode;
            }
            Ok(()) => {}
            Err(mut error) => {
                error.message = format!("a running turn may go on as before: {}", error.message);
                self.conversation.scrollback.error(&error);
            }
        }
        self.send_next();
    }

    fn send(&mut self, prompt: String) {
        self.outbox.push(prompt);
        self.send_next();
    }

    /// Sends a change of the dial, or else the next prompt, unless one of them is on its way. A
    /// prompt may join the running turn, and so must not overtake a change.
    fn send_next(&mut self) {
        if self.outbox.awaits_answer() || self.dial.is_sending() {
            return;
        }
        let session_id = self.session.as_ref().map(|session| session.id.clone());
        if let Some(switch) = self.dial.take(&self.outbox.options, session_id.clone()) {
            self.requests.switch(switch);
        } else if let Some(outgoing) = self.outbox.next() {
            self.requests.send_prompt(session_id, outgoing);
        } else if self.outbox.is_withdrawn() {
            self.interrupt();
        }
    }

    fn prompt_sent(&mut self, outcome: Result<Option<Session>>) {
        match outcome {
            Ok(new_session) => {
                if new_session.is_some() {
                    self.session = new_session;
                }
                if let Some(mode) = self.outbox.confirm() {
                    self.conversation.mode = Some(mode);
                }
            }
            Err(error) => {
                self.composer.put_back(self.outbox.take_all());
                self.conversation.scrollback.error(&error);
            }
        }
        self.send_next();
    }

    fn interrupt(&mut self) {
        self.outbox.withdraw();
        if let Some(session) = &self.session {
            self.requests.cancel_turn(session.id.clone());
        }
    }

    fn answer(&mut self, answer: Answer) {
        let session_id = self.session.as_ref().map(|session| session.id.clone());
        match (answer.topic, session_id) {
            (Topic::Revert(direction, _), _) if answer.decision == Decision::Deny => {
                self.decline_revert(direction);
            }
            (Topic::Revert(direction, turn_id), Some(session_id)) => {
                self.requests.revert(direction, session_id, turn_id);
            }
            (Topic::Request(request_id), Some(session_id)) => {
                self.requests.respond(Respond {
                    session_id,
                    request_id: Some(request_id),
                    decision: answer.decision,
                    reason: answer.reason,
                });
            }
            (_, None) => {}
        }
    }

    fn decline_revert(&mut self, direction: Direction) {
        let text = format!("Nothing was {}.", direction.participle());
        self.conversation.scrollback.remark(DIM, &text);
    }

    /// Looks up the model of a turn that has just started, if it is another one.
    fn follow_model(&mut self) {
        let transcript = self.conversation.transcript();
        let session = self.session.as_ref();
        let is_live = session.is_some_and(|session| transcript.seq() > session.live_from);
        if is_live && transcript.model() != self.model.name.as_deref() {
            self.look_up_model(transcript.model().map(String::from), false);
        }
    }

    fn look_up_model(&mut self, name: Option<String>, reports_errors: bool) {
        self.requests.choose_model(name.clone(), reports_errors);
        self.model = Model {
            name,
            window_tokens: None,
        };
    }

    fn model_chosen(
        &mut self,
        asked_for: Option<String>,
        chosen: Result<ChosenModel>,
        reports_errors: bool,
    ) {
        // A later look-up has taken this one's place.
        if asked_for != self.model.name {
            return;
        }
        match chosen {
            Ok(chosen) => {
                self.model = Model {
                    name: Some(chosen.model),
                    window_tokens: chosen.window_tokens,
                };
            }
            Err(error) if reports_errors => self.conversation.scrollback.error(&error),
            Err(_) => {}
        }
    }

    /// Goes to another session, or to none yet. Returns what to say about the one that was left.
    fn leave_session_for(&mut self, next: Option<Session>) -> Option<String> {
        let fate = if self.is_busy() {
            "goes on with its turn"
        } else {
            "is kept"
        };
        let parting = self.session.as_ref().map(|session| {
            let label = &session.label;
            format!("Session {label} {fate}; `/resume {label}` returns to it.")
        });
        // A new session starts with the model that was in use.
        self.outbox.options.model = self.model.name.clone().filter(|_| next.is_none());
        self.switch_to(next);
        parting
    }

    fn switch_to(&mut self, session: Option<Session>) {
        self.session = session;
        self.composer.drop_question();
        self.conversation.reset();
    }

    fn draw(&mut self, screen: &mut Inline) -> io::Result<()> {
        self.update_question();
        let lines = self.conversation.scrollback.take_lines();
        let width = screen.size.width - 1;

        let mut rows = Vec::new();
        for line in &lines.unsettled {
            rows.extend(line.wrapped(width));
        }
        rows.push(Line::default());
        let activity = self.activity();
        if !activity.is_empty() {
            rows.extend(activity.iter().map(|line| line.clipped(width)));
            rows.push(Line::default());
        }
        let mut frame = self
            .composer
            .frame(self.is_working(), width, screen.size.height);
        frame.rows.push(self.status().line(width));
        screen.draw(&lines.settled, frame.below(rows))
    }

    /// Keeps the question in step with the requests for approval, which another client may answer.
    fn update_question(&mut self) {
        let transcript = self.conversation.transcript();
        self.composer
            .update_question(transcript.approvals().first());
        let session = self.session.as_ref();
        let is_caught_up = session.is_some_and(|session| transcript.seq() >= session.live_from);
        if is_caught_up && let Some(request) = self.conversation.show_next_request() {
            let offers_auto = request.auto_allows && !self.has_offered_auto;
            self.has_offered_auto |= offers_auto;
            self.composer
                .ask(Question::of_request(request, offers_auto));
        }
    }

    fn activity(&self) -> Vec<Line> {
        if self.is_offline() {
            let text = "The daemon is not running. Your next prompt starts it.";
            return vec![Line::of(YELLOW, text)];
        }
        self.conversation
            .activity(self.outbox.prompts(), self.composer.is_asking())
    }

    /// Returns the mode of the next prompt, unless it is the default one.
    fn mode(&self) -> Option<&str> {
        let chosen = self.outbox.options.mode.as_deref();
        let mode = chosen.or(self.conversation.mode.as_deref());
        mode.filter(|mode| *mode != DEFAULT_MODE)
    }

    fn status(&self) -> Status<'_> {
        Status {
            hint: self.composer.hint,
            model: &self.model,
            mode: self.mode(),
            approvals: self.dial.approvals(&self.outbox.options),
            meter: self.conversation.transcript().meter(),
            unread_mail: self.inbox.unread_count(),
            session: self.session.as_ref().map(|session| &*session.label),
        }
    }

    fn is_busy(&self) -> bool {
        self.conversation.transcript().is_busy()
    }

    fn is_offline(&self) -> bool {
        self.session
            .as_ref()
            .is_some_and(|session| session.is_offline)
    }

    /// Returns whether the session has a turn, and a daemon to run it.
    fn is_working(&self) -> bool {
        self.is_busy() && !self.is_offline()
    }

    /// Begins to leave. Asked twice, the chat waits for nothing.
    fn leave(&mut self) {
        let patience = match self.leave_by {
            Some(_) => Duration::ZERO,
            None => LEAVE_TIME,
        };
        self.leave_by = Some(Instant::now() + patience);
    }

    fn may_leave(&self) -> bool {
        let is_done = self.requests.is_idle() && self.dial.due_at().is_none();
        self.leave_by
            .is_some_and(|deadline| is_done || Instant::now() >= deadline)
    }

    fn say_goodbye(&self) {
        for prompt in self.outbox.prompts() {
            output::note(format!(
                "\nThe daemon has not confirmed this prompt: {prompt}"
            ));
        }
        let draft = self.composer.draft();
        if !draft.trim().is_empty() {
            output::note(format!("\nNot sent: {draft}"));
        }
        if let Some(session) = &self.session {
            let state = if self.is_working() {
                "The turn goes on. "
            } else {
                ""
            };
            output::note(format!(
                "\n{state}To return: wstack --session {}",
                session.id
            ));
        }
    }
}
