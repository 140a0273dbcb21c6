//! Whether a flood's frames are accounted for. Samples show only that what comes out is right.

use std::collections::BTreeMap;

use penstock_dataplane::Stats;

use crate::workloads::ExpectedDrop;

/// Drops for want of room in the generator's ring, which are not the device's fault.
const TX_FULL: &str = "tx-full";
/// Drops between workers, which are overload and no fault.
const HANDOFF_FULL: &str = "handoff-full";
/// Frames that Linux had no room for, which a stall on a veth can bring about.
const OVERRUN: &str = penstock_ports::kernel::OVERRUN.0;

/// Frames that have not come back. They may be lost, or wait in a socket or NIC until the next flood.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backlog(u64);

impl Backlog {
    /// More than such queues hold. Without a limit, earlier loss could hide any surplus.
    const MOST: u64 = 1 << 16;

    pub fn after(self, sent: u64, received: u64) -> Self {
        Self((self.0 + sent).saturating_sub(received).min(Self::MOST))
    }
}

/// What became of one trial's frames.
#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    pub sent: u64,
    pub received: u64,
    /// The most frames that are on their way at once.
    pub in_flight: u64,
    /// What earlier floods may have left in queues beyond the rings.
    pub backlog: Backlog,
    /// The device's, by reason, if it tells them.
    pub drops: Option<BTreeMap<String, u64>>,
}

/// The drops that were counted between two readings.
pub(super) fn drops_between(before: &Stats, after: &Stats) -> BTreeMap<String, u64> {
    let added = |(reason, count): (&String, &u64)| {
        (reason.clone(), count.saturating_sub(before.drops.get(reason).copied().unwrap_or(0)))
    };
    after.drops.iter().map(added).filter(|(_, count)| *count > 0).collect()
}

impl Ledger {
    fn dropped(&self, reason: &str) -> u64 {
        self.drops.as_ref().and_then(|drops| drops.get(reason)).copied().unwrap_or(0)
    }

    /// Whether the device lost over 1% of its work to the generator's slow reading.
    pub fn was_read_too_slowly(&self) -> bool {
        self.dropped(TX_FULL) > self.sent / 100
    }

    /// Fails unless a correct device, which makes only the `expected` drops, could have left it.
    pub fn check(&self, expected: Option<ExpectedDrop>) -> Result<(), String> {
        let Self { sent, received, in_flight, backlog, drops } = self;
        let Some(drops) = drops else {
            // A device that tells no drops may lose what it likes, and have queues beyond the rings.
            let is_surplus = *received > sent + sent / 10 + 2 * in_flight + backlog.0;
            let fault = || format!("the data plane duplicates frames: {sent} sent, {received} received");
            return if is_surplus { Err(fault()) } else { Ok(()) };
        };
        let is_allowed = |reason: &str| {
            [TX_FULL, HANDOFF_FULL, OVERRUN].contains(&reason)
                || expected.is_some_and(|drop| drop.reason == reason)
        };
        let wrong = drops.iter().filter(|(reason, _)| !is_allowed(reason));
        let wrong: Vec<_> = wrong.map(|(reason, count)| format!("{count} as {reason}")).collect();
        if !wrong.is_empty() {
            return Err(format!("of {sent} frames, the data plane dropped {}", wrong.join(", ")));
        }
        if let Some(ExpectedDrop { reason, share }) = expected {
            let (count, wanted) = (self.dropped(reason), share * *sent as f64);
            // The counters are read with frames in flight, and a trial may end anywhere in a round.
            if (count as f64 - wanted).abs() > 0.05 * wanted + share * *in_flight as f64 {
                return Err(format!(
                    "of {sent} frames, the data plane dropped {count} as {reason}, not about {wanted:.0}"
                ));
            }
        }
        let dropped: u64 = drops.values().sum();
        if (received + dropped).abs_diff(*sent) > *in_flight {
            let fault =
                if received + dropped > *sent { "duplicates frames" } else { "loses frames uncounted" };
            return Err(format!(
                "the data plane {fault}: {sent} sent, {received} received, {dropped} dropped"
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IN_FLIGHT: u64 = 4608;

    fn of_a_million(received: u64, drops: &[(&str, u64)]) -> Ledger {
        let drops = Some(drops.iter().map(|&(reason, count)| (reason.into(), count)).collect());
        Ledger { sent: 1_000_000, received, in_flight: IN_FLIGHT, backlog: Backlog::default(), drops }
    }

    #[test]
    fn only_a_balance_with_the_expected_drops_passes() {
        let tenth = Some(ExpectedDrop { reason: "filtered", share: 0.1 });
        for (received, drops, expected, fault) in [
            (1_000_000 + IN_FLIGHT, &[][..], None, None),
            (1_000_000 - IN_FLIGHT, &[], None, None),
            (500_000, &[(TX_FULL, 500_000)], None, None),
            (899_000, &[("filtered", 101_000)], tenth, None),
            (999_999, &[("no-route", 1)], None, Some("1 as no-route")),
            (900_000, &[("filtered", 100_000)], None, Some("100000 as filtered")),
            (800_000, &[("filtered", 200_000)], tenth, Some("not about 100000")),
            (1_000_000, &[], tenth, Some("dropped 0 as filtered")),
            (1_000_001 + IN_FLIGHT, &[], None, Some("duplicates")),
            (1_000_000, &[(TX_FULL, 500_000)], None, Some("duplicates")),
            (990_000, &[], None, Some("uncounted")),
        ] {
            let verdict = of_a_million(received, drops).check(expected);
            let is_as_wanted = match fault {
                Some(fault) => verdict.as_ref().is_err_and(|error| error.contains(fault)),
                None => verdict.is_ok(),
            };
            assert!(is_as_wanted, "{received} {drops:?}: {verdict:?}");
        }
    }

    #[test]
    fn a_device_without_counters_may_lose_frames_but_not_multiply_them() {
        let passes = |received| Ledger { drops: None, ..of_a_million(received, &[]) }.check(None).is_ok();
        assert_eq!([1, 1_050_000, 1_200_000].map(passes), [true, true, false]);
    }

    #[test]
    fn frames_that_an_earlier_flood_left_behind_may_come_back_once() {
        let passes = |backlog, received| {
            Ledger { sent: 6656, received, in_flight: 512, backlog, drops: None }.check(None).is_ok()
        };
        let left = Backlog::default().after(9000, 7000);
        assert!(passes(left, 8485) && !passes(left.after(6656, 8656), 8485));
        assert!(!passes(left.after(u32::MAX.into(), 0), 80_000));
    }

    #[test]
    fn a_little_loss_to_slow_reading_is_let_pass() {
        for (tx_full, was_slow) in [(10_000, false), (10_001, true)] {
            assert_eq!(of_a_million(990_000, &[(TX_FULL, tx_full)]).was_read_too_slowly(), was_slow);
        }
    }
}
