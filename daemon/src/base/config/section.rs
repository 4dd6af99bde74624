//! Top-level config keys whose types belong to features.

use std::any::Any;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wstack_api::schema::{self, Problem};
use wstack_protocol::{Error, Result};

use super::ConfigFile;

/// The type of one top-level key. Once it is added to [`Sections`], the loader checks it, fills in
/// its defaults and shows it like any other key, and `Config::section` returns it.
pub trait ConfigSection:
    Default + Serialize + DeserializeOwned + JsonSchema + Any + Send + Sync
{
    /// The key in a config file.
    const KEY: &'static str;
    /// Whether a repository's config may set the key once a person trusts it.
    const IS_OPEN_TO_REPOSITORIES: bool = false;

    /// Takes in one more file that has the key. By default, a later file overrides earlier ones.
    fn add(&mut self, layer: Layer<'_>) -> Result<()> {
        *self = schema::deserialize(layer.merged).map_err(Error::config)?;
        Ok(())
    }
}

/// One config file, as a section is given it.
pub struct Layer<'a> {
    /// The file, whose value for the section has the right type.
    pub file: &'a ConfigFile,
    /// The section's value in this file, laid over its value in the earlier ones.
    pub merged: &'a Value,
    /// Where to report what is doubtful in the file.
    pub warnings: &'a mut Vec<String>,
}

/// The sections that the loader knows.
#[derive(Default)]
pub struct Sections(Vec<Kind>);

/// What the loader needs to know about a section's type.
#[derive(Clone, Copy)]
struct Kind {
    key: &'static str,
    shown_before: &'static str,
    is_open_to_repositories: bool,
    check: fn(&Value) -> Result<(), Problem>,
    schema: fn() -> Value,
    default: fn() -> Box<dyn AnySection>,
}

impl Sections {
    /// Adds a section. `wstack config show` lists it just before the key `shown_before`.
    pub fn add<T: ConfigSection>(&mut self, shown_before: &'static str) {
        self.0.push(Kind {
            key: T::KEY,
            shown_before,
            is_open_to_repositories: T::IS_OPEN_TO_REPOSITORIES,
            check: |value| schema::deserialize::<T>(value).map(drop),
            schema: || schema::describe::<T>().1,
            default: || Box::new(T::default()),
        });
    }

    /// Returns whether this key is a section that a trusted repository may set.
    pub(super) fn is_open_to_repositories(&self, key: &str) -> bool {
        self.0
            .iter()
            .any(|kind| kind.key == key && kind.is_open_to_repositories)
    }

    /// Returns the first fault in each section of a file's value.
    pub(super) fn problems(&self, value: &Value) -> Vec<Problem> {
        let mut problems = Vec::new();
        for kind in &self.0 {
            if let Some(own) = value.get(kind.key)
                && let Err(mut problem) = (kind.check)(own)
            {
                problem.path.insert(0, kind.key.into());
                problems.push(problem);
            }
        }
        problems
    }

    /// Adds each section's schema to the `properties` of the schema of a whole file.
    pub(super) fn describe(&self, properties: &mut Map<String, Value>) {
        for kind in &self.0 {
            kind.insert(properties, (kind.schema)());
        }
    }

    /// Returns every section as it is when no file sets it.
    pub(super) fn defaults(&self) -> SectionValues {
        let values = self.0.iter().map(|kind| (*kind, (kind.default)()));
        SectionValues(values.collect())
    }
}

impl Kind {
    fn insert(&self, object: &mut Map<String, Value>, value: Value) {
        let place = object.keys().position(|key| key == self.shown_before);
        object.shift_insert(place.unwrap_or(object.len()), self.key.into(), value);
    }
}

/// The value of every section, in one project.
#[derive(Default)]
pub(super) struct SectionValues(Vec<(Kind, Box<dyn AnySection>)>);

impl SectionValues {
    /// Returns the section of this type, if there is one.
    pub fn get<T: ConfigSection>(&self) -> Option<&T> {
        self.0
            .iter()
            .find_map(|(_, value)| (value.as_ref() as &dyn Any).downcast_ref())
    }

    /// Gives a file to each section that it sets. `merged` holds all files up to this one.
    pub fn add(
        &mut self,
        file: &ConfigFile,
        merged: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        for (kind, value) in &mut self.0 {
            if file.value.get(kind.key).is_some() {
                let merged = &merged[kind.key];
                value.add_layer(Layer {
                    file,
                    merged,
                    warnings,
                })?;
            }
        }
        Ok(())
    }

    /// Adds each section to the JSON form of the other keys.
    pub fn show(&self, config: &mut Map<String, Value>) {
        for (kind, value) in &self.0 {
            kind.insert(config, value.to_json());
        }
    }
}

/// A [`ConfigSection`] whose type has been erased.
trait AnySection: Any + Send + Sync {
    fn add_layer(&mut self, layer: Layer<'_>) -> Result<()>;
    fn to_json(&self) -> Value;
}

impl<T: ConfigSection> AnySection for T {
    fn add_layer(&mut self, layer: Layer<'_>) -> Result<()> {
        self.add(layer)
    }

    fn to_json(&self) -> Value {
        serde_json::json!(self)
    }
}
