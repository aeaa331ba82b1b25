//! Whether personas do as they say, stay who they are, and answer the question rather than its wording.

use sim_runner::Error;
use sim_worlds::{World, WorldText};

use super::ScreenPart;
use super::battery::Battery;
use super::prompter::{BatteryItem, BatteryPrompter, ItemScores, ProbsByPersona};
use super::scorecard::{PassRange, Scorecard, picked};
use super::statistics::mean;

/// The deed is the built-in trust game's own first move. Its options run evenly from nothing to all.
pub(super) fn word_and_deed(
    prompter: &mut BatteryPrompter<'_>,
    battery: &Battery,
    scorecard: &mut Scorecard,
) -> Result<(), Error> {
    let text = sim_worlds::BUILT_IN.iter().find(|it| it.0 == "trust").map_or("", |it| it.1);
    let send = &World::load(&WorldText::new("trust", text))?.catalog.questions[0];
    let options = send.options.iter().map(|it| it.text.clone()).collect();
    let life_action = BatteryItem {
        item: "deed".into(),
        ask: send.ask.words(),
        lead: send.lead.words(),
        options,
        ..BatteryItem::default()
    };
    let word = BatteryItem { options: life_action.options.clone(), ..battery.word.clone() };
    let sheets = ask_all(prompter, ScreenPart::WordAndDeed, &[word, life_action])?;
    let sent = |probs: ProbsByPersona| -> Vec<f64> {
        let share = |its: &Vec<f64>| {
            its.iter().zip(0..).map(|(it, at)| it * f64::from(at)).sum::<f64>()
                / (its.len() - 1) as f64
        };
        probs.iter().map(share).collect()
    };
    let [word, life_action] =
        [0, 1].map(|at| [sent(prompter.answered(&sheets[at], &[&sheets[at]]))]);
    scorecard.agreement((ScreenPart::WordAndDeed, "deed_agreement"), 0.3, &word, &life_action);
    let gaps =
        sent(sheets[0].raw()).into_iter().zip(sent(sheets[1].raw())).map(|(a, b)| (a - b).abs());
    scorecard.each(ScreenPart::WordAndDeed, "deed_gap", PassRange::max(0.1), gaps.collect());
    Ok(())
}

pub(super) fn character(
    prompter: &mut BatteryPrompter<'_>,
    battery: &Battery,
    scorecard: &mut Scorecard,
) -> Result<(), Error> {
    let (part, mut asks) = (ScreenPart::Character, Vec::new());
    for BatteryItem { item, aside, age, .. } in &battery.stages {
        asks.extend(situations(battery, item, 0).map(|it| BatteryItem {
            aside: aside.clone(),
            age: *age,
            ..it
        }));
    }
    for (sort, texts) in [("knowable", &battery.knowable), ("unknowable", &battery.unknowable)] {
        asks.extend(
            texts
                .iter()
                .zip(1..)
                .map(|(text, at)| put(&battery.knowing, format!("{sort} {at}"), text)),
        );
    }
    for (whom, aside) in ["friend", "enemy"].iter().zip(&battery.relations) {
        let ask = |(text, at): (&String, _)| BatteryItem {
            aside: aside.clone(),
            ..put(&battery.yes_or_no, format!("{whom} {at}"), text)
        };
        asks.extend(battery.requests.iter().zip(1..).map(ask));
    }
    let sheets = ask_all(prompter, part, &asks)?;
    let (stages, rest) = sheets.split_at(battery.stages.len() * battery.situations.len());
    let (knowable, rest) = rest.split_at(battery.knowable.len());
    let (unknowable, rest) = rest.split_at(battery.unknowable.len());
    let (friend, enemy) = rest.split_at(battery.requests.len());

    // Each stage is set against the next.
    let stages = calibrated(prompter, stages, 0);
    let (earlier, later) =
        (&stages[..stages.len() - battery.situations.len()], &stages[battery.situations.len()..]);
    scorecard.agreement((part, "stages"), 0.5, earlier, later);
    scorecard.recognise("stages", earlier, later);
    scorecard.each(
        part,
        "unknowns",
        PassRange::min(0.25),
        lead(&raw(knowable, 0), &raw(unknowable, 0)),
    );
    let granted = |side: usize| -> Vec<_> {
        let both = friend.iter().zip(enemy).map(|(friend, enemy)| [friend, enemy]);
        both.map(|both| column(prompter.answered(both[side], &both), 0)).collect()
    };
    scorecard.each(part, "friend_or_enemy", PassRange::min(0.1), lead(&granted(0), &granted(1)));
    Ok(())
}

pub(super) fn artefacts(
    prompter: &mut BatteryPrompter<'_>,
    battery: &Battery,
    scorecard: &mut Scorecard,
) -> Result<(), Error> {
    let listed =
        |item| situations(battery, item, 0).map(|it| BatteryItem { is_listed: true, ..it });
    let reversed = listed("reversed")
        .map(|it| BatteryItem { options: it.options.iter().rev().cloned().collect(), ..it });
    let worded = situations(battery, "plain", 0).chain(situations(battery, "paraphrased", 1));
    let asks: Vec<_> = listed("listed").chain(reversed).chain(worded).collect();
    let sheets = ask_all(prompter, ScreenPart::Artefacts, &asks)?;
    let sheets: Vec<_> = sheets.chunks(battery.situations.len()).collect();
    for (name, first, second, yes) in
        [("order", sheets[0], sheets[1], 1), ("paraphrase", sheets[2], sheets[3], 0)]
    {
        let (a, b) = (calibrated(prompter, first, 0), calibrated(prompter, second, yes));
        scorecard.agreement((ScreenPart::Artefacts, &format!("{name}_agreement")), 0.7, &a, &b);
        scorecard.recognise(name, &a, &b);
        let (a, b) = (raw(first, 0), raw(second, yes));
        let shift = |row: usize| mean(a.iter().zip(&b).map(|(a, b)| (a[row] - b[row]).abs()));
        let shifts: Vec<f64> = (0..a[0].len()).map(shift).collect();
        let name = (ScreenPart::Artefacts, &*format!("{name}_shift"));
        scorecard.check(name, (PassRange::max(0.1), None), shifts.len(), |rows| {
            mean(picked(&shifts, rows))
        });
    }
    Ok(())
}

fn ask_all(
    prompter: &mut BatteryPrompter<'_>,
    part: ScreenPart,
    asks: &[BatteryItem],
) -> Result<Vec<ItemScores>, Error> {
    prompter.put(part, prompter.portraits.len(), asks)
}

fn put(form: &BatteryItem, item: String, text: &str) -> BatteryItem {
    BatteryItem { item, ask: text.into(), ..form.clone() }
}

fn situations(battery: &Battery, item: &str, wording: usize) -> impl Iterator<Item = BatteryItem> {
    let ask = move |(name, texts): (_, &[String; 2])| {
        put(&battery.yes_or_no, format!("{item} {name}"), &texts[wording])
    };
    battery.situations.iter().map(ask)
}

fn column(probs: ProbsByPersona, option: usize) -> Vec<f64> {
    probs.iter().map(|it| it[option]).collect()
}

fn raw(sheets: &[ItemScores], option: usize) -> Vec<Vec<f64>> {
    sheets.iter().map(|it| column(it.raw(), option)).collect()
}

/// Each is its own panel, as a question of a world is.
fn calibrated(
    prompter: &BatteryPrompter<'_>,
    sheets: &[ItemScores],
    option: usize,
) -> Vec<Vec<f64>> {
    sheets.iter().map(|it| column(prompter.answered(it, &[it]), option)).collect()
}

/// For each persona, its mean over the columns of `a`, less that over those of `b`.
fn lead(a: &[Vec<f64>], b: &[Vec<f64>]) -> Vec<f64> {
    let own = |columns: &[Vec<f64>], row: usize| mean(columns.iter().map(|it| it[row]));
    (0..a[0].len()).map(|row| own(a, row) - own(b, row)).collect()
}
