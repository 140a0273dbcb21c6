use std::io;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::CpuList;

/// The CPUs that the calling thread may use, which takes in its cgroup's cpuset.
pub fn allowed_cpus() -> io::Result<CpuList> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuList::LIMIT).filter(|&cpu| set.is_set(cpu)).collect())
}

/// The CPU that the scheduler has the calling thread on at the moment.
pub fn current_cpu() -> usize {
    rustix::thread::sched_getcpu()
}

/// Keeps the calling thread, and the threads and processes that it starts, on `cpus`.
pub fn confine_thread(cpus: &CpuList) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().filter(|&cpu| cpu < CpuList::LIMIT).for_each(|cpu| set.set(cpu));
    Ok(sched_setaffinity(None, &set)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confined_thread_is_allowed_nothing_else() {
        let last: CpuList = allowed_cpus().unwrap().iter().next_back().into_iter().collect();
        confine_thread(&last).unwrap();
        assert_eq!(allowed_cpus().unwrap(), last);
    }
}
