mod macros;
mod paths;
mod walk;

use tree_sitter::Node;

use super::Rust;
use super::modules::libraries;
use crate::languages::file_name;
use crate::modules::{Module, Project, folder_of};
use crate::outline::{Declaration, Kind, Outline, Visibility};
use crate::uses::{Reader, Space, Uses};

const RESERVED: &str = "_ Self abstract as async await become box break const continue crate do dyn else enum extern \
    false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield";
/// Any other attribute may export or register what it is put on.
const INERT: &str = "allow async cfg cfg_attr cold const deny deprecated derive doc expect inline must_use \
    non_exhaustive repr rustfmt::skip serde track_caller unsafe warn";

impl Uses for Rust {
    fn read_names(&self, root: Node<'_>, reader: &mut Reader<'_>) {
        walk::walk(reader, root);
    }

    fn reserved_words(&self) -> &'static str {
        RESERVED
    }

    fn space_of(&self, kind: Kind) -> Space {
        match kind {
            Kind::Function | Kind::Method | Kind::Value => Space::VALUE,
            Kind::Class | Kind::Variant => Space::VALUE | Space::TYPE,
            Kind::Interface | Kind::Enum | Kind::Type | Kind::Module | Kind::Impl => Space::TYPE,
            Kind::Field => Space::FIELD,
            Kind::Macro => Space::MACRO,
        }
    }

    fn surface(&self, project: &Project) -> Vec<Module> {
        let named = project.layout(libraries, |all| {
            Vec::from_iter(all.values().filter_map(|it| project.module(it)))
        });
        project
            .under("")
            .filter(|it| file_name(it) == "lib.rs")
            .map(Module::file)
            .chain(named)
            .collect()
    }

    fn is_used_unnamed(&self, at: usize, outline: &Outline, path: &str, project: &Project) -> bool {
        let it = &outline.declarations[at];
        let is_inert = |written: &String| {
            !written.starts_with("unsafe(")
                && INERT
                    .split(' ')
                    .any(|it| written.split(['(', ' ']).next() == Some(it))
        };
        let is_allowed = |it: &Declaration| {
            it.modifiers
                .iter()
                .any(|it| it.contains("dead_code") || it.contains("(unused"))
        };
        let holder = outline
            .lineage(at)
            .nth(1)
            .filter(|it| it.kind == Kind::Impl);
        let is_in_library = || {
            let is_around =
                |root: &String| project.module(root).is_some() && path.starts_with(folder_of(root));
            project.layout(libraries, |all| all.values().any(is_around))
        };
        it.name == "main"
            || it.name.starts_with('_')
            || !it.modifiers.iter().all(is_inert)
            || outline.lineage(at).any(is_allowed)
            || holder.is_some_and(|holder| {
                !holder.bases.is_empty()
                    || !holder.modifiers.iter().all(is_inert)
                    || it.visibility == Visibility::Public && is_in_library()
            })
    }
}
