//! Imports and bases lead from one declaration to the next, so no limit on a tree's depth keeps
//! their chains short.

use std::cell::Cell;

const MAX_LINKS: usize = 1000;

/// For what a chain that is too long might have led to.
pub const UNFOLLOWED: &str = "a chain too long to follow";

thread_local! {
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

/// Hold one for each level of a recursion along a chain.
pub struct Link(());

impl Link {
    /// `None` if the thread holds too many.
    pub fn next() -> Option<Self> {
        (OPEN.get() < MAX_LINKS).then(|| {
            OPEN.set(OPEN.get() + 1);
            Self(())
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        OPEN.set(OPEN.get() - 1);
    }
}
