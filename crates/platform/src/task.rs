//! Threads and processes, as /proc shows them.

use penstock_host::files::{entries, text};
use serde::{Deserialize, Serialize};

const KERNEL_THREAD: u64 = 0x0020_0000;
const NO_SETAFFINITY: u64 = 0x0400_0000;

/// Names a task for as long as it lives, even if its number is then used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskId {
    pub id: u32,
    /// In clock ticks since boot.
    pub started: u64,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub identity: TaskId,
    pub name: String,
    is_zombie: bool,
    flags: u64,
}

impl Task {
    pub fn numbered(id: u32) -> Option<Self> {
        Self::parse(&text(format!("/proc/{id}/stat"))?)
    }

    pub fn own_process() -> Option<Self> {
        Self::parse(&text("/proc/self/stat")?)
    }

    /// A name may hold spaces and brackets.
    pub fn parse(stat: &str) -> Option<Self> {
        let (head, rest) = stat.rsplit_once(") ")?;
        let (id, name) = head.split_once(" (")?;
        let fields = Vec::from_iter(rest.split(' '));
        Some(Self {
            identity: TaskId { id: id.parse().ok()?, started: fields.get(19)?.parse().ok()? },
            name: name.escape_debug().collect(),
            is_zombie: ["Z", "X"].contains(&fields[0]),
            flags: fields.get(6)?.parse().ok()?,
        })
    }

    pub fn is_kernel_thread(&self) -> bool {
        self.flags & KERNEL_THREAD != 0
    }

    /// Whether only the kernel may choose its CPUs.
    pub fn is_fixed(&self) -> bool {
        self.flags & NO_SETAFFINITY != 0
    }
}

impl TaskId {
    pub fn is_alive(self) -> bool {
        // A process whose first thread has ended looks like a zombie while the others run.
        let has_threads = || entries(format!("/proc/{}/task", self.id)).len() > 1;
        Task::numbered(self.id)
            .is_some_and(|task| task.identity == self && (!task.is_zombie || has_threads()))
    }
}

/// All the processes in sight.
pub fn processes() -> impl Iterator<Item = Task> {
    entries("/proc").into_iter().filter_map(|(name, _)| Task::numbered(name.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        let task = Task::parse("7 (a) Z (b) S 1 7 7 0 -1 69238880 0 0 0 0 0 0 0 0 20 0 1 0 42 0").unwrap();
        assert_eq!((task.identity, task.name.as_str()), (TaskId { id: 7, started: 42 }, "a) Z (b"));
        assert!(task.is_kernel_thread() && task.is_fixed() && !task.is_zombie);
    }

    #[test]
    fn a_number_that_is_used_again_is_another_task() {
        let own = Task::own_process().unwrap().identity;
        assert!(own.is_alive() && !TaskId { started: own.started + 1, ..own }.is_alive());
    }
}
