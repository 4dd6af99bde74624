//! Reads what search services answer. An answer in an unknown shape is an error, never "no
//! results".

use htmd::node::Node;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use wstack_api::{Error, Result};

use super::html;

pub const OTHER_SERVICE: &str =
    "try again later; the user can choose another service in `tools.search`";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Service {
    DuckDuckGo,
    Brave,
    SearXng,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::DuckDuckGo => "DuckDuckGo",
            Self::Brave => "Brave",
            Self::SearXng => "SearXNG",
        }
    }

    pub fn read(self, body: &[u8]) -> Result<Vec<Hit>> {
        let json = || serde_json::from_slice::<Value>(body).unwrap_or_default();
        let hits = match self {
            Self::DuckDuckGo => duckduckgo(&html::parse(body)?.root())?,
            Self::Brave => brave(&json()),
            Self::SearXng => searxng(&json())?,
        };
        hits.ok_or_else(|| {
            Error::unavailable(format!(
                "the answer from {} is not a list of results",
                self.name()
            ))
            .hint(OTHER_SERVICE)
        })
    }
}

fn duckduckgo(page: &Node<'_>) -> Result<Option<Vec<Hit>>> {
    if page
        .find(|it| {
            it.attr("class")
                .is_some_and(|class| class.contains("anomaly-modal"))
        })
        .is_some()
    {
        return Err(Error::unavailable(
            "DuckDuckGo takes this machine for a bot, and asks for a captcha",
        )
        .hint(OTHER_SERVICE));
    }
    let mut hits = Vec::new();
    collect(page, &mut hits);
    Ok(Some(hits)
        .filter(|hits| !hits.is_empty() || page.find(|it| has_class(it, "no-results")).is_some()))
}

fn collect(node: &Node<'_>, hits: &mut Vec<Hit>) {
    if !has_class(node, "result") {
        return node
            .children()
            .iter()
            .for_each(|child| collect(&child, hits));
    }
    let part = |class: &str| node.find(|it| has_class(it, class));
    let Some(link) = part("result__a").filter(|_| !has_class(node, "result--ad")) else {
        return;
    };
    let Some(url) = link
        .attr("href")
        .and_then(|it| Url::parse("https://duckduckgo.com").ok()?.join(&it).ok())
    else {
        return;
    };
    // Most links lead through a page of its own, with the target as `uddg`.
    let target = url
        .query_pairs()
        .find(|(name, _)| name == "uddg")
        .map(|(_, target)| target.into_owned());
    hits.push(Hit {
        title: html::one_line(&link),
        url: target.unwrap_or_else(|| url.into()),
        snippet: part("result__snippet")
            .map(|it| html::one_line(&it))
            .unwrap_or_default(),
    });
}

fn has_class(node: &Node<'_>, class: &str) -> bool {
    node.attr("class")
        .is_some_and(|all| all.split_whitespace().any(|it| it == class))
}

/// Its texts are HTML, and `web` is missing where nothing was found.
fn brave(answer: &Value) -> Option<Vec<Hit>> {
    let text = |value: &Value| {
        let parsed = html::parse(value.as_str().unwrap_or_default().as_bytes());
        parsed
            .map(|it| html::one_line(&it.root()))
            .unwrap_or_default()
    };
    let hit = |it: &Value| {
        Some(Hit {
            title: text(&it["title"]),
            url: it["url"].as_str()?.into(),
            snippet: text(&it["description"]),
        })
    };
    match answer["web"]["results"].as_array() {
        Some(results) => Some(results.iter().filter_map(hit).collect()),
        None => (answer["type"] == "search").then(Vec::new),
    }
}

fn searxng(answer: &Value) -> Result<Option<Vec<Hit>>> {
    let text = |value: &Value| {
        value
            .as_str()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let hit = |it: &Value| {
        Some(Hit {
            title: text(&it["title"]),
            url: it["url"].as_str()?.into(),
            snippet: text(&it["content"]),
        })
    };
    let hits: Option<Vec<_>> = answer["results"]
        .as_array()
        .map(|all| all.iter().filter_map(hit).collect());
    let silent = &answer["unresponsive_engines"];
    if hits.as_ref().is_some_and(Vec::is_empty) && silent.get(0).is_some() {
        return Err(Error::unavailable(format!(
            "SearXNG got no answer from its engines: {silent}"
        ))
        .hint(OTHER_SERVICE));
    }
    Ok(hits)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{cuts, each_mutant};

    #[test]
    fn a_cut_answer_is_an_error_and_a_damaged_one_gives_single_lines() {
        let page = r#"<div class="result"><a class="result__a" href="/l/?uddg=https%3A%2F%2Fa">É <b>a</b></a></div>"#;
        for (service, sample) in [
            (Service::DuckDuckGo, page),
            (
                Service::Brave,
                r#"{"web":{"results":[{"url":"https://a","title":"É <b>a</b>"}]}}"#,
            ),
            (
                Service::SearXng,
                r#"{"results":[{"url":"https://a","title":"É\na"}]}"#,
            ),
        ] {
            let read = |text: &str| service.read(text.as_bytes());
            assert!(
                matches!(&read(sample).unwrap()[..], [it] if it.title == "É a" && it.url == "https://a")
            );
            assert_eq!(
                cuts(sample).find(|it| read(it).is_ok_and(|hits| hits.is_empty())),
                None
            );
            each_mutant(&[sample], |text| {
                assert!(
                    read(text)
                        .iter()
                        .flatten()
                        .all(|it| !it.title.contains('\n'))
                )
            });
        }
    }
}
