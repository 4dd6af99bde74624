//! What each key does.

use std::io;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use wstack_protocol::Decision;

use super::Chat;
use super::question::About;
use crate::ui::{Frame, Inline, Keyboard};

pub const KEYS: [(&str, &str); 10] = [
    ("enter", "Sends; during a turn, steers it at its next step"),
    (
        "shift+enter",
        "A new line; so are alt+enter, ctrl+j, and \\ before enter",
    ),
    ("esc", "Interrupts the turn"),
    ("ctrl+d", "Leaves; a running turn goes on"),
    (
        "ctrl+c",
        "Clears the prompt, else interrupts, else twice leaves",
    ),
    ("up, down", "Earlier prompts that start with what is typed"),
    ("tab", "Completes /command and @file"),
    (
        "shift+tab",
        "Accepts edits without asking from the next turn on, or asks again",
    ),
    ("ctrl+o", "Prints all of the last tool result"),
    ("ctrl+l", "Clears the screen"),
];
const LEAVE_HINT: &str = "ctrl+c again leaves";

impl Chat {
    pub(super) fn take_input(
        &mut self,
        input: Event,
        keyboard: &Keyboard,
        screen: &mut Inline,
    ) -> io::Result<()> {
        let is_control = |key: &KeyEvent, letter| {
            key.code == KeyCode::Char(letter) && key.modifiers == KeyModifiers::CONTROL
        };
        // A resize that arrives together with keys is not always reported.
        if crate::ui::size() != (screen.width, screen.height) {
            screen.measure();
        }
        match input {
            Event::Resize(..) => screen.measure(),
            Event::Key(key) if is_control(&key, 'l') => {
                screen.clear()?;
                self.transcript.forget_shown_request();
            }
            Event::Key(key) if is_control(&key, 'o') => self.transcript.expand_last_result(),
            Event::Key(key) if is_control(&key, 'z') => {
                screen.draw(&[], Frame::default())?;
                keyboard.suspend();
                screen.measure();
            }
            Event::Key(key) if is_control(&key, 'd') && self.editor.text().is_empty() => {
                self.leave()
            }
            Event::Key(key) if is_control(&key, 'c') => self.back_out(true),
            Event::Key(key) if key.code == KeyCode::Esc => self.back_out(false),
            Event::Key(key) if self.goes_to_question(key) => {}
            Event::Key(key) => self.edit(|chat| chat.press(key)),
            Event::Paste(text) => self.edit(|chat| chat.editor.paste(&text)),
            _ => {}
        }
        self.transcript.width = screen.width;
        Ok(())
    }

    /// False for a key that is the editor's.
    fn goes_to_question(&mut self, key: KeyEvent) -> bool {
        let is_for_editor = self.completion.is_open()
            || self.completion.is_command(self.editor.text())
            || self.editor.before_cursor().ends_with('\\');
        let Some(question) = self
            .question
            .as_mut()
            .filter(|it| it.is_open() && !is_for_editor)
        else {
            return false;
        };
        match key.code {
            KeyCode::Up | KeyCode::Down
                if question.pointed_at.is_none() && self.editor.press(key) => {}
            KeyCode::Up | KeyCode::Down => {
                question.step(key.code == KeyCode::Down, self.editor.text())
            }
            KeyCode::Enter if key.modifiers.is_empty() => {
                let (decision, is_named) = (
                    question.decision(self.editor.text()),
                    question.named_by(self.editor.text()).is_some(),
                );
                // Otherwise the draft is for later, and stays.
                let is_reason =
                    decision == Decision::Deny && matches!(question.about, About::Request(_));
                let typed = if is_named || is_reason {
                    self.editor.take()
                } else {
                    String::new()
                };
                self.answer(decision, if is_named { String::new() } else { typed });
            }
            _ => return false,
        }
        true
    }

    /// Esc and Ctrl-C each take back the innermost thing; only Ctrl-C goes on to the draft and the
    /// chat.
    fn back_out(&mut self, is_control_c: bool) {
        let was_warned = self.hint.take() == Some(LEAVE_HINT);
        if is_control_c && !self.editor.text().is_empty() {
            self.edit(|chat| chat.editor.discard());
        } else if self.completion.is_open() {
            self.completion.close();
        } else if let Some(&About::Undo(direction, _)) =
            self.question.as_ref().map(|question| &question.about)
        {
            self.question = None;
            self.decline_revert(direction);
        } else if is_control_c && (was_warned || self.leave_by.is_some()) {
            self.leave();
        } else {
            if self.transcript.is_busy() && !self.is_offline || self.outbox.is_sending() {
                self.interrupt();
            }
            self.hint = is_control_c.then_some(LEAVE_HINT);
        }
    }

    fn edit(&mut self, change: impl FnOnce(&mut Self)) {
        self.hint = None;
        change(self);
        self.question
            .iter_mut()
            .for_each(|question| question.pointed_at = None);
        // Or Up would move through the menu of a recalled command instead of the history.
        let typed = if self.history.is_showing(self.editor.text()) {
            ""
        } else {
            self.editor.before_cursor()
        };
        self.completion
            .follow(typed)
            .into_iter()
            .for_each(|source| self.load_choices(source));
    }

    fn press(&mut self, key: KeyEvent) {
        let has_menu = self.completion.is_open();
        match key.code {
            KeyCode::Up | KeyCode::Down if has_menu => {
                self.completion.step(key.code == KeyCode::Down)
            }
            KeyCode::Tab => _ = self.complete(),
            KeyCode::Enter if key.modifiers.is_empty() && self.completion.takes_enter() => {
                self.complete().then(|| self.submit());
            }
            KeyCode::BackTab => {
                self.options.accept_edits ^= true;
                self.hint = self.transcript.is_busy().then_some("from the next turn on");
            }
            _ if self.editor.press(key) => {}
            KeyCode::Enter => self.submit(),
            KeyCode::Up => self
                .history
                .earlier(self.editor.text())
                .iter()
                .for_each(|it| self.editor.set(it)),
            KeyCode::Down => self
                .history
                .later(self.editor.text())
                .iter()
                .for_each(|it| self.editor.set(it)),
            _ => {}
        }
    }

    /// True if that has made a whole command.
    fn complete(&mut self) -> bool {
        let Some((start, text, is_whole)) = self.completion.chosen() else {
            return false;
        };
        self.editor
            .replace(start..self.editor.before_cursor().len(), &text);
        is_whole
    }

    fn submit(&mut self) {
        let prompt = self.editor.take().trim_end().to_owned();
        if !prompt.is_empty() {
            self.history.add(&prompt);
            if !self.run_own_command(&prompt) {
                self.send(prompt);
            }
        }
    }
}
