//! Measures recall. It asks the town's agents about their own past, and counts how often the memory
//! that answers the question is among the three recalled. The questions' wordings are
//! model-written.

use std::collections::BTreeMap;

use serde_json::json;
use sim_agents::RulesMind;
use sim_core::{AgentId, Memory, MemoryKindId, RecallQuery};
use sim_worlds::{World, WorldText};

const TICKS: u32 = 730;
/// Questions ask about what happened in this many ticks before the end.
const LOOK_BACK: u32 = 365;
const RECALL_COUNT: usize = 3;
const EMBEDDING: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Each entry has a kind of memory, a question in that memory's own words, and a paraphrase.
const QUESTIONS: [[&str; 3]; 12] = [
    ["ill", "When were you ill?", "Have you been unwell?"],
    ["big_bill", "When did you get a big bill?", "Did you face any large expense?"],
    ["new_job", "When did you get a new job?", "Has anyone hired you?"],
    ["lost_job", "When did you lose your job?", "Have you been fired?"],
    ["promotion", "When were you promoted?", "Have you moved up in your career?"],
    ["helped", "Who lent you money?", "Did anyone give you a loan?"],
    ["gift", "Who gave you a present?", "Have you received any gifts?"],
    ["shouted_at", "Who shouted at you?", "Has anyone yelled in anger?"],
    ["cheated", "Who never paid you back?", "Does anyone still owe a debt?"],
    ["wedding", "Whom did you marry?", "Who is your spouse?"],
    ["baby", "When was your child born?", "Have you had a baby?"],
    ["loss", "Who died?", "Have you been to a funeral?"],
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let world = World::load(&WorldText::read("town")?)?;
    let mut engine = world.start(1)?;
    let catalog = &world.catalog;
    // The latest memory of each kind answers a question, as does a lasting memory that cites it.
    let mut answers = BTreeMap::<(AgentId, MemoryKindId), Vec<u32>>::new();
    for _ in 0..TICKS {
        let log = engine.step(&mut RulesMind)?;
        for formed in log.memories.iter().filter(|_| log.tick > TICKS - LOOK_BACK) {
            let agent = formed.agent;
            let memory = &formed.memory;
            for (_, numbers) in
                answers.range_mut((agent, MemoryKindId(0))..=(agent, MemoryKindId(u16::MAX)))
            {
                if numbers.iter().any(|number| memory.cites().contains(number)) {
                    numbers.push(memory.number);
                }
            }
            answers.insert((agent, memory.kind), vec![memory.number]);
        }
    }
    let society = engine.society();
    let relevance = &world.relevance;
    let mut figures = BTreeMap::new();
    for (wording, column) in [("own words", 1), ("other words", 2)] {
        let texts = QUESTIONS.map(|question| question[column].to_owned());
        let lexical = relevance.lexical(&texts);
        let embedded = sim_llm::similarities(EMBEDDING, [&texts, &relevance.memories])?;
        let mut counts = BTreeMap::<&str, f64>::new();
        for (&(agent, kind), numbers) in
            answers.iter().filter(|((agent, _), _)| !society.is_gone(*agent))
        {
            let name = &catalog.memories[kind.index()].name;
            let Some(index) = QUESTIONS.iter().position(|question| question[0] == name) else {
                continue;
            };
            let recall = |similarities: &[f32]| {
                let factors = relevance.factors(similarities);
                let query =
                    RecallQuery { now: TICKS, about: None, linked: 0.0, topics: &[&factors] };
                society.recall(agent, &query, RECALL_COUNT)
            };
            let memories = society.memories(agent);
            let methods = [
                ("still held", memories.iter().cloned().collect()),
                (
                    "recency alone",
                    memories.strongest(RECALL_COUNT, |_| true, |memory| memory.tick as f32),
                ),
                ("no relevance", recall(&vec![0.0; catalog.memories.len()])),
                ("lexical", recall(&lexical[index])),
                ("embedding", recall(&embedded[index])),
            ];
            *counts.entry("questions").or_default() += 1.0;
            for (method, recalled) in methods {
                let is_answer = |memory: &Memory| numbers.contains(&memory.number);
                *counts.entry(method).or_default() += f64::from(recalled.iter().any(is_answer));
            }
        }
        let questions = counts.remove("questions").unwrap_or_default();
        counts.values_mut().for_each(|count| *count /= questions);
        figures.insert(wording, json!({ "questions": questions, "share_found": counts }));
    }
    println!("{}", json!(figures));
    Ok(())
}
