use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::markup::Markup;
use wstack_analysis::markup::accessibility::{Barrier, audit};
use wstack_api::hooks::{AfterTool, BeforeTool};
use wstack_api::{Context, Counter, Hook, Host, Plan, Plugin, Registry, Result, Tool, Verdict};

use super::views::Views;
use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::Scope;
use crate::report::{self, Finding};

pub struct AccessibilityAuditor {
    config: Config,
    views: Views,
    reporter: Reporter,
    audits: Counter,
}

/// Finds markup that assistive technology cannot use: images without alt text, unlabelled fields,
/// nameless buttons and repeated ids.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to audit. Add `.js` if such files hold JSX.
    #[default([".tsx", ".jsx", ".html", ".vue"].map(String::from).into())]
    include_extensions: Vec<String>,
    /// The most findings to show at once.
    #[default(NonZeroUsize::new(50).unwrap())]
    max_findings: NonZeroUsize,
    /// `block` refuses a change that brings in a finding.
    severity: Severity,
    /// Whether to check each change to a file.
    #[default(true)]
    on_write_edit: bool,
}

impl Plugin for AccessibilityAuditor {
    const NAME: &str = "accessibility-auditor";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let views = Views::new(&config.include_extensions, "includeExtensions", host)?;
        Ok(Self {
            config,
            views,
            reporter: Reporter::new(host),
            audits: host.counter("audits"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .tool::<Audit>()
            .status_tool("a11y_status");
    }
}

impl AccessibilityAuditor {
    fn watches(&self, severity: Severity) -> impl Fn(&str) -> bool {
        let is_due = self.config.on_write_edit && self.config.severity == severity;
        move |path| is_due && self.views.is_watched(path)
    }

    async fn judge<T>(&self, changes: Vec<Change>, cx: &Context) -> Result<Verdict<T>> {
        let (introduced, limit) = (
            Introduced::by(changes, findings).await?,
            self.config.max_findings.get(),
        );
        let heading = "This change brings in markup that assistive technology cannot use:";
        Ok(self
            .reporter
            .verdict(heading, &introduced, limit, self.config.severity, cx))
    }
}

impl Hook<BeforeTool> for AccessibilityAuditor {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<serde_json::Value>> {
        self.judge(
            Change::proposed(call, cx, self.watches(Severity::Block)),
            cx,
        )
        .await
    }
}

impl Hook<AfterTool> for AccessibilityAuditor {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        self.judge(
            Change::made(call, cx, self.watches(Severity::Warn)).await?,
            cx,
        )
        .await
    }
}

/// Audits JSX, HTML and Vue for images, fields, buttons, links and frames without an accessible
/// name, and for repeated ids. Each finding cites its WCAG criterion. Components and spread props
/// are not judged.
#[derive(Deserialize, JsonSchema)]
struct Audit {
    /// A file or a folder.
    path: String,
}

impl Tool<Audit> for AccessibilityAuditor {
    const NAME: &str = "a11y_audit";

    async fn prepare(&self, Audit { path }: Audit, cx: &Context) -> Result<Plan<'_>> {
        let scope = Scope::new(Some(&path), cx)?;
        Ok(scope.plan().then(async move |cx| {
            let (files, left_out) = self.views.scan(&scope, &cx, findings).await?;
            self.audits.increment();
            let found = Vec::from_iter(files.iter().flat_map(|(_, it)| it).cloned());
            let limit = self.config.max_findings.get();
            Ok(
                report::output(&found, limit, files.found.len(), &files.gaps, &cx)
                    .with_note(left_out),
            )
        }))
    }
}

fn findings(markup: &Markup) -> Vec<Finding> {
    let finding = |Barrier {
                       line,
                       rule,
                       criterion,
                       problem,
                       remedy,
                       subject,
                   }| {
        Finding::new(
            &markup.path,
            line,
            rule,
            format!("{problem} (WCAG {criterion}); {remedy}"),
        )
        .about(subject)
    };
    audit(markup).into_iter().map(finding).collect()
}
