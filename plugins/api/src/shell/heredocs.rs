//! Rewrites here-documents as here-strings. The grammar fails on much that may follow `<<EOF` on
//! its line, but not on the same after `<<<`.

use tree_sitter::Node;

/// Returns the script with its first here-document as a here-string, if that means exactly the
/// same.
pub(super) fn inline_first(root: Node<'_>, source: &str) -> Option<String> {
    let start = first_start(root)?.start_byte();
    let operator = source[..start]
        .rfind("<<")
        .filter(|at| source[at + 2..start].trim().is_empty())?;
    let written = source[start..]
        .split(|letter: char| letter.is_whitespace() || ";|&<>)".contains(letter))
        .next()?;
    let delimiter = written.trim_matches(['\'', '"']);
    let (rest_of_line, following) = source[start + written.len()..].split_once('\n')?;

    let length = following
        .split_inclusive('\n')
        .take_while(|line| line.strip_suffix('\n').unwrap_or(line) != delimiter)
        .map(str::len)
        .sum();
    let body = &following[..length];
    let after = following[length..].strip_prefix(delimiter)?;
    let is_literal = delimiter != written || !body.contains(['$', '`', '\\']);
    (is_literal && !rest_of_line.ends_with('\\')).then(|| {
        format!(
            "{}<<< '{}'{rest_of_line}{after}",
            &source[..operator],
            body.replace('\'', r#"'"'"'"#)
        )
    })
}

fn first_start(root: Node<'_>) -> Option<Node<'_>> {
    let mut cursor = root.walk();
    (0..root.descendant_count()).find_map(|index| {
        cursor.goto_descendant(index);
        Some(cursor.node()).filter(|node| node.kind() == "heredoc_start")
    })
}
