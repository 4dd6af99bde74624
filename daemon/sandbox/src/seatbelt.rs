//! Turns a layout into a profile for Seatbelt, the sandbox of macOS.
//!
//! Seatbelt judges a file by its resolved path, and ignores letter case in doing so. The last rule
//! that matches decides, so each place follows those around it. Only a rule that names an
//! operation in full, such as `file-write-unlink`, outranks later ones for `file-write*`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Access, Layout, Network};

const BASE: &str = include_str!("seatbelt/base.sb");
const LOOPBACK: &str = include_str!("seatbelt/loopback.sb");

const READ: &str = "file-read*";
/// What programs may do only in a writable place. With a path, the network operations are those on
/// a Unix socket.
const WRITE: &str = "file-write* file-link network-bind network-inbound network-outbound";

/// The rules for one command, and the paths that they refer to by number.
///
/// No path is a part of the rules' text, so no file's name can be read as a rule.
#[derive(Default)]
pub struct Profile {
    rules: String,
    paths: Vec<PathBuf>,
}

impl Profile {
    /// Returns the profile that enforces a layout.
    pub fn of(layout: &Layout) -> Self {
        let mut profile = Self::default();
        profile.rules.push_str(BASE);
        if layout.network() == Network::ByHost {
            profile.rules.push_str(LOOPBACK);
        }
        for (path, access) in layout.places() {
            profile.add_place(path, access);
        }
        for folder in hidden_folders_on_the_way(layout) {
            let folder = profile.filter("literal", folder);
            profile.add("allow", READ, &folder);
        }
        for anchor in anchors(layout) {
            let anchor = profile.filter("literal", anchor);
            profile.add("deny", "file-write-create file-write-unlink", &anchor);
        }
        profile
    }

    /// Returns the arguments that give `sandbox-exec` this profile. The command follows them.
    pub fn into_arguments(self) -> Vec<OsString> {
        let mut arguments = vec!["-p".into(), self.rules.into()];
        for (number, path) in self.paths.iter().enumerate() {
            let mut definition = OsString::from(format!("-DP{number}="));
            definition.push(path);
            arguments.push(definition);
        }
        arguments.push("--".into());
        arguments
    }

    fn add_place(&mut self, path: &Path, access: &Access) {
        let place = self.filter("subpath", path);
        let reading = if access.conceals() { "deny" } else { "allow" };
        self.add(reading, READ, &place);
        // Nothing can stand in for a cache, a copy or `/tmp` here, so they are not writable.
        let is_writable = *access == Access::Writable;
        let writing = if is_writable { "allow" } else { "deny" };
        self.add(writing, WRITE, &place);
        if *access == Access::SharedGit {
            // Git takes this lock to delete any ref, as a rebase or a cherry-pick does.
            let lock = self.filter("literal", &path.join("packed-refs.lock"));
            self.add("allow", "file-write*", &lock);
        }
    }

    fn add(&mut self, verdict: &str, operations: &str, filter: &str) {
        let rule = format!("({verdict} {operations} {filter})\n");
        self.rules.push_str(&rule);
    }

    /// Returns a filter for a path alone (`literal`), or with all that lies under it (`subpath`).
    fn filter(&mut self, kind: &str, path: &Path) -> String {
        let number = self.paths.len();
        self.paths.push(path.into());
        format!("({kind} (param \"P{number}\"))")
    }
}

/// Returns the hidden folders above the places that programs see. Programs open each folder on the
/// way as they resolve a path, or look for a project's root.
fn hidden_folders_on_the_way(layout: &Layout) -> BTreeSet<&Path> {
    let shown = layout.places().filter(|(_, access)| !access.conceals());
    let above = shown.flat_map(|(path, _)| path.ancestors().skip(1));
    above
        .filter(|folder| layout.access_to(folder).conceals())
        .collect()
}

/// Returns the writable paths that must be neither moved nor created: the places, and the folders
/// above them. A rule holds for a path, so a file would escape it along with a renamed folder.
fn anchors(layout: &Layout) -> BTreeSet<&Path> {
    let steps = layout.places().flat_map(|(path, _)| path.ancestors());
    steps
        .filter(|step| *layout.access_to(step) == Access::Writable)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout_of(places: &[(&str, Access)]) -> Layout {
        let mut layout = Layout::default();
        for (path, access) in places {
            layout.set(path, access.clone());
        }
        layout
    }

    /// Returns the rules that follow the fixed ones, in short and with their paths filled in.
    fn rules_for(places: &[(&str, Access)]) -> String {
        let profile = Profile::of(&layout_of(places));
        let mut rules = profile.rules.replace(BASE, "\n").replace(WRITE, "WRITE");
        for (number, path) in profile.paths.iter().enumerate() {
            rules = rules.replace(&format!("(param \"P{number}\")"), path.to_str().unwrap());
        }
        rules
    }

    #[test]
    fn a_protected_file_follows_its_project_and_its_folders_cannot_be_moved() {
        let rules = rules_for(&[
            ("/p/.git/config", Access::Protected),
            ("/p", Access::Writable),
        ]);
        let expected = "
(allow file-read* (subpath /p))
(allow WRITE (subpath /p))
(allow file-read* (subpath /p/.git/config))
(deny WRITE (subpath /p/.git/config))
(deny file-write-create file-write-unlink (literal /p))
(deny file-write-create file-write-unlink (literal /p/.git))
";
        assert_eq!(rules, expected);
    }

    #[test]
    fn a_worktree_shows_in_a_hidden_home_and_can_take_gits_lock() {
        let rules = rules_for(&[
            ("/home", Access::Sealed),
            ("/home/trees/a", Access::Writable),
            ("/main/.git", Access::SharedGit),
        ]);
        let expected = "
(deny file-read* (subpath /home))
(deny WRITE (subpath /home))
(allow file-read* (subpath /home/trees/a))
(allow WRITE (subpath /home/trees/a))
(allow file-read* (subpath /main/.git))
(deny WRITE (subpath /main/.git))
(allow file-write* (literal /main/.git/packed-refs.lock))
(allow file-read* (literal /home))
(allow file-read* (literal /home/trees))
(deny file-write-create file-write-unlink (literal /home/trees/a))
";
        assert_eq!(rules, expected);
    }

    #[test]
    fn what_linux_stands_in_for_is_closed() {
        let rules = rules_for(&[
            ("/cache", Access::Cache),
            ("/copied", Access::Copy("/copy".into())),
            ("/npmrc", Access::Replaced("text".into())),
            ("/tmp", Access::Temporary),
        ]);
        let expected = "
(allow file-read* (subpath /cache))
(deny WRITE (subpath /cache))
(allow file-read* (subpath /copied))
(deny WRITE (subpath /copied))
(deny file-read* (subpath /npmrc))
(deny WRITE (subpath /npmrc))
(deny file-read* (subpath /tmp))
(deny WRITE (subpath /tmp))
";
        assert_eq!(rules, expected);
    }

    #[test]
    fn a_name_stays_out_of_the_rules() {
        let name = "/a\"))\n(allow default) ; \\";
        let arguments = |name| Profile::of(&layout_of(&[(name, Access::Hidden)])).into_arguments();
        let rules = arguments("/plain").swap_remove(1);
        let definition = format!("-DP0={name}");
        let expected = ["-p", rules.to_str().unwrap(), &definition, "--"];
        assert_eq!(arguments(name), expected);
    }

    #[test]
    fn only_a_turn_with_a_network_has_the_loopback() {
        let mut layout = Layout::default();
        assert_eq!(Profile::of(&layout).rules, BASE);
        assert!(!BASE.contains("(allow network"));
        layout.set_network(Network::ByHost);
        assert!(Profile::of(&layout).rules.ends_with(LOOPBACK));
    }

    #[test]
    fn each_fixed_rule_is_closed_before_the_next_begins() {
        let mut depth = 0;
        let lines = BASE.lines().chain(LOOPBACK.lines());
        for line in lines.filter(|line| !line.starts_with(';')) {
            assert_eq!(depth > 0, line.starts_with(' '), "{line}");
            assert!(line.matches('"').count().is_multiple_of(2), "{line}");
            depth += line.matches('(').count();
            depth -= line.matches(')').count();
        }
        assert_eq!(depth, 0);
    }
}
