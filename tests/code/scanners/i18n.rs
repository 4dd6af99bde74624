use super::*;

const PLUGIN: &str = "auto-i18n-extractor";
const TOOL: &str = "i18n_extract";

/// These read the same in every syntax.
const COMMON: &[(&str, &str)] = &[
    (
        "<button>Save changes</button>",
        r#":3: "Save changes"; add the key `case0.saveChanges` [untranslated-text]"#,
    ),
    (
        r#"<p class="btn primary" id="Main part" data-testid="Save now" />"#,
        "",
    ),
    (
        r#"<button aria-label="Close dialog" />"#,
        r#""Close dialog" in `aria-label`"#,
    ),
    (
        r#"<input type="submit" value="Send" /><input type="radio" value="Yes" />"#,
        r#""Send" in `value`"#,
    ),
    (
        "<p>\n  Read the <a href=\"/t\">terms</a>\n  first</p>",
        r#":4: "Read the <a>terms</a> first""#,
    ),
    ("<p>Q &amp; A</p>", r#""Q & A""#),
    (
        "<p>&times; 42 % — &nbsp;</p><p>x</p><p>https://acme.io/a</p><p>me@acme.io</p>",
        "",
    ),
    (
        r#"<pre>npm install it</pre><p translate="no"><b>Acme Cloud</b></p><i class="material-icons">home</i>"#,
        "",
    ),
    (
        r#"<Field helperText="Required" variant="outlined" font="Times New Roman" />"#,
        r#""Required" in `helperText`"#,
    ),
    (
        r#"<Field label="ra.action.save" text="primary" /><Trans>Save changes</Trans>"#,
        "",
    ),
    ("<p>保存更改</p>", "`case10.保存更改`"),
    (r#"<p>⌘D</p><p>50s</p><Field label="%{name}" />"#, ""),
    ("<p>R&D & <b>\n  more\n</b></p>", r#""R&D & <b>more</b>""#),
];

#[track_caller]
fn check(extension: &str, frame: &str, own: &[(&str, &'static str)]) {
    Cases::new(extension, frame, &[COMMON, own].concat())
        .check(&project(PLUGIN, json!(true), &[]), TOOL);
}

#[test]
fn jsx() {
    check(
        ".tsx",
        "import Field from './some field';\nexport const View = () => <div>\nCASE\n</div>;\n",
        &[
            (
                r#"<button className="btn primary" title={t("save")}>{t("save")}: {count}</button>"#,
                "",
            ),
            (
                "<p>Hello {user.name}, you have {items.length} items</p>",
                r#""Hello {name}, you have {count} items" (name = `user.name`, count = `items.length`)"#,
            ),
            (
                "<p>{a.name} and{' '}\n{b.name}</p>",
                r#""{name} and {name2}""#,
            ),
            (
                "<img alt={`Photo of ${name}`} />",
                r#""Photo of {name}" in `alt`"#,
            ),
            (
                "<p>{state === 'is busy' ? 'Please wait' : t('done')}</p>",
                r#""Please wait""#,
            ),
            (
                "<p>{/* Save changes */}{all.map(it => <b key={`item ${it}`}>{it}</b>)}</p>",
                "",
            ),
        ],
    );
}

#[test]
fn vue() {
    check(
        ".vue",
        "<script>import Field from './some field'</script>\n<template><div>\nCASE\n</div></template>\n",
        &[
            (
                r#"<p :title="$t('save')" @click="say('Save now')">{{ $t("save") }}<!-- Save changes --></p>"#,
                "",
            ),
            ("<p>Hello {{ user.name }}!</p>", r#""Hello {name}!""#),
            (
                "<p>{{ a < b ? 'Too few' : t('enough') }}</p>",
                r#""Too few""#,
            ),
            (
                r#"<p :title="'Page ' + page" />"#,
                r#""Page {page}" in `title`"#,
            ),
            (
                "<label><input type=checkbox> Remember me</label>",
                r#""Remember me""#,
            ),
        ],
    );
}

#[test]
fn keys_are_reused_and_never_clash() {
    let world = project(
        PLUGIN,
        json!(true),
        &[
            ("locales/de.json", r#"{ "german": "Save changes" }"#),
            (
                "locales/en.json",
                r#"{ "actions": { "save": "Save changes" }, "form": { "cancel": "Never mind" } }"#,
            ),
            (
                "public/i18n/en/home.json",
                r#"{ "home.greeting": "Hello {{who}}" }"#,
            ),
            ("locales/fr.json", "{ broken"),
            ("data.json", r#"{ "other": "Cancel" }"#),
        ],
    );
    let form = "<div>\n<p>Save changes</p>\n<p>Hello {name}</p>\n<p>Cancel</p>\n<p>Cancel</p>\n<p>Cancel!</p>\n</div>";
    for report in [
        note_after(&world, "Form.jsx", form),
        world.tool(TOOL, json!({ "path": "Form.jsx" })).ok(),
    ] {
        for part in [
            r#":2: "Save changes"; reuse the key `actions.save` of locales/en.json ["#,
            r#"reuse the key `home.greeting` of public/i18n/en/home.json, which reads "Hello {{who}}""#,
            r#":4: "Cancel"; add the key `form.cancel2`"#,
            r#":5: "Cancel"; add the key `form.cancel2`"#,
            r#":6: "Cancel!"; add the key `form.cancel3`"#,
            "locales/fr.json: not valid JSON",
        ] {
            assert_has(&report, part);
        }
    }
}

#[test]
fn an_edit_is_told_only_what_it_brought_in() {
    let world = project(PLUGIN, json!(true), &[("a.jsx", "<p>Old text</p>")]);
    assert_eq!(note_after(&world, "a.jsx", "\n<h1>Old text</h1>"), "");
    let note = note_after(&world, "a.jsx", "<><p>New text</p><p>Old text</p></>");
    assert_has(&note, "New text");
    assert_lacks(note, "Old text");
    assert_eq!(note_after(&world, "a.stories.jsx", "<p>New text</p>"), "");
    assert_has(note_after(&world, "b.jsx", "const = <p>"), "a syntax error");
}

#[test]
fn options_choose_the_files_the_texts_and_the_length() {
    let options = json!({ "fileExtensions": [".js"], "minLength": 5, "maxContextStrings": 1, "excludeAttributes": ["title"] });
    let world = project(PLUGIN, options, &[]);
    let view = r#"<div title="Some title"><p>Four</p><p>First text</p><p>Second text</p></div>"#;
    assert_has(
        note_after(&world, "a.js", view),
        "\"First text\"; add the key `a.firstText` [untranslated-text]\n… and 1 more",
    );
    assert_eq!(note_after(&world, "a.jsx", view), "");
    assert_has(
        world.tool(TOOL, json!({ "path": "." })).ok(),
        "2 findings in 1 file.",
    );
    assert_eq!(
        world.tool("i18n_status", json!({})).json()["options"]["minLength"],
        5
    );
    world
        .tool(TOOL, json!({ "path": "missing.js" }))
        .fails(1, "missing.js");
}
