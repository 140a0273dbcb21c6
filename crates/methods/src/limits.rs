//! Limits on the settings that several methods have. A NaN fails each.

use crate::Error;

const LONGEST: f64 = 365.0 * 86_400.0;
pub const MOST_TRIALS: u32 = 10_000;
const LEAST_WIDTH: f64 = 1e-9;

pub fn require(holds: bool, reason: impl FnOnce() -> String) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::BadSettings(reason())) }
}

pub fn seconds(name: &str, seconds: f64) -> Result<(), Error> {
    require(seconds > 0.0 && seconds <= LONGEST, || {
        format!("the {name} must be above zero and at most 365 days, not {seconds} s")
    })
}

pub fn count(name: &str, count: u32) -> Result<(), Error> {
    require((1..=MOST_TRIALS).contains(&count), || {
        format!("the number of {name} must be from 1 to {MOST_TRIALS}, not {count}")
    })
}

pub fn ratio(name: &str, ratio: f64) -> Result<(), Error> {
    require((0.0..1.0).contains(&ratio), || format!("the {name} must be at least 0 and below 1, not {ratio}"))
}

pub fn width(width: f64) -> Result<(), Error> {
    require((LEAST_WIDTH..1.0).contains(&width), || {
        format!("the width must be at least {LEAST_WIDTH} and below 1, not {width}")
    })
}
