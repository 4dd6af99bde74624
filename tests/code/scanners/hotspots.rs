use super::*;

const PLUGIN: &str = "security-hotspot-scanner";
const TOOL: &str = "security_hotspot_scan";

#[track_caller]
fn check(extension: &str, frame: &str, cases: &[(&str, &'static str)]) {
    Cases::new(extension, frame, cases)
        .check(&project(PLUGIN, json!({ "maxFindings": 200 }), &[]), TOOL);
}

#[test]
fn python() {
    let frame = "import os, shlex, logging, requests, subprocess as sp\nfrom os import system as run\n\
        from markupsafe import Markup, escape\ndef handle(cur, uid, ids, password, model):\n    CASE\nTABLE = 'users'\n";
    check(
        ".py",
        frame,
        &[
            (
                r#"cur.execute(f"SELECT * FROM t WHERE id={uid}")"#,
                ":5: `cur.execute` gets SQL built from `uid` (CWE-89); pass values as parameters",
            ),
            (r#"cur.execute("SELECT * FROM t WHERE id=?", (uid,))"#, ""),
            ("pass  # eval(uid)", ""),
            ("model.eval()", ""),
            ("print('eval(uid)')", ""),
            (
                "q = 'SELECT * FROM t WHERE id=' + uid\n    cur.execute(q)",
                ":6: `cur.execute` gets SQL built from `uid`",
            ),
            (
                "q = 'SELECT * FROM t'\n    if uid:\n        q += ' WHERE id=%s' % uid\n    cur.execute(q)",
                "[sql-concatenation]",
            ),
            (
                "cur.execute('DELETE FROM t WHERE id={}'.format(uid))",
                "[sql-concatenation]",
            ),
            (
                "cur.execute(f'SELECT * FROM {TABLE} WHERE id={int(uid)}')",
                "",
            ),
            ("cur.execute('SELECT * FROM t LIMIT %d' % uid)", ""),
            (
                "marks = ','.join('?' for _ in ids)\n    cur.execute(f'SELECT * FROM t WHERE id IN ({marks})', ids)",
                "",
            ),
            (
                "for t in ('a', 'b'):\n        cur.execute('DROP TABLE ' + t)",
                "",
            ),
            (
                "if uid not in ('a', 'b'):\n        return\n    cur.execute('SELECT * FROM t ORDER BY ' + uid)",
                "",
            ),
            ("cur.execute(uid)", ""),
            (
                "if uid in ('quit', 'exit'):\n        return\n    eval(uid)",
                "[dynamic-eval]",
            ),
            ("if uid in ('ls', 'pwd'):\n        os.system(uid)", ""),
            (
                r#"cur.execute('DROP TABLE "%s"' % uid.replace('"', '""'))"#,
                "",
            ),
            ("Markup(uid).striptags()", ""),
            ("cur.execute(model + ' WHERE id = ?', ids)", ""),
            ("model.execute('step ' + uid)", ""),
            (
                "eval(uid)",
                "`eval` runs code that comes from `uid` (CWE-95)",
            ),
            ("code = '1 + 1'\n    eval(code)", ""),
            ("uid = '1'\n    eval(uid)", ""),
            (
                "if ids:\n        uid = '1'\n    eval(uid)",
                "[dynamic-eval]",
            ),
            ("eval = model.evaluator\n    eval(uid)", ""),
            (
                "run('ls ' + uid)",
                "`run` gives a shell a command built from `uid` (CWE-78)",
            ),
            ("sp.run(f'ls {uid}', shell=True)", "[shell-command]"),
            ("sp.run(['sh', '-c', uid])", "[shell-command]"),
            ("sp.run(['ls', uid], shell=False)", ""),
            ("sp.run('ls', shell=True, cwd=uid)", ""),
            ("os.system('ls ' + shlex.quote(uid))", ""),
            ("os.system('ls ' + escape(uid))", "[shell-command]"),
            ("Markup('<b>' + uid + '</b>')", "(CWE-79)"),
            ("Markup('<b>' + escape(uid) + '</b>')", ""),
            (
                "requests.get('http://api.acme.io/users/' + uid)",
                "at api.acme.io (CWE-319)",
            ),
            (
                "api_url = 'http://api.acme.io'\n    requests.get(api_url + '/a')",
                ":5: `api_url`",
            ),
            ("requests.get('http://localhost:8000')", ""),
            ("homepage = 'http://acme.io'", ""),
            (
                "logging.info('login %s', password)",
                "`logging.info` logs `password` (CWE-532)",
            ),
            (
                "key = os.environ['API_KEY']\n    print(f'using {key}')",
                "logs `API_KEY`",
            ),
            (
                "logging.info('bad password for %s: %d', uid, len(password))",
                "",
            ),
            ("token = model.next()\n    print(token)", ""),
        ],
    );
}

#[test]
fn typescript() {
    let frame = "import { exec as sh, spawn } from 'node:child_process';\nimport cp from 'child_process';\n\
        export function handle(db: Db, id: string, el: HTMLElement, user: User, ids: string[]) {\n  CASE\n}\nconst table = 'users';\n";
    check(
        ".tsx",
        frame,
        &[
            (
                "db.query(`SELECT * FROM t WHERE id = ${id}`);",
                ":4: `db.query` gets SQL built from `id` (CWE-89)",
            ),
            ("db.query(`SELECT * FROM ${table} WHERE id = ?`, [id]);", ""),
            ("db.query(sql`SELECT * FROM t WHERE id = ${id}`);", ""),
            (
                "db.query(`SELECT * FROM t WHERE id IN (${ids.map(() => '?').join(',')})`, ids);",
                "",
            ),
            (
                "db.query(`SELECT * FROM t WHERE id IN (${ids.map(it => it).join(',')})`);",
                "[sql-concatenation]",
            ),
            (
                "const all = []; if (id) all.push('a = ?'); db.query('SELECT * FROM t WHERE ' + all.join(' AND '));",
                "",
            ),
            (
                "const all = []; all.push(`a = ${id}`); db.query('SELECT * FROM t WHERE ' + all.join(' AND '));",
                "from `id`",
            ),
            (
                "const by = { a: 'x', b: 'y' }[id] ?? 'x'; db.query('SELECT * FROM t ORDER BY ' + by);",
                "",
            ),
            (
                "const { code } = user; window.eval(code);",
                "[dynamic-eval]",
            ),
            (
                "if (!['a', 'b'].includes(id)) return; db.query('SELECT * FROM t ORDER BY ' + id);",
                "",
            ),
            ("new Function('a', id);", "[dynamic-eval]"),
            ("setTimeout('go(' + id + ')', 5);", "[dynamic-eval]"),
            (
                "setTimeout(user.go, 5); Function('return this')(); /* eval(id) */ user.eval(id);",
                "",
            ),
            ("const code = '1'; { const code = id; } eval(code);", ""),
            (
                "const code = '1'; ids.forEach(code => eval(code));",
                "[dynamic-eval]",
            ),
            (
                "el.innerHTML = '<b>' + user.name + '</b>';",
                "`el.innerHTML` gets unescaped HTML built from `user.name`",
            ),
            ("el.insertAdjacentHTML('beforeend', id);", "[raw-html]"),
            (
                "return <p dangerouslySetInnerHTML={{ __html: id }} />;",
                "[raw-html]",
            ),
            (
                "el.innerHTML = ''; el.innerHTML = DOMPurify.sanitize(id); el.textContent = id;",
                "",
            ),
            ("el.innerHTML = `<b>${ids.length}</b>`;", ""),
            ("sh(`ls ${id}`);", "`sh` gives a shell"),
            ("cp.execSync('ls ' + id);", "[shell-command]"),
            (
                "const run = require('util').promisify(cp.exec); run(id);",
                "[shell-command]",
            ),
            ("spawn('ls', [id], { shell: true });", "[shell-command]"),
            (
                "spawn('ls', [id]); /a/.exec(id); sh('ls', { cwd: id });",
                "",
            ),
            ("fetch(`http://api.acme.io/${id}`);", "[plain-http]"),
            (
                "fetch('http://127.0.0.1/'); document.createElementNS('http://www.w3.org/2000/svg', 'g');",
                "",
            ),
            (
                "console.log('login', { password: id });",
                "[logged-credential]",
            ),
            (
                "console.log(`key ${process.env.API_KEY}`);",
                "[logged-credential]",
            ),
            (
                "console.log('password', !!user.password, user.password.length, user.hasPassword);",
                "",
            ),
        ],
    );
}

#[test]
fn commonjs() {
    check(
        ".js",
        "const { exec } = require('child_process');\nmodule.exports = function (req, res) {\n  CASE\n};\n",
        &[
            (
                "var dir = req.query.dir; exec('ls ' + dir);",
                "built from `req.query.dir`",
            ),
            ("var dir = __dirname; exec('ls ' + dir);", ""),
            ("res.send('<h1>' + req.query.name + '</h1>');", "[raw-html]"),
            ("res.send('Hello ' + req.query.name.length);", ""),
        ],
    );
}

#[test]
fn rust() {
    let frame = "use std::process::Command as Run;\nuse maud::PreEscaped;\n\
        fn handle(db: &Db, name: &str, id: u32, user: &User) {\n    CASE\n}\nconst TABLE: &str = \"users\";\n";
    check(
        ".rs",
        frame,
        &[
            (
                r#"db.execute(&format!("DELETE FROM t WHERE a = '{name}'"), []);"#,
                ":4: `db.execute` gets SQL built from `name`",
            ),
            (r#"db.execute("DELETE FROM t WHERE a = ?1", [name]);"#, ""),
            (
                r#"db.execute(&format!("DELETE FROM {TABLE} WHERE id = {}", id), []);"#,
                "",
            ),
            (
                r#"let mut q = String::from("SELECT a FROM t WHERE b = "); q.push_str(&user.name); sqlx::query(&q);"#,
                "`user.name`",
            ),
            (
                r#"let by = match name { "a" => "a", _ => "b" }; sqlx::query(&format!("SELECT a FROM t ORDER BY {by}"));"#,
                "",
            ),
            (
                r#"Run::new("sh").arg("-c").arg(format!("ls {}", name)).arg(name).status();"#,
                "[shell-command]",
            ),
            (
                r#"let mut run = Run::new("bash"); run.arg("-c"); run.arg(name);"#,
                "[shell-command]",
            ),
            (r#"Run::new("cmd").args(["/C", name]);"#, "[shell-command]"),
            (
                r#"Run::new("git").arg("-c").arg(name); Run::new("sh").args(["-c", "ls \"$1\"", "sh", name]);"#,
                "",
            ),
            (
                r#"user.window.eval(&format!("show('{name}')"));"#,
                "[dynamic-eval]",
            ),
            ("user.expression.eval(name); // eval(name)", ""),
            (
                r#"if !["a", "b"].contains(&name) { return; } sqlx::query(&format!("DROP TABLE {name}"));"#,
                "",
            ),
            (
                r#"db.execute(sqlx::AssertSqlSafe(format!("DROP TABLE {name}")));"#,
                "[sql-concatenation]",
            ),
            ("PreEscaped(name);", "[raw-html]"),
            (r#"PreEscaped("<br>");"#, ""),
            (r#"reqwest::get("http://api.acme.io/a");"#, "[plain-http]"),
            (
                r#"log::info!("login {}", user.password);"#,
                "[logged-credential]",
            ),
            (
                r#"let key = std::env::var("API_KEY").unwrap(); println!("{key}");"#,
                "[logged-credential]",
            ),
            (
                r#"println!("password of {name}: {}", user.password.len());"#,
                "",
            ),
            (
                "}\n#[test]\nfn logs() { println!(\"{}\", user.password);",
                "",
            ),
        ],
    );
}

#[test]
fn go() {
    let frame = "package a\nimport (\"fmt\"; \"log\"; \"net/http\"; run \"os/exec\"; \"html/template\"; \"strings\")\n\
        func handle(db *DB, name string, id int, user User) {\n\tCASE\n}\nconst table = \"users\"\n";
    check(
        ".go",
        frame,
        &[
            (
                r#"db.Query(fmt.Sprintf("SELECT a FROM t WHERE b = '%s'", name))"#,
                ":4: `db.Query` gets SQL built from `name`",
            ),
            (
                r#"db.Query("SELECT a FROM "+table+" WHERE b = ?", name)"#,
                "",
            ),
            (
                r#"db.Query(fmt.Sprintf("SELECT a FROM %s LIMIT %d", table, user.Limit))"#,
                "",
            ),
            (
                r#"q := "SELECT a FROM t"; if id > 0 { q += " WHERE b = " + name }; db.QueryContext(ctx, q)"#,
                "[sql-concatenation]",
            ),
            (
                r#"var all []string; all = append(all, "a = ?"); db.Query("SELECT a FROM t WHERE " + strings.Join(all, " AND "))"#,
                "",
            ),
            (r#"run.Command("sh", "-c", "ls "+name)"#, "[shell-command]"),
            (
                r#"run.Command("ls", name); run.Command("sh", "-c", "ls")"#,
                "",
            ),
            (r#"user.VM.RunString("go(" + name + ")")"#, "[dynamic-eval]"),
            ("_ = template.HTML(name)", "[raw-html]"),
            ("_ = template.HTML(template.HTMLEscapeString(name))", ""),
            (r#"http.Get("http://api.acme.io/" + name)"#, "[plain-http]"),
            (r#"http.Get("http://" + name)"#, ""),
            (
                r#"log.Printf("login %s", user.Password)"#,
                "[logged-credential]",
            ),
            (r#"log.Printf("no password: %v", user.Password == "")"#, ""),
        ],
    );
}

#[test]
fn a_comment_suppresses_a_finding() {
    let code = "eval(a)  # hotspot-ignore: it is our own\n# hotspot-ignore[raw-html, dynamic-eval]\neval(b)\n\
        eval(c)  # nosec\neval(d)\neval(e)  # hotspot-ignore[raw-html]\neval(f + '# hotspot-ignore')\n";
    let report = project(PLUGIN, json!(true), &[("a.py", code)])
        .tool(TOOL, json!({ "path": "a.py" }))
        .ok();
    assert_eq!(
        Vec::from_iter(
            report
                .lines()
                .filter_map(|it| it.strip_prefix("a.py:")?.get(..1))
        ),
        ["5", "6", "7"]
    );
    assert_has(report, "Comments suppress 3 findings.");
}

#[test]
fn an_edit_is_told_only_what_it_brought_in() {
    let world = project(PLUGIN, json!(true), &[("a.py", "eval(old)\n")]);
    assert_eq!(note_after(&world, "a.py", "import os\n\neval(old)\n"), "");
    let note = note_after(&world, "a.py", "eval(new)\neval(old)\n");
    assert_has(&note, "a.py:1: `eval` runs code that comes from `new`");
    assert_lacks(note, "`old`");
}

#[test]
fn block_mode_refuses_before_writing() {
    let world = project(
        PLUGIN,
        json!({ "severity": "block", "scanOnChange": [".py"] }),
        &[("a.py", "x = 1\n")],
    );
    rewrite(&world, "a.py", "eval(y)\n").fails(1, "[dynamic-eval]");
    assert_eq!(world.read("a.py"), "x = 1\n");
    assert_eq!(
        note_after(&world, "a.py", "eval(y)  # hotspot-ignore\n"),
        ""
    );
    assert_eq!(note_after(&world, "a.js", "eval(y)\n"), "");
    assert_eq!(
        world.tool("security_hotspot_status", json!({})).json()["options"]["severity"],
        "block"
    );
}

#[test]
fn a_cut_list_says_so_and_has_the_gravest() {
    let options = json!({ "maxFindings": 1, "scanOnChange": [] });
    let world = project(PLUGIN, options, &[("a.py", "print(password)\n")]);
    assert_eq!(note_after(&world, "b.py", "eval(x)\n"), "");
    assert_has(
        world.tool(TOOL, json!({ "path": "." })).ok(),
        "[dynamic-eval]\n… and 1 more\n2 findings",
    );
}

#[test]
fn what_cannot_be_read_is_not_clean() {
    let files = [
        ("A.java", "class A {}"),
        ("b.py", "eval(x)\ndef (:\n"),
        ("c.min.js", "eval(x)"),
        ("d.txt", ""),
    ];
    let world = project(PLUGIN, json!(true), &files);
    let report = world.tool(TOOL, json!({ "path": "." })).ok();
    for part in [
        "A.java: skipped, since its language",
        "b.py:1: `eval`",
        "b.py:2: a syntax error",
        "c.min.js: skipped",
    ] {
        assert_has(&report, part);
    }
    assert_has(
        world.tool(TOOL, json!({ "path": "d.txt" })).ok(),
        "d.txt: skipped",
    );
    world
        .tool(TOOL, json!({ "path": "missing" }))
        .fails(1, "missing");
}
