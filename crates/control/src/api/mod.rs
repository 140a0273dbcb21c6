//! The HTTP API: a module for each group of endpoints, with the documents that they exchange.
//!
//! All handlers share one thread, so one that may wait does its work in `blocking` or `stream`.

mod endpoint;
pub mod observe;
pub mod openapi;
mod refusal;
pub mod stats;
mod work;

pub(crate) use endpoint::Endpoint;
pub use refusal::Refusal;
pub use work::{Sink, blocking, stream};

pub(crate) fn endpoints() -> Vec<Endpoint> {
    let groups = [
        // Add a group here.
        stats::endpoints(),
        observe::endpoints(),
        openapi::endpoints(),
    ];
    groups.into_iter().flatten().collect()
}
