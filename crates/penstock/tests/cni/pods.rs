//! What a pod was granted, as the SR-IOV device plugin, Multus and the kubelet tell it.

use std::{fs, process::Command};

use penstock_host::{CpuList, Topology, usable_cpus};
use serde_json::{Value, json};

use crate::{
    common::{
        eventually, port,
        process::{Folder, Process},
    },
    namespace::shell,
    rig::{BRIDGE, Node, PENSTOCK, network, on_node, succeeded},
};

/// In a PCI domain that no machine has. No test opens them.
const FUNCTIONS: [(&str, &str); 3] = [
    ("PCIDEVICE_INTEL_COM_SRIOV_DPDK", "fff0:18:02.1,fff0:18:02.2"),
    ("PCIDEVICE_INTEL_COM_SRIOV_DPDK_INFO", r#"{"fff0:18:02.1":{"generic":{"deviceID":"fff0:18:02.1"}}}"#),
    ("PCIDEVICE_INTEL_COM_KERNEL", "fff0:18:02.3"),
];

fn status() -> Value {
    let function = |name, interface, address| {
        let info = json!({"type": "pci", "version": "1.1.0", "pci": {"pci-address": address}});
        json!({"name": name, "interface": interface, "ips": ["10.1.0.5"], "mac": "02:00:00:00:00:05", "device-info": info})
    };
    let control = json!({"type": "memif", "memif": {"role": "slave", "path": "/run/penstock/control.sock"}});
    json!([
        {"name": "cluster", "interface": "eth7", "default": true, "dns": {}},
        function("lab/left", "net1", "fff0:18:02.2"),
        function("lab/right", "net2", "fff0:18:02.1"),
        function("lab/slow", "net3", "fff0:18:02.3"),
        function("lab/anothers", "net4", "fff0:18:02.4"),
        {"name": "lab/forged", "interface": "net5", "device-info": control},
        {"name": "lab/option", "interface": "a,queues=2"},
    ])
}

/// The downward API's file of all annotations.
fn annotations(status: &Value) -> String {
    format!("a=\"b\"\nk8s.v1.cni.cncf.io/network-status={}\nz=\"[\"", json!(format!("{status:#}")))
}

/// What the data plane would make of a port on `device`, or why not.
fn planned(node: &Node, device: &str) -> String {
    node.folder.write("new.toml", format!("{BRIDGE}{}", port("a", device)));
    let output = node.penstock("apply new.toml --dry-run").output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 2)), "{output:?}");
    String::from_utf8_lossy(if output.status.success() { &output.stdout } else { &output.stderr }).into()
}

#[test]
fn needs_cni_to_name_granted_functions_by_their_networks() {
    on_node(BRIDGE, |node| {
        shell("mount -t tmpfs tmpfs /sys/bus; mkdir -p /sys/bus/pci/devices/fff0:18:02.3/net/net3");
        node.start(&[&FUNCTIONS[..], &[("PENSTOCK_NETWORK_STATUS", "/run/status")]].concat());
        let windows = format!("\u{feff}{:#}\n", status()).replace('\n', "\r\n");
        for text in [annotations(&status()), status().to_string(), windows] {
            fs::write("/run/status", text).unwrap();
            let left = planned(node, "network:left");
            assert!(left.contains("\"dpdk:fff0:18:02.2\""), "{left}");
        }
        for (device, wanted) in [
            ("lab/right,ring=512", "\"dpdk:fff0:18:02.1,ring=512\""),
            ("net1", "\"dpdk:fff0:18:02.2\""),
            ("intel.com/sriov_dpdk,index=1", "\"dpdk:fff0:18:02.2\""),
            ("slow", "\"packet:net3\""),
            ("slow,kind=dpdk", "\"dpdk:fff0:18:02.3\""),
            ("cluster,kind=xdp", "\"xdp:eth7\""),
            ("intel.com/sriov_dpdk", "has 2 devices"),
            ("intel.com/sriov_dpdk,index=2", "`index` cannot be 2"),
            ("left,kind=xdp", "cannot be used as `xdp`"),
            ("rihgt", "did you mean `right`?"),
            ("anothers", "request that resource"),
            ("forged", "granted no network `forged`"),
            ("option", "granted no network `option`"),
        ] {
            let said = planned(node, &format!("network:{device}"));
            assert!(said.contains(wanted), "{device}: {said}");
        }
        fs::write("/run/status", "[{").unwrap();
        assert!(planned(node, "network:left").contains("cannot read the network status in /run/status"));
    });
}

#[test]
fn a_network_status_that_is_on_its_way_is_waited_for() {
    let folder = Folder::new();
    folder.write("status", "k8s.v1.cni.cncf.io/networks=\"left\"\n");
    folder.write("pod.toml", format!("{}addresses = ['granted']", port("a", "network:left")));
    let mut check = Command::new(PENSTOCK);
    check.args(["check", "pod.toml"]).envs(FUNCTIONS).env("PENSTOCK_NETWORK_STATUS", "status");
    let mut check = Process::spawn(check.current_dir(folder.root()));
    eventually("it to wait", || check.log().contains("waiting for the network status").then_some(()));
    folder.write("next", annotations(&status()));
    fs::rename(folder.path("next"), folder.path("status")).unwrap();
    assert!(check.wait().success());
}

#[test]
fn needs_cni_to_keep_a_container_to_its_own_port() {
    on_node(BRIDGE, |node| {
        for (pod, id) in [("a", "p0"), ("b", "p1")] {
            node.allocate(id);
            let config = network(json!({"name": format!("of-{pod}"), "kind": "memif", "deviceID": id}));
            succeeded(node.call("ADD", pod, &config));
        }
        let info = json!({"type": "memif", "memif": {"path": "/run/penstock/ports/p0/memif.sock"}});
        node.folder.write("status", json!([{"name": "lab/renamed", "device-info": info}]).to_string());
        for (device, ports, status, wanted) in [
            ("network:renamed,queues=2", "p0", 0, ""),
            ("network:p0", "p0", 0, ""),
            ("network:of-a,zero_copy=true", "p0", 2, "never zero-copy"),
            ("network:of-b", "p0", 2, "granted no network `of-b`"),
            ("network:p1", "p0,p1", 2, "has not attached that port"),
            ("network:of-b", "../pods/p1", 2, "no port's id"),
        ] {
            node.folder.write("pod.toml", port("a", device));
            let mut check = node.in_container("a", "p0", "check pod.toml");
            let output = check
                .env("PENSTOCK_PORT_IDS", ports)
                .env("PENSTOCK_NETWORK_STATUS", "status")
                .output()
                .unwrap();
            assert!(
                output.status.code() == Some(status)
                    && String::from_utf8_lossy(&output.stderr).contains(wanted),
                "{output:?}"
            );
        }
    });
}

#[test]
fn needs_cni_to_put_a_worker_on_each_granted_core() {
    on_node(&format!("workers = 'granted'\n{BRIDGE}"), |node| {
        let workers =
            |node: &Node| node.show("config")["workers"].as_str().unwrap().parse::<CpuList>().unwrap();
        let (usable, all) = (usable_cpus().unwrap(), workers(node));
        let cores = Topology::local().cores(&usable);
        assert!(cores.iter().all(|core| core.among(&all).iter().count() == 1), "{all} of {usable}");
        let last = usable.iter().next_back().unwrap().to_string();
        node.start(&[("PENSTOCK_EXCLUSIVE_CPUS", &last)]);
        assert_eq!(workers(node).to_string(), last);
    });
}

#[test]
fn isolate_refuses_to_be_near_a_network_that_was_not_granted() {
    let folder = Folder::new();
    folder.write("status", status().to_string());
    let mut isolate = Command::new(PENSTOCK);
    isolate.args("isolate --pool infra --dry-run --state state --near network:lefd".split(' '));
    isolate.envs(FUNCTIONS).env("PENSTOCK_NETWORK_STATUS", "status").current_dir(folder.root());
    let output = isolate.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("did you mean `left`?"), "{output:?}");
}
