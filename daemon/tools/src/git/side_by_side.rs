//! A unified diff in two columns, marked as `diff --side-by-side` does.

const WIDTH: usize = 60;

pub fn of(unified: &str) -> String {
    let (mut table, mut is_in_hunk) = (String::new(), false);
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for line in unified.lines() {
        match line.split_at_checked(1).filter(|_| is_in_hunk) {
            Some(("-", text)) => removed.push(text),
            Some(("+", text)) => added.push(text),
            Some(("\\", _)) => {}
            other => {
                table += &changed_rows(&std::mem::take(&mut removed), &std::mem::take(&mut added));
                if let Some((" ", text)) = other {
                    table += &row(text, ' ', text);
                } else {
                    table.extend([line, "\n"]);
                    is_in_hunk = line.starts_with("@@") || is_in_hunk && line.is_empty();
                }
            }
        }
    }
    table + &changed_rows(&removed, &added)
}

fn changed_rows(removed: &[&str], added: &[&str]) -> String {
    let rows =
        (0..removed.len().max(added.len())).map(|at| match (removed.get(at), added.get(at)) {
            (Some(old), Some(new)) => row(old, '|', new),
            (Some(old), None) => row(old, '<', ""),
            (None, new) => row("", '>', new.unwrap_or(&"")),
        });
    rows.collect()
}

/// A long line overruns its column: a cut could hide the change, or leave most of a key.
fn row(old: &str, mark: char, new: &str) -> String {
    format!("{:<WIDTH$} {mark} {new}", old.replace('\t', "    "))
        .trim_end()
        .to_owned()
        + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_is_lost() {
        crate::mutation::each_mutant(
            &["--- a\n+++ b\n@@ -1,3 +1,2 @@\n same\n-é\told\n-gone\n+new\n\n@@\n+more\n"],
            |diff| {
                let table = of(diff);
                let lines = diff.lines().filter(|it| !it.starts_with('\\'));
                assert!(
                    lines
                        .flat_map(|it| it.split(|it: char| !it.is_alphabetic()))
                        .all(|word| table.contains(word))
                );
            },
        );
    }
}
