//! A webhook's address, and the shape that its posts take. No error holds the address or a header.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;
use wstack_api::protocol::text::keep_ends;
use wstack_api::{Error, ErrorKind, Http, Result};

use super::Config;
use super::notification::{Level, Notification};

/// The most text in a post for people. ntfy turns a message of more than 4096 bytes into a file,
/// and Slack asks for no more than 4000 characters.
const MAX_TEXT_BYTES: usize = 3500;

// The `format` option. Doc comments here would turn its list of values into a list of schemas.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Auto,
    Json,
    Ntfy,
    Slack,
}

/// Where posts go, and how.
#[derive(PartialEq)]
pub struct Endpoint {
    address: String,
    headers: BTreeMap<String, String>,
    timeout: Duration,
    shape: Shape,
}

#[derive(PartialEq)]
enum Shape {
    Json,
    Ntfy { topic: String },
    Slack,
}

/// Why a post was not delivered.
#[derive(Clone)]
pub struct Failure {
    cause: String,
    /// Whether the same post could get through later.
    pub may_pass: bool,
}

impl Endpoint {
    /// Returns the endpoint that the options describe, or `None` if they have no address.
    pub fn of(config: &Config) -> Result<Option<Self>> {
        let address = config.webhook_url.trim();
        if address.is_empty() {
            return Ok(None);
        }
        if !address.starts_with("https://") && !address.starts_with("http://") {
            return Err(wrong_address("must start with https:// or http://"));
        }
        let url =
            Url::parse(address).map_err(|cause| wrong_address(&format!("is wrong: {cause}")))?;
        let mut endpoint = Self {
            address: address.into(),
            headers: config.headers.clone(),
            timeout: Duration::from_millis(config.timeout_ms.get().into()),
            shape: Shape::Json,
        };
        let format = match config.format {
            Format::Auto => usual_format(&url, &config.headers),
            chosen => chosen,
        };
        match format {
            Format::Slack => endpoint.shape = Shape::Slack,
            Format::Ntfy => {
                let topic = ntfy_topic(&url)
                    .ok_or_else(|| wrong_address("must end in the name of an ntfy topic"))?;
                // ntfy reads JSON only at its root, and would show it as text at a topic's address.
                let mut root = url.clone();
                let path = url.path().trim_end_matches('/');
                root.set_path(path.strip_suffix(topic).unwrap_or(path));
                endpoint.address = root.into();
                let topic = topic.into();
                endpoint.shape = Shape::Ntfy { topic };
            }
            Format::Auto | Format::Json => {}
        }
        Ok(Some(endpoint))
    }

    /// Returns whether people read its posts, and not a program.
    pub fn is_for_people(&self) -> bool {
        self.shape != Shape::Json
    }

    /// Returns the least time between two posts, which is the rate that the service keeps up.
    pub fn pace(&self) -> Duration {
        match self.shape {
            Shape::Json => Duration::ZERO,
            Shape::Ntfy { .. } => Duration::from_secs(5),
            Shape::Slack => Duration::from_millis(1100),
        }
    }

    /// Returns how many of these notifications, from the first on, one post can hold.
    pub fn capacity(&self, waiting: &[&Notification]) -> usize {
        if !self.is_for_people() {
            return 1;
        }
        let mut bytes = 0;
        let fitting = waiting.iter().take_while(|notification| {
            bytes += paragraph(notification).len() + "\n\n".len();
            bytes <= MAX_TEXT_BYTES
        });
        fitting.count().max(1)
    }

    /// Makes one post of as many notifications as [`Self::capacity`] allows.
    pub async fn post(&self, http: &dyn Http, group: &[&Notification]) -> Result<(), Failure> {
        let body = self.body(group);
        let posting = http.post(&self.address, &self.headers, &body, self.timeout);
        let status = posting.await.map_err(|error| Failure {
            may_pass: error.kind != ErrorKind::Config,
            cause: error.message,
        })?;
        let cause = match status {
            200..300 => return Ok(()),
            300..400 => format!("it answered {status}, and redirects are not followed"),
            _ => format!("it answered {status}"),
        };
        let may_pass = matches!(status, 408 | 429 | 500..);
        Err(Failure { cause, may_pass })
    }

    fn body(&self, group: &[&Notification]) -> Value {
        let paragraphs = Vec::from_iter(group.iter().map(|notification| paragraph(notification)));
        match &self.shape {
            Shape::Json => json!(group.first()),
            Shape::Ntfy { topic } => {
                let mut title = format!("{} updates from your agents", group.len());
                let mut message = paragraphs.join("\n\n");
                if let [only] = group {
                    title = heading(only);
                    message = details(only);
                }
                let level = group.iter().map(|notification| notification.level).max();
                json!({
                    "topic": topic,
                    "title": title,
                    "message": keep_ends(message, MAX_TEXT_BYTES),
                    "priority": if level > Some(Level::Info) { 4 } else { 3 },
                })
            }
            // A mention or a link with a label needs `<`. The switches turn off all other markup,
            // and keep Slack from fetching an address that an agent wrote.
            Shape::Slack => {
                let text = keep_ends(paragraphs.join("\n\n"), MAX_TEXT_BYTES);
                let text = text.replace('&', "&amp;");
                json!({
                    "text": text.replace('<', "&lt;").replace('>', "&gt;"),
                    "mrkdwn": false,
                    "parse": "none",
                    "unfurl_links": false,
                    "unfurl_media": false,
                })
            }
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let problem = format!("a notification was not delivered: {}", failure.cause);
        Self::failed(problem)
            .hint("check `webhookUrl`, `headers` and `timeoutMs` in `extensions.notify-hub`")
    }
}

fn wrong_address(fault: &str) -> Error {
    Error::config(format!("`extensions.notify-hub.webhookUrl` {fault}"))
}

/// Returns the format of the service that an address plainly belongs to, or else JSON.
fn usual_format(url: &Url, headers: &BTreeMap<String, String>) -> Format {
    let host = url.host_str().unwrap_or_default();
    let is_slack = matches!(host, "hooks.slack.com" | "hooks.slack-gov.com");
    // Slack's workflows are on the same host, and take fields of their own choosing.
    if is_slack && url.path().starts_with("/services/") {
        return Format::Slack;
    }
    // One of ntfy's templates picks its words from the JSON.
    let asks_for_template =
        |name: &str| ["tpl", "template", "x-template"].contains(&name.to_lowercase().as_str());
    let has_template = url.query_pairs().any(|(name, _)| asks_for_template(&name))
        || headers.keys().any(|name| asks_for_template(name));
    if host.starts_with("ntfy.") && ntfy_topic(url).is_some() && !has_template {
        return Format::Ntfy;
    }
    Format::Json
}

/// Returns the last part of an address's path, if ntfy allows a topic to be called so.
fn ntfy_topic(url: &Url) -> Option<&str> {
    let topic = url.path().trim_end_matches('/').rsplit('/').next()?;
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    let is_valid = (1..=64).contains(&topic.len()) && topic.chars().all(is_allowed);
    is_valid.then_some(topic)
}

/// Returns a notification's title and its project's name, as one line.
fn heading(notification: &Notification) -> String {
    let project = Path::new(&notification.project).file_name();
    let project = project.unwrap_or_default().display();
    format!("{} ({project})", notification.title).replace(char::is_control, " ")
}

/// Returns the lines that follow the heading.
fn details(notification: &Notification) -> String {
    let mut text = format!("{}\n{}", notification.message, notification.next);
    text.retain(|letter| letter == '\n' || letter == '\t' || !letter.is_control());
    text.trim().into()
}

fn paragraph(notification: &Notification) -> String {
    format!("{}\n{}", heading(notification), details(notification))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_comes_from_an_address_that_is_plain() {
        for (address, format) in [
            ("https://hooks.slack.com/services/T0/B0/x", "slack"),
            ("https://hooks.slack.com/triggers/T0/1/x", "json"),
            ("https://hooks.slack.com.example.test/services/x", "json"),
            ("https://ntfy.sh/my-topic", "ntfy"),
            ("https://ntfy.example.test/my-topic/?auth=x", "ntfy"),
            ("https://ntfy.sh/my-topic?tpl=yes&m={{.title}}", "json"),
            ("https://ntfy.sh/", "json"),
            ("https://example.test/ntfy.sh", "json"),
        ] {
            let found = usual_format(&Url::parse(address).unwrap(), &BTreeMap::new());
            assert_eq!(json!(found), format, "{address}");
        }
    }
}
