use tree_sitter::Node;

use super::Go;
use crate::Source;
use crate::hotspots::{Binding, Helper, Hotspots, Rule, Sink, Table, Term, When};
use crate::syntax::{child, field, fields, parts};

const NO_LOGGING: &str = "leave it out, or log only whether it is set";

static TABLE: Table = Table {
    sinks: &[
        Sink {
            rule: Rule::Eval,
            when: When::Built,
            names: ".RunString .DoString",
            safer: "keep the script constant, and hand it the value as a variable",
        },
        Sink {
            rule: Rule::Html,
            when: When::Argument(0),
            names: "html/template.HTML html/template.HTMLAttr html/template.JS",
            safer: "give the template a plain string, which it escapes",
        },
        Sink {
            rule: Rule::Sql,
            when: When::Built,
            names: ".Query .QueryRow .Exec .Prepare .QueryContext .QueryRowContext .ExecContext .PrepareContext \
                .Queryx .QueryRowx .MustExec .Select .Get .Raw",
            safer: "pass values as parameters, as in `Query(\"… WHERE id = ?\", id)`",
        },
        Sink {
            rule: Rule::Shell,
            when: When::ThroughShell,
            names: "os/exec.Command os/exec.CommandContext",
            safer: "use `exec.Command(program, argument)` without a shell",
        },
        Sink {
            rule: Rule::PlainHttp,
            when: When::Receiver("http client"),
            names: ".Get .Post .PostForm .Head .NewRequest .NewRequestWithContext",
            safer: "use https://",
        },
        Sink {
            rule: Rule::LoggedCredential,
            when: When::Receiver("fmt log logger slog logrus zap klog glog"),
            names: ".Print .Printf .Println .Fatal .Fatalf .Fatalln .Panic .Panicf .Debug .Debugf .Debugw .Info \
                .Infof .Infow .Warn .Warnf .Warnw .Error .Msgf",
            safer: NO_LOGGING,
        },
        Sink {
            rule: Rule::LoggedCredential,
            when: When::Receiver("log logger logrus klog glog"),
            names: ".Errorf",
            safer: NO_LOGGING,
        },
    ],
    helpers: &[
        (
            Helper::Keeps,
            "string strings.TrimSpace strings.TrimSuffix strings.TrimRight strings.ToLower strings.ToUpper strings.Repeat .String",
        ),
        (
            Helper::Joins,
            "strings.Join strings.Replace strings.ReplaceAll fmt.Sprint path/filepath.Join log/slog.String go.uber.org/zap.String",
        ),
        (Helper::Formats, "fmt.Sprintf"),
        (
            Helper::Harmless,
            "len int int64 strconv.Itoa strconv.Atoi strconv.FormatInt strconv.FormatUint strconv.FormatBool strconv.ParseInt",
        ),
        (Helper::Empty, "make new"),
        (Helper::Appends, ".WriteString"),
        (Helper::LooksUp, "os.Getenv .Get .FormValue"),
        (Helper::Checks, "slices.Contains"),
    ],
    constants: "",
    global_objects: "",
};

impl Hotspots for Go {
    fn sinks(&self) -> &'static Table {
        &TABLE
    }

    fn term(&self, node: Node<'_>, source: &Source) -> Term {
        let text = source.text_of(node);
        let of = |name| field(node, name).map_or(Term::UNKNOWN, |it| self.term(it, source));
        let all = |node| Vec::from_iter(parts(node).map(|it| self.term(it, source)));
        let written = |name| source.field_text(node, name).unwrap_or_default();
        let names = || {
            one_or_list(
                fields(node, "name")
                    .into_iter()
                    .map(|it| self.term(it, source))
                    .collect(),
            )
        };
        match node.kind() {
            "identifier" => Term::Name(text.into()),
            "interpreted_string_literal" | "raw_string_literal" => {
                Term::Text(text.trim_matches(['"', '`']).replace("\\n", " "))
            }
            "int_literal" | "float_literal" | "rune_literal" | "true" | "false" | "nil"
            | "iota" => Term::Text(text.into()),
            "parenthesized_expression" | "literal_element" | "variadic_argument" => {
                Term::Sequence(all(node))
            }
            "unary_expression" if written("operator") == "!" => Term::harmless(all(node)),
            "unary_expression" | "type_conversion_expression" | "type_assertion_expression" => {
                of("operand")
            }
            "slice_expression" => of("operand").entry(),
            "selector_expression" => of("operand").member(written("field")),
            "index_expression" => of("operand").index(of("index")),
            "call_expression" => {
                of("function").call(field(node, "arguments").map(all).unwrap_or_default(), node)
            }
            "binary_expression" if written("operator") == "+" => Term::Joined(all(node)),
            "binary_expression" => Term::harmless(all(node)),
            "composite_literal" => of("body"),
            "literal_value" => Term::List(all(node)),
            "keyed_element" => of("value").named(written("key"), node),
            "expression_list" => one_or_list(all(node)),
            "short_var_declaration" => of("left").bind(Binding::Declare, of("right"), node),
            "assignment_statement" => match (written("operator"), of("right")) {
                ("=", Term::Call(callee, mut arguments, _)) if matches!((&*callee, &arguments[..]), (Term::Name(function), [Term::Name(list), ..]) if function == "append" && list == written("left")) => {
                    of("left").bind(Binding::Append, Term::List(arguments.split_off(1)), node)
                }
                ("=", value) => of("left").bind(Binding::Assign, value, node),
                ("+=", value) => of("left").bind(Binding::Append, value, node),
                (_, value) => value,
            },
            "const_spec"
            | "var_spec"
            | "parameter_declaration"
            | "variadic_parameter_declaration" => {
                let is_number = ["int", "uint", "float", "bool"]
                    .contains(&written("type").trim_end_matches(char::is_numeric));
                let value = match (node.kind(), field(node, "value")) {
                    _ if is_number => Term::harmless(vec![of("value")]),
                    (_, Some(_)) => of("value"),
                    ("const_spec", _) => Term::harmless(Vec::new()),
                    ("var_spec", _) => Term::Unset,
                    _ => Term::UNKNOWN,
                };
                names().bind(Binding::Declare, value, node)
            }
            "range_clause" if child(node, ":=").is_some() => {
                of("left").bind(Binding::Declare, of("right").entry(), node)
            }
            "function_declaration" | "method_declaration" | "func_literal" => Term::Function(vec![
                of("receiver"),
                of("parameters"),
                of("result"),
                of("body"),
            ]),
            "if_statement"
                if written("condition").starts_with('!')
                    && field(node, "initializer").is_none() =>
            {
                Term::Opaque(all(node))
            }
            // The parameters that these name are not variables.
            "function_type" | "type_declaration" => Term::UNKNOWN,
            "block" | "if_statement" | "for_statement" | "expression_case" | "type_case"
            | "default_case" | "communication_case" => Term::Scope(all(node)),
            _ => Term::Opaque(all(node)),
        }
    }
}

fn one_or_list(terms: Vec<Term>) -> Term {
    <[Term; 1]>::try_from(terms).map_or_else(Term::List, |[one]| one)
}
