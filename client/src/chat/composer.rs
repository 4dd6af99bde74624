//! Where the person types: the draft, its history and menu, and any question above it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use wstack_protocol::{Decision, PermissionRequest};

use super::choices::{Choice, Source};
use super::completion::Completion;
use super::history::History;
use super::question::{Answer, Pick, Question, Topic};
use crate::output::{CYAN, DIM};
use crate::ui::{Editor, Frame, Line, Step};

const LEAVE_HINT: &str = "ctrl+c again leaves";
const MAX_MENU_ROWS: usize = 8;

/// Turns keys into changes to the draft, and into [`Intent`]s for the rest of the chat.
pub struct Composer {
    /// Words for the status line, which the next edit removes.
    pub hint: Option<&'static str>,
    editor: Editor,
    history: History,
    completion: Completion,
    question: Option<Question>,
}

/// What a key asks of the chat.
pub enum Intent {
    /// Send this prompt, or carry out the command that it is.
    Submit(String),
    Answer(Answer),
    /// Stop the turn, if there is one.
    Interrupt {
        by_control_c: bool,
    },
    Leave,
    /// Go on to the next of ask, accept edits, auto and plan.
    AdvanceDial,
    /// Switch to auto, in place of answering the request.
    ChooseAuto,
    /// Load these choices for the menu.
    LoadChoices(Source),
}

impl Composer {
    /// Returns a composer with an empty draft.
    pub fn new(history: History) -> Self {
        Self {
            hint: None,
            editor: Editor::default(),
            history,
            completion: Completion::default(),
            question: None,
        }
    }

    /// Takes a key, and returns what it asks of the chat.
    pub fn press(&mut self, key: KeyEvent) -> Vec<Intent> {
        match (key.modifiers, key.code) {
            (KeyModifiers::CONTROL, KeyCode::Char('d')) if self.draft().is_empty() => {
                vec![Intent::Leave]
            }
            (KeyModifiers::CONTROL, KeyCode::Char('c')) if !self.draft().is_empty() => {
                self.editor.discard();
                Vec::from_iter(self.after_edit())
            }
            (KeyModifiers::CONTROL, KeyCode::Char('c')) => Vec::from_iter(self.back_out(true)),
            (_, KeyCode::Esc) => Vec::from_iter(self.back_out(false)),
            (_, KeyCode::Up | KeyCode::Down) if self.question_has_keys() => {
                self.move_in_question(key);
                Vec::new()
            }
            (KeyModifiers::NONE, KeyCode::Enter) if self.question_has_keys() => {
                Vec::from_iter(self.answer())
            }
            _ => {
                let mut intents = Vec::from_iter(self.edit(key));
                intents.extend(self.after_edit());
                intents
            }
        }
    }

    /// Takes pasted text, and returns what it asks of the chat.
    pub fn paste(&mut self, text: &str) -> Vec<Intent> {
        self.editor.paste(text);
        Vec::from_iter(self.after_edit())
    }

    /// Takes back the innermost thing: the menu, an undo's question or the turn. Pressed again,
    /// only Ctrl-C goes on to leave.
    fn back_out(&mut self, by_control_c: bool) -> Option<Intent> {
        let was_warned = self.hint.take() == Some(LEAVE_HINT);
        if self.completion.is_open() {
            self.completion.close();
            return None;
        }
        let is_revert = |question: &mut Question| matches!(question.topic, Topic::Revert(..));
        if let Some(question) = self.question.take_if(is_revert) {
            return Some(Intent::Answer(Answer {
                topic: question.topic,
                decision: Decision::Deny,
                reason: None,
            }));
        }
        if by_control_c && was_warned {
            return Some(Intent::Leave);
        }
        self.hint = by_control_c.then_some(LEAVE_HINT);
        Some(Intent::Interrupt { by_control_c })
    }

    /// Returns whether the arrows and Enter are for the question, and not for a menu, a command or
    /// a line that is being continued.
    fn question_has_keys(&self) -> bool {
        self.is_asking()
            && !self.completion.is_open()
            && !self.completion.is_command(self.draft())
            && !self.editor.before_cursor().ends_with('\\')
    }

    fn move_in_question(&mut self, key: KeyEvent) {
        let Some(question) = &mut self.question else {
            return;
        };
        // Until they have reached the options, the arrows move through the rows of the draft.
        if !question.has_pointer() && self.editor.press(key) {
            return;
        }
        question.step(Step::of_arrow(key.code), self.editor.text());
    }

    fn answer(&mut self) -> Option<Intent> {
        let mut question = self.question.take()?;
        let Pick::Answer(decision) = question.pick(self.draft()) else {
            if question.is_named_by(self.draft()) {
                self.editor.take();
            }
            question.wait_for_auto();
            self.question = Some(question);
            return Some(Intent::ChooseAuto);
        };
        let mut reason = None;
        // A draft that is neither the answer nor the reason for it is for later, and stays.
        if question.is_named_by(self.draft()) {
            self.editor.take();
        } else if decision == Decision::Deny && matches!(question.topic, Topic::Request(_)) {
            let typed = self.editor.take().trim().to_owned();
            reason = (!typed.is_empty()).then_some(typed);
        }
        Some(Intent::Answer(Answer {
            topic: question.topic,
            decision,
            reason,
        }))
    }

    fn edit(&mut self, key: KeyEvent) -> Option<Intent> {
        match key.code {
            KeyCode::Up | KeyCode::Down if self.completion.is_open() => {
                self.completion.step(Step::of_arrow(key.code));
            }
            KeyCode::Tab => _ = self.complete(),
            KeyCode::Enter if key.modifiers.is_empty() && self.completion.takes_enter() => {
                let is_whole_command = self.complete();
                if is_whole_command {
                    return self.submit();
                }
            }
            KeyCode::BackTab => return Some(Intent::AdvanceDial),
            _ if self.editor.press(key) => {}
            KeyCode::Enter => return self.submit(),
            KeyCode::Up | KeyCode::Down => {
                let recalled = match Step::of_arrow(key.code) {
                    Step::Back => self.history.earlier(self.editor.text()),
                    Step::Forward => self.history.later(self.editor.text()),
                };
                self.editor.set(&recalled?);
            }
            _ => {}
        }
        None
    }

    /// Brings the hint, the question and the menu in line with the draft.
    fn after_edit(&mut self) -> Option<Intent> {
        self.hint = None;
        if let Some(question) = &mut self.question {
            question.drop_pointer();
        }
        // A recalled command gets no menu, so that Up goes on through the history.
        let typed = if self.history.is_showing(self.editor.text()) {
            ""
        } else {
            self.editor.before_cursor()
        };
        self.completion.follow(typed).map(Intent::LoadChoices)
    }

    /// Inserts the menu's selected choice, and returns whether that has made a whole command.
    fn complete(&mut self) -> bool {
        let Some(insertion) = self.completion.insertion() else {
            return false;
        };
        let cursor = self.editor.before_cursor().len();
        self.editor
            .replace(insertion.start..cursor, &insertion.text);
        insertion.is_whole_command
    }

    fn submit(&mut self) -> Option<Intent> {
        let prompt = self.editor.take().trim_end().to_owned();
        if prompt.is_empty() {
            return None;
        }
        self.history.add(&prompt);
        Some(Intent::Submit(prompt))
    }

    /// Returns what has been typed and not sent.
    pub fn draft(&self) -> &str {
        self.editor.text()
    }

    /// Puts prompts that could not be sent back, ahead of the draft.
    pub fn put_back(&mut self, mut prompts: Vec<String>) {
        if !self.draft().is_empty() {
            prompts.push(self.editor.take());
        }
        self.editor.set(&prompts.join("\n"));
    }

    /// Keeps a prompt for later chats.
    pub fn store_in_history(&self, prompt: &str) {
        self.history.store(prompt);
    }

    /// Takes choices that have been loaded for the menu.
    pub fn learn_choices(&mut self, source: Source, choices: Vec<Choice>) {
        self.completion.learn(source, choices);
    }

    /// Asks a question, in the place of any other.
    pub fn ask(&mut self, question: Question) {
        self.question = Some(question);
    }

    /// Asks a question, unless there is one already.
    pub fn ask_if_free(&mut self, question: Question) {
        self.question.get_or_insert(question);
    }

    /// Removes the question without answering it.
    pub fn drop_question(&mut self) {
        self.question = None;
    }

    /// Prepares the question for the next frame. One about a request other than `next` is removed,
    /// and one whose time has come is opened.
    pub fn update_question(&mut self, next: Option<&PermissionRequest>) {
        let Some(question) = &mut self.question else {
            return;
        };
        question.open_if_due();
        if let Topic::Request(id) = &question.topic
            && next.is_none_or(|next| next.request_id != *id)
        {
            self.question = None;
        }
    }

    /// Returns whether there is a question, even one that is not open yet.
    pub fn has_question(&self) -> bool {
        self.question.is_some()
    }

    /// Returns whether a question is on the screen and takes keys.
    pub fn is_asking(&self) -> bool {
        self.question.as_ref().is_some_and(Question::is_open)
    }

    /// Returns the rows of the question, the draft and the menu, for a screen of this size.
    /// `is_working` says that a turn is running, which changes the advice in an empty draft.
    pub fn frame(&self, is_working: bool, width: usize, screen_height: usize) -> Frame {
        let height = (screen_height / 3).max(1);
        let mut frame = self
            .editor
            .frame(&Line::of(CYAN.bold(), "› "), width, height);
        if self.draft().is_empty() {
            let advice = if self.is_asking() {
                "Enter answers · arrows or a letter choose"
            } else if is_working {
                "Type to steer · esc interrupts · ctrl+d leaves it running"
            } else {
                "Describe a task · / for commands · @ for files · /help"
            };
            frame.rows[0] = frame.rows[0].clone().and(DIM, advice).clipped(width);
        }
        frame
            .rows
            .extend(self.completion.rows(width, height.min(MAX_MENU_ROWS)));
        match &self.question {
            Some(question) if question.is_open() => frame.below(question.rows(self.draft(), width)),
            _ => frame,
        }
    }
}
