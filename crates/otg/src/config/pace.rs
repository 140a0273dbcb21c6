//! A flow's rate and duration.

use std::{cell::Cell, num::NonZeroU64, time::Duration};

use penstock_streams::{Pace, Timing};
use penstock_traffic::{FRAME_RATES, LineRate, Rate, Trial};

use crate::{Refusal, node::Node};

/// The speed of a port that is given none, in bits a second.
const USUAL_SPEED: f64 = 1e10;
/// Ethernet's gap between frames, in bytes.
const USUAL_GAP: u64 = 12;

pub fn read(
    flow: &Node,
    mean_size: f64,
    speed: Option<LineRate>,
    warnings: &mut Vec<String>,
) -> Result<Pace, Refusal> {
    let has_guessed = Cell::new(false);
    let bits = || {
        has_guessed.set(speed.is_none());
        speed.map_or(USUAL_SPEED, LineRate::bits)
    };
    let (unit, node) = flow.get("rate").choice("pps")?;
    let amount = |usual: f64| node.number(usual, 0.0..=1e15);
    let rate = match unit {
        "pps" => Rate::Frames(amount(1000.0)?),
        "bps" => Rate::Layer2(amount(1e9)?),
        "kbps" => Rate::Layer2(amount(1e6)? * 1e3),
        "mbps" => Rate::Layer2(amount(1e3)? * 1e6),
        "gbps" => Rate::Layer2(amount(1.0)? * 1e9),
        "percentage" => Rate::Layer1(node.number(100.0, 0.0..=100.0)? / 100.0 * bits()),
        _ => return Err(node.unsupported()),
    };
    let pps = rate.pps_of(mean_size, speed, 1).map_err(|error| node.invalid(error))?;
    if !FRAME_RATES.contains(&pps) {
        return Err(node.invalid("it must come to between 0.001 and 10,000,000,000 frames a second"));
    }
    let pace = with_duration(Pace::constant(pps), &flow.get("duration"), &bits)?;
    if has_guessed.get() {
        warnings.push(format!(
            "flow {:?}: its port has no layer1 speed, so 10 Gbit/s is assumed",
            flow.get("name").text()?
        ));
    }
    Ok(pace)
}

fn with_duration(mut pace: Pace, duration: &Node, bits: &dyn Fn() -> f64) -> Result<Pace, Refusal> {
    let (kind, node) = duration.choice("continuous")?;
    let count = |key, usual, least| node.get(key).number(usual, least..=u64::from(u32::MAX));
    match kind {
        "continuous" => drop(node.only(&["gap", "delay"])?),
        "fixed_packets" => {
            pace.frames =
                Some(node.only(&["gap", "delay", "packets"])?.get("packets").number(1, 1..=u64::MAX)?);
        }
        "fixed_seconds" => {
            let seconds = node.only(&["gap", "delay", "seconds"])?.get("seconds");
            pace.duration =
                Some(Duration::from_secs_f64(seconds.number(1.0, 0.0..=Trial::LONGEST.as_secs_f64())?));
        }
        "burst" => {
            node.only(&["gap", "bursts", "packets", "inter_burst_gap"])?;
            let (frames, bursts) = (count("packets", 1, 1)?, count("bursts", 0, 0)?);
            let idle = time(&node.get("inter_burst_gap"), bits)?.as_secs_f64();
            pace.timing =
                Timing::Burst { frames: NonZeroU64::MIN.saturating_add(frames - 1), peak_pps: pace.pps };
            pace.pps = frames as f64 / (frames as f64 / pace.pps + idle);
            pace.frames = Some(frames * bursts).filter(|&frames| frames > 0);
        }
        _ => return Err(node.unsupported()),
    }
    if count("gap", USUAL_GAP, 0)? != USUAL_GAP {
        return Err(node.get("gap").invalid(format!("any but {USUAL_GAP} is not supported")));
    }
    Ok(Pace { delay: time(&node.get("delay"), bits)?, ..pace })
}

fn time(node: &Node, bits: &dyn Fn() -> f64) -> Result<Duration, Refusal> {
    let (unit, node) = node.choice("bytes")?;
    let amount = node.number(0.0, 0.0..=1e13)?;
    Ok(Duration::from_secs_f64(match unit {
        _ if amount == 0.0 => 0.0,
        "bytes" => 8.0 * amount / bits(),
        "nanoseconds" => amount / 1e9,
        "microseconds" => amount / 1e6,
        _ => return Err(node.unsupported()),
    }))
}
