//! Declares what a game records about each player, as `GAME.NAME`. These notes are hidden stats,
//! and last until the game is next played.

use crate::compile::{Compiler, MAX_ENTRIES, distinct_names};
use crate::config::{GameConfig, Named, Text};
use crate::expr::{ExprType, or_none};

/// Every game has these notes, after `role`.
pub(super) const OWN: [&str; 4] = ["payoff", "seat", "round", "table"];

pub(crate) fn declare(compiler: &mut Compiler<'_>, games: &Named<GameConfig>) {
    for (game, config) in compiler.entries(games) {
        compiler.require_free_prefix(game);
        let mut notes =
            vec![("role", game, or_none(&distinct_names(config.roles.get_ref())), false)];
        notes.extend(OWN.map(|name| (name, game, ExprType::Number, false)));
        for (name, cards) in compiler.entries(&config.decks) {
            notes.push((name.get_ref(), name, or_none(&distinct_names(cards)), false));
        }
        for (name, start) in compiler.entries(&config.notes) {
            let kind =
                if start.get_ref().truth().is_some() { ExprType::Truth } else { ExprType::Number };
            notes.push((name.get_ref(), name, kind, true));
        }
        for (name, _) in compiler.entries(&config.totals) {
            notes.push((name.get_ref(), name, ExprType::Number, false));
        }
        for (name, step) in compiler.entries(&config.steps) {
            let kind = step
                .among
                .as_ref()
                .map_or(or_none(&step.keys().option_names()), |_| ExprType::Number);
            notes.push((name.get_ref(), name, kind, false));
            if let Some(elected) = &step.elects {
                compiler.check_name(elected);
                notes.push((elected.get_ref(), elected, ExprType::Truth, false));
            }
        }
        for (name, place, kind, is_writable) in notes {
            compiler.add_note(format!("{game}.{name}"), place, kind, is_writable);
        }
    }
    super::deduction::declare(compiler);
}

/// Returns the value that a note has for each name. `'none'` is 0, and the distinct names count
/// from 1.
pub(super) fn codes(compiler: &mut Compiler<'_>, names: &[Text]) -> Vec<f64> {
    let known = distinct_names(names);
    let code = |name: &Text| {
        compiler.check_name(name);
        known
            .iter()
            .position(|known| known == name.get_ref())
            .map_or(0.0, |index| index as f64 + 1.0)
    };
    names.iter().take(MAX_ENTRIES).map(code).collect()
}
