use tree_sitter::Node;

use super::JavaScript;
use crate::Source;
use crate::hotspots::{Binding, Helper, Hotspots, Rule, Sink, Table, Term, When};
use crate::syntax::{child, field, parts};

const NO_EVAL: &str = "use `JSON.parse` for data, or look a function up in a table";
const NO_HTML: &str = "set it as text, or pass it through `DOMPurify.sanitize`";
const NO_SHELL: &str = "use `execFile(program, [arguments])` without a shell";
const NO_LOGGING: &str = "leave it out, or log only whether it is set";

static TABLE: Table = Table {
    sinks: &[
        Sink {
            rule: Rule::Eval,
            when: When::Argument(0),
            names: "eval vm.runInThisContext vm.runInNewContext vm.runInContext vm.Script vm.compileFunction",
            safer: NO_EVAL,
        },
        Sink {
            rule: Rule::Eval,
            when: When::AnyArgument,
            names: "Function",
            safer: NO_EVAL,
        },
        Sink {
            rule: Rule::Eval,
            when: When::Built,
            names: "setTimeout setInterval",
            safer: "pass a function",
        },
        Sink {
            rule: Rule::Html,
            when: When::Argument(0),
            names: "=innerHTML =outerHTML =srcdoc :__html document.write document.writeln \
                .createContextualFragment .setHTMLUnsafe .bypassSecurityTrustHtml",
            safer: NO_HTML,
        },
        Sink {
            rule: Rule::Html,
            when: When::Argument(1),
            names: ".insertAdjacentHTML",
            safer: NO_HTML,
        },
        Sink {
            rule: Rule::Html,
            when: When::Built,
            names: ".html .send",
            safer: "escape the value, or use a template",
        },
        Sink {
            rule: Rule::Sql,
            when: When::Built,
            names: ".query .execute .exec .run .all .get .each .prepare .raw .unsafe .any .one .many .none \
                .$queryRawUnsafe .$executeRawUnsafe query",
            safer: "pass values as parameters, as in `query(\"… WHERE id = ?\", [id])`",
        },
        Sink {
            rule: Rule::Shell,
            when: When::Argument(0),
            names: "child_process.exec child_process.execSync shelljs.exec",
            safer: NO_SHELL,
        },
        Sink {
            rule: Rule::Shell,
            when: When::ThroughShell,
            names: "child_process.spawn child_process.spawnSync child_process.execFile child_process.execFileSync \
                execa execa.execa execa.execaSync",
            safer: NO_SHELL,
        },
        Sink {
            rule: Rule::PlainHttp,
            when: When::Argument(0),
            names: "fetch node-fetch axios got ky WebSocket EventSource navigator.sendBeacon $.ajax $.get $.post",
            safer: "use https:// or wss://",
        },
        Sink {
            rule: Rule::PlainHttp,
            when: When::Receiver("http axios got ky superagent client api xhr"),
            names: ".get .post .put .patch .delete .head .request .open",
            safer: "use https://",
        },
        Sink {
            rule: Rule::LoggedCredential,
            when: When::Receiver("console log logger winston pino stdout stderr"),
            names: ".log .trace .debug .info .warn .error .fatal .verbose .dir .table .write",
            safer: NO_LOGGING,
        },
    ],
    helpers: &[
        (
            Helper::Keeps,
            "String util.promisify Object.freeze Object.keys Object.values Object.entries Set Map URL .trim \
            .trimStart .trimEnd .toString .toLowerCase .toUpperCase .repeat .filter .split",
        ),
        (
            Helper::Joins,
            ".join .concat .replace .replaceAll path.join path.resolve",
        ),
        (Helper::Formats, "util.format"),
        (
            Helper::Harmless,
            "Number parseInt parseFloat Boolean Date.now Math.floor Math.round Math.ceil Math.min Math.max \
            Math.abs Math.random encodeURIComponent .toFixed .toISOString .indexOf .fill",
        ),
        (Helper::Appends, ".push .unshift"),
        (Helper::Maps, ".map"),
        (Helper::LooksUp, ".get"),
        (Helper::Checks, ".includes .has"),
    ],
    constants: "__dirname __filename process.execPath process.pid .length",
    global_objects: "window globalThis global self",
};

impl Hotspots for JavaScript {
    fn sinks(&self) -> &'static Table {
        &TABLE
    }

    fn term(&self, node: Node<'_>, source: &Source) -> Term {
        let text = source.text_of(node);
        let of = |name| field(node, name).map_or(Term::UNKNOWN, |it| self.term(it, source));
        let all = |node| Vec::from_iter(parts(node).map(|it| self.term(it, source)));
        let target = |name| field(node, name).map_or(Term::UNKNOWN, |it| pattern(it, source));
        let written = |name| source.field_text(node, name).unwrap_or_default();
        match node.kind() {
            "identifier" | "this" => Term::Name(text.into()),
            "shorthand_property_identifier" => Term::Name(text.into()).named(text, node),
            "string" => Term::Text(
                text.get(1..text.len().saturating_sub(1))
                    .unwrap_or_default()
                    .into(),
            ),
            "escape_sequence" => Term::Text(" ".into()),
            "string_fragment" | "number" | "true" | "false" | "null" | "undefined" | "regex" => {
                Term::Text(text.into())
            }
            "template_string" => Term::Joined(all(node)),
            "template_substitution"
            | "parenthesized_expression"
            | "sequence_expression"
            | "await_expression"
            | "spread_element"
            | "non_null_expression"
            | "type_assertion" => Term::Sequence(all(node)),
            "as_expression" | "satisfies_expression" => parts(node)
                .next()
                .map_or(Term::UNKNOWN, |it| self.term(it, source)),
            "member_expression" => of("object").member(written("property")),
            "subscript_expression" => of("object").index(of("index")),
            "call_expression" | "new_expression" => {
                let callee = if node.kind() == "new_expression" {
                    "constructor"
                } else {
                    "function"
                };
                let (kind, arguments) = field(node, "arguments")
                    .map(|it| (it.kind(), all(it)))
                    .unwrap_or_default();
                match (written(callee), &arguments[..]) {
                    ("require" | "import", [Term::Text(module)]) => Term::Module(module.clone()),
                    // A tag gets the values apart from the text.
                    _ if kind == "template_string" => {
                        of(callee).call(vec![Term::harmless(arguments)], node)
                    }
                    _ => of(callee).call(arguments, node),
                }
            }
            "binary_expression" => match written("operator") {
                "+" => Term::Joined(all(node)),
                "||" | "??" => Term::Either(all(node)),
                "&&" => Term::Sequence(all(node)),
                _ => Term::harmless(all(node)),
            },
            "unary_expression" | "update_expression" => Term::harmless(all(node)),
            "ternary_expression" => Term::Sequence(vec![
                of("condition"),
                Term::Either(vec![of("consequence"), of("alternative")]),
            ]),
            "array" | "object" => Term::List(all(node)),
            "pair" => of("value").named(written("key"), node),
            "lexical_declaration" | "variable_declaration" => {
                // A `var` outlives its block.
                let how = if child(node, "var").is_some() {
                    Binding::Assign
                } else {
                    Binding::Declare
                };
                let declare = |it| {
                    let value =
                        field(it, "value").map_or(Term::Unset, |value| self.term(value, source));
                    Some(pattern(field(it, "name")?, source).bind(how, value, it))
                };
                Term::Opaque(parts(node).filter_map(declare).collect())
            }
            "enum_declaration" => {
                target("name").bind(Binding::Declare, Term::harmless(Vec::new()), node)
            }
            "assignment_expression" => target("left").bind(Binding::Assign, of("right"), node),
            "augmented_assignment_expression" if written("operator") == "+=" => {
                target("left").bind(Binding::Append, of("right"), node)
            }
            "for_in_statement" => Term::Scope(vec![
                target("left").bind(Binding::Declare, of("right").entry(), node),
                of("body"),
            ]),
            "catch_clause" => Term::Scope(vec![
                target("parameter").bind(Binding::Declare, Term::UNKNOWN, node),
                of("body"),
            ]),
            "arrow_function"
            | "function_expression"
            | "function_declaration"
            | "generator_function"
            | "generator_function_declaration"
            | "method_definition" => {
                let parameters = Term::List(vec![target("parameters"), target("parameter")]);
                let function = Term::Function(vec![
                    parameters.bind(Binding::Declare, Term::UNKNOWN, node),
                    of("body"),
                ]);
                match node.kind().ends_with("declaration") {
                    true => Term::Opaque(vec![
                        target("name").bind(Binding::Declare, Term::UNKNOWN, node),
                        function,
                    ]),
                    false => function,
                }
            }
            "if_statement" => {
                let steps = vec![
                    of("condition"),
                    Term::Scope(vec![of("consequence")]),
                    Term::Scope(vec![of("alternative")]),
                ];
                if written("condition").contains('!') {
                    Term::Opaque(steps)
                } else {
                    Term::Scope(steps)
                }
            }
            "return_statement" => Term::Sequence(all(node)),
            "statement_block" | "for_statement" | "switch_case" | "switch_default" => {
                Term::Scope(all(node))
            }
            _ => Term::Opaque(all(node)),
        }
    }
}

fn pattern(node: Node<'_>, source: &Source) -> Term {
    let text = source.text_of(node);
    let of = |name| field(node, name).map_or(Term::UNKNOWN, |it| pattern(it, source));
    match node.kind() {
        "shorthand_property_identifier_pattern" => Term::Name(text.into()).named(text, node),
        "pair_pattern" => {
            of("value").named(source.field_text(node, "key").unwrap_or_default(), node)
        }
        "assignment_pattern" | "object_assignment_pattern" => of("left"),
        "required_parameter" | "optional_parameter" => of("pattern"),
        "formal_parameters" | "object_pattern" | "array_pattern" | "rest_pattern" => {
            Term::List(parts(node).map(|it| pattern(it, source)).collect())
        }
        _ => JavaScript.term(node, source),
    }
}
