//! Applies flags to an experiment's file, for `experiment`, `check` and `plan`.

use sim_runner::Error;
use sim_studies::{ArmSetting, ExperimentText};

use super::people_files::PeopleFileArgs;
use super::settings::SettingArgs;

/// Reads an experiment, and applies the flags that hold for all its arms. Returns it with the
/// `--set` flags for single arms, and with the other flags.
pub(crate) fn read_experiment(
    name: &str,
    files: &PeopleFileArgs,
    settings: &SettingArgs,
    agents: Option<usize>,
) -> Result<(ExperimentText, Vec<ArmSetting>, SettingArgs), Error> {
    let mut text = ExperimentText::read(name)?;
    let mut settings = settings.clone();
    let mut arm_settings = Vec::new();
    settings.set.retain(|(key, value)| {
        let arm_and_key = key.strip_prefix("arms.").and_then(|rest| rest.split_once('.'));
        arm_settings.extend(arm_and_key.map(|(arm, key)| ArmSetting {
            arm: arm.into(),
            key: key.into(),
            value: value.clone(),
        }));
        arm_and_key.is_none()
    });
    files.apply(&mut text.world, &settings)?;
    settings.apply(&mut text.world, agents)?;
    Ok((text, arm_settings, settings))
}
