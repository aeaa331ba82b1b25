//! Runs an expression's program for some of a scope's lanes. The values in the other lanes mean
//! nothing, so cheap steps are taken for all lanes, with vector instructions.

use rand::RngExt;

use super::Operator;
use super::functions::Function;
use super::lanes::Lanes;
use super::program::{NumberCode, TestCode};
use super::scope::Scope;

/// Returns whether a condition's value is true. A gap is neither true nor false.
#[inline(always)]
pub(super) fn is_true(value: f64) -> bool {
    value.abs() > 0.0
}

/// Returns `a.rem_euclid(b)`, several times faster for the whole numbers that ticks are.
#[inline]
fn remainder(a: f64, b: f64) -> f64 {
    let [whole_a, whole_b] = [a as u32, b as u32];
    let are_whole = f64::from(whole_a) == a && f64::from(whole_b) == b;
    if are_whole && whole_a > 0 && whole_b > 0 {
        (whole_a % whole_b).into()
    } else {
        a.rem_euclid(b)
    }
}

impl<const N: usize> Scope<'_, N> {
    /// Returns a program's number in each of the `lanes`.
    #[inline(always)]
    pub(super) fn number(&mut self, code: &NumberCode, lanes: Lanes) -> [f64; N] {
        if let NumberCode::Constant(value) = *code {
            return [value; N];
        }
        let mut out = [0.0; N];
        self.write_number(code, lanes, &mut out);
        out
    }

    pub(super) fn write_number(&mut self, code: &NumberCode, lanes: Lanes, out: &mut [f64; N]) {
        match code {
            &NumberCode::Constant(value) => out.fill(value),
            NumberCode::Variable(variable) => self.read(variable, lanes, out),
            NumberCode::Metric(name) => {
                let value = self.society.metric(name);
                self.has_read_unmeasured |= value.is_none();
                out.fill(value.unwrap_or(0.0));
            }
            NumberCode::Truth(test) => {
                out.fill(0.0);
                self.test(test, lanes).iter().for_each(|lane| out[lane] = 1.0);
            }
            NumberCode::Arithmetic(operator, operands) => match operator {
                Operator::Add => self.combine(operands, lanes, out, |a, b| a + b),
                Operator::Subtract => self.combine(operands, lanes, out, |a, b| a - b),
                _ => self.combine(operands, lanes, out, |a, b| a * b),
            },
            NumberCode::Division(operator, operands) => {
                self.write_number(&operands[0], lanes, out);
                let by = self.number(&operands[1], lanes);
                self.refuse(lanes, out, "division by zero", |lane, _| by[lane] == 0.0);
                match operator {
                    Operator::Divide => out.iter_mut().zip(by).for_each(|(a, b)| *a /= b),
                    _ => lanes.iter().for_each(|lane| out[lane] = remainder(out[lane], by[lane])),
                }
            }
            NumberCode::If(parts) => {
                let (test, [then, otherwise]) = &**parts;
                let holding = self.test(test, lanes);
                if holding == lanes {
                    return self.write_number(then, lanes, out);
                }
                self.write_number(otherwise, lanes - holding, out);
                if !holding.is_empty() {
                    let values = self.number(then, holding);
                    holding.iter().for_each(|lane| out[lane] = values[lane]);
                }
            }
            NumberCode::Call(function, arguments) => self.call(*function, arguments, lanes, out),
            NumberCode::Aggregate(aggregate) => self.aggregate(aggregate, lanes, out),
            NumberCode::OfOther(code) => self.of_other(code, lanes, out),
            NumberCode::Finite(code) => {
                self.write_number(code, lanes, out);
                self.refuse(lanes, out, "the result is too large or undefined", |_, value| {
                    !value.is_finite()
                });
            }
        }
    }

    #[inline(always)]
    fn combine(
        &mut self,
        operands: &[NumberCode; 2],
        lanes: Lanes,
        out: &mut [f64; N],
        operate: impl Fn(f64, f64) -> f64,
    ) {
        match operands {
            [left, NumberCode::Constant(b)] => {
                self.write_number(left, lanes, out);
                out.iter_mut().for_each(|a| *a = operate(*a, *b));
            }
            [NumberCode::Constant(a), right] => {
                self.write_number(right, lanes, out);
                out.iter_mut().for_each(|b| *b = operate(*a, *b));
            }
            [left, right] => {
                self.write_number(left, lanes, out);
                let mut values = [0.0; N];
                self.write_number(right, lanes, &mut values);
                out.iter_mut().zip(&values).for_each(|(a, b)| *a = operate(*a, *b));
            }
        }
    }

    /// Records a problem in the lanes whose value `is_wrong`, and gives them 0 to go on with.
    #[inline(always)]
    pub(super) fn refuse(
        &mut self,
        lanes: Lanes,
        values: &mut [f64; N],
        problem: &'static str,
        is_wrong: impl Fn(usize, f64) -> bool,
    ) {
        if (0..N).fold(false, |any, lane| any | is_wrong(lane, values[lane])) {
            let wrong = lanes.filter(|lane| is_wrong(lane, values[lane]));
            wrong.iter().for_each(|lane| values[lane] = 0.0);
            self.fail(wrong, problem);
        }
    }

    #[inline(never)]
    fn of_other(&mut self, code: &NumberCode, lanes: Lanes, out: &mut [f64; N]) {
        let mut inner = self.inner::<N>();
        inner.load(&mut self.others.iter().map(|&other| (other, None)));
        inner.places = self.places;
        inner.notes_gaps = self.notes_gaps;
        inner.write_number(code, lanes, out);
        self.gaps |= inner.gaps;
        self.has_read_unmeasured |= inner.has_read_unmeasured;
        self.problems.append(&mut inner.problems);
    }

    /// Returns those of the `lanes` in which a condition holds.
    pub(super) fn test(&mut self, code: &TestCode, lanes: Lanes) -> Lanes {
        if lanes.is_empty() {
            return lanes;
        }
        match code {
            TestCode::Constant(true) => lanes,
            TestCode::Constant(false) => Lanes::NONE,
            TestCode::And(operands) => {
                let holding = self.test(&operands[0], lanes);
                self.test(&operands[1], holding)
            }
            TestCode::Or(operands) => {
                let holding = self.test(&operands[0], lanes);
                holding | self.test(&operands[1], lanes - holding)
            }
            TestCode::Not(test) => lanes - self.test(test, lanes),
            TestCode::Compare(operator, operands) => {
                let a = self.number(&operands[0], lanes);
                let b = self.number(&operands[1], lanes);
                match operator {
                    Operator::Equal => lanes.filter_all::<N>(|lane| a[lane] == b[lane]),
                    Operator::Less => lanes.filter_all::<N>(|lane| a[lane] < b[lane]),
                    Operator::AtMost => lanes.filter_all::<N>(|lane| a[lane] <= b[lane]),
                    Operator::Greater => lanes.filter_all::<N>(|lane| a[lane] > b[lane]),
                    Operator::AtLeast => lanes.filter_all::<N>(|lane| a[lane] >= b[lane]),
                    _ => lanes.filter_all::<N>(|lane| is_true(a[lane] - b[lane])),
                }
            }
            TestCode::NonZero(code) => {
                let values = self.number(code, lanes);
                lanes.filter_all::<N>(|lane| is_true(values[lane]))
            }
            TestCode::Chance(code) => {
                let mut values = self.number(code, lanes);
                self.draw(lanes, |lane, draws| {
                    values[lane] = (draws.random::<f64>() < values[lane]).into()
                });
                lanes.filter_all::<N>(|lane| values[lane] > 0.0)
            }
            TestCode::Named(who, name) => {
                lanes.filter(|lane| self.society.persona(self.people(*who)[lane]).name == **name)
            }
            // Looking a cue up takes as long as evaluating it for one agent. Where gaps are noted,
            // each use of a cue has to read them.
            TestCode::Cue(_, test) if N == 1 || self.notes_gaps => self.test(test, lanes),
            TestCode::Cue(address, test) => self.cue(*address, test, lanes),
        }
    }

    /// Tests a cue, which is evaluated only once for each lane.
    fn cue(&mut self, address: usize, test: &TestCode, lanes: Lanes) -> Lanes {
        let index =
            self.cues.iter().position(|&(known, ..)| known == address).unwrap_or_else(|| {
                self.cues.push((address, Lanes::NONE, Lanes::NONE));
                self.cues.len() - 1
            });
        let (_, evaluated, holding) = self.cues[index];
        let holding = holding | self.test(test, lanes - evaluated);
        self.cues[index] = (address, evaluated | lanes, holding);
        holding & lanes
    }
}

impl<const N: usize> Scope<'_, N> {
    /// Calls any function but `if` and `chance`, which have programs of their own.
    #[inline(never)]
    pub(super) fn call(
        &mut self,
        function: Function,
        arguments: &[NumberCode],
        lanes: Lanes,
        out: &mut [f64; N],
    ) {
        #[inline(always)]
        fn map<const N: usize>(lanes: Lanes, out: &mut [f64; N], map: impl Fn(usize, f64) -> f64) {
            lanes.iter().for_each(|lane| out[lane] = map(lane, out[lane]));
        }
        self.write_number(&arguments[0], lanes, out);
        let b = arguments.get(1).map_or([0.0; N], |code| self.number(code, lanes));
        match function {
            Function::Min => out.iter_mut().zip(b).for_each(|(a, b)| *a = a.min(b)),
            Function::Max => out.iter_mut().zip(b).for_each(|(a, b)| *a = a.max(b)),
            Function::Clamp => {
                let high = self.number(&arguments[2], lanes);
                let is_range = |lane: usize| b[lane] <= high[lane];
                self.refuse(
                    lanes,
                    out,
                    "the low end of `clamp` is above its high end",
                    |lane, _| !is_range(lane),
                );
                map(lanes.filter(is_range), out, |lane, a| a.clamp(b[lane], high[lane]));
            }
            Function::Abs => out.iter_mut().for_each(|a| *a = a.abs()),
            Function::Floor => map(lanes, out, |_, a| a.floor()),
            Function::Round => map(lanes, out, |_, a| a.round()),
            Function::Sqrt => {
                self.refuse(lanes, out, "the square root of a negative number", |_, a| a < 0.0);
                map(lanes, out, |_, a| a.sqrt());
            }
            Function::Exp => map(lanes, out, |_, a| libm::exp(a)),
            Function::Log => {
                self.refuse(
                    lanes,
                    out,
                    "the logarithm of a number that is not positive",
                    |_, a| a <= 0.0,
                );
                map(lanes, out, |_, a| libm::log(a));
            }
            Function::Pow => map(lanes, out, |lane, a| libm::pow(a, b[lane])),
            Function::Uniform | Function::Normal => {
                for lane in lanes.iter() {
                    if let Some(problem) = function.problem([Some(out[lane]), Some(b[lane])]) {
                        self.fail(Lanes::only(lane), problem);
                    }
                }
                self.draw(lanes, |lane, draws| {
                    out[lane] += match function {
                        Function::Uniform => (b[lane] - out[lane]) * draws.random::<f64>(),
                        _ => b[lane] * crate::normal::standard(draws),
                    };
                });
            }
            Function::If | Function::Chance => unreachable!("these have programs of their own"),
        }
    }
}
