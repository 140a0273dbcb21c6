//! The node agent, its manifests, and benchmarks as Kubernetes Jobs.

#![forbid(unsafe_code)]
