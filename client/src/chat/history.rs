//! Earlier prompts, from all chats of this home. Each is a JSON string on a line of its own.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use wstack_protocol::Home;

const KEPT_PROMPTS: usize = 500;
const MAX_PROMPT_BYTES: usize = 8 << 10;

/// The prompts that Up and Down go through, oldest first.
pub struct History {
    file: PathBuf,
    prompts: Vec<String>,
    recalled: Option<Recalled>,
}

/// The earlier prompt that was last put in the editor.
struct Recalled {
    index: usize,
    /// The draft that it displaced. Only prompts that start with this are recalled.
    draft: String,
}

impl History {
    /// Reads the home's history, and shortens the file if it has grown to twice what is kept.
    pub fn open(home: &Home) -> Self {
        let file = home.chat_history();
        let stored = std::fs::read(&file).unwrap_or_default();
        let lines = stored.split(|byte| *byte == b'\n');
        let mut prompts: Vec<String> = lines.flat_map(serde_json::from_slice).collect();
        let is_overgrown = prompts.len() > 2 * KEPT_PROMPTS;
        prompts.drain(..prompts.len().saturating_sub(KEPT_PROMPTS));
        let history = Self {
            file,
            prompts,
            recalled: None,
        };
        if is_overgrown && std::fs::remove_file(&history.file).is_ok() {
            for prompt in &history.prompts {
                history.store(prompt);
            }
        }
        history
    }

    /// Adds a prompt for this chat only.
    pub fn add(&mut self, prompt: &str) {
        self.recalled = None;
        self.prompts.retain(|earlier| earlier != prompt);
        self.prompts.push(prompt.into());
    }

    /// Stores a prompt for later chats. It must be as the journal has it, which is without secrets.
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

    /// Returns the prompt before the one shown, among those that start with what had been typed.
    pub fn earlier(&mut self, shown: &str) -> Option<String> {
        if !self.is_showing(shown) {
            self.recalled = None;
        }
        let (end, draft) = match &self.recalled {
            Some(recalled) => (recalled.index, recalled.draft.clone()),
            None => (self.prompts.len(), shown.to_owned()),
        };
        let index = (0..end).rfind(|index| self.fits(*index, &draft, shown))?;
        Some(self.recall(index, draft))
    }

    /// Returns the prompt after the one shown. After the last one comes the draft.
    pub fn later(&mut self, shown: &str) -> Option<String> {
        let is_showing = self.is_showing(shown);
        let Recalled { index, draft } = self.recalled.take().filter(|_| is_showing)?;
        match (index + 1..self.prompts.len()).find(|index| self.fits(*index, &draft, shown)) {
            Some(index) => Some(self.recall(index, draft)),
            None => Some(draft),
        }
    }

    /// Returns whether the text is a recalled prompt that has not been edited.
    pub fn is_showing(&self, text: &str) -> bool {
        let recalled = self.recalled.as_ref();
        recalled.is_some_and(|recalled| self.prompts[recalled.index] == text)
    }

    fn fits(&self, index: usize, draft: &str, shown: &str) -> bool {
        let prompt = &self.prompts[index];
        prompt.starts_with(draft) && prompt != shown
    }

    fn recall(&mut self, index: usize, draft: String) -> String {
        self.recalled = Some(Recalled { index, draft });
        self.prompts[index].clone()
    }
}
