//! A set of people that a key of a block names, in the words of an aggregate, such as `at(here)`.

use std::sync::Arc;

use sim_core::AgentId;

use super::context::ExprContext;
use super::names::SymbolTable;
use super::parser::{ExprParser, ParseResult};
use super::program::Members;
use super::scope::Scope;
use super::{Lanes, SyntaxError};

pub(crate) struct PeopleSet(Members);

impl PeopleSet {
    pub(crate) fn parse(
        text: &str,
        names: &SymbolTable,
        context: ExprContext,
        place: Arc<str>,
    ) -> ParseResult<Self> {
        let mut parser = ExprParser::new(text, names, context, place)?;
        match parser.members(context)? {
            Members::Group(_) => SyntaxError::at(
                0..text.len(),
                "a `group` can only be summed up; give its members a place that they share",
            ),
            members => parser.end().map(|()| Self(members)),
        }
    }

    /// Passes on the set of a scope's one agent, in parts. It may have the agent itself, and people
    /// who are gone.
    pub(crate) fn with_parts(&self, scope: &Scope<'_>, mut receive: impl FnMut(&[&[AgentId]])) {
        let society = scope.society;
        match &self.0 {
            Members::Ties(kind) => {
                let ties = society.network.ties_of(scope.me());
                let ties = ties.filter(|(_, tie)| kind.is_none_or(|kind| tie.kind == kind));
                receive(&[&ties.map(|(other, _)| other).collect::<Vec<_>>()]);
            }
            Members::Circle(list) => {
                list(society, &[scope.me()], &mut |members| receive(&[members]))
            }
            Members::Crowd(crowd) => {
                scope.each_in_crowd(crowd, Lanes::FIRST, |_, parts| receive(parts))
            }
            Members::Group(_) | Members::Everyone => receive(&[society.living()]),
        }
    }

    /// Draws one of the set, other than the agent. `draw` is uniform in `0..1`.
    pub(crate) fn pick(parts: &[&[AgentId]], agent: AgentId, draw: f64) -> Option<AgentId> {
        let count: usize = parts.iter().map(|part| part.len()).sum();
        let nth = |at: usize| parts.iter().copied().flatten().nth(at).copied();
        let scaled = draw * count as f64;
        match nth(scaled as usize)? {
            // The rest of the draw is uniform again, and picks among the others.
            member if member == agent && count > 1 => {
                nth((scaled as usize + 1 + (scaled.fract() * (count - 1) as f64) as usize) % count)
            }
            member => Some(member).filter(|&member| member != agent),
        }
    }
}
