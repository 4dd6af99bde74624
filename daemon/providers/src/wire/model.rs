//! What a model's name says about it.

/// Returns the major and minor version in a name such as `gpt-5.4-mini`, whose `series` is `gpt-`.
pub(crate) fn version(model: &str, series: &str) -> Option<(u32, u32)> {
    let number = model
        .strip_prefix(series)?
        .split(|letter: char| !letter.is_ascii_digit() && letter != '.')
        .next()?;
    let (major, minor) = number.split_once('.').unwrap_or((number, "0"));
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// Whether one of OpenAI's models reasons, or `None` for a name that is not one of theirs.
pub(crate) fn openai_reasons(model: &str) -> Option<bool> {
    let model = model.strip_prefix("ft:").unwrap_or(model);
    match version(model, "gpt-") {
        Some((major, _)) => Some(major >= 5 && !model.contains("-chat")),
        None if model.starts_with("chatgpt-") => Some(false),
        None => version(model, "o").map(|_| true),
    }
}

/// Whether a model's name says that it has at most four billion parameters.
pub(crate) fn is_small(model: &str) -> bool {
    let model = model.to_lowercase();
    match model.split(['-', '_', ':', '/']).find_map(billions) {
        Some(size) => size <= 4.0,
        None => model.contains("smollm") || model.contains("tinyllama"),
    }
}

/// Reads a size such as `1.5b` or `270m`. A smaller number of millions is the length of a context.
fn billions(word: &str) -> Option<f32> {
    let Some(millions) = word.strip_suffix('m') else {
        return word.strip_suffix('b')?.parse().ok();
    };
    let millions: f32 = millions.parse().ok()?;
    (millions >= 100.0).then_some(millions / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_is_read_from_the_name() {
        for name in [
            "smollm2",
            "qwen2.5-coder:1.5b",
            "Llama-3.2-3B-Instruct",
            "gemma3:270m",
        ] {
            assert!(is_small(name), "{name}");
        }
        for name in [
            "qwen3-30b-a3b",
            "llama3.1:8b",
            "gpt-5.4-mini",
            "qwen2.5-instruct-1m",
            "mixtral-8x7b",
        ] {
            assert!(!is_small(name), "{name}");
        }
    }
}
