//! Typed identifiers. The small ones index the lists of a [`Catalog`](crate::catalog::Catalog).

macro_rules! ids {
    ($($(#[$meta:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $raw);

        impl $name {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<usize> for $name {
            #[inline]
            fn from(index: usize) -> Self {
                Self(index as $raw)
            }
        }
    )*};
}

ids! {
    /// The only name for an agent that reaches the output. Ids count up from 0.
    AgentId(u32);
    /// An answered choice, numbered through the run.
    DecisionId(u64);
    /// A request to a model, numbered through the run.
    CallId(u64);
    /// A conversation, numbered through the run.
    ConversationId(u64);
    /// One game at one table, numbered through the run.
    EpisodeId(u64);
    /// A place. Ids count up from 0.
    PlaceId(u32);
    /// An invented action, numbered through the run.
    InventionId(u32);
    /// A mind. The world's own mind is 0, and its groups' minds follow.
    MindId(u8);
    RoleId(u16);
    AttributeId(u16);
    StatId(u16);
    StockId(u16);
    CueId(u16);
    NumberId(u16);
    QuestionId(u16);
    MemoryKindId(u16);
    EventKindId(u16);
    TieKindId(u16);
    RewardId(u16);
    MetricId(u16);
    AccountId(u16);
}
