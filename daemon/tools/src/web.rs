//! Tools that reach the network.

pub mod addresses;
mod fetch;
pub mod gate;
pub mod html;
pub mod own_servers;
pub mod results;
pub mod search;

use std::sync::Arc;

use wstack_api::{Context, Error, Get, Host, Http, Nothing, Page, Plugin, Registry, Result};

pub use self::search::SearchConfig;

const MAX_BODY_BYTES: usize = 5 << 20;

pub struct Web;

impl Plugin for Web {
    const NAME: &str = "web";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<fetch::Fetch>();
    }
}

async fn get(mut request: Get, accept: &str, cx: &Context) -> Result<Page> {
    let agent = format!(
        "Mozilla/5.0 (compatible; wstack/{})",
        wstack_api::protocol::VERSION
    );
    request.headers.extend([
        ("user-agent".into(), agent),
        ("accept".into(), accept.into()),
    ]);
    request.max_bytes = MAX_BODY_BYTES;
    let http: Arc<dyn Http> = cx.service()?;
    cx.cancellation()
        .run_until_cancelled(http.get(&request))
        .await
        .ok_or_else(|| Error::failed("interrupted"))?
}
