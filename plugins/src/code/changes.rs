//! What a call's changes to files bring in. A hook speaks only of that, and is otherwise silent.

use std::collections::HashMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_analysis::{Gap, Gaps, IndexSettings, Input, Text, off_thread};
use wstack_api::hooks::{AfterTool, BeforeTool};
use wstack_api::{Context, Counter, Host, Result, Verdict};

use crate::report::{self, Finding};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Warn,
    Block,
}

/// One file's change. Cheap to clone.
#[derive(Clone)]
pub struct Change {
    /// From the project's root.
    pub path: Arc<str>,
    before: Option<Arc<[u8]>>,
    after: Option<Arc<[u8]>>,
    max_bytes: u64,
}

impl Change {
    /// What a call would write.
    pub fn proposed(call: &BeforeTool, cx: &Context, admits: impl Fn(&str) -> bool) -> Vec<Self> {
        Self::all_in(&call.effects, cx, admits)
    }

    /// What a call has written, as a formatter has left it.
    pub async fn made(
        call: &AfterTool,
        cx: &Context,
        admits: impl Fn(&str) -> bool,
    ) -> Result<Vec<Self>> {
        let mut changes = if call.is_error {
            Vec::new()
        } else {
            Self::all_in(&call.effects, cx, admits)
        };
        for change in &mut changes {
            change.after = cx
                .load(cx.workspace().root.join(&*change.path))
                .await?
                .bytes;
        }
        Ok(changes)
    }

    fn all_in(
        effects: &wstack_api::Effects,
        cx: &Context,
        admits: impl Fn(&str) -> bool,
    ) -> Vec<Self> {
        let writes = effects.writes().filter(|it| {
            it.path.is_in_project() && it.before != it.after && admits(it.path.relative())
        });
        let max_bytes = IndexSettings::of(cx).max_file_bytes;
        writes
            .map(|it| Self {
                path: it.path.relative().into(),
                before: it.before.clone(),
                after: it.after.clone(),
                max_bytes,
            })
            .collect()
    }

    /// `None` if the file is new. It parses, so call it within `off_thread`.
    pub fn before<I: Input>(&self) -> Result<Option<I>, Gap> {
        self.read(self.before.as_deref())
    }

    /// `None` if the file is removed.
    pub fn after<I: Input>(&self) -> Result<Option<I>, Gap> {
        let after = self.read(self.after.as_deref())?;
        if self.alters_what_is_misread() {
            let why = "skipped, since it is not saved as UTF-8 and the change is beyond ASCII";
            return Err(Gap::Other(why.into()));
        }
        Ok(after)
    }

    /// Returns whether the change is to characters that decoding loses. It could look like none.
    fn alters_what_is_misread(&self) -> bool {
        let (Some(before), Some(after)) = (&self.before, &self.after) else {
            return false;
        };
        let is_lossy = |bytes: &[u8]| wstack_text::decode(bytes).is_lossy;
        let beyond_ascii = |bytes: &[u8]| -> Vec<u8> {
            bytes
                .iter()
                .copied()
                .filter(|byte| !byte.is_ascii())
                .collect()
        };
        (is_lossy(before) || is_lossy(after)) && beyond_ascii(before) != beyond_ascii(after)
    }

    fn read<I: Input>(&self, bytes: Option<&[u8]>) -> Result<Option<I>, Gap> {
        bytes
            .map(|it| parse(&self.path, it, self.max_bytes))
            .transpose()
    }
}

/// A file that is not taken from the index, by the index's rules. Call it within `off_thread`.
pub fn parse<I: Input>(path: &str, bytes: &[u8], max_bytes: u64) -> Result<I, Gap> {
    if bytes.len() as u64 > max_bytes {
        return Err(Gap::TooLarge);
    }
    let text = Text::decode(path, bytes)?;
    I::from_text(
        Some(text)
            .filter(|it| !it.is_generated)
            .ok_or(Gap::Generated)?,
    )
}

#[derive(Default)]
pub struct Introduced {
    pub findings: Vec<Finding>,
    pub gaps: Gaps,
}

impl Introduced {
    /// For a check that needs only the one file.
    pub async fn by<I: Input>(
        changes: Vec<Change>,
        check: impl Fn(&I) -> Vec<Finding> + Send + 'static,
    ) -> Result<Self> {
        Self::comparing(changes, move |before, after| {
            newly(before.map(&check).unwrap_or_default(), check(after))
        })
        .await
    }

    /// For a check that compares a file's two states itself. A removed file is left out.
    pub async fn comparing<I: Input>(
        changes: Vec<Change>,
        compare: impl Fn(Option<&I>, &I) -> Vec<Finding> + Send + 'static,
    ) -> Result<Self> {
        if changes.is_empty() {
            return Ok(Self::default());
        }
        off_thread(move || {
            let mut all = Self::default();
            for change in changes {
                let before = change.before::<I>().ok().flatten();
                match change.after::<I>() {
                    Err(gap) => all.gaps.add(change.path, gap),
                    Ok(None) => {}
                    Ok(Some(after)) => {
                        all.findings.extend(compare(before.as_ref(), &after));
                        // Syntax that the grammar never knew would otherwise be mentioned at every
                        // edit.
                        let is_old = before.is_some_and(|it| it.flaw().is_some());
                        after
                            .flaw()
                            .filter(|_| !is_old)
                            .into_iter()
                            .for_each(|gap| all.gaps.add(change.path.clone(), gap));
                    }
                }
            }
            Ok(all)
        })
        .await
    }
}

/// Those of `after` that `before` does not have as often.
pub fn newly(before: Vec<Finding>, mut after: Vec<Finding>) -> Vec<Finding> {
    let mut old = HashMap::<_, usize>::new();
    before
        .into_iter()
        .for_each(|it| *old.entry((it.path, it.rule, it.subject)).or_default() += 1);
    after.retain(|it| {
        let left = old
            .get_mut(&(it.path.clone(), it.rule, it.subject.clone()))
            .filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_none()
    });
    after
}

/// Turns what a change brought in into a verdict, and counts it.
pub struct Reporter {
    findings: Counter,
    blocked: Counter,
    gaps: Counter,
}

impl Reporter {
    pub fn new(host: &Host) -> Self {
        Self {
            findings: host.counter("findings"),
            blocked: host.counter("blocked"),
            gaps: host.counter("notAnalysed"),
        }
    }

    /// `Block` is for `BeforeTool` only. A file that could not be analysed is mentioned, and blocks
    /// nothing.
    pub fn verdict<T>(
        &self,
        heading: &str,
        introduced: &Introduced,
        limit: usize,
        severity: Severity,
        cx: &Context,
    ) -> Verdict<T> {
        let Introduced { findings, gaps } = introduced;
        self.findings.add(findings.len() as u64);
        self.gaps.add(gaps.iter().len() as u64);
        let heading = Vec::from_iter((!findings.is_empty()).then(|| heading.to_owned()));
        let text = [
            heading,
            report::lines(findings, limit, cx),
            report::gap_lines(gaps, cx),
        ]
        .concat()
        .join("\n");
        match severity {
            _ if text.is_empty() => Verdict::Continue,
            Severity::Block if !findings.is_empty() => {
                self.blocked.increment();
                Verdict::Block(format!("{text}\nNothing was written."))
            }
            _ => Verdict::Note(text),
        }
    }
}
