use tree_sitter::Node;

use super::Go;
use crate::Source;
use crate::flags::{Certainty, Channel, Flags, Key, Read, Syntax};
use crate::syntax::{field, line, parts};

/// Systems, processors and the toolchain's own tags. `ignore` and `tools` keep a file out of every
/// build.
const BUILT_IN_TAGS: &str = "aix android darwin dragonfly freebsd hurd illumos ios js linux nacl netbsd openbsd plan9 \
    solaris wasip1 windows zos unix 386 amd64 amd64p32 arm arm64 arm64be armbe loong64 mips mips64 mips64le mips64p32 \
    mips64p32le mipsle ppc ppc64 ppc64le riscv riscv64 s390 s390x sparc sparc64 wasm cgo gc gccgo race msan asan \
    boringcrypto ignore tools";

impl Flags for Go {
    fn flag_syntax<'t>(&self, node: Node<'t>, source: &Source) -> Option<Syntax<'t>> {
        let part = |name| field(node, name);
        Some(match node.kind() {
            "call_expression" if source.field_text(node, "function") == Some("string") => {
                Syntax::Wrapper(parts(part("arguments")?).next()?)
            }
            "call_expression" => Syntax::Call {
                callee: part("function")?,
                arguments: parts(part("arguments")?).collect(),
            },
            "selector_expression" => Syntax::Member {
                object: part("operand")?,
                name: part("field")?,
            },
            "index_expression" => Syntax::Index {
                object: part("operand")?,
                key: part("index")?,
            },
            "const_spec" | "var_spec" => Syntax::Binding {
                name: part("name")?,
                value: part("value")?,
            },
            "short_var_declaration" => Syntax::Binding {
                name: part("left")?,
                value: part("right")?,
            },
            "literal_value" => Syntax::Table,
            "keyed_element" => Syntax::Entry {
                key: part("key")?,
                value: part("value")?,
            },
            "assignment_statement" => Syntax::Assignment {
                target: part("left")?,
            },
            "composite_literal" => Syntax::Wrapper(part("body")?),
            "expression_list" | "literal_element" | "parenthesized_expression"
                if node.named_child_count() == 1 =>
            {
                Syntax::Wrapper(parts(node).next()?)
            }
            _ => return None,
        })
    }

    fn build_flags(&self, node: Node<'_>, above: &[Node<'_>], source: &Source) -> Vec<Read> {
        let text = source.text_of(node);
        let constraint = text.strip_prefix("//go:build ").or_else(|| {
            text.strip_prefix("// +build ")
                .filter(|_| !source.text[..node.start_byte()].contains("//go:build "))
        });
        let is_in_header = || {
            above.len() == 1
                && parts(above[0])
                    .next()
                    .is_none_or(|package| node.end_byte() <= package.start_byte())
        };
        let Some(constraint) = constraint.filter(|_| is_in_header()) else {
            return Vec::new();
        };
        // Versions, experiments and processor levels have a dot.
        let is_own = |tag: &&str| {
            !tag.is_empty() && !tag.contains('.') && !BUILT_IN_TAGS.split(' ').any(|it| it == *tag)
        };
        let tags = constraint
            .split(|it: char| !it.is_alphanumeric() && !"_.".contains(it))
            .filter(is_own);
        tags.map(|tag| Read {
            key: Key::Literal(tag.into()),
            line: line(node),
            channel: Channel::Build("Go build tag"),
            certainty: Certainty::Certain,
        })
        .collect()
    }
}
