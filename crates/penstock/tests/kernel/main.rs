//! `penstock run` between real Linux hosts.

#[path = "../common/mod.rs"]
mod common;
mod hosts;
// The ports' own tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../ports/tests/conformance/namespace.rs"]
mod namespace;

use common::{
    patch, port,
    process::Folder,
    run::{Ended, Run},
};
use hosts::{HOSTS, addresses, device, mac, on, talk};
use namespace::within;

/// Runs `config` between two hosts on one subnet.
fn on_one_link(config: &str, mtu: u16) -> Ended {
    let folder = Folder::new();
    let run = Run::start(&folder, config);
    hosts::start("a", 1, 2, mtu);
    hosts::start("b", 1, 3, mtu);
    talk(addresses(1, 3));
    run.stop()
}

#[track_caller]
fn assert_segments_stayed_whole(ended: &Ended) {
    for host in HOSTS {
        let count = |key: &str| ended.json["ports"][host][key].as_u64().unwrap();
        assert!(count("tx_bytes") > 1514 * count("tx_packets"), "{}", ended.json);
    }
    assert!(ended.json["drops"]["bad-offload"].is_null() && ended.json["drops"]["kernel-refused"].is_null());
}

fn patched(kind: &str) {
    let config = patch([("a", &device(kind, "a", "")), ("b", &device(kind, "b", ""))]);
    assert_segments_stayed_whole(&on_one_link(&config, 1450));
}

fn bridged(kind: &str) {
    let ports = HOSTS.map(|host| port(host, &device(kind, host, ",queues=2"))).concat();
    assert_segments_stayed_whole(&on_one_link(&format!("{ports}[bridges.lan]\nports = ['a', 'b']"), 1500));
}

/// Port b's MTU is less than its host's, so that TCP has to discover it.
fn routed(kind: &str) {
    let (mut config, mut neighbors) = (String::new(), Vec::new());
    for (host, subnet, mtu) in [("a", 1, 1500), ("b", 2, 1400)] {
        let [ipv4, ipv6] = addresses(subnet, 1);
        config += &port(host, &device(kind, host, ""));
        config +=
            &format!("mac = '{}'\nmtu = {mtu}\naddresses = ['{ipv4}/24', '{ipv6}/64']\n", mac(subnet, 1));
        neighbors.extend(addresses(subnet, 2).map(|address| format!("{address} lladdr {}", mac(subnet, 2))));
    }
    let folder = Folder::new();
    let run = Run::start(&folder, &format!("{config}[routing]\nneighbors = {neighbors:?}"));
    for (host, subnet) in HOSTS.into_iter().zip(1..) {
        hosts::start(host, subnet, 2, 1500);
        hosts::use_router(host, subnet);
    }
    talk(addresses(2, 2));
    for (far, router) in addresses(2, 2).into_iter().zip(addresses(1, 1)) {
        assert!(on("a", &format!("ip route get {far}")).contains("mtu 1400"));
        on("a", &format!("ping -c1 -w60 {router}"));
    }
    assert_segments_stayed_whole(&run.stop());
}

/// memif takes no offloads, so the hosts see only what penstock has finished.
fn through_memif(kind: &str) {
    let there = patch([("a", &device(kind, "a", "")), ("server", "memif:link.sock,role=server")]);
    let back = patch([("client", "memif:link.sock"), ("b", &device(kind, "b", ""))]);
    let ended = on_one_link(&(there + &back), 1450);
    let count = |key: &str| ended.json[key].as_u64().unwrap();
    assert!(count("consumed") > 0 && count("created") > count("consumed"), "{}", ended.json);
}

macro_rules! with_each_kind {
    ($($test:ident),*) => {
        $(mod $test {
            #[test]
            fn packet_needs_namespaces() {
                super::within(|| super::$test("packet"));
            }

            #[test]
            fn tap_needs_namespaces() {
                super::within(|| super::$test("tap"));
            }
        })*
    };
}

with_each_kind!(patched, bridged, routed, through_memif);

#[test]
fn a_missing_interface_passes_check_and_stops_run_needs_namespaces() {
    within(|| {
        let (folder, config) = (Folder::new(), common::mirror("a", "packet:absent"));
        folder.write("a.toml", &config);
        namespace::shell(&format!(
            "{} check {}",
            env!("CARGO_BIN_EXE_penstock"),
            folder.path("a.toml").display()
        ));
        Run::spawn(&folder, &config).ends_with(2).assert_logged(&["port a: there is no interface `absent`"]);
    });
}
