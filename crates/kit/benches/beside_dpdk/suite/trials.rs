//! Short trials that alternate between the sides, so that both meet the same noise.

use std::{
    ptr::null_mut,
    time::{Duration, Instant},
};

use penstock_host::{Topology, allowed_cpus, confine_thread};
use penstock_kit::Error;

use super::dpdk::Dpdk;

const PAIRS: usize = 21;
const TRIALS_PER_VARIANT: usize = 3;
/// Of 2 MiB, for both sides' largest tables together.
const HUGE_PAGES: usize = 640;

pub struct Bench {
    pub dpdk: Dpdk,
    pub compared: usize,
    /// The other side has just filled the caches, so a trial begins with untimed calls: at least
    /// one, and for this long.
    pub warm_up: Duration,
    is_timed: bool,
    other_cpu: usize,
}

impl Bench {
    pub fn new(is_timed: bool) -> Result<Self, Error> {
        let cores = Topology::local().best_cores(&allowed_cpus()?);
        let free = std::fs::read_to_string("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages");
        if is_timed && free.ok().and_then(|free| free.trim().parse().ok()) < Some(HUGE_PAGES) {
            return Err(Error::new(format!("it needs {HUGE_PAGES} free huge pages; raise vm.nr_hugepages")));
        } else if is_timed && cores.len() < 2 {
            return Err(Error::new("it needs two cores"));
        }
        let (dpdk, version) = Dpdk::load(cores[0], is_timed)?;
        if is_timed {
            println!("| Case | penstock, ns | {version}, ns | Its fastest | Speed ratio | Quartiles |");
            println!("|---|--:|--:|---|--:|--:|");
        }
        Ok(Self {
            dpdk,
            compared: 0,
            warm_up: Duration::ZERO,
            is_timed,
            other_cpu: *cores.get(1).unwrap_or(&cores[0]),
        })
    }

    /// `full` when timing, and otherwise far less. It is a whole number of batches of any size.
    pub fn scaled(&self, full: usize) -> usize {
        if self.is_timed { full } else { full / 256 }.next_multiple_of(2048)
    }

    /// A way to run two closures at once, each on its own core, and add their answers.
    pub fn two_cores(&self) -> TwoCores {
        TwoCores(self.other_cpu)
    }

    /// Times `ours` beside the fastest of DPDK's `variants`, whose index `theirs` is given. Each call
    /// handles that many `items`, and gives a checksum.
    pub fn compare(
        &mut self,
        case: &str,
        items: usize,
        mut ours: impl FnMut() -> u64,
        variants: &[&str],
        mut theirs: impl FnMut(usize) -> u64,
    ) {
        let checksum = ours();
        (0..variants.len()).for_each(|n| assert_eq!(theirs(n), checksum, "{case}: {}", variants[n]));
        self.compared += 1;
        if !self.is_timed {
            return;
        }
        let warm_up = self.warm_up;
        let trial = |side: &mut dyn FnMut() -> u64| {
            let began = Instant::now();
            while side() == checksum && began.elapsed() < warm_up {}
            let (start, timed) = (Instant::now(), side());
            let elapsed = start.elapsed();
            assert_eq!(timed, checksum, "{case}");
            elapsed.as_secs_f64() * 1e9 / items as f64
        };
        let mut times = vec![Vec::new(); variants.len()];
        for variant in (0..variants.len()).cycle().take(TRIALS_PER_VARIANT * variants.len()) {
            times[variant].push(trial(&mut || theirs(variant)));
        }
        let medians = times.into_iter().map(|times| quartiles(times)[1]).enumerate();
        let (fastest, _) = medians.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a variant");

        let (mut our_times, mut their_times) = (Vec::new(), Vec::new());
        for is_ours in [true, false, false, true].into_iter().cycle().take(2 * PAIRS) {
            match is_ours {
                true => our_times.push(trial(&mut ours)),
                false => their_times.push(trial(&mut || theirs(fastest))),
            }
        }
        let [low, ratio, high] = quartiles(their_times.iter().zip(&our_times).map(|(a, b)| a / b).collect());
        let ([_, ours, _], [_, theirs, _]) = (quartiles(our_times), quartiles(their_times));
        let variant = variants[fastest];
        println!("| {case} | {ours:.2} | {theirs:.2} | {variant} | {ratio:.2} | {low:.2}–{high:.2} |");
    }

    /// Like [`compare`](Self::compare), for look-ups, of which every answer is compared first. `ours`
    /// appends them to a list and `theirs` writes them to an array, if given one.
    pub fn compare_look_ups(
        &mut self,
        case: &str,
        items: usize,
        mut ours: impl FnMut(Option<&mut Vec<Option<u32>>>) -> u64,
        variants: &[&str],
        mut theirs: impl FnMut(usize, *mut u32) -> u64,
    ) {
        let mut found = Vec::new();
        ours(Some(&mut found));
        assert_eq!(found.len(), items, "{case}");
        for (variant, name) in variants.iter().enumerate() {
            let mut answers = vec![u32::MAX; items];
            theirs(variant, answers.as_mut_ptr());
            let difference = found.iter().zip(answers).position(|(&ours, theirs)| answer(ours) != theirs);
            assert_eq!(difference, None, "{case}: {name}");
        }
        self.compare(case, items, || ours(None), variants, |variant| theirs(variant, null_mut()));
    }
}

/// As DPDK's side gives it.
#[inline(always)]
pub fn answer(found: Option<u32>) -> u32 {
    found.map_or(0, |value| value + 1)
}

/// Runs `look_up` on each batch. The checksum is of the first answer of each.
#[inline(always)]
pub fn in_batches<T>(
    items: &[T],
    batch: usize,
    mut all: Option<&mut Vec<Option<u32>>>,
    mut look_up: impl FnMut(&[T], &mut Vec<Option<u32>>),
) -> u64 {
    let (mut found, mut checksum) = (Vec::new(), 0);
    for items in items.chunks(batch) {
        look_up(items, &mut found);
        checksum += u64::from(answer(std::hint::black_box(&found)[0]));
        all.iter_mut().for_each(|all| all.extend(&found));
    }
    checksum
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[(values.len() - 1) * quarter / 4])
}

#[derive(Clone, Copy)]
pub struct TwoCores(usize);

impl TwoCores {
    pub fn run(self, here: impl FnOnce() -> u64, there: impl FnOnce() -> u64 + Send) -> u64 {
        let has_moved = std::sync::Barrier::new(2);
        std::thread::scope(|scope| {
            let other = scope.spawn(|| {
                confine_thread(&[self.0].into_iter().collect()).expect("the CPU is allowed");
                has_moved.wait();
                there()
            });
            has_moved.wait();
            here() + other.join().expect("it does not panic")
        })
    }
}
