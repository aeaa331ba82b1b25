//! The ties that a world starts with: a generated graph or a file's, then groups, then named ties.

use std::collections::HashSet;
use std::sync::Arc;

use sim_core::{AgentId, Change, RngDomain, Tick, Tie, TieKindId};
use sim_import::ImportedEdge;

use super::generators::AdjacencyList;
use super::groups::TieGroup;
use super::tie_rules::TieRules;
use super::{generators, node_matching};
use crate::compile::Compiler;
use crate::config::{Code, NamedTieConfig, NetworkConfig, NetworkShape, Spanned};
use crate::expr::{EvalError, Expr, ExprContext};
use crate::population::Population;
use crate::population::founder_selection::FounderSelection;
use crate::population::input_files::InputFiles;
use crate::runtime::{EvalContext, gather};

const PURPOSE: RngDomain = RngDomain::new("first ties");
const PAIR: ExprContext = ExprContext::STATE.and(ExprContext::OTHER).and(ExprContext::DICE);

/// Affection, then respect.
type InitialFeelings = [Expr; 2];
/// A tie to make, with its weight and any feelings that a file gives it.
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
    /// With the affection that a weight of 1 gives, if the world does not use the weights itself.
    File {
        edges: Vec<ImportedEdge>,
        scale: Option<f64>,
    },
}

pub(crate) struct InitialTies {
    network: Arc<TieRules>,
    graph: TieSource,
    feelings: InitialFeelings,
    groups: Vec<(TieGroup, InitialFeelings)>,
    named: Vec<(Vec<ImportedEdge>, InitialFeelings)>,
}

impl InitialTies {
    /// `file` is empty unless the world has the block, which `is_written` says.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        (file, is_written): (&NetworkConfig, bool),
        network: Arc<TieRules>,
        files: &InputFiles,
        population: &Population,
    ) -> Self {
        let context = if files.ties.is_some() || file.file.is_some() {
            PAIR | ExprContext::AMOUNT
        } else {
            PAIR
        };
        let usual =
            [&file.affection, &file.respect].map(|code| compiler.number_or(code, 0.0, context));
        let own = |compiler: &mut Compiler<'_>, codes: [&Option<Code>; 2]| {
            [0, 1].map(|at| {
                codes[at].as_ref().map_or(usual[at].clone(), |code| compiler.number(code, PAIR))
            })
        };
        let (mut groups, mut named) = (Vec::new(), Vec::new());
        for (name, its) in compiler.entries(&file.groups) {
            groups.push((
                TieGroup::compile(compiler, name, its),
                own(compiler, [&its.affection, &its.respect]),
            ));
        }
        for tie in &file.ties {
            let feelings = own(compiler, [&tie.get_ref().affection, &tie.get_ref().respect]);
            named.push((named_tie(compiler, tie, population), feelings));
        }
        refuse_unused_keys(compiler, file);
        let graph = match node_matching::ties(compiler, files, file, population) {
            Some(edges) => from_file(compiler, edges, &usual),
            None => generated(compiler, file, is_written),
        };
        Self { network, graph, feelings: usual, groups, named }
    }

    /// Between places in the population.
    pub(crate) fn file(&self) -> Option<&[ImportedEdge]> {
        if let TieSource::File { edges, .. } = &self.graph { Some(edges) } else { None }
    }

    /// Those of the file, and those that are named.
    pub(crate) fn edges(&self) -> impl Iterator<Item = &ImportedEdge> {
        self.file().into_iter().flatten().chain(self.named.iter().flat_map(|named| &named.0))
    }

    /// Before the founders have families or jobs.
    pub(crate) fn connect(
        &self,
        tick: &mut Tick<'_>,
        lineup: &FounderSelection,
    ) -> Result<(), EvalError> {
        let (count, rng_key) = (lineup.people.len(), tick.rng_key(RngDomain::new("rewiring")));
        let AdjacencyList(neighbours) = match self.graph {
            TieSource::File { .. } => {
                return self.tie(tick, PURPOSE, &self.links_of_file(lineup), &self.feelings);
            }
            TieSource::SmallWorld { degree, rewiring } => AdjacencyList::small_world(
                count,
                degree,
                rewiring,
                tick.society().catalog().max_ties,
                rng_key,
            ),
            TieSource::Preferential { degree } => {
                AdjacencyList::preferential(count, degree, rng_key)
            }
            TieSource::Blocks { degree, ref by, homophily } => {
                let moment = EvalContext::of(tick, PURPOSE.and("blocks"));
                AdjacencyList::blocks(
                    &moment.values(moment.society.living(), by)?,
                    degree,
                    homophily,
                    rng_key,
                )
            }
        };
        // Some at a time, so that a large graph is not held three times over.
        for (chunk, lists) in neighbours.chunks(1 << 16).enumerate() {
            let each = (chunk << 16..).zip(lists);
            let pairs = each
                .flat_map(|(agent, others)| others.iter().map(move |&other| [agent.into(), other]));
            self.tie(tick, PURPOSE, &plain(pairs), &self.feelings)?;
        }
        Ok(())
    }

    /// Once they have both. Whatever those did to a file's ties is undone, except to feelings that
    /// the file leaves open.
    pub(crate) fn finish(
        &self,
        tick: &mut Tick<'_>,
        lineup: &FounderSelection,
    ) -> Result<(), EvalError> {
        if self.file().is_some() {
            let (mut links, society) = (self.links_of_file(lineup), tick.society().view());
            let listed: HashSet<[AgentId; 2]> = links.iter().map(|link| link.0).collect();
            let held = society
                .everyone()
                .flat_map(|agent| society.network.others(agent).iter().map(move |&it| [agent, it]));
            let extra: Vec<_> = held.filter(|pair| !listed.contains(pair)).collect();
            links.retain(|&([a, b], values)| {
                society.network.tie(a, b).is_none() || values.iter().any(|it| !it.is_nan())
            });
            tick.apply(extra.into_iter().map(|[agent, other]| Change::EndTie {
                agent,
                other,
                cause: None,
            }));
            self.tie(tick, PURPOSE, &links, &self.feelings)?;
        }
        for (group, feelings) in &self.groups {
            self.tie(tick, group.purpose, &plain(group.pairs(tick)?), feelings)?;
        }
        let places = if self.named.is_empty() { Vec::new() } else { lineup.places() };
        self.named.iter().try_for_each(|(edges, feelings)| {
            self.tie(tick, PURPOSE.and("named"), &links(&places, edges), feelings)
        })
    }

    fn links_of_file(&self, lineup: &FounderSelection) -> Vec<PlannedTie> {
        let TieSource::File { edges, scale } = &self.graph else { return Vec::new() };
        let mut links = links(&lineup.places(), edges);
        for (_, [weight, affection, _]) in links.iter_mut().filter(|link| link.1[1].is_nan()) {
            *affection = *weight * scale.unwrap_or(f64::NAN);
        }
        links
    }

    fn tie(
        &self,
        tick: &mut Tick<'_>,
        purpose: RngDomain,
        links: &[PlannedTie],
        feelings: &InitialFeelings,
    ) -> Result<(), EvalError> {
        let (moment, still) = (EvalContext::of(tick, purpose), [0.0; 2].map(Expr::constant));
        let ties = gather(links.len(), |index, out| {
            let ([agent, other], [weight, given @ ..]) = links[index];
            let scope = &mut moment.scope(agent).with_tie(other, None);
            scope.amount = if weight.is_nan() { 1.0 } else { weight };
            let mut feeling = |at: usize| {
                if given[at].is_nan() { feelings[at].value(scope) } else { Ok(given[at]) }
            };
            let tie = Tie {
                kind: TieKindId(0),
                affection: feeling(0)? as f32,
                respect: feeling(1)? as f32,
                touched: 0,
            };
            out.push((agent, other, self.network.moved(tie, &still, scope)?));
            Ok(())
        })?;
        tick.apply(ties.into_iter().map(|(agent, other, tie)| Change::Tie { agent, other, tie }));
        Ok(())
    }
}

fn plain(pairs: impl IntoIterator<Item = [AgentId; 2]>) -> Vec<PlannedTie> {
    pairs.into_iter().map(|pair| (pair, [f64::NAN; 3])).collect()
}

/// `places` has the founders who stand for each place.
fn links(
    places: &[crate::population::founder_selection::FounderCopies],
    edges: &[ImportedEdge],
) -> Vec<PlannedTie> {
    let of = |place: u32| places.get(place as usize).into_iter().flatten().copied();
    let mut links = Vec::new();
    for edge in edges {
        for (from, to) in of(edge.from).zip(of(edge.to)) {
            links.push(([from, to], edge.values));
            links.extend((edge.is_directed != Some(true)).then_some(([to, from], edge.values)));
        }
    }
    // In this order each is added at the end of its holder's list.
    links.sort_by_key(|link| link.0);
    links
}

fn from_file(
    compiler: &mut Compiler<'_>,
    edges: Vec<ImportedEdge>,
    feelings: &InitialFeelings,
) -> TieSource {
    let weights =
        edges.iter().filter(|edge| edge.values[1].is_nan()).map(|edge| edge.values[0].abs());
    let (least, most) =
        weights.fold((f64::INFINITY, 0.0f64), |(least, most), it| (least.min(it), most.max(it)));
    let differ = least < most || edges.iter().any(|edge| edge.values[0] < 0.0);
    let is_used = feelings.iter().any(|it| it.needs().has(ExprContext::AMOUNT));
    let scale = (differ && most > 0.0 && !is_used).then(|| 100.0 / most);
    if scale.is_some() {
        compiler.diagnostics.note(format!(
            "a tie's weight is its affection, scaled so that {most} is 100; for another use, write \
             `amount` in `network.affection` or `network.respect`"
        ));
    }
    TieSource::File { edges, scale }
}

fn generated(compiler: &mut Compiler<'_>, file: &NetworkConfig, is_written: bool) -> TieSource {
    let is_wanted = file.shape.is_some()
        || file.rewiring.is_some()
        || is_written && file.groups.is_empty() && file.ties.is_empty();
    let usual = if is_wanted { 8.min(compiler.catalog.max_ties / 2 * 2) } else { 0 };
    let degree = file.degree.as_ref().map_or(usual, |it| generators::degree(compiler, it));
    match file.shape.as_ref().map(|shape| (*shape.get_ref(), shape.span())) {
        Some((NetworkShape::Preferential, _)) => TieSource::Preferential { degree },
        Some((NetworkShape::Blocks, span)) => {
            compiler.diagnostics.require(
                file.by.is_some(),
                span,
                "blocks need `by`, the value that those of one block share",
            );
            let by = file
                .by
                .as_ref()
                .map(|code| compiler.anything(code, ExprContext::STATE | ExprContext::DICE));
            let homophily = compiler.bounded_or(&file.homophily, 0.8, 0.0..=1.0);
            TieSource::Blocks { degree, by: by.unwrap_or(Expr::constant(0.0)), homophily }
        }
        _ => TieSource::SmallWorld {
            degree,
            rewiring: compiler.bounded_or(&file.rewiring, 0.1, 0.0..=1.0),
        },
    }
}

fn refuse_unused_keys(compiler: &mut Compiler<'_>, file: &NetworkConfig) {
    fn span<T>(key: &Option<Spanned<T>>) -> Option<crate::config::Span> {
        key.as_ref().map(Spanned::span)
    }
    let shape = file
        .file
        .is_none()
        .then(|| file.shape.as_ref().map_or(NetworkShape::default(), |it| *it.get_ref()));
    let keys = [
        (shape.is_some(), [span(&file.shape), span(&file.degree)], "beside a `file`"),
        (
            shape.is_none(),
            [span(&file.matched_by), span(&file.directed)],
            "without a `file`, or --ties",
        ),
        (shape.is_none(), [span(&file.sheet), None], "without a `file`, or --ties"),
        (
            shape == Some(NetworkShape::SmallWorld),
            [span(&file.rewiring), None],
            "unless the `shape` is \"small_world\"",
        ),
        (
            shape == Some(NetworkShape::Blocks),
            [span(&file.by), span(&file.homophily)],
            "unless the `shape` is \"blocks\"",
        ),
    ];
    for (_, spans, reason) in keys.into_iter().filter(|key| !key.0) {
        spans.into_iter().flatten().for_each(|span| {
            compiler.diagnostics.error(span, format!("this key has no effect {reason}"))
        });
    }
}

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
