//! Tables, models and enums, whichever language declares them.

use super::{Comparison, Rule, data_types};

#[derive(Clone)]
pub struct Record {
    pub kind: RecordKind,
    /// As it is stored, which a mapping may set apart from its name in code.
    pub name: String,
    pub line: u32,
    pub fields: Vec<Field>,
    /// Whatever else brings in fields, such as a spread, as it is written.
    pub includes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RecordKind {
    Table,
    Enum,
    /// A shape that data is checked against.
    Object,
}

#[derive(Clone, Default)]
pub struct Field {
    pub name: String,
    pub line: u32,
    /// `None` if it is not known.
    pub data_type: Option<String>,
    pub is_required: bool,
    pub has_default: bool,
}

impl Record {
    pub fn new(kind: RecordKind, name: &str, line: u32) -> Self {
        Self {
            kind,
            name: name.into(),
            line,
            fields: Vec::new(),
            includes: Vec::new(),
        }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|it| it.name == name)
    }

    fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.kind == other.kind
    }
}

impl Comparison {
    /// `elsewhere` gives the records of other files, to which one may have moved.
    pub(super) fn of_records(
        old: &[Record],
        new: &[Record],
        elsewhere: impl FnOnce() -> Vec<Record>,
    ) -> Self {
        let (mut found, elsewhere) = (Self::default(), std::cell::LazyCell::new(elsewhere));
        for old in old {
            match (new.iter().find(|it| it.is(old)), old.kind) {
                (Some(new), _) => found.add_fields(old, new),
                (None, RecordKind::Table) if !elsewhere.iter().any(|it| it.is(old)) => {
                    let message = format!(
                        "the table `{}` is dropped or renamed, and its rows are lost",
                        old.name
                    );
                    found.add(1, Rule::Dropped, message);
                }
                // An enum or a shape that is gone matters through the fields that had it.
                (None, _) => {}
            }
        }
        found
    }

    pub(super) fn add_fields(&mut self, old: &Record, new: &Record) {
        let name = |field: &Field| format!("`{}.{}`", new.name, field.name);
        let may_be_included = new.includes.iter().any(|it| !old.includes.contains(it));
        let may_have_been_included = old.includes.iter().any(|it| !new.includes.contains(it));
        for gone in old.fields.iter().filter(|it| new.field(&it.name).is_none()) {
            let message = match new.kind {
                RecordKind::Table => {
                    format!(
                        "the column {} is dropped or renamed, and its data is lost",
                        name(gone)
                    )
                }
                RecordKind::Enum => {
                    format!(
                        "the value {} is removed, and rows may still have it",
                        name(gone)
                    )
                }
                RecordKind::Object => format!("the field {} is removed", name(gone)),
            };
            match may_be_included {
                true => self.doubt(
                    new.line,
                    format!("{} is gone, unless a spread brings it in", name(gone)),
                ),
                false => self.add(new.line, Rule::Dropped, message),
            }
        }
        for field in &new.fields {
            match old.field(&field.name) {
                Some(had) => {
                    self.add_retyping(&new.name, had, field);
                    // A default fills in for a missing value, and not for a stored NULL.
                    let is_filled = field.has_default && new.kind == RecordKind::Object;
                    if field.is_required && !had.is_required && !is_filled {
                        self.add_requirement(&new.name, field);
                    }
                }
                None if may_have_been_included => {}
                None => self.add_new_field(&new.name, field),
            }
        }
    }

    pub(super) fn add_new_field(&mut self, record: &str, field: &Field) {
        if field.is_required && !field.has_default {
            let problem = "is new and required, with no default; existing data and clients lack it";
            self.add(
                field.line,
                Rule::Required,
                format!("`{record}.{}` {problem}", field.name),
            );
        }
    }

    pub(super) fn add_requirement(&mut self, record: &str, field: &Field) {
        let problem = "becomes required; existing data and clients may lack it";
        self.add(
            field.line,
            Rule::Required,
            format!("`{record}.{}` {problem}", field.name),
        );
    }

    pub(super) fn add_retyping(&mut self, record: &str, old: &Field, new: &Field) {
        if let (Some(from), Some(to)) = (&old.data_type, &new.data_type)
            && !data_types::holds(to, from)
        {
            let message = format!(
                "`{record}.{}` changes from `{from}` to `{to}`; existing values may not fit",
                new.name
            );
            self.add(new.line, Rule::Narrowed, message);
        }
    }

    pub(super) fn doubt(&mut self, line: u32, why: String) {
        self.doubts.push(super::Doubt { line, why });
    }
}
