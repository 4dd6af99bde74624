//! The refs, such as `e12`, by which the model names the elements of a snapshot.

use std::collections::HashMap;

use super::frame::NodeId;
use super::tab::Tab;

/// The refs that have been handed out for the current page.
///
/// A number is never used twice, so an old ref cannot hit a new element.
#[derive(Default)]
pub struct Handles {
    /// The page of the tab's top frame that the refs belong to.
    document: String,
    by_node: HashMap<LastingId, usize>,
    last: usize,
}

/// A name for a node that holds while frames come and go, which a [`NodeId`] does not.
#[derive(PartialEq, Eq, Hash)]
struct LastingId {
    /// The page in the node's root frame.
    document: String,
    number: i64,
}

impl Handles {
    /// Returns the number of a node's ref, and gives it one if it has none.
    pub fn of(&mut self, node: NodeId, tab: &Tab) -> usize {
        if self.document != tab.document {
            self.document.clone_from(&tab.document);
            self.by_node = HashMap::new();
        }
        let id = LastingId {
            document: tab.document_of(node.root).into(),
            number: node.number,
        };
        *self.by_node.entry(id).or_insert_with(|| {
            self.last += 1;
            self.last
        })
    }

    /// Returns the node that a ref stands for, if its page is still shown.
    pub fn node(&self, handle: usize, tab: &Tab) -> Option<NodeId> {
        let (id, _) = self.by_node.iter().find(|(_, known)| **known == handle)?;
        let mut roots = tab.roots().into_iter();
        let root = roots.find(|root| tab.document_of(root.root) == id.document)?;
        Some(root.node(id.number))
    }
}
