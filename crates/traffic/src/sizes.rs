use std::{fmt, str::FromStr};

use penstock_packet::ethernet::FCS_LEN;
use penstock_runtime::BUFFER_LEN;

use crate::{BadRequest, Family};

/// The most frames in one round of a mix.
const MOST_WEIGHT: usize = 10_000;

/// Frame sizes as a user writes them. They include the FCS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SizeSpec {
    /// The smallest that the address family allows.
    #[default]
    Least,
    /// `imix`: the smallest, 570 and 1518 bytes, mixed 7:4:1.
    Imix,
    /// `64` or `64:7,594:4,1518:1`: sizes with their weights.
    Mix(Vec<(usize, usize)>),
}

/// Frame sizes that can be sent, in the order that they take turns.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizes {
    mix: Vec<(usize, usize)>,
    /// One round, without the FCS.
    lengths: Vec<u16>,
    mean: f64,
}

impl FromStr for SizeSpec {
    type Err = BadRequest;

    fn from_str(text: &str) -> Result<Self, BadRequest> {
        if text.trim().eq_ignore_ascii_case("imix") {
            return Ok(Self::Imix);
        }
        let read = |entry: &str| {
            let (size, weight) = entry.split_once(':').unwrap_or((entry, "1"));
            Some((size.trim().parse().ok()?, weight.trim().parse().ok()?))
        };
        let hint = "write a size in bytes, imix, or sizes with weights such as 64:7,594:4,1518:1";
        text.split(',').map(read).collect::<Option<_>>().map(Self::Mix).ok_or_else(|| BadRequest(hint.into()))
    }
}

impl SizeSpec {
    /// The sizes for frames of `family`.
    pub fn resolve(&self, family: Family) -> Result<Sizes, BadRequest> {
        self.at_least(family.least_frame_size(), family)
    }

    /// The sizes for frames of some `kind` that takes `least` bytes.
    pub fn at_least(&self, least: usize, kind: impl fmt::Display) -> Result<Sizes, BadRequest> {
        let mix = match self {
            Self::Least => vec![(least, 1)],
            Self::Imix => vec![(least, 7), (570, 4), (1518, 1)],
            Self::Mix(mix) => mix.clone(),
        };
        if let Some((size, _)) = mix.iter().find(|(size, _)| !(least..=Sizes::MOST).contains(size)) {
            return Err(BadRequest(format!(
                "frames cannot be {size} bytes: for {kind} the minimum is {least} and the maximum {}, FCS included",
                Sizes::MOST
            )));
        }
        let total = mix.iter().fold(0usize, |total, (_, weight)| total.saturating_add(*weight));
        if !(1..=MOST_WEIGHT).contains(&total) || mix.iter().any(|(_, weight)| *weight == 0) {
            return Err(BadRequest(format!(
                "weights must be 1 or more, and add up to at most {MOST_WEIGHT}"
            )));
        }
        Ok(Sizes::of(mix))
    }
}

/// Spreads each size evenly over the round, so that long frames do not come in a clump.
fn interleave(mix: &[(usize, usize)]) -> Vec<u16> {
    let turns = |&(size, weight): &(usize, usize)| {
        (0..weight).map(move |turn| ((turn as f64 + 0.5) / weight as f64, (size - FCS_LEN) as u16))
    };
    let mut round: Vec<_> = mix.iter().flat_map(turns).collect();
    round.sort_by(|a, b| a.0.total_cmp(&b.0));
    round.into_iter().map(|(_, len)| len).collect()
}

impl Sizes {
    /// The largest frame.
    pub const MOST: usize = 16_384;

    fn of(mix: Vec<(usize, usize)>) -> Self {
        let (lengths, bytes) =
            (interleave(&mix), mix.iter().map(|(size, weight)| size * weight).sum::<usize>());
        Self { mean: bytes as f64 / lengths.len() as f64, lengths, mix }
    }

    /// The mean size, FCS included.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The same mix, with `longer` giving each frame's new length. Neither length counts the FCS.
    pub fn lengthened(&self, longer: impl Fn(usize) -> usize) -> Self {
        Self::of(self.mix.iter().map(|&(size, weight)| (longer(size - FCS_LEN) + FCS_LEN, weight)).collect())
    }

    /// About how many of a ring's slots a frame takes.
    #[inline]
    pub(crate) fn slots_a_frame(&self) -> usize {
        (self.mean as usize).div_ceil(BUFFER_LEN)
    }

    /// Whether so many `frames` may fill a ring of `slots`. Chains fill one unevenly, so each is
    /// taken to need the next power of two.
    #[inline]
    pub(crate) fn may_fill(&self, frames: usize, slots: usize) -> bool {
        frames * self.slots_a_frame().next_power_of_two() >= slots
    }

    /// One round of lengths, without the FCS.
    pub fn lengths(&self) -> &[u16] {
        &self.lengths
    }

    /// The longest frame, without its FCS.
    pub fn longest(&self) -> usize {
        self.lengths.iter().copied().max().map_or(0, usize::from)
    }

    /// The bytes, FCS included, in the first `frames` that a port sends.
    pub(crate) fn bytes_in(&self, frames: u64) -> u64 {
        let sum = |lengths: &[u16]| lengths.iter().map(|&len| u64::from(len) + FCS_LEN as u64).sum::<u64>();
        let round = self.lengths.len() as u64;
        frames / round * sum(&self.lengths) + sum(&self.lengths[..(frames % round) as usize])
    }
}

/// As a [`SizeSpec`] is written, with IMIX spelled out.
impl fmt::Display for Sizes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let [(size, _)] = self.mix[..] {
            return size.fmt(out);
        }
        let entries: Vec<_> = self.mix.iter().map(|(size, weight)| format!("{size}:{weight}")).collect();
        out.write_str(&entries.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(text: &str, family: Family) -> Result<Sizes, BadRequest> {
        text.parse::<SizeSpec>()?.resolve(family)
    }

    #[test]
    fn imix_is_spelled_out_for_each_family() {
        let described = |family| sizes("IMIX", family).map(|sizes| format!("{sizes} {:.2}", sizes.mean()));
        assert_eq!(described(Family::Ipv4).unwrap(), "64:7,570:4,1518:1 353.83");
        assert_eq!(described(Family::Ipv6).unwrap(), "78:7,570:4,1518:1 362.00");
    }

    #[test]
    fn a_size_too_small_is_refused_with_the_minimum() {
        assert!(sizes("3", Family::Ipv4).unwrap_err().0.contains("minimum is 64"));
        assert!(sizes("64", Family::Ipv6).unwrap_err().0.contains("minimum is 78"));
        let huge = format!("64:{0},65:{0}", usize::MAX);
        for text in ["", "63", "16385", "-64", "64,", "64:0", "64:1,128:0", "64:10001", "64:1:1", &huge] {
            assert!(sizes(text, Family::Ipv4).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_turns_and_add_up() {
        let sizes = sizes("64:4,104:2", Family::Ipv4).unwrap();
        assert_eq!(sizes.lengths(), [60, 100, 60, 60, 100, 60]);
        assert_eq!(sizes.bytes_in(8), 5 * 64 + 3 * 104);
    }
}
