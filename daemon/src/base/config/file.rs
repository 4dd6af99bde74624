//! One config file, which can say on which line a key stands.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::{Map, Value};
use wstack_api::schema::Problem;
use wstack_protocol::{Error, MAX_CONFIG_BYTES, Result};

const ADVICE: &str = "correct the file; `wstack config check` checks it again";

#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    /// Without its byte order mark.
    pub text: String,
    /// Always an object.
    pub value: Value,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let unreadable = |cause| {
            Error::config(format!("cannot read `{}`: {cause}", path.display())).hint(ADVICE)
        };
        match path.metadata() {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                    && !path.is_symlink() =>
            {
                return Ok(None);
            }
            Err(cause) => return Err(unreadable(cause.to_string())),
            Ok(found) if !found.is_file() || found.len() > MAX_CONFIG_BYTES => {
                return Err(unreadable(
                    "it is not a regular file of at most 1 MiB".into(),
                ));
            }
            Ok(_) => {}
        }
        let bytes = std::fs::read(path).map_err(|cause| unreadable(cause.to_string()))?;
        let decoded = wstack_text::decode(&bytes);
        if decoded.is_lossy {
            return Err(unreadable("it is not saved as UTF-8".into()));
        }
        Self::parse(path, decoded.text).map(Some)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let mut file = Self {
            path: path.into(),
            text,
            value: Value::Null,
        };
        file.value = match file.tree()? {
            None => Map::new().into(),
            Some(ast::Value::Object(object)) => {
                file.refuse_repeats(&object)?;
                ast::Value::Object(object).into()
            }
            Some(_) => {
                return Err(file.error_at(&[], "the file must hold one object, in `{` and `}`"));
            }
        };
        Ok(file)
    }

    /// Returns the top-level keys, in the file's order.
    pub fn keys(&self) -> Vec<String> {
        let object = self.value.as_object();
        object.into_iter().flat_map(Map::keys).cloned().collect()
    }

    /// Takes a top-level key out of the value. The text keeps it.
    pub fn remove(&mut self, key: &str) {
        if let Some(object) = self.value.as_object_mut() {
            object.shift_remove(key);
        }
    }

    /// `problem` lies within the value at `place`.
    pub fn describe(&self, place: &[&str], mut problem: Problem) -> String {
        problem
            .path
            .splice(..0, place.iter().map(|key| (*key).to_owned()));
        let (mut value, mut offset) = (self.tree().ok().flatten(), 0);
        for key in &problem.path {
            let found = match value {
                Some(ast::Value::Object(object)) => object
                    .properties
                    .into_iter()
                    .find(|it| it.name.as_str() == key)
                    .map(|it| (it.start(), it.value)),
                Some(ast::Value::Array(array)) => key
                    .parse()
                    .ok()
                    .and_then(|index| array.elements.into_iter().nth(index))
                    .map(|it| (it.start(), it)),
                _ => None,
            };
            offset = found.as_ref().map_or(offset, |(start, _)| *start);
            value = found.map(|(_, value)| value);
        }
        format!("{}: {problem}", self.place(offset))
    }

    pub fn error(&self, place: &[&str], problem: Problem) -> Error {
        Error::config(self.describe(place, problem)).hint(ADVICE)
    }

    pub fn error_at(&self, place: &[&str], message: &str) -> Error {
        self.error(
            place,
            Problem {
                path: Vec::new(),
                message: message.into(),
            },
        )
    }

    fn place(&self, offset: usize) -> String {
        format!(
            "{}:{}",
            self.path.display(),
            self.text[..offset].matches('\n').count() + 1
        )
    }

    fn tree(&self) -> Result<Option<ast::Value<'_>>> {
        let parsed = jsonc_parser::parse_to_ast(&self.text, &Default::default(), &parse_options());
        parsed.map(|parsed| parsed.value).map_err(|cause| {
            Error::config(format!(
                "{}:{}: {}",
                self.place(cause.range().start),
                cause.column_display(),
                cause.kind()
            ))
            .hint(ADVICE)
        })
    }

    /// The second of two keys would replace the first, and its deny rules with it.
    fn refuse_repeats(&self, object: &ast::Object<'_>) -> Result<()> {
        let mut names = std::collections::HashSet::new();
        for property in &object.properties {
            let name = property.name.as_str();
            if !names.insert(name) {
                return Err(Error::config(format!(
                    "{}: `{name}` is set twice",
                    self.place(property.start())
                ))
                .hint("merge the two"));
            }
            property
                .value
                .as_object()
                .map_or(Ok(()), |inner| self.refuse_repeats(inner))?;
        }
        Ok(())
    }
}

/// JSON5.
pub(super) fn parse_options() -> jsonc_parser::ParseOptions {
    jsonc_parser::ParseOptions {
        allow_missing_commas: false,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    fn read(text: &str) -> Result<Value> {
        ConfigFile::parse(Path::new("file"), text.into()).map(|it| it.value)
    }

    #[test]
    fn a_file_is_an_object_or_an_error_at_one_of_its_lines() {
        each_mutant(
            &[
                "{\n  // é\n  \"a\":\"é\", b: [0x1, .5, {'c': null},],\n  /* d */ \"e\": {\"a\": 2}\n}\n",
            ],
            |text| match read(text) {
                Ok(value) => assert!(value.is_object()),
                Err(error) => {
                    let line: usize = error.message.split(':').nth(1).unwrap().parse().unwrap();
                    assert!((1..=text.split('\n').count()).contains(&line));
                }
            },
        );
    }

    #[test]
    fn nesting_has_a_limit_that_the_stack_has_room_for() {
        assert!(read(&("{a:".repeat(250) + "1" + &"}".repeat(250))).is_ok());
        assert!(read(&nested("{a:", "1", "}")).is_err() && read(&nested("[", "1", "]")).is_err());
    }
}
