use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use crate::config::Fault;

/// The first word of `text`, and the rest without the space before it.
pub fn split_word(text: &str) -> (&str, &str) {
    let end = text.find(char::is_whitespace).unwrap_or(text.len());
    (&text[..end], text[end..].trim_start())
}

/// The keywords and values of a line.
pub struct Words<'a>(pub &'a str);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let word;
        (word, self.0) = split_word(self.0);
        (!word.is_empty()).then_some(word)
    }
}

impl<'a> Words<'a> {
    /// Takes `keyword` if it comes next, and says whether it did.
    pub fn skip_if(&mut self, keyword: &str) -> bool {
        let (word, rest) = split_word(self.0);
        if word == keyword {
            self.0 = rest;
        }
        word == keyword
    }

    /// The word after `keyword`.
    pub fn value(&mut self, keyword: &str) -> Result<&'a str, Fault> {
        self.next().ok_or_else(|| Fault::new(format!("nothing follows `{keyword}`"), "add its value"))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        keyword: &str,
        range: RangeInclusive<T>,
    ) -> Result<T, Fault> {
        let text = self.value(keyword)?;
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            let hint = format!("use a whole number from {} to {}", range.start(), range.end());
            Fault::new(format!("`{keyword}` cannot be `{text}`"), hint)
        })
    }
}

/// Fills `slot` with the value of `keyword`, unless an earlier one has.
pub fn set_once<T>(slot: &mut Option<T>, keyword: &str, value: T) -> Result<(), Fault> {
    let hint = if keyword == "via" { "put `nexthop` before each `via`" } else { "keep one" };
    slot.replace(value).map_or(Ok(()), |_| Err(Fault::new(format!("`{keyword}` is given twice"), hint)))
}
