//! Splits SQL of an unknown dialect into statements, so that one that is not understood hides no
//! other.

use sqlparser::dialect::{Dialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::steps::{self, Action, Step};

pub const DIALECTS: [&(dyn Dialect + Sync); 4] = [
    &PostgreSqlDialect {},
    &MySqlDialect {},
    &SQLiteDialect {},
    &MsSqlDialect {},
];

/// In the dialect that leaves the least unread.
pub fn parse(text: &str) -> Vec<Step> {
    let unread = |steps: &[Step]| -> usize {
        let weight = |step: &Step| match step.action {
            Action::Unreadable => text.len(),
            Action::Unparsed(_) => 1,
            _ => 0,
        };
        steps.iter().map(weight).sum()
    };
    let mut best = None::<Vec<Step>>;
    for dialect in DIALECTS
        .into_iter()
        .skip(usize::from(has_signs_of_mysql(text)))
    {
        let steps = parse_as(dialect, text, 0, true);
        match unread(&steps) {
            0 => return steps,
            count if best.as_ref().is_none_or(|best| count < unread(best)) => best = Some(steps),
            _ => {}
        }
    }
    best.unwrap_or_default()
}

/// PostgreSQL would take its quoted names and its `#` comments for operators, and not complain.
fn has_signs_of_mysql(text: &str) -> bool {
    let (mut tokens, mut previous) = (Vec::new(), None::<&TokenWithSpan>);
    _ = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location_into_buf(&mut tokens);
    tokens
        .iter()
        .filter(|it| !matches!(it.token, Token::Whitespace(_)))
        .any(|it| {
            let before = previous.replace(it);
            let is_first = before.is_none_or(|before| {
                before.token == Token::SemiColon || before.span.end.line < it.span.start.line
            });
            match &it.token {
                Token::Sharp => is_first,
                Token::Char(sign) => *sign == '`',
                Token::CustomBinaryOperator(signs) => {
                    signs.contains('`') || is_first && signs.starts_with('#')
                }
                _ => false,
            }
        })
}

fn parse_as(
    dialect: &dyn Dialect,
    text: &str,
    lines_before: u64,
    enters_blocks: bool,
) -> Vec<Step> {
    let (mut tokens, mut steps) = (Vec::new(), Vec::new());
    let failure = Tokenizer::new(dialect, text)
        .tokenize_with_location_into_buf(&mut tokens)
        .err();
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    tokens
        .iter_mut()
        .for_each(|it| it.span.start.line += lines_before);
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        let statement;
        (statement, rest) = rest.split_at(length_of_first(rest));
        let statement = statement
            .split_last()
            .filter(|(last, _)| last.token == Token::SemiColon)
            .map_or(statement, |it| it.1);
        let body = statement.iter().find_map(|it| match &it.token {
            Token::DollarQuotedString(body) => Some((&body.value, it.span.start.line)),
            _ => None,
        });
        match body.filter(|_| enters_blocks && starts_with(statement, &["DO"])) {
            Some((body, line)) => steps.extend(parse_as(dialect, body, line - 1, false)),
            None => steps.extend(steps::of(statement)),
        }
    }
    steps.extend(
        failure.map(|it| Step::new(it.location.line + lines_before, "", Action::Unreadable)),
    );
    steps
}

/// With its semicolon. T-SQL needs none, and a statement may follow `THEN` or `BEGIN`, so some
/// words start one too.
fn length_of_first(tokens: &[TokenWithSpan]) -> usize {
    const STARTS: [&[&str]; 6] = [
        &["ALTER", "TABLE"],
        &["DROP", "TABLE"],
        &["CREATE"],
        &["TRUNCATE", "TABLE"],
        &["GO"],
        &["DO"],
    ];
    let head = || {
        tokens
            .iter()
            .take(8)
            .take_while(|it| !matches!(it.token, Token::LParen | Token::SemiColon))
    };
    let is_routine = starts_with(tokens, &["CREATE"])
        && head().take_while(|it| !is(it, "TABLE")).any(|it| {
            ["TRIGGER", "PROCEDURE", "FUNCTION"]
                .iter()
                .any(|word| is(it, word))
        });
    // As in `ALTER PUBLICATION p DROP TABLE t`.
    let has_clauses = is_routine
        || [["GRANT"], ["REVOKE"], ["ALTER"]]
            .iter()
            .any(|it| starts_with(tokens, it))
            && !starts_with(tokens, STARTS[0]);
    let (mut blocks, mut brackets) = (0, 0);
    for (at, token) in tokens.iter().enumerate() {
        let (rest, is_first_on_line) = (
            &tokens[at..],
            at > 0 && tokens[at - 1].span.start.line < token.span.start.line,
        );
        brackets +=
            i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        let starts = match STARTS.iter().find(|it| starts_with(rest, it)) {
            Some(["GO"]) => is_first_on_line,
            Some(["DO"]) => rest
                .get(1)
                .is_some_and(|it| matches!(it.token, Token::DollarQuotedString(_))),
            Some(_) => !has_clauses,
            None => {
                ["TRUNCATE", "UPDATE", "DELETE"]
                    .iter()
                    .any(|it| is(token, it))
                    && at > 0
                    && is(&tokens[at - 1], "BEGIN")
            }
        };
        if token.token == Token::SemiColon && blocks <= 0 {
            return at + 1;
        } else if starts && at > 0 && blocks <= 0 && brackets <= 0 {
            return at;
        } else if is_routine {
            // A routine's body runs later, and is passed over.
            let follows_end = at > 0 && is(&tokens[at - 1], "END");
            let ends_other = ["IF", "LOOP", "WHILE", "REPEAT"]
                .iter()
                .any(|it| starts_with(rest, &["END", it]));
            blocks += i32::from(is(token, "BEGIN") || is(token, "CASE") && !follows_end);
            blocks -= i32::from(is(token, "END") && !ends_other);
        }
    }
    tokens.len()
}

pub fn is(token: &TokenWithSpan, keyword: &str) -> bool {
    matches!(&token.token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(keyword))
}

pub fn starts_with(tokens: &[TokenWithSpan], keywords: &[&str]) -> bool {
    tokens.len() >= keywords.len()
        && tokens
            .iter()
            .zip(keywords)
            .all(|(token, word)| is(token, word))
}

/// At the commas outside brackets, up to a closing bracket that nothing opened.
pub fn split_list(tokens: &[TokenWithSpan]) -> Vec<&[TokenWithSpan]> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, it) in tokens.iter().enumerate() {
        match it.token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket if depth > 0 => depth -= 1,
            Token::Comma | Token::RParen if depth == 0 => {
                items.push(&tokens[start..at]);
                start = at + 1;
                if it.token == Token::RParen {
                    return items;
                }
            }
            _ => {}
        }
    }
    items.push(&tokens[start..]);
    items
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};
    use crate::schemas::sql::database::Database;

    #[test]
    fn no_text_hides_the_statement_before_it() {
        let samples = [
            "CREATE TABLE t (id INT PRIMARY KEY, é NUMERIC(10,2) NOT NULL DEFAULT 1);\nALTER TABLE t ADD a TEXT, DROP é;",
            "# why\nALTER TABLE `t` CHANGE a b VARCHAR(9), MODIFY c ENUM('x');\nRENAME TABLE t TO u;\nGO\nTRUNCATE u",
            "DO $$ BEGIN\n  ALTER TABLE t ALTER COLUMN a TYPE INT USING a::int; DELETE FROM t;\nEND $$;\nUPDATE t SET a = 1;",
            "CREATE TRIGGER g AFTER INSERT ON t BEGIN DROP TABLE x; END;\nEXEC sp_rename 't.a', 'b', 'COLUMN';",
        ];
        each_mutant(&samples, |text| {
            let steps = parse(&format!("DROP TABLE first;\n{text}"));
            assert!(matches!(steps[0].action, Action::Drop));
            let lines = 1..=text.split('\n').count() as u32 + 1;
            assert!(steps.iter().all(|it| lines.contains(&it.line)));
            assert!(
                Database::default()
                    .migrate(&steps)
                    .breaks
                    .iter()
                    .all(|it| lines.contains(&it.line))
            );
        });
    }

    #[test]
    fn a_column_that_is_nested_too_deeply_is_a_doubt() {
        for default in [
            nested("(", "1", ")"),
            "(".repeat(5000) + "1" + &")".repeat(5000),
        ] {
            let steps = parse(&format!(
                "ALTER TABLE t ADD a INT NOT NULL DEFAULT {default}"
            ));
            assert!(matches!(steps[0].action, Action::Unparsed(_)));
        }
    }
}
