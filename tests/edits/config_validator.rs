use super::*;

#[test]
fn broken_files_are_named_with_their_line() {
    let world = World::new();
    for (path, content, problem) in [
        ("a.json", "{\n  \"a\": 1,\n}", "at line 3"),
        ("b.json", "// note\n{}", "not valid JSON"),
        ("a.jsonc", "{\n\"a\": 1\n\"b\": 2}", "not valid JSONC"),
        ("a.yml", "a: 1\nb: [1, 2\nc: 3\n", "not valid YAML"),
        (
            "b.yaml",
            "a:\n  b: 1\n  b: 2\n",
            "the key `b` is repeated at line 3 column 3",
        ),
        (
            "a.toml",
            "a = 1\na = 2\n",
            "duplicate key at line 2 column 1",
        ),
    ] {
        assert_has(save(&world, path, content), problem);
    }
    assert_has(
        world.bash("echo '{' > made.json").ok(),
        "made.json is not valid JSON",
    );
    assert_eq!(
        world.tool("config_validator_status", json!({})).json()["counters"]["invalid"],
        7
    );
}

#[test]
fn what_the_files_own_programs_accept_passes() {
    let world = World::new();
    for (path, content) in [
        ("tsconfig.app.json", "{ // why\n \"a\": [1,], }"),
        (".vscode/settings.json", "/* mine */ {}"),
        ("marked.json", "\u{feff}{}"),
        (
            "stack.yaml",
            "a: &x {b: b}\nc:\n  <<: *x\n  d: !Ref e\n---\na: [a, a]\n",
        ),
        (
            "chart/templates/pod.yaml",
            "{{- if .Values.on }}\na: 1\n{{- end }}\n",
        ),
        (
            "a.toml",
            "[[a]]\nb = '''\n[x\n'''\n[[a]]\nat = 1979-05-27\n",
        ),
    ] {
        assert_lacks(save(&world, path, content), "config-validator");
    }
}

#[test]
fn options_choose_the_files() {
    let world = World::new();
    enable(
        &world,
        json!({ "config-validator": { "extensions": [".json5"], "maxFileBytes": 8 } }),
    );

    assert_has(save(&world, "a.json5", "{a: "), "not valid JSON5");
    for (path, content) in [
        ("b.json5", "{a: 'b'}"),
        ("a.json", "{"),
        ("large.json5", "{a: 12345678"),
    ] {
        assert_lacks(save(&world, path, content), "not valid");
    }
}

#[test]
fn deep_nesting_does_not_end_the_daemon() {
    let world = World::new();
    let pid = world.daemon_pid();
    world.write("deep", format!("a = {}", "[".repeat(200_000)));
    world.write("deeper", "[".repeat(200_000));

    let said = world
        .bash("cp deep a.toml; cp deeper a.json; cp deeper a.jsonc; cp deeper a.yaml")
        .ok();

    assert_eq!(said.matches("is not valid").count(), 4, "{said}");
    assert_eq!(world.daemon_pid(), pid);
}
