//! The formulas, against what `perf stat` printed for the same counts on real processors.

use std::time::Duration;

use crate::counters::{
    CoreFigures,
    core::derive,
    group::{Reading, scaled_sum},
    plan::{Count, Count::*, Counts},
    top_down::Method,
};

fn counts(counts: &[(Count, u64)]) -> Counts {
    counts.iter().map(|&(name, count)| (name, count as f64)).collect()
}

/// Percentages for retiring, bad speculation, frontend and backend.
#[track_caller]
fn assert_shares(method: Method, counts: &Counts, expected: [f64; 4], within: f64) {
    let got = method.shares(counts).unwrap();
    let shares = [got.retiring, got.bad_speculation, got.frontend_bound, got.backend_bound];
    assert!(shares.iter().zip(expected).all(|(got, want)| (got * 100.0 - want).abs() <= within), "{got:?}");
    assert!((shares.iter().sum::<f64>() + got.smt_contention.unwrap_or(0.0) - 1.0).abs() < 1e-9);
}

/// Andi Kleen on linux-kernel, 4 October 2022, "Improvements to Intel perf metrics".
fn skylake() -> Counts {
    counts(&[
        (Cycles, 5_364_230_382),
        (Retired, 10_194_062_626),
        (Issued, 14_613_100_390),
        (RecoveryCycles, 608_066_701),
        (FrontendStalls, 2_928_793_077),
    ])
}

#[test]
fn skylake_agrees_with_perf() {
    assert_shares(Method::FourWide { smt: false }, &skylake(), [48.0, 32.0, 14.0, 7.0], 0.5);
}

#[test]
fn a_busy_sibling_takes_half_the_slots() {
    // Not recorded: the same work, in the cycles that it would need beside a sibling.
    for (alone, slowdown) in [(100.0, 1.0), (50.0, 4.0 / 3.0), (0.0, 2.0)] {
        let mut counts = skylake();
        counts.extend([(Ticks, 100.0), (AloneTicks, alone), (Cycles, counts[&Cycles] * slowdown)]);
        assert_shares(Method::FourWide { smt: true }, &counts, [48.0, 32.0, 14.0, 7.0], 0.5);
    }
}

/// Andi Kleen on linux-kernel, 2 November 2020, "Fix perf_event_attr::exclusive rotation".
#[test]
fn ice_lake_agrees_with_perf() {
    let counts = counts(&[
        (Retired, 8_336_760),
        (BadSpeculation, 5_066_320),
        (FrontendStalls, 22_769_750),
        (BackendStalls, 35_080_387),
    ]);
    assert_shares(Method::Direct, &counts, [11.7, 7.1, 32.0, 49.2], 0.05);
}

/// `perf stat -M PipelineL1`, published with a benchmark of JSON parsing named `skip_literal_v2`.
#[test]
fn zen_4_agrees_with_perf() {
    let counts = counts(&[
        (Cycles, 35_017_028_479),
        (Issued, 120_682_363_513),
        (Retired, 106_269_993_747),
        (FrontendStalls, 74_874_655_398),
        (BackendStalls, 14_415_385_833),
        (SiblingStalls, 172_887_357),
    ]);
    let zen = Method::Zen { width: 6.0 };
    assert_shares(zen, &counts, [50.6, 6.9, 35.7, 6.9], 0.1);
    assert!((zen.shares(&counts).unwrap().smt_contention.unwrap() - 0.001).abs() < 0.0005);
    assert_eq!(Method::Zen { width: 8.0 }.shares(&counts), None);
}

/// Yang Jihong on linux-kernel, 25 March 2022, "Unify format of events sysfs show": perf made
/// these 1211.9% frontend bound.
#[test]
fn impossible_or_incomplete_counts_give_no_shares() {
    let impossible = counts(&[
        (Cycles, 194_420 / 4),
        (Retired, 944_133),
        (Issued, 1_073_595),
        (RecoveryCycles, 226_132 / 4),
        (FrontendStalls, 2_356_235),
    ]);
    assert_eq!(Method::FourWide { smt: false }.shares(&impossible), None);
    assert_eq!(Method::FourWide { smt: true }.shares(&skylake()), None);
    let zeros = counts(&[Retired, BadSpeculation, FrontendStalls, BackendStalls].map(|name| (name, 0)));
    assert_eq!(Method::Direct.shares(&zeros), None);
}

#[test]
fn figures_are_ratios_and_absent_without_a_divisor() {
    let all = counts(&[(Cycles, 3000), (Instructions, 7500), (L1dMisses, 50), (BranchMisses, 0)]);
    let expected = CoreFigures {
        core_cycles_per_packet: Some(30.0),
        instructions_per_packet: Some(75.0),
        ipc: Some(2.5),
        l1d_misses_per_packet: Some(0.5),
        branch_misses_per_packet: Some(0.0),
        ghz: Some(3.0),
        ..CoreFigures::default()
    };
    assert_eq!(derive(&all, None, Some(1e-6), 100), expected);
    assert_eq!(derive(&all, None, Some(0.0), 0), CoreFigures { ipc: Some(2.5), ..CoreFigures::default() });
    assert_eq!(derive(&counts(&[(Cycles, 0), (Instructions, 0)]), None, None, 9), CoreFigures::default());
}

#[test]
fn multiplexed_counts_are_scaled_and_unscheduled_ones_absent() {
    let reading = |count, enabled, running| Reading {
        counts: vec![count],
        enabled: Duration::from_secs(enabled),
        running: Duration::from_secs(running),
    };
    let (shared, whole) = (reading(10, 400, 100), reading(7, 50, 50));
    let (asleep, drowsy, starved) = (reading(0, 0, 0), reading(0, 1, 0), reading(0, 100, 0));
    assert_eq!(scaled_sum(&[&shared, &whole, &asleep, &drowsy]), Some(vec![47.0]));
    assert_eq!(scaled_sum(&[&shared, &starved]), None);
    assert_eq!(scaled_sum(&[&asleep]), None);
}
