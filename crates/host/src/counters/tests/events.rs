//! The choice and encoding of events, on made-up machines.

use tempfile::TempDir;

use super::{add_pmu, machine};
use crate::{
    counters::{
        CoreCounters, UncoreCounters,
        plan::{Count, Plan},
        pmu::Pmu,
        processor::Processor,
        threads::pinned_under,
        top_down::Method,
        uncore::{Link, gauges},
    },
    files::make,
};

const SHARES: [(&str, &str); 4] = [
    ("events/topdown-retiring", "event=0x00,umask=0x80"),
    ("events/topdown-bad-spec", "event=0x00,umask=0x81"),
    ("events/topdown-fe-bound", "event=0x00,umask=0x82"),
    ("events/topdown-be-bound", "event=0x00,umask=0x83"),
];

/// The method, and the raw codes of its groups.
fn top_down(root: &TempDir, threads: &[u32]) -> (Option<Method>, Vec<Vec<u64>>) {
    let plan = Plan::new(root.path(), threads).unwrap();
    let groups = plan.further.iter().filter(|group| group[0].0 >= Count::Slots);
    (plan.top_down, groups.map(|group| group.iter().map(|(_, event)| event.config[0]).collect()).collect())
}

#[test]
fn zen_is_told_by_its_model_and_its_long_codes_are_split() {
    let groups = vec![vec![0x07aa, 0xc1], vec![0x1_0000_01a0, 0x1_0000_1ea0, 0x1_0000_60a0]];
    for (family, model, width) in [(25, 0x11, Some(6.0)), (26, 2, Some(8.0)), (25, 1, None), (26, 0x50, None)]
    {
        let root = machine("AuthenticAMD", family, model);
        add_pmu(&root, "cpu", 4, &[("format/event", "config:0-7,32-35")]);
        let expected = width.map_or((None, vec![]), |width| (Some(Method::Zen { width }), groups.clone()));
        assert_eq!(top_down(&root, &[0]), expected);
    }
}

#[test]
fn four_wide_cores_never_count_the_sibling() {
    let plain = vec![vec![0x010e, 0x02c2], vec![0x019c, 0x0100_030d]];
    let with_smt = [plain.clone(), vec![vec![0x013c, 0x023c]]].concat();
    // The last is Goldmont, which is three wide.
    for (any, scale, expected) in [
        ("", "4", (Some(Method::FourWide { smt: false }), plain)),
        (",any=1", "2", (Some(Method::FourWide { smt: true }), with_smt)),
        ("", "3", (None, vec![])),
    ] {
        let root = machine("GenuineIntel", 6, 0x55);
        let (slots, recovery) = (format!("event=0x3c{any}"), format!("event=0xd,umask=0x3,cmask=1{any}"));
        let files = [
            ("format/any", "config:21"),
            ("format/cmask", "config:24-31"),
            ("events/topdown-total-slots", &slots),
            ("events/topdown-total-slots.scale", scale),
            ("events/topdown-slots-issued", "event=0xe,umask=0x1"),
            ("events/topdown-slots-retired", "event=0xc2,umask=0x2"),
            ("events/topdown-fetch-bubbles", "event=0x9c,umask=0x1"),
            ("events/topdown-recovery-bubbles", &recovery),
        ];
        add_pmu(&root, "cpu", 4, &files);
        assert_eq!(top_down(&root, &[0]), expected);
    }
}

#[test]
fn a_hybrid_is_counted_on_the_kind_of_core_that_the_threads_are_pinned_to() {
    let root = machine("GenuineIntel", 6, 0x97);
    add_pmu(&root, "cpu_core", 4, &[&SHARES[..], &[("cpus", "0-3"), ("events/slots", "umask=0x4")]].concat());
    add_pmu(&root, "cpu_atom", 10, &[&SHARES[..], &[("cpus", "4-7")]].concat());
    for (thread, cpus) in [(1, "2"), (2, "5"), (3, "3-4")] {
        make(&root, &[(&format!("proc/{thread}/status"), &format!("Cpus_allowed_list:\t{cpus}"))]);
    }
    assert_eq!(
        top_down(&root, &[1]),
        (Some(Method::Direct), vec![vec![0x400, 0x8000, 0x8100, 0x8200, 0x8300]])
    );
    assert_eq!(top_down(&root, &[2]).1, [[0x8000, 0x8100, 0x8200, 0x8300]]);
    let (_, llc) = Plan::new(root.path(), &[2]).unwrap().further.last().unwrap()[0];
    assert_eq!((llc.kind, llc.config[0]), (3, 0xa_0001_0002));
    for threads in [&[3][..], &[1, 2]] {
        assert!(Plan::new(root.path(), threads).err().unwrap().contains("one kind of core"));
    }
}

#[test]
fn terms_that_do_not_fit_are_refused() {
    let root = machine("", 0, 0);
    add_pmu(&root, "cpu", 4, &[("format/inv", "config1:3"), ("format/wide", "config:60-70")]);
    let pmu = &Pmu::all(root.path())[0];
    assert_eq!(pmu.encode("event=17,inv").unwrap().config, [17, 8, 0]);
    for terms in ["event=0x1a0", "edge=1", "event=?", "wide=1", ""] {
        assert_eq!(pmu.encode(terms), None, "{terms}");
    }
}

#[test]
fn bandwidth_events_carry_their_size_in_bytes() {
    let root = machine("", 0, 0);
    let reads = [
        ("events/cas_count_read", "event=0x04,umask=0x03"),
        ("events/cas_count_read.scale", "6.103515625e-5"),
        ("events/cas_count_read.unit", "MiB"),
    ];
    add_pmu(&root, "uncore_imc_0", 20, &reads);
    // A server's free-running counters see the same transfers again.
    add_pmu(&root, "uncore_imc_free_running_0", 21, &[("events/read", "event=0xff,umask=0x20")]);
    add_pmu(
        &root,
        "uncore_iio_3",
        22,
        &[("format/ch_mask", "config:36-47"), ("format/fc_mask", "config:48-50")],
    );
    add_pmu(&root, "uncore_iio_free_running_3", 23, &[]);
    add_pmu(&root, "uncore_upi_1", 24, &[]);
    add_pmu(&root, "amd_umc_11", 25, &[]);
    let chosen = |processor, link| -> Vec<_> {
        let all = Pmu::all(root.path()).into_iter().flat_map(|pmu| gauges(&pmu, processor, link).unwrap());
        all.map(|(event, bytes)| (event.kind, event.config[0], bytes)).collect()
    };
    assert_eq!(chosen(Processor::LaterXeon, Link::Memory), [(20, 0x304, 64.0)]);
    let pcie = [(22, 0x7_0ff0_0000_0483, 4.0), (22, 0x7_0ff0_0000_0183, 4.0)];
    assert_eq!(chosen(Processor::LaterXeon, Link::Pcie), pcie);
    assert_eq!(chosen(Processor::SkylakeXeon, Link::Pcie)[0].1, 0x7_00f0_0000_0483);
    assert_eq!(chosen(Processor::LaterXeon, Link::InterSocket), [(24, 0xf02, 64.0 / 9.0)]);
    assert_eq!(chosen(Processor::Zen4, Link::Memory)[0], (25, 0x0a, 64.0));
    assert_eq!(chosen(Processor::Other, Link::Pcie), []);
}

#[test]
fn a_machine_without_counters_says_so() {
    let root = machine("AuthenticAMD", 25, 0x11);
    add_pmu(&root, "software", 1, &[]);
    assert!(CoreCounters::attach_under(root.path(), &[0]).err().unwrap().contains("virtual PMU"));
    assert!(UncoreCounters::attach_under(root.path()).err().unwrap().contains("offers no counters"));
}

#[test]
fn pinned_threads_may_use_no_other_cpu() {
    let root = machine("", 0, 0);
    for (process, thread, cpus) in [(7, 7, "0-3"), (7, 10, "2"), (7, 11, "2-3"), (8, 9, "2"), (5, 5, "2")] {
        let status = format!("Cpus_allowed:\t4\nCpus_allowed_list:\t{cpus}");
        make(&root, &[(&format!("proc/{process}/task/{thread}/status"), &status)]);
    }
    assert_eq!(pinned_under(root.path(), &[7, 8, 8, 99], 2), [9, 10]);
}
