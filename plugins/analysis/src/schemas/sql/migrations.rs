//! How migration tools name, order and divide their files.

use std::sync::LazyLock;

use regex::Regex;

use crate::Text;
use crate::schemas::{Neighbours, folder_of};

/// The latest that are read to learn what a column was.
const MAX_EARLIER: usize = 2000;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// By its path from the project's root.
pub fn is_migration(path: &str) -> bool {
    let path = path.to_lowercase();
    let is_in_folder = folder_of(&path)
        .split('/')
        .any(|it| ["migrate", "drizzle"].contains(&it));
    path.ends_with(".sql") && (path.contains("migration") || is_in_folder)
}

pub fn is_down(path: &str) -> bool {
    static DOWN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i:(^|[/._-])(down|downgrade|undo|rollback|revert)\.sql$|/(down|undo|rollbacks?|revert)/[^/]+$)|(^|/)U\d[\d._]*__[^/]*$",
        )
    });
    DOWN.is_match(path)
}

/// Blanks what follows a mark such as `-- +goose Down`, so that the other lines keep their numbers.
pub fn without_down_sections(text: &str) -> String {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        let tools = r"(?:\+goose\s+|\+migrate\s+|migrate:|!)(up|down)s?\b.*";
        let others = r"(up|down)(?: migration)?\W*|(//@undo|create above / drop below)\W*";
        pattern(&format!(r"(?i)^\s*(?:#\s*)?--+\s*(?:{tools}|{others})$"))
    });
    let (mut kept, mut is_up) = (String::new(), true);
    for line in text.lines() {
        match MARK.captures(line) {
            Some(mark) => {
                is_up = mark
                    .iter()
                    .flatten()
                    .any(|it| it.as_str().eq_ignore_ascii_case("up"))
            }
            None if is_up => kept.push_str(line),
            None => {}
        }
        kept.push('\n');
    }
    kept
}

/// The migrations that run before this one, oldest first.
pub fn earlier<'a>(path: &str, neighbours: &'a Neighbours) -> impl Iterator<Item = Text> + use<'a> {
    let (folder, name) = (folder_of(path), path.rsplit('/').next().unwrap_or_default());
    // Prisma and Diesel give each migration a folder, in which the file always has the same name.
    let mut all = match ["migration.sql", "up.sql"].contains(&name) {
        true => Vec::from_iter(
            neighbours
                .list(folder_of(folder))
                .iter()
                .map(|it| format!("{it}/{name}")),
        ),
        false => neighbours.list(folder),
    };
    let own = order(path);
    all.retain(|it| it.ends_with(".sql") && !is_down(it) && order(it) < own);
    all.sort_by_cached_key(|it| order(it));
    all.split_off(all.len().saturating_sub(MAX_EARLIER))
        .into_iter()
        .filter_map(|it| neighbours.read(&it))
}

/// Puts `V2` before `V10`, and `V1__` before `V1.1__`.
fn order(path: &str) -> String {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d+"));
    NUMBER
        .replace_all(path, |it: &regex::Captures<'_>| format!("{:0>20}", &it[0]))
        .replace("__", " ")
}
