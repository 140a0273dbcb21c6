//! The network functions as workloads.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::Value;

use crate::{
    BRIEFLY, EDITED,
    desk::{Desk, column},
    faults::failure_of,
};

const FILTERS: &str = "acl4 acl6 acl-stateful mac-ip policer";
const NATS: &str = "nat44-ed nat44-ei nat44-det";
const TUNNELS: &str = "vxlan geneve gre ipip gtpu srv6";
const IPSEC: &str = "ipsec-gcm-encrypt ipsec-gcm-decrypt ipsec-cbc-encrypt ipsec-cbc-decrypt";

pub fn is_measured(row: &Value) -> bool {
    row["mpps"].as_f64() > Some(0.0) && row["checked"].as_u64() > Some(0)
}

pub fn with_vpp(desk: Desk) -> Desk {
    let on_path =
        || env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join("vpp")).find(|it| it.exists());
    let program = env::var_os("PENSTOCK_VPP").map(Into::into).or_else(on_path).expect("VPP");
    symlink(fs::canonicalize(program).unwrap(), desk.path("vpp")).unwrap();
    desk
}

/// Each of `workloads` must get a figure in each of the ways that `options` lists.
fn measure(workloads: &str, options: &[&str]) {
    for options in options {
        let ended = Desk::new().run(&format!("bench {workloads} {options} --json {BRIEFLY}"));
        let rows = ended.rows();
        assert_eq!(column(&rows, "workload").join(" "), workloads);
        assert!(rows.iter().all(is_measured), "{options}: {}", ended.log);
    }
}

#[test]
fn filters_and_the_policer_are_measured() {
    measure(FILTERS, &["--scale 300 --size imix --ports 4"]);
}

#[test]
fn nat_is_measured_in_each_mode() {
    measure(NATS, &["--scale 3000 --size imix --ports 4"]);
}

#[test]
fn tunnels_are_measured_singly_and_by_the_dozen() {
    measure(TUNNELS, &["", "--scale 25 --size 64:3,9000:1 --ports 4"]);
    measure("srv6-end", &["--scale 25 --size imix --ports 4"]);
}

#[test]
fn ipsec_is_measured_with_and_without_extended_sequence_numbers() {
    measure(IPSEC, &["--scale 1 --size 64:3,9000:1", "--scale 600 --size imix --ports 4"]);
}

#[test]
fn frames_are_timed_through_any_function_but_a_cipher() {
    let desk = Desk::new();
    let command = "bench nat44-ed srv6 ipsec-gcm-decrypt --scale 5 --method mrr,latency --line-rate 10Mbps";
    let rows = desk.run(&format!("{command} --trials 1 --duration 50ms --json")).expect(0, "").rows();
    let senders = |row: &Value| {
        let points = row["latency"]["points"].as_array().unwrap();
        Vec::from_iter(points.iter().take(2).map(|point| point["from_port"].as_u64().unwrap()))
    };
    assert_eq!([senders(&rows[1]), senders(&rows[3])], [[0, 0], [0, 1]]);
    assert!(rows[5]["latency"].is_null() && column(&rows, "skipped")[5].contains("encrypted"), "{rows:?}");
    let is_only_counted = |row: &Value| row["caveats"].to_string().contains("can only be counted");
    assert_eq!([0, 2, 4].map(|row| is_only_counted(&rows[row])), [false, false, true]);
    // The line rate is that of the ways that are used, with what is put round 64 bytes there.
    let run = desk.stored().unwrap();
    for (measurement, ways, added) in [(0, 1.0, 0.0), (2, 2.0, 80.0), (4, 1.0, 54.0)] {
        let wanted = ways * 10e6 / 8.0 / (64.0 + added + 20.0);
        assert!((run.measurements[measurement].max_load.unwrap() - wanted).abs() < 1.0, "{measurement}");
    }
}

#[test]
fn a_device_that_skips_the_work_fails() {
    for (workload, edit, wanted) in [
        ("acl4", "/^acl_in/d", "should have been filtered"),
        ("acl-stateful", "/^acl_in/d", "should have been filtered"),
        ("mac-ip", "/^bindings/,/^]/d", "should have been filtered"),
        ("nat44-ed", r"/^\[nat44/,$d", "is not from the pool"),
        ("gtpu", "s/^teid_out = /&9/", "wrong frame from port 1: its byte 4"),
        ("ipsec-gcm-encrypt", "/^out/s/key = ..../key = \"abc/", "its ICV is wrong"),
    ] {
        let (reason, log) =
            failure_of(workload, &EDITED.replace("EDIT", &format!("sed -i '{edit}' penstock.toml")));
        assert!(reason.contains(wanted), "{workload}: {reason}\n{log}");
    }
}

#[test]
fn no_key_is_kept_even_from_a_device_that_prints_them() {
    let desk = Desk::with_suite(
        "workloads = ['ipsec-gcm-encrypt', 'ipsec-cbc-decrypt']\nscales = 2\ndevices = ['penstock', 'loud']\n\
         [device.loud]\ncommand = 'grep key $PENSTOCK_FOLDER/penstock.toml | tee -a keys; exit 1'",
    );
    let ended = desk.run(&format!("bench suite.toml --json {BRIEFLY}")).expect(1, "2 of 4 results failed");
    let kept = [&ended.out, &ended.log, &desk.run("export").expect(0, "").out].map(String::as_str).concat();
    assert!(kept.contains("replay_window = 0") && kept.contains("auth_key = \\\"********"), "{kept}");
    let printed = fs::read_to_string(desk.path("keys")).unwrap();
    let keys = Vec::from_iter(printed.split('"').skip(1).step_by(2));
    assert!(keys.len() == 12 && keys.iter().all(|key| !kept.contains(&key[..16])), "{printed}");
}

#[test]
fn vpp_is_skipped_for_a_plug_in_that_it_lacks() {
    let desk = Desk::new();
    for (file, text) in
        [("bin/vpp", "#!/bin/sh\necho vpp v26.06"), ("lib/any/vpp_plugins/memif_plugin.so", "")]
    {
        fs::create_dir_all(desk.path(file).parent().unwrap()).unwrap();
        fs::write(desk.path(file), text).unwrap();
        fs::set_permissions(desk.path(file), fs::Permissions::from_mode(0o755)).unwrap();
    }
    symlink("bin/vpp", desk.path("vpp")).unwrap();
    let rows = desk.run(&format!("bench gtpu --against vpp --json {BRIEFLY}")).expect(0, "").rows();
    assert_eq!(column(&rows, "skipped"), ["-", "its gtpu plug-in is not installed"]);
}

#[test]
fn needs_vpp_for_every_function_that_it_has_the_plug_in_for() {
    let workloads =
        Vec::from_iter([FILTERS, NATS, TUNNELS, "srv6-end", IPSEC].iter().flat_map(|all| all.split(' ')));
    let desk =
        Desk::with_suite(&format!("workloads = {workloads:?}\ndevices = 'vpp'\nscales = 20\nsizes = 'imix'"));
    let desk = with_vpp(desk);
    let rows = desk.run(&format!("bench suite.toml --json {BRIEFLY}")).expect(0, "").rows();
    assert_eq!(rows.len(), workloads.len());
    for (row, skipped) in rows.iter().zip(column(&rows, "skipped")) {
        assert!(is_measured(row) || skipped.contains("is not installed"), "{row}");
    }
}
