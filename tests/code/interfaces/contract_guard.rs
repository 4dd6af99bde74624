use super::*;

const GUARD: &str = "interface-contract-guard";

const TYPESCRIPT: [(&str, &str); 2] = [
    (
        "ts/store.ts",
        "export interface Closer { close(): void }
export interface Store extends Closer { get(key: string): string }
export interface Row { id: number }
export abstract class Job { abstract run(): void }
export interface Listener { notify(): void }
export interface Orphan { adopt(): void }
",
    ),
    (
        "ts/disk.ts",
        "import { Store as Keeper, Row, Job } from './store';
class Base { close() {} size() {} }
export class Disk extends Base implements Keeper { constructor(readonly path: string) { super() } get(key: string) { return '' } }
export const memory: Keeper = { path: '', close() {}, size() {}, get: () => '' };
export abstract class Half implements Keeper { abstract get(key: string): string }
export class User implements Row { id = 1 }
export class Backup extends Job { run() {} }
listen({ notify() {} });
",
    ),
];
const PYTHON: [(&str, &str); 2] = [
    (
        "py/store.py",
        "class Store(ABC):
    @abstractmethod
    def get(self, key): ...

class Reader(Protocol):
    def read(self, size): ...

class Row(Protocol):
    id: int

class Lonely(Protocol):
    def wait(self): ...
",
    ),
    (
        "py/disk.py",
        "from .store import Store, Row

class Cached(Store):
    pass

class Getter:
    def get(self, key): return 1

class Disk(Cached, Getter):
    pass

class File:
    def __init__(self): self.name = ''
    def read(self, size): return b''

class Log(File):
    pass

class User(Row):
    id = 1
",
    ),
];
const RUST: [(&str, &str); 3] = [
    ("Cargo.toml", "[package]\nname = \"store\"\n"),
    (
        "src/lib.rs",
        "mod disk;
pub trait Store<Key> { fn get(&self, key: Key, at: u64) -> Option<Self::Value>; type Value; }
pub trait Named { fn name(&self); }
pub trait Unused { fn never(&self); }
macro_rules! named { ($t:ty) => { impl Named for $t { fn name(&self) {} } } }
",
    ),
    (
        "src/disk.rs",
        "use crate::Store;
pub struct Disk;
impl Store<String> for Disk { type Value = u8; fn get(&self, key: String, at: u64) -> Option<u8> { None } }
mod other { trait Store { fn put(&self); } impl Store for u8 { fn put(&self) {} } }
",
    ),
];
const GO: [(&str, &str); 4] = [
    ("go.mod", "module example.com/app\n"),
    (
        "store/store.go",
        "package store

type Closer interface {
\tClose() error
}

type Store interface {
\tCloser
\tGet(key string) (value []byte, err error)
}

type Nobody interface {
\tVanish()
}
",
    ),
    (
        "disk/disk.go",
        "package disk

type base struct{}

func (base) Close() error { return nil }

type Disk struct{ base }

func (d *Disk) Get(name string) ([]byte, error) { return nil, nil }

func (d *Disk) Size() int { return 0 }
",
    ),
    (
        "far/far.go",
        "package far\n\ntype Door struct{}\n\nfunc (Door) Close() error { return nil }\n",
    ),
];

#[test]
fn typescript_classes_and_literals_are_held_to_their_interfaces() {
    let (world, file) = (project(GUARD, json!(true), &TYPESCRIPT), "ts/store.ts");
    let cases = [
        (
            file,
            "close(): void",
            "close(): void; flush(): void; sync(): void",
            "ts/disk.ts:3: `Disk` lacks `flush`, `sync` of `Closer` [missing-member]",
        ),
        (
            file,
            "): string",
            "): string; flush(): void",
            "ts/disk.ts:4: `memory` lacks `flush` of `Store`",
        ),
        (
            file,
            "key: string",
            "key: number",
            "`Disk.get` does not fit `Store`: it takes `string` instead of `number`",
        ),
        (
            file,
            "abstract run(): void",
            "abstract run(): void; abstract stop(): void",
            "`Backup` lacks `stop` of `Job`",
        ),
        ("ts/disk.ts", "close() {} ", "", "`Disk` lacks `close`"),
        (file, "close(): void", "close(): void; flush?(): void", ""),
        (
            file,
            "close(): void",
            "close(): void; size(): void; path: string",
            "",
        ),
        (file, "key: string", "key: string, fresh: boolean", ""),
        (file, "id: number", "id: number; name: string", ""),
        (
            file,
            "abstract run(): void",
            "abstract run(): void; stop() {}",
            "",
        ),
    ];
    check(&world, &cases);
    assert_lacks(
        replace(&world, file, "): string", "): string; flush(): void"),
        "Half",
    );
    assert_lacks(
        replace(&world, file, "flush(): void", "flush(): void; sync(): void"),
        "flush",
    );
}

#[test]
fn python_has_abstract_classes_and_protocols() {
    let (world, file) = (project(GUARD, json!(true), &PYTHON), "py/store.py");
    let flush = "key): ...\n    @abstractmethod\n    def flush(self): ...";
    let cases = [
        (
            file,
            "key): ...",
            flush,
            "py/disk.py:9: `Disk` lacks `flush` of `Store`",
        ),
        (
            file,
            "key)",
            "key, default)",
            "`Getter.get` does not fit `Store`: it takes 1 parameter instead of 2",
        ),
        (
            file,
            "size): ...",
            "size): ...\n    def seek(self): ...",
            "`File` lacks `seek` of `Reader`",
        ),
        (
            file,
            "key): ...",
            "key): ...\n    def flush(self): pass",
            "",
        ),
        (
            file,
            "size): ...",
            "size): ...\n    def all(self): return self.read(-1)\n    name: str",
            "",
        ),
        (file, "id: int", "id: int\n    name: str", ""),
    ];
    check(&world, &cases);
    assert_lacks(replace(&world, file, "key): ...", flush), "Cached");
}

#[test]
fn rust_impls_are_held_to_their_traits() {
    let (world, file) = (project(GUARD, json!(true), &RUST), "src/lib.rs");
    let cases = [
        (
            file,
            "type Value;",
            "type Value; fn flush(&self);",
            "src/disk.rs:3: `Disk` lacks `flush` of `Store` [missing-member]",
        ),
        (
            file,
            "Store<Key> {",
            "Store<Key>: Named {",
            "`Disk` lacks `impl Named` of `Store`",
        ),
        (
            file,
            "at: u64",
            "at: u32",
            "it takes `u64` instead of `u32` [mismatched-member]",
        ),
        (
            file,
            "get(&self",
            "get(&mut self",
            "it receives `&self` instead of `&mut self`",
        ),
        (
            file,
            "fn get",
            "fn fetch",
            "`Disk.get` is not a member of `Store` [extra-member]",
        ),
        (
            file,
            "type Value;",
            "type Value; fn flush(&self) {} const SIZE: u8 = 1;",
            "",
        ),
        (file, "Store<Key> {", "Store<Key>: Send {", ""),
        (file, "at: u64", "offset: u64", ""),
    ];
    check(&world, &cases);
    assert_lacks(
        replace(&world, file, "type Value;", "type Value; fn flush(&self);"),
        "u8",
    );
}

#[test]
fn go_types_are_found_by_their_method_sets() {
    let (world, file) = (project(GUARD, json!(true), &GO), "store/store.go");
    let flush = "Close() error\n\tFlush()";
    let cases = [
        (
            file,
            "Close() error",
            flush,
            "disk/disk.go:7: `Disk` lacks `Flush` of `Closer`",
        ),
        (
            file,
            "key string",
            "key int",
            "`Disk.Get` does not fit `Store`: it takes `string` instead of `int`",
        ),
        (
            "disk/disk.go",
            "Get(",
            "Fetch(",
            "`Disk` lacks `Get` of `Store`",
        ),
        (file, "\tCloser", "\tCloser\n\tSize() int", ""),
        (file, "(value []byte, err error)", "([]byte, error)", ""),
        ("far/far.go", "Close", "Shut", ""),
    ];
    check(&world, &cases);
    assert_lacks(replace(&world, file, "Close() error", flush), "Door");
}

#[test]
fn the_tool_lists_breaches_and_interfaces_without_implementers() {
    let world = project(
        GUARD,
        json!(true),
        &[&TYPESCRIPT[..], &PYTHON, &RUST, &GO].concat(),
    );
    let scan = |input| world.tool("check_interface_contracts", input);
    let lonely = [
        ("py/store.py:11", "Lonely"),
        ("src/lib.rs:4", "Unused"),
        ("store/store.go:12", "Nobody"),
        ("ts/store.ts:6", "Orphan"),
    ];
    let lines = lonely.map(|(place, name)| {
        format!("{place}: nothing in this project implements `{name}` [no-implementer]\n")
    });
    assert_eq!(
        scan(json!({})).ok().trim_end(),
        lines.concat() + "4 findings in 9 files."
    );

    let unfit = [
        (
            "ts/bad.ts",
            "import { Job } from './store';\nclass Bad extends Job {}\n",
            "`Bad` lacks `run` of `Job`",
        ),
        (
            "py/bad.py",
            "from .store import Store\nclass Bad(Store): pass\n",
            "`Bad` lacks `get` of `Store`",
        ),
        (
            "src/disk.rs",
            "struct Bad;\nimpl crate::Named for Bad {}\n",
            "`Bad` lacks `name` of `Named`",
        ),
        (
            "store/bad.go",
            "package store\ntype Bad struct{}\nvar _ Closer = (*Bad)(nil)\n",
            "`Bad` lacks `Close` of `Closer`",
        ),
    ];
    for (path, text, expected) in unfit {
        world.write(path, text);
        let found = scan(json!({ "path": path })).ok();
        assert_has(&found, expected);
        assert_has(found, "1 finding in 1 file.");
    }
    world.write("far/far.go", "package far\nfunc {{{\n");
    assert_has(
        scan(json!({ "path": "far" })).ok(),
        "far/far.go:2: a syntax error",
    );
    scan(json!({ "path": "go.mod" })).fails(1, "nothing to analyse");
    scan(json!({ "path": ".." })).fails(1, "outside the project");
}

#[test]
fn the_options_choose_files_and_cut_the_list() {
    let options = json!({ "extensions": [".ts", ".py"], "maxFindings": 1 });
    let world = project(GUARD, options, &[&TYPESCRIPT[..], &PYTHON, &RUST].concat());
    assert_has(
        world.tool("check_interface_contracts", json!({})).ok(),
        "… and 1 more\n2 findings in 4 files.",
    );
    check(
        &world,
        &[
            ("src/lib.rs", "fn get", "fn fetch", ""),
            ("ts/store.ts", "close", "shut", "… and 1 more"),
        ],
    );
    assert_eq!(
        world.tool("interface_contract_status", json!({})).json()["options"]["maxFindings"],
        1
    );
}

#[test]
fn a_lack_is_told_once_at_the_type_that_can_mend_it() {
    let files = [
        (
            "a.ts",
            "interface Sink { put(): void }\nclass File implements Sink { put() {} }\nclass Log extends File {}\n",
        ),
        (
            "a.py",
            "class Sink(Protocol):\n    def put(self): ...\nclass File(Sink):\n    def put(self): return 1\nclass Log(File): pass\n",
        ),
        (
            "a.go",
            "package a\ntype Sink interface { Put() }\ntype Big interface { Sink; Size() }\ntype File int\nfunc (File) Put() {}\nfunc (File) Size() {}\n",
        ),
    ];
    let world = project(GUARD, json!(true), &files);
    for (path, old, new) in [
        ("a.ts", "put", "add"),
        ("a.py", "put", "add"),
        ("a.go", "Put", "Add"),
    ] {
        let note = replace(&world, path, old, new);
        assert_has(&note, &format!("`File` lacks `{new}` of `Sink`"));
        assert_eq!(note.matches("[missing-member]").count(), 1, "{note}");
    }
}
