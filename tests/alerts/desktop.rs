//! Alerts on a private session bus, where the test itself is the notification service.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use zbus::MessageStream;
use zbus::export::futures_core::Stream;

use super::*;

const POLICY: &str = r#"<policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
</policy>"#;

/// A bus with a notification service on it.
struct Desktop {
    shown: Arc<Mutex<Vec<Popup>>>,
    _bus: Running,
}

#[derive(Clone, Debug)]
struct Popup {
    title: String,
    body: String,
}

/// The program, the id to replace, the icon, the title, the body, the actions, the hints and the
/// time, which are the arguments of `Notify`.
type Arguments = (String, u32, String, String, String, Vec<String>, Hints, i32);
type Hints = HashMap<String, zbus::OwnedVariant>;

/// Answers the service's calls until the bus ends. It reads markup, as most desktops do.
async fn serve(mut calls: MessageStream, shown: &Mutex<Vec<Popup>>) {
    let bus = zbus::Connection::from(&calls);
    while let Some(Ok(call)) = poll_fn(|cx| Pin::new(&mut calls).poll_next(cx)).await {
        let header = call.header();
        match header.member().map(|member| member.as_str()) {
            Some("GetCapabilities") => _ = bus.reply(&header, &vec!["body", "body-markup"]).await,
            Some("Notify") => {
                let (_, _, _, title, body, ..): Arguments = call.body().deserialize().unwrap();
                shown.lock().unwrap().push(Popup { title, body });
                _ = bus.reply(&header, &1_u32).await;
            }
            _ => {}
        }
    }
}

impl Desktop {
    /// Starts the bus at `bus` in the project, which is where a guess from `XDG_RUNTIME_DIR` could
    /// be made to lead.
    fn start(world: &mut World) -> Option<Self> {
        if !world.use_programs(&["dbus-daemon"]) {
            return None;
        }
        let address = Self::address(world);
        let config = format!("<busconfig><listen>{address}</listen>{POLICY}</busconfig>");
        world.write("bus.conf", config);
        let arguments = ["--config-file=bus.conf", "--nofork", "--print-address"];
        let bus = Running::start(&mut world.program("dbus-daemon", &arguments));
        bus.wait_for("unix:");

        let shown = Arc::<Mutex<Vec<Popup>>>::default();
        let service = shown.clone();
        let (ready, is_ready) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(async {
                let connecting = zbus::connection::Builder::address(address.as_str());
                let connecting = connecting.name("org.freedesktop.Notifications");
                let calls = MessageStream::from(connecting.build().await.unwrap());
                ready.send(()).unwrap();
                serve(calls, &service).await;
            });
        });
        is_ready.recv().unwrap();
        Some(Self { shown, _bus: bus })
    }

    fn address(world: &World) -> String {
        format!("unix:path={}", world.path("bus").display())
    }

    /// Has the world's commands run on this desktop from here on.
    fn log_in(world: &mut World) {
        let address = Self::address(world);
        world.env.push(("DBUS_SESSION_BUS_ADDRESS", address));
    }

    fn popups(&self) -> Vec<Popup> {
        self.shown.lock().unwrap().clone()
    }
}

#[test]
fn the_desktop_shows_an_agents_words_as_text() {
    let mut world = World::new();
    let Some(desktop) = Desktop::start(&mut world) else {
        return;
    };
    Desktop::log_in(&mut world);
    world.model.says("Is <a href='x'>this</a> & that fine?");

    world.detach(&["--name", "asks"], "go");

    let popup = eventually("the desktop shows it", || desktop.popups().pop());
    assert_eq!(popup.title, "asks has a question (project)");
    assert_eq!(
        popup.body,
        "Is &lt;a href='x'&gt;this&lt;/a&gt; &amp; that fine?\n`wstack tell asks \"…\"` answers it"
    );
}

#[test]
fn alerts_that_come_together_share_a_popup() {
    let mut world = World::new();
    let Some(desktop) = Desktop::start(&mut world) else {
        return;
    };
    Desktop::log_in(&mut world);

    finish_together(&world, 20);

    let count = |popup: &Popup| popup.title.split(' ').next().unwrap().parse().unwrap_or(1);
    let popups = eventually("the desktop has counted all", || {
        let popups = desktop.popups();
        (popups.iter().map(count).sum::<usize>() == 20).then_some(popups)
    });
    assert!(popups.len() < 10, "{popups:?}");
    let fullest = popups.iter().max_by_key(|popup| count(popup)).unwrap();
    assert_has(&fullest.body, "`wstack status --all` shows them");
}

#[test]
fn no_bus_is_guessed_and_config_turns_the_desktop_off() {
    let mut world = World::new();
    let Some(desktop) = Desktop::start(&mut world) else {
        return;
    };
    let finish = |world: &World, name: &str| {
        world.model.says("Done.");
        let id = world.detach(&["--name", name], "go");
        wait_until(world, &id, "idle");
        stop_daemon(world);
    };

    let folder = world.project.display().to_string();
    world.env.push(("XDG_RUNTIME_DIR", folder));
    finish(&world, "guessed");
    world.env.pop();
    Desktop::log_in(&mut world);
    world.configure(json!({ "notifications": { "desktop": false } }));
    finish(&world, "off");
    world.configure(json!({}));
    finish(&world, "on");

    let titles = Vec::from_iter(desktop.popups().into_iter().map(|popup| popup.title));
    assert_eq!(titles, ["on has finished (project)"]);
}
