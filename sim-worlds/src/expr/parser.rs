//! Parses expressions by precedence climbing, and resolves names and checks types in the same pass.

use std::sync::Arc;

use sim_core::SlotOwner;
use sim_import::wording::{find, unknown};

use super::context::ExprContext;
use super::functions::{FUNCTIONS, Function, SUMMARIES, Summary};
use super::lexer::{ExprToken, lex};
use super::logic::constant;
use super::names::{Symbol, SymbolTable};
use super::place::PlaceField;
use super::variable::Variable;
use super::{Expr, ExprNode, ExprType, Operator, SyntaxError};
use crate::config::Span;

const MAX_DEPTH: usize = 32;
const MAX_SIZE: usize = 2000;

/// These are levels of precedence. A higher level binds more tightly.
const NOT: u8 = 3;
const COMPARE: u8 = 4;
const NEGATE: u8 = 7;

pub(super) type ParseResult<T> = Result<T, SyntaxError>;

enum TermValue<'a> {
    Typed(ExprNode, ExprType),
    /// Text in quotes, which gets its meaning from the category that it is compared with.
    Quoted(&'a str),
    /// A parameter's text, with all the values that its limit allows.
    Limited(&'a str, &'a [String]),
}

struct ParsedTerm<'a> {
    value: TermValue<'a>,
    span: Span,
}

impl ParsedTerm<'_> {
    fn new(node: ExprNode, kind: ExprType, span: Span) -> Self {
        Self { value: TermValue::Typed(node, kind), span }
    }

    fn kind(&self) -> Option<&ExprType> {
        match &self.value {
            TermValue::Typed(_, kind) => Some(kind),
            TermValue::Quoted(_) | TermValue::Limited(..) => None,
        }
    }

    /// Converts the term to the `wanted` type, or explains why it does not fit.
    fn into_node(self, wanted: &ExprType) -> ParseResult<ExprNode> {
        let message = match (self.value, wanted) {
            (TermValue::Typed(node, kind), _) if kind == *wanted => return Ok(node),
            // A truth value counts as 1 or 0, so that `2 * lonely` works and a mean is a share.
            (TermValue::Typed(node, ExprType::Truth), ExprType::Number) => return Ok(node),
            (TermValue::Quoted(text) | TermValue::Limited(text, _), ExprType::OneOf(names)) => {
                match names.iter().position(|name| name == text) {
                    Some(index) => return Ok(ExprNode::Constant(index as f64)),
                    None => unknown("value", text, names.iter().map(String::as_str)),
                }
            }
            (TermValue::Typed(_, ExprType::OneOf(_)), ExprType::Number) => {
                "a number is needed here, and this is a category; compare it with `==`".into()
            }
            (TermValue::Quoted(_) | TermValue::Limited(..), ExprType::Number) => {
                "a number is needed here, and this is text".into()
            }
            (
                TermValue::Typed(ExprNode::Variable(Variable::Place(place, _)), ExprType::Place),
                ExprType::Number,
            ) => {
                return Ok(ExprNode::Variable(Variable::Place(place, PlaceField::IdNumber)));
            }
            (_, ExprType::Place) => "a place's `id` is needed here".into(),
            (_, ExprType::Number) => "a number is needed here".into(),
            (_, ExprType::Truth) => "a condition is needed here, such as `energy < 25`".into(),
            (_, ExprType::OneOf(names)) => {
                format!(
                    "a value in quotes is needed here, such as '{}'",
                    names.last().map_or("", String::as_str)
                )
            }
        };
        SyntaxError::at(self.span, message)
    }
}

pub(super) struct ExprParser<'a> {
    pub(super) tokens: Vec<(ExprToken<'a>, Span)>,
    pub(super) position: usize,
    pub(super) names: &'a SymbolTable,
    pub(super) context: ExprContext,
    place: Arc<str>,
    /// The context that the text parsed so far needs.
    needs: ExprContext,
    size: usize,
    depth: usize,
}

impl Expr {
    /// Parses a whole text as one expression, of the `wanted` type if one is given.
    pub(crate) fn parse(
        text: &str,
        wanted: Option<&ExprType>,
        names: &SymbolTable,
        context: ExprContext,
        place: Arc<str>,
    ) -> ParseResult<Self> {
        let mut parser = ExprParser::new(text, names, context, place)?;
        let mut expr = parser.any_expr(wanted)?;
        // A condition is 0 or 1, as a cue is, even if it is an attribute that may be a gap.
        if let (Some(ExprType::Truth), ExprNode::Variable(Variable::Attribute(..))) =
            (wanted, &*expr.node)
        {
            expr = expr.shared();
        }
        parser.end().map(|()| expr)
    }
}

impl<'a> ExprParser<'a> {
    pub(super) fn new(
        text: &'a str,
        names: &'a SymbolTable,
        context: ExprContext,
        place: Arc<str>,
    ) -> ParseResult<Self> {
        let tokens = lex(text)?;
        Ok(Self {
            tokens,
            position: 0,
            names,
            context,
            place,
            needs: ExprContext::NONE,
            size: 0,
            depth: 0,
        })
    }

    pub(super) fn expr(&mut self, wanted: &ExprType) -> ParseResult<Expr> {
        self.any_expr(Some(wanted))
    }

    /// Parses what a sentence's slot shows: a number, or a category that has `'none'`, with its values.
    pub(super) fn shown(&mut self) -> ParseResult<(Expr, Option<Arc<[String]>>)> {
        let term = self.term(0)?;
        let labels = match (&term.value, term.kind()) {
            (TermValue::Typed(ExprNode::Variable(Variable::Attribute(..)), _), _) => None,
            (_, Some(ExprType::OneOf(labels))) => Some(labels.clone()),
            _ => None,
        };
        self.refuse_assignment()?;
        let node = term.into_node(&labels.clone().map_or(ExprType::Number, ExprType::OneOf))?;
        self.end().map(|()| (Expr::new(node, self.size, self.needs, self.place.clone()), labels))
    }

    fn any_expr(&mut self, wanted: Option<&ExprType>) -> ParseResult<Expr> {
        Ok(Expr::new(self.node(wanted)?, self.size, self.needs, self.place.clone()))
    }

    /// Parses an expression, of the `wanted` type if one is given.
    pub(super) fn node(&mut self, wanted: Option<&ExprType>) -> ParseResult<ExprNode> {
        let term = self.term(0)?;
        let wanted = &wanted.or(term.kind()).cloned().unwrap_or(ExprType::Number);
        self.refuse_assignment()?;
        term.into_node(wanted)
    }

    /// Parses a part that has a `context` of its own. Returns it with its needs and its span.
    pub(super) fn within<T>(
        &mut self,
        context: ExprContext,
        parse: impl FnOnce(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<(T, ExprContext, Span)> {
        let start = self.tokens[self.position].1.start;
        let outer_context = std::mem::replace(&mut self.context, context);
        let outer_needs = std::mem::replace(&mut self.needs, ExprContext::NONE);
        let part = parse(self)?;
        self.context = outer_context;
        let end = self.tokens[self.position - 1].1.end.max(start);
        Ok((part, std::mem::replace(&mut self.needs, outer_needs), start..end))
    }

    pub(super) fn next(&mut self) -> (ExprToken<'a>, Span) {
        let (token, span) = self.tokens[self.position].clone();
        self.position += usize::from(token != ExprToken::End);
        (token, span)
    }

    pub(super) fn peek(&self) -> ExprToken<'a> {
        let (token, _) = self.tokens[self.position];
        token
    }

    /// Consumes the next token if it equals `token`, and returns whether it did.
    pub(super) fn take(&mut self, token: ExprToken<'_>) -> bool {
        let found = self.peek() == token;
        self.position += usize::from(found);
        found
    }

    pub(super) fn end(&mut self) -> ParseResult<()> {
        match self.next() {
            (ExprToken::End, _) => Ok(()),
            (_, span) => SyntaxError::at(span, "an operator or the end was expected here"),
        }
    }

    /// Records that `what` has `needs`, or explains why it cannot be used here.
    pub(super) fn need(&mut self, needs: ExprContext, what: &str, span: &Span) -> ParseResult<()> {
        self.needs = self.needs | needs;
        match self.context.lacks(needs) {
            Some(reason) => SyntaxError::at(span.clone(), format!("`{what}` {reason}")),
            None => Ok(()),
        }
    }

    pub(super) fn memory_kind(&mut self) -> ParseResult<sim_core::MemoryKindId> {
        let names = self.names;
        self.quoted("a kind of memory", |name| names.memory(name))
    }

    /// Consumes a name in quotes, and resolves it with `find`.
    pub(super) fn quoted<T>(
        &mut self,
        what: &str,
        find: impl FnOnce(&str) -> Result<T, String>,
    ) -> ParseResult<T> {
        let (token, span) = self.next();
        let found = match token {
            ExprToken::Quoted(name) => find(name),
            _ => Err(format!("{what} in quotes is needed here")),
        };
        found.or_else(|message| SyntaxError::at(span, message))
    }

    /// Consumes this symbol, and returns the offset of its end.
    pub(super) fn symbol(&mut self, symbol: &'static str) -> ParseResult<usize> {
        self.refuse_assignment()?;
        match self.next() {
            (token, span) if token == ExprToken::Symbol(symbol) => Ok(span.end),
            (_, span) => SyntaxError::at(span, format!("`{symbol}` was expected here")),
        }
    }

    /// Fails if the next token is `=`, which is probably meant as `==`.
    fn refuse_assignment(&self) -> ParseResult<()> {
        match &self.tokens[self.position] {
            (ExprToken::Symbol("="), span) => {
                SyntaxError::at(span.clone(), "write `==` to compare")
            }
            _ => Ok(()),
        }
    }

    /// Parses an operand and the operators after it that bind more tightly than `min_level`.
    fn term(&mut self, min_level: u8) -> ParseResult<ParsedTerm<'a>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return SyntaxError::at(
                0..0,
                format!("an expression may nest at most {MAX_DEPTH} deep"),
            );
        }
        let mut left = self.operand()?;
        let mut compared = false;
        while let Some((operator, level)) =
            operator(self.peek()).filter(|&(_, level)| level > min_level)
        {
            let (_, span) = self.next();
            if compared && level == COMPARE {
                return SyntaxError::at(span, "comparisons do not chain; join them with `and`");
            }
            compared = level == COMPARE;
            left = binary(operator, left, self.term(level)?)?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> ParseResult<ParsedTerm<'a>> {
        let (token, span) = self.next();
        self.grow(2)?;
        let constant = |value, kind| ParsedTerm::new(ExprNode::Constant(value), kind, span.clone());
        match token {
            ExprToken::Number(number) => Ok(constant(number, ExprType::Number)),
            ExprToken::Word(word @ ("true" | "false")) => {
                Ok(constant(f64::from(word == "true"), ExprType::Truth))
            }
            ExprToken::Quoted(text) => Ok(ParsedTerm { value: TermValue::Quoted(text), span }),
            ExprToken::Symbol("-") => match self.term(NEGATE)? {
                ParsedTerm {
                    value: TermValue::Typed(ExprNode::Constant(number), ExprType::Number),
                    span: rest,
                } => Ok(ParsedTerm::new(
                    ExprNode::Constant(0.0 - number),
                    ExprType::Number,
                    span.start..rest.end,
                )),
                term => binary(Operator::Subtract, constant(0.0, ExprType::Number), term),
            },
            ExprToken::Word("not") => {
                binary(Operator::Equal, constant(0.0, ExprType::Truth), self.condition(NOT)?)
            }
            ExprToken::Symbol("(") => {
                let ParsedTerm { value, .. } = self.term(0)?;
                Ok(ParsedTerm { value, span: span.start..self.symbol(")")? })
            }
            ExprToken::Word(name @ ("remembers" | "can_tell")) => {
                let (needs, variable): (_, fn(_) -> _) = match name {
                    "can_tell" => (ExprContext::STATE | ExprContext::OTHER, Variable::Knows),
                    _ => (ExprContext::STATE, Variable::Remembers),
                };
                self.need(needs, name, &span)?;
                self.symbol("(")?;
                let node = ExprNode::Variable(variable(self.memory_kind()?));
                Ok(ParsedTerm::new(node, ExprType::Truth, span.start..self.symbol(")")?))
            }
            ExprToken::Word(word @ ("name" | "other.name")) => self.name_comparison(word, span),
            ExprToken::Word("take") => {
                SyntaxError::at(span, "`take` is a whole effect, as in `catch += take('fish', 3)`")
            }
            ExprToken::Word("known") if self.take(ExprToken::Symbol("(")) => match self.term(0)? {
                ParsedTerm {
                    value: TermValue::Typed(ExprNode::Variable(Variable::Attribute(who, id)), _),
                    ..
                } => {
                    let node = ExprNode::Variable(Variable::Known(who, id));
                    Ok(ParsedTerm::new(node, ExprType::Truth, span.start..self.symbol(")")?))
                }
                ParsedTerm {
                    value: TermValue::Typed(ExprNode::Variable(Variable::Place(place, field)), _),
                    ..
                } if let Some(test) = field.test_for_value() => {
                    let node = ExprNode::Variable(Variable::Place(place, test));
                    Ok(ParsedTerm::new(node, ExprType::Truth, span.start..self.symbol(")")?))
                }
                term => SyntaxError::at(
                    term.span,
                    "`known` takes an attribute, since nothing else has gaps",
                ),
            },
            ExprToken::Word("distance") if self.take(ExprToken::Symbol("(")) => {
                let node = self.distance(&span)?;
                Ok(ParsedTerm::new(node, ExprType::Number, span.start..self.symbol(")")?))
            }
            ExprToken::Word(name) if self.take(ExprToken::Symbol("(")) => {
                self.explaining_aggregates(name, |parser| parser.call(name, span))
            }
            ExprToken::Word(name) => self.name(name, span),
            ExprToken::End => SyntaxError::at(span, "the expression ends too early"),
            ExprToken::Symbol(_) => SyntaxError::at(span, "a value was expected here"),
        }
    }

    fn condition(&mut self, min_level: u8) -> ParseResult<ParsedTerm<'a>> {
        let term = self.term(min_level)?;
        let span = term.span.clone();
        Ok(ParsedTerm::new(term.into_node(&ExprType::Truth)?, ExprType::Truth, span))
    }

    /// Adds to the size of the expression, and fails if it becomes too large.
    fn grow(&mut self, size: usize) -> ParseResult<()> {
        self.size += size;
        if self.size > MAX_SIZE {
            return SyntaxError::at(
                0..0,
                format!("with its cues written out, this has over {MAX_SIZE} parts"),
            );
        }
        Ok(())
    }

    fn name(&mut self, name: &str, span: Span) -> ParseResult<ParsedTerm<'a>> {
        if let Some(cue) = name.strip_prefix("other.").and_then(|own| self.names.own_cue(own)) {
            self.need(cue.needs | ExprContext::OTHER, name, &span)?;
            self.grow(cue.size)?;
            let node = ExprNode::OfOther(Box::new(ExprNode::Shared(cue.node.clone())));
            return Ok(ParsedTerm::new(node, ExprType::Truth, span));
        }
        match self.names.lookup(name).or_else(|message| SyntaxError::at(span.clone(), message))? {
            Symbol::Variable(variable, kind, needs) => {
                self.need(*needs, name, &span)?;
                Ok(ParsedTerm::new(ExprNode::Variable(*variable), kind.clone(), span))
            }
            Symbol::Metric(name) => {
                Ok(ParsedTerm::new(ExprNode::Metric(name.clone()), ExprType::Number, span))
            }
            Symbol::Param(value, allowed) => {
                self.needs = self.needs | ExprContext::PARAMS;
                let kind = if value.truth().is_some() { ExprType::Truth } else { ExprType::Number };
                Ok(match value.number() {
                    Some(number) => ParsedTerm::new(ExprNode::Constant(number), kind, span),
                    None if allowed.is_empty() => {
                        ParsedTerm { value: TermValue::Quoted(&value.text), span }
                    }
                    None => ParsedTerm { value: TermValue::Limited(&value.text, allowed), span },
                })
            }
            Symbol::Cue(cue) => {
                self.need(cue.needs, name, &span)?;
                self.grow(cue.size)?;
                Ok(ParsedTerm::new(ExprNode::Shared(cue.node.clone()), ExprType::Truth, span))
            }
        }
    }

    /// Parses a comparison such as `name == 'Ada Moss'`, starting after its first word.
    fn name_comparison(&mut self, word: &str, span: Span) -> ParseResult<ParsedTerm<'a>> {
        let (who, needs) = if word == "name" {
            (SlotOwner::Me, ExprContext::AGENT)
        } else {
            (SlotOwner::Other, ExprContext::AGENT | ExprContext::OTHER)
        };
        self.need(needs, word, &span)?;
        let is_unequal = self.take(ExprToken::Symbol("!="));
        let term = (is_unequal || self.take(ExprToken::Symbol("==")))
            .then(|| self.term(COMPARE))
            .transpose()?;
        let Some(ParsedTerm {
            value: TermValue::Quoted(name) | TermValue::Limited(name, _),
            span: name_span,
        }) = term
        else {
            return SyntaxError::at(
                span,
                format!("a name can only be compared, as in `{word} == 'Ada Moss'`"),
            );
        };
        find("person", name, self.names.people.iter().map(String::as_str))
            .or_else(|message| SyntaxError::at(name_span.clone(), message))?;
        let mut node = ExprNode::Named(who, Arc::new(name.into()));
        if is_unequal {
            node = ExprNode::Binary(Operator::Equal, Box::new([ExprNode::Constant(0.0), node]));
        }
        Ok(ParsedTerm::new(node, ExprType::Truth, span.start..name_span.end))
    }

    fn call(&mut self, name: &str, span: Span) -> ParseResult<ParsedTerm<'a>> {
        let own = name.strip_prefix("other.").unwrap_or(name);
        if let Some(&(_, summary)) = SUMMARIES.iter().find(|(known, _)| *known == own) {
            let mut node = self.aggregate(own, summary, &span)?;
            if own != name {
                self.need(ExprContext::OTHER, name, &span)?;
                node = ExprNode::OfOther(Box::new(node));
            }
            let kind = if summary == Summary::Any { ExprType::Truth } else { ExprType::Number };
            return Ok(ParsedTerm::new(node, kind, span.start..self.symbol(")")?));
        }
        let Some(&(_, function, count)) = FUNCTIONS.iter().find(|(known, ..)| *known == name)
        else {
            let known = FUNCTIONS.iter().map(|&(known, ..)| known).chain([
                "remembers",
                "can_tell",
                "known",
                "distance",
            ]);
            let known = known.chain(SUMMARIES.map(|(known, _)| known));
            return SyntaxError::at(span, unknown("function", name, known));
        };
        if matches!(function, Function::Uniform | Function::Normal | Function::Chance) {
            self.need(ExprContext::RANDOM, name, &span)?;
        }
        let mut arguments = vec![self.term(0)?];
        while self.take(ExprToken::Symbol(",")) {
            arguments.push(self.term(0)?);
        }
        let span = span.start..self.symbol(")")?;
        if arguments.len() != count {
            return SyntaxError::at(
                span,
                format!("`{name}` takes {count}, not {} values", arguments.len()),
            );
        }
        let is_truth = match function {
            Function::If => arguments[1..].iter().all(|term| term.kind() == Some(&ExprType::Truth)),
            _ => function == Function::Chance,
        };
        let nodes = arguments.into_iter().enumerate().map(|(index, term)| {
            term.into_node(if function == Function::If && index == 0 {
                &ExprType::Truth
            } else {
                &ExprType::Number
            })
        });
        let nodes: Box<[ExprNode]> = nodes.collect::<ParseResult<_>>()?;
        if function == Function::Chance && matches!(nodes[0], ExprNode::Constant(p) if p > 1.0) {
            return SyntaxError::at(span, "a chance is from 0 to 1, so 5% is 0.05");
        }
        let problem = function.problem([0, 1].map(|index| constant(nodes.get(index)?)));
        if let Some(problem) = problem.filter(|_| !self.names.is_first_format) {
            return SyntaxError::at(span, problem);
        }
        let node = ExprNode::Call(function, nodes);
        Ok(ParsedTerm::new(node, if is_truth { ExprType::Truth } else { ExprType::Number }, span))
    }
}

/// Returns the binary operator that a token stands for, and its level of precedence.
fn operator(token: ExprToken<'_>) -> Option<(Operator, u8)> {
    Some(match token {
        ExprToken::Word("or") => (Operator::Or, 1),
        ExprToken::Word("and") => (Operator::And, 2),
        ExprToken::Symbol("==") => (Operator::Equal, COMPARE),
        ExprToken::Symbol("!=") => (Operator::Unequal, COMPARE),
        ExprToken::Symbol("<") => (Operator::Less, COMPARE),
        ExprToken::Symbol("<=") => (Operator::AtMost, COMPARE),
        ExprToken::Symbol(">") => (Operator::Greater, COMPARE),
        ExprToken::Symbol(">=") => (Operator::AtLeast, COMPARE),
        ExprToken::Symbol("+") => (Operator::Add, 5),
        ExprToken::Symbol("-") => (Operator::Subtract, 5),
        ExprToken::Symbol("*") => (Operator::Multiply, 6),
        ExprToken::Symbol("/") => (Operator::Divide, 6),
        ExprToken::Symbol("%") => (Operator::Modulo, 6),
        _ => return None,
    })
}

/// Checks the types of two operands, and joins them with an operator.
fn binary<'a>(
    operator: Operator,
    left: ParsedTerm<'a>,
    right: ParsedTerm<'a>,
) -> ParseResult<ParsedTerm<'a>> {
    use Operator::*;
    let (operands, result) = match operator {
        Or | And => (ExprType::Truth, ExprType::Truth),
        Equal | Unequal => {
            let names = [&left, &right].map(ParsedTerm::kind).into_iter().flatten();
            let names = names.into_iter().find(|kind| matches!(kind, ExprType::OneOf(_)));
            let are_places =
                [&left, &right].iter().all(|term| term.kind() == Some(&ExprType::Place));
            let other = if are_places { ExprType::Place } else { ExprType::Number };
            (names.cloned().unwrap_or(other), ExprType::Truth)
        }
        Less | AtMost | Greater | AtLeast => (ExprType::Number, ExprType::Truth),
        Add | Subtract | Multiply | Divide | Modulo => (ExprType::Number, ExprType::Number),
    };
    let span = left.span.start..right.span.end;
    for (one, other) in [(&left, &right), (&right, &left)] {
        if let (TermValue::Limited(_, allowed), TermValue::Quoted(text)) =
            (&one.value, &other.value)
            && allowed.iter().all(|value| value != text)
        {
            let message = unknown("value", text, allowed.iter().map(String::as_str));
            return Err(SyntaxError { span: other.span.clone(), message });
        }
    }
    // Two texts, such as a parameter and a quoted value, are compared at once.
    if let (
        Equal | Unequal,
        TermValue::Quoted(a) | TermValue::Limited(a, _),
        TermValue::Quoted(b) | TermValue::Limited(b, _),
    ) = (operator, &left.value, &right.value)
    {
        return Ok(ParsedTerm::new(
            ExprNode::Constant(((a == b) == (operator == Equal)).into()),
            result,
            span,
        ));
    }
    let nodes = [left.into_node(&operands)?, right.into_node(&operands)?];
    Ok(ParsedTerm::new(ExprNode::Binary(operator, Box::new(nodes)), result, span))
}
