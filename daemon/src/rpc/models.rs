//! The methods for models, their keys, and what they have cost.

use std::path::Path;
use std::sync::Arc;

use wstack_api::{Environment, blocking, suggest};
use wstack_core::models::Bundled;
use wstack_protocol::methods::{
    ChooseModel, ChosenModel, GetCost, ListKeys, ListModels, OfferModel, SetKey, Variables,
};
use wstack_protocol::{CostReport, Error, KeyInfo, ModelInfo, ModelList, Result, StarterOffer};
use wstack_providers::key_variable;

use super::{Call, Table};
use crate::base::config::Config;
use crate::base::keys::NewKey;
use crate::base::models::{ADDRESS_VARIABLE, Catalog, Models};
use crate::daemon::Daemon;

const MAX_KEY_BYTES: usize = 16 << 10;
const MAX_VARIABLE_BYTES: usize = 100;

pub(super) fn register(table: &mut Table) {
    table.anyone(cost);
    // Listing models may fetch prices from an address that the caller names.
    table.people(list).people(choose).people(offer);
    table.people(keys).people(set_key);
}

async fn list(Call { daemon, .. }: Call, params: ListModels) -> Result<ModelList> {
    let loaded = daemon.configs.load(&*daemon.projects.of(&params.cwd)?)?;
    let config = &loaded.config;
    let env = config.environment(params.env);
    let mut list = ModelList::default();
    let warning = refresh_catalog(&daemon.models, config, &env, params.refresh).await?;
    list.warnings.extend(warning);
    if config.features.models_registry {
        let catalog = daemon.models.catalog.clone();
        list.fetched_at = catalog.fetched_at();
        list.models = blocking(move || Ok(catalog.all())).await?;
    } else {
        list.models = blocking(|| Ok(Bundled::all().collect())).await?;
    }

    // Without a filter, only the providers that have a key are shown, if any has.
    let stored = daemon.keys.list()?;
    let has_key = |provider: &String| {
        let variable = key_variable(provider);
        config.names_provider(provider)
            || env.get(&variable).is_some()
            || stored.iter().any(|key| key.variable == variable)
    };
    let all = config.provider_ids();
    let with_key: Vec<_> = all.iter().filter(|id| has_key(id)).cloned().collect();
    let has_usable = list.models.iter().any(|model| is_of(model, &with_key));
    let shown = if params.filter.is_none() && has_usable {
        with_key
    } else {
        all
    };
    let filter = params.filter.unwrap_or_default().to_lowercase();
    list.models
        .retain(|model| is_of(model, &shown) && model.id.to_lowercase().contains(&filter));

    let own_prices = loaded.plugins.price_overrides();
    for model in &mut list.models {
        if let Some(rates) = own_prices.find(&model.id) {
            model.price = Some(rates);
            model.tiers.clear();
        }
    }
    Ok(list)
}

/// Fetches the catalog if that is asked for or due. A failure is an error only if it was asked
/// for, and is otherwise returned as a warning.
async fn refresh_catalog(
    models: &Models,
    config: &Config,
    env: &Environment,
    is_asked_for: bool,
) -> Result<Option<String>> {
    let address = Catalog::address(env).filter(|_| config.features.models_registry);
    let Some(address) = address else {
        if is_asked_for {
            let hint = format!("see `features.modelsRegistry` and {ADDRESS_VARIABLE}");
            return Err(Error::config("fetching the list of models is switched off").hint(hint));
        }
        return Ok(None);
    };
    if !is_asked_for && !models.catalog.is_due() {
        return Ok(None);
    }
    match models
        .catalog
        .fetch(address, env, &models.connections)
        .await
    {
        Ok(()) => Ok(None),
        Err(error) if is_asked_for => Err(error),
        Err(error) => Ok(Some(format!(
            "{}; this list may be out of date",
            error.message
        ))),
    }
}

fn is_of(model: &ModelInfo, providers: &[String]) -> bool {
    let provider = model.id.split('/').next();
    providers.iter().any(|id| provider == Some(id))
}

async fn choose(Call { daemon, .. }: Call, params: ChooseModel) -> Result<ChosenModel> {
    let config = config_in(&daemon, &params.cwd)?;
    let mut key_problems = Vec::new();
    let sent = config.environment(params.env);
    let env = daemon.keys.complete(sent, &mut key_problems).await?;
    let switchboard = daemon.models.switchboard(&config, &env);
    let model = match switchboard.choose(params.model.as_deref()).await {
        Ok(chosen) => chosen.name,
        Err(mut error) => {
            for problem in key_problems {
                error.message += &format!("; {problem}");
            }
            return Err(error);
        }
    };
    let known = daemon.models.registry(&config).find(&model);
    let configured = config.limits().context.effective_max_context.map(u64::from);
    Ok(ChosenModel {
        model,
        window_tokens: configured.or_else(|| known?.window()),
    })
}

async fn offer(Call { daemon, .. }: Call, params: OfferModel) -> Result<Option<StarterOffer>> {
    let config = config_in(&daemon, &params.cwd)?;
    let mut key_problems = Vec::new();
    let sent = config.environment(params.env);
    let env = daemon.keys.complete(sent, &mut key_problems).await?;
    // Someone whose keyring is only locked should hear of that instead.
    if !key_problems.is_empty() {
        return Ok(None);
    }
    let switchboard = daemon.models.switchboard(&config, &env);
    if !switchboard.has_only_the_starter().await {
        return Ok(None);
    }
    Ok(daemon.models.starter.offer(&config, &env))
}

async fn cost(Call { daemon, .. }: Call, params: GetCost) -> Result<CostReport> {
    let project = params.cwd.map(|cwd| daemon.projects.of(&cwd)).transpose()?;
    blocking(move || {
        let main = project.as_ref().map(|project| project.main.as_path());
        let find = |reference: String| daemon.registry.find(&reference, main);
        let session = params.session_id.map(find).transpose()?;
        let folders = daemon.projects.folders();
        daemon
            .spending
            .report(params.days, folders, |charge| match &session {
                Some(session) => charge.session_id == session.id,
                None => main.is_none_or(|main| main.to_string_lossy() == charge.project),
            })
    })
    .await
}

async fn keys(Call { daemon, .. }: Call, _: ListKeys) -> Result<Vec<KeyInfo>> {
    daemon.keys.list()
}

/// Stores a key, or without a value removes it.
async fn set_key(Call { daemon, .. }: Call, params: SetKey) -> Result<KeyInfo> {
    let config = config_in(&daemon, &params.cwd)?;
    let env = config.environment(params.env);
    let variable = variable_of(&params.name, &config)?;
    let Some(value) = &params.value else {
        return daemon.keys.remove(&variable, &env).await;
    };
    let mut providers = config.provider_ids().into_iter();
    let key = NewKey {
        variable: &variable,
        value: value.trim_start_matches('\u{feff}').trim(),
        for_provider: config.key_variables().any(|name| name == variable)
            || providers.any(|id| key_variable(&id) == variable),
        vault_only: params.vault,
    };
    check_key(&key)?;
    let stored = daemon.keys.set(key, &env).await?;
    daemon.setups.secrets.announce_change();
    // What can go on must not still show as waiting once the command has returned.
    daemon.tasks.supplier.supply_all(&Variables::new()).await;
    Ok(stored)
}

fn check_key(key: &NewKey<'_>) -> Result<()> {
    let value = key.value;
    if value.is_empty() || value.len() > MAX_KEY_BYTES || value.contains('\0') {
        let message = format!("a key must be text of up to {} KiB", MAX_KEY_BYTES >> 10);
        return Err(Error::invalid(message)
            .hint("nothing was stored; paste the key at the prompt, or pipe it in"));
    }
    if key.for_provider && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
        let message = "the key has spaces, line breaks or other characters that no key has";
        return Err(Error::invalid(message).hint("nothing was stored; give the key alone"));
    }
    Ok(())
}

/// Returns the variable that a provider's id or a variable's name stands for. An error does not
/// repeat the name, as it may be a key that was typed in its place.
fn variable_of(name: &str, config: &Config) -> Result<String> {
    let name = if name == "gemini" { "google" } else { name };
    let ids = config.provider_ids();
    if ids.iter().any(|id| id == name) {
        return Ok(key_variable(name));
    }
    let is_plain = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    if name.bytes().all(is_plain) && name.len() <= MAX_VARIABLE_BYTES && name.contains('_') {
        return Ok(name.into());
    }
    let otherwise = format!(
        "give one of {}, or a variable such as NPM_TOKEN",
        ids.join(", ")
    );
    let hint = suggest(name, ids.iter().map(String::as_str), &otherwise);
    Err(Error::invalid("that is neither a provider nor a variable's name").hint(hint))
}

fn config_in(daemon: &Daemon, cwd: &Path) -> Result<Arc<Config>> {
    Ok(daemon.configs.load(&*daemon.projects.of(cwd)?)?.config)
}
