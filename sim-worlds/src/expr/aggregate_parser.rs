//! Parses an aggregate, such as `mean(household, other.mood if other.age >= 18)`.

use std::sync::Arc;

use sim_import::wording::unknown;

use super::context::ExprContext;
use super::field::FieldSubject;
use super::functions::Summary;
use super::lexer::ExprToken;
use super::parser::{ExprParser, ParseResult};
use super::program::{Aggregate, AggregatePart, Members};
use super::variable::Variable;
use super::{ExprNode, ExprType, SyntaxError};
use crate::config::Span;

/// The most classes of agents that each get their own tallies of the places.
const MAX_CLASSES: usize = 32;

impl ExprParser<'_> {
    /// Parses the aggregate `name`, from after its opening bracket to before its closing one.
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        summary: Summary,
        span: &Span,
    ) -> ParseResult<ExprNode> {
        let own =
            if self.context.is_before_stats() { ExprContext::AGENT } else { ExprContext::STATE };
        let is_rank = summary == Summary::Rank;
        let first = self.peek();
        let start = self.position;
        let members = if is_rank { Members::Everyone } else { self.members(own)? };
        let has_value = is_rank || self.take(ExprToken::Symbol(","));
        if !has_value && !matches!(summary, Summary::Count | Summary::Any) {
            let message = format!(
                "`{name}` needs a value after the people, as in `{name}(ties, other.NAME)`"
            );
            return SyntaxError::at(span.clone(), message);
        }
        let is_test = matches!(summary, Summary::Count | Summary::Share | Summary::Any);
        let wanted = if is_test { ExprType::Truth } else { ExprType::Number };
        let context = match members {
            _ if is_rank => own,
            Members::Group(_) | Members::Everyone => own | ExprContext::OTHER,
            _ => own | ExprContext::OTHER | self.context.within(ExprContext::PLACE),
        };
        let ((value, filter), needs, body_span) = self.within(context, |parser| {
            let value =
                if has_value { parser.node(Some(&wanted))? } else { ExprNode::Constant(1.0) };
            let has_filter = parser.take(ExprToken::Word("if"));
            Ok((
                value,
                if has_filter {
                    parser.node(Some(&ExprType::Truth))?
                } else {
                    ExprNode::Constant(1.0)
                },
            ))
        })?;
        let is_about_agent = value.is_about_agent() || filter.is_about_agent();
        let is_crowd = matches!(members, Members::Crowd(_));
        let has_place = needs.has(ExprContext::PLACE);
        let classes =
            is_crowd.then(|| self.classes([&value, &filter])).flatten().filter(|_| !has_place);
        let is_tabulated = classes.is_some();
        let aggregate = Aggregate {
            reads_only_state: is_crowd && value.reads_only_state() && filter.reads_only_state(),
            classes,
            summary,
            members,
            value: AggregatePart::number(value),
            filter: AggregatePart::test(filter),
        };
        let problem = match aggregate.is_over_population() {
            _ if is_rank => None,
            true if is_about_agent => {
                Some("in a group or over everyone, only the member can be named, as `other`")
            }
            false if is_about_agent && !needs.has(ExprContext::OTHER) => Some(
                "this is about the agent, and the same for each member; a member is `other`, as in `other.age`",
            ),
            false if needs.has(ExprContext::CIRCLE) && !is_tabulated => Some(
                "an aggregate over ties or family cannot be inside another, nor can a cue that has one",
            ),
            _ => None,
        };
        if let Some(problem) = problem {
            return SyntaxError::at(body_span, problem);
        }
        let mut outer = needs.passed_outward();
        if is_crowd {
            let agent = if is_about_agent { ExprContext::STATE } else { ExprContext::NONE };
            let pairs = if is_tabulated { ExprContext::NONE } else { ExprContext::CIRCLE };
            outer = outer | agent | pairs | ExprContext::POPULATION | ExprContext::OTHERS_STATE;
        } else if !aggregate.is_over_population() {
            outer = outer | ExprContext::STATE | ExprContext::CIRCLE | ExprContext::NETWORK;
        } else if is_rank {
            outer = outer | ExprContext::AGENT | ExprContext::POPULATION;
        } else {
            outer = outer | ExprContext::POPULATION;
        }
        let what = match first {
            ExprToken::Word(people) if !is_rank => &format!("{name}({people})"),
            _ => name,
        };
        self.need(outer, what, span)?;
        if !is_crowd {
            return Ok(ExprNode::Aggregate(Arc::new(aggregate)));
        }
        let words: Vec<_> =
            self.tokens[start..self.position].iter().map(|(token, _)| token).collect();
        let mut known = self.names.crowd_aggregates.borrow_mut();
        Ok(ExprNode::Aggregate(
            known.entry(format!("{name} {words:?}")).or_insert(Arc::new(aggregate)).clone(),
        ))
    }

    /// Returns the agent's variables that the `parts` of an aggregate read, each with its number of
    /// values, if they put agents into few enough classes.
    fn classes(&self, parts: [&ExprNode; 2]) -> Option<Vec<(Variable, usize)>> {
        let mut variables = Vec::new();
        parts.iter().all(|part| part.list_agent_variables(&mut variables)).then_some(())?;
        let counted = |variable| match (variable, self.names.name_and_type(variable)?.1) {
            (Variable::Field(_, field), _) if field.subject == FieldSubject::Pair => None,
            (Variable::Tie(..) | Variable::Oneself, _) => None,
            (_, ExprType::Truth) => Some((variable, 2)),
            (_, ExprType::OneOf(values)) => Some((variable, values.len())),
            _ => None,
        };
        let classes: Vec<_> = variables.into_iter().map(counted).collect::<Option<_>>()?;
        let count =
            classes.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(*values));
        (count <= MAX_CLASSES).then_some(classes)
    }

    /// Parses a call, and explains a mistake if it is that of calling `name` as an aggregate.
    pub(super) fn explaining_aggregates<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<T> {
        let is_over_people = matches!(self.peek(), ExprToken::Word(word)
            if ["ties", "everyone", "group", "at", "near"].contains(&word) || word.starts_with("ties.") || self.names.circle(word).is_some());
        let hint = match name {
            _ if !is_over_people => return parse(self),
            "min" => "the minimum over people is `least`",
            "max" => "the maximum over people is `most`",
            "avg" | "average" => "the average over people is `mean`",
            "rank" => "a rank is among all the living, and takes only a value, as in `rank(age)`",
            _ => return parse(self),
        };
        parse(self)
            .map_err(|error| SyntaxError { message: format!("{}; {hint}", error.message), ..error })
    }

    /// Parses the people that an aggregate is over. `own` is the context of a group's value.
    pub(super) fn members(&mut self, own: ExprContext) -> ParseResult<Members> {
        let (token, span) = self.next();
        let ExprToken::Word(name) = token else {
            return SyntaxError::at(
                span,
                "the people are needed here, such as `ties` or `everyone`",
            );
        };
        let names = self.names;
        let of_kind = names.tie_kinds.iter().map(|kind| format!("ties.{kind}"));
        let of_kind: Vec<_> = of_kind.collect();
        if name == "group" {
            self.symbol("(")?;
            let (by, needs, _) = self.within(own, |parser| parser.node(None))?;
            self.need(needs | ExprContext::AGENT, name, &span)?;
            self.symbol(")").map(|_| Members::Group(AggregatePart::number(by)))
        } else if ["at", "near"].contains(&name) {
            self.crowd(name, &span).map(Members::Crowd)
        } else if names.place(name).is_some() {
            SyntaxError::at(span, format!("`{name}` is a place; its people are `at({name})`"))
        } else if name == "everyone" {
            Ok(Members::Everyone)
        } else if name == "ties" {
            Ok(Members::Ties(None))
        } else if let Some(kind) = of_kind.iter().position(|known| known == name) {
            Ok(Members::Ties(Some(kind.into())))
        } else if let Some(found) = names.circle(name) {
            found
                .map(Members::Circle)
                .or_else(|block| SyntaxError::at(span, format!("`{name}` needs a [{block}] block")))
        } else {
            let known = ["ties", "everyone", "group", "at", "near"]
                .into_iter()
                .chain(of_kind.iter().map(String::as_str));
            SyntaxError::at(span, unknown("set of people", name, known.chain(names.circle_names())))
        }
    }
}
