//! memif 2.0: packets through shared memory, set up over a Unix socket.
//!
//! Threads of this module shake hands and watch each connection. They leave the finished rings at
//! an [`Endpoint`](link::Endpoint), where the queues' own threads pick them up.

#![allow(unsafe_code)]

mod client;
mod copying;
mod link;
mod message;
mod queue;
mod ring;
mod server;
mod siblings;
mod socket;
mod spec;
mod zero_copy;

use std::{collections::HashMap, sync::Arc};

use penstock_runtime::Pool;
pub(crate) use socket::check as check_socket;
pub use spec::{Role, Secret, Socket, Spec};
pub(crate) use spec::{check_together, queue_count};

use crate::{Device, Port, PortError, TOO_LONG, threads::Threads};
use link::Endpoint;

pub(crate) fn open_all(specs: &[(&str, &Spec)], pool: &Arc<Pool>) -> Result<Vec<Device>, PortError> {
    let endpoints: Vec<_> = specs.iter().map(|(name, spec)| Arc::new(Endpoint::new(name, spec))).collect();
    let mut threads = Threads::new("memif")?;
    // A socket listens only once all its ids are known, as some clients never try twice.
    let mut served: HashMap<_, Vec<Arc<Endpoint>>> = HashMap::new();
    for endpoint in &endpoints {
        if endpoint.spec.role == Role::Server {
            served.entry(endpoint.spec.socket.place()).or_default().push(Arc::clone(endpoint));
        }
    }
    for endpoints in served.into_values() {
        let listener = socket::Listener::bind(&endpoints[0].spec.socket)?;
        threads.spawn(move |stop| server::serve(&listener, &endpoints, stop))?;
    }
    for endpoint in endpoints.iter().filter(|endpoint| endpoint.spec.role == Role::Client) {
        let (endpoint, pool) = (Arc::clone(endpoint), Arc::clone(pool));
        threads.spawn(move |stop| client::keep_connected(&endpoint, &pool, stop))?;
    }
    let threads = Arc::new(threads);
    let device = |endpoint: &Arc<Endpoint>| {
        let queue = |index| Box::new(queue::Queue::new(Arc::clone(endpoint), index)) as Box<dyn Port>;
        Device {
            queues: (0..endpoint.spec.queues).map(queue).collect(),
            keeper: Box::new(Arc::clone(&threads)),
            flow_offload: None,
        }
    };
    Ok(endpoints.iter().map(device).collect())
}
