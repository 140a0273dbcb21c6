//! The loads that a search may try. Goals share trials because they share these.

use crate::Loads;

/// Keeps a step under the width in spite of rounding.
const MARGIN: f64 = 0.999;

/// Loads in equal ratios, numbered from 0 (the minimum) to `top` (the maximum).
pub(super) struct Grid {
    loads: Loads,
    /// The logarithm of the ratio between neighbours.
    step: f64,
    pub top: i64,
}

impl Grid {
    /// The coarsest grid whose neighbours lie within `width` of each other.
    pub fn new(loads: Loads, width: f64) -> Self {
        let span = loads.max.ln() - loads.min.ln();
        let steps = (span / longest_step(width)).ceil();
        let step = if steps > 0.0 { span / steps } else { longest_step(width) };
        Self { loads, step, top: steps as i64 }
    }

    pub fn load(&self, point: i64) -> f64 {
        let Loads { min, max } = self.loads;
        match point {
            _ if point >= self.top => max,
            ..=0 => min,
            _ => (min.ln() + point as f64 * self.step).exp().clamp(min, max),
        }
    }

    /// The highest point at or below `load`, or the lowest of all.
    pub fn point_below(&self, load: f64) -> i64 {
        (((load.ln() - self.loads.min.ln()) / self.step) as i64).clamp(0, self.top)
    }

    /// How many steps fit within `width`.
    pub fn steps_within(&self, width: f64) -> i64 {
        ((longest_step(width) / self.step) as i64).clamp(1, self.top.max(1))
    }
}

fn longest_step(width: f64) -> f64 {
    -(-width).ln_1p() * MARGIN
}
