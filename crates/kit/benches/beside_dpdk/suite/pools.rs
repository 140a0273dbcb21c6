//! Getting and putting objects. They are not touched, and the checksum counts those that were got.

use std::hint::black_box;

use penstock_kit::{
    Error,
    pool::{Cache, Pool},
};

use super::{BURST, Bench};

type Value = [u8; 200];

const OBJECTS: usize = 8191;
/// More than either side's cache keeps, so that most come from the shared store.
const MANY: usize = 2048;

pub fn compare(bench: &mut Bench) -> Result<(), Error> {
    let (pool, dpdk, cores) = (Pool::new(OBJECTS, |_| [0; 200])?, bench.dpdk, bench.two_cores());
    let variants = ["ring_mp_mc", "stack"];
    // SAFETY: each names a driver.
    let pools = [c"ring_mp_mc", c"stack"]
        .map(|driver| unsafe { (dpdk.pool_new)(driver.as_ptr(), OBJECTS as u32, size_of::<Value>() as u32) });
    let ours = |burst, held, count| cycle(&mut pool.cache(), burst, held, count);
    // SAFETY: each call makes a cache of its own.
    let theirs = |variant: usize, burst: usize, held: usize, count: usize| unsafe {
        (dpdk.pool_cycle)(pools[variant], burst as u32, held as u32, count as u64)
    };
    for (burst, held) in [(1, BURST), (BURST, BURST), (BURST, MANY)] {
        let count = bench.scaled(if burst == 1 { 1 << 21 } else { 1 << 23 });
        let case = format!("Pool, {held} held, by {burst}");
        bench.compare(
            &case,
            count,
            || ours(burst, held, count),
            &variants,
            |n| theirs(n, burst, held, count),
        );
    }

    let count = bench.scaled(1 << 21);
    bench.compare(
        &format!("Pool, {MANY} held on each of two cores, by {BURST}"),
        2 * count,
        || cores.run(|| ours(BURST, MANY, count), || ours(BURST, MANY, count)),
        &variants,
        |n| cores.run(|| theirs(n, BURST, MANY, count), || theirs(n, BURST, MANY, count)),
    );

    let (count, mut cache) = (bench.scaled(1 << 19), pool.cache());
    let dropping = || (0..count).filter_map(|_| black_box(cache.get())).count() as u64;
    // SAFETY: as above.
    let uncached = |variant: usize| unsafe { (dpdk.pool_cycle_uncached)(pools[variant], count as u64) };
    bench.compare("Pool, returned by dropping, by 1", count, dropping, &variants, uncached);
    // SAFETY: they are not used again.
    pools.into_iter().for_each(|pool| unsafe { (dpdk.pool_free)(pool) });
    Ok(())
}

/// Gets `held` objects and then puts them, over and over.
#[inline(never)]
fn cycle(cache: &mut Cache<Value>, burst: usize, held: usize, count: usize) -> u64 {
    let mut got = 0;
    if burst == 1 {
        let mut objects = Vec::with_capacity(held);
        for _ in 0..count / held {
            for _ in 0..held {
                objects.push(cache.get().expect("there are enough"));
            }
            got += black_box(&objects).len();
            while let Some(object) = objects.pop() {
                cache.put(object);
            }
        }
        return got as u64;
    }
    let mut batches = Vec::from_iter((0..held / BURST).map(|_| Vec::with_capacity(BURST)));
    for _ in 0..count / held {
        for batch in &mut batches {
            got += BURST * usize::from(cache.get_exactly(batch, BURST));
        }
        black_box(&mut batches).iter_mut().for_each(|batch| cache.put_all(batch));
    }
    got as u64
}
