use super::registry::{advise_cargo, with_old_sprocket};
use super::*;

fn has(program: &str) -> bool {
    are_installed(&[program], &std::env::var("PATH").unwrap())
}

#[test]
fn npm_audits_and_fixes_and_a_silent_service_is_not_clean() {
    let Some((world, registry)) = with_old_sprocket("npm") else {
        return;
    };

    let said = fails(&world, "audit", json!({}));
    assert_eq!(
        said,
        "npm: 1 advisory\nhigh sprocket <1.1.0: GHSA-test: Teeth fall out [`fix` can upgrade it]"
    );
    assert_has(
        passes(&world, "audit", json!({ "level": "critical" })),
        "0 advisories, and 1 outside `level`",
    );

    let said = passes(&world, "audit", json!({ "fix": true }));
    assert_eq!(
        said,
        "npm: no known vulnerabilities\nChanged 1 file: package-lock.json"
    );
    assert!(!world.has("node_modules/sprocket/ran"));

    registry.remove("npm/-");
    assert_has(fails(&world, "audit", json!({})), "npm: not audited");
}

#[test]
fn pnpm_audits_and_fixes() {
    let Some((world, _registry)) = with_old_sprocket("pnpm") else {
        return;
    };

    let said = fails(&world, "audit", json!({ "packages": "sprocket" }));
    assert_eq!(
        said,
        "pnpm: 1 advisory\nhigh sprocket 1.0.0: GHSA-test: Teeth fall out [fixed in >=1.1.0]"
    );

    // The service says the same whatever it is asked, so only the upgrade can be seen.
    assert_has(
        world.tool("audit", json!({ "fix": true })).stderr,
        "pnpm-lock.yaml",
    );
    assert_lacks(world.read("node_modules/sprocket/package.json"), "1.0.0");
}

#[test]
fn pip_audit_looks_at_the_projects_environment() {
    let Some((world, _registry)) = has("pip-audit").then(|| with_old_sprocket("uv")).flatten()
    else {
        return;
    };

    let said = fails(&world, "audit", json!({ "level": "critical" }));

    assert_eq!(
        said,
        "pip-audit: 1 advisory\nunrated sprocket 1.0.0: PYSEC-1: Teeth fall out [fixed in 1.1.0]"
    );
}

#[test]
fn cargo_audit_is_rated_by_its_score() {
    let Some((world, _registry)) = has("cargo-audit")
        .then(|| with_old_sprocket("cargo"))
        .flatten()
    else {
        return;
    };
    advise_cargo(&world);

    let said = fails(&world, "audit", json!({}));

    assert_eq!(
        said,
        "cargo-audit: 1 advisory\ncritical sprocket 1.0.0: RUSTSEC-2020-0001: Teeth fall out [fixed in >=1.1.0]"
    );
}

/// govulncheck comes only from Go's module proxy, so a script prints a report of its documented
/// shape.
#[test]
fn govulncheck_succeeds_even_when_it_finds_something() {
    let mut world = project(&[], &[("go.mod", GO_MOD)]).unwrap();
    let path = world.path("bin").display().to_string();
    set(&mut world, "PATH", path);
    assert_has(
        fails(&world, "audit", json!({})),
        "go install golang.org/x/vuln",
    );
    let finding =
        json!({ "finding": { "osv": "GO-1", "trace": [{ "module": "m", "version": "v1.0.0" }] } });
    let osv = json!({ "osv": { "id": "GO-1", "summary": "Teeth fall out" } });
    stand_in(
        &world,
        "bin/govulncheck",
        &format!("echo '{{\"config\":{{}}}} {osv} {finding}'"),
    );

    let said = fails(&world, "audit", json!({}));

    assert_has(
        said,
        "unrated m v1.0.0: GO-1: Teeth fall out (this code does not call it) [no fix is known]",
    );
}
