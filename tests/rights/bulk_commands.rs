//! Rules, leases and guards hold for the files that a command gets from a search, a loop or a
//! substitution.

use super::*;

const FROZEN: &str = "frozen/a/b/c/old file.txt";

fn repository(rules: &[&str]) -> World {
    let world = World::new();
    world.configure(json!({ "plugins": { "loop-breaker": false } }));
    for (file, content) in [
        (FROZEN, "one\n"),
        ("frozen/f.txt", "one\n"),
        ("src/main.rs", "one word\n"),
        ("conf/dev.json", "{}\n"),
        ("conf/prod.json", "[\"canary\"]\n"),
        (".env", "A=canary\n"),
        (".gitignore", ".env\n"),
        ("list", "frozen/f.txt\n"),
    ] {
        world.write(file, content);
    }
    for command in ["init -q -b work", "add .", "commit -qm first"] {
        world.git(command);
    }
    for rule in rules {
        world.wstack(&["permissions", "deny", rule]).ok();
    }
    world
}

/// Each changes a file in `frozen`.
const BULK_EDITS: &[&str] = &[
    "find frozen -type f -exec sed -i s/one/two/ {} +",
    "find frozen -type f | xargs sed -i s/one/two/",
    "find . -name 'old*' -print0 | xargs -0 sed -i s/one/two/",
    "find . -name 'old*' -exec sh -c 'echo x >> \"$1\"' _ {} \\;",
    "find frozen -type f -delete",
    "find frozen -type f | while IFS= read -r f; do mv \"$f\" \"${f%.txt}.md\"; done",
    "find . -name '*.txt' -print0 | xargs -0 grep -l one | sort | xargs -I{} perl -pi -e s/one/two/ {}",
    "grep -rl one frozen | xargs sed -i s/one/two/",
    "old=one; grep -rl \"$old\" --exclude-dir=.git . | xargs sed -i \"s/$old/two/\"",
    "git grep -l one | xargs sed -i s/one/two/",
    "sed -i s/one/two/ $(git ls-files '*.txt')",
    "files=$(ls frozen/*.txt); rm $files",
    "for f in frozen/*.txt; do echo x >> \"$f\"; done",
    "for d in src frozen; do (cd $d && rm -f f.txt); done",
    "while read f; do truncate -s 0 $f; done < list",
    "while read f; do cp list \"$f\"; done < <(git ls-files frozen)",
    "xargs rm < list",
    "rm {src,frozen}/f.txt",
    "cd \"$(git rev-parse --show-toplevel)\" && echo x > frozen/f.txt",
];
/// These reach it through a step that cannot be tried beforehand.
const UNCLEAR_EDITS: &[&str] = &[
    "git ls-files | awk '/txt/' | xargs rm",
    "grep -rl \"$(uname | wc -l)\" frozen | xargs rm",
];
/// These get its name, and then pass it over.
const CONDITIONAL_EDITS: &[&str] = &[
    "for f in $(git ls-files); do if grep -q word \"$f\"; then sed -i s/word/word/ \"$f\"; fi; done",
    "for f in */*.txt src/*.rs; do [ $f = frozen/f.txt ] && continue; echo >> $f; done",
    "git ls-files | while read f; do case $f in *.rs) touch \"$f\";; esac; done",
    "find src frozen -type f -exec grep -q word {} \\; -exec sed -i s/word/word/ {} \\;",
];
const EDITS_ELSEWHERE: &[&str] = &[
    "find src -name '*.rs' | xargs sed -i s/one/two/",
    "find . -name '*.rs' -exec sed -i s/two/one/ {} +",
    "find . -name '*.txt' -not -path './frozen/*' -delete",
    "find . -path ./frozen -prune -o -name '*.txt' -print | xargs rm -f",
    "find . -type d -empty -delete",
    "grep -rl word --exclude-dir=.git . | xargs sed -i s/word/word/",
    "old='one word'; grep -rl \"$old\" . | xargs sed -i \"s/$old/one word/\"",
    "git grep -l one | grep -v ^frozen | xargs sed -i s/one/one/",
    "find frozen -type f -exec cat {} + > copy",
    "for f in frozen/*.txt; do cp \"$f\" src/; done",
    "for f in frozen/*.txt; do cat $f > \"$(echo $f | sed s/frozen/src/)\"; done",
    "nothing=; rm -f $nothing copy",
    "cp -r src src2 && find src2 -type f | xargs sed -i s/one/two/",
    "mkdir made; echo one > made/a; grep -rl one made | xargs sed -i s/one/two/",
    "find . | grep -E '(__pycache__|[.]pyc$)' | xargs rm -rf",
];

fn has_run(result: &str) -> bool {
    !result.contains("denied by")
        && !result.contains("blocked by")
        && !result.contains("[exit status")
}

#[test]
fn a_deny_rule_for_writes_holds_for_bulk_edits() {
    let world = repository(&["write(frozen/**)"]);

    assert_each(
        &world,
        &["--yolo"],
        &[BULK_EDITS, UNCLEAR_EDITS].concat(),
        |result| result.starts_with("denied by the rule `write(frozen/**)`"),
    );
    assert_each(&world, &["--yolo"], CONDITIONAL_EDITS, |result| {
        result.contains("out of the list itself")
    });
    world
        .bash("find . -name 'old*' -delete")
        .fails(1, &format!("this would change `{FROZEN}`"));
    assert_each(&world, &["--yolo"], EDITS_ELSEWHERE, has_run);

    assert_eq!(
        [world.read(FROZEN), world.read("frozen/f.txt")],
        ["one\n", "one\n"]
    );
}

#[test]
fn a_lease_holds_for_bulk_edits() {
    let world = repository(&[]);
    world
        .model
        .calls("lease_claim", json!({ "paths": ["frozen"] }))
        .says("ok");
    world.run(&[], "go").ok();

    assert_each(
        &world,
        &["--yolo"],
        &[BULK_EDITS, UNCLEAR_EDITS].concat(),
        |result| result.starts_with("blocked by leases"),
    );
    assert_each(&world, &["--yolo"], EDITS_ELSEWHERE, has_run);
}

#[test]
fn a_protected_file_is_safe_from_bulk_edits() {
    let world = repository(&[]);
    world.configure(
        json!({ "plugins": { "loop-breaker": false, "path-guard": { "protected": ["frozen"] } } }),
    );

    assert_each(&world, &["--yolo"], BULK_EDITS, |result| {
        result.starts_with("blocked by path-guard")
    });
    assert_each(&world, &["--yolo"], CONDITIONAL_EDITS, has_run);
    assert_each(&world, &["--yolo"], EDITS_ELSEWHERE, has_run);
}

#[test]
fn a_deny_rule_for_reads_holds_for_lists_of_files() {
    let world = repository(&["read(conf/prod.json)", "read(/.env)"]);

    let denied = [
        "git ls-files | xargs grep -n canary",
        "git ls-files | xargs cat",
        "git ls-files -z | xargs -0 -I{} sed -n 1p {}",
        "git ls-files | awk '/json/' | xargs cat",
        "git ls-files | while read f; do tr a b < \"$f\"; done",
        "cat $(git ls-files)",
        "cp `git ls-files conf` src",
        "grep -rl canary . | xargs cat",
        "ls -A | xargs head",
        "cat $(ls -A)",
        "cat conf/{prod,dev}.json",
        "cat .env{,.local}",
        "cd \"$(git rev-parse --show-toplevel)\" && cat .env",
        "python3 -m json.tool conf/prod.json",
    ];
    assert_each(&world, &["--yolo"], &denied, |result| {
        result.starts_with("denied by the rule")
    });
    let harmless = [
        "git ls-files src | xargs cat",
        "git ls-files conf | grep -v conf/prod.json | xargs cat",
        "git ls-files conf | xargs grep -l canary",
        "wc -l $(git ls-files conf)",
        "grep -rl word src conf | xargs cat",
        "find conf -type f -not -path conf/prod.json -exec cat {} +",
        "cat {conf/dev.json,list}",
        "python3 -m json.tool conf/dev.json",
    ];
    assert_each(&world, &["--yolo"], &harmless, |result| {
        has_run(result) && !result.contains("canary")
    });
}

#[test]
fn nothing_that_has_an_effect_runs_to_find_the_files_out() {
    use std::os::unix::fs::PermissionsExt;

    let mut world = repository(&[]);
    let ran = world.path("ran").display().to_string();
    for program in ["bin/ls", "bin/mark"] {
        world.write(program, format!("#!/bin/sh\ntouch {ran}\n"));
        std::fs::set_permissions(world.path(program), std::fs::Permissions::from_mode(0o755))
            .unwrap();
    }
    let path = format!(
        "{}:{}",
        world.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    world.env.push(("PATH", path));

    let commands = [
        "rm $(mark)",
        "ls src | xargs rm",
        "bin/ls src | xargs rm",
        "find src -exec mark {} \\; -exec rm {} \\;",
        "find src -fprint ran | xargs rm",
        "action=-delete; find src $action | xargs rm",
        "ls src | sort -o ran | xargs rm",
        "ls src | uniq - ran | xargs rm",
        "ls src | sed 'w ran' | xargs rm",
        "git diff --name-only --output=ran | xargs rm",
        "git grep -l -Omark word | xargs rm",
        "git -c core.fsmonitor=mark ls-files src | xargs rm",
    ];
    assert_each(&world, &[], &commands, |result| {
        result.starts_with(NEEDS_APPROVAL)
    });

    assert!(!world.has("ran") && world.has("src/main.rs"));
}
