mod walk;

use tree_sitter::Node;

use super::Go;
use crate::languages::is_under;
use crate::modules::{Module, Project, folder_of};
use crate::outline::{Kind, Outline, Visibility};
use crate::uses::{Reader, Uses};

const RESERVED: &str = "_ break case chan const continue default defer else fallthrough for func go goto if import \
    init interface map package range return select struct switch type var";

impl Uses for Go {
    fn read_names(&self, root: Node<'_>, reader: &mut Reader<'_>) {
        walk::walk(reader, root);
    }

    fn reserved_words(&self) -> &'static str {
        RESERVED
    }

    fn hides(&self, name: &str, declared_in: &str, from: &str, project: &Project) -> bool {
        let package = |path| project.outlines.get(path).map(|it| &it.package);
        let is_apart =
            folder_of(declared_in) != folder_of(from) || package(declared_in) != package(from);
        is_apart && !name.starts_with(char::is_uppercase)
    }

    fn surface(&self, project: &Project) -> Vec<Module> {
        let importable = project.outlines.iter().filter(|(path, outline)| {
            path.ends_with(".go")
                && !path.ends_with("_test.go")
                && !is_under(path, &["internal"])
                && outline.package.as_deref() != Some("main")
        });
        let mut all = Vec::from_iter(importable.map(|(path, _)| Module::file(path)));
        all.dedup_by(|a, b| folder_of(&a.path) == folder_of(&b.path));
        all
    }

    fn is_used_unnamed(&self, at: usize, outline: &Outline, _: &str, _: &Project) -> bool {
        let it = &outline.declarations[at];
        // An exported method may satisfy an interface of any package.
        matches!(&*it.name, "main" | "init" | "_")
            || it.kind == Kind::Method && it.visibility == Visibility::Public
    }

    fn may_be_named_in(&self, path: &str) -> bool {
        path.ends_with(".s")
    }
}
