//! Generates distinct names for any number of people. A first name agrees with any sex or gender.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use rand::RngExt;
use sim_core::{AttributeKind, RngStream};
use sim_import::column_name;
use sim_import::wording::{listed, quoted};

use crate::compile::Compiler;
use crate::config::{PopulationConfig, Spanned, Text};

/// Each line has a first name, and then "female" or "male" unless it suits either.
const FIRST_NAMES: &str = include_str!("../../../data/first_names.txt");
/// The values of a column that mean each of those two, in lower case.
const SEX_WORDS: [(&str, [&str; 5]); 2] = [
    ("female", ["female", "f", "woman", "women", "girl"]),
    ("male", ["male", "m", "man", "men", "boy"]),
];

pub(crate) struct NameGenerator {
    /// The first names that anyone may have, and then those that are only for some.
    first: Vec<String>,
    last: Vec<String>,
    /// The indices of the first names of each pool. The first pool is for anyone.
    pools: Vec<Vec<usize>>,
    /// The attribute that holds a sex or a gender, and the pool for each value that has its own.
    pooled_by: Option<(usize, Vec<(f64, usize)>)>,
}

impl NameGenerator {
    /// Compiles the lists of names. Call it once the attributes are in the catalog.
    pub(crate) fn compile(
        compiler: &mut Compiler<'_>,
        config: &PopulationConfig,
        makes_names: bool,
    ) -> Self {
        let built_in = FIRST_NAMES.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
        let mut first: IndexSet<String> = match &config.first_names {
            Some(list) => first_names(compiler, list).into_iter().collect(),
            None => built_in.clone().map(|(name, _)| name.into()).collect(),
        };
        let last = match &config.last_names {
            Some(list) => distinct(compiler, list),
            None => include_str!("../../../data/last_names.txt")
                .split_whitespace()
                .map(String::from)
                .collect(),
        };
        let anyone = 0..first.len();
        let mut pools = vec![Vec::from_iter(anyone.clone())];
        let attributes = &compiler.catalog.attributes;
        let column = |name: &str| {
            attributes.iter().position(|attribute| column_name(&attribute.name) == name)
        };
        let attribute = column("gender").or(column("sex")).filter(|_| !compiler.is_first_format());
        let attribute = attribute.map(|index| (index, attributes[index].clone()));
        let labels = match attribute.as_ref().map(|(_, attribute)| &attribute.kind) {
            Some(AttributeKind::Category(labels)) => &labels[..],
            _ => &[],
        };
        let mut by_value = Vec::new();
        for (key, list) in compiler.limited_entries(&config.first_names_for) {
            let label = labels.iter().position(|label| label.eq_ignore_ascii_case(key.get_ref()));
            let code =
                key.get_ref().parse().ok().filter(|_| attribute.is_some() && labels.is_empty());
            let value = label.map(|index| index as f64).or(code);
            compiler.diagnostics.require(
                value.is_some() || compiler.diagnostics.lacks_file(),
                key.span(),
                "this is no value of an attribute called `gender` or `sex`",
            );
            by_value.extend(value.map(|value| (value, pools.len())));
            pools.push(
                first_names(compiler, list)
                    .into_iter()
                    .map(|name| first.insert_full(name).0)
                    .collect(),
            );
        }
        for (sex, words) in SEX_WORDS {
            let suits = |&index: &usize| {
                built_in
                    .clone()
                    .all(|(name, own)| name != first[index] || own.is_empty() || own == sex)
            };
            let pool: Vec<_> = anyone.clone().filter(suits).collect();
            let values =
                (0..labels.len()).filter(|&value| words.contains(&&*labels[value].to_lowercase()));
            by_value.extend(
                values.filter(|_| !pool.is_empty()).map(|value| (value as f64, pools.len())),
            );
            pools.push(pool);
        }
        if let Some((_, attribute)) =
            attribute.as_ref().filter(|_| makes_names && by_value.is_empty())
        {
            let values = if labels.is_empty() {
                "numbers".into()
            } else {
                listed(labels.iter().map(|label| quoted(label)), 4)
            };
            compiler.diagnostics.remarks.warnings.push(format!(
                "first names cannot follow `{}`, whose values are {values}; call them female and male, or list each one's names in `population.first_names_for`",
                attribute.name
            ));
        }
        let pooled_by = attribute.map(|(index, _)| (index, by_value));
        Self { first: first.into_iter().collect(), last, pools, pooled_by }
    }

    /// Returns the pool of first names for a person with these attributes.
    pub(crate) fn pool(&self, attributes: &[f64]) -> usize {
        let Some((index, by_value)) = &self.pooled_by else { return 0 };
        by_value
            .iter()
            .find(|&&(value, _)| value == attributes[*index])
            .map_or(0, |&(_, pool)| pool)
    }

    /// Draws one name, which gets initials if it `is_taken`. It has `surname` if that is given.
    pub(crate) fn name(
        &self,
        pool: usize,
        surname: Option<&str>,
        mut stream: RngStream,
        is_taken: impl Fn(&str) -> bool,
    ) -> String {
        let mut draw = |count: usize| stream.random_range(0..count as u32) as usize;
        let first = &self.first[self.pools[pool][draw(self.pools[pool].len())]];
        let last = surname.unwrap_or(&self.last[draw(self.last.len())]);
        (0..)
            .map(|repeat| with_initials(first, repeat, last))
            .find(|name| !is_taken(name))
            .unwrap_or_default()
    }

    /// Returns a function that gives the next name from a pool. Each pair of a first and a last name
    /// is used once, in a shuffled order, and then again with middle initials. So no name comes twice,
    /// and a person's name does not depend on how many people come after.
    pub(crate) fn names(&self, mut stream: RngStream) -> impl FnMut(usize) -> String {
        let pairs = self.first.len() * self.last.len();
        let mut shuffled = Vec::new();
        let mut moved = HashMap::new();
        let mut is_used = Vec::new();
        let mut next = vec![0; self.pools.len()];
        let pools: Vec<HashSet<usize>> =
            self.pools.iter().map(|pool| pool.iter().copied().collect()).collect();
        move |pool| loop {
            let number = next[pool];
            next[pool] += 1;
            if number == shuffled.len() && number < pairs {
                let from = stream.random_range(number as u64..pairs as u64) as usize;
                let displaced = *moved.get(&number).unwrap_or(&number);
                shuffled.push(moved.insert(from, displaced).unwrap_or(from));
            }
            is_used.resize(is_used.len().max(number + 1), false);
            let pair = shuffled[number % pairs];
            let first = pair % self.first.len();
            if pools[pool].contains(&first) && !std::mem::replace(&mut is_used[number], true) {
                return with_initials(
                    &self.first[first],
                    number / pairs,
                    &self.last[pair / self.first.len()],
                );
            }
        }
    }
}

fn first_names(compiler: &mut Compiler<'_>, list: &Spanned<Vec<Text>>) -> Vec<String> {
    for name in list.get_ref() {
        let is_one_word = !name.get_ref().contains(char::is_whitespace);
        compiler.diagnostics.require(is_one_word, name.span(), "a first name is one word");
    }
    distinct(compiler, list)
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
