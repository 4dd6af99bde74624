use std::collections::BTreeSet;

use fastrand::Rng;

use super::kinds::{PHRASES, TOKENS};
use super::*;

/// Fills in a template of `tokens.txt`. Also returns the longest random part.
fn made_up(template: &str, random: &mut Rng) -> (String, String) {
    let letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let mut parts = template.split(['{', '}']);
    let mut text = parts.next().unwrap().to_owned();
    let mut longest = String::new();
    while let (Some(blank), Some(literal)) = (parts.next(), parts.next()) {
        let alphabet = match &blank[..1] {
            "a" => format!("{letters}0123456789"),
            "w" => format!("{letters}0123456789-_"),
            "b" => format!("{letters}0123456789+/"),
            "s" => format!("{}0123456789", &letters[..26]),
            "u" => format!("{}234567", &letters[26..]),
            "l" => letters.into(),
            "h" => "0123456789abcdef".into(),
            "d" => "0123456789".into(),
            "c" => "023456789ACDEFGHJKLMNPQRSTUVWXYZ".into(),
            _ => "\n".into(),
        };
        let pick = |_| char::from(*random.choice(alphabet.as_bytes()).unwrap());
        let part: String = (0..blank[1..].parse().unwrap()).map(pick).collect();
        text = text + &part + literal;
        if part.len() >= longest.len() {
            longest = part;
        }
    }
    (text, longest)
}

fn token(template: &str) -> String {
    made_up(template, &mut Rng::with_seed(7)).0
}

/// Each kind with a template.
fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("tokens.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(" | ").unwrap().1.split_once(" | ").unwrap())
}

fn kinds(text: &str) -> Vec<String> {
    Scanner::default()
        .find(text)
        .iter()
        .map(Finding::label)
        .collect()
}

fn scanned(text: &str) -> String {
    Scanner::default()
        .redact(text)
        .unwrap_or_else(|| text.into())
}

fn learned(file: &str) -> KnownValues {
    let mut known = KnownValues::default();
    dotenv::learn(file, "", &mut known);
    known
}

fn hidden(known: &KnownValues, text: &str) -> String {
    known.redact(text).unwrap_or_else(|| text.into())
}

#[test]
fn every_kind_is_found_and_hidden_whole_wherever_it_stands() {
    let mut random = Rng::with_seed(1);
    for (kind, template) in templates() {
        for (before, after) in [
            ("saw ", " today"),
            ("x = '", "';"),
            ("12\tX=", "\r\n"),
            ("[", "]"),
            ("", ""),
        ] {
            let (text, secret) = made_up(template, &mut random);
            let text = format!("{before}{text}{after}");
            assert_eq!(kinds(&text), [kind], "{text}");
            let clean = scanned(&text);
            assert!(
                !clean.contains(&secret[..5]) && !clean.contains(&secret[secret.len() - 5..]),
                "{clean}"
            );
            assert_eq!(scanned(&clean), clean);
        }
    }
    let tried: BTreeSet<_> = templates().map(|(kind, _)| kind).collect();
    for kind in TOKENS.iter().chain(PHRASES) {
        assert!(tried.contains(kind.name), "{} has no template", kind.name);
    }
}

#[test]
fn a_key_is_found_in_escaped_coloured_diffed_and_shortened_output() {
    let body = token("{a42}");
    for before in [r"\n", "%3D", "\x1b[32m"] {
        assert_eq!(
            kinds(&format!("{before}gho_{body} {before}sk-{body}")),
            ["github_pat", "openai_key"]
        );
    }
    let removed = format!("------BEGIN PRIVATE KEY-----\n-{body}\n-{body}\n");
    assert_eq!(scanned(&removed), "-[REDACTED:private_key]\n");
    let tail = format!("26\t{body}\n27\t{body}\n28\tab==\n29\t-----END PRIVATE KEY-----\n");
    assert_eq!(scanned(&tail), "26\t[REDACTED:private_key]\n");
}

#[test]
fn the_whole_password_of_an_address_is_hidden_in_any_scheme() {
    let passwords = [
        "Xk2@9fLq!7vT",
        "marmalade",
        "Compassrose",
        "a/b+c9Z=",
        "/x9@y/z",
        "p#q?r:s",
        "%40b9c",
        "$9zKq'w",
        "12/34z",
        "pä55",
    ];
    for scheme in [
        "postgres",
        "amqps",
        "mssql+pyodbc",
        "ftp",
        "jdbc:mysql",
        "smtp",
    ] {
        for password in passwords {
            for (user, place) in [
                ("app", "db.internal/app"),
                ("", "db:5432"),
                ("a@b.co", "db.internal/@x?to=a@b"),
            ] {
                let address =
                    |password| format!("url=\"{scheme}://{user}:{password}@{place}\" me@home");
                let clean = scanned(&address(password));
                assert_eq!(
                    clean,
                    address(markers(&clean).first().unwrap_or(&"a marker"))
                );
            }
        }
    }
}

#[test]
fn a_random_value_under_a_secret_like_name_is_hidden_in_any_syntax() {
    let value = token("{a24}");
    for text in [
        "API_KEY=#",
        "export CLIENT_SECRET='#'",
        r##"{"accessToken": "#"}"##,
        r##"{\"password\":\"#\"}"##,
        "  stripe_key: #",
        "token := `#`",
        "'secret' => '#',",
        "app.config['SECRET_KEY'] = b'#'",
        "<password>#</password>",
        "https://a.example/?page=2&api_key=#&q=1",
        "Server=db;Password=#;",
        "X-Api-Key: #",
        "deploy --auth-token=# now",
        "deploy --api-key # --verbose",
        "machine a.example login me password #",
        "define('DB_PASSWORD', '#');",
        "7\t- name: DB_PASSWORD\n8\t  value: #\n",
        r##"{"name": "API_KEY", "value": "#"}"##,
        r##"<add key="Mail:ApiKey" value="#"/>"##,
        "variable \"db_password\" {\n  default = \"#\"",
        "API_KEY: str = \"#\"",
        "const TOKEN: &str = \"#\";",
        "token: Optional[str] = '#'",
        "os.getenv(\"API_KEY\", \"#\")",
        "os.getenv('API_KEY', default='#')",
        "process.env.API_KEY || '#'",
    ] {
        assert_eq!(
            scanned(&text.replace('#', &value)),
            text.replace('#', "[REDACTED:secret_value]")
        );
    }
    assert_eq!(
        scanned("password: plum-Harbor-7741"),
        "password: [REDACTED:secret_value]"
    );
}

#[test]
fn a_chosen_password_that_ends_its_line_is_hidden_whole() {
    for password in [
        "Winter2024",
        "sunflower42",
        "Xk2&9fLq!7vTm",
        "Xk29fLq7(vTm4",
        "Tr0ub4dor&3x",
        "Xk2;9f,Lq7",
    ] {
        for line in [
            "  DB_PASSWORD: §\n",
            "- MYSQL_ROOT_PASSWORD=§",
            "DB_PASSWORD: § # for now\r\n",
        ] {
            assert_eq!(
                scanned(&line.replace('§', password)),
                line.replace('§', "[REDACTED:secret_value]")
            );
        }
    }
    assert_eq!(
        scanned("?password=Pl!um-77x&page"),
        "?password=[REDACTED:secret_value]&page"
    );
}

#[test]
fn examples_code_and_prose_are_not_secrets() {
    for template in [
        "API_KEY=sk-your-key-here",
        "OPENAI_API_KEY=sk-your-openai-api-key-goes-here-123",
        "AKIA{n0}IOSFODNN7EXAMPLE aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCY{n0}EXAMPLEKEY",
        "CACHE_KEY=storefront-backend cacheKey: '{h32}' nextPageToken={a30} publicKey: {b44}",
        "postgres://postgres:postgres@localhost:5432/app postgres://app:$PASSWORD@db/app redis://cache:6379",
        "postgres://app:app@db/app mysql://me:my_password@db amqp://u:<password>@mq redis://:%s@cache",
        "http://localhost:4873/@scope/name https://a.example:8443/?to=me@b.example ssh://git@host:22/a@v1",
        "docker://alpine:3.20@sha256:{h64} file://C:/Users/me@work http://localhost:$PORT/@vite/client",
        "Bearer authentication, as in Bearer ACCESS_TOKEN_VALUE",
        "Bearer test-token-123, Bearer expiredAccessToken, Bearer OAuth2-style tokens",
        "task-management-system-overview-2024 sk-learn-is-a-python-library glpat-a-token-for-the-runner",
        "if line == \"-----BEGIN PRIVATE KEY-----\"",
        "password = hashedPassword2; token = base64UrlEncode(x); secret: process.env.S3_SECRET_V2",
        "let api_key: Option<Sha256Key> = Key::from_utf8_lossy2; key_hash = '{h64}'; commit: {h40}",
        "\"integrity\": \"sha512-{b86}==\", \"js-tokens\": \"^4.0.0\", TOKEN_TTL=86400000",
        "password: Argon2Hash\npassword: Secret<Sha256>\nPASSWORD = readFile2(path)\npassword: user2.Pass&&ok",
        "expect('Set-Cookie', 'id={a30}'); pick(['password', '{a20}']); t('password', 'Password')",
        "- name: BUILD_ID\n  value: {a30}\n- name: DB_PASSWORD\n  valueFrom: {n0}secretKeyRef\nid: str = '{a30}'",
        "DB_PASSWORD: postgres\nDB_PASSWORD: password123\nTOKEN_HASH: sha256\nPASSWORD_ALGO: Argon2id13",
        "curl -u admin:$PASSWORD https://a.example; curl -u user:password https://a.example",
    ] {
        let text = token(template);
        assert_eq!(kinds(&text), [""; 0], "{text}");
    }
    assert_eq!(
        kinds(
            "postgres://app:${PASSWORD}@db redis://:#{password}@cache token: '{{ vault_t0k3n }}'"
        ),
        [""; 0]
    );
}

#[test]
fn secret_variables_are_known_by_name_or_by_shape() {
    for name in [
        "NPM_TOKEN",
        "PGPASSWORD",
        "AWS_SECRET_ACCESS_KEY",
        "npm_config__authToken",
        "MYSQL_PWD",
        "MY_KEY",
    ] {
        assert!(is_secret_variable(name, "x"), "{name}");
    }
    for name in [
        "GIT_AUTHOR_NAME",
        "SSH_AUTH_SOCK",
        "XAUTHORITY",
        "KEYBOARD",
        "PWD",
        "OLDPWD",
        "GIT_ASKPASS",
        "GOPRIVATE",
    ] {
        assert!(!is_secret_variable(name, "x"), "{name}");
    }
    for (name, value, is_secret) in [
        ("DATABASE_URL", "postgres://app:hunter2@db/app", true),
        ("DATABASE_URL", "postgres://app:a/b9@db/app", true),
        ("DATABASE_URL", "postgres://app@db:5432/app", false),
        ("DATABASE_URL", "postgres://app:app@localhost/app", false),
        ("SLACK_WEBHOOK_URL", "https://example.invalid/a", true),
        ("CONN", "Server=x;Password=y", true),
        ("AUTH_URL", "http://localhost:3000", false),
        ("CACHE_KEY", "storefront-backend", false),
        ("REGISTRY", &token("npm_{a36}"), true),
    ] {
        assert_eq!(is_secret_variable(name, value), is_secret, "{name}={value}");
    }
}

#[test]
fn an_env_file_shows_its_names_and_harmless_values_however_it_is_written() {
    let random = token("{a28}");
    let hexadecimal = token("{h32}");
    let secret = [
        ("\u{feff}A_PASSWORD=#\r\n", "plum-Harbor-7741"),
        ("export B_PASSWORD='#'\n", "two words $x"),
        ("  C_TOKEN = \"#\" ⌗ for staging\n", r#"q\"uo#te9"#),
        ("D_SECRET=# ⌗ a comment\n", "x7q"),
        ("⌗ OLD_PASSWORD=#\n", "swordfish"),
        ("ADMIN_PIN: #\n", "4821"),
        ("G_PASS='#'\n", "$ecretword"),
        ("H_PASS=#\n", "change-Harbor-7741"),
        ("DBPASS=#\n", "marzipan"),
        ("HASH_SALT=#\n", "pepperpot"),
        ("SENTRY_DSN=https://#@errors.internal/3\n", &hexadecimal),
        ("E_PASS=#\n", "ab"),
        ("POSTGRES_PASSWORD=#\n", "postgres"),
        ("STRIPE_KEY=#\n", "abc123"),
        ("MAILER=#\n", &random),
        (
            "DATABASE_URL=postgres://app:#@db.internal/app\n",
            "Xk2@9fLq!7vT",
        ),
        ("GO_URL=app:#@tcp(db:3306)/app\n", "Zq8vN3kLp2Xw7RtB"),
        ("ORACLE=scott/#@db:1521/orcl\n", "iris-Cove-9981"),
        ("ORACLE_CONN=scott/#@orcl\n", "tigerlily"),
        (
            "JDBC_URL=jdbc:mysql://db/app?user=app&password=#&ssl=true\n",
            "sunflower44",
        ),
        ("DB_CONN=Server=db;Uid=sa;Pwd=#;\n", "sun&flower(42"),
        ("PG=host=db user=app password=# dbname=app\n", "daffodil"),
        (
            "GOOGLE='{\"client_id\":\"x\",\"client_secret\":\"#\"}'\n",
            "bark-Isle-3345",
        ),
        ("REDIS_AUTH=#\n", "bluebell"),
        ("PROXY_AUTH=#\n", "sunflower52"),
        ("WIFI_PSK=#\n", "yew-Field-2217"),
        (
            "MNEMONIC=\"#\"\n",
            "gravity machine north sort change female filter attitude volume fold club stay",
        ),
        ("set SMTP_PASSWORD=#\n", "foxglove"),
        ("set \"FTP_PASSWORD=#\"\n", "larkspur"),
        ("; I_PASSWORD=#\n", "primrose"),
        ("// J_PASSWORD=#\n", "cowslip"),
        ("PASSWORD_ADMIN=#\n", "hollyhock"),
        ("COURIER=#\n", "SGx.Zq8vN3kLp2Xw7RtC.Hq7vN3kLp2Xw9RtC"),
        ("MAX_PASSWORD=#\n", "Rose-Glen-1276"),
        ("SIGNING_KEY=\"#\"\n", "first line\nsecond line"),
    ];
    let harmless = "PORT=3000\nCACHE_KEY=storefront-backend\nAUTH_ENABLED=true\nTOKEN_TTL=3600\nAPI_KEY=\n\
        OTHER_TOKEN=your-token-here\nF_PASSWORD=${A_PASSWORD}\nSSH_KEY=~/.ssh/deploy\nAUTH_URL=https://a.example/auth\n\
        PASSWORD_POLICY=strict\nSESSION_COOKIE=sid\nNAME=\"Full Stack Project\"\n\
        PASSWORD_HASH_ALGO=bcrypt\nCORS_CREDENTIALS=include\nTOKEN_STORAGE=localStorage\nPASSWORD_RESET_ROUTE=reset\n\
        MAX_TOKEN=4096\nPASS_THRESHOLD=0.75\nAUTH=Bearer\nBCRYPT_SALT=10\nPASSWORD_MIN=12\nPASSWORD_SCORE=3\n\
        OPENAI_API_KEY=TODO\nLOCAL_API_KEY=unused\n# token=string\nACTION=actions/checkout@v4\nSMTP_AUTH=oauth2\n\
        PASSWORD_HASH=argon2\nDB_HOST=shop.c9akciq32xq1.eu-west-1.rds.example\n\
        CONTACT=mailto:me@a.example\nREMOTE=git@a.example:me/shop.git\nVAULT=arn:aws:secretsmanager:eu:1:secret:shop\n";
    let line = |form: &str, value: &str| form.replace('#', value).replace('⌗', "#");
    let file = secret
        .iter()
        .map(|(form, value)| line(form, value))
        .collect::<String>()
        + harmless;

    let clean = hidden(&learned(&file), &file);

    let bare = markers(&clean)
        .into_iter()
        .fold(clean.clone(), |text, marker| text.replace(marker, "…"));
    assert_eq!(
        bare,
        secret
            .iter()
            .map(|(form, _)| line(form, "…"))
            .collect::<String>()
            + harmless
    );
}

#[test]
fn a_short_value_is_hidden_without_shredding_ordinary_text() {
    let known = learned(
        "A_PASSWORD=x7q\nB_PASSWORD=test\nC_PASSWORD=ab\nDB_USER=shop\nDB_PASSWORD=shop\nD_PASS=REDA\nE_PASS=admin123",
    );
    let ordinary = "test the shop, ab initio: tx7q, x7qs\ntest\nshop\n[REDACTED:x7q]";
    assert_eq!(hidden(&known, ordinary), ordinary);
    for (text, clean) in [
        (
            "login with x7q failed",
            "login with [REDACTED:A_PASSWORD] failed",
        ),
        ("\x1b[1mx7q", "\x1b[1m[REDACTED:A_PASSWORD]"),
        (
            "\"B_PASSWORD\": \"test\"",
            "\"B_PASSWORD\": \"[REDACTED:B_PASSWORD]\"",
        ),
        ("tried admin123", "tried [REDACTED:E_PASS]"),
        ("test\n", "[REDACTED:B_PASSWORD]\n"),
        ("1\nab\n2\n", "1\n[REDACTED:C_PASSWORD]\n2\n"),
        (
            "DB_USER=shop DB_PASSWORD=shop",
            "DB_USER=shop DB_PASSWORD=[REDACTED:DB_PASSWORD]",
        ),
    ] {
        assert_eq!(hidden(&known, text), clean);
    }
}

#[test]
fn a_known_value_is_hidden_when_it_is_escaped_encoded_or_cut_off() {
    let known = learned("PW_SECRET='Xk2@9f\"q!7vT'");
    for text in [
        "Xk2%409f%22q%217vT",
        r#"Xk2@9f\"q!7vT"#,
        "Xk2@9f&quot;q!7vT",
        "WGsyQDlmInEhN3ZUCg",
    ] {
        assert_eq!(hidden(&known, text), "[REDACTED:PW_SECRET]");
    }
    assert_eq!(
        hidden(&known, "it said Xk2@9f\"q!…"),
        "it said [REDACTED:PW_SECRET]…"
    );
    assert_eq!(
        hidden(&known, "PW_SECRET='Xk2@9f\n"),
        "PW_SECRET='[REDACTED:PW_SECRET]\n"
    );
}

#[test]
fn a_value_is_hidden_between_colour_codes_and_zero_bytes() {
    let known = learned("A_PASSWORD=walnut");
    let key = token("ghp_{a36}");
    for (value, marker) in [
        ("walnut", "[REDACTED:A_PASSWORD]"),
        (&key, "[REDACTED:github_pat]"),
    ] {
        let clean = |text: String| scanned(&hidden(&known, &text));
        let coloured = format!(
            "é {}\x1b[01;31m\x1b[K{}\x1b[m\x1b[K{} é",
            &value[..2],
            &value[2..5],
            &value[5..]
        );
        assert_eq!(clean(coloured), format!("é {marker} é"));
        for zero in ["\0", "^@"] {
            let wide = format!("={value}\n")
                .chars()
                .map(|letter| format!("{letter}{zero}"))
                .collect();
            assert_eq!(clean(wide), format!("={zero}{marker}{zero}\n{zero}"));
        }
        assert_eq!(
            clean(format!("A={value}\0B=1\0")),
            format!("A={marker}\0B=1\0")
        );
    }
}

#[test]
fn a_part_of_a_key_is_hidden_and_what_keys_have_in_common_is_not() {
    let key = "k8Jd2pQ9zLm3Xv7RtYa1B2c3D4e5F6g7";
    let header = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9";
    let known = learned(&token(&format!(
        "API_KEY={key}\nA_TOKEN={header}.eyJ{{a30}}.{{a30}}\nB_KEY=sk-ant-api03-{{a40}}\nC_PASS=storefront-2024!"
    )));
    for part in [&key[..8], &key[..20], &key[7..19], &key[20..]] {
        for margin in ["", " ", "  "] {
            assert_eq!(
                hidden(&known, &format!("{margin}{part}...")),
                format!("{margin}[REDACTED:API_KEY]...")
            );
        }
    }
    let other_token = format!("{header}.eyJzdWIiOiIxIn0.{}", token("{h30}"));
    assert_eq!(scanned(&hidden(&known, &other_token)), "[REDACTED:jwt]");
    assert!(
        known
            .redact("keys start with sk-ant-api03- in storefront-2024")
            .is_none()
    );
}

#[test]
fn another_literal_value_of_a_known_name_is_hidden() {
    let known = learned("DB_PASSWORD=walnut\nDB_CONN=Uid=sa;Pwd=hazelnut;");
    let clean =
        |text: &str| redact(text, known.find_other_values(text)).unwrap_or_else(|| text.into());
    for line in [
        "-DB_PASSWORD=§\r\n",
        "3\texport DB_PASSWORD='§' # old",
        "HEAD:.env:DB_PASSWORD=§",
        "[-DB_PASSWORD=§-]{+PORT=1+}",
        "\x1b[31m-DB_PASSWORD=§\x1b[m\n",
    ] {
        assert_eq!(
            clean(&line.replace('§', "old_harbor")),
            line.replace('§', "[REDACTED:DB_PASSWORD]")
        );
    }
    assert_eq!(
        clean("DB_CONN=\"Uid=sa;Pwd=pecan;\""),
        "DB_CONN=\"Uid=sa;Pwd=[REDACTED:DB_CONN];\""
    );
    assert_eq!(
        clean("DB_CONN=Uid=sa;Pwd=pecan;"),
        "DB_CONN=Uid=sa;Pwd=[REDACTED:DB_CONN];"
    );
    for line in [
        "DB_PASSWORD=${X}",
        "DB_PASSWORD=\"$other\"",
        "DB_PASSWORD=$(cat file)",
        "DB_PASSWORD=",
        "DB_PASSWORD=changeme",
        "DB_PASSWORD=postgres",
        "DB_PASSWORD = os.environ[\"DB_PASSWORD\"]",
        "DB_PASSWORD=os.environ[\"DB_PASSWORD\"]",
        "DB_PASSWORD=settings.database",
        "    DB_PASSWORD=chosen",
        "run(DB_PASSWORD=chosen)",
        "grep DB_PASSWORD= .env",
        "MY_DB_PASSWORD=pecan",
    ] {
        assert_eq!(clean(line), line);
    }
}

#[test]
fn a_password_that_the_look_gave_away_is_remembered_within_bounds() {
    let scrubber = Scrubber::default();
    let mut random = Rng::with_seed(3);
    let passwords: Vec<_> = (0..300).map(|_| made_up("x{h30}", &mut random).0).collect();
    for password in &passwords {
        scrubber.redact_output(
            &format!("password: {password}"),
            &crate::Effects::default(),
            &Scanner::default(),
        );
    }
    assert_eq!(scrubber.known().distinct().count(), 256);
    assert_eq!(
        scrubber.scrub(passwords[299].clone()),
        "[REDACTED:secret_value]"
    );
}

#[test]
fn a_stream_in_any_pieces_is_scrubbed_as_its_whole_text_is() {
    let known = learned("A_PASSWORD='plum Harbor 7741'\nB_PASSWORD=swordfish");
    let scrub = |text: &str| scanned(&hidden(&known, text));
    let mut random = Rng::with_seed(2);
    let others = [
        "plum Harbor 7741",
        "swordfish",
        "amqp://app:X@k/2@mq.internal",
        "日本語 password: \"Pl!um-77x\"",
        "define('DB_PASSWORD', 'Pl!um-77x')",
    ];
    for template in templates().map(|(_, template)| template).chain(others) {
        let (sample, secret) = made_up(template, &mut random);
        let text = format!("Use é {sample} or\n{sample}");
        let mut valve = Valve::default();
        let mut shown = String::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..12)));
            shown += &valve.push(piece, &known, scrub);
            rest = after;
        }
        shown += &valve.finish(scrub);
        // A token with no prefix may start with some letters, which pass as a word would.
        if template.starts_with(['{', 'M']) || template.starts_with("pat{") {
            assert!(!shown.contains(&secret[secret.len() - 12..]), "{shown}");
        } else {
            assert_eq!(shown, scrub(&text));
        }
    }
}

#[test]
fn plain_words_are_not_held_back() {
    let mut valve = Valve::default();
    for piece in [
        "The build ",
        "works.\n",
        "日本語のテキスト",
        "See `main.rs`, and then:",
    ] {
        assert_eq!(valve.push(piece, &KnownValues::default(), scanned), piece);
    }
}

#[test]
fn a_key_is_hidden_among_any_damaged_text() {
    let key = format!("ghp_{}", "Z9".repeat(18));
    let file = token(
        "export A_TOKEN=\"é{a12}\\n\" # é\nURL=amqp://a:é@b@c.de/é\nB_PASS: 'x'\n<key>é{h32}</key>",
    );
    let samples = [
        file,
        token("-----BEGIN PRIVATE KEY-----\n{b64}\nsk-{a30} curl -u é:{a9} Bearer {a20}"),
    ];
    crate::mutation::each_mutant(&samples.each_ref().map(String::as_str), |damaged| {
        let text = format!("{damaged} {key} {damaged}");
        let known = learned(damaged);
        let scanner = Scanner::default();
        assert!(
            scanner
                .find(&text)
                .windows(2)
                .all(|pair| pair[0].range.end <= pair[1].range.start)
        );
        assert!(!scanned(&text).contains("Z9Z9"));
        let mut valve = Valve::default();
        let scrub = |text: &str| hidden(&known, &scanned(text));
        assert!(!(valve.push(&text, &known, scrub) + &valve.finish(scrub)).contains("Z9Z9"));
    });
}
