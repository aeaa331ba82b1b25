//! Parses the text of an effect.

use std::sync::Arc;

use sim_core::{AccountId, Feeling, LifeAction, SlotOwner};
use sim_import::wording::{find, unknown};

use super::context::ExprContext;
use super::effect::{Assignment, Effect, EffectAction, EffectTarget};
use super::lexer::ExprToken;
use super::names::{Symbol, SymbolTable};
use super::parser::{ExprParser, ParseResult};
use super::variable::{AgentField, TieField, Variable};
use super::{ExprType, SyntaxError};
use crate::config::Span;

/// Each verb's name, whether it needs another person, and the block that it needs.
const VERBS: [(&str, bool, &str); 16] = [
    ("remember", false, ""),
    ("forget", false, ""),
    ("tell", true, ""),
    ("persuade", true, ""),
    ("untie", true, ""),
    ("earn", false, "ledger"),
    ("spend", false, "ledger"),
    ("pay", true, "ledger"),
    ("lend", true, "ledger"),
    ("repay", true, "ledger"),
    ("forgive", true, "ledger"),
    ("couple", true, "life"),
    ("marry", true, "life"),
    ("separate", true, "life"),
    ("move_out", false, "life"),
    ("quit", false, "work"),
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
                Variable::Tie(who, TieField::Affection) => {
                    return found(who, EffectTarget::Tie(Feeling::Affection));
                }
                Variable::Tie(who, TieField::Respect) => {
                    return found(who, EffectTarget::Tie(Feeling::Respect));
                }
                Variable::Own(_, AgentField::Money) => {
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
        let Some(&(_, needs_other, block)) = VERBS.iter().find(|(known, ..)| *known == verb) else {
            return SyntaxError::at(span, unknown("effect", verb, VERBS.map(|(known, ..)| known)));
        };
        let is_missing = match block {
            "ledger" => self.names.accounts.is_none(),
            "life" => self.names.missing_block("family.married").is_some(),
            "work" => self.names.missing_block("job.exists").is_some(),
            _ => false,
        };
        if is_missing {
            return SyntaxError::at(span, format!("`{verb}` needs a [{block}] block"));
        } else if needs_other || who == SlotOwner::Other {
            self.need(ExprContext::OTHER, name, &span)?;
        }
        let number = |parser: &mut Self| parser.expr(&ExprType::Number);
        let second_argument = |parser: &mut Self| parser.symbol(",").and_then(|_| number(parser));
        let action = match verb {
            "remember" => EffectAction::Remember(self.memory_kind()?),
            "forget" => EffectAction::Forget(self.memory_kind()?),
            "tell" => EffectAction::Tell(self.memory_kind()?, second_argument(self)?),
            "persuade" => {
                self.need(ExprContext::PICKED, name, &span)?;
                EffectAction::Persuade(self.memory_kind()?, second_argument(self)?)
            }
            "untie" => EffectAction::Untie,
            "earn" => EffectAction::Earn(self.account()?, second_argument(self)?),
            "spend" => EffectAction::Spend(self.account()?, second_argument(self)?),
            "pay" => EffectAction::Pay(number(self)?),
            "lend" => EffectAction::Owing(LifeAction::Lend, number(self)?),
            "repay" => EffectAction::Owing(LifeAction::Repay, number(self)?),
            "forgive" => EffectAction::Together(LifeAction::Forgive),
            "couple" => EffectAction::Together(LifeAction::Couple),
            "marry" => EffectAction::Together(LifeAction::Marry),
            "separate" => EffectAction::Together(LifeAction::Separate),
            "move_out" => EffectAction::Alone(LifeAction::MoveOut),
            _ => EffectAction::Alone(LifeAction::Quit),
        };
        self.symbol(")").map(|_| (who, action))
    }

    fn account(&mut self) -> ParseResult<AccountId> {
        let known = self.names.accounts.iter().flatten().map(String::as_str);
        self.quoted("an account", |name| find("account", name, known).map(AccountId::from))
    }
}
