//! Adds a custom mind, which learns by trial and error which option pays in each situation.
//!
//!     cargo run --release --example bandit -- run kuhn --mind rules --set 'mind.external=[0,1]'

use std::collections::BTreeMap;
use std::process::ExitCode;

use sim_cli::{Ended, Failure, Mind, Program, Question};

/// A move is a question, the cues that held, and an option.
type Move = (String, Vec<String>, String);

/// Every move is tried this often before any is preferred.
const TRIALS: f64 = 40.0;

#[derive(Default)]
struct Bandit {
    /// Each move has the number of times that it was made, and the total reward that it earned.
    record: BTreeMap<Move, (f64, f64)>,
    /// The moves of this tick, each with the agent that made it.
    made: Vec<(u32, Move)>,
}

impl Bandit {
    fn answer(&mut self, asked: &Question) -> Option<Vec<f32>> {
        // A choice among people is left to the rules.
        let [situation] = &asked.situations[..] else { return None };
        let move_for =
            |option: &String| (asked.question.clone(), situation.cues.clone(), option.clone());
        let score = |option: &&String| match self.record.get(&move_for(option)) {
            Some(&(count, total)) if count >= TRIALS => total / count,
            tried => 1e9 - tried.map_or(0.0, |&(count, _)| count),
        };
        let best = asked.options.iter().max_by(|a, b| score(a).total_cmp(&score(b)))?;
        self.made.push((asked.agent, move_for(best)));
        Some(asked.options.iter().map(|option| f32::from(option == best)).collect())
    }
}

impl Mind for Bandit {
    fn choose(&mut self, questions: &[Question]) -> Result<Vec<Option<Vec<f32>>>, Failure> {
        Ok(questions.iter().map(|asked| self.answer(asked)).collect())
    }

    fn ended(&mut self, ended: &Ended) -> Result<(), Failure> {
        for (agent, made) in self.made.drain(..) {
            let rewards = ended.rewards.iter().filter(|reward| reward.agent == agent);
            let (count, total) = self.record.entry(made).or_default();
            *count += 1.0;
            *total += rewards.filter_map(|reward| reward.value).sum::<f64>();
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    Program::new().mind(Bandit::default).run()
}
