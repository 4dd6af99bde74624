pub mod installs;
mod popular;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_api::hooks::BeforeTool;
use wstack_api::{Context, Hook, Host, Plugin, Registry, Result, Verdict};

use self::installs::Package;
use super::{Mode, Objections, name_matches};

pub struct DepGuard {
    config: Config,
    objections: Objections,
}

/// Checks the packages that npm, pnpm, yarn, bun, pip, uv, cargo and go are asked to install.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `block` a denied package, or only `warn` the model.
    mode: Mode,
    /// The packages to refuse. A name may end in `*`.
    deny: Vec<String>,
    /// Packages that pass without a warning, even if `deny` has them. A name may end in `*`.
    allow: Vec<String>,
    /// Warn about a name that is one slip away from one of about a hundred popular packages.
    #[default(true)]
    typosquat_check: bool,
    /// Ask the session's model before a `typosquatCheck` warning, and drop it if the model knows the package.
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
        Ok(Self { config, objections: Objections::new(host) })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.hook::<BeforeTool>().status_tool("dep_guard_status");
    }
}

impl Hook<BeforeTool> for DepGuard {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        let is_listed = |list: &[String], package: &Package| {
            list.iter().any(|it| name_matches(&package.ecosystem.normalise(it), &package.name))
        };
        let mut packages: Vec<_> = call.effects.commands().flat_map(installs::packages).collect();
        packages.retain(|package| !is_listed(&self.config.allow, package));
        if let Some(denied) = packages.iter().find(|package| is_listed(&self.config.deny, package)) {
            let reason = format!(
                "`{}` is on this project's deny list. Use another package, or ask the user",
                denied.name
            );
            return Ok(self.objections.raise(self.config.mode, reason));
        }
        let mut concerns = Vec::new();
        for package in &packages {
            concerns.extend(self.concern(package, cx).await);
        }
        Ok(if concerns.is_empty() {
            Verdict::Continue
        } else {
            self.objections.raise(Mode::Warn, concerns.join(" "))
        })
    }
}

impl DepGuard {
    async fn concern(&self, package: &Package, cx: &Context) -> Option<String> {
        let name = &package.name;
        if package.foreign {
            return Some(format!("`{name}` does not come from the usual registry; tell the user."));
        }
        if let Some(meant) = popular::lookalike(package).filter(|_| self.config.typosquat_check)
            && !self.model_knows(package, meant, cx).await
        {
            return Some(format!(
                "`{name}` looks like a misspelling of `{meant}`, as malicious packages do; if it is one, remove it and tell the user."
            ));
        }
        (self.config.warn_unpinned && package.unpinned).then(|| format!("`{name}` has no version."))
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
        let answer = cx.ask_model("Answer only yes or no. If unsure, no.", &question).await;
        answer.is_ok_and(|reply| reply.text().trim().to_lowercase().starts_with("yes"))
    }
}
