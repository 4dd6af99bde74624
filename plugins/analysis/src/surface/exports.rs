//! The names that a module offers, and what stands behind each.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::members::{Item, Types, file_in};
use super::{Origin, Standing};
use crate::chain::{Link, UNFOLLOWED};
use crate::language_of;
use crate::modules::{Module, Project, Target};
use crate::outline::{Import, Imported, Kind, Visibility};

#[derive(Default)]
pub struct Table<'p> {
    pub names: BTreeMap<&'p str, Binding<'p>>,
    /// What may give it further names, such as a wildcard from outside the project.
    pub unseen: Option<&'p str>,
}

#[derive(Clone)]
pub struct Binding<'p> {
    pub standing: Standing,
    pub declared: Vec<Item<'p>>,
    pub imports: Vec<(&'p Arc<str>, &'p Import)>,
}

#[derive(Default)]
pub struct Meaning<'p> {
    pub items: Vec<Item<'p>>,
    pub modules: Vec<Module>,
    pub is_outside: bool,
}

impl Meaning<'_> {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.modules.is_empty() && !self.is_outside
    }
}

impl<'p> Table<'p> {
    fn bind(&mut self, name: &'p str, binding: Binding<'p>) {
        match self.names.get_mut(name) {
            Some(known) if known.standing > binding.standing => {}
            Some(known) if known.standing == binding.standing => {
                known.declared.extend(binding.declared);
                known.imports.extend(binding.imports);
            }
            _ => _ = self.names.insert(name, binding),
        }
    }

    fn declare(&mut self, item: Item<'p>, standing: Standing) {
        self.bind(
            &item.declaration().name,
            Binding {
                standing,
                declared: vec![item],
                imports: Vec::new(),
            },
        );
    }
}

/// One state of a project.
pub struct Exports<'p> {
    pub types: Types<'p>,
    tables: RefCell<HashMap<Module, Rc<Table<'p>>>>,
}

impl<'p> Exports<'p> {
    pub fn of(project: &'p Project) -> Self {
        Self {
            types: Types::of(project),
            tables: RefCell::default(),
        }
    }

    pub fn table(&self, module: &Module) -> Rc<Table<'p>> {
        if let Some(known) = self.tables.borrow().get(module) {
            return known.clone();
        }
        let Some(_link) = Link::next() else {
            return Table {
                unseen: Some(UNFOLLOWED),
                ..Table::default()
            }
            .into();
        };
        // Wildcards may form a circle.
        self.tables
            .borrow_mut()
            .insert(module.clone(), Rc::default());
        let table = Rc::new(self.read(module).unwrap_or_default());
        self.tables
            .borrow_mut()
            .insert(module.clone(), table.clone());
        table
    }

    fn read(&self, module: &Module) -> Option<Table<'p>> {
        let (project, language) = (self.types.project, language_of(&module.path)?);
        let (path, outline) = file_in(project, &module.path)?;
        let mut table = Table::default();
        for file in language
            .files_of(path, project)
            .iter()
            .filter(|it| *it == path || !language.is_test_file(it))
        {
            let own =
                Item::all_in(file, project).filter(|it| it.parent == module.inner && !it.is_test);
            for item in own.filter(|it| it.kind != Kind::Impl && it.owner.is_none()) {
                table.declare(
                    item,
                    language.standing(&item.name, Origin::Declared(&item), file, item.outline),
                );
            }
        }
        let hoisted = language.hoisted(module, project);
        let hoisted = hoisted
            .iter()
            .filter_map(|it| Item::new(&it.path, it.at, project));
        hoisted.for_each(|it| table.declare(it, Standing::Promised));
        table.unseen = language
            .dialect()
            .catch_all
            .filter(|it| table.names.contains_key(it));

        let imports = outline
            .imports
            .iter()
            .filter(|it| it.parent == module.inner);
        let imports = imports.filter(|it| it.visibility > Visibility::Private);
        let standing =
            |name: &str, import| language.standing(name, Origin::Imported(import), path, outline);
        for (name, import) in imports
            .clone()
            .filter_map(|it| Some((it.alias.as_deref()?, it)))
        {
            let imports = vec![(path, import)];
            table.bind(
                name,
                Binding {
                    standing: standing(name, import),
                    declared: Vec::new(),
                    imports,
                },
            );
        }
        for wildcard in imports.filter(|it| it.what == Imported::Everything) {
            let meaning = self.imported(path, wildcard);
            table.unseen = table
                .unseen
                .or(meaning.is_outside.then_some(&wildcard.module));
            for variant in meaning.items.iter().flat_map(|it| it.children()) {
                table.declare(variant, standing(&variant.name, wildcard));
            }
            for source in &meaning.modules {
                let (theirs, their_outline) =
                    (self.table(source), project.outlines.get(&source.path)?);
                table.unseen = table.unseen.or(theirs.unseen);
                for (name, binding) in theirs
                    .names
                    .iter()
                    .filter(|it| language.is_in_wildcard(it.0, their_outline))
                {
                    let standing = binding.standing.min(standing(name, wildcard));
                    if table
                        .names
                        .get(name)
                        .is_none_or(|it| it.standing < standing)
                    {
                        table.names.insert(
                            name,
                            Binding {
                                standing,
                                ..binding.clone()
                            },
                        );
                    }
                }
            }
        }
        Some(table)
    }

    pub fn meaning(&self, binding: &Binding<'p>) -> Meaning<'p> {
        let mut meaning = Meaning::default();
        for &item in &binding.declared {
            match self.types.project.target(item.symbol()) {
                Target::Module(module) => meaning.modules.push(module),
                _ => meaning.items.push(item),
            }
        }
        for imported in binding
            .imports
            .iter()
            .map(|(path, import)| self.imported(path, import))
        {
            meaning.items.extend(imported.items);
            meaning.modules.extend(imported.modules);
            meaning.is_outside |= imported.is_outside;
        }
        meaning
    }

    fn imported(&self, path: &Arc<str>, import: &Import) -> Meaning<'p> {
        let (project, mut meaning) = (self.types.project, Meaning::default());
        for target in project.imported(import, path) {
            match target {
                Target::Symbol(it) => meaning
                    .items
                    .extend(Item::new(&it.path, it.at, project).filter(can_leave_file)),
                Target::Module(it) => meaning.modules.push(it),
                // A relative path that leads nowhere is a file that is gone.
                Target::Outside => meaning.is_outside |= !import.module.starts_with('.'),
            }
        }
        meaning
    }
}

fn can_leave_file(item: &Item<'_>) -> bool {
    let exports_it = |it: &Import| {
        it.module.is_empty() && matches!(&it.what, Imported::Name(name) if *name == item.name)
    };
    item.visibility == Visibility::Public
        || !item.language.dialect().enforces_visibility
        || item.outline.imports.iter().any(exports_it)
}
