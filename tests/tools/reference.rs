use crate::support::*;

const HEADING: &str = "# Tool reference

Every built-in tool, as `tool_help` describes it. [Tools](tools.md) has their behaviour and limits, and the
[plugin reference](plugins/options.md) the plugins' tools.
`UPDATE_DOCS=1 cargo test reference` writes this page from the tools' doc comments.

";

#[test]
fn each_built_in_tool_has_its_permission() {
    let expected = [
        (
            json!(["auto", false]),
            "read glob grep tree diff json fetch search browser_status browser_list browser_snapshot browser_wait \
             browser_close e2e_plan lint typecheck outdated document logs todo tool_search tool_help",
        ),
        (json!(["confirm", false]), "test audit"),
        (
            json!(["confirm", true]),
            "write edit replace patch bash exec git browser_open browser_navigate browser_screenshot browser_click \
             browser_type browser_select browser_press browser_hover browser_drag browser_evaluate browser_upload \
             format install scaffold tool_use batch_tool_use remember forget create_mode",
        ),
    ];
    let tools = World::new().wstack(&["tool", "list", "--json"]).json();
    for (access, names) in expected {
        for name in names.split(' ') {
            let tool = tools
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == name);
            assert_eq!(
                tool.map(|it| json!([it["permission"], it["mutating"]])),
                Some(access.clone()),
                "{name}"
            );
        }
    }
}

#[test]
fn the_reference_is_what_the_tools_say_of_themselves() {
    let world = World::new();
    let plugins: Value = wstack_plugins::catalog()
        .iter()
        .map(|it| (it.name(), false))
        .collect();
    world.configure(json!({ "plugins": plugins }));
    let page = HEADING.to_owned()
        + &world
            .tool("tool_help", json!({ "format": "markdown" }))
            .ok();
    assert_lacks(&page, "bytes left out]");
    assert_generated("docs/reference/tool-inputs.md", &page);
}
