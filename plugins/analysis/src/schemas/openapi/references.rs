//! Following `$ref`, within a document and to the project's other files. Nothing is fetched.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::document::Node;
use crate::schemas::{Neighbours, folder_of};

const MAX_HOPS: usize = 32;

/// One version of a description.
pub struct Description<'a> {
    pub root: Node,
    neighbours: &'a Neighbours,
    files: RefCell<HashMap<Rc<str>, Option<Node>>>,
    /// The references that led nowhere, with their lines.
    pub unresolved: RefCell<BTreeMap<String, u32>>,
}

impl<'a> Description<'a> {
    pub fn new(root: Node, neighbours: &'a Neighbours) -> Self {
        Self {
            root,
            neighbours,
            files: RefCell::default(),
            unresolved: RefCell::default(),
        }
    }

    /// What a node stands for, which is mostly itself.
    pub fn resolve(&self, start: &Node) -> Option<Node> {
        let mut node = start.clone();
        for _ in 0..MAX_HOPS {
            let Some(reference) = node.text_at("$ref") else {
                return Some(node);
            };
            let Some(target) = self.follow(&node.file, reference) else {
                break;
            };
            node = target;
        }
        let line = if start.file == self.root.file {
            start.line
        } else {
            1
        };
        self.unresolved
            .borrow_mut()
            .insert(node.text_at("$ref")?.into(), line);
        None
    }

    fn follow(&self, from: &Rc<str>, reference: &str) -> Option<Node> {
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let mut node = match (file, folder_of(from)) {
            _ if file.contains("://") => return None,
            ("", _) => self.document(from.clone())?,
            (file, "") => self.document(file.into())?,
            (file, folder) => self.document(format!("{folder}/{file}").into())?,
        };
        for key in pointer.split('/').skip(1) {
            let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy();
            node = node
                .get(&key.replace("~1", "/").replace("~0", "~"))?
                .clone();
        }
        Some(node)
    }

    fn document(&self, path: Rc<str>) -> Option<Node> {
        if path == self.root.file {
            return Some(self.root.clone());
        }
        let mut files = self.files.borrow_mut();
        if let Some(known) = files.get(&path) {
            return known.clone();
        }
        // Several spellings must give one tree, or a cycle between files would not be seen as one.
        let file = self.neighbours.read(&path);
        let document = file.and_then(|file| match *file.path == *self.root.file {
            true => Some(self.root.clone()),
            false => files
                .entry((*file.path).into())
                .or_insert_with(|| Node::parse(&file).ok())
                .clone(),
        });
        files.insert(path, document.clone());
        document
    }
}
