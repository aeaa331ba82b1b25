//! Puts each row of a table in an agent's place, so that a world's own expressions and prompts can be
//! worked out for real people. The columns give what has a name in the world, and a *stand-in* from the
//! world's population gives a name and any attributes that they lack.

mod columns;
mod terms;
pub(crate) mod treatments;

use std::sync::Arc;

use sim_core::{
    AgentId, AgentKey, AttributeId, Catalog, Cue, CueEffect, CueId, Engine, OptionSet, Persona,
    QuestionKind, Ruleset, Situation, SlotOwner, SocietyView, TickError,
};
use sim_import::wording::{listed, quoted};
use sim_import::{Sheet, column_name};

use self::columns::{BoundColumn, ColumnTarget};
use crate::compile::{ChoiceOutline, Compiler};
use crate::decision::cues::{CueTest, add_cue};
use crate::decision::number_slots;
use crate::expr::{EvalError, Expr, ExprContext, ExprType, GapFinder, Scope};
use crate::input_file::FileChecker;
use crate::world::World;

/// The number of stand-ins. They are few, so that rows which say the same share their prompts.
const STAND_INS: usize = 16;
/// The stand-ins are taken evenly from a population of this size.
const SAMPLED_AGENTS: usize = 200;

/// One row's question, as an agent would get it.
pub struct RowCase {
    pub agent: AgentId,
    pub situation: Situation,
    pub legal: OptionSet,
}

/// Some rows of a table, as the agents of one compiled world. An error is a phrase that is written to
/// follow the file's name.
pub struct SheetCases<'a> {
    compiler: &'a Compiler<'a>,
    sheet: &'a Sheet,
    rows: &'a [usize],
    /// The world's question. A survey has none.
    outline: Option<&'a ChoiceOutline>,
    context: ExprContext,
    columns: Vec<BoundColumn<'a>>,
    /// The names that the rows give, other than parameters and attributes.
    supplied: Vec<Expr>,
    /// Each row's values of those names.
    locals: Vec<Vec<f64>>,
    /// A society with no rules, of each row's person and then of any other person for each row.
    engine: Engine,
    pub warnings: Vec<String>,
}

impl<'a> SheetCases<'a> {
    /// Reads these `rows` for one of the world's questions, or for a survey if there is no `question`.
    /// `person` gives the number of a row's person, who keeps one stand-in. `terms` are any that the
    /// user has written.
    pub fn new(
        (checker, world): (&'a FileChecker<'a>, &World),
        (sheet, rows): (&'a Sheet, &'a [usize]),
        question: Option<&str>,
        terms: &[String],
        person: impl Fn(usize) -> usize,
        seed: u64,
    ) -> Result<Self, String> {
        let compiler = &checker.compiler;
        let outline = question.and_then(|question| compiler.choice(question));
        let context = outline.map_or(ExprContext::STATE, |outline| outline.context);
        let columns = columns::bind(compiler, (sheet, world.people()), context, terms);
        let mut catalog = Catalog { places: None, ..(*world.catalog).clone() };
        let mut warnings = Vec::new();
        let mut supplied = Vec::new();
        let mut locals = vec![Vec::new(); rows.len()];
        let mut attributes = Vec::new();
        for column in &columns {
            let mut read = || column.values(compiler, sheet, rows, &mut catalog, &mut warnings);
            match &column.target {
                ColumnTarget::Parameter { .. } => {}
                &ColumnTarget::Attribute((who, id)) => attributes.push((who, id.index(), read()?)),
                ColumnTarget::State(name) => {
                    locals.iter_mut().zip(read()?).for_each(|(row, value)| row.push(value));
                    supplied.push(name.clone());
                }
            }
        }

        let sampled =
            world.with_agents(SAMPLED_AGENTS).start(seed).map_err(|error| error.to_string())?;
        let sampled = sampled.society();
        let everyone: Vec<_> =
            sampled.living().iter().map(|&agent| sampled.persona(agent)).collect();
        let stand_ins: Vec<_> = everyone
            .chunks(everyone.len().div_ceil(STAND_INS))
            .map(|chunk| chunk[chunk.len() - 1])
            .collect();
        let is_sex = |index: usize| {
            ["sex", "gender"].contains(&&*column_name(&catalog.attributes[index].name))
        };
        let persona = |owner: SlotOwner, at: usize| {
            let own = attributes.iter().filter(|(who, ..)| *who == owner);
            let given = own.map(|(_, index, values)| (*index, values[at]));
            let start = person(rows[at]) + usize::from(owner == SlotOwner::Other);
            let mut candidates =
                stand_ins.iter().cycle().skip(start % stand_ins.len()).take(STAND_INS);
            // A first name should not contradict the row.
            let suits = |candidate: &&&Persona| {
                given
                    .clone()
                    .all(|(index, value)| !is_sex(index) || candidate.attributes[index] == value)
            };
            let stand_in = candidates.find(suits).unwrap_or(&stand_ins[start % stand_ins.len()]);
            let mut persona = Persona::clone(stand_in);
            for (index, value) in given {
                if !value.is_nan() || catalog.attributes[index].has_gaps {
                    persona.attributes[index] = value;
                }
            }
            persona
        };
        let owners = [SlotOwner::Me, SlotOwner::Other]
            .into_iter()
            .take(1 + usize::from(context.has(ExprContext::OTHER)));
        let personas =
            owners.flat_map(|owner| (0..rows.len()).map(move |at| (owner, at))).enumerate();
        let personas = personas.map(|(index, (owner, at))| Persona {
            key: AgentKey::founder(index),
            ..persona(owner, at)
        });
        let personas = personas.collect();
        for (_, index, values) in &attributes {
            let attribute = &catalog.attributes[*index];
            if !attribute.has_gaps && values.iter().any(|value| value.is_nan()) {
                warnings.push(format!("the gaps in `{}` were filled from the world's population, in which it has none", attribute.name));
            }
        }
        let rules =
            Ruleset { catalog: Arc::new(catalog), plugins: Vec::new(), mind_assignment: None };
        let engine = Engine::new(rules, seed, |tick| {
            tick.admit(personas);
            Ok(())
        });
        let engine = engine.map_err(|error| error.to_string())?;
        Ok(Self {
            compiler,
            sheet,
            rows,
            outline,
            context,
            columns,
            supplied,
            locals,
            engine,
            warnings,
        })
    }

    /// Returns the society in which the cases' prompts are written.
    pub fn society(&self) -> SocietyView<'_> {
        self.engine.society()
    }

    /// Returns the world's catalog.
    pub fn catalog(&self) -> &Catalog {
        &self.compiler.catalog
    }

    /// Returns the table's names for the columns that the world reads.
    pub fn bound_columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| &*column.column.name)
    }

    /// Returns a name of the world's that ends like a column's, such as a game's note.
    pub fn similar_name(&self, column: &str) -> Option<String> {
        let names = self.compiler.catalog.stats.iter().map(|stat| &stat.name);
        let (prefix, own) =
            column.strip_prefix("other_").map_or(("", column), |own| ("other.", own));
        let mut similar =
            names.filter(|name| name.rsplit_once('.').is_some_and(|(_, last)| last == own));
        similar.next().map(|name| format!("{prefix}{name}"))
    }

    /// Returns the terms for each column that the world has a name for, unless one of the `earlier` terms
    /// reads it. A choice's pick is no term, since it may not have been made yet.
    pub fn column_terms(&self, kind: &QuestionKind, earlier: &[String]) -> Vec<String> {
        let compiled: Vec<_> =
            earlier.iter().filter_map(|term| self.parse_term(term).ok()).collect();
        let is_wanted = |column: &&BoundColumn<'_>| match &column.target {
            ColumnTarget::Parameter { .. } => !columns::is_named_in(earlier, &column.name),
            ColumnTarget::Attribute(attribute) => {
                compiled.iter().all(|term| !term.attributes().contains(attribute))
            }
            ColumnTarget::State(name) => {
                let is_pick =
                    name.reads_a_choice() || column.name.ends_with(&format!(".{}", kind.name));
                let others: Vec<_> = self
                    .supplied
                    .iter()
                    .filter(|other| !other.is_same_name(name))
                    .cloned()
                    .collect();
                !is_pick && compiled.iter().all(|term| term.with_supplied(&others).is_some())
            }
        };
        self.columns
            .iter()
            .filter(is_wanted)
            .flat_map(|column| column.terms(self.catalog()))
            .collect()
    }

    /// Returns the question's cues that the columns decide.
    pub fn cue_terms(&self, kind: &QuestionKind) -> Vec<String> {
        let cues = kind.cues.iter().map(|cue| &self.catalog().cues[cue.index()].name);
        cues.filter(|cue| self.can_use(cue)).cloned().collect()
    }

    /// Returns whether the columns decide a term's value.
    pub fn can_use(&self, term: &str) -> bool {
        self.compile_term(term).is_ok()
    }

    fn parse_term(&self, term: &str) -> Result<Expr, String> {
        let place = format!("the term {}", quoted(term));
        let names = &self.compiler.names;
        Expr::parse(term, Some(&ExprType::Number), names, self.context, (*place).into())
            .map_err(|error| format!("{place} cannot be used: {}", error.message))
    }

    fn compile_term(&self, term: &str) -> Result<Expr, String> {
        let place = format!("the term {}", quoted(term));
        let expr = self.parse_term(term)?;
        let attributes = &self.compiler.catalog.attributes;
        let has_gaps = &|id: AttributeId| attributes[id.index()].has_gaps;
        if let Some((_, id)) = (GapFinder { has_gaps, known: Vec::new() }).in_expr(&expr, false) {
            let name = &attributes[id.index()].name;
            return Err(format!(
                "{place} cannot be used: `{name}` has gaps, so write `if(known({name}), {name}, 0)` for it"
            ));
        }
        let is_given = |attribute| {
            self.columns.iter().any(|column| matches!(column.target, ColumnTarget::Attribute(given) if given == attribute))
        };
        let rewritten = expr
            .with_supplied(&self.supplied)
            .filter(|expr| expr.attributes().into_iter().all(is_given));
        rewritten.ok_or_else(|| {
            let given = listed(self.columns.iter().map(|column| quoted(&column.name)), 12);
            format!(
                "{place} reads something that no column gives; the columns give {}",
                if given.is_empty() { "nothing" } else { &given }
            )
        })
    }

    /// Returns a term's value in each row.
    pub fn values(&self, term: &str) -> Result<Vec<f64>, String> {
        let expr = self.compile_term(term)?;
        let society = self.society();
        let value = |at: usize| {
            expr.value(&mut self.scope(&society, at)).map_err(|error| self.row_error(at, error))
        };
        (0..self.rows.len()).map(value).collect()
    }

    /// Returns each row's case of a question, and the parts of its prompt that are left out because the
    /// columns cannot decide them. An option whose condition they cannot decide is open.
    pub fn cases(&self, kind: &QuestionKind) -> Result<(Vec<RowCase>, Vec<String>), String> {
        let compiler = self.compiler;
        let catalog = &compiler.catalog;
        let mut missing = Vec::new();
        let mut cues = Vec::new();
        let is_possible = |&cue: &_| self.context.lacks(compiler.cue_needs(cue)).is_none();
        for cue in kind.shown_cues(catalog).filter(is_possible) {
            match CueTest::new(compiler, cue).with_supplied(&self.supplied) {
                Some(test) => cues.push((cue, test)),
                None => missing.push(quoted(&catalog.cues[cue.index()].name)),
            }
        }
        let mut numbers = Vec::new();
        for id in kind.shown_numbers(catalog) {
            match compiler.number_expressions[id.index()].with_supplied(&self.supplied) {
                Some(expr) => numbers.push((id, expr)),
                None => {
                    missing.push(quoted(&format!("{{{}}}", catalog.numbers[id.index()].source)))
                }
            }
        }
        missing.extend((!kind.recallable(catalog).is_empty()).then(|| "memories".to_owned()));
        let conditions = self.outline.iter().flat_map(|outline| &outline.options);
        let conditions: Vec<_> =
            conditions.map(|(_, when)| when.with_supplied(&self.supplied)).collect();

        let society = self.society();
        let case = |at: usize| {
            let scope = &mut self.scope(&society, at);
            let mut situation = Situation { other: scope.other_in(0), ..Situation::default() };
            for (cue, test) in &cues {
                if !test.passing(scope)?.is_empty() {
                    add_cue(catalog, &mut situation, *cue);
                }
            }
            let mut legal = OptionSet::default();
            for option in 0..kind.options.len() {
                let when = conditions.get(option).and_then(Option::as_ref);
                if when.map_or(Ok(true), |when| when.holds(scope))? {
                    legal.insert(option);
                }
            }
            let numbers = numbers.iter().map(|(id, expr)| (*id, expr));
            situation.number_values =
                number_slots::evaluate(numbers, kind, &situation, scope, |_, _| ());
            Ok(RowCase { agent: at.into(), situation, legal })
        };
        let cases =
            (0..self.rows.len()).map(|at| case(at).map_err(|error| self.row_error(at, error)));
        Ok((cases.collect::<Result<_, _>>()?, missing))
    }

    /// Returns each of a question's tables of base rates, and whether it holds in any row. That is
    /// `None` if the columns cannot decide it.
    pub fn base_rates(&self, kind: &QuestionKind) -> Vec<(String, Option<bool>)> {
        let society = self.society();
        let table = |cue: &CueId| {
            let Cue { name, effect: Some(CueEffect::Rates(_)), .. } =
                &self.compiler.catalog.cues[cue.index()]
            else {
                return None;
            };
            let holds = |when: Expr| {
                (0..self.rows.len())
                    .any(|at| when.holds(&mut self.scope(&society, at)).unwrap_or(false))
            };
            let when = self.compiler.cue_conditions[cue.index()].with_supplied(&self.supplied);
            Some((name.clone(), when.map(holds)))
        };
        kind.cues.iter().filter_map(table).collect()
    }

    fn scope<'s>(&'s self, society: &'s SocietyView<'s>, at: usize) -> Scope<'s> {
        let mut scope = Scope::without_draws(society, 0, at.into());
        scope.local = &self.locals[at];
        match self.context.has(ExprContext::OTHER) {
            true => scope.with((self.rows.len() + at).into()),
            false => scope,
        }
    }

    /// Words an expression's failure with the row, in place of the agent that stands for it.
    fn row_error(&self, at: usize, error: EvalError) -> String {
        let message = TickError::from(error).to_string();
        let problem = message.split(", for agent ").next().unwrap_or_default();
        format!("{}: {problem}", self.sheet.row_name(self.rows[at]))
    }
}
