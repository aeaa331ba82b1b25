//! Precedence climbing, with names resolved and types checked on the way.

use std::sync::Arc;

use sim_core::SlotOwner;

use super::lexer::{Token, lex};
use super::names::{Context, Meaning, Names};
use super::variable::Variable;
use super::{Expr, Function, Node, Operator, SyntaxError, Type};
use crate::diagnostics::collector::{Span, find, unknown};

const MAX_DEPTH: usize = 32;
const MAX_SIZE: usize = 2000;

const NOT: u8 = 3;
const COMPARE: u8 = 4;
const NEGATE: u8 = 7;

/// Name, function, and its number of arguments.
const FUNCTIONS: [(&str, Function, usize); 14] = [
    ("if", Function::If, 3),
    ("min", Function::Min, 2),
    ("max", Function::Max, 2),
    ("clamp", Function::Clamp, 3),
    ("abs", Function::Abs, 1),
    ("floor", Function::Floor, 1),
    ("round", Function::Round, 1),
    ("sqrt", Function::Sqrt, 1),
    ("exp", Function::Exp, 1),
    ("log", Function::Log, 1),
    ("pow", Function::Pow, 2),
    ("uniform", Function::Uniform, 2),
    ("normal", Function::Normal, 2),
    ("chance", Function::Chance, 1),
];

type Parsed<T> = Result<T, SyntaxError>;

enum Value<'a> {
    Typed(Node, Type),
    /// It means something only beside the thing that it is compared with.
    Quoted(&'a str),
    /// A parameter's text, with all that its limits allow.
    Limited(&'a str, &'a [String]),
}

struct Term<'a> {
    value: Value<'a>,
    span: Span,
}

impl Term<'_> {
    fn new(node: Node, kind: Type, span: Span) -> Self {
        Self { value: Value::Typed(node, kind), span }
    }

    fn kind(&self) -> Option<&Type> {
        match &self.value {
            Value::Typed(_, kind) => Some(kind),
            Value::Quoted(_) | Value::Limited(..) => None,
        }
    }

    fn into_node(self, wanted: &Type) -> Parsed<Node> {
        let message = match (self.value, wanted) {
            (Value::Typed(node, kind), _) if kind == *wanted => return Ok(node),
            // Truth counts as 1 or 0, so that `2 * lonely` works and a mean is a share.
            (Value::Typed(node, Type::Truth), Type::Number) => return Ok(node),
            (Value::Quoted(text) | Value::Limited(text, _), Type::OneOf(names)) => {
                match names.iter().position(|n| n == text) {
                    Some(index) => return Ok(Node::Constant(index as f64)),
                    None => unknown("value", text, names.iter().map(String::as_str)),
                }
            }
            (Value::Typed(_, Type::OneOf(_)), Type::Number) => {
                "a number is needed here, and this is a category; compare it with `==`".into()
            }
            (Value::Quoted(_) | Value::Limited(..), Type::Number) => {
                "a number is needed here, and this is text".into()
            }
            (_, Type::Number) => "a number is needed here".into(),
            (_, Type::Truth) => "a condition is needed here, such as `energy < 25`".into(),
            (_, Type::OneOf(names)) => {
                format!(
                    "a value in quotes is needed here, such as '{}'",
                    names.last().map_or("", |n| n)
                )
            }
        };
        SyntaxError::at(self.span, message)
    }
}

pub(super) struct Parser<'a> {
    tokens: Vec<(Token<'a>, Span)>,
    at: usize,
    pub(super) names: &'a Names,
    context: Context,
    place: Arc<str>,
    needs: Context,
    size: usize,
    depth: usize,
}

impl Expr {
    pub(crate) fn parse(
        text: &str,
        wanted: Option<&Type>,
        names: &Names,
        context: Context,
        place: Arc<str>,
    ) -> Parsed<Self> {
        let mut parser = Parser::new(text, names, context, place)?;
        let expr = parser.any_expr(wanted)?;
        parser.end().map(|()| expr)
    }
}

impl<'a> Parser<'a> {
    pub(super) fn new(
        text: &'a str,
        names: &'a Names,
        context: Context,
        place: Arc<str>,
    ) -> Parsed<Self> {
        let tokens = lex(text)?;
        Ok(Self { tokens, at: 0, names, context, place, needs: Context::NONE, size: 0, depth: 0 })
    }

    pub(super) fn expr(&mut self, wanted: &Type) -> Parsed<Expr> {
        self.any_expr(Some(wanted))
    }

    fn any_expr(&mut self, wanted: Option<&Type>) -> Parsed<Expr> {
        let term = self.term(0)?;
        let wanted = &wanted.or(term.kind()).cloned().unwrap_or(Type::Number);
        self.misplaced_assignment()?;
        let node = Arc::new(term.into_node(wanted)?);
        Ok(Expr { node, size: self.size, needs: self.needs, place: self.place.clone() })
    }

    pub(super) fn next(&mut self) -> (Token<'a>, Span) {
        let token = self.tokens[self.at].clone();
        self.at += usize::from(token.0 != Token::End);
        token
    }

    pub(super) fn take(&mut self, token: Token<'_>) -> bool {
        let found = self.tokens[self.at].0 == token;
        self.at += usize::from(found);
        found
    }

    pub(super) fn end(&mut self) -> Parsed<()> {
        match self.next() {
            (Token::End, _) => Ok(()),
            (_, span) => SyntaxError::at(span, "an operator or the end was expected here"),
        }
    }

    /// Notes that `what` has `needs`, or explains why it cannot be used here.
    pub(super) fn need(&mut self, needs: Context, what: &str, span: &Span) -> Parsed<()> {
        self.needs = self.needs | needs;
        match self.context.lacks(needs) {
            Some(reason) => SyntaxError::at(span.clone(), format!("`{what}` {reason}")),
            None => Ok(()),
        }
    }

    pub(super) fn memory_kind(&mut self) -> Parsed<sim_core::MemoryKindId> {
        let names = self.names;
        self.quoted("a kind of memory", |name| names.memory(name))
    }

    /// What the next token, a name in quotes, stands for.
    pub(super) fn quoted<T>(
        &mut self,
        what: &str,
        find: impl FnOnce(&str) -> Result<T, String>,
    ) -> Parsed<T> {
        let (token, span) = self.next();
        let found = match token {
            Token::Quoted(name) => find(name),
            _ => Err(format!("{what} in quotes is needed here")),
        };
        found.or_else(|message| SyntaxError::at(span, message))
    }

    pub(super) fn symbol(&mut self, symbol: &'static str) -> Parsed<usize> {
        self.misplaced_assignment()?;
        match self.next() {
            (token, span) if token == Token::Symbol(symbol) => Ok(span.end),
            (_, span) => SyntaxError::at(span, format!("`{symbol}` was expected here")),
        }
    }

    fn misplaced_assignment(&self) -> Parsed<()> {
        match &self.tokens[self.at] {
            (Token::Symbol("="), span) => SyntaxError::at(span.clone(), "write `==` to compare"),
            _ => Ok(()),
        }
    }

    fn term(&mut self, floor: u8) -> Parsed<Term<'a>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return SyntaxError::at(
                0..0,
                format!("an expression may nest at most {MAX_DEPTH} deep"),
            );
        }
        let mut left = self.operand()?;
        let mut compared = false;
        while let Some((operator, level)) = operator(self.tokens[self.at].0).filter(|o| o.1 > floor)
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

    fn operand(&mut self) -> Parsed<Term<'a>> {
        let (token, span) = self.next();
        self.grow(2)?;
        let constant = |value, kind| Term::new(Node::Constant(value), kind, span.clone());
        match token {
            Token::Number(number) => Ok(constant(number, Type::Number)),
            Token::Word(word @ ("true" | "false")) => {
                Ok(constant(f64::from(word == "true"), Type::Truth))
            }
            Token::Quoted(text) => Ok(Term { value: Value::Quoted(text), span }),
            Token::Symbol("-") => match self.term(NEGATE)? {
                Term { value: Value::Typed(Node::Constant(number), Type::Number), span: rest } => {
                    Ok(Term::new(Node::Constant(0.0 - number), Type::Number, span.start..rest.end))
                }
                term => binary(Operator::Subtract, constant(0.0, Type::Number), term),
            },
            Token::Word("not") => {
                binary(Operator::Equal, constant(0.0, Type::Truth), self.condition(NOT)?)
            }
            Token::Symbol("(") => {
                let Term { value, .. } = self.term(0)?;
                Ok(Term { value, span: span.start..self.symbol(")")? })
            }
            Token::Word(name @ ("remembers" | "can_tell")) => {
                let (needs, variable): (_, fn(_) -> _) = match name {
                    "can_tell" => (Context::STATE | Context::OTHER, Variable::Knows),
                    _ => (Context::STATE, Variable::Remembers),
                };
                self.need(needs, name, &span)?;
                self.symbol("(")?;
                let node = Node::Variable(variable(self.memory_kind()?));
                Ok(Term::new(node, Type::Truth, span.start..self.symbol(")")?))
            }
            Token::Word(word @ ("name" | "other.name")) => self.named(word, span),
            Token::Word("take") => {
                SyntaxError::at(span, "`take` is a whole effect, as in `catch += take('fish', 3)`")
            }
            Token::Word(name) if self.take(Token::Symbol("(")) => self.call(name, span),
            Token::Word(name) => self.name(name, span),
            Token::End => SyntaxError::at(span, "the expression ends too early"),
            Token::Symbol(_) => SyntaxError::at(span, "a value was expected here"),
        }
    }

    fn condition(&mut self, floor: u8) -> Parsed<Term<'a>> {
        let term = self.term(floor)?;
        let span = term.span.clone();
        Ok(Term::new(term.into_node(&Type::Truth)?, Type::Truth, span))
    }

    fn grow(&mut self, size: usize) -> Parsed<()> {
        self.size += size;
        if self.size > MAX_SIZE {
            return SyntaxError::at(
                0..0,
                format!("with its cues written out, this has over {MAX_SIZE} parts"),
            );
        }
        Ok(())
    }

    fn name(&mut self, name: &str, span: Span) -> Parsed<Term<'a>> {
        match self.names.meaning(name).or_else(|message| SyntaxError::at(span.clone(), message))? {
            Meaning::Variable(variable, kind, needs) => {
                self.need(*needs, name, &span)?;
                Ok(Term::new(Node::Variable(*variable), kind.clone(), span))
            }
            Meaning::Metric(name) => Ok(Term::new(Node::Metric(name.clone()), Type::Number, span)),
            Meaning::Param(value, allowed) => {
                self.needs = self.needs | Context::PARAMS;
                let kind = if value.truth().is_some() { Type::Truth } else { Type::Number };
                Ok(match value.number() {
                    Some(number) => Term::new(Node::Constant(number), kind, span),
                    None if allowed.is_empty() => Term { value: Value::Quoted(&value.text), span },
                    None => Term { value: Value::Limited(&value.text, allowed), span },
                })
            }
            Meaning::Cue(cue) => {
                self.need(cue.needs, name, &span)?;
                self.grow(cue.size)?;
                Ok(Term::new(Node::Shared(cue.node.clone()), Type::Truth, span))
            }
        }
    }

    /// `name == 'Ada Moss'`, from after its first word.
    fn named(&mut self, word: &str, span: Span) -> Parsed<Term<'a>> {
        let (who, needs) = if word == "name" {
            (SlotOwner::Me, Context::AGENT)
        } else {
            (SlotOwner::Other, Context::AGENT | Context::OTHER)
        };
        self.need(needs, word, &span)?;
        let is_unequal = self.take(Token::Symbol("!="));
        let term = (is_unequal || self.take(Token::Symbol("==")))
            .then(|| self.term(COMPARE))
            .transpose()?;
        let Some(Term { value: Value::Quoted(name) | Value::Limited(name, _), span: there }) = term
        else {
            return SyntaxError::at(
                span,
                format!("a name can only be compared, as in `{word} == 'Ada Moss'`"),
            );
        };
        find("person", name, self.names.people.iter().map(String::as_str))
            .or_else(|message| SyntaxError::at(there.clone(), message))?;
        let mut node = Node::Named(who, Arc::new(name.into()));
        if is_unequal {
            node = Node::Binary(Operator::Equal, Box::new([Node::Constant(0.0), node]));
        }
        Ok(Term::new(node, Type::Truth, span.start..there.end))
    }

    fn call(&mut self, name: &str, span: Span) -> Parsed<Term<'a>> {
        let Some(&(_, function, count)) = FUNCTIONS.iter().find(|entry| entry.0 == name) else {
            let known = FUNCTIONS.iter().map(|entry| entry.0).chain(["remembers", "can_tell"]);
            return SyntaxError::at(span, unknown("function", name, known));
        };
        if matches!(function, Function::Uniform | Function::Normal | Function::Chance) {
            self.need(Context::DICE, name, &span)?;
        }
        let mut arguments = vec![self.term(0)?];
        while self.take(Token::Symbol(",")) {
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
            Function::If => arguments[1..].iter().all(|term| term.kind() == Some(&Type::Truth)),
            _ => function == Function::Chance,
        };
        let nodes = arguments.into_iter().enumerate().map(|(index, term)| {
            term.into_node(if function == Function::If && index == 0 {
                &Type::Truth
            } else {
                &Type::Number
            })
        });
        let nodes: Box<[Node]> = nodes.collect::<Parsed<_>>()?;
        if function == Function::Chance && matches!(nodes[0], Node::Constant(p) if p > 1.0) {
            return SyntaxError::at(span, "a chance is from 0 to 1, so 5% is 0.05");
        }
        let node = Node::Call(function, nodes);
        Ok(Term::new(node, if is_truth { Type::Truth } else { Type::Number }, span))
    }
}

/// An operator, and how tightly it binds.
fn operator(token: Token<'_>) -> Option<(Operator, u8)> {
    Some(match token {
        Token::Word("or") => (Operator::Or, 1),
        Token::Word("and") => (Operator::And, 2),
        Token::Symbol("==") => (Operator::Equal, COMPARE),
        Token::Symbol("!=") => (Operator::Unequal, COMPARE),
        Token::Symbol("<") => (Operator::Less, COMPARE),
        Token::Symbol("<=") => (Operator::AtMost, COMPARE),
        Token::Symbol(">") => (Operator::Greater, COMPARE),
        Token::Symbol(">=") => (Operator::AtLeast, COMPARE),
        Token::Symbol("+") => (Operator::Add, 5),
        Token::Symbol("-") => (Operator::Subtract, 5),
        Token::Symbol("*") => (Operator::Multiply, 6),
        Token::Symbol("/") => (Operator::Divide, 6),
        Token::Symbol("%") => (Operator::Modulo, 6),
        _ => return None,
    })
}

fn binary<'a>(operator: Operator, left: Term<'a>, right: Term<'a>) -> Parsed<Term<'a>> {
    use Operator::*;
    let (operands, result) = match operator {
        Or | And => (Type::Truth, Type::Truth),
        Equal | Unequal => {
            let names = [&left, &right].map(Term::kind).into_iter().flatten();
            let names = names.into_iter().find(|kind| matches!(kind, Type::OneOf(_)));
            (names.cloned().unwrap_or(Type::Number), Type::Truth)
        }
        Less | AtMost | Greater | AtLeast => (Type::Number, Type::Truth),
        Add | Subtract | Multiply | Divide | Modulo => (Type::Number, Type::Number),
    };
    let span = left.span.start..right.span.end;
    for (one, other) in [(&left, &right), (&right, &left)] {
        if let (Value::Limited(_, allowed), Value::Quoted(text)) = (&one.value, &other.value)
            && allowed.iter().all(|it| it != text)
        {
            let message = unknown("value", text, allowed.iter().map(String::as_str));
            return Err(SyntaxError { span: other.span.clone(), message });
        }
    }
    // One of them is a parameter.
    if let (
        Equal | Unequal,
        Value::Quoted(a) | Value::Limited(a, _),
        Value::Quoted(b) | Value::Limited(b, _),
    ) = (operator, &left.value, &right.value)
    {
        return Ok(Term::new(
            Node::Constant(((a == b) == (operator == Equal)).into()),
            result,
            span,
        ));
    }
    let nodes = [left.into_node(&operands)?, right.into_node(&operands)?];
    Ok(Term::new(Node::Binary(operator, Box::new(nodes)), result, span))
}
