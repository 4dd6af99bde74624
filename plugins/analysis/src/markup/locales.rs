//! A project's translations, and the keys that they have or could have for a phrase.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::words;
use crate::syntax::squeezed;
use crate::{Facet, Files, Gap, Input, Text};

const FOLDERS: [&str; 10] = [
    "locales",
    "locale",
    "_locales",
    "i18n",
    "l10n",
    "lang",
    "langs",
    "languages",
    "translations",
    "messages",
];
const MAX_KEY_WORDS: usize = 4;

pub struct Json(Value);

impl Input for Json {
    fn from_text(file: Text) -> Result<Self, Gap> {
        let invalid = |cause: serde_json::Error| {
            Gap::Other(format!(
                "not valid JSON at line {}, so its keys are not reused",
                cause.line()
            ))
        };
        serde_json::from_str(&file.text).map(Self).map_err(invalid)
    }
}

/// One JSON file of messages, nested or flat.
#[derive(Default)]
pub struct Locale {
    /// The key and the message, by the message's shape.
    messages: HashMap<String, (String, String)>,
    /// Also those of groups.
    keys: HashSet<String>,
}

impl Facet for Locale {
    type Input = Json;

    fn of(Json(root): &Json) -> Self {
        let mut locale = Self::default();
        locale.add(String::new(), root);
        locale
    }

    fn wants(path: &str) -> bool {
        let Some(stem) = path
            .strip_suffix(".json")
            .filter(|it| !it.contains("node_modules/"))
        else {
            return false;
        };
        let is_manifest = ["package", "tsconfig"].iter().any(|it| stem.ends_with(it));
        !is_manifest
            && (is_english(stem) || stem.rsplit('/').skip(1).any(|it| FOLDERS.contains(&it)))
    }
}

impl Locale {
    fn add(&mut self, key: String, value: &Value) {
        // Some formats keep a note for translators beside each message.
        let is_annotated = value.as_object().is_some_and(|it| {
            it.keys().all(|name| {
                ["defaultMessage", "message", "description", "placeholders"].contains(&&**name)
            })
        });
        let annotated = value.get("defaultMessage").or(value
            .get("message")
            .filter(|_| value.get("description").is_some()));
        match annotated
            .filter(|_| is_annotated && !key.is_empty())
            .unwrap_or(value)
        {
            Value::String(text) => {
                _ = self
                    .messages
                    .entry(shape(text))
                    .or_insert_with(|| (key.clone(), squeezed(text)))
            }
            Value::Object(group) => {
                let dot = if key.is_empty() { "" } else { "." };
                group
                    .iter()
                    .for_each(|(name, it)| self.add(format!("{key}{dot}{name}"), it));
            }
            _ => {}
        }
        self.keys.insert(key);
    }
}

fn is_english(path: &str) -> bool {
    path.split(['/', '.'])
        .any(|it| it == "en" || it.len() == 5 && (it.starts_with("en-") || it.starts_with("en_")))
}

/// A message without the names and the notation of its placeholders and tags.
fn shape(text: &str) -> String {
    let text = text
        .replace("%{", "{")
        .replace("%s", "{}")
        .replace("%d", "{}")
        .replace("{{", "{")
        .replace("}}", "}");
    let (mut shape, mut awaited) = (String::new(), None);
    for (at, letter) in text.char_indices() {
        if awaited.is_none() {
            shape.push(letter);
        }
        awaited = match (awaited, letter) {
            (None, '{') => Some('}'),
            (None, '<') if !text[at + 1..].starts_with(' ') => Some('>'),
            _ => awaited.filter(|it| *it != letter),
        };
    }
    squeezed(&shape)
}

pub enum Key<'a> {
    Existing {
        key: &'a str,
        message: &'a str,
        file: &'a str,
    },
    New(String),
}

/// Hands out keys: the same for the same text, and never one that means something else.
pub struct Keys<'a> {
    locales: &'a Files<Arc<Locale>>,
    proposed: HashMap<String, String>,
    taken: HashSet<String>,
}

impl<'a> Keys<'a> {
    pub fn new(locales: &'a Files<Arc<Locale>>) -> Self {
        Self {
            locales,
            proposed: HashMap::new(),
            taken: HashSet::new(),
        }
    }

    /// For a phrase's text, and the path of its file.
    pub fn key_for(&mut self, text: &str, path: &str) -> Key<'a> {
        let shape = shape(text);
        let nearness = |file: &str| {
            file.split('/')
                .zip(path.split('/'))
                .take_while(|(a, b)| a == b)
                .count()
        };
        let known = self
            .locales
            .found
            .iter()
            .rev()
            .filter_map(|(file, it)| Some((&**file, it.messages.get(&shape)?)));
        if let Some((file, (key, message))) =
            known.max_by_key(|(file, _)| (nearness(file), is_english(file)))
        {
            return Key::Existing { key, message, file };
        }
        if let Some(key) = self.proposed.get(text) {
            return Key::New(key.clone());
        }
        let names = path
            .rsplit('/')
            .map(|it| it.split('.').next().unwrap_or(it));
        let group = names.map(words).find(|it| {
            !it.is_empty()
                && !["index", "main", "page", "component", "src"].contains(&&*it.concat())
        });
        let group = group.map_or_else(|| "common".into(), |it| camel_case(&it));
        let stem = format!(
            "{group}.{}",
            camel_case(&words(&shape.replace(['\'', '’'], "")))
        );
        let is_taken = |key: &String| {
            self.taken.contains(key) || self.locales.iter().any(|(_, it)| it.keys.contains(key))
        };
        let (mut key, mut number) = (stem.clone(), 1);
        while is_taken(&key) {
            number += 1;
            key = format!("{stem}{number}");
        }
        self.taken.insert(key.clone());
        self.proposed.insert(text.into(), key.clone());
        Key::New(key)
    }
}

fn camel_case(words: &[String]) -> String {
    let mut name = String::new();
    for word in words.iter().take(MAX_KEY_WORDS) {
        let mut letters = word.chars().take(20);
        if !name.is_empty() {
            name.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        }
        name.extend(letters);
    }
    name
}
