//! Defines the flags that `interview` and `survey` share.

use clap::Args;

use super::parsers::between;

#[derive(Args)]
pub(crate) struct InquiryArgs {
    /// Ask as at the end of this tick [default: the last]
    #[arg(long, value_name = "TICK")]
    pub(crate) at: Option<u32>,

    /// A GGUF file, a Hugging Face repository or folder, or servers [default: the world's]
    #[arg(long, value_name = "REF")]
    pub(crate) model: Option<String>,

    /// The same seed gives the same answers
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(crate) seed: u64,

    /// It changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = between(1, 1024))]
    pub(crate) threads: Option<usize>,
}
