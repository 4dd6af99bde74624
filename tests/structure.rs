//! The shape of the daemon's code: imports point only down, and no type is spread over many files.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use self::source::{ItemPath, Source};

/// The modules of `daemon/src`, from the bottom up. Each may import only those before it.
const LAYERS: [&str; 6] = ["base", "sessions", "features", "daemon", "rpc", "lifecycle"];
/// The most files that may hold inherent methods of one type.
const MAX_FILES_FOR_A_TYPE: usize = 3;

#[test]
fn the_daemons_imports_point_only_down() {
    let sources = Source::all_in(&daemon().join("src"));

    assert_none(&upward_imports(&sources));
}

#[test]
fn features_base_and_providers_have_no_circle_of_imports() {
    let sources = Source::all_in(&daemon().join("src"));
    let providers = Source::all_in(&daemon().join("providers/src"));

    let mut found = circles(&sources, &["features"]);
    found.extend(circles(&sources, &["base"]));
    found.extend(circles(&providers, &[]));

    assert_none(&found);
}

#[test]
fn no_type_of_the_daemon_has_methods_in_more_than_three_files() {
    let entries = std::fs::read_dir(daemon()).unwrap();
    let mut folders: Vec<_> = entries
        .map(|entry| entry.unwrap().path().join("src"))
        .collect();
    folders.retain(|folder| folder.is_dir());
    folders.push(daemon().join("src"));

    let mut found = Vec::new();
    for folder in folders {
        for fault in spread_types(&Source::all_in(&folder)) {
            found.push(format!("{}: {fault}", folder.display()));
        }
    }

    assert_none(&found);
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let faults = |text| upward_imports(&sample(&[("base/storage/index.rs", text)]));

    for text in [
        "use crate::daemon::Daemon;",
        "use crate::{base::git, daemon::{Daemon as Whole}};",
        "use super::super::super::daemon::Daemon;",
        "mod inner { use super::super::super::super::daemon::Daemon; }",
        "struct Index(Vec<crate::daemon::Daemon>);",
        "fn open() { let _ = crate::daemon::Daemon; }",
        r#"fn open() { println!("{:?}", Some(crate::daemon::Daemon)); }"#,
    ] {
        let expected = "base/storage/index.rs imports `crate::daemon::Daemon`, \
                        which is not in `base` or a layer below it";
        assert_eq!(faults(text), [expected], "{text}");
    }
    assert_eq!(faults("use crate::*;").len(), 1);
    assert_none(&faults(
        "use super::super::git::Git; pub(crate) struct Index;",
    ));
    assert_none(&faults(
        "/// See [`crate::daemon`].\nconst A: &str = \"crate::rpc\";",
    ));
    assert_none(&upward_imports(&sample(&[(
        "rpc.rs",
        "use crate::base::git;",
    )])));
    assert_eq!(
        upward_imports(&sample(&[("stray.rs", "")])),
        ["stray.rs is in no layer"]
    );
}

#[test]
fn a_circle_is_found_even_through_a_re_export() {
    let mut files = vec![
        ("lib.rs", "pub use self::wire::Wire;"),
        ("http.rs", "use crate::Wire;"),
        ("wire/trial.rs", "use super::super::chat::Chat;"),
        ("wire.rs", "use self::trial::Trial;"),
        ("chat.rs", "use std::fmt;"),
    ];
    assert_none(&circles(&sample(&files), &[]));

    files.push(("chat/reader.rs", "use crate::http::Client;"));

    let expected = "a circle: chat/reader.rs imports `crate::http::Client`, \
                    http.rs imports `crate::Wire`, \
                    wire/trial.rs imports `crate::chat::Chat`";
    assert_eq!(circles(&sample(&files), &[]), [expected]);
}

#[test]
fn a_spread_type_is_told_from_others_of_its_name() {
    let mut files = vec![
        ("a.rs", "struct Turn; impl Turn {} impl Turn {}"),
        ("a/one.rs", "use super::Turn; impl Turn {}"),
        ("b/two.rs", "use crate::a::Turn; impl Turn {}"),
        ("b.rs", "struct Turn; impl Turn {}"),
        ("c.rs", "impl Drop for crate::a::Turn {}"),
    ];
    assert_none(&spread_types(&sample(&files)));

    files.push(("a/three.rs", "impl super::Turn {}"));

    let expected = "`a::Turn` has methods in a.rs, a/one.rs, a/three.rs, b/two.rs";
    assert_eq!(spread_types(&sample(&files)), [expected]);
}

fn daemon() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("daemon")
}

fn sample(files: &[(&str, &str)]) -> Vec<Source> {
    let parse = |(file, text): &(&str, &str)| Source::parse(Path::new(file), text);
    files.iter().map(parse).collect()
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

fn describe_import(source: &Source, path: &ItemPath) -> String {
    let file = source.file.display();
    format!("{file} imports `crate::{}`", path.join("::"))
}

/// Describes each path that leads out of its file's layer and those below it.
fn upward_imports(sources: &[Source]) -> Vec<String> {
    let height = |path: &ItemPath| {
        let top = path.first()?;
        LAYERS.iter().position(|layer| layer == top)
    };
    let mut faults = Vec::new();
    // The crate's root stands above all layers.
    for source in sources.iter().filter(|source| !source.module.is_empty()) {
        let Some(own) = height(&source.module) else {
            faults.push(format!("{} is in no layer", source.file.display()));
            continue;
        };
        for path in &source.paths {
            if height(path).is_none_or(|other| other > own) {
                let import = describe_import(source, path);
                let layer = LAYERS[own];
                faults.push(format!(
                    "{import}, which is not in `{layer}` or a layer below it"
                ));
            }
        }
    }
    faults
}

/// For each module, the others that it imports, each with a description of one such import.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, String>>;

/// Describes the circles of imports among the modules that are directly inside `parent`.
fn circles(sources: &[Source], parent: &[&str]) -> Vec<String> {
    let parents_file = sources
        .iter()
        .find(|source| source.module == parent)
        .unwrap();
    let depth = parent.len();
    let is_inside = |path: &ItemPath| path.get(..depth).is_some_and(|start| start == parent);

    let mut faults = Vec::new();
    let mut graph = Graph::new();
    for source in sources.iter().filter(|source| is_inside(&source.module)) {
        let Some(from) = source.module.get(depth) else {
            continue;
        };
        for path in source.paths.iter().filter(|path| is_inside(path)) {
            let Some(name) = path.get(depth) else {
                let import = describe_import(source, path);
                faults.push(format!("{import} whole, which hides what it uses"));
                continue;
            };
            let re_exported = parents_file.import(name).filter(|origin| is_inside(origin));
            let to = re_exported.map_or(name, |origin| &origin[depth]);
            if to != from {
                let imports = graph.entry(from).or_default();
                imports
                    .entry(to)
                    .or_insert_with(|| describe_import(source, path));
            }
        }
    }
    while let Some(start) = graph.keys().next().copied() {
        if let Some(steps) = route(&graph, start, start, &mut BTreeSet::new()) {
            faults.push(format!("a circle: {}", steps.join(", ")));
        }
        graph.remove(start);
    }
    faults
}

/// Returns a chain of imports that leads from one module to another, if there is one.
fn route<'a>(
    graph: &Graph<'a>,
    from: &str,
    goal: &str,
    visited: &mut BTreeSet<&'a str>,
) -> Option<Vec<String>> {
    for (next, import) in graph.get(from)? {
        if *next == goal {
            return Some(vec![import.clone()]);
        }
        if visited.insert(next)
            && let Some(mut steps) = route(graph, next, goal, visited)
        {
            steps.insert(0, import.clone());
            return Some(steps);
        }
    }
    None
}

/// Describes each type of one crate whose inherent methods are in too many files.
fn spread_types(sources: &[Source]) -> Vec<String> {
    let mut files_by_type = BTreeMap::<_, BTreeSet<_>>::new();
    for source in sources {
        for name in &source.extended_types {
            // Of several types with this name, it is the one nearest to where the import points.
            let place = source.import(name).unwrap_or(&source.module);
            let nearness = |other: &&Source| {
                let pairs = other.module.iter().zip(place);
                let shared = pairs.take_while(|(one, another)| one == another).count();
                (shared, shared == other.module.len())
            };
            let definers = sources.iter().filter(|other| other.types.contains(name));
            let module = &definers.max_by_key(nearness).unwrap_or(source).module;
            let full_name = format!("{}::{name}", module.join("::"));
            let files = files_by_type.entry(full_name).or_default();
            files.insert(source.file.display().to_string());
        }
    }
    files_by_type
        .into_iter()
        .filter(|(_, files)| files.len() > MAX_FILES_FOR_A_TYPE)
        .map(|(name, files)| {
            let files = Vec::from_iter(files).join(", ");
            format!("`{name}` has methods in {files}")
        })
        .collect()
}
