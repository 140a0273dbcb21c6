//! Simulated devices, in which a trial is a formula and takes no time.

use std::f64::consts::{LN_2, TAU};

use penstock_methods::{Counts, Loads, Measurer};

pub const LOADS: Loads = Loads { min: 9_001.0, max: 18_750_000.0 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Loses exactly what exceeds its capacity.
    Hard,
    /// Starts to lose a few packets well below its capacity.
    Knee,
    /// Stalls for 2 ms every 20 s on average, with a buffer of 4,096 packets.
    Spikes,
    /// Loses 5% of its capacity, with a time constant of 300 s.
    Drift,
    /// Has 10% less capacity in 40% of trials.
    Bimodal,
    /// Has a capacity that varies by 1% from second to second.
    Jitter,
}

pub struct Device {
    kind: Kind,
    pub capacity: f64,
    pub seconds: f64,
    random: SplitMix,
}

impl Device {
    /// A device whose capacity lies between 9 and 11 Mpps.
    pub fn new(kind: Kind, seed: u64) -> Self {
        let mut random = SplitMix(seed);
        Self { kind, capacity: 1e7 * (0.9 + 0.2 * random.uniform()), seconds: 0.0, random }
    }

    /// The load at which half of all 1 s trials on the fresh device lose more than `loss_ratio`.
    pub fn true_limit(&self, loss_ratio: f64) -> f64 {
        if self.kind != Kind::Knee {
            return self.capacity / (1.0 - loss_ratio);
        }
        let (mut low, mut high) = (LOADS.min, LOADS.max);
        while high - low > 1.0 {
            let load = low.midpoint(high);
            let fails = self.knee_loss(load) > (loss_ratio * load).max(LN_2);
            *(if fails { &mut high } else { &mut low }) = load;
        }
        low
    }

    /// Mean packets lost a second.
    fn knee_loss(&self, load: f64) -> f64 {
        let spread = 0.005 * self.capacity;
        spread * ((load - self.capacity) / spread).exp().ln_1p()
    }
}

impl Measurer for Device {
    fn measure(&mut self, load: f64, duration: f64) -> Result<Counts, String> {
        let luck = Luck(self.random.uniform(), self.random.uniform());
        let sent = (load * duration).floor();
        let over = |scale: f64| (sent - (self.capacity * scale * duration).floor()).max(0.0);
        let lost = match self.kind {
            Kind::Hard => over(1.0),
            Kind::Knee => luck.poisson(duration * self.knee_loss(load)),
            Kind::Spikes => {
                over(1.0) + luck.poisson(0.05 * duration) * ((0.002 * load).floor() - 4096.0).max(0.0)
            }
            Kind::Drift => over(1.0 + 0.05 * (-(self.seconds + duration / 2.0) / 300.0).exp_m1()),
            Kind::Bimodal => over(if luck.0 < 0.4 { 0.9 } else { 1.0 }),
            Kind::Jitter => over(1.0 + 0.01 * luck.normal() / duration.sqrt()),
        };
        self.seconds += duration;
        Ok(Counts::new(sent as u64, lost.min(sent) as i64))
    }
}

/// The two uniform numbers that decide one trial.
struct Luck(f64, f64);

impl Luck {
    fn normal(&self) -> f64 {
        (-2.0 * self.0.ln()).sqrt() * (TAU * self.1).cos()
    }

    fn poisson(&self, mean: f64) -> f64 {
        if mean >= 30.0 {
            return (mean + mean.sqrt() * self.normal()).round().max(0.0);
        }
        let (mut count, mut chance, mut left) = (0.0, (-mean).exp(), self.0);
        while left > chance && chance > 0.0 {
            left -= chance;
            count += 1.0;
            chance *= mean / count;
        }
        count
    }
}

/// SplitMix64, which is easy to repeat in another language to give other searches the same devices.
struct SplitMix(u64);

impl SplitMix {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (((z ^ z >> 31) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }
}

#[test]
fn devices_lose_what_those_that_the_library_ran_on_did() {
    for (kind, expected) in [
        (Kind::Hard, [366_877; 4]),
        (Kind::Knee, [367_369, 366_188, 367_233, 366_761]),
        (Kind::Drift, [367_721, 369_404, 371_082, 372_754]),
        (Kind::Jitter, [290_550, 488_107, 313_390, 392_402]),
    ] {
        let mut device = Device::new(kind, 1);
        assert_eq!([(); 4].map(|()| device.measure(10.5e6, 1.0).unwrap().lost), expected, "{kind:?}");
    }
}
