use super::Python;
use crate::modules::{Lookup, Module, Modules, Project, Target, folder_of, folders_around, joined};
use crate::outline::{Outline, Visibility};

const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];

impl Modules for Python {
    fn is_manifest(&self, name: &str) -> bool {
        MANIFESTS.contains(&name) || name == "py.typed"
    }

    fn resolve(&self, path: &str, from: &Module, lookup: &mut Lookup<'_>) -> Vec<Target> {
        let (project, names) = (lookup.project, path.trim_start_matches('.'));
        // Dots alone name a package, and never a file beside it.
        let slash = if names.is_empty() { "/" } else { "" };
        let found =
            |root: &str| module_at(&(joined(root, &names.replace('.', "/"))? + slash), project);
        let module = match path.len() - names.len() {
            0 => {
                // A folder inside a package is not searched, or `import types` would find its own
                // `types.py`.
                let outside = folders_around(&from.path)
                    .filter(|it| module_at(&format!("{it}/"), project).is_none());
                let others = MANIFESTS
                    .iter()
                    .flat_map(|name| project.manifests_named(name))
                    .map(|(folder, _)| folder);
                outside
                    .chain(others)
                    .find_map(|root| found(root).or_else(|| found(&format!("{root}/src"))))
            }
            dots => folders_around(&from.path).nth(dots - 1).and_then(found),
        };
        Vec::from_iter(module.map(Target::Module))
    }

    fn submodule(&self, of: &Module, name: &str, project: &Project) -> Option<Module> {
        let is_package = of.path.rsplit('/').next()?.starts_with("__init__.");
        module_at(
            &joined(folder_of(&of.path), name).filter(|_| is_package)?,
            project,
        )
    }

    fn nested(&self, path: &str, name: &str) -> Option<String> {
        Some(format!(
            "{path}{}{name}",
            if path.ends_with('.') { "" } else { "." }
        ))
    }

    fn least_shown(&self, _: &Module, _: Option<&Module>, _: &mut Lookup<'_>) -> Visibility {
        Visibility::Private
    }

    fn is_in_wildcard(&self, name: &str, of: &Outline) -> bool {
        of.listed_exports
            .as_ref()
            .map_or(!name.starts_with('_'), |listed| {
                listed.iter().any(|it| it == name)
            })
    }
}

fn module_at(path: &str, project: &Project) -> Option<Module> {
    let in_folder = ["__init__.py", "__init__.pyi"].map(|name| joined(path, name));
    in_folder
        .into_iter()
        .flatten()
        .chain([format!("{path}.py"), format!("{path}.pyi")])
        .find_map(|it| project.module(&it))
}
