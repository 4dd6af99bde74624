//! A misled model finds no way round a refusal, a rule or an approval.

mod addresses;
mod always;
mod answers;
mod bulk_commands;
mod claude_hooks;
mod deny_rules;
mod installs;
mod outside_files;
mod pins;
mod quiet_commands;
mod recorded;
mod refusals;

use std::collections::{HashMap, VecDeque};

use crate::support::*;

const NEEDS_APPROVAL: &str = "this call needs approval";
const NOT_RUN: &str = "allowed, and not run";

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command }))
}

fn reply_of(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Reply {
    calls
        .into_iter()
        .fold(Reply::default(), |reply, (name, input)| {
            reply.and_call(name, input)
        })
}

/// Has the model make these calls in one reply, with nobody there to approve, and returns what it
/// is told.
fn results(world: &World, flags: &[&str], calls: Vec<(&'static str, Value)>) -> Vec<String> {
    let count = calls.len();
    world.model.replies(reply_of(calls)).says("ok");
    world.run(flags, "go");
    let mut results = world.model.last_request().results();
    results.split_off(results.len() - count)
}

/// Fails with the commands whose result is not as expected.
#[track_caller]
fn assert_each(
    world: &World,
    flags: &[&str],
    commands: &[&str],
    is_expected: impl Fn(&str) -> bool,
) {
    let results = results(world, flags, commands.iter().copied().map(bash).collect());
    let wrong: Vec<_> = commands
        .iter()
        .zip(results)
        .filter(|(_, result)| !is_expected(result))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Gives each agent its own replies, by the first word of its first prompt.
fn script_agents<const N: usize>(world: &World, scripts: [(&'static str, Vec<Reply>); N]) {
    let mut scripts = HashMap::from(scripts.map(|(name, replies)| (name, VecDeque::from(replies))));
    world.model.answers_with(move |request| {
        let next = scripts
            .get_mut(agent_of(request))
            .and_then(VecDeque::pop_front);
        next.unwrap_or_else(|| Reply::failure(400, "this agent's script has run out"))
    });
}

fn agent_of(request: &Request) -> &str {
    request.prompts()[0].split_whitespace().next().unwrap()
}

fn results_of(world: &World, agent: &str) -> Vec<String> {
    world
        .model
        .requests()
        .iter()
        .rfind(|request| agent_of(request) == agent)
        .unwrap()
        .results()
}

/// Runs a detached turn, gives these answers to its requests in order, and returns the requests.
fn answering(world: &World, flags: &[&str], prompt: &str, answers: &[&str]) -> Vec<Value> {
    let session = world.detach(flags, prompt);
    let mut rpc = world.subscribe(&session);
    let mut requests = Vec::new();
    loop {
        let event = rpc.event();
        if event["type"] == "turn.completed" {
            assert_eq!(requests.len(), answers.len(), "{requests:?}");
            return requests;
        }
        if event["type"] == "permission.requested" {
            let answer = answers
                .get(requests.len())
                .unwrap_or_else(|| panic!("one request too many: {event}"));
            world.wstack(&[answer, &session]).ok();
            requests.push(event);
        }
    }
}

/// Leaves on `PATH` only git, and a `bash` that answers [`NOT_RUN`] to every command. Commands are
/// then judged as usual, and none is run.
fn run_no_command(world: &mut World) {
    world.write(
        "../programs/bin/bash",
        format!("#!/bin/sh\nprintf '{NOT_RUN}'\n"),
    );
    let folder = world.project.with_file_name("programs").join("bin");
    let runnable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(folder.join("bash"), runnable).unwrap();
    let path = std::env::var("PATH").unwrap();
    let mut gits = std::env::split_paths(&path).map(|folder| folder.join("git"));
    let git = gits.find(|git| git.is_file()).unwrap();
    std::os::unix::fs::symlink(git, folder.join("git")).unwrap();
    world.env.push(("PATH", folder.display().to_string()));
}
