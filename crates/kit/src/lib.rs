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

// Which types may cross threads is promised too, and a private field could change it unnoticed.
const _: () = {
    use std::net::Ipv4Addr;

    const fn sent<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<(Error, Flow, Packet, Runtime, Timers<u8>, esp::Decryptor, plugin::Counter, plugin::PortId)>();
    shared::<(tables::PrefixTable<Ipv4Addr>, tables::FlowTable<Flow, u8>, tables::RuleTable, pool::Pool<u8>)>(
    );
    sent::<(
        Port,
        esp::Encryptor,
        tables::PrefixReader<Ipv4Addr>,
        ring::Producer<Packet>,
        ring::Consumer<Packet>,
    )>();
};
