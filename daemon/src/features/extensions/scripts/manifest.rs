//! `plugin.json`.

use std::num::NonZeroU32;
use std::path::Path;

use globset::{GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};
use wstack_api::{Error, Result, schema};
use wstack_protocol::ScriptPermissions;

use crate::base::config::ConfigFile;
use crate::features::extensions::outcome::FailurePolicy;
use crate::features::extensions::payloads::{point_named, unknown_point};

/// The manifest's name in a plugin's folder.
pub const FILE: &str = "plugin.json";

/// What a plugin says of itself, and what it asks to be allowed.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub description: String,
    pub main: Option<String>,
    pub max_execution_time_ms: Option<NonZeroU32>,
    pub failure_policy: Option<FailurePolicy>,
    #[serde(default)]
    pub permissions: ScriptPermissions,
    #[serde(skip)]
    pub readable: GlobSet,
    #[serde(skip)]
    pub writable: GlobSet,
    #[serde(skip)]
    hosts: Vec<HostPattern>,
    /// The file as it was read, so that what is installed is what was shown.
    #[serde(skip)]
    pub text: String,
}

struct HostPattern {
    host: Host,
    /// Only the names under it match, and not the host itself.
    is_wildcard: bool,
    port: u16,
}

impl Manifest {
    /// Reads and checks the manifest in a plugin's folder.
    pub fn read(folder: &Path) -> Result<Self> {
        Self::parse(folder).map_err(|error| match error.kind {
            wstack_api::ErrorKind::Config => {
                error.hint("correct the manifest; docs/extend/script-plugins.md has its keys")
            }
            _ => error,
        })
    }

    fn parse(folder: &Path) -> Result<Self> {
        let file = ConfigFile::read(&folder.join(FILE))?.ok_or_else(|| {
            Error::invalid(format!("`{}` has no {FILE}", folder.display()))
                .hint("give a plugin's folder; `wstack plugins new NAME` makes one")
        })?;
        let mut manifest: Self =
            schema::deserialize(&file.value).map_err(|problem| file.error(&[], problem))?;
        let known = schema::describe::<ScriptPermissions>().1;
        if let Some(unknown) = schema::unknown_keys(&file.value["permissions"], &known).pop() {
            return Err(file.error(&["permissions"], unknown));
        }
        // Keys such as `author` do no harm, but one that was meant to restrict must not go
        // unheeded.
        let own_schema = schema::describe::<Self>().1;
        let unknown = schema::unknown_keys(&file.value, &own_schema);
        let is_meant = |problem: &schema::Problem| {
            let key = &problem.path[0];
            let own_keys = own_schema["properties"].as_object().into_iter().flatten();
            let is_misspelt =
                wstack_api::nearest(key, own_keys.map(|(name, _)| name.as_str())).is_some();
            is_misspelt || known["properties"].get(key).is_some()
        };
        if let Some(misplaced) = unknown.into_iter().find(is_meant) {
            return Err(file.error(&[], misplaced));
        }
        if !wstack_protocol::is_plugin_name(&manifest.name) {
            return Err(file.error_at(&["name"], wstack_protocol::PLUGIN_NAME_RULE));
        }
        let wrong = |key, problem: String| file.error_at(&["permissions", key], &problem);
        let ScriptPermissions {
            read,
            write,
            network,
            hooks,
            ..
        } = &manifest.permissions;
        manifest.readable = globs(read).map_err(|why| wrong("read", why))?;
        manifest.writable = globs(write).map_err(|why| wrong("write", why))?;
        let host = |text: &String| {
            HostPattern::parse(text).ok_or_else(|| {
                wrong(
                    "network",
                    format!("`{text}` is not like `api.example.com:443`"),
                )
            })
        };
        manifest.hosts = network.iter().map(host).collect::<Result<_>>()?;
        if let Some(unknown) = hooks
            .iter()
            .flatten()
            .find(|name| point_named(name).is_none())
        {
            return Err(wrong("hooks", unknown_point(unknown)));
        }
        Ok(Self {
            text: file.text,
            ..manifest
        })
    }

    /// Returns whether the plugin may have a hook at the point with this name.
    pub fn may_hook(&self, point: &str) -> bool {
        self.permissions
            .hooks
            .as_ref()
            .is_none_or(|all| all.iter().any(|name| point_named(name) == Some(point)))
    }

    /// Returns whether the plugin may connect to this address.
    pub fn may_reach(&self, url: &Url) -> bool {
        let is_host = |pattern: &HostPattern| match (&pattern.host, url.domain()) {
            (Host::Domain(parent), Some(name)) if pattern.is_wildcard => {
                name.ends_with(&format!(".{parent}"))
            }
            (host, _) => !pattern.is_wildcard && url.host().is_some_and(|own| own == *host),
        };
        self.hosts
            .iter()
            .any(|pattern| url.port_or_known_default() == Some(pattern.port) && is_host(pattern))
    }
}

impl HostPattern {
    fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (text, 443),
        };
        let parent = host.strip_prefix("*.");
        let host = parent.unwrap_or(host);
        if host.contains('*') {
            return None;
        }
        Some(Self {
            host: Host::parse(host).ok()?,
            is_wildcard: parent.is_some(),
            port,
        })
    }
}

fn globs(patterns: &[String]) -> Result<GlobSet, String> {
    let mut all = GlobSetBuilder::new();
    for pattern in patterns {
        if Path::new(pattern).has_root()
            || pattern.starts_with('~')
            || pattern.split('/').any(|part| part == "..")
        {
            return Err(format!("`{pattern}` leaves the project"));
        }
        let inner = pattern.trim_start_matches("./");
        let whole = if inner.ends_with('/') {
            format!("{inner}**")
        } else {
            inner.into()
        };
        all.add(
            wstack_text::glob::builder(&whole)?
                .literal_separator(true)
                .build()
                .map_err(|cause| cause.to_string())?,
        );
    }
    all.build().map_err(|cause| cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_means_the_same_once_it_is_written_out() {
        crate::mutation::each_mutant(&["*.É.example:8443", "[::1]", "127.0.0.1:80"], |text| {
            if let Some(HostPattern {
                host,
                is_wildcard,
                port,
            }) = HostPattern::parse(text)
            {
                let again = HostPattern::parse(&format!("{host}:{port}"))
                    .map(|again| (again.host, again.port));
                assert_eq!(
                    (again, is_wildcard),
                    (Some((host, port)), text.starts_with("*."))
                );
            }
        });
    }
}
