//! Reads when a usage limit ends, from the forms in which providers say it beside `Retry-After`.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// The zone at whose midnight Google's daily quotas reset, written out so that it needs no
/// database.
const PACIFIC_TIME: &str = "PST8PDT,M3.2.0,M11.1.0";

/// Anthropic's words for a spending limit, in lower case.
static REGAINS_ACCESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"regain access on ([0-9-]{10}) at ([0-9:]{5}) utc").expect("the pattern is valid")
});
/// OpenAI's and Groq's words for a wait, such as `try again in 1h2m3.5s`.
static TRY_AGAIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"try again in ((?:[0-9.]+(?:h|ms|m|s))+)").expect("the pattern is valid")
});

/// Returns the end of a spending limit that a refusal's words name, if that is still to come.
pub(super) fn of_spending_limit(clues: &str) -> Option<Timestamp> {
    let found = REGAINS_ACCESS.captures(clues)?;
    let reset: Timestamp = format!("{}T{}:00Z", &found[1], &found[2]).parse().ok()?;
    (reset > Timestamp::now()).then_some(reset)
}

/// Returns the end of a rate limit that the body's error object names, in its fields or its words.
pub(super) fn in_body(error: &Value, clues: &str) -> Option<Timestamp> {
    if let Some(second) = error["resets_at"].as_i64() {
        return Timestamp::from_second(second).ok();
    }
    if let Some(seconds) = error["resets_in_seconds"].as_i64() {
        return from_now(SignedDuration::from_secs(seconds));
    }
    from_now(TRY_AGAIN.captures(clues)?[1].parse().ok()?)
}

/// Returns the end of a limit on a Claude plan, which is measured in hours or days.
pub(super) fn of_plan(headers: &HeaderMap) -> Option<Timestamp> {
    if header(headers, "anthropic-ratelimit-unified-status")? != "rejected" {
        return None;
    }
    let second = header(headers, "anthropic-ratelimit-unified-reset")?;
    Timestamp::from_second(second.parse().ok()?).ok()
}

/// Returns when the last allowance that is used up will be full again. The headers also give a
/// time for each allowance that has room, which says nothing of the refusal.
pub(super) fn of_allowances(headers: &HeaderMap) -> Option<Timestamp> {
    let is_used_up = |name: String| header(headers, &name) == Some("0");
    let mut resets: Vec<Timestamp> = Vec::new();
    for unit in ["requests", "tokens", "input-tokens", "output-tokens"] {
        if is_used_up(format!("anthropic-ratelimit-{unit}-remaining"))
            && let Some(time) = header(headers, &format!("anthropic-ratelimit-{unit}-reset"))
        {
            resets.extend(time.parse::<Timestamp>());
        }
        if is_used_up(format!("x-ratelimit-remaining-{unit}"))
            && let Some(wait) = header(headers, &format!("x-ratelimit-reset-{unit}"))
        {
            resets.extend(wait.parse().ok().and_then(from_now));
        }
    }
    resets.into_iter().max()
}

/// Returns when Google's daily quotas next reset after this moment.
pub(super) fn of_daily_quota(now: Timestamp) -> Option<Timestamp> {
    let there = now.to_zoned_datetime(TimeZone::posix(PACIFIC_TIME).ok()?);
    Some(there.tomorrow().ok()?.start_of_day().ok()?.timestamp())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn from_now(wait: SignedDuration) -> Option<Timestamp> {
    Timestamp::now().checked_add(wait).ok()
}
