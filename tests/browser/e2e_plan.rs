//! `e2e_plan`.

use crate::support::*;

const PLAYWRIGHT: &str = r#"import { defineConfig, devices } from '@playwright/test';
require('fs').writeFileSync('ran', '');
const port = 4173;
export default defineConfig({
  // testDir: './old',
  testDir: './e2e',
  testIgnore: '**/drafts/**',
  use: { baseURL: `http://localhost:${port}` },
  projects: [
    { name: 'setup', testMatch: /.*\.setup\.ts/ },
    { name: 'chromium', use: { ...devices['Desktop Chrome'] } },
  ],
  webServer: [{ command: 'pnpm preview', port, reuseExistingServer: !process.env.CI }],
});"#;
const CYPRESS: &str = "module.exports = defineConfig({
  e2e: { baseUrl: 'http://localhost:3000', excludeSpecPattern: ignored(), setupNodeEvents(on) {} },
})";

fn monorepo() -> World {
    let world = World::new();
    world.write(
        "package.json",
        r#"{ "packageManager": "pnpm@9.0.0", "devDependencies": { "cypress": "13" } }"#,
    );
    world.write(
        "apps/web/package.json",
        r#"{ "scripts": { "e2e": "playwright test", "build": "vite" } }"#,
    );
    world.write("apps/web/playwright.config.ts", PLAYWRIGHT);
    world.write(
        "apps/admin/package.json",
        r#"{ "scripts": { "dev": "next dev" } }"#,
    );
    world.write("apps/admin/cypress.config.js", CYPRESS);
    for file in [
        "apps/web/e2e/cart.spec.ts",
        "apps/web/e2e/login.setup.ts",
        "apps/web/e2e/helper.ts",
        "apps/web/e2e/drafts/new.spec.ts",
        "apps/web/src/unit.test.ts",
        "apps/admin/cypress/e2e/users.cy.js",
        "apps/admin/package-lock.json",
        "node_modules/example/playwright.config.js",
    ] {
        world.write(file, "");
    }
    world
}

#[test]
fn suites_are_described_without_running_their_configs() {
    let world = monorepo();

    let plan = world.tool("e2e_plan", json!({})).ok();

    let expected = r#"Playwright: apps/web/playwright.config.ts
  cwd: apps/web
  argv: ["pnpm","exec","playwright","test","--config","playwright.config.ts"]
  base URL: <computed: `http://localhost:${port}`>
  web server, which the run starts: pnpm preview, port 4173
  projects: setup, chromium
  script e2e: playwright test
  specs: 2
    apps/web/e2e/cart.spec.ts
    apps/web/e2e/login.setup.ts

Cypress: apps/admin/cypress.config.js
  cwd: apps/admin
  argv: ["npx","--no-install","cypress","run","--config-file","cypress.config.js"]
  base URL: http://localhost:3000
  web server: start it first; Cypress does not
  script dev: next dev
  not evaluated, so defaults are assumed: <computed: ignored()>
  specs: 1
    apps/admin/cypress/e2e/users.cy.js
"#;
    assert_eq!(plan, expected);
    assert!(!world.has("ran") && !world.has("apps/web/ran"));
}

#[test]
fn the_search_can_be_narrowed_and_stays_in_the_project() {
    let world = monorepo();
    let plan = |input: Value| world.tool("e2e_plan", input);

    let counted = plan(json!({ "framework": "playwright", "includeSpecs": false })).ok();
    assert!(
        counted.ends_with("specs: 2\n") && !counted.contains("Cypress"),
        "{counted}"
    );
    assert_has(
        plan(json!({ "maxDepth": 0 })).ok(),
        "Cypress: no config file\n  cwd: .\n",
    );
    assert_has(
        plan(json!({ "cwd": "apps", "maxDepth": 0 })).ok(),
        "No Playwright or Cypress suite is in `apps`",
    );
    assert_lacks(plan(json!({ "cwd": "apps/admin" })).ok(), "Playwright");
    plan(json!({ "maxDepth": 9 })).fails(1, "must be 0 to 8");
    plan(json!({ "cwd": ".." })).fails(1, "outside the project");
}
