//! The CNI plugin on a node that is a network namespace, and the program in a pod.

mod calls;
#[path = "../common/mod.rs"]
mod common;
mod grants;
// The ports' own tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../ports/tests/conformance/namespace.rs"]
mod namespace;
#[allow(dead_code)]
#[path = "../memif/peer/mod.rs"]
mod peer;
mod pods;
mod refusals;
mod rig;
mod sockets;
mod veth;
