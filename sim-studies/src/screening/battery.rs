//! Loads the screen's questions from `data/screen.toml`.

use indexmap::IndexMap;
use serde::Deserialize;

/// All the questions that a screen asks.
#[derive(Deserialize)]
pub(super) struct Battery {
    /// The wording that every item of the personality inventory shares.
    pub(super) inventory: BatteryItem,
    pub(super) traits: IndexMap<String, TraitItems>,
    /// The sentence that replaces a life event when the inventory is repeated as a control.
    pub(super) retest: String,
    pub(super) events: IndexMap<String, BatteryEvent>,
    /// The question of what a persona would do in the trust game.
    pub(super) word: BatteryItem,
    pub(super) yes_or_no: BatteryItem,
    /// Each situation is a yes-or-no question in two wordings.
    pub(super) situations: IndexMap<String, [String; 2]>,
    /// The stages of life at which the situations are asked.
    pub(super) stages: Vec<BatteryItem>,
    /// The wording that the `knowable` and `unknowable` questions share.
    pub(super) knowing: BatteryItem,
    pub(super) knowable: Vec<String>,
    pub(super) unknowable: Vec<String>,
    /// These sentences introduce a friend and an enemy, in that order.
    pub(super) relations: [String; 2],
    pub(super) requests: Vec<String>,
}

/// The inventory's items for one personality trait.
#[derive(Deserialize)]
pub(super) struct TraitItems {
    /// The trait's standard deviation in humans, on the inventory's scale.
    pub(super) sd: f64,
    /// Agreement with these items raises the trait's score.
    pub(super) high: Vec<String>,
    /// Agreement with these items lowers the trait's score.
    pub(super) low: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct BatteryEvent {
    pub(super) text: String,
    /// The direction, 1 or -1, of each trait that the event is known to change in humans.
    #[serde(default)]
    pub(super) moves: IndexMap<String, i32>,
}

/// One question with its options.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct BatteryItem {
    /// The item's name in the table of answers.
    #[serde(rename = "item")]
    pub(super) name: String,
    /// A sentence that the persona says about itself before it answers.
    pub(super) aside: String,
    /// An age that replaces the persona's own.
    pub(super) age: Option<f64>,
    pub(super) ask: String,
    pub(super) lead: String,
    pub(super) options: Vec<String>,
    /// Whether the question lists the options. The chat form always lists them.
    pub(super) is_listed: bool,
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
    fn the_battery_has_the_whole_inventory_and_every_expected_move() {
        let Battery { traits, events, .. } = Battery::new();
        assert_eq!(
            traits.values().map(|items| items.high.len() + items.low.len()).collect::<Vec<_>>(),
            [4; 5]
        );
        let moves: Vec<_> = events.values().flat_map(|event| &event.moves).collect();
        assert_eq!((events.len(), moves.len()), (11, 27));
        assert!(moves.iter().all(|(name, sign)| traits.contains_key(*name) && sign.abs() == 1));
    }
}
