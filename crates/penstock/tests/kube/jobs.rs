//! `bench --kube`. The cases share one control plane, which is slow to start, and each has its own namespace.

mod kubelet;
mod measuring;
mod rig;
mod setbacks;
mod simulated;

use std::thread;

use kubelet::Kubelet;
use rig::Rig;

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
                setbacks::pods_that_never_start_are_reported,
            ]);
        });
        let together = [measuring.join(), setbacks.join()];
        // It restarts the API server.
        let last = scope.spawn(|| in_turn(&[setbacks::interruptions_lose_and_repeat_nothing])).join();
        rig.record.lock().unwrap().is_over = true;
        Vec::from_iter([first, last].into_iter().chain(together))
    });
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(rig.record.lock().unwrap().crowded, [""; 0]);
}
