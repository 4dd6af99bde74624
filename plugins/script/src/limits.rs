//! Ends the process when the plugin takes too much time or memory. An exception could be caught.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rquickjs::allocator::{Allocator, RustAllocator};

/// The daemon shows what stands on standard error as the reason.
pub fn give_up(reason: &str) -> ! {
    eprintln!("{reason}");
    std::process::exit(1)
}

/// Watches each stretch of JavaScript from another thread, since the engine cannot interrupt every
/// built-in. The daemon times its own requests; this also catches a timer's callback.
#[derive(Clone)]
pub struct Watchdog(Arc<(Mutex<Watch>, Condvar)>);

#[derive(Default)]
struct Watch {
    limit: Option<Duration>,
    busy_since: Option<Instant>,
    /// The thread has found nothing to time, and waits to be told.
    is_asleep: bool,
}

impl Watchdog {
    /// Returns once the thread runs, because starting one takes calls that are about to be
    /// forbidden.
    pub fn start() -> Self {
        let (watchdog, (running, is_running)) = (Self(Arc::default()), std::sync::mpsc::channel());
        let watching = watchdog.clone();
        std::thread::spawn(move || {
            _ = running.send(());
            watching.watch();
        });
        _ = is_running.recv();
        watchdog
    }

    pub fn allow(&self, limit: Duration) {
        self.state().limit = Some(limit);
        self.0.1.notify_one();
    }

    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut state = self.state();
        state.busy_since = Some(Instant::now());
        if std::mem::take(&mut state.is_asleep) {
            self.0.1.notify_one();
        }
        drop(state);
        let outcome = work();
        self.state().busy_since = None;
        outcome
    }

    fn watch(&self) -> ! {
        let mut state = self.state();
        loop {
            let timed = state.limit.zip(state.busy_since);
            state.is_asleep = timed.is_none();
            let left = timed.map_or(Duration::MAX, |(limit, since)| {
                let too_long = || {
                    give_up(&format!(
                        "it ran for more than {} ms without a pause",
                        limit.as_millis()
                    ))
                };
                limit.checked_sub(since.elapsed()).unwrap_or_else(too_long)
            });
            state = self
                .0
                .1
                .wait_timeout(state, left)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    fn state(&self) -> MutexGuard<'_, Watch> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct CappedAllocator {
    used: usize,
    limit: usize,
}

impl CappedAllocator {
    pub fn new(limit: usize) -> Self {
        Self { used: 0, limit }
    }

    #[allow(unsafe_code)]
    fn within_limit(&mut self, size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let block = if self.used.saturating_add(size) > self.limit {
            std::ptr::null_mut()
        } else {
            allocate()
        };
        if block.is_null() {
            give_up(&format!(
                "it needed more than {} MiB of memory (`scripts.maxMemoryMb`)",
                self.limit >> 20
            ));
        }
        // SAFETY: the block has just come from this allocator.
        self.used += unsafe { RustAllocator::usable_size(block) };
        block
    }
}

// SAFETY: every block comes from `RustAllocator` and goes back to it, under the same contract.
#[allow(unsafe_code)]
unsafe impl Allocator for CappedAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.within_limit(size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.within_limit(count.saturating_mul(size), || {
            RustAllocator.calloc(count.max(1), size.max(1))
        })
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.used -= RustAllocator::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        self.used -= unsafe { RustAllocator::usable_size(block) };
        self.within_limit(size, || unsafe { RustAllocator.realloc(block, size) })
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}
