use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::{
    Histogram,
    serialization::{Serializer, V2DeflateSerializer},
};

/// An hour, in nanoseconds. Percentiles go no higher.
const LONGEST: u64 = 3_600_000_000_000;
/// Each doubling has 2¹⁰ buckets, as in an HdrHistogram of three digits.
const STEP_BITS: u32 = 10;
const BUCKETS: usize = bucket_of(LONGEST) + 1;

#[inline(always)]
const fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 1 << STEP_BITS).ilog2() - STEP_BITS;
    ((shift as usize) << STEP_BITS) + (nanos >> shift) as usize
}

fn least_in(bucket: usize) -> u64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    ((bucket - (shift << STEP_BITS)) as u64) << shift
}

/// Nanoseconds from when frames were due to when they were read back. Percentiles are within 0.1%.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub struct Latency {
    pub min: u64,
    pub mean: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
}

/// The latencies of many frames, in nanoseconds.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(from = "Listed", into = "Listed")]
pub struct Latencies {
    /// Counting in the histogram itself takes three times as long.
    buckets: Vec<u64>,
    frames: u64,
    min: u64,
    max: u64,
    sum: u128,
}

/// The same, as it is sent to another machine.
#[derive(serde::Serialize, serde::Deserialize)]
struct Listed {
    /// Each latency that occurred, and how often.
    counts: Vec<(u64, u64)>,
    ends: [u64; 2],
    sum: u128,
}

impl From<Latencies> for Listed {
    fn from(all: Latencies) -> Self {
        Self { counts: all.counts().collect(), ends: [all.min, all.max], sum: all.sum }
    }
}

impl From<Listed> for Latencies {
    fn from(Listed { counts, ends: [min, max], sum }: Listed) -> Self {
        let mut all = Self { min, max, sum, ..Self::default() };
        // Only ends that are in order can have frames between them.
        for (nanos, count) in counts.into_iter().filter(|_| min <= max) {
            let count = count.min((1 << 56) - all.frames);
            all.buckets[bucket_of(nanos.min(LONGEST))] += count;
            all.frames += count;
        }
        all
    }
}

impl Default for Latencies {
    fn default() -> Self {
        // Writing them now spares the trial the page faults.
        let mut buckets = vec![0; BUCKETS];
        std::hint::black_box(&mut buckets).fill(0);
        Self { buckets, frames: 0, min: u64::MAX, max: 0, sum: 0 }
    }
}

impl Latencies {
    /// Adds one frame.
    #[inline(always)]
    pub fn record(&mut self, nanos: u64) {
        self.record_all([nanos]);
    }

    /// Adds several, which is quicker than adding each.
    #[inline(always)]
    pub fn record_all(&mut self, latencies: impl IntoIterator<Item = u64>) {
        let Self { mut frames, mut min, mut max, mut sum, .. } = *self;
        let buckets = &mut self.buckets[..];
        for nanos in latencies {
            buckets[bucket_of(nanos.min(LONGEST))] += 1;
            (frames, min, max, sum) = (frames + 1, min.min(nanos), max.max(nanos), sum + u128::from(nanos));
        }
        (self.frames, self.min, self.max, self.sum) = (frames, min, max, sum);
    }

    /// Adds the frames of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(&other.buckets).for_each(|(own, other)| *own += other);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        (self.frames, self.sum) = (self.frames + other.frames, self.sum + other.sum);
    }

    /// How many frames there are.
    pub fn frames(&self) -> u64 {
        self.frames
    }

    /// The least latency of each bucket that has frames, and their number.
    fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        let used = self.buckets.iter().enumerate().filter(|(_, frames)| **frames > 0);
        used.map(|(bucket, &frames)| (least_in(bucket), frames))
    }

    fn histogram(&self) -> Histogram<u64> {
        let mut histogram = Histogram::new_with_max(LONGEST, 3).expect("the bounds are valid constants");
        self.counts().for_each(|(nanos, frames)| histogram.saturating_record_n(nanos, frames));
        histogram
    }

    /// The least, the sum and the greatest, which take no time to read.
    pub fn extremes(&self) -> (u64, u128, u64) {
        (self.min, self.sum, self.max)
    }

    /// The usual figures, if there are any frames.
    pub fn summary(&self) -> Option<Latency> {
        let mean = self.sum.checked_div(self.frames().into())? as u64;
        let [p50, p90, p99] = [50.0, 90.0, 99.0].map(self.latency_at());
        Some(Latency { min: self.min, mean, p50, p90, p99, max: self.max })
    }

    /// Percentages from 0 towards 99.9999, each with its latency. They are closer towards the tail,
    /// and stop where less than one frame would lie beyond.
    pub fn percentiles(&self) -> Vec<(f64, u64)> {
        const MILLION: u64 = 1_000_000;
        let body = [100, 95, 90, 80, 70, 60, 50, 40, 30, 25, 20, 15].map(|percent| percent * 10_000);
        let tail = [10_000, 1000, 100, 10, 1].into_iter().flat_map(|unit| [10, 7, 5, 3, 2].map(|n| n * unit));
        let millionths_beyond = body.into_iter().chain(tail).chain([1]);
        let latency_at = self.latency_at();
        (millionths_beyond.take_while(|&beyond| self.frames().saturating_mul(beyond) >= MILLION))
            .map(|beyond| (MILLION - beyond) as f64 / 10_000.0)
            .map(|percent| (percent, if percent == 0.0 { self.min } else { latency_at(percent) }))
            .collect()
    }

    /// The histogram in HdrHistogram's compressed V2 format, in Base64.
    pub fn encoded(&self) -> String {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.histogram(), &mut bytes).expect("no count reaches 2^63");
        BASE64_STANDARD.encode(bytes)
    }

    /// Gives the latency at a percentile.
    fn latency_at(&self) -> impl Fn(f64) -> u64 {
        let histogram = self.histogram();
        move |percent| histogram.value_at_percentile(percent).clamp(self.min, self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_rise_as_far_as_the_count_supports() {
        let [mut odd, mut even] = [(); 2].map(|()| Latencies::default());
        assert_eq!(odd.percentiles(), []);
        (1..=1000).for_each(|nanos| if nanos % 2 == 1 { &mut odd } else { &mut even }.record(nanos));
        odd.merge(&even);
        let points = odd.percentiles();
        assert_eq!((points[0], points[6], points[points.len() - 1].0), ((0.0, 1), (50.0, 500), 99.9));
        (0..1_000_000).for_each(|nanos| odd.record(nanos));
        let points = odd.percentiles();
        assert_eq!((points.len(), points[37].0), (38, 99.9999));
        assert!(points.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1));
    }

    #[test]
    fn its_buckets_are_the_histograms_own() {
        let (mut latencies, mut random) = (Latencies::default(), fastrand::Rng::with_seed(1));
        let mut direct = latencies.histogram();
        for nanos in (0..5000).chain((0..50_000).map(|_| random.u64(..) >> random.u32(..64))) {
            latencies.record(nanos);
            direct.saturating_record(nanos.min(LONGEST));
        }
        assert!(latencies.histogram() == direct);
    }

    #[test]
    fn the_summary_of_a_ramp_is_known() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.summary(), None);
        (1..=1000).for_each(|nanos| latencies.record(nanos));
        assert_eq!(
            latencies.summary(),
            Some(Latency { min: 1, mean: 500, p50: 500, p90: 900, p99: 990, max: 1000 })
        );
    }
}
