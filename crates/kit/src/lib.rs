//! The library's public items. Programs reach them through the `penstock` crate.

mod builder;
mod caches;
mod checksums;
mod error;
pub mod esp;
pub mod ipv4;
pub mod lab;
mod packet;
pub mod plugin;
pub mod pool;
mod port;
pub mod ring;
mod runtime;
mod secondary;
pub mod tables;
mod timers;

pub use builder::Builder;
pub use checksums::mend_checksums;
pub use error::Error;
pub use packet::Packet;
pub use penstock_dataplane::plugin::{Flow, NoRoom};
pub use port::Port;
pub use runtime::{Runtime, WorkerHandle};
pub use timers::{Timer, Timers};
