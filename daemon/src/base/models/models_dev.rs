//! The list that models.dev publishes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use wstack_protocol::{Error, ModelInfo, Rates, Result, Tier};

#[derive(Deserialize)]
struct Provider<'a> {
    #[serde(borrow)]
    models: BTreeMap<String, &'a RawValue>,
}

#[derive(Deserialize)]
struct Model {
    tool_call: Option<bool>,
    #[serde(default)]
    limit: BTreeMap<String, u64>,
    cost: Option<Cost>,
}

#[derive(Deserialize)]
struct Cost {
    #[serde(flatten)]
    rates: Rates,
    #[serde(default)]
    tiers: Vec<CostTier>,
    context_over_200k: Option<Rates>,
}

#[derive(Deserialize)]
struct CostTier {
    #[serde(flatten)]
    rates: Rates,
    tier: Threshold,
}

#[derive(Deserialize)]
struct Threshold {
    size: u64,
}

/// Returns the models that can call tools, by provider. An entry that is not understood is left
/// out.
pub fn parse(text: &str) -> Result<BTreeMap<String, Vec<ModelInfo>>> {
    let unreadable =
        |cause: &str| Error::failed(format!("the list of models is unreadable: {cause}"));
    let providers: BTreeMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|cause| unreadable(&cause.to_string()))?;
    let mut listed = BTreeMap::new();
    for (name, entry) in providers {
        let Ok(provider) = serde_json::from_str::<Provider<'_>>(entry.get()) else {
            continue;
        };
        let models: Vec<_> = provider
            .models
            .into_iter()
            .filter_map(|(id, entry)| describe(format!("{name}/{id}"), entry))
            .collect();
        if !models.is_empty() {
            listed.insert(name, models);
        }
    }
    if listed.is_empty() {
        return Err(unreadable("it names none"));
    }
    Ok(listed)
}

fn describe(id: String, entry: &RawValue) -> Option<ModelInfo> {
    let model: Model = serde_json::from_str(entry.get()).ok()?;
    if model.tool_call == Some(false) {
        return None;
    }
    let limit = |name: &str| model.limit.get(name).copied().filter(|tokens| *tokens > 0);
    let mut info = ModelInfo::default();
    info.id = id;
    info.context_tokens = limit("context");
    info.input_tokens = limit("input");
    info.output_tokens = limit("output");
    if let Some(cost) = &model.cost {
        info.price = Some(cost.rates);
        info.tiers = cost.tiers();
    }
    Some(info)
}

impl Cost {
    /// Returns the prices for long requests, the lowest threshold first.
    fn tiers(&self) -> Vec<Tier> {
        let mut tiers = Vec::new();
        for listed in &self.tiers {
            tiers.push(Tier {
                above_tokens: listed.tier.size,
                price: listed.rates,
            });
        }
        if tiers.is_empty()
            && let Some(price) = self.context_over_200k
        {
            tiers.push(Tier {
                above_tokens: 200_000,
                price,
            });
        }
        tiers.sort_by_key(|tier| tier.above_tokens);
        tiers
    }
}
