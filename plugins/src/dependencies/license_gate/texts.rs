//! Recognises the common licences by their text.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use spdx::Expression;
use spdx::detection::scan::Scanner;
use spdx::detection::{LicenseType, Store, TextData};
use spdx::text::LICENSE_TEXTS;

const CONFIDENCE: f32 = 0.8;
const MAX_BYTES: usize = 100_000;

/// Picked while compiling, since all of SPDX's texts would add megabytes to the binary. Some are
/// here only so that they do not pass for the licence that they resemble.
const TEXTS: [(&str, &str); 24] = texts_of([
    "0BSD",
    "AGPL-3.0-only",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSD-4-Clause",
    "BSL-1.0",
    "BUSL-1.1",
    "BlueOak-1.0.0",
    "CC0-1.0",
    "EPL-2.0",
    "Elastic-2.0",
    "GPL-2.0-only",
    "GPL-3.0-only",
    "ISC",
    "LGPL-2.1-only",
    "LGPL-3.0-only",
    "MIT",
    "MIT-0",
    "MPL-2.0",
    "SSPL-1.0",
    "Unlicense",
    "WTFPL",
    "Zlib",
]);

/// Conditions that are too short to tell a text from the licence that they are added to.
const RIDERS: [(&str, &str); 2] = [
    ("Commons Clause", "LicenseRef-Commons-Clause"),
    ("Good, not Evil", "JSON"),
];

static STORE: LazyLock<Store> = LazyLock::new(|| {
    let mut store = Store::new();
    for (name, text) in TEXTS {
        store.add_license(name.into(), TextData::new(text).without_text());
        // Packages often carry only Apache's short notice, and the LGPL without the GPL that
        // follows it.
        let part = match name {
            "Apache-2.0" => text
                .find("Licensed under the Apache License")
                .map(|at| &text[at..]),
            "LGPL-3.0-only" => text
                .find("GNU GENERAL PUBLIC LICENSE")
                .map(|at| &text[..at]),
            _ => None,
        };
        if let Some(part) = part {
            _ = store.add_variant(name, LicenseType::Alternate, TextData::new(part));
        }
    }
    store
});

/// All that the texts hold, since nothing in them says whether the user may choose.
pub fn recognise(texts: impl Iterator<Item = String>) -> Option<Expression> {
    let mut names = BTreeSet::new();
    for text in texts {
        names.extend(
            RIDERS
                .iter()
                .filter(|(words, _)| text.contains(words))
                .map(|(_, it)| (*it).to_owned()),
        );
        let scanner = Scanner::new(&STORE)
            .confidence_threshold(CONFIDENCE)
            .shallow_limit(0.95)
            .optimize(true);
        let data = TextData::new(&text[..text.floor_char_boundary(MAX_BYTES)]);
        let found = scanner.scan(&data);
        let parts = found.containing.iter().map(|it| it.license.name);
        names.extend(
            found
                .license
                .map(|it| it.name)
                .into_iter()
                .chain(parts)
                .map(String::from),
        );
    }
    Expression::parse(&Vec::from_iter(names).join(" AND ")).ok()
}

const fn texts_of<const N: usize>(names: [&'static str; N]) -> [(&'static str, &'static str); N] {
    let (mut texts, mut found, mut at) = ([("", ""); N], 0, 0);
    // Both lists are in the same order.
    while found < N {
        if LICENSE_TEXTS[at].0.eq_ignore_ascii_case(names[found]) {
            texts[found] = LICENSE_TEXTS[at];
            found += 1;
        }
        at += 1;
    }
    texts
}
