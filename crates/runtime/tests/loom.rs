//! Every interleaving of the rings, the object pool and table publication. Needs `RUSTFLAGS="--cfg loom"`.

#![cfg(loom)]

use std::sync::Arc;

use loom::{cell::UnsafeCell, model::Builder, thread};
use penstock_runtime::{
    Ring,
    objects::ObjectPool,
    publish::{Domain, Published, Reader, Visitor},
    queue::{self, Multi, Single},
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

#[test]
#[allow(clippy::arc_with_non_send_sync)]
fn a_table_is_never_freed_under_a_visitor_nor_kept_for_an_idle_one() {
    explore(|| {
        let (domain, old) = (Domain::default(), Arc::new(Table(UnsafeCell::new(1))));
        let published = Arc::new(Published::new(&domain, old.clone()));
        let (mut visitor, _unused) = (Visitor::new(&domain), Visitor::new(&domain));
        let writer = thread::spawn({
            let (old, published) = (Arc::downgrade(&old), published.clone());
            move || {
                published.replace(Arc::new(Table(UnsafeCell::new(2))));
                if old.strong_count() == 1 {
                    old.upgrade().unwrap().wipe();
                }
            }
        });
        assert_ne!(visitor.visit(|reader| published.get(reader).read()), 0);
        writer.join().unwrap();
        published.reclaim();
        assert_eq!(Arc::strong_count(&old), 1);
    });
}

#[test]
fn single_ends_keep_the_order_while_the_queue_wraps() {
    explore(|| {
        let (mut producer, mut consumer) = queue::new::<u8, Single, Single>(2).unwrap();
        let pusher = thread::spawn(move || {
            let mut rest = vec![2, 3, 4];
            producer.push(1).unwrap();
            producer.push_some(&mut rest);
            producer.push_some(&mut rest);
            rest
        });
        let mut all = Vec::from_iter(consumer.pop());
        consumer.pop_some(&mut all, 2);
        let rest = pusher.join().unwrap();
        consumer.pop_some(&mut all, 2);
        assert_eq!([all, rest].concat(), [1, 2, 3, 4]);
    });
}

#[test]
fn cloned_producers_push_whole_batches_or_nothing() {
    explore(|| {
        let (producer, mut consumer) = queue::new::<u8, Multi, Single>(3).unwrap();
        let pushers = [vec![1, 2], vec![3, 4]].map(|mut values| {
            let mut producer = producer.clone();
            thread::spawn(move || (producer.push_all(&mut values), values).1)
        });
        let mut all = Vec::new();
        consumer.pop_some(&mut all, 4);
        let refused = pushers.map(|pusher| pusher.join().unwrap()).concat();
        consumer.pop_some(&mut all, 4);
        assert!(refused.len() <= 2);
        all.extend(refused);
        assert!(all == [1, 2, 3, 4] || all == [3, 4, 1, 2], "{all:?}");
    });
}

#[test]
fn cloned_consumers_share_values_while_the_queue_wraps() {
    explore(|| {
        let (mut producer, mut consumer) = queue::new::<u8, Multi, Multi>(2).unwrap();
        producer.push_some(&mut vec![1, 2]);
        let poppers = [(); 2].map(|()| {
            let mut consumer = consumer.clone();
            thread::spawn(move || consumer.pop().unwrap())
        });
        let mut all = vec![3, 4];
        producer.push_some(&mut all);
        all.extend(poppers.map(|popper| popper.join().unwrap()));
        consumer.pop_some(&mut all, 2);
        all.sort_unstable();
        assert_eq!(all, [1, 2, 3, 4]);
    });
}

#[test]
fn an_object_has_one_user_at_a_time_and_the_last_frees_the_pool() {
    explore(|| {
        let tracker = Arc::new(());
        let pool = ObjectPool::new(2, None, |_| (Table(UnsafeCell::new(1)), tracker.clone())).unwrap();
        let mut cache = pool.cache();
        let object = cache.get().unwrap();
        let user = thread::spawn(move || object.0.wipe());
        let mut objects = Vec::new();
        assert_ne!(cache.get_some(&mut objects, 2), 0);
        objects.iter().for_each(|object| object.0.wipe());
        cache.put_all(&mut objects);
        drop((cache, pool));
        user.join().unwrap();
        assert_eq!(Arc::strong_count(&tracker), 1);
    });
}
