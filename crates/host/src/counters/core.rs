//! The counters that follow one worker's threads.

use std::{io, path::Path};

use super::{
    CoreFigures,
    group::{Group, Reading, Target, refusal, scaled_sum},
    plan::{Count, Counts, Plan, Wanted},
    top_down::Method,
};

/// Counts the work of some threads between each `start` and `stop`.
pub struct CoreCounters {
    /// The basic events come first.
    watches: Vec<Watch>,
    top_down: Option<Method>,
    user_only: bool,
}

/// The same events on each thread.
struct Watch {
    counts: Vec<Count>,
    groups: Vec<Group>,
}

impl Watch {
    fn open(wanted: &Wanted, threads: &[u32], user_only: bool) -> io::Result<Self> {
        let (counts, events): (Vec<_>, Vec<_>) = wanted.iter().copied().unzip();
        let mut groups = Vec::new();
        for thread in threads.iter().filter_map(|&thread| i32::try_from(thread).ok()) {
            match Group::open(&events, Target { thread: Some(thread), cpu: None, user_only }) {
                // A thread that has ended does no more work.
                Err(error) if rustix::io::Errno::from_io_error(&error) == Some(rustix::io::Errno::SRCH) => {}
                group => groups.push(group?),
            }
        }
        Ok(Self { counts, groups })
    }

    fn readings(&self) -> Option<Vec<&Reading>> {
        self.groups.iter().map(|group| group.reading.as_ref()).collect()
    }

    fn totals(&self) -> Option<impl Iterator<Item = (Count, f64)>> {
        Some(self.counts.iter().copied().zip(scaled_sum(&self.readings()?)?))
    }
}

impl CoreCounters {
    /// Prepares to count `threads`, of which 0 is the caller. On a hybrid processor they must be
    /// pinned already. The error says why nothing can be counted.
    pub fn attach(threads: &[u32]) -> Result<Self, String> {
        Self::attach_under(Path::new("/"), threads)
    }

    pub(super) fn attach_under(root: &Path, threads: &[u32]) -> Result<Self, String> {
        let plan = Plan::new(root, threads)?;
        let (basic, user_only) = match Watch::open(&plan.basic, threads, false) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                (Watch::open(&plan.basic, threads, true), true)
            }
            opened => (opened, false),
        };
        let basic = basic.map_err(|error| refusal(root, &error, 2))?;
        if basic.groups.is_empty() {
            return Err("there is no worker thread to count".into());
        }
        let further = plan.further.iter().filter_map(|wanted| Watch::open(wanted, threads, user_only).ok());
        Ok(Self { watches: [basic].into_iter().chain(further).collect(), top_down: plan.top_down, user_only })
    }

    /// Begins or resumes counting.
    pub fn start(&mut self) {
        self.watches.iter_mut().flat_map(|watch| &mut watch.groups).for_each(Group::start);
    }

    /// Pauses, and takes in what was counted.
    pub fn stop(&mut self) {
        self.watches.iter_mut().flat_map(|watch| &mut watch.groups).for_each(Group::stop);
    }

    /// The figures up to the last `stop`, if the threads handled `packets` while counted.
    pub fn figures(&self, packets: u64) -> CoreFigures {
        let counts = self.watches.iter().filter_map(Watch::totals).flatten().collect();
        // Time in the kernel cannot be told apart, so it would make user cycles look slow.
        let readings = self.watches[0].readings().filter(|_| !self.user_only);
        let seconds = readings.map(|all| all.iter().map(|reading| reading.enabled.as_secs_f64()).sum());
        derive(&counts, self.top_down, seconds, packets)
    }

    /// What the figures lack as of the last `stop`, and why.
    pub fn absent(&self) -> Option<String> {
        let figures = self.figures(1);
        let opened = |count| self.watches.iter().any(|watch| watch.counts.contains(&count));
        let lacking = [
            ("cycles and instructions", Count::Cycles, figures.ipc.is_none()),
            ("L1D misses", Count::L1dMisses, figures.l1d_misses_per_packet.is_none()),
            ("LLC misses", Count::LlcMisses, figures.llc_misses_per_packet.is_none()),
            ("branch misses", Count::BranchMisses, figures.branch_misses_per_packet.is_none()),
            ("top-down", Count::Retired, figures.top_down.is_none()),
        ];
        let note = |was_opened, why| {
            let those = lacking.iter().filter(|&&(_, count, lacks)| lacks && opened(count) == was_opened);
            let names: Vec<_> = those.map(|&(name, ..)| name).collect();
            (!names.is_empty()).then(|| format!("{}: {why}", names.join(", ")))
        };
        let notes = [
            note(false, "not offered by this processor or kernel"),
            note(true, "no usable count, as when the threads never ran or the counters are in other use"),
            self.user_only.then(|| "kernel mode, GHz: need kernel.perf_event_paranoid at 1 or less".into()),
        ];
        notes.into_iter().flatten().reduce(|all, note| format!("{all}; {note}"))
    }
}

/// The figures of threads that were on a CPU for `seconds`.
pub(super) fn derive(
    counts: &Counts,
    top_down: Option<Method>,
    seconds: Option<f64>,
    packets: u64,
) -> CoreFigures {
    // Some hypervisors accept every event and count nothing.
    let Some(&cycles) = counts.get(&Count::Cycles).filter(|&&cycles| cycles > 0.0) else {
        return CoreFigures::default();
    };
    let per = |count, whole: f64| counts.get(&count).filter(|_| whole > 0.0).map(|count| count / whole);
    let packets = packets as f64;
    CoreFigures {
        core_cycles_per_packet: per(Count::Cycles, packets),
        instructions_per_packet: per(Count::Instructions, packets),
        ipc: per(Count::Instructions, cycles),
        l1d_misses_per_packet: per(Count::L1dMisses, packets),
        llc_misses_per_packet: per(Count::LlcMisses, packets),
        branch_misses_per_packet: per(Count::BranchMisses, packets),
        ghz: seconds.and_then(|seconds| per(Count::Cycles, seconds * 1e9)),
        top_down: top_down.and_then(|method| method.shares(counts)),
    }
}
