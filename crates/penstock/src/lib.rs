//! A user-space data plane, and the parts to write a network function of your own in safe Rust.
//!
//! - To add a step to the data plane, write a [`plugin`] and give it to [`Program`].
//! - To own the whole loop, start a [`Runtime`], and move [`Packet`]s between its [`Port`]s. [`ipv4`] and
//!   [`esp`] work on those.
//! - Either can use the [`ring`]s, [`pool`]s, [`tables`] and [`Timers`].
//! - To test one, send it traffic and search for its limit with [`lab`].
//!
//! This sends back all that a device receives, until Ctrl-C:
//!
//! ```no_run
//! let (runtime, mut ports) = penstock::Runtime::builder().device("xdp:eth1").start()?;
//! runtime.stop_on_signals()?;
//! let worker = runtime.spawn(0, move |runtime| {
//!     let mut packets = Vec::new();
//!     while runtime.is_running() {
//!         ports[0].receive(&mut packets);
//!         ports[0].send(&mut packets);
//!         packets.clear();
//!     }
//! })?;
//! worker.join()?;
//! # Ok::<(), penstock::Error>(())
//! ```

#![forbid(unsafe_code)]

mod change_options;
mod cli;
mod commands;
mod control_option;
mod counters;
mod db_option;
mod failure;
mod journeys;
mod logging;
mod output;
mod rivals;
mod signals;
mod trend_options;
mod watching;

pub use cli::Program;
pub(crate) use failure::Failure;
#[doc(inline)]
pub use penstock_kit::{
    Builder, Error, Flow, NoRoom, Packet, Port, Runtime, Timer, Timers, WorkerHandle, esp, ipv4, lab,
    mend_checksums, plugin, pool, ring, tables,
};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/tutorial.md")]
mod tutorial {}
