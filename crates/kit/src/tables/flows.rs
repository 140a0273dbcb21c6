use std::{fmt, hash::Hash};

use penstock_tables::exact::ExactTable;

use crate::Error;

/// A hash table for one thread, which never grows and never pauses to rebuild itself.
///
/// A key is a [`Flow`](crate::Flow), an integer, an array of bytes or anything else with `Hash` and
/// `Eq`. The hash has a random key, so flows that collide cannot be worked out in advance.
///
/// ```
/// # use penstock_kit as penstock;
/// let mut packets = penstock::tables::FlowTable::<u16, u64>::new(2)?;
/// assert_eq!(packets.insert(53, 0), Ok(None));
/// assert_eq!(packets.insert(443, 0), Ok(None));
/// assert_eq!(packets.insert(22, 0), Err((22, 0)));
///
/// let mut unknown = Vec::new();
/// packets.look_up(&[53, 22, 53], |position, count| match count {
///     Some(count) => *count += 1,
///     None => unknown.push(position),
/// });
/// assert_eq!((packets.get(&53), unknown), (Some(&2), vec![1]));
///
/// packets.retain(|_, count| *count > 0);
/// assert_eq!(packets.iter().collect::<Vec<_>>(), [(&53, &2)]);
/// # Ok::<(), penstock::Error>(())
/// ```
pub struct FlowTable<K, V>(ExactTable<K, V>);

impl<K: Hash + Eq, V> FlowTable<K, V> {
    /// An empty table with room for exactly `capacity` keys, whichever they are.
    ///
    /// # Errors
    /// If `capacity` is 0 or above 2³¹, or Linux refuses the addresses. Without reserved huge pages, memory is
    /// taken only as the table fills.
    pub fn new(capacity: usize) -> Result<Self, Error> {
        let table = ExactTable::new(capacity).map(Self);
        table.map_err(|cause| Error::new(format!("cannot make a flow table of {capacity}: {cause}")))
    }

    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    /// The value of `key`, to change.
    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    /// Calls `visit` with the position and the value of each of `keys`, in order.
    #[inline]
    pub fn look_up(&mut self, keys: &[K], visit: impl FnMut(usize, Option<&mut V>)) {
        self.0.look_up(keys, visit);
    }

    /// Gives `key` a value, and returns the one that it had.
    ///
    /// # Errors
    /// Gives both back if the key is new and the table is full.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Result<Option<V>, (K, V)> {
        self.0.insert(key, value)
    }

    /// Removes `key`, and returns its value.
    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    /// Removes each entry for which `keep` says false.
    pub fn retain(&mut self, keep: impl FnMut(&K, &mut V) -> bool) {
        self.0.retain(keep);
    }
}

impl<K, V> FlowTable<K, V> {
    /// Every key and value, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter()
    }

    /// How many keys it holds.
    pub fn len(&self) -> usize {
        self.0.held()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many it can hold.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }
}

impl<K, V> fmt::Debug for FlowTable<K, V> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "FlowTable({} of {})", self.len(), self.capacity())
    }
}
