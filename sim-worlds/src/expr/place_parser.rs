//! Declares the names of places, and parses what takes a place: `distance`, `at`, `near`, `go` and
//! `move`.

use sim_core::{AttributeKind, SlotOwner};
use sim_import::wording::{find, unknown};

use super::effect::{EffectAction, MoveTarget};
use super::lexer::ExprToken;
use super::logic::constant;
use super::names::{PlaceNames, Symbol, SymbolTable, or_none};
use super::parser::{ExprParser, ParseResult};
use super::place::{PlaceField, PlaceRef};
use super::program::Crowd;
use super::variable::Variable;
use super::{ExprNode, ExprType, SyntaxError};
use crate::config::Span;
use crate::space::Anchor;

impl SymbolTable {
    /// The words that follow a place's name in every world, and the other columns of `places`.
    pub(crate) const PLACE_WORDS: [&str; 11] =
        ["exists", "id", "kind", "name", "x", "y", "capacity", "area", "tick", "place", "geometry"];

    /// Adds each field of each place that can be named, such as `home.area.name`.
    pub(crate) fn add_places(&mut self, places: PlaceNames) {
        let catalog = &places.catalog;
        let mut fields = vec![
            ("exists", PlaceField::Exists, ExprType::Truth),
            ("id", PlaceField::Id, ExprType::Place),
            ("kind", PlaceField::Kind, or_none(catalog.kind_names())),
            ("name", PlaceField::Name, ExprType::OneOf(catalog.names.clone())),
            ("x", PlaceField::Coordinate(0), ExprType::Number),
            ("y", PlaceField::Coordinate(1), ExprType::Number),
            ("capacity", PlaceField::Capacity, ExprType::Number),
        ];
        fields.extend(catalog.attributes.iter().zip(0..).map(|(attribute, index)| {
            let (field, kind) = match &attribute.kind {
                AttributeKind::Category(values) => (PlaceField::Category(index), or_none(values)),
                AttributeKind::Truth => (PlaceField::Number(index), ExprType::Truth),
                AttributeKind::Number { .. } => (PlaceField::Number(index), ExprType::Number),
            };
            (attribute.name.as_str(), field, kind)
        }));
        let stats = catalog.stats.iter().zip(0..);
        fields.extend(
            stats.map(|(stat, index)| {
                (stat.name.as_str(), PlaceField::Stat(index), ExprType::Number)
            }),
        );
        let mut starts = vec![("place".to_owned(), None)];
        for (name, anchor) in catalog.anchors.iter().zip((0..).map(Anchor)) {
            starts.push((name.clone(), Some((SlotOwner::Me, anchor))));
            starts.push((format!("other.{name}"), Some((SlotOwner::Other, anchor))));
        }
        for (start, anchor) in starts {
            for (middle, is_area) in [("", false), (".area", true)] {
                let place = PlaceRef { anchor, is_area };
                for (name, field, kind) in &fields {
                    let variable = Variable::Place(place, *field);
                    self.add(
                        &format!("{start}{middle}.{name}"),
                        variable,
                        kind.clone(),
                        place.needs(),
                    );
                }
            }
        }
        self.places = Some(places);
    }

    /// Returns the place that has this name, such as `other.home`.
    pub(super) fn place(&self, name: &str) -> Option<PlaceRef> {
        match self.lookup(&format!("{name}.id")) {
            Ok(&Symbol::Variable(Variable::Place(place, _), ..)) => Some(place),
            _ => None,
        }
    }
}

impl<'a> ExprParser<'a> {
    fn places(&self, what: &str, span: &Span) -> ParseResult<&'a PlaceNames> {
        let message = format!("`{what}` needs a [places] block");
        self.names.places.as_ref().map_or_else(|| SyntaxError::at(span.clone(), message), Ok)
    }

    /// Parses a place, such as `here` or `other.home`.
    fn place(&mut self, places: &PlaceNames) -> ParseResult<PlaceRef> {
        let (token, span) = self.next();
        let ExprToken::Word(name) = token else {
            return SyntaxError::at(span, "a place is needed here, such as `here`");
        };
        let Some(place) = self.names.place(name) else {
            let known = places.catalog.anchors.iter().map(String::as_str).chain(["place"]);
            let message = match places.catalog.kind_names().iter().any(|kind| kind == name) {
                true => format!("`{name}` is a kind of place, and not one of the agent's places"),
                false => unknown("place", name, known),
            };
            return SyntaxError::at(span, message);
        };
        self.need(place.needs(), name, &span).map(|()| place)
    }

    /// Parses the bare name of an anchor.
    fn anchor(&mut self, places: &PlaceNames) -> ParseResult<Anchor> {
        let known = places.catalog.anchors.iter().map(String::as_str);
        let (token, span) = self.next();
        let found = match token {
            ExprToken::Word(name) => find("anchor", name, known),
            _ => Err(format!(
                "an anchor is needed here, without quotes, such as `{}`",
                places.catalog.anchors.last().map_or("", String::as_str)
            )),
        };
        found.map(|index| Anchor(index as u8)).or_else(|message| SyntaxError::at(span, message))
    }

    /// Parses the arguments of `distance`.
    pub(super) fn distance(&mut self, span: &Span) -> ParseResult<ExprNode> {
        let places = self.places("distance", span)?;
        let from = self.place(places)?;
        let to = self.symbol(",").and_then(|_| self.place(places))?;
        Ok(ExprNode::Variable(Variable::Place(from, PlaceField::Distance(to))))
    }

    /// Parses `at(PLACE)` or `near(PLACE, DISTANCE)`, from after its `name`.
    pub(super) fn crowd(&mut self, name: &str, span: &Span) -> ParseResult<Crowd> {
        let places = self.places(name, span)?;
        self.symbol("(")?;
        let centre = self.place(places)?;
        let mut distance = None;
        if name == "near" {
            self.symbol(",")?;
            let (node, needs, span) =
                self.within(self.context, |parser| parser.node(Some(&ExprType::Number)))?;
            self.need(needs, name, &span)?;
            distance = constant(&node).filter(|&distance| distance >= 0.0);
            if distance.is_none() {
                return SyntaxError::at(
                    span,
                    "a distance is a number or a parameter, and is not negative",
                );
            }
        }
        let by = match self.take(ExprToken::Symbol(",")) {
            true => self.anchor(places)?,
            false => centre.anchor.map_or(Anchor::HERE, |(_, anchor)| anchor),
        };
        self.symbol(")").map(|_| Crowd { centre, distance, by })
    }

    /// Parses the arguments of `go` or `move`.
    pub(super) fn movement(
        &mut self,
        who: SlotOwner,
        verb: &str,
        span: &Span,
    ) -> ParseResult<EffectAction> {
        let places = self.places(verb, span)?;
        let anchor = if verb == "go" { Anchor::HERE } else { self.anchor(places)? };
        let target = if verb == "move" && anchor == Anchor::HERE {
            return SyntaxError::at(
                span.clone(),
                "`move` changes an anchor; to go somewhere, use `go`",
            );
        } else if verb == "move" && !self.take(ExprToken::Symbol(",")) {
            let message =
                "this anchor has no `kind`, so say where it moves to, as in `move(home, place)`";
            let kind = places.anchor_kinds[anchor.index()];
            kind.map(MoveTarget::Any).map_or_else(|| SyntaxError::at(span.clone(), message), Ok)?
        } else if let ExprToken::Quoted(_) = self.peek() {
            let known = places.catalog.names[1..].iter().map(String::as_str);
            let found =
                |name: &str| match places.catalog.anchors.iter().any(|anchor| anchor == name) {
                    true => find("", name, known)
                        .map_err(|_| format!("an anchor has no quotes: write `{name}`")),
                    false => find("kind or name of a place", name, known),
                };
            MoveTarget::Any(1 + self.quoted("a kind of place", found)? as u32)
        } else {
            MoveTarget::Place(self.place(places)?)
        };
        let is_own = matches!(target, MoveTarget::Place(place) if place.anchor.is_some_and(|(owner, own)| owner == who && own != Anchor::HERE) && !place.is_area);
        let is_contested = anchor != Anchor::HERE || places.has_capacities && !is_own;
        Ok(EffectAction::Move { anchor, target, is_contested })
    }
}
