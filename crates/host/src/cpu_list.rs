use std::{collections::BTreeSet, fmt, str::FromStr};

/// A set of CPUs, written as Linux writes it: `0,2-5`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(BTreeSet<usize>);

/// Text that is not a list of CPUs.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum BadCpuList {
    #[error("`{0}` is not a CPU number or a range such as 2-5")]
    Syntax(String),
    #[error("the range `{0}` runs backwards")]
    Backwards(String),
    #[error("CPU {0} is beyond the highest possible, {max}", max = CpuList::LIMIT - 1)]
    TooHigh(usize),
}

impl CpuList {
    /// CPU numbers are below this.
    pub const LIMIT: usize = rustix::thread::CpuSet::MAX_CPU;

    /// The CPUs in rising order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.0.iter().copied()
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: usize) -> bool {
        self.0.contains(&cpu)
    }

    /// The CPUs that are not in `other`.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }
}

impl FromIterator<usize> for CpuList {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = BadCpuList;

    fn from_str(text: &str) -> Result<Self, BadCpuList> {
        let mut cpus = BTreeSet::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let number = |text: &str| match text.trim().parse() {
                Ok(cpu) if cpu < Self::LIMIT => Ok(cpu),
                Ok(cpu) => Err(BadCpuList::TooHigh(cpu)),
                Err(_) => Err(BadCpuList::Syntax(part.to_owned())),
            };
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = number(first)?..=number(last)?;
            if range.is_empty() {
                return Err(BadCpuList::Backwards(part.to_owned()));
            }
            cpus.extend(range);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cpus: Vec<usize> = self.iter().collect();
        let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        out.pad(&runs.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_written_back_in_their_shortest_form() {
        let list: CpuList = "7, 2-4,0,3,5\n".parse().unwrap();
        assert_eq!(list.to_string(), "0,2-5,7");
        assert!("\n".parse::<CpuList>().unwrap().is_empty());
    }

    #[test]
    fn each_mistake_is_named() {
        assert_eq!("1,x".parse::<CpuList>(), Err(BadCpuList::Syntax("x".into())));
        assert_eq!("3-1".parse::<CpuList>(), Err(BadCpuList::Backwards("3-1".into())));
        assert_eq!("0-4000000000".parse::<CpuList>(), Err(BadCpuList::TooHigh(4_000_000_000)));
    }
}
