//! One config file, which can say on which line a key stands.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::{Map, Value};
use wstack_api::schema::Problem;
use wstack_protocol::{Error, MAX_CONFIG_BYTES, Result};

const ADVICE: &str = "correct the file; `wstack config check` checks it again";

/// A parsed file of JSON5, with its text.
#[derive(Clone)]
pub struct ConfigFile {
    /// Where the file is.
    pub path: PathBuf,
    /// The text, without its byte order mark.
    pub text: String,
    /// What the text says, which is always an object.
    pub value: Value,
}

impl ConfigFile {
    /// Reads a file, or returns `None` if there is none.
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

    /// Parses `text` as the content of the file at `path`.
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

    /// Words a problem with its file and line. `problem` lies within the value at `place`.
    pub fn describe(&self, place: &[&str], mut problem: Problem) -> String {
        problem
            .path
            .splice(..0, place.iter().map(|key| (*key).to_owned()));
        let offset = self.offset_of(&problem.path);
        format!("{}: {problem}", self.place(offset))
    }

    /// Returns the error for a problem within the value at `place`.
    pub fn error(&self, place: &[&str], problem: Problem) -> Error {
        Error::config(self.describe(place, problem)).hint(ADVICE)
    }

    /// Returns an error about the value at `place`.
    pub fn error_at(&self, place: &[&str], message: &str) -> Error {
        let problem = Problem {
            path: Vec::new(),
            message: message.into(),
        };
        self.error(place, problem)
    }

    /// Returns where the value at this path starts, or else the nearest one around it.
    fn offset_of(&self, path: &[String]) -> usize {
        let Ok(Some(mut value)) = self.tree() else {
            return 0;
        };
        let mut offset = 0;
        for key in path {
            let Some((start, inner)) = child_of(value, key) else {
                break;
            };
            offset = start;
            value = inner;
        }
        offset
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

    /// Fails if a key is set twice. The second would replace the first, and its deny rules with it.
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
            if let Some(inner) = property.value.as_object() {
                self.refuse_repeats(inner)?;
            }
        }
        Ok(())
    }
}

/// Returns a property or an element of a value, with the offset at which it starts.
fn child_of<'a>(value: ast::Value<'a>, key: &str) -> Option<(usize, ast::Value<'a>)> {
    match value {
        ast::Value::Object(object) => {
            let mut properties = object.properties.into_iter();
            let property = properties.find(|property| property.name.as_str() == key)?;
            Some((property.start(), property.value))
        }
        ast::Value::Array(array) => {
            let element = array.elements.into_iter().nth(key.parse().ok()?)?;
            Some((element.start(), element))
        }
        _ => None,
    }
}

/// Returns the options that make the parser accept JSON5.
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
        ConfigFile::parse(Path::new("file"), text.into()).map(|file| file.value)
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
