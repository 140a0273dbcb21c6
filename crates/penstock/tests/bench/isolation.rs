//! The study of isolation, as /proc shows it from outside.

use std::{fs, path::Path, process::Child};

use penstock_host::{
    CpuList, cpus_of_task,
    files::{field, link_name, numbered, text},
};
use penstock_platform::cgroup::Membership;

use crate::desk::{Desk, column, eventually, finish, signal};

const CONDITIONS: [&str; 4] = ["shared", "shared-noisy", "isolated", "isolated-noisy"];
const NAMESPACES: [&str; 5] = ["pid", "mnt", "net", "ipc", "uts"];
const ENDLESS: &str = "[method.mrr]\ntrials = 10000\nduration = '100ms'";

#[derive(Debug)]
struct Seen {
    id: u32,
    line: String,
    is_stopped: bool,
    cpuset: String,
    cpus: CpuList,
    /// Those that differ from this process's.
    namespaces: Vec<&'static str>,
}

fn see(id: u32) -> Option<Seen> {
    let space = |process: &str, kind: &str| link_name(format!("/proc/{process}/ns/{kind}"));
    let status = text(format!("/proc/{id}/status"))?;
    Some(Seen {
        id,
        line: text(format!("/proc/{id}/cmdline"))?.replace('\0', " "),
        is_stopped: field(&status, "State")?.starts_with('T'),
        cpuset: text(format!("/proc/{id}/cpuset"))?,
        cpus: cpus_of_task(id).ok()?,
        namespaces: NAMESPACES
            .into_iter()
            .filter(|kind| space(&id.to_string(), kind) != space("self", kind))
            .collect(),
    })
}

fn descendants(of: &Child) -> Vec<Seen> {
    let parent = |id: u32| field(&text(format!("/proc/{id}/status"))?, "PPid")?.parse::<u32>().ok();
    let is_one = |id: &u32| std::iter::successors(parent(*id), |&id| parent(id)).any(|id| id == of.id());
    numbered("/proc", "").into_iter().map(|(id, _)| id).filter(is_one).filter_map(see).collect()
}

/// Waits until a process whose command line begins with `program` runs in a cpuset with `place` in
/// its name, beside a neighbour in one with `other`. Gives both.
fn await_pair(bench: &Child, (program, place): (&str, &str), other: &str) -> (Seen, Seen) {
    eventually(|| {
        let running = |program: &str, place: &str| {
            let is_it =
                |it: &Seen| it.line.starts_with(program) && it.cpuset.contains(place) && !it.is_stopped;
            descendants(bench).into_iter().find(is_it)
        };
        running(program, place).zip(running("stress-ng", other))
    })
}

fn cgroups_of(bench: u32) -> usize {
    let above = Vec::from_iter(Membership::of(Path::new("/"), "cpuset").unwrap().upwards());
    let groups = above.iter().flat_map(|group| group.children());
    groups.filter(|group| group.path.to_string_lossy().contains(&format!("penstock-bench-{bench}-"))).count()
}

fn have_ended(processes: &[Seen]) -> bool {
    processes.iter().all(|was| see(was.id).is_none_or(|is| is.line != was.line || is.line.is_empty()))
}

fn forwarder() -> String {
    format!("{} run", env!("CARGO_BIN_EXE_penstock"))
}

#[test]
fn only_the_pools_keep_the_neighbour_off_a_container_needs_cpusets_needs_stress_ng_needs_two_cores() {
    let suite = "workloads = 'patch'\ncontainers = true\nconditions = ['shared-noisy', 'isolated-noisy']";
    let desk = Desk::with_suite(&format!("{suite}\n{ENDLESS}"));
    let bench = desk.start("bench suite.toml");
    let (isolated, kept_off) =
        await_pair(&bench, (&forwarder(), "/pools/penstock-dataplane/"), "/pools/penstock-infra");
    let (shared, let_in) = await_pair(&bench, (&forwarder(), "/container-0"), "/host");
    let (all, id) = (descendants(&bench), bench.id());
    assert_eq!(cgroups_of(id), 1);
    signal("INT", id);
    finish(bench).expect(1, "--resume");
    assert!(!isolated.cpus.meets(&kept_off.cpus), "{isolated:?} {kept_off:?}");
    assert!(let_in.cpus.meets(&isolated.cpus) && let_in.cpus.meets(&kept_off.cpus), "{let_in:?}");
    assert_eq!((shared.id, &shared.namespaces[..]), (isolated.id, &NAMESPACES[..]));
    assert!(have_ended(&all) && cgroups_of(id) == 0 && desk.is_clear());
}

#[test]
fn a_killed_study_leaves_no_process_and_the_next_run_clears_its_cgroups_needs_cpusets_needs_qperf_needs_stress_ng_needs_two_cores()
 {
    let suite = "workloads = 'udp'\nconditions = 'isolated-noisy'\n[method.mrr]\nduration = '1h'";
    let desk = Desk::with_suite(suite);
    let bench = desk.start("bench suite.toml");
    let (client, neighbour) =
        await_pair(&bench, ("qperf 198.18.0.2", "/penstock-dataplane/"), "/penstock-infra");
    let (all, id) = (descendants(&bench), bench.id());
    signal("KILL", id);
    finish(bench);
    assert!(client.namespaces == ["net"] && !client.cpus.meets(&neighbour.cpus), "{client:?} {neighbour:?}");
    eventually(|| (have_ended(&all) && desk.is_clear()).then_some(()));
    eventually(|| {
        desk.run("bench compute --trials 1 --duration 1ms").expect(0, "stored");
        (cgroups_of(id) == 0).then_some(())
    });
}

#[test]
fn the_conditions_take_turns_and_stand_side_by_side_needs_namespaces_needs_stress_ng_needs_two_cores() {
    let desk = Desk::new();
    let options = "--size 128 --cabling veth-packet --instances 1,16 --trials 2 --duration 20ms";
    let printed = desk.run(&format!("bench isolation patch {options} --label quiet")).expect(0, "stored").out;
    let line = printed.lines().find(|line| line.starts_with("patch 128B veth-packet container ")).unwrap();
    assert_eq!(line.split_once("Mpps").unwrap().1.split_whitespace().count(), 8, "{printed}");

    let run = desk.stored().unwrap();
    let first = &run.measurements[..4];
    let mut trials = Vec::from_iter(
        first.iter().flat_map(|it| it.trials.iter().map(|trial| (trial.ended, it.cell.condition))),
    );
    trials.sort_by(|a, b| a.0.unwrap().total_cmp(&b.0.unwrap()));
    assert_eq!(Vec::from_iter(trials.iter().map(|trial| trial.1.unwrap().to_string())), CONDITIONS.repeat(2));
    for row in run.rows().filter(|row| row.cell.instances == Some(1)) {
        assert!(row.core_share.is_some() && (row.mpps > Some(0.0) || row.latency.is_some()), "{row:?}");
    }
    let csv = desk.run("export quiet --format csv").out;
    assert!(csv.contains(r#""veth-packet","isolated-noisy",true,1,,,,"latency""#), "{csv}");
    assert!(desk.run("report --format markdown").out.contains("| Shared | Noisy | Cost | Core | Isolated |"));
    assert!(desk.is_clear());
}

#[test]
fn without_cpusets_qperf_is_kept_apart_by_masks_and_says_so_needs_namespaces_needs_qperf_needs_stress_ng_needs_two_cores()
 {
    let mut desk = Desk::with_suite(
        "workloads = 'tcp'\ncontainers = true\nconditions = 'isolated-noisy'\nmethods = ['mrr', 'latency']",
    );
    fs::write(desk.path("hide"), "mount -t tmpfs -o ro none /sys/fs/cgroup && exec \"$@\"").unwrap();
    desk.wrapper = "unshare --map-root-user --mount sh hide".into();
    let bench = desk.start("bench suite.toml --trials 1 --duration 1s --json");
    let rows = finish(bench).expect(0, "stored").rows();
    assert_eq!((column(&rows, "device"), column(&rows, "cabling")), (vec!["linux"; 2], vec!["veth"; 2]));
    assert!(rows[0]["gbps"].as_f64() > Some(0.0) && rows[1]["latency_ns"].as_f64() > Some(0.0), "{rows:?}");
    assert!(rows.iter().all(|row| row["caveats"].to_string().contains("only a CPU mask")), "{rows:?}");
    assert!(desk.is_clear());
}

#[test]
fn what_cannot_run_is_skipped_by_name_and_what_makes_no_sense_is_refused() {
    let mut desk = Desk::new();
    desk.run("bench patch --instances 2").expect(2, "`instances` belongs to a study of isolation");
    desk.run("bench tcp").expect(2, "use the suite `isolation`");
    desk.run("bench isolation --instances 17").expect(2, "from 1 to 16");
    let plan = desk.run("bench isolation udp --size imix --dry-run").out;
    assert!(plan.contains("skipped: qperf sends messages of one size"), "{plan}");
    desk.wrapper = format!("taskset --cpu-list {}", penstock_host::current_cpu());
    let ended = desk
        .run("bench isolation patch --cabling memif --instances 4 --json")
        .expect(1, "nothing could be measured");
    let rows = ended.rows();
    assert_eq!(column(&rows, "condition")[..4], CONDITIONS);
    assert_eq!(rows[0]["skipped"], "it needs 8 cores, 4 of them for generators, and there are 1");
}
