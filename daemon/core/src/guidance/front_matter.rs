//! Markdown files that may start with YAML, as skills and commands do.

use std::io::Read;
use std::path::Path;

use wstack_api::{Error, Result, resolved};

const MAX_BYTES: u64 = 256 << 10;

/// A Markdown file, split into its front matter and its body.
pub(crate) struct Document {
    head: String,
    pub body: String,
}

impl Document {
    /// Reads the file at a resolved path.
    pub fn read(file: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read =
            resolved::open(file).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|cause| Error::io(format!("read `{}`", file.display()), cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::invalid(format!(
                "`{}` is larger than {} KiB",
                file.display(),
                MAX_BYTES >> 10
            )));
        }
        Ok(Self::parse(&wstack_text::decode(&bytes).text))
    }

    fn parse(text: &str) -> Self {
        let is_fence = |line: &str| line.trim_end() == "---";
        let mut lines = text.trim_start().lines();
        let mut head = Vec::new();
        if lines.clone().next().is_some_and(is_fence) && lines.clone().skip(1).any(is_fence) {
            head.extend(lines.by_ref().skip(1).take_while(|line| !is_fence(line)));
        }
        Self {
            head: head.join("\n"),
            body: lines.collect::<Vec<_>>().join("\n").trim().into(),
        }
    }

    /// Returns a field as one line. Only what is quoted or folded goes through YAML: people leave
    /// `:` and `#` unquoted.
    pub fn field(&self, name: &str) -> Option<String> {
        let mut lines = self
            .head
            .lines()
            .skip_while(|line| line.split(':').next().map(str::trim_end) != Some(name));
        let first = lines.next()?;
        let rest =
            lines.take_while(|line| line.is_empty() || line.starts_with(char::is_whitespace));
        let entry = [first]
            .into_iter()
            .chain(rest)
            .collect::<Vec<_>>()
            .join("\n");
        let written = entry.split_once(':')?.1.trim();
        let parsed = written
            .starts_with(['"', '\'', '>', '|'])
            .then(|| wstack_text::yaml::load(&entry).ok())
            .flatten();
        let text = parsed
            .as_ref()
            .and_then(|documents| documents.first()?[name].as_str())
            .unwrap_or(written);
        Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::Document;
    use crate::mutation::{each_mutant, nested};

    #[test]
    fn a_description_is_read_however_it_is_written() {
        for written in [
            "Use when: it fails",
            "\"Use when: it fails\"",
            ">\n  Use when:\n  it fails",
            "Use when:\n  it fails",
        ] {
            let document = Document::parse(&format!(
                "---\r\nname: a\r\ndescription: {written}\r\nx: [\r\n---\r\nBody\r\n"
            ));
            assert_eq!(
                document.field("description").as_deref(),
                Some("Use when: it fails"),
                "{written}"
            );
            assert_eq!(
                (document.field("name").as_deref(), document.body.as_str()),
                (Some("a"), "Body")
            );
        }
        assert_eq!(
            Document::parse("---\na: ticket #12\n---")
                .field("a")
                .as_deref(),
            Some("ticket #12")
        );
        assert_eq!(Document::parse("---\nonly a rule").body, "---\nonly a rule");
    }

    #[test]
    fn a_field_is_one_line_and_the_body_keeps_its_end() {
        each_mutant(
            &["---\nname: 'é'\ndescription: >\n  a: b\n\n  c\n---\nBody\n"],
            |text| {
                let document = Document::parse(&format!("{text}\nThe end"));
                assert!(document.body.ends_with("The end"));
                let mut fields = ["name", "description"]
                    .into_iter()
                    .filter_map(|name| document.field(name));
                assert!(fields.all(|field| !field.is_empty() && !field.contains(['\n', '\r'])));
            },
        );
    }

    #[test]
    fn a_field_that_is_nested_too_deeply_stays_as_it_is_written() {
        for start in ["", "'b'\rc:\n  "] {
            let document = Document::parse(&format!(
                "---\na:\n  {start}{}\n---",
                nested("- ", "end", "")
            ));
            assert!(document.field("a").unwrap().ends_with("- - end"));
        }
    }
}
