mod accessibility;
mod hotspots;
mod i18n;

use super::*;

/// Each case is a file of its own, with the text that its one finding has. With none, it must not
/// fire.
struct Cases {
    files: Vec<(String, String, &'static str)>,
}

impl Cases {
    /// `frame` has a `CASE` where each case goes.
    fn new(extension: &str, frame: &str, cases: &[(&str, &'static str)]) -> Self {
        let file = |(at, (case, expected)): (usize, &(&str, &'static str))| {
            (
                format!("src/case{at}{extension}"),
                frame.replace("CASE", case),
                *expected,
            )
        };
        Self {
            files: cases.iter().enumerate().map(file).collect(),
        }
    }

    /// Through the tool, and then the first of each kind through the hook.
    #[track_caller]
    fn check(&self, world: &World, tool: &str) {
        self.files
            .iter()
            .for_each(|(path, text, _)| world.write(path, text));
        let report = world.tool(tool, json!({ "path": "src" })).ok();
        let wrong = self.files.iter().filter_map(|(path, text, expected)| {
            let found =
                Vec::from_iter(report.lines().filter(|it| it.contains(&format!("{path}:"))));
            let is_right = match found[..] {
                [] => expected.is_empty(),
                [one] => !expected.is_empty() && one.contains(expected),
                _ => false,
            };
            (!is_right).then(|| format!("{text}\n  expected {expected:?}, found {found:#?}"))
        });
        let wrong = Vec::from_iter(wrong);
        assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));

        let first = |fires: bool| {
            self.files
                .iter()
                .find(|(.., expected)| expected.is_empty() != fires)
                .unwrap()
        };
        let (path, text, expected) = first(true);
        assert_has(note_after(world, &format!("new/{path}"), text), expected);
        let (path, text, _) = first(false);
        assert_eq!(note_after(world, &format!("new/{path}"), text), "");
    }
}
