//! A program that uses all of the Rust API, with every type stated. It need only compile.

use std::fmt::Debug;
use std::process::ExitCode;

use serde::Serialize;
use sim_cli::{Ended, Event, Failure, Mind, Program, Question, Reward, Situation, Tick};

fn is_data<T: Clone + Debug + Serialize + Send + Sync + 'static>(_: &T) {}

fn is_value<T: Clone + Debug + Send + Sync + 'static>(_: &T) {}

fn mechanism(tick: &Tick<'_>) -> Result<Vec<Event>, Failure> {
    let _: u32 = tick.now();
    let _: &[u32] = tick.agents();
    let _: &[f64] = tick.input("bid")?;
    let _: Vec<u32> = tick.ties(0u32)?;
    let _: Option<f64> = tick.rolls(0u32)?.next();
    let _: Box<dyn std::error::Error + Send + Sync> = Failure::from("a cause");
    let event: Event = Event::of("won", 0u32, 1f64);
    is_value(&event);
    Ok(vec![event, Event::between("sold", 0u32, 1u32, 1f64)])
}

/// With only what a mind must have.
struct Least;

impl Mind for Least {
    fn choose(&mut self, _: &[Question]) -> Result<Vec<Option<Vec<f32>>>, Failure> {
        Ok(Vec::new())
    }
}

struct Most;

impl Mind for Most {
    fn choose(&mut self, questions: &[Question]) -> Result<Vec<Option<Vec<f32>>>, Failure> {
        let it = &questions[0];
        is_data(it);
        let _: (u64, u32, u32, &String) = (it.decision, it.tick, it.agent, &it.question);
        let _: (Option<u64>, &Option<String>) = (it.episode, &it.role);
        let _: (&Vec<String>, &Vec<usize>) = (&it.options, &it.legal);
        let situations: &Vec<Situation> = &it.situations;
        let it = &situations[0];
        is_data(it);
        let _: Option<u32> = it.other;
        let _: [&Vec<String>; 3] = [&it.cues, &it.memories, &it.texts];
        let _: [&String; 3] = [&it.system, &it.user, &it.begun];
        Ok(Vec::new())
    }

    fn ended(&mut self, ended: &Ended) -> Result<(), Failure> {
        is_data(ended);
        let _: (u32, &Vec<u32>) = (ended.tick, &ended.gone);
        let rewards: &Vec<Reward> = &ended.rewards;
        let it = &rewards[0];
        is_data(it);
        let _: (u32, &String, Option<f64>, Option<f64>) = (it.agent, &it.name, it.value, it.raw);
        Ok(())
    }
}

fn main() -> ExitCode {
    let _: Program = Program::default().mind(|| Least);
    Program::new().mechanism("auction", mechanism).mind(|| Most).run()
}
