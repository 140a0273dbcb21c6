//! `penstock search`, over measurers that are small shell scripts.

mod common;

use std::{fs, process::Command};

use common::{
    eventually,
    process::{Folder, Process},
};
use rustix::process::Signal;
use serde_json::{Value, json};

const LOADS: &str = "--min 10kpps --max 10Mpps";

/// A measurer that loses `lost`, an awk expression of `sent` and `seconds`.
fn losing(lost: &str) -> String {
    format!(
        r#"echo >> starts; while read -r _ load _ duration; do
            awk -v pps="${{load%,}}" -v seconds="${{duration%?}}" 'BEGIN {{ sent = int(pps * seconds)
                printf "{{\"sent\": %.0f, \"lost\": %.0f}}\n", sent, ({lost}) }}'
        done; echo > farewell"#
    )
}

fn limited_to(pps: f64) -> String {
    losing(&format!("sent > {pps} * seconds ? sent - {pps} * seconds : 0"))
}

fn spawn(folder: &Folder, options: &str, measurer: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.current_dir(folder.root()).arg("search").args(options.split(' ')).args(["--measurer", measurer]);
    Process::spawn(&mut command)
}

#[track_caller]
fn ended(folder: &Folder, options: &str, measurer: &str, code: i32) -> Process {
    let mut search = spawn(folder, options, measurer);
    assert_eq!(search.wait().code(), Some(code), "{options} over {measurer}");
    search
}

/// The report of a search that starts its measurer once and lets it finish.
#[track_caller]
fn report(options: &str, measurer: &str) -> Value {
    let folder = Folder::new();
    let search = ended(&folder, &format!("{options} --json"), measurer, 0);
    assert_eq!([folder.read("starts"), folder.read("farewell")], [b"\n"; 2]);
    serde_json::from_str(&search.stdout()).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn column(rows: &Value, key: &str) -> Vec<f64> {
    rows.as_array().unwrap().iter().map(|row| number(&row[key])).collect()
}

#[test]
fn bounds_enclose_the_limit_for_each_goal() {
    for (method, loss_ratios) in [
        ("mlr", &[0.0, 0.005][..]),
        ("mlr --goal loss_ratio=10% --goal ndr --goal pdr,duration_sum=5s", &[0.1, 0.0, 0.005]),
        ("binary", &[0.0]),
        ("binary --loss-ratio 2% --duration 500ms --trials 2 --width 0.001", &[0.02]),
    ] {
        let report = report(&format!("{method} {LOADS} --gate"), &limited_to(4e6));
        assert_eq!(column(&report["results"], "loss_ratio"), loss_ratios);
        assert_eq!(report["trial_seconds"], column(&report["trials"], "duration").iter().sum::<f64>());
        for result in report["results"].as_array().unwrap() {
            // A load is sent in whole packets.
            let limit = 4e6 / (1.0 - number(&result["loss_ratio"]));
            assert!(number(&result["lower"]) < limit + 2.0 && limit < number(&result["upper"]), "{result}");
            assert!((3.98e6..4.0001e6).contains(&number(&result["throughput"])), "{result}");
        }
    }
}

#[test]
fn a_soak_finds_the_limit_in_its_time() {
    let report = report(&format!("plr {LOADS} --time-limit 3m --loss-ratio 1e-6"), &limited_to(4e6));
    assert_eq!(report["results"][0]["loss_ratio"], 1e-6);
    assert!((3.9e6..4.1e6).contains(&number(&report["results"][0]["throughput"])), "{report}");
    assert!((170.0..180.01).contains(&number(&report["trial_seconds"])), "{report}");
}

#[test]
fn mrr_is_a_table_with_progress_beside_it() {
    let search = ended(&Folder::new(), "mrr --max 10Mpps", &limited_to(4e6), 0);
    let table = "loss ratio  throughput pps    lower    upper  regular  stable\n       \
                 0.6     4000000 ± 0  4000000  4000000  yes      yes\n\n10 trials, 10 s in all\n";
    assert_eq!(search.stdout(), table);
    assert_eq!(search.log().lines().filter(|line| line.contains("lost 6000000")).count(), 10);
}

#[test]
fn the_log_shows_unsent_packets() {
    for (sent, line) in [(950, "sent 950, unsent 50, lost 0, loss ratio 0.05"), (1000, "sent 1000, lost 0,")]
    {
        let measurer = format!(r#"read -r _; echo '{{"sent": {sent}, "lost": 0}}'"#);
        assert!(ended(&Folder::new(), "mrr --max 1kpps --trials 1", &measurer, 0).log().contains(line));
    }
}

#[test]
fn frame_loss_descends_to_two_clean_trials() {
    let report = report(&format!("frame-loss {LOADS} --step 5% --duration 2s --gate"), &limited_to(8e6));
    assert_eq!(column(&report["results"], "percent"), [100.0, 95.0, 90.0, 85.0, 80.0, 75.0]);
    assert_eq!(report["results"][0], json!({"percent": 100.0, "load": 1e7, "loss_ratio": 0.2}));
    assert_eq!(report["trial_seconds"], 12.0);
}

#[test]
fn back_to_back_finds_the_buffer() {
    // A queue of 60 frames, which drains at 4 Mpps.
    let queue = losing("sent > 4e6 * seconds + 60.1 ? 1 : 0");
    let report = report("back-to-back --max 10Mpps --throughput 4Mpps --repetitions 3 --gate", &queue);
    let result = &report["results"][0];
    assert_eq!(["frames", "min", "max", "stdev"].map(|key| number(&result[key])), [100.0, 100.0, 100.0, 0.0]);
    assert!((number(&result["buffer_seconds"]) * 1e7 - 60.0).abs() < 1e-9, "{result}");
}

#[test]
fn latency_is_the_mean_at_each_share() {
    let timed = r#"while read -r _ load _; do
        echo "{\"sent\": ${load%,}, \"lost\": 0, \"latency_ns\": $((${load%.*} / 1000 + (odd = 2 - ${odd:-0})))}"
    done"#;
    let options = "latency --throughput 2Mpps --percents 100,0 --duration 1s --trials 2 --gate";
    let table = "of throughput  load pps  loss ratio  latency ns\n         \
                 100%   2000000           0        2001\n           \
                 0%     18000           0          19\n\n4 trials, 4 s in all\n";
    assert_eq!(ended(&Folder::new(), options, timed, 0).stdout(), table);
}

#[test]
fn a_curve_without_an_answer_fails_only_the_gate() {
    for (options, lost, reason) in [
        ("frame-loss --min 7Mpps --max 10Mpps", "1", "no two trials"),
        ("back-to-back --max 1Mpps --repetitions 2", "0", "the longest burst"),
        ("back-to-back --max 1Mpps --repetitions 2", "1", "no burst"),
        ("latency --throughput 1Mpps", "sent", "nothing came back"),
    ] {
        assert!(report(options, &losing(lost))["results"][0].is_object());
        let gated = ended(&Folder::new(), &format!("{options} --gate"), &losing(lost), 1);
        assert!(gated.log().contains(reason) && gated.stdout().contains("s in all"), "{options}");
    }
}

#[test]
fn latency_needs_a_measurer_that_gives_it() {
    let search = ended(&Folder::new(), "latency --throughput 1Mpps", &losing("0"), 1);
    assert!(search.log().contains("trial 1: packets came back, but the measurer gave no `latency_ns`"));
}

#[test]
fn bits_and_percentages_become_packets() {
    let report = report("mrr --min 1Gbps --max 200% --line-rate 10Gbps --size 1518 --trials 1", &losing("0"));
    assert_eq!(report["trials"][0]["sent"], 1_625_487);
}

#[test]
fn a_missing_bound_is_null_and_fails_only_the_gate() {
    for method in ["mlr", "binary"] {
        for (limit, wanted) in [(5e3, json!([null, 1e4, null, false])), (3e7, json!([1e7, null, 1e7, false]))]
        {
            let result = &report(&format!("{method} {LOADS}"), &limited_to(limit))["results"][0];
            assert_eq!(
                json!(["lower", "upper", "throughput", "regular"].map(|key| result.get(key).unwrap())),
                wanted
            );
            let gated = ended(&Folder::new(), &format!("{method} {LOADS} --gate"), &limited_to(limit), 1);
            assert!(gated.stdout().contains("throughput"));
        }
    }
}

#[test]
fn a_surplus_keeps_loss_and_load_within_their_limits() {
    for method in ["mlr", "plr --time-limit 1m", "binary", "mrr"] {
        for surplus in ["-3", "-5 * sent"] {
            let trials = &report(&format!("{method} {LOADS}"), &losing(surplus))["trials"];
            assert!(column(trials, "loss_ratio").iter().all(|loss| (0.0..=1.0).contains(loss)), "{trials}");
            assert!(column(trials, "load").iter().all(|load| (1e4..=1e7).contains(load)), "{trials}");
        }
    }
}

#[test]
fn a_faulty_measurer_ends_the_search_with_the_reason() {
    for (options, measurer, reason) in [
        ("mlr", "exit 7", "exit status: 7"),
        ("mlr", "sleep 600 & read -r _; kill -KILL $$", "SIGKILL"),
        ("mlr", "exec >&-; sleep 600", "closed its output"),
        ("mlr", "echo starting up; sleep 600", "`starting up`, which is not JSON"),
        ("mlr", "cat /dev/zero", "a line of over 65536 bytes"),
        ("mlr", r#"yes '{"sent": 5, "lost": 0}'"#, "unasked"),
        ("mlr", r#"read -r _; echo '{"sent": 5, "lost": 0}'"#, "trial 2: the measurer ended"),
        ("plr", r#"echo '{"sent": -5, "lost": 0}'"#, "`sent` must be"),
        ("binary", r#"echo '{"sent": 5, "lost": 6}'"#, "lost 6 of the 5"),
        ("mrr --duration 1e-3s", r#"echo '{"sent": 21025, "lost": 0}'"#, "cannot have sent 21025 packets"),
        ("mrr --duration 100ms --wait 100ms", "sleep 600", "did not answer in 0.2 s"),
        ("mrr --duration 100ms --wait 100ms", "yes ''", "did not answer in 0.2 s"),
    ] {
        let search = ended(&Folder::new(), &format!("{options} {LOADS}"), measurer, 1);
        assert!(search.log().contains(reason) && search.stdout().is_empty(), "{measurer}");
    }
}

#[test]
fn bad_options_are_refused_before_the_measurer_starts() {
    let with_loads = |options| format!("{options} {LOADS}");
    for (options, reason) in [
        ("mlr --min 2Mpps --max 1Mpps".into(), "minimum"),
        ("plr --min 2Mpps --max 1Mpps".into(), "minimum"),
        ("binary --min 1 --max 1Mpps".into(), "10Mpps"),
        ("mrr --min 1% --max 100%".into(), "--line-rate"),
        (with_loads("mlr --goal loss=0"), "loss_ratio"),
        (with_loads("mlr --trials 3"), "--trials"),
        (with_loads("plr --loss-ratio 0"), "loss ratio"),
        (with_loads("binary --width 0"), "width"),
        (with_loads("binary --duration 0s"), "above zero"),
        (with_loads("mrr --trials 0"), "number of trials"),
        (with_loads("frame-loss --step 20%"), "step"),
        ("back-to-back --max 1Mpps --repetitions 1000000".into(), "number of repetitions"),
        ("back-to-back --max 1pps --longest 1ms".into(), "longest burst"),
        ("latency --throughput 1Mpps --percents 50,150".into(), "from 0 to 100"),
        (with_loads("mrr --size 3"), "minimum is 64"),
    ] {
        let folder = Folder::new();
        assert!(ended(&folder, &options, &losing("0"), 2).log().contains(reason), "{options}");
        assert!(!folder.path("starts").exists(), "{options}");
    }
}

/// Starts a child that ignores SIGTERM, an orphan, and a child in a process group of its own.
const BROOD: &str = r#"(trap '' TERM; exec sleep 600) & a=$!; b=$(sleep 600 >&- & echo $!)
    setsid sh -c 'echo $0 $$ > part; mv part pids; exec sleep 600' "$$ $a $b" &
    until [ -e pids ]; do sleep 0.01; done"#;

#[track_caller]
fn assert_brood_has_ended(folder: &Folder) {
    let pids = String::from_utf8(folder.read("pids")).unwrap();
    let is_running =
        |pid| fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
    assert_eq!(pids.split_whitespace().map(is_running).collect::<Vec<_>>(), [false; 4]);
}

#[test]
fn a_signal_leaves_no_process_behind() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = Folder::new();
        let mut search = spawn(&folder, &format!("binary {LOADS}"), &format!("{BROOD}; wait"));
        eventually("the measurer's children", || folder.path("pids").exists().then_some(()));
        search.signal(signal);
        assert_eq!(search.wait().code(), Some(1));
        assert!(search.log().contains("interrupted"));
        assert_brood_has_ended(&folder);
    }
}

#[test]
fn a_finished_search_leaves_no_process_behind() {
    let folder = Folder::new();
    ended(&folder, &format!("mrr {LOADS}"), &format!("{BROOD}; {}", losing("0")), 0);
    assert_brood_has_ended(&folder);
}
