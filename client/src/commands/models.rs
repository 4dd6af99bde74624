use clap::Args;
use wstack_protocol::methods::ListModels;
use wstack_protocol::{Amount, ModelInfo, ModelList, Result};

use super::Context;
use crate::output;

#[derive(Args)]
pub struct Models {
    /// Only names with this text, of every provider
    filter: Option<String>,
    /// Also the providers that you have no key for
    #[arg(long)]
    all: bool,
    /// Fetch the list from models.dev now
    #[arg(long)]
    refresh: bool,
}

impl Models {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let filter = self.filter.or(self.all.then(String::new));
        let params = ListModels {
            cwd: cx.cwd()?,
            env: cx.env(),
            filter,
            refresh: self.refresh,
        };
        let ModelList {
            models,
            fetched_at,
            warnings,
        } = crate::progress::during("fetching the list", cx.connect().await?.call(params)).await?;
        warnings.iter().for_each(output::warning);
        cx.report(&models, |models| {
            if models.is_empty() {
                return output::note(
                    "No listed model has that name. `--model` also takes models that are not listed.",
                );
            }
            output::table(["MODEL", "CONTEXT", "INPUT", "CACHED", "OUTPUT"], models.iter().map(row));
            let source = fetched_at.map(|at| format!("models.dev on {}", at.strftime("%Y-%m-%d")));
            output::note(format!(
                "US dollars a million tokens, from {}.",
                source.as_deref().unwrap_or("the bundled table")
            ));
        })
    }
}

fn row(model: &ModelInfo) -> [String; 5] {
    let known = |text: Option<String>| text.unwrap_or_else(|| "unknown".into());
    let prices = model
        .price
        .map(|it| [it.input, it.cache_read.unwrap_or(it.input), it.output]);
    let [input, cached, output] =
        [0, 1, 2].map(|at| known(prices.map(|it: [Amount; 3]| format!("${}", it[at].0))));
    [
        model.id.clone(),
        known(model.context_tokens.map(|tokens| tokens.to_string())),
        input,
        cached,
        output,
    ]
}
