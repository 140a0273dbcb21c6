use penstock_traffic::Limit;
use serde::{Deserialize, Serialize};

use crate::Kind;

/// What became of a trial's transactions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transactions {
    /// Those that the load called for.
    pub asked: u64,
    /// Those that began in time.
    pub started: u64,
    /// Those that had an answer: a connection was established, or a UDP reply came.
    pub established: u64,
    /// Those that went through to their end.
    pub completed: u64,
    /// Those that the far end reset, or closed too soon.
    pub reset: u64,
}

/// What became of a trial's packets, both ways.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packets {
    /// Those of the transactions asked. A lone client leaves out bare acknowledgements.
    pub expected: u64,
    /// All that the ports took, but for ARP.
    pub sent: u64,
    /// Those of the expected that are known to have arrived, each counted once.
    pub received: u64,
    /// Those that were sent again, or arrived again.
    pub surplus: u64,
}

/// Frames that arrived, and count for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ignored {
    /// To the right address and port, but of no present transaction.
    pub stray: u64,
    /// With a wrong length or checksum.
    pub damaged: u64,
    /// Any other traffic.
    pub foreign: u64,
}

/// The outcome of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Outcome {
    pub kind: Kind,
    /// The time in which transactions were to start: less than was asked only if it was stopped.
    pub seconds: f64,
    pub transactions: Transactions,
    pub packets: Packets,
    pub ignored: Ignored,
    /// Why there was loss, if there was.
    pub limited_by: Option<Limit>,
}

impl Outcome {
    /// The transactions that never began. They count as failed.
    pub fn unstarted(&self) -> u64 {
        self.transactions.asked - self.transactions.started
    }

    /// How many there should be of what its kind counts: transactions, or packets.
    pub fn intended(&self) -> u64 {
        if self.kind.is_cps() { self.transactions.asked } else { self.packets.expected }
    }

    /// How many of the [`intended`](Self::intended) failed. A surplus packet counts as a lost one.
    pub fn lost(&self) -> u64 {
        let Packets { received, surplus, .. } = self.packets;
        let good =
            if self.kind.is_cps() { self.transactions.established } else { received.saturating_sub(surplus) };
        self.intended().saturating_sub(good)
    }

    /// From 0 to 1.
    pub fn loss_ratio(&self) -> f64 {
        self.lost() as f64 / self.intended().max(1) as f64
    }
}

/// What a lone server answered. It keeps no state, so it counts a retransmission again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Served {
    pub seconds: f64,
    /// SYNs.
    pub opened: u64,
    /// Datagrams, and segments with data.
    pub requests: u64,
    /// FINs.
    pub closed: u64,
    /// Resets from clients.
    pub reset: u64,
    /// Packets that the port took.
    pub sent: u64,
    pub ignored: Ignored,
}
