//! Look-up and rewrite in one loop, for a large IPv4 table. Each look-up there misses the caches, and
//! earlier packets are rewritten in the meantime.
//!
//! The packets that it leaves are handled afterwards. A neighbour's new address may so take until the
//! next batch to hold, as it may when another worker hears it.

use penstock_runtime::{BATCH, Packet};
use penstock_tables::prefix::TwoSteps;

use super::{
    forward::{Family, destination, rewrite_one},
    next_hops::{self, Slot},
};
use crate::stage::Edge;

/// How many packets early a look-up starts.
const AHEAD: usize = 48;
/// A packet that is left costs more than in the usual loops, so at most one in so many should be.
const FEW_LEFT: usize = 8;
/// The usual loops get so many batches after one that leaves more, as traffic to groups or tunnels does.
const BATCHES_OF_REST: u8 = 64;

#[derive(Default)]
pub struct OnePass {
    /// The positions in the last batch of the packets that need more, in order.
    pub left: Vec<u8>,
    resting: u8,
}

impl OnePass {
    /// Whether it may be tried on the next batch.
    #[inline(always)]
    pub fn has_rested(&mut self) -> bool {
        self.resting = self.resting.saturating_sub(1);
        self.resting == 0
    }

    /// Does nothing and says false, unless `table` has the value for the first packet.
    #[inline(always)]
    pub fn run<F: Family>(
        &mut self,
        table: impl TwoSteps,
        rewrites: &[Slot],
        packets: &mut [Packet],
        edges: &mut [Edge],
    ) -> bool {
        if packets.first().and_then(|first| table.read(table.locate(*destination::<F>(first)))).is_none() {
            return false;
        }
        let (count, mut places) = (packets.len().min(edges.len()).min(BATCH), [0; BATCH]);
        for n in 0..count.min(AHEAD) {
            places[n] = table.locate(*destination::<F>(&packets[n]));
        }
        self.left.clear();
        for n in 0..count {
            if n + AHEAD < count {
                places[(n + AHEAD) % BATCH] = table.locate(*destination::<F>(&packets[n + AHEAD]));
            }
            let rewrite = table.read(places[n]).map(|hop| next_hops::load(&rewrites[hop as usize]));
            match rewrite.and_then(|rewrite| rewrite_one::<F>(rewrite, &mut packets[n])) {
                Some(edge) => edges[n] = edge,
                None => self.leave(n),
            }
        }
        if self.left.len() > count / FEW_LEFT {
            self.resting = BATCHES_OF_REST;
        }
        true
    }

    #[cold]
    fn leave(&mut self, position: usize) {
        self.left.push(position as u8);
    }
}
