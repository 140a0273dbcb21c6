use std::{collections::VecDeque, sync::Arc, thread};

use fastrand::Rng;
use penstock_kit::ring::{self, Consumer, Producer, Sharing};

fn follows_a_queue<P: Sharing, C: Sharing>(ends: (Producer<Box<u32>, P>, Consumer<Box<u32>, C>)) {
    let (mut producer, mut consumer) = ends;
    let (mut random, mut model, capacity) = (Rng::with_seed(1), VecDeque::new(), producer.capacity());
    for _ in 0..20_000 {
        let (count, room) = (random.usize(..20), capacity - model.len());
        let mut values: Vec<_> = (0..count).map(|_| Box::new(random.u32(..))).collect();
        let mut expected = values.clone();
        match random.u8(..6) {
            0 => {
                let refused = producer.push(Box::new(7)).err();
                assert_eq!(refused, (room == 0).then(|| Box::new(7)));
                model.extend(refused.is_none().then(|| Box::new(7)));
            }
            1 => {
                assert_eq!(producer.push_some(&mut values), count.min(room));
                model.extend(expected.drain(..count.min(room)));
            }
            2 => {
                assert_eq!(producer.push_all(&mut values), count <= room);
                model.extend(expected.drain(..if count <= room { count } else { 0 }));
            }
            3 => assert_eq!(consumer.pop(), model.pop_front()),
            4 => {
                let most = if count == 19 { usize::MAX } else { count };
                assert_eq!(consumer.pop_some(&mut values, most), most.min(model.len()));
                expected.extend(model.drain(..most.min(model.len())));
            }
            _ => {
                assert_eq!(consumer.pop_exactly(&mut values, count), count <= model.len());
                expected.extend(model.drain(..if count <= model.len() { count } else { 0 }));
            }
        }
        assert_eq!((values, producer.len(), consumer.is_empty()), (expected, model.len(), model.is_empty()));
    }
}

#[test]
fn each_kind_behaves_as_a_bounded_queue() {
    for capacity in [1, 13, 16] {
        follows_a_queue(ring::spsc(capacity).unwrap());
        follows_a_queue(ring::mpsc(capacity).unwrap());
        follows_a_queue(ring::spmc(capacity).unwrap());
        follows_a_queue(ring::mpmc(capacity).unwrap());
    }
}

#[test]
fn threads_get_each_value_once_and_in_its_producers_order() {
    const EACH: usize = 20_000;
    let (producer, consumer) = ring::mpmc(1000).unwrap();
    let produce = |number: usize| {
        let mut producer = producer.clone();
        thread::spawn(move || {
            for first in (0..EACH).step_by(10) {
                let mut batch = (first..first + 10).map(|value| (number, value)).collect();
                while !producer.push_all(&mut batch) {
                    thread::yield_now();
                }
            }
        })
    };
    let consume = |_| {
        let (mut consumer, mut taken) = (consumer.clone(), Vec::new());
        thread::spawn(move || {
            while let left @ 1.. = EACH - taken.len() {
                if consumer.pop_some(&mut taken, left.min(7)) == 0 {
                    thread::yield_now();
                }
            }
            taken
        })
    };
    let (_producers, consumers) = ([0, 1, 2].map(produce), [0, 1, 2].map(consume));
    let taken = consumers.map(|consumer| consumer.join().unwrap());
    for (taken, number) in taken.iter().flat_map(|taken| [0, 1, 2].map(|number| (taken, number))) {
        assert!(taken.iter().filter(|value| value.0 == number).is_sorted());
    }
    let mut all = taken.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq((0..3 * EACH).map(|n| (n / EACH, n % EACH))));
}

#[test]
fn what_is_left_is_dropped_with_the_last_end() {
    let ((mut producer, mut consumer), value) = (ring::spsc(4).unwrap(), Arc::new(()));
    producer.push_some(&mut vec![value.clone(); 4]);
    consumer.pop_some(&mut Vec::new(), 3);
    producer.push_some(&mut vec![value.clone(); 2]);
    drop(producer);
    assert_eq!(Arc::strong_count(&value), 4);
    drop(consumer);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn values_of_no_size_are_counted() {
    let (mut producer, mut consumer) = ring::spsc(3).unwrap();
    assert_eq!(producer.push_some(&mut vec![(); 5]), 3);
    assert_eq!(consumer.pop_some(&mut Vec::new(), 9), 3);
}

#[test]
fn an_impossible_capacity_is_an_error() {
    for capacity in [0, usize::MAX] {
        let error = ring::spsc::<u8>(capacity).unwrap_err().to_string();
        assert!(error.contains(&format!("ring of {capacity}: its capacity must be")), "{error}");
    }
    assert!(ring::spsc::<[u8; 1 << 20]>(1 << 31).unwrap_err().to_string().contains("out of memory"));
}
