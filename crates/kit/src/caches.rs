//! Each thread's free buffers, so that a packet can be made and dropped anywhere with no context passed.

use std::{
    cell::RefCell,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use penstock_host::current_cpu;
use penstock_runtime::{Context, Packet, Pool};

/// The buffers of a runtime, which its ports share.
pub(crate) struct Memory {
    pool: Arc<Pool>,
    /// For each CPU, the part of the pool on its node.
    parts: Vec<usize>,
}

struct Cache {
    memory: Weak<Memory>,
    context: Context,
}

static ALL: Mutex<Vec<Weak<Memory>>> = Mutex::new(Vec::new());

thread_local! {
    static CACHES: RefCell<Vec<Cache>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
pub(crate) fn holds(pool: &Pool, packet: &Packet) -> bool {
    packet.start().addr().get().wrapping_sub(pool.base().addr().get()) < pool.memory().mapping().size()
}

impl Memory {
    /// A CPU beyond `parts` draws on the first part.
    pub fn new(pool: Arc<Pool>, parts: Vec<usize>) -> Arc<Self> {
        let memory = Arc::new(Self { pool, parts });
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&memory));
        memory
    }

    /// The one that `packet` is of, unless its runtime and ports are gone.
    #[cold]
    pub fn of(packet: &Packet) -> Option<Arc<Self>> {
        let all = ALL.lock().unwrap_or_else(PoisonError::into_inner).clone();
        all.iter().filter_map(Weak::upgrade).find(|memory| holds(&memory.pool, packet))
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    /// Lends this thread's cache. `work` must not drop a public packet, which would want it too.
    #[inline]
    pub fn with_cache<R>(self: &Arc<Self>, work: impl FnOnce(&mut Context) -> R) -> R {
        let mut work = Some(work);
        let mut run = |context: &mut Context| work.take().map(|work| work(context));
        let cached = CACHES.try_with(|caches| {
            let mut caches = caches.borrow_mut();
            let found = caches.iter().position(|cache| cache.memory.as_ptr() == Arc::as_ptr(self));
            let index = found.unwrap_or_else(|| self.add_cache(&mut caches));
            run(&mut caches[index].context)
        });
        // A thread that is ending may have lost its caches already.
        cached.unwrap_or_else(|_| run(&mut self.context())).expect("it runs once")
    }

    #[cold]
    fn add_cache(self: &Arc<Self>, caches: &mut Vec<Cache>) -> usize {
        caches.retain(|cache| cache.memory.strong_count() > 0);
        caches.push(Cache { memory: Arc::downgrade(self), context: self.context() });
        caches.len() - 1
    }

    #[cold]
    fn context(&self) -> Context {
        Context::new(self.pool.buffers(self.parts.get(current_cpu()).copied().unwrap_or(0)))
    }
}

impl Drop for Memory {
    /// Other threads let go of the pool when they end, or next meet a new one.
    fn drop(&mut self) {
        let _ = CACHES.try_with(|caches| {
            caches.try_borrow_mut().map(|mut caches| caches.retain(|cache| cache.memory.strong_count() > 0))
        });
    }
}

/// Lends this thread's cache of the pool that `packet` is of. `None` if that pool's runtime is gone.
#[inline]
pub(crate) fn with_cache_of<P: std::borrow::Borrow<Packet>, R>(
    packet: P,
    work: impl FnOnce(P, &mut Context) -> R,
) -> Option<R> {
    let mut waiting = Some((packet, work));
    let cached = CACHES.try_with(|caches| {
        let (mut caches, (packet, _)) = (caches.borrow_mut(), waiting.as_ref()?);
        let cache = caches.iter_mut().find(|cache| holds(cache.context.buffers.pool(), packet.borrow()))?;
        waiting.take().map(|(packet, work)| work(packet, &mut cache.context))
    });
    cached.ok().flatten().or_else(|| {
        let (packet, work) = waiting?;
        Some(Memory::of(packet.borrow())?.with_cache(|context| work(packet, context)))
    })
}
