//! Looks at the tasks whenever something has changed, and starts each step that is due.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use jiff::SignedDuration;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;
use wstack_api::{contain, lock};
use wstack_protocol::methods::DaemonEvent;
use wstack_protocol::{TaskReason, TaskState, Timestamp};

use super::announcer::Announcer;
use super::book::{Entry, Until};
use super::measurer::Measurer;
use super::queue::Queue;
use super::roll::Roll;
use super::standing::{Standing, Standings, Step};
use super::{Services, git, retirement, starter};

/// How long work that lands by itself waits for more, so that one verification serves it all.
const GATHERING: Duration = Duration::from_secs(5);
/// How long the record of a task is kept after it has landed.
const LANDED_KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Starts the tasks' steps.
pub struct Scheduler {
    services: Arc<Services>,
    roll: Roll,
    measurer: Measurer,
    queue: Queue,
    /// The branches whose queues are in a round.
    landing: Mutex<HashSet<Line>>,
}

/// A branch that tasks land on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    main: PathBuf,
    branch: Option<String>,
}

/// What one look at the tasks has found.
struct Look<'a> {
    standings: Standings<'a>,
    tasks: Vec<(Arc<Entry>, Standing)>,
    /// When to look again, if nothing changes before.
    next: Option<Instant>,
}

impl Scheduler {
    pub(super) fn new(services: Arc<Services>, roll: Roll, measurer: Measurer) -> Self {
        Self {
            queue: Queue::new(services.clone()),
            landing: Mutex::default(),
            services,
            roll,
            measurer,
        }
    }

    /// Works until the daemon stops.
    pub async fn run(self: Arc<Self>) {
        let Services { book, sessions, .. } = &*self.services;
        let mut changes = book.subscribe();
        tokio::spawn(
            self.clone()
                .follow_sessions(sessions.registry().subscribe()),
        );
        self.tidy_up().await;
        let mut announcer = Announcer::new(self.services.clone());
        let mut gathering = HashMap::new();
        let winding_down = sessions.admission().winding_down();
        while !winding_down.is_cancelled() {
            // A command may change several tasks, which are to be seen together.
            let deciding = book.decisions.lock().await;
            if sessions.admission().is_closed().await {
                return;
            }
            let mut look = Look::at(&self.services);
            self.start_steps(&mut look);
            self.start_rounds(&mut look, &mut gathering);
            drop(deciding);
            announcer.announce(&look.tasks, &mut look.standings).await;
            let next = look.next;
            drop(look);
            tokio::select! {
                _ = changes.changed() => {}
                () = tokio::time::sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                () = winding_down.cancelled() => {}
            }
        }
    }

    /// Passes on the changes of sessions that have a worktree, and gives new ones a record.
    async fn follow_sessions(
        self: Arc<Self>,
        mut events: tokio::sync::broadcast::Receiver<DaemonEvent>,
    ) {
        loop {
            match events.recv().await {
                Ok(DaemonEvent::SessionState { session, .. }) if session.branch.is_some() => {
                    if let Err(error) = self.roll.adopt(vec![*session]).await {
                        tracing::warn!("{}", error.message);
                    }
                }
                Ok(_) => continue,
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
            self.services.book.touch();
        }
    }

    /// Forgets the tasks that landed long ago, and frees those whose git the last daemon took with
    /// it from that git's locks.
    async fn tidy_up(&self) {
        let began = SystemTime::now();
        let book = &self.services.book;
        for (entry, standing) in Look::at(&self.services).tasks {
            let task = entry.task();
            let age = task
                .landed
                .as_ref()
                .map(|landed| Timestamp::now().duration_since(landed.at));
            if age.is_some_and(|age| age > LANDED_KEPT_FOR) {
                _ = book.remove(&task.id, false).await;
            } else if let Some(root) = task.worktree.clone().filter(|_| !standing.is_settled()) {
                git::remove_locks(&root, &retirement::branch_of(&root), began);
            }
        }
    }

    /// Starts the steps that tasks take on their own.
    fn start_steps(self: &Arc<Self>, look: &mut Look<'_>) {
        let takes_a_place = |(entry, standing): &&(Arc<Entry>, Standing)| {
            entry.task().is_handed_out && (standing.activity.is_some() || *lock(&entry.is_starting))
        };
        let mut running = look.tasks.iter().filter(takes_a_place).count();
        let mut in_order = look.tasks.clone();
        // Work that has begun is finished first.
        in_order.sort_by_key(|(entry, _)| entry.task().order.is_some());
        for (entry, standing) in in_order {
            let Some(step) = standing
                .step
                .filter(|step| *step != Step::Land && entry.is_due())
            else {
                continue;
            };
            let task = entry.task();
            let needs_a_place = step == Step::Start && task.is_handed_out;
            if needs_a_place && running >= look.standings.limits_in(&task.main).max_running.get() {
                continue;
            }
            let Ok(only_changer) = entry.worktree.clone().try_lock_owned() else {
                continue;
            };
            running += usize::from(needs_a_place);
            *lock(&entry.is_starting) = step == Step::Start;
            let scheduler = self.clone();
            tokio::spawn(async move {
                scheduler.take(step, &entry).await;
                *lock(&entry.is_starting) = false;
                drop(only_changer);
                scheduler.services.book.touch();
            });
        }
    }

    async fn take(&self, step: Step, entry: &Arc<Entry>) {
        let services = &self.services;
        // The step before may have ended between the look and the lock.
        if Standings::new(services).of(entry).step != Some(step) {
            return;
        }
        let outcome = match step {
            Step::Start => {
                if let Err(error) = contain(starter::start(entry, services)).await {
                    services.fail(entry, error).await;
                }
                return;
            }
            Step::Retire => contain(retirement::retire(entry, services)).await,
            _ => contain(self.measurer.measure(entry)).await,
        };
        match outcome {
            Ok(()) => services.book.lift(entry),
            Err(error) => services
                .book
                .hold(entry, TaskReason::Other, error, Until::Retry),
        }
    }

    /// Starts a round for each branch that has tasks waiting. `gathering` holds since when.
    fn start_rounds(self: &Arc<Self>, look: &mut Look<'_>, gathering: &mut HashMap<Line, Instant>) {
        let mut lines = HashMap::<Line, Vec<Arc<Entry>>>::new();
        for (entry, standing) in &look.tasks {
            if standing.step == Some(Step::Land) && entry.is_due() {
                lines
                    .entry(Line::of(entry))
                    .or_default()
                    .push(entry.clone());
            }
        }
        gathering.retain(|line, _| lines.contains_key(line));
        for (line, mut entries) in lines {
            let due = *gathering.entry(line.clone()).or_insert_with(Instant::now) + GATHERING;
            if Instant::now() < due && look.is_more_coming(&line, &entries) {
                look.look_again_at(due);
                continue;
            }
            if !lock(&self.landing).insert(line.clone()) {
                continue;
            }
            entries.sort_by_cached_key(|entry| {
                let task = entry.task();
                task.valid_request()
                    .map_or(task.created_at, |request| request.at)
            });
            let scheduler = self.clone();
            tokio::spawn(async move {
                let round = async {
                    scheduler.queue.run_round(entries.clone()).await;
                    Ok(())
                };
                if let Err(error) = contain(round).await {
                    for entry in &entries {
                        scheduler.services.fail(entry, error.clone()).await;
                    }
                }
                lock(&scheduler.landing).remove(&line);
                scheduler.services.book.touch();
            });
        }
    }
}

impl<'a> Look<'a> {
    fn at(services: &'a Services) -> Self {
        let book = &services.book;
        let mut look = Self {
            standings: Standings::new(services),
            tasks: Vec::new(),
            next: None,
        };
        for entry in book.all() {
            let standing = look.standings.of(&entry);
            if let Some(hold) = entry.hold() {
                let is_over = match &hold.until {
                    Until::Resolved(id) => book
                        .get(id)
                        .is_none_or(|rival| !look.standings.is_resolving(&rival)),
                    _ => false,
                };
                if is_over || standing.step.is_none() {
                    book.lift(&entry);
                }
                look.look_again_at(hold.retry_at);
            }
            if let Some(activity) = &standing.activity {
                let patience = look
                    .standings
                    .limits_in(&entry.task().main)
                    .silent_after_ms
                    .get();
                let quiet_for = Timestamp::now().duration_since(activity.session.updated_at);
                let patience = Duration::from_millis(patience);
                // A silent one is looked at again too, since a sign of life changes no state.
                let left = patience
                    .checked_sub(quiet_for.unsigned_abs())
                    .unwrap_or(patience);
                look.look_again_at(Instant::now() + left);
            }
            look.tasks.push((entry, standing));
        }
        look
    }

    fn look_again_at(&mut self, time: Instant) {
        if time > Instant::now() && self.next.is_none_or(|next| time < next) {
            self.next = Some(time);
        }
    }

    /// Returns whether these tasks should wait for others that will soon land on their branch.
    fn is_more_coming(&mut self, line: &Line, waiting: &[Arc<Entry>]) -> bool {
        let is_awaited = waiting.iter().any(|entry| {
            let task = entry.task();
            task.request.is_some()
                || task.rejection.is_some()
                || self.standings.checks_of(&task).is_empty()
        });
        let is_coming = |(entry, standing): &(Arc<Entry>, Standing)| {
            let is_at_work = matches!(standing.state, TaskState::Running | TaskState::Queued);
            is_at_work
                && standing.reason.is_none()
                && entry.task().lands
                && Line::of(entry) == *line
        };
        !is_awaited && self.tasks.iter().any(is_coming)
    }
}

impl Line {
    fn of(entry: &Entry) -> Self {
        let task = entry.task();
        Self {
            main: task.main.clone(),
            branch: task.onto.clone(),
        }
    }
}
