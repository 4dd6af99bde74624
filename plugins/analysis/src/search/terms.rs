//! The words of code: `retryWithBackoff` and `retry_with_backoff` have the same three.

use super::bm25;

const FILLERS: &str = "a an and are as at be by do does for from how i in is it of on or that the this to we what when where which with";
const MAX_TERMS: usize = 32;

pub struct Query {
    pub(super) terms: Vec<Term>,
}

pub(super) struct Term {
    pub id: u32,
    /// A whole name of several words, which counts beside them.
    pub is_compound: bool,
}

impl Query {
    /// `None` if no word is left that is `shortest` bytes long.
    pub fn new(text: &str, shortest: usize) -> Option<Self> {
        let mut all = Vec::new();
        each_term(text, |word, id, is_compound| {
            if word.len() >= shortest
                && !all.iter().any(|(_, it): &(_, Term)| it.id == id)
                && all.len() < MAX_TERMS
            {
                all.push((
                    FILLERS.split(' ').any(|it| word.eq_ignore_ascii_case(it)),
                    Term { id, is_compound },
                ));
            }
        });
        let has_substance = all.iter().any(|(is_filler, _)| !is_filler);
        let terms: Vec<_> = all
            .into_iter()
            .filter(|(is_filler, _)| !(has_substance && *is_filler))
            .map(|it| it.1)
            .collect();
        (!terms.is_empty()).then_some(Self { terms })
    }

    /// How many of its terms a text has.
    pub fn overlap(&self, text: &str) -> u32 {
        let mut found = 0_u32;
        each_term(text, |_, id, _| {
            found |= self
                .terms
                .iter()
                .position(|it| it.id == id)
                .map_or(0, |at| 1 << at)
        });
        found.count_ones()
    }
}

/// Shows each word with its id, and after the words of a name, that name.
pub(super) fn each_term(text: &str, mut take: impl FnMut(&str, u32, bool)) {
    let mut lower = String::new();
    let mut id_of = |word: &str| {
        lower.clear();
        lower.extend(
            word.chars()
                .filter(|it| *it != '_')
                .flat_map(char::to_lowercase),
        );
        // FNV-1a. Two words with one id would only give a stray hit.
        bm25::stem(&lower)
            .bytes()
            .fold(0x811c_9dc5_u32, |hash, byte| {
                (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
            })
    };
    for name in text
        .split(|it: char| !it.is_alphanumeric() && it != '_')
        .filter(|it| !it.is_empty())
    {
        let count = words(name)
            .inspect(|word| take(word, id_of(word), false))
            .fold(0, |count, _| count + 1);
        if count > 1 {
            take(name, id_of(name), true);
        }
    }
}

/// `HTTPServer_v2` gives `HTTP`, `Server` and `v2`. In scripts without spaces, each character is a
/// word.
pub fn words(name: &str) -> impl Iterator<Item = &str> {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|it: char| !it.is_alphanumeric());
        let mut letters = rest.char_indices().peekable();
        let (_, mut last) = letters.next()?;
        let mut end = rest.len();
        while let Some((at, letter)) = letters.next() {
            let starts_word = letter.is_uppercase()
                && (!last.is_uppercase() || letters.peek().is_some_and(|it| it.1.is_lowercase()));
            let is_ideograph = |it: char| ('\u{2e80}'..'\u{a000}').contains(&it);
            if starts_word
                || !letter.is_alphanumeric()
                || is_ideograph(letter)
                || is_ideograph(last)
            {
                end = at;
                break;
            }
            last = letter;
        }
        let word;
        (word, rest) = rest.split_at(end);
        Some(word)
    })
}
