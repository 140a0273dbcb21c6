//! The values that a field takes. Each follows from the frame's number alone, so that queues can
//! share a stream.

use std::num::NonZeroU64;

/// How a field changes from frame to frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    /// What it takes in turn, starting again after the last.
    pub values: Values,
    /// For how many frames it keeps each.
    pub every: NonZeroU64,
}

/// Values, which wrap at the field's width.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Values {
    /// One or more.
    List(Vec<u128>),
    /// A step down is its two's complement.
    Counter { start: u128, step: u128, count: NonZeroU64 },
    /// So many draws from `least` to `most`, both included.
    Random { least: u128, most: u128, seed: u64, count: NonZeroU64 },
}

impl From<Values> for Pattern {
    fn from(values: Values) -> Self {
        Self { values, every: NonZeroU64::MIN }
    }
}

impl Pattern {
    /// Always `value`.
    pub fn fixed(value: u128) -> Self {
        Values::List(vec![value]).into()
    }

    fn count(&self) -> u64 {
        match &self.values {
            Values::List(values) => values.len() as u64,
            Values::Counter { count, .. } | Values::Random { count, .. } => count.get(),
        }
    }

    pub(super) fn varies(&self) -> bool {
        self.count() > 1
    }

    /// Its value in the first frame.
    pub(super) fn first(&self) -> u128 {
        let mut first = [0];
        self.apply(0, 1, &mut first, |slot, value| *slot = value);
        first[0]
    }

    /// Has `put` give each of `frames` its value. They are numbered from `first`, `stride` apart.
    #[inline(always)]
    pub(super) fn apply<F>(&self, first: u64, stride: u64, frames: &mut [F], put: impl Fn(&mut F, u128)) {
        match self.values {
            Values::List(ref values) => {
                self.each(first, stride, frames, |frame, index| put(frame, values[index as usize]));
            }
            Values::Counter { start, step, .. } => self.each(first, stride, frames, |frame, index| {
                put(frame, start.wrapping_add(step.wrapping_mul(index.into())));
            }),
            Values::Random { least, most, seed, .. } => {
                let key = mix(seed, 0);
                match u64::try_from(most - least).ok().and_then(|span| span.checked_add(1)) {
                    Some(choices) => self.each(first, stride, frames, |frame, index| {
                        put(frame, least + ((u128::from(mix(key, index)) * u128::from(choices)) >> 64));
                    }),
                    None => self.each(first, stride, frames, |frame, index| {
                        let draw = u128::from(mix(key, index)) << 64 | u128::from(mix(!key, index));
                        put(
                            frame,
                            least + (most - least).checked_add(1).map_or(draw, |choices| draw % choices),
                        );
                    }),
                }
            }
        }
    }

    #[inline(always)]
    fn each<F>(&self, first: u64, stride: u64, frames: &mut [F], work: impl Fn(&mut F, u64)) {
        let count = self.count();
        if self.every == NonZeroU64::MIN {
            return in_turn(first, stride, count, frames, work);
        }
        for (place, frame) in frames.iter_mut().enumerate() {
            work(frame, (first + place as u64 * stride) / self.every % count);
        }
    }
}

/// Gives `work` each of `frames` with its number modulo `count`.
#[inline(always)]
pub(super) fn in_turn<F>(first: u64, stride: u64, count: u64, frames: &mut [F], work: impl Fn(&mut F, u64)) {
    let (mut index, stride) = (first % count, stride % count);
    for frame in frames {
        work(frame, index);
        index = if index >= count - stride { index - (count - stride) } else { index + stride };
    }
}

/// Output number `index` of SplitMix64.
#[inline(always)]
fn mix(key: u64, index: u64) -> u64 {
    let state = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(pattern: &Pattern, first: u64, stride: u64, count: usize) -> Vec<u128> {
        let mut values = vec![0; count];
        pattern.apply(first, stride, &mut values, |slot, value| *slot = value);
        values
    }

    fn random(least: u128, most: u128, seed: u64) -> Pattern {
        Values::Random { least, most, seed, count: NonZeroU64::MAX }.into()
    }

    #[test]
    fn queues_that_take_turns_make_the_same_values_as_one() {
        let counter = Values::Counter { start: 9, step: 2u128.wrapping_neg(), count: 4.try_into().unwrap() };
        let slow = Pattern { values: Values::List(vec![5, 6]), every: 3.try_into().unwrap() };
        assert_eq!(taken(&counter.clone().into(), 0, 1, 6), [9, 7, 5, 3, 9, 7]);
        assert_eq!(taken(&slow, 0, 1, 7), [5, 5, 5, 6, 6, 6, 5]);
        for pattern in [counter.into(), slow, random(3, 900, 1), random(1, u128::MAX, 1)] {
            for stride in 1..9 {
                let alone: Vec<_> = taken(&pattern, 0, 1, 200).into_iter().skip(5).step_by(stride).collect();
                assert_eq!(taken(&pattern, 5, stride as u64, alone.len()), alone);
            }
        }
    }

    #[test]
    fn random_values_fill_their_range_evenly_and_follow_the_seed() {
        let values = taken(&random(10, 13, 7), 0, 1, 4000);
        let shares = [10, 11, 12, 13].map(|wanted| values.iter().filter(|&&value| value == wanted).count());
        assert!(
            shares.iter().sum::<usize>() == 4000 && shares.iter().all(|&share| share > 900),
            "{shares:?}"
        );
        assert_ne!(values, taken(&random(10, 13, 8), 0, 1, 4000));
        let wide = taken(&random(1 << 100, (1 << 101) - 1, 7), 0, 1, 64);
        assert!(wide.iter().all(|value| value >> 100 == 1) && wide.iter().any(|value| value >> 99 == 3));
    }
}
