use super::add_way_out;
use crate::support::*;

#[test]
fn documents_are_queried_converted_and_merged() {
    let world = World::new();
    world.write(
        "package.json",
        "\u{feff}{\"z\": 12345678901234567890123, \"deps\": {\"b\": 1, \"a\": 2}}\r\n",
    );
    world.write("tsconfig.json", "{ // why\n \"strict\": true, }");
    world.write(
        "ci.yml",
        "base: &base {os: linux, n: 1}\njob:\n  <<: *base\n  n: 2\n---\njob: {n: 3}\n",
    );
    world.write("log.jsonl", "{\"n\": 1}\n{\"n\": 2}\n");
    let cases = [
        (
            json!({ "file": "package.json", "query": ".deps | keys | join(\",\")" }),
            "\"a,b\"\n",
        ),
        (
            json!({ "file": "package.json", "action": "query", "query": "z" }),
            "12345678901234567890123\n",
        ),
        (
            json!({ "file": "package.json", "query": "deps", "format": "yaml" }),
            "b: 1\na: 2\n",
        ),
        (
            json!({ "file": "tsconfig.json" }),
            "{\n  \"strict\": true\n}\n",
        ),
        (
            json!({ "file": "ci.yml", "query": ".job | \"\\(.os) \\(.n)\"" }),
            "\"linux 2\"\n\"null 3\"\n",
        ),
        (
            json!({ "file": "log.jsonl", "query": "select(.n > 5)" }),
            "[no results]\n",
        ),
        (
            json!({ "data": "{a: 'x'}", "format": "json5", "query": ".a" }),
            "\"x\"\n",
        ),
        (
            json!({ "data": [1, 2], "action": "transform", "transforms": ["map(. * 2) # twice", "add"] }),
            "6\n",
        ),
    ];
    for (input, expected) in cases {
        assert_eq!(world.tool("json", input.clone()).ok(), expected, "{input}");
    }

    let mut merge = json!({ "action": "merge", "base": { "a": { "b": 1, "c": [1] } }, "patch": { "a": { "c": [2], "d": 3 } } });
    assert_eq!(
        world.tool("json", merge.clone()).json(),
        json!({ "a": { "b": 1, "c": [2], "d": 3 } })
    );
    merge["conflictResolution"] = "prefer-base".into();
    assert_eq!(
        world.tool("json", merge).json(),
        json!({ "a": { "b": 1, "c": [1], "d": 3 } })
    );
}

#[test]
fn what_is_wrong_is_named_with_its_place() {
    let world = World::new();
    add_way_out(&world);
    world.write("../outside/schema.json", "{}");
    let schema = json!({ "properties": { "port": { "type": "integer" } }, "required": ["host"] });
    let outside = json!({ "$ref": format!("file://{}", world.path("link/schema.json").display()) });

    let valid = json!({ "action": "validate", "data": { "host": "a" }, "schema": schema });
    assert_eq!(
        world.tool("json", valid).ok(),
        "`data` matches the schema.\n"
    );
    let cases = [
        (
            json!({ "data": { "host": "a", "port": "80" }, "schema": schema }),
            "at '/port': want integer, but got string",
        ),
        (
            json!({ "data": "{}", "schema": outside }),
            "the schema is not valid",
        ),
        (
            json!({ "data": "{\n\"a\": 1,}", "validate": true }),
            "line 2 column",
        ),
        (
            json!({ "data": "a: [", "format": "yaml" }),
            "is not valid YAML",
        ),
        (
            json!({ "data": "1", "query": ".[" }),
            "the query is not valid",
        ),
        (
            json!({ "data": "1", "query": "env | keys" }),
            "there is no filter `env`",
        ),
        (json!({ "data": "1", "query": ".[]" }), "the query failed"),
        (json!({ "file": "link/schema.json" }), "outside the project"),
        (json!({ "file": "missing.json" }), "does not exist"),
        (json!({ "query": "." }), "either `file` or `data`"),
    ];
    cases
        .into_iter()
        .for_each(|(input, cause)| _ = world.tool("json", input).fails(1, cause));
}

#[test]
fn a_runaway_query_ends_and_the_daemon_does_not() {
    let world = World::new();
    let daemon = world.daemon_pid();
    let query = |query: &str| world.tool("json", json!({ "data": "1", "query": query }));

    assert_has(query("repeat(1)").ok(), "the rest is left out");
    query("def f: 1 + f; f").fails(1, "ran out of memory or stack");
    query("\"x\" * 4000000000 | length").fails(1, "ran out of memory or stack");
    assert_eq!(query("1, halt, 2").ok(), "1\n");

    assert_eq!(world.daemon_pid(), daemon);
}
