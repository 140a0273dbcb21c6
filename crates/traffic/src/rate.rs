use std::{fmt, ops::RangeInclusive, str::FromStr};

use crate::{BadRequest, Sizes};

/// The preamble, delimiter and gap that go with each frame on a wire.
const WIRE_OVERHEAD: f64 = 20.0;
/// The frame rates that a trial may have.
pub const FRAME_RATES: RangeInclusive<f64> = 1e-3..=1e10;

/// A load, summed over all directions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Frames a second: `10Mpps`.
    Frames(f64),
    /// Bits of frames, FCS included, a second: `2.5Gbps`.
    Layer2(f64),
    /// Bits on the wire a second: `2.5Gbps-l1`.
    Layer1(f64),
    /// A share of the line rate: `50%`.
    Percent(f64),
}

/// The bits that a link's wire carries each second, one way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LineRate(f64);

impl Rate {
    /// Frames a second over all of `ports`, each of which must be able to carry its share.
    pub fn pps(self, sizes: &Sizes, line_rate: Option<LineRate>, ports: usize) -> Result<f64, BadRequest> {
        self.pps_of(sizes.mean(), line_rate, ports)
    }

    /// The same for frames of a `mean` size, FCS included.
    pub fn pps_of(self, mean: f64, line_rate: Option<LineRate>, ports: usize) -> Result<f64, BadRequest> {
        let wire_bits = 8.0 * (mean + WIRE_OVERHEAD);
        let line_pps = line_rate.map(|LineRate(bits)| bits / wire_bits);
        let pps = match self {
            Self::Frames(pps) => pps,
            Self::Layer2(bits) => bits / (8.0 * mean),
            Self::Layer1(bits) => bits / wire_bits,
            Self::Percent(percent) => {
                let unknown = "these ports have no speed to take a percentage of; give --line-rate";
                line_pps.ok_or_else(|| BadRequest(unknown.into()))? * percent / 100.0
            }
        };
        let each = pps / ports as f64;
        match line_pps {
            // The margin forgives rounding at exactly 100%.
            Some(most) if each > most * (1.0 + 1e-9) => Err(BadRequest(format!(
                "{each:.0} frames/s a port does not fit the line rate, which carries {:.0} of this size",
                most.floor()
            ))),
            _ => Ok(pps),
        }
    }
}

/// A number above zero that may end in k, M, G or T.
fn quantity(text: &str) -> Option<f64> {
    // A small m would be a thousandth to some and a million to others.
    let prefixes = [('k', 1e3), ('K', 1e3), ('M', 1e6), ('G', 1e9), ('g', 1e9), ('T', 1e12)];
    let text = text.trim();
    let scaled = prefixes.iter().find_map(|&(prefix, scale)| Some((text.strip_suffix(prefix)?, scale)));
    let (digits, scale) = scaled.unwrap_or((text, 1.0));
    let value = digits.trim().parse::<f64>().ok()? * scale;
    (value.is_finite() && value > 0.0).then_some(value)
}

impl FromStr for Rate {
    type Err = BadRequest;

    fn from_str(text: &str) -> Result<Self, BadRequest> {
        let before = |unit| text.trim().strip_suffix(unit).and_then(quantity);
        (before("pps").map(Self::Frames))
            .or_else(|| before("bps").map(Self::Layer2))
            .or_else(|| before("bps-l1").or_else(|| before("bps-L1")).map(Self::Layer1))
            .or_else(|| before("%").map(Self::Percent))
            .ok_or_else(|| {
                BadRequest("write a rate above zero such as 10Mpps, 2.5Gbps, 2.5Gbps-l1 or 50%".into())
            })
    }
}

impl LineRate {
    /// Bits a second.
    pub fn bits(self) -> f64 {
        self.0
    }
}

impl FromStr for LineRate {
    type Err = BadRequest;

    fn from_str(text: &str) -> Result<Self, BadRequest> {
        let number = ["bps-l1", "bps"].iter().find_map(|unit| text.trim().strip_suffix(unit));
        // A bare 10 would be taken for ten bits a second.
        let bits = quantity(number.unwrap_or(text)).filter(|_| text.trim().parse::<f64>().is_err());
        bits.map(Self).ok_or_else(|| BadRequest("write a link's speed with its unit, such as 10Gbps".into()))
    }
}

impl fmt::Display for LineRate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let gigabits = self.0 / 1e9;
        if gigabits * 1e9 == self.0 { write!(out, "{gigabits}Gbps") } else { write!(out, "{}bps", self.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Family, SizeSpec};

    fn pps(rate: &str, size: &str, line_rate: Option<&str>, ports: usize) -> Result<u64, String> {
        let sizes = size.parse::<SizeSpec>().unwrap().resolve(Family::Ipv4).unwrap();
        let pps =
            rate.parse::<Rate>().unwrap().pps(&sizes, line_rate.map(|text| text.parse().unwrap()), ports);
        pps.map(|pps| pps as u64).map_err(|error| error.to_string())
    }

    #[test]
    fn a_gigabit_at_layer_2_is_more_than_a_gigabit_link_carries() {
        assert_eq!(pps("1Gbps-l1", "64", Some("1Gbps"), 1), Ok(1_488_095));
        assert_eq!(pps("1Gbps", "64", None, 1), Ok(1_953_125));
        let refusal = pps("1Gbps", "64", Some("1Gbps"), 1).unwrap_err();
        assert!(refusal.contains("1953125") && refusal.contains("1488095"), "{refusal}");
        assert_eq!(pps("1Gbps", "64", Some("1Gbps"), 2), Ok(1_953_125));
    }

    #[test]
    fn a_percentage_is_of_the_line_rate() {
        assert_eq!(pps("100%", "64", Some("10G"), 1), Ok(14_880_952));
        assert_eq!(pps("100%", "1518", Some("10Gbps"), 1), Ok(812_743));
        assert_eq!(pps("100%", "imix", Some("10Gbps"), 1), Ok(3_343_736));
        assert_eq!(pps("200%", "64", Some("10Gbps"), 2), Ok(29_761_904));
        assert!(pps("101%", "64", Some("10Gbps"), 1).is_err());
        assert!(pps("50%", "64", None, 1).unwrap_err().contains("--line-rate"));
    }

    #[test]
    fn prefixes_scale_and_nonsense_is_refused() {
        for (text, frames) in [("7pps", 7.0), ("2.5kpps", 2500.0), ("10 Mpps", 1e7), ("1Gpps", 1e9)] {
            assert_eq!(text.parse(), Ok(Rate::Frames(frames)));
        }
        for text in
            ["", "10", "pps", "0pps", "-1Mpps", "nanpps", "infbps", "1e400pps", "10mpps", "1GBps", "0%"]
        {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
