//! What the expression of a `find` command selects, and what it does with each file.

use super::{Command, Word, WordKind};

/// The actions of `find` that start a command, which ends at `;` or `+`.
pub(super) const STARTING: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];

/// A command, read as a call of `find`.
pub(super) struct Find<'a>(pub &'a Command);

impl Find<'_> {
    /// Returns the positions of these texts among the command's words.
    pub fn positions_of(&self, texts: &[&str]) -> Vec<usize> {
        (0..self.0.words.len())
            .filter(|position| texts.contains(&&*self.0.words[*position].text))
            .collect()
    }

    /// Whether an action only gets the files for which an earlier `-exec … ;` has succeeded.
    pub fn has_test_before(&self, action: usize) -> bool {
        self.0.words[..action].iter().any(|word| word.text == ";")
    }

    /// Returns a `find` that does nothing but print the files which reach the action at this
    /// position.
    pub fn printing_at(&self, action: usize) -> Command {
        let mut words = Vec::new();
        let mut given = self.0.words.iter().enumerate();
        while let Some((position, word)) = given.next() {
            match word.text.as_str() {
                "-delete" | "-print" | "-print0" | "-ls" => {}
                "-printf" => _ = given.next(),
                text if STARTING.contains(&text) => {
                    given.find(|(_, end)| end.text == ";" || end.text == "+");
                }
                _ => {
                    words.push(word.clone());
                    continue;
                }
            }
            words.push(Word::literal(if position == action {
                "-print0"
            } else {
                "-true"
            }));
        }
        Command {
            words,
            directory: self.0.directory.clone(),
            scope: self.0.scope,
            ..Command::default()
        }
    }

    /// Returns globs for what `find DIR -name NAME` finds in its first three levels. There are none
    /// for any other command or search: a test that is not understood might leave out the very file
    /// that matters.
    pub fn shallow_finds(&self) -> Vec<Word> {
        let texts: Vec<_> = self
            .0
            .arguments()
            .iter()
            .map_while(|word| {
                Some(word.text.as_str()).filter(|_| word.kind != WordKind::Unresolved)
            })
            .collect();
        let (start, name, rest) = match texts[..] {
            _ if self.0.program() != Some("find") => return Vec::new(),
            [start, "-type", _, "-name", name, ref rest @ ..]
            | [start, "-name", name, "-type", _, ref rest @ ..] => (start, name, rest),
            [start, "-name", name, ref rest @ ..] => (start, name, rest),
            _ => return Vec::new(),
        };
        let only_acts = rest
            .first()
            .is_none_or(|next| ["-delete", "-exec", "-print", "-print0"].contains(next));
        let stays_below = !start.starts_with('/') && !start.contains("..");
        let levels = ["", "*/", "*/*/"]
            .into_iter()
            .filter(|_| only_acts && stays_below);
        let globs = levels.map(|level| Word::new(format!("{start}/{level}{name}"), WordKind::Glob));
        globs
            .map(|glob| Word {
                is_guess: true,
                ..glob
            })
            .collect()
    }
}
