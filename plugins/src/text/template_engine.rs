mod library;
mod render;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use smart_default::SmartDefault;
use wstack_analysis::off_thread;
use wstack_api::{
    Access, Context, Counter, Effect, Host, Output, Plan, Plugin, Registry, Result, Tool,
};

use self::library::{Library, Stored};
use self::render::{Source, Style};

pub struct TemplateEngine {
    config: Config,
    library: Library,
    rendered: Counter,
}

/// Fills Handlebars templates with variables, and keeps named templates for the project.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Escape values for HTML, except in `{{{triple}}}` braces and in calls with `raw`.
    #[default(true)]
    auto_escape_html: bool,
    /// The folder of template files and partials, from the project's root.
    #[default("./templates")]
    template_dir: String,
    /// Fail on a variable that has no value. Otherwise it is left empty, and named in a note.
    strict_variables: bool,
}

impl Plugin for TemplateEngine {
    const NAME: &str = "template-engine";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let library = Library::new(
            host.project_store(),
            host.project_root().join(&config.template_dir),
        );
        Ok(Self {
            config,
            library,
            rendered: host.counter("rendered"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<Expand>()
            .tool::<Render>()
            .tool::<Create>()
            .tool::<List>();
    }
}

/// Fills a Handlebars template: `{{name}}`, `{{#if name}}…{{/if}}`, `{{#each items}}…{{/each}}`,
/// `{{> partial}}`.
#[derive(Deserialize, JsonSchema)]
struct Expand {
    /// The template's text, or the name of a stored template.
    template: String,
    /// The values, by name.
    variables: Map<String, Value>,
    /// Write the result to this file instead of returning it.
    output_path: Option<String>,
    /// Do not escape values for HTML. Set it for code and plain text.
    #[serde(default)]
    raw: bool,
}

impl Tool<Expand> for TemplateEngine {
    const NAME: &str = "template_expand";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, input: Expand, cx: &Context) -> Result<Plan<'_>> {
        let stored = self.library.stored_as(&input.template).await?;
        let source = stored.unwrap_or_else(|| Source::unnamed(input.template));
        self.fill(source, input.variables, input.output_path, input.raw, cx)
            .await
    }
}

/// Fills a Handlebars template from a file.
#[derive(Deserialize, JsonSchema)]
struct Render {
    /// A file, a file in the template folder, or the name of a stored template.
    template_path: String,
    /// The values, by name.
    variables: Map<String, Value>,
    /// Write the result to this file instead of returning it.
    output_path: Option<String>,
    /// Do not escape values for HTML. Set it for code and plain text.
    #[serde(default)]
    raw: bool,
}

impl Tool<Render> for TemplateEngine {
    const NAME: &str = "template_render";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, input: Render, cx: &Context) -> Result<Plan<'_>> {
        let source = self.library.at_path(&input.template_path, cx).await?;
        self.fill(source, input.variables, input.output_path, input.raw, cx)
            .await
    }
}

/// Stores a named template for this project, or replaces it.
#[derive(Deserialize, JsonSchema)]
struct Create {
    /// Letters, digits, `-`, `_`, `.` and `/`.
    name: String,
    /// The template's text. An empty one removes the template.
    content: String,
    /// What it is for, as `template_list` shows it.
    description: Option<String>,
}

impl Tool<Create> for TemplateEngine {
    const NAME: &str = "template_create";

    async fn prepare(
        &self,
        Create {
            name,
            content,
            description,
        }: Create,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let description = description.unwrap_or_default();
        cx.refuse_secrets(&format!("{name}\n{description}\n{content}"))
            .await?;
        let source = Source {
            name: name.clone(),
            text: content.clone(),
            file: None,
        };
        off_thread(move || source.partials()).await?;
        Ok(Plan::new().about(&name).then(async move |_| {
            Ok(self
                .library
                .store(
                    name,
                    Stored {
                        content,
                        description,
                    },
                )
                .await?
                .into())
        }))
    }
}

/// Lists the stored templates and the files in the template folder.
#[derive(Deserialize, JsonSchema)]
struct List {}

impl Tool<List> for TemplateEngine {
    const NAME: &str = "template_list";

    async fn prepare(&self, List {}: List, cx: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().say(self.library.describe(cx).await?))
    }
}

impl TemplateEngine {
    async fn fill(
        &self,
        source: Source,
        variables: Map<String, Value>,
        output_path: Option<String>,
        raw: bool,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let partials = self.library.partials_of(&source, cx).await?;
        let files = partials
            .values()
            .chain([&source])
            .filter_map(|it| it.file.clone());
        let plan = files.map(Effect::Read).fold(Plan::new(), Plan::and);
        let style = Style {
            escapes: self.config.auto_escape_html && !raw,
            is_strict: self.config.strict_variables,
        };
        let filled =
            off_thread(move || render::fill(&source, &partials, &variables, style)).await?;
        self.rendered.increment();

        let missing =
            Vec::from_iter(filled.missing.iter().map(|name| format!("`{name}`"))).join(", ");
        let missing =
            (!missing.is_empty()).then(|| format!("left empty, for lack of a value: {missing}"));
        let Some(path) = output_path else {
            return Ok(plan
                .unasked()
                .say(Output::from(filled.text).with_note(missing)));
        };
        let file = cx.load(path).await?;
        let verb = if file.bytes.is_some() {
            "Replaced"
        } else {
            "Created"
        };
        // Whoever writes a file does not see the result, and `&lt;` in code would go unnoticed.
        let escaped = filled
            .has_escapes
            .then(|| "values were escaped for HTML; `raw` keeps them".to_owned());
        let said = Output::from(format!(
            "{verb} {} ({} bytes).",
            file.path,
            filled.text.len()
        ));
        Ok(plan
            .and_replace(file, filled.text)
            .say(said.with_note(missing).with_note(escaped)))
    }
}
