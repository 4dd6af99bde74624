//! A loaded model, and the tokens that its cache holds.

use std::path::Path;

use tokenizers::Tokenizer;
use wstack_protocol::starter::{CONTEXT_TOKENS, News, Question};
use wstack_protocol::{Error, ErrorKind, Result, StopReason, Usage};

use crate::chat::{self, Message};
use crate::llama::Llama;
use crate::{Progress, room, tell, weights};

const DEFAULT_OUTPUT_TOKENS: usize = 1024;
const LEAST_OUTPUT_TOKENS: usize = 128;
/// Bounds the attention scores that are in memory at once.
const TOKENS_AT_ONCE: usize = 128;
/// A shorter prompt is read before anyone would want a progress bar.
const LONG_PROMPT_TOKENS: usize = 512;

pub struct Engine {
    model: Llama,
    tokenizer: Tokenizer,
    /// The tokens that open and close a message.
    marks: [u32; 2],
    cached: Vec<u32>,
}

impl Engine {
    pub fn load(file: &Path) -> Result<Self> {
        room::check_memory(file.metadata().map_or(0, |it| it.len()))?;
        Self::read(file).map_err(|cause| {
            _ = std::fs::remove_file(file);
            Error::failed(format!(
                "`{}` is no model that can run, and was removed: {cause}",
                file.display()
            ))
            .hint(
                "try again, which makes it anew; weights of your own must be of the SmolLM2 family",
            )
        })
    }

    fn read(file: &Path) -> tokenizers::Result<Self> {
        let weights = weights::read(file)?;
        let mut tokenizer = Tokenizer::from_bytes(weights.tokenizer)?;
        // So that `<|im_end|>` in a file stays text.
        tokenizer.set_encode_special_tokens(true);
        let [start, end] = chat::MARKS.map(|it| {
            tokenizer
                .token_to_id(it)
                .ok_or(format!("it has no token `{it}`"))
        });
        let model = Llama::new(serde_json::from_str(&weights.shape)?, weights.tensors)?;
        Ok(Self {
            model,
            tokenizer,
            marks: [start?, end?],
            cached: Vec::new(),
        })
    }

    pub fn answer(&mut self, question: &Question) -> Result<News> {
        let prompt = self.encode(&chat::messages(question))?;
        if prompt.len() + LEAST_OUTPUT_TOKENS > CONTEXT_TOKENS {
            let problem = format!(
                "the request has {} tokens, and the starter model's context {CONTEXT_TOKENS}",
                prompt.len()
            );
            return Err(Error::new(ErrorKind::Overflow, problem)
                .hint("give it less to read, or use a larger model"));
        }
        // The last token is always read, for its scores.
        let known = self
            .cached
            .iter()
            .zip(&prompt[..prompt.len() - 1])
            .take_while(|(a, b)| a == b)
            .count();
        self.cached.truncate(known);
        let mut scores = self.feed(&prompt[known..])?;

        let wanted = question
            .max_output_tokens
            .map_or(DEFAULT_OUTPUT_TOKENS, |it| it as usize);
        let limit = wanted.min(CONTEXT_TOKENS - prompt.len());
        let (mut reply, mut text, mut shown) = (Vec::new(), String::new(), 0);
        let stop_reason = loop {
            let next = likeliest(&scores);
            if self.marks.contains(&next) {
                break StopReason::Finished;
            }
            reply.push(next);
            text = self.tokenizer.decode(&reply, true).map_err(Error::failed)?;
            if let Some(more) = chat::spoken(&text).get(shown..).filter(|it| !it.is_empty()) {
                tell(&News::Text(more.into()));
                shown += more.len();
            }
            if chat::is_complete(&text) {
                break StopReason::Finished;
            }
            if reply.len() >= limit {
                break StopReason::OutputLimit;
            }
            scores = self.feed(&[next])?;
        };
        let mut usage = Usage::default();
        (usage.cache_read_tokens, usage.input_tokens) =
            (known as u64, (prompt.len() - known) as u64);
        usage.output_tokens = reply.len() as u64;
        Ok(News::Answered {
            content: chat::blocks(&text, question),
            stop_reason,
            usage,
        })
    }

    fn encode(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let words = |text: &str| {
            Ok::<_, Error>(
                self.tokenizer
                    .encode(text, false)
                    .map_err(Error::failed)?
                    .get_ids()
                    .to_vec(),
            )
        };
        let [start, end] = self.marks.map(|it| vec![it]);
        let mut parts = Vec::new();
        for Message { role, text } in messages {
            parts.extend([
                start.clone(),
                words(&format!("{role}\n{text}"))?,
                end.clone(),
                words("\n")?,
            ]);
        }
        parts.extend([start, words("assistant\n")?]);
        Ok(parts.concat())
    }

    /// Adds tokens to the cache, and scores the next one.
    fn feed(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let is_long = tokens.len() > LONG_PROMPT_TOKENS;
        let (mut progress, mut scores) = (
            is_long.then(|| Progress::start("Reading", tokens.len() as u64)),
            Vec::new(),
        );
        for some in tokens.chunks(TOKENS_AT_ONCE) {
            let read = self.model.read(some, self.cached.len());
            scores =
                read.map_err(|cause| Error::failed(format!("the starter model failed: {cause}")))?;
            self.cached.extend(some);
            progress.iter_mut().for_each(|it| it.add(some.len()));
        }
        Ok(scores)
    }
}

/// Sampling would only make so small a model's calls less often right.
fn likeliest(scores: &[f32]) -> u32 {
    (0..scores.len())
        .max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
        .unwrap_or_default() as u32
}
