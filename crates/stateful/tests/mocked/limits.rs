//! Who is blamed.

use penstock_ports::{Port, Sent};
use penstock_runtime::{Batch, Context, DropReason, Time};
use penstock_traffic::Limit;

use super::*;

fn after(millis: u64) -> Time {
    Mock::START + Duration::from_millis(millis)
}

/// 2,000 connections, of 7 packets, in 20 ms.
fn load(mock: &Mock) -> Outcome {
    try_run(mock, Scenario::new(Kind::TcpCps, 2000), Trial::once(TPS)).unwrap()
}

#[test]
fn a_slow_device_leaves_transactions_unstarted() {
    let mock = Mock::cable(2, DELAY);
    mock.world().ring = Some((64, Duration::from_nanos(20_000 / 7)));
    let outcome = load(&mock);
    assert!((900..1050).contains(&outcome.unstarted()), "{outcome:?}");
    assert_eq!((outcome.lost(), outcome.limited_by), (outcome.unstarted(), Some(Limit::Device)));
    assert_eq!(outcome.transactions.completed, outcome.transactions.started);
}

#[test]
fn a_slow_generator_does_not_blame_the_device() {
    let mock = Mock::cable(2, DELAY);
    mock.world().cost = Duration::from_nanos(20_000 / 7);
    let outcome = load(&mock);
    assert!((500..1050).contains(&outcome.unstarted()), "{outcome:?}");
    assert_eq!((outcome.lost(), outcome.limited_by), (outcome.unstarted(), Some(Limit::Generator)));
}

#[test]
fn a_stall_is_made_up_for_or_is_the_generators_fault() {
    let stalled = |until| {
        let mock = Mock::cable(2, DELAY);
        mock.world().stall = Some((after(5), after(until)));
        load(&mock)
    };
    assert_clean(&stalled(15), 2000);
    // Timers stand still meanwhile, so nothing is sent again.
    let outcome = stalled(900);
    assert_eq!((outcome.limited_by, outcome.packets.surplus), (Some(Limit::Generator), 0));
    assert_eq!(outcome.lost(), outcome.unstarted());
}

#[test]
fn what_overflows_the_generators_ring_is_its_own_loss() {
    let mock = Mock::cable(2, Duration::from_millis(1));
    mock.world().way_out = 280;
    mock.world().stall = Some((after(10), after(11)));
    let outcome = try_run(&mock, Scenario::new(Kind::UdpTput, 2000), Trial::once(TPS)).unwrap();
    assert_eq!((outcome.unstarted(), outcome.limited_by), (0, Some(Limit::Generator)), "{outcome:?}");
}

/// A port that drops its first frame, for a reason.
struct Dropping(Option<Box<dyn Port>>, Option<DropReason>);

impl Port for Dropping {
    fn receive(&mut self, context: &mut Context, batch: &mut Batch, limit: usize) {
        self.0.as_mut().unwrap().receive(context, batch, limit);
        if let Some(reason) = self.1.take_if(|_| !batch.is_empty()) {
            context.buffers.free_all(batch.drain(..1));
            context.drops.add(reason, 1);
        }
    }

    fn send(&mut self, context: &mut Context, batch: &mut Batch) -> Sent {
        self.0.as_mut().unwrap().send(context, batch)
    }
}

#[test]
fn what_the_kernel_drops_unread_is_the_generators_own_loss() {
    for (reason, limit) in [("kernel-overrun", Limit::Generator), ("runt-frame", Limit::Device)] {
        let mut generator = Mock::cable(2, DELAY).generator();
        let queue = &mut generator.lend().ports.remove(0)[0];
        let plain = std::mem::replace(queue, Box::new(Dropping(None, None)));
        *queue = Box::new(Dropping(Some(plain), Some(DropReason(reason))));
        let outcome = Scenario::new(Kind::UdpCps, 10).run(&mut generator, Trial::once(TPS), &false.into());
        assert_eq!(outcome.map(|outcome| (outcome.lost(), outcome.limited_by)).unwrap(), (1, Some(limit)));
    }
}

#[test]
fn too_few_sessions_are_not_the_devices_fault() {
    let trial = Trial { duration: Some(Duration::from_millis(10)), ..Trial::once(TPS) };
    let outcome = try_run(&Mock::cable(2, DELAY), Scenario::new(Kind::TcpTput, 5), trial).unwrap();
    assert_eq!(outcome.transactions.completed, outcome.transactions.started);
    assert_eq!(outcome.limited_by, Some(Limit::Generator));
}

#[test]
fn a_link_that_goes_down_is_named() {
    let mock = Mock::cable(2, DELAY);
    mock.world().up.end = after(10);
    let outcome = load(&mock);
    assert!((990..=1000).contains(&outcome.unstarted()), "{outcome:?}");
    assert_eq!(outcome.limited_by, Some(Limit::Link));
}

#[test]
fn a_stopped_trial_asks_only_for_what_was_due() {
    let stop = std::sync::Arc::new(AtomicBool::new(false));
    let stopper = stop.clone();
    let mock = Mock::new(2, move |number, port, frame| {
        stopper.store(number >= 100, std::sync::atomic::Ordering::Relaxed);
        vec![across(port, frame)]
    });
    let outcome =
        Scenario::new(Kind::UdpCps, 2000).run(&mut mock.generator(), Trial::once(TPS), &stop).unwrap();
    assert!((50..55).contains(&outcome.transactions.asked) && outcome.seconds < 0.001, "{outcome:?}");
    assert_clean(&outcome, outcome.transactions.asked);
}
