//! penstock against a real etcd and kube-apiserver on loopback. There is no kubelet.

mod agent;
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod jobs;
mod manifests;
mod node;
