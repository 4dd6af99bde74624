//! The version that follows another.

use schemars::JsonSchema;
use semver::{Prerelease, Version};
use serde::{Deserialize, Serialize};
use wstack_api::{Error, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Major,
    Minor,
    Patch,
    #[default]
    Auto,
}

pub fn after(current: &Version, part: Part, prerelease: Option<&str>) -> Result<Version> {
    let &Version {
        major,
        minor,
        patch,
        ..
    } = current;
    // A pre-release has taken the step already, if it was one of at least this size.
    let step = |is_taken: bool| u64::from(current.pre.is_empty() || !is_taken);
    let mut next = match part {
        Part::Major => Version::new(major.saturating_add(step(minor == 0 && patch == 0)), 0, 0),
        Part::Minor => Version::new(major, minor.saturating_add(step(patch == 0)), 0),
        Part::Patch | Part::Auto => Version::new(major, minor, patch.saturating_add(step(true))),
    };
    if let Some(name) = prerelease.filter(|it| !it.is_empty()) {
        let number = current
            .pre
            .strip_prefix(name)
            .filter(|_| next == Version::new(major, minor, patch));
        let number = number
            .and_then(|it| it.strip_prefix('.')?.parse::<u32>().ok())
            .map_or(1, |it| u64::from(it) + 1);
        next.pre = Prerelease::new(&format!("{name}.{number}")).map_err(|_| {
            Error::invalid(format!("`{name}` cannot name a pre-release"))
                .hint("use letters, as in `alpha`, `beta` or `rc`")
        })?;
    }
    if next.cmp_precedence(current).is_le() {
        return Err(
            Error::invalid(format!("{next} would not come after {current}"))
                .hint("choose a larger `part`, or a `prerelease` that is later in the alphabet"),
        );
    }
    Ok(next)
}
