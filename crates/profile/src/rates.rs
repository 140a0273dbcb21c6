//! Shares the trial's load among the streams, and sees that each port can carry its part.

use std::time::Duration;

use penstock_control::config::{Mistake, Value};
use penstock_streams::{Stream, Timing};
use penstock_traffic::{FRAME_RATES, Rate};

use crate::{Load, Options, in_stream};

/// More than any port takes.
const FLOOD: Rate = Rate::Frames(2e9);

/// What a stream says of its rate.
#[derive(Clone, Copy)]
pub enum Share {
    /// Frames a second.
    Own(f64),
    /// Its part, in frames, of what the others leave.
    Weight(f64),
}

pub fn settle(
    entries: &[Value],
    streams: &mut [Stream],
    shares: &[Share],
    options: &Options,
) -> Result<(), Mistake> {
    let mistake = |index: usize, message: &str, hint: &str| {
        in_stream(entries[index])(entries[index].mistake(message, hint))
    };
    let weighted = shares.iter().position(|share| matches!(share, Share::Weight(_)));
    let total = options.load.map(|load| if let Load::Paced(rate) = load { rate } else { FLOOD });
    // The parts of the total that the streams' own rates take, and that the weights would as rates.
    let (mut own, mut weights) = (0.0, 0.0);
    for (index, (stream, share)) in streams.iter().zip(shares).enumerate() {
        let whole = total.map(|rate| rate.pps_of(stream.content.mean_size(), options.line_rate, usize::MAX));
        let whole = whole.transpose().map_err(|error| mistake(index, &error.to_string(), "change --rate"))?;
        match (*share, whole) {
            (Share::Own(pps), Some(whole)) => own += pps / whole,
            (Share::Weight(weight), Some(whole)) => weights += weight / whole,
            (Share::Own(_), None) => {}
            (Share::Weight(_), None) => {
                return Err(mistake(index, "it has no `rate`", "give it one, or give --rate"));
            }
        }
    }
    if let (Some(index), true) = (weighted, own >= 1.0) {
        return Err(mistake(
            index,
            "the streams with a `rate` leave it nothing of --rate",
            "give a higher --rate",
        ));
    }
    for (index, (stream, share)) in streams.iter_mut().zip(shares).enumerate() {
        let pace = &mut stream.pace;
        pace.pps = match *share {
            Share::Own(pps) if total.is_some() && weighted.is_none() => pps / own,
            Share::Own(pps) => pps,
            Share::Weight(weight) => weight * (1.0 - own) / weights,
        };
        if matches!(options.load, Some(Load::Max)) {
            if !matches!(pace.timing, Timing::Constant | Timing::Recorded) || pace.delay > Duration::ZERO {
                return Err(mistake(index, "--rate max goes with no `timing` or `start`", "give a rate"));
            } else if weighted.is_some() && matches!(share, Share::Own(_)) {
                return Err(mistake(
                    index,
                    "--rate max cannot keep one stream's rate",
                    "give all a `weight`",
                ));
            }
            pace.timing = Timing::Flood;
        } else if !(f64::MIN_POSITIVE..=*FRAME_RATES.end()).contains(&pace.pps)
            || pace.pps < *FRAME_RATES.start() && pace.timing != Timing::Recorded
        {
            let message = format!("its `rate` comes to {:e} frames/s", pace.pps);
            return Err(mistake(index, &message, "keep it between 0.001pps and 10Gpps"));
        } else if matches!(pace.timing, Timing::Burst { peak_pps, .. } if peak_pps < pace.pps) {
            return Err(mistake(index, "its `peak` is under its mean rate", "raise the `peak`"));
        }
    }
    match (0..streams.len())
        .rev()
        .find_map(|index| Some(index).zip(overload(&streams[index], streams, options)))
    {
        Some((index, message)) => Err(mistake(index, &message, "lower the rates")),
        None => Ok(()),
    }
}

/// What is wrong, if the port of `stream` is over its line rate as that begins.
fn overload(stream: &Stream, all: &[Stream], options: &Options) -> Option<String> {
    let is_sending = |other: &&Stream| {
        let pace = other.pace;
        let counted =
            pace.frames.and_then(|frames| Duration::try_from_secs_f64(frames as f64 / pace.pps).ok());
        let lasts = pace.duration.into_iter().chain(counted).min().unwrap_or(Duration::MAX);
        other.from == stream.from
            && stream.pace.delay.checked_sub(pace.delay).is_some_and(|since| since < lasts)
    };
    let share = |other: &Stream| {
        let full = Rate::Percent(100.0).pps_of(other.content.mean_size(), options.line_rate, 1);
        full.ok().map(|full| other.pace.pps / full)
    };
    let load: f64 = all.iter().filter(is_sending).map(share).sum::<Option<_>>()?;
    // The margin forgives rounding at exactly 100%.
    (load > 1.0 + 1e-9)
        .then(|| format!("its `rate` takes port {} to {:.2}% of the line rate", stream.from, 100.0 * load))
}
