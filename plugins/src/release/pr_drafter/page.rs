//! A pull request's description, in the repository's template if it has one.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};
use wstack_api::{Context, Result, Spend};
use wstack_toolchain::commits;

use super::Config;
use super::branch::{Branch, File};
use crate::release::notes::{self, Group, as_text};
use crate::release::text_file::TextFile;
use crate::report::{capped, counted};

const MAX_LINES: usize = 100;

struct Part {
    title: &'static str,
    /// A template's heading that has one of these takes the part.
    words: &'static [&'static str],
    text: String,
}

pub async fn write(
    branch: &Branch,
    summary: Option<String>,
    tests: &[String],
    config: &Config,
    cx: &Context,
) -> Result<String> {
    let news = Some(notes::news(&branch.commits)).filter(|it| !it.is_empty());
    // Such as a branch that only records a release.
    let news = news.unwrap_or_else(|| branch.commits.iter().collect());
    let title = match news.first() {
        Some(commit) => commit.message.first_line.clone(),
        None => Some(cx.summary().title)
            .filter(|it| !it.is_empty())
            .or(branch.name.clone())
            .unwrap_or("Changes".into()),
    };
    let told = news.iter().map(|it| {
        format!(
            "- {}{}",
            if Group::of(it) == Group::Breaking {
                "**Breaking:** "
            } else {
                ""
            },
            notes::line(it, true)
        )
    });
    let summary = summary
        .map(|it| it.trim().to_owned())
        .unwrap_or_else(|| match &news[..] {
            [] => "Nothing is committed yet.".into(),
            [only] if !only.message.body.is_empty() => only.message.body.clone(),
            _ => list(told.collect()),
        });
    let commits = commits::standing(&branch.commits).into_iter().rev();
    let commits =
        commits.map(|it| format!("- {} {}", it.short_hash, as_text(&it.message.first_line)));
    let parts = [
        Part {
            title: "Summary",
            words: &[
                "summary",
                "descri",
                "what",
                "why",
                "overview",
                "purpose",
                "motivation",
            ],
            text: summary,
        },
        Part {
            title: "Commits",
            words: &["commit", "changes"],
            text: list(commits.filter(|_| config.include_commits).collect()),
        },
        Part {
            title: "Files",
            words: &["files"],
            text: files(&branch.files, config),
        },
        Part {
            title: "Tests",
            words: &["test", "verif"],
            text: if tests.is_empty() {
                "No tests were run in this session.".into()
            } else {
                tests.join("\n")
            },
        },
    ];
    let template = match template_in(&cx.workspace().root) {
        Some(file) => TextFile::load(file, cx).await?.text.replace("\r\n", "\n"),
        None => String::new(),
    };
    let body = fill(
        &template,
        parts.into_iter().filter(|it| !it.text.is_empty()).collect(),
    );
    Ok(format!(
        "# {}\n\n{}\n{}",
        as_text(&title),
        body.trim(),
        usage(cx)
    ))
}

/// Each part goes at the end of the first section that asks for it, or under a heading of its own.
fn fill(template: &str, mut parts: Vec<Part>) -> String {
    let is_heading =
        |(event, _): &(Event<'_>, _)| matches!(event, Event::Start(Tag::Heading { .. }));
    let headings = Vec::from_iter(
        Parser::new(template)
            .into_offset_iter()
            .filter(is_heading)
            .map(|it| it.1),
    );
    let mut page = template[..headings.first().map_or(template.len(), |it| it.start)].to_owned();
    for (at, heading) in headings.iter().enumerate() {
        page += template[heading.start..headings.get(at + 1).map_or(template.len(), |it| it.start)]
            .trim_end();
        page += "\n\n";
        let title = template[heading.clone()].to_lowercase();
        let is_a_form = ["type", "kind", "checklist", "breaking"]
            .iter()
            .any(|it| title.contains(it));
        // "What tests were run?" asks for the tests, which come last.
        let asks = |part: &Part| !is_a_form && part.words.iter().any(|word| title.contains(word));
        let first = parts.iter().position(asks);
        if let Some(at) = parts
            .iter()
            .rposition(|it| it.title == "Tests" && asks(it))
            .or(first)
        {
            page += &format!("{}\n\n", parts.remove(at).text);
        }
    }
    parts.iter().fold(page, |page, it| {
        format!("{}\n\n## {}\n\n{}", page.trim_end(), it.title, it.text)
    })
}

fn files(files: &[File], config: &Config) -> String {
    let line = |file: &File| {
        let counts = file
            .lines
            .filter(|_| config.include_diff)
            .map(|(added, removed)| format!(" +{added} −{removed}"));
        let state = if file.is_committed {
            ""
        } else {
            " (not committed)"
        };
        format!(
            "- {}{}{state}",
            code(&file.path),
            counts.unwrap_or_default()
        )
    };
    let (added, removed) = files
        .iter()
        .filter_map(|it| it.lines)
        .fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    let total = config.include_diff.then(|| {
        format!(
            "{} changed, +{added} −{removed}",
            counted(files.len(), "file")
        )
    });
    let listed = config
        .include_files
        .then(|| list(files.iter().map(line).collect()));
    Vec::from_iter(total.into_iter().chain(listed))
        .join("\n\n")
        .trim_end()
        .into()
}

fn usage(cx: &Context) -> String {
    let spend = cx.spend();
    let (usage, models) = (
        Spend::total(spend.values()).usage,
        Vec::from_iter(spend.into_keys()),
    );
    match models.is_empty() {
        true => String::new(),
        false => format!(
            "\nMade with {}: {} tokens in, {} out.\n",
            models.join(", "),
            usage.context_tokens(),
            usage.output_tokens
        ),
    }
}

fn list(lines: Vec<String>) -> String {
    capped(lines.into_iter(), MAX_LINES, "- … ").join("\n")
}

pub fn code(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!(
        "{fence}{space}{}{space}{fence}",
        text.replace(char::is_control, " ")
    )
}

/// Where GitHub and GitLab look, in any case. Of a folder of templates, the default or else the
/// first.
fn template_in(root: &Path) -> Option<PathBuf> {
    let entries = |folder: &Path| {
        folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
    };
    let stem = |path: &Path| {
        path.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    };
    let all = [".github", "", "docs", ".gitlab"]
        .into_iter()
        .flat_map(|folder| entries(&root.join(folder)));
    let mut named =
        Vec::from_iter(all.filter(|it| {
            ["pull_request_template", "merge_request_templates"].contains(&&*stem(it))
        }));
    named.sort_by_key(|it| it.is_dir());
    let found = named.into_iter().next()?;
    if found.is_dir() {
        entries(&found)
            .filter(|it| it.is_file())
            .min_by_key(|it| (stem(it) != "default", it.clone()))
    } else {
        Some(found)
    }
}
