//! Processes and threads, as /proc shows them.

use std::{fs, path::Path};

/// A process or a thread.
#[derive(Debug, PartialEq, Eq)]
pub struct Task {
    pub id: u32,
    pub state: char,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
}

impl Task {
    fn parse(stat: &str) -> Option<Self> {
        // The name before the last bracket may hold anything.
        let (id, mut fields) = (stat.split_once(' ')?.0.parse().ok()?, stat.rsplit_once(") ")?.1.split(' '));
        let state = fields.next()?.chars().next()?;
        let mut number = || fields.next()?.parse().ok();
        Some(Self { id, state, parent: number()?, group: number()?, session: number()? })
    }
}

/// The tasks in /proc, or in a process's `task` folder.
pub fn tasks_in(folder: impl AsRef<Path>) -> impl Iterator<Item = Task> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
        .filter_map(|entry| Task::parse(&String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        let task = Task { id: 7, state: 'T', parent: 4, group: 5, session: 6 };
        assert_eq!(Task::parse("7 (a) Z 1 1 1 (b) T 4 5 6 0 -1"), Some(task));
    }
}
