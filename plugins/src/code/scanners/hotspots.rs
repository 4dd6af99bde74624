use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::hotspots::{FileHotspots, Hotspot, UNKNOWN_CODE};
use wstack_analysis::{Facet, Index, Source, extensions};
use wstack_api::hooks::{AfterTool, BeforeTool};
use wstack_api::{Context, Counter, Hook, Host, Plan, Plugin, Registry, Result, Tool, Verdict};

use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::{self, Finding, counted};

pub struct HotspotScanner {
    config: Config,
    watched: Selection,
    index: Arc<Index>,
    reporter: Reporter,
    scans: Counter,
}

/// Points at risky code: dynamic evaluation, raw HTML, concatenated SQL, shell commands built from
/// variables, plain-HTTP addresses and logged credentials.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `block` refuses a change that brings in a finding.
    severity: Severity,
    /// The most findings to show at once. The tool lists `plain-http` and `logged-credential` last.
    #[default(NonZeroUsize::new(10).unwrap())]
    max_findings: NonZeroUsize,
    /// The extensions of the files to check at each change. With none, only the tool scans.
    #[default(extensions())]
    scan_on_change: Vec<String>,
}

impl Plugin for HotspotScanner {
    const NAME: &str = "security-hotspot-scanner";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            watched: Selection::new(&config.scan_on_change, &usual_excluded_folders()),
            config,
            index: host.project_shared(),
            reporter: Reporter::new(host),
            scans: host.counter("scans"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .tool::<Scan>()
            .status_tool("security_hotspot_status");
    }
}

impl HotspotScanner {
    fn watches(&self, severity: Severity) -> impl Fn(&str) -> bool {
        let is_due = self.config.severity == severity && !self.config.scan_on_change.is_empty();
        move |path| is_due && self.watched.admits(path)
    }

    async fn judge<T>(&self, changes: Vec<Change>, cx: &Context) -> Result<Verdict<T>> {
        let check = |source: &Source| {
            FileHotspots::of(source)
                .found
                .iter()
                .map(|it| finding(&source.path, it))
                .collect()
        };
        let (introduced, limit) = (
            Introduced::by(changes, check).await?,
            self.config.max_findings.get(),
        );
        let heading = "This change brings in risky code. Fix it, or if it is safe, say why in a `hotspot-ignore` comment:";
        Ok(self
            .reporter
            .verdict(heading, &introduced, limit, self.config.severity, cx))
    }
}

impl Hook<BeforeTool> for HotspotScanner {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<serde_json::Value>> {
        self.judge(
            Change::proposed(call, cx, self.watches(Severity::Block)),
            cx,
        )
        .await
    }
}

impl Hook<AfterTool> for HotspotScanner {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        self.judge(
            Change::made(call, cx, self.watches(Severity::Warn)).await?,
            cx,
        )
        .await
    }
}

/// Finds where a value that is not constant reaches `eval`, raw HTML, SQL or a shell, and finds
/// plain-HTTP addresses and logged credentials. Each finding has a CWE id and a safer form. It is a
/// place to review: values are not followed from one function to another.
#[derive(Deserialize, JsonSchema)]
struct Scan {
    /// A file or a folder.
    path: String,
}

impl Tool<Scan> for HotspotScanner {
    const NAME: &str = "security_hotspot_scan";

    async fn prepare(&self, Scan { path }: Scan, cx: &Context) -> Result<Plan<'_>> {
        let scope = Scope::new(Some(&path), cx)?;
        let code = [
            extensions(),
            UNKNOWN_CODE.map(String::from).into(),
            self.config.scan_on_change.clone(),
        ]
        .concat();
        let selection = Selection::new(
            if scope.is_file { &[] } else { &code },
            &usual_excluded_folders(),
        );
        Ok(scope.plan().then(async move |cx| {
            let files = self
                .index
                .files::<FileHotspots>(&cx, scope.filter(&selection))
                .await?;
            scope.expect_files(files.found.len(), &files.gaps)?;
            self.scans.increment();
            let mut all = Vec::from_iter(
                files
                    .iter()
                    .flat_map(|(path, file)| file.found.iter().map(move |it| (path, it))),
            );
            // If the list is cut, the gravest are in it.
            all.sort_by_key(|(_, it)| !it.rule.is_injection());
            let found = Vec::from_iter(all.into_iter().map(|(path, it)| finding(path, it)));
            let suppressed = files.iter().map(|(_, it)| it.suppressed).sum();
            let note = (suppressed > 0)
                .then(|| format!("Comments suppress {}.", counted(suppressed, "finding")));
            Ok(report::output(
                &found,
                self.config.max_findings.get(),
                files.found.len(),
                &files.gaps,
                &cx,
            )
            .with_note(note))
        }))
    }
}

fn finding(
    path: &str,
    Hotspot {
        rule,
        place,
        problem,
        safer,
        subject,
    }: &Hotspot,
) -> Finding {
    Finding::new(
        path,
        place.line,
        rule.id(),
        format!("{problem} (CWE-{}); {safer}", rule.cwe()),
    )
    .about(subject)
}
