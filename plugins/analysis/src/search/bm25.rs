//! Okapi BM25, which ranks texts by the words that they share with a query.
//!
//! [`scores`] ranks a few hundred short texts in one call. The search of a project has postings of
//! its own, and puts a score together from the same parts.

use std::collections::BTreeSet;

/// BM25's `k1`: how soon further uses of a word stop counting.
const SATURATION: f64 = 1.2;
/// BM25's `b`: how much a long text is marked down.
const LENGTH_WEIGHT: f64 = 0.75;
const SUFFIXES: [&str; 7] = ["ies", "ing", "ed", "es", "s", "e", "y"];
const SHORTEST_STEM: usize = 3;

/// Returns how well each text answers the query. A text that shares no word with it scores 0.
pub fn scores(query: &str, texts: &[String]) -> Vec<f64> {
    let texts: Vec<Vec<_>> = texts.iter().map(|text| words(text).collect()).collect();
    let count = texts.len() as f64;
    let mean_length = texts.iter().map(Vec::len).sum::<usize>() as f64 / count;
    let asked = BTreeSet::from_iter(words(query));
    let known = BTreeSet::from_iter(texts.iter().flatten());
    let mut scores = vec![0.0; texts.len()];
    for word in asked.iter().filter(|word| known.contains(word)) {
        let holders = texts.iter().filter(|text| text.contains(word)).count() as f64;
        for (score, text) in scores.iter_mut().zip(&texts) {
            let uses = text.iter().filter(|other| *other == word).count() as f64;
            *score += rarity(holders, count) * saturated(uses, text.len() as f64 / mean_length);
        }
    }
    scores
}

/// Returns the inverse document frequency of a word that `holders` of `count` texts have.
pub(super) fn rarity(holders: f64, count: f64) -> f64 {
    ((count - holders + 0.5) / (holders + 0.5)).ln_1p()
}

/// Returns what `uses` of a word count for in a text of `length` times the mean.
pub(super) fn saturated(uses: f64, length: f64) -> f64 {
    uses * (SATURATION + 1.0) / (uses + SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length))
}

/// Returns a word's stem, which is the same for `change`, `changes`, `changed` and `changing`.
pub(super) fn stem(word: &str) -> &str {
    let stem = SUFFIXES
        .iter()
        .filter_map(|suffix| word.strip_suffix(suffix))
        .find(|stem| stem.len() >= SHORTEST_STEM)
        .unwrap_or(word);
    match stem.as_bytes() {
        // This joins `running` and `run`.
        [_, _, .., before, last] if before == last && last.is_ascii_alphabetic() => {
            &stem[..stem.len() - 1]
        }
        _ => stem,
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| stem(&word.to_lowercase()).into())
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
