//! Alerts about work that nobody is following: on the desktop, in the terminal and at the webhook.

#[cfg(target_os = "linux")]
mod desktop;
mod terminal;
mod webhook;

use crate::support::*;

/// A webhook on loopback that accepts every post.
pub struct Hook(Site);

impl Hook {
    /// Starts the webhook, and turns notify-hub on with nothing but its address.
    pub fn start(world: &World) -> Self {
        let hook = Self(Site::start(|_| Page::status(200)));
        hook.configure(world, json!({}));
        hook
    }

    pub fn url(&self) -> String {
        self.0.url("/hook")
    }

    fn configure(&self, world: &World, mut options: Value) {
        if options["webhookUrl"].is_null() {
            options["webhookUrl"] = self.url().into();
        }
        world.configure(json!({ "plugins": { "notify-hub": options } }));
    }

    fn bodies(&self) -> Vec<Value> {
        let parse = |body: &[u8]| serde_json::from_slice(body).unwrap();
        Vec::from_iter(self.0.visits().iter().map(|visit| parse(&visit.body)))
    }

    /// Returns the posts that are alerts in the `json` format.
    fn alerts(&self) -> Vec<Value> {
        let mut bodies = self.bodies();
        bodies.retain(|body| text(&body["event"]).starts_with("task."));
        bodies
    }

    /// Waits for the alert with this number, counted from 1.
    #[track_caller]
    pub fn alert(&self, number: usize) -> Value {
        eventually("the webhook hears", || {
            self.alerts().into_iter().nth(number - 1)
        })
    }

    /// Stops the daemon, which delivers all that it holds, and returns every alert's title.
    pub fn all_titles(&self, world: &World) -> Vec<String> {
        stop_daemon(world);
        self.titles()
    }

    pub fn titles(&self) -> Vec<String> {
        let alerts = self.alerts();
        Vec::from_iter(alerts.iter().map(|alert| text(&alert["title"]).into()))
    }
}

/// Stops the daemon and waits for its end, by which it has delivered every alert.
fn stop_daemon(world: &World) {
    let pid = world.daemon_pid();
    world.wstack(&["daemon", "stop"]).ok();
    eventually("the daemon has ended", || (!is_alive(pid)).then_some(()));
}

/// Waits until a session has this status, without following it.
#[track_caller]
fn wait_until(world: &World, id: &str, status: &str) {
    let mut rpc = world.rpc();
    eventually(&format!("the session is {status}"), || {
        let session = rpc.call("session/get", json!({ "sessionId": id }));
        (session["status"] == status).then_some(())
    });
}

/// Starts sessions called `agent-0` and so on, and has all of their turns end together.
fn finish_together(world: &World, count: usize) {
    let gate = Gate::default();
    let held = Reply::text("All done.").held_at("All", &gate);
    world.model.answers_with(move |_| held.clone());
    let mut ids = Vec::new();
    for number in 0..count {
        ids.push(world.detach(&["--name", &format!("agent-{number}")], "go"));
    }
    world.model.wait_for_requests(count);
    gate.open();
    for id in ids {
        wait_until(world, &id, "idle");
    }
}
