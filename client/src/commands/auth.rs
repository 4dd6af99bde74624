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
        let (name, value, vault) = match self.action.unwrap_or(Action::List) {
            Action::List => {
                return cx.report(&cx.connect().await?.call(ListKeys {}).await?, |keys| {
                    list(keys, cx)
                });
            }
            Action::Set { misplaced, .. } if !misplaced.is_empty() => {
                return Err(Error::invalid(
                    "a key on the command line is in the shell's history and the process list",
                )
                .hint("leave it out and paste it at the prompt, or pipe it in"));
            }
            Action::Set { name, vault, .. } => (name, Some(read_key()?), vault),
            Action::Rm { name } => (name, None, false),
        };
        let is_stored = value.is_some();
        let key = cx
            .connect()
            .await?
            .call(SetKey {
                cwd: cx.cwd()?,
                env: cx.env(),
                name,
                value,
                vault,
            })
            .await?;
        cx.report(&key, |key| {
            let (variable, place) = (&key.variable, place(key));
            output::note(match (is_stored, &key.note) {
                (true, None) => format!("Stored {variable} in the {place}."),
                (true, Some(why)) => format!("Stored {variable} in the {place}, because {why}."),
                (false, None) => format!("Removed {variable} from the {place}."),
                (false, Some(why)) => {
                    format!(
                        "wstack no longer uses {variable}, but {why}; delete it there yourself."
                    )
                }
            });
            if is_stored && is_set(key, cx) {
                output::warning(format!(
                    "{variable} is also set in this terminal, and that one comes first"
                ));
            }
        })
    }
}

fn read_key() -> Result<String> {
    let read = match std::io::stdin().is_terminal() {
        true => rpassword::prompt_password("Key (it is not shown): "),
        false => std::io::read_to_string(std::io::stdin().take(1 << 20)),
    };
    read.map_err(|cause| Error::io("read the key", cause))
}

fn place(key: &KeyInfo) -> &'static str {
    if key.place == KeyPlace::Keyring {
        "system keyring"
    } else {
        "encrypted vault"
    }
}

fn is_set(key: &KeyInfo, cx: &Context) -> bool {
    cx.env()
        .get(&key.variable)
        .is_some_and(|value| !value.is_empty())
}

fn list(keys: &[KeyInfo], cx: &Context) {
    if keys.is_empty() {
        return output::note("No key is stored; `wstack auth set anthropic` stores one.");
    }
    let row = |key: &KeyInfo| {
        let used = if is_set(key, cx) {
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
