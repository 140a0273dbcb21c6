//! Stateful traffic: transactions between a client side, and a server side that answers what arrives.
//!
//! A [`Scenario`] says who talks to whom, and runs a [`Trial`] on the ports of a
//! [`Generator`](penstock_traffic::Generator). Either side may also run alone, against a real host.

#![forbid(unsafe_code)]

mod client;
mod frame;
mod hosts;
mod kind;
mod link;
mod outcome;
mod run;
mod scenario;
mod scramble;
mod serve;
mod server;
mod trial;

pub use hosts::{NextHop, Side};
pub use kind::Kind;
pub use outcome::{Ignored, Outcome, Packets, Served, Transactions};
pub use scenario::Scenario;
pub use trial::Trial;
