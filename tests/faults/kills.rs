//! `kill -9` at random moments, among turns, mail and jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{fs, io, thread};

use super::*;

/// A client that remembers what it was promised, and after a crash repeats the request that got no
/// answer.
#[derive(Default)]
struct Client {
    name: String,
    session: Value,
    /// The id that each key was acknowledged with.
    promised: BTreeMap<String, Value>,
    seen: Vec<Value>,
}

type Work = fn(&mut Client, &World, &mut Rpc, &Sender<()>) -> io::Result<()>;

impl Client {
    fn next_key(&self) -> String {
        format!("{}-{:06}", self.name, self.promised.len())
    }

    fn take_turn(&mut self, world: &World, rpc: &mut Rpc, progress: &Sender<()>) -> io::Result<()> {
        let (key, session) = (self.next_key(), &self.session);
        let turn = json!({ "sessionId": session, "prompt": key, "idempotencyKey": key, "env": world.variables() });
        let id = rpc.exchange("turn/start", turn)?.unwrap()["turnId"].take();
        self.promised.insert(key, id.clone());
        let cursor = json!({ "sessionId": session, "afterSeq": self.seen.len() });
        let subscription = rpc.exchange("session/subscribe", cursor)?.unwrap();
        loop {
            let event = rpc.try_event()?;
            let is_last = event["type"] == "turn.completed" && event["turnId"] == id;
            self.seen.extend(event["seq"].is_u64().then_some(event));
            _ = progress.send(());
            if is_last {
                return rpc
                    .exchange(
                        "session/unsubscribe",
                        json!({ "subscription": subscription }),
                    )
                    .map(drop);
            }
        }
    }

    fn send_mail(&mut self, world: &World, rpc: &mut Rpc, _: &Sender<()>) -> io::Result<()> {
        let key = self.next_key();
        let sent = rpc.exchange("mail/send", letter(world, &key))?.unwrap();
        self.promised.insert(key, sent["id"].clone());
        Ok(())
    }

    /// Replaces one job with the next. A request that got no answer may have been carried out or
    /// not.
    fn replace_job(&mut self, world: &World, rpc: &mut Rpc, _: &Sender<()>) -> io::Result<()> {
        let jobs = rpc
            .exchange("job/list", json!({ "cwd": world.project }))?
            .unwrap();
        let names = jobs.as_array().unwrap().iter().map(|it| text(&it["name"]));
        let mine: Vec<_> = names.filter(|it| it.starts_with(&self.name)).collect();
        for (name, is_kept) in &self.promised {
            assert!(
                is_kept
                    .as_bool()
                    .is_none_or(|it| it == mine.contains(&&**name)),
                "{name}: {mine:?}"
            );
        }
        let name = self.next_key();
        self.promised.insert(name.clone(), Value::Null);
        rpc.exchange("job/add", job(world, &name, 24 * 3600 * 365))?
            .unwrap();
        self.promised.insert(name, true.into());
        for old in mine {
            self.promised.insert(old.into(), Value::Null);
            rpc.exchange("job/remove", json!({ "cwd": world.project, "name": old }))?
                .unwrap();
            self.promised.insert(old.into(), false.into());
        }
        Ok(())
    }
}

fn job(world: &World, name: &str, seconds: u64) -> Value {
    json!({
        "cwd": world.project, "name": name, "prompt": "Work.", "trigger": { "everyMs": seconds * 1000 },
        "model": Wire::Chat.model(), "env": world.variables(), "yolo": true,
    })
}

/// Processes that were started in the project, wherever they have been adopted since.
fn processes_in(world: &World) -> Vec<String> {
    let all = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path());
    let here = all.filter(|it| {
        fs::read_link(it.join("cwd")).is_ok_and(|cwd| cwd == world.project || cwd == world.home)
    });
    here.map(|it| fs::read_to_string(it.join("cmdline")).unwrap_or_default())
        .collect()
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_and_no_process_is_left() {
    let (world, mut random, rounds) = (World::new(), fastrand::Rng::with_seed(9), rounds(25));
    let (mut numbers, mut models_random) = (0.., random.fork());
    world.model.answers_with(move |request| {
        let number = numbers.next().unwrap();
        let command = match models_random.u8(..6) {
            _ if request.tools().is_empty() => return Reply::text("A summary."),
            0..2 => return Reply::text("Done."),
            2 => format!("echo call-{number}. >> ran; (sleep 600 &) >/dev/null 2>&1"),
            _ => format!("echo call-{number}. >> ran"),
        };
        Reply::call("bash", json!({ "command": command }))
    });
    // Short conversations keep the rounds quick, and put compactions among them.
    world.configure(
        json!({ "context": { "effectiveMaxContext": 6000 }, "jobs": { "keepRuns": 100_000 } }),
    );
    let mut rpc = world.rpc();
    rpc.call("job/add", job(&world, "hourly", 3600));
    let mut client = |name: &str, work: Work| {
        (
            Client {
                name: name.into(),
                session: world.create_session(&mut rpc),
                ..Client::default()
            },
            work,
        )
    };
    let mut clients = [
        client("first", Client::take_turn),
        client("second", Client::take_turn),
        client("third", Client::take_turn),
        client("mail", Client::send_mail),
        client("job", Client::replace_job),
    ];

    let mut times = Vec::new();
    for round in 1..=rounds {
        let (pid, (progress, progressed)) = (world.daemon_pid(), mpsc::channel());
        thread::scope(|threads| {
            for (client, work) in &mut clients {
                let (world, mut rpc, progress) = (&world, world.rpc(), progress.clone());
                threads.spawn(move || while work(client, world, &mut rpc, &progress).is_ok() {});
            }
            drop(progress);
            progressed.iter().take(random.usize(..60)).for_each(drop);
            thread::sleep(Duration::from_micros(random.u64(..5000)));
            signal(pid, Signal::KILL);
        });
        eventually(&format!("round {round} has left no process"), || {
            processes_in(&world).is_empty().then_some(())
        });
        world.model.take_requests();
        // Once a time has been served, the job gets another, which falls in the next round.
        world.reschedule("hourly", |stored| {
            if times.last() != Some(&stored) {
                times.push(Timestamp::now() + Duration::from_millis(random.u64(..300)));
            }
            times[times.len() - 1]
        });
    }

    let [talkers @ .., (mailer, _), (planner, _)] = &mut clients;
    planner
        .replace_job(&world, &mut world.rpc(), &mpsc::channel().0)
        .unwrap();
    mailer
        .send_mail(&world, &mut world.rpc(), &mpsc::channel().0)
        .unwrap();
    let mail = all_mail(&world);
    assert_numbered(&mail);
    assert!(
        mail.iter()
            .map(|it| (text(&it["body"]), &it["id"]))
            .eq(mailer.promised.iter().map(|(key, id)| (&**key, id)))
    );
    for (client, _) in talkers {
        client
            .take_turn(&world, &mut world.rpc(), &mpsc::channel().0)
            .unwrap();
        client
            .take_turn(&world, &mut world.rpc(), &mpsc::channel().0)
            .unwrap();
        assert_eq!(client.seen.last().unwrap()["outcome"], "completed");
        let events = world.events(text(&client.session));
        assert_numbered(&events);
        assert!(
            events == client.seen,
            "{} was shown other events than were kept",
            client.name
        );
        let promised = || client.promised.iter().map(|(key, id)| (&**key, id));
        assert!(
            of_type(&events, "turn.queued")
                .iter()
                .map(|it| (text(&it["prompt"]), &it["turnId"]))
                .eq(promised())
        );
        assert!(
            of_type(&events, "turn.completed")
                .iter()
                .map(|it| &it["turnId"])
                .eq(promised().map(|it| it.1))
        );
    }
    check_runs(&world, &times);
    check_commands(&world);
    println!(
        "{rounds} kills, {} messages, {} commands",
        mail.len(),
        world.read("ran").lines().count()
    );
}

/// Each of the job's times starts one run at most, and its history has no gap.
fn check_runs(world: &World, times: &[Timestamp]) {
    let mut rpc = world.rpc();
    let runs = eventually("the last time has been served", || {
        let runs = rpc.call(
            "job/runs",
            json!({ "cwd": world.project, "name": "hourly", "limit": 200 }),
        );
        let listed = rpc.call("job/list", json!({ "cwd": world.project }));
        let job = listed
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "hourly")
            .unwrap()
            .clone();
        let next = times[times.len() - 1] + Duration::from_hours(1);
        let is_served = time(&job["nextAt"]) == next && job["lastRun"] == runs[0];
        (is_served && !runs[0]["outcome"].is_null()).then_some(runs)
    });
    let runs = runs.as_array().unwrap();
    let latest = runs[0]["number"].as_u64().unwrap();
    assert!(
        runs.iter()
            .map(|it| it["number"].as_u64().unwrap())
            .eq((1..=latest).rev().take(200)),
        "{runs:?}"
    );
    let time_served = |run: &Value| times.partition_point(|due| *due <= time(&run["startedAt"]));
    assert_eq!(
        BTreeSet::from_iter(runs.iter().map(time_served)).len(),
        runs.len()
    );
    let sessions = rpc.call("session/list", json!({}));
    assert!(
        sessions
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["origin"] == "job")
            .count() as u64
            <= latest
    );
}

/// No command ran twice, or without being in a journal.
fn check_commands(world: &World) {
    let (ran, mut journalled) = (world.read("ran"), BTreeSet::new());
    for session in world
        .rpc()
        .call("session/list", json!({}))
        .as_array()
        .unwrap()
    {
        for event in of_type(&world.events(text(&session["id"])), "tool.started") {
            journalled.extend(
                event
                    .to_string()
                    .split(' ')
                    .find(|it| it.starts_with("call-"))
                    .map(String::from),
            );
        }
    }
    for line in ran.lines() {
        assert!(
            journalled.remove(line),
            "{line} ran twice, or was not journalled"
        );
    }
}
