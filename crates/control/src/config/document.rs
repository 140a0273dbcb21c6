//! A TOML file whose values know their lines.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use toml::de::{DeTable, DeValue};

use super::{Fault, Mistake, Value};

/// Room for a few million routes, as `show config` prints them.
pub(super) const MOST_MIB: usize = 256;

/// What hints need to know of a kind of file.
pub struct Format {
    /// What to do about a file that cannot be read.
    pub if_unreadable: &'static str,
    /// What to do about one that is too large.
    pub if_too_large: &'static str,
    /// Where to move a known key that stands in the wrong place.
    pub if_misplaced: fn(&str) -> Option<&'static str>,
}

/// A file's text.
pub struct Document {
    pub(super) path: PathBuf,
    format: &'static Format,
    pub(super) text: String,
    line_ends: Vec<usize>,
}

impl Document {
    /// Reads a file of plain text.
    pub fn read(path: &Path, format: &'static Format) -> Result<Self, Mistake> {
        Self::read_from(path, File::open(path), format)
    }

    pub(super) fn read_from(
        path: &Path,
        file: io::Result<impl Read>,
        format: &'static Format,
    ) -> Result<Self, Mistake> {
        let mut bytes = Vec::new();
        file.and_then(|file| file.take(((MOST_MIB as u64) << 20) + 1).read_to_end(&mut bytes)).map_err(
            |error| Fault::new(format!("cannot read it: {error}"), format.if_unreadable).at(path, None),
        )?;
        if bytes.len() > MOST_MIB << 20 {
            return Err(
                Fault::new(format!("it is larger than {MOST_MIB} MiB"), format.if_too_large).at(path, None)
            );
        }
        Self::new(path, bytes, format)
    }

    /// Takes `bytes` to be the file at `path`.
    pub fn new(path: &Path, bytes: Vec<u8>, format: &'static Format) -> Result<Self, Mistake> {
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', &bytes).collect();
        let not_text = |offset| Fault::not_text().at(path, line_at(&line_ends, offset));
        let text = String::from_utf8(bytes).map_err(|error| not_text(error.utf8_error().valid_up_to()))?;
        if let Some(offset) = text.find('\0') {
            return Err(not_text(offset));
        }
        Ok(Self { path: path.into(), format, text, line_ends })
    }

    /// The tree that [`Self::root`] needs.
    pub fn parse(&self) -> Result<DeValue<'_>, Mistake> {
        // The parser's own report quotes the line, which may hold a secret.
        DeTable::parse(&self.text).map(|table| DeValue::Table(table.into_inner())).map_err(|error| {
            let line = error.span().map(|span| line_at(&self.line_ends, span.start));
            let text = self.text_of(line);
            // Web pages and word processors put these in place of spaces and quotes.
            let hint = match text.chars().find(|&found| "\u{a0}\u{200b}‘’“”".contains(found)) {
                Some(found) => format!("the line has `{found}`; retype it with plain spaces and quotes"),
                None if error.message().contains("duplicate") => {
                    "give each key and each [section] once".into()
                }
                None => {
                    "write TOML: key = \"text\", key = 12 or key = [\"a\", \"b\"], under a [section]".into()
                }
            };
            Fault::new(error.message(), hint).at(&self.path, line)
        })
    }

    /// The table of the whole file.
    pub fn root<'a>(&'a self, tree: &'a DeValue<'a>) -> Value<'a> {
        Value::root(self, tree)
    }

    /// A line as it is written; empty if there is none.
    pub fn text_of(&self, line: Option<u32>) -> &str {
        line.and_then(|line| self.text.lines().nth(line.checked_sub(1)? as usize)).unwrap_or_default()
    }

    pub(super) fn line_at(&self, offset: usize) -> u32 {
        line_at(&self.line_ends, offset)
    }

    /// The fault of a key that is known, but not where it stands.
    pub(super) fn misplaced(&self, key: &str) -> Option<Fault> {
        (self.format.if_misplaced)(key).map(|hint| Fault::new(format!("`{key}` does not belong here"), hint))
    }
}

fn line_at(line_ends: &[usize], offset: usize) -> u32 {
    line_ends.partition_point(|&end| end < offset) as u32 + 1
}
