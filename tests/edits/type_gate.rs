use super::*;

const NUMBER: &str = "export const id = (): number => 1;\n";
const TEXT: &str = "export const id = (): string => '1';\n";

fn typescript(options: Value) -> Option<World> {
    let world = project(&["tsc"], json!({ "type-gate": options }))?;
    world.write(
        "tsconfig.json",
        r#"{ "compilerOptions": { "lib": ["es5"], "types": [], "skipLibCheck": true } }"#,
    );
    world.write("id.ts", NUMBER);
    world.write(
        "user.ts",
        "import { id } from './id';\nexport const user: number = id();\n",
    );
    Some(world)
}

fn sent(world: &World) -> String {
    world.model.last_request().body.to_string()
}

#[test]
fn a_burst_of_edits_is_checked_once_and_old_errors_stay_out() {
    let Some(world) = typescript(json!({})) else {
        return;
    };
    let old = "export const a: number = '', b: number = '', c: number = '';\n";
    world.write("old.ts", old);
    let comment = Reply::call("write", file("old.ts", &format!("// Moved.\n{old}")));
    world.model.reads("old.ts").reads("id.ts").replies(
        comment
            .and_call("write", file("new.ts", "export {};"))
            .and_call("write", file("id.ts", TEXT)),
    );
    world.model.says("ok");

    world.run(&["--yolo"], "go").ok();

    assert_has(sent(&world), "user.ts:2:14: error TS2322");
    assert_lacks(sent(&world), "old.ts:");
    assert_eq!(
        health(&world, "type-gate")["counters"]["runs"],
        2,
        "once before, once after"
    );
    assert_lacks(save(&world, "old.ts", old), "type-gate");
}

#[test]
fn block_sends_the_model_back_until_the_errors_are_gone() {
    let Some(world) = typescript(json!({ "failSeverity": "block" })) else {
        return;
    };
    world
        .model
        .reads("id.ts")
        .calls("write", file("id.ts", TEXT))
        .says("done")
        .calls("write", file("id.ts", NUMBER))
        .says("ok");
    world.run(&["--yolo"], "go").ok();
    assert_has(sent(&world), "Fix these before you finish");

    world
        .model
        .reads("id.ts")
        .calls("write", file("id.ts", TEXT))
        .says("no")
        .says("no")
        .says("no")
        .says("no");
    world.run(&["--yolo"], "go").fails(3, "errors remain");
}

#[test]
fn options_choose_the_config_the_files_and_the_length() {
    let Some(world) =
        typescript(json!({ "tsConfigPath": "all.json", "maxErrors": 1, "runOnChange": ["id.ts"] }))
    else {
        return;
    };
    assert_has(
        save(&world, "id.ts", NUMBER),
        "Skipped: `tsc` exited with status",
    );
    world.write(
        "all.json",
        r#"{ "files": [], "references": [{ "path": "./tsconfig.json" }] }"#,
    );

    assert_lacks(
        save(&world, "other.ts", "export const a: number = '';"),
        "type-gate",
    );
    assert_has(
        save(&world, "id.ts", &format!("{TEXT}missing();")),
        "Cannot find name 'missing'.\n… and 1 more",
    );
}

#[test]
fn a_command_replaces_the_checker() {
    let world = project(
        &[],
        json!({ "type-gate": { "command": "npx checker a.ts" } }),
    )
    .unwrap();
    install(&world, "checker", r#"! grep -sHn bad "$1" | grep bad"#);
    assert_has(save(&world, "a.ts", "\n bad"), "a.ts:2:1: error: bad");
    assert_eq!(
        world.tool("type_gate_status", json!({})).json()["counters"]["reported"],
        1
    );
}

fn python_caller_breaks(checker: &str, error: &str) {
    let Some(world) = project(&[checker], json!({ "type-gate": {} })) else {
        return;
    };
    world.write("pyproject.toml", format!("[tool.{checker}]\n"));
    world.write("ids.py", "def new() -> int:\n    return 1\n");
    world.write(
        "user.py",
        "from ids import new\nuser: int = new()\nold: int = ''\n",
    );

    let said = save(&world, "ids.py", "def new() -> str:\n    return '1'\n");

    assert_has(&said, error);
    assert_lacks(said, "user.py:3");
}

#[test]
fn mypy_sees_a_broken_caller() {
    python_caller_breaks("mypy", "user.py:2:13: error assignment: Incompatible types");
}

#[test]
fn pyright_sees_a_broken_caller() {
    python_caller_breaks("pyright", "user.py:2:13: error reportAssignmentType");
}

#[test]
fn cargo_sees_a_broken_caller_in_another_crate() {
    let Some(world) = project(&["cargo"], json!({ "type-gate": {} })) else {
        return;
    };
    world.write(
        "Cargo.toml",
        format!("{CARGO_TOML}[workspace]\n[dependencies]\nids.path = 'ids'\n"),
    );
    world.write("src/lib.rs", "pub const USER: u8 = ids::FIRST;\n");
    world.write("ids/Cargo.toml", CARGO_TOML.replace("demo", "ids"));
    world.write("ids/src/lib.rs", "pub const FIRST: u8 = 1;\n");

    assert_has(
        save(&world, "ids/src/lib.rs", "pub const FIRST: char = '1';\n"),
        "\nsrc/lib.rs:1:22: error E0308",
    );
}

#[test]
fn go_sees_a_broken_caller() {
    let Some(world) = project(&["go"], json!({ "type-gate": {} })) else {
        return;
    };
    world.write("go.mod", GO_MOD);
    world.write("id.go", "package demo\nvar ID = 1\n");
    world.write("user.go", "package demo\nvar User int = ID\n");

    assert_has(
        save(&world, "id.go", "package demo\nvar ID = \"1\"\n"),
        "user.go:2:16: error: cannot use ID",
    );
}
