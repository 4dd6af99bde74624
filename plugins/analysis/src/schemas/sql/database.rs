//! Plays migrations on what is known of the tables, and notes what each costs.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::steps::{Action, Step};
use crate::schemas::records::{Field, Record, RecordKind};
use crate::schemas::{Comparison, Rule, data_types};

/// It knows the tables and columns that it has seen, and takes any other to exist.
#[derive(Clone, Default)]
pub struct Database(BTreeMap<String, Record>);

/// One migration under way. What it drops or renames is judged at its end, since it may be put
/// back.
#[derive(Default)]
struct Migration<'a> {
    found: Comparison,
    /// By their present names. They hold nothing that was there before.
    new_tables: HashSet<String>,
    /// By table and column; true if it has a default.
    new_columns: HashMap<(String, String), bool>,
    /// Each `INSERT` and `UPDATE`: its table, and the names in it.
    fills: Vec<(&'a str, &'a HashSet<String>)>,
    /// Steps that take a name away, with the table as it was.
    removals: Vec<(&'a Step, Option<Record>)>,
}

impl Database {
    pub fn tables(self) -> Vec<Record> {
        self.0.into_values().collect()
    }

    pub fn migrate(&mut self, steps: &[Step]) -> Comparison {
        let mut migration = Migration::default();
        for step in steps {
            migration.judge(step, self.0.get(&step.table));
            self.apply(step);
        }
        for (step, old) in std::mem::take(&mut migration.removals) {
            migration.judge_removal(step, old, self, steps);
        }
        migration.found
    }

    fn apply(
        &mut self,
        Step {
            line,
            table: name,
            action,
        }: &Step,
    ) {
        let blank = || Record::new(RecordKind::Table, name, *line);
        match action {
            Action::Create(fields, _) => {
                self.0.entry(name.clone()).or_insert_with(|| Record {
                    fields: fields.clone(),
                    ..blank()
                });
            }
            Action::CreateView => {
                _ = self.0.insert(
                    name.clone(),
                    Record {
                        kind: RecordKind::Object,
                        ..blank()
                    },
                )
            }
            Action::Drop => _ = self.0.remove(name),
            Action::Rename(to) => {
                let table = self.0.remove(name).unwrap_or_else(blank);
                self.0.insert(
                    renamed(name, to),
                    Record {
                        name: renamed(name, to),
                        ..table
                    },
                );
            }
            Action::AddColumn { column, .. } => {
                let table = self.0.entry(name.clone()).or_insert_with(blank);
                if table.field(&column.name).is_none() {
                    table.fields.push(column.clone());
                }
            }
            Action::DropColumn(column) => {
                self.0
                    .get_mut(name)
                    .into_iter()
                    .for_each(|it| it.fields.retain(|it| it.name != *column));
            }
            Action::RenameColumn(from, to) => self.column(name, from, blank).name.clone_from(to),
            Action::ChangeColumn {
                name: column,
                data_type,
                is_required,
            } => {
                let column = self.column(name, column, blank);
                column.data_type = data_type.clone().or(column.data_type.take());
                column.is_required = is_required.unwrap_or(column.is_required);
            }
            _ => {}
        }
    }

    fn column(&mut self, table: &str, name: &str, blank: impl FnOnce() -> Record) -> &mut Field {
        let fields = &mut self.0.entry(table.into()).or_insert_with(blank).fields;
        let at = fields
            .iter()
            .position(|it| it.name == name)
            .unwrap_or_else(|| {
                fields.push(Field {
                    name: name.into(),
                    ..Field::default()
                });
                fields.len() - 1
            });
        &mut fields[at]
    }
}

impl<'a> Migration<'a> {
    fn judge(&mut self, step: &'a Step, known: Option<&Record>) {
        let Step {
            line,
            table,
            action,
        } = step;
        let key = |column: &String| (table.clone(), column.clone());
        match action {
            Action::Unreadable => {
                self.found.doubt(
                    *line,
                    "the SQL from here on has an open quote, or is in an unknown dialect".into(),
                );
            }
            Action::Create(_, sources) => {
                self.new_tables
                    .extend(known.is_none().then(|| table.clone()));
                self.fills.push((table, sources));
            }
            Action::Fill(names) => self.fills.push((table, names)),
            Action::Rename(to) if self.new_tables.remove(table) => {
                _ = self.new_tables.insert(renamed(table, to))
            }
            Action::CreateView => self
                .new_tables
                .extend(known.is_none().then(|| table.clone())),
            Action::Drop if known.is_some_and(|it| it.kind != RecordKind::Table) => {}
            _ if self.new_tables.contains(table) => {}
            Action::Unparsed(start) => self
                .found
                .doubt(*line, format!("`{start} …` is in no known SQL dialect")),
            Action::DropSchema => {
                self.found.add(
                    *line,
                    Rule::Dropped,
                    format!("`{table}` is dropped with all its tables"),
                );
            }
            Action::Empty => self.found.add(
                *line,
                Rule::Dropped,
                format!("every row of `{table}` is deleted"),
            ),
            Action::AddColumn { column, if_missing } => {
                if !(*if_missing && known.is_some_and(|it| it.field(&column.name).is_some())) {
                    self.new_columns
                        .insert(key(&column.name), column.has_default);
                    self.found.add_new_field(table, column);
                }
            }
            Action::DropColumn(column) if self.new_columns.remove(&key(column)).is_some() => {}
            Action::RenameColumn(from, to) if from == to => {}
            Action::RenameColumn(from, to) if self.new_columns.contains_key(&key(from)) => {
                let has_default = self.new_columns.remove(&key(from)) == Some(true);
                self.new_columns
                    .insert(key(to), has_default || self.is_filled(table, from));
            }
            Action::Drop | Action::Rename(_) | Action::DropColumn(_) | Action::RenameColumn(..) => {
                self.removals.push((step, known.cloned()));
            }
            Action::ChangeColumn {
                name,
                data_type,
                is_required,
            } => {
                let new = Field {
                    name: name.clone(),
                    line: *line,
                    data_type: data_type.clone(),
                    ..Field::default()
                };
                let old = known
                    .and_then(|it| it.field(name))
                    .filter(|it| it.data_type.is_some());
                let added = self.new_columns.get(&key(name)).copied();
                match (old, data_type) {
                    _ if added.is_some() => {}
                    (Some(old), _) => self.found.add_retyping(table, old, &new),
                    (None, Some(to)) if !data_types::is_widest(to) => {
                        let why = format!(
                            "`{table}.{name}` becomes `{to}`, and no earlier migration says what it was"
                        );
                        self.found.doubt(*line, why);
                    }
                    (None, _) => {}
                }
                // MySQL repeats `NOT NULL` with each change of type, so there it need not be new.
                let was_optional = old.map_or(data_type.is_none(), |it| !it.is_required);
                if *is_required == Some(true)
                    && was_optional
                    && added != Some(true)
                    && !self.is_filled(table, name)
                {
                    self.found.add_requirement(table, &new);
                }
            }
        }
    }

    fn is_filled(&self, table: &str, column: &str) -> bool {
        self.fills
            .iter()
            .any(|(filled, names)| *filled == table && names.contains(column))
    }

    fn judge_removal(&mut self, step: &Step, old: Option<Record>, end: &Database, steps: &[Step]) {
        let Step {
            line,
            table,
            action,
        } = step;
        let now = end.0.get(table);
        let has = |column: &str| now.is_some_and(|it| it.field(column).is_some());
        let is_copied = |table: &str| {
            let name = table.rsplit('.').next().unwrap_or(table);
            self.fills
                .iter()
                .any(|(into, names)| *into != table && names.contains(name))
        };
        // What is set aside under another name and then dropped is judged once, under the name that
        // it had.
        let was_set_aside = |column: Option<&String>| {
            steps.iter().any(|it| match (&it.action, column) {
                (Action::Rename(to), None) => renamed(&it.table, to) == *table && it.line <= *line,
                (Action::RenameColumn(from, to), Some(column)) => {
                    it.table == *table && to == column && from != to && it.line <= *line
                }
                _ => false,
            })
        };
        let (rule, message) = match action {
            Action::Drop if now.is_none() && was_set_aside(None) => return,
            Action::Drop | Action::Rename(_) => {
                let (holder, is_kept) = match action {
                    Action::Rename(to) => {
                        (renamed(table, to), end.0.contains_key(&renamed(table, to)))
                    }
                    _ => (table.clone(), false),
                };
                match (old, now) {
                    // SQLite changes a table by copying it into a new one.
                    (Some(old), Some(now)) if is_kept || is_copied(&holder) => {
                        return self.add_rebuild(&old, now);
                    }
                    // A first migration may clear the way for its own tables.
                    (None, Some(now)) if is_kept || now.kind == RecordKind::Table => return,
                    _ if is_kept => (
                        Rule::Renamed,
                        format!(
                            "the table `{table}` becomes `{holder}`; code that uses the old name breaks"
                        ),
                    ),
                    _ if is_copied(&holder) => (
                        Rule::Dropped,
                        format!(
                            "the table `{table}` is copied and dropped; code that uses it breaks"
                        ),
                    ),
                    _ => (
                        Rule::Dropped,
                        format!("the table `{table}` is dropped, and its rows are lost"),
                    ),
                }
            }
            Action::DropColumn(column) if was_set_aside(Some(column)) => return,
            Action::DropColumn(column) if has(column) && was_read_before(step, column, steps) => {
                return;
            }
            Action::DropColumn(column) => (
                Rule::Dropped,
                format!("the column `{table}.{column}` is dropped, and its data is lost"),
            ),
            Action::RenameColumn(from, to) if !has(from) => (
                Rule::Renamed,
                format!(
                    "the column `{table}.{from}` becomes `{to}`; code that uses the old name breaks"
                ),
            ),
            _ => return,
        };
        self.found.add(*line, rule, message);
    }

    fn add_rebuild(&mut self, old: &Record, new: &Record) {
        let mut new = new.clone();
        // The copy gives a value to each new column that it names.
        for column in &mut new.fields {
            column.has_default |= self
                .fills
                .iter()
                .any(|(_, names)| names.contains(&column.name));
        }
        if !new.fields.is_empty() {
            self.found.add_fields(old, &new);
        }
    }
}

/// A table keeps its schema when it is renamed.
fn renamed(table: &str, to: &str) -> String {
    match table.rsplit_once('.') {
        Some((schema, _)) if !to.contains('.') => format!("{schema}.{to}"),
        _ => to.into(),
    }
}

fn was_read_before(drop: &Step, column: &str, steps: &[Step]) -> bool {
    let mut earlier = steps.iter().take_while(|it| !std::ptr::eq(*it, drop));
    earlier.any(|it| matches!(&it.action, Action::Fill(names) if names.contains(column)))
}
