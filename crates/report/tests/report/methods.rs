//! What is particular to each method.

use penstock_report::{html, markdown};
use penstock_results::{Limit, Row, Run};

use crate::{assert_has, made_up::*};

#[test]
fn a_search_has_an_unpaired_ratio_that_stays_out_of_the_headline() {
    let mut peer = paired(rate(&cell("a", "ovs"), "ndr", 2.0), 5.0);
    peer.ratio.as_mut().unwrap().pairs = 0;
    let runs = [run_of([rate(&cell("a", "penstock"), "ndr", 10.0), peer])];
    assert_has(&html(&runs), &["<div class=\"tiles\"></div>", "<td>unpaired</td>", "s, unpaired</span>"]);
    assert_has(&markdown(&runs), &["| 5.0× (4.8–5.1) unpaired |"]);
}

#[test]
fn a_search_that_reaches_the_line_rate_passes() {
    let page = |limit| {
        let mut search = search(&cell("a", "penstock"), 10.0);
        let pdr = &mut search.results[1];
        (pdr.regular, pdr.mpps_upper, pdr.limited_by) = (Some(false), None, Some(limit));
        html(&[Run { measurements: vec![search], ..run_of([]) }])
    };
    assert_has(&page(Limit::Link), &["1 result at line rate", "<td>line rate</td>", "PDR 9.80, line rate"]);
    assert!(!page(Limit::Link).contains("irregular") && page(Limit::Generator).contains("irregular"));
}

#[test]
fn devices_are_compared_by_the_cycles_available_once_for_each_cell() {
    let row = |device, method, cycles| Row {
        cycles_per_packet: Some(cycles),
        ..rate(&cell("a", device), method, 1.0)
    };
    let busy = Row { white_box: Some(white_box(60.0)), ..row("penstock", "mrr", 70.0) };
    let page = html(&[run_of([
        row("penstock", "ndr", 71.0),
        busy,
        row("ovs", "ndr", 300.0),
        row("ovs", "pdr", 300.0),
    ])]);
    assert_has(
        &page,
        &["penstock: 70.0 TSC cycles available", "ovs: 300 TSC cycles available", "<td>60.0</td>"],
    );
    assert_eq!(page.matches("available a frame</title>").count(), 2);
}

#[test]
fn latency_is_overlaid_for_the_slower_direction_and_bursts_have_their_rate() {
    let page = html(&[full(1.0)]);
    assert_has(&page, &["vpp p50, 0% of PDR, 0 Mpps: 2.72 µs", "l3fwd p99, 90% of PDR, 30.0 Mpps: 24.8 µs"]);
    assert_has(&page, &["<span class=\"label\">l3fwd at 50.0 Mpps</span>"]);
}

#[test]
fn markdown_has_every_method_beside_the_rates() {
    let wanted = [
        "| 0% of PDR | 10% of PDR | 50% of PDR | 90% of PDR |",
        "| vpp | 2.72 µs / 9.9 µs |",
        "| penstock | 50.0 | 26.0 | 35.0 |",
        "| penstock | 9,000 | 50.0 | 50 |",
        "| penstock | 21,000 | 90.0 |",
    ];
    assert_has(&markdown(&[full(1.0)]), &wanted);
    assert_has(&markdown(&[full(1.1), full(1.0)]), &wanted);
}
