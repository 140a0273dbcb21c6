//! Routes that reach `penstock run` through Linux.

mod bird;
#[path = "../common/mod.rs"]
mod common;
// The ports' own tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../ports/tests/conformance/namespace.rs"]
mod namespace;
mod tables;
mod taps;

use common::run::Run;
use serde_json::Value;

/// Runs `test` in namespaces whose new interfaces have IPv6.
fn within(test: impl FnOnce()) {
    namespace::within(|| {
        namespace::shell("echo 0 > /proc/sys/net/ipv6/conf/default/disable_ipv6; ip link set lo up");
        test();
    });
}

/// What `ip -json` says.
fn ip(command: &str) -> Vec<Value> {
    serde_json::from_str(&namespace::shell(&format!("ip -json {command}"))).unwrap()
}

/// The routes that have come from Linux.
fn mirrored(run: &Run) -> Vec<Value> {
    let Value::Array(routes) = run.show("routes") else { panic!("the routes are no list") };
    routes.into_iter().filter(|route| route["owner"] == "linux").collect()
}
