//! The `fetch` tool.

use std::sync::Arc;

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use wstack_api::{
    Context, Error, ErrorKind, Get, Http, Output, Page, Plan, Presentation, Result, Tool,
};
use wstack_proxy::Proxy;
use wstack_text::round_trip;

use super::gate::Gate;
use super::own_servers::{self, OwnServers};
use super::{MAX_BODY_BYTES, Web, addresses, html};
use crate::{picture, text, worker};

const MAX_REDIRECTS: usize = 10;
const MAX_SHOWN_BYTES: usize = 40_000;
const MAX_SHOWN_ERROR_BYTES: usize = 2000;

/// Gets a web page, online documentation, an API's answer or an image from its URL. HTML comes as
/// Markdown.
#[derive(Deserialize, JsonSchema)]
pub struct Fetch {
    url: String,
    /// `text` drops links and marks; `raw` is the source as it came.
    format: Option<Format>,
    /// Where to go on in a long page, as the note at its cut says.
    offset: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Markdown,
    Text,
    Raw,
}

impl Tool<Fetch> for Web {
    const NAME: &str = "fetch";
    const PRESENTATION: Presentation = Presentation::FETCH;
    const TAGS: &[&str] = &["http", "download", "website"];

    async fn prepare(&self, fetch: Fetch, cx: &Context) -> Result<Plan<'_>> {
        let url = addresses::parse(&fetch.url)?;
        let own_servers = OwnServers::of(cx);
        let plan = if own_servers.covers(&url) {
            own_servers.plan(&url)?
        } else {
            Gate::plan(&url, cx).await?
        };
        Ok(plan.then(async move |cx| {
            let (last, page) = follow(url.clone(), fetch.format == Some(Format::Raw), &cx).await?;
            let status = page.status;
            let is_failure = !(200..300).contains(&status);
            let mut output = fetch
                .show(&last, page, is_failure, &cx)
                .await?
                .offering_addresses_in(last.as_str());
            // The agent may have written this page, so its addresses count as composed.
            if own_servers.covers(&last) {
                output.links.clear();
            }
            let output = output.with_note((last != url).then(|| format!("redirected to {last}")));
            Ok(output
                .with_note(is_failure.then(|| format!("HTTP status {status}")))
                .failed_if(is_failure))
        }))
    }
}

/// Gets a page and follows its redirects. Returns the last address and its page.
async fn follow(mut url: Url, is_raw: bool, cx: &Context) -> Result<(Url, Page)> {
    let own_servers = OwnServers::of(cx);
    let accept = if is_raw {
        "*/*"
    } else {
        "text/markdown, text/html;q=0.9, */*;q=0.8"
    };
    for hop in 0..=MAX_REDIRECTS {
        let (request, _proxy) = match request_for(&url, cx).await {
            Ok(admitted) => admitted,
            Err(mut error) if hop > 0 => {
                error.message = format!("the page redirects to `{url}`, and {}", error.message);
                return Err(error);
            }
            Err(error) => return Err(error),
        };
        let page = super::get(request, accept, cx).await?;
        let is_redirect = matches!(page.status, 301..=303 | 307 | 308);
        let Some(location) = page.headers.get("location").filter(|_| is_redirect) else {
            return Ok((url, page));
        };
        let next = addresses::redirected(&url, location)?;
        if own_servers.covers(&url) && !own_servers.covers(&next) && !cx.may_contact(next.as_str())
        {
            let error = Error::denied(format!(
                "the page redirects out of the sandbox, to `{next}`"
            ));
            return Err(error.hint("fetch that address itself if it is wanted"));
        }
        url = next;
    }
    Err(Error::limit(format!(
        "the page redirects more than {MAX_REDIRECTS} times"
    ))
    .hint("it may need cookies; the browser tools keep them"))
}

/// Returns a request that can reach only what has been admitted, and the proxy that must run while
/// it is sent, if it needs one.
async fn request_for(url: &Url, cx: &Context) -> Result<(Get, Option<Proxy>)> {
    let mut request = Get::new(url.as_str());
    if let Some(stream) = OwnServers::of(cx).connect(url).await? {
        let proxy = own_servers::proxy_to(stream)?;
        request.proxy = Some(proxy.url());
        return Ok((request, Some(proxy)));
    }
    let http = cx.service::<Arc<dyn Http>>()?;
    match Gate::of(cx).admit(url).await {
        Ok(sockets) => request.sockets = sockets,
        // Behind a proxy, only the proxy may know the internet's names.
        Err(error) if error.kind == ErrorKind::Unavailable && http.is_proxied(url.as_str()) => {}
        Err(error) => return Err(error),
    }
    Ok((request, None))
}

impl Fetch {
    async fn show(&self, url: &Url, page: Page, is_failure: bool, cx: &Context) -> Result<Output> {
        let content_type = page
            .headers
            .get("content-type")
            .map_or(String::new(), |it| it.to_lowercase());
        let too_long = page
            .is_cut
            .then(|| format!("only the first {} MiB were fetched", MAX_BODY_BYTES >> 20));
        let Some(mut text) = decode(&page.body, &content_type, page.is_cut) else {
            if picture::is_picture(&page.body) && !page.is_cut {
                return picture::attach(Output::default(), page.body, cx).await;
            }
            let note = format!(
                "{} bytes of `{content_type}` are not shown; `curl -o` can save them",
                page.body.len()
            );
            return Ok(Output::default().with_note(note).with_note(too_long));
        };
        let is_html = content_type.contains("html")
            || content_type.is_empty() && text.trim_start().starts_with('<');
        if is_html && self.format != Some(Format::Raw) {
            let job = html::Conversion {
                address: url.to_string(),
                is_plain: self.format == Some(Format::Text),
            };
            text = worker::Work::Page(job).run(text.into_bytes(), cx).await?;
        }
        let start = text.floor_char_boundary(self.offset.unwrap_or(0));
        let shown = text::first_part(
            &text[start..],
            if is_failure {
                MAX_SHOWN_ERROR_BYTES
            } else {
                MAX_SHOWN_BYTES
            },
        );
        let end = start + shown.len();
        let note = match shown.trim().is_empty() {
            true if start > 0 => Some(format!("the page ends at offset {}", text.len())),
            true if is_html => {
                Some("the page has no text; if scripts build it, use `browser_open`".into())
            }
            true => Some("the answer is empty".into()),
            false => (end < text.len()).then(|| {
                format!(
                    "{} more bytes follow; go on with offset {end}",
                    text.len() - end
                )
            }),
        };
        Ok(Output::from(round_trip::printable(shown))
            .offering_addresses_in(shown)
            .with_note(note)
            .with_note(too_long))
    }
}

/// Returns the text of a page, or `None` if it is not text. The encoding of a page that names none
/// is detected, as a browser would do.
fn decode(body: &[u8], content_type: &str, is_cut: bool) -> Option<String> {
    let label = content_type
        .split_once("charset=")
        .map(|(_, rest)| rest.split(';').next().unwrap_or(rest));
    let is_binary = ["application/pdf", "image/", "audio/", "video/"]
        .iter()
        .any(|it| content_type.starts_with(it));
    match label.and_then(|label| Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes())) {
        _ if is_binary && !content_type.contains("svg") => None,
        Some(encoding) => Some(encoding.decode(body).0.into_owned())
            .filter(|it| !wstack_text::is_binary(it.as_bytes())),
        // A character that the cut has split would make the rest look like another encoding.
        None if is_cut => {
            round_trip::decode(&body[..body.iter().rposition(u8::is_ascii).unwrap_or(0)])
                .map(|it| it.0)
        }
        None => round_trip::decode(body).map(|it| it.0),
    }
}
