//! When a stream begins and ends, and how its frames are spread.

use std::{num::NonZeroU64, time::Duration};

use penstock_control::config::{Mistake, Value};
use penstock_streams::{Content, Pace, Timing};
use penstock_traffic::{Rate, Trial};

use crate::{Options, cannot_be, chosen, derive, forbid, parsed, rates::Share};

/// Its pace, but for the rate.
pub fn read(entry: Value, content: &Content, options: &Options, seed: u64) -> Result<(Pace, Share), Mistake> {
    let time = |key, least| entry.get(key).map(|value| value.duration(least..=Trial::LONGEST)).transpose();
    let delay = time("start", Duration::ZERO)?.unwrap_or_default();
    if let (Some(start), true) = (entry.get("start"), options.duration.is_some_and(|all| delay >= all)) {
        return Err(start.mistake("`start` is not before the trial's end", "give a longer --duration"));
    }
    let left = options.duration.map(|all| all - delay);
    let duration = time("duration", Duration::from_nanos(1))?.into_iter().chain(left).min();
    let mut frames = entry.get("count").map(|value| value.number(1..=u64::MAX)).transpose()?;
    if let Content::Recorded(recording) = content {
        let loops = match entry.get("loops") {
            Some(value) if value.text("").is_ok_and(|text| text == "forever") => None,
            Some(value) => Some(value.number(1..=u64::MAX)?),
            None => Some(1),
        };
        let loops = if recording.damage.is_some() { Some(1) } else { loops };
        frames = frames.into_iter().chain(loops.map(|loops| loops.saturating_mul(recording.frames()))).min();
    }
    if frames.is_none() && duration.is_none() {
        return Err(entry.mistake("it has no end", "give it a `count` or a `duration`, or give --duration"));
    }
    let (timing, share) = match (content, entry.get("rate").or(entry.get("weight"))) {
        // Frames with no time between them have no speed of their own at which to be repeated or scaled.
        (Content::Recorded(recording), None)
            if recording.pps().is_some()
                || options.load.is_none() && frames.is_some_and(|frames| frames <= recording.frames()) =>
        {
            forbid(
                entry,
                &["timing", "burst", "peak"],
                "a capture's own timing; for another, give a `rate`",
            )?;
            let speed = entry.get("speed").map_or(Ok(1.0), positive)?;
            let pps = recording.pps().unwrap_or(recording.frames() as f64);
            (Timing::Recorded, Share::Own(pps * speed))
        }
        _ => (timing(entry, content, options, seed)?, share(entry, content, options)?),
    };
    let patience = duration.is_none().then_some(options.wait.max(Duration::from_secs(1)));
    Ok((Pace { pps: 0.0, timing, delay, frames, duration, patience }, share))
}

fn timing(entry: Value, content: &Content, options: &Options, seed: u64) -> Result<Timing, Mistake> {
    let choices = [
        ("constant", Some(Timing::Constant)),
        ("poisson", Some(Timing::Poisson(derive(seed, "")))),
        ("burst", None),
    ];
    if let Some(timing) = entry.get("timing").map_or(Ok(choices[0].1), |value| chosen(value, &choices))? {
        return forbid(entry, &["burst", "peak"], "any timing but \"burst\"").map(|()| timing);
    }
    let frames =
        NonZeroU64::MIN.saturating_add(entry.require("burst", "32")?.number(1..=u64::from(u32::MAX))? - 1);
    let peak_pps = entry.get("peak").map_or(Ok(f64::INFINITY), |value| pps(value, content, options))?;
    Ok(Timing::Burst { frames, peak_pps })
}

fn share(entry: Value, content: &Content, options: &Options) -> Result<Share, Mistake> {
    forbid(entry, &["speed"], "`rate` or `weight`")?;
    match entry.get("rate") {
        Some(rate) => {
            forbid(entry, &["weight"], "`rate`").and_then(|()| pps(rate, content, options)).map(Share::Own)
        }
        None => entry.get("weight").map_or(Ok(1.0), positive).map(Share::Weight),
    }
}

fn pps(value: Value, content: &Content, options: &Options) -> Result<f64, Mistake> {
    let rate: Rate = parsed(value, "\"1Mpps\"")?;
    let pps = rate.pps_of(content.mean_size(), options.line_rate, 1);
    pps.map_err(|error| value.mistake(format!("`{}`: {error}", value.key), "change it, or --line-rate"))
}

fn positive(value: Value) -> Result<f64, Mistake> {
    let text = value.text_or_number("2 or 0.5")?;
    let number = text.parse().ok().filter(|number| (1e-9..=1e9).contains(number));
    number.ok_or_else(|| cannot_be(value, &text, "write a number above 0, such as 2 or 0.5"))
}
