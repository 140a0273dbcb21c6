//! The node agent, its manifests, and benchmarks as Kubernetes Jobs.

#![forbid(unsafe_code)]

pub mod agent;
pub mod client;
pub mod jobs;
pub mod manifests;

pub use client::Error;

/// The namespace that the manifests and `bench --kube` use unless they are told another.
pub const NAMESPACE: &str = "penstock";
/// The image, likewise.
pub const IMAGE: &str = concat!("penstock:", env!("CARGO_PKG_VERSION"));
/// Where the program is in the image.
pub const PROGRAM: &str = "/usr/local/bin/penstock";
