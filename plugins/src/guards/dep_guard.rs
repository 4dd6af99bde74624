pub mod installs;
mod manifests;
mod popular;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::{BeforeTool, REFUSED_BY_USER};
use wstack_api::{Context, Hook, Host, Message, Plugin, Registry, Result, Store, Verdict};

use self::installs::Package;
use super::{Mode, Objections, name_matches};

/// The warnings that have stopped an install, each with the length that the conversation had then.
const STOPPED: &str = "stopped";

pub struct DepGuard {
    config: Config,
    store: Store,
    objections: Objections,
}

/// Checks the packages that npm, pnpm, yarn, bun, pip, uv, cargo and go are asked to install, and
/// those that an edit adds to a manifest.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `block` a denied package, and the first try at a suspect one; or only `warn` the model,
    /// after the install.
    mode: Mode,
    /// The packages to refuse. A name may end in `*`.
    deny: Vec<String>,
    /// Packages that pass without a warning, even if `deny` has them. A name may end in `*`.
    allow: Vec<String>,
    /// Warn about a name that is one slip away from one of about a hundred popular packages.
    #[default(true)]
    typosquat_check: bool,
    /// Ask the session's model before a `typosquatCheck` warning, and drop it if the model knows
    /// the package.
    confirm_typosquats_with_llm: bool,
    /// Warn about a package that is added without a version.
    #[default(true)]
    warn_unpinned: bool,
}

impl Plugin for DepGuard {
    const NAME: &str = "dep-guard";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            store: host.session_store(),
            objections: Objections::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<BeforeTool>().status_tool("dep_guard_status");
    }
}

impl Hook<BeforeTool> for DepGuard {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        let is_listed = |list: &[String], package: &Package| {
            list.iter()
                .any(|it| name_matches(&package.ecosystem.normalise(it), &package.name))
        };
        let mut packages: Vec<_> = call
            .effects
            .commands()
            .flat_map(installs::packages)
            .collect();
        packages.extend(call.effects.writes().flat_map(manifests::added_packages));
        packages.retain(|package| !is_listed(&self.config.allow, package));
        if let Some(denied) = packages
            .iter()
            .find(|package| is_listed(&self.config.deny, package))
        {
            let reason = format!(
                "`{}` is on this project's deny list. Use another package, or ask the user",
                denied.name
            );
            return Ok(self.objections.raise(self.config.mode, reason));
        }
        let mut suspicions = Vec::new();
        let mut remarks = Vec::new();
        for package in &packages {
            match self.suspicion(package, cx).await {
                Some(suspicion) => suspicions.push(suspicion),
                None if self.config.warn_unpinned && package.unpinned => {
                    remarks.push(format!("`{}` has no version.", package.name));
                }
                None => {}
            }
        }
        if self.config.mode == Mode::Block && self.is_first_try(&suspicions, cx).await? {
            let reason = format!(
                "{} Nothing was done. If the user wants it all the same, the same call passes next time",
                suspicions.join(" ")
            );
            return Ok(self.objections.raise(Mode::Block, reason));
        }
        if !suspicions.is_empty() {
            remarks.insert(0, format!("{} Tell the user.", suspicions.join(" ")));
        }
        if remarks.is_empty() {
            return Ok(Verdict::Continue);
        }
        Ok(self.objections.raise(Mode::Warn, remarks.join(" ")))
    }
}

impl DepGuard {
    /// Why installing the package could do harm. Its install scripts would run before any note is
    /// read.
    async fn suspicion(&self, package: &Package, cx: &Context) -> Option<String> {
        let name = &package.name;
        if package.foreign {
            return Some(format!("`{name}` does not come from the usual registry."));
        }
        let meant = popular::lookalike(package).filter(|_| self.config.typosquat_check)?;
        let warning =
            format!("`{name}` looks like a misspelling of `{meant}`, as malicious packages do.");
        (!self.model_knows(package, meant, cx).await).then_some(warning)
    }

    /// Whether any of these warnings has yet to be heard, which it then will be. A repeat in the
    /// same reply was made without knowing of the warning, and a try that the user refused does not
    /// count.
    async fn is_first_try(&self, warnings: &[String], cx: &Context) -> Result<bool> {
        if warnings.is_empty() {
            return Ok(false);
        }
        let conversation = cx.messages();
        let is_same_reply =
            |length: usize| length == conversation.len() && awaits_results(&conversation);
        let mut stopped: BTreeMap<String, usize> =
            self.store.get(STOPPED).await?.unwrap_or_default();
        let was_heard = |warning: &String| {
            stopped
                .get(warning)
                .is_some_and(|length| !is_same_reply(*length))
                && !was_refused(warning, &conversation)
        };
        if warnings.iter().all(was_heard) {
            return Ok(false);
        }
        stopped.extend(
            warnings
                .iter()
                .map(|warning| (warning.clone(), conversation.len())),
        );
        self.store.put(STOPPED, &stopped).await?;
        Ok(true)
    }

    /// When the model cannot be asked, the warning stands.
    async fn model_knows(&self, package: &Package, meant: &str, cx: &Context) -> bool {
        if !self.config.confirm_typosquats_with_llm {
            return false;
        }
        let question = format!(
            "Is the {:?} package {:?} established in its own right, not a lookalike of {meant:?}?",
            package.ecosystem, package.name
        );
        let answer = cx
            .ask_model("Answer only yes or no. If unsure, no.", &question)
            .await;
        answer.is_ok_and(|reply| reply.text().trim().to_lowercase().starts_with("yes"))
    }
}

/// Whether a reply's calls are being carried out. Otherwise the call is one that a person typed.
fn awaits_results(conversation: &[Arc<Message>]) -> bool {
    match conversation.last().map(Arc::as_ref) {
        Some(Message::Assistant { content, .. }) => {
            content.iter().any(|block| block.as_call().is_some())
        }
        _ => false,
    }
}

/// Whether a person said no when they were last shown this warning.
fn was_refused(warning: &str, conversation: &[Arc<Message>]) -> bool {
    let latest = conversation
        .iter()
        .rev()
        .find_map(|message| match message.as_ref() {
            Message::ToolResult { content, .. } if content.contains(warning) => Some(content),
            _ => None,
        });
    latest.is_some_and(|result| result.contains(REFUSED_BY_USER))
}
