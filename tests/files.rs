//! `read`, `write` and `edit`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::support::*;

fn read(world: &World, path: &str) -> String {
    world.tool("read", json!({ "path": path })).ok()
}

fn edit(world: &World, path: &str, old: &str, new: &str) -> Ran {
    world.tool(
        "edit",
        json!({ "path": path, "old_string": old, "new_string": new }),
    )
}

#[test]
fn an_edit_changes_only_the_bytes_it_names() {
    let world = World::new();
    let utf16 = |text: &str| {
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let japanese = b"// \x82\xB1\x82\xEA\x82\xCD\x93\xFA\x96\x7B\x8C\xEA\x82\xCC\x83\x65\x83\x58\x83\x67\x82\xC5\x82\xB7\n";
    let cases: [(&[u8], &str, &str, &[u8]); 10] = [
        (b"a\r\nb\r\n", "a\nb", "a\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
        (b"a\r\nb\nc\rd\n", "b", "B", b"a\r\nB\nc\rd\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\r\n"),
        (b"x=1\ncaf\xE9\n", "1", "2", b"x=2\ncaf\xE9\n"),
        (b"x=1\ncaf\xE9\n", "café", "thé", b"x=1\nth\xE9\n"),
        (
            b"\xC3\xA9\xC3\xA9 \xFF 1\n",
            "1",
            "é",
            b"\xC3\xA9\xC3\xA9 \xFF \xC3\xA9\n",
        ),
        (
            &utf16("\u{feff}日 1\r\n"),
            "日 1",
            "本 2",
            &utf16("\u{feff}本 2\r\n"),
        ),
        (
            japanese,
            "です",
            "",
            &[&japanese[..japanese.len() - 5], b"\n"].concat(),
        ),
    ];
    for (before, old, new, after) in cases {
        world.write("file", before);
        read(&world, "file");
        edit(&world, "file", old, new).ok();
        assert_eq!(
            fs::read(world.path("file")).unwrap(),
            after,
            "{old:?} to {new:?}"
        );
    }
    edit(&world, "file", "//", "🦀").fails(1, "is saved as Shift_JIS, which has no `🦀`");
}

#[test]
fn a_byte_order_mark_and_line_endings_survive_an_edit_and_an_overwrite() {
    let world = World::new();
    world.write("file", "\u{feff}one\r\ntwo\r\n");

    assert_eq!(read(&world, "file"), "1\tone\n2\ttwo\n");
    edit(&world, "file", "one", "1").ok();
    assert_eq!(world.read("file"), "\u{feff}1\r\ntwo\r\n");
    for content in ["new\n", "\u{feff}new\n"] {
        assert_has(
            world
                .tool("write", json!({ "path": "file", "content": content }))
                .ok(),
            "keeps CRLF",
        );
        assert_eq!(world.read("file"), "\u{feff}new\r\n");
    }
}

#[test]
fn a_near_match_is_shown_and_tabs_are_named() {
    let world = World::new();
    world.write("Makefile", "all:\n\techo a\n");
    read(&world, "Makefile");

    let refused = edit(&world, "Makefile", "all:\n    echo a", "all:\n    echo b")
        .fails(1, "the file has tabs");

    assert_has(refused.stderr, "2\t\techo a");
    assert_eq!(world.read("Makefile"), "all:\n\techo a\n");
}

#[test]
fn a_file_keeps_its_mode_links_and_owner() {
    let world = World::new();
    ["run.sh", "AGENTS.md", "twin"]
        .iter()
        .for_each(|name| world.write(name, "old"));
    fs::set_permissions(world.path("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    // Only root can give a file away; for anyone else the owner is simply themselves.
    _ = std::os::unix::fs::chown(world.path("run.sh"), Some(4321), Some(4321));
    let owner = world.path("run.sh").metadata().unwrap().uid();
    symlink("AGENTS.md", world.path("CLAUDE.md")).unwrap();
    fs::hard_link(world.path("twin"), world.path("other twin")).unwrap();

    for name in ["run.sh", "CLAUDE.md", "twin"] {
        read(&world, name);
        edit(&world, name, "old", "new").ok();
    }

    let script = world.path("run.sh").metadata().unwrap();
    assert_eq!((script.mode() & 0o777, script.uid()), (0o755, owner));
    assert!(world.path("CLAUDE.md").is_symlink());
    assert_eq!(
        [world.read("AGENTS.md"), world.read("other twin")],
        ["new", "new"]
    );
    world
        .wstack(&["permissions", "deny", "write(AGENTS.md)"])
        .ok();
    edit(&world, "CLAUDE.md", "new", "newer").fails(1, "denied by the rule `write(AGENTS.md)`");
}

#[test]
fn an_ambiguous_unread_or_stale_edit_is_refused() {
    let world = World::new();
    world.write("file", "x\ny\nx\n");
    edit(&world, "file", "y", "z").fails(1, "you have not read `file`");
    read(&world, "file");
    edit(&world, "file", "x", "z").fails(1, "occurs 2 times in `file`, at lines 1, 3");

    world.write("file", "x\nY\nx\n");
    edit(&world, "file", "Y", "z").fails(1, "has changed since you read it");
    world
        .tool("write", json!({ "path": "file", "content": "" }))
        .fails(1, "has changed since you read it");
    assert_eq!(world.read("file"), "x\nY\nx\n");

    read(&world, "file");
    world.kill_daemon();
    world
        .tool(
            "edit",
            json!({ "path": "file", "old_string": "x", "new_string": "z", "replace_all": true }),
        )
        .ok();
    assert_eq!(world.read("file"), "z\nY\nz\n");
}

#[test]
fn a_file_that_changes_while_approval_is_pending_is_not_overwritten() {
    let world = World::new();
    world.write("file", "original");
    world
        .model
        .reads("file")
        .calls("write", json!({ "path": "file", "content": "the model's" }))
        .says("Noted.");
    let session = world.detach(&[], "go");
    world
        .subscribe(&session)
        .events_until("permission.requested");

    world.write("file", "the user's");
    world.wstack(&["approve", &session]).ok();
    world.wstack(&["wait", &session]).ok();

    assert_has(
        world.model.last_result(),
        "changed after this call was planned",
    );
    assert_eq!(world.read("file"), "the user's");
}

#[test]
fn a_redacted_key_survives_edits_and_its_marker_is_never_written_back() {
    let world = World::new();
    world.write("settings", format!("key={}\nport=1\n", github_token()));

    assert_has(read(&world, "settings"), "1\tkey=[REDACTED:github_pat]\n");
    edit(&world, "settings", "port=1", "port=2").ok();
    let rewritten = json!({ "path": "settings", "content": "key=[REDACTED:github_pat]\nport=3\n" });
    world
        .tool("write", rewritten)
        .fails(1, "stands for a real secret");
    world.kill_daemon();
    world
        .tool(
            "write",
            json!({ "path": "copy", "content": "[REDACTED:github_pat]" }),
        )
        .fails(1, "stands for a real secret");
    world
        .bash("echo 'key=[REDACTED:github_pat]' | dd of=settings")
        .fails(1, "stands for a real secret");
    world
        .tool(
            "write",
            json!({ "path": "manual", "content": "Keys show as [REDACTED:type]." }),
        )
        .ok();

    assert_eq!(
        world.read("settings"),
        format!("key={}\nport=2\n", github_token())
    );
    assert_lacks(world.stored(), &github_token());
}

#[test]
fn reading_anything_gives_a_bounded_answer() {
    let world = World::new();
    world.write("binary", b"\x7fELF\0\0\0");
    world.bash("mkfifo pipe").ok();
    world.write("one line", "日".repeat(50_000_000 / 3));
    let mut log = File::create(world.path("log")).unwrap();
    log.write_all("a line of the log\n".repeat(5000).as_bytes())
        .unwrap();
    log.set_len(2 << 30).unwrap();

    assert_has(read(&world, "binary"), "a binary file of 7 bytes");
    world
        .tool("read", json!({ "path": "pipe" }))
        .fails(1, "not a regular file");
    world
        .tool("read", json!({ "path": "." }))
        .fails(1, "is a directory");
    world
        .tool("read", json!({ "path": "missing" }))
        .fails(1, "does not exist");
    let line = read(&world, "one line");
    assert!(
        line.len() < 5000 && line.contains("日 [about 49995998 more bytes of this line left out]"),
        "{line}"
    );
    assert!(
        read(&world, "log").ends_with(
            "[more follows; read on with offset 2001]\n[the file has 2147483648 bytes]\n"
        )
    );
    assert_has(
        world
            .tool("read", json!({ "path": "log", "offset": 5000 }))
            .ok(),
        "line 5001 has no end in sight",
    );
}

#[test]
fn a_file_is_read_a_page_or_an_outline_at_a_time() {
    let world = World::new();
    world.write("lib.rs", "use a;\npub fn one() {\n}\nstruct Two;\n");
    let page = |input: Value| world.tool("read", input).ok();

    assert_eq!(
        page(json!({ "path": "lib.rs", "offset": 3, "limit": 1 })),
        "3\t}\n[more follows; read on with offset 4]\n"
    );
    assert_eq!(
        page(json!({ "path": "lib.rs", "offset": 9 })),
        "[the file ends at line 4]\n"
    );
    assert_eq!(
        page(json!({ "path": "lib.rs", "mode": "summary" })),
        "2\tpub fn one() {\n4\tstruct Two;\n"
    );
}
