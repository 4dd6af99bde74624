//! From a selector to the element that it means, waiting for it if need be.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::Instant;
use wstack_api::{Error, ErrorKind, Result};

use super::element::{Element, Need, VISIBLE};
use super::frame::{Frame, NodeId, OBJECT_GROUP};
use super::outline::Node;
use super::selector::{FORMS, Selector, Sought, Step, Text};
use super::session::Session;
use super::tab::Tab;

const POLL: Duration = Duration::from_millis(50);
/// How many matches are looked at, visible ones first.
const MAX_MATCHES: usize = 6;
const MAX_WITH_ROLE: usize = 1000;
const CONTROLS: &[&str] = &[
    "textbox",
    "searchbox",
    "combobox",
    "listbox",
    "checkbox",
    "radio",
    "switch",
    "slider",
    "spinbutton",
    "button",
];

/// Takes one [`Step`] from the elements in `this`. It sees into open shadow roots.
const STEP: &str = r"function (step, ...withRole) {
    const within = it => [it.shadowRoot, ...[...it.querySelectorAll('*')].map(it => it.shadowRoot)].filter(Boolean);
    const all = (it, css) => [...it.querySelectorAll(css), ...within(it).flatMap(root => all(root, css))];
    const words = it => (it.matches('input[type=submit], input[type=button]') ? it.value : it.textContent).replace(/\s+/g, ' ').trim();
    const has = ({ text, exact }) => it => exact ? words(it) === text : words(it).toLowerCase().includes(text.toLowerCase());
    const smallest = text => this.flatMap(it => it.matches ? [it, ...all(it, '*')] : all(it, '*'))
        .filter(it => has(text)(it) && ![...it.children].some(has(text)) && !it.closest('head, script, style, noscript'));
    const inside = it => it && (this.includes(it) || inside(it.parentNode ?? it.host));
    const path = found => Array.from({ length: found.snapshotLength }, (_, at) => found.snapshotItem(at));
    const [[kind, value]] = Object.entries(step);
    return [...new Set({
        css: () => this.flatMap(it => all(it, value)),
        xpath: () => this.flatMap(it => path(document.evaluate(value.replace(/^\//, './'), it, null, 7))),
        text: (whole = smallest({ ...value, exact: true })) => whole.some(visible) ? whole : smallest(value),
        hasText: () => this.filter(has(value)),
        visible: () => this.filter(it => visible(it) === value),
        nth: () => [this.at(value)],
        role: () => withRole.filter(inside),
        best: () => (this.some(visible) ? this.filter(visible) : this).slice(0, value),
    }[kind]())].filter(it => it instanceof Element);
}";

/// The refs that snapshots hand out. A number is never used twice, so an old one cannot hit a new
/// element.
#[derive(Default)]
pub struct Handles {
    document: String,
    /// By the page in the node's root frame, and its number there.
    by_node: HashMap<(String, i64), usize>,
    last: usize,
}

impl Handles {
    pub fn of(&mut self, node: NodeId, tab: &Tab) -> usize {
        if self.document != tab.document {
            (self.document, self.by_node) = (tab.document.clone(), HashMap::new());
        }
        *self
            .by_node
            .entry((tab.document_of(node.root).into(), node.number))
            .or_insert_with(|| {
                self.last += 1;
                self.last
            })
    }

    fn node(&self, handle: usize, tab: &Tab) -> Option<NodeId> {
        let ((document, number), _) = self.by_node.iter().find(|(_, known)| **known == handle)?;
        let root = tab
            .roots()
            .into_iter()
            .find(|root| tab.document_of(root.root) == document)?;
        Some(root.node(*number))
    }
}

impl Session {
    /// The one element that the selector means, once it is ready for what is needed of it.
    pub async fn locate(
        &mut self,
        selector: &Selector,
        need: Need,
        limit: Duration,
    ) -> Result<Element> {
        let deadline = Instant::now() + limit;
        loop {
            let tab = self.tab()?;
            let mut error = match self.look_once(selector, need, &tab).await {
                Ok(element) => return Ok(element),
                Err(error) => error,
            };
            // A command fails when the page changes under it.
            if !matches!(
                error.kind,
                ErrorKind::NotFound | ErrorKind::Failed | ErrorKind::Conflict
            ) {
                return Err(error);
            }
            if Instant::now() >= deadline {
                error.message += &format!(" (waited {limit:?})");
                return Err(error);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn look_once(&mut self, selector: &Selector, need: Need, tab: &Tab) -> Result<Element> {
        let stale = || {
            Error::invalid(format!("{selector} is not a ref of the page as it is now"))
                .hint("`browser_snapshot` gives the current ones")
        };
        let mut found =
            match &selector.target {
                Sought::Handle(handle) => {
                    let node = self.handles.node(*handle, tab).ok_or_else(stale)?;
                    vec![
                        Element::of(node, tab)
                            .await
                            .ok()
                            .filter(|it| it.facts.is_connected)
                            .ok_or_else(stale)?,
                    ]
                }
                Sought::Chains(chains) => search(chains, tab).await.map_err(|error| match error
                    .kind
                {
                    ErrorKind::Invalid => {
                        Error::invalid(format!("{selector} is not a selector")).hint(FORMS)
                    }
                    _ => error,
                })?,
            };
        if found.len() > 1
            && need != Need::Sight
            && (found[0].facts.is_visible || need == Need::Presence)
        {
            return Err(self.several(selector, &found, tab));
        }
        found.truncate(1);
        let element = found.pop().ok_or_else(|| {
            Error::not_found(format!("nothing matches {selector}"))
                .hint("`browser_snapshot` shows what is there")
        })?;
        match element.obstacle(need, self.monitor.viewport).await? {
            Some(obstacle) => Err(Error::not_found(
                self.secrets().line(&format!("{selector} {obstacle}"), 400),
            )),
            None => Ok(element),
        }
    }

    fn several(&mut self, selector: &Selector, found: &[Element], tab: &Tab) -> Error {
        let more = if found.len() >= MAX_MATCHES {
            " or more"
        } else {
            ""
        };
        let mut message = format!("{selector} matches {}{more} elements:", found.len());
        for element in found {
            let handle = self.handles.of(element.node, tab);
            message += &format!(
                "\n  {} [ref=e{handle}]",
                self.secrets().line(&element.facts.description, 100)
            );
        }
        Error::invalid(message).hint("give one's ref as the selector, or add ` >> nth=0`")
    }
}

/// The visible matches in the first frame that has any; failing those, hidden ones.
async fn search(chains: &[Vec<Step>], tab: &Tab) -> Result<Vec<Element>> {
    let mut hidden = Vec::new();
    for frame in tab.frames().await? {
        let mut found = Vec::<Element>::new();
        for chain in chains {
            for node in follow(chain, &frame).await? {
                if found.iter().all(|it| it.node != node) {
                    found.push(Element::of(node, tab).await?);
                }
            }
        }
        hidden.extend(found.extract_if(.., |it| !it.facts.is_visible));
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(hidden)
}

async fn follow(chain: &[Step], frame: &Frame) -> Result<Vec<NodeId>> {
    let world = frame.own_world().await?;
    let mut found = frame
        .script(
            "Runtime.evaluate",
            json!({ "expression": "[document]", "contextId": world }),
        )
        .await?;
    let function = format!(
        "function (...given) {{ const visible = {VISIBLE}; return ({STEP}).apply(this, given) }}"
    );
    let steps = chain
        .iter()
        .map(|step| (json!(step), Some(step)))
        .chain([(json!({ "best": MAX_MATCHES }), None)]);
    for (written, step) in steps.collect::<Vec<_>>() {
        let mut arguments = vec![json!({ "value": written })];
        if let Some(Step::Role { role, name }) = step {
            let resolve = |node: NodeId| {
                let params = json!({ "backendNodeId": node.number, "executionContextId": world, "objectGroup": OBJECT_GROUP });
                frame
                    .target
                    .get::<Value>("DOM.resolveNode", params, "object")
            };
            let nodes = with_role(&Node::all(frame).await?, role, name.as_ref());
            let objects = try_join_all(nodes.into_iter().map(resolve)).await?;
            arguments.extend(
                objects
                    .iter()
                    .map(|it| json!({ "objectId": it["objectId"] })),
            );
        }
        let params = json!({ "objectId": found["objectId"], "functionDeclaration": function, "arguments": arguments });
        found = frame.script("Runtime.callFunctionOn", params).await?;
    }
    let params = json!({ "objectId": found["objectId"], "ownProperties": true });
    let mut nodes = Vec::new();
    for entry in frame
        .target
        .get::<Vec<Value>>("Runtime.getProperties", params, "result")
        .await?
    {
        if let Some(object) = entry["value"].get("objectId") {
            let described = frame
                .target
                .call("DOM.describeNode", json!({ "objectId": object }))
                .await?;
            nodes.extend(
                described["node"]["backendNodeId"]
                    .as_i64()
                    .map(|number| frame.node(number)),
            );
        }
    }
    Ok(nodes)
}

/// In the page's order. A whole name counts for more than a part of one.
fn with_role(nodes: &[Node], role: &str, name: Option<&Text>) -> Vec<NodeId> {
    let has_role = |it: &&Node| {
        if role.is_empty() {
            CONTROLS.contains(&it.role())
        } else {
            it.role().eq_ignore_ascii_case(role)
        }
    };
    let mut found: Vec<_> = Node::in_order(nodes).into_iter().filter(has_role).collect();
    if let Some(Text { text, exact }) = name {
        let name_of = |it: &Node| it.name().split_whitespace().collect::<Vec<_>>().join(" ");
        match *exact || found.iter().any(|it| name_of(it) == *text) {
            true => found.retain(|it| name_of(it) == *text),
            false => found.retain(|it| name_of(it).to_lowercase().contains(&text.to_lowercase())),
        }
    }
    found
        .iter()
        .filter_map(|it| it.element)
        .take(MAX_WITH_ROLE)
        .collect()
}
