use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::{AfterTool, Checkup};
use wstack_api::{
    Context, Counter, Hook, Host, Plugin, ProjectPath, Registry, Result, Verdict, lock,
    with_slashes,
};
use wstack_toolchain::{Language, Package, Task, TestRunner, Tests, Toolchain, check_up};

use super::saved;
use crate::outcome::{self, Outcomes};

const MAX_SHOWN: usize = 5;
const PATTERNS: [&str; 13] = [
    "{path}.test.{ext}",
    "{path}.spec.{ext}",
    "{dir}/__tests__/{name}.test.{ext}",
    "tests/{name}.test.{ext}",
    "test/{name}.test.{ext}",
    "tests/{name}.test.ts",
    "src/{name}.test.ts",
    "tests/{name}-exec.test.ts",
    "tests/test_{name}.py",
    "{dir}/test_{name}.py",
    "{path}_test.{ext}",
    "{path}/tests.rs",
    "tests/{name}.rs",
];

pub struct TestRunnerGate {
    config: Config,
    outcomes: Outcomes,
    /// The digests of a source file and its tests when they last passed.
    passing: Mutex<HashMap<PathBuf, [Option<String>; 2]>>,
    passed: Counter,
    failed: Counter,
    cached: Counter,
}

/// Runs the tests that belong to each saved source file, and tells the model which fail.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The command to run, to which the test file is added. If its runner is not a known one, the
    /// exit status decides. Empty picks the project's own runner.
    command: String,
    /// For JavaScript and TypeScript: `vitest`, `jest`, `mocha`, or `auto` for the project's own.
    runner: Choice,
    /// How long the tests may run.
    #[default(30_000)]
    timeout_ms: u64,
    /// Where a file's tests are, from its package; the first that exists in the same language is
    /// used. For `src/a.ts`, `{name}` is `a`, `{ext}` is `ts`, `{dir}` is `src` and `{path}` is
    /// `src/a`.
    #[default(PATTERNS.map(String::from).into())]
    test_file_patterns: Vec<String>,
    /// Also tell the model when the tests pass.
    inject_on_pass: bool,
    /// Skip the run if this source and test file have just passed unchanged. Other files are not
    /// compared.
    #[default(true)]
    enable_content_hash_cache: bool,
    /// Only look for the tests of source code. With false, those of any file are looked for.
    #[default(true)]
    enable_extension_filter: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Choice {
    #[default]
    Auto,
    Vitest,
    Jest,
    Mocha,
}

impl Plugin for TestRunnerGate {
    const NAME: &str = "test-runner-gate";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            outcomes: Outcomes::new(Self::NAME, host),
            passing: Mutex::default(),
            passed: host.counter("passed"),
            failed: host.counter("failed"),
            cached: host.counter("cached"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .hook::<Checkup>()
            .status_tool("test_gate_status");
    }

    fn hook_time_limit(&self) -> Duration {
        outcome::hook_limit(self.config.timeout_ms)
    }
}

impl Hook<AfterTool> for TestRunnerGate {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let mut notes = Vec::new();
        for source in saved::paths(call) {
            let Some(tests) = self.tests_of(source, cx).await? else {
                continue;
            };
            let language = Language::of(tests.absolute()).unwrap_or(Language::JavaScript);
            notes.extend(self.outcomes.note(
                cx,
                language,
                self.run(source, &tests, language, cx).await,
            ));
        }
        Ok(outcome::verdict(notes))
    }
}

impl Hook<Checkup> for TestRunnerGate {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        Ok(check_up(cx, |tools| {
            Some(match self.config.command.as_str() {
                "" => {
                    let runner = self.runner(tools.package.language);
                    let task = Tests { tools, runner }.selected(&Default::default());
                    task.map(Task::program)
                }
                command => tools.program_of(command),
            })
        }))
    }
}

impl TestRunnerGate {
    /// `None` leaves the choice to the project.
    fn runner(&self, language: Language) -> Option<TestRunner> {
        match (language, &self.config.runner) {
            (Language::JavaScript, Choice::Vitest) => Some(TestRunner::Vitest),
            (Language::JavaScript, Choice::Jest) => Some(TestRunner::Jest),
            (Language::JavaScript, Choice::Mocha) => Some(TestRunner::Mocha),
            _ => None,
        }
    }
    async fn tests_of(&self, source: &ProjectPath, cx: &Context) -> Result<Option<ProjectPath>> {
        let (file, language) = (source.absolute(), Language::of(source.absolute()));
        if !source.is_in_project()
            || is_test(source)
            || language.is_none() && self.config.enable_extension_filter
        {
            return Ok(None);
        }
        let package = Package::around(
            file,
            language.unwrap_or(Language::JavaScript),
            &cx.workspace().root,
        );
        let within = file.strip_prefix(&package.directory).unwrap_or(file);
        let named = self
            .config
            .test_file_patterns
            .iter()
            .map(|it| cx.resolve(package.directory.join(fill(it, within))));
        let fits =
            |it: &ProjectPath| language.is_none_or(|_| Language::of(it.absolute()) == language);
        if let Some(found) = named
            .filter(fits)
            .find(|it| it.is_in_project() && it.absolute().is_file())
        {
            return Ok(Some(found));
        }
        // Rust keeps unit tests in the file itself.
        let inline = language == Some(Language::Rust)
            && saved::text(source, cx)
                .await?
                .is_some_and(|it| it.contains("#[test]") || it.contains("::test]"));
        Ok(inline.then(|| source.clone()))
    }

    async fn run(
        &self,
        source: &ProjectPath,
        tests: &ProjectPath,
        language: Language,
        cx: &Context,
    ) -> Result<Option<String>> {
        let config = &self.config;
        let digests = [
            cx.load(source.absolute()).await?.digest(),
            cx.load(tests.absolute()).await?.digest(),
        ];
        if config.enable_content_hash_cache
            && lock(&self.passing).get(source.absolute()) == Some(&digests)
        {
            self.cached.increment();
            return Ok(None);
        }
        lock(&self.passing).remove(source.absolute());
        let runner = self.runner(language);
        let package = Package::around(tests.absolute(), language, &cx.workspace().root);
        let tools = Toolchain::new(cx, package, Duration::from_millis(config.timeout_ms));
        let command = Some(config.command.as_str()).filter(|it| !it.is_empty());
        let mut count = String::new();
        let check = async {
            let suite = Tests {
                tools: &tools,
                runner,
            };
            let report = tools
                .perform(suite.in_file(tests.absolute(), command)?)
                .await?;
            count = report
                .passed
                .map_or("all".into(), |it| it.len().to_string());
            let lines = report
                .failures
                .iter()
                .map(|it| format!("{}: {}", it.name, it.message));
            Ok((lines.len() > 0).then(|| {
                outcome::list(
                    &format!("{tests}: {} failed:", lines.len()),
                    lines,
                    MAX_SHOWN,
                )
            }))
        };
        if let Some(failures) = cx.verify(Self::NAME, check).await? {
            self.failed.increment();
            return Ok(Some(failures));
        }
        self.passed.increment();
        lock(&self.passing).insert(source.absolute().into(), digests);
        Ok(config
            .inject_on_pass
            .then(|| format!("{tests}: {count} passed.")))
    }
}

fn fill(pattern: &str, file: &Path) -> String {
    let parts = [
        (
            "{name}",
            file.file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        ),
        (
            "{ext}",
            file.extension()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        ),
        ("{dir}", with_slashes(file.parent().unwrap_or(file))),
        ("{path}", with_slashes(&file.with_extension(""))),
    ];
    parts.iter().fold(pattern.into(), |text, (name, value)| {
        text.replace(name, value)
    })
}

fn is_test(path: &ProjectPath) -> bool {
    let name = path.relative().rsplit('/').next().unwrap_or_default();
    name.starts_with("test_")
        || [".test.", ".spec.", "_test."]
            .iter()
            .any(|it| name.contains(it))
        || name.ends_with(".rs")
            && (name == "tests.rs" || path.relative().split('/').any(|it| it == "tests"))
}
