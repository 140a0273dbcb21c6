//! Stateful traffic, host stacks, reconfiguration, density and topologies.

use penstock_report::{html, markdown, services};
use penstock_results::{Blocked, Cell, Cpus, Row, Run, ServiceRate, Unit};

use crate::{assert_has, made_up::*};

fn service(unit: Unit, value: f64, row: Row) -> Row {
    let (lower, upper) = (Some(value * 0.9), Some(value * 1.1));
    Row { service_rate: Some(ServiceRate { unit, value, lower, upper, failed: None }), ..row }
}

fn blocked(device: &str, net: f64) -> Row {
    let (added, lower, upper) = ("routes".into(), Some(net - 1e-3), Some(net + 1e-3));
    let (count, mpps, trials, change, control) = (100, 5.0, 10, 0.02, 1e-3);
    let (gross, resolution, unwatched) = (net + control, 5e-4, if device == "ovs" { 0.019 } else { 0.0 });
    let blocked = Blocked {
        added,
        count,
        mpps,
        trials,
        change,
        gross,
        control,
        net,
        lower,
        upper,
        resolution,
        unwatched,
    };
    Row { blocked: Some(blocked), ..bare(&cell("ip4", device), "reconfigure") }
}

pub fn all() -> Run {
    let sessions = |scale| Cell { scale: Some(scale), ..cell("nat44-tcp-cps", "penstock") };
    let square = |m, n| Cell { services: Some(m), functions: Some(n), ..cell("chain", "penstock") };
    let crowded = Some(Cpus { others: vec![1, 1], oversubscribed: true, ..Cpus::default() });
    run_of([
        service(Unit::Connections, 2e6, rate(&sessions(64_512), "ndr", 14.0)),
        service(Unit::Connections, 1e6, limited(rate(&sessions(16_515_072), "ndr", 7.0))),
        service(Unit::Gbps, 9.5, bare(&Cell { scale: Some(10), ..cell("tcp-goodput", "linux") }, "mrr")),
        blocked("penstock", -2e-4),
        blocked("vpp", 0.015),
        blocked("ovs", 0.0),
        rate(&square(1, 1), "mrr", 20.0),
        Row { cpus: crowded, ..rate(&square(1, 2), "mrr", 4.0) },
        Row { error: Some("it hung".into()), ..bare(&square(2, 1), "mrr") },
        Row { skipped: Some("it needs 6 cores".into()), ..bare(&square(2, 2), "mrr") },
        rate(&cell("vxlan", "penstock"), "mrr", 40.0),
        rate(&Cell { topology: Some("three-node".into()), ..cell("vxlan", "penstock") }, "mrr", 30.0),
    ])
}

#[test]
fn each_study_has_its_table_and_section() {
    let runs = [all()];
    let lines = services(&runs[0]).into_iter().flat_map(|(_, lines)| lines.into_iter().skip(1));
    assert_eq!(
        Vec::from_iter(lines.map(|line| line.join("|"))),
        [
            "nat44-tcp-cps, 64,512 sessions, NDR|penstock|2,000,000|connections/s|1,800,000–2,200,000|14.0|device",
            "nat44-tcp-cps, 16,515,072 sessions, NDR|penstock|≥ 1,000,000|connections/s|900,000–1,100,000|≥ 7.00|generator",
            "tcp-goodput, 10 streams, MRR|linux|9.50|Gbit/s|8.55–10.5",
            "ip4|penstock|100 routes|5.00|20.0|0|0.500|0.800|1.00|-0.200|-1.20 to 0.800|not seen",
            "ip4|vpp|100 routes|5.00|20.0|0|0.500|16.0|1.00|15.0|14.0 to 16.0|yes",
            "ip4|ovs|100 routes|5.00|20.0|19.0|0.500|1.00|1.00|0|-1.00 to 1.00|cannot tell",
            "1|20.0|4.00*",
            "2|failed|skipped",
        ]
    );
    let sections = ["stateful-traffic", "host-stack", "reconfiguration", "service-density", "topologies"];
    assert_has(&html(&runs), &sections);
    assert_has(
        &html(&runs),
        &[
            "55%\" title=\"19.6–20.4\">20.0<",
            "11%\" title=\"3.92–4.08\">4.00*<",
            "it needs 6 cores\">skipped<",
            "0.75×",
        ],
    );
    assert_has(&markdown(&runs), &["| 1 | 20.0 | 4.00\\* |", "| vxlan, three-node | 30.0 |", "not seen"]);
}
