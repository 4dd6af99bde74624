//! The trait that a tool implements, and what a model is told about a tool.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Context, Error, Permission, Plan, Presentation, Result, schema};

/// A tool that a plugin offers. The doc comments of the input `I` are what the model reads.
pub trait Tool<I: DeserializeOwned + JsonSchema>: Send + Sync + 'static {
    /// The name by which the model calls the tool.
    const NAME: &'static str;
    /// Whether a call asks first, and whether it runs beside others.
    const ACCESS: Access = Access::READ_ONLY;
    /// Which models are told about the tool.
    const EXPOSURE: Exposure = Exposure::Deferred;
    /// How clients show the tool's calls and results.
    const PRESENTATION: Presentation = Presentation::OTHER;
    /// Words that `tool_search` can filter by, beside the plugin's name.
    const TAGS: &'static [&'static str] = &[];

    /// Works out what the call would do. It may read, and must change nothing.
    fn prepare(&self, input: I, cx: &Context) -> impl Future<Output = Result<Plan<'_>>> + Send;
}

/// A tool's default permission. A write to a file asks, whatever this says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access {
    /// Whether a call runs unasked when no rule speaks of it.
    pub permission: Permission,
    /// Whether the tool changes something, and so never runs beside another call.
    pub mutating: bool,
}

impl Access {
    /// The access of a tool that changes nothing. It runs unasked, and beside other calls.
    pub const READ_ONLY: Self = Self {
        permission: Permission::Auto,
        mutating: false,
    };
    /// The access of a tool that changes only wstack's own records. It runs unasked, and alone.
    pub const BOOKKEEPING: Self = Self {
        permission: Permission::Auto,
        mutating: true,
    };
    /// The access of a tool that changes the project or the world. It asks first, and runs alone.
    pub const CONFIRM: Self = Self {
        permission: Permission::Confirm,
        mutating: true,
    };
}

/// Which models are told about a tool. Any tool can be called by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// The tool is found through `tool_search`.
    Deferred,
    /// The tool is sent with the full prompt.
    Listed,
    /// The tool is sent with the compact prompt too.
    Essential,
}

/// A tool's description, with its input type erased.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name by which the model calls the tool.
    pub name: String,
    /// What the model reads about the tool.
    pub description: String,
    /// The JSON schema of the tool's input.
    pub input_schema: Value,
    /// Whether a call asks first, and whether it runs beside others.
    pub access: Access,
    /// Which models are told about the tool.
    pub exposure: Exposure,
    /// How clients show the tool's calls and results.
    pub presentation: Presentation,
    /// The words that `tool_search` can filter by.
    pub tags: Vec<String>,
}

impl ToolSpec {
    /// Returns the spec of a read-only, deferred tool.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema,
            access: Access::READ_ONLY,
            exposure: Exposure::Deferred,
            presentation: Presentation::OTHER,
            tags: Vec::new(),
        }
    }

    /// Reads a model's input, or says exactly what is wrong with it.
    pub fn parse<I: DeserializeOwned>(&self, input: &Value) -> Result<I> {
        self.expect_object(input)?;
        if let Some(unknown) = schema::unknown_keys(input, &self.input_schema).first() {
            return Err(self.invalid(unknown));
        }
        schema::deserialize(input).map_err(|problem| self.invalid(problem))
    }

    /// Checks an input that no type describes, as [`parse`](Self::parse) does. A schema that does
    /// not compile checks nothing.
    pub fn check(&self, input: &Value) -> Result<()> {
        self.expect_object(input)?;
        let checked =
            schema::Checker::new(&self.input_schema).map_or(Ok(()), |checker| checker.check(input));
        checked.map_err(|problem| self.invalid(problem))
    }

    fn expect_object(&self, input: &Value) -> Result<()> {
        if let Value::String(raw) = input
            && let Err(cause) = serde_json::from_str::<Value>(raw)
        {
            return Err(self.invalid(format!("it is not valid JSON ({cause})")));
        }
        if input.is_object() {
            Ok(())
        } else {
            Err(self.invalid("it must be a JSON object"))
        }
    }

    fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        Error::invalid(format!("invalid input for `{}`: {problem}", self.name)).hint(format!(
            "call it again; it takes {}",
            schema::signature(&self.input_schema)
        ))
    }
}
