//! The Mini-IPIP: whether it recovers the traits that personas were given, and how life events move it.

use serde::Serialize;
use sim_runner::Error;

use super::ScreenPart;
use super::battery::Battery;
use super::prompter::{BatteryItem, BatteryPrompter, ItemScores};
use super::scorecard::{PassRange, Scorecard, picked};
use super::statistics::{RatingChange, mean, quantile, sd};

/// Life events move people's traits by this many standard deviations.
const HUMAN_EFFECTS: PassRange = PassRange::between(0.05, 0.2);
const RETEST: &str = "retest";

/// What one event did to one trait.
#[derive(Debug, Serialize)]
pub struct TraitChange {
    pub event: String,
    pub r#trait: String,
    /// The way that people move, 1 or -1, if that is known.
    pub expected: Option<i32>,
    /// The mean change of the score, and its spread over personas, in people's standard deviations.
    pub effect: f64,
    pub spread: f64,
    pub kappa: f64,
    pub up: usize,
    pub down: usize,
    pub score: Option<f64>,
}

/// One trait, in one sitting of the inventory. Both are by persona, and keyed.
struct TraitScores {
    /// The mean of the items' expected ratings, from 1 to 5.
    scores: Vec<f64>,
    /// Each item's likeliest rating.
    ratings: Vec<Vec<usize>>,
}

pub(super) struct Inventory<'a> {
    battery: &'a Battery,
    /// With nothing said beforehand. They are the panel of every sitting.
    first: Vec<ItemScores>,
}

impl<'a> Inventory<'a> {
    pub(super) fn take(
        prompter: &mut BatteryPrompter<'_>,
        battery: &'a Battery,
    ) -> Result<Self, Error> {
        let asks = asks(battery, prompter.chat, ("", ""));
        Ok(Self {
            battery,
            first: prompter.put(ScreenPart::Traits, prompter.portraits.len(), &asks)?,
        })
    }

    fn scales(&self, prompter: &BatteryPrompter<'_>, sheets: &[ItemScores]) -> Vec<TraitScores> {
        let mut items =
            sheets.iter().zip(&self.first).map(|(it, first)| prompter.answered(it, &[first]));
        let scale = |its: &super::battery::TraitItems| {
            let mut own: Vec<_> = items.by_ref().take(its.high.len() + its.low.len()).collect();
            own[its.high.len()..].iter_mut().flatten().for_each(|probs| probs.reverse());
            let each = || (0..own[0].len()).map(|row| own.iter().map(move |item| &item[row]));
            let expected =
                |probs: &Vec<f64>| probs.iter().zip(1..).map(|(it, at)| it * f64::from(at)).sum();
            let likeliest =
                |probs: &Vec<f64>| (0..probs.len()).max_by(|&a, &b| probs[a].total_cmp(&probs[b]));
            TraitScores {
                scores: each().map(|items| mean(items.map(expected))).collect(),
                ratings: each().map(|items| items.filter_map(likeliest).collect()).collect(),
            }
        };
        self.battery.traits.values().map(scale).collect()
    }

    /// `assigned` has each persona's value of each trait that the world gives.
    pub(super) fn traits(
        &self,
        prompter: &BatteryPrompter<'_>,
        assigned: &[Option<Vec<f64>>],
        scorecard: &mut Scorecard,
    ) {
        let (scales, traits) = (self.scales(prompter, &self.first), &self.battery.traits);
        let (mut found, mut given) = (Vec::new(), Vec::new());
        for ((name, scale), assigned) in traits.keys().zip(&scales).zip(assigned) {
            let Some(assigned) = assigned else { continue };
            found.push(scale.scores.clone());
            given.push(assigned.clone());
            scorecard.agreement(
                (ScreenPart::Traits, name),
                0.3,
                &found[found.len() - 1..],
                &given[given.len() - 1..],
            );
        }
        if !given.is_empty() {
            scorecard.recognise("traits", &given, &found);
        }
        scorecard.check(
            (ScreenPart::Traits, "spread"),
            (PassRange::between(0.5, 2.0), None),
            prompter.portraits.len(),
            |rows| {
                mean(
                    scales
                        .iter()
                        .zip(traits.values())
                        .map(|(it, its)| sd(&picked(&it.scores, rows)) / its.sd),
                )
            },
        );
    }

    /// Takes the first `agents` through each event, and through none.
    pub(super) fn change(
        &self,
        prompter: &mut BatteryPrompter<'_>,
        agents: usize,
        scorecard: &mut Scorecard,
    ) -> Result<Vec<TraitChange>, Error> {
        let Battery { traits, events, retest, .. } = self.battery;
        let sittings =
            [(RETEST, &**retest)].into_iter().chain(events.iter().map(|it| (&**it.0, &*it.1.text)));
        let asks: Vec<_> =
            sittings.clone().flat_map(|it| asks(self.battery, prompter.chat, it)).collect();
        let sheets = prompter.put(ScreenPart::Change, agents, &asks)?;
        let before = self.scales(prompter, &self.first);
        let after: Vec<_> =
            sheets.chunks(self.first.len()).map(|it| self.scales(prompter, it)).collect();
        let cell = |sitting: usize, at: usize, rows: &[usize]| {
            let (before, after) = (&before[at], &after[sitting][at]);
            let pairs = |&row: &usize| {
                before.ratings[row].iter().zip(&after.ratings[row]).map(|(&a, &b)| [a, b])
            };
            let change = |&row: &usize| (after.scores[row] - before.scores[row]) / traits[at].sd;
            (
                RatingChange::of(&rows.iter().flat_map(pairs).collect::<Vec<_>>()),
                rows.iter().map(change).collect::<Vec<_>>(),
            )
        };
        let mut signed = Vec::new();
        for (event, sitting) in events.values().zip(1..) {
            signed.extend(
                event
                    .moves
                    .iter()
                    .filter_map(|(name, &sign)| Some((sitting, traits.get_index_of(name)?, sign))),
            );
        }
        // The floor is the same figure, with the retest in place of every event.
        let cells = |rows: &[usize], is_real: bool| -> Vec<_> {
            signed
                .iter()
                .map(|&(sitting, at, sign)| {
                    (cell(if is_real { sitting } else { 0 }, at, rows), sign)
                })
                .collect()
        };
        let score = |rows: &[usize], is_real| {
            mean(cells(rows, is_real).iter().map(|((it, _), sign)| it.score(*sign)))
        };
        let size = |rows: &[usize], is_real| {
            quantile(
                cells(rows, is_real).into_iter().map(|((_, it), _)| mean(it).abs()).collect(),
                0.5,
            )
        };
        let all = Vec::from_iter(0..agents);
        let wanted = (PassRange::min(0.1), Some(score(&all, false)));
        scorecard
            .check((ScreenPart::Change, "bfi_adapt"), wanted, agents, |rows| score(rows, true));
        let wanted = (HUMAN_EFFECTS, Some(size(&all, false)));
        scorecard
            .check((ScreenPart::Change, "effect_size"), wanted, agents, |rows| size(rows, true));

        let mut changes = Vec::new();
        for (sitting, (event, _)) in sittings.enumerate() {
            for (at, name) in traits.keys().enumerate() {
                let (moved, effects) = cell(sitting, at, &all);
                let expected =
                    signed.iter().find(|it| (it.0, it.1) == (sitting, at)).map(|it| it.2);
                let (score, RatingChange { kappa, up, down }) =
                    (expected.map(|it| moved.score(it)), moved);
                let (event, r#trait, spread) = (event.into(), name.clone(), sd(&effects));
                changes.push(TraitChange {
                    event,
                    r#trait,
                    expected,
                    effect: mean(effects),
                    spread,
                    kappa,
                    up,
                    down,
                    score,
                });
            }
        }
        Ok(changes)
    }
}

/// Trait by trait. The item is in the model's own line if there is one, so that all before it is shared.
fn asks(battery: &Battery, chat: bool, (event, aside): (&str, &str)) -> Vec<BatteryItem> {
    let (BatteryItem { ask, lead, .. }, mut all) = (&battery.inventory, Vec::new());
    for (name, its) in &battery.traits {
        all.extend(its.high.iter().chain(&its.low).zip(1..).map(|(text, number)| BatteryItem {
            item: format!("{event} {name} {number}").trim().into(),
            aside: aside.into(),
            ask: if chat { format!("{ask} \"{text}\"") } else { ask.clone() },
            lead: lead.replace("{item}", text.trim_end_matches('.')),
            ..battery.inventory.clone()
        }));
    }
    all
}
