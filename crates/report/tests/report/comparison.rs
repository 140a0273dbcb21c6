//! Reports of several runs.

use penstock_report::{html, markdown};
use penstock_results::{Cell, Run};

use crate::{assert_has, made_up::*};

#[test]
fn runs_are_compared_by_matching_cells_and_by_compute() {
    let ipv4 = cell("ipv4", "penstock");
    let baseline = run_of([rate(&ipv4, "mrr", 20.0), compute(10_000.0)]);
    let wider = Cell { workers: 2, ..ipv4.clone() };
    let mut run =
        Run { id: 2, ..run_of([rate(&ipv4, "mrr", 30.0), rate(&wider, "mrr", 9.0), compute(20_000.0)]) };
    run.heading.environment.insert("kernel".into(), "6.12.0".into());
    let text = markdown(&[baseline, run]);
    assert_has(
        &text,
        &["| 20.0 | 30.0 | 1.50× (1.44–1.56) | 0.75× (0.71–0.79) |", "no match for 1 rate of run 2"],
    );
    assert_has(&text, &["| Machine | kernel | 6.1.0 | 6.12.0 |"]);
    assert!(!text.contains("| cpu |"));
}

#[test]
fn the_headline_is_the_change() {
    let run = |id, [a, b]: [f64; 2]| {
        let peer = paired(rate(&cell("a", "ovs"), "mrr", 2.0), a / 2.0);
        let own = [("a", a), ("b", b)].map(|(name, mpps)| rate(&cell(name, "penstock"), "mrr", mpps));
        Run { id, ..run_of(own.into_iter().chain([peer])) }
    };
    let runs = [run(1, [10.0, 10.0]), run(2, [20.0, 80.0])];
    let page = html(&runs);
    assert_has(&page, &["<b>4.0×</b><span>penstock</span>", "<b>1.00×</b><span>ovs</span>"]);
    assert!(!page.contains("penstock over ovs"));
    assert_eq!(markdown(&runs).lines().nth(2), Some("- **4.0×** for penstock (MRR, geometric mean of 2)"));
}

#[test]
fn runs_at_different_line_rates_do_not_match_and_say_so_first() {
    let at = |bps| run_of([rate(&Cell { line_rate_bps: Some(bps), ..cell("a", "penstock") }, "mrr", 1.0)]);
    let runs = [at(1_000_000_000), at(10_000_000_000)];
    let text = markdown(&runs);
    assert!(text.starts_with("- **No cells match.**") && !text.contains('×'), "{text}");
    assert_has(&text, &["1 Gbit/s links", "10 Gbit/s links"]);
    assert_has(&html(&runs), &["</h1><p class=\"warning grave\"><b>No cells match."]);
    let bound = run_of([limited(rate(&cell("a", "penstock"), "mrr", 1.0))]);
    assert!(markdown(&[bound.clone(), bound]).starts_with("- **No change is known.**"));
}

#[test]
fn runs_on_different_cabling_do_not_match() {
    let on = |name: &str| {
        run_of([rate(&Cell { cabling: Some(name.into()), ..cell("a", "penstock") }, "mrr", 1.0)])
    };
    assert_has(&markdown(&[on("memif"), on("veth-xdp")]), &["No cells match", "memif", "veth-xdp"]);
}

#[test]
fn a_peer_without_a_version_is_unknown_only_if_it_was_used() {
    let baseline = run_of([rate(&cell("a", "ovs"), "mrr", 1.0)]);
    let mut run = baseline.clone();
    run.heading.versions.clear();
    assert_has(
        &markdown(&[baseline, run]),
        &["| l3fwd | DPDK 22.11 | not used |", "| ovs | 3.1.0 | unknown |"],
    );
}
