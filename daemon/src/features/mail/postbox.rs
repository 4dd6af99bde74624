//! The log with its index in sled. The index is never trusted further than the last line that it
//! recognises.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use wstack_api::lock;
use wstack_protocol::{
    EVERYONE, Error, ErrorKind, Mail, MailKind, Result, Timestamp, digest, path_digest,
};

use super::log::{Log, Place, Record};
use super::screen::is_request;
use super::sender::is_from_plugin;
use crate::base::project::Project;
use crate::base::storage::{Index, broken, has_failed};

/// The list of status broadcasts, which is apart so that they cannot crowd out the others.
pub const STATUSES: &str = "*status";

/// Every project's mailbox, by the folder that holds it.
pub struct Postboxes {
    database: Arc<Index>,
    open: Mutex<HashMap<PathBuf, Arc<Postbox>>>,
}

/// One project's mail. Its methods may block.
pub struct Postbox {
    path: PathBuf,
    prefix: String,
    database: Arc<Index>,
    /// Opened on first use.
    open: Mutex<Option<(Log, MailIndex)>>,
    /// The newest message's number, once the log is open.
    pub latest: watch::Sender<Option<u64>>,
}

/// Under the mailbox's prefix: `end`; `m/<seq>` for an [`Entry`]; `id/<id>` and `key/<key>` for a
/// number; and the lists `to/<address>/`, `unread/<address>/`, `requests/<address>/` for the unread
/// that call for action, `thread/<id>/` and `statuses/<session>/` for what plugins reported of a
/// session, whose keys end in one.
struct MailIndex {
    db: sled::Db,
    prefix: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    place: Place,
    read_by: BTreeMap<String, Timestamp>,
    completed: Option<(String, Timestamp, Option<String>)>,
}

/// The last line that was indexed.
#[derive(Serialize, Deserialize)]
struct End {
    place: Place,
    digest: String,
}

/// A mailbox's log and index, while they are locked.
pub struct Reader<'a> {
    index: &'a MailIndex,
    log: &'a mut Log,
}

impl Postboxes {
    /// Creates an empty set of mailboxes, whose indexes will be in `database`.
    pub fn new(database: Arc<Index>) -> Self {
        Self {
            database,
            open: Mutex::default(),
        }
    }

    /// Returns the mailbox that a project shares with its other checkouts.
    pub fn of(&self, project: &Project) -> Arc<Postbox> {
        let create = |folder: &PathBuf| Arc::new(Postbox::new(folder, self.database.clone()));
        let mut open = lock(&self.open);
        let entry = open.entry(project.shared_state.clone());
        entry.or_insert_with_key(create).clone()
    }
}

impl Postbox {
    fn new(folder: &Path, database: Arc<Index>) -> Self {
        Self {
            path: folder.join("mail.jsonl"),
            prefix: format!("mail/{}/", path_digest(folder)),
            database,
            open: Mutex::default(),
            latest: Default::default(),
        }
    }

    /// Numbers and stores a message; or returns the one that its sender stored with this key.
    pub fn post(&self, mail: Mail, idempotency_key: Option<String>) -> Result<Mail> {
        self.with(
            |reader| match reader.sent_with(&mail.from, idempotency_key.as_deref())? {
                Some(seq) => reader.get(seq),
                None => self.store(reader, mail, idempotency_key),
            },
        )
    }

    /// Stores a message and returns true, unless its sender has stored one with this key.
    pub fn post_unless_sent(&self, mail: Mail, key: String) -> Result<bool> {
        self.with(|reader| match reader.sent_with(&mail.from, Some(&key))? {
            Some(_) => Ok(false),
            None => self.store(reader, mail, Some(key)).map(|_| true),
        })
    }

    fn store(
        &self,
        reader: &mut Reader<'_>,
        mut mail: Mail,
        idempotency_key: Option<String>,
    ) -> Result<Mail> {
        if let Some(answered) = mail
            .reply_to
            .as_deref()
            .map(|id| reader.find(id))
            .transpose()?
        {
            mail.thread = answered.thread.or(Some(answered.id.clone()));
            mail.reply_to = Some(answered.id);
        }
        mail.id = uuid::Uuid::new_v4().to_string();
        mail.seq = reader.index.latest()? + 1;
        mail.timestamp = Timestamp::now();
        reader.append(&[Record::Message {
            mail: mail.clone().into(),
            idempotency_key,
        }])?;
        self.latest.send_replace(Some(mail.seq));
        Ok(mail)
    }

    /// Erases the text of the statuses that plugins sent about a session, which quote its tasks and
    /// answers.
    pub fn erase_statuses_of(&self, session_id: &str) -> Result<()> {
        self.read(|reader| {
            for seq in reader.list(&format!("statuses/{session_id}"), 0) {
                reader.erase(seq?)?;
            }
            Ok(())
        })
    }

    /// Marks messages as read by an address. Each id may be the start of one. `completion` holds
    /// the outcome, if the messages have been dealt with.
    pub fn acknowledge(
        &self,
        ids: &[String],
        by: &str,
        completion: Option<Option<String>>,
    ) -> Result<Vec<Mail>> {
        if completion
            .iter()
            .flatten()
            .any(|outcome| outcome.len() > 2000)
        {
            return Err(
                Error::invalid("an outcome may have 2,000 bytes").hint("send the rest as a reply")
            );
        }
        self.with(|reader| {
            let messages = ids
                .iter()
                .map(|id| reader.find(id))
                .collect::<Result<Vec<_>>>()?;
            let is_news = |mail: &&Mail| completion.is_some() || !mail.read_by.contains_key(by);
            let at = Timestamp::now();
            let ack = |mail: &Mail| Record::Ack {
                seq: mail.seq,
                by: by.into(),
                at,
                completed: completion.is_some(),
                outcome: completion.clone().flatten(),
            };
            reader.append(&messages.iter().filter(is_news).map(ack).collect::<Vec<_>>())?;
            messages.iter().map(|mail| reader.get(mail.seq)).collect()
        })
    }

    /// Looks, without making a mailbox for a project that has none.
    pub fn read<T: Default>(&self, look: impl FnOnce(&mut Reader<'_>) -> Result<T>) -> Result<T> {
        if self.latest.borrow().unwrap_or_default() == 0 && !self.path.exists() {
            self.latest.send_if_modified(|latest| {
                let was_unknown = latest.is_none();
                latest.get_or_insert(0);
                was_unknown
            });
            return Ok(T::default());
        }
        self.with(look)
    }

    fn with<T>(&self, work: impl FnOnce(&mut Reader<'_>) -> Result<T>) -> Result<T> {
        let mut open = lock(&self.open);
        let (mut log, index) = match open.take().filter(|(_, index)| !has_failed(&index.db)) {
            Some(both) => both,
            None => self.open()?,
        };
        let outcome = work(&mut Reader {
            index: &index,
            log: &mut log,
        });
        // After a failed write the index may be behind, and opening catches it up.
        let has_failed = matches!(&outcome, Err(error) if error.kind == ErrorKind::Failed);
        if !has_failed {
            *open = Some((log, index));
        }
        outcome
    }

    fn open(&self) -> Result<(Log, MailIndex)> {
        let mut log = Log::open(&self.path)?;
        let index = MailIndex {
            db: self.database.db()?,
            prefix: self.prefix.clone(),
        };
        let end = index.load::<End>("end")?.filter(|end| {
            log.bytes(end.place)
                .is_ok_and(|line| digest(&line) == end.digest)
        });
        if end.is_none() {
            for key in index.db.scan_prefix(&index.prefix).keys() {
                index.db.remove(key.map_err(broken)?).map_err(broken)?;
            }
        }
        log.replay(end.map_or(0, |end| end.place.1), |record, place, line| {
            index.add(record, place, line)
        })?;
        self.latest.send_replace(Some(index.latest()?));
        Ok((log, index))
    }
}

impl Reader<'_> {
    /// Returns the message with this number.
    pub fn get(&mut self, seq: u64) -> Result<Mail> {
        let entry = self
            .index
            .load::<Entry>(&format!("m/{seq:012}"))?
            .ok_or_else(|| broken("a message is missing"))?;
        let mut mail = self.log.message(entry.place)?;
        mail.read_by = entry.read_by;
        if let Some((by, at, outcome)) = entry.completed {
            mail.completed = true;
            mail.completed_by = Some(by);
            mail.completed_at = Some(at);
            mail.outcome = outcome;
        }
        Ok(mail)
    }

    /// Returns the one message whose id starts so.
    pub fn find(&mut self, id: &str) -> Result<Mail> {
        let found = self
            .index
            .db
            .scan_prefix(self.index.key(&format!("id/{id}")))
            .values()
            .take(2);
        match &found.collect::<Result<Vec<_>, _>>().map_err(broken)?[..] {
            [only] if !id.is_empty() => self.get(number_in(only)),
            [] => Err(Error::not_found(format!("there is no message `{id}`"))),
            _ => Err(Error::invalid(format!("`{id}` could be several messages"))
                .hint("give more of the id")),
        }
    }

    /// Returns the numbers in a list, such as `m` or `to/user`, that come after one, oldest first.
    pub fn list(
        &self,
        name: &str,
        after: u64,
    ) -> impl DoubleEndedIterator<Item = Result<u64>> + use<> {
        self.index.list(name, after)
    }

    /// Returns the number of the message that this sender stored with this idempotency key.
    fn sent_with(&self, sender: &str, key: Option<&str>) -> Result<Option<u64>> {
        key.map_or(Ok(None), |key| {
            self.index.number(&format!("key/{sender}/{key}"))
        })
    }

    fn erase(&mut self, seq: u64) -> Result<()> {
        let Some(Entry { place, .. }) = self.index.load(&format!("m/{seq:012}"))? else {
            return Ok(());
        };
        let line = self.log.erase(place)?;
        // Otherwise the index would not recognise the log's last line, and be built anew.
        if self
            .index
            .load::<End>("end")?
            .is_some_and(|end| end.place == place)
        {
            let digest = digest(&line);
            let end = encode(&End { place, digest })?;
            self.index
                .db
                .insert(self.index.key("end"), end)
                .map_err(broken)?;
        }
        Ok(())
    }

    fn append(&mut self, records: &[Record]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        for (record, place) in records.iter().zip(self.log.append(records)?) {
            self.index.add(record, place, &self.log.bytes(place)?)?;
        }
        Ok(())
    }
}

impl MailIndex {
    /// Indexes one line of the log. It is one batch, so that a crash loses whole lines, from the
    /// end.
    fn add(&self, record: &Record, place: Place, line: &[u8]) -> Result<()> {
        let mut batch = sled::Batch::default();
        match record {
            Record::Message {
                mail,
                idempotency_key,
            } => {
                let seq = format!("{:012}", mail.seq);
                for list in lists_of(mail) {
                    batch.insert(self.key(&format!("{list}/{seq}")), &[]);
                }
                batch.insert(self.key(&format!("id/{}", mail.id)), &*seq);
                if let Some(key) = idempotency_key {
                    batch.insert(self.key(&format!("key/{}/{key}", mail.from)), &*seq);
                }
                let entry = Entry {
                    place,
                    ..Entry::default()
                };
                batch.insert(self.key(&format!("m/{seq}")), encode(&entry)?);
            }
            Record::Ack {
                seq,
                by,
                at,
                completed,
                outcome,
            } => {
                batch.remove(self.key(&format!("unread/{by}/{seq:012}")));
                batch.remove(self.key(&format!("requests/{by}/{seq:012}")));
                let name = format!("m/{seq:012}");
                if let Some(mut entry) = self.load::<Entry>(&name)? {
                    entry.read_by.entry(by.clone()).or_insert(*at);
                    if *completed {
                        entry.completed = Some((by.clone(), *at, outcome.clone()));
                    }
                    batch.insert(self.key(&name), encode(&entry)?);
                }
            }
        }
        let digest = digest(line);
        batch.insert(self.key("end"), encode(&End { place, digest })?);
        self.db.apply_batch(batch).map_err(broken)
    }

    fn list(&self, name: &str, after: u64) -> impl DoubleEndedIterator<Item = Result<u64>> + use<> {
        let range = self.key(&format!(
            "{name}/{:012}",
            after.saturating_add(1).min(999_999_999_999)
        ))..self.key(&format!("{name}/:"));
        self.db
            .range(range)
            .keys()
            .map(|key| key.map(|key| number_in(&key)).map_err(broken))
    }

    fn latest(&self) -> Result<u64> {
        self.list("m", 0).next_back().unwrap_or(Ok(0))
    }

    fn number(&self, name: &str) -> Result<Option<u64>> {
        Ok(self
            .db
            .get(self.key(name))
            .map_err(broken)?
            .map(|value| number_in(&value)))
    }

    fn load<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let value = self.db.get(self.key(name)).map_err(broken)?;
        value
            .map(|value| serde_json::from_slice(&value).map_err(broken))
            .transpose()
    }

    fn key(&self, name: &str) -> Vec<u8> {
        format!("{}{name}", self.prefix).into()
    }
}

/// Returns the names of the index's lists that a message belongs in.
fn lists_of(mail: &Mail) -> Vec<String> {
    let is_status = mail.kind == MailKind::Status;
    let mut lists = Vec::new();
    for address in &mail.recipients {
        if address == EVERYONE {
            lists.push(format!(
                "to/{}",
                if is_status { STATUSES } else { EVERYONE }
            ));
            continue;
        }
        lists.push(format!("to/{address}"));
        lists.push(format!("unread/{address}"));
        if is_request(mail) {
            lists.push(format!("requests/{address}"));
        }
    }
    if is_status
        && is_from_plugin(mail)
        && let Some(session) = &mail.sender_session_id
    {
        lists.push(format!("statuses/{session}"));
    }
    if let Some(first) = &mail.thread {
        lists.push(format!("thread/{first}"));
    }
    lists
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(broken)
}

fn number_in(key: &[u8]) -> u64 {
    String::from_utf8_lossy(key)
        .rsplit('/')
        .next()
        .and_then(|number| number.parse().ok())
        .unwrap_or_default()
}
