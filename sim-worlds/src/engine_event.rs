//! The kinds of event that every world has, under fixed names.

use sim_core::EventKindId;

macro_rules! engine_events {
    ($($variant:ident $name:literal,)*) => {
        /// The kinds of event that are logged by the engine or a mechanism, under a fixed name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EngineEvent {
            $($variant,)*
        }

        impl EngineEvent {
            pub const NAMES: &[&str] = &[$($name,)*];
        }
    };
}

engine_events! {
    // The engine logs the first two, and expects them here.
    TieFormed "tie_formed",
    TieEnded "tie_ended",
    Missed "missed",
    Birth "birth",
    BecameParent "became_parent",
    Arrival "arrival",
    Death "death",
    Departure "departure",
    Bereaved "bereaved",
    Inheritance "inheritance",
    Coupled "coupled",
    Breakup "breakup",
    Marriage "marriage",
    Divorce "divorce",
    MovedOut "moved_out",
    Hired "hired",
    Rejected "rejected",
    Promoted "promoted",
    LaidOff "laid_off",
    LeftJob "left_job",
    WrittenOff "written_off",
}

impl EngineEvent {
    /// The kinds of event that can have a second person, as their target.
    pub const WITH_TARGETS: [Self; 13] = [
        Self::TieFormed,
        Self::TieEnded,
        Self::Missed,
        Self::Birth,
        Self::BecameParent,
        Self::Arrival,
        Self::Bereaved,
        Self::Inheritance,
        Self::Coupled,
        Self::Breakup,
        Self::Marriage,
        Self::Divorce,
        Self::WrittenOff,
    ];
}

impl From<EngineEvent> for EventKindId {
    fn from(kind: EngineEvent) -> Self {
        Self(kind as u16)
    }
}
