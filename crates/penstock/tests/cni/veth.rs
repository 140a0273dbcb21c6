//! Linux hosts, attached by the CNI project's own tool.

use std::{fs::File, io::ErrorKind, net::UdpSocket, os::fd::AsFd, thread};

use rustix::{
    process::Signal,
    thread::{LinkNameSpaceType, move_into_link_name_space},
};
use serde_json::{Value, json};

use crate::{
    common::eventually,
    namespace::shell,
    rig::{BRIDGE, Node, assert_failed, copy, network, on, on_node, ping, succeeded},
};

/// A VRF for pods, beside routes and a tunnel whose port numbers they displace.
const ROUTER: &str = "
[ports.wan]
device = 'memif:wan.sock,role=server'
addresses = ['192.0.2.1/24']
[tunnels.far]
type = 'ipip'
local = '192.0.2.1'
remote = '192.0.2.2'
[routing]
routes = ['10.8.0.0/16 dev far', 'blackhole 10.9.0.0/16']
";

#[test]
fn needs_cni_needs_kube_to_pass_tcp_between_two_namespaces() {
    on_node(&format!("{ROUTER}{BRIDGE}"), |node| {
        for (more, hops) in [(json!({"mtu": 1450}), "ttl=64"), (json!({"vrf": "default"}), "ttl=63")] {
            let plugins = [network(more)];
            let [_, b] = ["a", "b"].map(|pod| succeeded(node.cnitool("add", pod, &plugins)));
            assert_eq!(
                (&b["interfaces"][1]["sandbox"], &b["ips"][0]["interface"]),
                (&json!("/run/netns/b"), &json!(1))
            );
            assert!(on("b", "ip link show eth0").contains(b["interfaces"][1]["mac"].as_str().unwrap()));
            assert_eq!(b["ips"].as_array().unwrap().len(), 2);
            for ip in b["ips"].as_array().unwrap() {
                let address = ip["address"].as_str().unwrap().split('/').next().unwrap();
                copy("a", "b", address);
                assert!(on("a", &format!("ping -c1 -w60 {address}")).contains(hops));
            }
            for command in ["check", "del"] {
                ["a", "b"].into_iter().for_each(|pod| _ = succeeded(node.cnitool(command, pod, &plugins)));
            }
            assert!(!on("a", "ip link").contains("eth0"));
            node.assert_bare();
        }
    });
}

#[test]
fn needs_cni_needs_kube_to_stand_in_a_chain() {
    on_node(BRIDGE, |node| {
        let first = json!({"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.6.0.0/24"}});
        let last = json!({"type": "tuning", "sysctl": {"net.ipv4.conf.net1.arp_notify": "1"}});
        let plugins = [first.clone(), network(json!({"interface": "net1"})), last];
        let [_, b] = ["a", "b"].map(|pod| succeeded(node.cnitool("add", pod, &plugins)));
        let place = |ip: &Value| &b["interfaces"][ip["interface"].as_u64().unwrap() as usize]["name"];
        assert_eq!(Vec::from_iter(b["ips"].as_array().unwrap().iter().map(place)), ["eth0", "net1", "net1"]);
        ping("a", "10.7.0.3");
        ["a", "b"].into_iter().for_each(|pod| _ = succeeded(node.cnitool("del", pod, &plugins)));
        node.assert_bare();

        let refused = node.cnitool("add", "a", &[first, network(json!({}))]);
        assert!(
            String::from_utf8_lossy(&refused.stderr).contains("has an interface eth0 already"),
            "{refused:?}"
        );
        assert!(on("a", "ip address show eth0").contains("10.6.0."));
    });
}

#[test]
fn needs_cni_to_outlast_apply_a_reload_and_a_restart() {
    let config = format!("{ROUTER}{BRIDGE}");
    on_node(&config, |node| {
        let (stated, routed, bridged) =
            (node.show("config"), network(json!({"vrf": "default"})), network(json!({})));
        let routes = |node: &Node| {
            let line = |it: &Value| format!("{} {} {}", it["prefix"], it["owner"], it["nexthops"][0]["port"]);
            Vec::from_iter(node.show("routes").as_array().unwrap().iter().map(line))
                .join("\n")
                .replace('"', "")
        };
        let ask = |node: &Node, arguments: &str| node.penstock(arguments).output().unwrap();
        assert!(ask(node, "route del 10.9.0.0/16").status.success());
        ["a", "b"].into_iter().for_each(|pod| _ = succeeded(node.call("ADD", pod, &routed)));
        succeeded(node.call("ADD", "c", &bridged));
        let listed = routes(node);
        assert!(
            listed.contains("10.7.0.3/32 attachment pod") && listed.contains("10.8.0.0/16 file far"),
            "{listed}"
        );
        assert!(!listed.contains("10.9.0.0/16"), "attaching brought a deleted route back");
        assert!(on("a", "ping -c1 -w60 10.9.0.1 || true").contains("Net Unreachable"));
        assert_eq!(ask(node, "route del 10.7.0.3").status.code(), Some(1));

        let report = succeeded(ask(node, "apply node.toml --json"));
        assert_eq!(
            (report["changes"].as_array().unwrap().len(), &report["changes"][0]["added"]),
            (1, &json!(1))
        );
        assert_eq!(node.show("config"), stated);
        node.folder.write("shown.toml", ask(node, "show config").stdout);
        assert_eq!(succeeded(ask(node, "apply shown.toml --json"))["changes"], json!([]));
        node.data_plane.as_ref().unwrap().signal(Signal::HUP);
        eventually("the reload", || node.log().contains("no change").then_some(()));
        node.folder.write("less.toml", ROUTER);
        let refused = ask(node, "apply less.toml");
        assert!(
            String::from_utf8_lossy(&refused.stderr).contains("there is no bridge `pods`"),
            "{refused:?}"
        );
        assert_eq!(node.count(), 3);
        ping("a", "10.7.0.3");

        let mut before = node.show("attachments").as_array().unwrap().clone();
        node.start(&[]);
        before.sort_by_key(|it| it["name"].to_string());
        assert_eq!(node.show("attachments"), json!(before));
        copy("a", "b", "10.7.0.3");

        // One that no longer fits holds up neither the start nor the others.
        node.folder.write("node.toml", ROUTER);
        node.start(&[]);
        eventually("a warning", || node.log().contains("there is no bridge `pods`").then_some(()));
        assert_eq!(node.count(), 2);
        let check = network(json!({"prevResult": {}}));
        assert_failed(node.call("CHECK", "c", &check), 100, "the data plane has no port");

        // It is back once a configuration has its bridge, by `apply` or by SIGHUP.
        node.folder.write("whole.toml", &config);
        succeeded(ask(node, "apply whole.toml --json --dry-run"));
        assert_eq!(node.count(), 2);
        succeeded(ask(node, "apply whole.toml --json"));
        assert_eq!(
            node.show("attachments").as_array().unwrap().iter().filter(|it| it["bridge"] == "pods").count(),
            1
        );
        node.start(&[]);
        node.folder.write("node.toml", &config);
        node.data_plane.as_ref().unwrap().signal(Signal::HUP);
        eventually("the third", || (node.count() == 3).then_some(()));

        node.data_plane = None;
        ["a", "b", "c"].into_iter().for_each(|pod| _ = succeeded(node.call("DEL", pod, &routed)));
        node.start(&[]);
        node.assert_bare();
    });
}

#[test]
fn needs_cni_to_keep_a_pod_from_the_nodes_own_stack() {
    on_node(BRIDGE, |node| {
        let result = succeeded(node.call("ADD", "a", &network(json!({}))));
        let port = result["interfaces"][0]["name"].as_str().unwrap();
        let mac = result["interfaces"][0]["mac"].as_str().unwrap();
        shell("ip link set lo up; ip address add 192.0.2.9/32 dev lo; ip route add default dev lo");
        let service = UdpSocket::bind("0.0.0.0:9000").unwrap();
        service.set_nonblocking(true).unwrap();
        let send = |to: &str, word: &str| {
            thread::scope(|scope| {
                scope.spawn(|| {
                    let pod = File::open("/run/netns/a").unwrap();
                    move_into_link_name_space(pod.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
                    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
                    socket.set_broadcast(true).unwrap();
                    socket.send_to(word.as_bytes(), (to, 9000)).unwrap();
                });
            });
        };
        on("a", &format!("ip route add 192.0.2.9 dev eth0; ip neigh add 192.0.2.9 lladdr {mac} dev eth0"));
        send("192.0.2.9", "early");
        // It now sends from 0.0.0.0, as a DHCP client does, and the reverse-path filter passes that.
        on("a", "ip -4 address flush dev eth0; ip route add default dev eth0");
        send("255.255.255.255", "early");
        // Without the qdisc it does arrive, so the others would have by then.
        shell(&format!("tc qdisc del dev {port} ingress"));
        send("255.255.255.255", "later");
        let mut first = [0; 5];
        eventually("a datagram", || {
            service.recv(&mut first).inspect_err(|it| assert_eq!(it.kind(), ErrorKind::WouldBlock)).ok()
        });
        assert_eq!(&first, b"later");
    });
}
