//! Through a Linux router that knows no neighbours, on each kind of port that faces the kernel.

use crate::{
    assert_all_back,
    common::process::Folder,
    ended, example,
    namespace::{shell, within, within_as_root},
    result,
};

const PROFILE: &str = "
[ports.0]
addresses = ['10.0.0.2', 'fd00::2']
[ports.1]
addresses = ['10.0.1.2-10.0.1.9', 'fd00:1::2-fd00:1::9']
[streams.four]
rate = '200pps'
count = 20
next_hop = '10.0.0.1'
headers = ['ethernet', { type = 'ipv4', dst = { from = '10.0.1.2', count = 4 } }, 'udp']
[streams.six]
rate = '200pps'
count = 20
next_hop = 'fd00::1'
headers = ['ethernet', { type = 'ipv6', dst = { from = 'fd00:1::2', count = 4 } }, 'tcp']
";

/// Makes this namespace a router between two ports of `kind`, and gives their options.
fn router(kind: &str) -> String {
    shell("cd /proc/sys/net; echo 1 > ipv4/ip_forward; echo 1 > ipv6/conf/all/forwarding");
    let ports = [0, 1].map(|port| {
        let (device, make) = match kind {
            "tap" => (format!("r{port}"), format!("ip tuntap add r{port} mode tap")),
            // The generator's end is no host of Linux's.
            _ => (format!("g{port}"), format!("ip link add g{port} up arp off type veth peer name r{port}")),
        };
        shell(&format!(
            "{make}; cd /proc/sys/net/ipv6/conf/r{port}; echo 0 > accept_dad; echo 0 > disable_ipv6; ip link set r{port} up
            ip address add 10.0.{port}.1/24 dev r{port}; ip address add fd00:{port}::1/64 dev r{port} nodad"
        ));
        format!("--port {kind}:{device}")
    });
    ports.join(" ") + " --drain 3s"
}

fn routed(kind: &str) {
    let mut result = result(&Folder::new(), PROFILE, &router(kind));
    // Linux holds a host's frames until that has answered, and meanwhile forwards those of others.
    result["reordered"] = 0.into();
    assert_all_back(&result, 40);
    if kind != "tap" {
        let neighbors = shell("ip neighbor show dev r1");
        assert_eq!(neighbors.matches("lladdr 02:02:00:00:00:01").count(), 8, "{neighbors}");
    }
}

#[test]
fn over_af_packet_needs_namespaces() {
    within(|| routed("packet"));
}

#[test]
fn over_tap_needs_namespaces() {
    within(|| routed("tap"));
}

#[test]
fn over_af_xdp_needs_xdp() {
    within_as_root(|| routed("xdp"));
}

#[test]
fn the_example_finds_its_router_or_says_which_is_silent_needs_namespaces() {
    within(|| {
        let (folder, arguments) = (Folder::new(), router("packet") + " --rate 100pps --duration 100ms");
        assert_all_back(&result(&folder, &example("router"), &arguments), 10);
        let silent = ended(
            &folder,
            &example("router").replace("10.0.1.1", "10.0.1.7"),
            &(arguments + " --wait 1s"),
            1,
        );
        assert!(
            silent.log().contains("stream `down`: its next hop 10.0.1.7 does not answer 10.0.1.2 on port 1")
        );
    });
}
