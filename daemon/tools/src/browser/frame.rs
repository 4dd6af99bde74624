//! One frame of a tab, and the scripts that run in it.
//!
//! Site isolation gives a frame from another site a process of its own. That frame is then the root
//! of a target, which numbers its nodes and measures their places by itself.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;
use wstack_api::{Error, Result};

use super::cdp::{Target, text};
use super::console::thrown;

/// The name of the group for the objects that one call holds in the page.
pub const OBJECT_GROUP: &str = "wstack";
/// How long a frame has to answer a simple question. One that takes longer is busy, or is being
/// left.
pub const PATIENCE: Duration = Duration::from_secs(2);

/// A frame, and the target through which it is reached.
#[derive(Clone)]
pub struct Frame {
    pub target: Target,
    pub id: String,
    /// The place of its target among the tab's. The top frame's is 0.
    pub root: usize,
}

/// A node, by the [root](Frame::root) of its frame and its number there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct NodeId {
    pub root: usize,
    pub number: i64,
}

impl Frame {
    /// Returns the id of the node that has this number in the frame's target.
    pub fn node(&self, number: i64) -> NodeId {
        NodeId {
            root: self.root,
            number,
        }
    }

    /// Returns this root frame, and after it the frames below it that share its target.
    pub async fn with_descendants(&self) -> Result<Vec<Self>> {
        let tree = self.target.call("Page.getFrameTree", json!({})).await?;
        let mut entries = vec![&tree["frameTree"]];
        let mut frames = Vec::new();
        while let Some(entry) = entries.get(frames.len()).copied() {
            entries.extend(entry["childFrames"].as_array().into_iter().flatten());
            frames.push(Self {
                id: text(&entry["frame"]["id"]).into(),
                ..self.clone()
            });
        }
        Ok(frames)
    }

    /// Makes a context for scripts that shares the frame's document, but nothing that its scripts
    /// have redefined.
    pub async fn own_world(&self) -> Result<i64> {
        let params = json!({ "frameId": self.id, "worldName": "wstack" });
        self.target
            .get("Page.createIsolatedWorld", params, "executionContextId")
            .await
    }

    /// Runs `Runtime.evaluate` or `Runtime.callFunctionOn`. What the script throws is an `Invalid`
    /// error.
    pub async fn script(&self, method: &str, mut params: Value) -> Result<Value> {
        params["objectGroup"] = OBJECT_GROUP.into();
        params["awaitPromise"] = true.into();
        let mut answer = self.target.call(method, params).await?;
        match answer.get("exceptionDetails") {
            Some(details) => Err(Error::invalid(thrown(details))),
            None => Ok(answer["result"].take()),
        }
    }

    /// Calls a function with an object as `this`, and returns what it does as JSON.
    pub async fn call_on(&self, object: &Value, function: &str, argument: Value) -> Result<Value> {
        let params = json!({
            "objectId": object,
            "functionDeclaration": function,
            "arguments": [{ "value": argument }],
            "returnByValue": true,
        });
        Ok(self.script("Runtime.callFunctionOn", params).await?["value"].take())
    }

    /// Lets the frame paint, and run what its event handlers have queued.
    pub async fn next_paint(&self) {
        self.ask("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            .await;
    }

    /// Returns the value of an expression, unless the frame is too busy to give it.
    pub async fn ask(&self, expression: &str) -> Option<Value> {
        let answer = async {
            let world = self.own_world().await?;
            let params =
                json!({ "expression": expression, "contextId": world, "returnByValue": true });
            self.script("Runtime.evaluate", params).await
        };
        Some(timeout(PATIENCE, answer).await.ok()?.ok()?["value"].take())
    }
}
