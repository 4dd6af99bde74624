//! The default policy, which goes by a mode and by allow and deny rules.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use url::Url;
use wstack_api::shell::{Command, Script};
use wstack_api::{
    Effect, Effects, Error, Permission, ProjectPath, Result, ToolSpec, Workspace, follow_links,
    lock,
};

use super::always;
use super::checkouts::{Checkouts, rooted_at};
use super::outside::{self, Outside};
use super::policy::{HostAccess, Judgement, Policy};
use super::rule::{Rule, Subject};
use super::session_rules::SessionRules;

/// Which prompts answer themselves. No mode lifts a deny rule or a guard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Every prompt goes to a person.
    #[default]
    Ask,
    /// Ordinary writes in the project pass.
    AcceptEdits,
    /// Ordinary writes in the project pass, and so do commands. It is only for a scope whose
    /// sandbox has no shortfall.
    Auto,
    /// Everything passes.
    Yolo,
}

/// A set of allow and deny rules.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// What passes unasked.
    pub allow: Vec<Rule>,
    /// What is refused, whatever else allows it.
    pub deny: Vec<Rule>,
}

/// Rules that can change while a turn runs.
pub trait SavedRules: Send + Sync {
    /// Returns the rules as they are at this moment.
    fn current(&self) -> Arc<Rules>;
    /// Saves further allow rules. May block.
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
#[derive(Clone)]
#[non_exhaustive]
pub struct RulePolicy {
    /// Which prompts answer themselves.
    pub mode: Mode,
    /// Whether the host could switch to [`Mode::Auto`], so that it is worth suggesting.
    pub offers_auto: bool,
    /// The rules from config and from flags.
    pub rules: Rules,
    /// The rules that people have saved.
    pub saved: Arc<dyn SavedRules>,
    /// The rules that people have saved for every project since `rules` was read.
    pub everywhere: Arc<dyn SavedRules>,
    /// The rules that people have allowed for the session, and for each session that it works for.
    pub for_session: Vec<SessionRules>,
    /// Folders above the project whose saved deny rules hold in it too. Their patterns start from
    /// those folders.
    pub enclosing: Vec<(PathBuf, Arc<dyn SavedRules>)>,
    /// The repository's checkouts. A deny rule for a path covers the same path in each of them.
    pub checkouts: Checkouts,
    /// Whether file tools are refused outside the project, instead of asking.
    pub confined: bool,
    /// The agent's own settings, which it may not change and file tools may not read.
    pub own_files: Option<PathBuf>,
    /// Folders of skills. File tools may read the skills in them, wherever those are.
    pub skill_folders: Vec<PathBuf>,
    /// Resolved paths of package caches. File tools may read the dependencies' code in them.
    pub caches: Vec<PathBuf>,
    /// Absolute paths of scripts that run unasked, as hooks do. Changing one is as good as running
    /// a command.
    pub hook_scripts: Vec<PathBuf>,
}

impl Default for RulePolicy {
    fn default() -> Self {
        let saved = Arc::new(Mutex::new(Arc::default()));
        Self {
            mode: Mode::Ask,
            offers_auto: false,
            rules: Rules::default(),
            saved,
            everywhere: Arc::new(Mutex::new(Arc::default())),
            for_session: Vec::new(),
            enclosing: Vec::new(),
            checkouts: Checkouts::default(),
            confined: true,
            own_files: None,
            skill_folders: Vec::new(),
            caches: Vec::new(),
            hook_scripts: Vec::new(),
        }
    }
}

impl Policy for RulePolicy {
    fn judge(&self, tool: &ToolSpec, effects: &Effects, workspace: &Workspace) -> Judgement {
        let case = Case::new(self, tool, effects, workspace);
        let unasked =
            self.mode == Mode::Yolo || case.allow_rules().any(|rule| rule.covers_tool(&tool.name));
        if let Err(error) = case.check(unasked) {
            return Judgement::Deny(error);
        }
        if unasked {
            return Judgement::Allow;
        }
        // A person must look at a command that could turn out to be a denied one.
        let is_left_alone =
            case.is_left_to_sandbox() || effects.commands().any(|command| case.only_reads(command));
        if is_left_alone && case.check_denials(true).is_err() {
            return Judgement::Ask { always: Vec::new() };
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
        Case::new(self, tool, effects, workspace).check(true)
    }

    fn may_read(&self, path: &Path, workspace: &Workspace) -> bool {
        let is_opened = || {
            let rules = self.allow_rules();
            rules.iter().any(|rule| rule.opens(path, workspace))
        };
        let is_within_reach = !self.is_own_file(path, workspace)
            && (path.starts_with(&workspace.root)
                || is_in_own_temporary(path, workspace)
                || !self.confined
                || is_opened());
        self.rule_against_reading(path, workspace).is_none()
            && (is_within_reach || self.is_free_to_read(path))
    }

    fn outside(
        &self,
        tool: &ToolSpec,
        effects: &Effects,
        workspace: &Workspace,
    ) -> Option<Outside> {
        let case = Case::new(self, tool, effects, workspace);
        case.check_denials(false).ok()?;
        let mut outside = Outside {
            paths: Vec::new(),
            always: Vec::new(),
            is_brief: self.mode == Mode::Yolo,
        };
        for subject in case.closed_places().ok()? {
            let (path, rule) = match subject {
                Subject::Read(path) => (path, outside::rule_for_reading(path, workspace)),
                Subject::Write(path) => (path, Rule::for_path("write", path)),
                _ => continue,
            };
            outside.paths.push(path.clone());
            if !outside.always.contains(&rule) {
                outside.always.push(rule);
            }
        }
        (!outside.paths.is_empty()).then_some(outside)
    }

    fn may_open(&self, path: &Path, workspace: &Workspace) -> bool {
        let is_closed = self.is_own_file(path, workspace)
            || self.rule_against_reading(path, workspace).is_some();
        !is_closed || self.may_read(path, workspace)
    }

    fn asks_about_commands(&self) -> bool {
        matches!(self.mode, Mode::Ask | Mode::AcceptEdits)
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
        self.answered_rules()
            .contains(&Rule::lifting(guard, subject))
    }

    fn check_address(&self, address: &str, workspace: &Workspace) -> Result<()> {
        let denial = self.first_denial(workspace, |rule, workspace| {
            rule.denies("fetch", Subject::Address(address), workspace)
                .then(|| rule.clone())
        });
        match denial {
            Some(rule) => Err(refusal(format!(
                "`{address}` is denied by the rule `{rule}`"
            ))),
            None => Ok(()),
        }
    }

    fn opens_origin(&self, origin: &str) -> bool {
        let rules = self.allow_rules();
        rules.iter().any(|rule| rule.names_origin(origin))
    }

    fn judge_host(&self, origin: &Url, workspace: &Workspace) -> HostAccess {
        let denies =
            |rule: &Rule, _: &Workspace| rule.denies_connection(origin).then(|| rule.clone());
        if let Some(rule) = self.first_denial(workspace, denies) {
            return HostAccess::Denied(rule);
        }
        let mut access = HostAccess::Unlisted;
        for hosts in self.allow_rules().iter().filter_map(Rule::hosts) {
            if hosts.matches(origin) {
                if hosts.is_exact() {
                    return HostAccess::Private;
                }
                access = HostAccess::Public;
            }
        }
        access
    }

    fn allowed_servers(&self) -> Vec<Url> {
        let rules = self.allow_rules();
        let servers = rules.iter().filter_map(|rule| rule.hosts()?.server());
        servers.collect()
    }

    fn remember(&self, rules: &[Rule]) -> Result<()> {
        self.saved.allow(rules)
    }

    fn remember_everywhere(&self, rules: &[Rule]) -> Result<()> {
        self.everywhere.allow(rules)
    }

    fn leaves_to_auto(&self, tool: &ToolSpec, effects: &Effects, workspace: &Workspace) -> bool {
        if !self.offers_auto {
            return false;
        }
        let auto = self.in_mode(Mode::Auto);
        let case = Case::new(&auto, tool, effects, workspace);
        // The policy would let such a command start, but the sandbox would stop its write.
        let mut written = effects.written_paths();
        written.all(|path| case.is_ordinary(path))
            && matches!(auto.judge(tool, effects, workspace), Judgement::Allow)
    }
}

impl RulePolicy {
    /// Returns every allow rule that holds at this moment.
    pub fn allow_rules(&self) -> Vec<Rule> {
        let mut rules = self.answered_rules();
        rules.extend_from_slice(&self.rules.allow);
        rules.extend_from_slice(&self.everywhere.current().allow);
        rules
    }

    /// Returns the allow rules that people have given for the project or the session.
    fn answered_rules(&self) -> Vec<Rule> {
        let mut rules = self.saved.current().allow.clone();
        rules.extend(self.for_session.iter().flat_map(SessionRules::current));
        rules
    }

    /// Returns the same policy in another mode.
    #[must_use]
    pub fn in_mode(&self, mode: Mode) -> Self {
        Self {
            mode,
            ..self.clone()
        }
    }

    /// Returns the first answer that `judge` has for a deny rule, which it gets with the workspace
    /// that it is for.
    fn first_denial<T>(
        &self,
        workspace: &Workspace,
        judge: impl Fn(&Rule, &Workspace) -> Option<T>,
    ) -> Option<T> {
        let saved = self.saved.current();
        let mut own = self.rules.deny.iter().chain(&saved.deny);
        if let Some(answer) = own.find_map(|rule| judge(rule, workspace)) {
            return Some(answer);
        }
        self.enclosing.iter().find_map(|(folder, saved)| {
            let rules = saved.current();
            rules
                .deny
                .iter()
                .find_map(|rule| judge(rule, &rooted_at(folder, workspace)))
        })
    }

    /// Whether a path outside the project can be read without approval.
    fn is_free_to_read(&self, path: &Path) -> bool {
        self.caches.iter().any(|cache| path.starts_with(cache)) || self.is_in_skill(path)
    }

    fn is_in_skill(&self, path: &Path) -> bool {
        let listings = self.skill_folders.iter().flat_map(std::fs::read_dir);
        let mut skills = listings.flatten().flatten().map(|entry| entry.path());
        skills.any(|skill| path.starts_with(follow_links(&skill)) && skill.is_dir())
    }

    /// Whether a path is in the agent's own folder. A project that lies in that folder does not
    /// count.
    fn is_own_file(&self, path: &Path, workspace: &Workspace) -> bool {
        if is_in_own_temporary(path, workspace) {
            return false;
        }
        let holds_project = |own: &Path| workspace.root.starts_with(own) && workspace.root != own;
        self.own_files.as_deref().is_some_and(|own| {
            path.starts_with(own) && !(holds_project(own) && path.starts_with(&workspace.root))
        })
    }
}

/// One call before the policy.
struct Case<'a> {
    policy: &'a RulePolicy,
    allow_rules: Vec<Rule>,
    tool: &'a ToolSpec,
    effects: &'a Effects,
    workspace: &'a Workspace,
}

impl<'a> Case<'a> {
    fn new(
        policy: &'a RulePolicy,
        tool: &'a ToolSpec,
        effects: &'a Effects,
        workspace: &'a Workspace,
    ) -> Self {
        Self {
            policy,
            allow_rules: policy.allow_rules(),
            tool,
            effects,
            workspace,
        }
    }

    /// Fails if the call is refused, whoever approves it.
    fn check(&self, unasked: bool) -> Result<()> {
        self.check_denials(unasked)?;
        self.check_places()
    }

    /// Whether the call runs commands whose reach the sandbox limits, so that nobody is asked.
    fn is_left_to_sandbox(&self) -> bool {
        self.policy.mode == Mode::Auto && self.effects.scripts().next().is_some()
    }

    /// Whether a command only reads in the project. In a project that holds wstack's own files, it
    /// could read those.
    fn only_reads(&self, command: &Command) -> bool {
        let own_files = self.policy.own_files.as_deref();
        command.only_reads_project
            && !own_files.is_some_and(|own| own.starts_with(&self.workspace.root))
    }

    fn allow_rules(&self) -> impl Iterator<Item = &Rule> {
        self.allow_rules.iter()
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

    /// Fails if a deny rule covers the call. What cannot be checked is refused only if the call
    /// runs `unasked`; otherwise a person gets to look at it.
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
            let message = format!("denied by the rule `{rule}`: this would change `{path}`");
            return Err(Error::denied(message).hint(
                "leave it out of the list itself, since a test in a loop is not followed; \
                 only the user can change the rules",
            ));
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

    /// Fails if the call touches wstack's own files, or reaches outside a project that confines it.
    fn check_places(&self) -> Result<()> {
        let (path, verb) = match self.closed_places()?.first() {
            Some(Subject::Read(path)) => (*path, "read"),
            Some(Subject::Write(path)) => (*path, "write"),
            _ => return Ok(()),
        };
        let rule = Rule::for_path(verb, path);
        Err(Error::denied(format!("`{path}` is outside the project"))
            .hint(format!("the user can allow it with `--allow '{rule}'`")))
    }

    /// Returns the reads and writes that leave a project which confines the call. Fails if it
    /// touches wstack's own files.
    fn closed_places(&self) -> Result<Vec<Subject<'_>>> {
        let by_command = self.effects.scripts().next().is_some();
        let mut closed = Vec::new();
        for subject in self.subjects() {
            let path = match subject {
                Subject::Read(_) if by_command => continue,
                Subject::Read(path) | Subject::Write(path) if path.is_in_own_temporary() => {
                    continue;
                }
                Subject::Read(path)
                    if !path.is_in_project() && self.policy.is_free_to_read(path.absolute()) =>
                {
                    continue;
                }
                Subject::Read(path) | Subject::Write(path) => path,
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
                closed.push(subject);
            }
        }
        Ok(closed)
    }

    /// Returns the allow rules that the call lacks, or `None` if no rule short of the whole tool
    /// would do.
    fn missing_rules(&self) -> Option<Vec<Rule>> {
        let confirms = self.tool.access.permission == Permission::Confirm;
        match &self.effects[..] {
            [Effect::Opaque] if confirms => return Some(vec![Rule::for_tool(&self.tool.name)]),
            [Effect::Opaque] => return Some(Vec::new()),
            _ if self.effects.is_unknown() && !self.is_left_to_sandbox() => return None,
            _ if confirms && self.runs_nothing_known() && !self.is_left_to_sandbox() => {
                return None;
            }
            _ => {}
        }
        let redirected = self.redirected_to();
        let mut missing: Vec<Rule> = Vec::new();
        let mut judged_by_subject = false;
        for subject in self.subjects() {
            let needed = match subject {
                Subject::Command(_) | Subject::Read(_) if self.is_left_to_sandbox() => continue,
                Subject::Write(path) if self.is_left_to_sandbox() && !self.is_direct(path) => {
                    continue;
                }
                Subject::Read(path) if path.is_in_own_temporary() => continue,
                Subject::Command(command) if self.only_reads(command) => continue,
                Subject::Command(command)
                    if confirms && !command.transparent && !command.implied =>
                {
                    if always::depends_on_input(command) && !self.is_allowed(subject) {
                        return None;
                    }
                    Rule::for_command(command)
                }
                Subject::Address(address) if confirms => Rule::for_address(address),
                Subject::Read(path)
                    if !path.is_in_project() && !self.policy.is_free_to_read(path.absolute()) =>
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
            let accepted = matches!(self.policy.mode, Mode::AcceptEdits | Mode::Auto)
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

    /// Whether a script has no command that a rule could be asked for. The shell's own expansions
    /// can run programs too, so it does not pass for harmless.
    fn runs_nothing_known(&self) -> bool {
        let needs_no_rule = |command: &Command| command.transparent && !command.only_reads_project;
        let mut scripts = self.effects.scripts();
        scripts.any(|script| script.commands.iter().all(needs_no_rule))
    }

    /// Returns the files that the call's scripts send output to.
    fn redirected_to(&self) -> Vec<ProjectPath> {
        let mut paths = Vec::new();
        for redirection in self
            .effects
            .scripts()
            .flat_map(|script| &script.redirections)
        {
            let directory = redirection.directory.as_deref();
            if redirection.writes
                && let Some(path) = redirection.target.path_from(directory)
            {
                paths.push(self.workspace.resolve(path));
            }
        }
        paths
    }

    /// Whether a path is in the project, and is neither a hook's script nor a place from which git
    /// runs programs.
    fn is_ordinary(&self, path: &ProjectPath) -> bool {
        let mut names = path.relative().split('/');
        let is_gits = names.any(|name| name.eq_ignore_ascii_case(".git"));
        let is_hook = self
            .policy
            .hook_scripts
            .iter()
            .any(|script| follow_links(script) == path.absolute());
        path.is_in_own_temporary() || path.is_in_project() && !is_gits && !is_hook
    }

    /// Whether the tool itself writes this path, and not a command that it runs.
    fn is_direct(&self, path: &ProjectPath) -> bool {
        self.effects.writes().any(|write| write.path == *path)
    }
}

fn is_in_own_temporary(path: &Path, workspace: &Workspace) -> bool {
    let folder = workspace.own_temporary.get();
    folder.is_some_and(|folder| path.starts_with(folder))
}

fn refusal(message: String) -> Error {
    Error::denied(message).hint("do not work around it; only the user can change the rules")
}
