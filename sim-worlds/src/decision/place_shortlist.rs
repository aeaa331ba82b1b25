//! Draws the few nearby places that an agent chooses among.

use rand::RngExt;
use sim_core::{AgentId, PlaceId, weighted_index};
use sim_import::wording::find;

use crate::compile::Compiler;
use crate::config::{ChoiceConfig, Text};
use crate::expr::{BATCH, EvalError, Expr, ExprContext};
use crate::runtime::{EvalContext, parallel_collect};
use crate::space::{Anchor, Map, PlaceFinder};

pub(crate) struct PlaceShortlist {
    kind: u32,
    /// Only the places for which this holds are candidates.
    open: Expr,
    /// The anchor that distances are measured from.
    from: Anchor,
    size: usize,
    /// The weight with which a place is shortlisted, and the number of the nearest that are weighed.
    salience: Option<(Expr, usize)>,
}

impl PlaceShortlist {
    /// Compiles a choice's keys for places. Returns `None` if it is no choice among places.
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &ChoiceConfig) -> Option<Self> {
        let is_unused = config.among.is_none();
        compiler.refuse_unused(&config.open, is_unused, "`among`");
        compiler.refuse_unused(&config.from, is_unused, "`among`");
        compiler.refuse_unused(&config.shortlist, is_unused, "`among`");
        compiler.refuse_unused(&config.salience, is_unused, "`among`");
        compiler.refuse_unused(&config.pool, config.salience.is_none(), "`salience`");
        let among = config.among.as_ref()?;
        let catalog = compiler.catalog.places.clone();
        let has_places = compiler.diagnostics.require(
            catalog.is_some(),
            among.span(),
            "this needs a [places] block",
        );
        let catalog = catalog.unwrap_or_default();
        let mut index = |what, name: &Text, known: &[String]| {
            let found = find(what, name.get_ref(), known.iter().map(String::as_str));
            found.unwrap_or_else(|problem| {
                compiler.diagnostics.require(
                    !has_places || compiler.diagnostics.lacks_file(),
                    name.span(),
                    problem,
                );
                0
            })
        };
        let kind = index("kind of place", among, catalog.kind_names()) as u32 + 1;
        let from =
            Anchor(config.from.as_ref().map_or(0, |name| index("anchor", name, &catalog.anchors))
                as u8);
        let size = compiler.count_or(&config.shortlist, 3, 1..=16);
        compiler.catalog.longest_shortlist = compiler.catalog.longest_shortlist.max(size as usize);
        let salience = config.salience.as_ref().map(|code| {
            let weight = compiler.number(code, ExprContext::STATE | ExprContext::PLACE);
            (weight, compiler.count_or(&config.pool, 4 * size, size..=1000) as usize)
        });
        let open = compiler.condition_or_true(&config.open, ExprContext::PLACE);
        Some(Self { kind, open, from, size: size as usize, salience })
    }

    /// Returns each of the `agents` that has any place to choose from, with its shortlist.
    pub(crate) fn draw(
        &self,
        context: &EvalContext<'_>,
        agents: &[AgentId],
    ) -> Result<Vec<(AgentId, Vec<PlaceId>)>, EvalError> {
        if agents.is_empty() {
            return Ok(Vec::new());
        }
        let map = Map::new(&context.society);
        let mut places: Vec<_> =
            map.places.ids().filter(|&id| map.places[id].kind == self.kind).collect();
        let mut holding = context.place_values(&places, &self.open)?.into_iter();
        places.retain(|_| holding.next() != Some(0.0));
        let finder = PlaceFinder::new(map, &places);
        parallel_collect(agents.len(), |index, out| {
            let agent = agents[index];
            let Some(origin) = map.place_of(agent, self.from) else { return Ok(()) };
            let stream = &mut context.stream(agent);
            let count = self.salience.as_ref().map_or(self.size, |(_, pool)| *pool);
            let mut nearest = finder.nearest(origin, count, |_| true, stream);
            if let Some((salience, _)) = &self.salience {
                let mut weights = Vec::with_capacity(nearest.len());
                let scope = &mut context.batch::<BATCH>();
                for batch in nearest.chunks(BATCH) {
                    scope.load(&mut batch.iter().map(|_| (agent, None)));
                    scope.places[..batch.len()].copy_from_slice(batch);
                    weights.extend_from_slice(
                        &salience.weights_in(scope, scope.lanes)?[..batch.len()],
                    );
                }
                let draw = |_| {
                    let index = weighted_index(&weights, stream.random())?;
                    weights[index] = 0.0;
                    Some(nearest[index])
                };
                nearest = (0..self.size).map_while(draw).collect();
            }
            out.extend((!nearest.is_empty()).then_some((agent, nearest)));
            Ok(())
        })
    }
}
