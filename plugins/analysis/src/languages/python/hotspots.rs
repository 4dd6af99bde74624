use tree_sitter::Node;

use super::Python;
use crate::Source;
use crate::hotspots::{Binding, Helper, Hotspots, Rule, Sink, Table, Term, When};
use crate::syntax::{child, field, parts};

const NO_SHELL: &str =
    "use `subprocess.run([program, argument])` without a shell, or `shlex.quote`";
const NO_HTML: &str = "escape the value, or let a template insert it";
const NO_LOGGING: &str = "leave it out, or log only whether it is set";

static TABLE: Table = Table {
    sinks: &[
        Sink {
            rule: Rule::Eval,
            when: When::Argument(0),
            names: "eval exec builtins.eval builtins.exec",
            safer: "use `ast.literal_eval` or `json.loads` for data, or look a function up in a table",
        },
        Sink {
            rule: Rule::Html,
            when: When::Argument(0),
            names: "markupsafe.Markup flask.Markup jinja2.Markup django.utils.safestring.mark_safe \
                django.utils.html.mark_safe flask.render_template_string",
            safer: NO_HTML,
        },
        Sink {
            rule: Rule::Html,
            when: When::Built,
            names: "django.http.HttpResponse flask.make_response flask.Response fastapi.responses.HTMLResponse \
                starlette.responses.HTMLResponse",
            safer: NO_HTML,
        },
        Sink {
            rule: Rule::Sql,
            when: When::Built,
            names: ".execute .executemany .executescript .exec_driver_sql .raw .query .sql .fetch .fetchrow \
                .fetchval .read_sql .read_sql_query",
            safer: "pass values as parameters, as in `execute(\"… WHERE id = ?\", (id,))`",
        },
        Sink {
            rule: Rule::Shell,
            when: When::Argument(0),
            names: "os.system os.popen subprocess.getoutput subprocess.getstatusoutput asyncio.create_subprocess_shell",
            safer: NO_SHELL,
        },
        Sink {
            rule: Rule::Shell,
            when: When::ThroughShell,
            names: "subprocess.run subprocess.call subprocess.check_call subprocess.check_output subprocess.Popen \
                asyncio.create_subprocess_exec",
            safer: NO_SHELL,
        },
        Sink {
            rule: Rule::PlainHttp,
            when: When::Argument(0),
            names: "urllib.request.urlopen urllib.request.urlretrieve urllib.request.Request",
            safer: "use https://",
        },
        Sink {
            rule: Rule::PlainHttp,
            when: When::Receiver("requests httpx aiohttp urllib3 http session client"),
            names: ".get .post .put .patch .delete .head .request .stream",
            safer: "use https://",
        },
        Sink {
            rule: Rule::LoggedCredential,
            when: When::AnyArgument,
            names: "print pprint.pprint",
            safer: NO_LOGGING,
        },
        Sink {
            rule: Rule::LoggedCredential,
            when: When::Receiver("log logger logging loguru structlog"),
            names: ".debug .info .warn .warning .error .exception .critical .log",
            safer: NO_LOGGING,
        },
    ],
    helpers: &[
        (
            Helper::Keeps,
            "str list tuple set frozenset sorted compile textwrap.dedent sqlalchemy.text sqlalchemy.sql.text \
            os.path.dirname os.path.abspath .strip .lstrip .rstrip .lower .upper .encode .decode .split .items \
            .keys .values",
        ),
        (Helper::Joins, ".join .format .replace os.path.join"),
        (
            Helper::Harmless,
            "int float bool len range round ord id type os.getpid .isoformat .hexdigest .__html__",
        ),
        // These compose a statement from parts that they quote.
        (
            Helper::Harmless,
            "psycopg2.sql.Identifier psycopg2.sql.Literal psycopg.sql.Identifier psycopg.sql.Literal",
        ),
        (Helper::Appends, ".append .extend"),
        (Helper::LooksUp, ".get os.getenv"),
        (Helper::Checks, ".__contains__"),
    ],
    constants: "__file__ __name__ sys.executable os.devnull os.sep .__name__ .__tablename__ .db_table",
    global_objects: "builtins",
};

impl Hotspots for Python {
    fn sinks(&self) -> &'static Table {
        &TABLE
    }

    fn term(&self, node: Node<'_>, source: &Source) -> Term {
        let text = source.text_of(node);
        let of = |name| field(node, name).map_or(Term::UNKNOWN, |it| self.term(it, source));
        let all = |node| Vec::from_iter(parts(node).map(|it| self.term(it, source)));
        let written = |name| source.field_text(node, name).unwrap_or_default();
        match node.kind() {
            "identifier" => Term::Name(text.into()),
            "string_content" => Term::Text(text.replace("\\n", " ")),
            "integer" | "float" | "true" | "false" | "none" => Term::Text(text.into()),
            "string_start" | "string_end" => Term::Text(String::new()),
            "string" | "concatenated_string" => Term::Joined(all(node)),
            "interpolation" if written("format_specifier").ends_with(['d', 'f']) => {
                Term::harmless(vec![of("expression")])
            }
            "interpolation" if written("type_conversion") == "!r" => {
                Term::Name("repr".into()).call(vec![of("expression")], node)
            }
            "interpolation" => of("expression"),
            "parenthesized_expression"
            | "await"
            | "list_splat"
            | "dictionary_splat"
            | "as_pattern_target" => Term::Sequence(all(node)),
            // `Markup(text).striptags()` gives plain text again.
            "attribute" if matches!(written("attribute"), "striptags" | "unescape") => {
                Term::UNKNOWN
            }
            "attribute" => of("object").member(written("attribute")),
            "subscript" => of("value").index(of("subscript")),
            "call" => match field(node, "arguments").filter(|it| it.kind() == "argument_list") {
                Some(arguments) => of("function").call(all(arguments), node),
                None => of("function").call(vec![of("arguments")], node),
            },
            "keyword_argument" => of("value").named(written("name"), node),
            "pair" => of("value").named(written("key"), node),
            "binary_operator" => match written("operator") {
                "+" | "/" => Term::Joined(all(node)),
                "%" => Term::Formatted(all(node)),
                _ => Term::harmless(all(node)),
            },
            "boolean_operator" if written("operator") == "or" => Term::Either(all(node)),
            "boolean_operator" => Term::Sequence(all(node)),
            "comparison_operator" => {
                match (
                    <[Term; 2]>::try_from(all(node)),
                    written("operators").ends_with("in"),
                ) {
                    (Ok([item, list]), true) => list.member("__contains__").call(vec![item], node),
                    (Ok(both), false) => Term::harmless(both.into()),
                    (Err(chain), _) => Term::harmless(chain),
                }
            }
            "not_operator" | "unary_operator" => Term::harmless(all(node)),
            "conditional_expression" => match <[Term; 3]>::try_from(all(node)) {
                Ok([yes, condition, no]) => {
                    Term::Sequence(vec![condition, Term::Either(vec![yes, no])])
                }
                Err(parts) => Term::Opaque(parts),
            },
            "list"
            | "tuple"
            | "set"
            | "dictionary"
            | "expression_list"
            | "pattern_list"
            | "tuple_pattern"
            | "list_pattern"
            | "list_splat_pattern"
            | "dictionary_splat_pattern" => Term::List(all(node)),
            "list_comprehension" | "set_comprehension" | "generator_expression" => {
                let mut steps = all(node);
                let body = steps.len().min(1);
                steps.rotate_left(body);
                Term::Scope(steps)
            }
            "assignment" if field(node, "right").is_some() => {
                of("left").bind(Binding::Assign, of("right"), node)
            }
            "augmented_assignment" if written("operator") == "+=" => {
                of("left").bind(Binding::Append, of("right"), node)
            }
            "augmented_assignment" if written("operator") == "%=" => {
                of("left").bind(Binding::Assign, Term::Formatted(all(node)), node)
            }
            "named_expression" => of("name").bind(Binding::Assign, of("value"), node),
            "as_pattern" => {
                let name = Term::Name(written("alias").into());
                name.bind(
                    Binding::Assign,
                    parts(node)
                        .next()
                        .map_or(Term::UNKNOWN, |it| self.term(it, source)),
                    node,
                )
            }
            "for_in_clause" => of("left").bind(Binding::Declare, of("right").entry(), node),
            "for_statement" => Term::Opaque(vec![
                of("left").bind(Binding::Assign, of("right").entry(), node),
                of("body"),
                of("alternative"),
            ]),
            "lambda" => function(node, source),
            "function_definition" => Term::Opaque(vec![
                of("name").bind(Binding::Assign, Term::UNKNOWN, node),
                function(node, source),
            ]),
            "class_definition" => {
                // A method's name is not a variable to the other methods.
                let member = |it| match child(it, "function_definition").unwrap_or(it) {
                    method if method.kind() == "function_definition" => function(method, source),
                    _ => self.term(it, source),
                };
                Term::Function(
                    field(node, "body")
                        .into_iter()
                        .flat_map(parts)
                        .map(member)
                        .collect(),
                )
            }
            "if_statement" if !written("condition").contains("not ") => Term::Scope(all(node)),
            "block" => Term::Scope(all(node)),
            _ => Term::Opaque(all(node)),
        }
    }
}

fn function(node: Node<'_>, source: &Source) -> Term {
    let name = |it| field(it, "name").or(parts(it).next()).unwrap_or(it);
    let parameters = field(node, "parameters")
        .into_iter()
        .flat_map(parts)
        .map(|it| Python.term(name(it), source));
    let body = field(node, "body").map_or(Term::UNKNOWN, |it| Python.term(it, source));
    Term::Function(vec![
        Term::List(parameters.collect()).bind(Binding::Declare, Term::UNKNOWN, node),
        body,
    ])
}
