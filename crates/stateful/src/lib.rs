//! Stateful traffic: transactions between a client side, and a server side that answers what arrives.
//!
//! A [`Scenario`] says who talks to whom, and runs a [`Trial`] on the ports of a
//! [`Generator`](penstock_traffic::Generator). Either side may also run alone, against a real host.

#![forbid(unsafe_code)]

mod arp;
mod client;
mod frame;
mod link;
mod outcome;
mod run;
mod scenario;
mod server;
mod trial;

pub use outcome::{Ignored, Outcome, Packets, Served, Transactions};
pub use scenario::{Kind, NextHop, Scenario, Side};
pub use trial::Trial;
