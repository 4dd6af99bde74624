use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::contracts::{self, Breach, Fault, Supplied, Survey};
use wstack_analysis::modules::Project;
use wstack_analysis::{Index, off_thread};
use wstack_api::hooks::AfterTool;
use wstack_api::{Context, Hook, Host, Plan, Plugin, Registry, Result, Tool, Verdict};

use super::HOOK_TIME;
use super::edit::Edit;
use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::{self, Finding};

pub struct ContractGuard {
    selection: Selection,
    max_findings: usize,
    index: Arc<Index>,
    reporter: Reporter,
}

/// Names the implementers that no longer fit an interface, a trait, a protocol or an abstract class
/// after a change.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to watch and to report on.
    #[default([".ts", ".tsx", ".py", ".rs", ".go"].map(String::from).into())]
    extensions: Vec<String>,
    /// The most findings that are listed at once.
    #[default(NonZeroUsize::new(50).unwrap())]
    max_findings: NonZeroUsize,
}

impl Plugin for ContractGuard {
    const NAME: &str = "interface-contract-guard";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            selection: Selection::new(&config.extensions, &usual_excluded_folders()),
            max_findings: config.max_findings.get(),
            index: host.project_shared(),
            reporter: Reporter::new(host),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .tool::<Check>()
            .status_tool("interface_contract_status");
    }

    fn hook_time_limit(&self) -> Duration {
        HOOK_TIME
    }
}

impl Hook<AfterTool> for ContractGuard {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let changes = Change::made(call, cx, |it| self.selection.admits(it)).await?;
        let ((edit, gaps), cancel) = (
            Edit::of(changes, &self.index, cx).await?,
            cx.cancellation().clone(),
        );
        let mut breaches = match edit {
            Some(edit) => {
                off_thread(move || contracts::introduced(&edit.before, &edit.after, &cancel))
                    .await?
            }
            None => Vec::new(),
        };
        breaches.retain(|it| self.selection.admits(&it.path));
        let (introduced, heading) = (
            Introduced {
                findings: findings(breaches),
                gaps,
            },
            "After this change, these do not fit their interfaces:",
        );
        Ok(self
            .reporter
            .verdict(heading, &introduced, self.max_findings, Severity::Warn, cx))
    }
}

/// Lists the types that lack or mismatch a member of an interface, trait, protocol or abstract
/// class, and the interfaces that nothing in the project implements.
#[derive(Deserialize, JsonSchema)]
struct Check {
    /// Only interfaces and implementers in this file or folder. Their counterparts may be anywhere.
    /// The whole project by default.
    path: Option<String>,
}

impl Tool<Check> for ContractGuard {
    const NAME: &str = "check_interface_contracts";

    async fn prepare(&self, Check { path }: Check, cx: &Context) -> Result<Plan<'_>> {
        let scope = Scope::new(path.as_deref(), cx)?;
        Ok(scope.plan().then(async move |cx| {
            let (project, admits) = (
                Project::load(&self.index, &cx).await?,
                scope.filter(&self.selection),
            );
            let (analysed, mut gaps) = (
                project.under("").filter(|it| admits(it)).count(),
                project.outlines.gaps.clone(),
            );
            gaps.retain(|path, _| admits(path));
            scope.expect_files(analysed, &gaps)?;
            let supplied = self.index.files::<Supplied>(&cx, |_| true).await?;
            let cancel = cx.cancellation().clone();
            let found = off_thread(move || {
                let survey = Survey::of(&project, &cancel)?;
                let mut breaches = survey.breaches(&supplied);
                breaches.retain(|it| admits(&it.path) || admits(&it.contract_path));
                let unimplemented = survey
                    .unimplemented(&supplied)
                    .into_iter()
                    .filter(|it| admits(&it.path));
                let unimplemented = unimplemented.map(|it| {
                    let message = format!("nothing in this project implements `{}`", it.name);
                    Finding::new(&it.path, it.line, "no-implementer", message)
                });
                Ok(Vec::from_iter(
                    findings(breaches).into_iter().chain(unimplemented),
                ))
            })
            .await?;
            Ok(report::output(
                &found,
                self.max_findings,
                analysed,
                &gaps,
                &cx,
            ))
        }))
    }
}

/// All that one implementer lacks of one interface makes one finding.
fn findings(mut breaches: Vec<Breach>) -> Vec<Finding> {
    let place = |it: &Breach| {
        (
            it.path.clone(),
            it.line,
            it.implementer.clone(),
            it.contract.clone(),
        )
    };
    let lacking = |it: &Breach| {
        if let Fault::Lacks(name) = &it.fault {
            Some(format!("`{name}`"))
        } else {
            None
        }
    };
    breaches.sort_by_cached_key(place);
    let describe = |group: &[Breach]| {
        let Breach {
            path,
            line,
            implementer,
            contract,
            fault,
            doubt,
            ..
        } = &group[0];
        let (rule, message) = match fault {
            Fault::Lacks(_) => {
                let names = Vec::from_iter(group.iter().filter_map(lacking)).join(", ");
                let doubt = doubt
                    .as_ref()
                    .map(|it| format!(", unless `{it}` provides that"))
                    .unwrap_or_default();
                (
                    "missing-member",
                    format!("`{implementer}` lacks {names} of `{contract}`{doubt}"),
                )
            }
            Fault::Differs(member, how) => (
                "mismatched-member",
                format!("`{implementer}.{member}` does not fit `{contract}`: it {how}"),
            ),
            Fault::Adds(member) => (
                "extra-member",
                format!("`{implementer}.{member}` is not a member of `{contract}`"),
            ),
        };
        Finding::new(path, *line, rule, message)
    };
    breaches
        .chunk_by(|a, b| place(a) == place(b) && lacking(a).and(lacking(b)).is_some())
        .map(describe)
        .collect()
}
