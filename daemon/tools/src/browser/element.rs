//! One element of a page: whether it is ready, and where it is.

use serde::Deserialize;
use serde_json::{Value, json};
use wstack_api::{Error, Result};

use super::frame::{Frame, NodeId, OBJECT_GROUP};
use super::tab::{Point, Tab};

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
/// What a click in the middle of the element would hit in its place.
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    pub is_connected: bool,
    pub is_visible: bool,
    is_disabled: bool,
    /// In a dropdown, whose list is not part of the page.
    is_option: bool,
    pub description: String,
    /// Of its frame.
    pub origin: String,
}

pub struct Element {
    pub tab: Tab,
    /// The root of the target that it is in.
    root: Frame,
    pub node: NodeId,
    object: Value,
    pub facts: Facts,
}

impl Element {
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

    /// What keeps it from being used, as the end of a sentence. Scrolls it into view.
    pub async fn obstacle(&self, need: Need, viewport: (u32, u32)) -> Result<Option<String>> {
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

    /// Of the part that is in the viewport, or of its first line.
    pub async fn middle(&self, (width, height): (u32, u32)) -> Result<Point> {
        let mut answer = self.call("DOM.getContentQuads", json!({})).await?;
        let quads: Vec<[f64; 8]> =
            serde_json::from_value(answer["quads"].take()).map_err(Error::failed)?;
        let mut corners: Vec<_> = quads.iter().flat_map(Point::corners).collect();
        self.tab.to_viewport(self.node.root, &mut corners).await?;
        let middle = |(from, to): (f64, f64), end: u32| {
            let (from, to) = (from.max(0.0), to.min(end.into()));
            (from < to).then_some(from.midpoint(to))
        };
        let shown = |corners: &[Point]| {
            let [across, down] = spans(corners);
            Some(Point {
                x: middle(across, width)?,
                y: middle(down, height)?,
            })
        };
        corners
            .chunks(4)
            .find_map(shown)
            .ok_or_else(|| Error::not_found("the element is outside the viewport"))
    }

    /// Its left and right, and its top and bottom, in the viewport.
    pub async fn bounds(&self) -> Result<[(f64, f64); 2]> {
        let mut answer = self.call("DOM.getBoxModel", json!({})).await?;
        let quad =
            serde_json::from_value(answer["model"]["border"].take()).map_err(Error::failed)?;
        let mut corners = Point::corners(&quad);
        self.tab.to_viewport(self.node.root, &mut corners).await?;
        Ok(spans(&corners))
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

/// The least and the greatest x, and the least and the greatest y.
fn spans(corners: &[Point]) -> [(f64, f64); 2] {
    let span = |axis: fn(&Point) -> f64| {
        let values = || corners.iter().map(axis);
        (
            values().fold(f64::MAX, f64::min),
            values().fold(f64::MIN, f64::max),
        )
    };
    [span(|corner| corner.x), span(|corner| corner.y)]
}
