//! Streams of any frames, each started, stopped and counted by itself.
//!
//! A [`Stream`] is a [`Template`] of headers or a [`Recording`], with a [`Pace`]. An [`Engine`] owns
//! the ports and the threads that send streams and sort what comes back. A [`Trial`] runs a set of
//! them once.

#![forbid(unsafe_code)]

mod engine;
mod frame;
mod neighbors;
mod pace;
mod recording;
mod stamp;
mod trial;

use std::sync::Arc;

pub use engine::{Capture, Engine, PortCounts, Running, StreamCounts, Workers};
pub use frame::{Field, Flaw, Header, Kind, Notation, Pattern, Size, Template, Values};
pub use neighbors::Station;
pub use pace::{Pace, Timing};
use penstock_packet::ethernet::FCS_LEN;
pub use recording::Recording;
pub use stamp::Tracking;
pub use trial::{Progress, Report, StreamReport, Trial, TrialError};

/// The most streams that an engine is given at once.
pub const MOST_STREAMS: usize = 1024;
/// The most ports of an engine.
pub const MOST_PORTS: usize = 64;

/// Frames of one description, from one port.
#[derive(Clone)]
pub struct Stream {
    /// For messages.
    pub name: String,
    /// The port that sends it.
    pub from: usize,
    /// The ports on which its frames count as received.
    pub to: Vec<usize>,
    /// Its frames.
    pub content: Content,
    /// When they are due.
    pub pace: Pace,
    /// The router whose MAC address a [`Trial`] finds, and sends its frames to.
    pub next_hop: Option<std::net::IpAddr>,
}

/// Where a stream's frames come from.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Content {
    Built(Arc<Template>),
    Recorded(Arc<Recording>),
}

impl Content {
    /// The mean size of a frame, FCS included.
    pub fn mean_size(&self) -> f64 {
        FCS_LEN as f64
            + match self {
                Self::Built(template) => template.mean_len(),
                Self::Recorded(recording) => recording.mean_len(),
            }
    }

    /// What can be told of its frames when they come back.
    pub fn tracking(&self) -> Tracking {
        match self {
            Self::Built(template) => template.tracking,
            Self::Recorded(_) => Tracking::None,
        }
    }
}
