//! Who is in a project, and who a name stands for.

use std::time::Duration;

use wstack_api::suggest;
use wstack_protocol::{
    EVERYONE, Error, Member, Origin, Outcome, Result, SessionSummary, Status, Timestamp, USER,
};

use crate::base::project::Project;
use crate::daemon::Daemon;

/// A name that several sessions have reaches only those at work this lately, or else the latest.
const SHARING_A_NAME: Duration = Duration::from_secs(3600);
const LISTED: Duration = Duration::from_secs(24 * 3600);
const MAX_LISTED: usize = 200;

/// Running agents first. May block.
pub fn members(daemon: &Daemon, project: &Project) -> Result<Vec<Member>> {
    let (postbox, mut members) = (daemon.postbox(project), Vec::new());
    for session in agents(daemon, project).take(MAX_LISTED) {
        let session = session?;
        if !is_within(&session, LISTED) {
            break;
        }
        let session = daemon.sessions.with_title(session);
        let (address, state) = (session.address(), state(&session).into());
        members.push(Member {
            unread: postbox.count_unread(&address)?,
            address,
            state,
            session,
        });
    }
    Ok(members)
}

pub fn state(session: &SessionSummary) -> &'static str {
    match session.status {
        _ if session.origin == Origin::Guest => "guest",
        Status::Running => "running",
        Status::Waiting => "waiting",
        Status::Idle
            if session.outcome == Some(Outcome::Completed) && session.origin == Origin::Person =>
        {
            "idle"
        }
        _ => "stopped",
    }
}

/// A guest's work cannot be seen, so it counts for a while after its last call.
pub fn is_at_work(session: &SessionSummary) -> bool {
    session.status.is_active()
        || session.origin == Origin::Guest && is_within(session, SHARING_A_NAME)
}

/// `all` is another way to write `*`.
pub fn reserved(name: &str) -> Option<&'static str> {
    [(EVERYONE, EVERYONE), ("all", EVERYONE), (USER, USER)]
        .into_iter()
        .find(|it| it.0.eq_ignore_ascii_case(name))
        .map(|it| it.1)
}

/// The agents that an address, a name or a session's id stands for. A name leaves out `sender`. May
/// block.
pub fn resolve(
    daemon: &Daemon,
    project: &Project,
    name: &str,
    sender: Option<&str>,
) -> Result<Vec<SessionSummary>> {
    let as_base = name.replace(char::is_whitespace, "-");
    let (mut found, mut names) = (Vec::new(), Vec::new());
    for session in agents(daemon, project) {
        let session = session?;
        if !found.is_empty() && !is_within(&session, SHARING_A_NAME) {
            break;
        }
        if session.id == name || session.address().eq_ignore_ascii_case(name) {
            return Ok(vec![session]);
        }
        if session.base_name().eq_ignore_ascii_case(&as_base) && Some(&*session.id) != sender {
            found.push(session);
        } else if names.len() < MAX_LISTED {
            names.extend([session.base_name(), session.address()]);
        }
    }
    if found.is_empty() {
        let others = names
            .iter()
            .map(String::as_str)
            .filter(|it| !it.eq_ignore_ascii_case(name));
        let hint = suggest(
            name,
            others,
            "`wstack mail who`, or the `mailbox` action `status`, lists them",
        );
        return Err(
            Error::not_found(format!("no other agent of this project is called `{name}`"))
                .hint(hint),
        );
    }
    Ok(found)
}

/// The running ones, then the rest from the newest on.
fn agents<'a>(
    daemon: &'a Daemon,
    project: &'a Project,
) -> impl Iterator<Item = Result<SessionSummary>> + 'a {
    let here = daemon
        .sessions
        .loaded()
        .into_iter()
        .filter(|live| live.project.main == project.main);
    let mut running: Vec<_> = here
        .map(|live| live.agent.summary())
        .filter(|it| it.status.is_active())
        .collect();
    running.sort_by_key(|session| session.created_at);
    let ids: Vec<_> = running.iter().map(|session| session.id.clone()).collect();
    let is_other = move |it: &SessionSummary| it.origin != Origin::Tools && !ids.contains(&it.id);
    let others = daemon
        .sessions
        .of_team(&project.main)
        .filter(move |it| it.as_ref().map_or(true, &is_other));
    running.into_iter().map(Ok).chain(others)
}

fn is_within(session: &SessionSummary, span: Duration) -> bool {
    session.status.is_active()
        || Timestamp::now()
            .duration_since(session.updated_at)
            .unsigned_abs()
            < span
}
