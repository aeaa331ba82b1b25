//! Checks that personas do what they say, stay in character, and answer a question's meaning rather
//! than its wording.

use sim_runner::Error;
use sim_worlds::{World, WorldText};

use super::battery::{Battery, BatteryItem};
use super::options::ScreenPart;
use super::prompter::{BatteryPrompter, ItemScores, ProbsByPersona};
use super::scorecard::{PassRange, Scorecard};
use super::statistics::{mean, select_rows};

/// Compares what personas say that they would send in a trust game with what they do send. The
/// action is the built-in trust game's first move, whose options run evenly from nothing to all.
pub(super) fn check_word_and_deed(
    prompter: &mut BatteryPrompter<'_>,
    battery: &Battery,
    scorecard: &mut Scorecard,
) -> Result<(), Error> {
    let part = ScreenPart::WordAndDeed;
    let trust = sim_worlds::BUILT_IN.iter().find(|(name, _)| *name == "trust");
    let text = trust.map_or("", |(_, text)| text);
    let send = &World::load(&WorldText::new("trust", text))?.catalog.questions[0];
    let deed = BatteryItem {
        name: "deed".into(),
        ask: send.ask.words(),
        lead: send.lead.words(),
        options: send.options.iter().map(|option| option.text.clone()).collect(),
        ..BatteryItem::default()
    };
    let word = BatteryItem { options: deed.options.clone(), ..battery.word.clone() };
    let scores = ask_everyone(prompter, part, &[word, deed])?;
    let word = &scores[0];
    let deed = &scores[1];
    let calibrated = |scores| [shares_sent(prompter.mind_probs(scores, &[scores]))];
    scorecard.add_agreement(part, "deed_agreement", 0.3, &calibrated(word), &calibrated(deed));
    let pairs = shares_sent(word.raw()).into_iter().zip(shares_sent(deed.raw()));
    let gaps = pairs.map(|(said, sent)| (said - sent).abs()).collect();
    scorecard.add_measure(part, "deed_gap", PassRange::max(0.1), gaps);
    Ok(())
}

/// Returns the expected share of its money that each persona sends.
fn shares_sent(probs: ProbsByPersona) -> Vec<f64> {
    let share = |probs: &Vec<f64>| {
        probs.iter().zip(0..).map(|(prob, step)| prob * f64::from(step)).sum::<f64>()
            / (probs.len() - 1) as f64
    };
    probs.iter().map(share).collect()
}

/// Checks that personas answer alike at different stages of life, claim to know only what they
/// could know, and grant more to a friend than to an enemy.
pub(super) fn check_character(
    prompter: &mut BatteryPrompter<'_>,
    battery: &Battery,
    scorecard: &mut Scorecard,
) -> Result<(), Error> {
    let part = ScreenPart::Character;
    let scores = ask_everyone(prompter, part, &character_items(battery))?;
    let (stages, rest) = scores.split_at(battery.stages.len() * battery.situations.len());
    let (knowable, rest) = rest.split_at(battery.knowable.len());
    let (unknowable, rest) = rest.split_at(battery.unknowable.len());
    let (friend, enemy) = rest.split_at(battery.requests.len());

    // Each stage of life is compared with the next.
    let stages = calibrated_columns(prompter, stages, 0);
    let earlier = &stages[..stages.len() - battery.situations.len()];
    let later = &stages[battery.situations.len()..];
    scorecard.add_agreement(part, "stages", 0.5, earlier, later);
    scorecard.add_nearness("stages", earlier, later);

    let gaps = mean_differences(&raw_columns(knowable, 0), &raw_columns(unknowable, 0));
    scorecard.add_measure(part, "unknowns", PassRange::min(0.25), gaps);

    let granted = |side: usize| -> Vec<_> {
        let pairs = friend.iter().zip(enemy).map(|(friend, enemy)| [friend, enemy]);
        pairs.map(|pair| column(prompter.mind_probs(pair[side], &pair), 0)).collect()
    };
    let gaps = mean_differences(&granted(0), &granted(1));
    scorecard.add_measure(part, "friend_or_enemy", PassRange::min(0.1), gaps);
    Ok(())
}

/// Lists the items in the order in which [`check_character`] splits their scores.
fn character_items(battery: &Battery) -> Vec<BatteryItem> {
    let mut items = Vec::new();
    for stage in &battery.stages {
        let at_stage = |item| BatteryItem { aside: stage.aside.clone(), age: stage.age, ..item };
        items.extend(situations(battery, &stage.name, 0).map(at_stage));
    }
    for (kind, texts) in [("knowable", &battery.knowable), ("unknowable", &battery.unknowable)] {
        for (text, number) in texts.iter().zip(1..) {
            items.push(item_like(&battery.knowing, format!("{kind} {number}"), text));
        }
    }
    for (relation, aside) in ["friend", "enemy"].iter().zip(&battery.relations) {
        for (text, number) in battery.requests.iter().zip(1..) {
            let item = item_like(&battery.yes_or_no, format!("{relation} {number}"), text);
            items.push(BatteryItem { aside: aside.clone(), ..item });
        }
    }
    items
}

/// Checks that answers stay the same when the options are reversed or the question is paraphrased.
pub(super) fn check_artefacts(
    prompter: &mut BatteryPrompter<'_>,
    battery: &Battery,
    scorecard: &mut Scorecard,
) -> Result<(), Error> {
    let part = ScreenPart::Artefacts;
    let listed =
        |prefix| situations(battery, prefix, 0).map(|item| BatteryItem { is_listed: true, ..item });
    let reversed = listed("reversed")
        .map(|item| BatteryItem { options: item.options.iter().rev().cloned().collect(), ..item });
    let wordings = situations(battery, "plain", 0).chain(situations(battery, "paraphrased", 1));
    let items: Vec<_> = listed("listed").chain(reversed).chain(wordings).collect();
    let scores = ask_everyone(prompter, part, &items)?;
    let forms: Vec<_> = scores.chunks(battery.situations.len()).collect();
    for (name, first, second, second_yes) in
        [("order", forms[0], forms[1], 1), ("paraphrase", forms[2], forms[3], 0)]
    {
        let a = calibrated_columns(prompter, first, 0);
        let b = calibrated_columns(prompter, second, second_yes);
        scorecard.add_agreement(part, &format!("{name}_agreement"), 0.7, &a, &b);
        scorecard.add_nearness(name, &a, &b);

        let a = raw_columns(first, 0);
        let b = raw_columns(second, second_yes);
        let shift = |row: usize| mean(a.iter().zip(&b).map(|(a, b)| (a[row] - b[row]).abs()));
        let shifts: Vec<f64> = (0..a[0].len()).map(shift).collect();
        let mean_shift = |rows: &[usize]| mean(select_rows(&shifts, rows));
        let name = format!("{name}_shift");
        scorecard.add_check(part, &name, PassRange::max(0.1), None, shifts.len(), mean_shift);
    }
    Ok(())
}

fn ask_everyone(
    prompter: &mut BatteryPrompter<'_>,
    part: ScreenPart,
    items: &[BatteryItem],
) -> Result<Vec<ItemScores>, Error> {
    prompter.ask_personas(part, prompter.portraits.len(), items)
}

/// Copies `form`, with another name and question.
fn item_like(form: &BatteryItem, name: String, question: &str) -> BatteryItem {
    BatteryItem { name, ask: question.into(), ..form.clone() }
}

/// Makes an item of each situation in one of its two wordings. Its name starts with `prefix`.
fn situations(
    battery: &Battery,
    prefix: &str,
    wording: usize,
) -> impl Iterator<Item = BatteryItem> {
    let item = move |(name, texts): (_, &[String; 2])| {
        item_like(&battery.yes_or_no, format!("{prefix} {name}"), &texts[wording])
    };
    battery.situations.iter().map(item)
}

/// Returns each persona's probability of one option.
fn column(probs: ProbsByPersona, option: usize) -> Vec<f64> {
    probs.iter().map(|row| row[option]).collect()
}

fn raw_columns(items: &[ItemScores], option: usize) -> Vec<Vec<f64>> {
    items.iter().map(|item| column(item.raw(), option)).collect()
}

/// Returns a column for each item. An item is its own calibration panel, as a world's question is.
fn calibrated_columns(
    prompter: &BatteryPrompter<'_>,
    items: &[ItemScores],
    option: usize,
) -> Vec<Vec<f64>> {
    items.iter().map(|item| column(prompter.mind_probs(item, &[item]), option)).collect()
}

/// Returns each persona's mean over the columns of `a`, minus its mean over the columns of `b`.
fn mean_differences(a: &[Vec<f64>], b: &[Vec<f64>]) -> Vec<f64> {
    let row_mean =
        |columns: &[Vec<f64>], row: usize| mean(columns.iter().map(|column| column[row]));
    (0..a[0].len()).map(|row| row_mean(a, row) - row_mean(b, row)).collect()
}
