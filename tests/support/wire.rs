//! The wire formats, from the server's side.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::collections::{HashSet, VecDeque};
use std::time::Instant;

use serde_json::{Value, json};

use super::{Reply, text};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Anthropic,
    Chat,
    Responses,
    Gemini,
}

impl Wire {
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Chat, Self::Responses, Self::Gemini];

    pub fn model(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic/claude-sonnet-4-5",
            Self::Chat => "openai-compatible/gpt-4o",
            Self::Responses => "openai/gpt-5.5",
            Self::Gemini => "google/gemini-3.5-flash",
        }
    }

    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/messages" => Some(Self::Anthropic),
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/responses" => Some(Self::Responses),
            _ => gemini::model_in(path).map(|_| Self::Gemini),
        }
    }

    /// The body of a refusal.
    pub fn failure(self, status: u16, message: &str) -> Value {
        match self {
            Self::Anthropic => anthropic::failure(status, message),
            Self::Chat | Self::Responses => {
                json!({ "error": { "message": message, "param": null, "code": null } })
            }
            Self::Gemini => json!({ "error": { "code": status, "message": message } }),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    pub wire: Wire,
    pub path: String,
    pub headers: Value,
    pub body: Value,
    pub size: usize,
    pub arrived: Instant,
    /// When the server had checked it and began to reply.
    pub answered: Instant,
}

impl Request {
    /// Without its provider.
    pub fn model(&self) -> &str {
        gemini::model_in(&self.path).unwrap_or_else(|| text(&self.body["model"]))
    }

    /// The conversation, in the wire's own shape.
    pub fn messages(&self) -> &[Value] {
        items(match self.wire {
            Wire::Anthropic | Wire::Chat => &self.body["messages"],
            Wire::Responses => &self.body["input"],
            Wire::Gemini => &self.body["contents"],
        })
    }

    /// Anthropic's blocks of this type, the items of this type in Responses, or Gemini's parts with
    /// this field.
    pub fn blocks(&self, kind: &str) -> Vec<&Value> {
        let within =
            |list: &'static str| self.messages().iter().flat_map(move |it| items(&it[list]));
        match self.wire {
            Wire::Anthropic | Wire::Chat => {
                within("content").filter(|it| it["type"] == kind).collect()
            }
            Wire::Responses => self
                .messages()
                .iter()
                .filter(|it| it["type"] == kind)
                .collect(),
            Wire::Gemini => within("parts")
                .filter(|it| it.get(kind).is_some())
                .collect(),
        }
    }

    pub fn system(&self) -> &str {
        let system = match self.wire {
            Wire::Anthropic => &self.body["system"][0]["text"],
            Wire::Chat => self
                .in_role("system")
                .next()
                .map_or(&Value::Null, |it| &it["content"]),
            Wire::Responses => &self.body["instructions"],
            Wire::Gemini => &self.body["systemInstruction"]["parts"][0]["text"],
        };
        system.as_str().unwrap_or_default()
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = &self.body["tools"];
        let tools = items(tools[0].get("functionDeclarations").unwrap_or(tools));
        tools
            .iter()
            .map(|it| text(&it.get("function").unwrap_or(it)["name"]))
            .collect()
    }

    pub fn results(&self) -> Vec<String> {
        let results: Vec<_> = match self.wire {
            Wire::Anthropic => self
                .blocks("tool_result")
                .into_iter()
                .map(|it| &it["content"])
                .collect(),
            Wire::Chat => self.in_role("tool").map(|it| &it["content"]).collect(),
            Wire::Responses => self
                .blocks("function_call_output")
                .into_iter()
                .map(|it| &it["output"])
                .collect(),
            Wire::Gemini => (self.blocks("functionResponse").into_iter())
                .map(|it| &it["functionResponse"]["response"])
                .map(|it| it.get("error").unwrap_or(&it["output"]))
                .collect(),
        };
        results
            .into_iter()
            .map(|it| text(it.get(0).map_or(it, |part| &part["text"])).into())
            .collect()
    }

    /// The media type and the Base64 of each image, if it is in its wire's shape and place.
    pub fn images(&self) -> Vec<(&str, &str)> {
        fn of_url(url: &Value) -> Option<(&str, &str)> {
            text(url).strip_prefix("data:")?.split_once(";base64,")
        }
        let parts = |of: &str, field: &'static str, kind: &'static str| {
            let all = self
                .blocks(of)
                .into_iter()
                .flat_map(move |it| items(&it[field]));
            all.filter(move |part| part["type"] == kind)
        };
        match self.wire {
            Wire::Anthropic => (parts("tool_result", "content", "image"))
                .map(|it| {
                    (
                        text(&it["source"]["media_type"]),
                        text(&it["source"]["data"]),
                    )
                })
                .collect(),
            Wire::Chat => self
                .blocks("image_url")
                .into_iter()
                .filter_map(|it| of_url(&it["image_url"]["url"]))
                .collect(),
            Wire::Responses => parts("function_call_output", "output", "input_image")
                .filter_map(|it| of_url(&it["image_url"]))
                .collect(),
            Wire::Gemini => (self.blocks("inlineData").into_iter())
                .map(|it| {
                    (
                        text(&it["inlineData"]["mimeType"]),
                        text(&it["inlineData"]["data"]),
                    )
                })
                .collect(),
        }
    }

    /// What was said in the user's role, apart from results.
    pub fn prompts(&self) -> Vec<&str> {
        self.said_by("user")
    }

    /// What the model said, apart from reasoning and calls.
    pub fn answers(&self) -> Vec<&str> {
        self.said_by(if self.wire == Wire::Gemini {
            "model"
        } else {
            "assistant"
        })
    }

    fn said_by(&self, role: &'static str) -> Vec<&str> {
        let said = self
            .in_role(role)
            .map(|it| it.get("parts").unwrap_or(&it["content"]));
        said.flat_map(|it| {
            items(it)
                .iter()
                .filter_map(|block| block["text"].as_str())
                .chain(it.as_str())
        })
        .filter(|text| !text.is_empty())
        .collect()
    }

    fn in_role(&self, role: &'static str) -> impl Iterator<Item = &Value> {
        self.messages()
            .iter()
            .filter(move |message| message["role"] == role)
    }

    /// A signature that holds only for this text and this model.
    pub fn sign(&self, text: &str) -> String {
        let hex: String = self
            .model()
            .bytes()
            .chain(text.bytes())
            .map(|byte| format!("{byte:02x}"))
            .collect();
        format!("signed+/{hex}==")
    }

    /// `number` makes the ids of calls unique.
    pub(super) fn frames(&self, reply: &Reply, number: usize) -> Vec<String> {
        let events = reply.events.clone().unwrap_or_else(|| match self.wire {
            Wire::Anthropic => anthropic::events(self, reply, number),
            Wire::Chat => chat::events(reply, number),
            Wire::Responses => responses::events(self, reply, number),
            Wire::Gemini => gemini::events(self, reply, number),
        });
        let frames = events.iter().map(|it| match self.wire {
            Wire::Anthropic | Wire::Responses => {
                format!("event: {}\ndata: {it}\n\n", text(&it["type"]))
            }
            Wire::Chat => format!("data: {it}\n\n"),
            Wire::Gemini => format!("data: {it}\r\n\r\n"),
        });
        frames
            .chain((self.wire == Wire::Chat).then(|| "data: [DONE]\n\n".into()))
            .collect()
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        let verdict = require(
            !self.messages().is_empty(),
            "the conversation must not be empty",
        )
        .and(require(
            self.body["tools"] != json!([]),
            "a list of tools must not be empty",
        ))
        .and_then(|()| match self.wire {
            Wire::Anthropic => anthropic::validate(self),
            Wire::Chat => chat::validate(self),
            Wire::Responses => responses::validate(self),
            Wire::Gemini => gemini::validate(self),
        });
        verdict.map_err(|rule| format!("{rule}: {}", json!(self.messages())))
    }
}

/// The rule that a request breaks.
type Verdict = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

/// Checks that each call gets one result, in order.
#[derive(Default)]
struct Calls<'a> {
    ids: HashSet<&'a str>,
    unanswered: VecDeque<&'a Value>,
}

impl<'a> Calls<'a> {
    fn make(&mut self, id: &'a Value, input: &Value) -> Verdict {
        self.unanswered.push_back(id);
        require(id != "" && self.ids.insert(text(id)), "ids must be unique")?;
        require(input.is_object(), "an input must be an object")
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        require(
            self.unanswered.pop_front() == Some(id),
            "a result must follow its call",
        )
    }

    fn all_answered(&self) -> Verdict {
        require(
            self.unanswered.is_empty(),
            "a call must be followed by its result",
        )
    }
}

fn is_plain(id: &str) -> bool {
    id.chars()
        .all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
}

fn has_only(object: &Value, fields: &[&str]) -> bool {
    object
        .as_object()
        .into_iter()
        .flatten()
        .all(|(name, _)| fields.contains(&name.as_str()))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive([' ', ','])
}
