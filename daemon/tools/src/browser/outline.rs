//! Chromium's accessibility tree, and the few lines that say what it holds.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::Result;

use super::cdp::text;
use super::frame::{Frame, NodeId};
use super::secrets::Secrets;

const MAX_DEPTH: usize = 200;
const MAX_OPTIONS: usize = 20;
const MAX_NAME_CHARS: usize = 200;
const MAX_TEXT_CHARS: usize = 2000;
const SKIPPED: &[&str] = &["InlineTextBox", "ListMarker"];
/// Parts of a line of text.
const INLINE: &[&str] = &[
    "strong",
    "emphasis",
    "code",
    "mark",
    "time",
    "subscript",
    "superscript",
    "Abbr",
];
/// Only what is in these is shown, unless they have a name or take the focus.
const WRAPPERS: &[&str] = &[
    "",
    "generic",
    "none",
    "paragraph",
    "rowgroup",
    "LabelText",
    "Legend",
    "MenuListPopup",
    "Pre",
    "LayoutTable",
    "LayoutTableRow",
    "LayoutTableCell",
];
/// These get a ref even if they take no focus.
const OPERABLE: &[&str] = &[
    "button", "link", "checkbox", "radio", "switch", "tab", "menuitem", "treeitem", "option",
];
/// What is in these only repeats their value, unless it is a list of options.
const FIELDS: &[&str] = &[
    "textbox",
    "combobox",
    "searchbox",
    "spinbutton",
    "slider",
    "Date",
    "DateTime",
    "InputTime",
    "ColorWell",
];
const STATES: &[&str] = &[
    "checked", "pressed", "selected", "expanded", "disabled", "required", "readonly", "invalid",
    "focused",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    node_id: String,
    child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    number: Option<i64>,
    #[serde(skip)]
    pub element: Option<NodeId>,
    ignored: bool,
    role: Wrapped,
    name: Wrapped,
    value: Wrapped,
    properties: Vec<Property>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wrapped {
    value: Value,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Wrapped,
}

impl Node {
    /// The root comes first.
    pub async fn all(frame: &Frame) -> Result<Vec<Self>> {
        let params = json!({ "frameId": frame.id });
        let mut nodes: Vec<Self> = frame
            .target
            .get("Accessibility.getFullAXTree", params, "nodes")
            .await?;
        for node in &mut nodes {
            node.element = node.number.map(|number| frame.node(number));
        }
        Ok(nodes)
    }

    pub fn in_order(nodes: &[Self]) -> Vec<&Self> {
        let (mut by_id, mut pending, mut ordered) =
            (index(nodes), Vec::from_iter(nodes.first()), Vec::new());
        while let Some(node) = pending.pop() {
            pending.extend(
                node.child_ids
                    .iter()
                    .rev()
                    .filter_map(|id| by_id.remove(id.as_str())),
            );
            ordered.push(node);
        }
        ordered
    }

    pub fn role(&self) -> &str {
        if self.ignored {
            ""
        } else {
            text(&self.role.value)
        }
    }

    pub fn name(&self) -> &str {
        if self.ignored {
            ""
        } else {
            text(&self.name.value)
        }
    }

    fn is_field(&self) -> bool {
        FIELDS.contains(&self.role()) || self.property("editable") == "plaintext"
    }

    fn property(&self, name: &str) -> &Value {
        self.properties
            .iter()
            .find(|it| it.name == name)
            .map_or(&Value::Null, |it| &it.value.value)
    }
}

fn index(nodes: &[Node]) -> HashMap<&str, &Node> {
    nodes
        .iter()
        .map(|node| (node.node_id.as_str(), node))
        .collect()
}

pub struct Line {
    pub depth: usize,
    pub text: String,
    pub element: Option<NodeId>,
    pub is_operable: bool,
}

pub struct Outline<'a> {
    /// The trees of frames, by the elements that hold them.
    frames: &'a HashMap<NodeId, Vec<Node>>,
    origin: &'a str,
    secrets: &'a Secrets,
    lines: Vec<Line>,
    /// Text that may go on, and where it began.
    prose: (String, Option<NodeId>),
}

/// Where in a tree the walk is.
#[derive(Clone, Copy)]
struct Place<'a> {
    by_id: &'a HashMap<&'a str, &'a Node>,
    /// The name of the line above, which often is the text within it.
    said: &'a str,
    depth: usize,
    nesting: usize,
}

impl<'a> Outline<'a> {
    pub fn of(
        top: &[Node],
        frames: &'a HashMap<NodeId, Vec<Node>>,
        origin: &'a str,
        secrets: &'a Secrets,
    ) -> Vec<Line> {
        let mut outline = Self {
            frames,
            origin,
            secrets,
            lines: Vec::new(),
            prose: Default::default(),
        };
        outline.add_tree(top, 0, 0);
        outline.lines
    }

    fn add_tree(&mut self, nodes: &[Node], depth: usize, nesting: usize) {
        let place = Place {
            by_id: &index(nodes),
            said: "",
            depth,
            nesting,
        };
        nodes
            .iter()
            .take(1)
            .for_each(|root| self.add_children(root, place));
        self.end_prose(place);
    }

    fn add_children(&mut self, parent: &Node, place: Place) {
        let (place, mut options) = (
            Place {
                nesting: place.nesting + 1,
                ..place
            },
            0,
        );
        for child in parent
            .child_ids
            .iter()
            .filter_map(|id| place.by_id.get(id.as_str()))
        {
            options += usize::from(child.role() == "option");
            if place.nesting < MAX_DEPTH && (options <= MAX_OPTIONS || child.role() != "option") {
                self.add(child, place);
            }
        }
        if options > MAX_OPTIONS {
            let text = format!("[{} more options]", options - MAX_OPTIONS);
            self.lines.push(Line {
                depth: place.depth,
                text,
                element: None,
                is_operable: false,
            });
        }
    }

    fn add(&mut self, node: &Node, place: Place) {
        let role = node.role();
        let is_operable =
            !node.ignored && node.property("focusable") == true || OPERABLE.contains(&role);
        match role {
            "StaticText" | "LineBreak" => {
                self.prose.0 += node.name();
                self.prose.1 = self.prose.1.or(node.element);
            }
            _ if SKIPPED.contains(&role) => {}
            _ if INLINE.contains(&role) && !is_operable => self.add_children(node, place),
            _ if WRAPPERS.contains(&role)
                && !is_operable
                && (node.name().is_empty() || role != "generic") =>
            {
                self.end_prose(place);
                self.add_children(node, place);
                self.end_prose(place);
            }
            _ => {
                self.end_prose(place);
                // A label says what the field's own line does.
                let label = format!("text: {}", node.name().trim());
                self.lines
                    .pop_if(|line| is_operable && line.text == label && node.is_field());
                let (text, at) = (self.describe(node), self.lines.len());
                self.lines.push(Line {
                    depth: place.depth,
                    text,
                    element: node.element,
                    is_operable,
                });
                let inner = Place {
                    said: node.name(),
                    depth: place.depth + 1,
                    ..place
                };
                if let Some(frame) = node.element.and_then(|element| self.frames.get(&element)) {
                    self.add_tree(frame, inner.depth, inner.nesting);
                } else if !node.is_field()
                    || role == "combobox" && node.property("editable").is_null()
                {
                    self.add_children(node, inner);
                    self.end_prose(inner);
                }
                self.join_lone_text(at, node);
                if role == "row" {
                    self.join_cells(at);
                }
            }
        }
    }

    fn end_prose(&mut self, place: Place) {
        let (prose, element) = std::mem::take(&mut self.prose);
        if !place.said.contains(prose.trim())
            || place.said.len() > MAX_NAME_CHARS && !prose.trim().is_empty()
        {
            let text = format!("text: {}", self.secrets.line(&prose, MAX_TEXT_CHARS));
            self.lines.push(Line {
                depth: place.depth,
                text,
                element,
                is_operable: false,
            });
        }
    }

    /// Makes `listitem: Milk` of two lines.
    fn join_lone_text(&mut self, at: usize, node: &Node) {
        if let [parent, child] = &mut self.lines[at..]
            && let Some(text) = child
                .text
                .strip_prefix("text: ")
                .filter(|_| node.name().is_empty() && !parent.is_operable)
        {
            parent.text += &format!(": {text}");
            self.lines.pop();
        }
    }

    /// Puts a row that holds only text on one line.
    fn join_cells(&mut self, at: usize) {
        let content = |cell: &Line| {
            let rest = ["cell", "columnheader", "rowheader"]
                .iter()
                .find_map(|role| cell.text.strip_prefix(role))?;
            (!cell.is_operable).then(|| rest.trim().to_owned())
        };
        if let Some(cells) = self.lines[at + 1..]
            .iter()
            .map(content)
            .collect::<Option<Vec<_>>>()
        {
            self.lines.truncate(at + 1);
            self.lines[at].text += &format!(": {}", cells.join(" | "));
        }
    }

    fn describe(&self, node: &Node) -> String {
        let quoted = |text: &str, max_chars| format!("\"{}\"", self.secrets.line(text, max_chars));
        let is_editor = node.role() == "generic" && !node.property("editable").is_null();
        let mut words = vec![if is_editor {
            "textbox".into()
        } else {
            node.role().to_lowercase()
        }];
        words.extend(
            Some(node.name())
                .filter(|it| !it.trim().is_empty())
                .map(|it| quoted(it, MAX_NAME_CHARS)),
        );
        words.extend(match &node.value.value {
            Value::String(value) if !value.is_empty() && (node.is_field() || !is_editor) => {
                Some(format!("value={}", quoted(value, MAX_NAME_CHARS)))
            }
            Value::Number(value) => Some(format!("value={value}")),
            _ => None,
        });
        if let Some(url) = node
            .property("url")
            .as_str()
            .filter(|_| node.role() == "link")
        {
            let path = url
                .strip_prefix(self.origin)
                .filter(|path| path.starts_with('/'));
            words.push(format!(
                "href={}",
                self.secrets.line(path.unwrap_or(url), 100)
            ));
        }
        if node.role() == "heading" {
            words.push(format!("level={}", node.property("level")));
        }
        words.extend(
            STATES
                .iter()
                .filter_map(|state| match node.property(state) {
                    value if *value == true || *value == "true" => Some((*state).to_owned()),
                    value if *value == "mixed" => Some(format!("{state}=mixed")),
                    _ => None,
                }),
        );
        words.join(" ")
    }
}
