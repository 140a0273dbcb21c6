//! The real system calls. Made-up units map hardware's names to the kernel's software events.

use std::{
    io::{self, Read, Write},
    path::Path,
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use super::{add_pmu, machine};
use crate::{
    allowed_cpus, confine_thread,
    counters::{
        CoreCounters, CoreFigures, UncoreCounters,
        group::{Group, Target, refusal, scaled_sum},
        pinned_threads,
        pmu::Event,
    },
    files::make,
};

const SOFTWARE: u32 = 1;
const CPU_CLOCK: &str = "event=0";
const TASK_CLOCK: &str = "event=1";
const NOTHING: &str = "event=9";

/// A processor of 1 GHz, whose slots go half to retiring and half to the backend.
fn pretend_core() -> TempDir {
    let root = machine("", 0, 0);
    let events = [
        ("events/cpu-cycles", TASK_CLOCK),
        ("events/instructions", TASK_CLOCK),
        ("events/branch-misses", "event=0xff"),
        ("events/slots", TASK_CLOCK),
        ("events/topdown-retiring", TASK_CLOCK),
        ("events/topdown-bad-spec", NOTHING),
        ("events/topdown-fe-bound", NOTHING),
        ("events/topdown-be-bound", TASK_CLOCK),
    ];
    add_pmu(&root, "cpu", SOFTWARE, &events);
    root
}

/// Makes `cat` run for a moment.
fn exercise(cat: &mut Child) {
    for _ in 0..20 {
        cat.stdin.as_mut().unwrap().write_all(&[0; 4096]).unwrap();
        cat.stdout.as_mut().unwrap().read_exact(&mut [0; 4096]).unwrap();
    }
}

#[test]
fn another_process_is_counted_only_while_started_needs_perf_events() {
    let cpu = allowed_cpus().unwrap().iter().next().unwrap();
    confine_thread(&[cpu].into_iter().collect()).unwrap();
    let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    exercise(&mut cat);
    let threads = pinned_threads(&[cat.id()], cpu);
    assert_eq!(threads, [cat.id()]);

    let root = pretend_core();
    let mut counters = CoreCounters::attach_under(root.path(), &threads).unwrap();
    let _: &dyn Send = &counters;
    let mut cycles_after = |counted: bool, cat: &mut Child| {
        if counted {
            counters.start();
        }
        exercise(cat);
        counters.stop();
        counters.figures(1).core_cycles_per_packet
    };
    assert_eq!(cycles_after(false, &mut cat), None);
    let first = cycles_after(true, &mut cat).unwrap();
    assert_eq!(cycles_after(false, &mut cat), Some(first));
    let second = cycles_after(true, &mut cat).unwrap();
    assert!(second > first);

    // Counts outlive their thread.
    cat.wait().unwrap();
    counters.stop();
    let figures = counters.figures(4);
    assert_eq!(figures.core_cycles_per_packet, Some(second / 4.0));
    assert!(figures.ipc.unwrap() > 0.0);
    let shares = figures.top_down.unwrap();
    assert!(shares.retiring > 0.0 && shares.backend_bound > 0.0);
    assert_eq!((shares.bad_speculation, shares.frontend_bound), (0.0, 0.0));
    assert_eq!(figures.branch_misses_per_packet, None);
    let absent = counters.absent().unwrap();
    assert!(absent.contains("branch misses: not offered"), "{absent}");
    assert_eq!(figures.ghz.is_none(), absent.contains("kernel mode"));

    let error = CoreCounters::attach_under(root.path(), &threads).err().unwrap();
    assert!(error.contains("no worker thread"), "{error}");
}

#[test]
fn thread_0_is_the_caller_needs_perf_events() {
    let mut counters = CoreCounters::attach_under(pretend_core().path(), &[0]).unwrap();
    assert_eq!(counters.figures(1), CoreFigures::default());
    assert!(counters.absent().unwrap().contains("no usable count"));
    counters.start();
    counters.stop();
    assert!(counters.figures(1).instructions_per_packet.unwrap() > 0.0);
}

/// A group that is tied to one CPU waits while its thread is on another, as a multiplexed one does.
#[test]
fn time_without_the_counters_is_made_up_for_needs_perf_events_needs_two_cpus() {
    let cpus: Vec<usize> = allowed_cpus().unwrap().iter().collect();
    let go_to = |cpu| confine_thread(&[cpu].into_iter().collect()).unwrap();
    let clock = Event { kind: SOFTWARE, config: [1, 0, 0] };
    go_to(cpus[0]);
    let mut group =
        Group::open(&[clock], Target { thread: Some(0), cpu: Some(cpus[1]), user_only: true }).unwrap();
    let mut count = || {
        group.start();
        group.stop();
        group.reading.clone().unwrap()
    };
    let starved = count();
    assert!(!starved.enabled.is_zero());
    assert_eq!(scaled_sum(&[&starved]), None);
    go_to(cpus[1]);
    let shared = count();
    assert!(scaled_sum(&[&shared]).unwrap()[0] > shared.counts[0] as f64);
}

/// Watching a whole CPU takes privilege, so without it the refusal is what is tested.
#[test]
fn bandwidth_is_summed_over_units_or_refused_with_a_remedy_needs_perf_events() {
    let root = machine("GenuineIntel", 6, 0x55);
    let cpu = allowed_cpus().unwrap().iter().next().unwrap();
    let reader = cpu.to_string();
    for (name, bytes) in [("uncore_imc_0", "1"), ("uncore_imc_1", "64")] {
        let files = [
            ("cpumask", &*reader),
            ("events/cas_count_read", CPU_CLOCK),
            ("events/cas_count_read.scale", bytes),
            ("events/cas_count_read.unit", "Bytes"),
        ];
        add_pmu(&root, name, SOFTWARE, &files);
    }
    let whole_cpu = Target { thread: None, cpu: Some(cpu), user_only: false };
    let permitted = Group::open(&[Event { kind: SOFTWARE, config: [0; 3] }], whole_cpu).is_ok();
    let attached = UncoreCounters::attach_under(root.path());
    if !permitted {
        return assert!(attached.err().unwrap().contains("CAP_PERFMON"));
    }
    let mut counters = attached.unwrap();
    assert_eq!(counters.bandwidth().memory, None);
    counters.start();
    std::thread::sleep(std::time::Duration::from_millis(200));
    counters.stop();
    // The event counts the very nanoseconds that it is divided by, whatever the load.
    let bandwidth = counters.bandwidth();
    assert!((bandwidth.memory.unwrap() / 65e9 - 1.0).abs() < 0.25, "{bandwidth:?}");
    assert_eq!((bandwidth.pcie, bandwidth.inter_socket), (None, None));
}

#[test]
fn a_refusal_names_the_setting_only_if_it_is_to_blame() {
    let root = machine("", 0, 0);
    make(&root, &[("proc/sys/kernel/perf_event_paranoid", "2")]);
    let denied = io::ErrorKind::PermissionDenied.into();
    assert!(refusal(root.path(), &denied, 0).contains("perf_event_paranoid is 2: set it to 0"));
    assert!(refusal(root.path(), &denied, 2).contains("container"));
    assert!(refusal(Path::new(""), &io::Error::other("odd"), 2).ends_with("odd"));
}
