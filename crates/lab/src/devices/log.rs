//! Reads what a device prints, never more than a little at a time.

use std::{fs::File, os::unix::fs::FileExt};

const CHUNK: usize = 1 << 16;
const MOST_LINES: usize = 40;
const MOST_BYTES: u64 = 8192;
const MOST_REPORT_BYTES: usize = 16 << 20;
/// The hexadecimal digits of GCM's salt, the shortest secret.
const SHORTEST_KEY: usize = 8;

pub(crate) struct Log {
    file: File,
    /// Where the search goes on.
    searched: u64,
    /// Whether the device has keys, which it may quote in a complaint.
    has_keys: bool,
}

impl Log {
    pub fn new(file: File, has_keys: bool) -> Self {
        Self { file, searched: 0, has_keys }
    }

    fn read(&self, offset: u64, most: usize) -> Vec<u8> {
        let mut bytes = vec![0; most];
        let count = self.file.read_at(&mut bytes, offset).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    /// Searches a little further for any of `texts`.
    pub fn find<'a>(&mut self, texts: &[&'a str]) -> Option<&'a str> {
        let overlap = texts.iter().map(|text| text.len()).max()?;
        let bytes = self.read(self.searched, CHUNK + overlap);
        self.searched += bytes.len().saturating_sub(overlap) as u64;
        let is_there =
            |text: &&str| text.is_empty() || bytes.windows(text.len()).any(|at| at == text.as_bytes());
        texts.iter().copied().find(is_there)
    }

    /// As much of it as a program's report could be.
    pub fn whole(&self) -> String {
        String::from_utf8_lossy(&self.read(0, MOST_REPORT_BYTES)).into()
    }

    /// Its last lines.
    pub fn tail(&self) -> String {
        let len = self.file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = self.read(len.saturating_sub(MOST_BYTES), MOST_BYTES as usize);
        if self.has_keys {
            let numbers = bytes.split_mut(|byte| !byte.is_ascii_hexdigit());
            numbers.filter(|digits| digits.len() >= SHORTEST_KEY).for_each(|digits| digits.fill(b'*'));
        }
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(MOST_LINES)..].join("\n")
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn text_is_found_across_writes_and_only_the_end_is_kept() {
        let mut file = tempfile::tempfile().unwrap();
        let mut log = Log::new(file.try_clone().unwrap(), false);
        write!(file, "{}rea", "x".repeat(3 * CHUNK)).unwrap();
        assert!((0..9).all(|_| log.find(&["no", "ready"]).is_none()));
        write!(file, "dy").unwrap();
        assert_eq!(log.find(&["no", "ready"]), Some("ready"));
        assert_eq!(log.tail().len() as u64, MOST_BYTES);
        write!(file, "{}", "\nline".repeat(99)).unwrap();
        assert_eq!(log.tail(), ["line"; MOST_LINES].join("\n"));
    }
}
