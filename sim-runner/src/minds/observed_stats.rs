//! Lists the numbers about its own agent that an external program is shown with each question.

use serde::Serialize;
use sim_core::{AgentId, AttributeKind, Catalog, SocietyView, StatId};
use sim_worlds::Wallet;

/// A stat, an amount of money, or an attribute that is a number or a truth value.
#[derive(Serialize)]
pub(crate) struct ObservedStat {
    name: String,
    /// A typical value and a typical distance from it, if the world gives them.
    scale: Option<[f64; 2]>,
    #[serde(skip)]
    source: StatSource,
}

enum StatSource {
    Stat(StatId),
    Money,
    Debt,
    Attribute(usize),
}

impl ObservedStat {
    pub(crate) fn all(catalog: &Catalog) -> Vec<Self> {
        let stats = catalog.stats.iter().enumerate().filter(|(_, stat)| !stat.hidden);
        let stats = stats.map(|(index, stat)| Self {
            name: stat.name.clone(),
            scale: stat
                .is_bounded()
                .then(|| [stat.min.midpoint(stat.max), (stat.max - stat.min) / 4.0]),
            source: StatSource::Stat(index.into()),
        });
        let amounts = [("money", StatSource::Money), ("debt", StatSource::Debt)].into_iter();
        let amounts = amounts.filter(|_| catalog.accounts.is_some()).map(|(name, source)| Self {
            name: name.into(),
            scale: None,
            source,
        });
        let attributes = catalog.attributes.iter().enumerate().filter_map(|(index, attribute)| {
            let scale = match attribute.kind {
                AttributeKind::Number { centre, spread, .. } => [centre, spread],
                AttributeKind::Truth => [0.0, 1.0],
                AttributeKind::Category(_) => return None,
            };
            let name = attribute.name.clone();
            Some(Self { name, scale: Some(scale), source: StatSource::Attribute(index) })
        });
        stats.chain(amounts).chain(attributes).collect()
    }

    /// Returns an agent's value, or `None` for a gap.
    pub(crate) fn value(&self, society: &SocietyView<'_>, agent: AgentId) -> Option<f64> {
        let wallet = || society.agents::<Wallet>().get(agent);
        match self.source {
            StatSource::Stat(stat) => Some(society.stat(agent, stat)),
            StatSource::Money => Some(wallet().money.0 as f64),
            StatSource::Debt => Some(wallet().debt().0 as f64),
            StatSource::Attribute(index) => society.persona(agent).attribute(index),
        }
    }
}
