use tree_sitter::Node;

use super::Rust;
use crate::Source;
use crate::hotspots::{Binding, Helper, Hotspots, Rule, Sink, Table, Term, When};
use crate::syntax::{child, children, field, is_comment, parts, visit};

/// Of one argument of a macro. Its tokens are flat, so the tree's depth does not limit them.
const MAX_TOKENS: usize = 64;
const NO_HTML: &str = "escape the value, or let a template insert it";

static TABLE: Table = Table {
    sinks: &[
        Sink {
            rule: Rule::Eval,
            when: When::Argument(0),
            names: "js_sys.eval",
            safer: "keep the script constant, and hand it the value as an argument",
        },
        Sink {
            rule: Rule::Eval,
            when: When::Built,
            names: ".eval .evaluate_script",
            safer: "keep the script constant, or encode the value as JSON",
        },
        Sink {
            rule: Rule::Html,
            when: When::Argument(0),
            names: "maud.PreEscaped .set_inner_html .set_outer_html .from_html_unchecked",
            safer: NO_HTML,
        },
        Sink {
            rule: Rule::Html,
            when: When::Built,
            names: "axum.response.Html warp.reply.html rocket.response.content.RawHtml",
            safer: NO_HTML,
        },
        Sink {
            rule: Rule::Sql,
            when: When::Built,
            names: ".execute .execute_batch .batch_execute .prepare .prepare_cached .query .query_one .query_opt \
                .query_row .query_as .query_scalar .simple_query .sql_query sqlx.query sqlx.query_as \
                sqlx.query_scalar sqlx.raw_sql diesel.sql_query",
            safer: "bind values as parameters, as in `query(\"… WHERE id = $1\").bind(id)`",
        },
        Sink {
            rule: Rule::Shell,
            when: When::ThroughShell,
            names: ".arg .args",
            safer: "use `Command::new(program).arg(argument)` without a shell",
        },
        Sink {
            rule: Rule::PlainHttp,
            when: When::Receiver("reqwest ureq surf isahc client agent"),
            names: ".get .post .put .patch .delete .head .request",
            safer: "use https://",
        },
        Sink {
            rule: Rule::PlainHttp,
            when: When::Argument(0),
            names: "reqwest.get reqwest.blocking.get",
            safer: "use https://",
        },
        Sink {
            rule: Rule::LoggedCredential,
            when: When::AnyArgument,
            names: "println! eprintln! print! eprint! dbg! trace! debug! info! warn! error!",
            safer: "leave it out, or log only whether it is set",
        },
    ],
    helpers: &[
        (
            Helper::Keeps,
            "String.from Some Ok .to_string .to_owned .into .clone .as_str .as_ref .trim .unwrap .expect \
            .unwrap_or_default .to_lowercase .to_uppercase .repeat .iter .into_iter .collect .display",
        ),
        // It checks nothing, and sqlx demands it around every statement that is built.
        (
            Helper::Keeps,
            "AssertSqlSafe sqlx.AssertSqlSafe sqlx_core.sql_str.AssertSqlSafe",
        ),
        (Helper::Joins, ".join .concat .replace"),
        (Helper::Harmless, ".len .count .is_empty .is_some .is_none"),
        (
            Helper::Empty,
            "String.new String.with_capacity Vec.new Vec.with_capacity",
        ),
        (Helper::Appends, ".push .push_str"),
        (
            Helper::Collects,
            "Command.new std.process.Command.new tokio.process.Command.new .arg .args",
        ),
        (Helper::Maps, ".map"),
        (Helper::LooksUp, "std.env.var .get"),
        (Helper::Checks, ".contains"),
    ],
    constants: "",
    global_objects: "",
};

impl Hotspots for Rust {
    fn sinks(&self) -> &'static Table {
        &TABLE
    }

    fn term(&self, node: Node<'_>, source: &Source) -> Term {
        let text = source.text_of(node);
        let of = |name| field(node, name).map_or(Term::UNKNOWN, |it| self.term(it, source));
        let all = |node| Vec::from_iter(parts(node).map(|it| self.term(it, source)));
        let written = |name| source.field_text(node, name).unwrap_or_default();
        let declare = |name, value| {
            let value = if is_number(written("type")) {
                Term::harmless(vec![value])
            } else {
                value
            };
            field(node, name)
                .map_or(Term::UNKNOWN, |it| pattern(it, source))
                .bind(Binding::Declare, value, node)
        };
        match node.kind() {
            "identifier" | "self" => Term::Name(text.into()),
            "string_literal" | "raw_string_literal" => {
                let piece = |it: Node<'_>| {
                    if it.kind() == "string_content" {
                        source.text_of(it)
                    } else {
                        " "
                    }
                };
                Term::Text(parts(node).map(piece).collect())
            }
            "integer_literal" | "float_literal" | "boolean_literal" | "char_literal" => {
                Term::Text(text.into())
            }
            "parenthesized_expression" | "try_expression" | "await_expression" | "else_clause" => {
                Term::Sequence(all(node))
            }
            "unary_expression" if text.starts_with('*') => Term::Sequence(all(node)),
            "reference_expression" => of("value"),
            "generic_function"
                if is_number(written("type_arguments").trim_matches(['<', '>']))
                    && written("function").ends_with(".parse") =>
            {
                Term::harmless(vec![of("function")]).member("into")
            }
            "generic_function" => of("function"),
            "scoped_identifier" => of("path").member(written("name")),
            "field_expression" => of("value").member(written("field")),
            "index_expression" => <[Term; 2]>::try_from(all(node))
                .map_or_else(Term::Opaque, |[object, key]| object.index(key)),
            "call_expression" => {
                of("function").call(field(node, "arguments").map(all).unwrap_or_default(), node)
            }
            "macro_invocation" => child(node, "token_tree").map_or(Term::UNKNOWN, |tokens| {
                macro_call(
                    written("macro").rsplit(':').next().unwrap_or_default(),
                    tokens,
                    source,
                )
            }),
            "binary_expression" if written("operator") == "+" => Term::Joined(all(node)),
            "binary_expression"
            | "unary_expression"
            | "type_cast_expression"
            | "range_expression" => Term::harmless(all(node)),
            "array_expression" | "tuple_expression" | "field_initializer_list" => {
                Term::List(all(node))
            }
            "field_initializer" => of("value").named(written("field"), node),
            // Its `Debug` may well hide a field, so what it holds does not count as logged with it.
            "struct_expression" => Term::Opaque(vec![of("body")]),
            "let_declaration" if field(node, "value").is_none() => declare("pattern", Term::Unset),
            "let_declaration" | "let_condition" | "parameter" => {
                Term::Opaque(vec![of("alternative"), declare("pattern", of("value"))])
            }
            "const_item" | "static_item" => declare("name", of("value")),
            "assignment_expression" => of("left").bind(Binding::Assign, of("right"), node),
            "compound_assignment_expr" if written("operator") == "+=" => {
                of("left").bind(Binding::Append, of("right"), node)
            }
            "for_expression" => {
                Term::Scope(vec![declare("pattern", of("value").entry()), of("body")])
            }
            "if_expression" if written("condition").starts_with('!') => Term::Sequence(vec![
                of("condition"),
                Term::Either(vec![of("consequence"), of("alternative")]),
            ]),
            "if_expression" => Term::Scope(vec![
                of("condition"),
                Term::Either(vec![of("consequence"), of("alternative")]),
            ]),
            "match_expression" => Term::Sequence(vec![
                of("value"),
                Term::Either(field(node, "body").map(all).unwrap_or_default()),
            ]),
            "match_arm" => Term::Scope(vec![declare("pattern", Term::UNKNOWN), of("value")]),
            "return_expression" | "break_expression" | "continue_expression" => {
                Term::harmless(all(node))
            }
            "expression_statement" if text.ends_with(';') => Term::harmless(all(node)),
            "expression_statement" => Term::Sequence(all(node)),
            "closure_expression" => {
                Term::Function(vec![declare("parameters", Term::UNKNOWN), of("body")])
            }
            "function_item" => Term::Function(vec![of("parameters"), of("body")]),
            "function_signature_item"
            | "attribute_item"
            | "macro_definition"
            | "use_declaration" => Term::Unset,
            "block" => Term::Scope(all(node)),
            _ => Term::Opaque(all(node)),
        }
    }
}

fn is_number(written_type: &str) -> bool {
    let name = written_type
        .trim_start_matches('&')
        .rsplit(':')
        .next()
        .unwrap_or_default();
    ["i", "u", "f", "isize", "usize", "bool", "Uuid"]
        .contains(&name.trim_end_matches(char::is_numeric))
}

fn pattern(node: Node<'_>, source: &Source) -> Term {
    let mut names = Vec::new();
    visit(node, |it| {
        let text = source.text_of(it);
        // In a pattern, a capital begins the name of a variant or a constant.
        let is_variable = it == node || !text.starts_with(char::is_uppercase);
        if matches!(it.kind(), "identifier" | "shorthand_field_identifier") && is_variable {
            names.push(Term::Name(text.into()));
        }
        it.kind() != "scoped_identifier"
    });
    <[Term; 1]>::try_from(names).map_or_else(Term::List, |[one]| one)
}

fn macro_call(name: &str, tokens: Node<'_>, source: &Source) -> Term {
    let mut arguments = arguments(tokens, source);
    let template = arguments.iter().take(3).find_map(|it| {
        if let Term::Text(text) = it {
            Some(text)
        } else {
            None
        }
    });
    let is_given = |name: &&str| {
        arguments
            .iter()
            .any(|it| matches!(it, Term::Field(key, ..) if key == name))
    };
    let template = template.map(|it| it.replace("{{", "")).unwrap_or_default();
    let captured = template
        .split('{')
        .skip(1)
        .filter_map(|it| it.split(['}', ':']).next());
    let captured = captured.filter(|it| it.starts_with(char::is_alphabetic) && !is_given(it));
    let captured = Vec::from_iter(captured.map(|it| Term::Name(it.into())));
    match name {
        "vec" => return Term::List(arguments),
        "concat" => return Term::Joined(arguments),
        "env" | "include_str" | "stringify" | "panic" | "unreachable" | "bail" | "todo" => {
            return Term::harmless(arguments);
        }
        _ => arguments.extend(captured),
    }
    match name {
        "format" | "format_args" | "formatdoc" => Term::Joined(arguments),
        "write" | "writeln" if !arguments.is_empty() => {
            arguments
                .remove(0)
                .bind(Binding::Append, Term::Joined(arguments), tokens)
        }
        _ => Term::Name(format!("{name}!")).call(arguments, tokens),
    }
}

/// The grammar leaves a macro's arguments as tokens.
fn arguments(tree: Node<'_>, source: &Source) -> Vec<Term> {
    let tokens = Vec::from_iter(children(tree).filter(|it| !is_comment(*it)));
    let inner = tokens
        .get(1..tokens.len().saturating_sub(1))
        .unwrap_or_default();
    let listed = inner
        .split(|it| it.kind() == ";")
        .next()
        .unwrap_or_default();
    listed
        .split(|it| it.kind() == ",")
        .filter(|it| !it.is_empty())
        .map(|it| argument(it, source))
        .collect()
}

/// Reads names, literals, and chains of fields and calls.
fn argument(tokens: &[Node<'_>], source: &Source) -> Term {
    let text = |it: &Node<'_>| source.text_of(*it);
    let (mut term, mut rest) = match tokens {
        _ if tokens.len() > MAX_TOKENS => return Term::UNKNOWN,
        [name, sign, value @ ..] if text(sign) == "=" => {
            return argument(value, source).named(text(name), *name);
        }
        [sign, rest @ ..] if ["&", "*", "%", "?", "mut"].contains(&text(sign)) => {
            return argument(rest, source);
        }
        [name, bang, tree, rest @ ..] if text(bang) == "!" && tree.kind() == "token_tree" => {
            (macro_call(text(name), *tree, source), rest)
        }
        [tree, rest @ ..] if tree.kind() == "token_tree" => {
            (Term::List(arguments(*tree, source)), rest)
        }
        [first, rest @ ..] => (Rust.term(*first, source), rest),
        [] => return Term::UNKNOWN,
    };
    loop {
        (term, rest) = match rest {
            [] => return term,
            [sign, rest @ ..] if text(sign) == "?" => (term, rest),
            [sign, name, rest @ ..] if matches!(text(sign), "." | "::") => {
                (term.member(text(name)), rest)
            }
            [tree, rest @ ..] if text(tree).starts_with('(') => {
                (term.call(arguments(*tree, source), *tree), rest)
            }
            [tree, rest @ ..] if text(tree).starts_with('[') => (term.entry(), rest),
            [sign, ..] if ["+", "-", "*", "/", "==", "!=", "as"].contains(&text(sign)) => {
                return Term::harmless(vec![term]);
            }
            _ => return Term::Opaque(vec![term]),
        };
    }
}
