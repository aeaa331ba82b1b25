//! Makes the ties that a world starts with: a generated graph or a file's, then groups, and then
//! named ties.

use std::collections::HashSet;
use std::sync::Arc;

use sim_core::{AgentId, Change, Changes, RngDomain, Tick, Tie, TieKindId};
use sim_import::ImportedEdge;

use super::groups::TieGroup;
use super::tie_rules::TieRules;
use super::{generators, node_matching};
use crate::compile::Compiler;
use crate::config::{Code, NamedTieConfig, NetworkConfig, NetworkShape, Span, Spanned};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::population::Population;
use crate::population::founder_selection::{FounderCopies, FounderSelection};
use crate::population::input_files::InputFiles;
use crate::runtime::EvalContext;

const RNG_DOMAIN: RngDomain = RngDomain::new("first ties");
const ONE: ExprContext = ExprContext::STATE.and(ExprContext::RANDOM).and(ExprContext::BEFORE_TIES);
const PAIR: ExprContext = ONE.and(ExprContext::OTHER);

/// The expressions for a new tie's affection and respect.
type InitialFeelings = [Expr; 2];
/// A tie to make, with the weight, affection and respect that a file gives it. A value that the
/// file lacks is NaN.
type PlannedTie = ([AgentId; 2], [f64; 3]);

enum TieSource {
    SmallWorld {
        degree: usize,
        rewiring: f64,
    },
    Preferential {
        degree: usize,
    },
    Blocks {
        degree: usize,
        by: Expr,
        homophily: f64,
    },
    /// The edges of a file. `scale` is the affection that a weight of 1 gives, unless the world
    /// uses the weights itself.
    File {
        edges: Vec<ImportedEdge>,
        scale: Option<f64>,
    },
}

pub(crate) struct InitialTies {
    rules: Arc<TieRules>,
    graph: TieSource,
    feelings: InitialFeelings,
    groups: Vec<(Arc<TieGroup>, InitialFeelings)>,
    named: Vec<(Vec<ImportedEdge>, InitialFeelings)>,
}

impl InitialTies {
    /// Compiles the starting ties. `has_block` says whether the world has a `[network]` block. If
    /// it does not, `config` is empty.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        config: &NetworkConfig,
        has_block: bool,
        rules: Arc<TieRules>,
        files: &InputFiles,
        population: &Population,
    ) -> Self {
        let context = if files.ties.is_some() || config.file.is_some() {
            PAIR | ExprContext::AMOUNT
        } else {
            PAIR
        };
        let default_feelings =
            [&config.affection, &config.respect].map(|code| compiler.number_or(code, 0.0, context));
        let feelings_or_default = |compiler: &mut Compiler<'_>, codes: [&Option<Code>; 2]| {
            [0, 1].map(|index| {
                codes[index]
                    .as_ref()
                    .map_or(default_feelings[index].clone(), |code| compiler.number(code, PAIR))
            })
        };
        let mut groups = Vec::new();
        let mut named = Vec::new();
        for (name, group) in compiler.entries(&config.groups) {
            groups.push((
                Arc::new(TieGroup::compile(compiler, name, group)),
                feelings_or_default(compiler, [&group.affection, &group.respect]),
            ));
        }
        for tie in &config.ties {
            let feelings =
                feelings_or_default(compiler, [&tie.get_ref().affection, &tie.get_ref().respect]);
            named.push((named_tie(compiler, tie, population), feelings));
        }
        refuse_unused_keys(compiler, config);
        let graph = match node_matching::match_edges(compiler, files, config, population) {
            Some(edges) => from_file(compiler, edges, &default_feelings),
            None => generated(compiler, config, has_block),
        };
        Self { rules, graph, feelings: default_feelings, groups, named }
    }

    /// Returns the edges of the file of ties, if there is one. Their ends are indices into the
    /// population.
    pub(crate) fn file_edges(&self) -> Option<&[ImportedEdge]> {
        if let TieSource::File { edges, .. } = &self.graph { Some(edges) } else { None }
    }

    /// Returns the edges of the file, and then the named ones.
    pub(crate) fn edges(&self) -> impl Iterator<Item = &ImportedEdge> {
        self.file_edges()
            .into_iter()
            .flatten()
            .chain(self.named.iter().flat_map(|(edges, _)| edges))
    }

    /// Makes the ties of the generated graph or the file. Call it before the founders get families
    /// or jobs.
    pub(crate) fn connect(
        &self,
        tick: &mut Tick<'_>,
        selection: &FounderSelection,
    ) -> Result<(), EvalError> {
        let count = selection.people.len();
        let rng_key = tick.rng_key(RngDomain::new("rewiring"));
        let graph = match self.graph {
            TieSource::File { .. } => {
                return self.make_ties(
                    tick,
                    RNG_DOMAIN,
                    &self.file_ties(selection),
                    &self.feelings,
                );
            }
            TieSource::SmallWorld { degree, rewiring } => {
                generators::small_world(count, degree, rewiring, tick.catalog().max_ties, rng_key)
            }
            TieSource::Preferential { degree } => generators::preferential(count, degree, rng_key),
            TieSource::Blocks { degree, ref by, homophily } => {
                let context = EvalContext::new(tick, RNG_DOMAIN.and("blocks"));
                generators::blocks(
                    &context.values(context.society.living(), by)?,
                    degree,
                    homophily,
                    rng_key,
                )
            }
        };
        // The ties are made in chunks, so that a large graph is not held in memory three times.
        for first in (0..count).step_by(1 << 16) {
            let pairs = generators::directed_pairs(&graph, first..count.min(first + (1 << 16)));
            let pairs = pairs.into_iter().map(|ends| ends.map(AgentId::from));
            self.make_ties(tick, RNG_DOMAIN, &without_values(pairs), &self.feelings)?;
        }
        Ok(())
    }

    pub(crate) fn groups(&self) -> Vec<Arc<TieGroup>> {
        self.groups.iter().map(|(group, _)| group.clone()).collect()
    }

    /// Adds the ties of groups and the named ties. Call it once the founders have families and
    /// jobs.
    ///
    /// It first undoes whatever those did to a file's ties, except to feelings that the file does
    /// not give.
    pub(crate) fn finish(
        &self,
        tick: &mut Tick<'_>,
        selection: &FounderSelection,
    ) -> Result<(), EvalError> {
        if self.file_edges().is_some() {
            let mut links = self.file_ties(selection);
            let society = tick.society();
            let listed: HashSet<[AgentId; 2]> = links.iter().map(|&(pair, _)| pair).collect();
            let held = society.everyone().flat_map(|agent| {
                society.network.others(agent).iter().map(move |&other| [agent, other])
            });
            let extra: Vec<_> = held.filter(|pair| !listed.contains(pair)).collect();
            links.retain(|&([a, b], values)| {
                society.network.tie(a, b).is_none() || values.iter().any(|value| !value.is_nan())
            });
            tick.apply(extra.into_iter().map(|[agent, other]| Change::EndTie {
                agent,
                other,
                cause: None,
            }));
            self.make_ties(tick, RNG_DOMAIN, &links, &self.feelings)?;
        }
        for (group, feelings) in &self.groups {
            self.make_ties(tick, group.domain, &without_values(group.pairs(tick)?), feelings)?;
        }
        let copies = if self.named.is_empty() { Vec::new() } else { selection.copies() };
        self.named.iter().try_for_each(|(edges, feelings)| {
            self.make_ties(tick, RNG_DOMAIN.and("named"), &plan_ties(&copies, edges), feelings)
        })
    }

    fn file_ties(&self, selection: &FounderSelection) -> Vec<PlannedTie> {
        let TieSource::File { edges, scale } = &self.graph else { return Vec::new() };
        let mut links = plan_ties(&selection.copies(), edges);
        for (_, [weight, affection, _]) in
            links.iter_mut().filter(|(_, [_, affection, _])| affection.is_nan())
        {
            *affection = *weight * scale.unwrap_or(f64::NAN);
        }
        links
    }

    /// Makes the planned ties. `feelings` supplies any affection or respect that a tie lacks.
    fn make_ties(
        &self,
        tick: &mut Tick<'_>,
        domain: RngDomain,
        links: &[PlannedTie],
        feelings: &InitialFeelings,
    ) -> Result<(), EvalError> {
        let context = EvalContext::new(tick, domain);
        let no_change = [0.0; 2].map(Expr::constant);
        let person = |index: usize| (links[index].0[0], Some(links[index].0[1]));
        let changes = context.in_batches(links.len(), person, |scope, first, out: &mut Changes| {
            let links = &links[first..first + scope.lanes.len()];
            for (lane, &(_, [weight, ..])) in links.iter().enumerate() {
                scope.set_tie(lane, None);
                scope.amounts[lane] = if weight.is_nan() { 1.0 } else { weight };
            }
            let mut feeling = |index: usize| {
                let given = move |lane: usize| links[lane].1[1 + index];
                let lacking = scope.lanes.filter(|lane| given(lane).is_nan());
                let values = feelings[index].values_in(scope, lacking)?;
                Ok::<_, EvalError>(move |lane| if lacking.has(lane) { values[lane] } else { given(lane) } as f32)
            };
            let affection = feeling(0)?;
            let respect = feeling(1)?;
            let tie = |lane| Tie { kind: TieKindId(0), affection: affection(lane), respect: respect(lane), touched: 0 };
            let mut ties: Vec<_> = (0..links.len()).map(tie).collect();
            self.rules.drift(&mut ties, &no_change, scope)?;
            out.extend(links.iter().zip(ties).map(|(&([agent, other], _), tie)| Change::Tie { agent, other, tie }));
            Ok(())
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }
}

/// Plans ties that have no values from a file.
fn without_values(pairs: impl IntoIterator<Item = [AgentId; 2]>) -> Vec<PlannedTie> {
    pairs.into_iter().map(|pair| (pair, [f64::NAN; 3])).collect()
}

/// Plans the ties for `edges`. `copies` holds the founders who stand for each index of the
/// population.
fn plan_ties(copies: &[FounderCopies], edges: &[ImportedEdge]) -> Vec<PlannedTie> {
    let founders_at = |place: u32| copies.get(place as usize).into_iter().flatten().copied();
    let mut links = Vec::new();
    for edge in edges {
        for (from, to) in founders_at(edge.from).zip(founders_at(edge.to)) {
            links.push(([from, to], edge.values));
            links.extend((edge.is_directed != Some(true)).then_some(([to, from], edge.values)));
        }
    }
    // In this order, each tie is added at the end of its holder's list, which is fast.
    links.sort_by_key(|&(pair, _)| pair);
    links
}

/// Uses a file's edges. If their weights differ and the world does not use them, they become
/// affection.
fn from_file(
    compiler: &mut Compiler<'_>,
    edges: Vec<ImportedEdge>,
    feelings: &InitialFeelings,
) -> TieSource {
    let weights =
        edges.iter().filter(|edge| edge.values[1].is_nan()).map(|edge| edge.values[0].abs());
    let (least, most) = weights.fold((f64::INFINITY, 0.0f64), |(least, most), weight| {
        (least.min(weight), most.max(weight))
    });
    let differ = least < most || edges.iter().any(|edge| edge.values[0] < 0.0);
    let is_used = feelings.iter().any(|feeling| feeling.needs().has(ExprContext::AMOUNT));
    let weighted = edges.iter().filter(|edge| !edge.values[0].is_nan()).count();
    if is_used && (1..edges.len()).contains(&weighted) && !compiler.is_first_format() {
        compiler.diagnostics.error_elsewhere(
            "the world uses each tie's weight as `amount`, and some in its file have none; give them \
             one, or set `network.repeats = \"sum\"` to count each as 1"
                .into(),
        );
    }
    let scale = (differ && most > 0.0 && !is_used).then(|| 100.0 / most);
    if scale.is_some() {
        compiler.diagnostics.note(format!(
            "a tie's weight is its affection, scaled so that {most} is 100; for another use, write \
             `amount` in `network.affection` or `network.respect`"
        ));
    }
    TieSource::File { edges, scale }
}

/// Compiles the keys of a generated graph.
fn generated(compiler: &mut Compiler<'_>, config: &NetworkConfig, has_block: bool) -> TieSource {
    let is_wanted = config.shape.is_some()
        || config.rewiring.is_some()
        || has_block && config.groups.is_empty() && config.ties.is_empty();
    let default_degree = if is_wanted { 8.min(compiler.catalog.max_ties / 2 * 2) } else { 0 };
    let degree =
        config.degree.as_ref().map_or(default_degree, |count| generators::degree(compiler, count));
    match config.shape.as_ref().map(|shape| (*shape.get_ref(), shape.span())) {
        Some((NetworkShape::Preferential, _)) => TieSource::Preferential { degree },
        Some((NetworkShape::Blocks, span)) => {
            compiler.diagnostics.require(
                config.by.is_some(),
                span,
                "blocks need `by`, the value that those of one block share",
            );
            let by = config.by.as_ref().map(|code| compiler.any_value(code, ONE));
            let homophily = compiler.bounded_or(&config.homophily, 0.8, 0.0..=1.0);
            TieSource::Blocks { degree, by: by.unwrap_or(Expr::constant(0.0)), homophily }
        }
        _ => TieSource::SmallWorld {
            degree,
            rewiring: compiler.bounded_or(&config.rewiring, 0.1, 0.0..=1.0),
        },
    }
}

fn refuse_unused_keys(compiler: &mut Compiler<'_>, config: &NetworkConfig) {
    fn span<T>(key: &Option<Spanned<T>>) -> Option<Span> {
        key.as_ref().map(Spanned::span)
    }
    let shape = config
        .file
        .is_none()
        .then(|| config.shape.as_ref().map_or(NetworkShape::default(), |shape| *shape.get_ref()));
    let file_keys = [
        span(&config.matched_by),
        span(&config.directed),
        span(&config.sheet),
        span(&config.encoding),
        span(&config.layout),
        span(&config.header),
        span(&config.source),
        span(&config.target),
        span(&config.targets),
        span(&config.weight),
        span(&config.missing),
        span(&config.repeats),
    ];
    let keys: [(_, &[_], _); 4] = [
        (shape.is_some(), &[span(&config.shape), span(&config.degree)], "beside a `file`"),
        (shape.is_none(), &file_keys, "without a `file`, or --ties"),
        (
            shape == Some(NetworkShape::SmallWorld),
            &[span(&config.rewiring)],
            "unless the `shape` is \"small_world\"",
        ),
        (
            shape == Some(NetworkShape::Blocks),
            &[span(&config.by), span(&config.homophily)],
            "unless the `shape` is \"blocks\"",
        ),
    ];
    for (_, spans, reason) in keys.into_iter().filter(|(is_used, ..)| !is_used) {
        spans.iter().flatten().cloned().for_each(|span| {
            compiler.diagnostics.error(span, format!("this key has no effect {reason}"))
        });
    }
}

/// Returns the edges of one entry of `network.ties`.
fn named_tie(
    compiler: &mut Compiler<'_>,
    tie: &Spanned<NamedTieConfig>,
    population: &Population,
) -> Vec<ImportedEdge> {
    let (names, is_directed): (Vec<_>, _) = match tie.get_ref() {
        NamedTieConfig { between: Some(names), from: None, to: None, .. }
            if (2..=1000).contains(&names.get_ref().len()) =>
        {
            (names.get_ref().iter().collect(), false)
        }
        NamedTieConfig { between: None, from: Some(from), to: Some(to), .. } => {
            (vec![from, to], true)
        }
        _ => {
            compiler.diagnostics.error(
                tie.span(),
                "a tie needs `between`, with 2 to 1,000 names, or else `from` and `to`",
            );
            return Vec::new();
        }
    };
    let mut people: Vec<AgentId> = Vec::new();
    let mut edges = Vec::new();
    for name in names {
        let Some(person) = population.find(compiler, name.get_ref(), name.span()) else { continue };
        compiler.diagnostics.require(
            !people.contains(&person),
            name.span(),
            "nobody has a tie to themselves",
        );
        edges.extend(people.iter().map(|first| ImportedEdge {
            is_directed: Some(is_directed),
            ..ImportedEdge::new(first.0, person.0)
        }));
        people.push(person);
    }
    edges
}
