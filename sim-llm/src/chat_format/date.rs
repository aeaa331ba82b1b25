//! Gives chat templates a fixed date, so that a prompt is the same on any day and any back end.

use std::fmt::Write;
use std::time::SystemTime;

use chrono::{DateTime, Days, NaiveDate, NaiveTime, Utc};

const DATE: NaiveDate = NaiveDate::from_ymd_opt(2025, 1, 1).expect("the date exists");
/// The date as the variable `date_string` has it.
pub(crate) const DATE_STRING: &str = "01 Jan 2025";
/// The ways in which templates write a date.
const FORMATS: [&str; 6] =
    ["%Y-%m-%d", "%d %B %Y", "%d %b %Y", "%B %d, %Y", "%b %d %Y", "%B %-d, %Y"];

/// Writes the fixed date as `strftime` would, or returns `None` if the format is invalid.
pub(super) fn formatted(format: &str) -> Option<String> {
    let mut text = String::new();
    write!(text, "{}", DATE.and_time(NaiveTime::MIN).and_utc().format(format)).ok()?;
    Some(text)
}

/// Puts the fixed date in place of the one that a server's clock gave to its template.
pub(crate) fn with_fixed_date(markup: &str) -> String {
    replace_date(markup, DateTime::<Utc>::from(SystemTime::now()).date_naive())
}

/// The server's time zone is unknown, so its date is the latest in the markup that is within a day
/// of `today`. Some templates give the day before it too.
fn replace_date(markup: &str, today: NaiveDate) -> String {
    let day = Days::new(1);
    let texts = |date: NaiveDate| FORMATS.map(|format| date.format(format).to_string());
    let is_written = |&date: &NaiveDate| texts(date).iter().any(|text| markup.contains(text));
    let Some(own) = [today + day, today, today - day].into_iter().find(is_written) else {
        return markup.into();
    };
    let pairs = [(own, DATE), (own - day, DATE - day)].into_iter();
    let pairs = pairs.flat_map(|(from, to)| texts(from).into_iter().zip(texts(to)));
    pairs.fold(markup.into(), |markup, (from, to)| markup.replace(&from, &to))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_date_is_replaced_in_any_time_zone() {
        let markup = "Cutoff: 2024-06. It is 2027-03-01 (01 March 2027). Yesterday was 2027-02-28.";
        for (month, day) in [(2, 28), (3, 1), (3, 2)] {
            assert_eq!(
                replace_date(markup, NaiveDate::from_ymd_opt(2027, month, day).unwrap()),
                "Cutoff: 2024-06. It is 2025-01-01 (01 January 2025). Yesterday was 2024-12-31."
            );
        }
    }

    #[test]
    fn any_valid_format_gives_the_fixed_date() {
        assert_eq!(formatted("%d %b %Y").unwrap(), DATE_STRING);
        assert_eq!(formatted("%A %H:%M").unwrap(), "Wednesday 00:00");
        assert_eq!(formatted("%!"), None);
    }
}
