//! A TAP that gets a port's local traffic is made like the port.

use crate::{
    common::{eventually, process::Folder, run::Run},
    ip,
    namespace::shell,
    within,
};

const CONFIG: &str = "
    ports.host.device = 'tap:host'
    [ports.a]
    device = 'packet:near'
    mac = '02:00:00:00:00:07'
    mtu = 1400
    addresses = ['10.0.0.1/24', '10.0.0.2/24', 'fd00::1/64']
    punt = 'host'";

#[track_caller]
fn wait_for_likeness(has_carrier: bool) {
    eventually("the TAP to be like its port", || {
        let tap = ip("address show").into_iter().find(|link| link["ifname"] == "host")?;
        let addresses = tap["addr_info"].as_array()?.iter();
        let mut addresses: Vec<_> =
            addresses.map(|it| format!("{}/{}", it["local"].as_str().unwrap(), it["prefixlen"])).collect();
        addresses.sort();
        let has = |flag: &str| tap["flags"].as_array().unwrap().contains(&flag.into());
        (addresses == ["10.0.0.1/24", "10.0.0.2/24", "fd00::1/64", "fe80::ff:fe00:7/64"]
            && (tap["address"] == "02:00:00:00:00:07" && tap["mtu"] == 1400)
            && (has("UP"), has("LOWER_UP")) == (true, has_carrier))
            .then_some(())
    });
}

#[test]
fn a_tap_follows_its_port_whatever_is_done_to_it_needs_namespaces() {
    within(|| {
        shell("ip link add near up type veth peer name far");
        let folder = Folder::new();
        let run = Run::start(&folder, CONFIG);
        wait_for_likeness(false);
        for meddling in [
            "link set far up",
            "address del 10.0.0.1/24 dev host",
            "address add 10.9.0.1/16 dev host",
            "link set host mtu 1000 address 02:00:00:00:00:08",
            "link del host",
        ] {
            shell(&format!("ip {meddling}"));
            wait_for_likeness(true);
        }
        shell("ip link set far down");
        wait_for_likeness(false);
        assert!(!run.stop().log.contains("cannot"));
    });
}

#[test]
fn what_will_not_work_is_warned_of_needs_namespaces() {
    within(|| {
        shell("ip link add near address 02:00:00:00:00:07 up type veth peer name far");
        shell("echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6");
        let folder = Folder::new();
        let run = Run::start(&folder, CONFIG);
        run.wait_for_log("cannot make host like port a: Permission denied");
        run.wait_for_log("Linux takes in port a's packets on near too");
        assert_eq!(ip("address show host")[0]["addr_info"].as_array().unwrap().len(), 2);
        run.stop();
    });
}
