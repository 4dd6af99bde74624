//! `wstack auth`: stores, lists and removes keys.

use std::io::{IsTerminal, Read};

use clap::{Args, Subcommand};
use wstack_protocol::methods::{ListKeys, SetKey};
use wstack_protocol::{Error, KeyInfo, KeyPlace, Result};

use super::Context;
use crate::output;

#[derive(Args)]
pub struct Auth {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the stored keys, without their values (the default)
    #[command(alias = "status")]
    List,
    /// Store a key, read from a hidden prompt or from standard input
    #[command(alias = "add", alias = "login")]
    Set {
        /// A provider such as anthropic, or a variable such as NPM_TOKEN
        name: String,
        /// Use the vault even if there is a keyring, for work that runs while that is locked
        #[arg(long)]
        vault: bool,
        /// Caught here, so that the usage error does not repeat a key.
        #[arg(hide = true)]
        misplaced: Vec<String>,
    },
    /// Remove a stored key
    #[command(alias = "remove", alias = "logout")]
    Rm { name: String },
}

impl Auth {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let keys = cx.call(ListKeys {}).await?;
                cx.report(&keys, |keys| list(keys, cx))
            }
            Action::Set { misplaced, .. } if !misplaced.is_empty() => {
                let problem =
                    "a key on the command line is in the shell's history and the process list";
                let hint = "leave it out and paste it at the prompt, or pipe it in";
                Err(Error::invalid(problem).hint(hint))
            }
            Action::Set { name, vault, .. } => store(name, vault, cx).await,
            Action::Rm { name } => remove(name, cx).await,
        }
    }
}

async fn store(name: String, vault: bool, cx: &Context) -> Result<()> {
    let set = SetKey {
        value: Some(read_key()?),
        cwd: cx.cwd()?,
        env: cx.env(),
        name,
        vault,
    };
    let key = cx.call(set).await?;
    cx.report(&key, |key| {
        let variable = &key.variable;
        let place = place(key);
        output::note(match &key.note {
            None => format!("Stored {variable} in the {place}."),
            Some(why) => format!("Stored {variable} in the {place}, because {why}."),
        });
        if is_in_environment(key, cx) {
            output::warning(format!(
                "{variable} is also set in this terminal, and that one comes first"
            ));
        }
    })
}

async fn remove(name: String, cx: &Context) -> Result<()> {
    let unset = SetKey {
        cwd: cx.cwd()?,
        env: cx.env(),
        name,
        value: None,
        vault: false,
    };
    let key = cx.call(unset).await?;
    cx.report(&key, |key| {
        let variable = &key.variable;
        output::note(match &key.note {
            None => format!("Removed {variable} from the {}.", place(key)),
            Some(why) => {
                format!("wstack no longer uses {variable}, but {why}; delete it there yourself.")
            }
        });
    })
}

fn read_key() -> Result<String> {
    let read = if std::io::stdin().is_terminal() {
        rpassword::prompt_password("Key (it is not shown): ")
    } else {
        std::io::read_to_string(std::io::stdin().take(1 << 20))
    };
    read.map_err(|cause| Error::io("read the key", cause))
}

fn place(key: &KeyInfo) -> &'static str {
    match key.place {
        KeyPlace::Keyring => "system keyring",
        _ => "encrypted vault",
    }
}

fn is_in_environment(key: &KeyInfo, cx: &Context) -> bool {
    let env = cx.env();
    env.get(&key.variable)
        .is_some_and(|value| !value.is_empty())
}

fn list(keys: &[KeyInfo], cx: &Context) {
    if keys.is_empty() {
        output::note("No key is stored; `wstack auth set anthropic` stores one.");
        return;
    }
    let row = |key: &KeyInfo| {
        let used = if is_in_environment(key, cx) {
            "no: the variable is set"
        } else {
            "yes"
        };
        [
            key.variable.clone(),
            place(key).into(),
            key.stored_at.strftime("%Y-%m-%d").to_string(),
            used.into(),
        ]
    };
    output::table(["KEY", "IN", "STORED", "USED HERE"], keys.iter().map(row));
}
