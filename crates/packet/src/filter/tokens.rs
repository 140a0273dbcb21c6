/// A filter's words and signs, read from the front.
pub struct Tokens<'a> {
    /// The next is last.
    left: Vec<&'a str>,
    previous: Option<&'a str>,
}

const SIGNS: [&str; 17] =
    ["&&", "||", "!=", "==", "<=", ">=", "!", "=", "<", ">", "&", "|", "(", ")", "[", "]", ":"];

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self, String> {
        let (mut left, mut rest, mut is_in_brackets) = (Vec::new(), text.trim_start(), false);
        while let Some(first) = rest.chars().next() {
            // A colon is part of an address, except in `tcp[0:2]`.
            let is_in_word =
                |c: char| c.is_ascii_alphanumeric() || "./-_\\".contains(c) || c == ':' && !is_in_brackets;
            let len = match rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()) {
                0 => SIGNS.iter().find(|&sign| rest.starts_with(sign)).map(|sign| sign.len()),
                len => Some(len),
            };
            let len = len.ok_or_else(|| format!("`{}` has no meaning here", first.escape_default()))?;
            left.push(&rest[..len]);
            is_in_brackets = first == '[' || is_in_brackets && first != ']';
            rest = rest[len..].trim_start();
        }
        left.reverse();
        Ok(Self { left, previous: None })
    }

    /// The token that comes after `skipped` others.
    pub fn peek(&self, skipped: usize) -> Option<&'a str> {
        self.left.iter().rev().nth(skipped).copied()
    }

    /// Takes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let value = read(self.peek(0)?)?;
        self.previous = self.left.pop();
        Some(value)
    }

    /// Takes the next token if it is one of these.
    pub fn skip(&mut self, spellings: &[&str]) -> bool {
        self.take(|token| spellings.contains(&token).then_some(())).is_some()
    }

    /// Like `take`, for a token that must be `what`.
    pub fn need<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T, String> {
        self.take(read).ok_or_else(|| self.expected(what))
    }

    pub fn close(&mut self, sign: &str) -> Result<(), String> {
        self.need(&format!("`{sign}`"), |token| (token == sign).then_some(()))
    }

    pub fn expected(&self, what: &str) -> String {
        let place = self.previous.map(|token| format!(" after `{token}`")).unwrap_or_default();
        let found = self.peek(0).map_or("but the filter ends".into(), |token| format!("not `{token}`"));
        format!("expected {what}{place}, {found}")
    }
}

/// Reads a number as C does: `0x` starts a hexadecimal one, and `0` an octal one.
pub fn number<T: TryFrom<u32>>(text: &str) -> Option<T> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u32::from_str_radix(digits, radix).ok()?.try_into().ok()
}

pub fn named<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}
