//! What one SQL statement does to a table.

use std::collections::HashSet;

use sqlparser::ast::{
    AlterColumnOperation, AlterTableOperation, ColumnOption, DataType, Expr, Ident,
    RenameTableNameKind,
};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::statements::{DIALECTS, is, split_list, starts_with};
use crate::schemas::records::Field;
use crate::syntax::squeezed;

type Tokens<'a> = &'a [TokenWithSpan];

/// In one column or clause. A long chain of operators is a deep tree, which is dropped by
/// recursion.
const MAX_TOKENS: usize = 20_000;
/// What `CREATE TABLE` lists beside columns, and what `ADD`, `DROP`, `ALTER` and `RENAME` take
/// beside them.
const NOT_COLUMNS: [&str; 16] = [
    "CONSTRAINT",
    "PRIMARY",
    "FOREIGN",
    "UNIQUE",
    "CHECK",
    "INDEX",
    "KEY",
    "FULLTEXT",
    "SPATIAL",
    "EXCLUDE",
    "LIKE",
    "PARTITION",
    "DEFAULT",
    "SYSTEM",
    "PERIOD",
    "PROJECTION",
];

/// Names are in lower case, and without the default schema.
pub struct Step {
    pub line: u32,
    pub table: String,
    pub action: Action,
}

pub enum Action {
    /// The names are those in its query, if it has one.
    Create(Vec<Field>, HashSet<String>),
    /// Some databases drop a view with `DROP TABLE`.
    CreateView,
    Drop,
    DropSchema,
    Empty,
    Rename(String),
    /// `INSERT` or `UPDATE`, with every name in it.
    Fill(HashSet<String>),
    AddColumn {
        column: Field,
        if_missing: bool,
    },
    DropColumn(String),
    RenameColumn(String, String),
    /// `None` is what stays as it was.
    ChangeColumn {
        name: String,
        data_type: Option<String>,
        is_required: Option<bool>,
    },
    /// A clause that may matter, in no known dialect. It has the clause's first words.
    Unparsed(String),
    /// Nothing from here on can be split into words.
    Unreadable,
}

impl Step {
    pub fn new(line: u64, table: &str, action: Action) -> Self {
        Self {
            line: line as u32,
            table: table.into(),
            action,
        }
    }

    pub fn creates_a_table(&self) -> bool {
        matches!(self.action, Action::Create(..))
    }

    pub fn depends_on_the_past(&self) -> bool {
        use Action::*;
        matches!(
            self.action,
            Drop | Rename(_)
                | ChangeColumn { .. }
                | AddColumn {
                    if_missing: true,
                    ..
                }
        )
    }
}

pub fn of(statement: Tokens<'_>) -> Vec<Step> {
    let Some(first) = statement.first() else {
        return Vec::new();
    };
    let mut rest = statement;
    let on_each = |list: Tokens<'_>, action: fn() -> Action| {
        let step = |mut item| match name(&mut item) {
            Some(table) => Step::new(first.span.start.line, &table, action()),
            None => Step::new(first.span.start.line, "", unparsed(statement)),
        };
        Vec::from_iter(split_list(list).into_iter().map(step))
    };
    let one = |table: Option<String>, action| {
        Vec::from_iter(table.map(|it| Step::new(first.span.start.line, &it, action)))
    };
    if skip(&mut rest, &["ALTER", "TABLE"]) {
        let Some(table) = name(&mut rest) else {
            return one(Some(String::new()), unparsed(statement));
        };
        let clauses = split_list(rest).into_iter().filter(|it| !it.is_empty());
        let steps = |clause: Tokens<'_>| {
            Vec::from_iter(
                alteration(clause)
                    .into_iter()
                    .map(|it| Step::new(clause[0].span.start.line, &table, it)),
            )
        };
        clauses.flat_map(steps).collect()
    } else if skip(&mut rest, &["DROP", "TABLE"]) {
        on_each(rest, || Action::Drop)
    } else if skip(&mut rest, &["DROP", "DATABASE"])
        || skip(&mut rest, &["DROP", "SCHEMA"]) && rest.iter().any(|it| is(it, "CASCADE"))
    {
        on_each(rest, || Action::DropSchema)
    } else if skip(&mut rest, &["TRUNCATE", "TABLE"]) || skip(&mut rest, &["TRUNCATE"]) {
        on_each(rest, || Action::Empty)
    } else if skip(&mut rest, &["DELETE", "FROM"]) {
        one(name(&mut rest).filter(|_| rest.is_empty()), Action::Empty)
    } else if skip(&mut rest, &["RENAME", "TABLE"]) {
        let rename = |mut pair| {
            let from = name(&mut pair).filter(|_| skip(&mut pair, &["TO"]))?;
            Some(Step::new(
                first.span.start.line,
                &from,
                Action::Rename(name(&mut pair)?),
            ))
        };
        split_list(rest).into_iter().filter_map(rename).collect()
    } else if is(first, "CREATE") && skip_past(&mut rest, "TABLE", 4) {
        let table = name(&mut rest);
        one(table, creation(rest))
    } else if is(first, "CREATE") && skip_past(&mut rest, "VIEW", 5) {
        one(name(&mut rest), Action::CreateView)
    } else if is(first, "INSERT") && skip_past(&mut rest, "INTO", 4)
        || (is(first, "UPDATE") || is(first, "WITH")) && skip_past(&mut rest, "UPDATE", usize::MAX)
    {
        one(name(&mut rest), Action::Fill(names_in(statement)))
    } else {
        Vec::new()
    }
}

fn creation(definition: Tokens<'_>) -> Action {
    let Some((_, list)) = definition
        .split_first()
        .filter(|(first, _)| first.token == Token::LParen)
    else {
        return Action::Create(Vec::new(), names_in(definition));
    };
    let column = |item: Tokens<'_>| {
        let first = item
            .first()
            .filter(|it| !NOT_COLUMNS.iter().any(|word| is(it, word)) || is_key_column(item))?;
        let parsed = parse(item, |parser| parser.parse_column_def());
        let column = match (parsed, &first.token) {
            (Some(it), _) => field(
                &it.name,
                &it.data_type,
                it.options.iter().map(|it| &it.option),
            ),
            // Nothing is known of it but that it is there.
            (None, Token::Word(word)) => Field {
                name: word.value.to_lowercase(),
                ..Field::default()
            },
            (None, _) => return None,
        };
        Some(Field {
            line: first.span.start.line as u32,
            ..column
        })
    };
    Action::Create(
        split_list(list).into_iter().filter_map(column).collect(),
        HashSet::new(),
    )
}

/// Outside MySQL, `key` and the like may name a column.
fn is_key_column(item: Tokens<'_>) -> bool {
    ["KEY", "INDEX", "SYSTEM", "PERIOD", "PARTITION"]
        .iter()
        .any(|it| starts_with(item, &[it]))
        && parse(item, |parser| parser.parse_column_def())
            .is_some_and(|it| !matches!(it.data_type, DataType::Custom(..) | DataType::Unspecified))
}

fn alteration(clause: Tokens<'_>) -> Vec<Action> {
    let is_any = |token, words: &[&str]| words.iter().any(|it| is(token, it));
    let [verb, object, ..] = clause else {
        return Vec::new();
    };
    let is_column = !is_any(object, &NOT_COLUMNS)
        || is(verb, "ADD") && is_key_column(&clause[1..])
        || clause
            .get(2)
            .is_none_or(|it| is_any(it, &["TO", "TYPE", "SET", "DROP", "CASCADE"]));
    if !is_column
        || !is_any(
            verb,
            &["ADD", "DROP", "ALTER", "MODIFY", "CHANGE", "RENAME"],
        )
    {
        return Vec::new();
    }
    let change = |name: &Ident, data_type, is_required| Action::ChangeColumn {
        name: lower(name),
        data_type,
        is_required,
    };
    let redefine = |name: &Ident, data_type, options: Vec<_>| {
        let column = field(name, &data_type, options.iter());
        change(name, column.data_type, Some(column.is_required))
    };
    match parse(clause, |parser| parser.parse_alter_table_operation()) {
        Some(AlterTableOperation::AddColumn {
            column_def: it,
            if_not_exists,
            ..
        }) => {
            let column = field(
                &it.name,
                &it.data_type,
                it.options.iter().map(|it| &it.option),
            );
            vec![Action::AddColumn {
                column,
                if_missing: if_not_exists,
            }]
        }
        Some(AlterTableOperation::DropColumn { column_names, .. }) => column_names
            .iter()
            .map(|it| Action::DropColumn(lower(it)))
            .collect(),
        Some(AlterTableOperation::RenameColumn {
            old_column_name,
            new_column_name,
        }) => {
            vec![Action::RenameColumn(
                lower(&old_column_name),
                lower(&new_column_name),
            )]
        }
        Some(AlterTableOperation::RenameTable {
            table_name: RenameTableNameKind::As(it) | RenameTableNameKind::To(it),
        }) => {
            vec![Action::Rename(table_name(
                it.0.iter()
                    .filter_map(|it| it.as_ident())
                    .map(lower)
                    .collect(),
            ))]
        }
        Some(AlterTableOperation::ModifyColumn {
            col_name,
            data_type,
            options,
            ..
        }) => {
            vec![redefine(&col_name, data_type, options)]
        }
        Some(AlterTableOperation::ChangeColumn {
            old_name,
            new_name,
            data_type,
            options,
            ..
        }) => {
            vec![
                Action::RenameColumn(lower(&old_name), lower(&new_name)),
                redefine(&new_name, data_type, options),
            ]
        }
        Some(AlterTableOperation::AlterColumn {
            column_name: name,
            op,
        }) => match op {
            AlterColumnOperation::SetNotNull => vec![change(&name, None, Some(true))],
            AlterColumnOperation::DropNotNull => vec![change(&name, None, Some(false))],
            AlterColumnOperation::SetDataType { data_type, .. } => {
                vec![change(&name, Some(data_type.to_string()), None)]
            }
            _ => Vec::new(),
        },
        Some(_) => Vec::new(),
        None if clause
            .iter()
            .any(|it| is_any(it, &["STATISTICS", "STORAGE", "COMPRESSION", "RESTART"])) =>
        {
            Vec::new()
        }
        // A column that may be null is safe to add, whatever its type.
        None if is(verb, "ADD")
            && !clause
                .windows(2)
                .any(|it| starts_with(it, &["NOT", "NULL"])) =>
        {
            Vec::new()
        }
        // SQL Server's `ALTER COLUMN name int NOT NULL`.
        None if starts_with(clause, &["ALTER", "COLUMN"])
            && !clause
                .iter()
                .take(4)
                .any(|it| is_any(it, &["SET", "DROP", "ADD", "TYPE"])) =>
        {
            let column = parse(&clause[2..], |parser| parser.parse_column_def());
            let options = |it: Vec<sqlparser::ast::ColumnOptionDef>| {
                it.into_iter().map(|it| it.option).collect()
            };
            vec![column.map_or_else(
                || unparsed(clause),
                |it| redefine(&it.name, it.data_type, options(it.options)),
            )]
        }
        None => vec![unparsed(clause)],
    }
}

/// In the first dialect that reads all of it.
fn parse<T>(
    tokens: Tokens<'_>,
    read: impl Fn(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Option<T> {
    DIALECTS
        .into_iter()
        .filter(|_| tokens.len() <= MAX_TOKENS)
        .find_map(|dialect| {
            let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens.to_vec());
            read(&mut parser)
                .ok()
                .filter(|_| parser.peek_token().token == Token::EOF)
        })
}

fn field<'a>(
    name: &Ident,
    data_type: &DataType,
    options: impl Iterator<Item = &'a ColumnOption> + Clone,
) -> Field {
    let gives_value = |option: &ColumnOption| match option {
        ColumnOption::Default(Expr::Value(value)) => value.to_string() != "NULL",
        ColumnOption::Default(_) | ColumnOption::Generated { .. } | ColumnOption::Identity(_) => {
            true
        }
        ColumnOption::DialectSpecific(words) => {
            words.iter().any(|it| it.to_string().starts_with("AUTO"))
        }
        _ => false,
    };
    let data_type = data_type.to_string();
    Field {
        name: lower(name),
        line: name.span.start.line as u32,
        is_required: options
            .clone()
            .any(|it| matches!(it, ColumnOption::NotNull | ColumnOption::PrimaryKey(_))),
        has_default: options.into_iter().any(gives_value)
            || data_type.to_lowercase().contains("serial"),
        data_type: Some(data_type).filter(|it| !it.is_empty()),
    }
}

fn unparsed(tokens: Tokens<'_>) -> Action {
    Action::Unparsed(squeezed(
        &Vec::from_iter(tokens.iter().take(6).map(|it| it.token.to_string())).join(" "),
    ))
}

/// Takes a table's name off the front, with what may stand before it.
fn name(tokens: &mut Tokens<'_>) -> Option<String> {
    for words in [&["IF", "EXISTS"][..], &["IF", "NOT", "EXISTS"], &["ONLY"]] {
        skip(tokens, words);
    }
    let mut parts = Vec::new();
    loop {
        parts.push(match &tokens.split_off_first()?.token {
            Token::Word(word) => word.value.to_lowercase(),
            Token::DoubleQuotedString(name) | Token::SingleQuotedString(name) => {
                name.to_lowercase()
            }
            _ => return None,
        });
        match tokens.split_first() {
            Some((next, rest)) if next.token == Token::Period => *tokens = rest,
            _ => return Some(table_name(parts)),
        }
    }
}

fn table_name(parts: Vec<String>) -> String {
    let is_default = parts.len() > 1 && ["public", "dbo", "main"].contains(&&*parts[0]);
    parts[usize::from(is_default)..].join(".")
}

fn names_in(tokens: Tokens<'_>) -> HashSet<String> {
    let name = |it: &TokenWithSpan| {
        if let Token::Word(word) = &it.token {
            Some(word.value.to_lowercase())
        } else {
            None
        }
    };
    tokens.iter().filter_map(name).collect()
}

fn lower(name: &Ident) -> String {
    name.value.to_lowercase()
}

fn skip(tokens: &mut Tokens<'_>, keywords: &[&str]) -> bool {
    starts_with(tokens, keywords)
        .then(|| *tokens = &tokens[keywords.len()..])
        .is_some()
}

fn skip_past(tokens: &mut Tokens<'_>, keyword: &str, within: usize) -> bool {
    tokens
        .iter()
        .take(within)
        .position(|it| is(it, keyword))
        .map(|at| *tokens = &tokens[at + 1..])
        .is_some()
}
