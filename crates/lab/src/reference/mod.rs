//! A workload that only computes, by which one machine's cores can be compared with another's.

mod kernels;

use std::{
    array,
    hint::black_box,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use kernels::{END, Node};

const NODES: usize = 1024;
const ORDER: usize = 16;
const TEXT: usize = 2048;
/// What every iteration must come to.
const CHECKSUM: u32 = 0x8fff_6ec0;
/// Iterations between looks at the clock, which is slow to read on some machines.
const BATCH: u64 = 16;

/// Runs on the calling thread for `duration`, or until `stop` is set. Returns the iterations done,
/// of which there are always some, and the time that they took.
pub fn iterate(duration: Duration, stop: &AtomicBool) -> Result<(u64, Duration), String> {
    Data::new().iterate(duration, stop)
}

/// About 9 KiB, which fits any level 1 cache.
struct Data {
    nodes: [Node; NODES],
    factors: [[[u32; ORDER]; ORDER]; 2],
    product: [[u32; ORDER]; ORDER],
    text: [u8; TEXT],
}

impl Data {
    fn new() -> Self {
        // A generator of its own, because a library's sequence may change.
        let mut state = 1_u32;
        let mut random = || {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            state >> 16
        };
        // This step visits every node once, in a scattered order, before it returns to node 0.
        let after = |node: usize| Some(((node * 181 + 59) % NODES) as u16).filter(|&next| next != 0);
        Self {
            nodes: array::from_fn(|node| Node { next: after(node).unwrap_or(END), value: random() as u16 }),
            factors: array::from_fn(|_| array::from_fn(|_| array::from_fn(|_| random()))),
            product: [[0; ORDER]; ORDER],
            text: array::from_fn(|_| b"0123456789..ax  "[random() as usize % 16]),
        }
    }

    fn iterate(&mut self, duration: Duration, stop: &AtomicBool) -> Result<(u64, Duration), String> {
        let began = Instant::now();
        let mut done = 0;
        loop {
            for _ in 0..BATCH {
                let sum = black_box(&mut *self).checksum();
                if sum != CHECKSUM {
                    return Err(format!(
                        "the compute reference came to {sum:08x}, not {CHECKSUM:08x}: \
                         the processor, memory or compiler is faulty"
                    ));
                }
            }
            done += BATCH;
            let taken = began.elapsed();
            if taken >= duration || stop.load(Ordering::Relaxed) {
                return Ok((done, taken));
            }
        }
    }

    /// One iteration, which leaves the input as it was.
    fn checksum(&mut self) -> u32 {
        let (tail, forwards) = kernels::reverse(&mut self.nodes, 0);
        let (_, backwards) = kernels::reverse(&mut self.nodes, tail);
        let sum = kernels::multiply(&self.factors[0], &self.factors[1], &mut self.product);
        let results = [forwards, backwards, sum].into_iter().chain(kernels::classify(&self.text));
        results.fold(kernels::crc(0, &self.text), |crc, result| kernels::crc(crc, &result.to_le_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_runs_for_its_duration_unless_stopped() {
        let duration = Duration::from_millis(20);
        let (done, taken) = iterate(duration, &AtomicBool::new(false)).unwrap();
        assert!(done > 0 && taken >= duration);
        assert_eq!(iterate(Duration::MAX, &AtomicBool::new(true)).unwrap().0, BATCH);
    }

    #[test]
    fn a_flipped_bit_in_any_input_is_noticed() {
        let faults: [fn(&mut Data); 3] =
            [|data| data.nodes[700].value ^= 1, |data| data.factors[1][9][4] ^= 1, |data| data.text[5] ^= 1];
        for fault in faults {
            let mut data = Data::new();
            fault(&mut data);
            assert!(data.iterate(Duration::ZERO, &AtomicBool::new(false)).unwrap_err().contains("faulty"));
        }
    }
}
