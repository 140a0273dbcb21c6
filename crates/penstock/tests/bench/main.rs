//! `penstock bench` as a user runs it.

mod desk;
mod faults;
mod functions;
mod interruptions;
mod isolation;
mod methods;
mod nodes;
mod services;
mod veth;

use desk::{Desk, column};
use penstock_host::{allowed_cpus, confine_thread};

/// A described device that is penstock itself, after `EDIT` has been run in its folder.
const EDITED: &str = r#"{ ready = "ready", command = '''cd "$PENSTOCK_FOLDER" && EDIT && exec "$PENSTOCK" run "$PWD/penstock.toml" --control c''' }"#;
const BRIEFLY: &str = "--method mrr --trials 2 --duration 20ms";

#[test]
fn every_workload_is_measured_even_under_a_very_long_tmpdir() {
    let desk = Desk::with_temporary(&"a long, \"odd\" name ".repeat(8));
    let workloads = ["patch", "bridge", "ip4", "ip6", "ip4-bgp", "ip6-bgp"];
    let ended =
        desk.run(&format!("bench {} --json --scale 3000 {BRIEFLY}", workloads.join(" "))).expect(0, "about");
    assert_eq!(ended.log.contains("debug build"), cfg!(debug_assertions));
    assert!(!ended.log.contains("link"), "{ended:?}");
    let rows = ended.rows();
    assert_eq!((column(&rows, "workload"), column(&rows, "method")), (workloads.into(), vec!["mrr"; 6]));
    for (row, size) in rows.iter().zip([64.0, 64.0, 64.0, 78.0, 64.0, 78.0]) {
        let [mpps, gbps, cycles, checked] =
            ["mpps", "gbps", "cycles_per_packet", "checked"].map(|name| row[name].as_f64().unwrap());
        assert!(mpps > 0.0 && checked > 0.0 && (gbps / mpps / size - 8e-3).abs() < 1e-9, "{row}");
        assert!(
            row["frame_size"] == size && row["device"] == "penstock" && row["mpps_stdev"].is_number(),
            "{row}"
        );
        assert!(row["limited_by"] == "device" || row["limited_by"] == "generator", "{row}");
        let stages = row["white_box"]["workers"][0]["stages"].as_array().unwrap();
        let in_stages: f64 = stages.iter().map(|stage| stage["cycles_per_packet"].as_f64().unwrap()).sum();
        let busy = row["white_box"]["workers"][0]["cycles_per_packet"].as_f64().unwrap();
        assert!((in_stages / busy - 1.0).abs() < 1e-9 && cycles > 0.0, "{row}");
    }
    assert!(desk.is_clear());
}

#[test]
fn the_store_gets_every_trial_with_the_build_and_the_machine() {
    let desk = Desk::new();
    let printed =
        desk.run(&format!("bench compute patch --json --label <b>' {BRIEFLY}")).expect(0, "run 1").rows();
    let run = desk.stored().unwrap();
    assert_eq!(serde_json::json!(Vec::from_iter(run.rows())), serde_json::json!(printed));
    assert!(run.finished.is_some() && run.heading.label.as_deref() == Some("<b>'"));
    assert_eq!(run.heading.build["version"], env!("CARGO_PKG_VERSION"));
    assert!(run.heading.environment.contains_key("kernel") && run.heading.versions.contains_key("penstock"));
    let doctor = desk.run("host doctor --json --duration 0").expect(0, "").out;
    let doctor: serde_json::Value = serde_json::from_str(&doctor).unwrap();
    // Other tests may reserve pages or make pools meanwhile, and stalls come and go.
    let is_steady = |id: &&str| ["governor", "turbo", "no-iommu", "swap", "clocksource"].contains(id);
    let found = doctor["findings"].as_array().unwrap().iter().filter_map(|finding| finding["id"].as_str());
    let stored = run.heading.findings.iter().map(|finding| finding.id.as_str());
    assert_eq!(Vec::from_iter(stored.filter(is_steady)), Vec::from_iter(found.filter(is_steady)));
    let [compute, patch] = &run.measurements[..] else { panic!("{run:?}") };
    assert!(compute.results[0].compute.as_ref().unwrap().iterations_per_second > 0.0);
    assert!(patch.configuration.contains("patches") && [compute.trials.len(), patch.trials.len()] == [2, 2]);
    let mean = patch.trials.iter().map(|trial| trial.mpps()).sum::<f64>() / 2.0;
    assert!((patch.results[0].mpps.unwrap() / mean - 1.0).abs() < 1e-9);
}

#[test]
fn sizes_and_ports_are_crossed_and_what_cannot_run_is_skipped_with_the_reason() {
    let desk = Desk::with_suite(
        "[[tests]]\nworkloads = ['bridge', 'ip6']\nscales = 100\nsizes = ['imix', 9000]\nports = 4\n\
         [[tests]]\nworkloads = 'patch'\nfrequencies = '10GHz'\n\
         [[tests]]\nworkloads = 'patch'\ndevices = 'vpp'",
    );
    let rows =
        desk.run(&format!("bench suite.toml --json {BRIEFLY}")).expect(0, "vpp will be skipped").rows();
    assert_eq!(column(&rows, "size"), ["imix", "9000", "imix", "9000", "64", "64"]);
    assert!(rows[..4].iter().all(|row| row["ports"] == 4 && row["mpps"].as_f64() > Some(0.0)), "{rows:?}");
    assert!(rows[4..].iter().all(|row| row["skipped"].is_string() && row["mpps"].is_null()), "{rows:?}");
}

#[test]
fn several_workers_each_get_their_share_needs_two_cpus() {
    confine_thread(&allowed_cpus().unwrap().iter().take(2).collect()).unwrap();
    let (desk, command) = (Desk::new(), format!("bench ip4 --scale 1000 --workers 2 --json {BRIEFLY}"));
    let refused = desk.run(&command).expect(1, "nothing could be measured").rows();
    assert!(column(&refused, "skipped")[0].contains("--oversubscribe"), "{refused:?}");
    let rows = desk.run(&format!("{command} --oversubscribe")).expect(0, "share one CPU").rows();
    let workers = rows[0]["white_box"]["workers"].as_array().unwrap();
    assert!(
        workers.len() == 2 && workers.iter().all(|worker| worker["cycles_per_packet"].is_number()),
        "{rows:?}"
    );
    assert_eq!(column(&rows, "limited_by"), ["generator"]);
}

#[test]
fn speed_up_is_over_one_worker_and_a_bound_on_shared_cpus_needs_two_cpus() {
    confine_thread(&allowed_cpus().unwrap().iter().take(2).collect()).unwrap();
    let desk = Desk::new();
    let table = desk.run(&format!("bench ip4 --scale 1000 --workers 2,1,4 --oversubscribe {BRIEFLY}")).out;
    assert!(table.contains("Speed-up over one worker") && table.contains("it needs 5 cores"), "{table}");
    let run = desk.stored().unwrap();
    let [two, one, four] = Vec::from_iter(run.rows())[..] else { panic!("{run:?}") };
    let speed_up = two.speed_up.unwrap();
    assert_eq!(speed_up.value, two.mpps.unwrap() / one.mpps.unwrap());
    assert!(["≥ ", "? "].contains(&speed_up.bound.sign()) && one.speed_up.or(four.speed_up).is_none());
    assert!(desk.run("export").out.contains("\"efficiency\""));
}

#[test]
fn on_one_cpu_it_runs_and_warns_and_does_not_blame_the_device() {
    confine_thread(&allowed_cpus().unwrap().iter().take(1).collect()).unwrap();
    let table = Desk::new().run(&format!("bench patch {BRIEFLY}")).expect(0, "share one CPU").out;
    let row = table.lines().find(|line| line.starts_with("patch")).unwrap();
    assert!(
        row.contains('≥')
            && row.ends_with("generator !")
            && table.contains("! penstock: The generator shared a CPU"),
        "{table}"
    );
}

#[test]
fn a_dry_run_lists_each_built_in_suite_and_touches_nothing() {
    let desk = Desk::new();
    for (suite, seconds) in
        [("", 5.0..60.0), ("baseline", 10.0..600.0), ("scale", 60.0..3600.0), ("rfc2544", 7200.0..1e5)]
            .into_iter()
            .chain(
                ["stateful", "three-node", "reconfiguration", "density", "host-stack"]
                    .map(|it| (it, 0.0..1e5)),
            )
    {
        let plan: serde_json::Value =
            serde_json::from_str(&desk.run(&format!("bench {suite} --dry-run --json")).out).unwrap();
        assert!(seconds.contains(&plan["seconds"].as_f64().unwrap()), "{plan}");
    }
    assert!(!desk.path("results.db").exists() && desk.is_clear());
}

#[test]
fn tests_that_overlap_measure_nothing_twice() {
    let plan_with = |second: &str| {
        let suite =
            format!("workloads = 'patch'\n[[tests]]\ndevices = ['penstock', 'vpp']\n[[tests]]\n{second}");
        Desk::with_suite(&suite).run("bench suite.toml --dry-run")
    };
    let lines_of = |second| {
        plan_with(second).out.lines().filter(|line| line.starts_with("patch")).collect::<Vec<_>>().join("\n")
    };
    for (second, count, wanted) in [
        ("devices = ['penstock', 'ovs']", 1, "penstock,vpp,ovs"),
        ("devices = ['penstock', 'vpp']\nmethods = ['mlr', 'mrr']", 1, "mrr,mlr"),
        ("line_rate = '1Gbps'", 2, "64B 1Gbps"),
    ] {
        let lines = lines_of(second);
        assert!(lines.lines().count() == count && lines.contains(wanted), "{lines}");
    }
    plan_with("methods = ['mlr', 'mrr']").expect(2, "same patch on penstock by mrr");
}

#[test]
fn bad_usage_is_refused_before_anything_is_stored() {
    let desk = Desk::with_suite("workloads = 'ip4'\nmetods = 'mrr'");
    for (arguments, wanted) in [
        ("ip5", "did you mean `ip4`"),
        ("quick scale", "one suite"),
        ("baseline ip6-bgp", "no test of ip6-bgp"),
        ("suite.toml", "suite.toml:2"),
        ("missing.toml", "cannot read"),
        ("--against l3fw", "did you mean `l3fwd`"),
        ("--cabling veth", "use memif, veth-packet or veth-xdp"),
        ("--cabling memif,memif", "`cabling` has `memif` twice"),
        ("--trials 0", "--trials"),
        ("--trials 4000000000", "number of trials"),
        ("--duration 0s", "some time"),
        ("--method latency", "no throughput"),
        ("ip4 --scale 1", "from 2"),
        ("ip6 --size 70", "minimum is 78"),
        ("patch --scale 5k", "none of these workloads has a table"),
        ("--line-rate 10", "with its unit"),
        ("--line-rate 100000Gbps", "must carry"),
        ("--label last", "--label"),
        ("--workers 0", "workers"),
        ("--topology tree-node", "three-node"),
        ("http-rps --method mlr", "only method is mrr"),
        ("ip4 --services 2", "study of density"),
        ("chain --functions 17", "from 1 to 16"),
        ("--method reconfigure", "reconfigure"),
        ("--resume", "results.db"),
        ("--resume 1 ip4", "cannot be used with"),
    ] {
        desk.run(&format!("bench {arguments}")).expect(2, wanted);
    }
    assert!(!desk.path("results.db").exists());
}
