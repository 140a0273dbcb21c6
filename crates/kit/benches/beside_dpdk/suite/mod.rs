//! Each comparison gives both sides the same work, and panics if their answers differ.

#![allow(unsafe_code)]

mod dpdk;
mod flows;
mod pools;
mod prefixes;
mod rings;
mod rules;
mod trials;

use penstock_kit::Error;
use trials::Bench;

/// As many as DPDK's own examples handle at a time.
const BURST: usize = 32;

type Group = fn(&mut Bench) -> Result<(), Error>;

const GROUPS: [(&str, Group); 5] = [
    ("rings", rings::compare),
    ("pools", pools::compare),
    ("flows", flows::compare),
    ("prefixes", prefixes::compare),
    ("rules", rules::compare),
];

/// Runs the `wanted` groups, or all, and counts the comparisons. Untimed ones are small.
pub fn run(is_timed: bool, wanted: &[String]) -> Result<usize, Error> {
    let names = GROUPS.map(|(name, _)| name);
    if let Some(word) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        return Err(Error::new(format!("there is no group `{word}`; there are {}", names.join(", "))));
    }
    let mut bench = Bench::new(is_timed)?;
    for (name, compare) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            compare(&mut bench)?;
        }
    }
    Ok(bench.compared)
}
