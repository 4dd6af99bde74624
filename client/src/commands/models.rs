//! `wstack models`: lists models with their sizes and prices.

use clap::Args;
use wstack_protocol::methods::ListModels;
use wstack_protocol::{Amount, ModelInfo, ModelList, Result};

use super::Context;
use crate::{output, progress};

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
        let connection = cx.connect().await?;
        let list = progress::during("fetching the list", connection.call(params)).await?;
        output::warnings(&list.warnings);
        cx.report(&list.models, |_| show(&list))
    }
}

fn show(list: &ModelList) {
    if list.models.is_empty() {
        output::note(
            "No listed model has that name. `--model` also takes models that are not listed.",
        );
        return;
    }
    let header = ["MODEL", "CONTEXT", "INPUT", "CACHED", "OUTPUT"];
    output::table(header, list.models.iter().map(row));
    let source = match list.fetched_at {
        Some(at) => format!("models.dev on {}", at.strftime("%Y-%m-%d")),
        None => "the bundled table".into(),
    };
    output::note(format!("US dollars a million tokens, from {source}."));
}

fn row(model: &ModelInfo) -> [String; 5] {
    let dollars = |amount: Option<Amount>| match amount {
        Some(amount) => format!("${}", amount.0),
        None => "unknown".into(),
    };
    let context = match model.context_tokens {
        Some(tokens) => tokens.to_string(),
        None => "unknown".into(),
    };
    let price = model.price;
    [
        model.id.clone(),
        context,
        dollars(price.map(|price| price.input)),
        dollars(price.map(|price| price.cache_read.unwrap_or(price.input))),
        dollars(price.map(|price| price.output)),
    ]
}
