//! Reads what auditors print as advisories. Each reader yields `None` for text that is not a whole
//! report.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::diagnostic::clip;
use crate::parse::{entries, is_cut, items, json, text, values};

/// A known vulnerability in one package.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Advisory {
    pub package: String,
    /// The versions in use, or else the range that is affected.
    pub version: String,
    pub id: String,
    /// The rating, if the source gives one.
    pub risk: Option<Risk>,
    pub title: String,
    /// What removes it, such as `fixed in 1.2.3`.
    pub remedy: String,
    /// The versions that have it, in npm's notation.
    pub affected: Option<String>,
}

const SKIPPED: &str = "not-audited";

impl Advisory {
    /// Whether it only says that the package was not audited.
    pub fn is_skip(&self) -> bool {
        self.id == SKIPPED
    }
}

/// How grave a vulnerability is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    Low,
    Moderate,
    High,
    Critical,
}

impl Risk {
    /// Returns its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Moderate => "moderate",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }

    fn named(word: &str) -> Option<Self> {
        match &*word.to_lowercase() {
            "none" | "info" | "low" => Some(Self::Low),
            "moderate" | "medium" => Some(Self::Moderate),
            "high" => Some(Self::High),
            "critical" => Some(Self::Critical),
            _ => None,
        }
    }
}

/// Reads npm's report. Packages that are only affected through another are left out.
pub fn npm(output: &str) -> Option<Vec<Advisory>> {
    let mut found = Vec::new();
    for (name, package) in json(output)["vulnerabilities"].as_object()? {
        let remedy = match &package["fixAvailable"] {
            Value::Bool(true) => "`fix` can upgrade it".into(),
            Value::Object(fix) => format!(
                "needs {}@{}",
                text(fix.get("name")?),
                text(fix.get("version")?)
            ),
            _ => fixed_in(""),
        };
        let own = items(&package["via"])
            .iter()
            .filter(|record| record.is_object());
        found.extend(own.map(|record| Advisory {
            remedy: remedy.clone(),
            ..from_registry(name, text(&record["range"]), record)
        }));
    }
    Some(found)
}

/// Reads pnpm's report.
pub fn pnpm(output: &str) -> Option<Vec<Advisory>> {
    Some(
        json(output)["advisories"]
            .as_object()?
            .values()
            .map(with_findings)
            .collect(),
    )
}

/// Reads the report of Yarn 1.
pub fn yarn(output: &str) -> Option<Vec<Advisory>> {
    values(output).find(|message| message["type"] == "auditSummary")?;
    let advisories = values(output).filter(|message| message["type"] == "auditAdvisory");
    Some(
        advisories
            .map(|message| with_findings(&message["data"]["advisory"]))
            .collect(),
    )
}

/// Reads the report of Yarn 2 and later.
pub fn yarn_berry(output: &str) -> Option<Vec<Advisory>> {
    let advisory = |entry: Value| {
        let fields = entry.get("children")?;
        Some(Advisory {
            package: text(&entry["value"]).into(),
            version: joined(items(&fields["Tree Versions"]).iter()),
            id: id_in(&fields["URL"]),
            risk: Risk::named(text(&fields["Severity"])),
            title: clip(text(&fields["Issue"])),
            remedy: format!("affects {}", text(&fields["Vulnerable Versions"])),
            affected: fields["Vulnerable Versions"].as_str().map(Into::into),
        })
    };
    (!is_cut(output)).then(|| values(output).filter_map(advisory).collect())
}

/// Reads bun's report.
pub fn bun(output: &str) -> Option<Vec<Advisory>> {
    let report = values(&output[output.find('{')?..]).next()?;
    let mut found = Vec::new();
    for (name, records) in entries(&report) {
        for record in items(records) {
            let mut advisory = from_registry(name, text(&record["vulnerable_versions"]), record);
            advisory.remedy = "upgrade beyond that range".into();
            found.push(advisory);
        }
    }
    Some(found)
}

/// Reads pip-audit's report.
pub fn pip_audit(output: &str) -> Option<Vec<Advisory>> {
    let mut found = Vec::new();
    for package in json(output)["dependencies"].as_array()? {
        let of_package = Advisory {
            package: text(&package["name"]).into(),
            version: text(&package["version"]).into(),
            ..Advisory::default()
        };
        found.extend(items(&package["vulns"]).iter().map(|entry| Advisory {
            id: text(&entry["id"]).into(),
            title: clip(text(&entry["description"])),
            remedy: fixed_in(&joined(items(&entry["fix_versions"]).iter())),
            ..of_package.clone()
        }));
        let skipped = package["skip_reason"]
            .as_str()
            .filter(|reason| !reason.contains("editable"));
        found.extend(skipped.map(|reason| Advisory {
            id: SKIPPED.into(),
            title: clip(reason),
            remedy: "check it by hand".into(),
            ..of_package
        }));
    }
    Some(found)
}

/// Reads cargo-audit's report. Crates that are unmaintained, unsound or yanked count as low.
pub fn cargo_audit(output: &str) -> Option<Vec<Advisory>> {
    let report = json(output);
    let advisory = |entry: &Value| {
        let rating = text(&entry["advisory"]["cvss"]).parse::<cvss::Cvss>().ok();
        let kind = entry["kind"].as_str();
        Advisory {
            package: text(&entry["package"]["name"]).into(),
            version: text(&entry["package"]["version"]).into(),
            id: entry["advisory"]["id"]
                .as_str()
                .or(kind)
                .unwrap_or_default()
                .into(),
            risk: rating
                .and_then(|rating| Risk::named(rating.severity().as_str()))
                .or(kind.map(|_| Risk::Low)),
            title: clip(
                entry["advisory"]["title"]
                    .as_str()
                    .unwrap_or("This version was withdrawn"),
            ),
            remedy: fixed_in(&joined(items(&entry["versions"]["patched"]).iter())),
            affected: None,
        }
    };
    let warnings = entries(&report["warnings"]).flat_map(|(_, list)| items(list));
    Some(
        report["vulnerabilities"]["list"]
            .as_array()?
            .iter()
            .chain(warnings)
            .map(advisory)
            .collect(),
    )
}

/// Reads govulncheck's messages. One vulnerability is found up to three times: in a module, in an
/// imported package and in a called function.
pub fn govulncheck(output: &str) -> Option<Vec<Advisory>> {
    let messages: Vec<_> = values(output).collect();
    if messages.first()?.get("config").is_none() || is_cut(output) {
        return None;
    }
    let mut records = BTreeMap::new();
    let mut findings = BTreeMap::new();
    let mut called = BTreeSet::new();
    for message in &messages {
        let record = &message["osv"];
        records.entry(text(&record["id"])).or_insert(record);
        let Some(finding) = message.get("finding") else {
            continue;
        };
        let place = &finding["trace"][0];
        let key = (text(&finding["osv"]), text(&place["module"]));
        findings.entry(key).or_insert(finding);
        if place["function"].is_string() {
            called.insert(key);
        }
    }
    let mut found = Vec::new();
    for ((id, module), finding) in findings {
        let record = records.get(id).copied().unwrap_or(&Value::Null);
        let title = clip(
            record["summary"]
                .as_str()
                .unwrap_or(text(&record["details"])),
        );
        let reach = if called.contains(&(id, module)) {
            "this code calls it"
        } else {
            "this code does not call it"
        };
        found.push(Advisory {
            package: module.into(),
            version: text(&finding["trace"][0]["version"]).into(),
            id: id.into(),
            risk: None,
            title: format!("{title} ({reach})"),
            remedy: fixed_in(text(&finding["fixed_version"])),
            affected: None,
        });
    }
    Some(found)
}

/// Reads the npm registry's own record, which each of its clients passes on.
fn from_registry(package: &str, version: &str, record: &Value) -> Advisory {
    Advisory {
        package: package.into(),
        version: version.into(),
        id: id_in(&record["url"]),
        risk: Risk::named(text(&record["severity"])),
        title: clip(text(&record["title"])),
        remedy: fixed_in(
            record["patched_versions"]
                .as_str()
                .filter(|range| *range != "<0.0.0")
                .unwrap_or_default(),
        ),
        affected: record["vulnerable_versions"]
            .as_str()
            .or(record["range"].as_str())
            .map(Into::into),
    }
}

fn with_findings(record: &Value) -> Advisory {
    let versions = joined(
        items(&record["findings"])
            .iter()
            .map(|finding| &finding["version"]),
    );
    from_registry(text(&record["module_name"]), &versions, record)
}

fn id_in(address: &Value) -> String {
    text(address).rsplit('/').next().unwrap_or_default().into()
}

fn joined<'a>(versions: impl Iterator<Item = &'a Value>) -> String {
    let mut versions: Vec<_> = versions.map(text).collect();
    versions.dedup();
    versions.join(", ")
}

fn fixed_in(versions: &str) -> String {
    if versions.is_empty() {
        "no fix is known".into()
    } else {
        format!("fixed in {versions}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{cuts, each_mutant};

    fn only(found: Option<Vec<Advisory>>) -> String {
        let [only] = &found.unwrap()[..] else {
            panic!("not exactly one advisory")
        };
        format!(
            "{} {} {} {:?} {}; {}",
            only.package, only.version, only.id, only.risk, only.title, only.remedy
        )
    }

    #[test]
    fn yarn_reports_are_read_and_one_that_breaks_off_is_refused() {
        let advisory = r#"{"type":"auditAdvisory","data":{"advisory":{"module_name":"a","severity":"high","title":"Bad",
            "url":"https://example.invalid/GHSA-1","patched_versions":">=2","findings":[{"version":"1.0.0"}]}}}"#;
        let whole = format!("{advisory}\n{{\"type\":\"auditSummary\"}}");
        assert_eq!(
            only(yarn(&whole)),
            "a 1.0.0 GHSA-1 Some(High) Bad; fixed in >=2"
        );
        assert_eq!(yarn(advisory), None);

        let berry = r#"{"value":"a","children":{"Issue":"Bad","URL":"https://example.invalid/GHSA-1","Severity":"low",
            "Vulnerable Versions":"<2","Tree Versions":["1.0.0"]}}"#;
        assert_eq!(
            only(yarn_berry(berry)),
            "a 1.0.0 GHSA-1 Some(Low) Bad; affects <2"
        );
    }

    #[test]
    fn a_bun_report_is_read() {
        let report = r#"{"a":[{"url":"x/GHSA-1","title":"Bad","severity":"critical","vulnerable_versions":"<2"}]}"#;
        assert_eq!(
            only(bun(report)),
            "a <2 GHSA-1 Some(Critical) Bad; upgrade beyond that range"
        );
    }

    #[test]
    fn govulnchecks_findings_of_one_vulnerability_are_merged() {
        let report = r#"{"config":{"protocol_version":"v1.0.0"}}
            {"osv":{"id":"GO-1","summary":"Bad"}}
            {"osv":{"id":"GO-2","summary":"In another version"}}
            {"finding":{"osv":"GO-1","fixed_version":"v1.2.0","trace":[{"module":"m","version":"v1.0.0"}]}}
            {"finding":{"osv":"GO-1","trace":[{"module":"m","version":"v1.0.0","function":"F"},{"module":"app"}]}}"#;
        assert_eq!(
            only(govulncheck(report)),
            "m v1.0.0 GO-1 None Bad (this code calls it); fixed in v1.2.0"
        );
        assert_eq!(govulncheck("no go.mod file"), None);
    }

    #[test]
    fn a_report_that_breaks_off_is_never_clean() {
        type Reader = fn(&str) -> Option<Vec<Advisory>>;
        #[rustfmt::skip]
        let samples: [(Reader, &str); 8] = [
            (npm, r#"{"vulnerabilities":{"a":{"fixAvailable":{"name":"a","version":"2"},"via":[{"title":"é","range":"<2"}]}}}"#),
            (pnpm, r#"{"advisories":{"1":{"module_name":"a","title":"é","findings":[{"version":"1.0.0"}]}}}"#),
            (yarn, r#"{"type":"auditAdvisory","data":{"advisory":{"title":"é"}}} {"type":"auditSummary"}"#),
            (yarn_berry, r#"{"value":"a","children":{"Issue":"é","Tree Versions":["1.0.0"]}}"#),
            (bun, r#"{"a":[{"url":"x/GHSA-1","title":"é"}]}"#),
            (pip_audit, r#"{"dependencies":[{"name":"a","vulns":[{"id":"P-1","description":"é"}]}]}"#),
            (cargo_audit, r#"{"vulnerabilities":{"list":[{"advisory":{"cvss":"CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}}]}}"#),
            (govulncheck, r#"{"config":{}}{"finding":{"osv":"GO-1","trace":[{"module":"m"}]}}"#),
        ];
        for (read, sample) in samples {
            assert_eq!(read(sample).map(|found| found.len()), Some(1), "{sample}");
            // A series of values may end after any of them.
            let mut broken = cuts(sample).filter(|cut| !["", r#"{"config":{}}"#].contains(cut));
            assert_eq!(broken.find(|cut| read(cut).is_some()), None);
            each_mutant(&[sample], |text| {
                assert!(
                    read(text).iter().flatten().all(
                        |advisory| !advisory.title.contains('\n') && advisory.title.len() < 400
                    )
                );
            });
        }
    }
}
