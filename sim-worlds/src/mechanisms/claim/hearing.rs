//! Delivers a claim to those who are told it, who may believe it.

use sim_core::{Change, Changes, Edit, Event, Memory, MemoryDetail, Outcome, Tick, TickError};

use super::{Claim, ClaimMessage};
use crate::decision::speech::ConversationTurn;
use crate::expr::Scope;
use crate::mechanisms::repertoire::{Learning, LearningWay};
use crate::runtime::{EvalContext, parallel_collect, parallel_parts, set_stat};

impl ClaimMessage {
    /// Returns the listener's scope, with the teller as the other.
    fn scope<'a>(&self, context: &'a EvalContext<'_>) -> Scope<'a> {
        let place = self.announcement.as_ref().and_then(|announcement| announcement.place);
        context.scope(self.listener).with(self.teller).at(place)
    }
}

impl Claim {
    /// Counts that each listener has been told, afresh if it has not heard this announcement before.
    fn expose(&self, tick: &mut Tick<'_>, messages: &[&ClaimMessage]) {
        let society = &tick.society();
        let mut changes = Vec::new();
        for &&ClaimMessage { teller, listener: agent, ref announcement, .. } in messages {
            if self.is_taken(society, teller, agent) {
                continue;
            }
            if let Some((rules, told)) = self.announcements.as_ref().zip(announcement.as_ref())
                && rules.known_to(society, agent).is_none_or(|known| known.source != told.source)
            {
                changes.extend(rules.noted(agent, told));
                changes
                    .extend([self.exposures, self.reached].map(|note| set_stat(agent, note, 0.0)));
            }
            changes.push(Change::Stat { agent, stat: self.exposures, edit: Edit::Add(1.0) });
        }
        tick.apply(changes);
    }

    /// Delivers the `messages`, no two of which may have the same listener.
    pub(super) fn hear(
        &self,
        tick: &mut Tick<'_>,
        round: u32,
        messages: &[&ClaimMessage],
    ) -> Result<(), TickError> {
        self.expose(tick, messages);
        let builder = &self.hear;
        let _span = builder.span();
        let context = EvalContext::new(tick, self.hear.domain.and("when"));
        let asked = parallel_collect(messages.len(), |index, out| {
            let &ClaimMessage { teller, listener, ref line, ref words, .. } = messages[index];
            let scope = &mut messages[index].scope(&context);
            if !self.is_taken(scope.society, teller, listener) && builder.when.holds(scope)? {
                let words =
                    words.clone().into_iter().chain(line.clone().map(|line| (teller, line)));
                out.push((index, builder.question_about(scope, words)?));
            }
            Ok(())
        })?;
        let (asked_indices, questions): (Vec<usize>, _) = asked.into_iter().unzip();
        let outcomes = tick.choose(builder.observation.id, round, questions)?;
        let turn = |&position: &usize| {
            Some(ConversationTurn {
                conversation: messages[position].conversation,
                number: 1,
                turns_left: 0,
                is_heard: true,
            })
        };
        let lines = builder.speak(
            tick,
            round,
            &outcomes,
            &asked_indices.iter().map(turn).collect::<Vec<_>>(),
        )?;
        let context = EvalContext::new(tick, builder.domain);
        // A message that is not put as a question stays behind the one before it.
        let asked_before =
            |index: usize| asked_indices.partition_point(|&asked| asked <= index).checked_sub(1);
        let mut order: Vec<_> = (0..messages.len()).collect();
        if builder.is_contested() {
            let priorities = context.round(u32::MAX).priorities(&outcomes, |outcome| outcome.agent);
            order.sort_by_cached_key(|&index| {
                asked_before(index).map(|position| priorities[position])
            });
        }
        let changes = parallel_parts(order.len(), |at, out| {
            let index = order[at];
            let message = messages[index];
            let scope = &mut message.scope(&context);
            let answer = asked_indices
                .binary_search(&index)
                .ok()
                .map(|position| (&outcomes[position], &lines[position]));
            if let Some((outcome, line)) = answer {
                builder.changes(scope, outcome, line.as_ref(), out)?;
            }
            self.deliver(scope, message, answer.map(|(outcome, _)| outcome), out);
            Ok(())
        })?;
        tick.apply_lists(&changes);
        Ok(())
    }

    /// Updates the listener's certainty and memory. The scope's amount is the share of doubt that
    /// the message removes.
    fn deliver(
        &self,
        scope: &Scope<'_>,
        message: &ClaimMessage,
        outcome: Option<&Outcome>,
        out: &mut Changes,
    ) {
        let &ClaimMessage { teller, listener: agent, .. } = message;
        let society = scope.society;
        let held = society.stat(agent, self.certainty);
        let gain = (1.0 - held) * scope.amounts[0].clamp(0.0, 1.0);
        out.push(Change::Stat { agent, stat: self.certainty, edit: Edit::Add(gain) });
        if gain > 0.0 && society.stat(agent, self.reached) == 0.0 {
            let event =
                Event::between(self.event, agent, teller, outcome.map(|outcome| outcome.decision));
            out.extend(self.mark_reached(event, society.stat(teller, self.hops) + 1.0));
            let announced = self.announcements.as_ref().zip(message.announcement.as_ref());
            out.extend(announced.map(|(rules, told)| rules.source_event(event, told)));
        }
        if let Some(told) = &message.announcement {
            let decision = outcome.map(|outcome| outcome.decision);
            let invention = Some(told.invention);
            out.act(Learning {
                agent,
                teacher: teller,
                invention,
                way: LearningWay::Hearing,
                decision,
            });
        }
        let certainty = if self.is_taken(society, teller, agent) { 0.0 } else { held + gain };
        let hearsay = Some((teller, certainty as f32));
        let quote = message.words.clone().map(|(_, words)| words).or(message.line.clone());
        let detail = MemoryDetail { quote, hearsay, ..MemoryDetail::default() };
        let memory = Memory::new(scope.tick, self.memory, Some(teller), detail);
        out.push(Change::Remember { agent, memory });
    }
}
