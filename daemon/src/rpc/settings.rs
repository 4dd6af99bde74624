//! Config, permission rules and trust.

use std::path::PathBuf;

use serde_json::{Map, Value, json};
use wstack_api::{blocking, schema};
use wstack_protocol::methods::{
    Done, FileChanged, GetConfig, GetTrust, ListRules, Scope, SetConfig, SetRule, SetTrust,
};
use wstack_protocol::{ConfigReport, Error, Result, RuleAction, RuleInfo, TrustStatus};

use super::Call;
use crate::base::config::{edit, profile};
use crate::base::project::{Project, digest_of};
use crate::daemon::Daemon;

pub fn config_file(daemon: &Daemon, project: &Project, scope: Scope) -> PathBuf {
    match scope {
        Scope::User => daemon.home.config_file(),
        Scope::Project => project.local_config(),
    }
}

pub async fn config(Call { daemon, .. }: Call, params: GetConfig) -> Result<ConfigReport> {
    let loaded = daemon.configs.load(&*daemon.projects.of(&params.cwd)?)?;
    let mut config = loaded.config.to_json();
    let for_each = |describe: &dyn Fn(&_) -> Value| -> Map<_, _> {
        loaded
            .catalog
            .iter()
            .map(|plugin| (plugin.name().to_owned(), describe(plugin)))
            .collect()
    };
    config["plugins"] = for_each(&|plugin| loaded.is_enabled(plugin).into()).into();
    config["extensions"] =
        for_each(&|plugin| plugin.with_defaults(&loaded.plugins.options(plugin))).into();
    hide_keys(&mut config);
    Ok(ConfigReport {
        config,
        files: loaded.files,
        warnings: loaded.warnings,
    })
}

fn hide_keys(config: &mut Value) {
    for (key, value) in config.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("apiKey", value @ Value::String(_)) => *value = "[hidden]".into(),
            ("url", Value::String(url)) if url.contains('?') => {
                url.replace_range(url.find('?').unwrap_or_default().., "?[hidden]")
            }
            ("env", Value::Object(variables)) => {
                let texts = variables
                    .iter()
                    .filter_map(|(name, it)| Some((name.clone(), it.as_str()?.to_owned())));
                for name in wstack_api::Environment::new(texts.collect())
                    .secrets()
                    .keys()
                {
                    variables[name] = "[hidden]".into();
                }
            }
            ("headers", Value::Object(headers)) => headers
                .values_mut()
                .for_each(|value| *value = "[hidden]".into()),
            (_, value) => hide_keys(value),
        }
    }
}

pub async fn set_config(
    Call { daemon, .. }: Call,
    SetConfig {
        cwd,
        key,
        value,
        scope,
    }: SetConfig,
) -> Result<FileChanged> {
    let file = config_file(&daemon, &*daemon.projects.of(&cwd)?, scope);
    let nested = value.clone().map(|value| {
        key.iter()
            .rev()
            .fold(value, |inner, name| json!({ name: inner }))
    });
    if let Some(unknown) = nested
        .iter()
        .flat_map(|nested| schema::unknown_keys(nested, daemon.configs.schema()))
        .next()
    {
        return Err(
            Error::config(unknown).hint("nothing was changed; `wstack config show` has every key")
        );
    }
    let is_profile = daemon.home.profile_file().as_ref() == Some(&file);
    let place = if is_profile {
        profile::place_of(&key)
    } else {
        key.clone()
    };
    blocking(move || {
        let warnings = edit::edit(&file, &daemon.configs, |root| {
            match edit::set_key(root, &place, value.as_ref()) {
                // The key may have been written by hand, in its usual place.
                Err(_) if value.is_none() => edit::set_key(root, &key, None),
                outcome => outcome,
            }
        })?;
        Ok(FileChanged { file, warnings })
    })
    .await
}

pub async fn rules(Call { daemon, .. }: Call, params: ListRules) -> Result<Vec<RuleInfo>> {
    let project = daemon.projects.of(&params.cwd)?;
    let (mut rules, saved) = (
        daemon.configs.load(&project)?.rules,
        project.saved_rules.reload()?,
    );
    for (list, action) in [
        (&saved.allow, RuleAction::Allow),
        (&saved.deny, RuleAction::Deny),
    ] {
        rules.extend(
            list.iter()
                .map(|rule| (rule.clone(), action, project.saved_rules.path.clone())),
        );
    }
    for (_, file) in daemon.projects.enclosing_rules(&project.root) {
        rules.extend(
            file.reload()?
                .deny
                .iter()
                .map(|rule| (rule.clone(), RuleAction::Deny, file.path.clone())),
        );
    }
    Ok(rules
        .into_iter()
        .map(|(rule, action, source)| RuleInfo {
            rule: rule.to_string(),
            action,
            source,
        })
        .collect())
}

pub async fn set_rule(
    Call { daemon, .. }: Call,
    SetRule { cwd, rule, action }: SetRule,
) -> Result<Done> {
    let (project, parsed) = (daemon.projects.of(&cwd)?, rule.parse()?);
    if blocking(move || project.saved_rules.set(&[parsed], action)).await? || action.is_some() {
        return Ok(Done {});
    }
    Err(Error::not_found(format!("`{rule}` is not a saved rule"))
        .hint("`wstack permissions list` shows where each rule comes from"))
}

pub async fn trust(Call { daemon, .. }: Call, params: GetTrust) -> Result<TrustStatus> {
    trust_status(&daemon, &*daemon.projects.of(&params.cwd)?)
}

pub async fn set_trust(
    Call { daemon, .. }: Call,
    SetTrust { cwd, digest }: SetTrust,
) -> Result<TrustStatus> {
    let project = daemon.projects.of(&cwd)?;
    blocking(move || {
        let offered = daemon.configs.load(&project)?.offered;
        if digest.is_some() && digest != Some(digest_of(&offered.whole())) {
            return Err(Error::conflict(
                "the repository's config changed while you were looking at it",
            )
            .hint("run `wstack trust` again"));
        }
        project.set_trust(digest.map(|_| &offered))?;
        super::plugins::apply(&daemon, &project, |_| false)?;
        trust_status(&daemon, &project)
    })
    .await
}

fn trust_status(daemon: &Daemon, project: &Project) -> Result<TrustStatus> {
    let loaded = daemon.configs.load(project)?;
    let (trusted, config) = (
        loaded.trusted && loaded.trusts_server_list,
        loaded.offered.whole(),
    );
    Ok(TrustStatus {
        project: project.root.clone(),
        trusted,
        digest: digest_of(&config),
        config,
    })
}
