use crate::support::*;

const RESULTS: &str = r#"<div id="links" class="results">
<div class="result results_links result--ad"><a class="result__a" href="/y.js?ad=1">Buy</a></div>
<div class="result results_links web-result "><div class="result__body">
  <h2 class="result__title"><a class="result__a" href="/l/?uddg=https%3A%2F%2Fa.example%2F%3Fx%3D1&amp;rut=0">The <b>A</b> &amp; co</a></h2>
  <a class="result__snippet">All   about <b>A</b>.</a></div></div>
<div class="result web-result"><a class="result__a" href="https://b.example/">B</a></div></div>"#;

fn asking(site: &Site, provider: &str) -> World {
    let world = World::new();
    let search = json!({
        "provider": provider, "duckduckgoUrl": site.url("/html/"), "braveUrl": site.url("/brave"), "searxngUrl": site.origin,
    });
    world.configure(json!({ "tools": { "search": search } }));
    world
}

#[test]
fn the_keyless_service_is_read_and_cached() {
    let site = Site::start(|visit| match visit.path.rsplit('=').next() {
        Some("nothing") => Page::html(
            r#"<div class="result result--no-result"><div class="no-results">None</div></div>"#,
        ),
        Some("captcha") => Page {
            status: 202,
            ..Page::html(r#"<div class="anomaly-modal__title">Bots</div>"#)
        },
        Some("redesign") => Page::html("<p>Welcome"),
        _ => Page::html(RESULTS),
    });
    let world = asking(&site, "duckduckgo");
    let search = |input: Value| world.tool("search", input);

    let expected =
        "1. The A & co\n   https://a.example/?x=1\n   All about A.\n2. B\n   https://b.example/\n";
    assert_eq!(search(json!({ "query": "a&b c" })).ok(), expected);
    assert_lacks(
        search(json!({ "query": "a&b c", "num_results": 1 })).ok(),
        "b.example",
    );
    assert_eq!(
        Vec::from_iter(site.visits().into_iter().map(|it| it.path)),
        ["/html/?q=a%26b+c"]
    );
    search(json!({ "query": "a&b c", "skip_cache": true })).ok();
    assert_eq!(site.visits().len(), 2);

    assert_has(search(json!({ "query": "nothing" })).ok(), "no results");
    search(json!({ "query": "captcha" })).fails(1, "asks for a captcha");
    search(json!({ "query": "redesign" })).fails(1, "is not a list of results");
    search(json!({ "query": " " })).fails(1, "a query has 1 to 400 characters");
}

#[test]
fn brave_gets_its_key_and_is_paged() {
    let site = Site::start(|visit| {
        let first = if visit.path.ends_with("offset=1") {
            20
        } else {
            0
        };
        let hit = |it| json!({ "title": format!("T{it}"), "url": format!("https://a.example/{it}"), "description": "<strong>x</strong> &lt; y" });
        match visit.headers["x-subscription-token"] == "right" {
            true => Page::of("application/json", json!({ "type": "search", "web": { "results": Vec::from_iter((first..first + 20).map(hit)) } }).to_string()),
            false => Page::status(422),
        }
    });
    let mut world = asking(&site, "brave");
    let input = json!({ "query": "x", "num_results": 25 });

    world
        .tool("search", input.clone())
        .fails(1, "Brave needs a key");
    world.env.push(("BRAVE_API_KEY", "wrong".into()));
    world
        .tool("search", input.clone())
        .fails(1, "can check `BRAVE_API_KEY`");
    world.env.push(("BRAVE_API_KEY", "right".into()));
    assert!(
        world
            .tool("search", input)
            .ok()
            .ends_with("25. T24\n   https://a.example/24\n   x < y\n")
    );
}

#[test]
fn searxng_also_serves_other_engines() {
    let site = Site::start(|visit| {
        let answer = match visit.path.as_str() {
            "/search?q=x&format=json" => {
                json!({ "results": [{ "title": "T", "url": "https://a.example/", "content": "C" }] })
            }
            "/search?q=x&format=json&engines=google" => {
                json!({ "results": [], "unresponsive_engines": [["google", "CAPTCHA"]] })
            }
            _ => return Page::status(403),
        };
        Page::of("application/json", answer.to_string())
    });
    let world = asking(&site, "searxng");

    assert_eq!(
        world.tool("search", json!({ "query": "x" })).ok(),
        "1. T\n   https://a.example/\n   C\n"
    );
    world
        .tool("search", json!({ "query": "x", "source": "google" }))
        .fails(1, "CAPTCHA");
    world
        .tool("search", json!({ "query": "x", "source": "bing" }))
        .fails(1, "must list `json`");
    world.wstack(&["permissions", "deny", &site.rule()]).ok();
    world
        .tool("search", json!({ "query": "x" }))
        .fails(1, "denied by the rule");
}
