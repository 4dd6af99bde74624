//! One tab: its frames and its mouse.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;
use wstack_api::{Error, Result};

use super::cdp::{Target, text};
use super::frame::{Frame, NodeId, PATIENCE};
use super::geometry::Point;
use crate::web::addresses;

const MAX_FRAMES: usize = 20;

/// A tab, as it was at one moment.
#[derive(Clone)]
pub struct Tab {
    pub target: Target,
    /// The tab's id, which is also that of its top frame.
    pub id: String,
    pub url: String,
    /// An id that changes with each page that is loaded.
    pub document: String,
    pub is_loading: bool,
    /// The isolated frames. Each comes after the one that holds it.
    pub isolated: Vec<IsolatedFrame>,
}

/// A frame that has a process of its own.
#[derive(Clone)]
pub struct IsolatedFrame {
    pub target: Target,
    pub id: String,
    /// An id that changes with each page that is loaded in it.
    pub document: String,
    /// The protocol's session for the target that holds its element.
    pub parent_session: String,
}

impl Tab {
    /// Makes a tab that shows a blank page.
    pub fn new(target: Target, id: &str) -> Self {
        Self {
            target,
            id: id.into(),
            url: "about:blank".into(),
            document: id.into(),
            is_loading: false,
            isolated: Vec::new(),
        }
    }

    /// Returns the origin of its page.
    pub fn origin(&self) -> String {
        Url::parse(&self.url)
            .map(|url| addresses::origin(&url))
            .unwrap_or_default()
    }

    /// Returns its top frame.
    pub fn top(&self) -> Frame {
        Frame {
            target: self.target.clone(),
            id: self.id.clone(),
            root: 0,
        }
    }

    /// Returns the top frame and the isolated ones, each of which is the root of a target.
    pub fn roots(&self) -> Vec<Frame> {
        let mut roots = vec![self.top()];
        for frame in &self.isolated {
            roots.push(Frame {
                target: frame.target.clone(),
                id: frame.id.clone(),
                root: roots.len(),
            });
        }
        roots
    }

    /// Returns the root frame of the target that has this session of the protocol.
    pub fn root_with(&self, session: &str) -> Option<Frame> {
        self.roots()
            .into_iter()
            .find(|root| root.target.session() == session)
    }

    /// Forgets the isolated frame that had this session, and those inside it.
    pub fn forget_frame(&mut self, session: &str) {
        let mut gone = vec![session.to_owned()];
        self.isolated.retain(|frame| {
            let is_gone = frame.target.session() == session || gone.contains(&frame.parent_session);
            if is_gone {
                gone.push(frame.target.session().into());
            }
            !is_gone
        });
    }

    /// Returns the id of the page in a root frame. A node's number holds only as long as this stays
    /// the same.
    pub fn document_of(&self, root: usize) -> &str {
        match root {
            0 => &self.document,
            _ => &self.isolated[root - 1].document,
        }
    }

    /// Returns its frames, the top one first. An isolated one that is busy or has gone is left out.
    pub async fn frames(&self) -> Result<Vec<Frame>> {
        let mut frames = self.top().with_descendants().await?;
        let roots = self.roots();
        let isolated = roots.iter().take(MAX_FRAMES).skip(1);
        let answers =
            join_all(isolated.map(|root| timeout(PATIENCE, root.with_descendants()))).await;
        frames.extend(answers.into_iter().flatten().flatten().flatten());
        frames.truncate(MAX_FRAMES);
        Ok(frames)
    }

    /// Returns the element that holds a frame.
    pub async fn owner_of(&self, frame: &Frame) -> Result<NodeId> {
        let holder = match self
            .isolated
            .iter()
            .find(|isolated| isolated.id == frame.id)
        {
            Some(isolated) => self
                .root_with(&isolated.parent_session)
                .ok_or_else(frame_is_gone)?,
            None => frame.clone(),
        };
        let params = json!({ "frameId": frame.id });
        let number = holder
            .target
            .get("DOM.getFrameOwner", params, "backendNodeId")
            .await?;
        Ok(holder.node(number))
    }

    /// Converts points in the viewport of a root frame to points in the tab's.
    pub async fn to_viewport(&self, mut root: usize, points: &mut [Point]) -> Result<()> {
        let roots = self.roots();
        while root > 0 {
            let size = roots[root]
                .ask("[innerWidth, innerHeight]")
                .await
                .unwrap_or_default();
            let [width, height]: [f64; 2] =
                serde_json::from_value(size).map_err(|_| frame_is_gone())?;
            let owner = self.owner_of(&roots[root]).await?;
            let params = json!({ "backendNodeId": owner.number });
            let mut answer = roots[owner.root]
                .target
                .call("DOM.getBoxModel", params)
                .await?;
            let quad =
                serde_json::from_value(answer["model"]["content"].take()).map_err(Error::failed)?;
            // The element may be scaled or turned, so a point is placed along its edges.
            let [origin, right, _, below] = Point::corners(&quad);
            for point in points.iter_mut() {
                let across = point.x / width.max(1.0);
                let down = point.y / height.max(1.0);
                point.x = origin.x + across * (right.x - origin.x) + down * (below.x - origin.x);
                point.y = origin.y + across * (right.y - origin.y) + down * (below.y - origin.y);
            }
            root = owner.root;
        }
        Ok(())
    }

    /// Returns the page's title, which is empty if the page is too busy to give it.
    pub async fn title(&self) -> String {
        self.top()
            .ask("document.title")
            .await
            .map(|title| text(&title).into())
            .unwrap_or_default()
    }

    /// Frees a page from what an abandoned call left it doing.
    pub async fn interrupt(&self) {
        self.target.tell("Page.stopLoading", json!({}));
        if self.top().ask("0").await.is_none() {
            self.target.tell("Runtime.terminateExecution", json!({}));
        }
    }

    /// Moves the mouse, perhaps with its left button held.
    pub async fn move_mouse(&self, to: Point, is_held: bool) -> Result<()> {
        let button = if is_held { "left" } else { "none" };
        let event = json!({ "type": "mouseMoved", "button": button, "buttons": u8::from(is_held) });
        self.mouse(event, to).await
    }

    /// Presses the left button.
    pub async fn press_mouse(&self, at: Point) -> Result<()> {
        let event =
            json!({ "type": "mousePressed", "button": "left", "buttons": 1, "clickCount": 1 });
        self.mouse(event, at).await
    }

    /// Releases the left button.
    pub async fn release_mouse(&self, at: Point) -> Result<()> {
        let event = json!({ "type": "mouseReleased", "button": "left", "clickCount": 1 });
        self.mouse(event, at).await
    }

    /// Moves the mouse to a point, and clicks there.
    pub async fn click(&self, at: Point) -> Result<()> {
        self.move_mouse(at, false).await?;
        self.press_mouse(at).await?;
        self.release_mouse(at).await
    }

    async fn mouse(&self, mut event: Value, at: Point) -> Result<()> {
        event["x"] = at.x.into();
        event["y"] = at.y.into();
        self.input("Input.dispatchMouseEvent", event).await
    }

    /// Sends an input event. One that makes the tab close has done its work.
    pub async fn input(&self, method: &str, event: Value) -> Result<()> {
        match self.target.call(method, event).await {
            Err(error) if error.kind != wstack_api::ErrorKind::Conflict => Err(error),
            _ => Ok(()),
        }
    }
}

fn frame_is_gone() -> Error {
    Error::not_found("the element's frame is busy, or has gone")
}
