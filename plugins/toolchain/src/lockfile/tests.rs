use super::*;
use crate::manifest::requirements;
use crate::mutation::{MANY, cuts, each_mutant, many, nested};

/// In each, the project needs `a`, which needs `b`.
#[rustfmt::skip]
const SAMPLES: [(&str, &str); 9] = [
    ("package-lock.json", r#"{"lockfileVersion":3,"packages":{"":{"workspaces":["p/*"],"dependencies":{"a":"1"}},
        "node_modules/a":{"version":"1.0","dependencies":{"b":"2"}},"node_modules/a/node_modules/b":{"version":"2.0"}}}"#),
    ("npm-shrinkwrap.json", r#"{"lockfileVersion":1,"dependencies":{"a":{"version":"1.0","requires":{"b":"2"},
        "dependencies":{"b":{"version":"npm:b@2.0"}}}}}"#),
    ("pnpm-lock.yaml", "lockfileVersion: '9.0'\nimporters:\n  .:\n    dependencies:\n      a: {version: 1.0}\n\
        packages:\n  a@1.0: {}\n  b@2.0: {}\nsnapshots:\n  a@1.0:\n    dependencies:\n      b: 2.0\n  b@2.0: {}\n"),
    ("yarn.lock", "# yarn lockfile v1\na@^1, a@1:\n  version \"1.0\"\n  dependencies:\n    b \"2\"\n\n\"b@2\":\n  version \"2.0\"\n"),
    ("yarn.lock", "__metadata:\n  version: 8\n\"a@npm:1\":\n  version: 1.0\n  resolution: \"a@npm:1.0\"\n  dependencies:\n    \
        b: 2\n\"b@npm:2\":\n  version: 2.0\n  resolution: \"b@npm:2.0\"\n"),
    ("uv.lock", "version = 1\n[[package]]\nname = \"a\"\nversion = \"1.0\"\ndependencies = [{ name = \"b\" }]\n\
        [[package]]\nname = \"b\"\nversion = \"2.0\"\n"),
    ("poetry.lock", "[[package]]\nname = \"a\"\nversion = \"1.0\"\n[package.dependencies]\nB = \"2\"\n\
        [[package]]\nname = \"b\"\nversion = \"2.0\"\n[metadata]"),
    ("Cargo.lock", "version = 4\n[[package]]\nname = \"own\"\ndependencies = [\"a\"]\n[[package]]\nname = \"a\"\n\
        version = \"1.0\"\nsource = \"r\"\ndependencies = [\"b 2.0\"]\n[[package]]\nname = \"b\"\nversion = \"2.0\"\nsource = \"r\"\n"),
    ("go.mod", "module own\ngo 1.16\nrequire (\n\ta 1.0\n\tc 3.0 // indirect\n)\nreplace c 3.0 => b 2.0\n"),
];

fn read(file: &str, text: &str) -> Result<Lockfile, String> {
    (FORMATS.iter().find(|it| it.file == file).unwrap().read)(text)
}

#[test]
fn however_a_lockfile_is_damaged_each_route_follows_its_needs() {
    for (file, sample) in SAMPLES {
        assert_eq!(
            requirements(file, sample),
            Ok([("a".into(), "1.0".into())].into()),
            "{file}"
        );
        each_mutant(&[sample], |text| {
            let lockfile = read(file, text).unwrap_or_default();
            for (at, package) in lockfile.dependencies() {
                let route = lockfile.route(at);
                assert!(std::ptr::eq(route[route.len() - 1], package));
                let needs = |pair: &[&Package]| {
                    pair[0]
                        .needs
                        .iter()
                        .any(|it| std::ptr::eq(&lockfile.packages[*it], pair[1]))
                };
                assert!(route.windows(2).all(needs));
            }
        });
    }
}

#[test]
fn a_cut_is_noticed_where_the_format_has_an_end() {
    for (file, sample) in SAMPLES
        .into_iter()
        .filter(|(file, _)| file.ends_with(".json") || *file == "poetry.lock")
    {
        assert_eq!(cuts(sample).find(|it| read(file, it).is_ok()), None);
    }
}

#[test]
fn deep_nesting_is_refused() {
    for (file, text) in [
        (
            "package-lock.json",
            nested(r#"{"lockfileVersion":1,"dependencies":{"a":"#, "{}", "}}"),
        ),
        (
            "package-lock.json",
            SAMPLES[0]
                .1
                .replace("a/node_modules", &nested("a/", "", "")),
        ),
        ("pnpm-lock.yaml", nested("- ", "a", "")),
        (
            "yarn.lock",
            "__metadata:\n".to_owned() + &nested("- ", "a", ""),
        ),
        ("Cargo.lock", "a = ".to_owned() + &nested("[", "", "]")),
        ("Cargo.toml", nested("a.", "a = 1", "")),
    ] {
        assert!(requirements(file, &text).is_err(), "{file}");
    }
    assert!(
        read(
            SAMPLES[0].0,
            &SAMPLES[0].1.replace("p/*", &nested("{", "", "}"))
        )
        .is_ok()
    );
}

#[test]
fn very_many_packages_are_linked() {
    let chain = read(
        "yarn.lock",
        &many(|at| format!("p@{at}:\n  version 1\n  dependencies:\n    p {}\n", at + 1)),
    );
    assert_eq!(chain.unwrap().route(MANY - 1).len(), MANY);
    let replaced = read(
        "go.mod",
        &many(|at| format!("require p{at} 1\nreplace p{at} => ./p\n")),
    );
    assert!(
        replaced
            .unwrap()
            .packages
            .iter()
            .all(|it| it.origin != Origin::Fetched)
    );
}
