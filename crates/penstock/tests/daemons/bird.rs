//! The example in examples/bird, against a second BIRD.

use std::{fs, path::Path, process::Command};

use crate::{
    common::{
        eventually,
        process::{Folder, Process},
        run::Run,
    },
    mirrored,
    namespace::shell,
    within,
};

const NETWORK: &str = "
    for n in 1 2; do
        ip netns add n$n; ip link add eth$n up arp off type veth peer name end netns n$n
        ip -n n$n link set end up; ip -n n$n link set lo up
    done
    ip -n n1 address add 192.0.2.2/24 dev end; ip -n n1 address add 2001:db8::2/64 dev end nodad
    ip -n n1 address add 198.51.100.1 dev lo; ip -n n1 address add 2001:db8:1::1 dev lo
    ip -n n2 address add 10.0.0.2/24 dev end; ip -n n2 address add fd00::2/64 dev end nodad
    ip -n n2 route add default via 10.0.0.1; ip -n n2 route add default via fd00::1";

const PEER: &str = "
    router id 192.0.2.2;
    protocol device {}
    protocol kernel { ipv4 { export where source = RTS_BGP; }; }
    protocol kernel { ipv6 { export where source = RTS_BGP; }; }
    protocol static far4 { ipv4; route 198.51.100.0/24 unreachable; }
    protocol static far6 { ipv6; route 2001:db8:1::/48 unreachable; }
    template bgp below { local as 64513; passive; }
    protocol bgp from below { neighbor 192.0.2.1 as 64512; ipv4 { import all; export all; }; }
    protocol bgp from below { neighbor 2001:db8::1 as 64512; ipv6 { import all; export all; }; }";

fn wait_for_pings(answer: &str) {
    for address in ["198.51.100.1", "2001:db8:1::1"] {
        let ping = format!("nsenter --net=/run/netns/n2 ping -c1 -W0.3 {address} || true");
        eventually(&format!("`{answer}` for {address}"), || shell(&ping).contains(answer).then_some(()));
    }
}

#[test]
fn bgp_routes_carry_traffic_until_they_are_withdrawn_needs_bird_needs_namespaces() {
    within(|| {
        let (folder, example) =
            (Folder::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/bird"));
        shell(NETWORK);
        let run = Run::start(&folder, &fs::read_to_string(example.join("router.toml")).unwrap());
        wait_for_pings("Destination");

        folder.write("peer.conf", PEER);
        let mut peer = Command::new("nsenter");
        peer.args(["--net=/run/netns/n1", "bird", "-f", "-s", "/run/peer", "-c"])
            .arg(folder.path("peer.conf"));
        let mut ours = Command::new("bird");
        ours.args(["-f", "-s", "/run/ours", "-c"]).arg(example.join("bird.conf"));
        let _birds = [peer, ours].map(|mut bird| Process::spawn(&mut bird));
        wait_for_pings(" 1 received");
        assert_eq!(mirrored(&run).len(), 2);

        shell("birdc -s /run/peer disable far4; birdc -s /run/peer disable far6");
        wait_for_pings("Destination");
        assert_eq!(mirrored(&run).len(), 0);

        shell("birdc -s /run/peer enable far4; birdc -s /run/peer enable far6");
        wait_for_pings(" 1 received");
        // The hold timer is minutes long, so only the TAP's carrier can tell BIRD of this.
        shell("ip -n n1 link set end down");
        eventually("the sessions to end", || mirrored(&run).is_empty().then_some(()));
        assert!(!run.stop().log.contains("Linux"));
    });
}
