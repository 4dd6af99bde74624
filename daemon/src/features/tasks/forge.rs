//! The remote that a pull request goes to, as git and `gh` reach it.
//!
//! Both programs run outside any sandbox and with the person's variables, since they need that
//! person's sign-in. So neither runs a hook, and neither is taken from where an agent can write.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use tempfile::TempDir;
use wstack_api::git::Git;
use wstack_api::secrets::Scrubber;
use wstack_api::{CancellationToken, Environment, Exit, InstalledPrograms, Process};
use wstack_core::process::{Launch, Processes};
use wstack_protocol::methods::Variables;
use wstack_protocol::text::keep_ends;
use wstack_protocol::{Error, Result};

use super::git::History;
use super::open_task::OpenTask;

/// The status with which `gh` says that nobody is signed in.
const NOT_SIGNED_IN: i32 = 4;
const MAX_COMPLAINT_BYTES: usize = 2000;
/// The variables that would lead `gh` to another repository, or change what it prints.
const MISLEADING_VARIABLES: [&str; 6] = [
    "GH_REPO",
    "GH_FORCE_TTY",
    "CLICOLOR_FORCE",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
];

/// The way to the remotes of one branch.
pub struct Forge {
    /// The remote that has the branch, and gets the pull request.
    pub base: Remote,
    /// The remote that gets the work, which differs for someone who pushes to a fork.
    pub head: Remote,
    git: Git,
    gh: PathBuf,
    /// An empty repository whose only remote is `base`. `gh` runs there, so that it need not choose
    /// among remotes, and reads nothing of the project.
    desk: TempDir,
    search_path: String,
    env: Environment,
    scrubber: Arc<Scrubber>,
    processes: Processes,
    interruption: CancellationToken,
}

/// One of the repository's remotes.
pub struct Remote {
    pub name: String,
    url: String,
}

/// What a pull request says.
pub struct Description {
    pub title: String,
    pub body: String,
}

impl Forge {
    /// Finds `gh` and a branch's remotes, without using the network. May block.
    pub fn find(
        open: &OpenTask,
        branch: &str,
        variables: Variables,
        processes: Processes,
    ) -> Result<Self> {
        let history = &open.history;
        let env = Environment::new(variables).passing(&["*".into()]);
        let installed = InstalledPrograms::apart_from(&history.main, &env);
        let gh = installed.find("gh").ok_or_else(|| {
            Error::not_found("`gh`, which opens pull requests, is not on the PATH")
                .hint("install the GitHub CLI, and run `gh auth login`")
        })?;
        let base = Remote::of_branch(history, branch)?;
        let head = base.for_pushing(history, branch)?;

        let desk = TempDir::with_prefix("wstack-gh-")
            .map_err(|cause| Error::io("make a temporary folder for gh", cause))?;
        let at_desk = history.with(|git| git.in_directory(desk.path()));
        at_desk.text(&["init", "--quiet", "--template="])?;
        at_desk.text(&["remote", "add", "--", "origin", &base.url])?;

        let scrubber = open.session.project.scope.scrubber().clone();
        let secrets = env.secrets().iter();
        scrubber.learn(secrets.map(|(name, value)| (name.as_str(), value.as_str())));
        scrubber.refresh();
        let search_path = installed.search_path();
        let git = Git::for_looking(&history.main, &env, true).with_variable("PATH", &search_path);
        Ok(Self {
            base,
            head,
            git,
            gh,
            desk,
            search_path,
            env,
            scrubber,
            processes,
            interruption: open.interruption.clone(),
        })
    }

    /// Fetches a branch of a remote, and returns its commit if it exists. No ref moves.
    pub async fn fetch(&self, remote: &Remote, branch: &str) -> Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let doing = format!("cannot read {}", remote.name);
        let hint = "check your network and your access with `git fetch`";
        let listing = ["ls-remote", "--", &remote.name, &name];
        let listed = self.git(&listing, &doing, hint).await?;
        let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
        let Some((commit, _)) = refs.find(|(_, other)| *other == name) else {
            return Ok(None);
        };
        let fetching = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-maintenance",
            "--refmap=",
            "--",
            &remote.name,
            &name,
        ];
        self.git(&fetching, &doing, hint).await?;
        Ok(Some(commit.into()))
    }

    /// Points a branch of the head remote at a commit, if that branch is still as `expected`.
    pub async fn push(&self, commit: &str, branch: &str, expected: Option<&str>) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        let lease = format!("--force-with-lease={name}:{}", expected.unwrap_or_default());
        let pushing = [
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--recurse-submodules=no",
            &lease,
            "--",
            &self.head.name,
            &format!("{commit}:{name}"),
        ];
        let doing = format!("{} has refused the push", self.head.name);
        let hint = "deal with that, and run `wstack land --pr` again";
        self.git(&pushing, &doing, hint).await.map(drop)
    }

    /// Returns the address of the open pull request from one branch into another, if there is one.
    pub async fn find_request(&self, head: &str, base: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Listed {
            url: String,
        }

        let listing = [
            "pr", "list", "--head", head, "--base", base, "--state", "open", "--json", "url",
        ];
        let printed = self.gh(&listing, "").await?;
        // If one is missed, `gh pr create` refuses to make a second, and names the first.
        let mut listed: Vec<Listed> = serde_json::from_str(&printed).unwrap_or_default();
        Ok(listed.pop().map(|request| request.url))
    }

    /// Opens a pull request, and returns its address.
    pub async fn open_request(
        &self,
        head: &str,
        base: &str,
        words: &Description,
    ) -> Result<String> {
        let mut head = head.to_owned();
        if self.head.name != self.base.name
            && let Some(owner) = self.head.owner()
        {
            head = format!("{owner}:{head}");
        }
        let title = self.scrubber.scrub(words.title.clone());
        let creating = [
            "pr",
            "create",
            "--base",
            base,
            "--head",
            &head,
            "--title",
            &title,
            "--body-file",
            "-",
        ];
        let printed = self.gh(&creating, &words.body).await?;
        let address = printed.lines().rfind(|line| line.starts_with("http"));
        address.map(|address| address.trim().into()).ok_or_else(|| {
            Error::failed("`gh pr create` has printed no address")
                .hint("`gh pr list` shows whether the pull request is there")
        })
    }

    /// Adds a comment to a pull request.
    pub async fn comment(&self, address: &str, body: &str) -> Result<()> {
        let commenting = ["pr", "comment", address, "--body-file", "-"];
        self.gh(&commenting, body).await.map(drop)
    }

    async fn git(&self, arguments: &[&str], doing: &str, hint: &str) -> Result<String> {
        let ran = self.run(self.git.process(arguments)).await?;
        ran.map_err(|failure| Error::failed(format!("{doing}: {}", failure.complaint)).hint(hint))
    }

    async fn gh(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut process = Process::new(&self.gh, arguments.iter().copied());
        process.stdin = Some(self.scrubber.scrub(input.into()).into_bytes());
        process.unset = MISLEADING_VARIABLES.map(String::from).into();
        process.env = vec![
            ("PATH".into(), self.search_path.clone()),
            ("GH_PROMPT_DISABLED".into(), "1".into()),
            ("GH_NO_UPDATE_NOTIFIER".into(), "1".into()),
        ];
        self.run(process).await?.map_err(|failure| {
            if failure.exit == Exit::Code(NOT_SIGNED_IN) {
                return Error::denied("`gh` is not signed in")
                    .hint("run `gh auth login`, and then `wstack land --pr` again");
            }
            let command = arguments[..2].join(" ");
            Error::failed(format!("`gh {command}` failed: {}", failure.complaint))
                .hint("deal with that, and run `wstack land --pr` again")
        })
    }

    /// Runs a program, and returns what it prints if it succeeds.
    async fn run(&self, process: Process) -> Result<Result<String, Failure>> {
        let launch = Launch::new(self.desk.path(), &self.env, &self.interruption);
        let finished = self.processes.launch(process, &launch).await?;
        if finished.exit == Exit::Code(0) {
            return Ok(Ok(finished.stdout.text()));
        }
        let mut complaint = self.scrubber.scrub(finished.stderr.text().trim().into());
        if complaint.is_empty() {
            complaint = format!("it {}", finished.exit);
        }
        Ok(Err(Failure {
            exit: finished.exit,
            complaint: keep_ends(complaint, MAX_COMPLAINT_BYTES),
        }))
    }
}

/// How a program has failed.
struct Failure {
    exit: Exit,
    complaint: String,
}

impl Remote {
    /// Returns the remote that `gh repo set-default` has chosen, or else the one that the branch
    /// tracks, or else `origin`, or else the only one.
    fn of_branch(history: &History, branch: &str) -> Result<Self> {
        let names = history.text(&["remote"])?;
        let names = Vec::from_iter(names.lines());
        let is_default =
            |name: &&str| setting(history, &format!("remote.{name}.gh-resolved")) == Some("base");
        let candidates = [
            names.iter().copied().find(is_default),
            setting(history, &format!("branch.{branch}.remote")),
            Some("origin"),
            names.first().copied().filter(|_| names.len() == 1),
        ];
        let mut candidates = candidates.into_iter().flatten();
        match candidates.find(|name| names.contains(name)) {
            Some(name) => Self::named(name, history),
            None if names.is_empty() => Err(Error::not_found("the repository has no remote")
                .hint("add one with `git remote add origin URL`, or land without `--pr`")),
            None => {
                let message = format!("{branch} tracks none of the repository's remotes");
                let hint = format!("choose one with `git push --set-upstream REMOTE {branch}`");
                Err(Error::invalid(message).hint(hint))
            }
        }
    }

    /// Returns the remote that `git push` would use for the branch, or else this one again.
    fn for_pushing(&self, history: &History, branch: &str) -> Result<Self> {
        let name = setting(history, &format!("branch.{branch}.pushremote"))
            .or_else(|| setting(history, "remote.pushdefault"))
            .or_else(|| setting(history, &format!("branch.{branch}.remote")));
        let is_remote = |name: &&str| setting(history, &format!("remote.{name}.url")).is_some();
        Self::named(name.filter(is_remote).unwrap_or(&self.name), history)
    }

    fn named(name: &str, history: &History) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            url: history.text(&["remote", "get-url", "--", name])?,
        })
    }

    /// Returns its address without the name and password that an HTTP address may hold.
    pub fn public_url(&self) -> String {
        match url::Url::parse(&self.url) {
            Ok(mut url) if url.scheme().starts_with("http") => {
                _ = url.set_password(None);
                _ = url.set_username("");
                url.into()
            }
            _ => self.url.clone(),
        }
    }

    /// Returns the account that the repository belongs to, which its address names last but one.
    fn owner(&self) -> Option<&str> {
        self.url.trim_end_matches('/').rsplit(['/', ':']).nth(1)
    }
}

/// Returns the program that `git push` would run first in this checkout, if there is one. May
/// block.
pub fn pre_push_hook(history: &History) -> Result<Option<PathBuf>> {
    // Every other git here has hooks switched off, and would say that there is none.
    let git = Git::for_changing(&history.main, &history.env, false).with_variable(
        "PATH",
        &InstalledPrograms::apart_from(&history.main, &history.env).search_path(),
    );
    let asking = ["rev-parse", "--git-path", "hooks/pre-push"];
    let hook = history.main.join(history.with(|_| git).text(&asking)?);
    Ok(is_program(&hook).then_some(hook))
}

fn is_program(path: &Path) -> bool {
    let Ok(found) = path.metadata() else {
        return false;
    };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&found) & 0o111 == 0 {
        return false;
    }
    found.is_file()
}

/// Returns the last value of one of git's settings.
fn setting<'a>(history: &'a History, key: &str) -> Option<&'a str> {
    let found = history.settings.iter().rfind(|setting| setting.key == key);
    found.map(|setting| setting.value.as_str())
}
