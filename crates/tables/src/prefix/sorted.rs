//! The ordered map in which a table keeps its prefixes.
//!
//! It is sorted runs under one index. With a million entries, a search misses the cache far less
//! often than in a `BTreeMap`, where that would be the greatest cost of changing a route.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use penstock_runtime::cpu::prefetch;

use super::Prefix;

/// A run is split when it grows to this.
const MOST_IN_RUN: usize = 128;

#[derive(Clone, Copy)]
struct Entry {
    prefix: Prefix,
    value: u32,
}

pub struct SortedPrefixes {
    /// For each run but the first, a prefix that is above all before it, and above none in it.
    bounds: Vec<Prefix>,
    /// None is empty.
    runs: Vec<Vec<Entry>>,
    /// One change searches several times, nearly always in the same run.
    last_run: AtomicUsize,
}

impl SortedPrefixes {
    /// Of two equal prefixes the later counts.
    pub fn new(prefixes: impl Iterator<Item = (Prefix, u32)>) -> Self {
        let mut entries: Vec<_> = prefixes.map(|(prefix, value)| Entry { prefix, value }).collect();
        entries.sort_by_key(|entry| entry.prefix);
        entries.dedup_by(|later, kept| (later.prefix == kept.prefix).then(|| *kept = *later).is_some());
        let runs: Vec<_> = entries.chunks(MOST_IN_RUN / 2).map(<[_]>::to_vec).collect();
        Self {
            bounds: runs.iter().skip(1).map(|run| run[0].prefix).collect(),
            runs,
            last_run: AtomicUsize::new(0),
        }
    }

    /// The run for `prefix`, and where it is or would be in that.
    fn find(&self, prefix: Prefix) -> (usize, Result<usize, usize>) {
        let mut run = self.last_run.load(Relaxed).min(self.bounds.len());
        if (run > 0 && prefix < self.bounds[run - 1])
            || self.bounds.get(run).is_some_and(|&next| next <= prefix)
        {
            run = self.bounds.partition_point(|&bound| bound <= prefix);
            self.last_run.store(run, Relaxed);
            // A binary search would wait for its lines one after another.
            self.runs[run].iter().step_by(2).for_each(|entry| prefetch(entry));
        }
        (
            run,
            self.runs.get(run).map_or(Err(0), |run| run.binary_search_by_key(&prefix, |entry| entry.prefix)),
        )
    }

    pub fn contains(&self, prefix: Prefix) -> bool {
        self.find(prefix).1.is_ok()
    }

    /// The first that is not below `prefix`.
    pub fn first_from(&self, prefix: Prefix) -> Option<Prefix> {
        let (run, Ok(place) | Err(place)) = self.find(prefix);
        self.runs.get(run)?.get(place).or_else(|| self.runs.get(run + 1)?.first()).map(|entry| entry.prefix)
    }

    /// The last that is not above `prefix`.
    pub fn last_up_to(&self, prefix: Prefix) -> Option<(Prefix, u32)> {
        let entry = match self.find(prefix) {
            (run, Ok(place)) => self.runs[run][place],
            (run, Err(0)) => *self.runs[run.checked_sub(1)?].last()?,
            (run, Err(place)) => self.runs[run][place - 1],
        };
        Some((entry.prefix, entry.value))
    }

    pub fn insert(&mut self, prefix: Prefix, value: u32) -> Option<u32> {
        let (index, place) = self.find(prefix);
        self.runs.resize_with(self.runs.len().max(1), Vec::new);
        let (run, entry) = (&mut self.runs[index], Entry { prefix, value });
        match place {
            Ok(place) => return Some(std::mem::replace(&mut run[place], entry).value),
            Err(place) => run.insert(place, entry),
        }
        if run.len() == MOST_IN_RUN {
            let upper = run.split_off(MOST_IN_RUN / 2);
            run.shrink_to_fit();
            self.bounds.insert(index, upper[0].prefix);
            self.runs.insert(index + 1, upper);
        }
        None
    }

    pub fn remove(&mut self, prefix: Prefix) -> Option<u32> {
        let (index, Ok(place)) = self.find(prefix) else { return None };
        let run = &mut self.runs[index];
        let value = run.remove(place).value;
        if run.is_empty() {
            self.runs.remove(index);
            if !self.bounds.is_empty() {
                self.bounds.remove(index.saturating_sub(1));
            }
        } else if 4 * run.len() < run.capacity() {
            run.shrink_to_fit();
        }
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Prefix, u32)> {
        self.runs.iter().flatten().map(|entry| (entry.prefix, entry.value))
    }
}
