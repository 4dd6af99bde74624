//! Builds the OpenRPC document that describes every method.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::{Method, Subscription};

/// An OpenRPC document that is being built.
pub(super) struct Document {
    generator: SchemaGenerator,
    methods: Vec<Value>,
}

impl Document {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft07()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            generator: settings.into_generator(),
            methods: Vec::new(),
        }
    }

    /// Adds a method.
    pub fn method<M: Method>(&mut self) {
        let entry = self.entry::<M, M::Result>(M::NAME);
        self.methods.push(entry);
    }

    /// Adds the methods that start and end a subscription.
    pub fn subscription<S: Subscription>(&mut self) {
        let mut entry = self.entry::<S, u64>(S::NAME);
        let item = self.generator.subschema_for::<S::Item>();
        entry["x-notification"] = json!({ "name": S::NOTIFICATION, "result": item });
        self.methods.push(entry);
        self.methods.push(json!({
            "name": S::UNSUBSCRIBE,
            "description": format!("Ends what `{}` started.", S::NAME),
            "params": [{ "name": "subscription", "required": true, "schema": { "type": "integer" } }],
            "result": { "name": "result", "schema": { "type": "boolean" } },
        }));
    }

    /// Returns the document, with the schemas that its methods refer to.
    pub fn finish(mut self) -> Value {
        json!({
            "openrpc": "1.3.2",
            "info": { "title": "wstack", "version": crate::VERSION },
            "methods": self.methods,
            "components": { "schemas": self.generator.take_definitions(true) },
        })
    }

    fn entry<P: JsonSchema, R: JsonSchema>(&mut self, name: &str) -> Value {
        let schema = P::json_schema(&mut self.generator).to_value();
        let required = |field: &str| {
            schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&field.into()))
        };
        let params: Vec<_> = (schema["properties"].as_object().into_iter().flatten())
            .map(|(field, schema)| json!({ "name": field, "required": required(field), "schema": schema }))
            .collect();
        json!({
            "name": name,
            "description": schema["description"],
            "paramStructure": "by-name",
            "params": params,
            "result": { "name": "result", "schema": self.generator.subschema_for::<R>() },
        })
    }
}
