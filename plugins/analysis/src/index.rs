//! One project's files, and what has been worked out from each.
//!
//! Every use compares the files with the disk first, so the index is never stale and needs no
//! watcher.

mod listing;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::{Context, Error, Result, lock};

use self::listing::{Listing, Stamp};
use crate::workers::in_parallel;
use crate::{Gap, Gaps, Input, Text, language_of, off_thread};

/// The `index` key of a config file, which the daemon lends.
#[derive(Debug, Clone, Copy, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IndexSettings {
    #[default(1_000_000)]
    pub max_file_bytes: u64,
    #[default(600)]
    idle_seconds: u64,
}

impl IndexSettings {
    pub fn of(cx: &Context) -> Self {
        cx.service().unwrap_or_default()
    }
}

/// Something that is worked out from one file alone, and kept until that file changes.
pub trait Facet: Sized + Send + Sync + 'static {
    type Input: Input;
    /// Generated code is left out of what is reported, but what it uses is in use.
    const READS_GENERATED: bool = false;

    fn of(input: &Self::Input) -> Self;

    fn wants(path: &str) -> bool {
        language_of(path).is_some()
    }
}

/// What some of a project's files gave, in the order of their paths.
pub struct Files<T> {
    pub found: Vec<(Arc<str>, T)>,
    pub gaps: Gaps,
}

impl<T> Files<T> {
    pub fn get(&self, path: &str) -> Option<&T> {
        self.found
            .binary_search_by(|(it, _)| (**it).cmp(path))
            .ok()
            .map(|at| &self.found[at].1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Arc<str>, &T)> + Clone {
        self.found.iter().map(|(path, it)| (path, it))
    }

    /// Replaces, adds or removes one file, as for a change that is only proposed.
    pub fn set(&mut self, path: &str, value: Option<T>) {
        let (start, end) = (
            self.found.partition_point(|(it, _)| **it < *path),
            self.found.partition_point(|(it, _)| **it <= *path),
        );
        self.found
            .splice(start..end, value.map(|it| (path.into(), it)));
    }

    fn add(&mut self, path: &Arc<str>, Analysed { value, gap }: Analysed<T>) {
        self.found.extend(value.map(|it| (path.clone(), it)));
        gap.into_iter()
            .for_each(|gap| self.gaps.add(path.clone(), gap));
    }
}

impl<T> Default for Files<T> {
    fn default() -> Self {
        Self {
            found: Vec::new(),
            gaps: Gaps::default(),
        }
    }
}

impl<T: Clone> Clone for Files<T> {
    fn clone(&self) -> Self {
        Self {
            found: self.found.clone(),
            gaps: self.gaps.clone(),
        }
    }
}

#[derive(Clone)]
struct Analysed<T> {
    value: Option<T>,
    gap: Option<Gap>,
}

impl<T> Analysed<T> {
    const DENIED: Self = Self {
        value: None,
        gap: Some(Gap::Denied),
    };
}

type Shelf<F> = Mutex<HashMap<Arc<str>, (Stamp, Analysed<Arc<F>>)>>;

/// Get it with `host.project_shared()`. It costs nothing until it is used, and lets go when it is
/// idle.
#[derive(Default)]
pub struct Index {
    listing: Mutex<Listing>,
    shelves: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    /// Set while a task waits for it.
    release_at: Mutex<Option<Instant>>,
}

impl Index {
    /// The facet of each file that it and `admits` want, and that the session may read.
    pub async fn files<F: Facet>(
        self: &Arc<Self>,
        cx: &Context,
        admits: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Files<Arc<F>>> {
        self.files_up_to(IndexSettings::of(cx).max_file_bytes, cx, admits)
            .await
    }

    /// The same, with another limit on a file's size.
    pub async fn files_up_to<F: Facet>(
        self: &Arc<Self>,
        max_bytes: u64,
        cx: &Context,
        admits: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Files<Arc<F>>> {
        let index = self.clone();
        self.with_paths(
            cx,
            move |path| F::wants(path) && admits(path),
            move |paths, cx| index.refresh(paths, max_bytes, cx),
        )
        .await
    }

    /// Analyses files afresh and keeps nothing, for a result that depends on options.
    pub async fn scan<I: Input, T: Send + 'static>(
        self: &Arc<Self>,
        cx: &Context,
        admits: impl Fn(&str) -> bool + Send + 'static,
        work: impl Fn(&I) -> T + Send + Sync + 'static,
    ) -> Result<Files<T>> {
        let scanning = move |paths: &[&Arc<str>], cx: &Context| {
            let (root, limit, mut files) = (
                &cx.workspace().root,
                IndexSettings::of(cx).max_file_bytes,
                Files::default(),
            );
            let all = in_parallel(paths, cx.cancellation(), |path| {
                match cx.may_read(&root.join(&***path)) {
                    true => analyse(root, path, limit, false, &work),
                    false => Analysed::DENIED,
                }
            });
            paths
                .iter()
                .zip(all)
                .filter_map(|(path, it)| Some((path, it?)))
                .for_each(|(path, it)| files.add(path, it));
            files
        };
        self.with_paths(cx, admits, scanning).await
    }

    /// The paths alone.
    pub async fn paths(
        self: &Arc<Self>,
        cx: &Context,
        admits: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Vec<Arc<str>>> {
        let listing = |paths: &[&Arc<str>], cx: &Context| {
            let readable = paths
                .iter()
                .filter(|it| cx.may_read(&cx.workspace().root.join(&****it)));
            Files {
                found: readable.map(|&it| (it.clone(), ())).collect(),
                gaps: Gaps::default(),
            }
        };
        Ok(self
            .with_paths(cx, admits, listing)
            .await?
            .found
            .into_iter()
            .map(|(path, ())| path)
            .collect())
    }

    /// How many files have this facet in memory, and their gaps. `None` while that is being worked
    /// out.
    pub fn held<F: Facet>(&self) -> Option<(usize, Gaps)> {
        let mut files = Files::default();
        self.shelf::<F>()
            .try_lock()
            .ok()?
            .iter()
            .for_each(|(path, (_, it))| files.add(path, it.clone()));
        Some((files.found.len(), files.gaps))
    }

    /// `work` must leave out what the session may not read.
    async fn with_paths<T: Send + 'static>(
        self: &Arc<Self>,
        cx: &Context,
        admits: impl Fn(&str) -> bool + Send + 'static,
        work: impl FnOnce(&[&Arc<str>], &Context) -> Files<T> + Send + 'static,
    ) -> Result<Files<T>> {
        let (index, cx, runtime) = (self.clone(), cx.clone(), tokio::runtime::Handle::current());
        off_thread(move || {
            let (all, gaps) = lock(&index.listing).current(&cx)?;
            let mut files = work(&Vec::from_iter(all.iter().filter(|it| admits(it))), &cx);
            files.gaps.extend(gaps);
            index.release_when_idle(
                Duration::from_secs(IndexSettings::of(&cx).idle_seconds.min(1 << 30)),
                &runtime,
            );
            if cx.cancellation().is_cancelled() {
                Err(Error::cancelled("interrupted"))
            } else {
                Ok(files)
            }
        })
        .await
    }

    fn refresh<F: Facet>(&self, paths: &[&Arc<str>], limit: u64, cx: &Context) -> Files<Arc<F>> {
        let (root, shelf) = (&cx.workspace().root, self.shelf::<F>());
        // A second session waits here, and then finds the work done.
        let mut shelf = lock(&shelf);
        // A warm search is mostly this, so all that is done for each file is spread over the cores.
        let look_up = |path: &Arc<str>, file: &mut PathBuf| {
            file.clone_from(root);
            file.push(&**path);
            if !cx.may_read(file) {
                return Ok(Analysed::DENIED);
            }
            let now = Stamp::of(file).within(limit);
            shelf
                .get(path)
                .filter(|(then, _)| then.still_holds(&now))
                .map(|(_, it)| it.clone())
                .ok_or(now)
        };
        let known = in_parallel(
            &Vec::from_iter(paths.chunks(64)),
            cx.cancellation(),
            |some| {
                let mut file = PathBuf::new();
                Vec::from_iter(
                    some.iter()
                        .map(|&path| (path.clone(), look_up(path, &mut file))),
                )
            },
        );
        let known: Vec<_> = known.into_iter().flatten().flatten().collect();
        let stale: Vec<_> = known
            .iter()
            .filter_map(|(path, it)| Some((path, it.as_ref().err()?)))
            .collect();
        let fresh = in_parallel(&stale, cx.cancellation(), |(path, _)| {
            analyse(root, path, limit, F::READS_GENERATED, |input| {
                Arc::new(F::of(input))
            })
        });
        shelf.extend(
            stale
                .into_iter()
                .zip(fresh)
                .filter_map(|((path, stamp), it)| Some((path.clone(), (stamp.clone(), it?)))),
        );
        if shelf.len() > paths.len() {
            let listed = lock(&self.listing).last();
            shelf.retain(|path, _| listed.binary_search(path).is_ok());
        }
        let mut files = Files::default();
        for (path, it) in known {
            it.ok()
                .or_else(|| Some(shelf.get(&path)?.1.clone()))
                .into_iter()
                .for_each(|it| files.add(&path, it));
        }
        files
    }

    fn shelf<F: Facet>(&self) -> Arc<Shelf<F>> {
        let shelf = lock(&self.shelves)
            .entry(TypeId::of::<F>())
            .or_insert_with(|| Arc::new(Shelf::<F>::default()))
            .clone();
        shelf
            .downcast()
            .expect("a shelf is kept under its facet's type")
    }

    fn release_when_idle(self: &Arc<Self>, idle: Duration, runtime: &tokio::runtime::Handle) {
        let due = Instant::now() + idle;
        if lock(&self.release_at)
            .replace(due)
            .is_none_or(|awaited| due < awaited)
        {
            runtime.spawn(Self::release(Arc::downgrade(self), due));
        }
    }

    async fn release(index: Weak<Self>, mut due: Instant) -> Option<()> {
        loop {
            tokio::time::sleep_until(due.into()).await;
            let index = index.upgrade()?;
            let mut release_at = lock(&index.release_at);
            if release_at.take_if(|it| *it <= due).is_some() {
                let index = index.clone();
                tokio::task::spawn_blocking(move || {
                    drop(std::mem::take(&mut *lock(&index.shelves)));
                    *lock(&index.listing) = Listing::default();
                });
            }
            due = (*release_at)?;
        }
    }
}

fn analyse<I: Input, T>(
    root: &Path,
    path: &Arc<str>,
    limit: u64,
    reads_generated: bool,
    work: impl Fn(&I) -> T,
) -> Analysed<T> {
    let attempt = || {
        let (file, unreadable) = (root.join(&**path), |cause: std::io::Error| {
            Gap::Other(format!("cannot be read: {}", cause.kind()))
        });
        match file.symlink_metadata().map_err(unreadable)? {
            found if !found.is_file() => {
                return Err(Gap::Other("skipped, since it is not a regular file".into()));
            }
            found if found.len() > limit => return Err(Gap::TooLarge),
            _ => {}
        }
        let bytes = wstack_api::resolved::read(&file).map_err(unreadable)?;
        let text = Text::decode(path.clone(), &bytes)?;
        if text.is_generated && !reads_generated {
            return Err(Gap::Generated);
        }
        // This comes before a syntax error, which it may well have caused.
        let misread = text.misread();
        let input = I::from_text(text)?;
        Ok(Analysed {
            value: Some(work(&input)),
            gap: misread.or_else(|| input.flaw()),
        })
    };
    // One file that trips the analysis must not cost the project's result.
    let outcome = catch_unwind(AssertUnwindSafe(attempt))
        .unwrap_or_else(|_| Err(Gap::Other("skipped after an internal error".into())));
    outcome.unwrap_or_else(|gap| Analysed {
        value: None,
        gap: Some(gap),
    })
}
