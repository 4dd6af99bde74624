//! What a report is held against: the coverage that was last accepted, and the edits since.

use std::collections::BTreeMap;
use std::time::SystemTime;

use tokio::sync::{MappedMutexGuard, MutexGuard};
use wstack_api::{Context, ProjectPath, Result, blocking};
use wstack_toolchain::CoverageReport;

use super::judgement::{Figures, Lines, Share};
use super::reports::{self, Report};
use super::{BASELINE, CoverageGate, EDITS};

#[derive(Default)]
pub(super) struct State {
    /// The files that were edited since coverage was last accepted, as they were then.
    pub edits: BTreeMap<String, Lines>,
    /// The project's baseline at the first of those edits. Another session may move the project's
    /// own.
    pub baseline: Figures,
    /// When each report that has been dealt with was written.
    seen: BTreeMap<String, SystemTime>,
    /// The model knows that it needs a new report.
    pub is_told: bool,
    pub has_dropped: bool,
}

impl State {
    pub fn has_seen(&self, report: &Report) -> bool {
        self.seen.get(report.path.relative()) == Some(&report.written)
    }
}

impl CoverageGate {
    pub(super) async fn state(&self) -> Result<MappedMutexGuard<'_, State>> {
        let mut state = self.state.lock().await;
        if state.is_none() {
            let edits = self.session.get(EDITS).await?.unwrap_or_default();
            let baseline = self.session.get(BASELINE).await?.unwrap_or_default();
            *state = Some(State {
                edits,
                baseline,
                ..State::default()
            });
        }
        Ok(MutexGuard::map(state, Option::get_or_insert_default))
    }

    /// Notes a file's lines and its coverage before its first edit.
    pub(super) async fn remember(&self, file: &ProjectPath, cx: &Context) -> Result<()> {
        let (mut state, path) = (self.state().await?, file.relative().to_owned());
        if state.edits.contains_key(&path)
            || file.absolute().is_dir()
            || !cx.may_read(file.absolute())
        {
            return Ok(());
        }
        let report = reports::newest(&self.config.coverage_path, [&path], cx);
        // A report that came after an earlier edit is still to be checked.
        let report = report.filter(|it| {
            !state.has_seen(it)
                && (state.edits.is_empty() || !it.is_newer_than(state.edits.keys(), cx))
        });
        let is_due = state.edits.is_empty() || report.is_some();
        if let Some(report) = report {
            self.adopt(report, &mut state, cx).await?;
        }
        if is_due {
            let known = if state.edits.is_empty() {
                Figures::new()
            } else {
                std::mem::take(&mut state.baseline)
            };
            state.baseline = self.project.get(BASELINE).await?.unwrap_or_default();
            state.baseline.extend(known);
            self.session.put(BASELINE, &state.baseline).await?;
        }
        state.edits.insert(
            path,
            Lines::of(&cx.load(file.absolute()).await?.bytes.unwrap_or_default()),
        );
        self.session.put(EDITS, &state.edits).await
    }

    /// Takes a report that owes nothing to this session's edits as the baseline.
    pub(super) async fn adopt(
        &self,
        report: Report,
        state: &mut State,
        cx: &Context,
    ) -> Result<()> {
        let read = self.read(report, state, cx).await;
        match self.outcomes.track(cx, "report", read) {
            Ok(coverage) => self.accept(&coverage, cx).await,
            Err(_) => Ok(()),
        }
    }

    pub(super) async fn read(
        &self,
        report: Report,
        state: &mut State,
        cx: &Context,
    ) -> Result<CoverageReport> {
        state
            .seen
            .insert(report.path.relative().into(), report.written);
        let cx = cx.clone();
        blocking(move || CoverageReport::read(&report.path, &cx)).await
    }

    pub(super) async fn accept(&self, coverage: &CoverageReport, cx: &Context) -> Result<()> {
        let figures = Figures::from_iter(
            coverage
                .0
                .iter()
                .map(|(path, it)| (path.clone(), Share::of(it))),
        );
        let root = cx.workspace().root.clone();
        let merge = move |baseline: &mut Figures| {
            // A report may be of one package or one language only.
            baseline.retain(|path, _| figures.contains_key(path) || root.join(path).exists());
            baseline.extend(figures);
            Ok(())
        };
        self.project.update(BASELINE, merge).await
    }
}
