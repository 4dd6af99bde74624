//! Finds the element that a selector means, and waits for it if need be.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::Instant;
use wstack_api::{Error, ErrorKind, Result};

use super::element::{Element, Need, VISIBLE};
use super::frame::{Frame, NodeId, OBJECT_GROUP};
use super::handles::Handles;
use super::outline::Node;
use super::page::Page;
use super::selector::{FORMS, Selector, Sought, Step, Text};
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

/// Finds elements in one page.
pub struct Locator<'a> {
    pub page: &'a Page,
    /// The refs that a selector can name. The matches of an ambiguous selector are given refs too.
    pub handles: &'a mut Handles,
    /// How long to wait for an element.
    pub patience: Duration,
}

impl Locator<'_> {
    /// Returns the one element that a selector means, once it is ready for what is needed of it.
    pub async fn locate(&mut self, selector: &Selector, need: Need) -> Result<Element> {
        let deadline = Instant::now() + self.patience;
        loop {
            let tab = self.page.tab()?;
            let mut error = match self.look_once(selector, need, &tab).await {
                Ok(element) => return Ok(element),
                Err(error) => error,
            };
            // A command fails when the page changes under it.
            let may_pass = matches!(
                error.kind,
                ErrorKind::NotFound | ErrorKind::Failed | ErrorKind::Conflict
            );
            if !may_pass {
                return Err(error);
            }
            if Instant::now() >= deadline {
                error.message += &format!(" (waited {:?})", self.patience);
                return Err(error);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn look_once(&mut self, selector: &Selector, need: Need, tab: &Tab) -> Result<Element> {
        let found = self.matches(selector, tab).await?;
        let is_ambiguous = found.len() > 1
            && need != Need::Sight
            && (found[0].facts.is_visible || need == Need::Presence);
        if is_ambiguous {
            return Err(self.ambiguity(selector, &found, tab));
        }
        let Some(element) = found.into_iter().next() else {
            return Err(Error::not_found(format!("nothing matches {selector}"))
                .hint("`browser_snapshot` shows what is there"));
        };
        if let Some(obstacle) = element.obstacle(need, self.page.monitor.viewport).await? {
            let message = format!("{selector} {obstacle}");
            return Err(Error::not_found(self.page.secrets().line(&message, 400)));
        }
        Ok(element)
    }

    async fn matches(&self, selector: &Selector, tab: &Tab) -> Result<Vec<Element>> {
        match &selector.target {
            Sought::Handle(handle) => {
                if let Some(node) = self.handles.node(*handle, tab)
                    && let Ok(element) = Element::of(node, tab).await
                    && element.facts.is_connected
                {
                    return Ok(vec![element]);
                }
                let message = format!("{selector} is not a ref of the page as it is now");
                Err(Error::invalid(message).hint("`browser_snapshot` gives the current ones"))
            }
            Sought::Chains(chains) => match search(chains, tab).await {
                Err(error) if error.kind == ErrorKind::Invalid => {
                    Err(Error::invalid(format!("{selector} is not a selector")).hint(FORMS))
                }
                outcome => outcome,
            },
        }
    }

    /// Returns the error that lists a selector's matches, each with its ref.
    fn ambiguity(&mut self, selector: &Selector, found: &[Element], tab: &Tab) -> Error {
        let more = if found.len() >= MAX_MATCHES {
            " or more"
        } else {
            ""
        };
        let mut message = format!("{selector} matches {}{more} elements:", found.len());
        for element in found {
            let handle = self.handles.of(element.node, tab);
            let description = self.page.secrets().line(&element.facts.description, 100);
            message += &format!("\n  {description} [ref=e{handle}]");
        }
        Error::invalid(message).hint("give one's ref as the selector, or add ` >> nth=0`")
    }
}

/// Returns the visible matches in the first frame that has any, or else the hidden ones of all.
async fn search(chains: &[Vec<Step>], tab: &Tab) -> Result<Vec<Element>> {
    let mut hidden = Vec::new();
    for frame in tab.frames().await? {
        let mut found = Vec::<Element>::new();
        for chain in chains {
            for node in follow(chain, &frame).await? {
                if found.iter().all(|element| element.node != node) {
                    found.push(Element::of(node, tab).await?);
                }
            }
        }
        hidden.extend(found.extract_if(.., |element| !element.facts.is_visible));
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(hidden)
}

/// Takes a chain's steps from a frame's document, and returns the best of the nodes that are left.
async fn follow(chain: &[Step], frame: &Frame) -> Result<Vec<NodeId>> {
    let world = frame.own_world().await?;
    let start = json!({ "expression": "[document]", "contextId": world });
    let mut found = frame.script("Runtime.evaluate", start).await?;
    for step in chain {
        let mut arguments = vec![json!({ "value": step })];
        if let Step::Role { role, name } = step {
            let nodes = with_role(&Node::all(frame).await?, role, name.as_ref());
            let resolved = nodes
                .into_iter()
                .map(|node| as_argument(node, frame, world));
            arguments.extend(try_join_all(resolved).await?);
        }
        found = take_step(frame, &found, arguments).await?;
    }
    let keep_best = json!({ "value": { "best": MAX_MATCHES } });
    let best = take_step(frame, &found, vec![keep_best]).await?;
    nodes_in(&best, frame).await
}

/// Runs [`STEP`] on an array of elements in the page, and returns the array that it makes.
async fn take_step(frame: &Frame, elements: &Value, arguments: Vec<Value>) -> Result<Value> {
    let function = format!(
        "function (...given) {{ const visible = {VISIBLE}; return ({STEP}).apply(this, given) }}"
    );
    let params = json!({
        "objectId": elements["objectId"],
        "functionDeclaration": function,
        "arguments": arguments,
    });
    frame.script("Runtime.callFunctionOn", params).await
}

/// Makes a node into an argument for a script that runs in `world`.
async fn as_argument(node: NodeId, frame: &Frame, world: i64) -> Result<Value> {
    let params = json!({
        "backendNodeId": node.number,
        "executionContextId": world,
        "objectGroup": OBJECT_GROUP,
    });
    let object: Value = frame
        .target
        .get("DOM.resolveNode", params, "object")
        .await?;
    Ok(json!({ "objectId": object["objectId"] }))
}

/// Returns the nodes of an array of elements in the page.
async fn nodes_in(elements: &Value, frame: &Frame) -> Result<Vec<NodeId>> {
    let target = &frame.target;
    let params = json!({ "objectId": elements["objectId"], "ownProperties": true });
    let entries: Vec<Value> = target
        .get("Runtime.getProperties", params, "result")
        .await?;
    let mut nodes = Vec::new();
    for entry in entries {
        let Some(object) = entry["value"].get("objectId") else {
            continue;
        };
        let params = json!({ "objectId": object });
        let described = target.call("DOM.describeNode", params).await?;
        if let Some(number) = described["node"]["backendNodeId"].as_i64() {
            nodes.push(frame.node(number));
        }
    }
    Ok(nodes)
}

/// Returns the nodes with a role and a name, in the page's order. An empty `role` stands for any
/// control. A part of a name matches only if no node has it as its whole name.
fn with_role(nodes: &[Node], role: &str, name: Option<&Text>) -> Vec<NodeId> {
    let mut found = Node::in_order(nodes);
    if role.is_empty() {
        found.retain(|node| CONTROLS.contains(&node.role()));
    } else {
        found.retain(|node| node.role().eq_ignore_ascii_case(role));
    }
    if let Some(Text { text, exact }) = name {
        let name_of = |node: &Node| node.name().split_whitespace().collect::<Vec<_>>().join(" ");
        if *exact || found.iter().any(|node| name_of(node) == *text) {
            found.retain(|node| name_of(node) == *text);
        } else {
            let part = text.to_lowercase();
            found.retain(|node| name_of(node).to_lowercase().contains(&part));
        }
    }
    let elements = found.iter().filter_map(|node| node.element);
    elements.take(MAX_WITH_ROLE).collect()
}
