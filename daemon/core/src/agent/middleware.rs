//! Layers around a piece of work, each of which may change what goes in and what comes out.

use std::sync::{Arc, Mutex};

use wstack_api::{BoxFuture, Error, Result, contain, lock};

/// One layer around a piece of work.
pub trait Middleware<In, Out>: Send + Sync {
    /// Handles an input, usually by passing it, or a changed one, to `next`.
    fn handle<'a>(&'a self, input: In, next: Next<'a, In, Out>) -> BoxFuture<'a, Result<Out>>;
}

/// What becomes of a layer's own error or panic. One from further in always passes through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    /// End the work with that error.
    Propagate,
    /// Go on as if the layer were not there. What lies within it still runs only once, so the error
    /// of a layer that gave up on it halfway is propagated.
    Skip,
}

type Work<'a, In, Out> = dyn Fn(In) -> BoxFuture<'a, Result<Out>> + Send + Sync + 'a;
type Judge = dyn Fn(&str, &Error) -> Boundary + Send + Sync;

/// Layers around a piece of work. The first is outermost.
pub struct Pipeline<In, Out = In> {
    layers: Vec<(String, Box<dyn Middleware<In, Out>>)>,
    boundary: Box<Judge>,
}

/// The layers within this one, and the work itself.
pub struct Next<'a, In, Out>(Box<Work<'a, In, Out>>);

impl<'a, In, Out> Next<'a, In, Out> {
    /// Passes an input inwards.
    pub fn run(&self, input: In) -> BoxFuture<'a, Result<Out>> {
        (self.0)(input)
    }
}

fn given_up() -> Error {
    Error::cancelled("a layer gave up on the work within it")
}

impl<In, Out> Default for Pipeline<In, Out> {
    fn default() -> Self {
        Self {
            layers: Vec::new(),
            boundary: Box::new(|_, _| Boundary::Propagate),
        }
    }
}

impl<In: Clone + Send + Sync + 'static, Out: Clone + Send + 'static> Pipeline<In, Out> {
    /// Adds a layer inside those that are there.
    #[must_use]
    pub fn with(mut self, name: &str, layer: impl Middleware<In, Out> + 'static) -> Self {
        self.layers.push((name.into(), Box::new(layer)));
        self
    }

    /// Sets who decides what becomes of a layer's error. `judge` gets that layer's name.
    #[must_use]
    pub fn on_error(
        self,
        judge: impl Fn(&str, &Error) -> Boundary + Send + Sync + 'static,
    ) -> Self {
        Self {
            boundary: Box::new(judge),
            ..self
        }
    }

    /// Runs `work` inside the layers.
    pub async fn run<F>(&self, input: In, work: impl Fn(In) -> F + Send + Sync) -> Result<Out>
    where
        F: Future<Output = Result<Out>> + Send,
    {
        self.run_from(0, input, &work).await
    }

    fn run_from<'a, F>(
        &'a self,
        position: usize,
        input: In,
        work: &'a (impl Fn(In) -> F + Send + Sync),
    ) -> BoxFuture<'a, Result<Out>>
    where
        F: Future<Output = Result<Out>> + Send + 'a,
    {
        let Some((name, layer)) = self.layers.get(position) else {
            return Box::pin(work(input));
        };
        Box::pin(async move {
            let inner: Arc<Mutex<Option<Result<Out>>>> = Arc::default();
            let watched = inner.clone();
            let next = Next(Box::new(move |input| {
                let watched = watched.clone();
                Box::pin(async move {
                    *lock(&watched) = Some(Err(given_up()));
                    let outcome = contain(self.run_from(position + 1, input, work)).await;
                    *lock(&watched) = Some(outcome.clone());
                    outcome
                })
            }));
            let error = match contain(async { layer.handle(input.clone(), next).await }).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            let inner = lock(&inner).take();
            let is_own = match &inner {
                Some(Err(from_within)) => *from_within != error && *from_within != given_up(),
                _ => true,
            };
            if !is_own || (self.boundary)(name, &error) == Boundary::Propagate {
                return Err(error);
            }
            tracing::warn!(
                "the middleware {name} failed, and was skipped: {}",
                error.message
            );
            match inner {
                Some(outcome) => outcome,
                None => self.run_from(position + 1, input, work).await,
            }
        })
    }
}
