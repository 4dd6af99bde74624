//! Matches without regard to line endings, and changes only the bytes that differ.

/// A file's text, which is searched with `\n` for every line ending and changed with its own.
pub struct Document<'a> {
    original: &'a str,
    /// The text with `\n` for each `\r\n`, as a model writes it.
    plain: String,
    /// Where in `plain` each of those stands.
    shortened: Vec<usize>,
    /// Where in `plain` every line ends. Only a file that has a `\r\n` needs them.
    line_ends: Vec<usize>,
}

impl<'a> Document<'a> {
    /// Indexes the line endings of a text.
    pub fn new(original: &'a str) -> Self {
        let shortened: Vec<_> = original
            .match_indices("\r\n")
            .enumerate()
            .map(|(earlier, (at, _))| at - earlier)
            .collect();
        let plain = original.replace("\r\n", "\n");
        let mut line_ends = Vec::new();
        if !shortened.is_empty() {
            line_ends.extend(plain.match_indices('\n').map(|(at, _)| at));
        }
        Self {
            original,
            plain,
            shortened,
            line_ends,
        }
    }

    /// Returns the text with `\n` for each `\r\n`.
    pub fn plain(&self) -> &str {
        &self.plain
    }

    /// Returns the places where `old` starts. A lone match that overlaps another, as `aa` does in
    /// `aaa`, counts as two.
    pub fn find(&self, old: &str) -> Vec<usize> {
        let mut places: Vec<_> = self
            .plain
            .match_indices(old)
            .filter(|_| !old.is_empty())
            .map(|(at, _)| at)
            .collect();
        if let [only] = places[..] {
            let next = self.plain.ceil_char_boundary(only + 1);
            places.extend(self.plain[next..].find(old).map(|at| next + at));
        }
        places
    }

    /// Returns the number of the line that holds a place, counting from 1.
    pub fn line_of(&self, place: usize) -> usize {
        self.plain[..place].matches('\n').count() + 1
    }

    /// Returns the original text with `new` for `old` at each of the places.
    pub fn replace(&self, places: &[usize], old: &str, new: &str) -> String {
        let kept_start = common_length(old.chars(), new.chars());
        let kept_end = common_length(
            old[kept_start..].chars().rev(),
            new[kept_start..].chars().rev(),
        );
        let inserted = &new[kept_start..new.len() - kept_end];

        let mut result = String::with_capacity(self.original.len());
        let mut copied_to = 0;
        let mut matched_to = 0;
        for &place in places {
            if place < matched_to {
                continue;
            }
            matched_to = place + old.len();
            result += &self.original[copied_to..self.in_original(place + kept_start)];
            if inserted.contains('\n') && self.is_on_crlf_line(place + kept_start) {
                result += &inserted.replace('\n', "\r\n");
            } else {
                result += inserted;
            }
            copied_to = self.in_original(matched_to - kept_end);
        }
        result + &self.original[copied_to..]
    }

    fn in_original(&self, place: usize) -> usize {
        place + self.shortened.partition_point(|at| *at < place)
    }

    /// Returns whether the line at a place ends in `\r\n`. A last line without an ending goes by
    /// the line before it.
    fn is_on_crlf_line(&self, place: usize) -> bool {
        let line = self.line_ends.partition_point(|end| *end < place);
        let ending = self.line_ends.get(line).or(self.line_ends.last());
        ending.is_some_and(|at| self.shortened.binary_search(at).is_ok())
    }
}

fn common_length(left: impl Iterator<Item = char>, right: impl Iterator<Item = char>) -> usize {
    left.zip(right)
        .take_while(|(left, right)| left == right)
        .map(|(same, _)| same.len_utf8())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::Document;

    #[test]
    fn only_the_bytes_of_a_match_change() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut text = |pieces: &[&str], most| -> String {
            (0..random.usize(..most))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect()
        };
        let in_file = ["a", "b", "é", "日", " ", "\t", "\n", "\r\n", "\rc"];
        for round in 0..crate::mutation::rounds(1000) {
            let matched = format!("<{}>", text(&in_file, 6));
            let old = matched.replace("\r\n", "\n");
            let new = text(&["<", ">", "a", "é", "è", "\n"], 8);
            let around: Vec<_> = (0..2 + round % 3).map(|_| text(&in_file, 12)).collect();
            let original = around.join(&matched);

            let document = Document::new(&original);
            let result = document.replace(&document.find(&old), &old, &new);

            let replacement = regex::escape(&new).replace('\n', "\r?\n");
            let kept: Vec<_> = around.iter().map(|part| regex::escape(part)).collect();
            let expected = regex::Regex::new(&format!(r"\A{}\z", kept.join(&replacement))).unwrap();
            assert!(
                expected.is_match(&result),
                "{original:?}: {old:?} to {new:?} gave {result:?}"
            );
        }
    }
}
