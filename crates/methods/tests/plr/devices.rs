//! Simulated devices whose critical load is known.

use std::f64::consts::{PI, TAU};

use penstock_methods::{Counts, Measurer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Poisson losses on the stretch curve, with a spread of 0.5%.
    Knee,
    /// Poisson losses on the erf curve, with a spread of 2%.
    Erf,
    /// Geometric losses on the knee's curve.
    Erratic,
    /// The knee's mean loss, in clumps of ten packets.
    Clumps,
    /// Poisson losses that grow with the cube of the load above 90% of the capacity.
    Cubic,
    /// Loses exactly what exceeds the capacity.
    Hard,
    /// A hard limit that varies normally between trials, by 1% over the root of their seconds.
    Jitter,
    /// A hard limit that is 10% lower in two trials of five.
    Bimodal,
    /// A hard limit, and a 2 ms stall against a buffer of 4,096 packets every so many seconds.
    Spikes(f64),
    /// A hard limit that sinks by 5%, with a time constant of 300 s.
    Drift,
}

pub struct Device {
    kind: Kind,
    capacity: f64,
    elapsed: f64,
    random: fastrand::Rng,
}

impl Device {
    pub fn new(kind: Kind, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self { kind, capacity: 1e7 * (0.9 + 0.2 * random.f64()), elapsed: 0.0, random }
    }

    /// The load whose mean loss ratio is `target` in trials of `duration`; for drift, in the end.
    pub fn critical(&self, target: f64, duration: f64) -> f64 {
        let (mut low, mut high) = (1.0_f64, 1e8);
        for _ in 0..60 {
            let load = low.midpoint(high);
            *(if self.mean(load, duration) > target * load { &mut high } else { &mut low }) = load;
        }
        low
    }

    /// Packets lost a second.
    fn mean(&self, load: f64, duration: f64) -> f64 {
        let c = self.capacity;
        let over = |limit: f64| (load - limit).max(0.0);
        let gaussian = |a: f64| {
            let z = (load - c) / a;
            a * ((-z * z).exp() / PI.sqrt() + z * libm::erfc(-z)) / 2.0
        };
        match self.kind {
            Kind::Knee | Kind::Erratic | Kind::Clumps => {
                over(c) + 0.005 * c * (-(load - c).abs() / (0.005 * c)).exp().ln_1p()
            }
            Kind::Erf => gaussian(0.02 * c),
            Kind::Cubic => over(c).max(1e-3 * c * (over(0.9 * c) / (0.1 * c)).min(1.0).powi(3)),
            Kind::Hard => over(c),
            Kind::Jitter => gaussian(0.01 * c * (2.0 / duration).sqrt()),
            Kind::Bimodal => 0.4 * over(0.9 * c) + 0.6 * over(c),
            Kind::Spikes(period) => over(c) + 0.002 * over(4096.0 / 0.002) / period,
            Kind::Drift => over(0.95 * c),
        }
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.random.f64()).ln()
    }

    fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * (TAU * self.random.f64()).cos()
    }

    fn poisson(&mut self, mean: f64) -> f64 {
        if mean > 500.0 {
            return (mean + mean.sqrt() * self.normal()).round();
        }
        let (mut count, mut time) = (0.0, self.exponential());
        while time < mean {
            count += 1.0;
            time += self.exponential();
        }
        count
    }
}

impl Measurer for Device {
    fn measure(&mut self, load: f64, duration: f64) -> Result<Counts, String> {
        let (c, sent) = (self.capacity, (load * duration).floor());
        let over = |limit: f64| (sent - (limit * duration).floor()).max(0.0);
        let mean = self.mean(load, duration) * duration;
        let lost = match self.kind {
            Kind::Knee | Kind::Erf | Kind::Cubic => self.poisson(mean),
            Kind::Erratic => (self.exponential() / mean.recip().ln_1p()).floor(),
            Kind::Clumps => 10.0 * self.poisson(mean / 10.0),
            Kind::Hard => over(c),
            Kind::Jitter => over(c * (1.0 + 0.01 * self.normal() / duration.sqrt())),
            Kind::Bimodal => over(if self.random.f64() < 0.4 { 0.9 * c } else { c }),
            Kind::Spikes(period) => {
                over(c) + self.poisson(duration / period) * ((0.002 * load).floor() - 4096.0).max(0.0)
            }
            Kind::Drift => over(c * (0.95 + 0.05 * (-(self.elapsed + duration / 2.0) / 300.0).exp())),
        };
        self.elapsed += duration;
        Ok(Counts::new(sent as u64, lost.min(sent) as i64))
    }
}
