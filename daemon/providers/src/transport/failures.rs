//! Turns what went wrong with a request into an error that says whether to try again, and what the
//! person can do.

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use wstack_api::protocol::text::headline;
use wstack_api::{Error, ErrorKind};

use crate::json::{items, text};
use crate::transport::overflow::{self, Excess};
use crate::transport::resets;
use crate::transport::response::root_cause;

/// The words with which providers say that an account has no credit left.
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "exceeded_current_quota",
    "credit balance is too low",
];

/// Makes the errors of one provider.
pub(crate) struct Failures {
    pub(super) provider: String,
    /// The base URL without its login and query, which may be secret.
    pub(super) address: String,
    /// The API key, which is removed from what the provider says.
    pub(super) key: Option<String>,
    /// The hint for a request that is refused over its key.
    pub(super) key_advice: String,
    /// The variable that names the proxy, if requests go through one.
    pub(super) proxy_variable: Option<String>,
}

impl Failures {
    /// Returns the error for a reply whose stream ended too early.
    pub fn cut_off(&self) -> Error {
        Error::unavailable(format!(
            "{} closed the connection in the middle of its reply",
            self.provider
        ))
    }

    /// Returns the error for a stream that cannot be parsed.
    pub fn unreadable(&self, cause: impl Display) -> Error {
        let provider = &self.provider;
        Error::unavailable(format!("{provider} sent something unreadable: {cause}"))
    }

    /// Returns the error for a server that has sent nothing for `time`.
    pub(super) fn silent(&self, time: Duration) -> Error {
        Error::unavailable(format!("{} sent nothing for {time:?}", self.provider))
            .hint("if the model is only slow, raise `modelRuntime.idleTimeoutMs`")
    }

    /// Returns the error for a request that got no response.
    pub(super) fn unreachable(&self, cause: &reqwest::Error) -> Error {
        let cause = root_cause(cause);
        let message = format!(
            "cannot reach {} at {}: {cause}",
            self.provider, self.address
        );
        if cause.contains("certificate") {
            return Error::failed(message).hint(
                "name a file that holds the issuer in SSL_CERT_FILE, or add it to the system's \
                 certificates and run `wstack daemon restart`",
            );
        }
        match &self.proxy_variable {
            Some(name) if cause.contains("proxy auth") => Error::failed(message)
                .hint(format!("check the login in {name}"))
                .with_status(407),
            Some(name) => Error::unavailable(message).hint(format!(
                "check the address, the proxy in {name}, and NO_PROXY"
            )),
            None => Error::unavailable(message)
                .hint("check the address and the network, and that a local server is running"),
        }
    }

    /// Returns the error for a refusal, whether that came as a response or within a stream.
    pub fn refused(&self, status: u16, body: &Value) -> Error {
        // Google may wrap the body in a list.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let reason = self.reason(error);
        let summary = headline(&reason, 500);
        let message = format!("{} answered {status}: {summary}", self.provider);
        let clues = clues(&reason, error);
        let mut refusal = match overflow::excess(status, &clues) {
            Some(Excess::Input { window }) => Error::overflow(message, window),
            Some(Excess::Output) => {
                Error::failed(message).hint("set a lower `modelRuntime.maxOutputTokens`")
            }
            None => self.classify(status, message, &clues, items(&error["details"])),
        };
        refusal.resets_at = resets::of_spending_limit(&clues);
        if status == 429 && refusal.resets_at.is_none() {
            refusal.resets_at = reset_time(&refusal, error, &clues);
        }
        refusal.with_status(status)
    }

    /// Gives a kind and a hint to a refusal that is no overflow.
    fn classify(&self, status: u16, message: String, clues: &str, details: &[Value]) -> Error {
        let lacks_credit = NO_CREDIT.iter().any(|words| clues.contains(words));
        match status {
            401 | 403 => Error::failed(message).hint(&self.key_advice),
            400 if clues.contains("api key") => Error::failed(message).hint(&self.key_advice),
            407 => Error::failed(message)
                .hint("check the login in the proxy's variable, such as HTTP_PROXY"),
            _ if status == 402 || lacks_credit => {
                Error::failed(message).hint("add credit to the account, or use another `--model`")
            }
            429 if names_daily_quota(details) => Error::limit(message)
                .hint("the day's quota is used up; continue tomorrow, or with another `--model`"),
            // No wait makes room for a request that is larger than a whole minute's allowance.
            413 | 429 if status == 413 || clues.contains("request too large") => {
                Error::limit(message)
                    .hint("raise the account's rate limit, or use another `--model`")
            }
            408 | 409 | 429 | 500.. => {
                Error::unavailable(message).retry_after(retry_delay(details))
            }
            // This is Groq's code for a call that the model got wrong.
            _ if clues.contains("tool_use_failed") => Error::unavailable(message),
            200..=399 | 404 | 405 => Error::failed(message).hint(format!(
                "check the model's name, and the base URL {}",
                self.address
            )),
            _ => Error::failed(message),
        }
    }

    /// Returns the provider's own words for an error, without the key.
    fn reason(&self, error: &Value) -> String {
        let mut reason = match error["message"].as_str().or(error.as_str()) {
            Some(message) => message.to_owned(),
            None => error.to_string(),
        };
        // OpenRouter keeps the cause here.
        if let Some(cause) = error["metadata"]["raw"].as_str() {
            reason.extend([": ", cause]);
        }
        match &self.key {
            Some(key) if key.len() > 7 => reason.replace(key, "[key]"),
            _ => reason,
        }
    }
}

/// Returns the text, in lower case, from which a refusal is classified. It has only the start of
/// the reason, because a validation error may go on to quote the conversation.
fn clues(reason: &str, error: &Value) -> String {
    let start: String = reason.chars().take(1000).collect();
    let clues = format!(
        "{start} {} {} n_ctx: {}",
        error["code"], error["type"], error["n_ctx"]
    );
    clues.to_lowercase()
}

/// Returns when the limit behind a refusal with status 429 ends, if waiting is of any use.
fn reset_time(refusal: &Error, error: &Value, clues: &str) -> Option<Timestamp> {
    if refusal.kind == ErrorKind::Unavailable {
        return resets::in_body(error, clues);
    }
    // Google gives a model that the account's tier lacks a daily quota of 0.
    if names_daily_quota(items(&error["details"])) && !clues.contains("limit: 0") {
        return resets::of_daily_quota(Timestamp::now());
    }
    None
}

/// Whether Google's `QuotaFailure` names a quota for a whole day.
fn names_daily_quota(details: &[Value]) -> bool {
    details
        .iter()
        .flat_map(|detail| items(&detail["violations"]))
        .any(|quota| text(&quota["quotaId"]).contains("PerDay"))
}

/// Returns the wait in Google's `RetryInfo`, which is written as in `"23.5s"`.
fn retry_delay(details: &[Value]) -> Option<Duration> {
    let delay = details
        .iter()
        .find_map(|detail| detail["retryDelay"].as_str())?;
    let seconds = delay.strip_suffix('s')?.parse().ok()?;
    let wait = Duration::try_from_secs_f64(seconds).ok()?;
    (!wait.is_zero()).then_some(wait)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn explain(status: u16, error: Value) -> Error {
        let failures = Failures {
            provider: "p".into(),
            address: "here".into(),
            key: None,
            key_advice: "check the key".into(),
            proxy_variable: None,
        };
        failures.refused(status, &json!({ "error": error }))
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
                error.hint.map_or(hint.is_empty(), |given| !hint.is_empty()
                    && given.contains(hint)),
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
