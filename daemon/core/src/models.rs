//! Context sizes and prices.

use wstack_api::model_family;
use wstack_api::protocol::{Amount, ModelInfo, Rates, Tier};

/// Knows models. It is asked at every step, so it must be quick and must not use the network.
pub trait ModelsRegistry: Send + Sync {
    /// Looks a model up by its `provider/model`.
    fn find(&self, model: &str) -> Option<ModelInfo>;
}

/// The table that is compiled in.
pub struct Bundled;

const TABLE: &str = include_str!("models/bundled.txt");

/// Whoever else serves one of these providers' models is taken to charge the same.
const MAKERS: &[&str] = &[
    "anthropic",
    "openai",
    "google",
    "deepseek",
    "xai",
    "mistral",
    "moonshotai",
    "zai",
];

/// A model on the user's own machine has neither its maker's price nor its maker's context size.
const LOCAL: &[&str] = &["ollama", "llamacpp", "lmstudio", "vllm", "local"];

impl Bundled {
    /// Lists every model in the table.
    pub fn all() -> impl Iterator<Item = ModelInfo> {
        TABLE
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(parse)
    }

    /// Looks a model up by its id in the table, and by no other spelling.
    pub fn exactly(id: &str) -> Option<ModelInfo> {
        TABLE
            .lines()
            .find(|line| {
                line.strip_prefix(id)
                    .is_some_and(|rest| rest.starts_with(' '))
            })
            .and_then(parse)
    }
}

impl ModelsRegistry for Bundled {
    fn find(&self, model: &str) -> Option<ModelInfo> {
        spellings(model).iter().find_map(|id| Self::exactly(id))
    }
}

/// Returns the ids under which a model may be listed, best first.
pub fn spellings(model: &str) -> Vec<String> {
    let (provider, id) = model.split_once('/').unwrap_or(("", model));
    if LOCAL.contains(&provider) {
        return Vec::new();
    }
    let family = model_family(id).to_lowercase();
    // OpenRouter writes `claude-sonnet-4.5`.
    let family = if family.starts_with("claude") {
        family.replace('.', "-")
    } else {
        family
    };
    let makers = MAKERS
        .iter()
        .flat_map(|maker| [format!("{maker}/{id}"), format!("{maker}/{family}")]);
    [model.to_owned(), format!("{provider}/{family}")]
        .into_iter()
        .chain(makers)
        .collect()
}

/// Reads one row of the table.
fn parse(line: &str) -> Option<ModelInfo> {
    let mut fields = line.split_whitespace();
    let mut info = ModelInfo::default();
    info.id = fields.next()?.into();
    let numbers: Vec<Option<f64>> = fields.map(|field| field.parse().ok()).collect();
    let number = |at: usize| numbers.get(at).copied().flatten();
    let tokens = |at: usize| number(at).map(|count| count as u64);
    let rates = |at: usize| {
        Some(Rates {
            input: Amount(number(at)?),
            output: Amount(number(at + 1)?),
            cache_read: number(at + 2).map(Amount),
            cache_write: number(at + 3).map(Amount),
        })
    };
    info.context_tokens = tokens(0);
    info.input_tokens = tokens(1);
    info.output_tokens = tokens(2);
    info.price = rates(3);
    if let Some(above_tokens) = tokens(7)
        && let Some(price) = rates(8)
    {
        info.tiers.push(Tier {
            above_tokens,
            price,
        });
    }
    Some(info)
}

#[cfg(test)]
mod tests {
    use wstack_api::Usage;

    use super::*;

    #[test]
    fn every_row_is_whole() {
        for info in Bundled::all() {
            assert!(
                info.window() > Some(4000) && info.price.is_some(),
                "{info:?}"
            );
        }
    }

    #[test]
    fn a_model_is_found_by_its_other_names_but_not_on_a_local_server() {
        let found = |name| Bundled.find(name).map(|info| info.id);
        for name in [
            "anthropic/claude-sonnet-4-5-20250929",
            "openrouter/anthropic/claude-sonnet-4.5",
        ] {
            assert_eq!(found(name).as_deref(), Some("anthropic/claude-sonnet-4-5"));
        }
        assert_eq!(found("ollama/deepseek-v4-flash"), None);
        assert_eq!(found("openai/gpt-5.5-next"), None);
    }

    #[test]
    fn a_long_request_pays_the_higher_tier() {
        let cost = |tokens| {
            let mut usage = Usage::default();
            usage.input_tokens = tokens;
            Bundled.find("openai/gpt-5.5").unwrap().cost(&usage)
        };
        assert_eq!([cost(200_000), cost(300_000)], [Some(1.0), Some(3.0)]);
    }
}
