//! What to count on a core, and in which groups.

use std::{collections::BTreeMap, path::Path};

use super::{
    pmu::{Event, Pmu},
    processor::Processor,
    threads,
    top_down::Method,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Count {
    Cycles,
    Instructions,
    BranchMisses,
    L1dMisses,
    LlcMisses,
    // The rest serve the top-down analysis, and are in slots unless named otherwise.
    Slots,
    Issued,
    Retired,
    BadSpeculation,
    FrontendStalls,
    BackendStalls,
    SiblingStalls,
    RecoveryCycles,
    Ticks,
    AloneTicks,
}

pub type Counts = BTreeMap<Count, f64>;

/// Events to count as one group.
pub type Wanted = Vec<(Count, Event)>;

pub struct Plan {
    /// Cycles and instructions, without which nothing is worth counting.
    pub basic: Wanted,
    pub further: Vec<Wanted>,
    pub top_down: Option<Method>,
}

// The kernel's portable events: PERF_TYPE_HARDWARE and PERF_TYPE_HW_CACHE.
const HARDWARE: u32 = 0;
const CACHE: u32 = 3;
const READ_MISSES: u64 = 1 << 16;

impl Plan {
    pub fn new(root: &Path, threads: &[u32]) -> Result<Self, String> {
        let mut pmus = Pmu::all(root);
        pmus.retain(|pmu| pmu.name == "cpu" || pmu.cores().is_some());
        let serves = |pmu: &&Pmu| {
            let beyond = |thread| Some(threads::cpus_of(root, thread)?.without(&pmu.cores()?));
            threads.iter().all(|&thread| beyond(thread).is_some_and(|cpus| cpus.is_empty()))
        };
        let pmu = match &pmus[..] {
            [] => Err("the kernel offers no hardware counters: a virtual machine needs a virtual PMU"),
            [only] => Ok(only),
            // On another kind of core a count would pause, and be scaled up as if multiplexed.
            hybrid => hybrid.iter().find(serves).ok_or("the threads are not pinned to one kind of core"),
        }?;
        let selector = if pmus.len() > 1 { u64::from(pmu.kind) << 32 } else { 0 };
        let portable = |kind, id: u64| Event { kind, config: [selector | id, 0, 0] };
        let hardware = |name, id| pmu.named(name).unwrap_or(portable(HARDWARE, id));

        let (top_down, mut further) = match Method::choose(pmu, Processor::under(root)) {
            Some((method, groups)) => (Some(method), groups),
            None => (None, Vec::new()),
        };
        // Each is alone, so that a processor that lacks one still counts the others.
        further.extend([
            vec![(Count::BranchMisses, hardware("branch-misses", 5))],
            vec![(Count::L1dMisses, portable(CACHE, READ_MISSES))],
            vec![(Count::LlcMisses, portable(CACHE, READ_MISSES | 2))],
        ]);
        let basic = vec![
            (Count::Cycles, hardware("cpu-cycles", 0)),
            (Count::Instructions, hardware("instructions", 1)),
        ];
        Ok(Self { basic, further, top_down })
    }
}
