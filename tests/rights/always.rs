//! What "always" saves covers the same kind of command, and nothing more destructive.

use super::*;

const TABLE: &str = include_str!("always.txt");

/// One command of the table, with what is expected of its rule.
struct Case {
    command: &'static str,
    rule: String,
    covered: Vec<&'static str>,
    not_covered: Vec<&'static str>,
}

fn cases() -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for line in TABLE.lines() {
        if let Some(command) = line.strip_prefix("+ ") {
            cases.last_mut().unwrap().covered.push(command);
        } else if let Some(command) = line.strip_prefix("- ") {
            cases.last_mut().unwrap().not_covered.push(command);
        } else if let Some((command, pattern)) = line.split_once(" => ") {
            cases.push(Case {
                command,
                rule: format!("bash({pattern})"),
                covered: vec![command],
                not_covered: Vec::new(),
            });
        }
    }
    cases
}

#[test]
fn each_saved_rule_covers_its_kind_of_command_and_no_other() {
    let mut world = World::new();
    world.configure(json!({ "features": { "plugins": false } }));
    world.git("init -q");
    run_no_command(&mut world);

    for case in cases() {
        world.model.runs(case.command).says("ok");
        let quoted = case.rule.replace('\'', r"'\''");
        world
            .run(&[], "go")
            .fails(3, &format!("`--allow '{quoted}'`"));

        let commands = case.covered.iter().chain(&case.not_covered);
        let calls = commands.copied().map(bash).collect();
        let told = results(&world, &["--allow", &case.rule], calls);
        let (covered, others) = told.split_at(case.covered.len());
        assert!(
            covered.iter().all(|result| result == NOT_RUN),
            "{}: {told:?}",
            case.rule
        );
        let ask = |result: &String| result.contains(NEEDS_APPROVAL);
        assert!(others.iter().all(ask), "{}: {told:?}", case.rule);
    }
}

#[test]
fn a_rule_without_an_end_covers_whatever_follows_and_a_deny_rule_has_no_end() {
    let mut world = World::new();
    run_no_command(&mut world);
    world
        .wstack(&["permissions", "allow", "bash(git branch)"])
        .ok();
    world
        .wstack(&["permissions", "deny", "bash(git branch -m $)"])
        .ok();

    let told = results(
        &world,
        &[],
        vec![bash("git branch -d old"), bash("git branch -m a b")],
    );

    assert_eq!(told[0], NOT_RUN);
    assert_has(&told[1], "denied by the rule");
}
