//! Stateful traffic, two devices, reconfiguration, density and host stacks.

use penstock_host::{allowed_cpus, confine_thread};
use serde_json::{Value, json};

use crate::{
    BRIEFLY, EDITED,
    desk::{Desk, column},
    functions::{is_measured, with_vpp},
};

const CHANGES: &str = "--method binary,reconfigure --line-rate 2Mbps --trials 2 --duration 100ms --json";

fn rate(row: &Value) -> f64 {
    row["service_rate"]["value"].as_f64().unwrap_or_else(|| panic!("{row}"))
}

#[test]
fn transactions_are_counted_through_nat_and_a_plain_router() {
    let workloads = "nat44-udp-cps nat44-tcp-cps nat44-udp-tput nat44-tcp-tput ip4-tcp-cps";
    let command = format!("bench {workloads} --scale 126 --line-rate 5Mbps --json {BRIEFLY}");
    let rows = Desk::new().run(&command).expect(0, "").rows();
    assert_eq!(column(&rows, "workload").join(" "), workloads);
    for (row, packets) in rows.iter().zip([2.0, 7.0, 10.0, 16.0, 7.0]) {
        assert!(
            is_measured(row)
                && (rate(row) * packets / 1e6 / row["mpps"].as_f64().unwrap() - 1.0).abs() < 1e-9
        );
    }
}

#[test]
fn new_connections_are_not_measured_on_a_nat_that_cannot_be_emptied() {
    let device = EDITED.replace("EDIT", "true");
    let desk = Desk::with_suite(&format!(
        "workloads = ['nat44-udp-cps', 'nat44-udp-tput']\nscales = 126\ndevices = 'own'\n[device]\nown = {device}"
    ));
    let rows = desk.run(&format!("bench suite.toml --json {BRIEFLY}")).expect(0, "").rows();
    assert_eq!(column(&rows, "skipped"), ["the lab cannot change it while it runs", "-"]);
}

#[test]
fn two_devices_forward_back_to_back() {
    let workloads = "patch bridge ip6 acl4 vxlan geneve gtpu ipsec-gcm ipsec-cbc-decrypt nat44-ed";
    let desk = Desk::new();
    let command =
        format!("bench {workloads} --topology three-node --scale 8 --size imix --oversubscribe --json");
    let rows = desk.run(&format!("{command} {BRIEFLY}")).expect(0, "").rows();
    assert!(rows[..9].iter().all(|row| is_measured(row) && row["cpus"]["others"][0].is_number()), "{rows:?}");
    assert!(column(&rows, "skipped")[9].contains("two devices") && desk.is_clear(), "{rows:?}");
}

#[test]
fn routes_rules_and_tunnels_are_added_under_load() {
    let desk = Desk::new();
    let rows =
        desk.run(&format!("bench ip4 acl6 ipsec-gcm-encrypt patch --scale 4 {CHANGES}")).expect(0, "").rows();
    let changed = Vec::from_iter(rows.iter().skip(1).step_by(2));
    for (row, added) in changed.iter().zip(["routes", "rules", "tunnels"]) {
        let [change, gross, control, net] =
            ["change", "gross", "control", "net"].map(|key| row["blocked"][key].as_f64().unwrap());
        assert!(
            row["blocked"]["added"] == added && change > 0.0 && (gross - control - net).abs() < 1e-12,
            "{row}"
        );
    }
    assert!(changed[3]["skipped"].to_string().contains("no table"), "{rows:?}");
    // Each trial with a change has its control.
    assert_eq!(desk.stored().unwrap().measurements[1].trials.len() % 2, 0);
    assert!(desk.run("report --format markdown").out.contains("100 tunnels"));
}

#[test]
fn open_vswitch_is_changed_under_load_needs_ovs() {
    let desk = Desk::with_suite("workloads = 'ip4'\nscales = 4\ndevices = 'ovs'");
    let rows = desk.run(&format!("bench suite.toml {CHANGES}")).expect(0, "").rows();
    assert_eq!(rows[1]["blocked"]["added"], "routes", "{rows:?}");
}

#[test]
fn needs_vpp_to_be_changed_emptied_paired_and_a_switch_needs_namespaces() {
    let desk = with_vpp(Desk::with_suite(
        "devices = 'vpp'\nscales = 4\nline_rate = '2Mbps'\noversubscribe = true\n\
         [[tests]]\nworkloads = ['ip4', 'acl4', 'ipsec-gcm-encrypt']\nmethods = ['binary', 'reconfigure']\n\
         [[tests]]\nworkloads = 'nat44-tcp-cps'\nscales = 126\n\
         [[tests]]\nworkloads = 'ipsec-gcm'\ntopologies = 'three-node'\n\
         [[tests]]\nworkloads = 'chain'\nfunctions = 2",
    ));
    let rows = desk.run("bench suite.toml --trials 2 --duration 200ms --json").expect(0, "").rows();
    assert!(
        rows.len() == 9 && rows.iter().all(|row| is_measured(row) || row["blocked"].is_object()),
        "{rows:?}"
    );
}

#[test]
fn a_matrix_marks_what_has_too_few_cores_unless_they_may_be_shared_needs_namespaces_needs_two_cpus() {
    confine_thread(&allowed_cpus().unwrap().iter().take(2).collect()).unwrap();
    let (desk, command) =
        (Desk::new(), format!("bench chain pipeline --services 1,2 --functions 1,3 {BRIEFLY}"));
    let refused = desk.run(&format!("{command} --json")).expect(1, "nothing could be measured").rows();
    assert!(column(&refused, "skipped")[3].contains("it needs 8 cores"), "{refused:?}");

    let table = desk.run(&format!("{command} --oversubscribe")).expect(0, "").out;
    assert!(
        table.contains("Service density in Mpps: pipeline") && table.contains("Oversubscribed"),
        "{table}"
    );
    let run = desk.stored().unwrap();
    for row in run.rows() {
        let (cpus, functions) =
            (row.cpus.as_ref().unwrap(), row.cell.services.zip(row.cell.functions).unwrap());
        assert!(is_measured(&json!(row)) && cpus.oversubscribed, "{row:?}");
        assert!(
            cpus.others.len() as u32 == functions.0 * functions.1
                && !cpus.others.contains(&cpus.generator.unwrap())
        );
    }
    assert!(run.rows().count() == 8 && desk.is_clear());
}

#[test]
fn a_chain_runs_in_virtual_machines_needs_guest() {
    let mut desk = Desk::new();
    desk.wrapper = format!("PENSTOCK_GUEST={}/../guest/kernel", env!("CARGO_TARGET_TMPDIR"));
    let command = format!("bench vm-chain --functions 2 --oversubscribe --json {BRIEFLY}");
    let rows = desk.run(&command).expect(0, "").rows();
    assert!(is_measured(&rows[0]) && desk.is_clear(), "{rows:?}");
}

#[test]
fn linuxs_own_stack_talks_through_the_device_needs_namespaces_needs_http() {
    let desk = Desk::new();
    let command = "bench tcp-goodput udp-goodput http-cps http-rps --scale 2 --trials 1 --duration 1s --json";
    let rows = desk.run(command).expect(0, "").rows();
    let units = Vec::from_iter(rows.iter().map(|row| row["service_rate"]["unit"].clone()));
    assert_eq!(json!(units), json!(["gbps", "gbps", "connections", "requests"]));
    assert!(rows.iter().all(|row| rate(row) > 0.0) && desk.is_clear(), "{rows:?}");
}

#[test]
fn hosts_that_get_nothing_through_fail_needs_namespaces_needs_http() {
    let device =
        EDITED.replace("EDIT", "sed -i 's/lladdr 02:00:00:00:01:0/lladdr 02:00:00:00:01:f/' penstock.toml");
    let desk =
        Desk::with_suite(&format!("workloads = 'http-rps'\ndevices = 'bad'\n[device]\nbad = {device}"));
    let rows = desk.run("bench suite.toml --trials 1 --duration 1s --json").expect(1, "1 of 1").rows();
    assert!(rows[0]["service_rate"].is_null() && rows[0]["error"].to_string().contains("wrk"), "{rows:?}");
}
