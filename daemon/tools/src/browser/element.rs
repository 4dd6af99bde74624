//! One element of a page: whether it is ready, and where it is.

use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::{Error, Result};

use super::frame::{Frame, NodeId, OBJECT_GROUP};
use super::geometry::{Bounds, Point, Viewport};
use super::tab::Tab;

/// A JavaScript function that tells whether an element is visible.
pub const VISIBLE: &str = "it => it.checkVisibility({ visibilityProperty: true })
    && [...it.getClientRects()].some(box => box.width && box.height)";
const DESCRIBE: &str = r"it => `<${it.localName}${it.id && '#' + it.id}> ${it.innerText?.slice(0, 20000) || it.name || ''}`";
const INSPECT: &str = "return {
    isConnected: this.isConnected,
    isVisible: visible(this),
    isDisabled: !!this.closest(':is(button, input, select, textarea):disabled, [aria-disabled=true]'),
    isOption: this.matches('select:not([multiple], [size]) option'),
    description: describe(this),
    origin: location.origin,
}";
/// Describes what a click in the middle of the element would hit in its place.
const COVER: &str = "const box = [...this.getClientRects()].find(it => it.width && it.height);
    const middle = (from, to, end) => (Math.max(from, 0) + Math.min(to, end)) / 2;
    const root = this.getRootNode();
    const hit = box && root.elementFromPoint(middle(box.left, box.right, innerWidth), middle(box.top, box.bottom, innerHeight));
    const isOurs = it => it && (it === this || it.control === this || isOurs(it.assignedSlot ?? it.parentNode));
    return !hit || hit === root.host || isOurs(hit) ? null : describe(hit)";

/// What an action needs of its element, from least to most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Need {
    Presence,
    /// Any of several matches will do.
    Sight,
    Picture,
    Entry,
    /// The mouse can get at it, be it disabled or not.
    Reach,
    Click,
}

/// What the page has said about an element.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    pub is_connected: bool,
    pub is_visible: bool,
    is_disabled: bool,
    /// Whether it is an option of a dropdown, whose list is not part of the page.
    is_option: bool,
    pub description: String,
    /// The origin of its frame.
    pub origin: String,
}

/// An element that has been found.
pub struct Element {
    pub tab: Tab,
    /// The root of the target that it is in.
    root: Frame,
    pub node: NodeId,
    object: Value,
    pub facts: Facts,
}

impl Element {
    /// Looks up a node of a tab, and asks the page about it.
    pub async fn of(node: NodeId, tab: &Tab) -> Result<Self> {
        let root = tab.roots().swap_remove(node.root);
        let params = json!({ "backendNodeId": node.number, "objectGroup": OBJECT_GROUP });
        let object =
            root.target.call("DOM.resolveNode", params).await?["object"]["objectId"].take();
        let facts = serde_json::from_value(run(&root, &object, INSPECT, Value::Null).await?)
            .map_err(Error::failed)?;
        Ok(Self {
            tab: tab.clone(),
            root,
            node,
            object,
            facts,
        })
    }

    /// Runs the body of a function, in which the element is `this` and the argument is `given`.
    pub async fn run(&self, body: &str, given: Value) -> Result<Value> {
        run(&self.root, &self.object, body, given).await
    }

    /// Sends a command of the protocol that is about this element.
    pub async fn call(&self, method: &str, mut params: Value) -> Result<Value> {
        params["backendNodeId"] = self.node.number.into();
        self.root.target.call(method, params).await
    }

    /// Waits until the tab's other processes have heard of a scroll or a change of focus in this
    /// element's.
    pub async fn let_processes_agree(&self) {
        if !self.tab.isolated.is_empty() {
            self.root.next_paint().await;
            self.tab.top().next_paint().await;
        }
    }

    /// Scrolls it into view, and returns what keeps it from being used, as the end of a sentence.
    pub async fn obstacle(&self, need: Need, viewport: Viewport) -> Result<Option<String>> {
        if need >= Need::Entry && self.facts.is_option {
            return Err(Error::invalid("that is an option of a dropdown")
                .hint("give the dropdown and the option's label to `browser_select`"));
        }
        if need >= Need::Sight && !self.facts.is_visible {
            return Ok(Some("is hidden".into()));
        }
        if matches!(need, Need::Entry | Need::Click) && self.facts.is_disabled {
            return Ok(Some("is disabled".into()));
        }
        if need >= Need::Picture {
            self.call("DOM.scrollIntoViewIfNeeded", json!({})).await?;
            self.let_processes_agree().await;
        }
        if need < Need::Reach {
            return Ok(None);
        }
        let before = self.middle(viewport).await?;
        self.root.next_paint().await;
        if self.middle(viewport).await? != before {
            return Ok(Some("keeps moving".into()));
        }
        let cover = self.run(COVER, Value::Null).await?;
        if cover.is_string() {
            // A bar that sticks to an edge covers it only there.
            self.run(
                "this.scrollIntoView({ block: 'center', behavior: 'instant' })",
                Value::Null,
            )
            .await?;
        }
        Ok(cover.as_str().map(|cover| format!("is covered by {cover}")))
    }

    /// Returns the middle of the part that is in the viewport. For text that wraps, that is the
    /// middle of its first visible line.
    pub async fn middle(&self, viewport: Viewport) -> Result<Point> {
        let mut answer = self.call("DOM.getContentQuads", json!({})).await?;
        let quads: Vec<[f64; 8]> =
            serde_json::from_value(answer["quads"].take()).map_err(Error::failed)?;
        let mut corners: Vec<_> = quads.iter().flat_map(Point::corners).collect();
        self.tab.to_viewport(self.node.root, &mut corners).await?;
        corners
            .chunks(4)
            .find_map(|quad| Bounds::around(quad).visible_middle(viewport))
            .ok_or_else(|| Error::not_found("the element is outside the viewport"))
    }

    /// Returns its bounds, measured in the viewport.
    pub async fn bounds(&self) -> Result<Bounds> {
        let mut answer = self.call("DOM.getBoxModel", json!({})).await?;
        let quad =
            serde_json::from_value(answer["model"]["border"].take()).map_err(Error::failed)?;
        let mut corners = Point::corners(&quad);
        self.tab.to_viewport(self.node.root, &mut corners).await?;
        Ok(Bounds::around(&corners))
    }
}

async fn run(frame: &Frame, object: &Value, body: &str, given: Value) -> Result<Value> {
    let function =
        format!("function (given) {{ const visible = {VISIBLE}, describe = {DESCRIBE}; {body} }}");
    frame
        .call_on(object, &function, given)
        .await
        .map_err(|error| match error.kind {
            wstack_api::ErrorKind::Invalid => Error::failed(error.message),
            _ => error,
        })
}
