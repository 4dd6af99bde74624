//! Standard input, with a way to tell that it has ended. `rmcp` lets calls run on for a while after
//! that.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

/// Standard input. Its clones share whether it has ended.
#[derive(Clone, Default)]
pub struct Input(Arc<AtomicBool>);

impl Input {
    /// Returns a reader of standard input that notes its end.
    pub fn reader(&self) -> impl AsyncRead + use<> {
        tokio::io::stdin().chain(End(self.0.clone()))
    }

    /// Returns whether such a reader has reached the end.
    pub fn has_ended(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// An empty reader that sets a flag when it is reached.
struct End(Arc<AtomicBool>);

impl AsyncRead for End {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.store(true, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}
