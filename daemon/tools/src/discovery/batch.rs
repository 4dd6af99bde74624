use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::Extent;
use wstack_api::protocol::text::keep_ends;
use wstack_api::{Access, Context, Error, Output, Plan, Result, Tool};

use super::{Discovery, Use};
use crate::text;

const MAX_CALLS: usize = 32;
const MAX_OUTPUT_BYTES: usize = 90_000;

/// Makes several tool calls in one step, each under its own permission, and returns their results
/// in order.
#[derive(Deserialize, JsonSchema)]
pub struct Batch {
    /// 32 at most.
    calls: Vec<Use>,
    /// Start no more calls once one has failed.
    stop_on_error: Option<bool>,
    /// True by default: neighbours that only read run together. Any other call always runs alone.
    parallel: Option<bool>,
}

impl Tool<Batch> for Discovery {
    const NAME: &str = "batch_tool_use";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, batch: Batch, _: &Context) -> Result<Plan<'_>> {
        if !(1..=MAX_CALLS).contains(&batch.calls.len()) {
            return Err(
                Error::invalid(format!("a batch has 1 to {MAX_CALLS} calls")).hint("split it"),
            );
        }
        if batch
            .calls
            .iter()
            .any(|call| [<Self as Tool<Batch>>::NAME, "tool_use"].contains(&&*call.tool))
        {
            return Err(Error::invalid("a batch cannot hold a batch or `tool_use`")
                .hint("list the inner calls themselves"));
        }
        let names: Vec<_> = batch.calls.iter().map(|call| call.tool.as_str()).collect();
        Ok(Plan::new()
            .unasked()
            .about(names.join(", "))
            .then(|cx| batch.run(cx)))
    }
}

impl Batch {
    async fn run(self, cx: Context) -> Result<Output> {
        let tools = cx.tools();
        let may_share = |call: &Use| {
            self.parallel != Some(false)
                && tools
                    .iter()
                    .any(|it| it.name == call.tool && !it.access.mutating)
        };
        let mut results = Vec::new();
        for group in self.calls.chunk_by(|a, b| may_share(a) && may_share(b)) {
            let calls = group
                .iter()
                .map(|it| (it.tool.clone(), it.input.clone().unwrap_or_default().into()));
            results.extend(cx.call_tools(calls.collect()).await);
            if !cx.may_go_on()
                || self.stop_on_error == Some(true) && results.iter().any(|it| it.is_error)
            {
                break;
            }
        }
        let share = fair_share(results.iter().map(|it| it.content.len()).collect());
        let (unmade, mut output) = (self.calls.len() - results.len(), Output::default());
        for (result, number) in results.into_iter().zip(1..) {
            let outcome = if result.is_error { " failed" } else { "" };
            for sighting in result.sightings {
                let is_shown = matches!(sighting.extent, Extent::Lines { .. });
                let text = if is_shown {
                    result.content.trim_end()
                } else {
                    ""
                };
                output.sightings.push((sighting, text.into()));
            }
            let content = keep_ends(result.content, share);
            output.text += &format!(
                "=== {number}. {}{outcome}\n{}\n",
                result.name,
                content.trim_end()
            );
            output.is_error |= result.is_error;
            output.images.extend(result.images);
        }
        Ok(output.with_note(
            (unmade > 0).then(|| format!("{} did not run", text::counted(unmade, "more call"))),
        ))
    }
}

/// The size to cut results to, so that short ones stay whole and all fit.
fn fair_share(mut sizes: Vec<usize>) -> usize {
    sizes.sort_unstable();
    let mut room = MAX_OUTPUT_BYTES;
    for (at, size) in sizes.iter().enumerate() {
        match room / (sizes.len() - at) {
            share if share < *size => return share,
            _ => room -= size,
        }
    }
    MAX_OUTPUT_BYTES
}
