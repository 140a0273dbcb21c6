//! Values of 16 bytes, as packets are, through a ring of 1,024 slots.

use std::hint::black_box;

use penstock_kit::{
    Error,
    ring::{self, Consumer, Producer, Sharing},
};

use super::{BURST, Bench};

type Value = [u64; 2];

const SLOTS: usize = 1024;

pub fn compare(bench: &mut Bench) -> Result<(), Error> {
    // DPDK leaves one slot empty.
    compare_kind(bench, "spsc", false, ring::spsc(SLOTS - 1)?);
    compare_kind(bench, "mpmc", true, ring::mpmc(SLOTS - 1)?);

    let (mut ends, cores, dpdk) = (ring::mpmc(SLOTS - 1)?, bench.two_cores(), bench.dpdk);
    let mut clones = ends.clone();
    // SAFETY: it takes any size.
    let ring = unsafe { (dpdk.ring_new)(SLOTS as u32) };
    for burst in [1, BURST] {
        let count = bench.scaled(if burst == 1 { 1 << 15 } else { 1 << 19 });
        // SAFETY: it may be shared, as each end is used as one of many.
        let theirs = || unsafe { (dpdk.ring_cycle)(ring, true, burst as u32, count as u64) };
        let ours = || cores.run(|| cycle(&mut ends, burst, count), || cycle(&mut clones, burst, count));
        let case = format!("Ring, mpmc, two cores at both ends, by {burst}");
        bench.compare(&case, 2 * count, ours, &["rte_ring"], |_| cores.run(theirs, theirs));
    }
    Ok(())
}

fn compare_kind<S: Sharing>(bench: &mut Bench, kind: &str, is_multi: bool, mut ends: Ends<S>) {
    let (cores, dpdk) = (bench.two_cores(), bench.dpdk);
    // SAFETY: it takes any size.
    let ring = unsafe { (dpdk.ring_new)(SLOTS as u32) };
    for burst in [1, BURST] {
        let count = bench.scaled(if burst == 1 { 1 << 19 } else { 1 << 23 });
        // SAFETY: one thread has the ring.
        let theirs = |_| unsafe { (dpdk.ring_cycle)(ring, is_multi, burst as u32, count as u64) };
        let case = format!("Ring, {kind}, one core, by {burst}");
        bench.compare(&case, count, || cycle(&mut ends, burst, count), &["rte_ring"], theirs);

        let (count, (producer, consumer)) = (count / 4, &mut ends);
        let ours = || cores.run(|| produce(producer, burst, count), || consume(consumer, burst, count));
        let theirs = |_| {
            let produce = || {
                // SAFETY: one thread has each end.
                unsafe { (dpdk.ring_produce)(ring, is_multi, burst as u32, count as u64) };
                0
            };
            // SAFETY: as above.
            cores.run(produce, || unsafe { (dpdk.ring_consume)(ring, is_multi, burst as u32, count as u64) })
        };
        bench.compare(&format!("Ring, {kind}, core to core, by {burst}"), count, ours, &["rte_ring"], theirs);
    }
}

type Ends<S> = (Producer<Value, S>, Consumer<Value, S>);

/// Pushes and pops in turn. The checksum is of the first of each burst.
#[inline(never)]
fn cycle<S: Sharing>((producer, consumer): &mut Ends<S>, burst: usize, count: usize) -> u64 {
    let mut checksum = 0;
    if burst == 1 {
        for number in 0..count as u64 {
            while producer.push([number, 0]).is_err() {}
            checksum += loop {
                if let Some([first, second]) = consumer.pop() {
                    break first + second;
                }
            };
        }
        return checksum;
    }
    let mut batch = Vec::from_iter((1..=BURST as u64).map(|number| [number, 0]));
    for _ in 0..count / BURST {
        while !producer.push_all(&mut batch) {}
        while !consumer.pop_exactly(&mut batch, BURST) {}
        checksum += black_box(&batch)[0][0];
    }
    checksum
}

#[inline(never)]
fn produce<S: Sharing>(producer: &mut Producer<Value, S>, burst: usize, count: usize) -> u64 {
    if burst == 1 {
        (0..count as u64).for_each(|number| while producer.push([number, 0]).is_err() {});
        return 0;
    }
    let mut batch = Vec::new();
    for first in (0..count as u64).step_by(BURST) {
        batch.extend((0..BURST).map(|n| [first + n as u64, 0]));
        while !batch.is_empty() {
            producer.push_some(&mut batch);
        }
    }
    0
}

/// The checksum is of every value.
#[inline(never)]
fn consume<S: Sharing>(consumer: &mut Consumer<Value, S>, burst: usize, count: usize) -> u64 {
    let (mut checksum, mut left, mut batch) = (0, count, Vec::new());
    while left > 0 && burst == 1 {
        if let Some([first, second]) = consumer.pop() {
            (checksum, left) = (checksum + first + second, left - 1);
        }
    }
    while left > 0 {
        left -= consumer.pop_some(&mut batch, BURST);
        checksum += batch.drain(..).map(|[first, second]| first + second).sum::<u64>();
    }
    checksum
}
