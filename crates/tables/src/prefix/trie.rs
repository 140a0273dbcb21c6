//! Building and changing the trie.
//!
//! A change decodes the smallest part that it touches into runs, edits those, and encodes them
//! afresh. One atomic store of a word then puts the new part in, so readers see it whole.

use std::{
    io,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::Ordering::{Relaxed, Release},
    },
};

use penstock_runtime::publish::{Domain, Published};

use super::{
    MISS,
    arena::{Arena, Block},
    host_bits,
    layout::{self, ROOT_BYTES, ROOT_WORDS, Storage, depth_of, is_link, is_range_link, line_of},
};

/// Two levels of range nodes. A block with more ranges is dense enough for a radix node.
const MOST_RANGES: usize = 64;

/// The addresses from `start` up to the next run's. A link's run is exactly its node's block.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: u128,
    pub entry: u32,
}

/// The addresses that share the first `bits` bits of `first`.
#[derive(Clone, Copy)]
struct Span {
    first: u128,
    bits: u32,
}

impl Span {
    const ALL: Self = Self { first: 0, bits: 0 };

    fn last(self) -> u128 {
        self.first | host_bits(self.bits)
    }

    /// Part `n` of the equal parts that `more` bits split it into.
    fn part(self, more: u32, n: u32) -> Self {
        let bits = self.bits + more;
        Self { first: self.first | u128::from(n) << (128 - bits), bits }
    }

    /// Which of those parts holds `address`, or is nearest to it.
    fn part_at(self, more: u32, address: u128) -> u32 {
        ((address.clamp(self.first, self.last()) - self.first) >> (128 - self.bits - more)) as u32
    }

    /// Those of `runs` that reach into it. The first may start before it.
    fn cut(self, runs: &[Run]) -> &[Run] {
        let first = runs.partition_point(|run| run.start <= self.first) - 1;
        &runs[first..runs.partition_point(|run| run.start <= self.last())]
    }
}

/// A value for a range of addresses.
struct Change {
    addresses: RangeInclusive<u128>,
    value: u32,
}

pub struct Trie {
    pub arena: Arena,
    /// IPv4 has one byte below the root, too few for range nodes.
    has_range_nodes: bool,
}

impl Trie {
    /// A trie of `runs`, which come in order and stem from that many `prefixes`.
    pub fn new(
        domain: &Domain,
        has_range_nodes: bool,
        prefixes: usize,
        runs: impl Iterator<Item = Run>,
    ) -> io::Result<Self> {
        const ROOT_BITS: u32 = ROOT_WORDS.ilog2();
        let arena = Arena::new(domain, if has_range_nodes { prefixes } else { prefixes / 64 }, 2 * prefixes)?;
        let mut trie = Self { arena, has_range_nodes };
        // Only one word's runs are held at a time.
        let (mut runs, mut held) = (runs.peekable(), vec![Run { start: 0, entry: MISS }]);
        let mut index = 0;
        while index < ROOT_WORDS as u32 {
            let span = Span::ALL.part(ROOT_BITS, index);
            while let Some(run) = runs.next_if(|run| run.start <= span.last()) {
                push(&mut held, run);
            }
            let word = trie.encode_word(span.cut(&held), span)?;
            if word != 0 {
                layout::word(&trie.arena.storage.lines, index as usize).store(word, Release);
            }
            held.drain(..held.len() - 1);
            index = match runs.peek() {
                _ if held[0].entry != MISS => index + 1,
                Some(run) => Span::ALL.part_at(ROOT_BITS, run.start),
                None => break,
            };
        }
        Ok(trie)
    }

    pub fn published(&self) -> Arc<Published<Storage>> {
        Arc::clone(&self.arena.published)
    }

    pub fn assign(&mut self, addresses: RangeInclusive<u128>, value: u32) -> io::Result<()> {
        let outcome = self.change_words(0, Span::ALL, 8 * ROOT_BYTES - 5, &Change { addresses, value });
        self.arena.finish_change(outcome.is_ok());
        outcome
    }

    /// Changes, in place, the words from `first_word` on, which split `span` by `more` bits.
    fn change_words(&mut self, first_word: usize, span: Span, more: u32, change: &Change) -> io::Result<()> {
        for n in span.part_at(more, *change.addresses.start())..=span.part_at(more, *change.addresses.end()) {
            let (index, span) = (first_word + n as usize, span.part(more, n));
            let runs = self.take_word(index, span);
            let runs = self.change_runs(&runs, span, change)?;
            let word = self.encode_word(&runs, span)?;
            layout::word(&self.arena.storage.lines, index).store(word, Release);
        }
        Ok(())
    }

    fn change_runs(&mut self, runs: &[Run], span: Span, change: &Change) -> io::Result<Vec<Run>> {
        let (from, to) = (*change.addresses.start(), *change.addresses.end());
        let mut changed = Vec::with_capacity(runs.len() + 2);
        for (n, &run) in runs.iter().enumerate() {
            let last = runs.get(n + 1).map_or(span.last(), |next| next.start - 1);
            if last < from || to < run.start {
                push(&mut changed, run);
            } else if is_link(run.entry) {
                let entry = self.change_node(run, change)?;
                push(&mut changed, Run { entry, ..run });
            } else {
                push(&mut changed, run);
                push(&mut changed, Run { start: from.max(run.start), entry: change.value });
                if to < last {
                    push(&mut changed, Run { start: to + 1, ..run });
                }
            }
        }
        Ok(changed)
    }

    /// Returns the entry that now stands for the node's block.
    fn change_node(&mut self, Run { start, entry: link }: Run, change: &Change) -> io::Result<u32> {
        let span = Span { first: start, bits: 8 * depth_of(link) };
        if is_range_link(link) {
            let mut runs = Vec::new();
            self.take_ranges(link, span, 0, &mut runs);
            let runs = self.change_runs(&runs, span, change)?;
            return self.encode(&runs, span);
        }
        let first_word = 8 * line_of(link);
        self.change_words(first_word, span, 3, change)?;
        let Storage { lines, entries } = &*self.arena.storage;
        let sole_entry = |n| {
            let word = layout::word(lines, first_word + n).load(Relaxed);
            (word as u32 == 0).then(|| entries[(word >> 32) as usize].load(Relaxed))
        };
        let Some(value) = sole_entry(0).filter(|&value| (1..8).all(|n| sole_entry(n) == Some(value))) else {
            return Ok(link);
        };
        (0..8).for_each(|n| drop(self.take_word(first_word + n as usize, span.part(3, n))));
        self.arena.retire(Block::Line(line_of(link) as u32));
        Ok(value)
    }

    /// The runs of a word that is about to be replaced.
    fn take_word(&mut self, index: usize, span: Span) -> Vec<Run> {
        let Storage { lines, entries } = &*self.arena.storage;
        let word = layout::word(lines, index).load(Relaxed);
        let (first, starts) = ((word >> 32) as u32, word as u32 | 1);
        let slots = (0..32).filter(|slot| starts >> slot & 1 == 1);
        let run = |(slot, entry): (u32, &std::sync::atomic::AtomicU32)| Run {
            start: span.part(5, slot).first,
            entry: entry.load(Relaxed),
        };
        let runs = slots.zip(&entries[first as usize..]).map(run).collect();
        if word != 0 {
            self.arena.retire(Block::Entries { first, count: starts.count_ones() });
        }
        runs
    }

    /// Appends the runs, from `key` on, of range nodes that are about to be replaced.
    fn take_ranges(&mut self, link: u32, span: Span, mut key: u32, runs: &mut Vec<Run>) {
        self.arena.retire(Block::Line(line_of(link) as u32));
        for n in 0..8 {
            let node = &self.arena.storage.lines[line_of(link)];
            let (entry, bound) = (layout::range_entry(node, n), layout::range_bound(node, n));
            if is_link(entry) && depth_of(entry) == depth_of(link) {
                self.take_ranges(entry, span, key, runs);
            } else {
                runs.push(Run { start: span.part(32, key).first, entry });
            }
            let Some(next) = bound.checked_add(1) else { break };
            key = next;
        }
    }

    /// An entry for `span`, a block of whole bytes that `runs` cover.
    fn encode(&mut self, runs: &[Run], span: Span) -> io::Result<u32> {
        let depth = span.bits / 8;
        if let [only] = runs {
            return Ok(only.entry);
        } else if self.has_range_nodes
            && depth <= 12
            && changing_parts(runs, span, 32).nth(MOST_RANGES).is_none()
        {
            let mut ranges = self.encode_parts(runs, span, 32)?;
            while ranges.len() > 1 {
                let node = |ranges: &[(u32, u32)]| match ranges {
                    [only] => Ok(*only),
                    _ => Ok((
                        ranges[0].0,
                        layout::link(true, depth, self.arena.add_line(layout::range_node(ranges))?),
                    )),
                };
                ranges = ranges.chunks(8).map(node).collect::<io::Result<_>>()?;
            }
            return Ok(ranges[0].1);
        }
        let mut words = [0; 8];
        for (n, word) in (0..).zip(&mut words) {
            *word = self.encode_word(span.part(3, n).cut(runs), span.part(3, n))?;
        }
        Ok(layout::link(false, depth, self.arena.add_line(words)?))
    }

    fn encode_word(&mut self, runs: &[Run], span: Span) -> io::Result<u64> {
        if let [Run { entry: MISS, .. }] = runs {
            return Ok(0);
        }
        let slots = self.encode_parts(runs, span, 5)?;
        let first = self.arena.add_entries(slots.iter().map(|(_, entry)| *entry))?;
        Ok(slots[1..].iter().fold(u64::from(first) << 32, |word, (slot, _)| word | 1 << slot))
    }

    /// Each part of `span` whose entry differs from the one before, with that entry.
    fn encode_parts(&mut self, runs: &[Run], span: Span, more: u32) -> io::Result<Vec<(u32, u32)>> {
        let mut parts = Vec::with_capacity(32);
        for (n, runs) in changing_parts(runs, span, more) {
            parts.push((n, self.encode(runs, span.part(more, n))?));
        }
        Ok(parts)
    }
}

/// Splits `span` by `more` bits, and gives the first part and each that may differ from the one
/// before it, with the runs that reach into it.
fn changing_parts(mut runs: &[Run], span: Span, more: u32) -> impl Iterator<Item = (u32, &[Run])> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let n = next?;
        let part = span.part(more, n);
        while runs.get(1).is_some_and(|run| run.start <= part.first) {
            runs = &runs[1..];
        }
        let inside = &runs[..runs.iter().take_while(|run| run.start <= part.last()).count()];
        next = match inside.len() {
            1 => runs.get(1).map(|run| span.part_at(more, run.start)),
            _ => (part.last() < span.last()).then(|| n + 1),
        };
        Some((n, inside))
    })
}

/// Appends `run`, in place of one with the same start, unless it changes nothing.
fn push(runs: &mut Vec<Run>, run: Run) {
    runs.pop_if(|last| last.start == run.start);
    if runs.last().is_none_or(|last| last.entry != run.entry) {
        runs.push(run);
    }
}
