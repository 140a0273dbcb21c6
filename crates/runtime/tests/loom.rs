//! Every interleaving of the ring and of table publication. Needs `RUSTFLAGS="--cfg loom"`.

#![cfg(loom)]

use std::sync::Arc;

use loom::{cell::UnsafeCell, model::Builder, thread};
use penstock_runtime::{
    Ring,
    publish::{Domain, Published, Reader},
};

fn explore(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

fn drain(ring: &Ring<u8>, mut values: Vec<u8>) -> Vec<u8> {
    ring.pop(&mut values, 8);
    values
}

#[test]
fn two_producers_lose_nothing_and_keep_their_order() {
    explore(|| {
        let ring = Arc::new(Ring::new(4));
        let producers = [vec![1, 2], vec![3, 4]].map(|mut values| {
            let ring = ring.clone();
            thread::spawn(move || ring.push(&mut values))
        });
        let early = drain(&ring, Vec::new());
        assert_eq!(producers.map(|producer| producer.join().unwrap()), [2, 2]);
        let all = drain(&ring, early);
        assert!(all == [1, 2, 3, 4] || all == [3, 4, 1, 2], "{all:?}");
    });
}

#[test]
fn two_consumers_share_values_while_the_ring_wraps() {
    explore(|| {
        let ring = Arc::new(Ring::new(2));
        ring.push(&mut vec![1, 2]);
        let consumers = [(); 2].map(|()| {
            let ring = ring.clone();
            thread::spawn(move || drain(&ring, Vec::new()))
        });
        let mut refused = vec![3, 4];
        ring.push(&mut refused);
        let taken = consumers.map(|consumer| consumer.join().unwrap()).concat();
        let mut all = drain(&ring, [taken, refused].concat());
        all.sort_unstable();
        assert_eq!(all, [1, 2, 3, 4]);
    });
}

/// Loom reports a race if it is read before it is written, or dropped while it is read.
struct Table(UnsafeCell<u8>);

#[allow(unsafe_code)]
impl Table {
    fn read(&self) -> u8 {
        // SAFETY: loom checks that no write overlaps.
        self.0.with(|value| unsafe { *value })
    }

    fn wipe(&self) {
        // SAFETY: loom checks that no other access overlaps.
        self.0.with_mut(|value| unsafe { *value = 0 });
    }
}

/// The old table is wiped as soon as publication has let go of it, as freeing would do. `read` gets
/// a reader that is already registered, since that lock would hide a missing fence.
#[allow(clippy::arc_with_non_send_sync)]
fn replace_while(read: fn(&mut Reader, &Published<Table>)) {
    explore(move || {
        let (domain, old) = (Domain::default(), Arc::new(Table(UnsafeCell::new(1))));
        let (published, mut reader) = (Arc::new(Published::new(&domain, old.clone())), domain.reader());
        let writer = thread::spawn({
            let (old, published) = (Arc::downgrade(&old), published.clone());
            move || {
                published.replace(Arc::new(Table(UnsafeCell::new(2))));
                published.reclaim();
                if old.strong_count() == 1 {
                    old.upgrade().unwrap().wipe();
                }
            }
        });
        read(&mut reader, &published);
        writer.join().unwrap();
        reader.quiet_point();
        published.reclaim();
        assert_eq!(Arc::strong_count(&old), 1);
    });
}

#[test]
fn a_table_is_never_freed_under_a_busy_reader() {
    replace_while(|reader, published| {
        let first = published.get(reader).read();
        reader.quiet_point();
        assert!((1..=published.get(reader).read()).contains(&first));
    });
}

#[test]
fn a_table_is_never_freed_under_a_reader_that_wakes() {
    replace_while(|reader, published| {
        reader.rest(|| ());
        assert_ne!(published.get(reader).read(), 0);
    });
}
