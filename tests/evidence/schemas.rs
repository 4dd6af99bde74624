use super::*;

pub const GUARD: &str = "schema-evolution-guard";
const FIRST: &str =
    "CREATE TABLE users (id int PRIMARY KEY, name varchar(80), mail text NOT NULL, key text);\n";
const NEXT: &str = "db/migrations/10_next.sql";

fn database(options: Value) -> World {
    project(GUARD, options, &[("db/migrations/9_first.sql", FIRST)])
}

fn migrate(world: &World, sql: &str) -> String {
    _ = std::fs::remove_file(world.path(NEXT));
    note_after(world, NEXT, sql)
}

/// Replaces a part of `original` through the pipeline.
#[track_caller]
pub fn change(world: &World, path: &str, original: &str, from: &str, to: &str) -> String {
    assert_has(original, from);
    world.write(path, original);
    note_after(world, path, &original.replace(from, to))
}

#[test]
fn migrations_that_lose_data_or_break_clients_are_named() {
    let world = database(json!({}));
    for (sql, finding) in [
        (
            "\nALTER TABLE users ADD COLUMN age int NOT NULL",
            "10_next.sql:2: `users.age` is new and required",
        ),
        (
            "DROP TABLE IF EXISTS public.\"Users\" CASCADE;",
            "the table `users` is dropped, and its rows are lost [schema-dropped]",
        ),
        (
            "DROP TABLE users; CREATE TABLE users (id int);",
            "the table `users` is dropped",
        ),
        (
            "ALTER TABLE users\n  ADD x int,\n  DROP key;",
            ":3: the column `users.key` is dropped",
        ),
        (
            "ALTER TABLE users ALTER name TYPE varchar(20);",
            "from `VARCHAR(80)` to `VARCHAR(20)`",
        ),
        (
            "ALTER TABLE `users` MODIFY `name` varchar(80) NOT NULL; # it's MySQL",
            "`users.name` becomes required",
        ),
        (
            "ALTER TABLE [dbo].[users] ALTER COLUMN [id] smallint\nGO\n",
            "[schema-narrowed]",
        ),
        (
            "SELECT 1;--> statement-breakpoint\nDROP TABLE `users`;",
            ":2: the table `users` is dropped",
        ),
        (
            "ALTER TABLE users ALTER name SET NOT NULL;",
            "[schema-required]",
        ),
        (
            "ALTER TABLE users RENAME COLUMN mail TO email;",
            "[schema-renamed]",
        ),
        (
            "DO $$ BEGIN\n  IF true THEN ALTER TABLE users DROP name; END IF;\nEND $$;",
            ":2: the column `users.name`",
        ),
        (
            "\u{feff}-- +goose Up\r\nTRUNCATE users;\r\n-- +goose Down\r\n",
            ":2: every row of `users`",
        ),
        (
            "CREATE TABLE n (id int, mail text, key text); INSERT INTO n SELECT id, mail, key FROM users;\nDROP TABLE users; ALTER TABLE n RENAME TO users;",
            "`users.name` is dropped",
        ),
    ] {
        assert_has(migrate(&world, sql), finding);
    }
}

#[test]
fn safe_migrations_pass_in_silence() {
    let world = database(json!({}));
    for sql in [
        "CREATE TABLE posts (id int NOT NULL, title text NOT NULL); ALTER TABLE posts ADD body text NOT NULL;",
        "-- DROP TABLE users;\n/* DROP TABLE users; */ INSERT INTO notes VALUES ('DROP TABLE users;');",
        "-- migrate:up\nALTER TABLE users ADD age int;\n-- migrate:down\nALTER TABLE users DROP age;",
        "ALTER TABLE users ADD age int NOT NULL DEFAULT 0, ADD number bigserial NOT NULL, DROP CONSTRAINT c;",
        "ALTER TABLE users ALTER name TYPE text, ALTER id TYPE bigint, ALTER mail DROP NOT NULL;",
        "ALTER TABLE users MODIFY mail longtext NOT NULL, DROP INDEX i, ADD KEY k (name);",
        "UPDATE users SET name = '' WHERE name IS NULL; ALTER TABLE users ALTER name SET NOT NULL;",
        "CREATE TEMP TABLE scratch AS SELECT 1; DROP TABLE scratch; DELETE FROM users WHERE id = 0;",
        "# DROP TABLE users;\nSELECT 1;",
        "ALTER TABLE users RENAME TO people; CREATE VIEW users AS SELECT * FROM people;",
        "ALTER TABLE users ADD COLUMN a Nullable(Decimal(10, 1)) AFTER id, DROP PROJECTION p;",
        "DROP TABLE IF EXISTS posts; CREATE TABLE posts (id int);",
        "CREATE FUNCTION f() RETURNS void AS $$ BEGIN TRUNCATE users; END $$ LANGUAGE plpgsql;",
        "CREATE TRIGGER t AFTER DELETE ON a BEGIN SELECT 1; DELETE FROM users; END;",
        "ALTER PUBLICATION p DROP TABLE users; GRANT TRUNCATE ON users TO app; VACUUM FROBNICATE;",
        &format!(
            "{}INSERT INTO n SELECT * FROM users; DROP TABLE users; ALTER TABLE n RENAME TO users;",
            FIRST.replace("users", "n")
        ),
    ] {
        assert_eq!(migrate(&world, sql), "", "{sql}");
    }
    for path in [
        "migrations/1_a.down.sql",
        "migrations/1_a/down.sql",
        "db/migration/U2__a.sql",
        "queries/a.sql",
    ] {
        assert_eq!(note_after(&world, path, "DROP TABLE users;"), "", "{path}");
    }
    assert_eq!(
        change(
            &world,
            NEXT,
            "DROP TABLE users;",
            "DROP",
            "-- Unused.\nDROP"
        ),
        ""
    );
}

#[test]
fn sql_that_is_not_understood_is_mentioned_and_blocks_nothing() {
    let world = database(json!({ "failSeverity": "block" }));
    let nested = format!(
        "ALTER TABLE users ADD a int NOT NULL DEFAULT {}1{};",
        "(".repeat(5000),
        ")".repeat(5000)
    );
    let chained = format!(
        "ALTER TABLE users ADD a int NOT NULL DEFAULT 1{};",
        "+1".repeat(200_000)
    );
    for (sql, doubt) in [
        (
            "\nALTER TABLE users MODIFY (name VARCHAR2(5) NOT NULL);",
            "at line 2, `MODIFY ( name",
        ),
        ("SELECT 'open;\nDROP TABLE users;", "an open quote"),
        (
            "ALTER TABLE other ALTER a TYPE varchar(5);",
            "no earlier migration says what it was",
        ),
        (&nested, "no known SQL dialect"),
    ] {
        assert_has_all(migrate(&world, sql), &["Not fully analysed", doubt]);
    }
    world.write("long.txt", chained);
    assert_has(
        world.bash("cp long.txt db/migrations/11.sql").ok(),
        "no known SQL dialect",
    );
}

#[test]
fn block_mode_refuses_the_write() {
    let world = database(json!({ "failSeverity": "block", "maxFindings": 1 }));
    let said = rewrite(&world, NEXT, "DROP TABLE a, b, c;")
        .fails(1, "Nothing was written.")
        .stderr;
    assert_has(said, "… and 2 more");
    assert!(!world.has(NEXT));
    assert_eq!(
        world.tool("schema_evolution_status", json!({})).json()["counters"]["blocked"],
        1
    );
    assert_has(
        world.bash(&format!("echo 'DROP TABLE a;' > {NEXT}")).ok(),
        "the table `a` is dropped",
    );
}

#[test]
fn a_file_of_tables_is_compared_with_itself() {
    let world = project(GUARD, json!({ "filePatterns": ["db/structure.sql"] }), &[]);
    assert_has(
        change(&world, "db/structure.sql", FIRST, "name varchar(80), ", ""),
        "`users.name` is dropped",
    );
    assert_eq!(
        change(&world, "db/structure.sql", FIRST, "(80)", "(90)"),
        ""
    );
    assert_eq!(
        change(&world, "schema.prisma", PRISMA, "  bio   String?\n", ""),
        ""
    );
}

const PRISMA: &str = r#"model User {
  id    Int     @id
  name  String  @db.VarChar(80) // Shown to all.
  bio   String?
  site  String  @default("https://example.com")
  role  Role
  posts Post[]
}

model Post {
  id Int @id
}

enum Role {
  ADMIN
  GUEST
}
"#;

#[test]
fn prisma_models_are_compared_as_they_are_stored() {
    let world = project(GUARD, json!({}), &[]);
    let edit = |from, to| change(&world, "prisma/schema.prisma", PRISMA, from, to);
    for (from, to, finding) in [
        (
            "  bio   String?\n",
            "",
            ":1: the column `User.bio` is dropped",
        ),
        ("String?", "String", ":4: `User.bio` becomes required"),
        ("(80)", "(20)", "from `VarChar(80)` to `VarChar(20)`"),
        (
            "  role ",
            "  age Int\n  role ",
            "`User.age` is new and required",
        ),
        ("  GUEST\n", "", "the value `Role.GUEST` is removed"),
        (
            "model Post {\n  id Int @id\n}",
            "",
            "the table `Post` is dropped",
        ),
        ("  GUEST\n}", "", "line 14 is not valid Prisma"),
    ] {
        assert_has(edit(from, to), finding);
    }
    for (from, to) in [
        ("bio   String?", "about String? @map(\"bio\")"),
        ("model Post {", "model Article {\n  @@map(\"Post\")"),
        (
            "  posts Post[]\n",
            "  best Post @relation(fields: [id], references: [id])\n  tags String[]\n",
        ),
        ("  role ", "  age Int @default(0)\n  // old Int\n  role "),
        (" @db.VarChar(80)", ""),
    ] {
        assert_eq!(edit(from, to), "", "{to}");
    }
    world.write("prisma/post.prisma", "model Post {\n  id Int @id\n}\n");
    assert_eq!(edit("model Post {\n  id Int @id\n}", ""), "");
}

#[test]
fn what_was_never_committed_may_be_taken_back() {
    let world = project(GUARD, json!({}), &[("schema.prisma", PRISMA)]);
    ["init -q", "add .", "commit -qm first"]
        .iter()
        .for_each(|it| world.git(it));
    let draft = PRISMA.replace("  role ", "  draft Int?\n  role ");
    assert_eq!(
        change(&world, "schema.prisma", &draft, "  draft Int?\n", ""),
        ""
    );
    assert_has(
        change(&world, "schema.prisma", &draft, "  bio   String?\n", ""),
        "`User.bio` is dropped",
    );
}

#[test]
fn drizzle_tables_and_zod_objects_are_compared() {
    let source = "export const users = pgTable('users', {\n  id: serial().primaryKey(),\n  \
        fullName: varchar('full_name', { length: 80 }),\n});\n\
        export const Login = z.object({ mail: z.string(), kind: z.enum(['a', 'b']), code: z.number().optional() });\n";
    let world = project(GUARD, json!({}), &[]);
    let edit = |from, to| change(&world, "src/schema.ts", source, from, to);
    for (from, to, finding) in [
        (
            "80",
            "20",
            ":3: `users.full_name` changes from `varchar(80)` to `varchar(20)`",
        ),
        (
            "  id:",
            "  age: integer().notNull(),\n  id:",
            "`users.age` is new and required",
        ),
        ("'full_name'", "'name'", "`users.full_name` is dropped"),
        (".optional()", "", "`Login.code` becomes required"),
        (", 'b'", "", "`Login.kind` changes"),
        (
            "mail: z.string(), ",
            "",
            "the field `Login.mail` is removed",
        ),
        (
            "id: serial().primaryKey()",
            "...common",
            "unless a spread brings it in",
        ),
    ] {
        assert_has(edit(from, to), finding);
    }
    for (from, to) in [
        ("fullName", "name"),
        ("  id:", "  age: integer().notNull().default(0),\n  id:"),
        ("z.string()", "Mail"),
    ] {
        assert_eq!(edit(from, to), "", "{to}");
    }
}
