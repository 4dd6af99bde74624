//! SPDX expressions from the names that authors write.

use spdx::flags::IS_DEPRECATED;
use spdx::identifiers::LICENSES;
use spdx::{Expression, ParseMode};

/// The crate's guesses at imprecise names go by their first letters only.
pub const MODE: ParseMode = ParseMode {
    allow_imprecise_license_names: false,
    ..ParseMode::LAX
};

/// What SPDX's own identifiers and full names do not cover.
const ALIASES: [(&str, &str); 18] = [
    ("Apache", "Apache-2.0"),
    ("BSD", "BSD-2-Clause OR BSD-3-Clause"),
    ("New BSD", "BSD-3-Clause"),
    ("Modified BSD", "BSD-3-Clause"),
    ("Simplified BSD", "BSD-2-Clause"),
    ("Expat", "MIT"),
    ("MIT/X11", "MIT"),
    ("PSF", "PSF-2.0"),
    ("Python Foundation", "PSF-2.0"),
    ("GPLv2", "GPL-2.0-only"),
    ("GPLv3", "GPL-3.0-only"),
    ("GPLv2+", "GPL-2.0-or-later"),
    ("GPLv3+", "GPL-3.0-or-later"),
    ("LGPLv2", "LGPL-2.0-only"),
    ("LGPLv2+", "LGPL-2.0-or-later"),
    ("LGPLv3", "LGPL-3.0-only"),
    ("LGPLv3+", "LGPL-3.0-or-later"),
    ("AGPLv3", "AGPL-3.0-only"),
];

pub fn expression(written: &str) -> Option<Expression> {
    let parse = |text: &str| Expression::parse_mode(text, MODE).ok();
    // Python's classifiers end in an abbreviation: `ISC License (ISCL)`.
    let parts = written
        .strip_suffix(')')
        .and_then(|it| it.rsplit_once(" ("));
    let is_short = |it: &str| it.len() <= 10 && it.starts_with(char::is_uppercase);
    let (name, short) = parts
        .filter(|(_, it)| is_short(it))
        .unwrap_or((written, written));
    parse(written).or_else(|| {
        [name, short]
            .into_iter()
            .find_map(identifier)
            .and_then(parse)
    })
}

/// One claim from a list of licences to choose from.
pub fn any_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names);
    let known = Vec::from_iter(
        names
            .iter()
            .filter_map(|it| expression(it))
            .map(|it| it.to_string()),
    );
    if known.is_empty() {
        names.join(", ")
    } else {
        known.join(" OR ")
    }
}

fn identifier(name: &str) -> Option<&'static str> {
    // A retired identifier has the same full name as its successor.
    let current = LICENSES.iter().filter(|it| it.flags & IS_DEPRECATED == 0);
    let listed = LICENSES
        .iter()
        .map(|it| (it.name, it.name))
        .chain(current.map(|it| (it.full_name, it.name)));
    let wanted = Some(words(name)).filter(|it| !it.is_empty())?;
    ALIASES
        .into_iter()
        .chain(listed)
        .find(|(other, _)| words(other) == wanted)
        .map(|(_, it)| it)
}

/// What `Apache License, Version 2.0` and `apache-2` have in common.
fn words(name: &str) -> Vec<String> {
    let name = name.to_lowercase().replace(".0", "");
    let is_filler =
        |it: &&str| ["", "the", "license", "licence", "software", "version"].contains(it);
    let mut words = Vec::from_iter(
        name.split([' ', ',', '-', '_'])
            .filter(|it| !is_filler(it))
            .map(String::from),
    );
    words.sort();
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{generators, mutant, nested};

    #[test]
    fn everyday_names_are_understood_and_others_are_not_guessed() {
        for (written, meant) in [
            ("Apache License, Version 2.0", Some("Apache-2.0")),
            ("3-Clause BSD License", Some("BSD-3-Clause")),
            ("Mozilla Public License 2.0 (MPL 2.0)", Some("MPL-2.0")),
            (
                "GNU General Public License v3 or later (GPLv3+)",
                Some("GPL-3.0-or-later"),
            ),
            ("mit", Some("MIT")),
            ("UNLICENSED", None),
            ("MIT (non-commercial use only)", None),
            ("Apache 2.0 with Commons Clause", None),
        ] {
            assert_eq!(
                expression(written).map(|it| it.to_string()).as_deref(),
                meant,
                "{written}"
            );
        }
    }

    #[test]
    fn an_expression_that_is_understood_is_understood_again() {
        // An unknown name is compared with every licence, which is slow.
        for mut random in generators(40) {
            let text = mutant(
                &[
                    "(MIT OR Apache-2.0+ WITH LLVM-exception) AND ISC",
                    "BSD License (BSD)",
                ],
                &mut random,
            );
            let written = expression(&text).map(|it| it.to_string());
            assert_eq!(
                written
                    .as_deref()
                    .and_then(expression)
                    .map(|it| it.to_string()),
                written
            );
        }
        assert!(expression(&nested("(", "MIT", ")")).is_some_and(|it| it.evaluate(|_| true)));
    }
}
