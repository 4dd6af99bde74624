//! Threads for analysis. They have room to recurse, and give way to sessions.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Builder, scope};

use wstack_api::{CancellationToken, Error, Result};

const STACK_BYTES: usize = 64 << 20;
const MAX_THREADS: usize = 8;

/// Runs any work on syntax trees. A panic comes back as an error.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, finished) = tokio::sync::oneshot::channel();
    let started = builder().spawn(move || {
        give_way();
        _ = done.send(work());
    });
    started.map_err(|cause| Error::io("start a thread", cause))?;
    finished.await.map_err(|_| {
        Error::failed("internal error in the analysis").hint("`wstack daemon logs` has the details")
    })?
}

/// In the items' order, and `None` for those that a cancel left undone. Call it within
/// [`off_thread`].
pub(crate) fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    cancel: &CancellationToken,
    work: impl Fn(&I) -> T + Sync,
) -> Vec<Option<T>> {
    let next = AtomicUsize::new(0);
    let share = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(
            taken
                .take_while(|at| *at < items.len() && !cancel.is_cancelled())
                .map(|at| (at, work(&items[at]))),
        )
    };
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    scope(|threads| {
        let others: Vec<_> = (1..CORES.min(MAX_THREADS).min(items.len()))
            .filter_map(|_| builder().spawn_scoped(threads, share).ok())
            .collect();
        let own = share();
        let theirs = others.into_iter().flat_map(|it| {
            it.join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        own.into_iter()
            .chain(theirs)
            .for_each(|(at, result)| results[at] = Some(result));
    });
    results
}

pub(crate) fn builder() -> Builder {
    Builder::new()
        .name("analysis".into())
        .stack_size(STACK_BYTES)
}

/// On Linux a thread has its own niceness, which those that it starts inherit.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
}
