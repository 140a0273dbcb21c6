//! Level 1 of the top-down analysis: each processor's events, and its formulas.

use super::{
    TopDown,
    plan::{Count, Count::*, Counts, Wanted},
    pmu::Pmu,
    processor::Processor,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Intel's four-wide cores, from Sandy Bridge to Cascade Lake.
    FourWide { smt: bool },
    /// Intel's cores that count each share: from Ice Lake, and E-cores from Tremont.
    Direct,
    /// AMD's, with so many dispatch slots in a cycle.
    Zen { width: f64 },
}

impl Method {
    /// The method that suits `pmu`, and its groups. None needs more than four general counters,
    /// so that each fits beside a sibling thread and the NMI watchdog.
    pub fn choose(pmu: &Pmu, processor: Processor) -> Option<(Self, Vec<Wanted>)> {
        match processor {
            Processor::Zen4 => Some((Self::Zen { width: 6.0 }, zen(pmu)?)),
            Processor::Zen5 => Some((Self::Zen { width: 8.0 }, zen(pmu)?)),
            _ => direct(pmu).map(|group| (Self::Direct, vec![group])).or_else(|| four_wide(pmu)),
        }
    }

    /// `None` if a count is missing, or if the counts contradict each other.
    pub fn shares(self, counts: &Counts) -> Option<TopDown> {
        let count = |count: Count| counts.get(&count).copied();
        let (retiring, frontend) = (count(Retired)?, count(FrontendStalls)?);
        let (slots, bad, backend, smt) = match self {
            Self::FourWide { smt } => {
                // A thread has all the slots while its sibling is halted, and otherwise half.
                let alone = if smt { count(AloneTicks)? / count(Ticks)? } else { 1.0 };
                let slots = 2.0 * (1.0 + alone) * count(Cycles)?;
                let bad = count(Issued)? - retiring + 4.0 * count(RecoveryCycles)?;
                (slots, bad, slots - retiring - frontend - bad, None)
            }
            Self::Direct => {
                let (bad, backend) = (count(BadSpeculation)?, count(BackendStalls)?);
                (retiring + frontend + bad + backend, bad, backend, None)
            }
            Self::Zen { width } => {
                let bad = count(Issued)? - retiring;
                (width * count(Cycles)?, bad, count(BackendStalls)?, Some(count(SiblingStalls)?))
            }
        };
        // Groups take turns, so their counts add up only roughly.
        let (bad, backend) = (bad.max(0.0), backend.max(0.0));
        let sum = retiring + frontend + bad + backend + smt.unwrap_or(0.0);
        (0.9..=1.1).contains(&(sum / slots)).then(|| TopDown {
            retiring: retiring / sum,
            bad_speculation: bad / sum,
            frontend_bound: frontend / sum,
            backend_bound: backend / sum,
            smt_contention: smt.map(|smt| smt / sum),
        })
    }
}

fn encoded(pmu: &Pmu, events: &[(Count, &str)]) -> Option<Wanted> {
    events.iter().map(|&(count, terms)| Some((count, pmu.encode(terms)?))).collect()
}

fn zen(pmu: &Pmu) -> Option<Vec<Wanted>> {
    // de_src_op_disp.all and ex_ret_ops, then three kinds of de_no_dispatch_per_slot.
    let used = [(Issued, "event=0xaa,umask=0x07"), (Retired, "event=0xc1")];
    let unused = [
        (FrontendStalls, "event=0x1a0,umask=0x01"),
        (BackendStalls, "event=0x1a0,umask=0x1e"),
        (SiblingStalls, "event=0x1a0,umask=0x60"),
    ];
    Some(vec![encoded(pmu, &used)?, encoded(pmu, &unused)?])
}

fn direct(pmu: &Pmu) -> Option<Wanted> {
    // The kernel wants `slots` to lead, where there is one. E-cores have none.
    let slots = pmu.named("slots").map(|event| Some((Slots, event)));
    let shares = [
        (Retired, "topdown-retiring"),
        (BadSpeculation, "topdown-bad-spec"),
        (FrontendStalls, "topdown-fe-bound"),
        (BackendStalls, "topdown-be-bound"),
    ];
    slots.into_iter().chain(shares.map(|(count, name)| Some((count, pmu.named(name)?)))).collect()
}

fn four_wide(pmu: &Pmu) -> Option<(Method, Vec<Wanted>)> {
    // With SMT the kernel's events count both siblings, which takes privilege and suits only a
    // core whose threads are both busy. So they are narrowed to the one thread.
    const BOTH: &str = ",any=1";
    let smt = pmu.terms("topdown-total-slots")?.contains(BOTH);
    if pmu.scale("topdown-total-slots")? != if smt { 2.0 } else { 4.0 } {
        return None;
    }
    let own = |count, name| Some((count, pmu.encode(&pmu.terms(name)?.replace(BOTH, ""))?));
    let mut groups = vec![
        vec![own(Issued, "topdown-slots-issued")?, own(Retired, "topdown-slots-retired")?],
        vec![own(FrontendStalls, "topdown-fetch-bubbles")?, own(RecoveryCycles, "topdown-recovery-bubbles")?],
    ];
    if smt {
        // CPU_CLK_UNHALTED.REF_XCLK and .ONE_THREAD_ACTIVE.
        groups.push(encoded(pmu, &[(Ticks, "event=0x3c,umask=0x1"), (AloneTicks, "event=0x3c,umask=0x2")])?);
    }
    Some((Method::FourWide { smt }, groups))
}
