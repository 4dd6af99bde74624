//! Tests of how patches are parsed and applied.

use fastrand::Rng;

use super::apply::apply;
use super::parse::parse;
use crate::mutation::{MANY, each_mutant, many, rounds};

fn patched(original: &str, hunks: &str) -> Result<String, String> {
    let files =
        parse(&format!("--- a/file\n+++ b/file\n{hunks}")).map_err(|error| error.message)?;
    apply(original, &files[0].hunks)
        .map(|applied| applied.text)
        .map_err(|error| error.message)
}

/// Lines that look like a patch's own, and some that repeat.
fn line(random: &mut Rng) -> String {
    let pieces = [
        "",
        "}",
        "-- note",
        "++ more",
        "@@ mark",
        "\\ back",
        "  é日",
        "\ttab ",
        "diff --git a b",
    ];
    pieces[random.usize(..pieces.len())].into()
}

#[test]
fn a_true_diff_gives_exactly_the_new_text() {
    let mut random = Rng::with_seed(11);
    for _ in 0..rounds(3000) {
        let old: Vec<_> = (0..random.usize(..25)).map(|_| line(&mut random)).collect();
        let mut new = old.clone();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..=new.len());
            let added: Vec<_> = (0..random.usize(..3)).map(|_| line(&mut random)).collect();
            new.splice(at..new.len().min(at + random.usize(..3)), added);
        }
        let ending = if random.bool() { "\n" } else { "\r\n" };
        let [old, new] = [old, new]
            .map(|lines| lines.join(ending) + if random.u8(..4) == 0 { "" } else { ending });
        let diff = similar::TextDiff::from_lines(&old, &new);
        let hunks = diff
            .unified_diff()
            .context_radius(random.usize(1..4))
            .to_string();
        if old != new {
            assert_eq!(patched(&old, &hunks), Ok(new), "{old:?}\n{hunks}");
        }
    }
}

#[test]
fn with_any_numbers_only_the_named_lines_change() {
    let mut random = Rng::with_seed(12);
    for _ in 0..rounds(3000) {
        let endings: Vec<_> = (0..30)
            .map(|_| if random.bool() { "\n" } else { "\r\n" })
            .collect();
        let texts: Vec<_> = (0..30)
            .map(|number| format!("{}{number};", line(&mut random)))
            .collect();
        let whole = |range: std::ops::Range<usize>| {
            range
                .map(|at| [&texts[at], endings[at]].concat())
                .collect::<String>()
        };
        let signed = |sign: &str, range: std::ops::Range<usize>| {
            range
                .map(|at| format!("{sign}{}\n", texts[at]))
                .collect::<String>()
        };
        let start = random.usize(2..20);
        let end = start + random.usize(..5);
        let header = match random.u8(..3) {
            0 => "@@".into(),
            _ => format!(
                "@@ -{},{} +{},{} @@",
                random.u8(..),
                random.u8(..9),
                random.u8(..),
                random.u8(..9)
            ),
        };
        let hunk = [
            signed(" ", start - 2..start),
            signed("-", start..end),
            "+new\n".into(),
            signed(" ", end..end + 2),
        ];

        let result = patched(&whole(0..30), &format!("{header}\n{}", hunk.concat()));

        assert_eq!(
            result,
            Ok(format!(
                "{}new{}{}",
                whole(0..start),
                endings[end - 1],
                whole(end..30)
            ))
        );
    }
}

#[test]
fn what_models_write_is_understood() {
    let cases = [
        ("a\n\nb\n", "@@\n a\n\n-b\n+c\n\n\n", "a\n\nc\n"),
        (
            "a\nb",
            "@@ -2 +2 @@\n-b\n+c\n```\nThat should do it.",
            "a\nc",
        ),
        ("a\nb", "@@\n b\n+c\n", "a\nb\nc"),
        ("a  \nb\n", "@@\n a\n-b\n+c\n", "a  \nc\n"),
        ("a\nb\nc\nd\n", "@@\n-d\n+D\n@@\n-a\n+A\n", "A\nb\nc\nD\n"),
        ("a\nb\n", "@@ -1,0 +2 @@\n+c\n", "a\nc\nb\n"),
        (
            "x\n1\n2\n3\n4\n5\n6\n7\nx\n",
            "@@ -10 +10 @@\n-x\n+y\n",
            "x\n1\n2\n3\n4\n5\n6\n7\ny\n",
        ),
        ("a\n", "@@ -1 +1 @@\n-a\n+b\n-- \n2.47.0\n", "b\n"),
        ("a\nb\n", "-a\n+A\n@@\n-b\n+B\n", "A\nB\n"),
        ("", "@@ -0,0 +1,2 @@\n+a\n\n+b\n\n\n", "a\n\nb\n"),
        (
            "f\n x \ng\n x\n",
            "@@ -2 +2 @@\n- x\n+ y\n",
            "f\n y\ng\n x\n",
        ),
        (
            "def f():\n x\ndef g():\n x\n",
            "@@ def g():\n- x\n+ y\n",
            "def f():\n x\ndef g():\n y\n",
        ),
        (
            "def g():\n x\ndef f():\n x\n",
            "@@ -9 +9 @@ def g():\n- x\n+ y\n",
            "def g():\n y\ndef f():\n x\n",
        ),
    ];
    for (original, hunks, expected) in cases {
        assert_eq!(patched(original, hunks).as_deref(), Ok(expected), "{hunks}");
    }
}

#[test]
fn doubt_is_an_error() {
    let cases = [
        (
            "x\na\nx\n",
            "@@\n-x\n+y\n",
            "hunk 1 fits in 2 places, at lines 1, 3",
        ),
        ("x\na\nx\n", "@@ -2 +2 @@\n-x\n+y\n", "fits in 2 places"),
        (
            "a\nb\n",
            "@@\n a\n-c\n+d\n",
            "expects `c` where line 2 is `b`",
        ),
        (
            "a\nb\n",
            "@@\n-a\n+b\n@@\n-a\n+c\n",
            "hunk 2 changes the same lines",
        ),
        (
            "a\nb\nc\n",
            "@@\n-a\nb\n-c\n",
            "line 5 of the patch starts with no space",
        ),
        ("a\n", "@@\n+b\n", "has no lines to find its place by"),
        ("a\n", "@@\n a\n", "has no change"),
        (
            "",
            "@@ -0,0 +1,2 @@\n+a\nb\n",
            "line 5 of the patch starts with no space",
        ),
        (
            "a\nb\n",
            "@@\n-a\n*** Update File: other\n@@\n-b\n",
            "starts with no space",
        ),
        (
            "a\nb\n",
            "@@\n-a\n```\nAnd in the other file:\n@@\n-b\n",
            "starts with no space",
        ),
        (
            "def f():\n x\ndef g():\n x\n",
            "@@ -2 +2 @@ def g():\n- x\n+ y\n",
            "fits in 2 places",
        ),
    ];
    for (original, hunks, problem) in cases {
        let outcome = patched(original, hunks);
        assert!(
            outcome
                .as_ref()
                .is_err_and(|message| message.contains(problem)),
            "{hunks}: {outcome:?}"
        );
    }
}

#[test]
fn a_damaged_patch_changes_as_many_lines_as_it_says_or_none() {
    let original = "a\né\n\nc\nd\n";
    let sample = "diff --git \"a/\\303\\251\" \"b/\\303\\251\"\nnew mode 100755\n--- a/é\n+++ b/é\n\
        @@ -1,3 +1,3 @@ a\n a\n-é\n+e\n\n@@ -5 +5,2 @@\n d\n+f\n";
    each_mutant(&[sample], |text| {
        for applied in parse(text)
            .iter()
            .flatten()
            .filter_map(|file| apply(original, &file.hunks).ok())
        {
            assert_eq!(
                applied.text.lines().count() + applied.removed,
                original.lines().count() + applied.added
            );
        }
    });
}

#[test]
fn very_many_blank_lines_after_a_long_hunk_are_dropped() {
    let added = many(|at| format!("+{at}\n"));
    let result = patched("a\n", &format!("@@\n{added} a\n{}```", "\n".repeat(MANY)));
    assert_eq!(result, Ok(added.replace('+', "") + "a\n"));
}
