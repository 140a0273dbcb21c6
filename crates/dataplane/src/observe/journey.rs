//! What became of a traced packet.

use penstock_packet::Layers;
use penstock_runtime::Packet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A packet that a device received, and its way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Journey {
    /// When it came, in nanoseconds since the Unix epoch.
    pub time_ns: u64,
    /// The port that it came by.
    pub from: String,
    /// What became of it.
    #[serde(flatten)]
    pub way: Way,
}

/// One packet's way through the stages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Way {
    /// The packet as it was at first, for people.
    pub packet: String,
    /// In their order.
    pub steps: Vec<Step>,
    /// How it ended.
    #[serde(flatten)]
    pub fate: Fate,
}

/// A visit to a stage, or the crossing of a virtual port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// The stage's name, or `receive PORT` or `send PORT`.
    pub stage: String,
    /// What the stage went by and what it changed, for people.
    pub notes: Vec<String>,
    /// The packets that the stage made or let go because of this one.
    pub made: Vec<Way>,
}

/// The end of a packet's way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "fate", rename_all = "kebab-case")]
pub enum Fate {
    /// It was given to a device.
    Sent {
        /// That device's port.
        to: String,
    },
    /// It was dropped.
    Dropped {
        /// The name that the drop is counted under.
        drop: String,
        /// The reason, for people.
        cause: String,
    },
    /// It ended here as it should, like an echo request that was answered.
    Consumed,
    /// It waits in a stage, as for a neighbour's address.
    Held,
}

impl Fate {
    pub(crate) fn dropped(reason: &str) -> Self {
        Self::Dropped { drop: reason.into(), cause: super::causes::of(reason).into() }
    }
}

impl Way {
    pub(crate) fn layers(packet: &Packet) -> Layers<'_> {
        Layers::new(packet.head(), packet.len())
    }

    fn made(&self) -> impl Iterator<Item = &Self> {
        self.steps.iter().flat_map(|step| &step.made)
    }

    /// Whether it, or a packet made because of it, was dropped.
    pub(super) fn has_drop(&self) -> bool {
        matches!(self.fate, Fate::Dropped { .. }) || self.made().any(Self::has_drop)
    }

    /// Its steps and its end, with those of the packets made because of it.
    pub(super) fn size(&self) -> usize {
        1 + self.steps.len() + self.made().map(Self::size).sum::<usize>()
    }
}
