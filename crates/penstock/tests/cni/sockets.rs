//! Pods on memif and vhost-user, called for as Multus and the kubelet do.

use std::{fs, process::Command};

use rustix::net::SocketAddrUnix;
use serde_json::{Value, json};

use crate::{
    common::{eventually, process::Process},
    namespace::shell,
    peer::{PLAIN, Peer, Terms, control::Socket},
    rig::{BRIDGE, Node, assert_failed, grant, network, on_node, ping, succeeded, wait_until_ready},
};

fn read(path: &str) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn start_in_pod(node: &Node, pod: &str, id: &str, config: &str) -> Process {
    node.folder.write("pod.toml", config);
    let mut run = Process::spawn(&mut node.in_container(pod, id, "run pod.toml"));
    wait_until_ready(&mut run);
    run
}

#[test]
fn needs_cni_to_reach_a_pod_that_names_its_network_across_a_restart() {
    on_node(BRIDGE, |node| {
        let routes =
            "[routing]\nroutes = ['default via 10.7.0.1 dev up onlink', 'default via fd07::1 dev up onlink']";
        for (vrf, routes, host) in [(None, "", 3), (Some("default"), routes, 5)] {
            node.allocate("p0");
            let runtime = json!({"deviceID": "p0", "CNIDeviceInfoFile": "/run/devinfo/cni/b"});
            let config = network(json!({"kind": "memif", "vrf": vrf, "runtimeConfig": runtime}));
            succeeded(node.call("ADD", "a", &network(json!({ "vrf": vrf }))));
            succeeded(node.call("ADD", "b", &config));
            let memif =
                json!({"role": "slave", "path": "/run/penstock/ports/p0/memif.sock", "mode": "ethernet"});
            assert_eq!(
                read("/run/devinfo/cni/b"),
                json!({"type": "memif", "version": "1.1.0", "memif": memif})
            );

            let port = format!("[ports.up]\ndevice = 'network:fast'\naddresses = ['granted']\n{routes}");
            let _pod = start_in_pod(node, "b", "p0", &port);
            ping("a", &format!("10.7.0.{host}"));
            ping("a", &format!("fd07::{host}"));
            node.start(&[]);
            assert_eq!(shell("stat -c %a /run/penstock/pods/p0/memif.sock"), "666\n");
            ping("a", &format!("10.7.0.{host}"));
            ["a", "b"].into_iter().for_each(|pod| _ = succeeded(node.call("DEL", pod, &config)));
            node.assert_bare();
        }
    });
}

#[test]
fn needs_cni_to_find_a_pods_ports_in_the_kubelets_record() {
    on_node(BRIDGE, |node| {
        ["p0", "p1", "p2"].into_iter().for_each(|id| node.allocate(id));
        grant(&[
            ("u1", "example.com/port", &["p0"]),
            ("u1", "penstock/port", &["p2", "p1"]),
            ("u2", "penstock/port", &["p0"]),
        ]);
        let earlier =
            json!({"cniVersion": "1.1.0", "interfaces": [{"name": "eth0", "sandbox": "/run/netns/a"}]});
        let call = |command, interface: &str, previous: &Value| {
            let config = network(json!({"kind": "memif", "interface": interface, "prevResult": previous}));
            node.call_with(
                command,
                "a",
                &config.to_string(),
                &[("CNI_ARGS", "IgnoreUnknown=1;K8S_POD_UID=u1")],
            )
        };
        for (interface, id) in [("net1", "p1"), ("net2", "p2")] {
            let result = succeeded(call("ADD", interface, &earlier));
            assert_eq!(result["interfaces"][1]["socketPath"], format!("/run/penstock/pods/{id}/memif.sock"));
        }
        assert_eq!(succeeded(call("ADD", "net3", &earlier)), earlier);
        succeeded(call("CHECK", "net3", &earlier));
        assert_failed(call("ADD", "net3", &Value::Null), 100, "request penstock/port");
        assert_eq!(node.count(), 2);
    });
}

#[test]
fn needs_cni_to_limit_the_memory_that_a_pod_brings() {
    on_node(BRIDGE, |node| {
        let connect = |queues: u16, buffer_len| {
            let config = network(json!({"kind": "memif", "queues": queues}));
            let result = succeeded(node.call("ADD", "a", &config));
            let address =
                SocketAddrUnix::new(result["interfaces"][0]["socketPath"].as_str().unwrap()).unwrap();
            let terms = Terms { log2_slots: 14, buffer_len, ..PLAIN };
            let refusal = Peer::client(Socket::connect(&address), terms).err();
            succeeded(node.call("DEL", "a", &config));
            refusal
        };
        // 32,768 buffers of 2 KiB make just 64 MiB, and the rings are in a region of their own.
        let refusal = "its regions have 65 MiB, and 64 are allowed; use smaller rings or huge pages";
        assert_eq!(connect(1, 2048).as_deref(), Some(refusal));
        assert_eq!([connect(1, 2000), connect(2, 2048)], [None, None]);
    });
}

/// `gen` in pod `a` sends to the reflector at `mac`, through the bridge.
#[track_caller]
fn assert_reflected(node: &Node, mac: &str) {
    let generate = format!(
        "gen --json --port network:fast --rate 500pps --duration 200ms --drain 300ms --next-hop {mac}"
    );
    // Frames are lost until the reflector has connected.
    eventually("every frame to come back", || {
        let result = succeeded(node.in_container("a", "p0", &generate).output().unwrap());
        (result["sent"] == 100 && result["received"] == 100).then_some(())
    });
}

#[test]
fn needs_cni_needs_testpmd_to_join_memif_and_vhost_user() {
    on_node(BRIDGE, |node| {
        ["p0", "p1"].into_iter().for_each(|id| node.allocate(id));
        succeeded(node.call("ADD", "a", &network(json!({"kind": "memif", "deviceID": "p0"}))));
        let runtime = json!({"mac": "02:00:00:00:00:0b", "CNIDeviceInfoFile": "/run/info"});
        let config = network(json!({"kind": "vhost-user", "deviceID": "p1", "runtimeConfig": runtime}));
        let interface = succeeded(node.call("ADD", "b", &config))["interfaces"][0].take();
        assert_eq!(interface["mac"], runtime["mac"]);
        assert_eq!(
            read("/run/info")["vhost-user"],
            json!({"mode": "client", "path": "/run/penstock/ports/p1/vhost.sock"})
        );

        let mut testpmd = Command::new("dpdk-testpmd");
        testpmd.env("RUNTIME_DIRECTORY", node.folder.root());
        testpmd.args("--no-pci --no-huge -m 128 --no-shconf --no-telemetry".split(' '));
        testpmd.arg(format!("--lcores=(0,1)@({})", penstock_host::allowed_cpus().unwrap()));
        testpmd.arg(format!("--vdev=net_virtio_user0,path={}", interface["socketPath"].as_str().unwrap()));
        let _reflector = Process::spawn(
            testpmd.args("-- --forward-mode=macswap --no-mlockall --total-num-mbufs=8192".split(' ')),
        );
        assert_reflected(node, "02:00:00:00:00:0b");

        let refused = node
            .in_container("b", "p1", "gen --port network:fast --rate 1pps --duration 1s")
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&refused.stderr).contains("only the back end"), "{refused:?}");
    });
}
