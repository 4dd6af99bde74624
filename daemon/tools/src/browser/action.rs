//! What one call does in a browser session.

use std::time::Duration;

use serde_json::Value;
use wstack_api::ProjectPath;

use super::secrets::Secret;
use super::selector::Selector;

/// The work of one tool call.
pub enum Action {
    /// Loads a URL.
    Navigate(String),
    /// Describes the page as text.
    Snapshot,
    /// Takes a picture of one element, of the whole page, or else of the viewport.
    Screenshot {
        selector: Option<Selector>,
        full_page: bool,
    },
    /// Waits for an element, or else for the time limit, or else until the page is quiet.
    Wait {
        selector: Option<Selector>,
        limit: Option<Duration>,
    },
    /// Runs JavaScript.
    Evaluate(String),
    /// Uses the page as a person would.
    Interact(Interaction),
}

/// Something that a person can do to a page.
pub enum Interaction {
    Click(Selector),
    Hover(Selector),
    Type {
        selector: Selector,
        text: String,
    },
    /// Types a secret, but only into a page of the origin that was approved.
    TypeSecret {
        selector: Selector,
        secret: Secret,
        origin: String,
    },
    Select {
        selector: Selector,
        value: String,
    },
    /// Sends these keyboard events to whatever has the focus.
    Press(Vec<Value>),
    Drag {
        from: Selector,
        to: Selector,
    },
    Upload {
        selector: Selector,
        files: Vec<ProjectPath>,
    },
}
