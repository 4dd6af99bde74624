mod manifest;
mod next;
mod package;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smart_default::SmartDefault;
use wstack_api::protocol::Timestamp;
use wstack_api::{
    Access, Context, Counter, Error, Host, Output, Plan, Plugin, Registry, Result, Tool,
};

use self::next::Part;
use self::package::Package;
use super::changelog::{self, Entry};
use super::notes::{self, Audience, Group};
use super::steps::Steps;
use super::text_file::TextFile;

pub struct SemverBump {
    config: Config,
    bumps: Counter,
}

/// Works out the next version from conventional commits, writes it to the manifests, and tags it.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// What comes before the version in a tag.
    #[default("v")]
    tag_prefix: String,
    /// From the package's folder. If it exists, a final version gets a heading there.
    #[default("CHANGELOG.md")]
    changelog_file: String,
    /// Commit the changed files and tag that commit. Otherwise they are only written.
    #[default(true)]
    auto_tag: bool,
    /// The tag's message.
    #[default("Release {{version}}")]
    tag_message: String,
    /// The part to raise if a call names none.
    default_part: Part,
}

impl Plugin for SemverBump {
    const NAME: &str = "semver-bump";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            bumps: host.counter("bumps"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Bump>().tool::<Current>().tool::<Changelog>();
    }
}

/// Raises the version in package.json, Cargo.toml and pyproject.toml, then commits and tags it.
/// Pushes nothing.
#[derive(Deserialize, JsonSchema)]
struct Bump {
    /// `auto` takes it from the commits since the last release.
    part: Option<Part>,
    /// Make a pre-release with this name, such as `rc`. Without it, a pre-release becomes final.
    prerelease: Option<String>,
    /// Only say what would happen.
    #[serde(default)]
    dry_run: bool,
    /// The package's folder.
    cwd: Option<String>,
}

impl Tool<Bump> for SemverBump {
    const NAME: &str = "semver_bump";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = &["git", "release", "version"];

    async fn prepare(&self, input: Bump, cx: &Context) -> Result<Plan<'_>> {
        let package = Package::around(input.cwd.as_deref(), &self.config.tag_prefix, cx).await?;
        let (current, commits) = (package.version()?, package.unreleased_commits().await);
        let (part, reason) = match input.part.unwrap_or(self.config.default_part) {
            Part::Auto => package.infer(commits.as_deref().map_err(Clone::clone)?)?,
            part => (part, "as asked".into()),
        };
        let next = next::after(&current, part, input.prerelease.as_deref())?;
        let (version, tag) = (
            next.to_string(),
            format!("{}{next}", self.config.tag_prefix),
        );

        let Package {
            history,
            directory,
            manifests,
            ..
        } = package;
        let (mut plan, mut changed, mut remarks) = (Plan::new(), Vec::new(), Vec::new());
        let mut steps = Steps::within(directory.clone());
        if manifests.is_empty() {
            remarks.push("no manifest here states a version, so only the tag has it; `cwd` names a package further down".into());
        }
        for manifest in manifests {
            changed.push(manifest.name().to_owned());
            changed.extend(manifest.refresh_lockfile(&mut steps, cx)?);
            plan = manifest.set(&next, plan, cx).await?;
        }
        let log =
            TextFile::load(directory.absolute().join(&self.config.changelog_file), cx).await?;
        if log.exists() && next.pre.is_empty() {
            remarks.extend(
                commits
                    .as_ref()
                    .err()
                    .map(|it| format!("no changelog entries were made: {}", it.message)),
            );
            let news = notes::news(commits.as_deref().unwrap_or_default());
            let told = news
                .into_iter()
                .filter(|it| Group::of(it).concerns(Audience::Users));
            let today = Timestamp::now().strftime("%F").to_string();
            let text = changelog::with_release(
                &log.text,
                &version,
                &tag,
                &today,
                &Vec::from_iter(told.map(Entry::of)),
            );
            changed.push(self.config.changelog_file.clone());
            plan = log.replace(&text, plan)?;
        }

        if self.config.auto_tag {
            let ours = package::committable(
                &changed,
                &self.config.changelog_file,
                &tag,
                &directory,
                &history,
                cx,
            )
            .await?;
            if !ours.new.is_empty() {
                steps.add(&["git", "add", "--intent-to-add"], &ours.new);
            }
            if !ours.all.is_empty() {
                steps.add(
                    &["git", "commit", "-m", &format!("chore(release): {version}")],
                    &ours.all,
                );
            }
            let message = self.config.tag_message.replace("{{version}}", &version);
            steps.add(&["git", "tag", "--annotate", "-m", &message, &tag], &[]);
            if history.branch().await?.is_none() {
                remarks.push("HEAD is detached, so only the tag leads to this release".into());
            }
        } else if changed.is_empty() {
            return Err(
                Error::invalid("no manifest here holds a version, and `autoTag` is off").hint(
                    format!("give the package's folder as `cwd`, or run `git tag {tag}`"),
                ),
            );
        }

        let (effect, commands) = (steps.effect(cx)?, steps.text(cx)?);
        let mut said = format!(
            "{current} → {next} ({}: {reason})",
            format!("{part:?}").to_lowercase()
        );
        let verbs = if input.dry_run {
            ["Would change", "Would run"]
        } else {
            ["Changed", "Ran"]
        };
        said.extend(
            (!changed.is_empty()).then(|| format!("\n{} {}", verbs[0], changed.join(", "))),
        );
        said.extend(
            effect
                .as_ref()
                .map(|_| format!("\n{} {commands}", verbs[1])),
        );
        let output = remarks
            .into_iter()
            .fold(Output::from(said), Output::with_note);
        if input.dry_run {
            return Ok(Plan::new().unasked().say(output));
        }
        Ok(effect
            .into_iter()
            .fold(plan, Plan::and)
            .then(async move |cx| {
                steps.run(&cx).await.map_err(|mut error| {
                    error
                        .message
                        .insert_str(0, &format!("the release of {version} is half done: "));
                    error
                })?;
                self.bumps.increment();
                Ok(output)
            }))
    }
}

/// Shows a package's version, its last tag, and the version that its commits since then call for.
#[derive(Deserialize, JsonSchema)]
struct Current {
    /// The package's folder.
    cwd: Option<String>,
}

impl Tool<Current> for SemverBump {
    const NAME: &str = "semver_current";
    const TAGS: &[&str] = &["git", "release", "version"];

    async fn prepare(&self, Current { cwd }: Current, cx: &Context) -> Result<Plan<'_>> {
        let package = Package::around(cwd.as_deref(), &self.config.tag_prefix, cx).await?;
        let (version, commits) = (package.version()?, package.unreleased_commits().await);
        let next = commits
            .as_deref()
            .map_err(Clone::clone)
            .and_then(|it| package.infer(it));
        let next = next.and_then(|(part, reason)| {
            Ok((next::after(&version, part, None)?.to_string(), reason))
        });
        Ok(Plan::new().say(Output::json(&json!({
            "version": version.to_string(),
            "manifests": Vec::from_iter(package.manifests.iter().map(|it| it.path().to_string())),
            "tag": package.tags.first().map(|it| &it.name),
            "unreleasedCommits": commits.ok().map(|it| it.len()),
            "next": next.as_ref().ok().map(|it| &it.0),
            "reason": next.as_ref().map_or_else(|it| &it.message, |it| &it.1),
        }))?))
    }
}

/// Lists the commits between two refs, grouped by type. Writes nothing.
#[derive(Deserialize, JsonSchema)]
struct Changelog {
    /// The ref after which to start. By default the release before `to`.
    from: Option<String>,
    /// The last commit to include; `HEAD` by default.
    to: Option<String>,
    #[serde(default)]
    format: Format,
    /// The package's folder; only commits that touch the package count.
    cwd: Option<String>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Markdown,
    Json,
}

impl Tool<Changelog> for SemverBump {
    const NAME: &str = "semver_changelog";
    const TAGS: &[&str] = &["git", "release"];

    async fn prepare(
        &self,
        Changelog {
            from,
            to,
            format,
            cwd,
        }: Changelog,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let Package {
            history, directory, ..
        } = Package::around(cwd.as_deref(), &self.config.tag_prefix, cx).await?;
        let (from, to) = (
            from.as_deref().filter(|it| !it.is_empty()),
            to.as_deref().unwrap_or("HEAD"),
        );
        let range = history
            .range(from, to, &[&self.config.tag_prefix], Some(&directory))
            .await?;
        if format == Format::Markdown {
            return Ok(Plan::new().say(notes::write(&range, Audience::Developers, true).text));
        }
        let commits = notes::news(&range.commits).into_iter().map(|it| {
            json!({
                "hash": it.hash,
                "type": it.message.kind(),
                "scope": it.message.scope(),
                "description": it.message.description(),
                "breaking": it.message.is_breaking(),
                "breakingNote": it.message.breaking_note,
            })
        });
        let report =
            json!({ "from": range.from, "to": range.to, "commits": Vec::from_iter(commits) });
        Ok(Plan::new().say(Output::json(&report)?))
    }
}
