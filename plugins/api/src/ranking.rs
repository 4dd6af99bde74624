//! Okapi BM25: its parts, and the whole for a few hundred short texts.

use std::collections::BTreeSet;

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

/// How well each text answers the query; 0 if they share no word.
pub fn scores(query: &str, texts: &[String]) -> Vec<f64> {
    let texts: Vec<Vec<_>> = texts.iter().map(|text| words(text).collect()).collect();
    let count = texts.len() as f64;
    let mean_length = texts.iter().map(Vec::len).sum::<usize>() as f64 / count;
    let (asked, known) = (
        BTreeSet::from_iter(words(query)),
        BTreeSet::from_iter(texts.iter().flatten()),
    );
    let mut scores = vec![0.0; texts.len()];
    for word in asked.iter().filter(|word| known.contains(word)) {
        let holders = texts.iter().filter(|text| text.contains(word)).count() as f64;
        for (score, text) in scores.iter_mut().zip(&texts) {
            let uses = text.iter().filter(|it| *it == word).count() as f64;
            *score += rarity(holders, count) * saturated(uses, text.len() as f64 / mean_length);
        }
    }
    scores
}

/// What a word is worth that `holders` of `count` texts have.
pub fn rarity(holders: f64, count: f64) -> f64 {
    ((count - holders + 0.5) / (holders + 0.5)).ln_1p()
}

/// What `uses` of a word count for in a text of `length` times the mean.
pub fn saturated(uses: f64, length: f64) -> f64 {
    uses * (SATURATION + 1.0) / (uses + SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length))
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|it: char| !it.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| stem(&word.to_lowercase()).into())
}

/// The same for `change`, `changes`, `changed` and `changing`.
pub fn stem(word: &str) -> &str {
    let stems = ["ies", "ing", "ed", "es", "s", "e", "y"]
        .into_iter()
        .filter_map(|it| word.strip_suffix(it));
    let stem = stems
        .into_iter()
        .find(|stem| stem.len() >= 3)
        .unwrap_or(word);
    let is_doubled = matches!(stem.as_bytes(), [_, _, .., one, other] if one == other && one.is_ascii_alphabetic());
    &stem[..stem.len() - usize::from(is_doubled)]
}

#[cfg(test)]
mod tests {
    #[test]
    fn rare_words_and_short_texts_count_for_more() {
        let texts = [
            "Ledger uses_sqlite",
            "api uses rest",
            "web uses a great many things",
            "cli is small",
        ];
        let scores = super::scores("what uses the ledger?", &texts.map(String::from));
        assert!(
            scores.is_sorted_by(|a, b| a > b) && scores[3] == 0.0,
            "{scores:?}"
        );
    }
}
