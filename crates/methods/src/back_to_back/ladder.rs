//! The burst lengths that a search may try. They are fixed, so where it starts cannot move its answer.

use crate::Error;

/// Lengths a frame apart, and then in equal ratios. Rung 0 is the empty burst, which counts as whole.
pub struct Ladder {
    /// The last rung of those a frame apart.
    even: f64,
    /// The logarithm of the ratio.
    step: f64,
    most: f64,
    pub top: u64,
}

impl Ladder {
    pub fn new(most: f64, width: f64) -> Self {
        let (even, step) = ((1.0 / width).ceil().min(most), width.ln_1p());
        Self { even, step, most, top: (even + ((most / even).ln() / step).ceil()) as u64 }
    }

    fn frames(&self, rung: u64) -> f64 {
        match rung as f64 {
            _ if rung >= self.top => self.most,
            rung if rung <= self.even => rung,
            rung => (self.even * ((rung - self.even) * self.step).exp()).round().min(self.most),
        }
    }

    /// The rung that is whole where the next is not. From `start` the strides double until they cross
    /// the limit; without one the top is tried. Bisection does the rest.
    pub fn climb(
        &self,
        start: Option<u64>,
        mut is_whole: impl FnMut(f64) -> Result<bool, Error>,
    ) -> Result<u64, Error> {
        let (mut whole, mut lossy) = (0, self.top + 1);
        let (mut rung, mut stride) = start.map_or((self.top, self.top), |rung| (rung, 1));
        while lossy - whole > 1 {
            rung = rung.clamp(whole + 1, lossy - 1);
            rung = if is_whole(self.frames(rung))? {
                whole = rung;
                rung.saturating_add(stride).min(whole.midpoint(lossy))
            } else {
                lossy = rung;
                rung.saturating_sub(stride).max(whole.midpoint(lossy))
            };
            stride = stride.saturating_mul(2);
        }
        Ok(whole)
    }
}
