//! Finds the registries that the user's package managers use, which a sandbox may reach unasked.
//!
//! No host is known beforehand. The managers report their defaults, so a company's mirror counts
//! as much as a public registry does.

mod configured;
mod questions;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::OnceCell;
use url::{Host, Url};
use wstack_api::{Environment, InstalledPrograms, blocking, follow_links, lock};
use wstack_core::process::Processes;

use self::questions::Question;
use super::managers::Settings;
use crate::base::project::{Project, linked_worktrees};

/// How long an answer is kept. A change that no question shows, such as a version manager's new
/// default, counts after that.
const ANSWER_LIFETIME: Duration = Duration::from_secs(600);
/// How long a program that failed or ran out of time is left alone.
const FAILURE_LIFETIME: Duration = Duration::from_secs(30);

/// Asks the package managers, and keeps their answers for all sessions.
pub struct Registries {
    processes: Processes,
    answers: Mutex<HashMap<Question, Arc<OnceCell<Answer>>>>,
}

/// What one program has said.
struct Answer {
    addresses: Vec<String>,
    expiry: Instant,
}

/// What can be learnt without running a program.
#[derive(Default)]
struct Inquiry {
    /// The addresses in the user's variables and files.
    addresses: Vec<String>,
    questions: Vec<Question>,
}

impl Registries {
    /// Returns an instance that has asked nothing yet.
    pub fn new(processes: Processes) -> Self {
        Self {
            processes,
            answers: Mutex::default(),
        }
    }

    /// Returns the origin of each registry. The first call for some settings runs the managers,
    /// which takes about a second, and later calls only read a few files.
    pub async fn of(&self, project: &Arc<Project>, env: &Environment) -> Arc<[Url]> {
        self.complete(Inquiry::of(project, env).await).await.into()
    }

    /// Returns the origins that are on this machine's loopback. It runs only the managers whose
    /// settings mention the loopback, which for most people is none.
    pub async fn on_loopback(&self, project: &Arc<Project>, env: &Environment) -> Vec<Url> {
        let mut inquiry = Inquiry::of(project, env).await;
        inquiry.questions.retain(Question::mentions_loopback);
        let mut origins = self.complete(inquiry).await;
        origins.retain(is_on_loopback);
        origins
    }

    async fn complete(&self, inquiry: Inquiry) -> Vec<Url> {
        let asked = inquiry.questions.iter().map(|question| self.ask(question));
        let answered = join_all(asked).await.into_iter().flatten();
        let addresses = inquiry.addresses.into_iter().chain(answered);
        let origins = addresses.filter_map(|address| origin_of(&address));
        Vec::from_iter(BTreeSet::from_iter(origins))
    }

    async fn ask(&self, question: &Question) -> Vec<String> {
        let cell = {
            let mut answers = lock(&self.answers);
            let now = Instant::now();
            answers.retain(|_, cell| cell.get().is_none_or(|answer| answer.expiry > now));
            answers.entry(question.clone()).or_default().clone()
        };
        let answer = cell.get_or_init(async || match question.put(&self.processes).await {
            Some(addresses) => Answer {
                addresses,
                expiry: Instant::now() + ANSWER_LIFETIME,
            },
            None => Answer {
                addresses: Vec::new(),
                expiry: Instant::now() + FAILURE_LIFETIME,
            },
        });
        answer.await.addresses.clone()
    }
}

impl Inquiry {
    async fn of(project: &Arc<Project>, env: &Environment) -> Self {
        let project = project.clone();
        let env = env.clone();
        let inquiry = blocking(move || {
            let Some(settings) = Settings::of(&env) else {
                return Ok(Self::default());
            };
            let reach = AgentsReach::of(&project);
            let programs = InstalledPrograms::apart_from(&project.root, &env);
            Ok(Self {
                addresses: configured::addresses(settings, &reach),
                questions: questions::all(&programs, settings, &reach),
            })
        });
        inquiry.await.unwrap_or_default()
    }
}

/// The folders that a project's agents can write to. No program or setting there is believed.
struct AgentsReach {
    folders: Vec<PathBuf>,
}

impl AgentsReach {
    fn of(project: &Project) -> Self {
        let mut folders = linked_worktrees(&project.main);
        folders.push(project.root.clone());
        folders.push(project.main.clone());
        // It holds every session's temporary folder.
        folders.push(follow_links(project.home.path()));
        Self { folders }
    }

    /// Whether a path lies in such a folder, or leads through one.
    fn covers(&self, path: &Path) -> bool {
        let route = wstack_sandbox::steps_of(path);
        let is_inside = |step: &PathBuf| self.folders.iter().any(|top| step.starts_with(top));
        route.iter().any(is_inside)
    }
}

/// Returns an address's scheme, host and port, and so drops any password in it.
fn origin_of(address: &str) -> Option<Url> {
    let address = address.strip_prefix("sparse+").unwrap_or(address);
    let url = Url::parse(address).ok()?;
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    Url::parse(&url.origin().ascii_serialization()).ok()
}

fn is_on_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
