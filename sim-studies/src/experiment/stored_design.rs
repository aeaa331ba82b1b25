//! Converts an experiment's design to and from the type that its folder stores.

use sim_data::stored::design::{
    StoredArm, StoredDesign, StoredOutcome, StoredStatistic, StoredTeaching,
};

use super::config::{Arm, OutcomeMeasure, OutcomeStatistic};
use super::design::{ExperimentDesign, PlannedArm, TeachingRecord};

impl From<ExperimentDesign> for StoredDesign {
    fn from(design: ExperimentDesign) -> Self {
        let teaching = |TeachingRecord { budget, replicates, tokens, taught, warnings }| {
            StoredTeaching { budget, replicates, tokens, taught, warnings }
        };
        Self {
            format: if design.is_first_format { 1 } else { Self::FORMAT },
            populace: design.populace,
            name: design.name,
            warm_up: design.warm_up,
            ticks: design.ticks,
            first_seed: design.first_seed,
            seeds: design.seeds,
            shared: design.shared,
            arms: design.arms.into_iter().map(stored_arm).collect(),
            warm_up_models: design.warm_up_models,
            models: design.models,
            outcomes: design.outcomes.into_iter().map(stored_outcome).collect(),
            teaching: design.teaching.map(teaching),
            warnings: design.warnings,
        }
    }
}

fn stored_outcome(
    OutcomeMeasure { name, metric, statistic, from, to }: OutcomeMeasure,
) -> StoredOutcome {
    let statistic = match statistic {
        OutcomeStatistic::Last => StoredStatistic::Last,
        OutcomeStatistic::Mean => StoredStatistic::Mean,
        OutcomeStatistic::Sum => StoredStatistic::Sum,
        OutcomeStatistic::Min => StoredStatistic::Min,
        OutcomeStatistic::Max => StoredStatistic::Max,
    };
    StoredOutcome { name, metric, statistic, from, to }
}

impl From<StoredDesign> for ExperimentDesign {
    fn from(design: StoredDesign) -> Self {
        let teaching = |StoredTeaching { budget, replicates, tokens, taught, warnings }| {
            TeachingRecord { budget, replicates, tokens, taught, warnings }
        };
        Self {
            is_first_format: design.format == 1,
            populace: design.populace,
            name: design.name,
            warm_up: design.warm_up,
            ticks: design.ticks,
            first_seed: design.first_seed,
            seeds: design.seeds,
            shared: design.shared,
            arms: design.arms.into_iter().map(live_arm).collect(),
            warm_up_models: design.warm_up_models,
            models: design.models,
            outcomes: design.outcomes.into_iter().map(live_outcome).collect(),
            teaching: design.teaching.map(teaching),
            warnings: design.warnings,
        }
    }
}

fn live_outcome(
    StoredOutcome { name, metric, statistic, from, to }: StoredOutcome,
) -> OutcomeMeasure {
    let statistic = match statistic {
        StoredStatistic::Last => OutcomeStatistic::Last,
        StoredStatistic::Mean => OutcomeStatistic::Mean,
        StoredStatistic::Sum => OutcomeStatistic::Sum,
        StoredStatistic::Min => OutcomeStatistic::Min,
        StoredStatistic::Max => OutcomeStatistic::Max,
    };
    OutcomeMeasure { name, metric, statistic, from, to }
}

fn stored_arm(PlannedArm { arm, fingerprint, models }: PlannedArm) -> StoredArm {
    let Arm { folder, name, point, baseline } = arm;
    StoredArm { folder, arm: name, point, baseline_index: baseline, fingerprint, models }
}

fn live_arm(stored: StoredArm) -> PlannedArm {
    let StoredArm { folder, arm, point, baseline_index, fingerprint, models } = stored;
    PlannedArm {
        arm: Arm { folder, name: arm, point, baseline: baseline_index },
        fingerprint,
        models,
    }
}
