//! What a game notes of each player, as `GAME.NAME`. They are hidden stats, and last until the game
//! is next played.

use crate::compile::{Compiler, MAX_ENTRIES, distinct_names};
use crate::config::{GameConfig, Named, Text};
use crate::expr::{ExprType, or_none};

/// Every game has these, after its role.
pub(super) const OWN: [&str; 4] = ["payoff", "seat", "round", "table"];

pub(crate) fn declare(c: &mut Compiler<'_>, games: &Named<GameConfig>) {
    for (game, file) in c.entries(games) {
        c.claim_head(game);
        let mut notes = vec![("role", game, or_none(&distinct_names(file.roles.get_ref())), false)];
        notes.extend(OWN.map(|name| (name, game, ExprType::Number, false)));
        for (name, cards) in c.entries(&file.decks) {
            notes.push((name.get_ref(), name, or_none(&distinct_names(cards)), false));
        }
        for (name, start) in c.entries(&file.notes) {
            let kind =
                if start.get_ref().truth().is_some() { ExprType::Truth } else { ExprType::Number };
            notes.push((name.get_ref(), name, kind, true));
        }
        for (name, _) in c.entries(&file.totals) {
            notes.push((name.get_ref(), name, ExprType::Number, false));
        }
        for (name, step) in c.entries(&file.steps) {
            let kind = step
                .among
                .as_ref()
                .map_or(or_none(&step.keys().option_names()), |_| ExprType::Number);
            notes.push((name.get_ref(), name, kind, false));
            if let Some(elected) = &step.elects {
                c.check_name(elected);
                notes.push((elected.get_ref(), elected, ExprType::Truth, false));
            }
        }
        for (name, place, kind, is_open) in notes {
            c.note(format!("{game}.{name}"), place, kind, is_open);
        }
    }
    super::deduction::declare(c);
}

/// Each name as its note holds it: 0 is `'none'`, and names count from 1.
pub(super) fn codes(compiler: &mut Compiler<'_>, names: &[Text]) -> Vec<f64> {
    let known = distinct_names(names);
    let code = |name: &Text| {
        compiler.check_name(name);
        known.iter().position(|it| it == name.get_ref()).map_or(0.0, |at| at as f64 + 1.0)
    };
    names.iter().take(MAX_ENTRIES).map(code).collect()
}
