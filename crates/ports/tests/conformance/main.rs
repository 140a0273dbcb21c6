//! What every kind of port must do. A kind joins with a line here, and a [`Peer`](rig::Peer) if
//! [`Twin`](rig::Twin) will not serve.

#[cfg(feature = "dpdk")]
mod dpdk;
mod joining;
mod kernel;
mod namespace;
mod rig;
mod shared;
mod suite;
mod vhost;

// The mock of the vhost tests, which use more of it.
#[allow(dead_code)]
#[path = "../vhost/front_end.rs"]
mod front_end;
#[allow(dead_code)]
#[path = "../vhost/virtqueue.rs"]
mod virtqueue;

use rig::{Rig, Twin};

/// Makes a module of tests. `$within` is given each one to run, and `$rig` makes its [`Rig`].
macro_rules! conforms {
    ($kind:ident, $within:expr, $rig:expr) => {
        conforms!($kind, $within, $rig, [
            frames_of_every_size_pass_in_order,
            a_receive_keeps_to_its_limit,
            a_full_ring_loses_nothing_uncounted,
            a_frame_wakes_a_sleeper,
            the_link_goes_down_and_comes_back,
            a_dropped_keeper_hangs_up_and_frees_the_device,
            a_failed_opening_disturbs_nothing,
            a_queue_moves_between_threads
        ]);
    };
    ($kind:ident, $within:expr, $rig:expr, [$($test:ident),*]) => {
        mod $kind {
            use super::*;
            $(#[test]
            fn $test() {
                $within(|| suite::$test(&mut $rig));
            })*
        }
    };
}

fn anywhere(test: impl FnOnce()) {
    test();
}

fn memif(near: &str, far: &str) -> Rig {
    let socket = format!("memif:@penstock-conformance-{}", fastrand::u64(..));
    Rig::new(&format!("{socket},{near}"), Twin::new(&format!("{socket},{far}"), None))
}

conforms!(memif_server, anywhere, memif("role=server", "role=client"));
conforms!(memif_client, anywhere, memif("role=client", "role=server"));
conforms!(memif_zero_copy, anywhere, memif("zero_copy=true", "role=server"));
conforms!(packet_needs_namespaces, namespace::within, kernel::packet(""));
conforms!(tap_needs_namespaces, namespace::within, kernel::tap(""));
conforms!(native_needs_xdp, namespace::within_as_root, kernel::xdp(",mode=native"));
conforms!(generic_needs_xdp, namespace::within_as_root, kernel::xdp(",mode=generic"));
conforms!(shared_primary, anywhere, shared::primary());
conforms!(vhost_server, anywhere, vhost::server());
#[cfg(feature = "dpdk")]
conforms!(dpdk_vhost, anywhere, dpdk::vhost());
