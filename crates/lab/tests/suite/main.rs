//! Suite files, as users write them.

mod mistakes;

use std::{fs, path::Path, time::Duration};

use penstock_lab::{
    COMPUTE, Cabling, WORKLOADS,
    suite::{Known, Method, MethodSettings, Reconfiguration, Suite, Test},
};
use penstock_methods::{back_to_back, binary, frame_loss, latency, mlr::Goal, mrr, plr};
use penstock_results::Condition;
use penstock_traffic::SizeSpec;

const KNOWN: Known = Known {
    workloads: &["compute", "patch", "bridge", "ip4", "ip6", "ip4-bgp", "ip6-bgp", "tcp", "udp"],
    devices: &["penstock", "testpmd", "l3fwd", "ovs", "vpp", "linux"],
};

/// Reads `text`, and checks that it survives being written out.
fn parse(text: &str) -> Suite {
    let suite = Suite::parse(text, &KNOWN).unwrap_or_else(|mistake| panic!("{mistake}"));
    assert_eq!(Suite::parse(&suite.to_toml(), &KNOWN).as_ref(), Ok(&suite));
    suite
}

#[test]
fn each_key_of_a_test_sets_its_own_field_and_the_top_gives_defaults() {
    let suite = parse(
        r#"
        name = "a \"b\" \\ é"
        drain = "0s"
        pause = "1.5s"
        workers = [3, 64]
        sizes = 128
        [[tests]]
        workloads = ["ip4", "ip6"]
        devices = "l3fwd"
        cabling = ["veth-xdp", "memif"]
        sizes = [78, "1518", "IMIX", "80:7,1518:1"]
        scales = [1_000_000]
        ports = [16, 2]
        conditions = ["isolated-noisy", "shared"]
        containers = true
        instances = 16
        smt = [true, false]
        frequencies = ["2.1GHz", "2400 MHz"]
        methods = ["plr", "frame-loss"]
        line_rate = "2.5Gbps"
        [[tests]]
        workloads = "patch"
        sizes = []
        "#,
    );
    let first = Test {
        workloads: vec!["ip4".into(), "ip6".into()],
        devices: vec!["l3fwd".into()],
        cabling: vec![Cabling::VethXdp, Cabling::Memif],
        sizes: ["78", "1518", "imix", "80:7,1518:1"].map(|size| size.parse::<SizeSpec>().unwrap()).into(),
        scales: vec![1_000_000],
        ports: vec![16, 2],
        workers: vec![3, 64],
        smt: vec![true, false],
        frequencies_mhz: vec![2100, 2400],
        conditions: vec![Condition::IsolatedNoisy, Condition::Shared],
        containers: vec![true],
        instances: vec![16],
        methods: vec![Method::Plr, Method::FrameLoss],
        line_rate: "2500Mbps".parse().ok(),
        ..Test::default()
    };
    let second = Test { workloads: vec!["patch".into()], workers: vec![3, 64], ..Test::default() };
    let (drain, pause) = (Duration::ZERO, Duration::from_millis(1500));
    assert_eq!(suite, Suite { drain, pause, ..Suite::new(r#"a "b" \ é"#, vec![first, second]) });
}

#[test]
fn each_setting_of_a_method_sets_its_own_field() {
    let suite = parse(
        r#"
        [[tests]]
        workloads = "ip4"
        [method]
        mrr = { duration = "350ms", trials = 3 }
        binary = { loss_ratio = "1%", duration = "2m", trials = 4, width = 0.03 }
        plr = { loss_ratio = 1e-9, time_limit = "100days 1ns" }
        latency = { of = "soak", percents = [99.9, "5%"], duration = "7s", trials = 5 }
        frame-loss = { duration = "8s", step = "5%" }
        back-to-back = { longest = "9ms", repetitions = 6, width = 0.04 }
        reconfigure = { duration = "3s", trials = 7, count = 8, percent = 90 }
        [method.mlr]
        duration = "100ms"
        exceed_ratio = 0
        time_limit = "1h"
        goals = ["pdr", { name = "soak", loss_ratio = 1e-6, duration = "10s", duration_sum = "1m", width = 0.1 }]
        "#,
    );
    let pdr = Goal { exceed_ratio: 0.0, initial_trial_duration: 0.1, final_trial_duration: 0.1, ..Goal::PDR };
    let soak = Goal {
        loss_ratio: 1e-6,
        exceed_ratio: 0.0,
        initial_trial_duration: 1.0,
        final_trial_duration: 10.0,
        duration_sum: 60.0,
        width: 0.1,
    };
    let wanted = MethodSettings {
        mrr: mrr::Settings { duration: 0.35, trials: 3 },
        goals: vec![("pdr".into(), pdr), ("soak".into(), soak)],
        mlr_time_limit: Some(3600.0),
        binary: binary::Settings { loss_ratio: 0.01, duration: 120.0, trials: 4, width: 0.03 },
        plr: plr::Settings { loss_ratio: 1e-9, duration: 8_640_000.000_000_001 },
        latency: latency::Settings { percents: vec![99.9, 5.0], duration: 7.0, trials: 5 },
        latency_of: "soak".into(),
        frame_loss: frame_loss::Settings { duration: 8.0, step: 0.05 },
        back_to_back: back_to_back::Settings { longest: 0.009, repetitions: 6, width: 0.04 },
        reconfigure: Reconfiguration { duration: 3.0, trials: 7, count: 8, percent: 90 },
    };
    assert_eq!(suite.methods, wanted);
}

#[test]
fn latency_is_of_the_last_throughput_before_it() {
    for (methods, settings, of) in [
        ("'mrr', 'mlr', 'latency', 'binary'", "", "pdr"),
        ("'mlr', 'binary', 'frame-loss', 'latency'", "", "binary"),
        ("'mlr', 'latency'", "mlr.goals = ['pdr', 'ndr']", "pdr"),
        ("'mlr', 'latency'", "mlr.goals = ['ndr', { name = 'x', loss_ratio = 0.1 }]", "x"),
        ("'mlr', 'plr', 'latency'", "latency.of = 'ndr'", "ndr"),
    ] {
        let suite =
            parse(&format!("[[tests]]\nworkloads = 'ip4'\nmethods = [{methods}]\n[method]\n{settings}"));
        assert_eq!(suite.methods.latency_of(&suite.tests[0].methods), Some(of));
    }
}

#[test]
fn a_test_at_the_top_may_stand_beside_settings_and_devices() {
    let suite = parse(
        "workloads = 'ip4'\nmethods = 'mlr'\n[method.mlr]\n[method.plr]\n[device.'v1.2']\ncommand = \"a\\nb\\u007f\"",
    );
    assert_eq!(
        (&suite.tests[0].methods[..], &suite.tests[0].devices[..]),
        (&[Method::Mlr][..], &["penstock".into()][..])
    );
    assert!(suite.devices.contains_key("v1.2"));
}

#[test]
fn a_file_gives_its_name_and_its_folder() {
    let folder = tempfile::Builder::new().prefix("a,b").tempdir().unwrap();
    let path = folder.path().join("night.ly.toml");
    let ports = ["memif:a.sock,secret=x", "memif:@b,role=server"];
    fs::write(&path, format!("workloads = 'patch'\n[device.mine]\nports = {ports:?}\nversion = '2'"))
        .unwrap();
    let suite = Suite::read(&path, &KNOWN).unwrap();
    let mine = &suite.devices["mine"];
    assert_eq!(
        (&*suite.name, &*mine.folder, mine.version.as_deref()),
        ("night.ly", folder.path(), Some("2"))
    );
    assert_eq!(
        mine.ports,
        ports.map(|port| port.parse::<penstock_ports::DeviceSpec>().unwrap().relative_to(folder.path()))
    );
    assert_eq!(parse(&suite.to_toml()), suite);
}

#[test]
fn the_suites_that_ship_are_valid() {
    let names = WORKLOADS.iter().map(|workload| workload.name()).chain([COMPUTE, "tcp", "udp"]);
    let known = Known { workloads: &Vec::from_iter(names), ..KNOWN };
    for (name, _) in Suite::BUILT_IN {
        let suite = Suite::built_in(name, &known).unwrap_or_else(|| panic!("{name} is not valid"));
        assert_eq!(suite.name, *name);
        assert_eq!(Suite::parse(&suite.to_toml(), &known), Ok(suite));
    }
    assert_eq!(Suite::built_in("ip4", &KNOWN), None);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for example in fs::read_dir(root.join("examples/suites")).unwrap() {
        let text = fs::read_to_string(example.unwrap().path()).unwrap();
        Suite::parse(&text, &known).unwrap();
    }
}

#[test]
fn changed_fields_are_checked_again() {
    type Change = fn(&mut Suite);
    let changes: [(Change, &str); 8] = [
        (|suite| suite.methods.mrr.trials = 0, "number of trials"),
        (|suite| suite.methods.mlr_time_limit = Some(f64::NAN), "time_limit"),
        (|suite| suite.tests[0].workers = vec![65], "from 1 to 64"),
        (|suite| suite.tests[0].sizes = vec![SizeSpec::Least], "leave `sizes` out"),
        (|suite| suite.tests[0].methods.reverse(), "no throughput"),
        (|suite| suite.tests[0].devices = vec!["vp".into()], "did you mean `vpp`?"),
        (|suite| suite.tests.clear(), "no tests"),
        (|suite| suite.drain = Duration::MAX, "too long"),
    ];
    for (change, reason) in changes {
        let mut suite = Suite::built_in("quick", &KNOWN).unwrap();
        assert_eq!(suite.check(), Ok(()));
        change(&mut suite);
        let refusal = suite.check().and_then(|()| suite.check_names(&KNOWN)).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
