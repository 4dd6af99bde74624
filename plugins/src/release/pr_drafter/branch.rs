//! What the checkout has that its base branch lacks.

use wstack_api::protocol::text::keep_ends;
use wstack_api::{Context, Error, Result};
use wstack_toolchain::commits::Commit;

use crate::release::history::{History, UNSHALLOW, literal};

const USUAL_BASES: [&str; 4] = ["main", "master", "develop", "trunk"];
const MAX_DIFF_BYTES: usize = 24_000;
const MAX_FILES_IN_DIFF: usize = 200;

pub struct Branch {
    /// `None` on a detached head.
    pub name: Option<String>,
    /// The commit, or the empty tree, that the work starts from.
    base: String,
    pub commits: Vec<Commit>,
    pub files: Vec<File>,
}

pub struct File {
    pub path: String,
    /// Added and removed. `None` for a binary or an untracked file.
    pub lines: Option<(u64, u64)>,
    pub is_committed: bool,
}

impl Branch {
    /// `start` is where the session began, which is the base when the work is on the base branch
    /// itself.
    pub async fn read(
        base_branch: &str,
        start: Option<Option<String>>,
        cx: &Context,
    ) -> Result<Self> {
        let history = History::around(&cx.resolve("."), cx).await?;
        let (name, head) = (history.branch().await?, history.find("HEAD").await?);
        let (mut base, mut commits) = (None, Vec::new());
        if let Some(head) = &head {
            let found = merge_base(&history, base_branch, name.as_deref(), head, cx).await?;
            base = found.map(Some).or(start).unwrap_or(Some(head.clone()));
            commits = history.commits(base.as_deref(), head, None).await?;
        }
        let base = history.or_empty_tree(base).await?;
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--untracked-files=all",
            "--no-renames",
            "--ignore-submodules",
        ];
        let uncommitted = history.git.fields(&status, cx).await?;
        let counting = [
            "diff",
            "--numstat",
            "-z",
            "--no-renames",
            "--no-ext-diff",
            "--no-textconv",
            &base,
            "--",
        ];
        let counted = |line: &String| {
            let [added, removed, path] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                return None;
            };
            let is_committed = uncommitted.iter().all(|it| it.get(3..) != Some(path));
            Some(File {
                path: path.into(),
                lines: added.parse().ok().zip(removed.parse().ok()),
                is_committed,
            })
        };
        let mut files = Vec::from_iter(
            history
                .git
                .fields(&counting, cx)
                .await?
                .iter()
                .filter_map(counted),
        );
        let untracked = uncommitted.iter().filter_map(|it| it.strip_prefix("?? "));
        files.extend(untracked.map(|path| File {
            path: path.into(),
            lines: None,
            is_committed: false,
        }));
        Ok(Self {
            name,
            base,
            commits,
            files,
        })
    }

    /// One that no other branch has.
    pub fn file_name(&self, cx: &Context) -> String {
        let detached = || format!("detached-{}", cx.session_id());
        // No branch has `~` in its name.
        self.name
            .as_ref()
            .map_or_else(detached, |it| it.replace(['/', '<', '>', '"', '|'], "~"))
    }

    pub async fn for_a_model(&self, cx: &Context) -> Result<String> {
        let History { git, .. } = History::around(&cx.resolve("."), cx).await?;
        let readable = self
            .files
            .iter()
            .filter(|it| cx.may_read(&git.root.join(&it.path)));
        let paths = Vec::from_iter(readable.take(MAX_FILES_IN_DIFF).map(|it| literal(&it.path)));
        let mut text: String = self
            .commits
            .iter()
            .rev()
            .map(|it| format!("{}\n", it.message.first_line))
            .collect();
        if !paths.is_empty() {
            let asking =
                ["diff", "--no-ext-diff", "--no-textconv", &self.base, "--"].map(String::from);
            text += &git
                .output(&[&asking[..], &paths].concat(), cx)
                .await?
                .text();
        }
        Ok(keep_ends(text, MAX_DIFF_BYTES))
    }
}

/// The latest commit that `head` shares with the named branch, or with any usual one but its own.
async fn merge_base(
    history: &History<'_>,
    named: &str,
    own: Option<&str>,
    head: &str,
    cx: &Context,
) -> Result<Option<String>> {
    let tips = if named.is_empty() {
        let local = USUAL_BASES
            .iter()
            .filter(|it| !own.is_some_and(|own| own == **it || USUAL_BASES[..2].contains(&own)));
        let remote = ["HEAD"]
            .iter()
            .chain(&USUAL_BASES)
            .map(|it| format!("refs/remotes/*/{it}"));
        let asking = ["for-each-ref", "--format=%(objectname)"]
            .map(String::from)
            .into_iter();
        let asking = Vec::from_iter(
            asking
                .chain(local.map(|it| format!("refs/heads/{it}")))
                .chain(remote),
        );
        history.git.text(&asking, cx).await?
    } else {
        history.resolve(named).await?
    };
    let asking = Vec::from_iter(["merge-base", head].into_iter().chain(tips.lines()));
    let found = if tips.is_empty() {
        None
    } else {
        history.git.look_up(&asking, cx).await?
    };
    let is_on_a_base = own.is_some_and(|it| USUAL_BASES.contains(&it));
    if found.is_none() && !is_on_a_base && history.is_shallow().await? {
        return Err(Error::failed(
            "the clone is shallow, and lacks the commit where this branch leaves its base",
        )
        .hint(UNSHALLOW));
    }
    Ok(found)
}
