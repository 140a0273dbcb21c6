//! `bench --kube`. The cases share one control plane, which is slow to start, and each has its own namespace.

mod kubelet;
mod measuring;
mod rig;
mod setbacks;
mod simulated;

use std::thread;

use kubelet::Kubelet;
use penstock_host::{Topology, allowed_cpus};
use penstock_lab::{
    COMPUTE, Cpus, SOCKETS, WORKLOADS,
    devices::{Launcher, NAMES},
    pods::pieces,
    suite::{Known, Suite},
};
use rig::{PENSTOCK, Rig};

#[test]
fn each_pieces_suite_comes_to_that_piece_alone() {
    let workloads =
        WORKLOADS.iter().map(|it| it.name()).chain([COMPUTE]).chain(SOCKETS.map(|(name, _)| name));
    let known = Known { workloads: &Vec::from_iter(workloads), devices: NAMES };
    let cpus = Cpus { topology: Topology::local(), allowed: allowed_cpus().unwrap() };
    let cut =
        |suite| pieces(suite, &Launcher { program: PENSTOCK.into(), arguments: Vec::new() }, &cpus).unwrap();
    for (name, _) in Suite::BUILT_IN {
        let all = cut(Suite::built_in(name, &known).unwrap());
        for piece in all.iter().step_by(1 + all.len() / 50) {
            let again = cut(Suite::parse(&piece.suite, &known).unwrap());
            assert!(again.len() == 1 && again[0].blanks == piece.blanks, "{}", piece.suite);
        }
    }
}

#[test]
fn needs_kube_bench_makes_follows_and_clears_its_jobs() {
    let rig = &Rig::start();
    let in_turn = |cases: &[fn(&Rig)]| cases.iter().for_each(|case| case(rig));
    let outcomes = thread::scope(|scope| {
        scope.spawn(|| Kubelet { api: &rig.api, folder: rig.folder.root(), record: &rig.record }.run());
        // It comes first, as it waits for as long as the controllers take to start.
        let first = scope.spawn(|| in_turn(&[measuring::each_node_gets_a_run])).join();
        let measuring = scope.spawn(|| {
            in_turn(&[
                measuring::a_generator_serves_from_another_node,
                measuring::functions_are_pods,
                measuring::devices_and_neighbours_are_pods,
            ]);
        });
        let setbacks = scope.spawn(|| {
            in_turn(&[
                setbacks::bad_input_makes_nothing,
                setbacks::failures_are_retried_or_reported,
                setbacks::a_pod_that_a_policy_refuses_is_reported,
            ]);
        });
        let waiting = scope.spawn(|| in_turn(&[setbacks::pods_that_never_start_are_reported]));
        let together = [measuring.join(), setbacks.join(), waiting.join()];
        // It restarts the API server.
        let last = scope.spawn(|| in_turn(&[setbacks::interruptions_lose_and_repeat_nothing])).join();
        rig.record.lock().unwrap().is_over = true;
        Vec::from_iter([first, last].into_iter().chain(together))
    });
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(rig.record.lock().unwrap().crowded, [""; 0]);
}
