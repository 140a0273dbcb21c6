//! Generators and devices on other machines.
//!
//! The controller and a node's agent exchange lines of JSON, strictly in turn and several times a
//! second, so that each soon knows when the other is gone. A node is told a workload's name and shape,
//! and builds the tables and frames itself: it is never sent a command, a file or a key.

mod agent;
mod link;
mod message;
mod remote;
mod work;

pub use agent::{Agent, PATH, PROTOCOL};
pub(crate) use link::Link;
pub(crate) use message::Request;
pub(crate) use remote::{Deployed, deploy};
