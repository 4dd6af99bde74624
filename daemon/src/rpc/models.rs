//! Models, their keys, and what they have cost.

use wstack_api::{blocking, suggest};
use wstack_core::models::Bundled;
use wstack_protocol::methods::{
    ChooseModel, ChosenModel, GetCost, ListKeys, ListModels, OfferModel, SetKey,
};
use wstack_protocol::{CostReport, Error, KeyInfo, ModelList, Result};
use wstack_providers::key_variable;

use super::Call;
use crate::base::config::Config;

use crate::base::keys::NewKey;
use crate::base::models::{ADDRESS_VARIABLE, Catalog};

const MAX_KEY_BYTES: usize = 16 << 10;

pub async fn list(Call { daemon, .. }: Call, params: ListModels) -> Result<ModelList> {
    let loaded = daemon.configs.load(&*daemon.projects.of(&params.cwd)?)?;
    let (config, mut list) = (&loaded.config, ModelList::default());
    let (env, uses_copy) = (
        config.environment(params.env),
        config.features.models_registry,
    );
    match Catalog::address(&env).filter(|_| uses_copy) {
        Some(address) if params.refresh => {
            daemon
                .models
                .catalog
                .fetch(address, &env, &daemon.models.connections)
                .await?
        }
        Some(address) if daemon.models.catalog.is_due() => {
            let failure = daemon
                .models
                .catalog
                .fetch(address, &env, &daemon.models.connections)
                .await
                .err();
            list.warnings.extend(
                failure.map(|error| format!("{}; this list may be out of date", error.message)),
            );
        }
        None if params.refresh => {
            return Err(
                Error::config("fetching the list of models is switched off").hint(format!(
                    "see `features.modelsRegistry` and {ADDRESS_VARIABLE}"
                )),
            );
        }
        _ => {}
    }
    let catalog = daemon.models.catalog.clone();
    list.fetched_at = catalog.fetched_at().filter(|_| uses_copy);
    list.models = blocking(move || {
        Ok(if uses_copy {
            catalog.all()
        } else {
            Bundled::all().collect()
        })
    })
    .await?;

    let (ids, stored) = (config.provider_ids(), daemon.keys.list()?);
    let has_key = |id: &str| {
        let variable = key_variable(id);
        config.names_provider(id)
            || env.get(&variable).is_some()
            || stored.iter().any(|it| it.variable == variable)
    };
    let mut shown: Vec<_> = ids
        .iter()
        .filter(|id| params.filter.is_none() && has_key(id))
        .collect();
    let filter = params.filter.unwrap_or_default().to_lowercase();
    let is_of = |model: &str, providers: &[&String]| {
        providers
            .iter()
            .any(|id| model.split('/').next() == Some(id))
    };
    if !list.models.iter().any(|info| is_of(&info.id, &shown)) {
        shown = ids.iter().collect();
    }
    list.models
        .retain(|info| is_of(&info.id, &shown) && info.id.to_lowercase().contains(&filter));
    let overrides = loaded.plugins.price_overrides();
    for info in &mut list.models {
        if let Some(rates) = overrides.find(&info.id) {
            (info.price, info.tiers) = (Some(rates), Vec::new());
        }
    }
    Ok(list)
}

pub async fn choose(Call { daemon, .. }: Call, params: ChooseModel) -> Result<ChosenModel> {
    let config = daemon
        .configs
        .load(&*daemon.projects.of(&params.cwd)?)?
        .config;
    let mut key_problems = Vec::new();
    let env = daemon
        .keys
        .complete(config.environment(params.env), &mut key_problems)
        .await?;
    let chosen = daemon
        .models
        .switchboard(&config, &env)
        .choose(params.model.as_deref());
    let model = chosen
        .await
        .map(|chosen| chosen.name)
        .map_err(|mut error| {
            key_problems
                .iter()
                .for_each(|problem| error.message += &format!("; {problem}"));
            error
        })?;
    let known = daemon.models.registry(&config).find(&model);
    let configured = config.limits().context.effective_max_context.map(u64::from);
    Ok(ChosenModel {
        model,
        window_tokens: configured.or_else(|| known?.window()),
    })
}

pub async fn offer(
    Call { daemon, .. }: Call,
    params: OfferModel,
) -> Result<Option<wstack_protocol::StarterOffer>> {
    let config = daemon
        .configs
        .load(&*daemon.projects.of(&params.cwd)?)?
        .config;
    let mut key_problems = Vec::new();
    let env = daemon
        .keys
        .complete(config.environment(params.env), &mut key_problems)
        .await?;
    // Someone whose keyring is only locked should hear of that instead.
    let is_needed = key_problems.is_empty()
        && daemon
            .models
            .switchboard(&config, &env)
            .has_only_the_starter()
            .await;
    Ok(is_needed
        .then(|| daemon.models.starter.offer(&config, &env))
        .flatten())
}

pub async fn cost(Call { daemon, .. }: Call, params: GetCost) -> Result<CostReport> {
    let root = params
        .cwd
        .map(|cwd| daemon.projects.of(&cwd))
        .transpose()?
        .map(|project| project.main.clone());
    blocking(move || match params.session_id {
        Some(reference) => {
            let id = daemon.sessions.find(&reference, root.as_deref())?.id;
            daemon
                .spending
                .report(params.days, daemon.projects.folders(), |charge| {
                    charge.session_id == id
                })
        }
        None => daemon
            .spending
            .report(params.days, daemon.projects.folders(), |it| {
                root.as_ref()
                    .is_none_or(|root| root.to_string_lossy() == it.project)
            }),
    })
    .await
}

pub async fn keys(Call { daemon, .. }: Call, _: ListKeys) -> Result<Vec<KeyInfo>> {
    daemon.keys.list()
}

pub async fn set_key(Call { daemon, .. }: Call, params: SetKey) -> Result<KeyInfo> {
    let config = daemon
        .configs
        .load(&*daemon.projects.of(&params.cwd)?)?
        .config;
    let (env, (variable, for_provider)) = (
        config.environment(params.env),
        variable_of(&params.name, &config)?,
    );
    let Some(value) = params
        .value
        .as_deref()
        .map(|it| it.trim_start_matches('\u{feff}').trim())
    else {
        return daemon.keys.remove(&variable, &env).await;
    };
    if value.is_empty() || value.len() > MAX_KEY_BYTES || value.contains('\0') {
        return Err(Error::invalid(format!(
            "a key must be text of up to {} KiB",
            MAX_KEY_BYTES >> 10
        ))
        .hint("nothing was stored; paste the key at the prompt, or pipe it in"));
    }
    if for_provider && !value.chars().all(|it| it.is_ascii_graphic()) {
        return Err(Error::invalid(
            "the key has spaces, line breaks or other characters that no key has",
        )
        .hint("nothing was stored; give the key alone"));
    }
    daemon
        .keys
        .set(
            NewKey {
                variable: &variable,
                value,
                for_provider,
                vault_only: params.vault,
            },
            &env,
        )
        .await
}

/// Also says whether it holds a provider's key. The name is not repeated, as it may be a key typed
/// in its place.
fn variable_of(name: &str, config: &Config) -> Result<(String, bool)> {
    let (ids, name) = (
        config.provider_ids(),
        if name == "gemini" { "google" } else { name },
    );
    if ids.iter().any(|id| id == name) {
        return Ok((key_variable(name), true));
    }
    let is_plain = name
        .chars()
        .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == '_');
    if is_plain && name.len() <= 100 && name.contains('_') {
        return Ok((
            name.into(),
            config.key_variables().any(|it| it == name)
                || ids.iter().any(|id| key_variable(id) == name),
        ));
    }
    let otherwise = format!(
        "give one of {}, or a variable such as NPM_TOKEN",
        ids.join(", ")
    );
    Err(
        Error::invalid("that is neither a provider nor a variable's name").hint(suggest(
            name,
            ids.iter().map(String::as_str),
            &otherwise,
        )),
    )
}
