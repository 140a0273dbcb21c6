//! A checksum as a constant, plus those words of a frame that vary.

use penstock_packet::{checksum::Sum, field, set_be16};
use penstock_ports::Head;
use penstock_runtime::BATCH;

use super::{Kind, layout::Placed, stacking::protocol_of};

#[derive(Clone, Debug)]
pub(super) struct Checksum {
    pub at: usize,
    constant: Sum,
    /// Where the 32-bit words that vary begin.
    words: Vec<usize>,
    /// Where the bytes begin that a pseudo-header counts.
    counted_from: Option<usize>,
    /// To UDP, 0 means that there is none.
    avoids_zero: bool,
    is_bad: bool,
}

impl Checksum {
    /// That of the last of `headers`, if it has one to work out. `bytes` is zero where it `varies`, and
    /// both go on for a word past the last that is not zero.
    pub fn of(headers: &[Placed], bytes: &[u8], varies: &[bool]) -> Result<Option<Self>, String> {
        let Some((placed, before)) = headers.split_last() else { return Ok(None) };
        let (kind, Some(at)) = (placed.header.kind, placed.automatic("checksum")) else { return Ok(None) };
        let end = if kind == Kind::Ipv4 { placed.at + placed.len } else { bytes.len() - 3 };
        let mut covered: Vec<_> = (placed.at..end).step_by(4).collect();
        let (mut constant, mut counted_from) = (Sum::default(), None);
        if matches!(kind, Kind::Udp | Kind::Tcp | Kind::Icmpv6) {
            let addresses = before.iter().rev().find_map(|ip| match ip.header.kind {
                Kind::Ipv4 => Some(ip.at + 12..ip.at + 20),
                Kind::Ipv6 => Some(ip.at + 8..ip.at + 40),
                _ => None,
            });
            let missing = || format!("the checksum of {kind} needs an ipv4 or ipv6 header before it");
            covered.extend(addresses.ok_or_else(missing)?.step_by(4));
            constant = constant.words([protocol_of(kind).unwrap_or(0).into()]);
            counted_from = Some(placed.at);
        }
        let (words, steady): (Vec<_>, Vec<_>) =
            covered.into_iter().partition(|&word| varies[word..word + 4].contains(&true));
        let constant = steady.into_iter().fold(constant, |sum, word| sum.bytes(&bytes[word..word + 4]));
        let (avoids_zero, is_bad) = (kind == Kind::Udp, placed.header.has_bad_checksum);
        Ok(Some(Self { at, constant, words, counted_from, avoids_zero, is_bad }))
    }

    /// Whether it is the same in all frames, given whether their length is.
    pub fn is_constant(&self, has_one_length: bool) -> bool {
        self.words.is_empty() && (has_one_length || self.counted_from.is_none())
    }

    /// Where the last byte that it reads ends.
    pub fn reach(&self) -> usize {
        self.words.iter().max().map_or(0, |word| word + 4)
    }

    /// Writes it into at most a batch of `frames`, where it is still 0.
    #[inline(always)]
    pub fn apply<const N: usize>(&self, frames: &mut [Head<N>], sums: &mut [Sum; BATCH]) {
        let (start, mask) = self.counted_from.map_or((0, 0), |start| (start as u32, u32::MAX));
        for (sum, frame) in sums.iter_mut().zip(&*frames) {
            *sum = self.constant.words([(frame.len - start) & mask]);
        }
        for &at in &self.words {
            for (sum, frame) in sums.iter_mut().zip(&*frames) {
                *sum = sum.words([u32::from_be_bytes(field(&frame.bytes, at))]);
            }
        }
        let (at, zero) = (self.at, if self.avoids_zero { 0xffff } else { 0 });
        for (sum, frame) in sums.iter().zip(frames) {
            let right = sum.finish();
            let value = match (self.is_bad, right) {
                (false, 0) => zero,
                (false, _) => right,
                // Neither 0 nor 0xffff, which stand for each other.
                (true, _) => 0x0bad + u16::from(right == 0x0bad),
            };
            set_be16(&mut frame.bytes, at, value);
        }
    }
}
