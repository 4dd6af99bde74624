//! Random turns, edits, kills, undos and redos, after which every content must still be within
//! reach.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex};

use wstack_core::api::protocol::digest;

use super::*;

const STEPS: usize = 14;
/// Few enough names that steps collide. Those that end in `.db` or lie in `data` are ignored.
const FILES: [&str; 9] = [
    "a",
    "b",
    "c.db",
    "docs/a",
    "docs/deep/b",
    "manual/a",
    "data/a",
    "big",
    "docs",
];
const FOLDERS: [&str; 4] = ["docs", "manual", "data", "docs/deep"];
const PAUSE: &str = "echo $$ > ../pid; until [ -e ../go ]; do sleep 0.02; done";

/// Each file's digest, or a link's target.
type Tree = BTreeMap<String, String>;

struct Trial {
    world: World,
    random: fastrand::Rng,
    replies: Arc<Mutex<VecDeque<Reply>>>,
    session: String,
    /// The contents that existed before a turn, an undo or a redo, and that the person has not
    /// destroyed since.
    owed: BTreeSet<String>,
    /// What has been done, for the message of a failure.
    log: Vec<String>,
}

#[test]
fn no_content_is_ever_out_of_reach() {
    for seed in 0..rounds(6) {
        let mut trial = Trial::new(seed);
        for _ in 0..STEPS {
            match trial.random.u8(..12) {
                10.. => trial.turn_with_an_edit_between_commands(),
                0..4 => trial.undisturbed_turn(),
                4..6 => trial.disturbed_turn(),
                6 => trial.edit(),
                _ => trial.revert(),
            }
        }
        let reached = trial.drain();
        let lost: Vec<_> = trial.owed.difference(&reached).collect();
        assert!(
            lost.is_empty(),
            "seed {seed} lost {lost:?}:\n{}",
            trial.log.join("\n")
        );
    }
}

impl Trial {
    fn new(seed: u64) -> Self {
        let world = World::new();
        let mut random = fastrand::Rng::with_seed(seed);
        world.write(".gitignore", "*.db\ndata/\n");
        for name in &FILES[..7] {
            world.write(name, format!("first {name}\n"));
        }
        if random.u8(..4) > 0 {
            world.git("init -q -b work");
            commit(&world);
            world.write("b", "uncommitted\n");
        }
        world.write(
            "big",
            "0123456789abcdef".repeat(if seed.is_multiple_of(6) {
                17 << 16
            } else {
                1 << 10
            }),
        );
        let replies: Arc<Mutex<VecDeque<Reply>>> = Arc::default();
        let queue = replies.clone();
        world.model.answers_with(move |_| {
            queue
                .lock()
                .unwrap()
                .pop_front()
                .unwrap_or_else(|| Reply::text("done"))
        });
        world.run(&[], "hello").ok();
        let session = world.latest_session();
        Self {
            world,
            random,
            replies,
            session,
            owed: BTreeSet::new(),
            log: vec![format!("seed {seed}")],
        }
    }

    /// Runs a turn that nobody disturbs. Sometimes it is undone and redone, which must be exact.
    fn undisturbed_turn(&mut self) {
        let before = self.owe();
        for _ in 0..self.random.usize(1..4) {
            self.script_call();
        }
        self.world
            .run(&["--yolo", "--session", &self.session], "work")
            .ok();
        let after = self.owe();
        if unignored(&before) == unignored(&after) || self.random.bool() {
            return;
        }
        for (command, expected) in [("undo", before), ("redo", after)] {
            let ran = self.wstack(&[command]);
            // A file that came out of an ignored place, or went into one, may rightly have been
            // left.
            if ran.status != Some(0) {
                return;
            }
            assert_eq!(
                unignored(&self.owe()),
                unignored(&expected),
                "{}",
                self.log.join("\n")
            );
        }
    }

    /// Runs a turn in whose command the person edits a file, or the daemon is killed, or both.
    fn disturbed_turn(&mut self) {
        self.owe();
        for name in ["../pid", "../go"] {
            _ = fs::remove_file(self.world.path(name));
        }
        self.script_call();
        let script = format!("{}\n{PAUSE}", self.command());
        self.script_command(&script, true);
        self.script_call();
        self.world
            .detach(&["--yolo", "--session", &self.session], "work");
        self.world.pid_in("../pid");
        if self.random.bool() {
            self.edit();
        }
        if self.random.bool() {
            self.log.push("kill".into());
            self.world.kill_daemon();
            self.world.wstack(&["cancel", &self.session]).ok();
            self.replies.lock().unwrap().clear();
        } else {
            self.world.write("../go", "");
            self.world.wstack(&["wait", &self.session]).ok();
        }
    }

    /// Runs a turn in which the person saves a file while the model thinks. That content must stay
    /// within reach too.
    fn turn_with_an_edit_between_commands(&mut self) {
        self.owe();
        let first = self.command();
        self.script_command(&first, true);
        let second = self.command();
        let gate = Gate::default();
        let held = Reply::call("bash", json!({ "command": opaque(&self.world, &second) }));
        self.replies
            .lock()
            .unwrap()
            .push_back(held.held_at("message_stop", &gate));
        let requests = self.world.model.requests().len();
        let running = self
            .world
            .start(&["--yolo", "--session", &self.session], "work");
        self.world.model.wait_for_requests(requests + 2);

        wait_for_the_clock(&self.world);
        let before = self.tree();
        self.edit();
        let saved = self
            .tree()
            .into_values()
            .filter(|content| !before.values().any(|old| old == content));
        self.owed.extend(saved);
        self.log
            .push(format!("the model runs, in a script, {second}"));
        gate.open();
        running.finish().ok();
    }

    /// The person overwrites a file. What it held is their own loss.
    fn edit(&mut self) {
        let name = self.file();
        let path = self.world.path(name);
        if let Ok(bytes) = fs::read(&path) {
            self.owed.remove(&digest(&bytes));
        }
        let text = self.text();
        _ = fs::write(path, &text);
        self.log.push(format!("the person writes {text} to {name}"));
    }

    fn revert(&mut self) {
        self.owe();
        let mut arguments = vec![if self.random.u8(..3) == 0 {
            "redo"
        } else {
            "undo"
        }];
        match self.random.u8(..6) {
            0 => arguments.push(self.file()),
            1 => arguments.push(self.folder()),
            _ => {}
        }
        arguments.extend(
            self.random
                .choice([None, None, Some("--force"), Some("--keep-conflicts")])
                .unwrap(),
        );
        self.wstack(&arguments);
    }

    /// Returns every content that is there, or that undo and redo can bring back.
    fn drain(&mut self) -> BTreeSet<String> {
        // A daemon that was killed last sees the files as they were left.
        self.world.daemon();
        let mut reached = BTreeSet::new();
        for command in ["redo", "undo"] {
            for round in 0.. {
                assert!(
                    round < 200,
                    "`{command}` never runs out:\n{}",
                    self.log.join("\n")
                );
                reached.extend(self.tree().into_values());
                // With nothing in the way, each step restores all that it can.
                for path in entries(&self.world.project) {
                    _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
                }
                if self
                    .wstack(&[command, ".", "--force"])
                    .stderr
                    .contains("left to")
                {
                    break;
                }
            }
        }
        reached
    }

    fn script_call(&mut self) {
        if self.random.u8(..4) > 0 {
            let script = self.command();
            let is_hidden = self.random.bool();
            return self.script_command(&script, is_hidden);
        }
        let path = self.file();
        let content = self.text();
        self.log
            .push(format!("the model writes {content} to {path}"));
        let write = Reply::call("write", json!({ "path": path, "content": content }));
        self.replies
            .lock()
            .unwrap()
            .extend([Reply::call("read", json!({ "path": path })), write]);
    }

    fn script_command(&mut self, script: &str, is_hidden: bool) {
        self.log.push(format!(
            "the model runs{} {script}",
            if is_hidden { ", in a script," } else { "" }
        ));
        let command = if is_hidden {
            opaque(&self.world, script)
        } else {
            script.into()
        };
        self.replies
            .lock()
            .unwrap()
            .push_back(Reply::call("bash", json!({ "command": command })));
    }

    fn command(&mut self) -> String {
        let [file, other_file] = [self.file(), self.file()];
        let [folder, other_folder] = [self.folder(), self.folder()];
        match self.random.u8(..13) {
            0 | 1 => format!("mkdir -p {folder}; echo {} > {file}", self.text()),
            2 => format!("echo {} >> {file}", self.text()),
            3 => format!("rm {file}"),
            4 => format!("rm -rf {folder}"),
            5 => format!("mv {file} {other_file}"),
            6 => format!("mv {folder} {other_folder}"),
            7 => "rm -rf manual; mv docs manual && ln -s manual docs".into(),
            8 => format!("ln -sf {other_file} {file}"),
            9 => format!("ln -f {other_file} {file}"),
            10 => format!("gzip -1f {file}"),
            11 => "git clean -qfdx".into(),
            _ => "git reset -q --hard".into(),
        }
    }

    fn wstack(&mut self, arguments: &[&str]) -> Ran {
        let ran = self
            .world
            .wstack(&[&[arguments[0], &self.session, "--yes"], &arguments[1..]].concat());
        self.log.push(format!(
            "{}\n{}{}",
            arguments.join(" "),
            ran.stdout,
            ran.stderr
        ));
        assert!(matches!(ran.status, Some(0 | 1)), "{}", self.log.join("\n"));
        ran
    }

    /// Notes that the present contents must stay within reach, and returns them.
    fn owe(&mut self) -> Tree {
        let tree = self.tree();
        self.owed.extend(
            tree.values()
                .filter(|content| !content.starts_with("->"))
                .cloned(),
        );
        self.log.push(format!("files: {tree:?}"));
        tree
    }

    fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        let mut paths = entries(&self.world.project);
        while let Some(path) = paths.pop() {
            let name = path
                .strip_prefix(&self.world.project)
                .unwrap()
                .display()
                .to_string();
            if let Ok(target) = path.read_link() {
                tree.insert(name, format!("->{}", target.display()));
            } else if path.is_dir() {
                paths.extend(entries(&path));
            } else {
                tree.insert(name, digest(&fs::read(&path).unwrap()));
            }
        }
        tree
    }

    fn file(&mut self) -> &'static str {
        self.random.choice(FILES).unwrap()
    }

    fn folder(&mut self) -> &'static str {
        self.random.choice(FOLDERS).unwrap()
    }

    fn text(&mut self) -> String {
        format!("text-{}", self.random.u32(..))
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| !path.ends_with(".git") && !path.ends_with(".gitignore"))
        .collect()
}

fn unignored(tree: &Tree) -> Tree {
    let mut tree = tree.clone();
    tree.retain(|name, _| !name.contains(".db") && !name.contains("data"));
    tree
}
