//! Adds a custom mechanism: a market that clears at one price, which no expression can describe.
//!
//!     cargo run --release --example market -- run sim-cli/examples/market.toml --mind rules

use std::process::ExitCode;

use sim_cli::{Event, Failure, Program, Tick};

/// Matches the highest bidders with the cheapest sellers. All of them trade at the midpoint of the
/// last pair's prices.
fn clear(tick: &Tick<'_>) -> Result<Vec<Event>, Failure> {
    let prices = tick.input("price")?;
    let sells = tick.input("sells")?;
    let (mut sellers, mut buyers): (Vec<usize>, Vec<usize>) =
        (0..prices.len()).partition(|&index| sells[index] == 1.0);
    // The agents come in a random order, and a stable sort keeps that order among equal prices.
    sellers.sort_by(|&a, &b| prices[a].total_cmp(&prices[b]));
    buyers.sort_by(|&a, &b| prices[b].total_cmp(&prices[a]));
    let pairs = sellers.into_iter().zip(buyers);
    let pairs: Vec<_> =
        pairs.take_while(|&(seller, buyer)| prices[seller] <= prices[buyer]).collect();
    let Some(&(seller, buyer)) = pairs.last() else { return Ok(Vec::new()) };
    let price = prices[seller].midpoint(prices[buyer]).round();
    let agents = tick.agents();
    let sale = |(seller, buyer)| Event::between("sold", agents[seller], agents[buyer], price);
    Ok(pairs.into_iter().map(sale).collect())
}

fn main() -> ExitCode {
    Program::new().mechanism("market", clear).run()
}
