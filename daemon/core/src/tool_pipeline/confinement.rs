//! What the sandbox means for a call. File tools run outside it, and must not become a way around.

use std::path::Path;

use wstack_api::protocol::{ReasonKind, RequestReason};
use wstack_api::{Effect, Effects, blocking};
use wstack_sandbox::Access;

use crate::scope::ScopeSettings;

/// Says how a call would reach beyond the sandbox, if it would. Only a person can approve that.
pub fn reach_beyond(effects: &Effects, settings: &ScopeSettings) -> Option<RequestReason> {
    let sandbox = settings.sandbox()?;
    if effects.is_unconfined() {
        let message = "this command would run outside the sandbox";
        return Some(RequestReason::new(ReasonKind::OutsideSandbox, message));
    }
    let is_by_file_tool = effects.scripts().next().is_none();
    for effect in effects.iter() {
        if let Effect::Read(path) = effect
            && is_by_file_tool
            && sandbox.hides(path.absolute())
        {
            let message = format!("the sandbox hides `{path}`");
            return Some(RequestReason::new(ReasonKind::ProtectedFile, message));
        }
    }
    // What a command changes is up to the sandbox. Anything else is written from outside.
    let paths: Vec<_> = if is_by_file_tool {
        effects.written_paths().collect()
    } else {
        effects.writes().map(|write| &write.path).collect()
    };
    paths.first()?;
    let layout = sandbox.survey();
    let closed = paths
        .into_iter()
        .find(|path| match layout.access_to(path.absolute()) {
            Access::ReadOnly => path.is_in_project(),
            access => !access.is_writable(),
        })?;
    let message = format!("the sandbox protects `{closed}`");
    Some(RequestReason::new(ReasonKind::ProtectedFile, message))
}

/// Tells the sandbox what an approved call is about to change from outside.
pub fn announce(effects: &Effects, settings: &ScopeSettings) {
    let Some(sandbox) = settings.sandbox() else {
        return;
    };
    if effects.is_unconfined() {
        sandbox.expect_change(Path::new("/"));
    }
    for write in effects.writes() {
        sandbox.expect_change(write.path.absolute());
    }
}

/// Returns a sentence for each thing that the sandbox has refused a call that has run.
pub async fn refusals(effects: &Effects, output: &str, settings: &ScopeSettings) -> Vec<String> {
    let Some(sandbox) = settings.sandbox() else {
        return Vec::new();
    };
    let inspected = sandbox.clone();
    let news = blocking(move || Ok(inspected.take_news())).await;
    let mut refusals = news.unwrap_or_else(|error| vec![error.message]);
    if let Some(script) = effects.scripts().next()
        && !effects.is_unconfined()
    {
        refusals.extend(sandbox.explain(&script.text, output, &settings.workspace));
    }
    refusals
}
