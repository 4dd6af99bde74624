//! The hooks, tools and commands that a running script has registered.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::protocol::text::headline;
use wstack_api::{Access, Error, Matcher, Permission, Result, ToolSpec, schema};

use super::capabilities::Capabilities;
use crate::features::extensions::outcome::FailurePolicy;
use crate::features::extensions::payloads::{point_named, unknown_point};

const MAX_REGISTRATIONS: usize = 200;
const MAX_DESCRIPTION_BYTES: usize = 32 << 10;

/// A script's request to add or withdraw a hook, a tool or a command.
#[derive(Deserialize)]
pub struct Registration {
    handler: u64,
    #[serde(flatten)]
    what: What,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum What {
    Hook {
        point: String,
        matcher: Option<Matcher>,
        failure_policy: Option<FailurePolicy>,
    },
    Tool {
        name: String,
        description: Option<String>,
        input_schema: Option<Value>,
        permission: Option<Permission>,
        mutating: Option<bool>,
    },
    Command {
        name: String,
        description: Option<String>,
    },
    Withdraw,
}

/// What a script has registered, each by the number of its handler, which counts up.
#[derive(Default)]
pub struct Offer {
    pub hooks: BTreeMap<u64, Arc<ScriptHook>>,
    pub tools: BTreeMap<u64, Arc<ToolSpec>>,
    /// The name and the help.
    pub commands: BTreeMap<u64, (String, String)>,
    /// What the module says of itself.
    pub description: String,
    /// Why a hook was refused, if one was.
    pub refused_hook: Option<String>,
}

/// One hook of a script.
pub struct ScriptHook {
    /// The point's own name.
    pub point: &'static str,
    /// The name under which the script registered the hook.
    pub spelling: String,
    pub matcher: Option<Matcher>,
    pub failure_policy: Option<FailurePolicy>,
}

impl Offer {
    /// Carries out a registration, unless the manifest forbids it or its name is taken, here or
    /// among the tools of `others`.
    pub fn add(
        &mut self,
        Registration { handler, what }: Registration,
        plugin: &Capabilities,
        others: &[Arc<ToolSpec>],
    ) -> Result<()> {
        let refuse = |why: String| Err(Error::denied(why));
        match what {
            What::Withdraw => {
                self.hooks.remove(&handler);
                self.tools.remove(&handler);
                self.commands.remove(&handler);
            }
            _ if self.hooks.len() + self.tools.len() + self.commands.len() >= MAX_REGISTRATIONS => {
                return refuse(format!(
                    "more than {MAX_REGISTRATIONS} hooks, tools and commands"
                ));
            }
            What::Hook {
                point: spelling,
                matcher,
                failure_policy,
            } => {
                let point = point_named(&spelling)
                    .ok_or_else(|| Error::denied(unknown_point(&spelling)))?;
                if !plugin.manifest.may_hook(point) {
                    return refuse(format!(
                        "a hook at {spelling}, which is not in `permissions.hooks`"
                    ));
                }
                let failure_policy = failure_policy.or(plugin.manifest.failure_policy);
                let hook = ScriptHook {
                    point,
                    spelling,
                    matcher,
                    failure_policy,
                };
                self.hooks.insert(handler, Arc::new(hook));
            }
            What::Tool {
                name,
                description,
                input_schema,
                permission,
                mutating,
            } => {
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
                if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) {
                    return refuse(format!(
                        "the tool `{name}`: a name is 1 to 64 letters, digits, `_` and `-`"
                    ));
                }
                let mut known = others.iter().chain(self.tools.values());
                if plugin.launcher.is_reserved(&name)
                    || known.any(|tool| tool.name.eq_ignore_ascii_case(&name))
                {
                    return refuse(format!("the tool `{name}`, because the name is taken"));
                }
                let schema =
                    input_schema.unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
                let mut spec = ToolSpec::new(&name, description.unwrap_or_default(), schema);
                if spec.description.len() + wstack_api::json_bytes(&spec.input_schema)
                    > MAX_DESCRIPTION_BYTES
                {
                    return refuse(format!(
                        "the tool `{name}`: its description and schema are over 32 KiB"
                    ));
                }
                if let Err(cause) = schema::Checker::new(&spec.input_schema) {
                    return refuse(format!(
                        "the tool `{name}`: its `inputSchema` is wrong: {cause}"
                    ));
                }
                spec.access = match (
                    permission.unwrap_or(Permission::Confirm),
                    mutating.unwrap_or(true),
                ) {
                    (Permission::Auto, true) => Access::CONFIRM,
                    (permission, mutating) => Access {
                        permission,
                        mutating,
                    },
                };
                spec.tags = vec![plugin.name.clone()];
                self.tools.insert(handler, Arc::new(spec));
            }
            What::Command { name, description } => {
                let name = name.trim_start_matches('/');
                if !wstack_api::is_command_name(name) || name.len() > 64 {
                    return refuse(format!(
                        "the command `/{name}`: a name is up to 64 letters, digits, `_`, `-` and \
                         `:`"
                    ));
                }
                if wstack_core::commands::is_built_in(name)
                    || self.commands.values().any(|(known, _)| known == name)
                {
                    return refuse(format!("the command `/{name}`, because the name is taken"));
                }
                self.commands.insert(
                    handler,
                    (name.into(), headline(&description.unwrap_or_default(), 200)),
                );
            }
        }
        Ok(())
    }
}
