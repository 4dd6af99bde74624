//! Versions of any ecosystem, in one order.

use std::str::FromStr;

use semver::{BuildMetadata, Prerelease, Version};

/// Semver, with or without `v` and its last numbers, or else Python's notation.
pub fn parse(text: &str) -> Option<Version> {
    let text = text
        .trim()
        .trim_start_matches(['v', 'V'])
        .split('+')
        .next()?;
    let (numbers, rest) = text.split_at(text.find('-').unwrap_or(text.len()));
    let padding = ".0".repeat(2_usize.saturating_sub(numbers.matches('.').count()));
    Version::parse(&format!("{numbers}{padding}{rest}"))
        .ok()
        .or_else(|| python(text))
}

fn python(text: &str) -> Option<Version> {
    let version = pep440_rs::Version::from_str(text).ok()?;
    let number = |at: usize| version.release().get(at).copied().unwrap_or(0);
    let pre = match (version.pre(), version.dev()) {
        (Some(pre), _) => format!("{}.{}", pre.kind, pre.number),
        // A number comes before any word.
        (None, Some(dev)) => format!("0.{dev}"),
        (None, None) => String::new(),
    };
    // The crate orders by build metadata last, which suits a fourth number and a post-release.
    let build = match (number(3), version.post()) {
        (0, None) => String::new(),
        (fourth, post) => format!("{fourth}.{}", post.map_or(0, |it| it.saturating_add(1))),
    };
    let (pre, build) = (
        Prerelease::new(&pre).ok()?,
        BuildMetadata::new(&build).ok()?,
    );
    Some(Version {
        pre,
        build,
        ..Version::new(number(0), number(1), number(2))
    })
}

/// The lowest version that a requirement such as `^1.2` or `<3,>=2.1` allows, as it is written.
pub fn lowest(requirement: &str) -> Option<&str> {
    let bound = requirement
        .split([',', '|'])
        .map(str::trim)
        .find(|it| !it.starts_with(['<', '!']))?;
    let written = bound
        .trim_start_matches(['^', '~', '>', '=', ' '])
        .split(' ')
        .next()?;
    Some(written.trim_end_matches(['.', 'x', '*'])).filter(|it| parse(it).is_some())
}

/// The alternative of a range in an npm advisory, such as `>=1.0.0 <1.2.3 || <0.9`, that holds the
/// version.
///
/// Unlike with a requirement, a pre-release is within it. What cannot be read counts as holding.
pub fn part_holding<'a>(range: &'a str, version: &str) -> Option<&'a str> {
    let holds = |bound: &str| {
        let (operator, limit) = bound.split_at(bound.find(|it| !"<>=".contains(it))?);
        let order = parse(version)?.cmp(&parse(limit)?);
        Some(
            order.is_lt() && operator.contains('<')
                || order.is_gt() && operator.contains('>')
                || order.is_eq() && !["<", ">"].contains(&operator),
        )
    };
    range.split("||").map(str::trim).find(|part| {
        let joined = part
            .replace("< ", "<")
            .replace("> ", ">")
            .replace("= ", "=");
        part.contains(" - ")
            || joined
                .split([' ', ','])
                .all(|bound| holds(bound).unwrap_or(true))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_of_all_notations_are_ordered() {
        let all = [
            "1.9",
            "v1.10.0",
            "2.0.dev1",
            "2.0a1",
            "2.0.0-beta.2",
            "2.0rc1",
            "2",
            "2.0.post1",
            "2.0.0.1",
        ];
        assert!(all.map(|it| parse(it).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(
            ["^1.2", "<3, >=2.1", "1.x", "workspace:*"].map(lowest),
            [Some("1.2"), Some("2.1"), Some("1"), None]
        );
    }

    #[test]
    fn the_part_of_a_range_that_holds_a_version_is_found() {
        let part = |version| part_holding("<=0.9.0 || >= 1.0.0 < 1.2.3", version);
        assert_eq!(
            ["0.9.0", "1.2.3-rc.1", "1.2.3", "0.9.1"].map(part),
            [Some("<=0.9.0"), Some(">= 1.0.0 < 1.2.3"), None, None]
        );
    }

    #[test]
    fn a_version_reads_the_same_again_and_is_within_its_own_bounds() {
        crate::mutation::each_mutant(
            &[
                "v1.2.3-rc.1+b",
                "1!2.0.0.4a1.post1.dev2",
                "^1.2 || <3, >=2.x",
            ],
            |text| {
                assert!(lowest(text).is_none_or(|it| text.contains(it)));
                assert!(part_holding(text, "1.2.3").is_none_or(|it| text.contains(it)));
                if let Some(version) = parse(text).map(|it| Version {
                    build: BuildMetadata::EMPTY,
                    ..it
                }) {
                    assert_eq!(parse(&version.to_string()).as_ref(), Some(&version));
                    let holds = |sign| {
                        part_holding(&format!("{sign}{version}"), &version.to_string()).is_some()
                    };
                    assert_eq!(["<", "<=", ">"].map(holds), [false, true, false]);
                }
            },
        );
    }
}
