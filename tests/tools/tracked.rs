//! A file that git tracks is never ignored.

use crate::support::*;

const SOURCE: &str = "export function charge() {}\n";

/// `src/lib/pay.ts` was committed, and its folder is ignored. `src/lib/built.ts` is not tracked.
fn repository() -> World {
    let world = World::new();
    world.write(".gitignore", "lib/\n");
    world.write(
        "src/app.ts",
        "import { charge } from './lib/pay';\ncharge();\n",
    );
    world.write("src/lib/pay.ts", SOURCE);
    world.git("init -q");
    world.git("add -A --force");
    world.git("commit -q -m files");
    world.write("src/lib/built.ts", SOURCE);
    world
}

#[track_caller]
fn glob(world: &World, pattern: &str) -> String {
    world.tool("glob", json!({ "pattern": pattern })).ok()
}

#[test]
fn the_file_tools_see_it_and_not_its_untracked_neighbour() {
    let world = repository();

    assert_eq!(glob(&world, "*.ts"), "src/app.ts\nsrc/lib/pay.ts\n");
    assert_eq!(glob(&world, "*.ts,!lib"), "src/app.ts\n");
    assert_eq!(glob(&world, "src/lib/p*"), "src/lib/pay.ts\n");
    let found = world
        .tool(
            "grep",
            json!({ "pattern": "function charge", "path": "src" }),
        )
        .ok();
    assert_eq!(found, format!("src/lib/pay.ts:1:{SOURCE}"));
    assert_eq!(
        world.tool("tree", json!({})).ok(),
        "src/\n  lib/\n    pay.ts\n  app.ts\n"
    );
    assert_eq!(
        world.tool("tree", json!({ "exclude": "lib" })).ok(),
        "src/\n  app.ts\n"
    );

    let rename =
        json!({ "pattern": "charge", "replacement": "bill", "files": ".", "dry_run": false });
    assert_has(world.tool("replace", rename).ok(), "in 2 files");
    assert_has(world.read("src/lib/pay.ts"), "bill");
    assert_eq!(world.read("src/lib/built.ts"), SOURCE);
}

#[test]
fn the_list_follows_the_index_into_other_checkouts_and_through_no_link() {
    let world = repository();
    assert_lacks(glob(&world, "*.ts"), "built");
    for file in [
        "node_modules/kept/index.ts",
        "hidden.ts",
        "inner/lib/deep.ts",
    ] {
        world.write(file, SOURCE);
    }
    world.write(".ignore", "hidden.ts\n");
    world.write("inner/.gitignore", "lib/\n");
    world.git("add --force src/lib/built.ts node_modules hidden.ts");
    world.git("-C inner init -q");
    world.git("-C inner add -A --force");
    let others = "hidden.ts\ninner/lib/deep.ts\nnode_modules/kept/index.ts\nsrc/app.ts\n";
    assert_eq!(
        glob(&world, "*.ts"),
        format!("{others}src/lib/built.ts\nsrc/lib/pay.ts\n")
    );

    std::fs::rename(world.path("src/lib"), world.path("../outside")).unwrap();
    std::os::unix::fs::symlink(world.path("../outside"), world.path("src/lib")).unwrap();
    assert_eq!(glob(&world, "*.ts"), others);
}

#[test]
fn a_linked_worktree_has_its_own_list() {
    let mut world = repository();
    world.git("worktree add -q ../linked");
    world.project.set_file_name("linked");

    assert_eq!(glob(&world, "*.ts"), "src/app.ts\nsrc/lib/pay.ts\n");
}

#[test]
fn the_code_index_has_it() {
    let world = repository();
    world.configure(json!({ "plugins": { "smart-rename": true } }));

    let rename =
        json!({ "path": "src/app.ts", "oldName": "charge", "newName": "bill", "apply": true });
    world.tool("smart_rename", rename).ok();

    assert_eq!(world.read("src/lib/pay.ts"), "export function bill() {}\n");
    assert_eq!(world.read("src/lib/built.ts"), SOURCE);
}

#[test]
fn a_watcher_hears_of_it() {
    let world = repository();
    world.model.says("Seen.");
    world
        .wstack(&[
            "watch",
            "add",
            "src",
            "--model",
            world.wire.model(),
            "Look.",
        ])
        .ok();

    world.write("src/lib/built.ts", "changed\n");
    world.write("src/lib/pay.ts", "changed\n");

    world.model.wait_for_requests(1);
    let prompt = world.model.last_request().prompts().concat();
    assert_has(&prompt, "src/lib/pay.ts");
    assert_lacks(&prompt, "built.ts");
}
