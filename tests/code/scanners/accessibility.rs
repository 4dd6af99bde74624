use super::*;

const PLUGIN: &str = "accessibility-auditor";
const TOOL: &str = "a11y_audit";

/// These read the same in every syntax.
const COMMON: &[(&str, &str)] = &[
    (
        r#"<button><svg><path d="M0" /></svg></button>"#,
        ":2: `<button>` has no accessible name (WCAG 4.1.2 Name, Role, Value)",
    ),
    (r#"<img src="a.png" alt="" />"#, ""),
    ("<label>Name <input /></label>", ""),
    (r#"<img src="a.png" />"#, "(WCAG 1.1.1 Non-text Content)"),
    (
        r#"<img src="a.png" role="presentation" /><img src="b.png" aria-hidden="true" />"#,
        "",
    ),
    ("<button><svg><title>Close</title></svg></button>", ""),
    (
        r#"<button><img src="a.png" alt="Close" /></button><button aria-label="Close"></button>"#,
        "",
    ),
    (
        r#"<button><img src="a.png" alt="" /></button>"#,
        "[button-name]",
    ),
    (
        r#"<button aria-label=" "><span aria-hidden="true">x</span></button>"#,
        "[button-name]",
    ),
    (
        r#"<h2 id="a">Close</h2><button aria-labelledby="a"></button>"#,
        "",
    ),
    (
        r#"<h2 id="a"></h2><button aria-labelledby="a"></button>"#,
        "leads to no text",
    ),
    (r#"<div role="button"></div>"#, "[button-name]"),
    (r#"<a href="/"><i class="icon"></i></a>"#, "[link-name]"),
    (r#"<a name="top"></a><a href="/">Q &amp; A</a>"#, ""),
    (r#"<label for="a">Name</label><input id="a" />"#, ""),
    (
        r#"<label for="b">Name</label><input id="a" />"#,
        "[field-label]",
    ),
    (
        "<label><select><option>One</option></select></label>",
        "[field-label]",
    ),
    (r#"<input placeholder="Name" />"#, "has only a placeholder"),
    (
        r#"<input type="hidden" /><input type="submit" /><input type="file" hidden />"#,
        "",
    ),
    (r#"<iframe src="/a"></iframe>"#, "[frame-title]"),
    (
        "<p id=\"a\"></p>\n<p id=\"a\"></p>",
        ":3: the id `a` is also on line 2",
    ),
    (
        r#"<a class="a" href="/?a=1&b=2">Terms & conditions</a>"#,
        "",
    ),
    (r#"<input type="file" ref="picker" />"#, ""),
    ("<button><my-icon></my-icon></button>", ""),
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
        "export const View = (props: Props) => <div>\nCASE\n</div>;\n",
        &[
            (
                "<img {...props} /><input {...props} /><button {...props} />",
                "",
            ),
            (
                "<button><Icon /></button><Button /><button>{props.text}</button>",
                "",
            ),
            (
                "<button>{props.on ? <svg /> : null}{/* later */}</button>",
                "[button-name]",
            ),
            (
                "<label htmlFor={props.id}>Name</label><input id={props.id} />",
                "",
            ),
            (
                r#"<Field label="Name"><input /></Field><Tooltip title="Close"><button><svg /></button></Tooltip>"#,
                "",
            ),
            ("<Page><form><input /></form></Page>", "[field-label]"),
            (r#"<Trans components={{ a: <a href="/" /> }} />"#, ""),
            (r#"<input type="file" style={{ display: 'none' }} />"#, ""),
            (r#"{props.on ? <p id="a" /> : <p id="a" />}"#, ""),
            (
                r#"<p id="a" />{props.on && <p id="a" />}"#,
                "[duplicate-id]",
            ),
            (
                r#"{props.all.map(it => <p id="a" />)}"#,
                "repeats for each item",
            ),
        ],
    );
}

#[test]
fn html() {
    check(
        ".html",
        "<!doctype html><html><body>\nCASE\n</body></html>\n",
        &[
            (
                "<label>Name <input></label><label><input type=checkbox> Agree</label>",
                "",
            ),
            ("<IMG SRC=a.png?size=2>", "[image-alt]"),
            (
                "<!-- <img src=a.png> --><script>let a = '<img>' > 1;</script><p>a < b & c > d</p>",
                "",
            ),
            ("<button><!-- later --></button>", "[button-name]"),
            ("<button aria-labelledby=gone></button>", "leads to no text"),
            (
                "<button>{{ text }}</button><img {% if a > 1 %}alt=a{% endif %}><img [alt]=\"a\">",
                "",
            ),
            (
                "{% if a %}<p id=a></p>{% else %}<p id=a></p>{% endif %}",
                "",
            ),
        ],
    );
}

#[test]
fn vue() {
    check(
        ".vue",
        "<template><div>\nCASE\n</div></template>\n<script>export default { a: 1 < 2 }</script>\n",
        &[
            (
                r#"<img :alt="text"><input v-bind="$attrs"><button v-text="text"></button>"#,
                "",
            ),
            (
                "<button><slot /></button><button>{{ a < b ? a : b }}</button><Input></Input>",
                "",
            ),
            (r#"<p v-if="a" id="a" /><p v-else id="a" />"#, ""),
            (r#"<p v-for="it in all" id="a" />"#, "repeats for each item"),
            (
                r#"<button @click="close"><template v-if="a"><i class="icon" /></template></button>"#,
                "[button-name]",
            ),
        ],
    );
}

#[test]
fn an_edit_is_told_only_what_it_brought_in() {
    let world = project(PLUGIN, json!(true), &[("a.html", "<img src=old.png>\n")]);
    assert_eq!(
        note_after(
            &world,
            "a.html",
            "<h1>Hi</h1>\n<img src=old.png class=wide>\n"
        ),
        ""
    );
    let note = note_after(&world, "a.html", "<img src=new.png>\n<img src=old.png>\n");
    assert_has(&note, "a.html:1:");
    assert_lacks(note, "a.html:2:");
}

#[test]
fn block_mode_refuses_before_writing() {
    let world = project(PLUGIN, json!({ "severity": "block" }), &[]);
    rewrite(&world, "a.html", "<img src=a.png>").fails(1, "[image-alt]");
    assert!(!world.has("a.html"));
    assert_eq!(note_after(&world, "a.html", "<img src=a.png alt=Logo>"), "");
    assert_eq!(
        world.tool("a11y_status", json!({})).json()["options"]["maxFindings"],
        50
    );
}

#[test]
fn options_choose_the_files_the_length_and_the_hook() {
    let options = json!({ "includeExtensions": ["js"], "maxFindings": 1, "onWriteEdit": false });
    let world = project(
        PLUGIN,
        options,
        &[("a.html", "<img>"), ("a.test.js", "<img />")],
    );
    assert_eq!(
        note_after(
            &world,
            "a.js",
            "const a = <p class='a'><img /><input /></p>;"
        ),
        ""
    );
    let report = world.tool(TOOL, json!({ "path": "." })).ok();
    assert_has(&report, "[image-alt]\n… and 1 more\n2 findings in 1 file.");
    assert_lacks(&report, "syntax error");
    assert_has(report, "Left out 1 file of tests and stories.");
    assert_has(
        world.tool(TOOL, json!({ "path": "a.test.js" })).ok(),
        "[image-alt]",
    );
    world
        .tool(TOOL, json!({ "path": "a.html" }))
        .fails(1, "nothing to analyse");
}

#[test]
fn what_cannot_be_read_is_not_clean() {
    let files = [
        ("a.jsx", "const a = <img />;\nconst = ;"),
        ("b.vue", "<template lang=\"pug\">\nimg\n</template>"),
    ];
    let report = project(PLUGIN, json!(true), &files)
        .tool(TOOL, json!({ "path": "." }))
        .ok();
    for part in [
        "a.jsx:1: `<img>`",
        "a.jsx:2: a syntax error",
        "b.vue: skipped, since its template is in pug",
    ] {
        assert_has(&report, part);
    }
}
