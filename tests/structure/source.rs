//! Reads what the structure tests need to know from Rust source: paths, types and `impl` blocks.

use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

use crate::support::files_under;

/// The segments of a path, from the root of its crate.
pub type ItemPath = Vec<String>;

/// One file of a crate, without its test modules.
#[derive(Default)]
pub struct Source {
    /// The file's path in the crate's `src`.
    pub file: PathBuf,
    /// The module that the file holds.
    pub module: ItemPath,
    /// Every path that the file names, in an import, a type, an expression or a macro. A path
    /// that starts with a plain name, such as that of another crate, counts as inside `module`.
    pub paths: Vec<ItemPath>,
    /// The names that its `use` items bring in, each with what it stands for.
    pub imports: Vec<(String, ItemPath)>,
    /// The types that it defines.
    pub types: Vec<String>,
    /// The types to which it gives inherent methods.
    pub extended_types: Vec<String>,
}

impl Source {
    /// Reads the shipped files in a crate's `src`.
    pub fn all_in(src: &Path) -> Vec<Self> {
        let mut files = files_under(src);
        files.retain(|file| file.extension().is_some_and(|ending| ending == "rs"));
        files.retain(|file| !file.ends_with("tests.rs"));
        files.sort();
        let read = |file: &PathBuf| {
            let text = std::fs::read_to_string(file).unwrap();
            Self::parse(file.strip_prefix(src).unwrap(), &text)
        };
        files.iter().map(read).collect()
    }

    /// Parses the text of the file that has this path in `src`.
    pub fn parse(file: &Path, text: &str) -> Self {
        let syntax =
            syn::parse_file(text).unwrap_or_else(|cause| panic!("{}: {cause}", file.display()));
        let module: ItemPath = file
            .with_extension("")
            .iter()
            .map(|part| part.to_string_lossy().into_owned())
            .filter(|part| part != "lib" && part != "mod")
            .collect();
        let mut reader = Reader {
            module: module.clone(),
            source: Self {
                file: file.into(),
                module,
                ..Self::default()
            },
        };
        reader.visit_file(&syntax);
        reader.source
    }

    /// Returns what a name stands for, if the file imports it.
    pub fn import(&self, name: &str) -> Option<&ItemPath> {
        let (_, path) = self.imports.iter().find(|(imported, _)| imported == name)?;
        Some(path)
    }
}

struct Reader {
    /// The module that is being read, which may be one inside the file.
    module: ItemPath,
    source: Source,
}

impl Reader {
    fn resolve(&self, written: &[String]) -> ItemPath {
        let mut path = self.module.clone();
        for segment in written {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => {
                    path.pop();
                }
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        path
    }

    fn add_use_tree(&mut self, tree: &syn::UseTree, mut written: Vec<String>) {
        let name = match tree {
            syn::UseTree::Path(step) => {
                written.push(step.ident.to_string());
                return self.add_use_tree(&step.tree, written);
            }
            syn::UseTree::Group(group) => {
                for item in &group.items {
                    self.add_use_tree(item, written.clone());
                }
                return;
            }
            syn::UseTree::Name(item) => {
                written.push(item.ident.to_string());
                item.ident.to_string()
            }
            syn::UseTree::Rename(item) => {
                written.push(item.ident.to_string());
                item.rename.to_string()
            }
            syn::UseTree::Glob(_) => "*".into(),
        };
        let path = self.resolve(&written);
        self.source.paths.push(path.clone());
        self.source.imports.push((name, path));
    }

    /// Adds the paths in a macro's arguments, which `syn` leaves as tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut written = Vec::new();
        let mut colons = 0;
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            let continues_path = colons == 2 && matches!(token, TokenTree::Ident(_));
            if !continues_path {
                self.add_path(&std::mem::take(&mut written));
            }
            colons = 0;
            match token {
                TokenTree::Ident(name) => written.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
        }
        self.add_path(&written);
    }

    /// A single name is left out, since it is local, imported, or part of a visibility.
    fn add_path(&mut self, written: &[String]) {
        if written.len() > 1 {
            self.source.paths.push(self.resolve(written));
        }
    }
}

impl Visit<'_> for Reader {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Use(import) => self.add_use_tree(&import.tree, Vec::new()),
            syn::Item::Struct(defined) => self.source.types.push(defined.ident.to_string()),
            syn::Item::Enum(defined) => self.source.types.push(defined.ident.to_string()),
            syn::Item::Impl(block) if block.trait_.is_none() => {
                if let syn::Type::Path(extended) = &*block.self_ty
                    && let Some(name) = extended.path.segments.last()
                {
                    self.source.extended_types.push(name.ident.to_string());
                }
            }
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            self.module.push(module.ident.to_string());
            visit::visit_item_mod(self, module);
            self.module.pop();
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter();
        let written: Vec<_> = segments.map(|segment| segment.ident.to_string()).collect();
        self.add_path(&written);
        visit::visit_path(self, path);
    }

    /// A visibility such as `pub(in crate::features)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.add_tokens(tokens.clone());
    }
}
