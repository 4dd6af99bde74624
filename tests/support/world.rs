use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Model, Ran, Rpc, Running, Signal, Wire, eventually, is_alive, signal, text};

/// A scratch home, project and model. Nothing in it can reach the machine's own.
pub struct World {
    pub model: Model,
    pub wire: Wire,
    pub home: PathBuf,
    pub project: PathBuf,
    pub program: PathBuf,
    pub env: Vec<(&'static str, String)>,
    _scratch: TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::on(Wire::Anthropic)
    }

    pub fn on(wire: Wire) -> Self {
        super::process::let_children_hear_signals();
        let (scratch, model) = (TempDir::with_prefix("wstack").unwrap(), Model::start());
        let root = scratch.path().canonicalize().unwrap();
        let [home, project, user] = ["home", "project", "user"].map(|name| root.join(name));
        [&home, &project, &user]
            .iter()
            .for_each(|directory| fs::create_dir(directory).unwrap());
        let env = vec![
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", user.display().to_string()),
            ("WRONGSTACK_LOCAL_SERVERS", "none".into()),
            ("WRONGSTACK_MODELS_URL", "none".into()),
            ("HF_ENDPOINT", model.url.clone()),
            ("ANTHROPIC_BASE_URL", model.url.clone()),
            ("ANTHROPIC_API_KEY", "scripted-key-0123456789".into()),
            ("OPENAI_BASE_URL", format!("{}/v1", model.url)),
            ("GOOGLE_GEMINI_BASE_URL", model.url.clone()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        Self {
            model,
            wire,
            home,
            project,
            program: std::env::var_os("WSTACK_TEST_PROGRAM")
                .unwrap_or(env!("CARGO_BIN_EXE_wstack").into())
                .into(),
            env,
            _scratch: scratch,
        }
    }

    /// False, and the test is left out, if one of these is not installed.
    pub fn use_programs(&mut self, programs: &[&str]) -> bool {
        // Rustup's proxies do not work with a scratch home, so the toolchain's own programs come
        // first.
        let cargo = Path::new(env!("CARGO")).parent().unwrap().display();
        let path = format!("{cargo}:{}", std::env::var("PATH").unwrap());
        self.env.retain(|(name, _)| *name != "PATH");
        self.env.push(("PATH", path.clone()));
        super::are_installed(programs, &path)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.project.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn configure(&self, config: impl ToString) {
        fs::write(self.home.join("config.json"), config.to_string()).unwrap();
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.project)
            .stdin(Stdio::null())
            .env_clear();
        command
            .envs(self.env.iter().cloned())
            .env("WRONGSTACK_HOME", &self.home);
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(&self.program, arguments)
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn wstack(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).finish()
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) {
        let identity = [
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.invalid",
        ];
        Running::start(self.program("git", &identity).args(arguments.split(' ')))
            .finish()
            .ok();
    }

    /// `wstack run` on this world's wire.
    pub fn turn(&self, flags: &[&str], prompt: &str) -> Command {
        self.command(&[&["run", "--model", self.wire.model(), prompt], flags].concat())
    }

    pub fn start(&self, flags: &[&str], prompt: &str) -> Running {
        Running::start(&mut self.turn(flags, prompt))
    }

    #[track_caller]
    pub fn run(&self, flags: &[&str], prompt: &str) -> Ran {
        self.start(flags, prompt).finish()
    }

    /// Returns the session's id.
    #[track_caller]
    pub fn detach(&self, flags: &[&str], prompt: &str) -> String {
        self.run(&[flags, &["--detach"]].concat(), prompt)
            .ok()
            .trim()
            .into()
    }

    #[track_caller]
    pub fn tool(&self, name: &str, input: Value) -> Ran {
        self.wstack(&["tool", "call", name, "--input", &input.to_string()])
    }

    #[track_caller]
    pub fn bash(&self, command: &str) -> Ran {
        self.tool("bash", json!({ "command": command }))
    }

    /// Writes a script plugin beside the project, and returns its folder. `manifest` needs no name.
    pub fn write_plugin(&self, name: &str, mut manifest: Value, source: &str) -> String {
        manifest["name"] = name.into();
        self.write(&format!("../{name}/plugin.json"), manifest.to_string());
        self.write(&format!("../{name}/index.ts"), source);
        format!("../{name}")
    }

    #[track_caller]
    pub fn add_plugin(&self, name: &str, manifest: Value, source: &str) -> Ran {
        self.wstack(&[
            "plugins",
            "add",
            "--yes",
            "--link",
            &self.write_plugin(name, manifest, source),
        ])
        .exits(0)
    }

    #[track_caller]
    pub fn health_of(&self, plugin: &str) -> Value {
        let all: Vec<Value> =
            serde_json::from_str(&self.wstack(&["plugins", "health", "--json"]).stdout).unwrap();
        all.into_iter().find(|it| it["name"] == plugin).unwrap()
    }

    /// The processes of the daemon whose command line holds this text.
    #[cfg(target_os = "linux")]
    pub fn children(&self, command: &str) -> Vec<u32> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.daemon_pid()))
            .unwrap()
            .flatten();
        let listed: String = threads
            .filter_map(|it| fs::read_to_string(it.path().join("children")).ok())
            .collect();
        let runs = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains(command))
        };
        listed
            .split_whitespace()
            .map(|pid| pid.parse().unwrap())
            .filter(runs)
            .collect()
    }

    /// The daemon's tasks, descriptors and children.
    #[cfg(target_os = "linux")]
    pub fn held(&self, observer: &mut Rpc) -> [usize; 3] {
        let status = observer.call("daemon/status", json!({}));
        let descriptors = fs::read_dir(format!("/proc/{}/fd", status["pid"]))
            .unwrap()
            .count();
        [
            status["tasks"].as_u64().unwrap() as usize,
            descriptors,
            self.children("").len(),
        ]
    }

    /// Runs the daemon in the foreground under another program, and waits until it listens.
    pub fn daemon_under(&self, program: &str, arguments: &[&str]) -> Running {
        let daemon = Running::start(
            self.program(program, arguments)
                .arg(self.program.with_file_name("wstackd")),
        );
        eventually("the daemon listens", || {
            (self.wstack(&["daemon", "status"]).status == Some(0)).then_some(())
        });
        daemon
    }

    pub fn variables(&self) -> Value {
        self.env.iter().cloned().collect()
    }

    pub fn sessions(&self) -> Vec<Value> {
        serde_json::from_value(
            self.wstack(&["sessions", "list", "--json", "--limit", "0"])
                .json(),
        )
        .unwrap()
    }

    pub fn latest_session(&self) -> String {
        text(&self.sessions()[0]["id"]).into()
    }

    pub fn events(&self, session: &str) -> Vec<Value> {
        self.wstack(&["sessions", "export", session])
            .exits(0)
            .events()
    }

    pub fn journal(&self, session: &str) -> PathBuf {
        let journals = files_under(&self.home.join("projects"));
        journals
            .into_iter()
            .find(|file| file.ends_with(format!("{session}/journal.jsonl")))
            .unwrap()
    }

    /// Every byte that wstack has stored.
    pub fn stored(&self) -> String {
        let contents = files_under(&self.home)
            .into_iter()
            .filter_map(|file| fs::read(file).ok());
        contents
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .collect()
    }

    /// Starts the daemon if need be.
    pub fn daemon(&self) -> Value {
        self.wstack(&["daemon", "start", "--json"]).json()
    }

    pub fn daemon_pid(&self) -> u32 {
        self.daemon()["pid"].as_u64().unwrap() as u32
    }

    pub fn kill_daemon(&self) {
        let pid = self.daemon_pid();
        signal(pid, Signal::KILL);
        eventually("the daemon is dead", || (!is_alive(pid)).then_some(()));
    }

    pub fn rpc(&self) -> Rpc {
        let mut rpc = Rpc::connect(text(&self.daemon()["socket"]));
        rpc.call("initialize", Rpc::hello());
        rpc
    }

    pub fn create_session(&self, rpc: &mut Rpc) -> Value {
        rpc.call(
            "session/create",
            json!({ "cwd": self.project, "env": self.variables(), "model": self.wire.model(), "yolo": true }),
        )["sessionId"]
            .take()
    }

    pub fn subscribe(&self, session: &str) -> Rpc {
        let mut rpc = self.rpc();
        rpc.call("session/subscribe", json!({ "sessionId": session }));
        rpc
    }

    /// Waits until a command has written its process id to this file.
    pub fn pid_in(&self, name: &str) -> u32 {
        eventually("the command has started", || {
            fs::read_to_string(self.path(name))
                .ok()?
                .strip_suffix('\n')?
                .parse()
                .ok()
        })
    }

    pub fn let_command_finish(&self) {
        self.write("go", "");
    }
}

impl Drop for World {
    fn drop(&mut self) {
        _ = self.command(&["daemon", "stop"]).output();
    }
}

pub fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}
