//! Studies of worlds, runs and models: experiments, surveys, interviews, probes, screening, steering
//! and calibration to people. Each is one module, with its own file format.

mod calibration;
mod experiment;
mod interview;
mod probe;
mod restored_run;
mod screening;
mod steering;
mod survey;

pub use self::calibration::report::Calibrated;
pub use self::calibration::{Calibration, Method, calibrate, calibrate_with};
pub use self::experiment::config::{EXAMPLES, ExperimentText};
pub use self::experiment::findings::Findings;
pub use self::experiment::{Experiment, Prepared, Resources};
pub use self::interview::{Interview, Reply, Transcript};
pub use self::probe::{ProbeReport, probe, probe_with};
pub use self::restored_run::Visit;
pub use self::screening::{Part, Screen, Screened, screen, screen_with};
pub use self::steering::{Sweep, Swept};
pub use self::survey::Surveyed;
