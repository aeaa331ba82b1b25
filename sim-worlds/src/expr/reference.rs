//! A plain evaluator that walks the tree for one agent at a time. A test holds the compiled programs
//! to it on random expressions.

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use sim_core::{AgentId, RngDomain, RngKey, RngStream, SlotOwner, SocietyView};

    use crate::expr::functions::{Function, Summary};
    use crate::expr::program::{Aggregate, Members};
    use crate::expr::variable::{TieField, Variable};
    use crate::expr::{Expr, ExprContext, ExprNode, Lanes, Operator, Scope};
    use crate::{World, WorldText};

    const TICK: u32 = 9;
    const WORLD: &str = r#"format = 1
name = "test"
ticks = 1
population.attributes.age = { min = 0, max = 9, integer = true }
population.effects = ["earn('bank', 10 * age)"]
ledger.accounts = ["bank"]
life.founders.partners_when = "chance(0.05)"
stats.mood.start = "normal(0, 3)"
stats.huge.start = "if(chance(0.02), 1e299, 1)"
network = { degree = 4, rewiring = 0.5, affection = "normal(0, 30)" }
cues.old = { when = "age > 6", text = "I am old." }
cues.rich = { when = "income > 3 or old", text = "I am rich." }
cues.fond = { when = "tie.affection > 0 and not old", text = "I am fond." }
"#;

    /// The evaluation of one expression for one pair. After a failure, it goes on with 0.
    struct TreeWalk<'a> {
        society: &'a SocietyView<'a>,
        me: AgentId,
        other: AgentId,
        stream: RngStream,
        has_failed: bool,
        has_read_gap: bool,
    }

    fn rng_key() -> RngKey {
        RngKey::new(3, RngDomain::new("test"), TICK)
    }

    fn is_true(value: f64) -> bool {
        value != 0.0 && !value.is_nan()
    }

    impl<'a> TreeWalk<'a> {
        fn new(society: &'a SocietyView<'a>, me: AgentId, other: AgentId) -> Self {
            let stream = rng_key().agent(society.key(me)).other(society.key(other)).stream();
            Self { society, me, other, stream, has_failed: false, has_read_gap: false }
        }

        fn result(mut self, node: &ExprNode) -> Option<f64> {
            let value = self.value(node);
            (!self.has_failed).then_some(value)
        }

        fn value(&mut self, node: &ExprNode) -> f64 {
            let value = match node {
                ExprNode::Constant(value) => *value,
                ExprNode::Variable(variable) => {
                    let value = self.variable(*variable);
                    self.has_read_gap |= value.is_nan();
                    return value;
                }
                ExprNode::Shared(cue) => is_true(self.value(cue)).into(),
                ExprNode::OfOther(node) => {
                    let mut walk = Self::new(self.society, self.other, self.other);
                    let value = walk.value(node);
                    self.has_failed |= walk.has_failed;
                    self.has_read_gap |= walk.has_read_gap;
                    value
                }
                ExprNode::Binary(operator, operands) => self.binary(*operator, operands),
                ExprNode::Call(function, arguments) => self.call(*function, arguments),
                ExprNode::Aggregate(aggregate) => self.aggregate(aggregate),
                ExprNode::Named(..) | ExprNode::Metric(_) => unreachable!("none is generated"),
            };
            self.has_failed |= !value.is_finite();
            if value.is_finite() { value } else { 0.0 }
        }

        fn variable(&self, variable: Variable) -> f64 {
            let person = |who| if who == SlotOwner::Me { self.me } else { self.other };
            match variable {
                Variable::Tick => TICK.into(),
                Variable::Stat(who, id) => self.society.stat(person(who), id),
                Variable::Attribute(who, id) => {
                    self.society.persona(person(who)).attributes[id.index()]
                }
                Variable::Tie(SlotOwner::Me, TieField::Affection) => self
                    .society
                    .network
                    .tie(self.me, self.other)
                    .map_or(0.0, |tie| tie.affection.into()),
                // A plugin's reader is the only source of its field.
                _ => {
                    let mut value = [0.0];
                    let mut scope =
                        Scope::new(self.society, TICK, rng_key(), self.me).with(self.other);
                    scope.read(&variable, Lanes::FIRST, &mut value);
                    value[0]
                }
            }
        }

        fn binary(&mut self, operator: Operator, [left, right]: &[ExprNode; 2]) -> f64 {
            let a = self.value(left);
            match operator {
                Operator::And if !is_true(a) => return 0.0,
                Operator::Or if is_true(a) => return 1.0,
                _ => {}
            }
            let b = self.value(right);
            match operator {
                Operator::And | Operator::Or => is_true(b).into(),
                Operator::Equal => (a == b).into(),
                Operator::Unequal => a.partial_cmp(&b).is_some_and(|order| order.is_ne()).into(),
                Operator::Less => (a < b).into(),
                Operator::AtMost => (a <= b).into(),
                Operator::Greater => (a > b).into(),
                Operator::AtLeast => (a >= b).into(),
                Operator::Add => a + b,
                Operator::Subtract => a - b,
                Operator::Multiply => a * b,
                Operator::Divide => a / b,
                Operator::Modulo => a.rem_euclid(b),
            }
        }

        fn call(&mut self, function: Function, arguments: &[ExprNode]) -> f64 {
            if function == Function::If {
                let holds = is_true(self.value(&arguments[0]));
                return self.value(&arguments[if holds { 1 } else { 2 }]);
            }
            let values: Vec<f64> = arguments.iter().map(|node| self.value(node)).collect();
            match (function, &values[..]) {
                (Function::Min, &[a, b]) => a.min(b),
                (Function::Max, &[a, b]) => a.max(b),
                (Function::Clamp, &[a, low, high]) if low <= high => a.clamp(low, high),
                (Function::Abs, &[a]) => a.abs(),
                (Function::Floor, &[a]) => a.floor(),
                (Function::Round, &[a]) => a.round(),
                (Function::Sqrt, &[a]) => a.sqrt(),
                (Function::Exp, &[a]) => libm::exp(a),
                (Function::Log, &[a]) => libm::log(a),
                (Function::Pow, &[a, b]) => libm::pow(a, b),
                (Function::Uniform, &[a, b]) if a <= b => a + (b - a) * self.stream.random::<f64>(),
                (Function::Normal, &[a, b]) if b >= 0.0 => {
                    a + b * crate::normal::standard(&mut self.stream)
                }
                (Function::Chance, &[a]) => (self.stream.random::<f64>() < a).into(),
                _ => f64::NAN,
            }
        }

        fn aggregate(&mut self, aggregate: &Aggregate) -> f64 {
            let society = self.society;
            let group_of = |agent, by| Self::new(society, agent, agent).result(by);
            let mut members = Vec::new();
            match &aggregate.members {
                Members::Ties(_) => members.extend(society.network.others(self.me)),
                Members::Circle(list) => list(society, &[self.me], &mut |all| members.extend(all)),
                Members::Crowd(_) => unreachable!("these worlds have no places"),
                Members::Group(_) | Members::Everyone => members.extend(society.living()),
            }
            let mut values = Vec::new();
            for member in members {
                let me = if aggregate.is_over_population() { member } else { self.me };
                let walk = &mut Self::new(society, me, member);
                let passes = is_true(walk.value(&aggregate.filter.node));
                let value = passes.then(|| walk.value(&aggregate.value.node));
                if walk.has_read_gap {
                    continue;
                }
                // A failure anywhere in the population fails every group.
                self.has_failed |= walk.has_failed;
                let is_member = match &aggregate.members {
                    Members::Group(by) => group_of(member, &by.node) == group_of(self.me, &by.node),
                    _ => true,
                };
                values.extend(value.filter(|_| is_member));
            }
            let holding = values.iter().filter(|&&value| is_true(value)).count() as f64;
            let sum = values.iter().fold(0.0, |sum, value| sum + value);
            let count = values.len().max(1) as f64;
            match aggregate.summary {
                Summary::Count => holding,
                Summary::Share => holding / count,
                Summary::Any => (holding > 0.0).into(),
                Summary::Sum => sum,
                Summary::Mean => sum / count,
                Summary::Least => values.into_iter().reduce(f64::min).unwrap_or(0.0),
                Summary::Most => values.into_iter().reduce(f64::max).unwrap_or(0.0),
                Summary::Rank if !is_true(self.value(&aggregate.filter.node)) => 0.0,
                Summary::Rank => {
                    let own = self.value(&aggregate.value.node);
                    1.0 + values.iter().filter(|&&value| value > own).count() as f64
                }
            }
        }
    }

    /// Expands a pattern at random. `N` is a number, and `C` is a condition. In an aggregate, `M`
    /// and `T` are a member's number and condition.
    fn expand(pattern: &str, depth: u32, rng: &mut RngStream) -> String {
        const NUMBERS: [&[&str]; 2] = [
            &[
                "0",
                "1",
                "2",
                "0.5",
                "-3",
                "tick",
                "age",
                "mood",
                "other.mood",
                "huge",
                "money",
                "ties",
                "tie.affection",
                "tie.mutual",
            ],
            &[
                "(N + N)",
                "(N - N)",
                "(N * N)",
                "(N / N)",
                "(N % N)",
                "-(N)",
                "(C)",
                "if(C, N, N)",
                "min(N, N)",
                "max(N, N)",
                "clamp(N, -2, N)",
                "abs(N)",
                "floor(N)",
                "round(N)",
                "sqrt(N)",
                "exp(N)",
                "log(N)",
                "pow(N, N)",
                "uniform(-9, N)",
                "normal(N, N)",
                "if(known(income), income, N)",
                "count(ties, T)",
                "share(household, T if T)",
                "sum(ties, M * mood)",
                "mean(group(age % 3), M if T)",
                "mean(ties, M + other.income)",
                "least(ties, M)",
                "most(everyone, M)",
                "rank(mood * age if old)",
                "other.count(ties)",
            ],
        ];
        const CONDITIONS: [&[&str]; 2] = [
            &[
                "old",
                "rich",
                "fond",
                "other.rich",
                "true",
                "income > 2",
                "income != 1",
                "known(other.income)",
                "family.partnered",
            ],
            &[
                "(C and C)",
                "(C or C)",
                "(not C)",
                "(N < N)",
                "(N <= N)",
                "(N > N)",
                "(N >= N)",
                "(N == N)",
                "(N != N)",
                "chance(N / 9)",
                "any(ties, T)",
            ],
        ];
        const MEMBER_NUMBERS: [&[&str]; 2] = [
            &["other.age", "other.mood", "other.money"],
            &["(M - M)", "(M * other.huge)", "(1 / M)"],
        ];
        const MEMBER_TESTS: [&[&str]; 2] =
            [&["other.old", "other.income < 4"], &["(M > M)", "(not T)", "(T or T)"]];
        let part = |symbol: char| {
            let choices = match symbol {
                'N' => NUMBERS,
                'C' => CONDITIONS,
                'M' => MEMBER_NUMBERS,
                'T' => MEMBER_TESTS,
                _ => return symbol.to_string(),
            };
            let is_compound = depth > 0 && rng.random_bool(0.8);
            expand(
                choices[usize::from(is_compound)].choose(rng).unwrap(),
                depth.saturating_sub(1),
                rng,
            )
        };
        pattern.chars().map(part).collect()
    }

    /// Evaluates an expression for `N` pairs at a time. A batch fails if any of its pairs does.
    fn check<const N: usize>(
        expr: &Expr,
        society: &SocietyView<'_>,
        pairs: &[(AgentId, AgentId)],
        expected: &[Option<f64>],
        text: &str,
    ) {
        let scope = &mut Scope::<N>::empty(society, TICK, rng_key());
        for (pairs, expected) in pairs.chunks(N).zip(expected.chunks(N)) {
            let succeeding = Lanes::up_to(pairs.len()).filter(|lane| expected[lane].is_some());
            let mut evaluate = |lanes| {
                scope.load(&mut pairs.iter().map(|&(me, other)| (me, Some(other))));
                expr.values_in(scope, lanes)
            };
            let values = evaluate(succeeding).unwrap_or_else(|error| panic!("{text}: {error:?}"));
            succeeding
                .iter()
                .for_each(|lane| assert_eq!(Some(values[lane]), expected[lane], "{text}"));
            for lane in (Lanes::up_to(pairs.len()) - succeeding).iter().take(2) {
                assert!(evaluate(succeeding | Lanes::only(lane)).is_err(), "{text}");
            }
        }
    }

    #[test]
    fn programs_give_what_a_walk_of_the_tree_gives() {
        let folder = tempfile::tempdir().unwrap();
        let people = folder.path().join("people.csv");
        let rows = (0..70).map(|row| {
            format!("P{row},{}\n", if row % 4 == 0 { String::new() } else { (row % 7).to_string() })
        });
        std::fs::write(&people, format!("name,income\n{}", rows.collect::<String>())).unwrap();
        let mut source = WorldText::new("test.toml", WORLD);
        source.set_text("population.file", people.to_str().unwrap()).unwrap();
        let (world, compiler) = World::compile(&source).unwrap();
        let engine = world.start(1).unwrap();
        let society = &engine.society();
        let other_of = |agent: AgentId| {
            society.network.others(agent).get(agent.index() % 6).copied().unwrap_or_default()
        };
        let pairs: Vec<_> =
            society.living().iter().map(|&agent| (agent, other_of(agent))).collect();
        let context = ExprContext::STATE | ExprContext::OTHER | ExprContext::RANDOM;
        let rng = &mut RngStream::seed_from_u64(1);
        let [mut values, mut failures] = [0; 2];
        for _ in 0..3000 {
            let text = expand("N", 4, rng);
            // The parser refuses some draws whose arguments are constants.
            let Ok(expr) = Expr::parse(&text, None, &compiler.names, context, "".into()) else {
                continue;
            };
            let expected: Vec<_> = pairs
                .iter()
                .map(|&(me, other)| TreeWalk::new(society, me, other).result(&expr.node))
                .collect();
            check::<1>(&expr, society, &pairs, &expected, &text);
            check::<16>(&expr, society, &pairs, &expected, &text);
            check::<64>(&expr, society, &pairs, &expected, &text);
            values += expected.iter().flatten().count();
            failures += expected.iter().filter(|value| value.is_none()).count();
        }
        assert!(values > 120_000 && failures > 10_000, "{values} values and {failures} failures");
    }
}
