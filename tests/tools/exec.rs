use super::{add_way_out, told};
use crate::support::*;

#[test]
fn arguments_reach_the_program_as_they_are() {
    let mut world = World::new();
    world.env.push(("NPM_TOKEN", "hidden".into()));
    world.write("sub/here", "");
    let exec = |input: Value| world.tool("exec", input);

    let hostile = json!({ "command": "echo", "args": ["$(touch x)", "; rm *", "it's", "~"] });
    assert_eq!(exec(hostile).ok(), "$(touch x) ; rm * it's ~\n");
    assert!(!world.has("x"));
    assert_eq!(
        exec(json!({ "command": "ls", "cwd": "sub" })).ok(),
        "here\n"
    );
    exec(json!({ "command": "python3", "args": ["-c", "import os; os.environ['NPM_TOKEN']"] }))
        .fails(1, "withheld from commands");
    exec(json!({ "command": "tail", "args": ["-f", "sub/here"], "timeout": 50 }))
        .fails(1, "stopped after 50ms");
}

#[test]
fn only_listed_programs_run_and_only_in_the_project() {
    let world = World::new();
    add_way_out(&world);
    world.configure(
        json!({ "tools": { "exec": { "allow": ["uname", "not-installed"], "deny": ["cat"] } } }),
    );
    let exec = |input: Value| world.tool("exec", input);

    exec(json!({ "command": "uname" })).ok();
    for program in ["sh", "cat", "./ls", "/bin/ls"] {
        exec(json!({ "command": program })).fails(1, "not a program that `exec` runs");
    }
    exec(json!({ "command": "ls -l" })).fails(1, "the rest as `args`");
    exec(json!({ "command": "not-installed" })).fails(1, "is not on the session's PATH");
    exec(json!({ "command": "ls", "cwd": "link" })).fails(1, "outside the project");
    exec(json!({ "command": "ls", "args": vec!["a"; 21] })).fails(1, "more than 20");
}

#[test]
fn rules_and_guards_judge_it_as_they_do_bash() {
    let world = World::new();
    world.write("sub/.env", "A=1");
    let allowing = ["--allow", "bash(echo)"];

    assert_eq!(
        told(
            &world,
            &allowing,
            "exec",
            json!({ "command": "echo", "args": ["$A *"], "cwd": "sub" })
        ),
        "$A *\n"
    );
    assert_has(
        told(
            &world,
            &allowing,
            "exec",
            json!({ "command": "touch", "args": ["x"] }),
        ),
        "needs approval",
    );
    world
        .tool(
            "exec",
            json!({ "command": "mv", "args": [".env", "x"], "cwd": "sub" }),
        )
        .fails(1, "path-guard");
}
