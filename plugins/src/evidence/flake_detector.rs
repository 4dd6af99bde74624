mod tally;

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::{
    Access, Context, Counter, Error, ErrorKind, Host, Output, Plan, Plugin, Registry, Result, Tool,
    blocking,
};
use wstack_toolchain::{Language, Package, Repeatable, TestSelection, Toolchain};

use self::tally::Tally;

const DEFAULT_RUNS: u32 = 5;
/// After this many runs in which no test ran, more would only repeat the error.
const MAX_EMPTY_RUNS: u32 = 2;

pub struct FlakeDetector {
    config: Config,
    runs: Counter,
    flaky: Counter,
}

/// Runs tests several times, to tell flaky tests from broken ones.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The command that runs the tests once. Empty picks vitest, jest, mocha, pytest, `cargo test`
    /// or `go test` from the nearest manifest.
    default_command: String,
    /// The most runs that one call makes; at least 2.
    #[default(20)]
    max_runs: u32,
    /// How long each run may take.
    #[default(120_000)]
    timeout_ms: u64,
}

impl Plugin for FlakeDetector {
    const NAME: &str = "test-flake-detector";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        if config.max_runs < 2 {
            return Err(Error::config("`maxRuns` is below 2")
                .hint("one run cannot show that a test is flaky"));
        }
        Ok(Self {
            config,
            runs: host.counter("runs"),
            flaky: host.counter("flaky"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Detect>().status_tool("flake_status");
    }
}

/// Runs tests several times without result caches and retries, and sorts them into flaky, always
/// failing and always passing, with failure rates. Use it before changing code for a test that
/// fails only sometimes.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Detect {
    /// A test file or folder, a part of the tests' names, or both as `file::name`. All tests by
    /// default.
    test_pattern: Option<String>,
    /// How often to run them; 5 by default.
    runs: Option<u32>,
    /// The command for one run, without shell syntax; the project's own runner by default. One of
    /// another runner should print JUnit XML, or name the `.xml` file that it writes.
    command: Option<String>,
}

impl Tool<Detect> for FlakeDetector {
    const NAME: &str = "flake_detect";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = &["tests", "flaky"];

    async fn prepare(&self, input: Detect, cx: &Context) -> Result<Plan<'_>> {
        if input.runs.is_some_and(|it| it < 2) {
            return Err(Error::invalid("one run cannot show that a test is flaky")
                .hint("give `runs` as 2 or more"));
        }
        let runs = input.runs.unwrap_or(DEFAULT_RUNS).min(self.config.max_runs);
        let capped = input
            .runs
            .filter(|it| *it > runs)
            .map(|it| format!("`maxRuns` allows {runs} runs, not {it}"));
        let given = input
            .command
            .into_iter()
            .chain([self.config.default_command.clone()]);
        let (command, finder) = (
            given.into_iter().find(|it| !it.trim().is_empty()),
            cx.clone(),
        );
        let pattern = input.test_pattern.unwrap_or_default();
        let (package, tests) =
            blocking(move || choose(&pattern, command.as_deref(), &finder)).await?;

        let (mut plan, scripts) = (Plan::new(), tests.scripts(cx.workspace()));
        let shown = Vec::from_iter(scripts.iter().map(|it| it.text.clone())).join("; ");
        scripts
            .into_iter()
            .for_each(|it| plan.effects.extend(Plan::run(it, cx.workspace()).effects));
        Ok(plan
            .about(format!("{runs} times: {shown}"))
            .then(async move |cx| {
                let tools =
                    Toolchain::new(&cx, package, Duration::from_millis(self.config.timeout_ms))
                        .approved();
                let mut tally = Tally::default();
                while tally.runs < runs && (tally.runs < MAX_EMPTY_RUNS || tally.has_tests()) {
                    match tests.run_once(&tools).await {
                        Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
                        report => tally.add(report),
                    }
                    self.runs.increment();
                }
                self.flaky.add(tally.flaky() as u64);
                Ok(Output::from(tally.describe(&shown))
                    .failed_if(!tally.has_tests())
                    .with_note(capped))
            }))
    }
}

fn choose(pattern: &str, command: Option<&str>, cx: &Context) -> Result<(Package, Repeatable)> {
    let (start, name) = pattern.split_once("::").unwrap_or((pattern, ""));
    let path = Some(cx.resolve(start)).filter(|it| !start.is_empty() && it.absolute().exists());
    if let Some(path) = path.as_ref().filter(|it| !it.is_in_project()) {
        return Err(Error::invalid(format!("`{path}` is outside the project"))
            .hint("name one of its own tests"));
    }
    let place = path
        .as_ref()
        .map_or(&*cx.workspace().cwd, |it| it.absolute());
    let package = match command {
        Some(_) => {
            let language = Language::of(place).unwrap_or(Language::JavaScript);
            Package::at(&cx.workspace().cwd, language, &cx.workspace().root)
        }
        None => package_of(place, &cx.workspace().root)?,
    };
    let name = Some(if path.is_some() { name } else { pattern }).filter(|it| !it.is_empty());
    // pytest takes `file::Class::test` as it is.
    let (paths, name) = match name
        .filter(|_| path.is_some() && package.language == Language::Python)
    {
        Some(name) => (vec![format!("{}::{name}", place.display()).into()], None),
        None => (
            Vec::from_iter((path.is_some() && place != package.directory).then(|| place.into())),
            name,
        ),
    };
    let selection = TestSelection {
        paths: &paths,
        pattern: name,
        coverage: false,
    };
    let tools = Toolchain::new(cx, package.clone(), Duration::ZERO);
    let tests = Repeatable::new(&tools, command, &selection);
    Ok((package, tests.map_err(in_own_words)?))
}

/// The toolchain names the inputs of the `test` tool.
fn in_own_words(error: Error) -> Error {
    match error.message.contains("`grep`") {
        true => Error::invalid(error.message.replace("`grep`", "`testPattern`"))
            .hint("give a file or folder that exists, or else only a part of a test's name"),
        false => error,
    }
}

fn package_of(place: &Path, root: &Path) -> Result<Package> {
    if let Some(language) = Language::of(place) {
        return Ok(Package::around(place, language, root));
    }
    let mut found = Vec::from_iter(
        Language::ALL
            .into_iter()
            .filter_map(|it| Package::find(place, it, root)),
    );
    let nearest = found.iter().map(|it| it.directory.clone()).max();
    found.retain(|it| Some(&it.directory) == nearest.as_ref());
    let problem = match &found[..] {
        [package] => return Ok(package.clone()),
        [] => "no manifest says which test runner this project uses".into(),
        all => format!(
            "there are tests in {}",
            Vec::from_iter(all.iter().map(|it| it.language.name())).join(" and ")
        ),
    };
    Err(Error::invalid(problem).hint("give a test file as `testPattern`, or give `command`"))
}
