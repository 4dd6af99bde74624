use crate::support::*;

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
