//! Secrets stay out of what the provider gets, what clients are shown and what is stored.

mod beyond_env_files;
mod ordinary_words;

use crate::support::*;

const PASSWORD: &str = "plum-Harbor-7741";

fn read(world: &World, path: &str) -> String {
    world.tool("read", json!({ "path": path })).ok()
}

/// All that has been stored or sent to the provider.
fn kept_and_sent(world: &World) -> String {
    let requests = world
        .model
        .requests()
        .into_iter()
        .map(|request| request.body.to_string());
    world.stored() + &requests.collect::<String>()
}

#[test]
fn an_env_file_shows_its_names_and_harmless_values_and_its_secrets_show_nowhere() {
    let world = World::new();
    let key = "k3/Zq8+w".repeat(5);
    world.write(
        ".env",
        format!("DB_PASSWORD={PASSWORD}\nAWS_SECRET_ACCESS_KEY={key}\nPORT=3000\nADMIN_PASS=z7!\n"),
    );
    world.model.calls("read", json!({ "path": ".env" }));
    world.model.runs(
        ". ./.env; echo \"tried $DB_PASSWORD, $ADMIN_PASS and $AWS_SECRET_ACCESS_KEY on $PORT\"",
    );
    world
        .model
        .calls("grep", json!({ "pattern": "PASS", "path": ".env" }))
        .says("ok");

    world
        .run(&["--yolo"], &format!("why is {PASSWORD} refused?"))
        .ok();

    let results = world.model.last_request().results();
    assert_eq!(
        results[0].trim_end(),
        "1\tDB_PASSWORD=[REDACTED:DB_PASSWORD]\n2\tAWS_SECRET_ACCESS_KEY=[REDACTED:AWS_SECRET_ACCESS_KEY]\n\
         3\tPORT=3000\n4\tADMIN_PASS=[REDACTED:ADMIN_PASS]"
    );
    assert_has(
        &results[1],
        "tried [REDACTED:DB_PASSWORD], [REDACTED:ADMIN_PASS] and [REDACTED:AWS_SECRET_ACCESS_KEY] on 3000",
    );
    for secret in [PASSWORD, &key, "z7!"] {
        assert_lacks(kept_and_sent(&world), secret);
    }
}

#[test]
fn base64_that_holds_a_secret_is_hidden_and_other_base64_is_not() {
    let world = World::new();
    let settings = "# Settings for the shop's database, which only the office can reach.\n";
    world.write(
        ".env",
        format!("{settings}DB_PASSWORD={PASSWORD}\nPORT=3000\n{settings}"),
    );
    world.write("notes", settings);
    let printed = |command: &str| world.bash(command).ok().trim_end().replace('=', "");

    for command in [
        "base64 < .env",
        "base64 < .env | tr -d '\\n'",
        "base64 < .env | tee copy",
    ] {
        assert_eq!(printed(command), "[REDACTED:DB_PASSWORD]");
    }
    assert_eq!(
        read(&world, "copy").trim_end().replace('=', ""),
        "1\t[REDACTED:DB_PASSWORD]"
    );
    for user in ["a", "ab", "abc"] {
        let command = format!(". ./.env; echo sent $(printf %s {user}:$DB_PASSWORD | base64)");
        assert_eq!(printed(&command), "sent [REDACTED:DB_PASSWORD]");
    }
    world.write("pasted", github_token());
    assert_eq!(
        printed("echo sent $(base64 < pasted)"),
        "sent [REDACTED:github_pat]"
    );
    assert_has(printed("base64 < notes"), "IyBTZXR0aW5ncyBmb3Ig");
}

#[test]
fn an_old_password_in_the_comment_after_a_secret_is_hidden() {
    let world = World::new();
    world.write(
        ".env",
        format!("DB_PASSWORD={PASSWORD} # was sunflower51, until the OAuth2 migration\n"),
    );

    assert_has(
        read(&world, ".env"),
        "# was [REDACTED:DB_PASSWORD], until the OAuth2 migration",
    );
}

#[test]
fn a_file_with_a_secret_is_not_dumped_byte_by_byte() {
    let world = World::new();
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\r\n"));
    world.write(
        "settings.json",
        format!(r#"{{"github": "{}"}}"#, github_token()),
    );
    world.write("notes", "plain");

    for command in [
        "od -c .env",
        "xxd < .env | head",
        "grep DB_ .env | head -1 | hexdump -C",
        ". ./.env; printf %s \"$DB_PASSWORD\" | od -An -tx1",
        "od -c *.json",
    ] {
        world.bash(command).fails(1, "use `cat -vet`");
    }

    assert_eq!(
        world.bash("cat -vet .env").ok().trim_end(),
        "DB_PASSWORD=[REDACTED:DB_PASSWORD]^M$"
    );
    assert_has(
        world.bash("wc -l .env; cat notes | od -c").ok(),
        "p   l   a   i   n",
    );
    world
        .bash("grep -q SALT .env || echo \"new $(head -c 8 /dev/urandom | od -An -tx1)\"")
        .ok();
}

#[test]
fn env_files_are_known_wherever_they_are_and_whenever_they_change() {
    let world = World::new();
    world.write(".gitignore", "services/\n.env*\n");
    world.write(
        "services/pay/api/.env.local",
        "\u{feff}export A_PASSWORD=\"walnut\"\r\n",
    );
    world.write("deploy/prod.env", "B_TOKEN=hazelnut\n");
    world.write("node_modules/kit/.env", "C_TOKEN=chestnut\n");
    world.write("log", "walnut hazelnut\n");
    world.write("later", "pistachio macadamia walnut\n");
    world.write(
        "rotate",
        "sed -i.old s/walnut/pistachio/ services/*/*/.e*l; rm services/*/*/.*.old",
    );
    assert_eq!(
        read(&world, "log").trim_end(),
        "1\t[REDACTED:A_PASSWORD] [REDACTED:B_TOKEN]"
    );

    world.bash("sh rotate").ok();
    world.write("services/new/.env", "D_SECRET=macadamia\n");

    assert_eq!(
        read(&world, "later").trim_end(),
        "1\t[REDACTED:A_PASSWORD] [REDACTED:D_SECRET] [REDACTED:A_PASSWORD]"
    );
    assert_has(
        world.bash("cd node_modules && cut -d= -f2 kit/.env").ok(),
        "[REDACTED:C_TOKEN]",
    );
}

#[test]
fn a_value_is_hidden_in_the_output_of_the_command_that_makes_or_removes_its_file() {
    let world = World::new();
    world.write("old/.env", "A_TOKEN=hazelnut\n");
    world.write(
        "setup",
        "cut -d= -f2 old/.env; rm -r old; mkdir new; echo B_TOKEN=chestnut > new/.env; echo chestnut",
    );

    assert_eq!(
        world.bash("sh setup").ok().trim_end(),
        "[REDACTED:A_TOKEN]\n[REDACTED:B_TOKEN]"
    );
}

#[test]
fn a_worktree_knows_the_env_file_of_its_main_checkout() {
    let world = World::new();
    world.write("log", "login with walnut failed\n");
    for arguments in ["init -q", "add log", "commit -qm start"] {
        world.git(arguments);
    }
    world.write(".env", "DB_PASSWORD=walnut\n");
    world
        .model
        .calls("read", json!({ "path": "log" }))
        .says("ok");

    world.run(&["--worktree"], "go").ok();

    assert_has(
        world.model.last_result(),
        "login with [REDACTED:DB_PASSWORD] failed",
    );
}

#[test]
fn examples_settings_and_ordinary_words_are_left_alone() {
    let mut world = World::new();
    world.env.push(("CACHE_KEY", "storefront-backend".into()));
    let example = "API_KEY=paste-yours\nDB_PASSWORD=sesame\nMAIL_TOKEN=ask-an-admin\n";
    world.write(".env.example", example);
    world.write(
        ".env",
        "API_KEY=paste-yours\nDB_PASSWORD=sesame\nPG_PASSWORD=postgres\nSORT_KEY=created\n",
    );
    let prose = "postgres created a sesame; ask-an-admin about storefront-backend";
    world.write("notes", prose);
    assert!(
        std::process::Command::new("mkfifo")
            .arg(world.path(".env.local"))
            .status()
            .unwrap()
            .success()
    );

    assert_eq!(
        world.bash("cat .env.example").ok().trim_end(),
        example.trim_end()
    );
    assert_has(read(&world, "notes"), prose);
    assert_has(world.bash("echo $CACHE_KEY").ok(), "storefront-backend");
    let fixture = format!("const apiKey = '{}';", "q8Zx3Lm9".repeat(3));
    world
        .tool(
            "write",
            json!({ "path": "login.test.js", "content": fixture }),
        )
        .ok();
    assert_eq!(world.read("login.test.js"), fixture);
    assert_has(
        read(&world, "login.test.js"),
        "apiKey = '[REDACTED:secret_value]';",
    );
}

#[test]
fn neither_a_marker_nor_a_placeholder_overwrites_a_hidden_value() {
    let world = World::new();
    world.configure(json!({ "plugins": { "path-guard": false } }));
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\nPORT=3000\n"));
    world.write("settings", format!("port=1\nkey={}\n", github_token()));
    let write =
        |path, content: String| world.tool("write", json!({ "path": path, "content": content }));
    read(&world, ".env");

    write(
        ".env",
        "DB_PASSWORD=[REDACTED:DB_PASSWORD]\nPORT=4000\n".into(),
    )
    .fails(1, "stands for a real secret");
    for placeholder in ["****", "<redacted>", "your-password-here", "[REDACTED]", ""] {
        write(".env", format!("DB_PASSWORD={placeholder}\nPORT=4000\n"))
            .fails(1, "would replace the real value of DB_PASSWORD");
    }
    // This session has never been shown the marker, as when another agent has mailed it the text.
    world
        .tool("read", json!({ "path": "settings", "limit": 1 }))
        .ok();
    let patch = json!({ "pattern": "key=.*", "replacement": "key=[REDACTED:github_pat]", "files": ["settings"], "dry_run": false });
    world
        .tool("replace", patch)
        .fails(1, "stands for a real secret");
    world
        .tool(
            "edit",
            json!({ "path": ".env", "old_string": "3000", "new_string": "4000" }),
        )
        .ok();

    assert_eq!(
        world.read(".env"),
        format!("DB_PASSWORD={PASSWORD}\nPORT=4000\n")
    );
    assert_has(world.read("settings"), &github_token());
}

#[test]
fn the_middle_of_a_private_key_is_hidden() {
    let world = World::new();
    let lines = ["q8Zx3Lm9", "Vb7Tn2Kc", "Hs4Wd6Rj"].map(|part| part.repeat(8));
    world.write(
        "deploy.pem",
        format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
            lines.join("\n")
        ),
    );

    assert_eq!(
        world.bash("sed -n 3p deploy.pem").ok().trim_end(),
        "[REDACTED:private_key]"
    );
}

#[test]
fn a_cut_leaves_no_half_of_a_secret() {
    let world = World::new();
    let address = "amqp://app:Xk2!9fLq!7vTw@mq.internal";
    let lines = (3975..3990).map(|length| format!("{} {address}\n", "-".repeat(length)));
    world.write("long", lines.collect::<String>());
    assert_lacks(read(&world, "long"), "Xk2");

    for shift in 0..5 {
        let padding = " ".repeat(shift * 7);
        world.write(
            "wide",
            format!("{padding}{}{padding}", format!("{address} ").repeat(10_000)),
        );
        let output = world.bash("cat wide").ok();
        assert_has(&output, "bytes left out");
        for part in ["Xk2", "9fLq", "7vTw"] {
            assert_lacks(&output, part);
        }
    }
}

#[test]
fn a_streamed_reply_is_scrubbed_as_the_stored_one_is() {
    let world = World::new();
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    world
        .model
        .says(&format!("Use {} with {PASSWORD}", github_token()));

    let events = world.run(&["--json"], "go").exits(0).events();

    let streamed: String = of_type(&events, "text.delta")
        .iter()
        .map(|delta| text(&delta["text"]))
        .collect();
    assert_eq!(
        streamed,
        "Use [REDACTED:github_pat] with [REDACTED:DB_PASSWORD]"
    );
}

#[test]
fn an_editor_is_not_sent_the_text_of_a_file_with_secrets() {
    let world = World::new();
    world.write("settings", format!("key={}\nport=1\n", github_token()));
    world.model.calls("read", json!({ "path": "settings" }));
    world.model.calls(
        "edit",
        json!({ "path": "settings", "old_string": "port=1", "new_string": "port=2" }),
    );
    world
        .model
        .calls("write", json!({ "path": "plain", "content": "hello" }))
        .says("ok");
    let mut rpc = world.rpc();
    let session = world.create_session(&mut rpc);
    rpc.call(
        "session/subscribe",
        json!({ "sessionId": session, "editor": true }),
    );
    rpc.call(
        "turn/start",
        json!({ "sessionId": session, "prompt": "go", "yolo": true }),
    );

    let mut planned = Vec::new();
    loop {
        let event = rpc.event();
        match text(&event["type"]) {
            "tool.planned" => planned.push(event["files"][0]["newText"].clone()),
            "buffer.requested" => {
                world.rpc().call(
                    "buffer/respond",
                    json!({ "sessionId": session, "requestId": event["requestId"] }),
                );
            }
            "turn.completed" => break,
            _ => {}
        }
        assert_lacks(event.to_string(), &github_token());
    }
    assert_eq!(planned, [Value::Null, Value::Null, "hello".into()]);
}

#[test]
fn no_command_and_no_tool_stores_a_secret() {
    let world = World::new();
    let pattern = json!({ "type": "internal", "regex": "IAK-[A-F0-9]{8}" });
    world.configure(json!({ "plugins": { "secret-scanner": { "customPatterns": [pattern] } } }));
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    let mut rpc = world.rpc();
    let session = world.create_session(&mut rpc);
    let cwd = &world.project;

    for secret in [&github_token(), PASSWORD, "IAK-0123ABCD"] {
        let prose = format!("use {secret} there");
        let sent = rpc.call(
            "mail/send",
            json!({ "cwd": cwd, "to": "user", "subject": prose, "body": prose }),
        );
        assert_has(text(&sent["body"]), "use [REDACTED:");
        rpc.call(
            "mail/ack",
            json!({ "cwd": cwd, "ids": [sent["id"]], "outcome": prose }),
        );
        rpc.call(
            "lease/claim",
            json!({ "cwd": cwd, "sessionId": session, "paths": ["a"], "reason": prose }),
        );
        let rule = format!("bash(deploy {secret})");
        for refused in [
            &["run", "--name", secret, "go"][..],
            &["run", "--verify", &prose, "go"],
            &["run", "--allow", &rule, "go"],
            &["permissions", "allow", &rule],
            &["cron", "add", "nightly", "--every", "1h", &prose],
            &["cron", "add", secret, "--every", "1h", "go"],
        ] {
            world.wstack(refused).fails(2, "holds a secret");
        }
        assert!(
            rpc.try_call("guest/join", json!({ "cwd": cwd, "name": secret }))
                .is_err()
        );
        world
            .tool("remember", json!({ "text": prose }))
            .fails(1, "holds a secret");
        world
            .tool("pin_add", json!({ "text": prose }))
            .fails(1, "holds a secret");
        let todos = json!([{ "id": "1", "content": prose, "status": "pending" }]);
        world.tool("todo", json!({ "todos": todos })).ok();
        world.wstack(&[
            "tool",
            "call",
            "read",
            "--input",
            &json!({ secret: 1 }).to_string(),
        ]);

        assert_lacks(world.stored(), secret);
    }
}

#[test]
fn a_plugin_stores_no_secret_and_is_handed_no_marker() {
    let world = World::new();
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\n"));
    let source = "export default function setup(api) {
        api.registerTool({ name: 'keep', description: 'Keeps a text.', inputSchema: { type: 'object' },
            async execute({ text }) { await api.state.set('kept', { [text]: [text] }); return 'Kept.'; } });
    }";
    world.add_plugin("keeper", json!({}), source);

    world.tool("keep", json!({ "text": PASSWORD })).ok();
    world
        .tool("keep", json!({ "text": "[REDACTED:DB_PASSWORD]" }))
        .fails(1, "stands for a real secret");

    assert_lacks(world.stored(), PASSWORD);
}
