//! Both sides, through NAT. The outside has no route to the clients.

use std::collections::HashSet;

use super::*;
use crate::{
    common::run::Run,
    namespace::{shell, within},
};

/// One server, so that the sessions of the two clients cannot all keep their ports.
const HOSTS: &str = "--ip 10.0.1.10,10.0.2.10 --servers 1 --next-hop 10.0.1.1";

/// A router holds only a few packets for a neighbour that it has yet to find.
fn run_every_kind(folder: &Folder, ports: &str) {
    result(folder, &format!("{ports} {HOSTS} --kind udp-cps --sessions 64 --rate 2ktps --drain 5s"));
    for kind in KINDS {
        assert_completed(&result(folder, &format!("{ports} {HOSTS} {LOAD} --kind {kind}")), SESSIONS);
    }
}

#[test]
fn every_kind_completes_through_penstocks_nat() {
    for mode in ["endpoint-dependent", "endpoint-independent"] {
        let folder = Folder::new();
        let config = format!(
            "[ports.lan]\ndevice = 'memif:nat.sock,id=0,role=server'\naddresses = ['10.0.1.1/24']
            [ports.wan]\ndevice = 'memif:nat.sock,id=1,role=server'\naddresses = ['10.0.2.1/24']
            [nat44]\ninside = ['lan']\noutside = ['wan']\npool = ['10.0.2.77']\nmode = '{mode}'"
        );
        let run = Run::start(&folder, &config);
        run_every_kind(&folder, "--port memif:nat.sock,id=0 --port memif:nat.sock,id=1");
        let listed = run.command().args(["show", "sessions", "--limit", "0", "--json"]).output().unwrap();
        let listed: Value = serde_json::from_slice(&listed.stdout).unwrap();
        let outside = |session: &Value| format!("{} {}", session["protocol"], session["outside"]);
        let outsides: HashSet<_> = listed["sessions"].as_array().unwrap().iter().map(outside).collect();
        assert_eq!(outsides.iter().filter(|name| name.contains("10.0.2.77")).count() as u64, 2 * SESSIONS);
        run.stop();
    }
}

/// The rules drop whatever connection tracking finds fault with, and whatever is not translated.
#[test]
fn every_kind_completes_through_masquerade_needs_nftables_needs_namespaces() {
    within(|| {
        shell(
            "for n in 1 2; do
                ip link add far$n up type veth peer name near$n
                ip link set near$n up
                ip address add 10.0.$n.1/24 dev near$n
            done
            echo 1 > /proc/sys/net/ipv4/ip_forward
            nft -f - <<END
            table ip gateway {
                counter opened {}
                counter invalid {}
                chain from_outside {
                    type filter hook prerouting priority raw
                    iif near2 ip daddr != 10.0.2.1 drop
                }
                chain across {
                    type filter hook forward priority filter
                    ct state invalid counter name invalid drop
                }
                chain to_outside {
                    type nat hook postrouting priority srcnat
                    oif near2 counter name opened masquerade fully-random
                }
            }\nEND",
        );
        run_every_kind(&Folder::new(), "--port packet:far1 --port packet:far2");
        let count = |name| {
            let listed = shell(&format!("nft --json list counter ip gateway {name}"));
            serde_json::from_str::<Value>(&listed).unwrap()["nftables"][1]["counter"]["packets"]
                .as_u64()
                .unwrap()
        };
        assert!(count("opened") >= 3 * SESSIONS);
        assert_eq!(count("invalid"), 0);
    });
}
