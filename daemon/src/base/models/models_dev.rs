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

/// By provider, the models that can call tools. An entry that is not understood is left out.
pub fn parse(text: &str) -> Result<BTreeMap<String, Vec<ModelInfo>>> {
    let unreadable =
        |cause: String| Error::failed(format!("the list of models is unreadable: {cause}"));
    let providers: BTreeMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|it| unreadable(it.to_string()))?;
    let listed = providers.into_iter().filter_map(|(provider, entry)| {
        let models = serde_json::from_str::<Provider<'_>>(entry.get())
            .ok()?
            .models
            .into_iter();
        let models = models.filter_map(|(id, entry)| describe(format!("{provider}/{id}"), entry));
        let models: Vec<_> = models.collect();
        (!models.is_empty()).then_some((provider, models))
    });
    Some(listed.collect::<BTreeMap<_, _>>())
        .filter(|all| !all.is_empty())
        .ok_or_else(|| unreadable("it names none".into()))
}

fn describe(id: String, entry: &RawValue) -> Option<ModelInfo> {
    let model = serde_json::from_str::<Model>(entry.get())
        .ok()
        .filter(|it| it.tool_call != Some(false))?;
    let mut info = ModelInfo::default();
    info.id = id;
    [info.context_tokens, info.input_tokens, info.output_tokens] = ["context", "input", "output"]
        .map(|name| model.limit.get(name).copied().filter(|tokens| *tokens > 0));
    if let Some(Cost {
        rates,
        tiers,
        context_over_200k,
    }) = model.cost
    {
        info.price = Some(rates);
        info.tiers.extend(tiers.iter().map(|it| Tier {
            above_tokens: it.tier.size,
            price: it.rates,
        }));
        info.tiers.extend(
            context_over_200k
                .filter(|_| tiers.is_empty())
                .map(|price| Tier {
                    above_tokens: 200_000,
                    price,
                }),
        );
        info.tiers.sort_by_key(|tier| tier.above_tokens);
    }
    Some(info)
}
