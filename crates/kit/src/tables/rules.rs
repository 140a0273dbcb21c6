use std::{fmt, sync::Arc};

use penstock_control::config::read_selector;
use penstock_dataplane::plugin::fields_of;
use penstock_runtime::cpu::Isa;
use penstock_tables::classifier::{Classifier, NO_RULE, Queries};

use crate::{Error, Flow};

/// Finds the first rule that a flow matches. It never changes; a clone, for another thread, shares
/// the rules.
///
/// A rule is written as in an ACL, without the action:
///
/// ```text
/// PROTOCOL from ADDRESS [port PORTS] to ADDRESS [port PORTS]
/// ```
///
/// `PROTOCOL` is `ip` for any, `tcp`, `udp`, `sctp`, `icmp`, `icmpv6`, `gre`, `esp` or a number.
/// `ADDRESS` is `any`, a host, a prefix or `ADDRESS/MASK`. `PORTS` is a number or a range such as
/// `1024-2047`. A flow without ports, such as a fragment's, matches no rule that asks for one.
///
/// ```
/// # use penstock_kit as penstock;
/// use penstock::{Flow, tables::RuleTable};
///
/// let mut rules = RuleTable::new(["udp from 10.0.0.0/8 to any port 53", "udp from any to any"])?;
/// let query = Flow::new(17, "10.0.0.1".parse()?, "192.0.2.1".parse()?, Some((4000, 53))).unwrap();
/// assert_eq!(rules.get(&query), Some(0));
///
/// let ping = Flow::new(1, query.source(), query.destination(), None).unwrap();
/// let mut found = Vec::new();
/// rules.look_up(&[query, query.reversed(), ping], &mut found);
/// assert_eq!(found, [Some(0), Some(1), None]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct RuleTable {
    classifier: Arc<Classifier>,
    isa: Isa,
    queries: Queries,
    numbers: Vec<u32>,
}

impl RuleTable {
    /// A table of `rules`, which are numbered from 0.
    ///
    /// # Errors
    /// Names the first rule that cannot be read, and why.
    pub fn new(rules: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let read = |(number, text): (usize, _)| {
            read_selector(AsRef::as_ref(&text)).map_err(|fault| Error::new(format!("rule {number}: {fault}")))
        };
        let rules = rules.into_iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
        Ok(Self::sharing(Arc::new(Classifier::new(&rules))))
    }

    fn sharing(classifier: Arc<Classifier>) -> Self {
        Self { classifier, isa: Isa::best(), queries: Queries::default(), numbers: Vec::new() }
    }

    /// The number of the first rule that `flow` matches.
    #[inline]
    pub fn get(&self, flow: &Flow) -> Option<u32> {
        matched(self.classifier.find(fields_of(flow)))
    }

    /// Replaces what is in `found` with the answer of [`get`](Self::get) for each of `flows`.
    pub fn look_up(&mut self, flows: &[Flow], found: &mut Vec<Option<u32>>) {
        found.clear();
        for batch in flows.chunks(penstock_runtime::BATCH) {
            batch
                .iter()
                .enumerate()
                .for_each(|(position, flow)| self.queries.push(position, fields_of(flow)));
            self.numbers.resize(batch.len(), NO_RULE);
            self.classifier.look_up(self.isa, &mut self.queries, &mut self.numbers);
            found.extend(self.numbers.iter().map(|&number| matched(number)));
        }
    }
}

#[inline(always)]
fn matched(number: u32) -> Option<u32> {
    (number != NO_RULE).then_some(number)
}

impl Clone for RuleTable {
    fn clone(&self) -> Self {
        Self::sharing(self.classifier.clone())
    }
}

impl fmt::Debug for RuleTable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("RuleTable").finish_non_exhaustive()
    }
}
