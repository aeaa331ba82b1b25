//! `[places]`: agents have homes and other places on a map, and are somewhere now.
//!
//! `declaration.rs` names everything, from the world's keys and from what `listed.rs` reads.
//! `building.rs` adds the places to a society, and `anchors.rs` gives agents theirs. Effects move
//! people, by way of `space/movement.rs`.

mod anchors;
mod building;
pub(crate) mod declaration;
mod listed;

use std::sync::Arc;

use bevy_ecs::prelude::*;
use sim_core::{
    AgentTable, AgentsDeparted, AgentsMut, Cells, EngineBuilder, Places, Plugin, Tick, TickError,
    tick_system,
};
use sim_import::Sheet;

pub(crate) use self::anchors::StartStage;
use self::anchors::{AnchorAssigner, group_reader};
use self::building::PlaceBuilder;
use self::declaration::DeclaredPlaces;
use crate::compile::Compiler;
use crate::config::{PlacesConfig, WorldConfig};
use crate::network::groups::TieGroup;
use crate::runtime::Phase;
use crate::space::{Anchor, AnchorRule, MapIndex, MoveRules, Sharers, Whereabouts};

pub(crate) struct PlaceRules {
    builder: PlaceBuilder,
    anchors: Vec<AnchorAssigner>,
    move_rules: MoveRules,
    has_file: bool,
}

impl PlaceRules {
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        world: &WorldConfig,
        config: &PlacesConfig,
        declared: DeclaredPlaces,
        groups: &[Arc<TieGroup>],
    ) -> Self {
        let builder = PlaceBuilder::compile(compiler, declared, config);
        let entries = (1..Anchor::CAPACITY as u8).map(Anchor).zip(config.anchors.get_ref());
        let anchors: Vec<_> = entries
            .map(|entry| AnchorAssigner::compile(compiler, world, &builder, groups, entry))
            .collect();
        for (name, kind) in config.kinds.keys().zip(1..) {
            let has_places = !builder.is_on_demand(kind)
                || builder.declared.anchor_kinds.contains(&Some(kind))
                || compiler.diagnostics.lacks_file();
            let message = "this kind has no places; give it a `count`, list some, or make it an anchor's `kind`";
            compiler.diagnostics.require(has_places, name.span(), message);
        }
        let move_rules = MoveRules {
            anchors: [AnchorRule::default()]
                .into_iter()
                .chain(anchors.iter().map(AnchorAssigner::rule))
                .collect(),
            kinds: compiler.catalog.places.as_ref().map_or(0, |catalog| catalog.kinds),
            has_capacities: builder.declared.has_capacities,
            turned_away: compiler.event_kind("turned_away"),
        };
        Self { builder, anchors, move_rules, has_file: config.file.is_some() }
    }

    /// Returns the tables of the files of places and of routes, as they were read.
    pub(crate) fn sheets(&self) -> [Option<&Sheet>; 2] {
        let declared = &self.builder.declared;
        [
            self.has_file.then_some(&declared.listed.sheet),
            declared.routes.as_ref().map(|(sheet, _)| sheet),
        ]
    }

    /// Does the part of the starting state that can be done at a `stage`. A trial with more founders
    /// than the world has may `overfill` places.
    pub(crate) fn start(
        &self,
        tick: &mut Tick<'_>,
        stage: StartStage,
        overfills: bool,
    ) -> Result<(), TickError> {
        if stage == StartStage::Stats {
            self.builder.start(tick)?;
        }
        let ready = self.anchors.iter().take_while(|anchor| anchor.first_stage() <= stage).count();
        self.settle(tick, &self.anchors[..ready], overfills)
    }

    fn settle(
        &self,
        tick: &mut Tick<'_>,
        anchors: &[AnchorAssigner],
        overfills: bool,
    ) -> Result<(), TickError> {
        anchors.iter().try_for_each(|anchor| anchor.settle(tick, &self.builder, overfills))?;
        for sharers in [Sharers::Household, Sharers::Employer] {
            if anchors.iter().any(|anchor| anchor.sharers() == Some(sharers)) {
                let society = tick.society();
                let groups: Vec<_> = society
                    .roster
                    .by_row()
                    .iter()
                    .copied()
                    .map(group_reader(&society, sharers))
                    .collect();
                tick.edit::<AgentsMut<Whereabouts>, _>(|mut all| {
                    all.column()
                        .values
                        .iter_mut()
                        .zip(groups)
                        .for_each(|(own, group)| own.set_group(sharers, group));
                });
            }
        }
        Ok(())
    }
}

/// Frees the places of those who have gone.
fn vacate(
    departed: On<AgentsDeparted>,
    mut all: AgentsMut<Whereabouts>,
    mut index: ResMut<MapIndex>,
) {
    let mut all = all.column();
    departed.leavers.iter().for_each(|&agent| all[agent] = Whereabouts::default());
    (0..Anchor::CAPACITY as u8).for_each(|anchor| index.forget_occupants(Anchor(anchor)));
}

impl Plugin for PlaceRules {
    fn build(self: Arc<Self>, engine: &mut EngineBuilder) {
        engine.add_component::<Whereabouts>();
        engine.add_saved_resource(Places::default());
        engine.add_resource(MapIndex::new(
            self.builder.declared.routes.as_ref().map(|(_, routes)| routes.clone()),
        ));
        engine.add_resource(self.move_rules.clone());
        engine.add_observer(vacate);
        let names =
            ["here"].into_iter().chain(self.anchors.iter().map(|anchor| anchor.name.as_str()));
        for (name, anchor) in names.zip((0..).map(Anchor)) {
            engine.add_table_column(
                AgentTable::States,
                &format!("place_{name}"),
                move |society, agents| {
                    let all = society.agents::<Whereabouts>();
                    Cells::OptionalCounts(
                        agents.iter().map(|&agent| Some(all.get(agent).get(anchor)?.0)).collect(),
                    )
                },
            );
        }
        if self.move_rules.has_capacities {
            engine.add_system(
                Phase::Capacities,
                tick_system("places", &self, |rules, tick| {
                    let ids = 0..tick.society().resource::<Places>().list.len();
                    Ok(rules.builder.set_capacities(tick, ids)?)
                }),
            );
        }
        engine.add_system(
            Phase::Anchors,
            tick_system("places", &self, |rules, tick| rules.settle(tick, &rules.anchors, false)),
        );
        if self.builder.has_drift() {
            engine.add_system(
                Phase::Drift,
                tick_system("places", &self, |rules, tick| Ok(rules.builder.drift(tick)?)),
            );
        }
    }
}
