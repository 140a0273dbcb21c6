//! The draft's two fitting functions: mean loss against load, both in packets a trial.

use std::f64::consts::{LN_2, PI};

/// Each shape is the second integral of a bell: the logistic density, or the Gaussian.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Stretch,
    Erf,
}

impl Shape {
    /// The logarithm of the bell at `z` spreads from its centre.
    pub fn ln_bell(self, z: f64) -> f64 {
        match self {
            Self::Stretch => -z.abs() - 2.0 * softplus(-z.abs()),
            Self::Erf => -z * z - PI.ln() / 2.0,
        }
    }

    /// The logarithm of the bell's area above `z`.
    pub fn ln_tail(self, z: f64) -> f64 {
        match self {
            Self::Stretch => -softplus(z),
            Self::Erf if z < -5.0 => 0.0,
            Self::Erf if z > 20.0 => self.ln_bell(z) - (2.0 * z).ln(),
            Self::Erf => libm::erfc(z).ln() - LN_2,
        }
    }

    /// The logarithm of the second integral. Far below the centre, a series avoids underflow.
    fn ln_ramp(self, z: f64) -> f64 {
        match self {
            Self::Stretch if z < -12.0 => z,
            Self::Stretch => softplus(z).ln(),
            Self::Erf if z < -20.0 => self.ln_bell(z) - (4.0 * z * z + 6.0).ln(),
            Self::Erf if z > 5.0 => z.ln(),
            Self::Erf => ((-z * z).exp() / PI.sqrt() + z * libm::erfc(-z)).ln() - LN_2,
        }
    }
}

fn softplus(z: f64) -> f64 {
    z.max(0.0) + if z.abs() < 30.0 { (-z.abs()).exp().ln_1p() } else { 0.0 }
}

/// A shape with its two parameters.
pub struct Curve {
    shape: Shape,
    capacity: f64,
    spread: f64,
    /// Subtracted, so that no load means no loss.
    ln_origin: f64,
    ln_scale: f64,
}

impl Curve {
    pub fn new(shape: Shape, capacity: f64, spread: f64) -> Self {
        let z = -capacity / spread;
        Self {
            shape,
            capacity,
            spread,
            ln_origin: shape.ln_ramp(z),
            ln_scale: spread.ln() - shape.ln_tail(z),
        }
    }

    /// The logarithm of the mean loss.
    pub fn ln_loss(&self, offered: f64) -> f64 {
        let ln = self.shape.ln_ramp((offered - self.capacity) / self.spread);
        let gap = self.ln_origin - ln;
        self.ln_scale + ln + if gap > -20.0 { (-gap.exp_m1()).max(f64::MIN_POSITIVE).ln() } else { 0.0 }
    }

    /// The load whose mean loss ratio is `target`; next to zero if every load loses more.
    pub fn critical(&self, target: f64) -> f64 {
        // The curve is convex and starts at the origin, so the ratio only rises.
        let (mut low, mut high) = (0.0_f64, (self.capacity + self.spread) / (1.0 - target));
        for _ in 0..50 {
            let middle = low.midpoint(high);
            if self.ln_loss(middle) > (target * middle).ln() {
                high = middle;
            } else {
                low = middle;
            }
            if high - low < 1e-3 * self.spread.min(low) {
                break;
            }
        }
        low.midpoint(high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libm::{erf, erfc, exp};

    #[test]
    fn curves_equal_the_formulas_of_the_draft() {
        for (x, m, a) in [(900.0, 1e3, 30.0), (1e3, 1e3, 5.0), (2e3, 1e3, 50.0), (100.0, 1e3, 800.0)] {
            let stretch = a * (1.0 + exp(-m / a)) * ((exp(x / a) + exp(m / a)) / (1.0 + exp(m / a))).ln();
            let bells = exp(-((x - m) / a).powi(2)) - exp(-(m / a).powi(2));
            let gauss =
                (a * bells / PI.sqrt() + m * erfc(m / a) + (x - m) * erfc((m - x) / a)) / (1.0 + erf(m / a));
            for (shape, loss) in [(Shape::Stretch, stretch), (Shape::Erf, gauss)] {
                let ln = Curve::new(shape, m, a).ln_loss(x);
                assert!((ln - loss.ln()).abs() < 1e-6, "{shape:?} at {x}: {} for {loss}", ln.exp());
            }
        }
    }

    #[test]
    fn series_join_the_exact_forms() {
        for shape in [Shape::Stretch, Shape::Erf] {
            for z in [-30.0, -20.0, -12.0, -5.0, 5.0, 20.0, 30.0] {
                for f in [Shape::ln_ramp, Shape::ln_tail, Shape::ln_bell] {
                    assert!((f(shape, z - 1e-9) - f(shape, z + 1e-9)).abs() < 2e-3, "{shape:?} at {z}");
                }
            }
        }
    }

    #[test]
    fn the_critical_load_loses_the_target() {
        for shape in [Shape::Stretch, Shape::Erf] {
            for (spread, target) in [(1.0, 1e-7), (1e6, 1e-7), (1e6, 0.5)] {
                let curve = Curve::new(shape, 1e8, spread);
                let load = curve.critical(target);
                assert!((curve.ln_loss(load).exp() / load / target - 1.0).abs() < 0.01, "{shape:?} {spread}");
            }
        }
    }
}
