//! When a job is due. Nothing here looks at a clock.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::SignedDuration;
use jiff::tz::TimeZone;
use wstack_protocol::methods::Trigger;
use wstack_protocol::{Error, Result, Timestamp};

const MAX_INTERVAL_MS: u64 = 366 * 86_400_000;
/// An expression's missed times are counted one by one, and no further than this.
const MAX_COUNTED: u64 = 100_000;

/// The times at which a job is due.
pub enum Schedule {
    /// At a fixed interval.
    Every(SignedDuration),
    /// By a cron expression, in a time zone.
    At(Box<Cron>, TimeZone),
}

/// Returns the time zone with this IANA name.
pub fn zone(name: &str) -> Result<TimeZone> {
    let found = if name == "UTC" {
        Ok(TimeZone::UTC)
    } else {
        TimeZone::get(name)
    };
    found.map_err(|_| {
        Error::invalid(format!("there is no time zone `{name}`"))
            .hint("use an IANA name, such as Europe/Paris")
    })
}

impl Schedule {
    /// Returns a trigger's schedule. A watcher has none.
    pub fn of(trigger: &Trigger, time_zone: &str) -> Result<Option<Self>> {
        let zone = zone(time_zone)?;
        Ok(Some(match trigger {
            Trigger::OnChange(_) => return Ok(None),
            Trigger::EveryMs(ms @ 1000..=MAX_INTERVAL_MS) => {
                Self::Every(SignedDuration::from_millis(*ms as i64))
            }
            Trigger::EveryMs(_) => {
                return Err(Error::invalid(
                    "an interval must be from one second to one year",
                ));
            }
            Trigger::At(text) => {
                let parser = CronParser::builder()
                    .seconds(Seconds::Disallowed)
                    .year(Year::Disallowed)
                    .build();
                let cron = parser.parse(text).map_err(|cause| {
                    Error::invalid(format!("`{text}` is not a cron expression: {cause}"))
                        .hint("give minute, hour, day, month and weekday, such as '0 9 * * 1-5'")
                })?;
                Self::At(cron.into(), zone)
            }
        }))
    }

    /// Returns the first of its times that comes after `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(interval) => time.checked_add(*interval).ok(),
            Self::At(cron, zone) => {
                let whole = Timestamp::from_second(time.as_second())
                    .ok()?
                    .to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&whole, false)
                    .ok()
                    .map(|next| next.timestamp())
            }
        }
    }

    /// Returns how many times from `due` on have come by `now`, and the first that has not.
    pub fn passed(&self, due: Timestamp, now: Timestamp) -> (u64, Option<Timestamp>) {
        if now < due {
            return (0, Some(due));
        }
        if let Self::Every(interval) = self {
            let count = now.duration_since(due).as_millis() / interval.as_millis() + 1;
            let next = due.checked_add(SignedDuration::from_millis(
                (count * interval.as_millis()) as i64,
            ));
            return (count as u64, next.ok());
        }
        let times = std::iter::successors(Some(due), |time| self.after(*time));
        (
            times
                .take_while(|time| *time <= now)
                .take(MAX_COUNTED as usize)
                .count() as u64,
            self.after(now),
        )
    }

    /// Returns `due`, or sooner if the clock has been set back. That must not hold up an interval,
    /// nor make a time of day come twice.
    pub fn corrected(&self, due: Timestamp, now: Timestamp) -> Timestamp {
        match self {
            Self::Every(_) => self.after(now).map_or(due, |latest| due.min(latest)),
            Self::At(..) => due,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn in_new_york(trigger: Trigger) -> Schedule {
        Schedule::of(&trigger, "America/New_York").unwrap().unwrap()
    }

    /// The times at which a job runs if the clock is read each minute for a day.
    fn runs(expression: &str, from: &str) -> Vec<Timestamp> {
        let schedule = in_new_york(Trigger::At(expression.into()));
        let mut due = schedule.after(time(from));
        let minutes = (0..24 * 60).map(|minute| time(from) + SignedDuration::from_mins(minute));
        let is_due = |now: &Timestamp| {
            let (count, next) = schedule.passed(due.unwrap(), *now);
            due = next;
            count > 0
        };
        minutes.filter(is_due).collect()
    }

    #[test]
    fn a_time_that_the_clocks_skip_or_repeat_comes_once() {
        assert_eq!(
            runs("30 2 * * *", "2026-03-08T00:00-05"),
            [time("2026-03-08T03:00-04")]
        );
        assert_eq!(
            runs("30 1 * * *", "2026-11-01T00:00-04"),
            [time("2026-11-01T01:30-04")]
        );
        assert_eq!(runs("0 * * * *", "2026-11-01T00:01-04").len(), 24);
    }

    #[test]
    fn times_that_pass_in_sleep_are_counted_and_keep_their_rhythm() {
        for trigger in [Trigger::EveryMs(300_000), Trigger::At("*/5 * * * *".into())] {
            let passed =
                in_new_york(trigger).passed(time("2026-06-01T00:05Z"), time("2026-06-01T08:01Z"));
            assert_eq!(passed, (96, Some(time("2026-06-01T08:05Z"))));
        }
    }

    #[test]
    fn a_clock_that_is_set_back_holds_up_no_interval() {
        let due = time("2027-01-01T00:00Z");
        let now = time("2026-01-01T00:00Z");
        assert_eq!(
            in_new_york(Trigger::EveryMs(60_000)).corrected(due, now),
            time("2026-01-01T00:01Z")
        );
    }

    #[test]
    fn any_expression_that_is_taken_is_next_due_in_the_future() {
        let now = time("2026-03-08T06:59:30Z");
        crate::mutation::each_mutant(
            &[
                "*/5 1-3,9 * JAN-MAR 1-5",
                "0 0 L * *",
                "30 2 * * 5#2",
                "@daily",
            ],
            |text| {
                if let Ok(Some(schedule)) =
                    Schedule::of(&Trigger::At(text.into()), "America/New_York")
                {
                    assert!(schedule.after(now).is_none_or(|next| next > now));
                }
            },
        );
    }
}
