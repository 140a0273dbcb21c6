use std::{ops::RangeInclusive, time::Duration};

use crate::PortIndex;

/// A learning bridge.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct BridgeSettings {
    pub name: String,
    pub ports: Vec<PortIndex>,
    /// The most addresses that it learns. Frames for any others are flooded.
    pub max_macs: usize,
    /// How long it remembers a silent station.
    pub ageing: Duration,
}

impl BridgeSettings {
    /// The most ports in one bridge, any routed interface among them.
    pub const MOST_PORTS: usize = 1024;
    /// What `max_macs` may be. Memory follows the addresses learned, not this limit.
    pub const MAX_MACS: RangeInclusive<usize> = 0..=1 << 24;
    /// `max_macs` where none is given.
    pub const DEFAULT_MAX_MACS: usize = 1 << 20;
    /// What `ageing` may be.
    pub const AGEING: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(1_000_000);
    /// `ageing` where none is given, as IEEE 802.1D recommends.
    pub const DEFAULT_AGEING: Duration = Duration::from_secs(300);
}
