//! JSON and YAML as one tree that knows its lines. An alias shares its node, so none is ever
//! expanded.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use jsonc_parser::ast::Value as Json;
use jsonc_parser::common::Ranged;
use yaml_rust2::parser::{Event, Parser};

use crate::{Gap, Text};

const MAX_DEPTH: usize = 200;
/// Unlike an alias, `<<` copies.
const MAX_MERGED_KEYS: usize = 1_000_000;

/// Cheap to clone.
#[derive(Clone)]
pub struct Node {
    /// That of its key, if it has one.
    pub line: u32,
    pub file: Rc<str>,
    value: Rc<Value>,
}

enum Value {
    Scalar(String),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    pub fn parse(file: &Text) -> Result<Self, Gap> {
        let (name, text) = (Rc::from(&*file.path), &file.text);
        let broken = |line| {
            Gap::Other(format!(
                "not compared, since line {line} has a syntax error"
            ))
        };
        let empty = || Gap::Other("not compared, since it is empty".into());
        if !file.path.ends_with(".json") {
            return yaml(text, &name)
                .map_err(|line| line.map_or(Gap::TooDeep, broken))?
                .ok_or_else(empty);
        }
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
        let root = parsed
            .map_err(|it| broken(it.line_display()))?
            .value
            .ok_or_else(empty)?;
        json(
            &root,
            &name,
            &Vec::from_iter(text.match_indices('\n').map(|(at, _)| at)),
            0,
            MAX_DEPTH,
        )
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &*self.value {
            Value::Map(entries) => entries.get(key),
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            Value::Scalar(_) => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Scalar(text) = &*self.value {
            Some(text)
        } else {
            None
        }
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.text_at(key)
            .is_some_and(|it| it.eq_ignore_ascii_case("true"))
    }

    pub fn items(&self, key: &str) -> &[Self] {
        if let Some(Value::List(items)) = self.get(key).map(|it| &*it.value) {
            items
        } else {
            &[]
        }
    }

    pub fn entries(&self, key: &str) -> impl Iterator<Item = (&String, &Self)> + use<'_> {
        let map = self.get(key).and_then(|it| {
            if let Value::Map(map) = &*it.value {
                Some(map)
            } else {
                None
            }
        });
        map.into_iter().flatten()
    }

    /// The same for every way that leads to this node.
    pub fn identity(&self) -> usize {
        Rc::as_ptr(&self.value) as usize
    }
}

fn json(
    value: &Json<'_>,
    file: &Rc<str>,
    breaks: &[usize],
    start: usize,
    room: usize,
) -> Result<Node, Gap> {
    let room = room.checked_sub(1).ok_or(Gap::TooDeep)?;
    let inner = |value, start| json(value, file, breaks, start, room);
    let value = match value {
        Json::Object(object) => {
            let entries = object
                .properties
                .iter()
                .map(|it| Ok((it.name.as_str().into(), inner(&it.value, it.start())?)));
            Value::Map(entries.collect::<Result<_, Gap>>()?)
        }
        Json::Array(list) => Value::List(
            list.elements
                .iter()
                .map(|it| inner(it, it.start()))
                .collect::<Result<_, _>>()?,
        ),
        Json::StringLit(text) => Value::Scalar(text.value.to_string()),
        Json::NumberLit(number) => Value::Scalar(number.value.into()),
        Json::BooleanLit(truth) => Value::Scalar(truth.value.to_string()),
        Json::NullKeyword(_) => Value::Scalar("null".into()),
    };
    Ok(Node {
        line: breaks.partition_point(|at| *at < start) as u32 + 1,
        file: file.clone(),
        value: value.into(),
    })
}

/// Fails with the line of a syntax error, or with none if it is nested too deeply.
fn yaml(text: &str, file: &Rc<str>) -> Result<Option<Node>, Option<usize>> {
    let (mut parser, mut anchors) = (
        Parser::new_from_str(text),
        HashMap::<usize, (Node, usize)>::new(),
    );
    // For each open collection: its anchor, its line, its nodes, and the depth of the deepest,
    // through aliases too.
    let mut open = Vec::<(usize, u32, Vec<Node>, usize)>::new();
    let mut room = MAX_MERGED_KEYS;
    loop {
        let (event, place) = parser.next_token().map_err(|it| Some(it.marker().line()))?;
        let node = |line, value| Node {
            line,
            file: file.clone(),
            value: Rc::new(value),
        };
        let (anchor, node, depth) = match event {
            Event::Scalar(text, _, anchor, _) => {
                (anchor, node(place.line() as u32, Value::Scalar(text)), 0)
            }
            Event::Alias(anchor) => {
                let (node, depth) = anchors.get(&anchor).cloned().ok_or(Some(place.line()))?;
                (0, node, depth)
            }
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _)
                if open.len() < MAX_DEPTH =>
            {
                open.push((anchor, place.line() as u32, Vec::new(), 0));
                continue;
            }
            Event::MappingStart(..) | Event::SequenceStart(..) => return Err(None),
            Event::MappingEnd | Event::SequenceEnd => {
                let (anchor, line, nodes, depth) = open.pop().ok_or(Some(place.line()))?;
                let value = if event == Event::MappingEnd {
                    mapping(&nodes, &mut room).ok_or(None)?
                } else {
                    Value::List(nodes)
                };
                (anchor, node(line, value), depth + 1)
            }
            Event::StreamEnd => return Ok(None),
            _ => continue,
        };
        anchors.insert(anchor, (node.clone(), depth));
        match open.last_mut() {
            _ if depth > MAX_DEPTH => return Err(None),
            Some((_, _, nodes, deepest)) => {
                nodes.push(node);
                *deepest = depth.max(*deepest);
            }
            None => return Ok(Some(node)),
        }
    }
}

/// Keys and values take turns. `None` if it merges more keys than there is room for.
fn mapping(nodes: &[Node], room: &mut usize) -> Option<Value> {
    let mut entries = BTreeMap::new();
    for [key, value] in nodes.as_chunks().0 {
        match (key.text(), &*value.value) {
            (Some("<<"), merged) => {
                let sources = if let Value::List(items) = merged {
                    items
                } else {
                    std::slice::from_ref(value)
                };
                for source in sources {
                    let Value::Map(defaults) = &*source.value else {
                        continue;
                    };
                    *room = room.checked_sub(defaults.len())?;
                    defaults
                        .iter()
                        .for_each(|(key, it)| _ = entries.entry(key.clone()).or_insert(it.clone()));
                }
            }
            (Some(name), _) => {
                _ = entries.insert(
                    name.into(),
                    Node {
                        line: key.line,
                        ..value.clone()
                    },
                )
            }
            (None, _) => {}
        }
    }
    Some(Value::Map(entries))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    fn read(path: &str, text: &str) -> Result<Node, Gap> {
        Node::parse(&Text {
            text: text.into(),
            ..Text::decode(path, b"").unwrap()
        })
    }

    fn last_line(node: &Node) -> u32 {
        match &*node.value {
            Value::Scalar(_) => node.line,
            Value::List(items) => items.iter().map(last_line).fold(node.line, u32::max),
            Value::Map(entries) => entries.values().map(last_line).fold(node.line, u32::max),
        }
    }

    #[test]
    fn every_node_has_a_line_of_the_text() {
        for (path, sample) in [
            (
                "a.yaml",
                "a: &x {b: [1, 'é']}\nc:\n  - *x\n  - <<: [*x]\n    d: |\n      text\n",
            ),
            ("a.json", "{\"a\":\"é\",\n\"b\":[1,true,\n{\"c\":null}]}"),
        ] {
            assert!(read(path, sample).is_ok());
            // YAML puts an empty value at the very end on the line after the last.
            let fits = |text: &str, root: Node| {
                last_line(&root) as usize <= text.split(['\n', '\r']).count() + 1
            };
            each_mutant(&[sample], |text| {
                assert!(read(path, text).ok().is_none_or(|root| fits(text, root)))
            });
        }
    }

    #[test]
    fn endless_nesting_and_merging_are_refused() {
        assert!(read("a.json", &nested("[", "", "]")).is_err());
        assert_eq!(
            read("a.yaml", &nested("- ", "a", "")).err(),
            Some(Gap::TooDeep)
        );
        let defaults = read("a.yaml", "{a: 1, b: 2}").unwrap();
        let merge = [read("a.yaml", "<<").unwrap(), defaults];
        assert_eq!(
            [2, 1].map(|mut room| mapping(&merge, &mut room).is_some()),
            [true, false]
        );
    }
}
