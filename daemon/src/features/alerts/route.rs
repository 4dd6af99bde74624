//! Where an alert goes, according to its project's config and its session's variables.

use wstack_api::secrets::Scrubber;
use wstack_api::{Environment, blocking};
use wstack_plugins::AlertHook;
use wstack_protocol::methods::Variables;
use wstack_protocol::text::headline;
use wstack_protocol::{Alert, Error};

use super::{Dependencies, NotificationConfig};
use crate::base::config::Loaded;
use crate::features::news::News;

/// The most characters that each of an alert's texts keeps.
const MAX_CHARS: usize = 240;

/// The channels that are open to one alert, apart from the terminal, which always is.
pub struct Route {
    /// The variables, which name the desktop and the proxy.
    pub env: Environment,
    pub is_for_desktop: bool,
    webhook: Option<AlertHook>,
}

impl Route {
    /// Returns an alert's route, and makes its texts fit to leave the daemon. Without `variables`,
    /// they are those of the alert's session. May block.
    pub fn find(alert: &mut Alert, variables: Option<Variables>, needs: &Dependencies) -> Self {
        let of_session = || {
            let id = alert.session_id.as_ref()?;
            let of_task = needs.tasks.variables_of_unstarted(id);
            of_task.or_else(|| needs.sessions.variables(id).ok())
        };
        let variables = variables.or_else(of_session).unwrap_or_default();
        let project = needs.projects.at(alert.project.clone());
        let scrubber = project.scope.scrubber();
        // Broken config is itself a cause of failures, which the desktop should still hear of.
        let loaded = needs.configs.load(&project).ok();
        let env = match &loaded {
            Some(loaded) => loaded.config.environment(variables),
            None => Environment::new(variables),
        };
        teach(scrubber, loaded.as_ref(), &env);
        for text in [
            &mut alert.name,
            &mut alert.title,
            &mut alert.message,
            &mut alert.next,
        ] {
            *text = one_line(&scrubber.scrub(std::mem::take(text)));
        }

        let wants_desktop = |loaded: &Loaded| loaded.config.section::<NotificationConfig>().desktop;
        Self {
            env,
            is_for_desktop: loaded.as_ref().is_none_or(wants_desktop),
            webhook: loaded.and_then(|loaded| webhook(&loaded, &needs.news)),
        }
    }

    /// Queues the alert for the webhook, if there is one that wants it. A failure becomes news.
    pub fn post(&self, alert: &Alert, needs: &Dependencies) {
        let Some(webhook) = &self.webhook else {
            return;
        };
        let http = needs.connections.for_plugins(&self.env);
        let Some(delivery) = webhook.post(alert, http, &needs.outboxes) else {
            return;
        };
        let news = needs.news.clone();
        tokio::spawn(async move {
            let Err(error) = delivery.await else {
                return;
            };
            let reporting = blocking(move || {
                report(&error, &news);
                Ok(())
            });
            _ = reporting.await;
        });
    }
}

/// Returns notify-hub's webhook, if that plugin is on and has one.
fn webhook(loaded: &Loaded, news: &News) -> Option<AlertHook> {
    let mut catalog = loaded.catalog.iter();
    let plugin = catalog.find(|plugin| plugin.name() == AlertHook::PLUGIN)?;
    if !loaded.is_enabled(plugin) {
        return None;
    }
    let opened = AlertHook::open(&loaded.plugins.options(plugin));
    opened.inspect_err(|error| report(error, news)).ok()?
}

fn report(error: &Error, news: &News) {
    let mut text = format!("{}: {}", AlertHook::PLUGIN, error.message);
    if let Some(hint) = &error.hint {
        text += &format!("; {hint}");
    }
    news.add(AlertHook::PLUGIN, text);
}

/// Has the scrubber learn the secrets in config, in the variables and in the `.env` files.
fn teach(scrubber: &Scrubber, loaded: Option<&Loaded>, env: &Environment) {
    if let Some(loaded) = loaded {
        scrubber.use_scanner(loaded.scanner());
        let secrets = loaded.secrets();
        scrubber.learn(secrets.iter().map(|value| ("config", value.as_str())));
    }
    let variables = env.secrets().iter();
    scrubber.learn(variables.map(|(name, value)| (name.as_str(), value.as_str())));
    scrubber.refresh();
}

/// Returns the start of a text as one line, without the characters that steer or reorder a display.
fn one_line(text: &str) -> String {
    let is_gap = |letter: char| {
        let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        letter.is_whitespace() || letter.is_control() || reorders
    };
    let words = text.split(is_gap).filter(|word| !word.is_empty());
    headline(&Vec::from_iter(words).join(" "), MAX_CHARS)
}
