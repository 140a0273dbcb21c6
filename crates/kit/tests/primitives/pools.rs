use std::{collections::HashSet, sync::Arc, thread};

use fastrand::Rng;
use penstock_kit::pool::{Object, Pool};

#[test]
fn no_object_is_lost_or_lent_twice_or_kept_by_another_pool() {
    for capacity in [1, 9, 100, 5000] {
        let pools = [0, 1].map(|pool| Pool::new(capacity, |number| (pool, number)).unwrap());
        let (mut caches, mut random) = (pools.each_ref().map(Pool::cache), Rng::with_seed(1));
        let mut held: Vec<Object<(usize, usize)>> = Vec::new();
        for _ in 0..5000 {
            let (pool, count, had) = (random.usize(..2), random.usize(..capacity.min(700) + 2), held.len());
            let (cache, free) = (&mut caches[pool], capacity - held.iter().filter(|it| it.0 == pool).count());
            match random.u8(..6) {
                0 => {
                    held.extend((0..count).map_while(|_| cache.get()));
                    assert_eq!(held.len() - had, count.min(free));
                }
                1 => assert_eq!(cache.get_some(&mut held, count), count.min(free)),
                2 => {
                    assert_eq!(cache.get_exactly(&mut held, count), count <= free);
                    assert_eq!(held.len() - had, if count <= free { count } else { 0 });
                }
                3 => held.drain(had.saturating_sub(count)..).for_each(|object| cache.put(object)),
                4 => cache.put_all(&mut held.split_off(had.saturating_sub(count))),
                _ => held.truncate(had.saturating_sub(count)),
            }
            assert!(held.iter().skip(had).all(|object| object.0 == pool));
        }
        caches.iter_mut().for_each(|cache| _ = cache.get_some(&mut held, usize::MAX));
        let distinct: HashSet<_> = held.iter().map(|object| **object).collect();
        assert_eq!((held.len(), distinct.len()), (2 * capacity, 2 * capacity));
        caches[0].put_all(&mut held);
        drop(caches);
        assert_eq!(pools.each_ref().map(Pool::available), [capacity; 2]);
    }
}

#[test]
fn threads_never_share_an_object() {
    let pool = Pool::new(64, |_| 0_usize).unwrap();
    let work = |_| {
        let (mut cache, mut batch) = (pool.cache(), Vec::new());
        thread::spawn(move || {
            for round in 0..20_000 {
                assert!(cache.get_exactly(&mut batch, 5));
                batch.iter_mut().for_each(|object| **object += 1);
                if round % 2 == 0 { batch.clear() } else { cache.put_all(&mut batch) }
            }
        })
    };
    [0; 4].map(work).into_iter().for_each(|thread| thread.join().unwrap());
    let mut all = Vec::new();
    assert!(pool.cache().get_exactly(&mut all, 64));
    assert_eq!(all.iter().map(|object| **object).sum::<usize>(), 4 * 20_000 * 5);
}

#[test]
fn values_are_dropped_when_the_last_object_is_back() {
    let value = Arc::new(());
    let object = Pool::new(10, |_| value.clone()).unwrap().cache().get().unwrap();
    assert_eq!(Arc::strong_count(&object), 11);
    drop(object);
    assert_eq!(Arc::strong_count(&value), 1);

    let failing = || Pool::new(10, |number| if number < 5 { value.clone() } else { panic!("no more") });
    assert!(std::panic::catch_unwind(failing).is_err());
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn objects_spread_over_every_cache_set_and_keep_their_alignment() {
    fn addresses<T: Send>(value: fn(usize) -> T) -> Vec<usize> {
        let mut all = Vec::new();
        Pool::new(64, value).unwrap().cache().get_some(&mut all, 64);
        all.iter().map(|object| std::ptr::from_ref::<T>(object).addr()).collect()
    }
    for addresses in [addresses(|_| ()), addresses(|_| [0_u8; 120]), addresses(|_| [0_u8; 4088])] {
        assert_eq!(addresses.iter().map(|address| address / 64 % 64).collect::<HashSet<_>>().len(), 64);
    }
    #[repr(align(512))]
    struct Aligned;
    assert!(addresses(|_| Aligned).iter().all(|address| address % 512 == 0));
}

#[test]
fn a_pool_near_a_cpu_asks_for_that_cpus_node() {
    let topology = penstock_host::Topology::local();
    let cpu = topology.online().first().unwrap();
    let object = Pool::near_cpu(cpu, 1, |_| 0_u8).unwrap().cache().get().unwrap();
    // A kernel without NUMA has neither nodes nor this file, and a container may forbid policies.
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let node = topology.node(cpu).filter(|_| status.contains("Seccomp:\t0"));
    let maps = std::fs::read_to_string("/proc/self/numa_maps").unwrap_or_default();
    let policy =
        maps.lines().find_map(|line| line.strip_prefix(&format!("{:x} ", (&raw const *object).addr())));
    assert!(node.is_none_or(|node| policy.unwrap().starts_with(&format!("prefer:{node} "))), "{policy:?}");
}

#[test]
fn an_impossible_pool_is_an_error() {
    let error = |pool: Result<Pool<u8>, _>| format!("{:?}", pool.unwrap_err());
    assert_eq!(error(Pool::new(0, |_| 0)), "cannot make a pool of 0: its capacity must be at least 1");
    assert!(error(Pool::new(usize::MAX, |_| 0)).ends_with("more memory than this machine has"));
    assert!(error(Pool::near_cpu(1 << 40, 1, |_| 0)).ends_with("CPU 1099511627776 is not online"));
}
