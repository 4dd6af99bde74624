//! Earlier prompts, from all chats of this home. Each is a JSON string on a line of its own.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use wstack_protocol::Home;

const KEPT_PROMPTS: usize = 500;
const MAX_PROMPT_BYTES: usize = 8 << 10;

pub struct History {
    file: PathBuf,
    prompts: Vec<String>,
    /// Which prompt is in the editor, and the draft that it has displaced.
    recalled: Option<(usize, String)>,
}

impl History {
    pub fn open(home: &Home) -> Self {
        let file = home.chat_history();
        let stored = std::fs::read(&file).unwrap_or_default();
        let mut prompts: Vec<String> = stored
            .split(|it| *it == b'\n')
            .flat_map(serde_json::from_slice)
            .collect();
        let is_overgrown = prompts.len() > 2 * KEPT_PROMPTS;
        prompts.drain(..prompts.len().saturating_sub(KEPT_PROMPTS));
        let history = Self {
            file,
            prompts,
            recalled: None,
        };
        if is_overgrown && std::fs::remove_file(&history.file).is_ok() {
            history
                .prompts
                .iter()
                .for_each(|prompt| history.store(prompt));
        }
        history
    }

    /// For this chat only.
    pub fn add(&mut self, prompt: &str) {
        self.recalled = None;
        self.prompts.retain(|earlier| earlier != prompt);
        self.prompts.push(prompt.into());
    }

    /// For later chats. Give it the prompt as the journal has it, which is without secrets.
    pub fn store(&self, prompt: &str) {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        if prompt.len() <= MAX_PROMPT_BYTES
            && let Ok(mut file) = options.create(true).append(true).open(&self.file)
        {
            _ = file.write_all(format!("{}\n", serde_json::json!(prompt)).as_bytes());
        }
    }

    /// The prompt before the one shown, among those that start with what had been typed.
    pub fn earlier(&mut self, shown: &str) -> Option<String> {
        self.recalled.take_if(|(at, _)| self.prompts[*at] != shown);
        let (from, draft) = self
            .recalled
            .clone()
            .unwrap_or((self.prompts.len(), shown.into()));
        let at = self.prompts[..from]
            .iter()
            .rposition(|it| it.starts_with(&draft) && it != shown)?;
        self.recalled = Some((at, draft));
        Some(self.prompts[at].clone())
    }

    /// After the last one comes the draft.
    pub fn later(&mut self, shown: &str) -> Option<String> {
        let (from, draft) = self
            .recalled
            .take()
            .filter(|(at, _)| self.prompts[*at] == shown)?;
        let fits = |at: &usize| self.prompts[*at].starts_with(&draft) && self.prompts[*at] != shown;
        let Some(at) = (from + 1..self.prompts.len()).find(fits) else {
            return Some(draft);
        };
        self.recalled = Some((at, draft));
        Some(self.prompts[at].clone())
    }

    pub fn is_showing(&self, text: &str) -> bool {
        self.recalled
            .as_ref()
            .is_some_and(|(at, _)| self.prompts[*at] == text)
    }
}
