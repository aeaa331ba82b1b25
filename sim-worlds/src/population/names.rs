//! Generates distinct names for any number of people.

use std::collections::{HashMap, HashSet};

use rand::RngExt;
use sim_core::RngStream;

use crate::compile::Compiler;
use crate::config::{PopulationConfig, Spanned, Text};

pub(crate) struct NameGenerator {
    first: Vec<String>,
    last: Vec<String>,
}

impl NameGenerator {
    pub(crate) fn compile(compiler: &mut Compiler<'_>, config: &PopulationConfig) -> Self {
        let mut list = |list: &Option<_>, default: &str| match list {
            Some(list) => distinct(compiler, list),
            None => default.split_whitespace().map(String::from).collect(),
        };
        let name_generator = Self {
            first: list(&config.first_names, include_str!("../../../data/first_names.txt")),
            last: list(&config.last_names, include_str!("../../../data/last_names.txt")),
        };
        for name in config.first_names.iter().flat_map(Spanned::get_ref) {
            let is_one_word = !name.get_ref().contains(char::is_whitespace);
            compiler.diagnostics.require(is_one_word, name.span(), "a first name is one word");
        }
        name_generator
    }

    /// Draws one name, which may not be distinct. It has `surname` if that is given.
    pub(crate) fn name(&self, surname: Option<&str>, mut stream: RngStream) -> String {
        let [first, last] = [&self.first, &self.last]
            .map(|list| &list[stream.random_range(0..list.len() as u32) as usize]);
        format!("{first} {}", surname.unwrap_or(last))
    }

    /// Returns `count` distinct names. Each pair of a first and a last name is used once, in a
    /// shuffled order, and then again with middle initials. A person's name does not depend on how
    /// many people come after.
    pub(crate) fn names(&self, count: usize, mut stream: RngStream) -> Vec<String> {
        let pairs = self.first.len() * self.last.len();
        let mut moved = HashMap::new();
        let shuffled: Vec<usize> = (0..count.min(pairs))
            .map(|place| {
                let from = stream.random_range(place as u64..pairs as u64) as usize;
                let displaced = *moved.get(&place).unwrap_or(&place);
                moved.insert(from, displaced).unwrap_or(from)
            })
            .collect();
        let name = |person: usize| {
            let pair = shuffled[person % pairs];
            let first = &self.first[pair % self.first.len()];
            let last = &self.last[pair / self.first.len()];
            with_initials(first, person / pairs, last)
        };
        (0..count).map(name).collect()
    }
}

/// Returns the name of a person who comes after `repeat` others with the same first and last name.
pub(crate) fn with_initials(first: &str, mut repeat: usize, last: &str) -> String {
    let mut name = first.to_owned();
    while repeat > 0 {
        name.extend([' ', char::from(b'A' + ((repeat - 1) % 26) as u8), '.']);
        repeat = (repeat - 1) / 26;
    }
    if last.is_empty() { name } else { format!("{name} {last}") }
}

/// Returns the texts of a list, after checking that none is blank or repeated.
pub(crate) fn distinct(compiler: &mut Compiler<'_>, list: &Spanned<Vec<Text>>) -> Vec<String> {
    let diagnostics = &mut compiler.diagnostics;
    diagnostics.require(!list.get_ref().is_empty(), list.span(), "this list cannot be empty");
    let mut seen = HashSet::new();
    for text in list.get_ref() {
        diagnostics.require(!text.get_ref().trim().is_empty(), text.span(), "this cannot be blank");
        diagnostics.require(seen.insert(text.get_ref()), text.span(), "this is in the list twice");
    }
    list.get_ref().iter().map(|text| text.get_ref().clone()).collect()
}
