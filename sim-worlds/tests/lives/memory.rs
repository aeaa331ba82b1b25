//! These tests cover what agents remember, recall and pass on.

use super::*;

/// Applies `effects` at the town's first tick, and keeps agents 0 and 1 apart for a year while they
/// talk with everyone else. Then 1 invites 0. Returns what 0 recalls, and its probability of
/// accepting.
fn after_a_year_apart(effects: &str) -> (Vec<String>, f32) {
    let is_pair = "n + other.n == 1";
    let event = format!("{{ when = \"tick == 1 and n < 2\", effects = [{effects}] }}");
    let settings = [
        ("population.attributes.n", "{ min = 2, max = 2 }"),
        ("population.cast", "{ A = { n = 0, age = 30 }, B = { n = 1, age = 30 } }"),
        ("life.founders.partners_when", "false"),
        ("encounters.courtship.seek.when", "false"),
        ("encounters.visit.delay", "0"),
        ("encounters.visit.seek.when", "if(tick < 366, true, n == 1)"),
        ("encounters.visit.seek.pool", "64"),
        ("encounters.visit.seek.salience", &format!("(tick < 366) != ({is_pair})")),
        ("gatherings.break_time.when", "false"),
        ("gatherings.out_and_about.when", "false"),
        ("gatherings.town_fair.when", "false"),
        ("gatherings.betrayal", &event),
    ];
    let simulation = town(&settings, 40, 380);
    let trivia =
        simulation.logs.iter().flat_map(|log| &log.memories).filter(|formed| formed.agent.0 == 0);
    assert!(trivia.count() > 10 * simulation.world.catalog.memory_capacity);
    let asked = simulation.asked("accept");
    let invitation = asked.iter().find(|(_, question, _)| {
        question.agent.0 == 0 && question.situations[0].other == Some(AgentId(1))
    });
    let (tick, question, answer) = invitation.unwrap();
    assert!(*tick > 365);
    (
        question.situations[0]
            .memories
            .iter()
            .map(|memory| simulation.kind(memory).into())
            .collect(),
        answer.probs[0],
    )
}

#[test]
fn a_betrayal_outlasts_a_year_of_trivia_and_changes_the_choice() {
    let (recalled, betrayed) = after_a_year_apart("\"remember('cheated') if n == 0\"");
    let (_, innocent) = after_a_year_apart("");
    assert_eq!(recalled, ["cheated"]);
    assert!(betrayed < innocent - 0.25, "{betrayed} {innocent}");
}

#[test]
fn a_secret_is_shown_only_to_those_who_were_told() {
    let settings = [("events.vice.when", "tick == 28 and age >= 18 and chance(0.2)")];
    let simulation = town(&settings, 150, 500);
    // Each pair holds an agent who knows a secret, and the secret's owner.
    let mut told = BTreeSet::new();
    let mut second_hand = 0;
    let mut shown = 0;
    for log in &simulation.logs {
        for formed in &log.memories {
            let knower = formed.agent;
            let memory = &formed.memory;
            match simulation.kind(memory) {
                "secret" => drop(told.insert((knower, knower))),
                "heard_secret" => {
                    let teller = memory.source().unwrap();
                    let owner = memory.about.unwrap();
                    let between = (Some(teller), Some(knower));
                    let spoke = log
                        .utterances
                        .iter()
                        .any(|utterance| (utterance.speaker, utterance.listener) == between);
                    assert!(spoke && told.contains(&(teller, owner)));
                    assert_eq!(memory.certainty() < 1.0, teller != owner);
                    second_hand += usize::from(teller != owner);
                    told.insert((knower, owner));
                }
                _ => {}
            }
        }
        for question in log.decisions.iter().flat_map(|round| &round.questions) {
            let memories = question.situations.iter().flat_map(|situation| &situation.memories);
            for memory in memories.filter(|memory| simulation.kind(memory).ends_with("secret")) {
                assert!(told.contains(&(question.agent, memory.about.unwrap_or(question.agent))));
                shown += 1;
            }
        }
    }
    assert!(second_hand > 20 && shown > 100, "{second_hand} {shown}");
}

const MEMORIES: &str = r#"[memory]
    kinds.ill = { text = "You were ill with fever.", importance = 0.5 }
    kinds.robbed = { text = "You were robbed.", importance = 0.6 }
    [events.mishap]
    when = "tick == 1"
    effects = ["remember('ill')", "remember('robbed')"]
    [cues]
    hot = { when = "tick == 2", text = "I have a fever again." }
    [choices.day]
    ask = ""
    lead = ""
    recall = 1
    cues = ["hot"]
    options = { a.text = "a", b.text = "b" }
    "#;

#[test]
fn a_cue_brings_up_the_memory_that_shares_its_words() {
    let simulation = Simulation::new(1, MEMORIES, 3);
    let recalled = simulation
        .asked("day")
        .into_iter()
        .map(|(_, question, _)| simulation.kind(&question.situations[0].memories[0]));
    assert_eq!(recalled.collect::<Vec<_>>(), ["robbed", "ill", "robbed"]);
}

#[test]
fn reflection_folds_old_episodes_into_one_that_cites_them() {
    let lasting =
        "[memory.kinds.unlucky]\ntext = 'Life is hard.'\nimportance = 1\nfolds = ['ill', 'robbed']";
    let held = |ticks| -> Vec<(String, Vec<u32>)> {
        let simulation = Simulation::new(
            1,
            &format!(
                "{}{lasting}",
                MEMORIES
                    .replace("kinds.ill", "reflect_every = 5\n[memory.kinds]\nill")
                    .replace("kinds.robbed", "robbed")
            ),
            ticks,
        );
        let memories = simulation.engine.society().memories(AgentId(0)).iter();
        memories.map(|memory| (simulation.kind(memory).into(), memory.cites().into())).collect()
    };
    assert_eq!(held(9).len(), 2);
    assert_eq!(
        [held(10), held(30)],
        [[("unlucky".into(), vec![0, 1])], [("unlucky".into(), vec![0, 1])]]
    );
}

#[test]
fn recall_follows_the_network_only_where_it_is_asked_to() {
    let third_parties = |linked| {
        let simulation = town(&[("conversations.move.linked", linked)], 100, 30);
        let situations: Vec<_> = simulation
            .asked("move")
            .into_iter()
            .map(|(_, question, _)| &question.situations[0])
            .collect();
        situations
            .iter()
            .filter(|situation| {
                situation.memories.iter().any(|memory| memory.about != situation.other)
            })
            .count()
    };
    assert!(third_parties("0") == 0 && third_parties("0.5") > 50);
}

#[test]
fn a_storys_numbers_are_clamped_and_nothing_happens_without_a_model() {
    let rules = r#"[stats]
        mood.start = 0
        [stories.weather]
        narrator = true
        ask = "Tell."
        lead = ""
        numbers.mood = { min = -5, max = 3, effects = ["mood += amount"] }"#;
    let mood = |numbers| {
        let simulation =
            Simulation::run_world(load(&format!("{HEAD}{rules}")).with_agents(3), 1, numbers);
        (
            simulation.engine.society().stat(AgentId(2), 0.into()),
            simulation.logs[0].utterances[0].line.is_some(),
        )
    };
    assert_eq!(
        [vec![-900.0], vec![2.0], vec![40.0], vec![]].map(mood),
        [(-5.0, true), (2.0, true), (3.0, true), (0.0, false)]
    );
}

#[test]
fn a_story_is_passed_on_in_its_own_words() {
    let rules = r#"[memory.kinds]
        seen = { text = "You saw something.", importance = 1, told_as = "heard" }
        heard = { text = "You heard from {other.name}.", importance = 1 }
        [stories.sight]
        when = "tick == 1"
        ask = "Tell."
        lead = ""
        effects = ["remember('seen')"]
        [gatherings.inn]
        effects = ["tell('seen', 1)"]"#;
    let simulation =
        Simulation::run_world(load(&format!("{HEAD}{rules}")).with_agents(2), 2, vec![0.0]);
    let heard = simulation.logs[1].memories.iter().map(|formed| &formed.memory);
    let heard: Vec<_> =
        heard.map(|memory| (simulation.kind(memory), &**memory.quote().unwrap())).collect();
    assert_eq!(heard, [("heard", "It rains."); 2]);
}
