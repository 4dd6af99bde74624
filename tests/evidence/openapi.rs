use super::schemas::{GUARD, change};
use super::*;

const API: &str = "openapi: 3.0.3
paths:
  /users/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: string } }
    get:
      parameters:
        - { name: limit, in: query, schema: { type: integer, maximum: 100 } }
      responses:
        200:
          content:
            application/json:
              schema: { $ref: '#/components/schemas/User' }
    put:
      requestBody:
        content:
          application/json:
            schema: { $ref: '#/components/schemas/Update' }
      responses:
        204: { description: Done }
components:
  schemas:
    User:
      required: [mail]
      properties:
        mail: { type: string }
        boss: { $ref: '#/components/schemas/User' }
    Update:
      allOf:
        - required: [name]
          properties:
            name: &text { type: string, maxLength: 80 }
            note: *text
            role: { type: string, enum: [admin, guest] }
";
const UPDATE: &str = "{ $ref: '#/components/schemas/Update' }";

#[test]
fn changes_that_break_a_client_are_named() {
    let world = project(GUARD, json!({}), &[]);
    for (from, to, finding) in [
        ("    put:", "    post:", ":3: `PUT /users/{id}` is removed"),
        (
            "in: query,",
            "in: query, required: true,",
            ":8: in requests, `GET /users/{id} query.limit` becomes required",
        ),
        ("maximum: 100", "maximum: 10", "stricter `maximum`"),
        (
            "[name]",
            "[name, role]",
            ":34: in requests, `Update.role` becomes required [schema-required]",
        ),
        (
            "[admin, guest]",
            "[admin]",
            "`Update.role` no longer takes `guest`",
        ),
        (
            "        mail: { type: string }\n",
            "",
            ":23: in responses, `User.mail` is removed",
        ),
        (
            "      required: [mail]\n",
            "",
            "`User.mail` may now be missing [schema-loosened]",
        ),
        (
            "mail: { type: string }",
            "mail: { type: integer }",
            "changes from string to integer",
        ),
        ("204", "202", "`PUT /users/{id} 204` is removed"),
        (
            UPDATE,
            "{ $ref: 'absent.yaml' }",
            "`absent.yaml` leads to nothing",
        ),
        ("[mail]", "[mail", "has a syntax error"),
    ] {
        assert_has(change(&world, "api/openapi.yaml", API, from, to), finding);
    }
}

#[test]
fn compatible_changes_pass_in_silence() {
    let update =
        "properties: { name: { type: string }, note: { type: string }, role: { type: string } }";
    let world = project(GUARD, json!({}), &[("api/parts/update.yaml", update)]);
    for (from, to) in [
        (
            "{id}:\n    parameters:\n      - { name: id",
            "{user}:\n    parameters:\n      - { name: user",
        ),
        ("User", "Person"),
        ("[mail]", "[mail, boss]"),
        ("[name]", "[]"),
        ("[admin, guest]", "[admin, guest, owner]"),
        ("type: integer, maximum: 100", "type: number"),
        (
            "mail: { type: string }",
            "mail: { type: string, maxLength: 5 }\n        age: { type: integer }",
        ),
        (
            UPDATE,
            &format!("{{ oneOf: [{{ type: string }}, {UPDATE}] }}"),
        ),
        (UPDATE, "{ $ref: './parts/update.yaml' }"),
        ("\n", "\r\n"),
    ] {
        assert_eq!(
            change(&world, "api/openapi.yaml", API, from, to),
            "",
            "{to}"
        );
    }
}

#[test]
fn swagger_on_one_line_of_json_is_read() {
    let body = json!({ "in": "body", "name": "pet", "schema": { "$ref": "#/definitions/Pet" } });
    let api = json!({
        "swagger": "2.0",
        "paths": { "/pets": { "post": { "parameters": [body] } } },
        "definitions": { "Pet": { "properties": { "age": { "type": "number" } } } },
    });
    let world = project(GUARD, json!({}), &[]);
    assert_has(
        change(
            &world,
            "openapi.json",
            &api.to_string(),
            "number",
            "integer",
        ),
        "`Pet.age` changes from number to integer",
    );
}

#[test]
fn deep_and_exploding_documents_are_survived() {
    let world = project(GUARD, json!({}), &[]);
    let deep = format!("{}1{}", "[".repeat(50_000), "]".repeat(50_000));
    assert_has(
        change(&world, "openapi.json", "{\"a\": 1}", "1", &deep),
        "Not fully analysed",
    );
    assert_has(
        change(
            &world,
            "openapi.yaml",
            API,
            "3.0.3",
            &format!("\n {}1", "- ".repeat(50_000)),
        ),
        "nested too deeply",
    );

    let level = |at: usize| {
        format!(
            "    L{at}: {{ properties: {{ a: &l{at} {{ $ref: '#/components/schemas/L{}' }}, b: *l{at} }} }}\n",
            at + 1
        )
    };
    let chain = API.replace("schemas/Update", "schemas/L0")
        + &String::from_iter((0..400).map(level))
        + "    L400: {}\n";
    assert_has(
        change(&world, "openapi.yaml", &chain, "3.0.3", "3.1.0"),
        "nested too deeply",
    );
}
