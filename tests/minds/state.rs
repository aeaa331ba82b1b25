//! Tests that a mind can be rebuilt from its state, its own calls or its students.

use sim_agents::{Budget, ModelMind, ModelMindSettings, PilotRun};
use sim_core::{AgentId, CallPurpose, MindId, Source};
use sim_worlds::{World, WorldText};

use crate::fixtures::fake_model::FakeModel;
use crate::minds::model_and_hybrid::pond;

fn worlds() -> [World; 2] {
    [pond(""), WorldText::read("town").unwrap()].map(|text| World::load(&text).unwrap())
}

fn mind(world: &World, tokens: u64) -> ModelMind {
    let pilot = PilotRun::run(world.with_agents(40).start(0).unwrap(), 0, world.ticks).unwrap();
    let settings = ModelMindSettings {
        seed: 1,
        model: "fake".into(),
        budget: Some(Budget { tokens, from: 0, to: 60, growth: None }),
        focal: vec![AgentId(1)],
        chat: false,
        varies_order: false,
        calibrate: true,
        only_centres: false,
        is_adapter: false,
        has_sft_tag: false,
        is_sft: None,
        encoder: Some("fake".into()),
        readings: true,
        panel: Some(4),
        speech: 0.5,
        frozen: false,
    };
    let mut mind = ModelMind::new(world.catalog.clone(), pilot, settings, MindId(0)).unwrap();
    mind.use_model(Box::new(FakeModel::default()));
    mind
}

#[test]
fn a_restored_engine_and_mind_go_on_as_if_unbroken() {
    for world in worlds() {
        let mut engine = world.with_agents(60).start(1).unwrap();
        let mut first = mind(&world, 30_000);
        for _ in 0..30 {
            engine.step(&mut first).unwrap();
        }
        let mut restored = world.restore(engine.state());
        let mut second = mind(&world, 30_000);
        assert!(second.restore(first.state()));
        for _ in 0..30 {
            assert_eq!(restored.step(&mut second).unwrap(), engine.step(&mut first).unwrap());
        }
        assert_eq!(restored.state(), engine.state());
    }
}

#[test]
fn a_runs_calls_stand_in_for_its_model() {
    for (world, tokens) in worlds().into_iter().zip([700, 30_000]) {
        let [mut engine, mut again] = [(); 2].map(|()| world.with_agents(60).start(1).unwrap());
        let [mut live, mut recorded] = [(); 2].map(|()| mind(&world, tokens));
        for _ in 0..60 {
            let log = engine.step(&mut live).unwrap();
            recorded.use_record(log.calls.iter().map(|call| call.exchange.clone()).collect());
            assert_eq!(again.step(&mut recorded).unwrap(), log);
        }
        assert_eq!(recorded.state(), live.state());
    }
}

#[test]
fn students_are_adopted_where_the_wording_is_the_same() {
    let world = World::load(&pond("")).unwrap();
    let mut teacher = mind(&world, 30_000);
    world.with_agents(30).start(1).unwrap().step(&mut teacher).unwrap();
    let students = teacher.students("fake");

    let world = World::load(&pond("conversations.talk.lead='Next'")).unwrap();
    let mut adopter = mind(&world, 0);
    assert_eq!(adopter.adopt(&students, "fake", false), ["talk"]);
    let log = world.with_agents(30).start(2).unwrap().step(&mut adopter).unwrap();
    assert!(log.calls.iter().all(|call| call.purpose != CallPurpose::Panel));
    let sources: Vec<Source> = log.decisions.iter().map(|round| round.answers[0].source).collect();
    assert_eq!(sources, [Source::Student, Source::Student, Source::Rules, Source::Rules]);
}
