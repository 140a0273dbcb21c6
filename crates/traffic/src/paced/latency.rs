use hdrhistogram::Histogram;

/// An hour, in nanoseconds. Percentiles go no higher.
const LONGEST: u64 = 3_600_000_000_000;

/// Nanoseconds from when frames were due to when they were read back. Percentiles are within 0.1%.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[allow(missing_docs)]
pub struct Latency {
    pub min: u64,
    pub mean: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
}

pub(super) struct Latencies {
    histogram: Histogram<u64>,
    min: u64,
    max: u64,
    sum: u128,
}

impl Latencies {
    pub fn new() -> Self {
        let histogram = Histogram::new_with_max(LONGEST, 3).expect("the bounds are valid constants");
        Self { histogram, min: u64::MAX, max: 0, sum: 0 }
    }

    #[inline(always)]
    pub fn record(&mut self, nanos: u64) {
        self.histogram.saturating_record(nanos);
        (self.min, self.max) = (self.min.min(nanos), self.max.max(nanos));
        self.sum += u128::from(nanos);
    }

    pub fn summary(&self) -> Option<Latency> {
        let mean = self.sum.checked_div(self.histogram.len().into())? as u64;
        let [p50, p90, p99] =
            [0.5, 0.9, 0.99].map(|share| self.histogram.value_at_quantile(share).clamp(self.min, self.max));
        Some(Latency { min: self.min, mean, p50, p90, p99, max: self.max })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_of_a_ramp_is_known() {
        let mut latencies = Latencies::new();
        assert_eq!(latencies.summary(), None);
        (1..=1000).for_each(|nanos| latencies.record(nanos));
        assert_eq!(
            latencies.summary(),
            Some(Latency { min: 1, mean: 500, p50: 500, p90: 900, p99: 990, max: 1000 })
        );
    }
}
