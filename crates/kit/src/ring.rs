//! Bounded first-in, first-out queues between threads.
//!
//! A ring has a [`Producer`] and a [`Consumer`]. Each is [`Single`], which is quickest, or [`Multi`],
//! which can be cloned for other threads. A full or empty ring is an answer and not a wait, and what
//! does not fit stays with the caller. What is left in a ring is dropped with its last end.
//!
//! Clones of one end finish in the order in which they began, so a thread that loses its CPU in the
//! middle of a call holds up the others. Give each its own CPU.
//!
//! ```
//! # use penstock_kit as penstock;
//! let (mut producer, mut consumer) = penstock::ring::spsc(4)?;
//! let mut batch = vec![1, 2, 3, 4, 5, 6];
//! assert_eq!(producer.push_some(&mut batch), 4);
//! assert_eq!(batch, [5, 6]);
//!
//! let mut received = Vec::new();
//! consumer.pop_some(&mut received, 32);
//! assert_eq!(received, [1, 2, 3, 4]);
//! # Ok::<(), penstock::Error>(())
//! ```

use penstock_runtime::queue;
/// ```
/// # use penstock_kit as penstock;
/// let (mut producer, mut consumer) = penstock::ring::spsc(8)?;
/// assert!(producer.push_all(&mut vec!['a', 'b', 'c']));
/// let mut pair = Vec::new();
/// assert!(consumer.pop_exactly(&mut pair, 2));
/// assert!(!consumer.pop_exactly(&mut pair, 2));
/// assert_eq!((pair, consumer.pop(), consumer.pop()), (vec!['a', 'b'], Some('c'), None));
/// # Ok::<(), penstock::Error>(())
/// ```
pub use penstock_runtime::queue::Consumer;
/// ```
/// # use penstock_kit as penstock;
/// let (producer, consumer) = penstock::ring::mpsc(8)?;
/// std::thread::scope(|scope| {
///     for number in 0..3 {
///         let mut producer = producer.clone();
///         scope.spawn(move || producer.push(number).unwrap());
///     }
/// });
/// assert_eq!(consumer.len(), 3);
/// # Ok::<(), penstock::Error>(())
/// ```
pub use penstock_runtime::queue::Multi;
/// ```
/// # use penstock_kit as penstock;
/// let (mut producer, _consumer) = penstock::ring::spsc(1)?;
/// assert_eq!(producer.push("first"), Ok(()));
/// assert_eq!(producer.push("second"), Err("second"));
/// # Ok::<(), penstock::Error>(())
/// ```
///
/// It cannot be made to take a value that the consumer could outlive:
///
/// ```compile_fail
/// # use penstock_kit as penstock;
/// use penstock::ring::Producer;
/// fn shorten<'a>(producer: Producer<&'static str>) -> Producer<&'a str> {
///     producer
/// }
/// ```
pub use penstock_runtime::queue::Producer;
pub use penstock_runtime::queue::Sharing;
/// ```compile_fail,E0599
/// # use penstock_kit as penstock;
/// let (producer, _consumer) = penstock::ring::spmc::<u8>(8).unwrap();
/// let second = producer.clone();
/// ```
///
/// ```compile_fail,E0599
/// # use penstock_kit as penstock;
/// let (_producer, consumer) = penstock::ring::mpsc::<u8>(8).unwrap();
/// let second = consumer.clone();
/// ```
pub use penstock_runtime::queue::Single;

use crate::Error;

type Ends<T, P, C> = (Producer<T, P>, Consumer<T, C>);

/// A ring for exactly `capacity` values, with a single producer and a single consumer.
///
/// # Errors
/// If `capacity` is 0, above 2³¹, or more than there is memory for. The other kinds fail likewise.
pub fn spsc<T: Send>(capacity: usize) -> Result<(Producer<T>, Consumer<T>), Error> {
    new(capacity)
}

/// A ring with many producers and a single consumer.
pub fn mpsc<T: Send>(capacity: usize) -> Result<(Producer<T, Multi>, Consumer<T>), Error> {
    new(capacity)
}

/// A ring with a single producer and many consumers. Each value goes to one of them.
pub fn spmc<T: Send>(capacity: usize) -> Result<(Producer<T>, Consumer<T, Multi>), Error> {
    new(capacity)
}

/// A ring with many producers and many consumers.
pub fn mpmc<T: Send>(capacity: usize) -> Result<Ends<T, Multi, Multi>, Error> {
    new(capacity)
}

fn new<T: Send, P: Sharing, C: Sharing>(capacity: usize) -> Result<Ends<T, P, C>, Error> {
    queue::new(capacity).map_err(|cause| Error::new(format!("cannot make a ring of {capacity}: {cause}")))
}
