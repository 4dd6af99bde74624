//! Standard input, with a way to tell that it has ended. `rmcp` lets calls run on for a while after
//! that.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

#[derive(Clone, Default)]
pub struct Input(Arc<AtomicBool>);

impl Input {
    pub fn reader(&self) -> impl AsyncRead + use<> {
        tokio::io::stdin().chain(End(self.clone()))
    }

    pub fn has_ended(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

struct End(Input);

impl AsyncRead for End {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.0.store(true, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}
