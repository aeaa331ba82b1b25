//! From an effect's text to its action.

use std::sync::Arc;

use sim_core::{AccountId, Feeling, LifeAction, SlotOwner};

use super::effect::{Action, Assignment, Effect, Target};
use super::lexer::Token;
use super::names::{Context, Meaning, Names};
use super::parser::Parser;
use super::variable::{Own, TieField, Variable};
use super::{SyntaxError, Type};
use crate::diagnostics::collector::{Span, find, unknown};

type Parsed<T> = Result<T, SyntaxError>;

/// Each with whether it needs another person, and the block that it needs.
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
        names: &Names,
        context: Context,
        place: Arc<str>,
    ) -> Parsed<Self> {
        let mut parser = Parser::new(text, names, context, place)?;
        let (who, action) = match parser.next() {
            (Token::Word(name), span) if parser.take(Token::Symbol("(")) => parser.verb(name, span),
            (Token::Word(name), span) => parser.assignment(name, span),
            (_, span) => SyntaxError::at(span, "an effect starts with what it changes"),
        }?;
        let condition =
            parser.take(Token::Word("if")).then(|| parser.expr(&Type::Truth)).transpose()?;
        parser.end().map(|()| Self { who, action, condition })
    }
}

impl Parser<'_> {
    fn assignment(&mut self, name: &str, span: Span) -> Parsed<(SlotOwner, Action)> {
        let (who, target, kind) = self.target(name, span)?;
        let (token, span) = self.next();
        let assignment = match token {
            Token::Symbol("+=") => Assignment::Add,
            Token::Symbol("-=") => Assignment::Subtract,
            Token::Symbol("=") => Assignment::Set,
            _ => return SyntaxError::at(span, "`+=`, `-=` or `=` was expected here"),
        };
        if kind != Type::Number && assignment != Assignment::Set {
            return SyntaxError::at(span, "this is not a number, so it can only be set, with `=`");
        }
        if self.take(Token::Word("take")) {
            let (Target::Stat(stat), Assignment::Add) = (target, assignment) else {
                return SyntaxError::at(
                    span,
                    "what is taken is added to a stat, as in `catch += take('fish', 3)`",
                );
            };
            let known = self.names.stocks.iter().map(String::as_str);
            self.symbol("(")?;
            let stock = self.quoted("a stock", |name| find("stock", name, known))?;
            let amount = self.symbol(",").and_then(|_| self.expr(&Type::Number))?;
            return self.symbol(")").map(|_| (who, Action::Take(stat, stock.into(), amount)));
        }
        Ok((who, Action::Assign(target, assignment, self.expr(&kind)?)))
    }

    fn target(&mut self, name: &str, span: Span) -> Parsed<(SlotOwner, Target, Type)> {
        let meaning =
            self.names.meaning(name).or_else(|message| SyntaxError::at(span.clone(), message))?;
        let mut hint = "only stats, stocks, attributes, affection and respect can";
        if let Meaning::Variable(variable, kind, needs) = meaning {
            self.need(*needs, name, &span)?;
            let found = |who, target| Ok((who, target, kind.clone()));
            match *variable {
                Variable::Stat(who, stat) => return found(who, Target::Stat(stat)),
                Variable::Stock(stock) => return found(SlotOwner::Me, Target::Stock(stock)),
                Variable::Attribute(who, id) => return found(who, Target::Attribute(id)),
                Variable::Tie(who, TieField::Affection) => {
                    return found(who, Target::Tie(Feeling::Affection));
                }
                Variable::Tie(who, TieField::Respect) => {
                    return found(who, Target::Tie(Feeling::Respect));
                }
                Variable::Own(_, Own::Money) => {
                    hint = "it only moves, with `earn`, `spend` or `pay`"
                }
                _ => {}
            }
        }
        SyntaxError::at(span, format!("`{name}` cannot be changed; {hint}"))
    }

    /// From after its opening bracket.
    fn verb(&mut self, name: &str, span: Span) -> Parsed<(SlotOwner, Action)> {
        let (who, verb) = name
            .strip_prefix("other.")
            .map_or((SlotOwner::Me, name), |its| (SlotOwner::Other, its));
        let Some(&(_, needs_other, block)) = VERBS.iter().find(|known| known.0 == verb) else {
            return SyntaxError::at(span, unknown("effect", verb, VERBS.map(|known| known.0)));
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
            self.need(Context::OTHER, name, &span)?;
        }
        let number = |parser: &mut Self| parser.expr(&Type::Number);
        let second = |parser: &mut Self| parser.symbol(",").and_then(|_| number(parser));
        let action = match verb {
            "remember" => Action::Remember(self.memory_kind()?),
            "forget" => Action::Forget(self.memory_kind()?),
            "tell" => Action::Tell(self.memory_kind()?, second(self)?),
            "persuade" => {
                self.need(Context::PICKED, name, &span)?;
                Action::Persuade(self.memory_kind()?, second(self)?)
            }
            "untie" => Action::Untie,
            "earn" => Action::Earn(self.account()?, second(self)?),
            "spend" => Action::Spend(self.account()?, second(self)?),
            "pay" => Action::Pay(number(self)?),
            "lend" => Action::Owing(LifeAction::Lend, number(self)?),
            "repay" => Action::Owing(LifeAction::Repay, number(self)?),
            "forgive" => Action::Together(LifeAction::Forgive),
            "couple" => Action::Together(LifeAction::Couple),
            "marry" => Action::Together(LifeAction::Marry),
            "separate" => Action::Together(LifeAction::Separate),
            "move_out" => Action::Alone(LifeAction::MoveOut),
            _ => Action::Alone(LifeAction::Quit),
        };
        self.symbol(")").map(|_| (who, action))
    }

    fn account(&mut self) -> Parsed<AccountId> {
        let known = self.names.accounts.iter().flatten().map(String::as_str);
        self.quoted("an account", |name| find("account", name, known).map(AccountId::from))
    }
}
