//! Fifty tasks land by themselves, while the daemon is killed and a person commits and edits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Crew;
use crate::support::*;

const TASKS: usize = 50;
const KILLS: usize = 15;
const COMMITS: usize = 15;
/// Fails if a conflict marker has landed, or both halves of a pair that is red together.
const CHECK: &str = r#"! grep -q '^[<>=]' list-* || exit 1
for half in left-*; do test ! -e "right-${half#left-}" || exit 1; done
"#;
/// The whole run does much more than other tests, and shares the machine with them.
const WHOLE_PATIENCE: Duration = Duration::from_secs(1200);

#[test]
fn every_task_lands_once_or_fails_and_the_person_loses_nothing() {
    for seed in 0..rounds(25).div_ceil(25) {
        eprintln!("seed {seed}");
        run(fastrand::Rng::with_seed(seed));
    }
}

fn run(mut random: fastrand::Rng) {
    let crew = Crew::new();
    crew.set(json!({ "verify": { "command": "sh check.sh" } }));
    crew.write("check.sh", CHECK);
    for list in 0..3 {
        crew.write(&format!("list-{list}"), "");
    }
    crew.write("draft.txt", "");
    crew.commit("Add the check");
    let kinds = Vec::from_iter((0..TASKS).map(|number| Kind::of(number, &mut random)));
    let tasks = kinds
        .iter()
        .enumerate()
        .map(|(number, kind)| kind.as_task(number));
    let tasks = Vec::from_iter(tasks);
    let params =
        json!({ "cwd": crew.project, "env": crew.variables(), "land": true, "tasks": tasks });
    crew.rpc().call("task/create", params);

    let mut person = Person::default();
    let mut kills = Vec::from_iter((0..KILLS).map(|_| random.usize(..2 * TASKS)));
    kills.sort_by(|a, b| b.cmp(a));
    let began = Instant::now();
    let states = loop {
        let all = crew.wstack(&["status", "--json"]).json();
        let all = all.as_array().unwrap();
        let count = |wanted: &[&str]| {
            all.iter()
                .filter(|info| wanted.contains(&text(&info["state"])))
                .count()
        };
        if count(&["landed", "failed"]) == TASKS {
            break all.clone();
        }
        assert!(began.elapsed() < WHOLE_PATIENCE, "{all:#?}");
        // The kills are spread over the work, and not over time, so a slow machine gets as many.
        let progress = TASKS - count(&["queued"]) + count(&["landed", "failed"]);
        std::thread::sleep(Duration::from_millis(random.u64(..600)));
        if kills.pop_if(|at| *at <= progress).is_some() {
            crew.kill_daemon();
        }
        person.act(&crew, &mut random);
    };

    assert_every_move_passed(&crew);
    person.assert_untouched(&crew);
    let subjects = crew.subjects();
    for (number, kind) in kinds.iter().enumerate() {
        let info = states
            .iter()
            .find(|info| info["name"] == format!("t{number}"))
            .unwrap();
        let landed = usize::from(info["state"] == "landed");
        let subject = format!("Task {number}");
        assert_eq!(
            subjects.iter().filter(|other| **other == subject).count(),
            landed,
            "{info:#}"
        );
        assert_eq!(
            usize::from(crew.has(&format!("own-{number}"))),
            landed,
            "{info:#}"
        );
        if let Kind::Appends(list) = kind {
            let lines = crew.read(&format!("list-{list}"));
            assert_eq!(
                lines.lines().filter(|line| *line == subject).count(),
                landed,
                "{lines}"
            );
        }
        // Only an agent that mends nothing has an excuse.
        assert!(
            landed == 1 || matches!(kind, Kind::Half { mends: false, .. }),
            "{info:#}"
        );
    }
}

/// What a task does, besides adding a file of its own.
enum Kind {
    Nothing,
    /// It conflicts with the others that add to this list.
    Appends(usize),
    /// It passes alone, and fails together with the other half of its pair.
    Half {
        file: String,
        mends: bool,
    },
}

impl Kind {
    fn of(number: usize, random: &mut fastrand::Rng) -> Self {
        let pair = number / 10;
        match number % 10 {
            0 | 1 => Self::Half {
                file: format!("{}-{pair}", ["left", "right"][number % 10]),
                mends: pair != 2,
            },
            _ if random.u8(..4) == 0 => Self::Appends(random.usize(..3)),
            _ => Self::Nothing,
        }
    }

    /// Returns a task whose commands can be run twice, as after an interruption.
    fn as_task(&self, number: usize) -> Value {
        let subject = format!("Task {number}");
        let (work, mend) = match self {
            Self::Nothing => ("true".into(), "true".into()),
            Self::Appends(list) => (
                format!("grep -qx '{subject}' list-{list} || echo '{subject}' >> list-{list}"),
                format!("sed -i '/^[<>=]/d' list-{list}"),
            ),
            Self::Half { file, mends } => {
                // Its own turn must pass, even if the other half has landed before it begins.
                let work = format!("touch {file}; sh check.sh || rm {file}");
                (
                    work,
                    if *mends {
                        format!("rm -f {file}")
                    } else {
                        "true".into()
                    },
                )
            }
        };
        let prompt = format!("{subject}\nrun: touch own-{number}; {work}\nmend: {mend}");
        json!({ "name": format!("t{number}"), "prompt": prompt })
    }
}

/// Works in the main checkout, and remembers what must be there.
#[derive(Default)]
struct Person {
    commits: Vec<String>,
    files: BTreeMap<String, String>,
    steps: usize,
}

impl Person {
    fn act(&mut self, crew: &Crew, random: &mut fastrand::Rng) {
        self.assert_files(crew);
        self.steps += 1;
        let step = self.steps;
        match random.u8(..12) {
            0 if self.commits.len() < COMMITS => {
                let name = format!("mine-{step}");
                self.write(crew, &name, step);
                // Git refuses while a landing has its lock, and the person then tries again.
                let command = format!("git add {name} && git commit -qm 'Mine {step}' {name}");
                eventually("the person has committed", || {
                    let ran = Running::start(&mut crew.program("sh", &["-c", &command])).finish();
                    (ran.status == Some(0)).then_some(())
                });
                self.commits.push(format!("Mine {step}"));
            }
            1 | 2 => self.write(crew, "draft.txt", step),
            3 => self.write(crew, &format!("notes-{step}.local"), step),
            _ => {}
        }
    }

    fn write(&mut self, crew: &Crew, name: &str, step: usize) {
        crew.write(name, step.to_string());
        self.files.insert(name.into(), step.to_string());
    }

    fn assert_files(&self, crew: &Crew) {
        for (name, content) in &self.files {
            assert_eq!(crew.read(name), *content, "{name}");
        }
    }

    fn assert_untouched(&self, crew: &Crew) {
        self.assert_files(crew);
        let mut own = crew.subjects();
        own.retain(|subject| subject.starts_with("Mine"));
        assert_eq!(own, self.commits);
        let in_own_commits = crew.sh("git log --grep ^Mine --format= --name-only");
        assert!(
            in_own_commits.lines().all(|name| name.starts_with("mine-")),
            "{in_own_commits}"
        );
        assert_eq!(crew.sh("git show main:draft.txt"), "");
        assert_eq!(crew.sh("git status --porcelain -- . ':!draft.txt'"), "");
        assert_eq!(
            crew.sh(
                "git stash list; find .git -maxdepth 3 -name '*.lock' -not -path '*/worktrees/*'"
            ),
            ""
        );
        crew.sh("git fsck --no-dangling");
    }
}

/// Runs the check on each commit that the queue has moved the branch to.
fn assert_every_move_passed(crew: &Crew) {
    let log = crew.sh("git reflog show --format='%H %gs' main");
    let moves = log.lines().filter(|line| line.contains("wstack land"));
    let commits = Vec::from_iter(moves.filter_map(|line| line.split(' ').next()));
    assert!(!commits.is_empty(), "{log}");
    for commit in commits {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().display();
        crew.sh(&format!(
            "git archive {commit} | tar -x -C {folder} && cd {folder} && sh check.sh"
        ));
    }
}
