//! RFC 2544 back-to-back frames, as RFC 9004 updates it: the longest burst that is forwarded whole.

mod ladder;

use crate::statistics::Spread;
use crate::{Error, Loads, Measurer, Trial, limits};
use ladder::Ladder;

/// Beyond this many frames, a duration no longer tells one length from the next.
const MOST_FRAMES: f64 = 1e14;

/// How far to look, and how often.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// Seconds of the longest burst.
    pub longest: f64,
    /// The number of searches to average.
    pub repetitions: u32,
    /// A search ends once a whole and a lossy burst differ by this share, or by one frame.
    pub width: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { longest: 2.0, repetitions: 50, width: 0.005 }
    }
}

impl Settings {
    /// Refuses settings that no search could meet.
    pub fn check(&self) -> Result<(), Error> {
        limits::seconds("longest burst", self.longest)?;
        limits::count("repetitions", self.repetitions)?;
        limits::width(self.width)
    }

    /// The bursts for a somewhat noisy device. The measurer's pauses between them take most of the time.
    pub fn expected_trials(&self) -> u32 {
        (f64::from(self.repetitions.saturating_sub(1)) * 5.0 + (20.0 / self.width).log2()) as u32
    }

    /// The time within those bursts, if the device's limit is a hundredth of the longest.
    pub fn expected_seconds(&self) -> f64 {
        self.longest * (1.0 + f64::from(self.expected_trials()) / 100.0)
    }
}

/// The longest whole burst, and the trials behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Every burst, in order.
    pub trials: Vec<Trial>,
    /// The mean over the repetitions, in frames.
    pub frames: f64,
    /// The least and the most that a repetition found.
    pub range: (f64, f64),
    /// The sample standard deviation, which one repetition does not have.
    pub stdev: Option<f64>,
    /// Whether a repetition got the longest burst through, which makes `frames` only a lower bound.
    pub unbounded: bool,
    /// Seconds at the maximum load that the buffers hold, less what was forwarded meanwhile.
    /// None if unbounded, or without a throughput below the maximum load.
    pub buffer_time: Option<f64>,
}

/// Sends bursts at `loads.max`. The measurer must let the device drain after each.
/// `throughput` is the device's lossless rate, which only the buffer time needs.
pub fn search(
    measurer: &mut dyn Measurer,
    loads: Loads,
    settings: Settings,
    throughput: Option<f64>,
) -> Result<Outcome, Error> {
    loads.check()?;
    settings.check()?;
    let (load, most) = (loads.max, (loads.max * settings.longest).floor());
    limits::require((1.0..=MOST_FRAMES).contains(&most), || {
        format!("the longest burst must hold from 1 to {MOST_FRAMES:e} frames, not {most}")
    })?;
    throughput.iter().try_for_each(|pps| {
        limits::require(*pps >= 0.0, || format!("the throughput must be 0 or more, not {pps}"))
    })?;

    let ladder = Ladder::new(most, settings.width);
    let (mut trials, mut lengths, mut unbounded, mut previous) = (Vec::new(), Vec::new(), false, None);
    for repetition in 0..settings.repetitions {
        // Always starting on the whole side of the last limit would drag a noisy answer down.
        let start = previous.map(|rung| rung + u64::from(repetition % 2));
        let mut length = 0.0;
        let rung = ladder.climb(start, |frames| {
            let trial = Trial::run(measurer, load, duration_of(frames, load))?;
            trials.push(trial);
            let is_whole = trial.loss_ratio() == 0.0;
            if is_whole {
                // A trial may leave 10 µs unsent, which can be most of a short burst.
                length = frames.min(trial.counts.sent as f64);
            }
            Ok(is_whole)
        })?;
        lengths.push(length);
        unbounded |= rung == ladder.top;
        previous = Some(rung);
    }

    let (frames, stdev) = Spread::of(&lengths).map_or((0.0, None), |spread| (spread.mean, spread.stdev));
    let range = lengths.iter().fold((most, 0.0), |(low, high), &next| (next.min(low), next.max(high)));
    let throughput = throughput.filter(|&pps| pps < load && !unbounded);
    let buffer_time = throughput.map(|pps| frames / load * (1.0 - pps / load));
    Ok(Outcome { trials, frames, range, stdev, unbounded, buffer_time })
}

/// Never a hair short, so that a measurer which rounds load × duration down still sends them all.
fn duration_of(frames: f64, load: f64) -> f64 {
    let duration = frames / load;
    if duration * load < frames { duration.next_up() } else { duration }
}
