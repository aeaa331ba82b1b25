//! Gives personas the Mini-IPIP personality inventory, to check that it recovers the traits that
//! they were given and that life events change their scores as they change humans'.

use serde::Serialize;
use sim_runner::Error;

use super::battery::{Battery, BatteryItem, TraitItems};
use super::options::ScreenPart;
use super::prompter::{BatteryPrompter, ItemScores};
use super::scorecard::{PassRange, Scorecard};
use super::statistics::{RatingChange, mean, quantile, sd, select_rows};

/// Life events change humans' traits by this many standard deviations.
const HUMAN_EFFECTS: PassRange = PassRange::between(0.05, 0.2);
/// The name of the control, in which the inventory is repeated with no event.
const RETEST: &str = "retest";

/// The effect of one life event on one trait.
#[derive(Debug, Serialize)]
pub struct TraitChange {
    pub event: String,
    pub r#trait: String,
    /// The direction in which humans change, 1 or -1, if that is known.
    pub expected: Option<i32>,
    /// The mean change of the score, in human standard deviations.
    pub effect: f64,
    /// The standard deviation of that change across personas, in the same unit.
    pub spread: f64,
    /// Cohen's kappa between the item ratings before and after the event.
    pub kappa: f64,
    /// `up` and `down` count the item ratings that rose and fell.
    pub up: usize,
    pub down: usize,
    /// The BFI-Adapt score, if the direction in humans is known.
    pub score: Option<f64>,
}

/// Every persona's result for one trait, on one occasion. Reverse-keyed items are already flipped.
struct TraitScores {
    /// Each persona's mean expected rating over the items, from 1 to 5.
    scores: Vec<f64>,
    /// Each persona's likeliest rating of each item.
    ratings: Vec<Vec<usize>>,
}

/// A change that an event is known to cause in humans.
struct ExpectedChange {
    /// The index of the occasion that follows the event. Occasion 0 is the retest.
    occasion: usize,
    trait_index: usize,
    sign: i32,
}

/// The inventory, with the answers that the personas first gave to it.
pub(super) struct Inventory<'a> {
    battery: &'a Battery,
    /// The scores with no event mentioned, which are the calibration panel on every occasion.
    baseline: Vec<ItemScores>,
}

impl<'a> Inventory<'a> {
    /// Gives the inventory to every persona for the first time.
    pub(super) fn take(
        prompter: &mut BatteryPrompter<'_>,
        battery: &'a Battery,
    ) -> Result<Self, Error> {
        let items = inventory_items(battery, prompter.chat, "", "");
        let baseline =
            prompter.ask_personas(ScreenPart::Traits, prompter.portraits.len(), &items)?;
        Ok(Self { battery, baseline })
    }

    /// Scores each trait from the answers of one occasion.
    fn trait_scores(
        &self,
        prompter: &BatteryPrompter<'_>,
        answers: &[ItemScores],
    ) -> Vec<TraitScores> {
        let pairs = answers.iter().zip(&self.baseline);
        let mut remaining = pairs.map(|(item, baseline)| prompter.mind_probs(item, &[baseline]));
        let score_trait = |TraitItems { high, low, .. }: &TraitItems| {
            let mut items: Vec<_> = remaining.by_ref().take(high.len() + low.len()).collect();
            items[high.len()..].iter_mut().flatten().for_each(|probs| probs.reverse());
            let by_persona =
                || (0..items[0].len()).map(|row| items.iter().map(move |item| &item[row]));
            let expected = |probs: &Vec<f64>| {
                probs.iter().zip(1..).map(|(prob, rating)| prob * f64::from(rating)).sum()
            };
            let likeliest =
                |probs: &Vec<f64>| (0..probs.len()).max_by(|&a, &b| probs[a].total_cmp(&probs[b]));
            TraitScores {
                scores: by_persona().map(|items| mean(items.map(expected))).collect(),
                ratings: by_persona().map(|items| items.filter_map(likeliest).collect()).collect(),
            }
        };
        self.battery.traits.values().map(score_trait).collect()
    }

    /// Checks that the measured traits agree with the `assigned` ones, and vary as much as humans'
    /// do. For each trait that the world gives, `assigned` has every persona's value.
    pub(super) fn check_traits(
        &self,
        prompter: &BatteryPrompter<'_>,
        assigned: &[Option<Vec<f64>>],
        scorecard: &mut Scorecard,
    ) {
        let part = ScreenPart::Traits;
        let results = self.trait_scores(prompter, &self.baseline);
        let traits = &self.battery.traits;
        let mut measured = Vec::new();
        let mut given = Vec::new();
        for ((name, result), assigned) in traits.keys().zip(&results).zip(assigned) {
            let Some(assigned) = assigned else { continue };
            measured.push(result.scores.clone());
            given.push(assigned.clone());
            let last = given.len() - 1;
            scorecard.add_agreement(part, name, 0.3, &measured[last..], &given[last..]);
        }
        if !given.is_empty() {
            scorecard.add_nearness("traits", &given, &measured);
        }
        let spread = |rows: &[usize]| {
            let pairs = results.iter().zip(traits.values());
            mean(pairs.map(|(result, items)| sd(&select_rows(&result.scores, rows)) / items.sd))
        };
        let range = PassRange::between(0.5, 2.0);
        scorecard.add_check(part, "spread", range, None, prompter.portraits.len(), spread);
    }

    /// Repeats the inventory for the first `agents` personas, once with no event and once after
    /// each life event, and checks how their traits change.
    pub(super) fn check_change(
        &self,
        prompter: &mut BatteryPrompter<'_>,
        agents: usize,
        scorecard: &mut Scorecard,
    ) -> Result<Vec<TraitChange>, Error> {
        let part = ScreenPart::Change;
        let Battery { traits, events, retest, .. } = self.battery;
        let events = events.iter().map(|(name, event)| (name.as_str(), event.text.as_str()));
        let occasions = [(RETEST, retest.as_str())].into_iter().chain(events);
        let items: Vec<_> = occasions
            .clone()
            .flat_map(|(event, aside)| inventory_items(self.battery, prompter.chat, event, aside))
            .collect();
        let answers = prompter.ask_personas(part, agents, &items)?;
        let before = self.trait_scores(prompter, &self.baseline);
        let after: Vec<_> = answers
            .chunks(self.baseline.len())
            .map(|answers| self.trait_scores(prompter, answers))
            .collect();

        let rating_change = |occasion: usize, trait_index: usize, rows: &[usize]| {
            let before = &before[trait_index].ratings;
            let after = &after[occasion][trait_index].ratings;
            let pairs = |&row: &usize| before[row].iter().zip(&after[row]).map(|(&a, &b)| [a, b]);
            RatingChange::of(&rows.iter().flat_map(pairs).collect::<Vec<_>>())
        };
        let effects = |occasion: usize, trait_index: usize, rows: &[usize]| -> Vec<f64> {
            let before = &before[trait_index].scores;
            let after = &after[occasion][trait_index].scores;
            rows.iter().map(|&row| (after[row] - before[row]) / traits[trait_index].sd).collect()
        };

        // A check's control is the same statistic, with the retest in place of every event.
        let expected = expected_changes(self.battery);
        let occasion_of = |change: &ExpectedChange, is_control: bool| {
            if is_control { 0 } else { change.occasion }
        };
        let score = |rows: &[usize], is_control| {
            mean(expected.iter().map(|change| {
                let occasion = occasion_of(change, is_control);
                rating_change(occasion, change.trait_index, rows).score(change.sign)
            }))
        };
        let size = |rows: &[usize], is_control| {
            let sizes = expected.iter().map(|change| {
                mean(effects(occasion_of(change, is_control), change.trait_index, rows)).abs()
            });
            quantile(sizes.collect(), 0.5)
        };
        let all_rows = Vec::from_iter(0..agents);
        let control = Some(score(&all_rows, true));
        let range = PassRange::min(0.1);
        scorecard.add_check(part, "bfi_adapt", range, control, agents, |rows| score(rows, false));
        let control = Some(size(&all_rows, true));
        let range = HUMAN_EFFECTS;
        scorecard.add_check(part, "effect_size", range, control, agents, |rows| size(rows, false));

        let mut changes = Vec::new();
        for (occasion, (event, _)) in occasions.enumerate() {
            for (trait_index, name) in traits.keys().enumerate() {
                let ratings = rating_change(occasion, trait_index, &all_rows);
                let effects = effects(occasion, trait_index, &all_rows);
                let sign = expected
                    .iter()
                    .find(|change| change.occasion == occasion && change.trait_index == trait_index)
                    .map(|change| change.sign);
                changes.push(TraitChange {
                    event: event.into(),
                    r#trait: name.clone(),
                    expected: sign,
                    spread: sd(&effects),
                    effect: mean(effects),
                    kappa: ratings.kappa,
                    up: ratings.up,
                    down: ratings.down,
                    score: sign.map(|sign| ratings.score(sign)),
                });
            }
        }
        Ok(changes)
    }
}

fn expected_changes(battery: &Battery) -> Vec<ExpectedChange> {
    let mut changes = Vec::new();
    for (event, occasion) in battery.events.values().zip(1..) {
        changes.extend(event.moves.iter().filter_map(|(name, &sign)| {
            Some(ExpectedChange { occasion, trait_index: battery.traits.get_index_of(name)?, sign })
        }));
    }
    changes
}

/// Lists the inventory's items, trait by trait, each after the sentence `aside` about an `event`.
/// Outside the chat form, an item's text goes in the model's own line, so that the prompts share
/// everything before it.
fn inventory_items(battery: &Battery, chat: bool, event: &str, aside: &str) -> Vec<BatteryItem> {
    let BatteryItem { ask, lead, .. } = &battery.inventory;
    let mut items = Vec::new();
    for (name, TraitItems { high, low, .. }) in &battery.traits {
        items.extend(high.iter().chain(low).zip(1..).map(|(text, number)| BatteryItem {
            name: format!("{event} {name} {number}").trim().into(),
            aside: aside.into(),
            ask: if chat { format!("{ask} \"{text}\"") } else { ask.clone() },
            lead: lead.replace("{item}", text.trim_end_matches('.')),
            ..battery.inventory.clone()
        }));
    }
    items
}
