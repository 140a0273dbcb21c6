//! Whether every frame is accounted for. Samples show only that what comes out is right.

use std::collections::BTreeMap;

use penstock_runtime::BATCH;

use crate::{ExpectedDrop, device::RING_SLOTS, workloads::PORTS};

/// Drops for want of room in the generator's ring, which are not the device's fault.
const TX_FULL: &str = "tx-full";
/// The most frames on their way at once: for each port, a ring each way and a batch.
pub(crate) const MOST_IN_FLIGHT: u64 = (PORTS.len() * (2 * RING_SLOTS + BATCH)) as u64;

/// What became of the frames of some stretch of time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    pub sent: u64,
    pub received: u64,
    /// The device's, by reason.
    pub drops: BTreeMap<String, u64>,
}

impl Ledger {
    /// What has been added since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let added = |(reason, count): (&String, &u64)| {
            (reason.clone(), count.saturating_sub(earlier.dropped(reason)))
        };
        Self {
            sent: self.sent - earlier.sent,
            received: self.received - earlier.received,
            drops: self.drops.iter().map(added).filter(|(_, count)| *count > 0).collect(),
        }
    }

    fn dropped(&self, reason: &str) -> u64 {
        self.drops.get(reason).copied().unwrap_or(0)
    }

    /// Whether the device lost over 1% of its work to the generator's slow reading.
    pub fn was_read_too_slowly(&self) -> bool {
        self.dropped(TX_FULL) > self.sent / 100
    }

    /// Fails unless a correct device, which makes only the `expected` drops, could have left it.
    pub fn check(&self, expected: Option<ExpectedDrop>) -> Result<(), String> {
        let Self { sent, received, drops } = self;
        let is_allowed =
            |reason: &str| reason == TX_FULL || expected.is_some_and(|drop| drop.reason == reason);
        let wrong = drops.iter().filter(|(reason, _)| !is_allowed(reason));
        let wrong: Vec<_> = wrong.map(|(reason, count)| format!("{count} as {reason}")).collect();
        if !wrong.is_empty() {
            return Err(format!("of {sent} frames, the data plane dropped {}", wrong.join(", ")));
        }
        if let Some(ExpectedDrop { reason, share }) = expected {
            let (count, wanted) = (self.dropped(reason), share * *sent as f64);
            // The counters are read with frames in flight, and a stretch may end anywhere in a round.
            if (count as f64 - wanted).abs() > 0.05 * wanted + share * MOST_IN_FLIGHT as f64 {
                return Err(format!(
                    "of {sent} frames, the data plane dropped {count} as {reason}, not about {wanted:.0}"
                ));
            }
        }
        let dropped: u64 = drops.values().sum();
        if (received + dropped).abs_diff(*sent) > MOST_IN_FLIGHT {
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

    fn of_a_million(received: u64, drops: &[(&str, u64)]) -> Ledger {
        let drops = drops.iter().map(|&(reason, count)| (reason.into(), count)).collect();
        Ledger { sent: 1_000_000, received, drops }
    }

    #[test]
    fn only_a_balance_with_the_expected_drops_passes() {
        let tenth = Some(ExpectedDrop { reason: "filtered", share: 0.1 });
        for (received, drops, expected, fault) in [
            (1_000_000 + MOST_IN_FLIGHT, &[][..], None, None),
            (1_000_000 - MOST_IN_FLIGHT, &[], None, None),
            (500_000, &[(TX_FULL, 500_000)], None, None),
            (899_000, &[("filtered", 101_000)], tenth, None),
            (999_999, &[("no-route", 1)], None, Some("1 as no-route")),
            (900_000, &[("filtered", 100_000)], None, Some("100000 as filtered")),
            (800_000, &[("filtered", 200_000)], tenth, Some("not about 100000")),
            (1_000_000, &[], tenth, Some("dropped 0 as filtered")),
            (1_000_001 + MOST_IN_FLIGHT, &[], None, Some("duplicates")),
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
    fn earlier_drops_do_not_count() {
        let earlier = Ledger { sent: 0, ..of_a_million(0, &[("link-down", 5), (TX_FULL, 50_000)]) };
        for (tx_full, was_slow) in [(10_000, false), (10_001, true)] {
            let drops = [("link-down", 5), (TX_FULL, 50_000 + tx_full)];
            let added = of_a_million(990_000, &drops).since(&earlier);
            assert_eq!((added.check(None), added.was_read_too_slowly()), (Ok(()), was_slow));
        }
    }
}
