//! Adds up a trial, and says what limited it.

use penstock_ports::kernel::OVERRUN;
use penstock_runtime::Context;
use penstock_traffic::{Limit, MOST_HELD_UP};

use super::Run;
use crate::{Ignored, Outcome, client::Session, link::Link};

impl<S: Session> Run<'_, S> {
    pub fn outcome(&self) -> Outcome {
        let (shared, kind) = (&self.client.shared, self.scenario.kind);
        let (mut transactions, mut packets) = (shared.transactions, shared.packets);
        transactions.asked = self.asked;
        // Another's server may leave out its bare acknowledgements, and does not show that it had ours.
        let each = if self.far.is_none() && kind.is_tcp() {
            4 + 2 * u64::from(kind.rounds())
        } else {
            kind.packets()
        };
        packets.expected = self.asked * each;
        packets.sent = self.links().map(|link| link.sent).sum();
        packets.surplus += shared.retransmitted;
        if let Some((server, _)) = &self.far {
            packets.received += server.bare_acks.min(shared.due_acks);
            packets.surplus += server.bare_acks.saturating_sub(shared.due_acks + shared.extra_acks);
        }
        let sum = |count: fn(&Ignored) -> u64| self.links().map(|link| count(&link.ignored)).sum();
        let ignored = Ignored {
            stray: sum(|ignored| ignored.stray),
            damaged: sum(|ignored| ignored.damaged),
            foreign: sum(|ignored| ignored.foreign),
        };
        let seconds = self.duration.as_secs_f64();
        let outcome = Outcome { kind, seconds, transactions, packets, ignored, limited_by: None };
        Outcome { limited_by: (outcome.lost() > 0).then(|| self.limit(&outcome)), ..outcome }
    }

    /// The device is blamed only for what the generator's own delays cannot explain.
    fn limit(&self, outcome: &Outcome) -> Limit {
        let shared = &self.client.shared;
        let mishaps = shared.transactions.started - shared.transactions.completed + shared.retransmitted;
        let piled_up: u64 = self.links().map(|link| link.piled_up).sum();
        let own = piled_up + overruns(self.context) - self.earlier_overruns;
        let was_late = self.backlog.lagged as f64 > MOST_HELD_UP * self.duration.as_nanos() as f64;
        match self.backlog.chief_cause() {
            _ if self.lost_link || !self.links().all(Link::is_up) => Limit::Link,
            // No delay of the generator's loses every packet.
            _ if outcome.packets.sent > 0 && outcome.packets.received == 0 && own == 0 => Limit::Device,
            Some(cause) if outcome.unstarted() > 0 => cause,
            _ if was_late || mishaps.max(1) <= own => Limit::Generator,
            _ => Limit::Device,
        }
    }
}

/// The frames that the kernel has dropped because they were not read in time.
pub fn overruns(context: &Context) -> u64 {
    let counts = context.drops.counts();
    counts.iter().filter(|(reason, _)| *reason == OVERRUN.0).map(|(_, count)| count).sum()
}
