//! A repository on `main`, and a scripted model that does what each task's prompt says.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use crate::support::*;

/// A world whose model obeys these lines of a prompt:
///
/// - `run: COMMAND` runs that command, and `outside: COMMAND` asks to run it outside the sandbox.
/// - `say: TEXT` is its answer afterwards.
/// - `mend: COMMAND`, in the first prompt, is what it runs whenever the queue sends it back.
pub struct Crew(World);

impl Crew {
    pub fn new() -> Self {
        let world = World::new();
        let crew = Self(world);
        crew.set(json!({}));
        crew.git("init --quiet --initial-branch=main");
        crew.git("config user.name Person");
        crew.git("config user.email person@example.invalid");
        crew.write("shared.txt", "one\ntwo\nthree\n");
        crew.write(".gitignore", "*.local\n");
        crew.commit("Begin");
        crew.model.answers_with(obey);
        crew
    }

    /// Configures the daemon. The key is in config, so that it outlasts a daemon that is killed.
    pub fn set(&self, mut config: Value) {
        config["providers"] = json!({ "anthropic": { "apiKey": "scripted-key-0123456789" } });
        self.configure(config);
    }

    /// Runs a shell command as the person, and returns what it prints.
    #[track_caller]
    pub fn sh(&self, command: &str) -> String {
        let ran = Running::start(&mut self.program("sh", &["-c", command])).finish();
        ran.ok().trim_end().into()
    }

    /// Commits all of the person's changes.
    #[track_caller]
    pub fn commit(&self, subject: &str) {
        self.sh(&format!(
            "git add --all && git commit --quiet -m '{subject}'"
        ));
    }

    /// Returns the subjects of the commits on `main`, oldest first.
    pub fn subjects(&self) -> Vec<String> {
        let log = self.sh("git log --reverse --format=%s main");
        log.lines().map(String::from).collect()
    }

    #[track_caller]
    pub fn hand_out(&self, name: &str, prompt: &str, flags: &[&str]) {
        self.wstack(&[&["task", name, prompt], flags].concat()).ok();
    }

    /// Hands out a task, and returns its description once it has settled.
    #[track_caller]
    pub fn finish(&self, name: &str, prompt: &str, flags: &[&str]) -> Value {
        self.hand_out(name, prompt, flags);
        self.settled(name)
    }

    /// Waits until a task will get no further by itself, and returns its description.
    #[track_caller]
    pub fn settled(&self, name: &str) -> Value {
        self.ask("task/wait", name)
    }

    /// Returns a task's description.
    #[track_caller]
    pub fn info(&self, name: &str) -> Value {
        self.ask("task/list", name)
    }

    /// Waits until a field of a task's description has this value, and returns the description.
    #[track_caller]
    pub fn until(&self, name: &str, field: &str, value: &str) -> Value {
        eventually(&format!("the {field} of {name} is {value}"), || {
            Some(self.info(name)).filter(|info| info[field] == value)
        })
    }

    pub fn worktree_of(&self, name: &str) -> PathBuf {
        text(&self.info(name)["worktree"]).into()
    }

    /// Returns what the queue has told agents, oldest first.
    pub fn returns(&self) -> Vec<String> {
        let mut told = Vec::<String>::new();
        for request in self.model.requests() {
            let last = request.messages().last().unwrap();
            if !last.to_string().contains("tool_result") {
                told.extend(request.prompts().pop().map(String::from));
            }
        }
        told.retain(|prompt| prompt.contains("merge queue"));
        told
    }

    /// Checks that no worktree, branch or change is left over.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.sh("git status --porcelain"), "");
        assert_eq!(self.sh("git worktree list | wc -l").trim(), "1");
        assert_eq!(self.sh("git branch --list 'wstack/*'"), "");
    }

    #[track_caller]
    fn ask(&self, method: &str, name: &str) -> Value {
        let params = json!({ "cwd": self.project, "names": [name] });
        self.rpc().call(method, params)[0].clone()
    }
}

impl Deref for Crew {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl DerefMut for Crew {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.0
    }
}

/// Returns the model's next reply.
fn obey(request: &Request) -> Reply {
    let line_in = |prompt: &str, label: &str| {
        let found = prompt.lines().find_map(|line| line.strip_prefix(label));
        found.map(String::from)
    };
    let is_order = |prompt: &&str| {
        let labels = ["run: ", "outside: ", "say: ", "[From wstack's merge queue"];
        labels.iter().any(|label| line_in(prompt, label).is_some())
    };
    let prompts = request.prompts();
    let order = prompts.iter().copied().rfind(is_order).unwrap_or_default();
    let answer = Reply::text(&line_in(order, "say: ").unwrap_or("Done.".into()));

    let messages = request.messages();
    let quoted = json!(order).to_string();
    let given_at = messages
        .iter()
        .rposition(|message| message.to_string().contains(&quoted));
    let has_begun = given_at.is_none_or(|place| place + 1 < messages.len());
    let last = messages.last().unwrap().to_string();
    let was_interrupted = last.contains("tool_result") && last.contains("interrupted");
    if has_begun && !was_interrupted {
        return answer;
    }
    if let Some(command) = line_in(order, "outside: ") {
        return Reply::call(
            "bash",
            json!({ "command": command, "outside_sandbox": true }),
        );
    }
    let command = if order.contains("merge queue") {
        prompts
            .iter()
            .rev()
            .find_map(|prompt| line_in(prompt, "mend: "))
    } else {
        line_in(order, "run: ")
    };
    command.map_or(answer, |command| {
        Reply::call("bash", json!({ "command": command }))
    })
}
