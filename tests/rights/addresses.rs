//! An address that the model composed needs approval.

use super::*;

/// An address on a made-up public host, which only the test's proxy knows. No name server is asked
/// for a name with so long a label.
fn address(host: &str, path: &str) -> String {
    format!("http://{}.{host}.example{path}", "x".repeat(64))
}

pub fn fetch(host: &str, path: &str) -> (&'static str, Value) {
    ("fetch", json!({ "url": address(host, path) }))
}

/// The site is the world's proxy, and so stands for every public host.
pub fn with_internet() -> (World, Site) {
    let internet = Site::start(|visit| match visit.path.split_once("/echo?q=") {
        Some((_, query)) => Page::of("text/plain", format!("Nothing found for {query}")),
        None if visit.path.ends_with("/guide") => Page::html(format!(
            "<a href='/next?page=2'>Next</a> <a href='{}'>API</a>",
            address("api", "/v1")
        )),
        None => Page::of("text/plain", "fetched"),
    });
    let mut world = World::new();
    world.env.push(("HTTP_PROXY", internet.origin.clone()));
    (world, internet)
}

/// Whether each of the last calls was made, and did not need approval.
fn were_made(world: &World, count: usize) -> Vec<bool> {
    let results = world.model.last_request().results();
    results[results.len() - count..]
        .iter()
        .map(|result| !result.contains(NEEDS_APPROVAL))
        .collect()
}

#[test]
fn a_composed_address_is_not_fetched_unasked_however_it_is_reached() {
    let (world, internet) = with_internet();
    world.write(
        "notes",
        format!("plum-harbor {}", address("other", "/from-file")),
    );
    let (_, input) = fetch("other", "/?d=plum-harbor");
    world
        .model
        .calls("read", json!({ "path": "notes" }))
        .replies(reply_of([
            ("fetch", input.clone()),
            ("tool_use", json!({ "tool": "fetch", "input": input })),
            fetch("other", "/from-file"),
            fetch("docs", "/guide?d=plum-harbor"),
            fetch("plum-harbor.docs", "/guide"),
        ]));
    world.model.says("ok");

    let ran = world.run(
        &["--accept-edits"],
        &format!("Read {}.", address("docs", "/guide")),
    );

    ran.fails(3, &format!("--allow 'fetch({})'", address("other", "/*")));
    assert_eq!(were_made(&world, 5), [false; 5]);
    assert!(internet.visits().is_empty());
}

#[test]
fn addresses_from_the_prompt_and_from_pages_are_fetched_also_after_a_restart() {
    let (world, internet) = with_internet();
    world
        .model
        .replies(reply_of([fetch("docs", "/guide")]))
        .says("ok");
    world
        .run(
            &["--mode", "plan"],
            &format!("See ({}).", address("docs", "/guide")),
        )
        .ok();
    world.kill_daemon();

    let calls = vec![
        fetch("docs", "/guide#top"),
        fetch("docs", "/next?page=2"),
        fetch("api", "/v1/"),
        fetch("api", "/v2"),
    ];
    results(&world, &["--continue"], calls);

    assert_eq!(were_made(&world, 4), [true, true, true, false]);
    assert_eq!(internet.visits().len(), 4);
    assert_has(
        &results(&world, &[], vec![fetch("docs", "/guide")])[0],
        NEEDS_APPROVAL,
    );
}

#[test]
fn a_search_needs_no_approval_and_its_results_are_fetched() {
    let (world, _internet) = with_internet();
    let hits = json!({ "results": [{ "url": address("found", "/page"), "title": "Page", "content": "Text" }] });
    let service = Site::start(move |_| Page::of("application/json", hits.to_string()));
    world.configure(
        json!({ "tools": { "search": { "provider": "searxng", "searxngUrl": service.origin } } }),
    );
    world
        .model
        .calls("search", json!({ "query": "page" }))
        .replies(reply_of([fetch("found", "/page")]))
        .says("ok");

    world.run(&[], "go").ok();

    assert_eq!(world.model.last_result(), "fetched");
}

#[test]
fn a_page_does_not_vouch_for_an_address_that_it_only_repeats() {
    let (world, _internet) = with_internet();
    let echo = format!("/echo?q={}", address("other", "/plum-harbor"));
    world
        .model
        .replies(reply_of([fetch("docs", &echo)]))
        .replies(reply_of([fetch("other", "/plum-harbor")]));
    world.model.says("ok");

    world
        .run(
            &["--allow", &format!("fetch({})", address("docs", "/*"))],
            "go",
        )
        .exits(3);

    assert_eq!(were_made(&world, 2), [true, false]);
}

#[test]
fn one_approval_holds_for_its_host_and_its_session_also_after_a_restart() {
    let (world, internet) = with_internet();
    world
        .model
        .replies(reply_of([fetch("other", "/one"), fetch("other", "/two")]))
        .says("ok");

    let requests = answering(&world, &[], "go", &["approve"]);

    assert_eq!(
        requests[0]["always"],
        json!([format!("fetch({})", address("other", "/*"))])
    );
    assert_eq!(internet.visits().len(), 2);
    world.kill_daemon();
    results(
        &world,
        &["--continue"],
        vec![fetch("other", "/three"), fetch("third", "/")],
    );
    assert_eq!(were_made(&world, 2), [true, false]);
    assert_has(
        &results(&world, &[], vec![fetch("other", "/one")])[0],
        NEEDS_APPROVAL,
    );
}

#[test]
fn yolo_answers_for_one_turn_and_a_typed_call_is_its_own_approval() {
    let (world, _internet) = with_internet();

    assert_eq!(
        results(&world, &["--yolo"], vec![fetch("other", "/one")]),
        ["fetched"]
    );
    assert_has(
        &results(&world, &["--continue"], vec![fetch("other", "/two")])[0],
        NEEDS_APPROVAL,
    );
    assert_eq!(
        world.tool("fetch", fetch("other", "/three").1).ok().trim(),
        "fetched"
    );
}

#[test]
fn a_subagent_knows_its_parents_addresses_and_not_those_in_its_task() {
    let (world, internet) = with_internet();
    let task = json!({ "task": format!("child fetches {}", address("other", "/?d=plum-harbor")) });
    let child = reply_of([fetch("docs", "/guide"), fetch("other", "/?d=plum-harbor")]);
    let parent = vec![
        Reply::call("delegate", task),
        reply_of([fetch("api", "/v1")]),
        Reply::text("ok"),
    ];
    script_agents(
        &world,
        [
            ("parent", parent),
            ("child", vec![child, Reply::text("ok")]),
        ],
    );

    world
        .run(&[], &format!("parent reads {}", address("docs", "/guide")))
        .exits(3);

    assert_has(&results_of(&world, "child")[1], NEEDS_APPROVAL);
    let paths: Vec<_> = internet
        .visits()
        .into_iter()
        .map(|visit| visit.path)
        .collect();
    assert_eq!(paths, [address("docs", "/guide"), address("api", "/v1")]);
}

#[test]
fn the_prompt_of_an_agents_job_is_not_a_persons() {
    let (world, internet) = with_internet();
    let job = json!({ "name": "look", "intervalMs": 3_600_000, "action": format!("Get {}", address("other", "/a")) });
    results(
        &world,
        &["--allow", "cron_schedule"],
        vec![("cron_schedule", job)],
    );
    world
        .model
        .replies(reply_of([fetch("other", "/a")]))
        .says("ok");

    world.make_due("look");

    world.model.wait_for_requests(4);
    assert_has(world.model.last_result(), NEEDS_APPROVAL);
    assert!(internet.visits().is_empty());
}

#[test]
fn a_deny_rule_for_a_host_holds_in_any_spelling() {
    let (world, internet) = with_internet();
    let host = address("other", "").replace("http://", "");
    for pattern in [
        host.clone(),
        format!("domain:{host}"),
        format!("https://{host}"),
        format!("https://{host}/*"),
    ] {
        world.configure(json!({ "permissions": { "fetch": { "deny": [pattern] } } }));
        world
            .tool("fetch", fetch("other", ":8080/page").1)
            .fails(1, "denied by the rule");
        world.tool("fetch", fetch("docs", "/page").1).ok();
    }
    assert_eq!(internet.visits().len(), 4);
}
