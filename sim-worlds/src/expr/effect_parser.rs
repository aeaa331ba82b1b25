//! Parses the text of an effect.

use std::sync::Arc;

use sim_core::{AccountId, Feeling, SlotOwner};
use sim_import::wording::{find, unknown};

use super::context::ExprContext;
use super::effect::{Assignment, Effect, EffectAction, EffectTarget};
use super::field::VerbArguments;
use super::lexer::ExprToken;
use super::names::{Symbol, SymbolTable};
use super::parser::{ExprParser, ParseResult};
use super::place::PlaceField;
use super::variable::{TieField, Variable};
use super::{ExprType, SyntaxError};
use crate::config::Span;

/// The verbs that every world has, each with whether it needs another person.
const VERBS: [(&str, bool); 7] = [
    ("remember", false),
    ("forget", false),
    ("tell", true),
    ("persuade", true),
    ("untie", true),
    ("go", false),
    ("move", false),
];

impl Effect {
    pub(crate) fn parse(
        text: &str,
        names: &SymbolTable,
        context: ExprContext,
        place: Arc<str>,
    ) -> ParseResult<Self> {
        let mut parser = ExprParser::new(text, names, context, place)?;
        let (who, action) = match parser.next() {
            (ExprToken::Word(name), span) if parser.take(ExprToken::Symbol("(")) => {
                parser.verb(name, span)
            }
            (ExprToken::Word(name), span) => parser.assignment(name, span),
            (_, span) => SyntaxError::at(span, "an effect starts with what it changes"),
        }?;
        let condition = parser
            .take(ExprToken::Word("if"))
            .then(|| parser.expr(&ExprType::Truth))
            .transpose()?;
        parser.end().map(|()| Self { who, action, condition })
    }
}

impl ExprParser<'_> {
    fn assignment(&mut self, name: &str, span: Span) -> ParseResult<(SlotOwner, EffectAction)> {
        let (who, target, kind) = self.target(name, span)?;
        let (token, span) = self.next();
        let assignment = match token {
            ExprToken::Symbol("+=") => Assignment::Add,
            ExprToken::Symbol("-=") => Assignment::Subtract,
            ExprToken::Symbol("=") => Assignment::Set,
            _ => return SyntaxError::at(span, "`+=`, `-=` or `=` was expected here"),
        };
        if kind != ExprType::Number && assignment != Assignment::Set {
            return SyntaxError::at(span, "this is not a number, so it can only be set, with `=`");
        }
        if self.take(ExprToken::Word("take")) {
            let (EffectTarget::Stat(stat), Assignment::Add) = (target, assignment) else {
                return SyntaxError::at(
                    span,
                    "what is taken is added to a stat, as in `catch += take('fish', 3)`",
                );
            };
            let known = self.names.stocks.iter().map(String::as_str);
            self.symbol("(")?;
            let stock = self.quoted("a stock", |name| find("stock", name, known))?;
            let amount = self.symbol(",").and_then(|_| self.expr(&ExprType::Number))?;
            return self.symbol(")").map(|_| (who, EffectAction::Take(stat, stock.into(), amount)));
        }
        Ok((who, EffectAction::Assign(target, assignment, self.expr(&kind)?)))
    }

    /// Resolves the name on the left of an assignment.
    fn target(
        &mut self,
        name: &str,
        span: Span,
    ) -> ParseResult<(SlotOwner, EffectTarget, ExprType)> {
        let symbol =
            self.names.lookup(name).or_else(|message| SyntaxError::at(span.clone(), message))?;
        let mut hint = "only stats, stocks, attributes, affection and respect can";
        if let Symbol::Variable(variable, kind, needs) = symbol {
            self.need(*needs, name, &span)?;
            let found = |who, target| Ok((who, target, kind.clone()));
            match *variable {
                Variable::Stat(who, stat) => return found(who, EffectTarget::Stat(stat)),
                Variable::Stock(stock) => return found(SlotOwner::Me, EffectTarget::Stock(stock)),
                Variable::Attribute(who, id) => return found(who, EffectTarget::Attribute(id)),
                Variable::Place(place, PlaceField::Stat(stat)) => {
                    return found(SlotOwner::Me, EffectTarget::PlaceStat(place, stat));
                }
                Variable::Place(..) => {
                    hint =
                        "of a place, only stats can, and people change places with `go` and `move`"
                }
                Variable::Tie(who, TieField::Affection) => {
                    return found(who, EffectTarget::Tie(Feeling::Affection));
                }
                Variable::Tie(who, TieField::Respect) => {
                    return found(who, EffectTarget::Tie(Feeling::Respect));
                }
                Variable::Field(..) if name.ends_with("money") => {
                    hint = "it only moves, with `earn`, `spend` or `pay`"
                }
                _ => {}
            }
        }
        SyntaxError::at(span, format!("`{name}` cannot be changed; {hint}"))
    }

    /// Parses a call such as `pay(5)`, starting after its opening bracket.
    fn verb(&mut self, name: &str, span: Span) -> ParseResult<(SlotOwner, EffectAction)> {
        let (who, verb) = name
            .strip_prefix("other.")
            .map_or((SlotOwner::Me, name), |verb| (SlotOwner::Other, verb));
        let plugins = self.names.verbs.iter();
        let known =
            VERBS.into_iter().chain(plugins.clone().map(|(verb, _)| (verb.name, verb.needs_other)));
        let Some((_, needs_other)) = known.clone().find(|&(known, _)| known == verb) else {
            return SyntaxError::at(span, unknown("effect", verb, known.map(|(known, _)| known)));
        };
        let of_plugin = plugins.clone().find(|(known, _)| known.name == verb);
        if let Some((_, Some(block))) = of_plugin {
            return SyntaxError::at(span, format!("`{verb}` needs a [{block}] block"));
        } else if needs_other || who == SlotOwner::Other {
            self.need(ExprContext::OTHER, name, &span)?;
        }
        let number = |parser: &mut Self| parser.expr(&ExprType::Number);
        let second_argument = |parser: &mut Self| parser.symbol(",").and_then(|_| number(parser));
        let action = match (verb, of_plugin) {
            (_, Some(&(verb, _))) => match verb.arguments {
                VerbArguments::None => EffectAction::Verb(verb, AccountId(0), None),
                VerbArguments::Sum => EffectAction::Verb(verb, AccountId(0), Some(number(self)?)),
                _ => EffectAction::Verb(verb, self.account()?, Some(second_argument(self)?)),
            },
            ("go" | "move", _) => self.movement(who, verb, &span)?,
            ("remember", _) => EffectAction::Remember(self.memory_kind()?),
            ("forget", _) => EffectAction::Forget(self.memory_kind()?),
            ("tell", _) => EffectAction::Tell(self.memory_kind()?, second_argument(self)?),
            ("persuade", _) => {
                self.need(ExprContext::PICKED, name, &span)?;
                EffectAction::Persuade(self.memory_kind()?, second_argument(self)?)
            }
            _ => EffectAction::Untie,
        };
        self.symbol(")").map(|_| (who, action))
    }

    fn account(&mut self) -> ParseResult<AccountId> {
        let known = self.names.accounts.iter().map(String::as_str);
        self.quoted("an account", |name| find("account", name, known).map(AccountId::from))
    }
}
