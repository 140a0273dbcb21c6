//! Devices on veth pairs, and Linux itself as one.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::Value;

use crate::{
    BRIEFLY, EDITED,
    desk::{Desk, column, eventually, finish, signal},
};

/// Has `bench` start as an ordinary user does: with no capability, but the right to a user namespace.
const UNPRIVILEGED: &str = "unshare --user --map-user=1000 --map-group=1000";

fn wrapped(wrapper: &str) -> Desk {
    let mut desk = Desk::new();
    desk.wrapper = wrapper.into();
    desk
}

fn assert_measured(rows: &[Value], cabling: &str) {
    for row in rows {
        assert!(row["mpps"].as_f64() > Some(0.0) && row["checked"].as_u64() > Some(0), "{row}");
        assert_eq!(row["cabling"], cabling);
    }
}

#[test]
fn linux_bridges_and_routes_beside_penstock_without_privilege_needs_namespaces() {
    let desk = wrapped(UNPRIVILEGED);
    let command = format!("bench bridge ip4-bgp ip6 --scale 300 --against linux --json {BRIEFLY}");
    let rows = desk.run(&command).expect(0, "stored").rows();
    assert_eq!(column(&rows, "device"), ["penstock", "linux"].repeat(3));
    assert_measured(&rows, "veth-packet");
    assert!(rows[1]["ratio"]["of"] == "penstock" && desk.is_clear(), "{rows:?}");
}

#[test]
fn without_rps_the_row_says_so_and_is_not_the_devices_limit_needs_namespaces() {
    // It stands for a kernel on which an ordinary user has no way to RPS.
    let ip = "#!/bin/sh\n! grep -qs '[1-9a-f]' /proc/sys/net/core/rps_default_mask && PATH=${PATH#*:} exec ip \"$@\"";
    let mut desk = Desk::new();
    fs::write(desk.path("ip"), ip).unwrap();
    fs::set_permissions(desk.path("ip"), fs::Permissions::from_mode(0o755)).unwrap();
    desk.wrapper = format!("PATH={}:/usr/bin:/usr/sbin {UNPRIVILEGED}", desk.path("").display());
    let rows = desk
        .run(&format!("bench ip4 --scale 100 --against linux --json {BRIEFLY}"))
        .expect(0, "stored")
        .rows();
    assert_eq!(column(&rows, "limited_by"), ["generator"; 2]);
    assert!(
        rows.iter().all(|row| row["caveats"].to_string().contains("RPS could not be set up")),
        "{rows:?}"
    );
}

#[test]
fn a_wrong_next_hop_is_caught_on_veth_too_needs_namespaces() {
    let edit = r#"echo "on $PENSTOCK_INTERFACES" && sed -i 's/lladdr 02:00:00:00:01:0/lladdr 02:00:00:00:01:f/' penstock.toml"#;
    let device = EDITED.replace("EDIT", edit);
    let desk = Desk::with_suite(&format!(
        "workloads = 'ip4'\nscales = 100\ndevices = 'bad'\ncabling = 'veth-packet'\n[device]\nbad = {device}"
    ));
    desk.run(&format!("bench suite.toml {BRIEFLY}"))
        .expect(1, "wrong frame from port 1")
        .expect(1, "on dut0 dut1");
}

fn beside_testpmd(cabling: &str, size: u32, family: &str) {
    let command = format!("bench patch --cabling {cabling} --size {size} --against testpmd --json {BRIEFLY}");
    let rows = Desk::new().run(&command).expect(0, "stored").rows();
    assert_measured(&rows, cabling);
    assert!(
        rows.len() == 2 && column(&rows, "setup").iter().all(|setup| setup.starts_with(family)),
        "{rows:?}"
    );
}

#[test]
fn af_packet_needs_testpmd_needs_namespaces() {
    beside_testpmd("veth-packet", 9000, "AF_PACKET");
}

#[test]
fn af_xdp_needs_testpmd_needs_xdp() {
    beside_testpmd("veth-xdp", 1518, "AF_XDP");
}

#[test]
fn what_cannot_be_cabled_is_skipped_with_the_reason_needs_namespaces() {
    for (wrapper, options, wanted) in [
        // A user without an id there can make no further namespace.
        ("unshare --user", "--cabling veth-packet", "run as root, or allow user namespaces"),
        (UNPRIVILEGED, "--cabling veth-xdp", "only root can load an XDP program"),
        ("", "--cabling memif --against linux", "cabled by veth-packet or veth-xdp, not memif"),
    ] {
        let rows = wrapped(wrapper).run(&format!("bench ip4 --scale 100 {options} --json {BRIEFLY}")).rows();
        assert!(column(&rows, "skipped").last().unwrap().contains(wanted), "{rows:?}");
    }
}

#[test]
fn only_devices_that_are_cabled_alike_are_side_by_side() {
    let desk = Desk::with_suite(
        "workloads = 'ip4'\ndevices = ['penstock', 'box', 'linux']\n[device.box]\nports = ['packet:a', 'packet:b']",
    );
    for (options, wanted) in
        [("", &["veth-packet", "own"][..]), ("--cabling memif,veth-xdp", &["memif", "veth-xdp", "own"])]
    {
        let plan: Value =
            desk.run(&format!("bench suite.toml --dry-run --json {options}")).out.parse().unwrap();
        let cells = plan["plan"].as_array().unwrap();
        assert_eq!(column(cells, "cabling"), wanted);
        assert_eq!(cells[0]["devices"], serde_json::json!(["penstock", "linux"]));
    }
}

#[test]
fn nothing_holds_the_namespace_after_a_kill_needs_namespaces() {
    let desk = wrapped(UNPRIVILEGED);
    let bench = desk.start("bench patch --cabling veth-packet --method mrr --trials 10000 --duration 20ms");
    desk.await_trials(0, 1);
    // Held open, so that no other test's namespace is given its number.
    let path = format!("/proc/{}/ns/net", desk.data_planes()[0]);
    let (_held, namespace) = (fs::File::open(&path).unwrap(), fs::read_link(&path).unwrap());
    assert_ne!(namespace, fs::read_link("/proc/self/ns/net").unwrap());
    signal("KILL", bench.id());
    finish(bench);
    let is_inside =
        |process: fs::DirEntry| fs::read_link(process.path().join("ns/net")).is_ok_and(|it| it == namespace);
    eventually(|| {
        (desk.is_clear() && !fs::read_dir("/proc").unwrap().flatten().any(is_inside)).then_some(())
    });
}
