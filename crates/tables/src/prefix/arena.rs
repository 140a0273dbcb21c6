//! Room for the trie's nodes: growing it, and reusing it once no reader can be there.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use penstock_runtime::{
    memory::HugeSlice,
    publish::{Domain, Published, Stamp},
};

use super::layout::{MOST_LINES, ROOT_WORDS, Storage};

const ROOT_LINES: usize = ROOT_WORDS / 8;

/// A line, or 1 to 32 entries.
#[derive(Clone, Copy)]
pub enum Block {
    Line(u32),
    Entries { first: u32, count: u32 },
}

pub struct Arena {
    pub storage: Arc<Storage>,
    pub published: Arc<Published<Storage>>,
    domain: Domain,
    lines_used: usize,
    entries_used: usize,
    free_lines: Vec<u32>,
    /// By size.
    free_entries: [Vec<u32>; 33],
    /// What the change in progress is unlinking.
    leaving: Vec<Block>,
    retired: VecDeque<(Stamp, Block)>,
}

impl Arena {
    pub fn new(domain: &Domain, lines: usize, entries: usize) -> io::Result<Self> {
        let storage = Arc::new(empty(ROOT_LINES + lines, entries + 64)?);
        Ok(Self {
            published: Arc::new(Published::new(domain, Arc::clone(&storage))),
            storage,
            domain: domain.clone(),
            lines_used: ROOT_LINES,
            entries_used: 1,
            free_lines: Vec::new(),
            free_entries: std::array::from_fn(|_| Vec::new()),
            leaving: Vec::new(),
            retired: VecDeque::new(),
        })
    }

    /// Stores a node, and says in which line.
    pub fn add_line(&mut self, words: [u64; 8]) -> io::Result<u32> {
        let line = match self.free_lines.pop() {
            Some(line) => line as usize,
            None => self.extend(1, 0)?.0,
        };
        self.storage.lines[line].0.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
        Ok(line as u32)
    }

    /// Stores a word's entries, and says where the first is.
    pub fn add_entries(&mut self, entries: impl ExactSizeIterator<Item = u32>) -> io::Result<u32> {
        let first = match self.free_entries[entries.len()].pop() {
            Some(first) => first as usize,
            None => self.extend(0, entries.len())?.1,
        };
        self.storage.entries[first..]
            .iter()
            .zip(entries)
            .for_each(|(entry, value)| entry.store(value, Relaxed));
        Ok(first as u32)
    }

    /// Notes a block that the change in progress unlinks.
    pub fn retire(&mut self, block: Block) {
        self.leaving.push(block);
    }

    /// Ends a change. One that failed may still link to what it retired, which is then never reused.
    pub fn finish_change(&mut self, is_complete: bool) {
        let stamp = self.domain.stamp();
        self.retired.extend(self.leaving.drain(..).filter(|_| is_complete).map(|block| (stamp, block)));
        self.published.reclaim();
        let passed = self.domain.passed();
        while let Some((_, block)) = self.retired.pop_front_if(|(stamp, _)| *stamp <= passed) {
            match block {
                Block::Line(line) => self.free_lines.push(line),
                Block::Entries { first, count } => self.free_entries[count as usize].push(first),
            }
        }
    }

    /// The lines and entries in use, the root and the miss aside.
    #[cfg(test)]
    pub fn in_use(&self) -> (usize, usize) {
        let free_entries: usize =
            self.free_entries.iter().enumerate().map(|(size, free)| size * free.len()).sum();
        (self.lines_used - ROOT_LINES - self.free_lines.len(), self.entries_used - 1 - free_entries)
    }

    /// Takes room that was never used, and says where it starts.
    fn extend(&mut self, lines: usize, entries: usize) -> io::Result<(usize, usize)> {
        let start = (self.lines_used, self.entries_used);
        let (lines, entries) = (start.0 + lines, start.1 + entries);
        if lines > MOST_LINES || entries > u32::MAX as usize {
            return Err(io::Error::other("the prefix table is at its greatest size"));
        } else if lines > self.storage.lines.len() || entries > self.storage.entries.len() {
            self.grow()?;
        }
        (self.lines_used, self.entries_used) = (lines, entries);
        Ok(start)
    }

    /// Moves to larger storage. Readers finish their batch in the old, which no longer changes.
    #[cold]
    fn grow(&mut self) -> io::Result<()> {
        let old = &self.storage;
        let lines = old.lines.len().max(2 * self.lines_used - ROOT_LINES + 1024);
        let new = empty(lines, old.entries.len().max(2 * self.entries_used + 1024))?;
        let words = old.lines[..self.lines_used]
            .iter()
            .zip(&*new.lines)
            .flat_map(|(old, new)| old.0.iter().zip(&new.0));
        // Skipping zeroes leaves the pages of an empty root untouched.
        words
            .filter(|(old, _)| old.load(Relaxed) != 0)
            .for_each(|(old, new)| new.store(old.load(Relaxed), Relaxed));
        let entries = old.entries[..self.entries_used].iter().zip(&*new.entries);
        entries.for_each(|(old, new)| new.store(old.load(Relaxed), Relaxed));
        self.storage = Arc::new(new);
        self.published.replace(Arc::clone(&self.storage));
        Ok(())
    }
}

fn empty(lines: usize, entries: usize) -> io::Result<Storage> {
    Ok(Storage { lines: HugeSlice::zeroed(lines)?, entries: HugeSlice::zeroed(entries)? })
}
