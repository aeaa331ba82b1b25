//! Studies of worlds, runs and models: experiments, surveys, interviews, probes, screening,
//! steering, calibration to people's shares, fits to their choices, and the voicing of past conversations. Each study is one
//! module, with its own file format.

mod calibration;
mod experiment;
mod fitting;
mod interview;
mod probe;
mod restored_run;
mod screening;
mod steering;
mod survey;
mod voicing;
mod world_file;

pub use self::calibration::options::{CalibrationMethod, CalibrationOptions};
pub use self::calibration::report::CalibrationReport;
pub use self::calibration::{calibrate, calibrate_with};
pub use self::experiment::config::{ArmSetting, BUILT_IN_EXPERIMENTS, ExperimentText};
pub use self::experiment::findings::ExperimentFindings;
pub use self::experiment::preview::{ExperimentCheck, ExperimentForecast};
pub use self::experiment::running::ExperimentResources;
pub use self::experiment::{Experiment, PreparedExperiment};
pub use self::fitting::options::{BlankTicks, FitOptions, TableOptions};
pub use self::fitting::report::{FitReport, IntervalEstimate, QuestionScores, SubgroupGaps};
pub use self::fitting::{fit_choices, fit_choices_with};
pub use self::interview::{Interview, InterviewReply, InterviewTranscript};
pub use self::probe::{ProbeReport, probe, probe_with};
pub use self::restored_run::RestoredRun;
pub use self::screening::options::{ScreenOptions, ScreenPart};
pub use self::screening::report::ScreenReport;
pub use self::screening::{screen, screen_with};
pub use self::steering::SteeringSweep;
pub use self::steering::report::SteeringReport;
pub use self::steering::trial::SteeringTrial;
pub use self::survey::Survey;
pub use self::survey::report::SurveyReport;
pub use self::voicing::{VoicedConversations, Voicing};
