//! Tests that no id gives an agent an advantage, and that separate events get separate random
//! draws.

use std::collections::BTreeSet;

use sim_core::{
    Answer, Engine, Line, LineRequest, Mind, MindError, Question, Round, Source, TickLog,
};
use sim_worlds::{Family, Wallet, World, WorldText};

const HEAD: &str = r#"format = 1
name = "test"
ticks = 1
population.size = 200
stats.land.start = 0
stocks.plots = { start = 10, min = 0 }
"#;
const TAKE: &str = r#"["land += take('plots', 1)"]"#;

/// This mind always takes the first alternative, and tells every story.
struct FirstOptionMind;

impl Mind for FirstOptionMind {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        let answer = |question: &Question| {
            let probs = (0..question.alternatives()).map(|index| f32::from(index == 0)).collect();
            Answer::new(probs, Source::External)
        };
        Ok(questions.iter().map(answer).collect())
    }

    fn speak(
        &mut self,
        _: Round<'_>,
        requests: &[LineRequest],
    ) -> Result<Vec<Option<Line>>, MindError> {
        Ok(vec![Some(Line::of("So it goes.")); requests.len()])
    }
}

fn one_tick(blocks: &str, seed: u64) -> (Engine, TickLog) {
    let text = format!("{HEAD}{}", blocks.replace("TAKE", TAKE));
    let mut engine = World::load(&WorldText::new("test.toml", &text)).unwrap().start(seed).unwrap();
    let log = engine.step(&mut FirstOptionMind).unwrap();
    (engine, log)
}

#[test]
fn what_is_scarce_is_allocated_at_random_in_every_block() {
    const ASK: &str = "ask = 'Well?', lead = 'I'";
    let options = "options = { a = { text = 'a', effects = TAKE }, b.text = 'b' }";
    let game = |step: &str| {
        let roles = "roles = ['p', 'p']";
        let place = "place = 'arrived + ties'";
        format!("games.g = {{ {roles}, {place}, payoff = 0, steps.s = {{ {ASK}, {step} }} }}")
    };
    let blocks = [
        "population.effects = TAKE".into(),
        "events.e = { when = true, effects = TAKE }".into(),
        "interventions.i.effects = TAKE".into(),
        "gatherings.g.effects = TAKE".into(),
        format!("choices.c = {{ {ASK}, {options} }}"),
        format!("stories.s = {{ {ASK}, effects = TAKE }}"),
        game(options),
        game("options = { a.text = 'a', b.text = 'b' }, then = TAKE"),
        "life = { gives_birth_when = true, newborn = [\"other.land += take('plots', 1)\"] }".into(),
        "life = { welcomes_when = true, newcomer = [\"other.land += take('plots', 1)\"] }".into(),
    ];
    for block in blocks {
        let winners = |seed| {
            let (engine, _) = one_tick(&block, seed);
            let society = engine.society();
            let winners = society.everyone().filter(|&agent| society.stat(agent, 0.into()) > 0.0);
            winners.map(|agent| agent.0).collect::<Vec<_>>()
        };
        let all: Vec<_> = (0..20).flat_map(winners).collect();
        let mean = all.iter().sum::<u32>() / 200;
        assert!(all.len() == 200 && (80..120).contains(&mean), "{block}: {mean}");
    }
}

#[test]
fn a_tie_that_is_crowded_out_is_not_the_one_to_the_lowest_id() {
    let blocks = "network = { degree = 8, max_ties = 8, rewiring = 0 }\n\
                  gatherings.g.effects = ['tie.affection += 1']";
    let (engine, log) = one_tick(blocks, 1);
    let kinds = &engine.society().catalog.events;
    let ended = log.events.iter().filter(|event| kinds[event.kind.index()] == "tie_ended");
    let steps: BTreeSet<_> =
        ended.map(|event| (200 + event.target.unwrap().0 - event.actor.0) % 200).collect();
    assert_eq!(steps, BTreeSet::from([1, 2, 3, 4, 196, 197, 198, 199]));
}

#[test]
fn an_event_that_follows_another_twice_draws_twice() {
    let option = "{ ask = 'Well?', lead = 'I', options = { wave.text = 'a', b.text = 'b' } }";
    let blocks = format!(
        "choices.one = {option}\nchoices.two = {option}\n\
         events.e = {{ after = 'wave', effects = ['land += 1 if chance(0.5)'] }}"
    );
    let (engine, _) = one_tick(&blocks, 1);
    let society = engine.society();
    let once = society.everyone().filter(|&agent| society.stat(agent, 0.into()) == 1.0).count();
    assert!((75..125).contains(&once), "{once}");
}

#[test]
fn nobody_is_their_own_partner_or_creditor() {
    let blocks = r#"life = {}
ledger.accounts = ["bank"]
population.effects = ["earn('bank', 9)"]
[games.g]
roles = ["p", "p"]
payoff = 0
[games.g.steps.s]
among = "oneself"
ask = "Well?"
lead = "I"
options = { a = { text = "a", effects = ["couple()", "lend(5)", "pay(1)"] }, b.text = "b" }
"#;
    let (engine, log) = one_tick(blocks, 1);
    let society = engine.society();
    assert!(log.transfers.is_empty() && log.each_decision().count() == 200);
    let is_single = |agent| society.agents::<Family>().get(agent).partner.is_none();
    let owes_nothing = |agent| society.agents::<Wallet>().get(agent).debts.is_empty();
    assert!(society.everyone().all(|agent| is_single(agent) && owes_nothing(agent)));
}

#[test]
fn new_ties_leave_a_one_way_tie_as_it_is() {
    let text = r#"format = 1
name = "test"
ticks = 1
population.cast = { Ada = {}, Ben = {} }
network.ties = [{ from = "Ada", to = "Ben", affection = -80 }]
interventions.mixer.add_ties = { count = 1, affection = 20 }
"#;
    let mut engine = World::load(&WorldText::new("test.toml", text)).unwrap().start(1).unwrap();
    engine.step(&mut FirstOptionMind).unwrap();
    let tie = engine.society().network.tie(0.into(), 1.into()).copied();
    assert_eq!(tie.unwrap().affection, -80.0);
}

#[test]
fn effects_apply_one_agent_at_a_time_in_the_order_of_the_log() {
    for (second, is_to_other) in [("land = 10", false), ("other.land = 10", true)] {
        let (engine, log) = one_tick(
            &format!(
                "network = {{ degree = 4, rewiring = 0.1 }}
                events.visit = {{ when = true, with = 'tie', effects = ['land += 1', '{second}', 'land += 2'] }}"
            ),
            1,
        );
        assert_eq!(log.events.len(), 200);
        let mut expected = [0.0; 200];
        for event in &log.events {
            let owner = if is_to_other { event.target.unwrap() } else { event.actor };
            expected[event.actor.index()] += 1.0;
            expected[owner.index()] = 10.0;
            expected[event.actor.index()] += 2.0;
        }
        let society = engine.society();
        let land = society.stat_reader(0_usize.into());
        assert_eq!(society.living().iter().map(|&agent| land(agent)).collect::<Vec<_>>(), expected);
    }
}
