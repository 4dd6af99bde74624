//! Frames from other sites, which have processes of their own.

use super::*;

/// The frame is scaled and far down the page, so a click lands only if its place is converted.
const OUTER: &str = r#"<input id=own aria-label=Own><div style="height: 3000px"></div>
    <iframe src=OTHER/inner style="margin-left: 200px; border: 9px solid; width: 600px; height: 500px; scale: .5"></iframe>"#;
const INNER: &str = r#"<div style="height: 200px"></div><input aria-label=Card>
    <button onclick="this.append(event.isTrusted)">Pay </button>
    <p id=logo style="width: 80px; height: 40px"></p>
    <input type=file id=file hidden onchange="logo.after('Got ' + files[0].name)"> <button onclick="file.click()">Attach</button>
    <iframe src=OWN/innermost></iframe>"#;
const INNERMOST: &str = "<button onclick='this.append(event.isTrusted)'>Deep </button>";
const SPINNING: &str =
    "<script>onmessage = () => { navigator.sendBeacon('/spinning'); for (;;); }</script>";

/// One server is two sites: `127.0.0.1` and `localhost`.
fn visitor() -> Option<Visitor> {
    let site = Site::start(|visit| {
        let port = text(&visit.headers["host"]).rsplit(':').next().unwrap();
        let html = match visit.path.as_str() {
            "/" => OUTER,
            "/inner" => INNER,
            "/innermost" => INNERMOST,
            "/host" => "<h1>Calm</h1><iframe src=OTHER/guest></iframe>",
            _ => SPINNING,
        };
        let html = html.replace("OTHER", &format!("http://localhost:{port}"));
        Page::html(html.replace("OWN", &format!("http://127.0.0.1:{port}")))
    });
    let origins = format!(
        "{},{}",
        site.origin,
        site.origin.replace("127.0.0.1", "localhost")
    );
    let mut visitor = Visitor::on(site)?;
    visitor
        .world
        .env
        .push(("WRONGSTACK_BROWSER_PRIVATE_ORIGINS", origins));
    Some(visitor)
}

#[test]
fn a_frame_from_another_site_cannot_stall_its_page() {
    let Some(visitor) = visitor() else { return };
    visitor.open("/host");

    visitor.evaluate("frames[0].postMessage('spin', '*')");
    eventually("the frame spins", || {
        visitor
            .site
            .visits()
            .iter()
            .any(|visit| visit.path == "/spinning")
            .then_some(())
    });

    assert_eq!(visitor.evaluate("1 + 1"), "2");
    assert_has(visitor.snapshot(), "heading \"Calm\"");
}

#[test]
fn frames_from_other_sites_are_read_and_operated_like_the_rest_of_the_page() {
    let Some(mut visitor) = visitor() else { return };
    visitor.world.env.push(("LOGIN_PASSWORD", "hunter2".into()));
    visitor.world.write("a.txt", "");
    visitor.open("/");
    assert_has(visitor.snapshot(), "  button \"Pay\" [ref=e3]");

    visitor.on_element("click", "e3").ok();
    visitor.on_element("click", "text=Deep").ok();
    visitor
        .call("type", json!({ "selector": "label=Card", "text": "4242" }))
        .ok();
    visitor
        .call(
            "type",
            json!({ "selector": "#own", "secretEnv": "LOGIN_PASSWORD" }),
        )
        .ok();
    visitor
        .call(
            "type",
            json!({ "selector": "label=Card", "secretEnv": "LOGIN_PASSWORD" }),
        )
        .fails(1, "a secret goes only to the origin");
    visitor
        .call(
            "upload",
            json!({ "selector": "text=Attach", "files": ["a.txt"] }),
        )
        .ok();
    visitor.on_element("wait", "text=Got a.txt").ok();

    let snapshot = visitor.snapshot();
    let own = "\"Own\" value=\"[REDACTED:LOGIN_PASSWORD]\"";
    for part in [
        "  button \"Pay true\"",
        "    button \"Deep true\"",
        "\"Card\" value=\"4242\"",
        own,
    ] {
        assert_has(&snapshot, part);
    }
    assert_eq!(
        size_of_screenshot(&visitor.on_element("screenshot", "#logo").ok()),
        [40, 20]
    );

    visitor.evaluate(
        "const frame = document.querySelector('iframe');
        await new Promise(done => { frame.onload = done; frame.src += '' })",
    );
    visitor
        .on_element("click", "e3")
        .fails(1, "not a ref of the page as it is now");
}
