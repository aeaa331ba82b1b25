//! These tests cover `[games]`: the deal, the steps, the payoffs and the messages for mistakes.

use std::collections::{BTreeMap, BTreeSet};

use sim_core::{Answer, Branch, DecisionId, Mind, MindError, Question, Round, Source, TickLog};
use sim_worlds::{LoadError, World, WorldText};

const POOL: &str = r#"format = 1
name = "pool"
ticks = 1
population = { size = 8, persona = "You." }
stats.purse = { start = 0 }
cues.rich = { when = "pool.coin == 'gold'", text = "I am rich." }

[games.pool]
roles = ["chair", "member", "member"]
decks.coin = ["gold", "tin", "tin"]
totals.pot = "3 * (pool.pay == 'give')"
totals.wealth = "pool.pot + rich"
payoff = "pool.wealth - (pool.pay == 'give') - 100 * (pool.veto == 'stop')"
effects = ["purse += amount"]

[games.pool.steps.veto]
when = "pool.role == 'chair'"
ask = "Go on?"
lead = "I"
options = { go = { text = "go" }, stop = { text = "stop", ends = true } }

[games.pool.steps.pay]
ask = "Pay?"
lead = "I"
cues = ["rich"]
options = { give = { text = "give", when = "rich or pool.role == 'chair'" }, keep = { text = "keep" } }

[metrics]
purses = { value = "purse", statistic = "sum" }
idle = { value = "pool.role == 'none' and pool.pay == 'none' and pool.payoff == 0", statistic = "sum" }
"#;

/// This mind always takes the first alternative, or else picks uniformly at random.
struct Player {
    takes_first: bool,
}

impl Mind for Player {
    fn choose(&mut self, _: Round<'_>, questions: &[Question]) -> Result<Vec<Answer>, MindError> {
        let answer = |question: &Question| {
            let count = question.alternatives();
            let prob =
                |index| if self.takes_first { f32::from(index == 0) } else { 1.0 / count as f32 };
            Answer::new((0..count).map(prob).collect(), Source::External)
        };
        Ok(questions.iter().map(answer).collect())
    }
}

fn load(text: &str) -> Result<World, LoadError> {
    World::load(&WorldText::new("pool.toml", text))
}

fn metrics(log: &TickLog) -> Vec<f64> {
    log.metrics.iter().filter_map(|metric| metric.value).collect()
}

#[test]
fn full_tables_play_one_episode_each_and_are_paid_by_their_totals() {
    let mut engine = load(POOL).unwrap().start(1).unwrap();
    let mut episodes = BTreeSet::new();
    let mut chairs = BTreeSet::new();
    let mut paid = 0.0;
    for _ in 0..60 {
        let log = engine.step(&mut Player { takes_first: true }).unwrap();
        assert_eq!(log.decisions.iter().map(|round| round.picks.len()).collect::<Vec<_>>(), [2, 6]);
        for table in log.rewards.chunks(3) {
            let seats: Vec<_> = table.iter().map(|reward| reward.seat.unwrap()).collect();
            assert_eq!(seats.iter().map(|seat| seat.role.0).collect::<Vec<_>>(), [0, 1, 1]);
            assert!(episodes.insert(seats[0].episode) && seats[1] == seats[2]);
            chairs.insert(table[0].agent);
            let pays = log
                .each_decision()
                .skip(2)
                .filter(|decision| seats.contains(&decision.question.seat.unwrap()));
            let (gives, is_rich): (Vec<_>, Vec<_>) = pays
                .map(|decision| {
                    (
                        f64::from(decision.question.alternatives() == 2),
                        decision.question.situations[0].cues.len(),
                    )
                })
                .unzip();
            assert_eq!(is_rich.iter().sum::<usize>(), 1);
            let wealth = 9.0 * gives.iter().sum::<f64>() + 1.0;
            assert!(
                table.iter().zip(gives).all(|(reward, gave)| reward.value == Ok(wealth - gave))
            );
        }
        paid += log.rewards.iter().map(|reward| reward.value.unwrap()).sum::<f64>();
        assert_eq!(metrics(&log), [paid, 2.0], "those who sit out keep nothing of their last game");
    }
    assert_eq!((episodes.len(), chairs.len()), (120, 8));
}

#[test]
fn an_option_that_ends_a_game_ends_only_its_own() {
    let mut engine = load(POOL).unwrap().start(1).unwrap();
    engine.branch(Branch { decision: DecisionId(0), alternative: 1, branch_seed: 0 });
    let log = engine.step(&mut Player { takes_first: true }).unwrap();
    assert!(
        log.decisions[1]
            .questions
            .iter()
            .map(|question| question.seat.unwrap().episode.0)
            .eq([1; 3])
    );
    assert_eq!(
        log.rewards[..3].iter().map(|reward| reward.value.unwrap()).collect::<Vec<_>>(),
        [-99.0, 1.0, 1.0]
    );
}

#[test]
fn a_branch_keeps_the_past_and_redraws_only_the_future() {
    let world = World::load(&WorldText::read("kuhn").unwrap()).unwrap();
    let play = |branch: Option<Branch>| {
        let mut engine = world.start(1).unwrap();
        branch.into_iter().for_each(|branch| engine.branch(branch));
        [0; 2].map(|_| engine.step(&mut Player { takes_first: false }).unwrap())
    };
    let real = play(None);
    let decision = real[0].decisions[1].first;
    let alternative = real[0].decisions[1].picks[0];
    assert_eq!(play(Some(Branch { decision, alternative, branch_seed: 0 })), real);
    let [same, other] = [alternative, 1 - alternative]
        .map(|alternative| play(Some(Branch { decision, alternative, branch_seed: 9 })));
    assert_eq!(same[0].decisions[0], real[0].decisions[0]);
    assert_eq!(same[0].decisions[1].questions, real[0].decisions[1].questions);
    assert_ne!(same[0].decisions[1].picks, real[0].decisions[1].picks);
    assert_eq!(same[0].decisions[1].picks[1..], other[0].decisions[1].picks[1..]);
    let payoffs = |log: &TickLog| {
        log.rewards
            .iter()
            .map(|reward| (reward.agent, reward.value.unwrap()))
            .collect::<BTreeMap<_, _>>()
    };
    assert_eq!(payoffs(&same[1]), payoffs(&other[1]));
    assert_ne!(payoffs(&same[1]), payoffs(&real[1]));
}

#[test]
fn a_games_mistakes_are_named() {
    let mistakes = [
        (r#"["chair", "member", "member"]"#, "[]", "from 2 to 32 roles"),
        (r#"["gold", "tin", "tin"]"#, r#"["gold", "tin"]"#, "a card for each role"),
        (r#"["gold", "tin", "tin"]"#, r#"["gold", "tin", "none"]"#, "reserved word"),
        ("totals.wealth", "totals.coin", "`pool.coin` is taken"),
        ("purse += amount", "pool.pot += 1", "`pool.pot` cannot be changed"),
        ("== 'gold'", "== 'lead'", "`lead`"),
        (r#"ask = "Pay?""#, "ask = 'Pay?'\nevery = 2", "no effect here"),
        ("[metrics]", "[rewards]\npool.value = 1\n[metrics]", "has a reward of this name"),
    ];
    for (right, wrong, message) in mistakes {
        let error = load(&POOL.replacen(right, wrong, 1)).err().expect(wrong).to_string();
        assert!(error.contains(message), "{error}");
    }
}
