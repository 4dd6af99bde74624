//! OpenAPI 3 and Swagger 2 descriptions, operation by operation.

mod document;
mod payloads;
mod references;
mod shape;

use std::collections::BTreeMap;

use self::document::Node;
use self::payloads::{Direction, Payloads, Place};
use self::references::Description;
use super::{Comparison, Neighbours, Rule, incomparable};
use crate::{Gap, Text};

const METHODS: [&str; 8] = [
    "get", "put", "post", "delete", "patch", "head", "options", "trace",
];

struct Operation {
    /// Such as `GET /users/{id}`.
    name: String,
    node: Node,
    /// By where each goes and its name; for one in the path, its position.
    parameters: BTreeMap<(String, String), Node>,
    body: Option<Node>,
}

struct Judge<'a> {
    payloads: Payloads<'a>,
    found: Comparison,
}

pub fn compare(before: &Text, after: &Text, neighbours: &Neighbours) -> Result<Comparison, Gap> {
    let new = Description::new(Node::parse(after)?, neighbours);
    let old = Description::new(Node::parse(before).map_err(incomparable)?, neighbours);
    let mut judge = Judge {
        payloads: Payloads::new(&old, &new),
        found: Comparison::default(),
    };
    let (had, has) = (operations(&old), operations(&new));
    let paths = new.root.get("paths");
    let routes = BTreeMap::from_iter(
        new.root
            .entries("paths")
            .map(|(path, it)| (template(path), it)),
    );
    for (key, was) in &had {
        let route = routes.get(&key.0).copied();
        match has.get(key) {
            Some(is) => judge.operation(was, is),
            None if route.is_some_and(|it| new.resolve(it).is_none()) => {}
            None => {
                let line = route.or(paths).map_or(1, |it| it.line);
                judge
                    .found
                    .add(line, Rule::Dropped, format!("`{}` is removed", was.name));
            }
        }
    }
    if had.is_empty() {
        judge.library();
    }
    if judge.payloads.is_too_deep {
        judge.found.doubt(
            1,
            "its schemas are nested too deeply to be compared to the end".into(),
        );
    }
    // A reference that both versions have leads to nothing that this change touched.
    for (reference, line) in new
        .unresolved
        .take()
        .into_iter()
        .filter(|it| !old.unresolved.borrow().contains_key(&it.0))
    {
        judge.found.doubt(
            line,
            format!("`{reference}` leads to nothing in the project"),
        );
    }
    Ok(judge.found)
}

/// By the path's template and the method.
fn operations(description: &Description<'_>) -> BTreeMap<(String, &'static str), Operation> {
    let mut all = BTreeMap::new();
    for (path, item) in description.root.entries("paths") {
        let Some(item) = description.resolve(item) else {
            continue;
        };
        for method in METHODS {
            let Some(node) = item.get(method).and_then(|it| description.resolve(it)) else {
                continue;
            };
            let mut body = node
                .get("requestBody")
                .and_then(|it| description.resolve(it));
            let mut parameters = BTreeMap::new();
            let listed = item
                .items("parameters")
                .iter()
                .chain(node.items("parameters"));
            for parameter in listed.filter_map(|it| description.resolve(it)) {
                let [place, name] =
                    ["in", "name"].map(|key| parameter.text_at(key).unwrap_or_default().to_owned());
                let name = match &*place {
                    "body" => {
                        body = Some(parameter);
                        continue;
                    }
                    "path" => path
                        .split(&format!("{{{name}}}"))
                        .next()
                        .map(template)
                        .unwrap_or_default(),
                    "header" => name.to_lowercase(),
                    _ => name,
                };
                parameters.insert((place, name), parameter);
            }
            let name = format!("{} {path}", method.to_uppercase());
            all.insert(
                (template(path), method),
                Operation {
                    name,
                    node,
                    parameters,
                    body,
                },
            );
        }
    }
    all
}

/// Without the names of its parameters, which no client sees.
fn template(path: &str) -> String {
    Vec::from_iter(path.split(['{', '}']).step_by(2)).join("{}")
}

impl Judge<'_> {
    fn operation(&mut self, was: &Operation, is: &Operation) {
        let line = self.payloads.line(&is.node, 1);
        let place = |part: &str, direction| Place {
            name: format!("{} {part}", is.name),
            line,
            direction,
        };
        let parameter = |node: &Node| {
            let [at, name] = ["in", "name"].map(|key| node.text_at(key).unwrap_or_default());
            place(&format!("{at}.{name}"), Direction::Request)
        };
        for (key, new) in is
            .parameters
            .iter()
            .filter(|(key, _)| key.0 != "path" || was.parameters.contains_key(key))
        {
            let place = Place {
                line: self.payloads.line(new, line),
                ..parameter(new)
            };
            let old = was.parameters.get(key);
            if new.is_set("required")
                && key.0 != "path"
                && !old.is_some_and(|it| it.is_set("required"))
            {
                self.found
                    .breaks
                    .push(place.has(Rule::Required, "becomes required"));
            }
            if let Some(old) = old {
                self.schemas(
                    old.get("schema").unwrap_or(old),
                    new.get("schema").unwrap_or(new),
                    place,
                );
            }
        }
        for (_, old) in was
            .parameters
            .iter()
            .filter(|(key, _)| key.0 != "path" && !is.parameters.contains_key(key))
        {
            self.found
                .breaks
                .push(parameter(old).has(Rule::Dropped, "is removed"));
        }

        let is_required = |it: &Operation| it.body.as_ref().is_some_and(|it| it.is_set("required"));
        let body = place("body", Direction::Request);
        if is_required(is) && !is_required(was) {
            self.found
                .breaks
                .push(body.has(Rule::Required, "becomes required"));
        }
        if let Some((old, new)) = was.body.as_ref().zip(is.body.as_ref()) {
            self.content(old, new, body);
        }

        for (status, old) in was
            .node
            .entries("responses")
            .filter(|(status, _)| status.starts_with('2'))
        {
            let place = place(status, Direction::Response);
            let Some(new) = is
                .node
                .get("responses")
                .and_then(|it| it.get(status).or(it.get("2XX")))
            else {
                self.found
                    .breaks
                    .push(place.has(Rule::Dropped, "is removed"));
                continue;
            };
            if let Some((old, new)) = self
                .payloads
                .old
                .resolve(old)
                .zip(self.payloads.new.resolve(new))
            {
                self.content(&old, &new, place);
            }
        }
    }

    /// Of a request's body or a response.
    fn content(&mut self, old: &Node, new: &Node, place: Place) {
        let forms = |node: &Node| {
            let essence = |media: &str| {
                media
                    .split(';')
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .to_lowercase()
            };
            let typed = node
                .entries("content")
                .map(|(media, it)| (essence(media), it.get("schema").cloned()));
            // Swagger 2 has one schema for all.
            BTreeMap::from_iter(
                typed.chain(
                    node.get("schema")
                        .map(|it| ("*/*".into(), Some(it.clone()))),
                ),
            )
        };
        let has = forms(new);
        for (media, old) in forms(old) {
            let any = || {
                has.get("application/json")
                    .or(has.values().next())
                    .filter(|_| media == "*/*")
            };
            match (old, has.get(&media).or(has.get("*/*")).or_else(any)) {
                (Some(old), Some(Some(new))) => self.schemas(&old, new, place.clone()),
                (_, Some(_)) => {}
                (_, None) => self
                    .found
                    .breaks
                    .push(place.has(Rule::Dropped, &format!("loses its `{media}` content"))),
            }
        }
    }

    /// A file of schemas for other files. They may be used either way, so they must accept what
    /// they did.
    fn library(&mut self) {
        let schemas = |root: &Node| {
            let own = root
                .get("components")
                .into_iter()
                .flat_map(|it| it.entries("schemas"));
            BTreeMap::from_iter(
                own.chain(root.entries("definitions"))
                    .map(|(name, it)| (name.clone(), it.clone())),
            )
        };
        let has = schemas(&self.payloads.new.root);
        for (name, old) in schemas(&self.payloads.old.root) {
            match has.get(&name) {
                Some(new) => self.schemas(
                    &old,
                    new,
                    Place {
                        name,
                        line: 1,
                        direction: Direction::Request,
                    },
                ),
                None => self
                    .found
                    .add(1, Rule::Dropped, format!("the schema `{name}` is removed")),
            }
        }
    }

    fn schemas(&mut self, old: &Node, new: &Node, place: Place) {
        self.found
            .breaks
            .extend(self.payloads.compare(old, new, place).iter().cloned());
    }
}
