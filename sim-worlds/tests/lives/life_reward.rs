//! These tests cover the differences between the life reward's presets.

use super::*;

#[test]
fn a_gain_that_everyone_shares_shows_in_the_default_reward_alone() {
    let second_year = |preset: &str| {
        let rules = format!(
            "[life_reward]\npreset = '{preset}'\nevery = 7\nneeds = ['40 + n + tick']\nwealth = 0\nenough = 1"
        );
        let simulation = Simulation::new(9, &rules, 14);
        simulation.logs[13]
            .rewards
            .iter()
            .filter(|reward| reward.name.index() == 3)
            .map(|reward| reward.value.unwrap())
            .sum::<f64>()
            / 9.0
    };
    assert!(second_year("default") > 0.8 && second_year("agentopia").abs() < 1e-9);
}

#[test]
fn being_hated_lowers_standing_in_the_default_reward_alone() {
    let standing = |preset: &str| {
        let ties = ALL_TIED.replace("affection = 10", "affection = -80");
        let rules = format!(
            "{ties}[life_reward]\npreset = '{preset}'\nevery = 1\nneeds = [1]\nwealth = 0\nenough = 1"
        );
        Simulation::new(2, &rules, 1).logs[0].rewards[0].raw.unwrap()
    };
    assert!(standing("default") < 0.0 && standing("agentopia") > 1.0);
}
