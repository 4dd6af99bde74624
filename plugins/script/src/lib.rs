//! `wstack-script`: runs one third-party plugin for one session.
//!
//! It has no file, socket or clock of its own to wait on. The daemon sends the code and then one
//! JSON message a line; whatever the plugin wants from the world is a line back, which the daemon
//! judges. So nothing here is trusted, and a plugin that took this process over would gain no
//! right.

mod confine;
mod limits;
mod modules;
mod typescript;

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::process::ExitCode;
use std::time::Duration;

use rquickjs::{
    CatchResultExt, CaughtError, Context, Ctx, Function, Module, Object, Runtime, Value,
};
use serde::Deserialize;

use self::limits::{CappedAllocator, Watchdog, give_up};
use self::modules::Modules;

/// The first line from the daemon.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Boot {
    version: String,
    main: String,
    /// By their path in the plugin's folder.
    files: BTreeMap<String, String>,
    memory_bytes: usize,
    /// Compile, run nothing, and exit.
    only_check: bool,
}

/// What the runtime's `start` returns.
const ENTRY: &str = "__wstack";

pub fn main() -> ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_none_or(|flag| flag != "--serve")
    {
        println!(
            "wstack-script {}\nThe daemon starts this for each third-party plugin.",
            env!("CARGO_PKG_VERSION")
        );
        return ExitCode::SUCCESS;
    }
    serve().unwrap_or_else(|problem| give_up(&problem));
    ExitCode::SUCCESS
}

fn serve() -> Result<(), String> {
    let mut lines = io::stdin().lock().lines().map_while(Result::ok);
    let boot: Boot =
        serde_json::from_str(&lines.next().unwrap_or_default()).map_err(|it| it.to_string())?;
    if boot.version != env!("CARGO_PKG_VERSION") {
        return Err(
            "`wstack-script` and the daemon are of different versions; run `wstack daemon restart`"
                .into(),
        );
    }
    let (modules, watchdog) = (Modules::new(boot.files), Watchdog::start());
    let runtime = Runtime::new_with_alloc(CappedAllocator::new(boot.memory_bytes))
        .map_err(|it| it.to_string())?;
    runtime.set_loader(modules.clone(), modules.clone());
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        |cx, promise, reason, is_handled| {
            _ = entry(&cx, "rejected")
                .and_then(|it| it.call::<_, ()>((promise, reason, is_handled)));
        },
    )));
    let context = Context::full(&runtime).map_err(|it| it.to_string())?;

    context.with(|cx| {
        // Reads the time zone while files can still be opened.
        cx.eval::<(), _>("new Date().getTimezoneOffset()")
            .map_err(|it| it.to_string())?;
        confine::enter(boot.memory_bytes)
            .map_err(|cause| format!("the kernel cannot confine it: {cause}"))?;
        if boot.only_check {
            return modules
                .declare(&cx, &boot.main)
                .map(drop)
                .catch(&cx)
                .map_err(describe);
        }
        start(&cx, &modules, &boot.main, &watchdog)
            .catch(&cx)
            .map_err(describe)?;
        lines.try_for_each(|line| {
            watchdog
                .during(|| deliver(&cx, &line))
                .catch(&cx)
                .map_err(describe)
        })
    })
}

fn start<'js>(
    cx: &Ctx<'js>,
    modules: &Modules,
    main: &str,
    watchdog: &Watchdog,
) -> rquickjs::Result<()> {
    let (natives, modules, watchdog) =
        (Object::new(cx.clone())?, modules.clone(), watchdog.clone());
    let send = |line: String| _ = io::stdout().write_all((line + "\n").as_bytes());
    let source_line = move |file: String, line, column| modules.source_line(&file, line, column);
    let limit_time = move |ms: f64| watchdog.allow(Duration::from_millis(ms as u64));
    natives.set("main", main)?;
    natives.set("send", Function::new(cx.clone(), send))?;
    natives.set("sourceLine", Function::new(cx.clone(), source_line))?;
    natives.set("limitTime", Function::new(cx.clone(), limit_time))?;
    let runtime: Object<'js> = Module::import(cx, modules::RUNTIME)?.finish()?;
    let entry: Value<'js> = runtime.get::<_, Function<'js>>("start")?.call((natives,))?;
    cx.globals().prop(ENTRY, entry)
}

fn deliver(cx: &Ctx<'_>, line: &str) -> rquickjs::Result<()> {
    entry(cx, "receive")?.call::<_, ()>((cx.json_parse(line)?,))?;
    // A job that throws is a `queueMicrotask` callback, and the jobs after it must still run.
    while let Err(failed) = cx.drain_jobs() {
        entry(cx, "uncaught")?.call::<_, ()>((failed.into_value(cx)?,))?;
    }
    entry(cx, "settled")?.call(())
}

fn entry<'js>(cx: &Ctx<'js>, name: &str) -> rquickjs::Result<Function<'js>> {
    cx.globals().get::<_, Object<'js>>(ENTRY)?.get(name)
}

fn describe(error: CaughtError<'_>) -> String {
    match error {
        CaughtError::Exception(exception) => exception.message().unwrap_or_default(),
        other => other.to_string(),
    }
}
