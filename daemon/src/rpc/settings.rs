//! The methods for config, permission rules and trust.

use std::path::Path;

use serde_json::{Map, Value, json};
use wstack_api::{Environment, blocking, schema};
use wstack_core::permission::Rule;
use wstack_protocol::methods::{
    Done, FileChanged, GetConfig, GetTrust, ListRules, SetConfig, SetRule, SetTrust,
};
use wstack_protocol::{ConfigReport, Error, Result, RuleAction, RuleInfo, TrustStatus};

use super::{Call, Table};
use crate::base::config::{ConfigLoader, edit, profile};
use crate::base::project::{Project, digest_of};

const HIDDEN: &str = "[hidden]";

pub(super) fn register(table: &mut Table) {
    table.anyone(config).anyone(rules).anyone(trust);
    table.people(set_config).people(set_rule).people(set_trust);
}

async fn config(Call { daemon, .. }: Call, params: GetConfig) -> Result<ConfigReport> {
    let loaded = daemon.configs.load(&*daemon.projects.of(&params.cwd)?)?;
    let mut switches = Map::new();
    let mut options = Map::new();
    for plugin in &loaded.catalog {
        switches.insert(plugin.name().into(), loaded.is_enabled(plugin).into());
        let complete = plugin.with_defaults(&loaded.plugins.options(plugin));
        options.insert(plugin.name().into(), complete);
    }
    let mut config = loaded.config.to_json();
    config["plugins"] = switches.into();
    config["extensions"] = options.into();
    hide_keys(&mut config);
    Ok(ConfigReport {
        config,
        files: loaded.files,
        warnings: loaded.warnings,
    })
}

/// Replaces whatever may hold a key: `apiKey`, an address's query, secret variables and headers.
fn hide_keys(config: &mut Value) {
    for (key, value) in config.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("apiKey", value @ Value::String(_)) => *value = HIDDEN.into(),
            ("url", Value::String(url)) => {
                if let Some((address, _query)) = url.split_once('?') {
                    *url = format!("{address}?{HIDDEN}");
                }
            }
            ("env", Value::Object(variables)) => {
                let texts = variables
                    .iter()
                    .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
                for name in Environment::new(texts.collect()).secrets().keys() {
                    variables[name] = HIDDEN.into();
                }
            }
            ("headers", Value::Object(headers)) => {
                for value in headers.values_mut() {
                    *value = HIDDEN.into();
                }
            }
            (_, value) => hide_keys(value),
        }
    }
}

/// Sets a key in a config file, or without a value removes it.
async fn set_config(Call { daemon, .. }: Call, params: SetConfig) -> Result<FileChanged> {
    let SetConfig {
        cwd,
        key,
        value,
        scope,
    } = params;
    let file = daemon.projects.of(&cwd)?.config_file(scope);
    if let Some(value) = &value {
        let nest = |inner, name: &String| json!({ name: inner });
        let nested = key.iter().rev().fold(value.clone(), nest);
        let unknown = schema::unknown_keys(&nested, daemon.configs.schema());
        if let Some(unknown) = unknown.into_iter().next() {
            return Err(Error::config(unknown)
                .hint("nothing was changed; `wstack config show` has every key"));
        }
    }
    let place = if daemon.home.profile_file().as_ref() == Some(&file) {
        profile::place_of(&key)
    } else {
        key.clone()
    };
    let change = move |root: &_| match edit::set_key(root, &place, value.as_ref()) {
        // The key may have been written by hand, in its usual place.
        Err(_) if value.is_none() => edit::set_key(root, &key, None),
        outcome => outcome,
    };
    blocking(move || {
        let warnings = edit::edit(&file, &daemon.configs, change)?;
        Ok(FileChanged { file, warnings })
    })
    .await
}

async fn rules(Call { daemon, .. }: Call, params: ListRules) -> Result<Vec<RuleInfo>> {
    let project = daemon.projects.of(&params.cwd)?;
    let mut all = Vec::new();
    let mut add = |rules: &[Rule], action, source: &Path| {
        all.extend(rules.iter().map(|rule| RuleInfo {
            rule: rule.to_string(),
            action,
            source: source.into(),
        }));
    };
    for configured in daemon.configs.load(&project)?.rules {
        add(&[configured.rule], configured.action, &configured.file);
    }
    let saved = project.saved_rules.reload()?;
    add(&saved.allow, RuleAction::Allow, &project.saved_rules.path);
    add(&saved.deny, RuleAction::Deny, &project.saved_rules.path);
    for (_, file) in daemon.projects.enclosing_rules(&project.root) {
        add(&file.reload()?.deny, RuleAction::Deny, &file.path);
    }
    Ok(all)
}

/// Saves a rule, or without an action removes it.
async fn set_rule(Call { daemon, .. }: Call, params: SetRule) -> Result<Done> {
    let SetRule { cwd, rule, action } = params;
    let project = daemon.projects.of(&cwd)?;
    let parsed = rule.parse()?;
    let has_changed = blocking(move || project.saved_rules.set(&[parsed], action)).await?;
    if !has_changed && action.is_none() {
        return Err(Error::not_found(format!("`{rule}` is not a saved rule"))
            .hint("`wstack permissions list` shows where each rule comes from"));
    }
    Ok(Done {})
}

async fn trust(Call { daemon, .. }: Call, params: GetTrust) -> Result<TrustStatus> {
    trust_status(&daemon.configs, &*daemon.projects.of(&params.cwd)?)
}

/// Trusts the repository's config that has this digest, or without one withdraws the trust.
async fn set_trust(Call { daemon, .. }: Call, params: SetTrust) -> Result<TrustStatus> {
    let project = daemon.projects.of(&params.cwd)?;
    blocking(move || {
        let offered = daemon.configs.load(&project)?.offered;
        if let Some(digest) = &params.digest
            && *digest != digest_of(&offered.whole())
        {
            let message = "the repository's config changed while you were looking at it";
            return Err(Error::conflict(message).hint("run `wstack trust` again"));
        }
        project.set_trust(params.digest.map(|_| &offered))?;
        daemon.plugins.apply(&project, |_| false)?;
        trust_status(&daemon.configs, &project)
    })
    .await
}

fn trust_status(configs: &ConfigLoader, project: &Project) -> Result<TrustStatus> {
    let loaded = configs.load(project)?;
    let config = loaded.offered.whole();
    Ok(TrustStatus {
        project: project.root.clone(),
        trusted: loaded.trusted && loaded.trusts_server_list,
        digest: digest_of(&config),
        config,
    })
}
