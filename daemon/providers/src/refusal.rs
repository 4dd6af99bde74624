//! What a provider's refusal means: whether to try again, and what the person can do.

use std::time::Duration;

use serde_json::Value;
use wstack_api::Error;
use wstack_api::protocol::text::headline;

use crate::overflow::{self, Excess};
use crate::wire::{items, text};

pub(crate) struct Refusal<'a> {
    pub provider: &'a str,
    pub place: &'a str,
    pub key: Option<&'a str>,
    pub key_advice: &'a str,
}

impl Refusal<'_> {
    pub fn explain(&self, status: u16, body: &Value) -> Error {
        // Google may wrap it in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let said = self.words(error);
        let message = format!(
            "{} answered {status}: {}",
            self.provider,
            headline(&said, 500)
        );
        // Only the start, because a validation error may go on to quote the conversation.
        let start: String = said.chars().take(1000).collect();
        let clues = format!(
            "{start} {} {} n_ctx: {}",
            error["code"], error["type"], error["n_ctx"]
        )
        .to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| clues.contains(word));
        let details = items(&error["details"]);
        let mut quotas = details
            .iter()
            .flat_map(|detail| items(&detail["violations"]));

        let error = match (status, overflow::excess(status, &clues)) {
            (_, Some(Excess::Input { window })) => Error::overflow(message, window),
            (_, Some(Excess::Output)) => {
                Error::failed(message).hint("set a lower `modelRuntime.maxOutputTokens`")
            }
            (401 | 403, _) => Error::failed(message).hint(self.key_advice),
            (400, _) if mentions(&["api key"]) => Error::failed(message).hint(self.key_advice),
            (407, _) => Error::failed(message)
                .hint("check the login in the proxy's variable, such as HTTP_PROXY"),
            _ if status == 402 || mentions(NO_CREDIT) => {
                Error::failed(message).hint("add credit to the account, or use another `--model`")
            }
            (429, _) if quotas.any(|quota| text(&quota["quotaId"]).contains("PerDay")) => {
                Error::limit(message).hint(
                    "the day's quota is used up; continue tomorrow, or with another `--model`",
                )
            }
            // No wait makes room for a request that is larger than a whole minute's allowance.
            (413 | 429, _) if status == 413 || mentions(&["request too large"]) => {
                Error::limit(message)
                    .hint("raise the account's rate limit, or use another `--model`")
            }
            (408 | 409 | 429 | 500.., _) => {
                Error::unavailable(message).retry_after(retry_delay(details))
            }
            // Groq's word for a call that the model got wrong.
            _ if mentions(&["tool_use_failed"]) => Error::unavailable(message),
            (200..=399 | 404 | 405, _) => Error::failed(message).hint(format!(
                "check the model's name, and the base URL {}",
                self.place
            )),
            _ => Error::failed(message),
        };
        error.with_status(status)
    }

    fn words(&self, error: &Value) -> String {
        let mut said = error["message"]
            .as_str()
            .or(error.as_str())
            .map_or_else(|| error.to_string(), String::from);
        // OpenRouter keeps the cause here.
        said.extend(
            error["metadata"]["raw"]
                .as_str()
                .into_iter()
                .flat_map(|cause| [": ", cause]),
        );
        self.key
            .iter()
            .filter(|key| key.len() > 7)
            .fold(said, |said, key| said.replace(key, "[key]"))
    }
}

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "exceeded_current_quota",
    "credit balance is too low",
];

/// The status that an error within a stream would have had as a response.
pub(crate) fn status_within(error: &Value) -> u16 {
    let stated = ["code", "status_code"]
        .iter()
        .find_map(|key| error[key].as_u64().filter(|it| (400..600).contains(it)));
    let kind = [text(&error["code"]), text(&error["type"])].join(" ");
    let is = |words: &[&str]| words.iter().any(|word| kind.contains(word));
    match stated {
        Some(status) => status as u16,
        None if is(&["rate_limit", "insufficient_quota"]) => 429,
        None if is(&["invalid_api_key"]) => 401,
        None if is(&["overloaded", "slow_down"]) => 503,
        None if is(&["invalid_", "context_length", "_policy", "_mismatch"]) => 400,
        None => 500,
    }
}

/// Google's `RetryInfo`, such as `"23.5s"`.
fn retry_delay(details: &[Value]) -> Option<Duration> {
    let delay = details
        .iter()
        .find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?)
        .ok()
        .filter(|wait| !wait.is_zero())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use wstack_api::ErrorKind;

    use super::*;

    fn explain(status: u16, error: Value) -> Error {
        let refusal = Refusal {
            provider: "p",
            place: "here",
            key: None,
            key_advice: "check the key",
        };
        refusal.explain(status, &json!({ "error": error }))
    }

    #[test]
    fn an_overflow_has_its_window_and_no_hint() {
        for (window, said) in [
            (
                Some(200_000),
                "prompt is too long: 213462 tokens > 200000 maximum",
            ),
            (
                Some(200_000),
                "input length and `max_tokens` exceed context limit: 188240 + 32000 > 200000",
            ),
            (
                Some(128_000),
                "This model's maximum context length is 128000 tokens. However, your messages resulted in 130001 tokens.",
            ),
            (
                Some(272_000),
                "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000 tokens.",
            ),
            (None, "Your input exceeds the context window of this model."),
            (
                Some(1_048_576),
                "The input token count (1196265) exceeds the maximum number of tokens allowed (1048576).",
            ),
            (
                Some(4096),
                "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
            ),
            (
                Some(8192),
                "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
            ),
            (
                Some(8192),
                "'max_tokens' is too large: 2048. This model's maximum context length is 8192 tokens and your request has 7000 input tokens",
            ),
            (
                Some(65_536),
                "This model's maximum context length is 65536 tokens. However, you requested 70000 tokens (62000 in the messages, 8000 in the completion).",
            ),
            (
                Some(8192),
                "This model's maximum context length is 8192 tokens. However, you requested 15000 tokens (9000 in the messages, 6000 in the completion).",
            ),
            (
                Some(131_072),
                "This endpoint's maximum context length is 131,072 tokens. However, you requested about 140000 tokens (140000 of text input).",
            ),
            (
                Some(131_072),
                "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
            ),
            (
                Some(32_768),
                "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            ),
            (
                Some(262_144),
                "Your request exceeded model token limit: 262144",
            ),
            (
                None,
                "Please reduce the length of the messages or completion.",
            ),
        ] {
            let error = explain(400, json!({ "message": said }));
            assert_eq!(
                (error.kind, error.window_tokens, error.status, error.hint),
                (ErrorKind::Overflow, window, Some(400), None),
                "{said}"
            );
        }
        let llama =
            json!({ "message": "the request exceeds the available context size", "n_ctx": 8192 });
        assert_eq!(explain(500, llama).window_tokens, Some(8192));
        let relayed = json!({ "message": "Provider returned error", "metadata": { "raw": "prompt is too long" } });
        assert_eq!(explain(400, relayed).kind, ErrorKind::Overflow);
        assert_eq!(
            explain(413, json!("Request Entity Too Large")).kind,
            ErrorKind::Overflow
        );
    }

    #[test]
    fn what_a_shorter_conversation_would_not_cure_is_no_overflow() {
        let lower = "maxOutputTokens";
        for (status, hint, said) in [
            (
                400,
                lower,
                "max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens",
            ),
            (
                400,
                lower,
                "max_tokens is too large: 50000. This model supports at most 16384 completion tokens",
            ),
            (
                400,
                lower,
                "'max_tokens' or 'max_completion_tokens' is too large: 8192. This model's maximum context length is 4096 tokens and your request has 37 input tokens",
            ),
            (
                400,
                lower,
                "This endpoint's maximum context length is 32768 tokens. However, you requested about 33000 tokens (1000 of text input, 32000 in the output).",
            ),
            (
                400,
                lower,
                "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the `context_window` for this model",
            ),
            (
                413,
                "rate limit",
                "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000",
            ),
            (
                429,
                "rate limit",
                "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 40000.",
            ),
            (
                429,
                "",
                "This request would exceed 30,000 input tokens per minute. Reduce the prompt length",
            ),
            (400, "", "Invalid 'tools[0].name': string too long."),
            (
                400,
                "check the key",
                "API key not valid. Please pass a valid API key.",
            ),
        ] {
            let error = explain(status, json!({ "message": said }));
            assert_ne!(error.kind, ErrorKind::Overflow, "{said}");
            assert!(
                error
                    .hint
                    .map_or(hint.is_empty(), |it| !hint.is_empty() && it.contains(hint)),
                "{said}"
            );
        }
    }

    #[test]
    fn googles_quota_is_waited_for_unless_it_is_the_days() {
        let quota = |id: &str| {
            explain(
                429,
                json!({ "details": [{ "violations": [{ "quotaId": id }] }, { "retryDelay": "41.5s" }] }),
            )
        };
        assert_eq!(
            quota("GenerateRequestsPerMinutePerProject").retry_after_ms,
            Some(41_500)
        );
        assert_eq!(
            quota("GenerateRequestsPerDayPerProject").kind,
            ErrorKind::Limit
        );
    }
}
