//! Tells from a provider's words whether a request was too large, and in which part.

use std::sync::LazyLock;

use regex::Regex;

/// The part of a request that was too large.
pub(super) enum Excess {
    /// The conversation does not fit.
    Input { window: Option<u32> },
    /// The room that was asked for the reply is the trouble; a shorter conversation would hardly
    /// help.
    Output,
}

const RATE_LIMITS: &[&str] = &["per min", "per day", "rate limit", "rate_limit"];
const OUTPUT_OPTIONS: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "max_new_tokens",
];
const OVERFLOWS: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "prompt exceeds max length",
    "context length",
    "context_length",
    "context size",
    "context window",
    "context limit",
    "maximum prompt length",
    "maximum model length",
    "maximum number of tokens allowed",
    "model token limit",
    "input tokens exceed",
    "reduce the length of the messages",
    "`inputs` tokens + `max_new_tokens`",
];

/// Finds the size of the context window.
static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"context limit: \d+ \+ \d+ > #",
        r"(?:context|prompt|model) (?:length|size|window)(?: is| of)?(?: only)? \(?#",
        r"(?:tokens allowed|token limit:|configured limit of|while limit is|must be <=|n_ctx:) \(?#",
        "# maximum",
    ])
});
/// Finds the room that was asked for the reply.
static OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"context limit: \d+ \+ #",
        "is too large: #",
        "# (?:in the completion|for the completion|in the output|output tokens|`max_new_tokens`)",
    ])
});
/// Finds the size of the conversation.
static INPUT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "context limit: #",
        "# (?:in the messages|in your prompt|of text input|input tokens|`inputs` tokens)",
    ])
});

/// Returns the part that was too large, if a refusal is about size. `said` is in lower case.
pub(super) fn excess(status: u16, said: &str) -> Option<Excess> {
    let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
    if matches!(status, 401 | 402 | 429) || mentions(RATE_LIMITS) {
        return None;
    }
    if status != 413 && !mentions(OVERFLOWS) {
        let is_too_high = mentions(&["too large", "maximum", "less than", "range", "at most"]);
        return (status < 500 && mentions(OUTPUT_OPTIONS) && is_too_high).then_some(Excess::Output);
    }
    let window = number(&WINDOW, said);
    if let Some(window) = window
        && number(&OUTPUT, said).is_some_and(|output| output >= window / 2)
        && number(&INPUT, said).is_none_or(|input| input < window)
    {
        return Some(Excess::Output);
    }
    Some(Excess::Input { window })
}

/// Joins patterns in each of which `#` stands for the number to find.
fn any_of(patterns: &[&str]) -> Regex {
    let pattern = patterns.join("|").replace('#', r"(\d+(?:,\d{3})*)");
    Regex::new(&pattern).expect("the patterns are valid")
}

fn number(pattern: &Regex, said: &str) -> Option<u32> {
    let digits = pattern.captures(said)?.iter().skip(1).flatten().next()?;
    let number = digits.as_str().replace(',', "").parse().ok()?;
    (number > 0).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_always_a_number_that_the_provider_gave() {
        let samples = [
            "prompt is too long: 210,000 tokens > 200,000 maximum",
            "maximum context length is 8192 tokens (9000 in the messages, 100 in the completion)",
        ];
        crate::mutation::each_mutant(&samples, |said| {
            if let Some(Excess::Input {
                window: Some(window),
            }) = excess(400, said)
            {
                assert!(window > 0 && said.replace(',', "").contains(&window.to_string()));
            }
        });
    }
}
