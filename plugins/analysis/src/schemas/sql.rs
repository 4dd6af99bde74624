//! SQL migrations, judged by what their statements do, and files of `CREATE TABLE` that are edited
//! in place.

mod database;
mod migrations;
mod statements;
mod steps;

use self::database::Database;
pub use self::migrations::is_migration;
use self::steps::Step;
use super::{Comparison, Neighbours};
use crate::Text;

pub fn compare(before: Option<&Text>, after: &Text, neighbours: &Neighbours) -> Comparison {
    if migrations::is_down(&after.path) {
        return Comparison::default();
    }
    let (old, new) = (before.map(steps).unwrap_or_default(), steps(after));
    if !is_migration(&after.path) {
        let (mut was, mut is) = (Database::default(), Database::default());
        let (known, doubts) = (was.migrate(&old).doubts, is.migrate(&new).doubts);
        let elsewhere = || {
            let mut others = Database::default();
            neighbours
                .siblings(&after.path)
                .for_each(|it| _ = others.migrate(&steps(&it)));
            others.tables()
        };
        let found = Comparison {
            doubts,
            ..Comparison::of_records(&was.tables(), &is.tables(), elsewhere)
        };
        let found = found.without(Comparison {
            doubts: known,
            ..Comparison::default()
        });
        // A script that only alters tables is a migration, whatever it is called.
        if new.iter().chain(&old).any(Step::creates_a_table) {
            return found;
        }
    }
    let mut database = Database::default();
    if new.iter().any(Step::depends_on_the_past) {
        for earlier in migrations::earlier(&after.path, neighbours) {
            database.migrate(&steps(&earlier));
        }
    }
    database
        .clone()
        .migrate(&new)
        .without(database.migrate(&old))
}

fn steps(file: &Text) -> Vec<Step> {
    statements::parse(&migrations::without_down_sections(&file.text))
}
