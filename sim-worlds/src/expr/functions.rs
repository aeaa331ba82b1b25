//! The functions that an expression can call: their names, and what each computes.

use rand::RngExt;

use super::lanes::Lanes;
use super::program::NumberCode;
use super::scope::Scope;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    If,
    Min,
    Max,
    Clamp,
    Abs,
    Floor,
    Round,
    Sqrt,
    Exp,
    Log,
    Pow,
    Uniform,
    Normal,
    Chance,
}

/// Each function's name, its variant, and the number of arguments that it takes.
pub(super) const FUNCTIONS: [(&str, Function, usize); 14] = [
    ("if", Function::If, 3),
    ("min", Function::Min, 2),
    ("max", Function::Max, 2),
    ("clamp", Function::Clamp, 3),
    ("abs", Function::Abs, 1),
    ("floor", Function::Floor, 1),
    ("round", Function::Round, 1),
    ("sqrt", Function::Sqrt, 1),
    ("exp", Function::Exp, 1),
    ("log", Function::Log, 1),
    ("pow", Function::Pow, 2),
    ("uniform", Function::Uniform, 2),
    ("normal", Function::Normal, 2),
    ("chance", Function::Chance, 1),
];

impl Function {
    /// Returns what is wrong with a draw's two arguments, as far as they are known.
    #[inline]
    pub(super) fn problem(self, arguments: [Option<f64>; 2]) -> Option<&'static str> {
        match (self, arguments) {
            (Self::Uniform, [Some(low), Some(high)]) if low > high => {
                Some("the low end of `uniform` is above its high end")
            }
            (Self::Normal, [_, Some(..0.0)]) => {
                Some("the standard deviation of `normal` is negative")
            }
            _ => None,
        }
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
