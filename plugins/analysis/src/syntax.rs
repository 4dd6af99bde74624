//! Short ways through a tree-sitter tree.

use tree_sitter::Node;

/// Counts from 1.
pub fn line(node: Node<'_>) -> u32 {
    node.start_position().row as u32 + 1
}

/// The last line that holds any of it.
pub fn last_line(node: Node<'_>) -> u32 {
    let end = node.end_position();
    (end.row as u32 + u32::from(end.column > 0)).max(line(node))
}

/// Punctuation, keywords and comments too.
pub fn children(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let (mut cursor, mut is_first) = (node.walk(), true);
    std::iter::from_fn(move || {
        let moved = if std::mem::take(&mut is_first) {
            cursor.goto_first_child()
        } else {
            cursor.goto_next_sibling()
        };
        moved.then(|| cursor.node())
    })
}

/// The named children, without comments.
pub fn parts(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    children(node).filter(|it| it.is_named() && !is_comment(*it))
}

pub fn field<'t>(node: Node<'t>, name: &str) -> Option<Node<'t>> {
    node.child_by_field_name(name)
}

pub fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk())
        .filter(Node::is_named)
        .collect()
}

/// The first child of this kind, which may be a keyword.
pub fn child<'t>(node: Node<'t>, kind: &str) -> Option<Node<'t>> {
    children(node).find(|it| it.kind() == kind)
}

/// Each step searches from the root, so a walk over many nodes should carry its own stack instead.
pub fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent)
}

pub fn is_comment(node: Node<'_>) -> bool {
    node.kind().ends_with("comment")
}

/// Shows a node and all below it, in the text's order. `enter` answers whether to go into the node.
pub fn visit<'t>(node: Node<'t>, mut enter: impl FnMut(Node<'t>) -> bool) {
    let mut cursor = node.walk();
    loop {
        if enter(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}

/// On one line, with single spaces.
pub fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
