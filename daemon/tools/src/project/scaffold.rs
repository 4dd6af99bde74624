mod placeholders;
mod template;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Error, Output, Plan, Result, Snapshot, Tool};
use wstack_toolchain::{Language, Package};

use self::placeholders::Placeholders;
use self::template::Template;
use super::Project;
use crate::input;
use crate::text::counted;
use crate::walk::Listing;

const MAX_LISTED: usize = 100;

/// Generates the boilerplate of a new package or component from a template: all of its files or
/// none, and never over an existing one.
#[derive(Deserialize, JsonSchema)]
pub struct Scaffold {
    /// `typescript`, `javascript`, `python`, `rust` or `go`, which make a library with a test in
    /// the directory `name`. Or the name of a folder in `.wrongstack/templates`, or the path of
    /// one.
    template: String,
    /// Fills `{{name}}`, and in other spellings `{{snake}}`, `{{kebab}}`, `{{camel}}`, `{{pascal}}`
    /// and `{{flat}}`.
    name: String,
    /// Values for other placeholders. Built-in templates take `description`, and `go` also
    /// `module`.
    #[serde(default)]
    vars: BTreeMap<String, String>,
    /// Write nothing, and list the files.
    #[serde(default)]
    dry_run: bool,
    /// Where the files go.
    cwd: Option<String>,
}

impl Tool<Scaffold> for Project {
    const NAME: &str = "scaffold";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = &["template", "generate", "new"];

    async fn prepare(&self, input: Scaffold, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(
    Scaffold {
        template,
        name,
        vars,
        dry_run,
        cwd,
    }: Scaffold,
    cx: &Context,
) -> Result<Plan<'static>> {
    let directory = input::directory(cwd.as_deref(), cx)?;
    let template = Template::find(&template, &directory, cx)?;
    if template.folder.is_none() {
        template::check_built_in_input(&name, &vars)?;
    }
    let mut placeholders = Placeholders::new(&name, vars)?;
    if template.folder.is_none() {
        placeholders.default_to("description", &format!("The {name} library."));
        placeholders.default_to("module", &name);
    }
    let (mut files, mut paths) = (Vec::new(), BTreeSet::new());
    for (path, bytes) in template.files {
        let path = cx.resolve(directory.absolute().join(placeholders.fill(&path)));
        if !path.is_in_project() || !path.absolute().starts_with(directory.absolute()) {
            return Err(
                Error::denied(format!("`{path}` would lie outside `{directory}`"))
                    .hint("nothing was written; check `name` and `vars`"),
            );
        }
        let bytes = String::from_utf8(bytes).map_or_else(
            |binary| binary.into_bytes(),
            |text| placeholders.fill(&text).into(),
        );
        files.push((path, bytes));
    }
    placeholders.check_use()?;
    let mut listing = Listing::new(MAX_LISTED);
    let mut plan = template.folder.as_ref().map_or_else(Plan::new, Plan::read);
    for (path, bytes) in files {
        let in_the_way = path
            .absolute()
            .ancestors()
            .find(|it| it.symlink_metadata().is_ok());
        if let Some(taken) = in_the_way.filter(|it| *it == path.absolute() || !it.is_dir()) {
            return Err(
                Error::conflict(format!("`{}` already exists", cx.resolve(taken)))
                    .hint("nothing was written; choose another `name` or `cwd`"),
            );
        }
        if !paths.insert(path.absolute().to_owned()) {
            return Err(
                Error::invalid(format!("two files of the template would be `{path}`"))
                    .hint("check `vars`"),
            );
        }
        listing.add(|| format!("{path} ({} bytes)", bytes.len()));
        if !dry_run {
            plan = plan.and_write(Snapshot::take(path)?, bytes);
        }
    }
    let verb = if dry_run { "Would create" } else { "Created" };
    let said = format!(
        "{verb} {}:\n{}",
        counted(paths.len(), "file"),
        listing.text.trim_end()
    );
    let left_out = (listing.left_out > 0).then(|| format!("{} more", listing.left_out));
    let around = Package::find(directory.absolute(), Language::Rust, &cx.workspace().root);
    let in_workspace = around.is_some_and(|it| {
        it.directories()
            .any(|it| Package::at(it, Language::Rust, it).is_cargo_workspace())
    });
    let member = (in_workspace && paths.iter().any(|it| it.ends_with("Cargo.toml"))).then(|| {
        "the crate lies in a Cargo workspace, and builds only if its `members` cover it".to_owned()
    });
    Ok(plan.say(Output::from(said).with_note(left_out).with_note(member)))
}
