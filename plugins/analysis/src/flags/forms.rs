//! The calls and the objects through which flags are read. All names here are folded, so each
//! serves every language.

use super::{Channel, folded};

const OWN_CALLS: [&str; 2] = ["isfeatureenabled", "usefeatureflag"];
const VALUE_TYPES: [&str; 12] = [
    "bool", "boolean", "string", "str", "number", "int", "integer", "float", "float64", "json",
    "object", "struct",
];
const TABLE_METHODS: [&str; 6] = ["get", "has", "isenabled", "enabled", "ison", "isactive"];
/// What any collection or bit set has.
const OWN_MEMBERS: [&str; 8] = [
    "length",
    "value",
    "size",
    "prototype",
    "constructor",
    "__proto__",
    "__dict__",
    "__class__",
];

pub const SERVICES: [Service; 3] = [
    Service {
        name: "LaunchDarkly",
        marks: &["launchdarkly", "ldclient"],
        knows: is_launchdarkly,
    },
    Service {
        name: "Unleash",
        marks: &["unleash"],
        knows: is_unleash,
    },
    Service {
        name: "OpenFeature",
        marks: &["openfeature"],
        knows: is_openfeature,
    },
];

pub struct Service {
    name: &'static str,
    /// What its packages and clients have in their names.
    marks: &'static [&'static str],
    knows: fn(&Call<'_>) -> Option<Fit>,
}

impl Service {
    pub fn is_named_in(&self, text: &str) -> bool {
        let text = folded(text);
        self.marks.iter().any(|it| text.contains(it))
    }
}

enum Fit {
    /// Nothing else is called so.
    Unique,
    /// It takes an import or the receiver's name to tell.
    Common,
}

pub struct Call<'a> {
    pub name: &'a str,
    /// Empty for a plain function.
    pub receiver: &'a str,
    pub arguments: usize,
}

impl Call<'_> {
    /// `imported` says for each of the [`SERVICES`] whether the file imports it.
    pub fn channel(&self, imported: [bool; 3]) -> Option<Channel> {
        if is_own_call(self.name) {
            return Some(Channel::Code);
        }
        let is_client = self.receiver.is_empty()
            || ["client", "flag", "feature", "toggle"]
                .iter()
                .any(|it| self.receiver.contains(it));
        let fits = |(service, is_imported): &(&Service, bool)| match (service.knows)(self) {
            Some(Fit::Unique) => true,
            Some(Fit::Common) => {
                *is_imported && (is_client || self.arguments > 1)
                    || service.is_named_in(self.receiver)
            }
            None => false,
        };
        let service = SERVICES
            .iter()
            .zip(imported)
            .find(fits)
            .map(|(it, _)| Channel::Service(it.name));
        let is_on_table = is_certain_table(self.receiver) && TABLE_METHODS.contains(&self.name)
            || is_table(self.receiver) && self.name == "isenabled";
        service.or(is_on_table.then_some(Channel::Code))
    }
}

pub fn is_own_call(name: &str) -> bool {
    OWN_CALLS.contains(&name)
}

pub fn is_table(name: &str) -> bool {
    name == "flags" || is_certain_table(name)
}

pub fn is_certain_table(name: &str) -> bool {
    name == "featureflags"
}

/// Whether this call returns all flags at once.
pub fn returns_table(name: &str) -> bool {
    matches!(name, "useflags" | "usefeatureflags" | "allflags")
}

pub fn may_be_flag(member: &str) -> bool {
    !OWN_MEMBERS.contains(&member)
}

fn is_launchdarkly(call: &Call<'_>) -> Option<Fit> {
    match call
        .name
        .trim_end_matches("ctx")
        .trim_end_matches("detail")
        .strip_suffix("variation")?
    {
        "" if call.receiver.ends_with("client") && call.arguments > 1 => Some(Fit::Unique),
        "" => Some(Fit::Common),
        kind => VALUE_TYPES
            .contains(&kind.trim_start_matches("use"))
            .then_some(Fit::Unique),
    }
}

fn is_unleash(call: &Call<'_>) -> Option<Fit> {
    matches!(
        call.name,
        "isenabled" | "isenabledstr" | "getvariant" | "getvariantstr" | "useflag" | "usevariant"
    )
    .then_some(Fit::Common)
}

fn is_openfeature(call: &Call<'_>) -> Option<Fit> {
    let stem = call
        .name
        .trim_end_matches("details")
        .trim_end_matches("value");
    let has_type = |kind: Option<&str>| kind.is_some_and(|it| VALUE_TYPES.contains(&it));
    match call.name {
        "useflag" | "usesuspenseflag" => Some(Fit::Common),
        _ if has_type(
            stem.strip_prefix("use")
                .and_then(|it| it.strip_suffix("flag")),
        ) =>
        {
            Some(Fit::Unique)
        }
        _ if has_type(stem.strip_prefix("get")) && stem != call.name && call.arguments > 1 => Some(
            if stem == "getboolean" && call.receiver.ends_with("client") {
                Fit::Unique
            } else {
                Fit::Common
            },
        ),
        // With a context, the key, a default and the evaluation's context.
        _ if has_type(Some(stem)) && call.arguments >= 4 && call.receiver.contains("client") => {
            Some(Fit::Common)
        }
        _ => None,
    }
}
