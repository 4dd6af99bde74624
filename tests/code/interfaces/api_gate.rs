use super::*;

const GATE: &str = "api-compatibility-gate";
const CLIENT: &str = "export function connect(url: string): Client { return new Client() }
export function unlisted(a: number) {}
export function pick(a: string): string;
export function pick(a: number): number;
export function pick(a: any): any { return a }
class Base { ping() {} }
export class Client extends Base {
  name: string = '';
  send(body: string | number, retries = 0): void {}
  private reset() {}
  _cache() {}
}
export interface Sink { write(line: string): void }
export type Mode = 'fast' | 'safe';
";

fn typescript(options: Value) -> World {
    let files = [
        (
            "package.json",
            r#"{ "name": "net", "main": "dist/api.js" }"#,
        ),
        (
            "src/api.ts",
            "export { connect, pick, Client, Sink, Mode } from './client';\nexport * from './util';\n",
        ),
        ("src/client.ts", CLIENT),
        ("src/util.ts", "export function pad(text: string) {}\n"),
        ("src/inner/index.ts", "export function helper() {}\n"),
    ];
    project(GATE, options, &files)
}

fn commit(world: &World) {
    ["init -q", "add -A", "commit -q -m first"]
        .iter()
        .for_each(|it| world.git(it));
}

#[test]
fn typescript_exports_are_followed_from_the_manifest() {
    let file = "src/client.ts";
    let cases = [
        (
            file,
            "url: string",
            "url: string, port: number",
            "src/client.ts:1: `connect` gains the required parameter `port` [api-signature]",
        ),
        (
            file,
            "url: string",
            "url: number",
            "takes `number` instead of `string` for `url`",
        ),
        (
            file,
            "): Client {",
            "): Client | null {",
            "returns `Client | null` instead of `Client`",
        ),
        (
            file,
            "export function connect",
            "export async function connect",
            "`connect` is now async",
        ),
        (
            file,
            "function connect",
            "function open",
            "`connect` is removed from `src/api`; it seems to be `open` now [api-removed]",
        ),
        (
            file,
            "export function connect",
            "function connect",
            "`connect` is no longer exported from `src/api` [api-narrowed]",
        ),
        (
            file,
            "  send(",
            "  protected send(",
            "`Client.send` is no longer public",
        ),
        (
            file,
            "string | number",
            "string",
            "`Client.send` takes `string` instead of",
        ),
        (
            file,
            "retries = 0",
            "retries: number",
            "now requires the parameter `retries`",
        ),
        (
            file,
            " extends Base",
            "",
            "`Client.ping` is no longer inherited",
        ),
        (
            file,
            "pick(a: number)",
            "pick(a: number, b: number)",
            "src/client.ts:4: `pick` gains",
        ),
        (file, "ping() {}", "", "`Client.ping` is removed"),
        (
            file,
            "export function pick(a: number): number;\n",
            "",
            "`pick` loses an overload",
        ),
        (
            file,
            "void }",
            "void; flush(): void }",
            "`Sink` gains the required method `flush` [api-obligation]",
        ),
        (file, " | 'safe'", "", "`Mode` is `'fast'` instead of"),
        (
            "src/api.ts",
            "export * from './util';",
            "",
            "`pad` is no longer exported",
        ),
        (
            file,
            "url: string",
            "address: string | URL, port?: number",
            "",
        ),
        (
            file,
            "unlisted(a: number)",
            "unlisted(a: number, b: number)",
            "",
        ),
        (file, "pick(a: any)", "pick(a: any, b: any)", ""),
        (file, "private reset() {}\n  _cache() {}", "", ""),
        (
            file,
            "name: string = '';",
            "constructor(public name = '') { super() }",
            "",
        ),
        (
            file,
            "name: string = '';",
            "get name(): string { return '' }",
            "",
        ),
        (file, "void }", "void; flush?(): void }", ""),
        (
            file,
            "'fast' | 'safe'",
            "\"safe\" | \"fast\" | \"slow\"",
            "",
        ),
        (
            "src/util.ts",
            "function pad(text: string) {}",
            "const pad = (text: string) => {}",
            "",
        ),
        ("src/inner/index.ts", "helper", "renamed", ""),
    ];
    check(&typescript(json!(true)), &cases);
}

#[test]
fn common_js_exports_count() {
    let files = [
        ("index.js", "module.exports = require('./lib/main');\n"),
        (
            "lib/main.js",
            "function run(task) {}\nfunction own() {}\nexports.run = run;\n",
        ),
    ];
    let cases = [
        (
            "lib/main.js",
            "(task)",
            "(task, done)",
            "`run` gains the required parameter `done`",
        ),
        (
            "lib/main.js",
            "exports.run = run;",
            "",
            "`run` is no longer exported",
        ),
        (
            "lib/main.js",
            "exports.run = run;",
            "module.exports = { run, own };",
            "",
        ),
        ("lib/main.js", "own()", "own(a)", ""),
    ];
    check(&project(GATE, json!(true), &files), &cases);
}

#[test]
fn python_follows_all_and_the_underscore() {
    let core = "import os\nT = TypeVar('T')\n\ndef connect(url: str, timeout=3, *, retry=False): ...\n\ndef _hidden(a): ...\n\n\
                class Client:\n    @property\n    def name(self): return ''\n    def send(self, body: Optional[str]): ...\n\n\
                @dataclass\nclass Point:\n    x: int\n";
    let files = [
        (
            "pyproject.toml",
            "[project]\nname = \"net\"\n[tool.setuptools]\npy-modules = [\"lone\"]\n",
        ),
        (
            "src/net/__init__.py",
            "from ._impl import dial, ring\n__all__ = ['dial', 'ring']\n",
        ),
        (
            "src/net/_impl.py",
            "def dial(number): ...\ndef ring(): ...\ndef spare(): ...\n",
        ),
        ("src/net/core.py", core),
        ("src/lone.py", "def alone(): ...\n"),
        ("tool.py", "def main(): ...\n"),
    ];
    let file = "src/net/core.py";
    let cases = [
        (
            "src/net/_impl.py",
            "number",
            "number, area",
            "`dial` gains the required parameter `area`",
        ),
        (
            "src/net/__init__.py",
            ", 'ring'",
            "",
            "`ring` is no longer exported from `net`",
        ),
        (
            "src/lone.py",
            "alone",
            "_alone",
            "`alone` is removed from `lone`",
        ),
        (
            file,
            "url: str",
            "address: str",
            "no longer takes an argument named `url`",
        ),
        (
            file,
            "timeout=3, *,",
            "*, timeout=3,",
            "takes `timeout` only by name",
        ),
        (
            file,
            "retry=False",
            "retry=False, token",
            "gains the required parameter `token`",
        ),
        (
            file,
            "timeout=3",
            "port=1, timeout=3",
            "moves the parameter `timeout` from position 2 to 3",
        ),
        (
            file,
            "Optional[str]",
            "str",
            "`Client.send` takes `str` instead of `Optional[str]`",
        ),
        (
            file,
            "x: int",
            "x: int\n    y: int",
            "`Point` gains the required field `y`",
        ),
        (file, "Optional[str]", "'str | None'", ""),
        (file, "retry=False", "retry=False, **options", ""),
        (file, "import os\nT = TypeVar('T')\n", "", ""),
        (file, "_hidden(a)", "_other()", ""),
        (
            file,
            "@property\n    def name(self): return ''",
            "def __init__(self): self.name = ''",
            "",
        ),
        (file, "x: int", "x: int\n    y: int = 0", ""),
        ("src/net/_impl.py", "spare", "other", ""),
        ("tool.py", "main", "run", ""),
    ];
    check(&project(GATE, json!(true), &files), &cases);
}

#[test]
fn rust_counts_reachable_items() {
    let client = "#[derive(Clone, Debug)]\npub struct Client { port: u16 }\npub enum Mode { Fast }\n#[non_exhaustive]\npub enum Level { Low }\n\
                  pub type Result<T> = std::result::Result<T, Error>;\npub fn unreachable() {}\n\
                  pub fn connect<'a>(url: &'a String) -> std::io::Result<Client> { todo!() }\npub fn count() -> u32 { 0 }\n\
                  #[macro_export]\nmacro_rules! dial { () => {} }\n";
    let files = [
        ("Cargo.toml", "[package]\nname = \"net\"\n"),
        (
            "src/lib.rs",
            "mod client;\nmod methods;\npub mod util;\npub use client::{Client, Level, Mode, connect, count};\n",
        ),
        ("src/client.rs", client),
        (
            "src/methods.rs",
            "use crate::Client;\nimpl Client {\n    pub fn port(&self) -> u16 { 0 }\n    pub fn new() -> Client { todo!() }\n    fn own() {}\n}\n",
        ),
        (
            "src/util.rs",
            "pub fn first<T>(all: Vec<T>) {}\n#[doc(hidden)]\npub fn secret() {}\n",
        ),
    ];
    let (file, methods) = ("src/client.rs", "src/methods.rs");
    let cases = [
        (
            file,
            "String)",
            "String, port: u16)",
            "`connect` gains the required parameter `port`",
        ),
        (
            file,
            "-> u32",
            "-> Result<u32>",
            "`count` returns `Result<u32>` instead of `u32`",
        ),
        (file, "Clone, ", "", "`Client` no longer implements `Clone`"),
        (
            file,
            "Fast",
            "Fast, Safe",
            "`Mode` gains the variant `Safe`",
        ),
        (
            file,
            "#[macro_export]\n",
            "",
            "`dial` is no longer exported from `net`",
        ),
        (
            methods,
            "pub fn port",
            "pub(crate) fn port",
            "src/methods.rs:3: `Client.port` is no longer public",
        ),
        (methods, "&self", "&mut self", "now takes `&mut self`"),
        (
            "src/lib.rs",
            "pub mod util",
            "mod util",
            "`util` is no longer exported from `net`",
        ),
        (
            file,
            "<'a>(url: &'a String) -> std::io::Result",
            "(address: &str) -> io::Result",
            "",
        ),
        (file, "&'a String", "impl AsRef<str>", ""),
        (
            file,
            "#[derive(Clone, Debug)]",
            "impl Clone for Client {}\n#[derive(Debug)]",
            "",
        ),
        (file, "port: u16", "port: u32, host: String", ""),
        (file, "Low", "Low, High", ""),
        (file, "unreachable", "other", ""),
        (methods, "-> Client", "-> Self", ""),
        (methods, "own()", "own(a: u8)", ""),
        (
            "src/util.rs",
            "<T>(all: Vec<T>)",
            "<Item>(all: Vec<Item>)",
            "",
        ),
        ("src/util.rs", "secret", "other", ""),
    ];
    check(&project(GATE, json!(true), &files), &cases);
}

#[test]
fn go_counts_exported_names_outside_internal() {
    let net = "package net\n\ntype Client struct {\n\tPort int\n}\n\ntype Sink interface {\n\tWrite(line string)\n}\n\n\
               func Connect(host, path string) (*Client, error) { return nil, nil }\n\nfunc Log(value interface{}) {}\n\nfunc helper() {}\n";
    let files = [
        ("go.mod", "module example.com/net\n"),
        ("net.go", net),
        (
            "send.go",
            "package net\n\nfunc (c Client) Send(body string) {}\n",
        ),
        (
            "internal/wire/wire.go",
            "package wire\n\nfunc Encode() {}\n",
        ),
        ("cmd/main.go", "package main\n\nfunc Run() {}\n"),
    ];
    let cases = [
        (
            "net.go",
            "path string",
            "path string, port int",
            "`Connect` gains the required parameter `port`",
        ),
        (
            "net.go",
            "(*Client, error)",
            "*Client",
            "returns `*Client` instead of `(*Client, error)`",
        ),
        (
            "net.go",
            "func Connect",
            "func connect",
            "`Connect` is removed from `net`; it seems to be `connect` now",
        ),
        (
            "net.go",
            "Port int",
            "Port string",
            "`Client.Port` is `string` instead of `int`",
        ),
        (
            "net.go",
            "(line string)",
            "(line string)\n\tFlush()",
            "`Sink` gains the required method `Flush`",
        ),
        (
            "send.go",
            "(c Client)",
            "(c *Client)",
            "`Client.Send` now has a pointer receiver",
        ),
        (
            "net.go",
            "(host, path string) (*Client, error)",
            "(a string, b string, more ...int) (c *Client, err error)",
            "",
        ),
        ("net.go", "interface{}", "any", ""),
        ("net.go", "Port int", "Port int\n\tHost string", ""),
        ("net.go", "helper()", "helper(a int)", ""),
        ("internal/wire/wire.go", "Encode", "Decode", ""),
        ("cmd/main.go", "Run", "Start", ""),
    ];
    check(&project(GATE, json!(true), &files), &cases);
}

#[test]
fn a_move_that_keeps_the_name_passes_even_in_block_mode() {
    let world = project(
        GATE,
        json!({ "severity": "block" }),
        &[
            ("index.ts", "export function open() {}\n"),
            ("net/__init__.py", ""),
            ("net/core.py", "def open(): ...\n"),
            ("Cargo.toml", "[package]\nname = \"net\"\n"),
            ("src/lib.rs", "pub fn open() {}\n"),
            ("a.go", "package net\nfunc Open() {}\n"),
        ],
    );
    commit(&world);
    let moves = [
        ("index.ts", "moved.ts", "export { open } from './moved';\n"),
        ("net/core.py", "net/_moved.py", "from ._moved import open\n"),
        (
            "src/lib.rs",
            "src/moved.rs",
            "mod moved;\npub use moved::open;\n",
        ),
        ("a.go", "b.go", "package net\n"),
    ];
    for (from, to, left) in moves {
        let original = world.read(from);
        rewrite(&world, from, left).fails(1, "first add it and export it from its new place");
        assert_eq!(world.read(from), original);
        assert_eq!(note_after(&world, to, &original), "");
        assert_eq!(note_after(&world, from, left), "");
    }
}

#[test]
fn only_what_head_exports_is_promised_and_each_break_is_told_once() {
    let (world, file) = (typescript(json!(true)), "src/util.ts");
    commit(&world);
    assert_eq!(
        note_after(
            &world,
            file,
            "export function pad(text: string) {}\nexport function fresh() {}\n"
        ),
        ""
    );
    assert_eq!(replace(&world, file, "fresh()", "fresh(a: number)"), "");
    assert_has(
        replace(&world, file, "text: string", "text: string, width: number"),
        "`width`",
    );
    let second = replace(&world, file, "width: number", "width: number, fill: string");
    assert_has(&second, "`fill`");
    assert_lacks(second, "`width`");
    assert_eq!(
        replace(&world, file, ", width: number, fill: string", ""),
        ""
    );

    assert_has(note_after(&world, file, ""), "If you are moving something");
    assert_has(
        note_after(&world, file, "export function pad(text: number) {}\n"),
        "takes `number` instead of `string`",
    );
}

#[test]
fn without_history_the_previous_text_is_the_promise() {
    let (untracked, uncommitted) = (
        typescript(json!({ "trackGitHistory": false })),
        typescript(json!(true)),
    );
    commit(&untracked);
    uncommitted.git("init -q");
    for world in [untracked, uncommitted] {
        assert_eq!(
            replace(
                &world,
                "src/util.ts",
                "\n",
                "\nexport function fresh() {}\n"
            ),
            ""
        );
        assert_has(
            replace(&world, "src/util.ts", "fresh()", "fresh(a: number)"),
            "`fresh` gains",
        );
    }
}

#[cfg(unix)]
#[test]
fn the_repository_s_own_programs_are_not_run() {
    let world = typescript(json!(true));
    world.write(".gitattributes", "*.ts filter=x\n");
    commit(&world);
    ["core.fsmonitor", "filter.x.clean"]
        .iter()
        .for_each(|key| world.git(&format!("config {key} >ran")));
    world.git("config filter.x.required true");
    // An index that is older than its files makes git compare their contents.
    let index = std::fs::File::options()
        .write(true)
        .open(world.path(".git/index"))
        .unwrap();
    index
        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))
        .unwrap();
    let note = replace(&world, "src/util.ts", "pad", "fill");
    assert_has(&note, "`pad` is removed");
    assert_lacks(note, "not with HEAD");
    assert!(!world.has("ran"));
}

#[test]
fn a_syntax_error_is_neither_a_removal_nor_a_way_around() {
    let (world, file) = (typescript(json!({ "severity": "block" })), "src/util.ts");
    commit(&world);
    let note = note_after(&world, file, "export function (text: {{{\n");
    assert_has(&note, "src/util.ts:1: a syntax error");
    assert_lacks(note, "removed");
    rewrite(&world, file, "export {};\n").fails(1, "`pad` is removed");
}

#[test]
fn patterns_add_entry_points() {
    let world = typescript(json!({ "entryPointPatterns": ["src/inner/*.ts"] }));
    assert_has(
        replace(&world, "src/inner/index.ts", "helper", "renamed"),
        "`helper` is removed",
    );
    assert_eq!(
        world.tool("api_compat_status", json!({})).json()["options"]["severity"],
        "warn"
    );

    let world = typescript(json!({ "entryPointPatterns": ["src/["] }));
    assert_has(
        world.wstack(&["tool", "call", "api_compat_status"]).stderr,
        "`entryPointPatterns` has a bad pattern",
    );
}

#[test]
fn one_loss_is_one_finding() {
    let core = "def dial(): ...\nclass Zone:\n    def ping(self): ...\nclass Area(Zone): ...\n";
    let world = project(
        GATE,
        json!(true),
        &[
            ("net/__init__.py", "from .core import dial\n"),
            ("net/core.py", core),
        ],
    );
    for (name, expected) in [
        ("dial", "`dial` is removed from `net`;"),
        ("ping", "`Zone.ping` is removed"),
    ] {
        let note = replace(&world, "net/core.py", name, "other");
        assert_has(&note, expected);
        assert_eq!(note.matches("[api-removed]").count(), 1, "{note}");
    }
}

#[test]
fn a_package_whose_manifest_says_nothing_has_the_usual_entry_points() {
    let files = [
        (
            "Cargo.toml",
            "# This file is automatically generated by Cargo\n[package]\nname = \"net\"\n",
        ),
        ("src/lib.rs", "pub fn open() {}\n"),
        (
            "a/package.json",
            r#"{ "main": "main.js", "exports": { "./tongues/*": "./tongues/*.js" } }"#,
        ),
        ("a/main.js", "export function open() {}\n"),
        ("a/tongues/en.js", "export function open() {}\n"),
        ("b/package.json", "{}"),
        ("b/src/index.ts", "export function open() {}\n"),
    ];
    let cases = ["src/lib.rs", "a/tongues/en.js", "b/src/index.ts"]
        .map(|it| (it, "open", "shut", "`open` is removed"));
    check(&project(GATE, json!(true), &files), &cases);
}
