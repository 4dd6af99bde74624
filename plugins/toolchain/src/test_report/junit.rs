use super::TestReport;
use crate::report_file::xml;

impl TestReport {
    /// JUnit XML, which most runners can write.
    pub(crate) fn junit(text: &str) -> Result<Self, String> {
        let (document, mut report) = (
            xml(text)?,
            Self {
                passed: Some(Vec::new()),
                ..Self::default()
            },
        );
        if !document
            .root_element()
            .tag_name()
            .name()
            .starts_with("testsuite")
        {
            return Err("it is not JUnit XML".into());
        }
        for case in document
            .descendants()
            .filter(|it| it.has_tag_name("testcase"))
        {
            let child = |names: &[&str]| {
                case.children()
                    .find(|it| names.contains(&it.tag_name().name()))
            };
            let (name, class) = (
                case.attribute("name").unwrap_or_default(),
                case.attribute("classname"),
            );
            // Node gives every case the same class, and pytest every suite the same name.
            let suite = case
                .parent()
                .filter(|it| it.has_tag_name("testsuite"))
                .and_then(|it| it.attribute("name"));
            let mut place =
                Vec::from_iter(suite.into_iter().chain(class).filter(|it| !it.is_empty()));
            place.dedup();
            let suite = place.join(" > ");
            if let Some(failure) = child(&["failure", "error"]) {
                // A module that pytest cannot import is a case without a class.
                let is_test = class != Some("");
                report.fail(
                    is_test.then_some(&*suite),
                    name,
                    reason(failure),
                    reason(failure),
                );
            } else if child(&["skipped"]).is_some() {
                report.skipped += 1;
            } else {
                report.pass_after(
                    child(&["flakyFailure", "flakyError"]).is_some(),
                    &suite,
                    name,
                );
            }
        }
        Ok(report)
    }
}

fn reason<'a>(failure: roxmltree::Node<'a, '_>) -> &'a str {
    failure
        .attribute("message")
        .or(failure.text())
        .unwrap_or_default()
}
