//! `and`, `or`, `not` and parentheses.

use super::{
    Join, Test, comparison,
    primitive::{self, Head, Qualifiers},
    tokens::Tokens,
};

/// These bound the stack that a filter takes, and what it costs each packet.
const DEEPEST: usize = 32;
const LONGEST: usize = 4096;

pub fn parse(text: &str) -> Result<Option<Test>, String> {
    if text.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes"));
    }
    let mut parser = Parser { tokens: Tokens::new(text)?, qualifiers: None };
    if parser.tokens.peek(0).is_none() {
        return Ok(None);
    }
    let test = parser.chain(0)?;
    match parser.tokens.peek(0) {
        None => Ok(Some(test)),
        Some(_) => Err(parser.tokens.expected("`and` or `or`")),
    }
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    /// Those that a bare value takes over, as in `port 53 or 853`.
    qualifiers: Option<Qualifiers>,
}

impl Parser<'_> {
    fn chain(&mut self, depth: usize) -> Result<Test, String> {
        let (first, mut rest) = (self.term(depth)?, Vec::new());
        while let Some(join) = self.tokens.take(|token| match token {
            "and" | "&&" => Some(Join::And),
            "or" | "||" => Some(Join::Or),
            _ => None,
        }) {
            rest.push((join, self.term(depth)?));
        }
        Ok(if rest.is_empty() { first } else { Test::Chain(Box::new(first), rest) })
    }

    fn term(&mut self, depth: usize) -> Result<Test, String> {
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        } else if self.tokens.skip(&["not", "!"]) {
            return Ok(Test::Not(Box::new(self.term(depth + 1)?)));
        } else if self.tokens.skip(&["("]) {
            let outside = self.qualifiers;
            let test = self.chain(depth + 1)?;
            self.qualifiers = outside;
            return self.tokens.close(")").map(|()| test);
        }
        let head = match comparison::read(&mut self.tokens)? {
            Some(test) => Some(Head::Whole(test)),
            None => primitive::head(&mut self.tokens)?,
        };
        match (head, self.qualifiers) {
            (Some(Head::Whole(test)), _) => {
                self.qualifiers = None;
                Ok(test)
            }
            (Some(Head::Qualifiers(qualifiers)), _) => {
                self.qualifiers = Some(qualifiers);
                match self.tokens.peek(0) {
                    Some("(" | "not" | "!") => self.term(depth + 1),
                    _ => qualifiers.value(&mut self.tokens),
                }
            }
            (None, Some(qualifiers)) => qualifiers.value(&mut self.tokens),
            (None, None) => {
                Err(self.tokens.expected("a test such as `host ADDRESS`, `port NUMBER` or `tcp`"))
            }
        }
    }
}
