//! An agent whose one tool counts words: `cargo run --example custom_tool -- "how long is
//! README.md?"`.

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_core::Agent;
use wstack_core::api::{
    Context, Environment, Error, Exposure, Host, Nothing, Plan, Plugin, Registry, Result, Tool,
};
use wstack_providers::Switchboard;

struct Words;

impl Plugin for Words {
    const NAME: &str = "words";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<CountWords>();
    }
}

/// Counts the words of a text file.
#[derive(Deserialize, JsonSchema)]
struct CountWords {
    path: String,
}

impl Tool<CountWords> for Words {
    const NAME: &str = "count_words";
    const EXPOSURE: Exposure = Exposure::Listed;

    async fn prepare(&self, CountWords { path }: CountWords, cx: &Context) -> Result<Plan<'_>> {
        // The plan states the read, so that the policy and the guards can refuse it before it
        // happens.
        Ok(Plan::read(&cx.resolve(&path)).then(async move |cx| {
            let bytes = cx
                .load(&path)
                .await?
                .bytes
                .ok_or_else(|| Error::not_found(format!("there is no `{path}`")))?;
            Ok(format!(
                "{} words",
                String::from_utf8_lossy(&bytes).split_whitespace().count()
            )
            .into())
        }))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let model = Switchboard::new(Environment::new(std::env::vars().collect()))
        .choose(None)
        .await?;
    let agent = Agent::builder(".")
        .model(&model.name, model.provider)
        .plugin::<Words>()
        .build()
        .await?;

    let report = agent
        .run(&std::env::args().skip(1).collect::<Vec<_>>().join(" "))
        .await?;
    println!("{}", report.answer);
    report.error.map_or(Ok(()), Err)
}
