use super::*;

const PLUGIN: &str = "changelog-writer";

fn add(world: &World, section: &str, text: &str) {
    world
        .tool("changelog_add", json!({ "section": section, "text": text }))
        .ok();
}

fn written(world: &World) -> String {
    world.tool("changelog_write", json!({})).ok();
    world.read("CHANGELOG.md")
}

#[test]
fn entries_land_in_their_sections_and_no_other_byte_changes() {
    let world = repository(PLUGIN, json!({}));
    let cases = [
        (
            "",
            "# Changelog\n\n## [Unreleased]\n\n### Added\n\n- A\n\n### Fixed\n\n- F\n",
        ),
        (
            "# Log\n\n```\n## [Unreleased]\n```\n\n## 1.0.0\n\n* old",
            "# Log\n\n```\n## [Unreleased]\n```\n\n## [Unreleased]\n\n### Added\n\n* A\n\n### Fixed\n\n* F\n\n## 1.0.0\n\n* old",
        ),
        (
            "\u{feff}## Unreleased\n### fixed\n* one\n  more  \n  - inner\n\n## [1.0.0]\n### Added\n- A\n",
            "\u{feff}## Unreleased\n\n### Added\n\n* A\n### fixed\n* one\n  more  \n  - inner\n* F\n\n## [1.0.0]\n### Added\n- A\n",
        ),
        (
            "Unreleased\n---\n\n### Added\n\n- A\n\n### Fixed\n\n- [link]\n\n[link]: https://example.test\n",
            "Unreleased\n---\n\n### Added\n\n- A\n\n### Fixed\n\n- [link]\n- F\n\n[link]: https://example.test\n",
        ),
    ];
    for (before, after) in cases {
        for ending in if before.is_empty() {
            &["\n"][..]
        } else {
            &["\n", "\r\n"]
        } {
            world.write("CHANGELOG.md", before.replace('\n', ending));
            add(&world, "Fixed", "- F");
            add(&world, "Added", "A");
            assert_eq!(written(&world), after.replace('\n', ending));
        }
    }
    assert_has(world.tool("changelog_write", json!({})).ok(), "Nothing new");
}

#[test]
fn the_sessions_own_commits_become_entries_unless_they_were_replaced() {
    let world = repository(PLUGIN, json!({}));
    commit(&world, "feat: before the session");
    let by_bash = |options: &str| {
        world
            .bash(&format!(
                "echo $RANDOM$$ > f && git add f && git commit -q {options}"
            ))
            .ok()
    };
    by_bash("-m 'feat(cli): add a flag'");
    by_bash("-m 'fix: tpyo'");
    by_bash("--amend -m 'fix!: typo'");
    by_bash("-m 'work in progress'");
    by_bash("-m 'feat: second thoughts' && git revert --no-edit HEAD");
    commit(&world, "feat: by someone else");
    world
        .bash("git commit -m 'feat: nothing was staged'")
        .exits(1);
    world.kill_daemon();

    let expected = "## [Unreleased]\n\n### Added\n\n- **cli:** add a flag\n\n### Changed\n\n- **Breaking:** typo\n";
    assert_eq!(world.tool("changelog_preview", json!({})).ok(), expected);
    assert!(!world.has("CHANGELOG.md"));
    assert_eq!(written(&world), format!("# Changelog\n\n{expected}"));
}

#[test]
fn limits_and_failures_lose_no_entry() {
    let world = repository(
        PLUGIN,
        json!({ "maxEntries": 1, "filePath": "docs/NEWS.md", "collectCommits": false }),
    );
    let call = with_model(&world);
    call(
        "bash",
        json!({ "command": "git commit --allow-empty -m 'feat: not collected'" }),
    )
    .ok();
    call(
        "changelog_add",
        json!({ "section": "Added", "text": "## 日本\n\n<!-- hidden -->" }),
    )
    .ok();
    call("changelog_add", json!({ "text": "more" })).fails(1, "`maxEntries`");

    world.write("docs/NEWS.md", b"# Les nouveaut\xE9s de l'\xE9t\xE9\n");
    call("changelog_write", json!({})).fails(1, "which has no `日`");
    world.write("docs/NEWS.md", "# News\n");

    world.model.says("one\ntwo").says("- Speaks Japanese");
    let unpolished = call("changelog_preview", json!({ "polish": true })).ok();
    assert_has(
        unpolished,
        "- \\## 日本 \\<!-- hidden -->\n[not polished: the model gave 2 lines for 1]",
    );
    call("changelog_write", json!({ "polish": true })).ok();
    assert_eq!(
        world.read("docs/NEWS.md"),
        "# News\n\n## [Unreleased]\n\n### Added\n\n- Speaks Japanese\n"
    );
}
