//! The functions that an expression can call: their names, and what each computes.

use rand::RngExt;

use super::ExprNode;
use super::eval::is_true;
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

impl Scope<'_> {
    pub(super) fn call(&mut self, function: Function, arguments: &[ExprNode]) -> f64 {
        let a = self.eval(&arguments[0]);
        let mut argument = |index: usize| self.eval_out_of_line(&arguments[index]);
        let value = match function {
            Function::If => argument(if is_true(a) { 1 } else { 2 }),
            Function::Min => a.min(argument(1)),
            Function::Max => a.max(argument(1)),
            Function::Clamp => match (argument(1), argument(2)) {
                (low, high) if low <= high => a.clamp(low, high),
                _ => self.fail("the low end of `clamp` is above its high end"),
            },
            Function::Abs => a.abs(),
            Function::Floor => a.floor(),
            Function::Round => a.round(),
            Function::Sqrt if a < 0.0 => self.fail("the square root of a negative number"),
            Function::Sqrt => a.sqrt(),
            Function::Exp => libm::exp(a),
            Function::Log if a <= 0.0 => {
                self.fail("the logarithm of a number that is not positive")
            }
            Function::Log => libm::log(a),
            Function::Pow => libm::pow(a, argument(1)),
            Function::Uniform | Function::Normal => {
                let b = argument(1);
                match function.problem([Some(a), Some(b)]) {
                    Some(problem) => self.fail(problem),
                    None if function == Function::Uniform => {
                        a + (b - a) * self.stream().random::<f64>()
                    }
                    None => a + b * crate::normal::standard(self.stream()),
                }
            }
            Function::Chance => (self.stream().random::<f64>() < a).into(),
        };
        self.finite(value)
    }
}
