//! Decides from a call's effects whether it runs, asks first, or is refused.

mod checkouts;
mod commands;
mod paths;
mod rule;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use wstack_api::shell::Script;
use wstack_api::{
    Effect, Effects, Error, Permission, ProjectPath, Result, ToolSpec, Workspace, lock,
};

pub use self::checkouts::Checkouts;
use self::checkouts::rooted_at;
pub use self::commands::wildcard_match;
pub use self::rule::Rule;
use self::rule::Subject;

pub trait Policy: Send + Sync {
    fn judge(&self, tool: &ToolSpec, effects: &Effects, workspace: &Workspace) -> Judgement;

    /// For a call that the user has approved beforehand, and that no person will look at.
    fn judge_approved(
        &self,
        tool: &ToolSpec,
        effects: &Effects,
        workspace: &Workspace,
    ) -> Result<()> {
        if let Judgement::Deny(error) = self.judge(tool, effects, workspace) {
            Err(error)
        } else {
            Ok(())
        }
    }

    /// Whether the content of this resolved path may reach the model.
    fn may_read(&self, path: &Path, workspace: &Workspace) -> bool {
        path.starts_with(&workspace.root)
    }

    /// Whether [`rule_against_reading`](Self::rule_against_reading) can ever find a rule.
    fn has_rules_against_reading(&self) -> bool {
        false
    }

    /// The deny rule that keeps this resolved path's content from the model, also where a command
    /// would show it.
    fn rule_against_reading(&self, _path: &Path, _workspace: &Workspace) -> Option<Rule> {
        None
    }

    /// Whether a person has lifted this guard's block for good, for calls with this subject.
    fn lifts(&self, _guard: &str, _subject: &str) -> bool {
        false
    }

    /// Judges an address that a call comes across as it runs, such as a redirect's.
    fn check_address(&self, _address: &str, _workspace: &Workspace) -> Result<()> {
        Ok(())
    }

    /// Whether an origin that is otherwise closed, such as `http://localhost:3000`, may be reached.
    fn opens_origin(&self, _origin: &str) -> bool {
        false
    }

    /// Keeps the rules of an "always" answer. May block.
    fn remember(&self, _rules: &[Rule]) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug)]
pub enum Judgement {
    Allow,
    /// `always` would let the same call through next time; empty if no rule could.
    Ask {
        always: Vec<Rule>,
    },
    Deny(Error),
}

/// Which prompts answer themselves. No mode lifts a deny rule or a guard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    #[default]
    Ask,
    AcceptEdits,
    Yolo,
}

#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
}

/// Rules that can change while a turn runs.
pub trait SavedRules: Send + Sync {
    fn current(&self) -> Arc<Rules>;
    fn allow(&self, rules: &[Rule]) -> Result<()>;
}

impl SavedRules for Mutex<Arc<Rules>> {
    fn current(&self) -> Arc<Rules> {
        lock(self).clone()
    }

    fn allow(&self, rules: &[Rule]) -> Result<()> {
        Arc::make_mut(&mut lock(self))
            .allow
            .extend_from_slice(rules);
        Ok(())
    }
}

/// The default policy.
#[non_exhaustive]
pub struct RulePolicy {
    pub mode: Mode,
    pub rules: Rules,
    pub saved: Arc<dyn SavedRules>,
    /// Folders above the project whose saved deny rules hold in it too. Their patterns start from
    /// those folders.
    pub enclosing: Vec<(PathBuf, Arc<dyn SavedRules>)>,
    /// A deny rule for a path covers the same path in each of these.
    pub checkouts: Checkouts,
    /// Whether file tools are refused outside the project, instead of asking.
    pub confined: bool,
    /// The agent's own settings, which it may not change and file tools may not read.
    pub own_files: Option<PathBuf>,
    /// Folders of skills. File tools may read the skills in them, wherever those are.
    pub skill_folders: Vec<PathBuf>,
    /// Resolved paths of scripts that run unasked, as hooks do. Changing one is as good as running
    /// a command.
    pub hook_scripts: Vec<PathBuf>,
}

impl Default for RulePolicy {
    fn default() -> Self {
        let saved = Arc::new(Mutex::new(Arc::default()));
        Self {
            mode: Mode::Ask,
            rules: Rules::default(),
            saved,
            enclosing: Vec::new(),
            checkouts: Checkouts::default(),
            confined: true,
            own_files: None,
            skill_folders: Vec::new(),
            hook_scripts: Vec::new(),
        }
    }
}

impl Policy for RulePolicy {
    fn judge(&self, tool: &ToolSpec, effects: &Effects, workspace: &Workspace) -> Judgement {
        let case = Case {
            policy: self,
            saved: self.saved.current(),
            tool,
            effects,
            workspace,
        };
        let unasked =
            self.mode == Mode::Yolo || case.allow_rules().any(|rule| rule.covers_tool(&tool.name));
        if let Err(error) = case
            .check_denials(unasked)
            .and_then(|()| case.check_places())
        {
            return Judgement::Deny(error);
        }
        if unasked {
            return Judgement::Allow;
        }
        match case.missing_rules() {
            Some(always) if always.is_empty() => Judgement::Allow,
            always => Judgement::Ask {
                always: always.unwrap_or_default(),
            },
        }
    }

    fn judge_approved(
        &self,
        tool: &ToolSpec,
        effects: &Effects,
        workspace: &Workspace,
    ) -> Result<()> {
        let case = Case {
            policy: self,
            saved: self.saved.current(),
            tool,
            effects,
            workspace,
        };
        case.check_denials(true).and_then(|()| case.check_places())
    }

    fn may_read(&self, path: &Path, workspace: &Workspace) -> bool {
        let saved = self.saved.current();
        let mut grants = self.rules.allow.iter().chain(&saved.allow);
        let is_within_reach = !self.is_own_file(path, workspace)
            && (path.starts_with(&workspace.root)
                || !self.confined
                || grants.any(|rule| rule.opens(path, workspace)));
        self.rule_against_reading(path, workspace).is_none()
            && (is_within_reach || self.is_in_skill(path))
    }

    fn has_rules_against_reading(&self) -> bool {
        // A command's plan starts with this question, and is made before its call is judged.
        self.checkouts.forget();
        let mut saved = self
            .enclosing
            .iter()
            .map(|(_, saved)| saved)
            .chain([&self.saved]);
        self.rules.deny.iter().any(Rule::is_about_reads)
            || saved.any(|saved| saved.current().deny.iter().any(Rule::is_about_reads))
    }

    fn rule_against_reading(&self, path: &Path, workspace: &Workspace) -> Option<Rule> {
        self.first_denial(workspace, |rule, workspace| {
            let hides = |workspace: &Workspace| rule.hides(path, workspace);
            let hides_elsewhere = || self.checkouts.extend_denial(rule, path, workspace, hides);
            (rule.is_about_reads() && (hides(workspace) || hides_elsewhere())).then(|| rule.clone())
        })
    }

    fn lifts(&self, guard: &str, subject: &str) -> bool {
        self.saved
            .current()
            .allow
            .contains(&Rule::lifting(guard, subject))
    }

    fn check_address(&self, address: &str, workspace: &Workspace) -> Result<()> {
        let denial = self.first_denial(workspace, |rule, workspace| {
            rule.denies("fetch", Subject::Address(address), workspace)
                .then(|| rule.clone())
        });
        denial.map_or(Ok(()), |rule| {
            Err(refusal(format!(
                "`{address}` is denied by the rule `{rule}`"
            )))
        })
    }

    fn opens_origin(&self, origin: &str) -> bool {
        self.rules
            .allow
            .iter()
            .chain(&self.saved.current().allow)
            .any(|rule| rule.names_origin(origin))
    }

    fn remember(&self, rules: &[Rule]) -> Result<()> {
        self.saved.allow(rules)
    }
}

impl RulePolicy {
    /// Returns the first answer that `judge` has for a deny rule, which it gets with the workspace
    /// that it is for.
    fn first_denial<T>(
        &self,
        workspace: &Workspace,
        judge: impl Fn(&Rule, &Workspace) -> Option<T>,
    ) -> Option<T> {
        let saved = self.saved.current();
        let own = self
            .rules
            .deny
            .iter()
            .chain(&saved.deny)
            .find_map(|rule| judge(rule, workspace));
        own.or_else(|| {
            self.enclosing.iter().find_map(|(folder, saved)| {
                saved
                    .current()
                    .deny
                    .iter()
                    .find_map(|rule| judge(rule, &rooted_at(folder, workspace)))
            })
        })
    }

    fn is_in_skill(&self, path: &Path) -> bool {
        let listings = self.skill_folders.iter().flat_map(std::fs::read_dir);
        let mut skills = listings.flatten().flatten().map(|entry| entry.path());
        skills.any(|skill| path.starts_with(wstack_api::follow_links(&skill)) && skill.is_dir())
    }

    fn is_own_file(&self, path: &Path, workspace: &Workspace) -> bool {
        let holds_project = |own: &Path| workspace.root.starts_with(own) && workspace.root != own;
        self.own_files.as_deref().is_some_and(|own| {
            path.starts_with(own) && !(holds_project(own) && path.starts_with(&workspace.root))
        })
    }
}

/// One call before the policy.
struct Case<'a> {
    policy: &'a RulePolicy,
    saved: Arc<Rules>,
    tool: &'a ToolSpec,
    effects: &'a Effects,
    workspace: &'a Workspace,
}

impl Case<'_> {
    fn allow_rules(&self) -> impl Iterator<Item = &Rule> {
        self.policy.rules.allow.iter().chain(&self.saved.allow)
    }

    fn is_allowed(&self, subject: Subject<'_>) -> bool {
        self.allow_rules()
            .any(|rule| rule.allows(&self.tool.name, subject, self.workspace))
    }

    fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        let others = self.effects.iter().filter_map(|effect| match effect {
            Effect::Read(path) => Some(Subject::Read(path)),
            Effect::Write(write) => Some(Subject::Write(&write.path)),
            Effect::Modify(path) => Some(Subject::Write(path)),
            Effect::Fetch(address) => Some(Subject::Address(address)),
            _ => None,
        });
        self.effects.commands().map(Subject::Command).chain(others)
    }

    /// What cannot be checked is refused only if the call runs `unasked`; otherwise a person gets
    /// to look at it.
    fn check_denials(&self, unasked: bool) -> Result<()> {
        let name = &self.tool.name;

        if self.tool.access.permission == Permission::Deny {
            return Err(refusal(format!("`{name}` is switched off")));
        }
        self.policy.checkouts.forget();
        let denial = self.policy.first_denial(self.workspace, |rule, workspace| {
            self.check_rule(rule, workspace, unasked).err()
        });
        denial.map_or(Ok(()), Err)
    }

    fn check_rule(&self, rule: &Rule, workspace: &Workspace, unasked: bool) -> Result<()> {
        // The command's text does not name these, so the model is told which one is in the way.
        let foreseen = self.effects.scripts().flat_map(|script| &script.foreseen);
        let mut changes = foreseen.flat_map(|foreseen| &foreseen.changes);
        if let Some(path) = changes.find(|path| self.denies(rule, Subject::Write(path), workspace))
        {
            return Err(Error::denied(format!("denied by the rule `{rule}`: this would change `{path}`"))
                .hint("leave it out of the list itself, since a test in a loop is not followed; only the user can change the rules"));
        }
        if rule.covers_tool(&self.tool.name)
            || self
                .subjects()
                .any(|subject| self.denies(rule, subject, workspace))
        {
            return Err(refusal(format!("denied by the rule `{rule}`")));
        }
        let unclear = |script: &Script| match &script.hidden {
            Some(reason) => Some(reason.clone()),
            None => script
                .commands
                .iter()
                .any(|command| rule.might_deny(command))
                .then(|| "an argument is only known when it runs".into()),
        };
        if unasked
            && rule.is_about_commands()
            && let Some(reason) = self.effects.scripts().find_map(unclear)
        {
            return Err(Error::denied(format!(
                "cannot check this command against the deny rule `{rule}`: {reason}"
            ))
            .hint("write the command out plainly"));
        }
        Ok(())
    }

    fn denies(&self, rule: &Rule, subject: Subject<'_>, workspace: &Workspace) -> bool {
        let denies = |workspace: &Workspace| rule.denies(&self.tool.name, subject, workspace);
        match subject {
            _ if denies(workspace) => true,
            Subject::Read(path) | Subject::Write(path)
                if rule.concerns(&self.tool.name, subject) =>
            {
                self.policy
                    .checkouts
                    .extend_denial(rule, path.absolute(), workspace, denies)
            }
            _ => false,
        }
    }

    fn check_places(&self) -> Result<()> {
        let by_command = self.effects.scripts().next().is_some();
        for subject in self.subjects() {
            let (path, verb) = match subject {
                Subject::Read(_) if by_command => continue,
                Subject::Read(path)
                    if !path.is_in_project() && self.policy.is_in_skill(path.absolute()) =>
                {
                    continue;
                }
                Subject::Read(path) => (path, "read"),
                Subject::Write(path) => (path, "write"),
                _ => continue,
            };
            if self.policy.is_own_file(path.absolute(), self.workspace) {
                return Err(
                    Error::denied(format!("`{path}` is one of wstack's own files"))
                        .hint("leave it to the user"),
                );
            }
            if self.policy.confined
                && !by_command
                && !path.is_in_project()
                && !self.is_allowed(subject)
            {
                return Err(
                    Error::denied(format!("`{path}` is outside the project")).hint(format!(
                        "the user can allow it with `--allow '{}'`",
                        Rule::for_path(verb, path)
                    )),
                );
            }
        }
        Ok(())
    }

    /// The allow rules that the call lacks. `None` if no rule short of the whole tool would do.
    fn missing_rules(&self) -> Option<Vec<Rule>> {
        let confirms = self.tool.access.permission == Permission::Confirm;
        match &self.effects[..] {
            [Effect::Opaque] => {
                return Some(Vec::from_iter(
                    confirms.then(|| Rule::for_tool(&self.tool.name)),
                ));
            }
            _ if self.effects.is_unknown() => return None,
            _ => {}
        }
        let redirected: Vec<_> = (self
            .effects
            .scripts()
            .flat_map(|script| &script.redirections))
        .filter(|it| it.writes)
        .filter_map(|it| {
            Some(
                self.workspace
                    .resolve(it.target.path_from(it.directory.as_deref())?),
            )
        })
        .collect();
        let mut missing: Vec<Rule> = Vec::new();
        let mut judged_by_subject = false;
        for subject in self.subjects() {
            let needed = match subject {
                Subject::Command(command)
                    if confirms && !command.transparent && !command.implied =>
                {
                    Rule::for_command(command)
                }
                Subject::Address(address) if confirms => Rule::for_address(address),
                Subject::Read(path)
                    if !path.is_in_project() && !self.policy.is_in_skill(path.absolute()) =>
                {
                    Rule::for_path("read", path)
                }
                // A rule that allows `touch` allows what it does inside the project, but not
                // `> file`.
                Subject::Write(path)
                    if !self.is_ordinary(path)
                        || self.is_direct(path)
                        || redirected.contains(path) =>
                {
                    Rule::for_path("write", path)
                }
                _ => continue,
            };
            judged_by_subject = true;
            let accepted = self.policy.mode == Mode::AcceptEdits
                && matches!(subject, Subject::Write(path) if self.is_ordinary(path));
            if !accepted && !self.is_allowed(subject) && !missing.contains(&needed) {
                missing.push(needed);
            }
        }
        if confirms && !judged_by_subject && self.effects.scripts().next().is_none() {
            missing.push(Rule::for_tool(&self.tool.name));
        }
        Some(missing)
    }

    /// In the project, and neither a hook's script nor a place from which git runs programs.
    fn is_ordinary(&self, path: &ProjectPath) -> bool {
        path.is_in_project()
            && !path
                .relative()
                .split('/')
                .any(|name| name.eq_ignore_ascii_case(".git"))
            && !self
                .policy
                .hook_scripts
                .iter()
                .any(|script| script == path.absolute())
    }

    fn is_direct(&self, path: &ProjectPath) -> bool {
        self.effects.writes().any(|write| write.path == *path)
    }
}

fn refusal(message: String) -> Error {
    Error::denied(message).hint("do not work around it; only the user can change the rules")
}
