//! `wstack plugins new`, `add` and `remove`, which are about script plugins.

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
        let folder = cx.cwd()?.join(&self.name);
        let shown = self.name.display();
        let name = folder.file_name().and_then(|name| name.to_str());
        let Some(name) = name.filter(|name| is_plugin_name(name)) else {
            return Err(Error::invalid(PLUGIN_NAME_RULE).hint("such as `audit-log`"));
        };
        let entries = folder.read_dir();
        if entries.is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::invalid(format!("`{shown}` exists and is not empty"))
                .hint("choose another name"));
        }
        write_template(&folder, name)
            .map_err(|cause| Error::io(format!("write `{shown}`"), cause))?;
        cx.report(&json!({ "name": name, "folder": folder }), |_| {
            output::note(format!(
                "Made {shown}. Try it with `wstack plugins add --link {shown}`;\n\
                 after an edit, `wstack plugins reload {name}`."
            ));
        })
    }
}

fn write_template(folder: &Path, name: &str) -> std::io::Result<()> {
    let manifest = json!({
        "name": name,
        "version": "0.1.0",
        "description": "Greets people",
        "main": "index.ts",
        "maxExecutionTimeMs": 5000,
        "permissions": { "read": [], "write": [], "network": [], "env": [] },
    });
    let code = include_str!("template/index.ts").replace("PLUGIN", &name.replace('-', "_"));
    let write = |file: &str, text: &str| fs::write(folder.join(file), text);
    fs::create_dir_all(folder)?;
    write("plugin.json", &format!("{manifest:#}\n"))?;
    write("index.ts", &code)?;
    write("tsconfig.json", include_str!("template/tsconfig.json"))?;
    write("wstack.d.ts", include_str!("template/wstack.d.ts"))
}

impl Add {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let connection = cx.connect().await?;
        let cwd = cx.cwd()?;
        let examine = ExaminePlugin {
            cwd: cwd.clone(),
            folder: self.folder,
        };
        let plugin = connection.call(examine).await?;
        let name = plugin.name.clone();
        let title = format!("{name} {}", one_line(&plugin.version));
        let rights = describe(&plugin.permissions);
        output::note(format!("{} may:\n{rights}", title.trim()));
        if !self.yes && !confirm(&format!("Add {name}?")).await? {
            return Err(Error::failed("the plugin was not added"));
        }
        let add = AddPlugin {
            cwd,
            env: Some(cx.env()),
            plugin,
            link: self.link,
            scope: self.scope.scope(),
        };
        let change = connection.call(add).await?;
        let how = if self.link {
            format!("Linked {name}")
        } else {
            let copy = cx.home.path().join("plugins").join(&name);
            format!("Copied {name} to {}", copy.display())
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
        let remove = RemovePlugin {
            cwd: cx.cwd()?,
            name: name.clone(),
        };
        let removed = cx.call(remove).await?;
        output::warnings(&removed.warnings);
        cx.report(&removed, |_| output::note(format!("Removed {name}.")))
    }
}

/// Returns what a script plugin may do, with a row for each kind of right.
pub fn describe(permissions: &ScriptPermissions) -> String {
    let list = |items: &[String]| match items {
        [] => "nothing".into(),
        _ => one_line(&items.join(", ")),
    };
    let everywhere =
        "every point: it can see the conversation, and change or block prompts and calls";
    let hooks = permissions.hooks.as_deref().map_or(everywhere.into(), list);
    let mail = if permissions.mail { "yes" } else { "no" };
    let rows = [
        ("read", list(&permissions.read)),
        ("write", list(&permissions.write)),
        ("connect to", list(&permissions.network)),
        ("get variables", list(&permissions.env)),
        ("use mail", mail.into()),
        ("hook", hooks),
    ];
    rows.map(|(what, which)| format!("  {what:<14} {which}"))
        .join("\n")
}

/// Returns the text without line breaks, so that a manifest cannot add rows of its own.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
