use globset::GlobSet;
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::FILE_NAMES_IGNORE_CASE;

/// Globs as in `.gitignore`: a bare name matches at any depth, and a directory covers what is in
/// it.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct Globs(#[schemars(with = "Vec<String>")] GlobSet);

impl Globs {
    pub fn matches(&self, from_root: &str) -> bool {
        self.0.is_match(from_root)
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = String;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSet::builder();
        for pattern in &patterns {
            let anywhere = if pattern.trim_end_matches('/').contains('/') {
                ""
            } else {
                "**/"
            };
            let base = pattern
                .trim_start_matches("./")
                .trim_start_matches('/')
                .trim_end_matches("/**")
                .trim_end_matches('/');
            for inside in ["", "/**"] {
                let whole = format!("{anywhere}{base}{inside}");
                set.add(
                    wstack_text::glob::builder(&whole)?
                        .literal_separator(true)
                        .case_insensitive(FILE_NAMES_IGNORE_CASE)
                        .build()
                        .map_err(|it| it.to_string())?,
                );
            }
        }
        set.build().map(Self).map_err(|it| it.to_string())
    }
}
