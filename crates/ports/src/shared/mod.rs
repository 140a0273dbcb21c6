//! A port whose other end is a second process that maps this one's pool: only descriptors move.
//!
//! The primary opens `shared:NAME`, and a secondary calls [`attach`]. The primary notes in a
//! [`Ledger`](ledger::Ledger) each buffer that is with the secondary. It takes those back when the
//! secondary's socket closes, which its pool puts off for as long as any of its packets is out.

#![allow(unsafe_code)]

mod attach;
mod borrower;
mod lane;
mod ledger;
mod lender;
mod message;
mod ring;
mod server;
mod session;
mod spec;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use attach::{Attached, attach};
use penstock_runtime::Pool;
pub(crate) use spec::check_together;
pub use spec::{Name, Spec};

use crate::{Device, Port, PortError, threads::Threads};

/// How the other process broke the rules of its rings.
type Fault = &'static str;

pub(crate) fn open(name: &str, spec: &Spec, pool: &Arc<Pool>) -> Result<Device, PortError> {
    let server = server::Server::bind(name, spec, pool)?;
    let queue = |berth| Box::new(lender::Queue::new(Arc::clone(berth))) as Box<dyn Port>;
    let queues = server.offer.berths.iter().map(queue).collect();
    let mut threads = Threads::new("shared")?;
    threads.spawn(move |stop| server.serve(stop))?;
    Ok(Device { queues, keeper: Box::new(threads), flow_offload: None })
}
