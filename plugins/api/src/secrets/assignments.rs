//! A secret-like name with a random value, in code, settings, queries and headers alike.

use std::ops::Range;

use super::names::{self, Naming};
use super::{Finding, values};

pub const KIND: &str = "secret_value";

const LONGEST_NAME: usize = 100;
/// A longer value is not searched for assignments of its own, which would take quadratic time.
const LONGEST_NESTING_VALUE: usize = 512;
const SHORTEST_VALUE: usize = 8;

/// How far a name may be from its value, and how long a password with punctuation may be.
const NEARBY: usize = 120;
const QUOTES: [char; 3] = ['"', '\'', '`'];
/// The fields that hold a value whose name is in another field, and those other fields.
const VALUE_FIELDS: &[&str] = &["value", "default"];
const NAME_FIELDS: &[&str] = &["name", "key", "variable", "getenv", "get"];

/// `name = value`, however it is written.
pub struct Assignment<'a> {
    pub name: &'a str,
    pub name_start: usize,
    pub value: Range<usize>,
    pub is_quoted: bool,
}

pub fn find<'a>(text: &str) -> impl Iterator<Item = Finding<'a>> {
    let secrets = in_any_form(text).filter_map(|assignment| assignment.secret(text));
    secrets.map(|secret| Finding::new(KIND, secret))
}

/// Where the value starts that the text breaks off in, if its name is secret-like.
pub fn unfinished(text: &str) -> Option<usize> {
    let last_word = text.rfind(' ').unwrap_or(0);
    let mut open = in_any_form(text).filter(|assignment| assignment.value.start >= last_word);
    let secret = open.find(|assignment| {
        let goes_on = !assignment.is_quoted || assignment.value.end == text.len();
        goes_on && assignment.naming(text) >= Naming::Hint
    });
    secret.map(|assignment| assignment.value.start)
}

fn in_any_form(text: &str) -> impl Iterator<Item = Assignment<'_>> {
    all(text)
        .chain(without_sign(text))
        .chain(in_expressions(text))
}

/// Those with `=` or `:`, and the elements of XML.
pub fn all(text: &str) -> impl Iterator<Item = Assignment<'_>> {
    let mut passed = 0;
    memchr::memchr3_iter(b'=', b':', b'>', text.as_bytes()).filter_map(move |at| {
        let assignment = assignment_at(text, Some(at).filter(|at| *at >= passed)?)?;
        if assignment.value.len() > LONGEST_NESTING_VALUE {
            passed = assignment.value.end;
        }
        Some(assignment)
    })
}

/// Those with only a space between name and value: `--token …` in a command, and `password …` in
/// `.netrc`.
fn without_sign(text: &str) -> impl Iterator<Item = Assignment<'_>> {
    let starts = [" --", "password "]
        .into_iter()
        .flat_map(|clue| memchr::memmem::find_iter(text.as_bytes(), clue));
    starts.filter_map(|start| {
        let length = text.as_bytes()[start + 1..]
            .iter()
            .take(LONGEST_NAME)
            .position(|byte| *byte == b' ')?;
        assignment_at(text, start + 1 + length)
    })
}

/// Those in `define("NAME", "…")`, `getenv("NAME", "…")` and `env.NAME || "…"`.
fn in_expressions(text: &str) -> impl Iterator<Item = Assignment<'_>> {
    memchr::memchr3_iter(b',', b'|', b'?', text.as_bytes()).filter_map(|at| {
        let is_comma = text[at..].starts_with(',');
        if is_comma && !text[..at].ends_with(QUOTES) {
            return None;
        }
        let assignment = assignment_at(text, at).filter(|assignment| assignment.is_quoted)?;
        let before_name = text[..assignment.name_start].strip_suffix(QUOTES);
        let is_first_argument = before_name.is_some_and(|before| before.trim_end().ends_with('('));
        // A mere hint is not enough here, or each `expect("Set-Cookie", "…")` would count.
        let is_named = || is_first_argument && judge(assignment.name) >= Naming::Credential;
        (!is_comma || is_named()).then_some(assignment)
    })
}

/// The assignment whose sign starts at `at`. In `<password>…`, that is the `>`.
fn assignment_at(text: &str, at: usize) -> Option<Assignment<'_>> {
    let sign = match text.as_bytes()[at..] {
        [b':', b'=', ..] | [b'=', b'>', ..] | [b'|', b'|', ..] | [b'?', b'?', ..] => {
            &text[at..at + 2]
        }
        [b'|' | b'?', ..] => return None,
        _ => &text[at..=at],
    };
    if sign == ":" && text[at + 1..].starts_with(':') {
        return None;
    }
    let name_range = name_before(&text[..at])?;
    let name = &text[name_range.clone()];
    if sign == ">"
        && !text[..at]
            .strip_suffix(name)
            .is_some_and(|before| before.ends_with('<'))
    {
        return None;
    }
    let after_sign = text[at + sign.len()..].trim_start_matches([' ', '\t']);
    let unescaped = after_sign.trim_start_matches('\\');
    // Python writes bytes as b'…'.
    let unprefixed = unescaped
        .strip_prefix('b')
        .filter(|rest| rest.starts_with(QUOTES))
        .unwrap_or(unescaped);
    let quote = unprefixed
        .chars()
        .next()
        .filter(|letter| QUOTES.contains(letter));
    let rest = if quote.is_some() {
        &unprefixed[1..]
    } else {
        after_sign
    };
    let is_in_value = |byte: &u8| {
        let is_quoting = matches!(byte, b'"' | b'\'' | b'`' | b'\\');
        byte.is_ascii_graphic() && !is_quoting && (quote.is_some() || !is_punctuation(*byte))
    };
    let length = rest.bytes().take_while(is_in_value).count();
    let start = text.len() - rest.len();
    Some(Assignment {
        name,
        name_start: name_range.start,
        value: start..start + length,
        is_quoted: quote.is_some(),
    })
}

/// Whether the byte ends a value that has no quotes.
fn is_punctuation(byte: u8) -> bool {
    matches!(
        byte,
        b',' | b';' | b'&' | b'<' | b'>' | b'(' | b')' | b'[' | b']' | b'{' | b'}'
    )
}

fn name_before(text: &str) -> Option<Range<usize>> {
    let text = text
        .trim_end_matches([' ', '\t'])
        .trim_end_matches(['"', '\'', '\\', ']']);
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
    let length = text
        .bytes()
        .rev()
        .take(LONGEST_NAME)
        .take_while(is_in_name)
        .count();
    (length >= "key".len()).then(|| text.len() - length..text.len())
}

impl Assignment<'_> {
    /// Where the value is, if it is a secret.
    fn secret(&self, text: &str) -> Option<Range<usize>> {
        let whole = self.with_punctuation(text);
        let mut readings = whole.into_iter().chain([self.value.clone()]);
        readings.find(|value| self.is_secret(value.clone(), text))
    }

    /// The value up to the end of its line, if that is more and is no code. YAML needs no quotes
    /// for `Xk2&9f(Lq`.
    fn with_punctuation(&self, text: &str) -> Option<Range<usize>> {
        let rest = &text.as_bytes()[self.value.end..];
        if self.is_quoted || self.value.is_empty() || !is_punctuation(*rest.first()?) {
            return None;
        }
        let end = self.value.end
            + rest
                .iter()
                .take(NEARBY)
                .take_while(|byte| byte.is_ascii_graphic())
                .count();
        if !ends_the_line(&text[end..]) {
            return None;
        }
        let more = &text[self.value.end..end];
        let is_code = more.ends_with([',', ';', ':', '<', '>', '(', ')', '[', ']', '{', '}'])
            || more.contains("&&")
            || more.contains(['"', '\'', '`', '\\', '.']);
        let is_one_of_several =
            more.contains('=') || !is_start_of_a_setting(&text[..self.name_start]);
        (!is_code && !is_one_of_several).then_some(self.value.start..end)
    }

    fn is_secret(&self, range: Range<usize>, text: &str) -> bool {
        let after = &text[range.end..];
        let value = &text[range];
        if value.len() < SHORTEST_VALUE || after.starts_with(['(', '[']) {
            return false;
        }
        let is_random = values::is_random(value);
        if !is_random && !self.is_chosen_password(value, after) {
            return false;
        }
        let fits_its_name = match self.naming(text) {
            Naming::Harmless | Naming::Nothing => false,
            Naming::Hint => is_random && value.len() >= 20,
            Naming::Credential => is_random && value.len() >= 12,
            Naming::Password => true,
        };
        fits_its_name && !is_other_text(value)
    }

    /// Such as `plum-Harbor-7741`: words, but put together as only passwords are.
    fn is_chosen_password(&self, value: &str, after: &str) -> bool {
        if values::is_word_and_number(value) && !self.is_quoted && ends_the_line(after) {
            let is_variable = !self.name.contains(char::is_lowercase);
            let has_year = value.bytes().filter(u8::is_ascii_digit).count() >= 4;
            return is_variable || has_year;
        }
        let could_be_code = value
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
        values::is_mixed(value) && (self.is_quoted || !could_be_code)
    }

    /// What the value's name says about it. That name is not always the word before the sign.
    fn naming(&self, text: &str) -> Naming {
        let before =
            &text[text.ceil_char_boundary(self.name_start.saturating_sub(NEARBY))..self.name_start];
        let other_name = if VALUE_FIELDS
            .iter()
            .any(|field| self.name.eq_ignore_ascii_case(field))
        {
            name_in_another_field(before)
        } else if self.is_quoted {
            name_before_type(before)
        } else {
            None
        };
        other_name.map_or(judge(self.name), |other| judge(other).max(judge(self.name)))
    }
}

/// In `auth.user.id` only the end names the value, but `api.key` is one name.
fn judge(name: &str) -> Naming {
    let end = name
        .rsplit('.')
        .next()
        .filter(|end| !end.eq_ignore_ascii_case("key"));
    names::judge(end.unwrap_or(name))
}

/// The name that the text ends with in `- name: DB_PASSWORD` or `<add key="ApiKey"`. A line's
/// number may follow it.
fn name_in_another_field(text: &str) -> Option<&str> {
    let parts =
        text.rsplit(|letter: char| !letter.is_ascii_alphanumeric() && !"_-.".contains(letter));
    let mut words = parts.filter(|part| part.contains(char::is_alphabetic));
    let name = words.next()?;
    // A name may have parts, as in `Smtp:Password`.
    let is_name_field = |word: &str| {
        let field = word.rsplit('.').next().unwrap_or(word);
        NAME_FIELDS
            .iter()
            .any(|known| field.eq_ignore_ascii_case(known))
    };
    words.take(2).any(is_name_field).then_some(name)
}

/// The name in `API_KEY: str` or `TOKEN: Optional[str]`, where the text ends before the type's last
/// word.
fn name_before_type(text: &str) -> Option<&str> {
    let is_in_type = |letter: char| letter.is_ascii_alphanumeric() || " &|[".contains(letter);
    let declared = text.trim_end_matches(is_in_type).strip_suffix(':')?;
    name_before(declared).map(|name| &declared[name])
}

/// Whether a name after this text stands by itself, and not in an address or among arguments.
fn is_start_of_a_setting(before: &str) -> bool {
    !before.ends_with(['?', '&', ';', ',', '(', '"', '\''])
}

/// Whether nothing but a comment is left of the line.
fn ends_the_line(rest: &str) -> bool {
    let unspaced = rest.trim_start_matches([' ', '\t']);
    unspaced.is_empty()
        || unspaced.starts_with(['\r', '\n'])
        || rest.starts_with(' ') && unspaced.starts_with('#')
}

/// Placeholders, addresses, paths and the hashes that passwords are stored as.
fn is_other_text(value: &str) -> bool {
    let path = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
    let is_path =
        path.starts_with(['/', '.', '~']) && path.contains('/') && values::is_wording(&path);
    let is_hash = [
        "$2a$", "$2b$", "$2y$", "$argon2", "sha256:", "sha256-", "sha512-",
    ]
    .iter()
    .any(|start| value.starts_with(start));
    is_path
        || is_hash
        || value.contains("://")
        || value.contains("::")
        || value.starts_with(':')
        || values::is_placeholder(value)
        || values::is_stock(value)
}
