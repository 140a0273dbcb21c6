//! A server of the Open Traffic Generator API: the part of it that sends and counts flows between ports.

#![forbid(unsafe_code)]

mod allow;
mod captures;
mod config;
mod control;
mod http;
mod metrics;
mod node;
mod service;
mod test_bed;

pub use allow::Allowance;
pub use http::serve;
pub use service::{Service, Settings};

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Refusal {
    /// The request is at fault.
    Invalid(String),
    /// A device is.
    Failed(String),
}

impl From<penstock_ports::PortError> for Refusal {
    fn from(error: penstock_ports::PortError) -> Self {
        match error {
            penstock_ports::PortError::BadInput(message) => Self::Invalid(message),
            penstock_ports::PortError::Failed(message) => Self::Failed(message),
        }
    }
}
