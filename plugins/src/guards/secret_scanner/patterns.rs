//! What secrets look like, and what only looks like one.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::Pattern;

/// A kind, a text that every match contains, and a pattern whose first group, if it has one, is the secret.
const BUILT_IN: [(&str, &str, &str); 23] = [
    ("anthropic_key", "sk-ant-", r"sk-ant-[a-z]+\d+-[\w-]{20,}"),
    ("openai_key", "sk-", r"(?:\b|\\[nrt]|%3D|\dm)(sk-[\w-]{20,})"),
    ("github_pat", "gh", r"gh[pousr]_[[:alnum:]]{36,}"),
    ("github_pat_v2", "github_pat_", r"github_pat_\w{50,}"),
    ("aws_access_key", "AKIA", r"AKIA[A-Z0-9]{16}\b"),
    ("gcp_key", "AIza", r"AIza[\w-]{35,}"),
    ("slack_token", "xox", r"xox[abpos]-[[:alnum:]-]{10,}"),
    ("stripe_key", "sk_", r"sk_(?:live|test)_[[:alnum:]]{24,}"),
    ("twilio_sid", "AC", r"\bAC[[:xdigit:]]{32}\b"),
    ("telegram_bot_token", "/bot", r"/bot(\d+:[\w-]{20,})"),
    ("jwt", "eyJ", r"\beyJ[\w-]{8,}\.[\w-]{4,}\.[\w-]{4,}"),
    // The body may be numbered, quoted, in a diff or cut short; a header without one is only a mention.
    (
        "private_key",
        "PRIVATE KEY",
        r#"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:[\s\d"',<>+-]|\\[nr]|[\w-]+: [\w,. -]+\n|\n[!-~]+[:-]\d+[:-])*[[:alnum:]+/=]{16,})+(?:(?:[\s"',[:alnum:]+/=]|\\[nr]){0,80}-----END [A-Z ]*-----)?"#,
    ),
    ("huggingface_token", "hf_", r"\bhf_[[:alnum:]]{34,}"),
    ("replicate_token", "r8_", r"\br8_[[:alnum:]]{37,}"),
    ("perplexity_key", "pplx-", r"pplx-[[:alnum:]]{40,}"),
    ("groq_key", "gsk_", r"gsk_[[:alnum:]]{40,}"),
    ("bearer_token", "earer", r"\b[Bb]earer[ \t]+([\w.~+/-]{12,}=*)"),
    ("mongodb_uri", "mongodb", r#"\bmongodb(?:\+srv)?://[^\s:/@"']*:[^\s/@"']+@[\w.:,\[\]-]+"#),
    ("postgres_uri", "postgres", r#"\bpostgres(?:ql)?(?:\+\w+)?://[^\s:/@"']*:[^\s/@"']+@[\w.:,\[\]-]+"#),
    ("mysql_uri", "mysql", r#"\bmysql(?:\+\w+)?://[^\s:/@"']*:[^\s/@"']+@[\w.:,\[\]-]+"#),
    ("redis_uri", "redis", r#"\brediss?://[^\s:/@"']*:[^\s/@"']+@[\w.:,\[\]-]+"#),
    ("gitlab_token", "glpat-", r"glpat-[\w-]{20,}"),
    ("url_password", "@", r#"\bhttps?://[\w.%~+-]+:[^\s/@"']+@[\w.:-]+"#),
];

/// The built-in patterns, to be compiled for bytes and without Unicode.
pub fn sources() -> impl Iterator<Item = String> {
    BUILT_IN.iter().map(|(.., pattern)| (*pattern).into())
}

#[derive(Deserialize, JsonSchema)]
pub struct CustomPattern {
    /// The kind's name, as in `[REDACTED:<type>]`.
    r#type: String,
    /// What such a secret looks like.
    regex: Pattern,
    /// Shown after the kind's name when one is found.
    description: Option<String>,
}

/// Each pattern is compiled when a text first has its clue, which for most is never.
#[derive(Default)]
pub struct Compiled([OnceLock<Regex>; BUILT_IN.len()]);

pub struct Scanner {
    compiled: Arc<Compiled>,
    custom: Vec<CustomPattern>,
}

pub struct Finding<'a> {
    pub kind: &'a str,
    description: Option<&'a str>,
    pub range: Range<usize>,
}

impl Finding<'_> {
    pub fn label(&self) -> String {
        self.description
            .map_or_else(|| self.kind.into(), |description| format!("{}: {description}", self.kind))
    }
}

impl Scanner {
    pub fn new(compiled: Arc<Compiled>, custom: Vec<CustomPattern>) -> Self {
        Self { compiled, custom }
    }

    /// In order and without overlaps; of two kinds that start together, the one listed first is named.
    pub fn find(&self, text: &str) -> Vec<Finding<'_>> {
        let mut found = Vec::new();
        for CustomPattern { r#type: kind, regex, description } in &self.custom {
            let ranges = regex.find_iter(text).filter(|it| !it.is_empty()).map(|it| it.range());
            found.extend(ranges.map(|range| Finding { kind, description: description.as_deref(), range }));
        }
        for ((kind, _, pattern), regex) in
            BUILT_IN.iter().zip(&self.compiled.0).filter(|((_, clue, _), _)| text.contains(clue))
        {
            let regex = regex.get_or_init(|| {
                RegexBuilder::new(pattern).unicode(false).build().expect("a test compiles each")
            });
            let ranges = regex
                .captures_iter(text.as_bytes())
                .filter_map(|it| it.get(1).or(it.get(0)))
                .map(|it| it.range());
            let real = ranges.filter(|range| !is_placeholder(kind, &text[range.clone()]));
            found.extend(real.map(|range| Finding { kind, description: None, range }));
        }
        found.sort_by_key(|finding| finding.range.start);
        found.dedup_by(|later, earlier| {
            let overlaps = later.range.start < earlier.range.end;
            if overlaps {
                earlier.range.end = earlier.range.end.max(later.range.end);
            }
            overlaps
        });
        found
    }

    /// `None` if there is nothing to hide.
    pub fn redact(&self, text: &str) -> Option<String> {
        let (mut clean, mut copied_to) = (String::new(), 0);
        for Finding { kind, range, .. } in self.find(text) {
            clean.extend([&text[copied_to..range.start], "[REDACTED:", kind, "]"]);
            copied_to = range.end;
        }
        (copied_to > 0).then(|| clean + &text[copied_to..])
    }
}

fn is_placeholder(kind: &str, text: &str) -> bool {
    const GIVEAWAYS: &[&str] = &["your", "here", "placeholder", "changeme", "dummy", "redacted"];
    let lower = text.to_lowercase();
    let has_giveaway = |text: &str| {
        text.split(['-', '_', '.']).any(|word| GIVEAWAYS.contains(&word)) || text.contains("xxxxxxxx")
    };
    if let Some((login, _)) = lower.split_once("://").and_then(|(_, rest)| rest.split_once('@')) {
        let (user, password) = login.split_once(':').unwrap_or_default();
        let is_wording = !password.contains(|it: char| it.is_ascii_digit())
            && ["pass", "pwd", "secret", "test", "example"].iter().any(|word| password.contains(word));
        let is_usual = password == user || ["postgres", "root", "admin", "dev"].contains(&password);
        return password.starts_with(['$', '{', '<', '%', '*', '[', '#'])
            || is_usual
            || is_wording
            || has_giveaway(password);
    }
    let needs_randomness = matches!(kind, "openai_key" | "bearer_token");
    kind != "private_key" && has_giveaway(&lower) || needs_randomness && !looks_random(text)
}

/// `Bearer test-token-123` and `sk-learn-is-a-library` are words, not keys.
fn looks_random(text: &str) -> bool {
    let is_mixed =
        |part: &str| part.contains(|it: char| it.is_ascii_digit()) && part.contains(char::is_alphabetic);
    text.split(['-', '_', '.', '/']).any(|part| part.len() >= 24 || part.len() >= 12 && is_mixed(part))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn kinds(text: &str) -> Vec<String> {
        Scanner::new(Arc::default(), Vec::new()).find(text).iter().map(Finding::label).collect()
    }

    /// One of each kind, in the order of the list.
    pub fn samples() -> [String; BUILT_IN.len()] {
        let body = |length| "a1B2c3D4e5F6".chars().cycle().take(length).collect::<String>();
        [
            format!("sk-ant-api03-{}", body(40)),
            format!("sk-proj-{}", body(40)),
            format!("ghp_{}", body(36)),
            format!("github_pat_{}", body(60)),
            format!("AKIA{}", body(16).to_uppercase()),
            format!("AIza{}", body(35)),
            format!("xoxb-{}", body(20)),
            format!("sk_live_{}", body(24)),
            format!("AC{}", body(32)),
            format!("/bot12345:{}", body(30)),
            format!("eyJ{0}.{0}.{0}", body(20)),
            format!(
                "-----BEGIN RSA PRIVATE KEY-----\n{0}\n{0}\nab==\n-----END RSA PRIVATE KEY-----",
                body(64)
            ),
            format!("hf_{}", body(34)),
            format!("r8_{}", body(40)),
            format!("pplx-{}", body(40)),
            format!("gsk_{}", body(40)),
            format!("Bearer {}", body(20)),
            format!("mongodb+srv://app:{}@db.internal", body(9)),
            format!("postgresql://app:{}@db.internal", body(9)),
            format!("mysql://app:{}@db.internal", body(9)),
            format!("redis://:{}@db.internal", body(9)),
            format!("glpat-{}", body(20)),
            format!("https://app:{}@git.internal", body(9)),
        ]
    }

    #[test]
    fn every_kind_is_found() {
        for ((kind, ..), sample) in BUILT_IN.iter().zip(samples()) {
            assert_eq!(kinds(&format!("x = \"{sample}\";")), [*kind]);
        }
    }

    #[test]
    fn a_key_is_found_in_escaped_coloured_and_diffed_output() {
        let body = "a1B2c3".repeat(6);
        for before in [r"\n", "%3D", "\x1b[32m"] {
            assert_eq!(kinds(&format!("{before}gho_{body} {before}sk-{body}")), ["github_pat", "openai_key"]);
        }
        let removed = format!("------BEGIN PRIVATE KEY-----\n-{body}\n-{body}\n");
        let clean = Scanner::new(Arc::default(), Vec::new()).redact(&removed);
        assert_eq!(clean.as_deref(), Some("-[REDACTED:private_key]\n"));
    }

    #[test]
    fn examples_and_prose_are_not_secrets() {
        for text in [
            "API_KEY=sk-your-key-here",
            "OPENAI_API_KEY=sk-your-openai-api-key-goes-here-123",
            "postgres://postgres:postgres@localhost:5432/app",
            "postgres://app:${PASSWORD}@db/app redis://cache:6379",
            "postgres://app:app@db/app mysql://me:my_password@db redis://:#{password}@cache",
            "Bearer authentication, as in Bearer ACCESS_TOKEN_VALUE",
            "Bearer test-token-123, Bearer expiredAccessToken, Bearer OAuth2-style tokens",
            "task-management-system-overview-2024 sk-learn-is-a-python-library",
            "if line == \"-----BEGIN PRIVATE KEY-----\" {",
        ] {
            assert_eq!(kinds(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_key_is_hidden_among_any_damaged_ones() {
        let (scanner, samples) = (Scanner::new(Arc::default(), Vec::new()), samples());
        let key = format!("ghp_{}", "Z9".repeat(18));
        crate::mutation::each_mutant(&samples.each_ref().map(String::as_str), |text| {
            let text = format!("{text} {key} {text}");
            assert!(scanner.find(&text).windows(2).all(|pair| pair[0].range.end <= pair[1].range.start));
            assert!(!scanner.redact(&text).unwrap().contains("Z9Z9"));
        });
    }
}
