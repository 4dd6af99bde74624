use super::*;

const SCRIPT: &str = "#!/bin/sh\ncd /tmp\necho $1\n";

fn with_script(options: Value) -> Option<World> {
    project(&["shellcheck"], json!({ "shell-check": options }))
        .inspect(|it| it.write("bin/a.sh", SCRIPT))
}

#[test]
fn files_and_directories_are_checked_at_the_chosen_level() {
    let Some(world) = with_script(json!({})) else {
        return;
    };
    let check = |input| world.tool("shellcheck", input);
    world.write("other/clean.bash", "[[ -e a ]]\n");

    let ran = check(json!({})).fails(1, "Scripts checked: 2. Findings: 1.");
    assert_has(ran.stdout + &ran.stderr, "bin/a.sh:2:1: warning SC2164");
    check(json!({ "files": ["bin/a.sh"], "severity": "info" })).fails(1, "SC2086");
    assert_has(check(json!({ "directory": "other" })).ok(), "Findings: 0");
    check(json!({ "pattern": "*.ksh" })).fails(1, "no file under `.` matches");
    check(json!({ "files": ["absent.sh"] })).fails(1, "does not exist");

    enable(
        &world,
        json!({ "shell-check": { "severity": "style", "ignoredCodes": ["SC2164", 1000] } }),
    );
    assert_has(
        check(json!({})).ok(),
        "Findings: 1.\nbin/a.sh:3:6: info SC2086",
    );
    enable(
        &world,
        json!({ "shell-check": { "severityThreshold": "error" } }),
    );
    assert_has(check(json!({})).ok(), "SC2164");
    world.write("bin/.shellcheckrc", "disable=SC2164\n");
    assert_has(check(json!({})).ok(), "Findings: 0");
}

#[test]
fn fixes_are_saved() {
    let Some(world) = with_script(json!({ "severity": "info" })) else {
        return;
    };
    world.write("bin/b.sh", "#!/bin/sh\n\necho $1");
    world.write("bin/c.sh", "#!/bin/sh\necho $1\n\n");

    assert_has(
        world.tool("shellcheck", json!({ "fix": true })).ok(),
        "Findings: 0. Fixed bin/a.sh",
    );

    assert_eq!(
        world.read("bin/a.sh"),
        "#!/bin/sh\ncd /tmp || exit\necho \"$1\"\n"
    );
    assert_eq!(
        world.read("bin/b.sh").trim_end(),
        "#!/bin/sh\n\necho \"$1\""
    );
    assert_eq!(world.read("bin/c.sh"), "#!/bin/sh\necho \"$1\"\n\n");
    world.write("bin/d.sh", "#!/bin/sh\nunused=1\n");
    world
        .tool("shellcheck", json!({ "fix": true }))
        .fails(1, "SC2034");
}

#[test]
fn a_report_keeps_text_as_text() {
    let Some(world) = with_script(json!({})) else {
        return;
    };
    world.write("=a,b.sh", SCRIPT);
    world
        .tool("shellcheck", json!({ "report": "found.csv" }))
        .exits(1);
    assert_has(
        world.read("found.csv"),
        "file,line,column,level,code,message\n\"'=a,b.sh\",2,1,warning,SC2164,",
    );
}

#[test]
fn commands_are_scanned_on_request() {
    let Some(world) = with_script(json!({ "autoScanOnBash": true })) else {
        return;
    };
    assert_has(world.bash("echo $(ls)").ok(), "command:1:6: warning SC2046");
    assert_lacks(world.bash("ls").ok(), "shell-check");
}
