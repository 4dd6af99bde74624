//! auto-doc and test-generator.

use super::*;

fn document(world: &World, file: &str, mut input: Value) -> String {
    input["files"] = json!([file]);
    world.tool("auto_doc", input).ok()
}

#[test]
fn public_declarations_without_a_comment_get_one_in_their_languages_form() {
    // A line that starts with `+` is added.
    let cases = [
        (
            "a.ts",
            "+/**\n+ * Load user.\n+ *\n+ * @param id -\n+ */\nexport async function loadUser(id: string) {}\n\
            function hidden() {}\n// export function old() {}\n/** Known. */\nexport class Cart {\n+  /** Empty. */\n  @action\n  empty() {}\n  private sum() {}\n}\n",
        ),
        (
            "a.py",
            "@cache\ndef load_user(id):  # noqa\n+    \"\"\"Load user.\"\"\"\n    # why\n    return id\n\ndef _hidden():\n    pass\n\n\
            class Cart:\n    \"Known.\"\n    def empty(self):\n+        \"\"\"Empty.\"\"\"\n        pass\n\nclass Basket(Cart):\n    \"Known.\"\n    def empty(self):\n        pass\n",
        ),
        (
            "a.rs",
            "+/// Load user.\n#[inline]\npub fn load_user() {}\nfn hidden() {}\n/// Known.\npub struct Cart;\n\
            impl Cart {\n+    /// Empty.\n    pub fn empty() {}\n}\nimpl Clone for Cart {\n    fn clone(&self) -> Self { Cart }\n}\n",
        ),
        (
            "a.go",
            "package a\n\n+// LoadUser: Load user.\nfunc LoadUser() {}\nfunc hidden() {}\n\n// Cart is known.\ntype Cart struct{}\n\n\
            +// Empty.\nfunc (c *Cart) Empty() {}\n",
        ),
    ];
    let world = project("auto-doc", json!({}), &[]);
    for ((file, marked), line_break) in cases.into_iter().flat_map(|it| [(it, "\n"), (it, "\r\n")])
    {
        let before: String = marked
            .lines()
            .filter(|it| !it.starts_with('+'))
            .map(|it| format!("{it}{line_break}"))
            .collect();
        let after: String = marked
            .lines()
            .map(|it| format!("{}{line_break}", it.trim_start_matches('+')))
            .collect();
        world.write(file, &before);

        assert_has(
            document(&world, file, json!({ "dry_run": true })),
            "2 comments would be written.",
        );
        assert_eq!(world.read(file), before);
        let line = 1 + after
            .lines()
            .position(|it| it.to_lowercase().contains("empty("))
            .unwrap();
        assert_has(
            document(&world, file, json!({})).to_lowercase(),
            &format!("{file}:{line}: `empty` documented"),
        );
        assert_eq!(world.read(file), after);
        assert_eq!(document(&world, file, json!({})), "0 comments written.\n");
    }
}

#[test]
fn style_types_and_force_shape_the_comment_and_the_encoding_survives() {
    let options = json!({ "style": "jsdoc", "includeTypes": true, "dryRun": true });
    let world = project(
        "auto-doc",
        options,
        &[(
            "a.py",
            "def add(a: int) -> int:\n    'Old.'\n    return a\n",
        )],
    );
    world.write(
        "a.ts",
        b"// caf\xe9\n/** Old. */\nexport function add(a: number, b = 1): number {}\n",
    );

    assert_has(
        document(&world, "a.py", json!({ "force": true })),
        "+    Args:\n+        a (int):\n+\n+    Returns:\n+        int:\n",
    );
    document(&world, "a.ts", json!({ "force": true, "dry_run": false }));

    let expected = b"// caf\xe9\n/**\n * Add.\n *\n * @param {number} a\n * @param [b]\n * @returns {number}\n */\nexport";
    assert!(
        std::fs::read(world.path("a.ts"))
            .unwrap()
            .starts_with(expected)
    );
}

#[test]
fn a_models_words_stay_inside_the_comment_and_writing_needs_approval() {
    let files = [(
        "a.ts",
        "export function one(a) {}\nexport function two() {}\n",
    )];
    let world = project(
        "auto-doc",
        json!({ "useLlm": true, "maxLlmEntities": 1, "llm": { "model": "claude-haiku-4-5" } }),
        &files,
    );
    let described =
        json!({ "1": { "summary": "Ends */ here\nevil();", "parameters": { "a": "Anything." } } });
    let turn = |flags: &[&str], answer: &str| {
        world
            .model
            .calls("auto_doc", json!({ "files": ["a.ts"] }))
            .says(answer)
            .says("Done.");
        world.run(flags, "go")
    };

    turn(&[], "{}").exits(3);
    turn(&["--accept-edits"], &format!("```json\n{described}\n```")).ok();

    assert!(
        world
            .read("a.ts")
            .starts_with("/**\n * Ends *\\/ here evil();\n *\n * @param a - Anything.\n */\n")
    );
    assert_has(world.read("a.ts"), "/** Two. */");
    let question = &world.model.requests()[4];
    assert_eq!(
        (question.model(), question.prompts()[0].contains("two")),
        ("claude-haiku-4-5", false)
    );
    world.write("a.ts", files[0].1);
    turn(&["--accept-edits"], "No.").ok();
    assert_has(world.model.last_result(), "the model wrote none of them");
}

#[test]
fn a_file_that_cannot_be_read_well_is_left_alone() {
    let files = [
        ("bad.ts", "export function a() {}\nlet = ;\n"),
        ("gen.rs", "// @generated\npub fn a() {}\n"),
        ("a.rb", "def a; end"),
    ];
    let world = project("auto-doc", json!({}), &files);
    let said = world
        .tool("auto_doc", json!({ "files": files.map(|it| it.0) }))
        .ok();
    [
        "bad.ts: left alone, for a syntax error at line 2",
        "gen.rs: skipped as generated",
        "a.rb: skipped, since its language",
    ]
    .iter()
    .for_each(|it| assert_has(&said, it));
    files
        .iter()
        .for_each(|(path, text)| assert_eq!(world.read(path), *text));
}

/// Saves the generated tests where the tool says that they belong, and returns its answer.
#[track_caller]
fn generate(world: &World, file: &str, place: &str) -> String {
    let answer = world
        .tool("generate_unit_tests", json!({ "path": file }))
        .ok();
    let (heading, tests) = answer.split_once("\n\n").unwrap();
    assert_has(heading, &format!(" {place} ("));
    assert!(
        !tests.contains("hidden") && !tests.contains("retired"),
        "{tests}"
    );
    world.write(
        place,
        if place == file {
            world.read(file) + tests
        } else {
            tests.into()
        },
    );
    answer
}

/// `None` if the program is not installed.
#[track_caller]
fn output_of(world: &World, program: &str, arguments: &[&str]) -> Option<String> {
    // Rustup's proxies do not work with a scratch home.
    let path = format!(
        "{}:{}",
        std::path::Path::new(env!("CARGO"))
            .parent()
            .unwrap()
            .display(),
        std::env::var("PATH").unwrap()
    );
    are_installed(&[program], &path).then(|| {
        let mut command = world.program(program, arguments);
        command
            .env("PATH", &path)
            .env("NO_COLOR", "1")
            .env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go-cache"));
        let ran = Running::start(&mut command).finish().exits(0);
        ran.stdout + &ran.stderr
    })
}

#[test]
fn javascript_tests_follow_the_projects_framework_and_layout() {
    let typed = "export async function load(id: string, more?: number) { return id; }\nfunction hidden() {}\n// export function retired() {}\n\
        export default class Cart { constructor(readonly size: number) {} add(item: Date) {} static make() {} private hidden() {} }\n";
    let common = "function sum(a, b) {}\nfunction hidden() {}\nmodule.exports = { total: sum };\n";
    let files = [
        (
            "web/package.json",
            r#"{ "devDependencies": { "jest": "29" } }"#,
        ),
        ("web/src/cart.ts", typed),
        ("web/src/sum.js", common),
        ("web/tests/old.spec.js", "test('old', () => {});"),
        (
            "cli/package.json",
            r#"{ "scripts": { "test": "node --test" } }"#,
        ),
        ("cli/sum.js", common),
        ("plain/cart.ts", typed),
        ("plain/package.json", "{}"),
    ];
    let world = project("test-generator", json!({}), &files);

    let plain = generate(&world, "plain/cart.ts", "plain/cart.test.ts");
    [
        "from \"vitest\"",
        "import Cart from \"./cart\"",
        "async () => {\n  const result = await load(\"\");",
        "new Cart(0).add(",
    ]
    .iter()
    .for_each(|it| assert_has(&plain, it));
    world.write(
        "plain/vitest.d.ts",
        "declare module 'vitest' { export const test: { skip(name: string, run: () => unknown): void } }",
    );
    output_of(
        &world,
        "tsc",
        &[
            "--strict",
            "--noEmit",
            "--target",
            "es2020",
            "plain/cart.test.ts",
            "plain/vitest.d.ts",
        ],
    );
    generate(&world, "web/src/sum.js", "web/tests/sum.spec.js");
    output_of(&world, "jest", &["--rootDir", "web", "--config", "{}"])
        .into_iter()
        .for_each(|it| assert_has(it, "1 skipped, 1 passed"));
    generate(&world, "cli/sum.js", "cli/sum.test.js");
    output_of(&world, "node", &["--test", "cli/sum.test.js"])
        .into_iter()
        .for_each(|it| assert_has(it, "skipped 1"));

    let chosen = project(
        "test-generator",
        json!({ "framework": "jest", "testSuffix": ".check", "includeImports": false }),
        &files,
    );
    assert_has(
        generate(&chosen, "plain/cart.ts", "plain/cart.check.ts"),
        "(jest): 3 cases, all skipped until you fill them in.\n\ntest.skip(",
    );
}

#[test]
fn python_rust_and_go_tests_compile_and_are_all_skipped() {
    let python = "async def load(id: str, *, deep: bool, more=1): ...\ndef _hidden(): ...\n# def retired(): ...\n\
        class Cart:\n    def __init__(self, size: int): ...\n    @property\n    def total(self): ...\n";
    let rust = "pub fn load(id: &str, n: u8) -> u8 { n }\nfn hidden() {}\n// pub fn retired() {}\npub fn any<T>(it: T) {}\n\
        pub struct Cart;\nimpl Cart { pub fn add(&mut self, item: std::time::Instant) {} pub async fn wait() {} }\n";
    let go = "package shop\n\nimport (\n\t\"io\"\n\t\"os\"\n)\n\nfunc Load(name string, to ...io.Writer) (a, b int, err error) { return }\n\
        func hidden() { os.Exit(0) }\n\n// func retired() {}\ntype Cart struct{}\n\nfunc (c *Cart) Empty() {}\nfunc Any[T any](T) {}\nfunc Later() func() { return nil }\n";
    let files = [
        ("src/shop/__init__.py", ""),
        ("src/shop/cart.py", python),
        ("lib.rs", rust),
        ("go.mod", "module shop\n\ngo 1.20\n"),
        ("cart.go", go),
    ];
    let world = project("test-generator", json!({}), &files);

    let tests = generate(&world, "src/shop/cart.py", "tests/test_cart.py");
    [
        "from shop.cart import Cart, load",
        "asyncio.run(load(id=\"\", deep=False))",
        "Cart(size=0).total\n",
    ]
    .iter()
    .for_each(|it| assert_has(&tests, it));
    output_of(&world, "pytest", &["-o", "pythonpath=src"])
        .into_iter()
        .for_each(|it| assert_has(it, "= 2 skipped in"));

    assert_has(generate(&world, "lib.rs", "lib.rs"), "load(\"\", 0)");
    output_of(&world, "rustc", &["--edition", "2021", "--test", "lib.rs"]).unwrap();
    assert_has(
        Running::start(&mut world.program(world.path("lib"), &[]))
            .finish()
            .ok(),
        "0 passed; 0 failed; 4 ignored",
    );

    assert_has(
        generate(&world, "cart.go", "cart_test.go"),
        "got, got2, err := Load(test.arg1, test.to...)",
    );
    output_of(&world, "go", &["test", "-v"])
        .into_iter()
        .for_each(|it| assert_eq!(it.matches("--- SKIP").count(), 4, "{it}"));
    output_of(&world, "gofmt", &["-l", "cart_test.go"])
        .into_iter()
        .for_each(|it| assert_eq!(it, ""));
}

#[test]
fn a_models_tests_are_taken_only_if_they_parse() {
    let files = [
        ("a.py", "def one(): ...\n# the end\n"),
        ("none.py", "_a = 1\ndef ("),
    ];
    let world = project(
        "test-generator",
        json!({ "useLlm": true, "maxSourceChars": 15 }),
        &files,
    );
    for (answer, expected) in [
        (
            "```python\ndef test_one():\n    assert one()\n```",
            "not yet run.\n\ndef test_one",
        ),
        ("def (", "its answer does not parse"),
    ] {
        world
            .model
            .calls("generate_unit_tests", json!({ "path": "a.py" }))
            .says(answer)
            .says("Done.");
        world.run(&[], "go").ok();
        assert_has(world.model.last_result(), expected);
    }
    assert_lacks(world.model.requests()[1].prompts()[0], "the end");
    assert_has(
        format!(
            "{:?}",
            world
                .tool("generate_unit_tests", json!({ "path": "none.py" }))
                .exits(1)
        ),
        "no public function or method (a syntax error",
    );
}

#[test]
fn valid_jsx_and_a_long_line_of_data_are_no_reason_to_skip_a_file() {
    let picture = format!("export const logo = () => '{}';\n", "QUJD".repeat(1000));
    let files = [
        ("a.jsx", "export const A = () => <p class=\"a\" />;\n"),
        ("b.tsx", "export const B = () => <p>Q & A</p>;\n"),
        ("c.ts", &*picture),
    ];
    let world = project("auto-doc", json!({}), &files);
    assert!(
        world
            .tool("auto_doc", json!({ "files": files.map(|it| it.0) }))
            .ok()
            .ends_with("3 comments written.\n")
    );
}
