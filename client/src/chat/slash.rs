//! The slash commands that concern the chat itself. All others are sent as prompts.

use wstack_protocol::methods::{
    AcknowledgeMail, GetRoster, GetSession, ListCommands, ListModels, ListModes, ListSessions,
    RedoTurn, SendMail, UndoTurn,
};
use wstack_protocol::text::headline;
use wstack_protocol::{Draft, Error, Mail, MailKind, Result, SessionSummary, UndoReport};

use super::completion::{self, Choice, Source};
use super::question::Question;
use super::{Chat, Session, keys};
use crate::commands::undo::{self, Direction};
use crate::link::Link;
use crate::output::{self, BOLD, CYAN, DIM, PLAIN};
use crate::ui::{Line, width_of};

const OWN: [(&str, &str); 7] = [
    ("help", "Lists the commands and keys"),
    (
        "undo",
        "Takes back the last turn's file changes, after showing them",
    ),
    (
        "redo",
        "Puts back what the last undo took, after showing it",
    ),
    (
        "mail",
        "Reads your unread mail; with a name and words, asks that agent",
    ),
    ("new", "Starts a new session"),
    (
        "resume",
        "Lists this project's sessions, or goes to the one named",
    ),
    ("quit", "Leaves; a running turn goes on"),
];

impl Chat {
    /// False if the prompt is none of these commands.
    pub(super) fn run_own_command(&mut self, prompt: &str) -> bool {
        let (name, rest) = prompt
            .split_once(char::is_whitespace)
            .map_or((prompt, ""), |(name, rest)| (name, rest.trim()));
        match (name, rest) {
            ("/quit" | "/exit", "") => self.leave(),
            ("/help", "") => self.later(self.choices(Source::Commands), Self::help),
            ("/undo", "") => self.preview_revert(Direction::Undo),
            ("/redo", "") => self.preview_revert(Direction::Redo),
            ("/mail", "") => self.read_mail(),
            ("/mail", message) => self.send_mail(message),
            ("/new" | "/clear", "") => self.leave_for(None),
            ("/resume", "") => self.later(self.choices(Source::Sessions), |chat, sessions| {
                let rows = sessions
                    .iter()
                    .take(20)
                    .map(|it| (it.text.clone(), it.about.clone()));
                chat.transcript.remark_lines(columns(rows.collect()));
                chat.transcript.remark(
                    DIM,
                    if sessions.is_empty() {
                        "No sessions yet."
                    } else {
                        "`/resume ID` goes to one."
                    },
                );
            }),
            ("/resume", reference) => {
                let (link, get) = (
                    self.link.clone(),
                    GetSession {
                        session_id: reference.into(),
                        cwd: Some(self.cwd.clone()),
                    },
                );
                let following = async move {
                    let summary = link.call(get).await?;
                    Ok((Session::follow(&link, &summary).await?, summary.model))
                };
                self.later(following, |chat, (session, model)| {
                    chat.leave_for(Some(session));
                    chat.look_up_model(model, false);
                });
            }
            _ => return false,
        }
        if self.leave_by.is_none() {
            self.transcript.prompt(prompt);
        }
        true
    }

    /// A new session starts with the model that was in use.
    fn leave_for(&mut self, next: Option<Session>) {
        let left = self.session.as_ref().map(|it| {
            let state = if self.transcript.is_busy() {
                "goes on with its turn"
            } else {
                "is kept"
            };
            format!("Session {} {state}; `/resume {0}` returns to it.", it.label)
        });
        self.options.model = self.model.clone().filter(|_| next.is_none());
        self.switch_to(next);
        self.later(async { Ok(left) }, |chat, left| {
            left.iter()
                .for_each(|text| chat.transcript.remark(DIM, text))
        });
    }

    fn help(&mut self, commands: Vec<Choice>) {
        let commands = commands
            .into_iter()
            .map(|it| (format!("/{}", it.text), it.about));
        let keys = keys::KEYS
            .iter()
            .map(|(key, what)| ((*key).to_owned(), (*what).to_owned()));
        self.transcript.remark_lines(columns(
            commands.chain([Default::default()]).chain(keys).collect(),
        ));
    }

    fn preview_revert(&mut self, direction: Direction) {
        let link = self.link.clone();
        let session_id = self.session.as_ref().map(|session| session.id.clone());
        let preview = async move {
            let no_turn =
                || Error::not_found(format!("there is no turn to {} yet", direction.verb()));
            let request = UndoTurn {
                session_id: session_id.ok_or_else(no_turn)?,
                dry_run: true,
                ..UndoTurn::default()
            };
            send_revert(link, direction, request).await
        };
        self.later(preview, move |chat, plan| {
            chat.transcript
                .remark(PLAIN, &undo::describe(&plan, direction));
            chat.question
                .get_or_insert(Question::of_undo(direction, plan.turn_id));
        });
    }

    pub(super) fn decline_revert(&mut self, direction: Direction) {
        self.transcript
            .remark(DIM, &format!("Nothing was {}.", direction.participle()));
    }

    /// Carries out the undo or redo whose plan the person has accepted.
    pub(super) fn revert(&mut self, direction: Direction, turn_id: String) {
        let Some(session) = &self.session else {
            return;
        };
        let request = UndoTurn {
            session_id: session.id.clone(),
            turn_id: Some(turn_id),
            ..UndoTurn::default()
        };
        self.later(
            send_revert(self.link.clone(), direction, request),
            move |chat, report| {
                chat.transcript
                    .remark(PLAIN, &undo::describe(&report, direction));
                if let Err(error) = undo::conclude(&report, direction, false) {
                    chat.transcript.error(&error);
                }
            },
        );
    }

    fn read_mail(&mut self) {
        let (link, unread, cwd) = (self.link.clone(), self.unread_mail(), self.cwd.clone());
        let reading = async move {
            let all = link.call(unread).await?;
            let ids: Vec<_> = all.iter().map(|mail| mail.id.clone()).collect();
            if !ids.is_empty() {
                link.call(AcknowledgeMail {
                    cwd,
                    ids,
                    ..AcknowledgeMail::default()
                })
                .await?;
            }
            Ok(all)
        };
        self.later(reading, |chat, all| {
            for Mail {
                from,
                subject,
                body,
                timestamp,
                ..
            } in &all
            {
                let heading = Line::of(BOLD, format!("{from}: {subject}"))
                    .and(DIM, format!(" · {}", output::age(*timestamp)));
                chat.transcript.remark_lines(
                    [
                        vec![heading],
                        Line::block(&Line::of(PLAIN, "  "), PLAIN, body),
                    ]
                    .concat(),
                );
            }
            if all.is_empty() {
                chat.transcript
                    .remark(DIM, "No unread mail. `/mail NAME WORDS` asks an agent.");
            }
            chat.unread.clear();
        });
    }

    fn send_mail(&mut self, message: &str) {
        let (to, body) = message
            .split_once(char::is_whitespace)
            .unwrap_or((message, ""));
        let kind = if to == "*" {
            MailKind::Broadcast
        } else {
            MailKind::Ask
        };
        let draft = Draft::new(
            to,
            kind,
            headline(body, 72).replace(char::is_control, " "),
            body.trim(),
        );
        let (link, cwd) = (self.link.clone(), self.cwd.clone());
        let sending = async move {
            match draft.body.is_empty() {
                true => {
                    Err(Error::invalid("there is nothing to send").hint("write `/mail NAME WORDS`"))
                }
                false => link.call(SendMail { cwd, draft }).await,
            }
        };
        self.later(sending, |chat, sent| {
            chat.transcript
                .remark(DIM, &format!("Sent. {}", sent.delivery.join("\n")))
        });
    }

    pub(super) fn load_choices(&mut self, source: Source) {
        let choices = self.choices(source);
        self.later(
            async { Ok(choices.await.unwrap_or_default()) },
            move |chat, all| chat.completion.learn(source, all),
        );
    }

    fn choices(&self, source: Source) -> impl Future<Output = Result<Vec<Choice>>> + use<> {
        let (link, cwd, env) = (
            self.link.clone(),
            self.cwd.clone(),
            self.options.env.clone().unwrap_or_default(),
        );
        let choice = |text: String, about: String| Choice { text, about };
        async move {
            Ok(match source {
                Source::Files => {
                    // A plain thread, since the runtime would wait for one of its own when the
                    // person leaves.
                    let (sender, files) = tokio::sync::oneshot::channel();
                    std::thread::spawn(move || sender.send(completion::files_under(&cwd)));
                    files.await.unwrap_or_default()
                }
                Source::Commands => {
                    let mut others = link.call(ListCommands { cwd, env }).await?;
                    others.retain(|it| OWN.iter().all(|(name, _)| *name != it.name));
                    let own = OWN
                        .iter()
                        .map(|(name, about)| choice((*name).into(), (*about).into()));
                    own.chain(others.into_iter().map(|it| choice(it.name, it.description)))
                        .collect()
                }
                Source::Models => {
                    let all = link
                        .call(ListModels {
                            cwd,
                            env,
                            ..ListModels::default()
                        })
                        .await?
                        .models;
                    let price = |rates: wstack_protocol::Rates| {
                        format!("${} in, ${} out a million", rates.input.0, rates.output.0)
                    };
                    all.into_iter()
                        .map(|it| choice(it.id, it.price.map(price).unwrap_or_default()))
                        .collect()
                }
                Source::Modes => link
                    .call(ListModes {})
                    .await?
                    .into_iter()
                    .map(|it| choice(it.id, it.description))
                    .collect(),
                Source::Sessions => {
                    let about = |it: &SessionSummary| {
                        format!("{} · {}", output::age(it.updated_at), it.title)
                    };
                    let all = link
                        .call(ListSessions {
                            cwd: Some(cwd),
                            limit: Some(100),
                        })
                        .await?;
                    all.iter()
                        .map(|it| {
                            choice(it.name.clone().unwrap_or_else(|| it.id.clone()), about(it))
                        })
                        .collect()
                }
                Source::Agents => {
                    let all = link.call(GetRoster { cwd }).await?;
                    all.into_iter()
                        .map(|it| {
                            choice(it.address, format!("{} · {}", it.state, it.session.title))
                        })
                        .collect()
                }
            })
        }
    }
}

fn columns(rows: Vec<(String, String)>) -> Vec<Line> {
    let width = rows
        .iter()
        .map(|(name, _)| width_of(name))
        .max()
        .unwrap_or(0)
        + 2;
    let row = |(name, about): (String, String)| match name.is_empty() {
        true => Line::default(),
        false => {
            let first = Line::of(CYAN, &name).and(PLAIN, " ".repeat(width - width_of(&name)));
            Line::of(PLAIN, about).under(&first, &Line::of(PLAIN, " ".repeat(width)))
        }
    };
    rows.into_iter().map(row).collect()
}

async fn send_revert(link: Link, direction: Direction, request: UndoTurn) -> Result<UndoReport> {
    match direction {
        Direction::Undo => link.call(request).await,
        Direction::Redo => link.call(RedoTurn { request }).await,
    }
}
