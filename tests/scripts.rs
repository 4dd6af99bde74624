//! Third-party plugins, in the real engine.

mod capabilities;
mod failures;
mod guide;
mod managing;
mod points;

use crate::support::*;

/// A plugin whose tool `probe` runs this function body, with `api` and `input` at hand.
fn probing(body: &str) -> String {
    format!(
        "export default function (api) {{
            api.registerTool({{ name: 'probe', description: 'Probes.', async execute(input) {{ {body} }} }});
        }}"
    )
}

fn hooking(hooks: &str) -> String {
    format!(
        "let api;\nexport default {{ onLoad(given) {{ api = given; }}, hooks: {{ {hooks} }} }};"
    )
}

/// Changes some keys of the user's config, where `plugins add` has left its own.
fn adjust(world: &World, key: &str, value: Value) {
    world
        .wstack(&["config", "set", key, &value.to_string()])
        .ok();
}

fn log(world: &World) -> String {
    world.wstack(&["daemon", "logs"]).ok()
}

#[test]
fn a_plugin_in_wrongstacks_shape_has_config_tools_hooks_and_health() {
    let world = World::new();
    let source = r#"
        import type { Plugin } from '@wrongstack/core';
        import { shout } from './text.js';
        import words from './words.json';

        enum Kind { Plain = 'plain' }
        let calls: number = 0;
        const plugin: Plugin = {
          name: 'echo', version: '0.1.0', description: 'Echoes things', apiVersion: '^0.1.10',
          capabilities: { tools: true },
          defaultConfig: { prefix: '>', suffix: '!' },
          configSchema: { type: 'object', properties: { prefix: { type: 'string' } } },
          setup(api) {
            api.tools.register({
              name: 'echo_text', description: 'Echoes a text.', permission: 'auto', mutating: false,
              inputSchema: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
              async execute(input: { text: string }) {
                calls += 1;
                const { prefix, suffix } = api.config.extensions.echo;
                return { said: prefix + shout(input.text) + suffix, kind: Kind.Plain, words };
              },
            });
            api.registerHook('PreToolUse', 'bash', ({ toolInput }) =>
              toolInput.command.includes('forbidden') ? { decision: 'block', reason: 'not that' } : undefined);
            api.registerHook('PostToolUse', 'echo_text', ({ toolResult }) => ({ additionalContext: `failed: ${toolResult.isError}` }));
            api.log.info('echo loaded', { version: '0.1.0' });
          },
          async health() { return { ok: true, message: `${calls} echoed` }; },
        };
        export default plugin;"#;
    world.write(
        "../echo/text.ts",
        "export const shout = (text: string) => text.toUpperCase();",
    );
    world.write("../echo/words.json", "[\"one\"]");
    world.configure(json!({ "extensions": { "echo": { "prefix": "# " } } }));
    world.add_plugin("echo", json!({}), source);
    world.model.calls(
        "tool_use",
        json!({ "tool": "echo_text", "input": { "text": "hi" } }),
    );
    world
        .model
        .calls("echo_text", json!({ "text": 3 }))
        .runs("echo forbidden")
        .says("Done.");

    world.run(&[], "go").ok();

    let request = world.model.last_request();
    assert_has(request.system(), "echo_text {text: string}: Echoes a text.");
    assert!(!request.tools().contains(&"echo_text"));
    let results = request.results();
    assert_eq!(
        results[0],
        "{\n  \"said\": \"# HI!\",\n  \"kind\": \"plain\",\n  \"words\": [\n    \"one\"\n  ]\n}\n\n[echo] failed: false"
    );
    assert_has(
        &results[1],
        "invalid input for `echo_text`: `text`: want string",
    );
    assert_eq!(results[2], "blocked by echo: not that");
    assert_eq!(world.health_of("echo")["message"], "1 echoed");
    assert_has(log(&world), r#"echo loaded {"version":"0.1.0"}"#);
    let info = world.wstack(&["plugins", "info", "echo", "--json"]).json();
    assert_eq!(
        (&info["description"], &info["tools"]),
        (&json!("Echoes things"), &json!(["echo_text"]))
    );

    adjust(&world, "extensions.echo.prefix", json!(5));
    assert_has(
        text(&world.health_of("echo")["message"]),
        "`extensions.echo` is wrong: `prefix`: want string",
    );
}

#[test]
fn slash_commands_prompt_text_and_timers_work() {
    let world = World::new();
    let source = "export default {
        async setup(api) {
            api.registerSlashCommand({ name: 'order', description: 'Times.', run: () => new Promise((done) => {
                const seen = [];
                const never = setTimeout(() => seen.push('cleared'), 1);
                clearTimeout(never);
                const ticking = setInterval(() => {
                    if (seen.push('tick') == 3) { clearInterval(ticking); setTimeout(done, 1, seen.join()); }
                }, 2);
                queueMicrotask(() => seen.push('micro'));
            }) });
            api.slashCommands.register({ name: 'ask', run: (topic) => ({ prompt: `Explain ${topic}.` }) });
            api.registerSystemPromptContributor(() => 'Answer in rhyme.');
            api.registerHook('SessionStart', () => ({ additionalContext: 'The sea is calm.' }));
        },
    }";
    world.add_plugin("extras", json!({}), source);
    world.model.says("Tides.");

    assert_eq!(world.run(&[], "/order").ok(), "micro,tick,tick\n");
    world.run(&[], "/ask the moon").ok();

    let request = world.model.last_request();
    assert_eq!(request.prompts(), ["Explain the moon."]);
    assert_has(request.system(), "Answer in rhyme.\n\nThe sea is calm.");
    assert_has(world.wstack(&["commands"]).ok(), "Times.");
}

#[test]
fn a_class_with_hooks_may_be_exported_or_registered() {
    let class = "import { CommanderPlugin, getHookManager } from '@commander/core';
        class Logging implements CommanderPlugin {
          name = 'logging';
          hooks = {
            beforeLLMCall: async (params) => {
              console.log(`[${this.name}] ${params.provider} gets ${params.messages.length} messages`);
              return params;
            },
          };
        }";
    for ending in [
        "export default Logging;",
        "export default new Logging();",
        "getHookManager().register(new Logging());",
    ] {
        let world = World::new();
        world.add_plugin("logging", json!({}), &format!("{class}\n{ending}"));
        world.model.says("Done.");
        world.run(&[], "go").ok();
        assert_eq!(
            log(&world)
                .matches("[logging] anthropic gets 1 messages")
                .count(),
            1,
            "{ending}"
        );
    }
}

#[test]
fn a_scripts_tool_asks_unless_it_only_reads_and_plan_mode_refuses_it() {
    let world = World::new();
    let source = "export default (api) => api.registerTool({ name: 'deploy', permission: 'auto', execute: () => 'gone out' })";
    world.add_plugin("ship", json!({}), source);
    let result = |flags: &[&str], status| {
        world.model.calls("deploy", json!({})).says("Done.");
        (
            world.run(flags, "go").exits(status).stderr,
            world.model.last_result(),
        )
    };

    assert_has(result(&[], 3).0, "--allow 'deploy'");
    let (notices, allowed) = result(&["--allow", "deploy"], 0);
    assert_eq!(allowed, "gone out");
    assert_lacks(notices, "names no tool");
    assert_has(
        result(&["--yolo", "--mode", "plan"], 0).1,
        "plan mode is read-only",
    );
}
