//! What a person reads of a stored run: its summary, its life stories and its HTML report.

mod confidence_interval;
mod html;
mod sampling;
mod sections;

pub use self::confidence_interval::{interval, mean};
pub use self::html::table_page::{document, escaped, table};
pub use self::html::{Focus, Reported, check_destination, report, save};
pub use self::sections::life::{Life, Tie};
pub use self::sections::life_story::{Moment, Sort};
pub use self::sections::{show, show_life};
