use super::*;

const PLUGIN: &str = "license-audit-gate";

fn licensed<'a>(name: &'a str, license: &'a str) -> Release<'a> {
    Release {
        license: Some(license),
        ..release(name, "1.0.0")
    }
}

fn judges_what_an_install_brings(manager: &'static str) {
    let Some(shop) = Shop::open(manager, PLUGIN, json!({})) else {
        return;
    };
    shop.publish(licensed("choice", "MIT OR GPL-3.0-only"));
    shop.publish(licensed("strict", "MIT AND GPL-3.0-only"));
    shop.publish(release("silent", "1.0.0"));
    shop.publish(Release {
        needs: &["strict", "silent"],
        ..licensed("widget", "Apache-2.0 WITH LLVM-exception")
    });
    shop.publish(licensed("later", "ISC"));

    assert_eq!(note(shop.add("choice", "1.0.0")), "");
    let said = refusal(shop.add("widget", "1.0.0"));

    assert_has(
        &said,
        "\n- widget 1.0.0 › strict 1.0.0: MIT AND GPL-3.0-only\n",
    );
    assert_has(
        &said,
        "\n- widget 1.0.0 › silent 1.0.0: unknown, none is given\n",
    );
    assert_eq!(note(shop.add("later", "1.0.0")), "");
    let counters = &shop.world.health_of(PLUGIN)["counters"];
    assert_eq!(
        [
            &counters["checked"],
            &counters["reported"],
            &counters["blocked"]
        ],
        [5, 2, 1]
    );
}

macro_rules! with_each {
    ($($manager:ident),*) => {$(
        #[test]
        fn $manager() {
            super::judges_what_an_install_brings(stringify!($manager));
        }
    )*};
}

mod transitive_packages_are_judged_with {
    with_each!(npm, pnpm, yarn, berry, uv, pip, cargo);
}

#[test]
fn go_modules_are_judged_by_their_licence_files() {
    let Some(shop) = Shop::open("go", PLUGIN, json!({})) else {
        return;
    };
    let text = |name| spdx::license_id(name).unwrap().text();
    shop.publish(Release {
        files: &[("COPYING", text("GPL-3.0-only"))],
        ..release("strict", "1.0.0")
    });
    shop.publish(Release {
        files: &[("LICENSE", "Ask us first.")],
        ..release("custom", "1.0.0")
    });
    let ours = format!("Copyright 2020 Ada\n\n{}", text("BSD-3-Clause")).replace('\n', "\r\n");
    let files = [("LICENSE", &*ours), ("LICENSE.docs", text("GPL-3.0-only"))];
    shop.publish(Release {
        needs: &["strict", "custom"],
        files: &files,
        ..release("widget", "1.0.0")
    });

    let said = refusal(shop.add("widget", "1.0.0"));

    assert_has(
        said,
        "`allowedLicenses`:\n- widget 1.0.0 › custom 1.0.0: unknown, `LICENSE` is not recognised\n\
         - widget 1.0.0 › strict 1.0.0: GPL-3.0-only\nThe change",
    );
}

#[test]
fn the_install_tool_and_scripts_are_covered_and_the_options_count() {
    let options = json!({ "allowedLicenses": ["GPL-3.0-only"], "block": false });
    let Some(shop) = Shop::open("npm", PLUGIN, options) else {
        return;
    };
    shop.publish(licensed("newer", "GPL-2.0-or-later"));
    shop.publish(Release {
        needs: &["newer"],
        ..licensed("widget", "MIT")
    });
    shop.publish(licensed("closed", "UNLICENSED"));
    shop.world.write("web/package.json", PACKAGE_JSON);
    shop.world.write(
        "setup.sh",
        "cd web && npm install --no-audit alias@npm:closed\n",
    );

    let by_tool = note(shop.world.tool("install", json!({ "packages": "widget" })));
    let by_script = note(shop.world.bash("sh setup.sh"));

    assert_has(&by_tool, "`allowedLicenses`:\n- widget 1.0.0: MIT");
    assert_lacks(&by_tool, "newer");
    assert_has_all(
        by_script,
        &[
            "New in web/package-lock.json",
            "- closed 1.0.0: unknown, given as `UNLICENSED`",
        ],
    );
    shop.configure(PLUGIN, json!({ "allowedLicenses": ["Apache-2"] }));
    assert_has(
        shop.world.health_of(PLUGIN).to_string(),
        "`Apache-2` in `allowedLicenses`",
    );
}

#[test]
fn members_of_the_workspace_and_the_work_of_git_are_left_alone() {
    let Some(shop) = Shop::open("npm", PLUGIN, json!({})) else {
        return;
    };
    let world = &shop.world;
    shop.publish(licensed("strict", "GPL-3.0-only"));
    world.write(
        "package.json",
        json!({ "name": "demo", "workspaces": ["packages/*"] }).to_string(),
    );
    world.write(
        "packages/a/package.json",
        json!({ "name": "a", "license": "UNLICENSED" }).to_string(),
    );
    world.write(
        "../near/package.json",
        json!({ "name": "near", "license": "SSPL-1.0" }).to_string(),
    );

    assert_eq!(note(world.bash("npm install --no-audit")), "");
    assert_has(
        refusal(world.bash("npm install --no-audit ../near")),
        "- near: SSPL-1.0",
    );
    refusal(shop.add("strict", "1.0.0"));

    assert_eq!(note(world.bash("rm package-lock.json")), "");
    assert_eq!(note(world.bash("npm install --no-audit")), "");

    ["init -q", "add package-lock.json", "commit -qm Lock"]
        .iter()
        .for_each(|it| world.git(it));
    assert_eq!(note(world.bash("npm uninstall --no-audit strict")), "");
    assert_eq!(note(world.bash("git reset --hard")), "");
}

#[test]
fn what_cannot_be_read_is_not_checked_and_says_why() {
    let Some(shop) = Shop::open("pnpm", PLUGIN, json!({})) else {
        return;
    };
    let world = &shop.world;
    shop.publish(licensed("strict", "GPL-3.0-only"));
    let unseen = note(world.bash("pnpm add --lockfile-only strict"));
    assert_has(
        unseen,
        "Not checked, since not installed here: strict 1.0.0.",
    );
    assert_eq!(note(world.bash("pnpm install")), "");
    let whole = world.read("pnpm-lock.yaml");
    let put = |text: &str| {
        std::fs::write(world.path("pnpm-lock.yaml"), "").unwrap();
        world.write("next", text);
        world.bash("cp next pnpm-lock.yaml")
    };

    refusal(put(&format!("\u{feff}{}", whole.replace('\n', "\r\n"))));
    let cut = note(put(&whole[..whole.find("snapshots:").unwrap()]));
    let newer = note(put(&whole.replace("'9.0'", "'12.0'")));

    assert_has(
        cut,
        "Not checked: `pnpm-lock.yaml` cannot be read: it ends before",
    );
    assert_has(newer, "version 12.0, which is not known; restore it");
    assert_eq!(world.health_of(PLUGIN)["ok"], false);
}
