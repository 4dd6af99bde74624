//! Runs git so that a `.git` that came with a download gets no program of its own run by a look at it.

use std::path::PathBuf;

use wstack_api::protocol::text::headline;
use wstack_api::{Captured, Context, Error, Exit, Finished, Process, ProjectPath, Result};

pub struct Repository {
    pub root: PathBuf,
    /// Where commands start, and what their paths are from.
    directory: PathBuf,
    /// What goes before the subcommand.
    options: Vec<String>,
    env: Vec<(String, String)>,
}

impl Repository {
    pub fn around(path: &ProjectPath, cx: &Context) -> Result<Self> {
        let is_within_reach = |it: &&std::path::Path| cx.resolve(it).is_in_project() || cx.may_read(it);
        let mut folders = path.absolute().ancestors().take_while(is_within_reach);
        let root = folders.find(|it| it.join(".git").exists()).ok_or_else(|| {
            Error::not_found(format!("`{path}` is not in a git repository")).hint("`git init` makes one")
        })?;
        let mut options = ["-c", "color.ui=never", "-c", "core.quotePath=false"].map(String::from).to_vec();
        if !cx.is_trusted() {
            options.extend(["-c", "core.fsmonitor="].map(String::from));
        }
        let directory = path.absolute().ancestors().find(|it| it.is_dir()).unwrap_or(root).into();
        Ok(Self { root: root.into(), directory, options, env: Vec::new() })
    }

    #[must_use]
    pub fn at_root(self) -> Self {
        Self { directory: self.root.clone(), ..self }
    }

    pub fn note_on_submodules(&self) -> Option<String> {
        let note = "uncommitted work inside submodules is not shown; `diff` takes one as `path`";
        self.root.join(".gitmodules").exists().then(|| note.into())
    }

    /// For commands that only read. The user's own filters, such as that of Git LFS, still run.
    pub async fn for_looking(mut self, cx: &Context) -> Result<Self> {
        self.options
            .extend(["-c", "core.hooksPath=/dev/null", "-c", "log.showSignature=false"].map(String::from));
        let env = [
            ("GIT_WORK_TREE", &*self.root.to_string_lossy()),
            // Or it would take the index's lock from under another agent's commit.
            ("GIT_OPTIONAL_LOCKS", "0"),
        ];
        self.env.extend(env.map(|(name, value)| (name.into(), value.into())));
        if cx.is_trusted() {
            return Ok(self);
        }
        // A partial clone would fetch what it lacks, with the transport that its config names.
        let env = [("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none"), ("WSTACK_BLANK", "")];
        self.env.extend(env.map(|(name, value)| (name.into(), value.into())));
        let keys = self.fields(&["config", "--list", "--show-scope", "--name-only", "-z"], cx).await?;
        for [scope, key] in keys.as_chunks().0 {
            if key.starts_with("filter.") && !["system", "global"].contains(&scope.as_str()) {
                if key.contains('\u{fffd}') {
                    return Err(Error::failed("a git filter has a name that is not UTF-8"));
                }
                // Unlike `-c`, this takes a key with `=` in it.
                self.options.push(format!("--config-env={key}=WSTACK_BLANK"));
            }
        }
        Ok(self)
    }

    pub fn process(&self, arguments: &[impl AsRef<str>]) -> Process {
        let all: Vec<_> =
            self.options.iter().map(String::as_str).chain(arguments.iter().map(AsRef::as_ref)).collect();
        let mut process = Process::new("git", all);
        (process.cwd, process.env) = (Some(self.directory.clone()), self.env.clone());
        process
    }

    /// What a command prints if it succeeds.
    pub async fn output(&self, arguments: &[impl AsRef<str>], cx: &Context) -> Result<Captured> {
        let finished = cx.run(self.process(arguments)).await?;
        if finished.exit == Exit::Code(0) { Ok(finished.stdout) } else { Err(failure(&finished)) }
    }

    /// All that a command prints, without its last line break.
    pub async fn text(&self, arguments: &[impl AsRef<str>], cx: &Context) -> Result<String> {
        whole(&self.output(arguments, cx).await?)
    }

    /// Likewise for a question that git answers with status 1 if there is no such thing.
    pub async fn look_up(&self, arguments: &[impl AsRef<str>], cx: &Context) -> Result<Option<String>> {
        let finished = cx.run(self.process(arguments)).await?;
        match finished.exit {
            Exit::Code(0) => whole(&finished.stdout).map(Some),
            Exit::Code(1) => Ok(None),
            _ => Err(failure(&finished)),
        }
    }

    /// The output of a command with `-z`.
    pub async fn fields(&self, arguments: &[impl AsRef<str>], cx: &Context) -> Result<Vec<String>> {
        Ok(self.text(arguments, cx).await?.split_terminator('\0').map(Into::into).collect())
    }
}

fn whole(printed: &Captured) -> Result<String> {
    let too_much = || Error::limit("git prints more than 8 MiB").hint("ask about fewer files or commits");
    let text = String::from_utf8_lossy(&printed.whole().ok_or_else(too_much)?).into_owned();
    Ok(text.strip_suffix('\n').unwrap_or(&text).into())
}

fn failure(finished: &Finished) -> Error {
    let (complaint, ending) = (finished.stderr.text(), format!("it {}", finished.exit));
    Error::failed(format!("git failed: {}", headline(complaint.lines().next().unwrap_or(&ending), 500)))
}
