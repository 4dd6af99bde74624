//! Judging a value by itself: whether it is random, a placeholder, or made of words that everyone
//! uses.

/// What people put together for a password that protects nothing, as in `postgres` and
/// `my_db_password`.
const STOCK_WORDS: &str = "admin api app auth bad bar baz ci client database db debug default demo dev development \
    docker empty example fake foo guest invalid jwt key local localhost login mariadb minio mock mongo mongodb my \
    mysql new not ollama old p@ssw0rd p@ssword p4ssw0rd passw0rd pass passwd password passphrase pg postgres postgresql prod production pw pwd rabbit \
    rabbitmq random real redis root sample secret secure server service session some staging strong super temp test \
    testing the token top user username value very web word wrong 123456 12345 1234 123 1";

/// Software whose manual has its own name for the password, which is then all over the project that
/// uses it.
const PRODUCTS: &str = "airflow clickhouse django drupal elastic elasticsearch flask gitea grafana influxdb jenkins \
    kafka keycloak kibana laravel lm-studio localstack magento neo4j nextcloud odoo opensearch oracle rails strapi supabase \
    superset symfony wordpress";

/// What people write where a secret is not needed or not there yet.
const STAND_INS: &str = "todo tbd fixme unused unset undefined nil n/a notset not-set not_set not-needed not_needed \
    not-used not_used notused ignored anything optional required string str";

/// Values that choose how a secret is used.
const SWITCHES: &str = "true false yes no on off none null 0 1 enabled disabled auto include omit same-origin \
    bearer basic bcrypt scrypt argon2 argon2i argon2id pbkdf2 md5 sha1 sha256 sha512";

/// Words that ask the reader to put something else there.
const GIVEAWAYS: &[&str] = &[
    "your",
    "here",
    "placeholder",
    "changeme",
    "changethis",
    "changeit",
    "change",
    "replace",
    "replaceme",
    "dummy",
    "redacted",
];

/// How the example keys in Flask's and FastAPI's manuals start. They are random, but everyone has
/// them.
const PUBLISHED_EXAMPLES: &[&str] = &["192b9bdd22ab", "5f352379324c", "09d25e094faa"];

/// Whether the value only stands for a secret, as `${PASSWORD}`, `<token>`, `****` and
/// `your-key-here` do.
pub fn is_placeholder(value: &str) -> bool {
    let is_mask = value.chars().all(|letter| "*xX.•…-_".contains(letter));
    is_mask
        || is_among(STAND_INS, value)
        || is_reference(value)
        || is_blank_to_fill(value)
        || has_giveaway(value)
}

/// Whether a program puts the real value there, as for `$PASSWORD`, `{{ password }}` and `%s`.
pub fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| {
        let is_word = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        is_word && (is_wording(name) || !name.contains(|letter: char| letter.is_ascii_lowercase()))
    };
    let has_template = ["${", "$(", "#{", "{{", "%("]
        .iter()
        .any(|start| value.contains(start));
    has_template && value.contains(['}', ')'])
        || value.starts_with("${")
        || value.starts_with('{') && value.ends_with('}') && !value.contains('"')
        || value.strip_prefix('$').is_some_and(is_variable)
        || value
            .strip_prefix('%')
            .is_some_and(|rest| rest.len() == 1 || rest.strip_suffix('%').is_some_and(is_variable))
        || value.starts_with("op://")
}

fn is_blank_to_fill(value: &str) -> bool {
    value.starts_with('<') && value.ends_with('>') || value.starts_with('[') && value.ends_with(']')
}

/// Whether it holds a word or a filler that only documentation has. AWS ends its examples with
/// `EXAMPLE`.
pub fn has_giveaway(value: &str) -> bool {
    let is_giveaway = |word: &str| {
        GIVEAWAYS
            .iter()
            .any(|giveaway| word.eq_ignore_ascii_case(giveaway))
    };
    let fillers = ["xxxxxxxx", "XXXXXXXX", "0000000000000000", "EXAMPLE"];
    fillers
        .iter()
        .chain(PUBLISHED_EXAMPLES)
        .any(|filler| value.contains(filler))
        || value.split(['-', '_', '.', ' ']).any(is_giveaway)
}

/// Whether the value has nothing but [`STOCK_WORDS`], in any case and with any separators.
pub fn is_stock(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let mut rest = lower.as_str();
    loop {
        rest = rest.trim_start_matches(['-', '_', '.', ' ', '!']);
        if rest.is_empty() {
            return true;
        }
        let starts = STOCK_WORDS.split(' ').filter(|word| rest.starts_with(word));
        let Some(length) = starts.map(str::len).max() else {
            return false;
        };
        rest = &rest[length..];
    }
}

/// Whether the value is one of the [`STOCK_WORDS`], or several with separators. Unlike `admin123`
/// and `supersecret`, these are also in ordinary text.
pub fn is_common(value: &str) -> bool {
    let is_stock_word = |part: &str| {
        STOCK_WORDS
            .split(' ')
            .any(|word| part.eq_ignore_ascii_case(word))
    };
    value.split(['-', '_', '.', ' ']).all(is_stock_word)
}

/// Whether the value is a switch, such as `true`, and so no secret under any name.
pub fn is_switch(value: &str) -> bool {
    is_among(SWITCHES, value)
}

pub fn is_product(value: &str) -> bool {
    is_among(PRODUCTS, value)
}

fn is_among(words: &str, value: &str) -> bool {
    words
        .split(' ')
        .any(|word| value.eq_ignore_ascii_case(word))
}

/// Whether the value is a count or a ratio, such as `4096` or `0.75`. No program makes a secret
/// that short.
pub fn is_quantity(value: &str) -> bool {
    value.len() <= 5
        && value
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// Whether the value is a word with a number after it, as `sunflower42` is and `oauth2` is not.
pub fn is_word_and_number(value: &str) -> bool {
    let word = value.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_word = word.bytes().all(|byte| byte.is_ascii_alphabetic()) && pieces(word).count() == 1;
    is_word && word.len() >= 6 && value.len() - word.len() >= 2
}

/// Whether the value could also be a word of ordinary text, as `walnut`, `localStorage` and
/// `shop-api` could.
pub fn is_plain_word(value: &str) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_words = value.chars().all(char::is_alphabetic) || is_slug(value) && !value.contains(' ');
    is_words && digits <= 1 && value.len() < 32 && !is_random(value)
}

pub fn has_word(text: &str, word: &str) -> bool {
    word_places(text, word).next().is_some()
}

/// Where the word is in the text with no letter or digit next to it.
pub fn word_places(text: &str, word: &str) -> impl Iterator<Item = usize> {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric();
    memchr::memmem::find_iter(text.as_bytes(), word).filter(move |at| {
        !text[..*at].ends_with(is_in_word) && !text[at + word.len()..].starts_with(is_in_word)
    })
}

/// Whether the value is words in one case and small numbers, as `storefront-backend` and
/// `linux-x64-v2` are.
pub fn is_slug(value: &str) -> bool {
    let is_plain = |part: &str| {
        let letters = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_lower = letters.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_upper = letters.bytes().all(|byte| byte.is_ascii_uppercase());
        (is_lower || is_upper) && letters.len() <= 14 && part.len() - letters.len() <= 4
    };
    value.split(['-', '_', '.', ':', '/', ' ']).all(is_plain)
}

/// Whether the value looks generated. Names in any case, sentences and numbers do not.
pub fn is_random(value: &str) -> bool {
    let has_odd_part = value
        .split(['-', '_', '.', '/', ':'])
        .any(|part| part.len() >= 8 && !is_slug(part));
    if !has_odd_part
        || !value.contains(|letter: char| letter.is_ascii_alphabetic())
        || is_counting(value)
    {
        return false;
    }
    let numbers = pieces(value).filter(|piece| piece.as_bytes()[0].is_ascii_digit());
    numbers.count() >= 3 || !is_wording(value)
}

/// Whether the value has small letters, capitals and digits, as rules for passwords demand.
pub fn is_mixed(value: &str) -> bool {
    let classes = [
        u8::is_ascii_lowercase,
        u8::is_ascii_uppercase,
        u8::is_ascii_digit,
    ];
    classes
        .iter()
        .all(|class| value.as_bytes().iter().any(class))
}

/// Whether most of the value is words.
pub fn is_wording(value: &str) -> bool {
    let total: usize = pieces(value).map(str::len).sum();
    let in_words: usize = pieces(value)
        .filter(|piece| is_pronounceable(piece))
        .map(str::len)
        .sum();
    in_words * 5 >= total * 3
}

/// Such as `abcdef123456`, which someone typed for an example.
fn is_counting(value: &str) -> bool {
    let steps = value
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[1].wrapping_sub(pair[0]) <= 1)
        .count();
    steps * 5 >= value.len() * 3
}

fn is_pronounceable(piece: &str) -> bool {
    let is_vowel = |byte: &u8| b"aeiouy".contains(&byte.to_ascii_lowercase());
    let vowels = piece.bytes().filter(is_vowel).count();
    let longest_cluster = piece
        .as_bytes()
        .split(is_vowel)
        .map(<[u8]>::len)
        .max()
        .unwrap_or_default();
    piece.len() >= 3 && vowels * 5 >= piece.len() && longest_cluster <= 4
}

/// Splits `parseHTTP2Frame` into `parse`, `HTTP`, `2` and `Frame`. Whatever is no ASCII letter or
/// digit is left out.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|letter: char| !letter.is_ascii_alphanumeric());
        let bytes = rest.as_bytes();
        let run = |from: usize, class: fn(&u8) -> bool| {
            bytes[from..].iter().take_while(|byte| class(byte)).count()
        };
        let length = if bytes.first()?.is_ascii_digit() {
            run(0, u8::is_ascii_digit)
        } else {
            let capitals = run(0, u8::is_ascii_uppercase);
            match run(capitals, u8::is_ascii_lowercase) {
                1.. if capitals > 1 => capitals - 1,
                small => capitals + small,
            }
        };
        let (piece, after) = rest.split_at(length);
        rest = after;
        Some(piece)
    })
}
