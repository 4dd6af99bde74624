//! Finds out who lets a call run: the policy, a hook or a person.

use std::sync::Arc;

use wstack_api::hooks::{Approval, BeforePrompt};
use wstack_api::protocol::{ReasonKind, RequestReason};
use wstack_api::{AddressRules, Effect, Effects, Error, ErrorKind, ProjectPath, Result, ToolSpec};

use super::call::{Call, Proposal};
use super::confinement;
use super::guards::check_mode;
use super::prompter::{Prompter, Question};
use super::rehearing::Rehearing;
use crate::basics::Basics;
use crate::hooks::Hooks;
use crate::permission::{Judgement, Rule};
use crate::scope::{Scope, needing_approval};
use crate::session::Refusals;

/// Gets permission for calls that the guards have let through.
pub(super) struct Authorizer {
    scope: Arc<Scope>,
    hooks: Arc<Hooks>,
    refusals: Arc<Refusals>,
    prompter: Arc<Prompter>,
    /// Whether a person typed the calls, and so has approved them already.
    is_typed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum ApprovedBy {
    /// The mode, a rule or a hook.
    Settings,
    Person,
}

impl Authorizer {
    pub fn new(basics: &Basics, prompter: Arc<Prompter>, is_typed: bool) -> Self {
        Self {
            scope: basics.scope.clone(),
            hooks: basics.hooks.clone(),
            refusals: basics.refusals.clone(),
            prompter,
            is_typed,
        }
    }

    /// Lets the call through once the earlier ones are decided, and the rules, a hook or a person
    /// agree.
    pub async fn authorize(&self, call: &mut Call<'_>, proposal: &Proposal) -> Result<()> {
        call.place.wait_for_earlier_calls().await;
        self.refusals.check_reply()?;
        let settings = &self.scope.settings;
        let rehearing = Rehearing::new(settings, &proposal.tool, &call.effects);
        // The mode may have changed since the guards looked.
        check_mode(settings, &proposal.tool, &call.effects)?;
        let from_hook = call.take_approval();
        let hosts = if proposal.is_host_configured {
            Vec::new()
        } else {
            self.scope.addresses.unapproved_hosts(&call.effects)
        };
        if hosts.is_empty() {
            self.decide(call, &proposal.tool, from_hook, None, rehearing)
                .await?;
        } else {
            let tool = needing_approval(&proposal.tool);
            let why = format!(
                "the model composed this address; approving it opens {} for this session",
                hosts.join(", ")
            );
            let reason = RequestReason::new(ReasonKind::Host, why);
            let deciding = self.decide(call, &tool, from_hook, Some(reason), rehearing);
            if deciding.await? == ApprovedBy::Person {
                self.scope.addresses.approve_hosts(&hosts);
            }
        }
        call.place.mark_decided();
        Ok(())
    }

    /// Weighs the policy against the hooks' word, and asks if neither settles it. `reason` is for a
    /// person who is asked.
    async fn decide(
        &self,
        call: &Call<'_>,
        tool: &ToolSpec,
        from_hook: Option<Approval>,
        reason: Option<RequestReason>,
        rehearing: Rehearing,
    ) -> Result<ApprovedBy> {
        let settings = &self.scope.settings;
        // These are the rules to offer for "always", if the call needs asking about.
        let mut to_ask = match settings.judge(tool, &call.effects) {
            Judgement::Deny(refusal) => {
                self.open_outside(call, tool, from_hook.as_ref(), refusal)
                    .await?;
                // The mode may have changed while the request waited.
                check_mode(settings, tool, &call.effects)?;
                return Ok(ApprovedBy::Person);
            }
            Judgement::Allow => None,
            Judgement::Ask { always } => Some(always),
        };
        if let Some(demand) = self.demand_for_person(call, from_hook.as_ref()) {
            self.ask_person(call, demand, rehearing).await?;
            return Ok(ApprovedBy::Person);
        }
        if from_hook == Some(Approval::Given) {
            settings.judge_approved(tool, &call.effects)?;
            to_ask = None;
        }
        // The person sees the whole call, so their answer also stands for its approval.
        if self.open_closed_origin(call).await? {
            return Ok(ApprovedBy::Person);
        }
        let Some(rules) = to_ask else {
            return Ok(ApprovedBy::Settings);
        };
        if self.hooks_approve(call).await? {
            settings.judge_approved(tool, &call.effects)?;
            return Ok(ApprovedBy::Settings);
        }
        let policy = settings.policy();
        let question = Question {
            rules,
            offers_everywhere: reason.as_ref().map(|reason| reason.kind) == Some(ReasonKind::Host),
            reason,
            passes_under_auto: policy.leaves_to_auto(tool, &call.effects, &settings.workspace),
            rehearing: Some(rehearing.judging_as(tool)),
            ..Question::default()
        };
        self.prompter.ask(call, question).await?;
        Ok(ApprovedBy::Person)
    }

    /// Has a person open a file outside the project, which a tool must read to make its plan.
    /// Nothing of the file has been read so far.
    pub async fn open_for_planning(
        &self,
        call: &mut Call<'_>,
        tool: &ToolSpec,
        path: ProjectPath,
        refusal: Error,
    ) -> Result<()> {
        let is_pointless = tool.access.mutating && self.scope.settings.is_read_only();
        if is_pointless || call.cx.reach().opened_around(path.absolute()).is_some() {
            return Err(refusal);
        }
        call.place.wait_for_earlier_calls().await;
        self.refusals.check_reply()?;
        call.subject = self.scope.redactor.scrub(path.to_string()).await;
        call.effects = Effects::from(vec![Effect::Read(path)]);
        self.open_outside(call, tool, None, refusal).await
    }

    /// Lets a person who is attached approve a call that is refused only because it reaches outside
    /// the project. Any other refusal stands.
    async fn open_outside(
        &self,
        call: &Call<'_>,
        tool: &ToolSpec,
        from_hook: Option<&Approval>,
        refusal: Error,
    ) -> Result<()> {
        let settings = &self.scope.settings;
        let outside = settings
            .policy()
            .outside(tool, &call.effects, &settings.workspace);
        let Some(outside) = outside.filter(|outside| self.prompter.is_attended(outside.is_brief))
        else {
            return Err(refusal);
        };
        let mut question = Question {
            reason: self.demand_for_person(call, from_hook),
            is_brief: outside.is_brief,
            ..Question::default()
        };
        if question.reason.is_none() {
            question.reason = Some(leaving_project(&outside.paths, &call.effects));
            question.rules = outside.always;
        }
        // A hook may refuse the call too, but its approval opens nothing.
        self.hooks_approve(call).await?;
        match self.prompter.ask(call, question).await {
            Err(silence) if outside.is_brief && silence.kind != ErrorKind::Denied => {
                return Err(refusal);
            }
            answered => answered?,
        }
        for path in &outside.paths {
            call.cx.reach().open(path);
        }
        Ok(())
    }

    /// Returns the reason why only a person can approve the call, if there is one.
    fn demand_for_person(
        &self,
        call: &Call<'_>,
        from_hook: Option<&Approval>,
    ) -> Option<RequestReason> {
        let beyond = confinement::reach_beyond(&call.effects, &self.scope.settings);
        match from_hook {
            _ if beyond.is_some() && !self.is_typed => beyond,
            Some(Approval::Needed(why)) => Some(RequestReason::new(ReasonKind::Hook, why)),
            _ => None,
        }
    }

    /// Asks about a call that only a person can approve. No rule is offered, since none would do.
    async fn ask_person(
        &self,
        call: &Call<'_>,
        reason: RequestReason,
        rehearing: Rehearing,
    ) -> Result<()> {
        self.open_closed_origin(call).await?;
        // A hook may still refuse the call, or tell the person that it waits.
        self.hooks_approve(call).await?;
        let question = Question {
            reason: Some(reason),
            rehearing: Some(rehearing),
            ..Question::default()
        };
        self.prompter.ask(call, question).await
    }

    /// Has a person open the closed origin that the call would reach. Returns false if there is
    /// none.
    async fn open_closed_origin(&self, call: &Call<'_>) -> Result<bool> {
        let origins = self.scope.addresses.origins();
        for effect in call.effects.iter() {
            if let Effect::ClosedOrigin { origin, why } = effect
                && !origins.is_approved(origin)
            {
                let rule = Rule::for_address(origin);
                let block = Error::denied(format!("`{origin}` is closed: {why}")).hint(format!(
                    "the user can open it with `--allow '{rule}'` or \
                     `wstack permissions allow '{rule}'`"
                ));
                self.prompter.appeal(call, block, rule).await?;
                origins.approve(origin);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a `BeforePrompt` hook approves in the person's place. A hook's refusal is an error.
    async fn hooks_approve(&self, call: &Call<'_>) -> Result<bool> {
        let event = BeforePrompt {
            call_id: call.id.into(),
            tool: call.tool.clone(),
            input: call.input.clone(),
            effects: call.effects.clone(),
        };
        let mut is_approved = false;
        for plugin in self.hooks.plugins_at::<BeforePrompt>() {
            let consent = self.hooks.run_hook(&plugin, &event).await?;
            is_approved |= consent.approval == Some(Approval::Given);
        }
        Ok(is_approved)
    }
}

/// Returns the reason for asking about a call that reaches these paths outside the project.
fn leaving_project(paths: &[ProjectPath], effects: &Effects) -> RequestReason {
    let names: Vec<_> = paths.iter().map(|path| format!("`{path}`")).collect();
    let names = names.join(", ");
    let is_write = effects.written_paths().any(|path| paths.contains(path));
    let verb = if is_write { "write" } else { "read" };
    let message = format!("this would {verb} {names}, outside the project");
    RequestReason::new(ReasonKind::OutsideProject, message)
}
