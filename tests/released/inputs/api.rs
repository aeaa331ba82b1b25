//! A program that uses all of the Rust API, with every type stated. It need only compile.

use std::cell::Cell;
use std::fmt::Debug;
use std::marker::PhantomPinned;
use std::process::ExitCode;
use std::sync::Mutex;

use serde::Serialize;
use sim_cli::{Ended, Event, Failure, Mind, Program, Question, Reward, Situation, Tick};

fn is_data<T: Clone + Debug + Serialize + Send + Sync + 'static>(_: &T) {}

fn is_value<T: Clone + Debug + Send + Sync + 'static>(_: &T) {}

/// They outlive the tick.
fn rolls(tick: &Tick<'_>) -> Result<Box<dyn Iterator<Item = f64>>, Failure> {
    Ok(Box::new(tick.rolls(0u32)?))
}

fn mechanism(tick: &Tick<'_>, name: &str) -> Result<Vec<Event>, Failure> {
    let _: u32 = tick.now();
    let _: &[u32] = tick.agents();
    let _: &[f64] = tick.input(name)?;
    let _: Vec<u32> = tick.ties(0u32)?;
    let _: Option<f64> = rolls(tick)?.next();
    let _: Box<dyn std::error::Error + Send + Sync> = Failure::from("a cause");
    let event: Event = Event::of(name, 0u32, 1f64);
    is_value(&event);
    Ok(vec![event, Event::between(name, 0u32, 1u32, 1f64)])
}

/// With only what a mind must have: it is not `Sync`, `Unpin` or `Clone`.
struct Least(Cell<()>, PhantomPinned);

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
    let _: Box<dyn Mind> = Box::new(Most);
    // Closures that hold these cannot be cloned.
    let (name, state, other) = (String::from("auction"), Mutex::new(String::new()), Mutex::new(()));
    let _: Program = Program::default().mind(move || {
        drop(other.lock());
        Least(Cell::new(()), PhantomPinned)
    });
    let rule = move |tick: &Tick<'_>| mechanism(tick, &state.lock().unwrap());
    Program::new().mechanism(&name, rule).mind(|| Most).run()
}
