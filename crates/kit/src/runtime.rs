//! Cores, buffers and a clock, and the threads that use them.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use penstock_dataplane::plugin::panic_message;
use penstock_runtime::{Clock, spawn_pinned};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use crate::{Builder, Error, Packet, caches::Memory};

/// A program's cores and packet buffers. Clones share them.
///
/// ```
/// # use penstock_kit as penstock;
/// use penstock::{Port, Runtime};
/// use std::time::Duration;
///
/// # let socket = format!("@penstock-doc-{}", std::process::id());
/// let (runtime, mut ports) = Runtime::builder()
///     .device(format!("memif:{socket},role=server"))
///     .device(format!("memif:{socket},role=client"))
///     .start()?;
/// let worker = runtime.spawn(0, move |runtime| {
///     let mut sending = Vec::from_iter(runtime.packet(&[0xff; 60]));
///     let mut received = Vec::new();
///     while ports[1].receive(&mut received) == 0 {
///         ports[0].send(&mut sending);
///         Port::wait(&mut ports, Duration::from_millis(1));
///     }
///     received[0].to_vec()
/// })?;
/// assert_eq!(worker.join()?, [0xff; 60]);
/// # Ok::<(), penstock::Error>(())
/// ```
#[derive(Clone)]
pub struct Runtime {
    memory: Arc<Memory>,
    cores: Arc<[usize]>,
    is_stopped: Arc<AtomicBool>,
    clock: Clock,
}

impl Runtime {
    /// Begins to describe one.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(memory: Arc<Memory>, cores: Vec<usize>) -> Self {
        Self { memory, cores: cores.into(), is_stopped: Arc::default(), clock: Clock::system() }
    }

    /// The CPU of each of its cores.
    pub fn cores(&self) -> &[usize] {
        &self.cores
    }

    /// Runs `work` on a thread that is pinned to the CPU at position `core` in [`cores`](Self::cores). Its
    /// buffers come from that CPU's NUMA node. If it panics, the runtime [stops](Self::stop).
    pub fn spawn<T: Send + 'static>(
        &self,
        core: usize,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<WorkerHandle<T>, Error> {
        let missing = || Error::new(format!("there is no core {core}: the runtime has {}", self.cores.len()));
        let (cpu, runtime) = (*self.cores.get(core).ok_or_else(missing)?, StopsOnPanic(self.clone()));
        let thread = spawn_pinned(format!("worker-{cpu}"), cpu, move || work(runtime.get()));
        let thread =
            thread.map_err(|error| Error::new(format!("cannot start a worker on CPU {cpu}: {error}")))?;
        Ok(WorkerHandle { thread, cpu })
    }

    /// A packet with a copy of `frame`. `None` if no buffer is free, or it is over 65,664 bytes.
    ///
    /// Each thread keeps up to 1536 free buffers to itself, until it ends.
    #[inline]
    pub fn packet(&self, frame: &[u8]) -> Option<Packet> {
        self.memory.with_cache(|context| context.buffers.packet_from(&[frame])).map(Packet::own)
    }

    /// The time since the Unix epoch, by a clock that never steps and takes a few nanoseconds to read.
    #[inline]
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.clock.now().0)
    }

    /// Whether nothing has asked it to stop. A worker's loop should end once this is false.
    #[inline]
    pub fn is_running(&self) -> bool {
        !self.is_stopped.load(Relaxed)
    }

    /// Asks the workers to stop.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    /// Has SIGINT and SIGTERM [`stop`](Self::stop) it from now on, in place of ending the process.
    pub fn stop_on_signals(&self) -> Result<(), Error> {
        let register = |signal| flag::register(signal, Arc::clone(&self.is_stopped)).map(drop);
        Ok([SIGINT, SIGTERM].into_iter().try_for_each(register)?)
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Runtime").field("cores", &self.cores).finish_non_exhaustive()
    }
}

struct StopsOnPanic(Runtime);

impl StopsOnPanic {
    fn get(&self) -> &Runtime {
        &self.0
    }
}

impl Drop for StopsOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.stop();
        }
    }
}

/// A thread that [`Runtime::spawn`] started.
#[derive(Debug)]
#[must_use = "the process does not wait for a worker that is not joined"]
pub struct WorkerHandle<T> {
    thread: JoinHandle<Option<T>>,
    cpu: usize,
}

impl<T> WorkerHandle<T> {
    /// Waits for it to end. An error says that it panicked, and why.
    pub fn join(self) -> Result<T, Error> {
        let Self { thread, cpu } = self;
        let panicked =
            |panic| Error::new(format!("the worker on CPU {cpu} panicked: {}", panic_message(&panic)));
        Ok(thread.join().map_err(panicked)?.expect("a thread that was pinned does its work"))
    }
}
