//! Tests that a plugin from outside this crate brings its own state, systems and snapshot section.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use petgraph::algo::{dijkstra, tarjan_scc};
use sim_core::{
    AgentComponent, AgentId, AgentKey, AgentsMut, Answer, Catalog, Change, Engine, EngineBuilder,
    Mind, MindError, Persona, Plugin, Question, Round, Ruleset, Saved, Sections, Tie, TieKindId,
    tick_system,
};

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Season {
    Spring,
    Autumn,
}

#[derive(Component, Default, PartialEq)]
struct Height(u32);

impl Saved for Height {
    const SECTION: &str = "heights";
    type Stored = u32;

    fn store(&self) -> u32 {
        self.0
    }

    fn load(height: u32) -> Self {
        Self(height)
    }
}

impl AgentComponent for Height {
    fn remains(&self) -> Vec<u32> {
        vec![self.0]
    }

    fn from_remains(remains: &[u32]) -> Self {
        Self(remains[0])
    }
}

/// Everyone grows in spring and doubles in autumn, and agent 0 goes in tick 2.
struct Growth {
    orders_seasons: bool,
}

impl Plugin for Growth {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_component::<Height>();
        if self.orders_seasons {
            engine.order_phases(&[Season::Spring, Season::Autumn]);
        }
        engine.add_system(Season::Autumn, |mut heights: AgentsMut<Height>| {
            heights.column().values.iter_mut().for_each(|height| height.0 *= 2);
        });
        engine.add_system(Season::Spring, |mut heights: Query<&mut Height>| {
            heights.iter_mut().for_each(|mut height| height.0 += 1);
        });
        let leave = tick_system("leave", &self, |_, tick| {
            tick.remove(if tick.now() == 2 { &[AgentId(0)] } else { &[] });
            Ok(())
        });
        engine.add_system(Season::Autumn, leave);
    }
}

struct NoQuestions;

impl Mind for NoQuestions {
    fn choose(&mut self, _: Round<'_>, _: &[Question]) -> Result<Vec<Answer>, MindError> {
        Err("nothing is asked".into())
    }
}

fn rules(orders_seasons: bool) -> Ruleset {
    let plugins = vec![Arc::new(Growth { orders_seasons }) as _];
    Ruleset { catalog: Arc::new(Catalog::default()), plugins, mind_assignment: None }
}

/// Starts four agents, of whom the first three are a cycle that leads to the last.
fn start(rules: Ruleset) -> Engine {
    let engine = Engine::new(rules, 1, |tick| {
        let persona = |index| Persona {
            name: String::new(),
            key: AgentKey::founder(index),
            attributes: Vec::new(),
        };
        tick.admit((0..4).map(persona).collect());
        let tie = Tie { kind: TieKindId(0), affection: 1.0, respect: 0.0, touched: 0 };
        let pairs = [[0, 1], [1, 2], [2, 0], [2, 3]].map(|pair| pair.map(AgentId));
        tick.apply(pairs.map(|[agent, other]| Change::Tie { agent, other, tie }));
        Ok(())
    });
    engine.unwrap()
}

#[test]
fn a_plugins_state_outlasts_a_snapshot_and_its_agent() {
    let mut engine = start(rules(true));
    for _ in 0..4 {
        engine.step(&mut NoQuestions).unwrap();
        let mut sections = Sections::default();
        engine.save(&mut sections);
        engine = Engine::load(rules(true), &mut sections).unwrap();
        sections.finish().unwrap();
    }
    let heights = engine.society().agents::<Height>();
    assert_eq!([0, 1, 2, 3].map(|id| heights.get(AgentId(id)).0), [6, 30, 30, 30]);
}

#[test]
fn a_snapshot_is_refused_by_rules_that_would_lose_part_of_it() {
    let mut engine = start(rules(true));
    engine.step(&mut NoQuestions).unwrap();
    let mut sections = Sections::default();
    engine.save(&mut sections);
    Engine::load(Ruleset { plugins: Vec::new(), ..rules(true) }, &mut sections).unwrap();
    assert!(sections.finish().unwrap_err().problem.contains("`heights`"));
}

#[test]
#[should_panic(expected = "indeterminate execution order")]
fn systems_that_share_state_and_have_no_order_are_an_error() {
    let _ = start(rules(false)).step(&mut NoQuestions);
}

#[test]
fn petgraphs_algorithms_run_on_the_network_as_people_go() {
    let mut engine = start(rules(true));
    let distance =
        |engine: &Engine| dijkstra(engine.society().network, AgentId(1), None, |_| 1)[&AgentId(3)];
    assert_eq!((tarjan_scc(engine.society().network).len(), distance(&engine)), (2, 2));
    (0..3).for_each(|_| _ = engine.step(&mut NoQuestions).unwrap());
    assert_eq!((tarjan_scc(engine.society().network).len(), distance(&engine)), (3, 2));
}
