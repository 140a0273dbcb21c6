//! The secret that lets a client in over TCP.

use std::{env, fs::File, io::Read, ops::RangeInclusive, path::Path};

use subtle::ConstantTimeEq;

const VARIABLE: &str = "PENSTOCK_TOKEN";
/// A shorter one could be guessed.
const LENGTH: RangeInclusive<usize> = 16..=1024;

/// A bearer token. It has neither `Debug` nor `Display`, so that it cannot be logged.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The one in `file`, or else the one in the environment, if any.
    pub fn find(file: Option<&Path>) -> Result<Option<Self>, String> {
        let (source, bytes) = match (file, env::var_os(VARIABLE)) {
            (Some(path), _) => {
                let mut bytes = Vec::new();
                File::open(path)
                    .and_then(|file| file.take(2 * *LENGTH.end() as u64).read_to_end(&mut bytes))
                    .map_err(|error| format!("cannot read the token in {}: {error}", path.display()))?;
                (path.display().to_string(), bytes)
            }
            (None, Some(value)) if !value.is_empty() => (VARIABLE.into(), value.into_encoded_bytes()),
            _ => return Ok(None),
        };
        Self::new(bytes.trim_ascii()).map(Some).ok_or_else(|| {
            format!(
                "the token in {source} is not one word of {} to {} ASCII characters\n  \
                 hint: make one with `openssl rand -hex 32`",
                LENGTH.start(),
                LENGTH.end()
            )
        })
    }

    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        let is_fit = LENGTH.contains(&bytes.len()) && bytes.iter().all(u8::is_ascii_graphic);
        is_fit.then(|| Self(String::from_utf8_lossy(bytes).into()))
    }

    /// The value of an `Authorization` header.
    pub(crate) fn authorization(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// Whether such a header holds this token. The time taken tells nothing of its characters.
    pub(crate) fn is_in(&self, authorization: &[u8]) -> bool {
        authorization.split_at_checked("Bearer ".len()).is_some_and(|(scheme, offered)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && offered.ct_eq(self.0.as_bytes()).into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_matches() {
        let token = Token::new(b"0123456789abcdef").unwrap();
        assert!(token.is_in(token.authorization().as_bytes()) && token.is_in(b"bearer 0123456789abcdef"));
        for wrong in ["", "Bearer ", "Bearer 0123456789abcde", "Bearer 0123456789abcdef0", "0123456789abcdef"]
        {
            assert!(!token.is_in(wrong.as_bytes()), "{wrong}");
        }
    }

    #[test]
    fn a_token_is_long_and_cannot_break_a_header() {
        assert!(Token::new(b"short").is_none() && Token::new(b"0123456789abcdef\r\nHost: x").is_none());
    }
}
