use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;
use wstack_api::{
    Context, Effect, Error, Get, Host, Output, Plan, Plugin, Presentation, Registry, Result, Tool,
    lock,
};

use super::addresses;
use super::gate::Gate;
use super::results::{Hit, OTHER_SERVICE, Service};
use crate::{text, worker};

/// Brave's limit.
const MAX_QUERY_CHARS: usize = 400;
const MAX_RESULTS: usize = 50;
const MAX_PAGES: usize = 3;
const CACHED_FOR: Duration = Duration::from_secs(600);
const CACHED_PAGES: usize = 32;
const KEY_VARIABLES: [&str; 2] = ["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"];

pub struct WebSearch {
    config: SearchConfig,
    cache: Arc<Cache>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SearchConfig {
    /// The service for a call that names none.
    provider: Source,
    duckduckgo_url: String,
    brave_url: String,
    /// An instance that allows the format `json`.
    searxng_url: Option<String>,
}

impl Default for SearchConfig {
    fn default() -> Self {
        Self {
            provider: Source::Duckduckgo,
            duckduckgo_url: "https://html.duckduckgo.com/html/".into(),
            brave_url: "https://api.search.brave.com/res/v1/web/search".into(),
            searxng_url: None,
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Source {
    Duckduckgo,
    Brave,
    Searxng,
    Google,
    Bing,
}

/// Pages of results by their address, oldest first. Sessions share it, as they share the services'
/// rate limits.
#[derive(Default)]
struct Cache(Mutex<VecDeque<(Url, Instant, Vec<Hit>)>>);

impl Plugin for WebSearch {
    const NAME: &str = "search";
    type Config = SearchConfig;

    fn start(config: SearchConfig, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            cache: host.daemon_shared(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Search>();
    }
}

/// Searches the web, and returns the titles, addresses and excerpts of pages on the internet.
/// `fetch` reads one.
#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
    /// 10 by default, 50 at most.
    num_results: Option<usize>,
    /// The user's choice by default. `google` and `bing` need SearXNG.
    source: Option<Source>,
    /// Ask again, though the same was asked in the last ten minutes.
    skip_cache: Option<bool>,
}

impl Tool<Search> for WebSearch {
    const NAME: &str = "search";
    const PRESENTATION: Presentation = Presentation::FETCH;
    const TAGS: &[&str] = &["web"];

    async fn prepare(&self, search: Search, cx: &Context) -> Result<Plan<'_>> {
        let (query, wanted) = (search.query.trim(), search.num_results.unwrap_or(10));
        if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) {
            return Err(
                Error::invalid(format!("a query has 1 to {MAX_QUERY_CHARS} characters"))
                    .hint("give a few keywords"),
            );
        }
        if !(1..=MAX_RESULTS).contains(&wanted) {
            return Err(
                Error::invalid(format!("`num_results` is 1 to {MAX_RESULTS}"))
                    .hint("call it again"),
            );
        }
        let (service, url) = self.address(search.source.unwrap_or(self.config.provider), query)?;
        // The user chose the address, so it may be a private one.
        let plan = if cx.is_network_closed() {
            Gate::plan(&url, cx).await?
        } else {
            Plan::new().and(Effect::Fetch(url.to_string()))
        };
        let is_fresh = search.skip_cache == Some(true);
        Ok(plan
            .at_configured_host()
            .about(query)
            .then(async move |cx| {
                let (mut hits, mut note) = (Vec::<Hit>::new(), None);
                for number in 0..if service == Service::DuckDuckGo {
                    1
                } else {
                    MAX_PAGES
                } {
                    let known = hits.len();
                    match self.page(service, url.clone(), number, is_fresh, &cx).await {
                        Ok(page) => page.into_iter().for_each(|hit| {
                            hits.extend(hits.iter().all(|it| it.url != hit.url).then_some(hit));
                        }),
                        Err(error) if number == 0 => return Err(error),
                        Err(error) => {
                            note = Some(format!("no more results came: {}", error.message))
                        }
                    }
                    if hits.len() >= wanted || hits.len() < known + 10 {
                        break;
                    }
                }
                let entry = |(hit, number): (&Hit, usize)| {
                    let [title, url, snippet] =
                        [(&hit.title, 200), (&hit.url, 2000), (&hit.snippet, 400)]
                            .map(|(text, most)| text::shortened(text, most));
                    format!("{number}. {title}\n   {url}\n   {snippet}")
                        .trim_end()
                        .to_owned()
                        + "\n"
                };
                let listing: String = hits.iter().zip(1..).take(wanted).map(entry).collect();
                Ok(Output::from(listing.as_str())
                    .offering_addresses_in(&listing)
                    .with_note(note)
                    .with_note(
                        hits.is_empty()
                            .then(|| "no results; try other words".into()),
                    ))
            }))
    }
}

impl WebSearch {
    fn address(&self, source: Source, query: &str) -> Result<(Service, Url)> {
        let searxng = || {
            let base = self.config.searxng_url.as_deref().ok_or_else(|| {
                Error::config("this source needs a SearXNG instance")
                    .hint("leave `source` out; the user can set `tools.search.searxngUrl`")
            })?;
            Ok::<_, Error>(format!(
                "{}/search",
                base.trim_end_matches('/').trim_end_matches("/search")
            ))
        };
        let (service, base, options): (_, _, &[_]) = match source {
            Source::Duckduckgo => (Service::DuckDuckGo, self.config.duckduckgo_url.clone(), &[]),
            Source::Brave => (
                Service::Brave,
                self.config.brave_url.clone(),
                &[("count", "20")],
            ),
            Source::Searxng => (Service::SearXng, searxng()?, &[("format", "json")]),
            Source::Google => (
                Service::SearXng,
                searxng()?,
                &[("format", "json"), ("engines", "google")],
            ),
            Source::Bing => (
                Service::SearXng,
                searxng()?,
                &[("format", "json"), ("engines", "bing")],
            ),
        };
        let mut url = addresses::parse(&base).map_err(|error| {
            Error::config(format!(
                "the address of {} is wrong: {}",
                service.name(),
                error.message
            ))
            .hint("the user can correct it in `tools.search`")
        })?;
        url.query_pairs_mut()
            .append_pair("q", query)
            .extend_pairs(options);
        Ok((service, url))
    }

    async fn page(
        &self,
        service: Service,
        mut url: Url,
        number: usize,
        is_fresh: bool,
        cx: &Context,
    ) -> Result<Vec<Hit>> {
        match service {
            _ if number == 0 => {}
            Service::Brave => {
                _ = url
                    .query_pairs_mut()
                    .append_pair("offset", &number.to_string())
            }
            _ => {
                _ = url
                    .query_pairs_mut()
                    .append_pair("pageno", &(number + 1).to_string())
            }
        }
        lock(&self.cache.0)
            .retain(|(other, at, _)| at.elapsed() < CACHED_FOR && !(is_fresh && *other == url));
        if let Some((.., hits)) = lock(&self.cache.0).iter().find(|(other, ..)| *other == url) {
            return Ok(hits.clone());
        }
        let hits = ask(service, &url, cx).await?;
        let mut cache = lock(&self.cache.0);
        cache.push_back((
            url,
            Instant::now(),
            hits.iter().take(MAX_RESULTS).cloned().collect(),
        ));
        let excess = cache.len().saturating_sub(CACHED_PAGES);
        cache.drain(..excess);
        Ok(hits)
    }
}

async fn ask(service: Service, url: &Url, cx: &Context) -> Result<Vec<Hit>> {
    let mut request = Get::new(url.as_str());
    if service == Service::Brave {
        let key = KEY_VARIABLES.iter().find_map(|name| cx.env().get(name));
        let key = key.ok_or_else(|| {
            Error::config("Brave needs a key").hint("the user can set `BRAVE_API_KEY`")
        })?;
        request
            .headers
            .insert("x-subscription-token".into(), key.into());
    }
    let accept = if service == Service::DuckDuckGo {
        "text/html"
    } else {
        "application/json"
    };
    let page = super::get(request, accept, cx).await?;
    let hint = match (service, page.status) {
        (_, 200..300) => return worker::Work::Search(service).run(page.body, cx).await,
        (Service::Brave, 401 | 403 | 422) => "the user can check `BRAVE_API_KEY`",
        (Service::SearXng, 403) => "its `settings.yml` must list `json` in `search.formats`",
        (_, 300..=399 | 404) => "the user can check its address in `tools.search`",
        _ => OTHER_SERVICE,
    };
    Err(Error::unavailable(format!(
        "{} answered with HTTP status {}",
        service.name(),
        page.status
    ))
    .hint(hint))
}
