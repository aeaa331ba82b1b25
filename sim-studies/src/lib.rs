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

pub use self::calibration::report::CalibrationReport;
pub use self::calibration::{CalibrationMethod, CalibrationOptions, calibrate, calibrate_with};
pub use self::experiment::config::{BUILT_IN_EXPERIMENTS, ExperimentText};
pub use self::experiment::findings::ExperimentFindings;
pub use self::experiment::{Experiment, ExperimentResources, PreparedExperiment};
pub use self::interview::{Interview, InterviewReply, InterviewTranscript};
pub use self::probe::{ProbeReport, probe, probe_with};
pub use self::restored_run::RestoredRun;
pub use self::screening::{ScreenOptions, ScreenPart, ScreenReport, screen, screen_with};
pub use self::steering::{SteeringReport, SteeringSweep};
pub use self::survey::SurveyReport;
