//! Which CPUs threads may use.

use std::path::Path;

use crate::{CpuList, files};

/// The threads of `processes` that are confined to exactly `cpu`.
pub fn pinned_threads(processes: &[u32], cpu: usize) -> Vec<u32> {
    pinned_under(Path::new("/"), processes, cpu)
}

pub(super) fn pinned_under(root: &Path, processes: &[u32], cpu: usize) -> Vec<u32> {
    let tasks = |process| files::numbered(root.join(format!("proc/{process}/task")), "");
    let pinned = |task: &Path| allowed(task).is_some_and(|cpus| cpus.iter().eq([cpu]));
    let mut threads: Vec<u32> =
        processes.iter().flat_map(tasks).filter(|(_, task)| pinned(task)).map(|(id, _)| id).collect();
    threads.sort_unstable();
    threads.dedup();
    threads
}

/// The CPUs that `thread` may use. Thread 0 is the caller.
pub(super) fn cpus_of(root: &Path, thread: u32) -> Option<CpuList> {
    let name = if thread == 0 { "thread-self".into() } else { thread.to_string() };
    allowed(&root.join("proc").join(name))
}

fn allowed(task: &Path) -> Option<CpuList> {
    files::field(&files::text(task.join("status"))?, "Cpus_allowed_list")?.parse().ok()
}
