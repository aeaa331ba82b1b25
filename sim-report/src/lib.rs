//! What a person reads of a stored run: its summary, its life stories and its HTML report.

mod inspect;
mod interval;
mod page;

pub use self::inspect::life::{Life, Tie};
pub use self::inspect::story::{Moment, Sort};
pub use self::inspect::{show, show_life};
pub use self::interval::{interval, mean};
pub use self::page::plain::{document, escaped, table};
pub use self::page::{Focus, Reported, check_destination, report, save};
