//! The meetings that agents have agreed to.

use bevy_ecs::prelude::*;
use sim_core::{AgentComponent, AgentId, AgentsDeparted, AgentsMut, QuestionId, Saved};

use crate::compile::Compiler;
use crate::expr::{FieldSubject, FieldValues};

/// The meeting that an agent has agreed to, if any. Both agents hold it.
#[derive(Component, Default, PartialEq)]
pub(super) struct Booking(pub(super) Option<Appointment>);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Appointment {
    /// The question that led to the meeting.
    pub(super) occasion: QuestionId,
    pub(super) tick: u32,
    pub(super) with: AgentId,
    /// Whether this agent asked for the meeting.
    pub(super) is_seeker: bool,
}

impl Booking {
    /// Returns whether there is an appointment now or later. An appointment lapses after its tick,
    /// which matters if the world has changed since it was made.
    pub(super) fn is_booked(&self, now: u32) -> bool {
        self.0.is_some_and(|appointment| appointment.tick >= now)
    }
}

/// Declares `booked`, which is false in a world without encounters.
pub(crate) fn declare(compiler: &mut Compiler<'_>) {
    compiler.names.add_field("booked", FieldSubject::Agent, FieldValues::Truth, |read| {
        let bookings = read.society.try_agents::<Booking>();
        let now = read.tick;
        read.each(|agent| bookings.is_some_and(|bookings| bookings.get(agent).is_booked(now)));
    });
}

/// Cancels the appointments of those who have gone.
pub(super) fn cancel(departed: On<AgentsDeparted>, mut bookings: AgentsMut<Booking>) {
    let mut bookings = bookings.column();
    for &agent in &departed.leavers {
        if let Some(appointment) = bookings[agent].0.take()
            && let Some(Booking(theirs)) =
                bookings.values.get_mut(bookings.roster.row(appointment.with))
        {
            theirs.take_if(|theirs| theirs.with == agent);
        }
    }
}

impl AgentComponent for Booking {}

impl Saved for Booking {
    const SECTION: &str = "appointments";
    type Stored = Option<(u16, u32, u32, bool)>;

    fn store(&self) -> Self::Stored {
        self.0.map(|Appointment { occasion, tick, with, is_seeker }| {
            (occasion.0, tick, with.0, is_seeker)
        })
    }

    fn load(stored: Self::Stored) -> Self {
        Self(stored.map(|(occasion, tick, with, is_seeker)| Appointment {
            occasion: QuestionId(occasion),
            tick,
            with: AgentId(with),
            is_seeker,
        }))
    }
}
