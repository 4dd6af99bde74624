use super::*;

const PLUGIN: &str = "feature-flag-tracker";
const TOOL: &str = "scan_feature_flags";
const MANIFEST: &str = "[package]\nname = \"a\"\n\n[dependencies]\nserde = { version = \"1\", optional = true }\n\n\
    [features]\ndefault = [\"std\"]\nstd = []\nstale = []\nfull = [\"std\"]\nnative = []\n";

fn scan(files: &[(&str, &str)]) -> String {
    project(PLUGIN, json!(true), files)
        .tool(TOOL, json!({}))
        .ok()
}

#[test]
fn each_form_is_read_in_every_language() {
    let answer = scan(&[
        (
            "a.tsx",
            "import { useFlag } from '@unleash/proxy-client-react';\nisFeatureEnabled('ts-call');\nuseFeatureFlag(`ts-hook`);\n\
             if (this.featureFlags.tsMember || featureFlags['ts-index']) {}\nldClient.variation('ts-ld', user, false);\n\
             useFlag('ts-unleash');\nclient.getBooleanValue('ts-open', false);\nconst { tsTaken } = useFlags();\nif (flags.tsPlain) {}\n",
        ),
        (
            "a.py",
            "from UnleashClient import UnleashClient\nis_feature_enabled('py-call')\nclient.is_enabled('py-unleash')\n\
             ldclient.get().variation('py-ld', context, False)\nclient.get_boolean_value(default_value=False, flag_key='py-open')\n\
             feature_flags.get('py-get')\n",
        ),
        (
            "a.rs",
            "fn f() {\n features::is_feature_enabled(\"rs-call\");\n client.bool_variation(&context, \"rs-ld\", false);\n\
             unleash.is_enabled_str(\"rs-unleash\", None, false);\n}\n",
        ),
        (
            "a.go",
            "//go:build linux && (go_tag || !go1.21)\n\npackage a\nimport \"github.com/open-feature/go-sdk/openfeature\"\nfunc f() {\n\
             IsFeatureEnabled(\"go-call\")\n ld.BoolVariationCtx(ctx, \"go-ld\", user, false)\n unleash.IsEnabled(\"go-unleash\")\n\
             client.BooleanValue(ctx, \"go-open\", false, who)\n}\n",
        ),
    ]);
    let services = [
        ("ld", "LaunchDarkly"),
        ("unleash", "Unleash"),
        ("open", "OpenFeature"),
    ];
    for (language, known) in [("ts", 3), ("py", 3), ("rs", 2), ("go", 3)] {
        assert_has(
            &answer,
            &format!("`{language}-call` is read at a.{language}"),
        );
        services[..known].iter().for_each(|(key, name)| {
            assert_has(&answer, &format!("`{language}-{key}` ({name}) is read"))
        });
    }
    for name in [
        "`ts-hook`",
        "`tsMember`",
        "`ts-index`",
        "`tsTaken`",
        "`py-get`",
        "`go_tag` (Go build tag)",
        "`tsPlain` may be",
    ] {
        assert_has(&answer, name);
    }
    assert_has(&answer, "22 findings in 4 files.");
}

#[test]
fn comments_strings_and_other_flags_are_not_reads() {
    let files = [
        (
            "a.ts",
            "// isFeatureEnabled('a')\nconst n = flags.length + featureFlags.length;\nflags.push('useFeatureFlag(\"b\")');\nbutton.isEnabled('c');\nflags.d = 1;\n",
        ),
        (
            "a.py",
            "# is_feature_enabled('a')\nsys.flags.optimize\nflags.value\nstats.variation(x)\nflags.append('b')\n",
        ),
        (
            "a.rs",
            "// #[cfg(feature = \"a\")]\n#[cfg(target_feature = \"sse2\")]\n#[cfg_attr(unix, unstable(feature = \"b\"))]\nfn f() { if self.flags.unicode {} }\n",
        ),
        (
            "a.go",
            "//go:build !windows\n\npackage a\n//go:build late\n// IsFeatureEnabled(\"a\")\nfunc f() { flags.Lookup(\"b\"); g(flags.SortFlags) }\n",
        ),
        ("flags.json", "{ \"de\": \"de.svg\" }"),
    ];
    let world = project(
        PLUGIN,
        json!(true),
        &[("Cargo.toml", "[package]\nname = \"a\"\n")],
    );
    files
        .iter()
        .for_each(|(path, text)| assert_eq!(note_after(&world, path, text), ""));
    assert_has(
        world.tool(TOOL, json!({})).ok(),
        "Nothing found in 6 files.",
    );
}

#[test]
fn constant_keys_are_resolved_across_files() {
    let answer = scan(&[
        (
            "keys.ts",
            "export const CART = 'ts-const';\nexport enum Flag { Pay = 'ts-enum' }\nexport const K = { a: 'ts-object' } as const;\nexport const name = 'wrong';\n",
        ),
        (
            "a.ts",
            "import { CART as C, Flag, K } from './keys';\nisFeatureEnabled(C); isFeatureEnabled(Flag.Pay); isFeatureEnabled(K.a);\nfunction f(name) { return isFeatureEnabled(name) }\nfunction isFeatureEnabled(key) { return ldClient.variation(key, false) }\n",
        ),
        ("keys.py", "class Flag(Enum):\n    CART = 'py-enum'\n"),
        (
            "a.py",
            "from keys import Flag\nis_feature_enabled(Flag.CART.value)\ndef f():\n    key = 'py-local'\n    return is_feature_enabled(key)\n",
        ),
        ("src/keys.rs", "pub const CART: &str = \"rs-const\";\n"),
        (
            "src/a.rs",
            "fn f() { is_feature_enabled(crate::keys::CART); }\n",
        ),
        ("p/keys.go", "package p\nconst cart = \"go-const\"\n"),
        ("p/a.go", "package p\nfunc f() { IsFeatureEnabled(cart) }\n"),
    ]);
    for key in [
        "ts-const",
        "ts-enum",
        "ts-object",
        "py-enum",
        "py-local",
        "rs-const",
        "go-const",
    ] {
        assert_has(&answer, &format!("`{key}` is read"));
    }
    assert_has(
        &answer,
        "a.ts:3: the key `name` could not be resolved [computed-flag]",
    );
    assert_has(&answer, "8 findings");
}

#[test]
fn cargo_features_are_compared_with_the_nearest_manifest() {
    let code = "#[cfg(all(feature = \"std\", not(feature = \"serde\")))]\nfn f() {}\n";
    let build = "fn main() { env::var(\"CARGO_FEATURE_NATIVE\"); }\n";
    let other = "# Automatically generated by Cargo\n[package]\nname = \"b\"\n[features]\nbeta = [\"x/y\"]\n";
    let files = [
        ("Cargo.toml", MANIFEST),
        ("src/lib.rs", code),
        ("build.rs", build),
        ("b/Cargo.toml", other),
    ];
    let world = project(PLUGIN, json!(true), &files);
    let beta =
        format!("{code}#[cfg(feature = \"beta\")]\nfn g() {{ cfg!(feature = \"gamma\"); }}\n");

    let note = note_after(&world, "src/lib.rs", &beta);

    assert_has(
        &note,
        "src/lib.rs:3: `beta` (Cargo feature) is not declared in Cargo.toml",
    );
    assert_has(&note, "src/lib.rs:4: `gamma`");
    assert_lacks(&note, "stale");
    assert_eq!(note_after(&world, "src/lib.rs", &format!("\n{beta}")), "");
    assert_eq!(
        note_after(
            &world,
            "b/src/lib.rs",
            "#[cfg(feature = \"beta\")]\nfn g() {}\n"
        ),
        ""
    );
    world.write("c/Cargo.toml", b"\0\x01\xff\0\0\x02");
    assert_eq!(
        note_after(
            &world,
            "c/src/lib.rs",
            "#[cfg(feature = \"own\")]\nfn g() {}\n"
        ),
        ""
    );
    let answer = world.tool(TOOL, json!({})).ok();
    assert_has(&answer, "is declared at b/Cargo.toml:5");
    assert_eq!(
        about(&answer, "Cargo.toml"),
        ["Cargo.toml:10: `stale` is declared and never read; remove it, or use it [unused-flag]"]
    );
    assert_has(
        &answer,
        "`std` (Cargo feature) is declared at Cargo.toml:9 and read at src/lib.rs:2",
    );
    assert_has(
        note_after(
            &world,
            "Cargo.toml",
            &MANIFEST.replace("std = []", "fresh = []"),
        ),
        "`std` (Cargo feature) is not declared",
    );
    assert_has(
        note_after(&world, "Cargo.toml", "[package"),
        "Cargo.toml: not valid TOML",
    );
    assert_lacks(world.tool(TOOL, json!({})).ok(), "[undeclared-flag]");
}

#[test]
fn a_build_script_or_a_lint_setting_can_declare_a_feature() {
    let lints = "[lints.rust.unexpected_cfgs]\ncheck-cfg = ['cfg(feature, values(\"a\"))']\n";
    let build = r#"fn main() { println!("cargo:rustc-check-cfg=cfg(feature, values(\"b\"))"); var(format!("CARGO_FEATURE_{x}")); }"#;
    let code =
        "#[cfg(any(feature = \"a\", feature = \"b\", feature = \"cargo-clippy\"))]\nfn f() {}\n";
    let answer = scan(&[
        ("Cargo.toml", &format!("{MANIFEST}{lints}")),
        ("build.rs", build),
        ("src/lib.rs", code),
    ]);
    assert_lacks(&answer, "[undeclared-flag]");
    assert_has(
        &answer,
        "`b` (Cargo feature) is declared at build.rs:1 and read at src/lib.rs:1",
    );
    assert_has(
        &answer,
        "`stale` is declared and never read, unless by 1 key that could not be resolved",
    );
}

#[test]
fn reads_are_compared_with_each_kind_of_list() {
    let lists = [
        ("flags.json", "{\n\"new-cart\": true,\n\"old\": false }"),
        (
            "demo.flagd.json",
            "{ \"$schema\": \"x\", \"flags\": {\n\"new-cart\": { \"state\": \"ENABLED\" },\n\"old\": {} } }",
        ),
        (
            "feature-flags.yaml",
            "features:\n  - name: new-cart\n  - name: old\n",
        ),
        (
            "list.ts",
            "export const featureFlags = {\n'new-cart': true,\nold: false };\n",
        ),
        (
            "list.py",
            "FEATURE_FLAGS = {\n'new-cart': True,\n'old': False }\n",
        ),
        (
            "list.go",
            "package a; var featureFlags = map[string]bool{\n\"new-cart\": true,\n\"old\": false }\n",
        ),
    ];
    for (path, list) in lists {
        let answer = scan(&[
            (path, list),
            ("a.ts", "featureFlags.newCart;\nisFeatureEnabled('typo');\n"),
            ("a.test.ts", "isFeatureEnabled('made-up');\n"),
        ]);
        let lines: Vec<_> = answer.lines().collect();
        assert_has(lines[0], "a.ts:2: `typo` is not declared in any");
        assert_has(
            lines[1],
            &format!("{path}:3: `old` is declared and never read"),
        );
        assert_has(
            lines[2],
            &format!("`new-cart` is declared at {path}:2 and read at a.ts:1"),
        );
        assert_has(lines[3], "3 findings");
    }
    let beside_service = scan(&[
        lists[3],
        ("a.ts", "ldClient.variation('remote', user, false);\n"),
    ]);
    assert_has(
        beside_service,
        "`remote` (LaunchDarkly) is read at a.ts:1; there is no full list",
    );
}

#[test]
fn an_edit_that_adds_an_undeclared_read_or_removes_the_last_one_is_mentioned() {
    let world = project(PLUGIN, json!(true), &[("flags.json", "{ \"cart\": true }")]);
    let reads = [
        ("a.ts", "isFeatureEnabled('@');\n"),
        ("a.py", "is_feature_enabled('@')\n"),
        ("a.rs", "fn f() { is_feature_enabled(\"@\"); }\n"),
        ("a.go", "package a; func f() { IsFeatureEnabled(\"@\") }\n"),
    ];
    for (path, read) in reads {
        assert_eq!(note_after(&world, path, &read.replace('@', "cart")), "");
        let note = note_after(&world, path, &read.replace('@', "card"));
        assert_has(&note, &format!("{path}:1: `card` is not declared"));
        assert_has(&note, "flags.json:1: `cart` is declared and never read");
        assert_eq!(about(&note, "a.ts").len(), usize::from(path == "a.ts"));
    }
    assert_eq!(
        note_after(&world, "flags.json", "{ \"cart\": true, \"next\": false }"),
        ""
    );
}

#[test]
fn patterns_add_forms_and_max_findings_cuts_the_list() {
    let files = [(
        "a.js",
        "gates.check('one').then(go);\nif (toggles.two) {}\nvariant(1, 'three');\n// gates.check('no')\nisFeatureEnabled('four');\n",
    )];
    let patterns = json!([r"gates\.check", r"toggles\.\w+", r"variant\(\d+, '(\w+)'"]);
    let answer = project(PLUGIN, json!({ "patterns": patterns }), &files)
        .tool(TOOL, json!({}))
        .ok();
    ["`one`", "`two`", "`three`", "`four`", "4 findings"]
        .iter()
        .for_each(|it| assert_has(&answer, it));
    let cut = project(
        PLUGIN,
        json!({ "patterns": patterns, "maxFindings": 1 }),
        &files,
    );
    assert_has(cut.tool(TOOL, json!({})).ok(), "… and 3 more");
}
