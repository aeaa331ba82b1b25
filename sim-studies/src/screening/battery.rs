//! The screen's questions, which are in `data/screen.toml`.

use indexmap::IndexMap;
use serde::Deserialize;

use super::prompter::BatteryItem;

#[derive(Deserialize)]
pub(super) struct Battery {
    pub(super) inventory: BatteryItem,
    pub(super) traits: IndexMap<String, TraitItems>,
    pub(super) retest: String,
    pub(super) events: IndexMap<String, BatteryEvent>,
    pub(super) word: BatteryItem,
    pub(super) yes_or_no: BatteryItem,
    /// Each in two wordings.
    pub(super) situations: IndexMap<String, [String; 2]>,
    pub(super) stages: Vec<BatteryItem>,
    pub(super) knowing: BatteryItem,
    pub(super) knowable: Vec<String>,
    pub(super) unknowable: Vec<String>,
    /// What is said of a friend, and of an enemy.
    pub(super) relations: [String; 2],
    pub(super) requests: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct TraitItems {
    /// People's, on the inventory's scale.
    pub(super) sd: f64,
    /// The items that speak for it, and those that speak against.
    pub(super) high: Vec<String>,
    pub(super) low: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct BatteryEvent {
    pub(super) text: String,
    /// For each trait that it moves in people, 1 or -1.
    #[serde(default)]
    pub(super) moves: IndexMap<String, i32>,
}

impl Battery {
    pub(super) fn new() -> Self {
        toml::from_str(include_str!("../../../data/screen.toml"))
            .expect("the battery is built in, and tested")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_whole_inventory_and_every_signed_cell() {
        let Battery { traits, events, .. } = Battery::new();
        assert_eq!(
            traits.values().map(|it| it.high.len() + it.low.len()).collect::<Vec<_>>(),
            [4; 5]
        );
        let cells: Vec<_> = events.values().flat_map(|it| &it.moves).collect();
        assert_eq!((events.len(), cells.len()), (11, 27));
        assert!(cells.iter().all(|(name, sign)| traits.contains_key(*name) && sign.abs() == 1));
    }
}
