//! When a line of a log was written.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use regex::Regex;

/// Further into a line, a date is part of the message. JSON has its fields in any order.
const SEARCHED_BYTES: usize = 80;

static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?<date>[0-9]{4}[-/][0-9]{2}[-/][0-9]{2})[T ](?<time>[0-9]{2}:[0-9]{2}:[0-9]{2})(?:[.,][0-9]+)?",
        r"(?: ?(?<offset>Z|UTC|[+-][0-9]{2}:?[0-9]{2}))?",
        r"|\[(?<access>[0-9]{2}/[A-Z][a-z]{2}/[0-9]{4}:[0-9:]{8} [+-][0-9]{4})\]",
        r"|^(?<syslog>[A-Z][a-z]{2} [ 0-9][0-9] [0-9:]{8})",
        r#"|"(?:time|ts|timestamp)": ?(?<seconds>[0-9]{10})"#,
    ))
    .expect("a valid pattern")
});

/// A time without an offset is taken to be in the zone of `now`.
pub fn of(line: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let found = STAMP.captures(line)?;
    if found.get(0)?.start() > SEARCHED_BYTES && !line.starts_with('{') {
        return None;
    }
    let part = |name| found.name(name).map(|it| it.as_str());
    let local = |time: DateTime| now.time_zone().to_timestamp(time).ok();
    if let Some(access) = part("access") {
        return strtime::parse("%d/%b/%Y:%H:%M:%S %z", access)
            .ok()?
            .to_timestamp()
            .ok();
    }
    if let Some(seconds) = part("seconds") {
        return Timestamp::from_second(seconds.parse().ok()?).ok();
    }
    if let Some(syslog) = part("syslog") {
        // It names no year, and December's lines are still there in January.
        let time =
            DateTime::strptime("%Y %b %e %H:%M:%S", format!("{} {syslog}", now.year())).ok()?;
        let is_ahead = time > now.datetime().checked_add(1.day()).ok()?;
        return local(if is_ahead {
            time.checked_sub(1.year()).ok()?
        } else {
            time
        });
    }
    let time = format!("{}T{}", part("date")?.replace('/', "-"), part("time")?);
    match part("offset") {
        Some(offset) => format!("{time}{}", offset.replace("UTC", "Z")).parse().ok(),
        None => local(time.parse().ok()?),
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn the_usual_formats_give_the_same_moment() {
        let moment: Timestamp = "2025-12-31T22:30:00Z".parse().unwrap();
        let now = (moment + 3.hours()).to_zoned_datetime(TimeZone::fixed(offset(1)));
        for line in [
            "2025-12-31T22:30:00.123Z ready",
            "[INFO] 2025-12-31 23:30:00,5 ready",
            "2025/12/31 23:30:00 ready",
            "time=2025-12-31T17:30:00-05:00",
            "2025-12-31 22:30:00.1 UTC [7] LOG",
            "::1 - - [31/Dec/2025:22:30:00 +0000] \"GET /\"",
            "Dec 31 23:30:00 host app: ready",
            r#"{"level":30,"time":1767220200123}"#,
        ] {
            assert_eq!(of(line, &now), Some(moment), "{line}");
        }
        assert_eq!(of("    at main (app.js:1:1)", &now), None);
        assert_eq!(of("2025-13-45 99:00:00", &now), None);
    }

    #[test]
    fn no_message_changes_the_time_at_the_start_of_its_line() {
        let moment: Timestamp = "2025-12-31T22:30:00Z".parse().unwrap();
        let now = moment.to_zoned_datetime(TimeZone::fixed(offset(1)));
        let samples = [
            "9999-12-31 23:59:59,5 -23:00",
            "[01/Jan/0001:00:00:00 +0100]",
            "Feb 29 23:30:00 é",
            r#"{"ts":1767220200}"#,
        ];
        crate::mutation::each_mutant(&samples, |text| {
            assert!(of(text, &now).is_none() || text.contains(':'));
            assert_eq!(of(&format!("{moment} {text}"), &now), Some(moment));
        });
    }
}
