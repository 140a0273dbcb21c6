//! Pods that the kubelet has granted no port, or not the one that they name.

use std::{fs::File, path::Path, process::Output};

use penstock_control::attachments::records::Records;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    namespace::shell,
    rig::{BRIDGE, CONTROL, Node, assert_failed, grant, network, on_node, succeeded},
};

/// The pod's UID is its name.
fn call(node: &Node, command: &str, pod: &str, config: &Value) -> Output {
    let arguments = format!("IgnoreUnknown=1;K8S_POD_UID={pod}");
    node.call_with(command, pod, &config.to_string(), &[("CNI_ARGS", &arguments)])
}

fn chained() -> Value {
    let earlier = json!({"cniVersion": "1.1.0", "interfaces": [{"name": "eth0", "sandbox": "/run/netns/a"}]});
    network(json!({"kind": "memif", "interface": "net1", "prevResult": earlier}))
}

#[test]
fn needs_cni_to_give_a_device_only_to_the_pod_that_was_granted_it() {
    on_node(BRIDGE, |node| {
        ["p0", "p1", "p2"].into_iter().for_each(|id| node.allocate(id));
        grant(&[("a", "penstock/port", &["p0", "p1"]), ("b", "penstock/port", &["p2"])]);
        for config in [
            network(json!({"kind": "memif", "deviceID": "p1"})),
            network(json!({"kind": "vhost-user", "runtimeConfig": {"deviceID": "p1"}})),
        ] {
            for pod in ["b", "c"] {
                assert_failed(call(node, "ADD", pod, &config), 7, "p1, which the kubelet has not granted");
                node.assert_bare();
            }
            let result = succeeded(call(node, "ADD", "a", &config));
            assert!(result["interfaces"][0]["socketPath"].as_str().unwrap().contains("/p1/"));
            succeeded(call(node, "DEL", "a", &config));
        }
    });
}

#[test]
fn needs_cni_to_name_a_wrong_kubelet_folder() {
    on_node(BRIDGE, |node| {
        let mut config = chained();
        config["kubeletDir"] = json!("/var/lib/other");
        assert_failed(call(node, "ADD", "a", &config), 7, "/var/lib/other/device-plugins; set `kubeletDir`");
        succeeded(call(node, "DEL", "a", &config));
        // A kubelet that has granted nothing may have no record yet.
        shell("mkdir -p /var/lib/other/device-plugins");
        assert_eq!(succeeded(call(node, "ADD", "a", &config)), config["prevResult"]);
    });
}

#[test]
fn needs_cni_to_pass_a_pod_with_no_port_by_while_the_data_plane_hangs() {
    on_node(BRIDGE, |node| {
        grant(&[("b", "penstock/port", &["p0"])]);
        node.data_plane.as_ref().unwrap().signal(Signal::STOP);
        // As an ADD that waits on the data plane holds it.
        let _lock: File = Records::beside(Path::new(CONTROL)).lock().unwrap();
        let config = chained();
        assert_eq!(succeeded(call(node, "ADD", "a", &config)), config["prevResult"]);
        succeeded(call(node, "CHECK", "a", &config));
        let deleted = call(node, "DEL", "a", &config);
        assert!(String::from_utf8_lossy(&deleted.stderr).contains("is silent"), "{deleted:?}");
        succeeded(deleted);
        node.data_plane.as_ref().unwrap().signal(Signal::CONT);
        node.assert_bare();
    });
}
