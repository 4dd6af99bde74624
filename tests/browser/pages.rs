//! Finding elements, acting on them, and reading pages.

use super::*;

const WIDGETS: &str = r#"<title>Widgets</title><style>#menu b { display: none } #menu:hover b { display: inline }</style>
    <ul><li>Milk <button onclick="confirm('Sure?') && parentNode.remove()">Delete</button><li>Tea <button>Delete</button></ul>
    <button disabled>Later</button> <p hidden>Unseen</p> <p id=menu>Menu <b>Item</b></p>
    <div style="position: relative"><button>Under</button><div id=veil style="position: absolute; inset: 0"></div></div>
    <form onsubmit="event.preventDefault(); fetch('/next').then(() => out.append('Found ' + q.value))"><input id=q></form>
    <p id=out></p> <input type=date id=day> <select><option>One</select> <div contenteditable id=editor>old</div>
    <div draggable=true id=card>Card</div>
    <div id=bin style="width: 90px; height: 40px" ondragover="event.preventDefault()" ondrop="this.append('Dropped')"></div>
    <input type=file id=file hidden> <button onclick="file.click()">Attach</button>
    <a href=/next target=_blank>Elsewhere</a> <a href=/next download=next.html>Download</a> <a href=app:start>App</a>
    <iframe srcdoc="<button onclick='this.append(event.isTrusted)'>Framed </button>"></iframe> <div id=host></div>
    <script>host.attachShadow({ mode: 'open' }).innerHTML = '<button onclick="this.append(1)">Shadowed </button>'</script>"#;

#[test]
fn elements_are_found_awaited_and_operated_as_a_person_would() {
    let Some(visitor) = Visitor::of(&[("/", WIDGETS), ("/next", "<title>Next</title>")]) else {
        return;
    };
    visitor
        .world
        .configure(json!({ "tools": { "browser": { "waitMs": 300 } } }));
    visitor.world.write("a.txt", "");
    visitor.open("/");

    let several = visitor
        .on_element("click", "text=Delete")
        .fails(1, "matches 2 elements")
        .stderr;
    assert_has(several, "<button> Delete [ref=e1]");
    assert_has(
        visitor.on_element("click", "e1").ok(),
        "accepted the page's confirm dialog \"Sure?\"",
    );
    for (selector, problem) in [
        ("e1", "`e1` is not a ref of the page as it is now"),
        (
            "li:has-text('Milk') button",
            "nothing matches `li:has-text('Milk') button` (waited 300ms)",
        ),
        ("text=Later", "is disabled"),
        ("text=Unseen", "is hidden"),
        ("text=Under", "is covered by <div#veil>"),
        ("role=option", "to `browser_select`"),
        ("a[[", "is not a selector"),
    ] {
        visitor.on_element("click", selector).fails(1, problem);
    }
    visitor
        .call("type", json!({ "selector": "#menu", "text": "x" }))
        .fails(1, "takes no text");
    visitor
        .call("type", json!({ "selector": "#day", "text": "May 1" }))
        .fails(1, "takes no such date");
    visitor
        .call("select", json!({ "selector": "select", "value": "Two" }))
        .fails(1, r#"labels ["One"]"#);

    for (selector, text) in [
        ("#day", "2030-12-31"),
        ("#editor", "new"),
        ("#q", "wrong"),
        ("#q", ""),
        ("#q", "te"),
    ] {
        visitor
            .call("type", json!({ "selector": selector, "text": text }))
            .ok();
    }
    visitor.call("press", json!({ "key": "a" })).ok();
    visitor.call("press", json!({ "key": "Enter" })).ok();
    visitor.on_element("wait", "text=Found tea").ok();
    visitor
        .call("drag", json!({ "from": "text=Card", "to": "#bin" }))
        .ok();
    visitor.on_element("click", "role=button[name=Framed]").ok();
    visitor
        .on_element("click", "button:has-text('Shadowed')")
        .ok();
    visitor
        .call(
            "upload",
            json!({ "selector": "text=Attach", "files": ["a.txt"] }),
        )
        .ok();
    visitor
        .call(
            "upload",
            json!({ "selector": "#file", "files": ["a.txt", "a.txt"] }),
        )
        .fails(1, "only one file");
    visitor.on_element("hover", "//p[@id='menu']").ok();
    let snapshot = visitor.snapshot();
    for part in [
        "2030-12-31",
        "text: new",
        "Dropped",
        "  button \"Framed true\"",
        "\"Shadowed 1\"",
        "Menu Item",
    ] {
        assert_has(&snapshot, part);
    }
    assert_eq!(visitor.evaluate("file.files[0].name"), "a.txt");
    assert_eq!(
        size_of_screenshot(&visitor.on_element("screenshot", "#bin").ok()),
        [90, 40]
    );

    visitor
        .call("wait", json!({ "selector": "#late", "timeoutMs": 0 }))
        .fails(1, "nothing matches");
    visitor.evaluate("void setTimeout(() => out.id = 'late', 300)");
    assert_has(
        visitor.on_element("wait", "#late").ok(),
        "`#late` is visible.",
    );

    let mut said = visitor.on_element("click", "text=Download").ok();
    eventually("the download is refused", || {
        said += &visitor.call("wait", json!({})).ok();
        said.contains("the download of `next.html` was refused")
            .then_some(())
    });
    visitor.on_element("click", "text=Elsewhere").ok();
    assert_has(visitor.snapshot(), "Page: /next \"Next\"");
    visitor.evaluate("window.close()");
    eventually("the first tab is back", || {
        visitor
            .world
            .tool("browser_list", json!({}))
            .ok()
            .ends_with("/\n")
            .then_some(())
    });
    visitor
        .on_element("click", "text=App")
        .fails(1, "`app:` addresses are refused");
}

#[test]
fn what_a_page_says_is_bounded_and_a_script_that_never_ends_can_be_cancelled() {
    let long: String = (0..1500)
        .map(|number| format!("<p>This is paragraph {number}."))
        .collect();
    let broken = "<img src=/missing.png><table><tr><td>a<td>b</table><script>
        for (let at = 0; at < 500; at++) console.log('line', at); console.error('bad', { id: 1 }); null.x</script>";
    let Some(visitor) = Visitor::of(&[("/", &long), ("/broken", broken), ("/spinning", "")]) else {
        return;
    };

    assert_has(
        visitor.open("/broken"),
        "new console errors or failed requests: 3",
    );
    let snapshot = visitor.snapshot();
    for part in [
        "error: bad {id: 1}",
        "uncaught: TypeError",
        "488 earlier ones left out",
        "GET /missing.png: 404",
    ] {
        assert_has(&snapshot, part);
    }
    assert_has(
        visitor
            .call("navigate", json!({ "url": visitor.site.url("/gone") }))
            .ok(),
        "status 404",
    );

    visitor
        .call("navigate", json!({ "url": visitor.site.origin }))
        .ok();
    let top = visitor.snapshot();
    assert!(
        top.len() < 25_000
            && top.contains("more lines left out")
            && top.contains("Console errors: 0"),
        "{top}"
    );
    visitor.on_element("hover", "p >> nth=-1").ok();
    let bottom = visitor.snapshot();
    assert!(
        bottom.contains("above the viewport left out") && bottom.contains("paragraph 1499."),
        "{bottom}"
    );
    let whole = visitor.call("screenshot", json!({ "fullPage": true })).ok();
    assert_eq!(size_of_screenshot(&whole), [1440, 8000]);
    assert_has(whole, "[cut from 1440x");

    for (expression, result) in [
        ("const sum = await Promise.resolve(1) + 1; sum", "2"),
        (
            "return document.querySelectorAll('p:first-child')",
            r#"["<p>This is paragraph 0.</p>"]"#,
        ),
        (
            "async () => ({ map: new Map([[1, 2]]) })",
            r#"{"map":[[1,2]]}"#,
        ),
        ("{ a: 1, b: 2 }", r#"{"a":1,"b":2}"#),
        ("'😀'.slice(0, 1)", "\u{fffd}"),
    ] {
        assert_eq!(visitor.evaluate(expression), result);
    }
    let flood = visitor.evaluate("'x'.repeat(1e5)");
    assert!(flood.len() < 21_000 && flood.contains("the result has 100000 characters"));
    visitor
        .call("evaluate", json!({ "expression": "missing()" }))
        .fails(1, "the script threw ReferenceError");

    let endless = "const xhr = new XMLHttpRequest(); xhr.open('GET', '/spinning', false); xhr.send(); for (;;);";
    let input = json!({ "sessionId": "b1", "expression": endless }).to_string();
    let call = visitor
        .world
        .spawn(&["tool", "call", "browser_evaluate", "--input", &input]);
    eventually("the script runs", || {
        visitor
            .site
            .visits()
            .iter()
            .any(|it| it.path == "/spinning")
            .then_some(())
    });
    call.signal(Signal::INT);
    call.finish().exits(130);
    assert_eq!(visitor.evaluate("1 + 1"), "2");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let Some(mut visitor) =
        Visitor::of(&[("/", "<input><iframe sandbox srcdoc='<textarea>'></iframe>")])
    else {
        return;
    };
    let variables = [
        ("ZAI_API_KEY", "second-name"),
        ("COPY", "Bearer scripted-key-0123456789"),
        ("PIN", "12"),
        ("LOGIN", "hunter2"),
    ];
    visitor
        .world
        .env
        .extend(variables.map(|(name, value)| (name, value.into())));
    visitor
        .world
        .configure(json!({ "permissions": { "read": { "deny": ["denied.txt"] } } }));
    visitor.world.write("denied.txt", "");
    visitor.world.write("../outside.txt", "");
    std::os::unix::fs::symlink("../outside.txt", visitor.world.path("link.txt")).unwrap();

    for (input, problem) in [
        (
            json!({ "url": "file:///index.html" }),
            "serve the folder over HTTP",
        ),
        (
            json!({ "url": "chrome://version" }),
            "`chrome:` addresses are refused",
        ),
        (
            json!({ "url": visitor.site.origin.replace("//", "//a:b@") }),
            "a user name or a password",
        ),
        (
            json!({ "width": 10 }),
            "`width` is 10, and must be 320 to 3840",
        ),
    ] {
        visitor.world.tool("browser_open", input).fails(1, problem);
    }
    visitor
        .call("snapshot", json!({}))
        .fails(1, "there is no browser session `b1`\nhint: `browser_open`");
    visitor.open("/");
    let secret = |name: &str| json!({ "selector": "input", "secretEnv": name });
    let upload = |files: &[&str]| json!({ "selector": "input", "files": files });
    for (tool, input, problem) in [
        (
            "snapshot",
            json!({ "sessionId": "b9" }),
            "these are open: b1",
        ),
        (
            "type",
            json!({ "selector": "input" }),
            "exactly one of `text` and `secretEnv`",
        ),
        (
            "type",
            json!({ "selector": "input", "text": "a", "secretEnv": "LOGIN" }),
            "exactly one",
        ),
        ("type", secret("lower"), "not the name of a variable"),
        ("type", secret("UNSET"), "UNSET is not set"),
        ("type", secret("PIN"), "cannot be kept secret"),
        (
            "type",
            secret("ANTHROPIC_API_KEY"),
            "a model provider's key",
        ),
        ("type", secret("ZAI_API_KEY"), "a model provider's key"),
        ("type", secret("COPY"), "a model provider's key"),
        (
            "type",
            json!({ "selector": "textarea", "secretEnv": "LOGIN" }),
            "a secret goes only to the origin",
        ),
        (
            "upload",
            upload(&["../outside.txt"]),
            "leads outside the project",
        ),
        ("upload", upload(&["link.txt"]), "leads outside the project"),
        ("upload", upload(&["denied.txt"]), "denied by the rule"),
        ("upload", upload(&["missing.txt"]), "does not exist"),
        ("upload", upload(&[]), "must be 1 to 20"),
        ("press", json!({ "key": "Entr" }), "did you mean `Enter`?"),
        ("wait", json!({ "timeoutMs": 30_001 }), "must be 0 to 30000"),
        (
            "evaluate",
            json!({ "expression": "1".repeat(16_385) }),
            "must be 1 to 16384",
        ),
        (
            "screenshot",
            json!({ "selector": "input", "fullPage": true }),
            "not both",
        ),
    ] {
        visitor.call(tool, input).fails(1, problem);
    }

    visitor.call("type", secret("LOGIN")).ok();
    assert_has(visitor.snapshot(), "value=\"[REDACTED:LOGIN]\"");
    assert_eq!(
        visitor.evaluate("getComputedStyle(document.activeElement).webkitTextSecurity"),
        "disc"
    );
}

#[cfg(unix)]
#[test]
fn a_file_that_becomes_a_link_after_its_upload_is_sent_as_it_was() {
    let Some(visitor) = Visitor::of(&[("/", "<input type=file id=file>")]) else {
        return;
    };
    let world = &visitor.world;
    world.write("a.txt", "plain");
    world.write("../user/private", "private");
    visitor.open("/");
    let upload = json!({ "selector": "#file", "files": ["a.txt"] });
    visitor.call("upload", upload).ok();

    std::fs::remove_file(world.path("a.txt")).unwrap();
    std::os::unix::fs::symlink("../user/private", world.path("a.txt")).unwrap();

    let read = json!({ "expression": "file.files[0].text()" });
    assert_has(visitor.call("evaluate", read).ok(), "plain");
}
