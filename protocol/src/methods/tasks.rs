//! Handing out tasks, reviewing them and landing them.

use std::path::PathBuf;

use super::{TurnOptions, Variables};
use crate::TaskInfo;

table! {
    methods {
        "task/create": CreateTasks => Vec<TaskInfo>,
        "task/list": ListTasks => Vec<TaskInfo>,
        "task/wait": WaitForTasks => Vec<TaskInfo>,
        "task/diff": DiffTask => TaskDiff,
        "task/tell": TellTask => Told,
        "task/land": LandTasks => Vec<TaskInfo>,
        "task/drop": DropTask => TaskDropped,
    }
    subscriptions {}
}

wire_structs! {
    /// Queues tasks, all of them or none, and answers once they are on disk. `options.cwd` names
    /// the project. Options that name no approvals mean `auto`.
    pub struct CreateTasks {
        pub tasks: Vec<NewTask>,
        /// The branch that they start from and land on, instead of the one that is checked out.
        pub onto: Option<String>,
        /// Land each one once it is ready.
        #[serde(default)]
        pub land: bool,
        /// Land each one as a single commit.
        #[serde(default)]
        pub squash: bool,
        #[serde(flatten)]
        pub options: TurnOptions,
    }

    pub struct NewTask {
        pub name: String,
        pub prompt: String,
        /// The tasks whose work it starts from. They may be in the same request.
        #[serde(default)]
        pub after: Vec<String>,
        /// The id of an item of the project's backlog, which is closed when the task lands.
        pub backlog_item: Option<String>,
    }

    /// Lists a project's tasks, and the other sessions that are running or need a person. Those
    /// that need a person come first.
    pub struct ListTasks {
        pub cwd: PathBuf,
        /// Only these, in this order. Each is a name, an id or the start of an id.
        #[serde(default)]
        pub names: Vec<String>,
        /// Those of every project, with those that landed more than a day ago.
        #[serde(default)]
        pub all: bool,
    }

    /// Answers once none of these tasks or sessions will get further by itself. It goes on waiting
    /// while one needs an approval or is paused.
    pub struct WaitForTasks {
        pub cwd: PathBuf,
        pub names: Vec<String>,
    }

    /// Returns all that a session has changed in its worktree, committed or not.
    pub struct DiffTask {
        pub cwd: PathBuf,
        pub name: String,
        /// Leave the patch out.
        #[serde(default)]
        pub stat: bool,
    }

    pub struct TaskDiff {
        pub files: Vec<FileChange>,
        /// As `git diff` prints it, without colour.
        pub patch: String,
        /// The patch's exact bytes, if they are not UTF-8.
        pub patch_base64: Option<String>,
    }

    pub struct FileChange {
        pub path: String,
        /// Both counts are 0 for a binary file.
        pub added: u64,
        pub removed: u64,
        pub binary: bool,
    }

    /// Steers a running session, or gives it another turn on the terms of its last one.
    pub struct TellTask {
        pub cwd: PathBuf,
        pub name: String,
        pub text: String,
        /// Only its secrets are used, and only if a restart has lost the session's own.
        #[serde(default)]
        pub env: Variables,
    }

    pub struct Told {
        /// Whether the text joined a running turn.
        pub steered: bool,
        pub task: TaskInfo,
    }

    /// Puts work in the queue for its branch, in this order, and answers at once. `task/wait` gives
    /// the result.
    pub struct LandTasks {
        pub cwd: PathBuf,
        #[serde(default)]
        pub names: Vec<String>,
        /// Every task of the project that is ready, oldest first.
        #[serde(default)]
        pub ready: bool,
        /// Land each one as a single commit.
        #[serde(default)]
        pub squash: bool,
        /// Push each one as a branch and open a pull request with `gh`, and move no local branch.
        #[serde(default)]
        pub pr: bool,
        /// The branch to land on, instead of the one that the work came from.
        pub onto: Option<String>,
        /// A check that they must pass besides their own, and that they keep.
        pub verify: Option<String>,
        /// As in `task/tell`.
        #[serde(default)]
        pub env: Variables,
    }

    /// Ends a task and removes its worktree.
    pub struct DropTask {
        pub cwd: PathBuf,
        pub name: String,
    }

    pub struct TaskDropped {
        pub name: String,
        /// The git ref that keeps its work, committed or not, if it had any.
        pub kept_in: Option<String>,
        /// The folder that its ignored files were moved to, if it had any.
        pub leftovers: Option<PathBuf>,
    }
}
