//! The functions that an expression can call: their names, and the arguments that each takes.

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

/// What an aggregate makes of its members' values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Summary {
    Count,
    Share,
    Any,
    Sum,
    Mean,
    Least,
    Most,
    /// One more than the number of people whose value is above the agent's own.
    Rank,
}

pub(super) const SUMMARIES: [(&str, Summary); 8] = [
    ("count", Summary::Count),
    ("share", Summary::Share),
    ("any", Summary::Any),
    ("sum", Summary::Sum),
    ("mean", Summary::Mean),
    ("least", Summary::Least),
    ("most", Summary::Most),
    ("rank", Summary::Rank),
];
