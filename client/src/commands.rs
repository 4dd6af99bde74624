//! The command line, with a file for each command.
//!
//! clap shows the doc comment of a type that derives `Args` or `Subcommand` in `--help`, so those
//! types are described in their modules' comments instead.

mod acp;
mod answer;
mod attach;
mod auth;
mod cancel;
mod chat;
mod config;
mod context;
mod cost;
mod cron;
mod daemon;
mod diff;
mod doctor;
mod drop_task;
mod examples;
mod forward;
mod gc;
mod guidance;
mod jobs;
mod land;
mod lease;
mod mail;
mod manual;
mod mcp;
mod models;
mod news;
mod permissions;
mod plugins;
mod prompt;
mod proxy;
mod resume;
mod run;
mod sessions;
mod starter;
mod status;
mod task;
mod tell;
mod tool;
mod top;
mod trust;
mod turn_flags;
pub mod undo;
mod wait;
mod watch;
mod which_session;
mod worktree;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::error::ContextKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use wstack_protocol::methods::Scope;
use wstack_protocol::{Error, Home, Result};

use self::context::Context;
use crate::output;
use crate::terminal::Terminal;

/// A coding agent whose work outlives your terminal.
#[derive(Parser)]
#[command(name = "wstack", version)]
pub struct Cli {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    chat: chat::ChatFlags,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Action {
    /// Talk to an agent in this project; plain `wstack` does the same
    Chat(chat::Chat),
    /// Run one turn, and print the answer
    Run(run::Run),
    /// Queue work for an agent in a new worktree, with --auto, and return
    Task(task::Task),
    /// Show what needs you, what failed, what is ready and what runs
    Status(status::Status),
    /// Show all that a task has changed, committed or not
    Diff(diff::Diff),
    /// Steer a running task, or give it another turn on the terms of its last one
    Tell(tell::Tell),
    /// Put tasks' work on the branch that it came from, if it passes its check there
    Land(land::Land),
    /// End a task and remove its worktree; a git ref keeps its work
    Drop(TaskArgument),
    /// Watch every session of every project, and answer or stop them
    Top,
    /// Replay a session, then follow it until it is idle
    Attach(SessionArgument),
    /// Wait until sessions or tasks have ended, and exit as `run` would
    Wait(wait::Wait),
    /// Stop a session's running and queued turns
    Cancel(SessionArgument),
    /// Give this terminal's keys to the turns and tasks that lost theirs in a crash or a reboot
    Resume(resume::Resume),
    /// Take back the file changes of a session's last turn
    Undo(undo::Revert),
    /// Put back what a session's last undo took
    Redo(undo::Revert),
    /// Bring a port of a session's sandbox to this machine, until stopped
    Forward(forward::Forward),
    /// Allow the call that a session is waiting on
    Approve(answer::Approve),
    /// Refuse the call that a session is waiting on
    Deny(answer::Deny),
    /// List, show, export and remove sessions
    Sessions(sessions::Sessions),
    /// Send and read the mail of this project's agents
    Mail(mail::Mail),
    /// Reserve files for one agent
    Lease(lease::Lease),
    /// List and remove the git worktrees that sessions were given
    Worktree(worktree::Worktree),
    /// Run turns on a schedule
    Cron(cron::Cron),
    /// Run turns when files change
    Watch(watch::Watch),
    /// Show and trim what has piled up
    Gc(gc::Gc),
    /// List tools, or call one without a model
    #[command(subcommand)]
    Tool(tool::Tool),
    /// List plugins, switch them on and off, and check their health
    Plugins(plugins::Plugins),
    /// List and change this project's allow and deny rules
    Permissions(permissions::Permissions),
    /// Let this repository's config take effect
    Trust(trust::Trust),
    /// Store API keys in the system keyring, or else in an encrypted vault
    Auth(auth::Auth),
    /// List models with their context sizes and prices
    Models(models::Models),
    /// List or remove what agents remember
    Memory(guidance::Memory),
    /// List the modes that `run --mode` takes
    Modes,
    /// List the slash commands and skills that a prompt can be
    Commands,
    /// Show what has been spent, by day, project and model
    Cost(cost::Cost),
    /// Show, change and check the config
    Config(config::Config),
    /// Serve an editor through the Agent Client Protocol, on standard input and output
    Acp(acp::Acp),
    /// Let another program's agent join the team, through the Model Context Protocol
    #[command(subcommand)]
    Mcp(mcp::Mcp),
    /// Put the daemon's JSON-RPC on standard input and output
    Proxy,
    /// Start, stop and inspect the daemon
    #[command(subcommand)]
    Daemon(daemon::Daemon),
    /// Check the daemon, the config, the keys and the programs that plugins need
    Doctor,
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Print or install the man pages
    Man(manual::Man),
}

#[derive(Args)]
struct SessionArgument {
    /// A session's id, the start of it, or its name
    id: String,
}

#[derive(Args)]
struct TaskArgument {
    /// A task's or a session's name, its id or the start of that
    name: String,
}

#[derive(Args)]
struct ScopeFlag {
    /// For this project only
    #[arg(long)]
    project: bool,
}

impl ScopeFlag {
    fn scope(&self) -> Scope {
        if self.project {
            Scope::Project
        } else {
            Scope::User
        }
    }
}

fn definition() -> clap::Command {
    examples::added_to(Cli::command())
}

impl Cli {
    /// Parses the process's arguments. It exits after showing help or a mistake.
    pub fn read() -> Self {
        let mut arguments: Vec<_> = std::env::args_os().collect();
        let matches = match definition().try_get_matches_from(&arguments) {
            Ok(matches) => matches,
            Err(error) if is_about_a_prompt(&error) => {
                arguments.insert(1, "chat".into());
                definition().get_matches_from(arguments)
            }
            Err(error) => error.exit(),
        };
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    /// Runs the command, and returns its exit status.
    pub async fn run(self) -> Result<ExitCode> {
        let cx = &Context::new(Home::locate()?, self.json);
        let status = self.dispatch(cx).await?;
        // An older daemon has no alerts, and an agent's process is given none.
        _ = news::mention_alerts(cx).await;
        Ok(status)
    }

    async fn dispatch(self, cx: &Context) -> Result<ExitCode> {
        let done = |()| ExitCode::SUCCESS;
        if self.action.is_some() && self.chat != chat::ChatFlags::default() {
            return Err(Error::invalid("options go after the command")
                .hint("such as `wstack run --model …`"));
        }
        let action = self
            .action
            .unwrap_or_else(|| Action::Chat(self.chat.into()));
        match action {
            Action::Chat(command) => command.run(cx).await.map(done),
            Action::Run(command) => command.run(cx).await,
            Action::Task(command) => command.run(cx).await.map(done),
            Action::Status(command) => command.run(cx).await.map(done),
            Action::Diff(command) => command.run(cx).await.map(done),
            Action::Tell(command) => command.run(cx).await.map(done),
            Action::Land(command) => command.run(cx).await,
            Action::Drop(task) => drop_task::run(task.name, cx).await.map(done),
            Action::Top => top::run(cx).await.map(done),
            Action::Attach(session) => attach::attach(&session.id, cx).await,
            Action::Wait(command) => command.run(cx).await,
            Action::Cancel(session) => cancel::run(&session.id, cx).await.map(done),
            Action::Resume(command) => command.run(cx).await,
            Action::Undo(command) => command.run(cx, undo::Direction::Undo).await.map(done),
            Action::Redo(command) => command.run(cx, undo::Direction::Redo).await.map(done),
            Action::Forward(command) => command.run(cx).await.map(done),
            Action::Approve(command) => command.run(cx).await.map(done),
            Action::Deny(command) => command.run(cx).await.map(done),
            Action::Sessions(command) => command.run(cx).await.map(done),
            Action::Mail(command) => command.run(cx).await.map(done),
            Action::Lease(command) => command.run(cx).await.map(done),
            Action::Worktree(command) => command.run(cx).await.map(done),
            Action::Cron(command) => command.run(cx).await,
            Action::Watch(command) => command.run(cx).await,
            Action::Gc(command) => command.run(cx).await,
            Action::Tool(command) => command.run(cx).await,
            Action::Plugins(command) => command.run(cx).await,
            Action::Permissions(command) => command.run(cx).await.map(done),
            Action::Trust(command) => command.run(cx).await.map(done),
            Action::Auth(command) => command.run(cx).await.map(done),
            Action::Models(command) => command.run(cx).await.map(done),
            Action::Memory(command) => command.run(cx).await.map(done),
            Action::Modes => guidance::modes(cx).await.map(done),
            Action::Commands => guidance::commands(cx).await.map(done),
            Action::Cost(command) => command.run(cx).await.map(done),
            Action::Config(command) => command.run(cx).await.map(done),
            Action::Acp(command) => command.run(cx).await.map(done),
            Action::Mcp(command) => command.run(cx).await.map(done),
            Action::Proxy => proxy::run(cx).await,
            Action::Daemon(command) => command.run(cx).await,
            Action::Doctor => doctor::run(cx).await,
            Action::Completions(command) => {
                command.run();
                Ok(ExitCode::SUCCESS)
            }
            Action::Man(command) => command.run().map(done),
        }
    }
}

/// Returns whether an unknown command has several words, which makes it a prompt and no typo.
fn is_about_a_prompt(error: &clap::Error) -> bool {
    let command = error.get(ContextKind::InvalidSubcommand);
    command.is_some_and(|command| command.to_string().contains(' '))
}

/// Returns the exit status 1 if something has failed, and otherwise 0.
fn failure_if(has_failed: bool) -> ExitCode {
    if has_failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}

/// Tells someone who has typed a bridge's command what it is for, since it prints nothing else.
fn mention_bridge(whose: &str, page: &str) {
    if std::io::stdin().is_terminal() {
        output::note(format!(
            "This is for {whose} to start, and waits for JSON-RPC; see {page}. Ctrl-D ends it."
        ));
    }
}

/// Asks the person, for a command that takes `--yes`. It fails if there is no terminal.
async fn confirm(question: &str) -> Result<bool> {
    let Some(mut terminal) = Terminal::open() else {
        return Err(Error::limit("nobody is here to confirm").hint("pass `--yes`"));
    };
    Ok(terminal.confirm(question).await)
}
