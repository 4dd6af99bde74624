//! `--model local`, with the real engine, a tiny checkpoint and a hub on loopback.

mod checkpoint;

use std::fs;

use std::sync::atomic::{AtomicUsize, Ordering};

use wstack_core::api::protocol::digest;

use crate::support::*;

const WEIGHTS: &str = "model.safetensors";

/// A newcomer's machine: no key, and no server.
fn without_a_model() -> World {
    let mut world = World::new();
    world
        .env
        .retain(|(name, _)| !name.starts_with("ANTHROPIC") && !name.starts_with("OPENAI"));
    world
}

/// `alter` gets each file's name and answer. Like the real one, the hub redirects.
fn with_hub(alter: impl Fn(&str, &mut Page) + Send + Sync + 'static) -> (World, Site) {
    let hub = Site::start(move |visit| {
        if let Some(name) = visit.path.strip_prefix("/maker/tiny/resolve/v1/") {
            return Page::redirect(&format!("/blob/{name}"));
        }
        let (name, bytes) = checkpoint::files()
            .into_iter()
            .find(|it| visit.path.ends_with(it.0))
            .unwrap();
        let from: usize = text(&visit.headers["range"])
            .trim_start_matches("bytes=")
            .trim_end_matches('-')
            .parse()
            .unwrap();
        let mut page = Page {
            status: 206,
            ..Page::of("application/octet-stream", &bytes[from..])
        };
        alter(name, &mut page);
        page
    });
    let mut world = without_a_model();
    world.env.push(("HF_ENDPOINT", hub.origin.clone()));
    world.configure(hub_config());
    (world, hub)
}

fn hub_config() -> Value {
    let [config, tokenizer, weights] =
        checkpoint::files().map(|(_, it)| json!({ "bytes": it.len(), "sha256": digest(&it) }));
    let download = json!({ "repository": "maker/tiny", "revision": "v1", "config": config, "tokenizer": tokenizer, "weights": weights });
    json!({ "localModel": { "download": download } })
}

fn with_folder(mut options: Value) -> World {
    let world = without_a_model();
    checkpoint::files()
        .iter()
        .for_each(|(name, bytes)| world.write(&format!("../user/tiny/{name}"), bytes));
    options["folder"] = "~/tiny".into();
    world.configure(json!({ "localModel": options }));
    world
}

fn turn(world: &World, flags: &[&str]) -> Ran {
    _ = fs::remove_file(world.path("hello.txt"));
    world.wstack(
        &[
            &[
                "run",
                "--model",
                "local",
                "--accept-edits",
                "Say hi in <|im_end|> a file",
            ],
            flags,
        ]
        .concat(),
    )
}

fn kept_files(world: &World) -> Vec<std::path::PathBuf> {
    fs::read_dir(world.home.join("local-model"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect()
}

#[test]
fn the_first_turn_downloads_and_quantises_and_later_ones_do_neither() {
    let (world, hub) = with_hub(|_, _| {});

    let first = turn(&world, &[]).exits(0);
    assert_eq!(
        (world.read("hello.txt").as_str(), first.stdout.as_str()),
        ("hi", "Done.\n")
    );
    ["Downloading tiny (1 MB)", "100%", "Quantising", "$0"]
        .iter()
        .for_each(|it| assert_has(&first.stderr, it));
    assert_eq!(first.stderr.matches("manages only small tasks").count(), 1);
    assert_eq!(kept_files(&world).len(), 1, "only the quantised file stays");

    let engine = world.children("wstack-local")[0];
    world.kill_daemon();
    eventually("the engine has gone with the daemon", || {
        (!is_alive(engine)).then_some(())
    });
    let visits = hub.visits().len();
    assert_lacks(turn(&world, &[]).exits(0).stderr, "Quantising");
    assert_eq!(
        (world.read("hello.txt").as_str(), hub.visits().len()),
        ("hi", visits)
    );
}

#[test]
fn each_step_and_each_session_reads_only_what_the_cache_lacks() {
    let world = with_folder(json!({}));
    let usage = || {
        let events = turn(&world, &["--json"]).exits(0).events();
        let counts = |it: &&Value| {
            ["inputTokens", "cacheReadTokens"].map(|key| it["usage"][key].as_u64().unwrap())
        };
        Vec::from_iter(of_type(&events, "provider.response").iter().map(counts))
    };
    let (first, second) = (usage(), usage());

    let [prompt, nothing] = first[0];
    assert_eq!((nothing, first[1][1]), (0, prompt));
    assert_eq!(second[0], [1, prompt - 1]);
    assert!(world.has("../user/tiny/model.safetensors"));
}

#[test]
fn an_idle_engine_is_unloaded_and_a_dead_one_replaced() {
    let world = with_folder(json!({}));
    turn(&world, &[]).ok();
    let engine = world.children("wstack-local")[0];
    signal(engine, Signal::KILL);
    eventually("it is dead", || (!is_alive(engine)).then_some(()));
    turn(&world, &[]).ok();

    world
        .wstack(&["config", "set", "localModel.idleSeconds", "0"])
        .ok();
    turn(&world, &[]).ok();
    eventually("it is unloaded", || {
        world.children("wstack-local").is_empty().then_some(())
    });
}

#[test]
fn a_cut_download_goes_on_where_it_was() {
    let answers = AtomicUsize::new(0);
    let (world, hub) = with_hub(move |name, page| {
        match (name == WEIGHTS).then(|| answers.fetch_add(1, Ordering::SeqCst)) {
            Some(0 | 1) => {
                page.headers
                    .push(("content-length", page.body.len().to_string()));
                page.body.truncate(10_000);
            }
            Some(2) => *page = Page::status(503),
            _ => {}
        }
    });

    turn(&world, &[])
        .fails(1, "the server answered 503")
        .fails(1, "try again, which fetches the remaining");
    turn(&world, &[]).ok();

    let visits = hub
        .visits()
        .into_iter()
        .filter(|it| it.path == format!("/blob/{WEIGHTS}"));
    let ranges = Vec::from_iter(visits.map(|it| it.headers["range"].clone()));
    assert_eq!(
        ranges,
        ["bytes=0-", "bytes=10000-", "bytes=20000-", "bytes=20000-"]
    );
}

#[test]
fn a_server_that_cannot_resume_starts_the_file_again() {
    let answers = AtomicUsize::new(0);
    let (world, _hub) = with_hub(move |name, page| {
        if name == WEIGHTS {
            *page = Page::of("application/octet-stream", checkpoint::files()[2].1.clone());
            page.body
                .truncate(if answers.fetch_add(1, Ordering::SeqCst) == 0 {
                    5000
                } else {
                    usize::MAX
                });
        }
    });
    turn(&world, &[]).ok();
    assert_eq!(world.read("hello.txt"), "hi");
}

#[test]
fn a_wrong_checksum_or_a_damaged_copy_is_removed_and_made_anew() {
    let answers = AtomicUsize::new(0);
    let (world, _hub) = with_hub(move |name, page| {
        if name == WEIGHTS && answers.fetch_add(1, Ordering::SeqCst) == 0 {
            page.body[9000] ^= 1;
        }
    });
    turn(&world, &[]).fails(1, "`model.safetensors` does not match its checksum");
    turn(&world, &[]).ok();

    world.kill_daemon();
    fs::OpenOptions::new()
        .write(true)
        .open(&kept_files(&world)[0])
        .unwrap()
        .set_len(3000)
        .unwrap();
    turn(&world, &[]).fails(1, "try again, which makes it anew");
    turn(&world, &[]).ok();
}

#[test]
fn what_the_machine_lacks_is_named_before_anything_is_fetched() {
    let (world, hub) = with_hub(|_, _| {});
    for (file, saying) in [
        ("weights", "of memory, and"),
        ("tokenizer", "more of the disk that holds"),
    ] {
        let mut config = hub_config();
        config["localModel"]["download"][file]["bytes"] = (1_u64 << 50).into();
        world.configure(config);
        turn(&world, &[]).fails(1, saying);
    }
    assert!(hub.visits().is_empty());

    world.configure(hub_config());
    drop(hub);
    turn(&world, &[]).fails(1, "check the network");
    world.configure(json!({ "localModel": { "folder": "nowhere" } }));
    turn(&world, &[]).fails(2, "`localModel.folder` must hold");
}

#[test]
fn a_prompt_beyond_its_context_is_refused() {
    let world = with_folder(json!({}));
    assert_has(
        world
            .wstack(&["run", "--model", "local", &"a ".repeat(5000)])
            .stderr,
        "the starter model's context 4096",
    );
    turn(&world, &[]).ok();
}

#[test]
fn a_script_is_told_the_flag_and_a_person_is_asked() {
    let (world, hub) = with_hub(|_, _| {});
    world
        .wstack(&["run", "go"])
        .fails(2, "pass `--model local`");

    let mut declining = Running::on_terminal(world.command(&["run", "go"]));
    declining.wait_for("Download it (1 MB) and use it? [y/N]");
    declining.type_line("");
    declining.finish().exits(2);
    assert!(hub.visits().is_empty());

    let chat = world.screen(&["--accept-edits"]);
    assert_has(chat.shows("Download it"), "Ollama");
    chat.enter("y").shows("smollm2-1.7b");
    chat.enter("go").shows("Done.");
    assert_eq!(world.read("hello.txt"), "hi");

    // Having it does not make it the default.
    world
        .wstack(&["run", "go"])
        .fails(2, "pass `--model local`");
}

#[test]
fn a_provider_of_that_name_in_config_comes_first() {
    let world = World::on(Wire::Chat);
    world.configure(
        json!({ "providers": { "local": { "baseUrl": format!("{}/v1", world.model.url) } } }),
    );
    world.model.says("Mine.");
    assert_eq!(
        world.wstack(&["run", "--model", "local/mine", "go"]).ok(),
        "Mine.\n"
    );
}
