//! The `browser_*` tools: a real Chromium, driven over the DevTools protocol.
//!
//! The daemon shares one [`chromium`]. Each browser [`session`] is a context in it, whose only way
//! to the network is a proxy that asks its [`guard`], and whose tabs, requests and console a
//! [`monitor`] follows.
//!
//! A session hands each call to one part: [`page`] loads and waits, [`locate`] finds elements,
//! [`input`] uses the mouse and keyboard, and [`snapshot`], [`screenshot`] and [`evaluate`] look.

mod action;
mod artifacts;
mod cdp;
mod chromium;
mod element;
mod evaluate;
mod evidence;
mod frame;
mod guard;
mod installation;
mod keys;
mod console;
mod geometry;
mod handles;
mod input;
mod page;
mod state;
mod locate;
mod monitor;
mod outline;
mod profile;
mod screenshot;
mod secrets;
mod selector;
mod session;
mod sessions;
mod snapshot;
mod tab;
mod tools;
mod traffic;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::Checkup;
use wstack_api::{Context, Hook, Host, Plugin, Registry, Result};

use self::sessions::Sessions;
use self::tools::{interaction, lifecycle, observation};

/// The plugin that has the `browser_*` tools.
pub struct Browser {
    sessions: Sessions,
}

#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BrowserConfig {
    /// Chromium, Chrome or Edge: a path, or a name on the session's `PATH`. By default the first
    /// that is found.
    executable: Option<String>,
    /// How many browser sessions one agent may have open.
    #[default(NonZeroUsize::new(4).unwrap())]
    max_sessions: NonZeroUsize,
    /// A browser session that has had no call for this long is closed.
    #[default(NonZeroU32::new(900).unwrap())]
    idle_seconds: NonZeroU32,
    /// How long an action waits for its element to appear and be ready.
    #[default(5000)]
    wait_ms: u32,
}

/// What the program around the agent lends to the browser tools.
#[derive(Clone)]
pub struct BrowserLoan {
    /// For the agent session's screenshots and traces. Without it, none is saved.
    pub folder: PathBuf,
    /// What `secretEnv` must never type. Without it, `secretEnv` types nothing.
    pub provider_keys: Vec<String>,
}

impl Plugin for Browser {
    const NAME: &str = "browser";
    type Config = BrowserConfig;

    fn start(config: BrowserConfig, host: &Host) -> Result<Self> {
        Ok(Self {
            sessions: Sessions::new(config, host.daemon_shared()),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<lifecycle::Open>()
            .tool::<lifecycle::Status>()
            .tool::<lifecycle::List>()
            .tool::<lifecycle::Navigate>()
            .tool::<observation::Snapshot>()
            .tool::<observation::Screenshot>()
            .tool::<interaction::Click>()
            .tool::<interaction::Type>()
            .tool::<interaction::Select>()
            .tool::<interaction::Press>()
            .tool::<interaction::Hover>()
            .tool::<interaction::Drag>()
            .tool::<observation::Wait>()
            .tool::<observation::Evaluate>()
            .tool::<interaction::Upload>()
            .tool::<lifecycle::Close>()
            .tool::<crate::e2e_plan::E2ePlan>()
            .hook::<Checkup>();
    }
}

impl Hook<Checkup> for Browser {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        let program = installation::find(self.sessions.config.executable.as_deref(), cx);
        Ok(vec![program.map(|path| path.display().to_string())])
    }
}
