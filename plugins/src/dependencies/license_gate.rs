mod declared;
mod naming;
mod texts;

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use spdx::{AdditionItem, LicenseReq, Licensee};
use wstack_api::hooks::{AfterTool, AgentStart, BeforeTool};
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Counter, Error, Hook, Host, Plugin, Registry, Result, Verdict, suggest};

use self::declared::License;
use super::watch::{Change, Watch, titled};
use super::{MAX_LINES, language, not_checked, some_of};
use crate::outcome::{self, Outcomes};

const TIMEOUT: Duration = Duration::from_secs(120);

pub struct LicenseGate {
    allowed: Vec<Licensee>,
    blocks: bool,
    watch: Watch,
    outcomes: Outcomes,
    checked: Counter,
    reported: Counter,
    blocked: Counter,
}

/// Reads the licences of the packages that a command adds, direct or not, and reports those that
/// are not allowed.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// SPDX identifiers. `A OR B` needs one of them, and `A AND B` both. A package without a
    /// licence is not allowed.
    #[default(["MIT", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "0BSD", "Unlicense"].map(String::from).into())]
    allowed_licenses: Vec<String>,
    /// Turn the call's result into an error. Otherwise the model only gets a note.
    #[default(true)]
    block: bool,
}

impl Plugin for LicenseGate {
    const NAME: &str = "license-audit-gate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            allowed: config
                .allowed_licenses
                .iter()
                .map(|it| licensee(it))
                .collect::<Result<_>>()?,
            blocks: config.block,
            watch: Watch::default(),
            outcomes: Outcomes::new(Self::NAME, host),
            checked: host.counter("checked"),
            reported: host.counter("reported"),
            blocked: host.counter("blocked"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AgentStart>()
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .status_tool("license_audit_status");
    }

    fn hook_time_limit(&self) -> Duration {
        TIMEOUT * 10
    }
}

impl Hook<AgentStart> for LicenseGate {
    async fn on(&self, _: &AgentStart, _: &Context) -> Result<()> {
        self.watch.forget();
        Ok(())
    }
}

impl Hook<BeforeTool> for LicenseGate {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        self.watch
            .before(&call.effects, cx)
            .await
            .map(|()| Verdict::Continue)
    }
}

impl Hook<AfterTool> for LicenseGate {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let (found, mut notes, mut blocks) = (self.watch.after(call, cx).await?, Vec::new(), false);
        for change in found
            .changes
            .iter()
            .filter(|it| it.added().next().is_some())
        {
            let licenses = declared::read(change, TIMEOUT, cx).await;
            match self
                .outcomes
                .track(cx, language(change.ecosystem).name(), licenses)
            {
                Ok(licenses) => {
                    let (objections, gaps) = self.judge(change, &licenses);
                    blocks |= objections.is_some() && self.blocks;
                    notes.extend(objections.into_iter().chain(gaps));
                }
                Err(error) => notes.push(not_checked(&error)),
            }
        }
        notes.extend(found.gaps(&self.outcomes, cx));
        self.blocked.add(blocks.into());
        Ok(super::verdict(blocks, notes, call))
    }
}

impl LicenseGate {
    /// What is not allowed, and what could not be looked at.
    fn judge(&self, change: &Change, licenses: &[License]) -> (Option<String>, Option<String>) {
        let (mut lines, mut absent) = (Vec::new(), Vec::new());
        for ((at, package), license) in change.added().zip(licenses) {
            let objection = match license {
                License::Own => continue,
                License::NotInstalled => {
                    absent.push(titled(package));
                    continue;
                }
                License::Known(terms) => {
                    (!terms.evaluate(|it| self.allows(it))).then(|| terms.to_string())
                }
                License::Unclear(words) => {
                    Some(format!("unknown, given as `{}`", headline(words, 80)))
                }
                License::Unrecognised(text) => Some(format!(
                    "unknown, `{}` is not recognised",
                    headline(text, 80)
                )),
                License::Missing => Some("unknown, none is given".into()),
            };
            self.checked.increment();
            lines.extend(objection.map(|it| format!("- {}: {it}", change.route(at))));
        }
        self.reported.add(lines.len() as u64);
        let heading = format!(
            "New in {}, under a licence outside `allowedLicenses`:",
            change.file
        );
        (
            (!lines.is_empty()).then(|| outcome::list(&heading, lines.into_iter(), MAX_LINES)),
            (!absent.is_empty()).then(|| {
                format!(
                    "Not checked, since not installed here: {}.",
                    some_of(&absent)
                )
            }),
        )
    }

    fn allows(&self, wanted: &LicenseReq) -> bool {
        // An exception on SPDX's list only permits more.
        let addition = wanted
            .addition
            .clone()
            .filter(|it| !matches!(it, AdditionItem::Spdx(_)));
        let plain = LicenseReq {
            addition,
            ..wanted.clone()
        };
        self.allowed
            .iter()
            .any(|it| it.satisfies(wanted) || it.satisfies(&plain) || is_same_gnu(it, wanted))
    }
}

/// The GNU licences have several names for each version, and `or-later` lets the user pick a newer
/// one.
fn is_same_gnu(allowed: &Licensee, wanted: &LicenseReq) -> bool {
    let allowed = allowed.clone().into_req();
    let Some((ours, theirs)) = allowed.license.id().zip(wanted.license.id()) else {
        return false;
    };
    let is_open = theirs.name.ends_with("-or-later") && ours.version() > theirs.version();
    allowed.addition.is_none()
        && ours.is_gnu()
        && ours.base() == theirs.base()
        && (ours.version() == theirs.version() || is_open)
}

fn licensee(name: &str) -> Result<Licensee> {
    Licensee::parse_mode(name, naming::MODE).map_err(|_| {
        let known = spdx::identifiers::LICENSES.iter().map(|it| it.name);
        Error::config(format!(
            "`{name}` in `allowedLicenses` is not an SPDX identifier"
        ))
        .hint(suggest(
            name,
            known,
            "write one such as `MPL-2.0` or `LicenseRef-Ours`",
        ))
    })
}
