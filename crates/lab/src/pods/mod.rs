//! A suite on Kubernetes: the pieces that it is cut into, and how one piece is run across several pods.
//!
//! One pod measures. In a study, each device, network function and neighbour has a pod of its own, whose
//! [`host`] starts there what the first asks for. They share a folder and the node's process ids, so the lab
//! watches, suspends and times such a process as it does any other.

mod lodging;
mod piece;
mod seating;

pub(crate) use lodging::{Door, lodger_of};
pub use lodging::{enter, host};
pub use piece::{Piece, Tenant, pieces};
pub(crate) use seating::Pods;
