//! Making, adding and removing script plugins.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use wstack_protocol::methods::{AddPlugin, ExaminePlugin, RemovePlugin};
use wstack_protocol::{Error, PLUGIN_NAME_RULE, Result, ScriptPermissions, is_plugin_name};

use crate::commands::{Context, ScopeFlag, confirm};
use crate::output;

#[derive(Args)]
pub struct New {
    /// The folder to make; its last part is the plugin's name
    name: PathBuf,
}

#[derive(Args)]
pub struct Add {
    /// The folder with its plugin.json
    folder: PathBuf,
    /// Do not copy the code, but read it from the folder at each reload
    #[arg(long)]
    link: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Remove {
    name: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl New {
    pub(super) fn run(self, cx: &Context) -> Result<()> {
        let (folder, shown) = (cx.cwd()?.join(&self.name), self.name.display());
        let name = folder
            .file_name()
            .and_then(|it| it.to_str())
            .filter(|it| is_plugin_name(it));
        let name =
            name.ok_or_else(|| Error::invalid(PLUGIN_NAME_RULE).hint("such as `audit-log`"))?;
        if folder
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some())
        {
            return Err(Error::invalid(format!("`{shown}` exists and is not empty"))
                .hint("choose another name"));
        }
        let manifest = json!({
            "name": name,
            "version": "0.1.0",
            "description": "Greets people",
            "main": "index.ts",
            "maxExecutionTimeMs": 5000,
            "permissions": { "read": [], "write": [], "network": [], "env": [] },
        });
        let files = [
            ("plugin.json", format!("{manifest:#}\n")),
            (
                "index.ts",
                include_str!("template/index.ts").replace("PLUGIN", &name.replace('-', "_")),
            ),
            (
                "tsconfig.json",
                include_str!("template/tsconfig.json").into(),
            ),
            ("wstack.d.ts", include_str!("template/wstack.d.ts").into()),
        ];
        let write = |()| {
            files
                .iter()
                .try_for_each(|(name, text)| fs::write(folder.join(name), text))
        };
        fs::create_dir_all(&folder)
            .and_then(write)
            .map_err(|cause| Error::io(format!("write `{shown}`"), cause))?;
        cx.report(&json!({ "name": name, "folder": folder }), |_| {
            output::note(format!(
                "Made {shown}. Try it with `wstack plugins add --link {shown}`;\n\
                 after an edit, `wstack plugins reload {name}`."
            ));
        })
    }
}

impl Add {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let (connection, cwd) = (cx.connect().await?, cx.cwd()?);
        let plugin = connection
            .call(ExaminePlugin {
                cwd: cwd.clone(),
                folder: self.folder,
            })
            .await?;
        let (name, title) = (
            plugin.name.clone(),
            format!("{} {}", plugin.name, one_line(&plugin.version)),
        );
        output::note(format!(
            "{} may:\n{}",
            title.trim(),
            describe(&plugin.permissions)
        ));
        if !self.yes && !confirm(&format!("Add {name}?")).await? {
            return Err(Error::failed("the plugin was not added"));
        }
        let (env, link, scope) = (Some(cx.env()), self.link, self.scope.scope());
        let change = connection
            .call(AddPlugin {
                cwd,
                env,
                plugin,
                link,
                scope,
            })
            .await?;
        let how = match link {
            true => format!("Linked {name}"),
            false => format!(
                "Copied {name} to {}",
                cx.home
                    .path()
                    .join(Path::new("plugins"))
                    .join(&name)
                    .display()
            ),
        };
        cx.report_change(&change, &format!("{how}, and enabled it"))
    }
}

impl Remove {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let Self { name, yes } = self;
        if !yes && !confirm(&format!("Delete the installed copy of {name}?")).await? {
            return Err(Error::failed("the plugin was not removed"));
        }
        let removed = cx
            .connect()
            .await?
            .call(RemovePlugin {
                cwd: cx.cwd()?,
                name: name.clone(),
            })
            .await?;
        removed.warnings.iter().for_each(output::warning);
        cx.report(&removed, |_| output::note(format!("Removed {name}.")))
    }
}

pub fn describe(permissions: &ScriptPermissions) -> String {
    let list = |items: &[String]| {
        if items.is_empty() {
            "nothing".into()
        } else {
            one_line(&items.join(", "))
        }
    };
    let everywhere =
        "every point: it can see the conversation, and change or block prompts and calls";
    let rows = [
        ("read", list(&permissions.read)),
        ("write", list(&permissions.write)),
        ("connect to", list(&permissions.network)),
        ("get variables", list(&permissions.env)),
        (
            "use mail",
            if permissions.mail { "yes" } else { "no" }.into(),
        ),
        (
            "hook",
            permissions.hooks.as_deref().map_or(everywhere.into(), list),
        ),
    ];
    rows.map(|(what, which)| format!("  {what:<14} {which}"))
        .join("\n")
}

/// A manifest must not be able to add rows of its own.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
