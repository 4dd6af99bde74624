use super::*;

const GUARD: &str = "doc-sync-guard";
const README: &str = "# net

Call `connect(url)` to build a conection. Then `npm run build`.

```ts
const client = new Client('a');
client.send('hello'); // or use retry()
socket.close();
const parse = (text) => text;
parse('x');
```

```sh
retry --all
```

See [pad](docs/api.md#pad), [Build](#build) and `trim()`.

## 1.0.0

- Added `retry()`.
";
const INDEX: &str = "export function connect(url: string) {}
export function build() {}
export function retry() {}
export function close() {}
export function parse(text: string) {}
export function pad(text: string) {}
export function trim(text: string) {}
export class Client {
  constructor(name: string) {}
  send(body: string) {}
}
function helper() { return 1 }
";

fn typescript(options: Value) -> World {
    let files = [
        (
            "package.json",
            r#"{ "name": "net", "main": "src/index.ts" }"#,
        ),
        ("src/index.ts", INDEX),
        ("src/more.ts", "export function shout() {}\n"),
        ("Readme.md", README),
        ("docs/guide.md", "Use `build()`.\n"),
        ("other/package.json", "{}"),
        ("other/README.md", "Use `close()`.\n"),
    ];
    project(GUARD, options, &files)
}

/// The results of these edits, made in one session.
fn session(world: &World, edits: &[(&str, &str, &str)]) -> Vec<String> {
    for (path, old, new) in edits {
        let edit = json!({ "path": path, "old_string": old, "new_string": new });
        world
            .model
            .calls("read", json!({ "path": path }))
            .calls("edit", edit);
    }
    world
        .model
        .calls("doc_sync_status", json!({}))
        .says("Done.");
    world.run(&["--yolo"], "Edit.").ok();
    let all = world.model.last_request().results();
    all.iter()
        .skip(1)
        .step_by(2)
        .chain(all.last())
        .cloned()
        .collect()
}

#[test]
fn stale_spans_blocks_and_links_are_cited() {
    let file = "src/index.ts";
    let cases = [
        (
            file,
            "connect",
            "open",
            "Readme.md:3: `connect` is removed from `src/index`; it seems to be `open` now, but this line reads: Call `connect(url)`",
        ),
        (
            file,
            "url: string",
            "url: string, port: number",
            "[stale-signature]",
        ),
        (
            file,
            "name: string",
            "name: string, port: number",
            "Readme.md:6: `Client.constructor` gains",
        ),
        (
            file,
            "send(",
            "post(",
            "Readme.md:7: `Client.send` is removed",
        ),
        (
            file,
            "body: string",
            "body: number",
            "Readme.md:7: `Client.send` takes `number`",
        ),
        (
            file,
            "export function pad",
            "function pad",
            "Readme.md:17: `pad` is no longer exported",
        ),
        (file, "url: string", "url: string, port?: number", ""),
        (
            file,
            "trim(text: string",
            "trim(text: string, side: string",
            "",
        ),
        (file, "build", "make", ""),
        (file, "retry", "again", ""),
        (file, "close", "shut", ""),
        (file, "parse", "read", ""),
        (file, "return 1", "return 2", ""),
    ];
    check(&typescript(json!(true)), &cases);
}

#[test]
fn each_language_is_matched_with_its_own_examples() {
    let readme = "```python\nnet.dial('x', timeout=3)\n```\n\n```rust\nlet pool = Pool::new(4);\n```\n\n\
                  ```go\nconn := wire.Open(\"x\")\nos.Remove(\"x\")\n```\n";
    let files = [
        ("README.md", readme),
        (
            "net/__init__.py",
            "def dial(host, timeout=1): ...\ndef Open(): ...\n",
        ),
        ("Cargo.toml", "[package]\nname = \"pool\"\n"),
        (
            "src/lib.rs",
            "pub struct Pool;\nimpl Pool {\n    pub fn new(size: u8) {}\n}\npub struct Job;\nimpl Job {\n    pub fn new(id: u8) {}\n}\n",
        ),
        (
            "wire/wire.go",
            "package wire\nfunc Open(name string) {}\nfunc Remove(name string) {}\n",
        ),
    ];
    let cases = [
        (
            "net/__init__.py",
            "timeout",
            "wait",
            "README.md:2: `dial` no longer takes an argument named `timeout`",
        ),
        ("net/__init__.py", "host", "address", ""),
        ("net/__init__.py", "Open", "Other", ""),
        (
            "src/lib.rs",
            "size: u8",
            "",
            "README.md:6: `Pool.new` loses the parameter `size`",
        ),
        ("src/lib.rs", "id: u8", "", ""),
        (
            "wire/wire.go",
            "Open",
            "Dial",
            "README.md:10: `Open` is removed",
        ),
        ("wire/wire.go", "Remove", "Delete", ""),
    ];
    check(&project(GUARD, json!(true), &files), &cases);
}

#[test]
fn a_later_edit_of_the_page_is_reminded_once() {
    let edits = [
        ("src/index.ts", "return 1", "return 2"),
        ("Readme.md", "conection", "connection"),
        ("src/index.ts", "connect", "open"),
        ("Readme.md", "# net", "# Net"),
        ("Readme.md", "# Net", "# NET"),
    ];
    let results = session(&typescript(json!(true)), &edits);
    let told: Vec<_> = results[..5]
        .iter()
        .map(|it| it.contains("Readme.md:3: `connect` is removed"))
        .collect();
    assert_eq!(told, [false, false, true, true, false], "{results:?}");
    assert_lacks(&results[1], GUARD);
    assert_has(&results[5], "src/index.ts");
}

#[test]
fn a_finished_move_and_a_mended_page_are_left_alone() {
    let edits = [
        (
            "src/index.ts",
            "export function connect(url: string) {}",
            "export * from './more';",
        ),
        ("src/more.ts", "shout()", "connect(url: string)"),
        ("src/index.ts", "send(", "post("),
        ("Readme.md", "client.send", "client.post"),
    ];
    let results = session(&typescript(json!(true)), &edits);
    assert_has(&results[0], "`connect` is removed");
    assert_lacks(&results[1], GUARD);
    assert_lacks(&results[3], GUARD);
}

#[test]
fn the_options_choose_sources_pages_and_memory() {
    let world = typescript(json!({ "docNames": ["docs/*.md"], "maxTrackedFiles": 0 }));
    let results = session(
        &world,
        &[
            ("src/index.ts", "build", "make"),
            ("docs/guide.md", "Use", "Call"),
        ],
    );
    assert_has(&results[0], "docs/guide.md:1: `build` is removed");
    assert_lacks(&results[1], GUARD);
    check(&world, &[("src/index.ts", "connect", "open", "")]);
    check(
        &typescript(json!({ "sourceExtensions": [".py"] })),
        &[("src/index.ts", "connect", "open", "")],
    );
}

#[test]
fn a_project_without_entry_points_has_documentation_too() {
    let files = [
        ("lib/net.js", "export function connect(url) {}\n"),
        ("README", "Call `connect(url)`.\n"),
    ];
    let cases = [
        ("lib/net.js", "connect", "open", "README:1:"),
        ("lib/net.js", "(url) {}", "(url {{{", "a syntax error"),
    ];
    check(&project(GUARD, json!(true), &files), &cases);
}

#[test]
fn an_import_says_which_of_two_namesakes_is_meant() {
    let files = [
        (
            "README.md",
            "```python\nfrom net import show\n```\n\nCall `show` on a Screen.\n\nOr `show()`.\n\n```js\nimport { of } from 'net';\n```\n",
        ),
        ("net/__init__.py", "def show(): ...\n"),
        ("net/web.py", "def show(): ...\n"),
        ("net/screen.py", "class Screen:\n    def show(self): ...\n"),
        (
            "index.js",
            "export function from() {}\nexport function of() {}\n",
        ),
    ];
    let world = project(GUARD, json!(true), &files);
    let cases = [
        ("net/__init__.py", "show", "draw", "README.md:2:"),
        ("net/screen.py", "show", "draw", "README.md:5:"),
        ("index.js", "of", "just", "README.md:10:"),
        ("net/web.py", "show", "draw", ""),
        ("index.js", "from", "having", ""),
    ];
    check(&world, &cases);
    assert_lacks(
        replace(&world, "net/screen.py", "show", "draw"),
        "README.md:7:",
    );
}
