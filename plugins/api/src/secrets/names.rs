//! Judging the name of a variable, a field or an option.

use super::{Scanner, values};
use crate::PRIVATE_ORIGINS_VARIABLE;

const PASSWORD_ENDINGS: &[&str] = &["PASSWORD", "PASSWD", "PASSPHRASE", "PSK"];
/// What `PASS` and `PWD` may be joined to. `BYPASS`, `GIT_ASKPASS` and `OLDPWD` are no passwords.
const PASSWORD_OWNERS: &[&str] = &[
    "SSH", "DB", "SQL", "MYSQL", "PG", "REDIS", "SMTP", "MAIL", "FTP", "ADMIN", "ROOT", "USER",
    "STORE", "KEY",
];
const CREDENTIAL_ENDINGS: &[&str] = &[
    "TOKEN",
    "SECRET",
    "SECRETS",
    "APIKEY",
    "SECRETKEY",
    "PRIVATEKEY",
    "AUTHKEY",
    "APPKEY",
    "SALT",
    "PEPPER",
    "ACCESSKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "CREDS",
    "MNEMONIC",
];
/// What makes a `KEY` a credential.
const KEY_PURPOSES: &[&str] = &[
    "API",
    "SECRET",
    "PRIVATE",
    "ACCESS",
    "SIGNING",
    "ENCRYPTION",
    "MASTER",
    "LICENSE",
    "AUTH",
    "APP",
];
/// Words that many harmless names have too.
const HINTS: &[&str] = &[
    "KEY",
    "KEYS",
    "AUTH",
    "AUTHORIZATION",
    "BEARER",
    "COOKIE",
    "PRIVATE",
    "PAT",
    "WEBHOOK",
];
/// What makes the word after it harmless, as in `cache_key` and `nextPageToken`.
const HARMLESS_PURPOSES: &[&str] = &[
    "CACHE",
    "SORT",
    "PARTITION",
    "FOREIGN",
    "ROUTING",
    "IDEMPOTENCY",
    "OBJECT",
    "ROW",
    "SITE",
    "HOST",
    "GPG",
    "PUB",
    "PUBLIC",
    "PUBLISHABLE",
    "PAGE",
    "NEXT",
    "CONTINUATION",
    "SYNC",
];
/// Last words that say that the value is about a secret, as in `TOKEN_TTL` and `PASSWORD_FILE`.
const DESCRIPTIONS: &[&str] = &[
    "FILE",
    "PATH",
    "DIR",
    "URL",
    "URI",
    "HOST",
    "DOMAIN",
    "ENDPOINT",
    "PORT",
    "NAME",
    "USER",
    "USERNAME",
    "EMAIL",
    "ID",
    "IDS",
    "ARN",
    "REF",
    "TTL",
    "TIMEOUT",
    "EXPIRY",
    "EXPIRES",
    "EXPIRATION",
    "IN",
    "AT",
    "LIFETIME",
    "AGE",
    "SECONDS",
    "MINUTES",
    "HOURS",
    "DAYS",
    "MS",
    "LENGTH",
    "SIZE",
    "COUNT",
    "LIMIT",
    "ROUNDS",
    "ENABLED",
    "DISABLED",
    "REQUIRED",
    "TYPE",
    "MODE",
    "METHOD",
    "PROVIDER",
    "ALGORITHM",
    "HEADER",
    "PREFIX",
    "FIELD",
    "VERSION",
    "REGION",
    "ISSUER",
    "AUDIENCE",
    "SCOPE",
    "SCOPES",
    "FINGERPRINT",
    "SHA",
    "CHECKSUM",
    "DIGEST",
    "COMMIT",
    "REVISION",
    "TAG",
    "POLICY",
    "STRENGTH",
    "HASHER",
    "BACKEND",
    "DRIVER",
    "BROKER",
    "STORE",
    "LABEL",
    "TEXT",
    "MESSAGE",
    "PATTERN",
    "REGEX",
    "ALGO",
    "ALG",
    "ENCODING",
    "ENCODER",
    "ADDRESS",
    "FORMAT",
    "SCHEME",
    "STRATEGY",
    "STORAGE",
    "LOCATION",
    "ROUTE",
    "SYMBOL",
    "DECIMALS",
    "MIN",
    "MAX",
    "LEN",
    "THRESHOLD",
    "RATE",
    "COST",
    "ATTEMPTS",
    "ITERATIONS",
    "DURATION",
    "INTERVAL",
];
/// First words that make a name that of a limit or a switch, as in `MAX_TOKEN` and
/// `USE_CREDENTIALS`.
const SETTING_STARTS: &[&str] = &[
    "MAX", "MIN", "NUM", "USE", "ALLOW", "ENABLE", "DISABLE", "REQUIRE", "SKIP",
];
/// Last words that only tell one secret from another of its kind.
const STAGES: &[&str] = &[
    "PROD",
    "PRODUCTION",
    "LIVE",
    "STAGING",
    "DEV",
    "TEST",
    "OLD",
    "NEW",
    "BASE",
    "V",
];

/// What a name says about its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    /// That it is harmless, as `CACHE_KEY` and `TOKEN_TTL` do.
    Harmless,
    Nothing,
    /// That it may be secret, as `STRIPE_KEY` does.
    Hint,
    /// That it is a secret that a program made, as `API_KEY` and `authToken` do.
    Credential,
    /// That it is a secret that a person may have chosen.
    Password,
}

pub fn judge(name: &str) -> Naming {
    let mut words = words(name);
    while words.len() > 1
        && words
            .last()
            .is_some_and(|last| STAGES.contains(&last.as_str()))
    {
        words.pop();
    }
    let Some((last, others)) = words.split_last() else {
        return Naming::Nothing;
    };
    let before = others.last().map_or("", String::as_str);
    if DESCRIPTIONS.contains(&last.as_str()) {
        return if before == "WEBHOOK" && last == "URL" {
            Naming::Hint
        } else {
            Naming::Harmless
        };
    }
    // These may also be a person or a service, so a value that looks secret still counts.
    if SETTING_STARTS.contains(&words[0].as_str()) {
        return judge_word(last, before).min(Naming::Hint);
    }
    // The last word says what the value is: `stripe_key` is a key, and `key_hash` is not.
    match (judge_word(last, before), strongest_word(others)) {
        (Naming::Hint, _) if others.iter().any(|word| word == "PUBLIC") => Naming::Harmless,
        (Naming::Nothing, Naming::Password) => Naming::Password,
        (Naming::Nothing, Naming::Credential) => Naming::Hint,
        (by_last, _) => by_last,
    }
}

/// Whether the name and the value together are a setting, as `BCRYPT_SALT=10` and
/// `PASSWORD_SCORE=3` are. A small number is a secret only under the name of a password.
pub fn is_setting(name: &str, value: &str) -> bool {
    let names_a_password = || {
        let words = words(name);
        let is_pin = value.len() >= 4 && !value.contains('.');
        let ends_so = matches!(words.as_slice(), [.., before, last] if judge_word(last, before) == Naming::Password);
        judge(name) == Naming::Password && (is_pin || ends_so || words.len() == 1)
    };
    values::is_switch(value) || values::is_quantity(value) && !names_a_password()
}

/// Whether an environment variable is kept from commands and from the disk.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    // Git fails outright when it has `GIT_CONFIG_COUNT` without these keys.
    let is_needed = ["SSH_AUTH_SOCK", PRIVATE_ORIGINS_VARIABLE].contains(&name)
        || name.starts_with("GIT_CONFIG_KEY_");
    let is_vault_session = name == "BW_SESSION" || name.starts_with("OP_SESSION_");
    let by_name = match strongest_word(&words(name)) {
        Naming::Credential | Naming::Password => true,
        Naming::Hint => !values::is_switch(value),
        Naming::Harmless => !values::is_slug(value),
        Naming::Nothing => is_vault_session,
    };
    (by_name && !is_needed || holds_secret(value)) && !is_development_address(value)
}

fn holds_secret(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let login = value
        .split_once("://")
        .and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    // Withholding is cheaper than hiding, so here a password counts however weak it is.
    login.is_some_and(|(user, _)| user.contains(':'))
        || ["password=", "bearer ", "bearer%20", "private key-----"]
            .iter()
            .any(|sign| lower.contains(sign))
        || !Scanner::default().find(value).is_empty()
}

/// Such as `http://localhost:3000` and `postgres://app:app@localhost/app`, which a project's tests
/// need.
pub fn is_development_address(value: &str) -> bool {
    let Some((_, rest)) = value.split_once("://").filter(|_| !value.contains('?')) else {
        return false;
    };
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    login
        .split_once(':')
        .is_none_or(|(user, password)| user == password)
        && matches!(
            place.split([':', '/']).next(),
            Some("localhost" | "127.0.0.1")
        )
}

/// Names are judged by whole words, so that `GIT_AUTHOR_NAME` and `TOKENIZERS_PARALLELISM` pass.
fn words(name: &str) -> Vec<String> {
    let is_word = |piece: &&str| !piece.starts_with(|letter: char| letter.is_ascii_digit());
    values::pieces(name)
        .filter(is_word)
        .map(str::to_ascii_uppercase)
        .collect()
}

fn strongest_word(words: &[String]) -> Naming {
    let namings = words.iter().enumerate().map(|(at, word)| {
        let before = at
            .checked_sub(1)
            .map_or("", |before| words[before].as_str());
        judge_word(word, before)
    });
    namings
        .filter(|naming| *naming != Naming::Nothing)
        .max()
        .unwrap_or(Naming::Nothing)
}

fn judge_word(word: &str, before: &str) -> Naming {
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    let owner = word.strip_suffix("PASS").or(word.strip_suffix("PWD"));
    if ends_in(PASSWORD_ENDINGS)
        || owner.is_some_and(|owner| PASSWORD_OWNERS.contains(&owner))
        || word == "PASS"
        || [
            ("REDIS", "AUTH"),
            ("SEED", "PHRASE"),
            ("RECOVERY", "PHRASE"),
        ]
        .contains(&(before, word))
        || ["PWD", "PW", "PIN"].contains(&word) && !before.is_empty()
    {
        Naming::Password
    } else if ["KEY", "TOKEN"].contains(&word) && HARMLESS_PURPOSES.contains(&before) {
        Naming::Harmless
    } else if ends_in(CREDENTIAL_ENDINGS) || word == "KEY" && KEY_PURPOSES.contains(&before) {
        Naming::Credential
    } else if HINTS.contains(&word) {
        Naming::Hint
    } else {
        Naming::Nothing
    }
}
