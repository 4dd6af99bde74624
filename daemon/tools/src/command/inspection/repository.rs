//! Whether a look at a repository would start a program that the repository chooses.
//!
//! A `.git` that came with a download can name one in many settings. So the repository's own config
//! may hold only settings that are known to name none.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use wstack_api::git::{Git, GitFolders, LIST_SETTINGS};
use wstack_api::{Context, follow_links, resolved};

use crate::command::denied_reads::is_one_of;

/// Sections that no reading command acts on, or that can name no program and no file.
const HARMLESS_SECTIONS: &str = "add advice alias am apply author branch checkout clean color \
    column commit committer credential feature fetch gc gitflow github grep gui http index init \
    maintenance pack pull push rebase receive rerere status tag transfer url user";
/// Settings of other sections, without the name that some have in their middle.
const HARMLESS_SETTINGS: &str = "core.abbrev core.autocrlf core.bare core.editor core.eol \
    core.filemode core.hookspath core.ignorecase core.logallrefupdates core.longpaths \
    core.precomposeunicode core.quotepath core.repositoryformatversion core.safecrlf \
    core.sparsecheckout core.sparsecheckoutcone core.sshcommand core.symlinks \
    core.untrackedcache core.whitespace core.worktree diff.algorithm diff.renames \
    extensions.objectformat extensions.refstorage extensions.worktreeconfig gpg.format \
    include.path includeif.path lfs.access lfs.locksverify lfs.repositoryformatversion lfs.url \
    log.date log.decorate merge.conflictstyle merge.ff remote.fetch \
    remote.gh-resolved remote.prune remote.push remote.pushdefault remote.pushurl remote.tagopt \
    remote.url submodule.active submodule.branch submodule.url";
/// With one of these, git looks at another repository than the one in its folder.
const REDIRECTING_VARIABLES: &str = "GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE \
    GIT_OBJECT_DIRECTORY GIT_CONFIG";
const MAX_REPOSITORIES: usize = 32;

/// Whether git, started in this folder of the project, reads only the project's repositories and
/// starts none of their programs. A person has vouched for those of a trusted project.
pub async fn is_harmless(folder: &Path, cx: &Context) -> bool {
    let mut redirecting = REDIRECTING_VARIABLES.split(' ');
    if redirecting.any(|name| cx.env().get(name).is_some()) {
        return false;
    }
    // A folder with a `HEAD` may be a bare repository, which a plain edit can make.
    // Git also takes a link that leads nowhere for a `HEAD`.
    let has_head = |top: &Path| top.join("HEAD").is_file() || top.join("HEAD").is_symlink();
    let is_repository = |top: &&Path| top.join(".git").exists() || has_head(top);
    let Some(top) = folder.ancestors().find(is_repository) else {
        return true;
    };
    let root = &cx.workspace().root;
    if !top.starts_with(root) || !top.join(".git").exists() {
        return false;
    }
    if top == root && cx.is_trusted() {
        return true;
    }
    let mut pending = vec![top.to_owned()];
    for _ in 0..MAX_REPOSITORIES {
        let Some(next) = pending.pop() else {
            return true;
        };
        match submodules_if_harmless(&next, next == top, cx).await {
            Some(submodules) => pending.extend(submodules),
            None => return false,
        }
    }
    false
}

/// Returns the checked-out submodules of a repository that itself names no program. `is_first` is
/// false for a submodule.
async fn submodules_if_harmless(top: &Path, is_first: bool, cx: &Context) -> Option<Vec<PathBuf>> {
    // The git that is meant for looking would hide the repository's folder of hooks.
    let git = Git::for_changing(top, cx.env(), false);
    // `git status` runs this hook when it refreshes the index.
    let question = [
        "rev-parse",
        "--show-toplevel",
        "--git-common-dir",
        "--git-path",
        "hooks/post-index-change",
    ];
    let answer = git.text(&question, cx).await.ok()?;
    let paths: Vec<_> = answer
        .lines()
        .map(|line| follow_links(&top.join(line)))
        .collect();
    let [work_tree, git_folder, hook] = &paths[..] else {
        return None;
    };
    // A linked worktree keeps its history elsewhere, but a `.git` in a subfolder must not lead out.
    let root = &cx.workspace().root;
    let leads_out = is_first && top != root && !git_folder.starts_with(root);
    if work_tree != top || leads_out || hook.exists() {
        return None;
    }

    let settings = git.fields(&LIST_SETTINGS, cx).await.ok()?;
    for [scope, key] in settings.as_chunks().0 {
        if !is_one_of("system global command", scope) && !is_harmless_setting(key) {
            return None;
        }
    }

    let names_work_tree = settings.iter().any(|key| key == "core.worktree");
    if !git_folder.starts_with(root) && !names_work_tree && !is_listed_worktree(top) {
        return None;
    }

    let git = Git::for_looking(top, cx.env(), false);
    let entries = git.fields(&["ls-files", "--stage", "-z"], cx).await.ok()?;
    if has_linked_folder(top, &entries) {
        return None;
    }
    let mut submodules = Vec::new();
    for entry in entries.iter().filter(|entry| entry.starts_with("160000 ")) {
        let (_, name) = entry.split_once('\t')?;
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return None;
        }
        let folder = top.join(name);
        if folder.join(".git").exists() {
            submodules.push(folder);
        }
    }
    Some(submodules)
}

/// Whether the repository that a checkout's `.git` leads to lists it. Anyone can write that file.
fn is_listed_worktree(top: &Path) -> bool {
    let private = GitFolders::of(top).private;
    let listed = resolved::read(&private.join("gitdir")).unwrap_or_default();
    let listed = private.join(String::from_utf8_lossy(&listed).trim());
    follow_links(&listed) == top.join(".git")
}

/// Whether a folder with tracked files has become a link, through which `git grep` would read.
fn has_linked_folder(top: &Path, entries: &[String]) -> bool {
    let names = entries.iter().filter_map(|entry| entry.split_once('\t'));
    let folders = names.flat_map(|(_, name)| Path::new(name).ancestors().skip(1));
    let folders = HashSet::<&Path>::from_iter(folders);
    folders.iter().any(|folder| top.join(folder).is_symlink())
}

fn is_harmless_setting(key: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    is_one_of(HARMLESS_SECTIONS, section)
        || is_one_of(HARMLESS_SETTINGS, &format!("{section}.{name}"))
}
