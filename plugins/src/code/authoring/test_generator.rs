use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::authoring::{TestFile, Tested, offered};
use wstack_analysis::modules::Project;
use wstack_analysis::outline::{Kind, Outline};
use wstack_analysis::{Facet, Gaps, Index, IndexSettings, Input, Source, off_thread};
use wstack_api::{
    Context, Counter, Error, Host, Output, Plan, Plugin, Registry, Result, Snapshot, Tool,
};

use crate::report;

const INSTRUCTIONS: &str = "You write unit tests. Fill in the given test file with real cases for the given module, keeping its \
    framework and its way of importing. Leave a case skipped if the code does not show what to expect. Answer with only the file.";

pub struct TestGenerator {
    config: Arc<Config>,
    index: Arc<Index>,
    generated: Counter,
}

/// Drafts a test file for a module's public functions, in the project's own framework.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// For JavaScript and TypeScript. Without it: the one in `package.json`, else `vitest`.
    framework: Option<Framework>,
    /// For JavaScript and TypeScript. Without it: `.spec` if the project's tests have that, else
    /// `.test`.
    test_suffix: Option<String>,
    /// Start the test file with the imports that it needs.
    #[default(true)]
    include_imports: bool,
    /// Have the session's model fill in the cases, unless a call says otherwise. Its answer is
    /// taken if it parses, and is not run.
    use_llm: bool,
    /// How much of the module the model is shown.
    #[default(20_000)]
    max_source_chars: usize,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Framework {
    Vitest,
    Jest,
    #[serde(rename = "node:test")]
    Node,
}

impl Plugin for TestGenerator {
    const NAME: &str = "test-generator";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config: config.into(),
            index: host.project_shared(),
            generated: host.counter("generated"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Generate>();
    }
}

/// Returns a test file with a skipped case for each public function and method of a module, and
/// says where it belongs. It writes nothing.
#[derive(Deserialize, JsonSchema)]
struct Generate {
    path: String,
    /// Have the model fill in the cases.
    use_llm: Option<bool>,
}

impl Tool<Generate> for TestGenerator {
    const NAME: &str = "generate_unit_tests";

    async fn prepare(
        &self,
        Generate { path, use_llm }: Generate,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let (file, uses_model) = (
            super::load(&path, cx).await?,
            use_llm.unwrap_or(self.config.use_llm),
        );
        Ok(Plan::read(&file.path).then(move |cx| self.generate(file, uses_model, cx)))
    }
}

impl TestGenerator {
    async fn generate(&self, file: Snapshot, uses_model: bool, cx: Context) -> Result<Output> {
        let (project, config, settings) = (
            Project::load(&self.index, &cx).await?,
            self.config.clone(),
            IndexSettings::of(&cx),
        );
        let drafting = off_thread(move || {
            let source = super::parse(&file, settings)
                .map_err(|gap| Error::invalid(format!("`{}` was {gap}", file.path)))?;
            draft(&source, &project, &config).map(|(tests, count)| (source, tests, count))
        });
        let (source, mut tests, count) = drafting.await?;
        let mut state = format!(
            "{}, all skipped until you fill them in",
            report::counted(count, "case")
        );
        if uses_model {
            match self.filled(&source, &tests, &cx).await {
                Ok(text) => {
                    (tests.text, state) = (text, "written by the model, and not yet run".into())
                }
                Err(error) => state += &format!(", since the model did not: {}", error.message),
            }
        }
        self.generated.increment();
        let (name, mut gaps) = (report::shown(&tests.path, &cx), Gaps::default());
        let place = match cx.workspace().root.join(&tests.path).exists() {
            _ if *tests.path == *source.path => format!("For the end of {name}"),
            true => format!("To be merged into {name}"),
            false => format!("For {name}"),
        };
        if let Some(gap) = source.misread().or_else(|| source.flaw()) {
            gaps.add(source.path.clone(), gap);
        }
        let heading = [
            vec![format!("{place} ({}): {state}.", tests.framework)],
            report::gap_lines(&gaps, &cx),
        ]
        .concat();
        Ok(format!("{}\n\n{}", heading.join("\n"), tests.text).into())
    }

    async fn filled(&self, source: &Source, tests: &TestFile, cx: &Context) -> Result<String> {
        let shown: String = source
            .text
            .chars()
            .take(self.config.max_source_chars)
            .collect();
        let question = format!(
            "The module {}:\n{shown}\n\nThe tests, {}:\n{}",
            source.path, tests.path, tests.text
        );
        let (text, path) = (
            super::unfenced(&cx.ask_model(INSTRUCTIONS, &question).await?.text()).to_owned(),
            tests.path.clone(),
        );
        let is_code = move |text: &String| !text.trim().is_empty() && super::is_sound(&path, text);
        off_thread(move || {
            Some(text)
                .filter(is_code)
                .ok_or_else(|| Error::failed("its answer does not parse"))
        })
        .await
    }
}

fn draft(source: &Source, project: &Project, config: &Config) -> Result<(TestFile, usize)> {
    let (outline, path) = (Outline::of(source), &source.path);
    let can_be_called = |at: &usize| {
        let (it, mut around) = (&outline.declarations[*at], outline.lineage(*at).skip(1));
        let is_concrete = |it: &wstack_analysis::outline::Declaration| {
            !matches!(it.kind, Kind::Interface | Kind::Type)
                && !it.has_modifier("abstract")
                && !it.has_modifier("abstractmethod")
        };
        it.signature.is_some()
            && it.kind != Kind::Type
            && is_concrete(it)
            && around.all(is_concrete)
    };
    let cases: Vec<_> = offered(&outline)
        .into_iter()
        .filter(can_be_called)
        .collect();
    if cases.is_empty() {
        let flaw = source
            .misread()
            .or_else(|| source.flaw())
            .map(|gap| format!(" ({gap})"))
            .unwrap_or_default();
        return Err(
            Error::invalid(format!("`{path}` has no public function or method{flaw}"))
                .hint("name the module that has them"),
        );
    }
    let framework = config.framework.map(|it| match it {
        Framework::Vitest => "vitest",
        Framework::Jest => "jest",
        Framework::Node => "node:test",
    });
    let (count, suffix, has_imports) = (
        cases.len(),
        config.test_suffix.as_deref(),
        config.include_imports,
    );
    Ok((
        source.language.test_file(&Tested {
            source,
            outline: &outline,
            project,
            cases,
            framework,
            suffix,
            has_imports,
        }),
        count,
    ))
}
