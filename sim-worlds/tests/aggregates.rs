//! Tests aggregates over ties, households and groups, and the schedule of the network's measures.

use sim_core::{Answer, Engine, Mind, MindError, Question, Round, TickLog};
use sim_worlds::{World, WorldText};

/// Ann, Bob and Cy are a path, Di and Ed are a couple with no ties, and only Ann likes anyone.
const WORLD: &str = r#"format = 1
name = "test"
ticks = 9
population.attributes.age = { min = 0, max = 99, integer = true }
population.attributes.side = { values = ["left", "right"] }
population.cast.Ann = { age = 10, side = "left" }
population.cast.Bob = { age = 20, side = "left" }
population.cast.Cy = { age = 40, side = "right" }
population.cast.Di = { age = 40, side = "right" }
population.cast.Ed = { age = 70, side = "right" }
life.founders.partners_when = "age + other.age == 110 and name != 'Cy' and other.name != 'Cy'"
network.kinds = { friend = "tie.affection > 0", other = true }
network.ties = [{ between = ["Ann", "Bob"], affection = "name == 'Ann'" }, { between = ["Bob", "Cy"] }]
cues.adult = { when = "age >= 18", text = "I am an adult." }
"#;

struct NoQuestions;

impl Mind for NoQuestions {
    fn choose(&mut self, _: Round<'_>, _: &[Question]) -> Result<Vec<Answer>, MindError> {
        Err("nothing is asked".into())
    }
}

fn load(blocks: &str) -> Result<World, String> {
    World::load(&WorldText::new("test.toml", &format!("{WORLD}{blocks}")))
        .map_err(|error| error.to_string())
}

fn opened(world: &World) -> Engine {
    let mut engine = world.start(1).unwrap();
    engine.open(&mut NoQuestions).unwrap();
    engine
}

fn rewards(log: TickLog) -> Vec<f64> {
    log.rewards.iter().map(|reward| reward.value.unwrap()).collect()
}

fn values(expression: &str) -> Vec<f64> {
    let world = load(&format!("rewards.r.value = \"{expression}\"")).unwrap();
    rewards(opened(&world).step(&mut NoQuestions).unwrap())
}

#[test]
fn each_summary_over_each_set_has_its_value() {
    for (expression, expected) in [
        ("count(ties)", [1.0, 2.0, 1.0, 0.0, 0.0]),
        ("count(ties.friend, other.adult)", [1.0, 0.0, 0.0, 0.0, 0.0]),
        ("share(ties, other.side == side)", [1.0, 0.5, 0.0, 0.0, 0.0]),
        ("any(ties, not other.adult)", [0.0, 1.0, 0.0, 0.0, 0.0]),
        ("sum(ties, other.age - age)", [10.0, 10.0, -20.0, 0.0, 0.0]),
        ("mean(ties, other.age if other.adult)", [20.0, 40.0, 20.0, 0.0, 0.0]),
        ("least(ties, other.age)", [20.0, 10.0, 20.0, 0.0, 0.0]),
        ("most(ties, -other.age)", [-20.0, -10.0, -20.0, 0.0, 0.0]),
        ("sum(household, other.age)", [10.0, 20.0, 40.0, 110.0, 110.0]),
        ("sum(housemates, other.age)", [0.0, 0.0, 0.0, 70.0, 40.0]),
        ("mean(group(side), other.age)", [15.0, 15.0, 50.0, 50.0, 50.0]),
        ("count(everyone, other.age > mean(everyone, other.age))", [3.0; 5]),
        ("rank(age)", [5.0, 4.0, 2.0, 2.0, 1.0]),
        ("rank(-age if adult)", [0.0, 1.0, 2.0, 2.0, 4.0]),
        ("sum(ties, other.rank(age))", [4.0, 7.0, 4.0, 0.0, 0.0]),
        ("sum(ties, tie.distance) + 10 * network.component", [11.0, 12.0, 11.0, 20.0, 30.0]),
    ] {
        assert_eq!(values(expression), expected, "{expression}");
    }
}

#[test]
fn a_mistaken_aggregate_is_refused_with_its_cause() {
    for (block, cause) in [
        ("rewards.r.value = 'mean(ties, age)'", "a member is `other`"),
        ("rewards.r.value = 'count(everyone, other.age > age)'", "only the member can be named"),
        ("rewards.r.value = 'share(ties)'", "needs a value after the people"),
        ("rewards.r.value = 'count(ties.freind)'", "did you mean `ties.friend`"),
        ("rewards.r.value = 'count(lenders)'", "needs a [ledger] block"),
        ("rewards.r.value = 'sum(ties, other.count(ties))'", "cannot be inside another"),
        ("rewards.r.value = 'count(ties, chance(0.5))'", "makes a random draw"),
        ("stats.s.start = 'count(ties)'", "not known yet"),
        ("stats.s.start = 'mean(everyone, other.s)'", "not known yet"),
        ("network.affection = 'network.core'", "while the first ties are made"),
        ("network.groups.g.by = 'count(ties)'", "`count(ties)` is not known yet while"),
        ("rewards.r.value = 'max(ties, other.age)'", "the maximum over people is `most`"),
        ("rewards.r.value = 'rank(everyone, other.age)'", "takes only a value"),
        ("stocks.s.start = 'network.giant_share'", "not known yet"),
        ("life.founders.parent_when = 'rank(age) > 3'", "families form one at a time"),
        ("interventions.i = { by = 'age' }", "no effect without `share`"),
    ] {
        let message = load(block).err().unwrap_or_default();
        assert!(message.contains(cause), "{block}: {message}");
    }
}

#[test]
fn an_aggregate_over_everyone_follows_each_change_within_a_tick() {
    let world = load(
        r#"stats.s.start = 0
events.a = { when = true, effects = ["s = 1 + sum(everyone, other.s)"] }
events.b = { when = "age == 70", effects = ["s = 0"] }
rewards.r.value = "sum(everyone, other.s)""#,
    );
    let engine = &mut opened(&world.unwrap());
    assert_eq!([(); 2].map(|()| rewards(engine.step(&mut NoQuestions).unwrap())[0]), [4.0, 20.0]);
}

#[test]
fn a_measure_keeps_its_value_until_it_is_due_and_so_does_a_restored_one() {
    let world = load(
        r#"network.measure_every = 3
interventions.cut = { at = 1, when = "name == 'Cy'", cut_ties = true }
rewards.r = { value = "network.component_size", when = "name == 'Ann'" }"#,
    );
    let world = world.unwrap();
    let mut engine = opened(&world);
    let size = |_| {
        engine = world.restore(engine.state());
        rewards(engine.step(&mut NoQuestions).unwrap())[0]
    };
    assert_eq!([1, 2, 3].map(size), [3.0, 3.0, 2.0]);
}

#[test]
fn a_new_measure_leaves_the_others_on_their_schedule() {
    let blocks = r#"network.measure_every = 3
interventions.cut = { at = 1, when = "name == 'Cy'", cut_ties = true }
rewards.r = { value = "network.component_size", when = "name == 'Ann'" }
"#;
    let mut engine = opened(&load(blocks).unwrap());
    engine.step(&mut NoQuestions).unwrap();
    let changed = load(&format!("{blocks}metrics.m.value = 'network.path_length'")).unwrap();
    let log = changed.restore(engine.state()).step(&mut NoQuestions).unwrap();
    assert_eq!(log.metrics[0].value, Some(1.0));
    assert_eq!(rewards(log), [3.0]);
}

#[test]
fn a_later_intervention_picks_the_most_central_share() {
    let mut engine = opened(&load("").unwrap());
    engine.step(&mut NoQuestions).unwrap();
    let world = load(
        "interventions.i = { share = 0.2, by = 'network.betweenness' }\nrewards.r.value = 'treated.i'",
    );
    let log = world.unwrap().restore(engine.state()).step(&mut NoQuestions).unwrap();
    assert_eq!(rewards(log), [0.0, 1.0, 0.0, 0.0, 0.0]);
}
