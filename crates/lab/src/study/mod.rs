//! The study of isolation: who gets which cores, and the neighbour that wants them all.

mod cgroups;
mod fittings;
mod in_pods;
mod neighbour;
mod plan;
mod qperf;
mod room;
mod seats;
mod stage;
mod wire;

pub(crate) use cgroups::clear_leftovers;
pub(crate) use plan::{forwarder_contests, socket_contests};
pub(crate) use qperf::Sockets;
pub(crate) use room::Room;
pub(crate) use stage::{SETTLING, Stage};
pub(crate) use wire::Wire;
