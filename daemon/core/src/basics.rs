//! Builds the small parts that the tool pipeline, the model client and a turn all draw on.

use std::sync::{Arc, Weak};

use wstack_api::ContextBackend;

use crate::control::Control;
use crate::hooks::{Hearers, Hooks};
use crate::notices::Notices;
use crate::scope::Scope;
use crate::session::{Family, Refusals, Session};
use crate::setup::CallSetup;

/// The shared parts of one piece of work. A larger part's constructor takes those that it needs.
pub(crate) struct Basics {
    pub session: Arc<Session>,
    pub family: Family,
    pub control: Control,
    pub hooks: Arc<Hooks>,
    pub scope: Arc<Scope>,
    pub notices: Arc<Notices>,
    pub refusals: Arc<Refusals>,
}

impl Basics {
    /// Builds the parts for `runtime`, which is what their hooks will get as a context.
    pub fn new(
        session: &Arc<Session>,
        setup: &CallSetup,
        control: Control,
        hearers: Hearers,
        runtime: Weak<dyn ContextBackend>,
    ) -> Self {
        let family = Family {
            own: session.clone(),
            sponsors: setup.attachments.sponsors.as_slice().into(),
        };
        let hooks = Hooks::new(session.plugins.clone(), control.clone(), runtime, hearers);
        let hooks = Arc::new(hooks);
        let scope = Scope::new(
            setup.scope.clone(),
            &family,
            hooks.clone(),
            setup.parts.scrubber.clone(),
            control.stopped.clone(),
        );
        let notices = Notices::new(session.recorder.clone(), scope.redactor.clone());
        Self {
            session: session.clone(),
            family,
            control,
            hooks,
            scope: Arc::new(scope),
            notices: Arc::new(notices),
            refusals: Arc::default(),
        }
    }
}
