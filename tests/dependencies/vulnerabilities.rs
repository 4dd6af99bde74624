use super::*;
use crate::project::registry::advise_cargo;
use crate::project::stand_in;

const PLUGIN: &str = "dependency-vulnerability-gate";

/// `widget` needs `sprocket` 1.0.0, which has a critical advisory. That of `trifle` is low.
fn shop(manager: &'static str, options: Value) -> Option<Shop> {
    let shop = Shop::open(manager, PLUGIN, options)?;
    shop.publish(release("sprocket", "1.0.0"));
    shop.publish(release("trifle", "1.0.0"));
    shop.publish(Release {
        needs: &["sprocket"],
        ..release("widget", "1.0.0")
    });
    shop.registry
        .advise_npm(&[("sprocket", "critical"), ("trifle", "low")]);
    Some(shop)
}

fn audits(shop: &Shop) -> Value {
    shop.world.health_of(PLUGIN)["counters"]["audits"].take()
}

#[test]
fn a_new_critical_advisory_blocks_once_and_a_low_one_never() {
    for shop in ["npm", "pnpm", "berry"]
        .into_iter()
        .filter_map(|it| shop(it, json!({})))
    {
        // Yarn refuses an answer about a package that it did not ask about.
        shop.registry.advise_npm(&[("sprocket", "critical")]);
        let said = refusal(shop.add("widget", "1.0.0"));
        shop.registry
            .advise_npm(&[("sprocket", "critical"), ("trifle", "low")]);

        assert_has(
            &said,
            "\n- critical GHSA-test in widget 1.0.0 › sprocket 1.0.0: Teeth fall out [fixed in 1.1.0]\n",
        );
        assert_eq!(note(shop.add("trifle", "1.0.0")), "");
        // The old version stays beside it, under `widget`.
        shop.publish(release("sprocket", "1.1.0"));
        assert_eq!(note(shop.add("sprocket", "1.1.0")), "");
        assert_eq!(audits(&shop), 3);
    }
}

#[test]
fn calls_that_install_nothing_start_no_audit() {
    let Some(shop) = shop("npm", json!({})) else {
        return;
    };

    for command in [
        "echo \"npm install widget\"",
        "npm install --dry-run widget",
        "npm --version",
        "npm install",
    ] {
        assert_eq!(note(shop.world.bash(command)), "", "{command}");
    }

    assert_eq!(audits(&shop), 0);
    let unsaved = note(shop.world.bash("npm install --no-audit --no-save widget"));
    assert_has(
        unsaved,
        "Not checked: widget, which no known lockfile or environment records.",
    );
}

#[test]
fn a_model_hears_of_its_install_and_the_options_count() {
    let Some(shop) = shop("npm", json!({ "severityThreshold": "low", "block": false })) else {
        return;
    };
    shop.world
        .model
        .calls("install", json!({ "packages": "trifle" }))
        .says("Done.");

    shop.world.run(&["--yolo"], "Add trifle.").ok();

    assert_has_all(
        shop.world.model.last_result(),
        &["npm: 1 change", "- low GHSA-test in trifle 1.0.0"],
    );
    assert_eq!(
        shop.world.tool("dependency_audit_status", json!({})).json()["options"]["timeoutMs"],
        120_000
    );
}

#[test]
fn an_audit_that_cannot_run_is_not_a_pass() {
    let Some(shop) = shop("npm", json!({})) else {
        return;
    };
    let again = |package| {
        shop.world
            .bash(&format!("npm uninstall --no-audit {package}"))
            .ok();
        note(shop.add(package, "1.0.0"))
    };

    shop.registry.remove("npm/-");
    assert_has(again("widget"), "Not checked: `npm` exited with status 1");
    assert_eq!(shop.world.health_of(PLUGIN)["ok"], false);
    shop.configure(PLUGIN, json!({ "timeoutMs": 1 }));
    assert_has(again("widget"), "raise the plugin's `timeoutMs`");
    shop.world.wstack(&["trust", "--revoke"]).ok();
    assert_has(
        again("widget"),
        "Not checked: `npm` was not run, because the project is not trusted",
    );
}

#[test]
fn cargo_audit_rates_a_transitive_crate() {
    let has_auditor = are_installed(&["cargo-audit"], &std::env::var("PATH").unwrap());
    let Some(shop) = shop("cargo", json!({})).filter(|_| has_auditor) else {
        return;
    };
    advise_cargo(&shop.world);

    let said = refusal(shop.add("widget", "1.0.0"));

    assert_has(
        said,
        "critical RUSTSEC-2020-0001 in widget 1.0.0 › sprocket 1.0.0: Teeth fall out [fixed in >=1.1.0]",
    );
}

#[test]
fn pip_audits_advisories_are_unrated_and_about_what_is_installed() {
    let has_auditor = are_installed(&["pip-audit"], &std::env::var("PATH").unwrap());
    let Some(shop) = Shop::open("uv", PLUGIN, json!({})).filter(|_| has_auditor) else {
        return;
    };
    let shop = Shop {
        registry: shop.registry.with_python(),
        ..shop
    };
    shop.publish(release("trifle", "1.0.0"));

    let installed = note(shop.add("sprocket", "1.0.0"));
    let only_locked = note(shop.world.bash("uv add --no-sync trifle"));

    assert_has(
        installed,
        "- unrated PYSEC-1 in sprocket 1.0.0: Teeth fall out [fixed in 1.1.0]",
    );
    assert_has(
        only_locked,
        "Not checked: trifle 1.0.0. The auditor sees only what is installed",
    );
}

/// govulncheck comes only from Go's module proxy, so a script prints a report of its documented
/// shape.
#[test]
fn go_modules_are_audited_as_far_as_the_code_imports_them() {
    let Some(mut shop) = shop("go", json!({ "severityThreshold": "low" })) else {
        return;
    };
    let path = format!(
        "{}:{}",
        shop.world.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    set(&mut shop.world, "PATH", path);
    let trace = json!([{ "module": "example.test/sprocket", "version": "v1.0.0" }]);
    let finding =
        json!({ "finding": { "osv": "GO-1", "fixed_version": "v1.1.0", "trace": trace } });
    stand_in(
        &shop.world,
        "bin/govulncheck",
        &format!("echo '{{\"config\":{{}}}} {finding}'"),
    );
    shop.world
        .write("a.go", "package demo\nimport _ \"example.test/widget\"\n");

    assert_has_all(
        refusal(shop.add("widget", "1.0.0")),
        &[
            "unrated GO-1 in widget 1.0.0 › sprocket 1.0.0",
            "fixed in 1.1.0",
        ],
    );
    assert_has(
        note(shop.add("trifle", "1.0.0")),
        "Not checked: example.test/trifle v1.0.0. The auditor sees only what the code",
    );
}
