//! Objects that are made once, and then taken and returned with no allocation.
//!
//! A [`Pool`] lies in the memory of one NUMA node, on huge pages if it takes 1 MiB or more. Its
//! objects are an odd number of cache lines apart, so their first lines spread over all cache sets
//! and memory channels. Each thread takes them through a [`Cache`] of its own.

use std::{fmt, sync::Arc};

/// ```
/// # use penstock_kit as penstock;
/// let pool = penstock::pool::Pool::new(40, |_| 0_u64)?;
/// let (mut cache, mut batch) = (pool.cache(), Vec::new());
/// assert!(cache.get_exactly(&mut batch, 32));
/// assert!(!cache.get_exactly(&mut batch, 32));
/// assert_eq!(cache.get_some(&mut batch, 32), 8);
/// assert!(cache.get().is_none());
/// cache.put_all(&mut batch);
/// assert!(batch.is_empty() && cache.get().is_some());
/// # Ok::<(), penstock::Error>(())
/// ```
pub use penstock_runtime::objects::Cache;
/// It may go to another thread, and may outlast its [`Pool`].
///
/// ```
/// # use penstock_kit as penstock;
/// let mut cache = penstock::pool::Pool::new(1, |_| String::new())?.cache();
/// let mut object = cache.get().unwrap();
/// object.push_str("kept");
/// drop(object);
/// assert_eq!(*cache.get().unwrap(), "kept");
/// # Ok::<(), penstock::Error>(())
/// ```
///
/// It cannot be used once it is returned:
///
/// ```compile_fail,E0382
/// # use penstock_kit as penstock;
/// let mut cache = penstock::pool::Pool::new(1, |_| 0).unwrap().cache();
/// let mut object = cache.get().unwrap();
/// cache.put(object);
/// *object = 1;
/// ```
///
/// Nor through a reference that was taken before:
///
/// ```compile_fail,E0505
/// # use penstock_kit as penstock;
/// let mut cache = penstock::pool::Pool::new(1, |_| 0).unwrap().cache();
/// let object = cache.get().unwrap();
/// let value: &i32 = &object;
/// cache.put(object);
/// assert_eq!(*value, 0);
/// ```
///
/// Nor can it be returned twice:
///
/// ```compile_fail,E0382
/// # use penstock_kit as penstock;
/// let mut cache = penstock::pool::Pool::new(1, |_| 0).unwrap().cache();
/// let object = cache.get().unwrap();
/// cache.put(object);
/// cache.put(object);
/// ```
///
/// Nor be made to take a value that its next user could outlive:
///
/// ```compile_fail
/// # use penstock_kit as penstock;
/// use penstock::pool::Object;
/// fn shorten<'a>(object: Object<&'static str>) -> Object<&'a str> {
///     object
/// }
/// ```
pub use penstock_runtime::objects::Object;
use penstock_runtime::objects::ObjectPool;

use crate::Error;

/// A fixed number of objects. A clone is the same pool.
///
/// The objects are dropped when the pool, its caches and every [`Object`] have been.
///
/// ```
/// # use penstock_kit as penstock;
/// let pool = penstock::pool::Pool::new(4, |_| [0_u8; 200])?;
/// let object = pool.cache().get().unwrap();
/// assert_eq!((object.len(), pool.available()), (200, 3));
/// std::thread::spawn(move || drop(object)).join().unwrap();
/// assert_eq!(pool.available(), 4);
/// # Ok::<(), penstock::Error>(())
/// ```
pub struct Pool<T>(Arc<ObjectPool<T>>);

impl<T: Send> Pool<T> {
    /// A pool of what `make` gives for each number below `capacity`, in memory near the caller.
    ///
    /// # Errors
    /// If `capacity` is 0, or more than there is memory for.
    pub fn new(capacity: usize, make: impl FnMut(usize) -> T) -> Result<Self, Error> {
        Self::placed(None, capacity, make)
    }

    /// Like [`new`](Self::new), in the memory of the node that `cpu` belongs to, while that has any
    /// free. It is an error if that CPU is not online.
    pub fn near_cpu(cpu: usize, capacity: usize, make: impl FnMut(usize) -> T) -> Result<Self, Error> {
        Self::placed(Some(cpu), capacity, make)
    }

    fn placed(cpu: Option<usize>, capacity: usize, make: impl FnMut(usize) -> T) -> Result<Self, Error> {
        let pool = ObjectPool::new(capacity, cpu, make);
        pool.map(Self).map_err(|cause| Error::new(format!("cannot make a pool of {capacity}: {cause}")))
    }
}

impl<T> Pool<T> {
    /// An empty cache, for one thread.
    pub fn cache(&self) -> Cache<T> {
        self.0.cache()
    }

    /// How many objects there are.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// How many are neither in use nor in a cache.
    pub fn available(&self) -> usize {
        self.0.available()
    }
}

impl<T> Clone for Pool<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Pool<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Pool({} of {} available)", self.available(), self.capacity())
    }
}
