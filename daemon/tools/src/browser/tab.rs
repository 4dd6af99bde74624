//! One tab: its frames and its mouse.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;
use wstack_api::{Error, Result};

use super::cdp::{Target, text};
use super::frame::{Frame, NodeId, PATIENCE};
use crate::web::addresses;

const MAX_FRAMES: usize = 20;

#[derive(Clone)]
pub struct Tab {
    pub target: Target,
    /// Also that of its top frame.
    pub id: String,
    pub url: String,
    /// Changes with each page that is loaded.
    pub document: String,
    pub is_loading: bool,
    /// Each comes after the one that holds it.
    pub isolated: Vec<IsolatedFrame>,
}

/// A frame that has a process of its own.
#[derive(Clone)]
pub struct IsolatedFrame {
    pub target: Target,
    pub id: String,
    /// Changes with each page that is loaded in it.
    pub document: String,
    /// The protocol's session for the target that holds its element.
    pub parent_session: String,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    /// Of a quad as the protocol gives it: clockwise from the top left.
    pub fn corners(quad: &[f64; 8]) -> [Self; 4] {
        std::array::from_fn(|corner| Self {
            x: quad[2 * corner],
            y: quad[2 * corner + 1],
        })
    }
}

impl Tab {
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

    pub fn origin(&self) -> String {
        Url::parse(&self.url)
            .map(|url| addresses::origin(&url))
            .unwrap_or_default()
    }

    pub fn top(&self) -> Frame {
        Frame {
            target: self.target.clone(),
            id: self.id.clone(),
            root: 0,
        }
    }

    /// The top frame and the isolated ones, each of which is the root of a target.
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

    /// The root frame of the target that has this session of the protocol.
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

    /// The page in a root frame. A node's number holds only as long as this stays the same.
    pub fn document_of(&self, root: usize) -> &str {
        root.checked_sub(1)
            .map_or(&self.document, |at| &self.isolated[at].document)
    }

    /// The top frame first. An isolated one that is busy or has gone is left out.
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

    /// The element that holds a frame.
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
        Ok(holder.node(
            holder
                .target
                .get("DOM.getFrameOwner", params, "backendNodeId")
                .await?,
        ))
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

    pub async fn move_mouse(&self, to: Point, is_held: bool) -> Result<()> {
        let button = if is_held { "left" } else { "none" };
        self.mouse(
            json!({ "type": "mouseMoved", "button": button, "buttons": u8::from(is_held) }),
            to,
        )
        .await
    }

    pub async fn press_mouse(&self, at: Point) -> Result<()> {
        self.mouse(
            json!({ "type": "mousePressed", "button": "left", "buttons": 1, "clickCount": 1 }),
            at,
        )
        .await
    }

    pub async fn release_mouse(&self, at: Point) -> Result<()> {
        self.mouse(
            json!({ "type": "mouseReleased", "button": "left", "clickCount": 1 }),
            at,
        )
        .await
    }

    pub async fn click(&self, at: Point) -> Result<()> {
        self.move_mouse(at, false).await?;
        self.press_mouse(at).await?;
        self.release_mouse(at).await
    }

    async fn mouse(&self, mut event: Value, at: Point) -> Result<()> {
        (event["x"], event["y"]) = (at.x.into(), at.y.into());
        self.input("Input.dispatchMouseEvent", event).await
    }

    /// An event that makes the tab close has done its work.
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
