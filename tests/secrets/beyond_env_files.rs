//! Secrets that are in other files than today's `.env`, or that a command shows in another form.

use super::read;
use crate::support::*;

#[test]
fn a_query_for_one_field_does_not_show_what_a_read_would_hide() {
    let world = World::new();
    let passwords = [
        "Hq7vN3kLp2Xw9RtC",
        "Jq6vN3kLp2Xw9RtD77",
        "Winter2024",
        "Kq5vN3kLp2Xw9RtE",
    ];
    for (name, password) in ["a.json", "b.json", "c.json"].into_iter().zip(passwords) {
        world.write(
            name,
            json!({ "db": { "host": "db.internal", "password": password } }).to_string(),
        );
    }
    world.write(
        "settings.php",
        format!("define('DB_PASSWORD', '{}');", passwords[3]),
    );
    world.write("log", format!("tried {}", passwords[3]));
    world
        .model
        .calls("json", json!({ "file": "a.json", "query": ".db.password" }));
    world.model.runs("cut -d'\"' -f10 < b.json");
    world
        .model
        .runs("python3 -c \"import json; print(json.load(open('c.json'))['db']['password'])\"");
    world.model.reads("settings.php").reads("log");
    world
        .model
        .calls("json", json!({ "file": "a.json", "query": ".db.host" }))
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    let results = world.model.last_request().results();
    for result in &results[..5] {
        assert_has(result, "[REDACTED:secret_value]");
    }
    assert_has(&results[5], "db.internal");
    let journal = std::fs::read_to_string(world.journal(&world.latest_session())).unwrap();
    for password in passwords {
        assert_lacks(world.model.last_request().body.to_string(), password);
        assert_lacks(&journal, password);
    }
}

#[test]
fn the_old_values_of_a_tracked_env_file_are_hidden() {
    let world = World::new();
    world.write(".env", "DB_PASSWORD=oldharbor\nPORT=3000\n");
    world.write(".env.example", "DB_PASSWORD=sesame\n");
    for arguments in ["init -q", "add -f .env", "commit -qm start"] {
        world.git(arguments);
    }
    world.write(".env", "DB_PASSWORD=newcanyon\nPORT=3000\n");

    assert_has(
        world.tool("diff", json!({})).ok(),
        "-DB_PASSWORD=[REDACTED:DB_PASSWORD]",
    );
    for command in [
        "git show HEAD:.env",
        "git diff --word-diff",
        "git diff --color=always",
        "git log -p",
    ] {
        assert_has(world.bash(command).ok(), "PORT=3000");
    }

    assert_lacks(world.stored(), "oldharbor");
    assert_has(world.bash("cat .env.example").ok(), "DB_PASSWORD=sesame");
}

#[test]
fn a_password_in_latin_1_is_hidden_however_it_is_decoded() {
    let world = World::new();
    world.write(".env", b"DB_PASSWORD=Cr\xe8me-Harbor\xe9-7741\n");
    world.write(
        "notes.txt",
        b"Log in with Cr\xe8me-Harbor\xe9-7741 today.\n",
    );

    let hidden = "Log in with [REDACTED:DB_PASSWORD] today.";
    assert_has(world.bash("cat notes.txt").ok(), hidden);
    assert_has(
        world.tool("read", json!({ "path": "notes.txt" })).ok(),
        hidden,
    );
    assert_has(
        world.tool("grep", json!({ "pattern": "Log in" })).ok(),
        hidden,
    );
}

#[test]
fn a_key_is_hidden_in_utf_16_in_colour_and_in_part() {
    let world = World::new();
    world.write(".env", "API_KEY=k8Jd2pQ9zLm3Xv7RtYa1B2c3D4e5F6g7\n");
    let wide = "\u{feff}DB_PASSWORD=utf-Sixteen-é616\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    world.write("windows/.env", wide.collect::<Vec<u8>>());

    assert_has(
        world.bash("cat windows/.env").ok().replace('\0', ""),
        "DB_PASSWORD=[REDACTED:DB_PASSWORD]\r",
    );
    assert_has(
        world.bash("grep --color=always Jd2 .env").ok(),
        "API_KEY=[REDACTED:API_KEY]\n",
    );
    assert_has(
        world.bash(". ./.env; printf '%.20s...' $API_KEY").ok(),
        "[REDACTED:API_KEY]...",
    );
}

#[test]
fn a_file_whose_name_says_that_it_is_a_secret_is_hidden() {
    let world = World::new();
    for (path, content) in [
        (
            ".envs/.local/.postgres",
            "POSTGRES_USER=shopkeeper\nPOSTGRES_PASSWORD=marzipan\n",
        ),
        (
            ".pgpass",
            "# host:port:database:user:password\ndb:5432:app:app:hazelnut\n",
        ),
        ("config/master.key", "8f14e45fceea167a5a36dedd4bea2543"),
        ("secrets/db_password.txt", "chestnut\n"),
        ("secrets/db_user.txt", "shopkeeper\n"),
        ("mails/reset_password.txt", "Follow this link.\n"),
    ] {
        world.write(path, content);
    }
    world.write(
        "log",
        "marzipan hazelnut 8f14e45fceea167a5a36dedd4bea2543 chestnut shopkeeper",
    );

    assert_eq!(
        read(&world, "log").trim_end(),
        "1\t[REDACTED:POSTGRES_PASSWORD] [REDACTED:.pgpass] [REDACTED:master.key] [REDACTED:db_password.txt] shopkeeper"
    );
    assert_has(
        read(&world, ".pgpass"),
        "db:5432:app:app:[REDACTED:.pgpass]",
    );
    assert_has(
        read(&world, "mails/reset_password.txt"),
        "Follow this link.",
    );
}
