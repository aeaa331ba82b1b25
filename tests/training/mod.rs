//! Tests of credit assignment and of the data that is exported for training.

mod export;
