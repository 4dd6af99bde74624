use crate::support::*;

fn engine(options: Value, files: &[(&str, &str)]) -> World {
    project("template-engine", options, files)
}

fn expand(world: &World, template: &str, variables: Value) -> Ran {
    world.tool(
        "template_expand",
        json!({ "template": template, "variables": variables }),
    )
}

fn create(world: &World, name: &str, content: &str) -> Ran {
    world.tool(
        "template_create",
        json!({ "name": name, "content": content, "description": "For tests" }),
    )
}

#[test]
fn variables_conditions_and_loops_are_filled_once_and_escaped() {
    let world = engine(json!({}), &[]);
    let template =
        "{{#each items}}{{#if done}}x{{else}}o{{/if}} {{owner}}/{{name}};{{/each}} {{{owner}}}";
    let items = json!([{ "name": "{{owner}}", "done": true }, { "name": "$&" }]);
    let variables = json!({ "owner": "<b>", "items": items });

    let escaped = expand(&world, template, variables.clone()).ok();
    let raw = world.tool(
        "template_expand",
        json!({ "template": template, "variables": variables, "raw": true }),
    );

    assert_eq!(escaped, "x &lt;b&gt;/{{owner}};o &lt;b&gt;/$&amp;; <b>\n");
    assert_eq!(raw.ok(), "x <b>/{{owner}};o <b>/$&; <b>\n");
    let plain = engine(json!({ "autoEscapeHtml": false }), &[]);
    assert_eq!(expand(&plain, "{{a}}", json!({ "a": "<" })).ok(), "<\n");
}

#[test]
fn a_missing_variable_is_named_and_fails_when_strict() {
    let template = "{{#if optional}}!{{/if}}Hi\n{{user.name}}.";

    let lax = expand(&engine(json!({}), &[]), template, json!({})).ok();

    assert_eq!(
        lax,
        "Hi\n.\n[left empty, for lack of a value: `user.name`]\n"
    );
    let strict = engine(json!({ "strictVariables": true }), &[]);
    expand(&strict, template, json!({})).fails(1, "template:2: `user.name` has no value");
    assert_eq!(
        expand(
            &strict,
            "{{#each a}}{{b}}{{/each}}",
            json!({ "a": [{}], "b": 1 })
        )
        .ok(),
        "1\n"
    );
}

#[test]
fn stored_templates_outlive_a_reload_and_the_daemon() {
    let world = engine(
        json!({}),
        &[("templates/page.hbs", "\u{feff}{{> greeting}}\r\nBye\r\n")],
    );
    assert_eq!(
        create(&world, "greeting", "Hello").ok(),
        "Stored template `greeting`.\n"
    );
    assert_eq!(
        create(&world, "greeting", "Hi {{name}}\r\n").ok(),
        "Replaced template `greeting`.\n"
    );

    world.wstack(&["plugins", "reload", "template-engine"]).ok();
    world.kill_daemon();

    let listed = world.tool("template_list", json!({})).ok();
    assert_eq!(
        listed,
        "Stored:\n  greeting: For tests\nIn templates:\n  page.hbs\n"
    );
    assert_eq!(
        expand(&world, "greeting", json!({ "name": "Ada" })).ok(),
        "Hi Ada\r\n"
    );
    for path in ["page", "page.hbs", "templates/page.hbs"] {
        let input = json!({ "template_path": path, "variables": { "name": "Ada" } });
        assert_eq!(
            world.tool("template_render", input).ok(),
            "Hi Ada\r\nBye\r\n"
        );
    }
    expand(&world, "{{> greting}}", json!({})).fails(1, "did you mean `greeting`?");
    assert_eq!(
        create(&world, "greeting", "").ok(),
        "Removed template `greeting`.\n"
    );
}

#[test]
fn files_are_read_and_written_under_the_rules() {
    let files = [("views/a.txt", "{{a}}"), ("../secret.txt", "hidden")];
    let world = engine(json!({ "templateDir": "views" }), &files);
    let render = |path: &str, to: &str| json!({ "template_path": path, "variables": { "a": "<" }, "output_path": to });

    let said = world
        .tool("template_render", render("a.txt", "out/a.html"))
        .ok();

    assert_eq!(
        said,
        "Created out/a.html (4 bytes).\n[values were escaped for HTML; `raw` keeps them]\n"
    );
    assert_eq!(world.read("out/a.html"), "&lt;");
    world
        .tool("template_render", render("a.txt", ".env"))
        .fails(1, "path-guard");
    world
        .tool("template_render", render("../secret.txt", "b"))
        .fails(1, "outside the project");
    expand(&world, "{{> ../../secret.txt}}", json!({})).fails(1, "outside the project");

    // Nobody is there to approve the write.
    world
        .model
        .calls("template_render", render("a.txt", "b"))
        .says("Refused.");
    world.run(&[], "Fill it in.");
    assert!(!world.has("b") && !world.has(".env"));
}

#[test]
fn runaway_and_broken_templates_are_refused_with_their_place() {
    let world = engine(
        json!({}),
        &[
            ("templates/ping", "{{> pong}}"),
            ("templates/pong", "{{> ping}}"),
        ],
    );
    let loops = |body: &str| {
        format!(
            "{}{body}{}",
            "{{#each @root.a}}".repeat(6),
            "{{/each}}".repeat(6)
        )
    };
    let many = json!({ "a": vec![0; 100] });

    expand(&world, "{{> ping}}", json!({})).fails(1, "nest more than 64 deep");
    expand(&world, &loops(&"x".repeat(1000)), many.clone()).fails(1, "larger than 4 MiB");
    expand(&world, &loops(""), many).fails(1, "more than 5 seconds");
    for deep in [
        "{{#if a}}".repeat(9000),
        format!("{{{{not {}", "(not ".repeat(9000)),
    ] {
        expand(&world, &deep, json!({})).fails(1, "nests more than 64 deep");
    }
    create(&world, "bad", "a\n{{#if a}}{{/each}}").fails(1, "bad:2:");
    create(&world, "a name", "a").fails(1, "cannot name a template");
    expand(&world, "{{shout a}}", json!({})).fails(1, "there is no helper `shout`");

    create(
        &world,
        "tree",
        "{{name}}{{#each this.inner}}({{> tree}}){{/each}}",
    )
    .ok();
    let tree =
        json!({ "name": "a", "inner": [{ "name": "b", "inner": [{ "name": "c", "inner": [] }] }] });
    assert_eq!(expand(&world, "tree", tree).ok(), "a(b(c))\n");
}
