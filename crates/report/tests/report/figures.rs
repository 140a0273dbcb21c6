//! What a report says, against figures worked out beforehand.

use penstock_report::{html, markdown};
use penstock_results::{Cell, Row, Run};

use crate::{assert_has, made_up::*};

fn chapters(page: &str) -> String {
    page.split("<h2>").skip(1).map(|rest| rest.split('<').next().unwrap()).collect::<Vec<_>>().join(", ")
}

#[test]
fn only_sections_with_data_appear() {
    assert_eq!(chapters(&html(&[run_of([])])), "Environment");
    assert_eq!(
        chapters(&html(&[run_of([rate(&cell("ipv4", "penstock"), "mrr", 3.0)])])),
        "Throughput, Environment"
    );
    assert_eq!(
        chapters(&html(&[full(1.0), full(1.1)])),
        "Comparison, Throughput, Ratios, Frame size, Table scale, Workers, SMT, Ports, Frequency, \
         Latency, Frame loss, Back-to-back, Compute reference, Cycles, Hardware counters, Searches, \
         Environment"
    );
}

#[test]
fn peers_are_columns_and_ratios_keep_the_direction_of_their_bounds() {
    let mrr = |workload, device, mpps| rate(&cell(workload, device), "mrr", mpps);
    let run = run_of([
        mrr("ipv4", "penstock", 37.0),
        paired(mrr("ipv4", "l3fwd", 16.0), 2.3),
        Row { error: Some("died".into()), ..bare(&cell("ipv4", "ovs"), "mrr") },
        limited(mrr("patch", "penstock", 110.0)),
        paired(limited(mrr("patch", "l3fwd", 110.0)), 1.0),
        paired(mrr("patch", "ovs", 8.0), 13.8),
        mrr("ipv6", "penstock", 16.0),
        paired(limited(mrr("ipv6", "l3fwd", 5.0)), 3.2),
        mrr("ipv6", "ovs", 2.0),
    ]);
    let table = "| Workload | penstock, Mpps | l3fwd | ovs |\n|---|--:|--:|--:|\n\
                 | ipv4 | 37.0 | 2.3× (2.1–2.4) | failed |\n\
                 | patch | ≥ 110 | ? 1.00× (0.80–1.10) | ≥ 13.8× (13.6–13.9) |\n\
                 | ipv6 | 16.0 | ≤ 3.2× (3.0–3.3) | 2.00 Mpps |\n";
    assert_has(&html(std::slice::from_ref(&run)), &["<b>≤ 2.7×</b>", "geometric mean of 2"]);
    assert_has(&markdown(&[run]), &[table, "64 B, 2 ports, 1 worker", "Throughput by MRR"]);
}

#[test]
fn a_bar_is_as_long_as_its_rate_and_a_bound_is_pale() {
    let run = run_of([rate(&cell("a", "vpp"), "mrr", 10.0), limited(rate(&cell("b", "vpp"), "mrr", 36.0))]);
    let bars =
        [r#"<rect class="" x="0.00%" width="25.00%""#, r#"<rect class="pale" x="0.00%" width="90.00%""#];
    assert_has(&html(&[run]), &[bars[0], bars[1], "track d4", "≥ 36.0", "≥ 18.4"]);
}

#[test]
fn speed_ups_are_over_the_same_device_with_the_least() {
    let page = html(&[full(1.0)]);
    assert_has(
        &page,
        &["vpp, 4 workers: 3.6×† (3.5–3.7)", "l3fwd, 3000 MHz: 2.0×", "penstock, 4 ports: 0.94×"],
    );
    assert_has(&page, &["<td>1.15× (1.10–1.20)</td><td>0.59× (0.57–0.61)</td>"]);
}

#[test]
fn efficiency_is_given_with_its_bound_or_the_reason_for_its_absence() {
    let with = |workers| Cell { workers, ..cell("ipv4", "penstock") };
    let skipped = Some("it needs 9 cores".into());
    let runs = [run_of([
        rate(&with(1), "mrr", 10.0),
        rate(&with(2), "mrr", 19.0),
        limited(rate(&with(4), "mrr", 30.0)),
        Row { cell: with(8), method: "mrr".into(), skipped, ..Row::default() },
    ])
    .with_speed_ups()];
    let lines = [
        "2 workers, MRR | penstock | 1.90× (1.83–1.98) | 95% |",
        "4 workers, MRR | penstock | ≥ 3.0× (2.9–3.1) | ≥ 75% |",
        "8 workers, MRR | penstock |  |  | it needs 9 cores |",
    ];
    assert_has(&markdown(&runs), &lines);
    assert_has(&html(&runs), &["<td>≥ 75%</td>"]);
}

#[test]
fn a_search_shows_each_trial_by_its_verdict() {
    let mut search = search(&cell("ipv4", "penstock"), 10.0);
    search.trials[2].unsent = 5;
    search.trials[4].duplicate = 1;
    let page = html(&[Run { measurements: vec![search], ..run_of([]) }]);
    let marks = |class: &str| {
        let series =
            page.split(&format!("<g class=\"{class}\">")).nth(1).unwrap().split("</g>").next().unwrap();
        series.matches("<title>Trial").count()
    };
    assert_eq!(["s1", "s2", "s3"].map(marks), [3, 3, 3]);
    assert_has(&page, &["Trial 1: 16.0 Mpps for 1 s, 37% lost", "PDR 9.80–10.2"]);
}

#[test]
fn what_was_not_counted_is_named_with_the_reason() {
    let mut white_box = white_box(100.0);
    let row = |white_box| Row { white_box: Some(white_box), ..rate(&cell("ipv4", "penstock"), "mrr", 26.0) };
    let counted = html(&[run_of([row(white_box.clone())])]);
    assert_has(
        &counted,
        &["<td>100</td><td>160</td><td>1.60</td>", "Retiring: 40%", "1 result: inter-socket"],
    );
    white_box.workers[0].counted = Default::default();
    white_box.absent = Some("no PMU".into());
    let uncounted = html(&[run_of([row(white_box)])]);
    assert_has(
        &uncounted,
        &["core cycles, instructions, IPC, top-down", "Reason: no PMU", "ipv4-lookup: 45.0"],
    );
    assert!(!uncounted.contains("Retiring"));
}

#[test]
fn rows_that_differ_only_in_line_rate_both_show() {
    let at = |line_rate_bps, mpps| rate(&Cell { line_rate_bps, ..cell("ipv4", "penstock") }, "mrr", mpps);
    let runs = [run_of([at(None, 30.0), at(Some(2_500_000_000), 7.0), at(Some(2_500_100_000), 8.0)])];
    let lines = "| ipv4 | 30.0 |\n| ipv4, 2.5 Gbit/s links | 7.00 |\n| ipv4, 2.5001 Gbit/s links | 8.00 |\n";
    assert_has(&markdown(&runs), &[lines]);
    assert_has(&html(&runs), &["2.5 Gbit/s links penstock: 7.00", "2.5001 Gbit/s links penstock: 8.00"]);
}

#[test]
fn each_sweep_warns_of_drift() {
    assert_eq!(html(&[full(1.0)]).matches("measured minutes apart").count(), 6);
}
