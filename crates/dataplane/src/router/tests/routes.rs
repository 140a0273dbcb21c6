//! Routes that change while packets flow.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::*;
use crate::{Owner, RouteChange};

fn via(port: usize) -> Target {
    Target::Hops(vec![Hop { port, gateway: Some(ip(&format!("10.0.{port}.2"))), weight: 1 }])
}

fn add(prefix: &str, metric: u32, target: Target) -> RouteChange {
    RouteChange::Add { prefix: prefix.parse().unwrap(), metric, target }
}

fn delete(prefix: &str) -> RouteChange {
    RouteChange::Delete { prefix: prefix.parse().unwrap(), metric: None, target: None }
}

fn change(rig: &mut Rig, changes: &[RouteChange]) -> Result<(), String> {
    fib(rig).change(Owner::Api, changes).map_err(|error| format!("{}: {error}", error.index))
}

/// The port by which a UDP packet for `to` leaves, from this source port.
fn way_of(rig: &mut Rig, to: &str, source_port: u16) -> Option<usize> {
    let payload = [source_port.to_be_bytes(), [0, 9], [0, 8], [0, 0]].concat();
    let output = rig.receive(0, &inbound(&packet(HOST[0], to, 64, protocol::UDP, &payload)));
    output.iter().find(|(_, frame)| frame.ends_with(&payload) && frame.len() == 42).map(|(port, _)| *port)
}

fn way(rig: &mut Rig, to: &str) -> Option<usize> {
    way_of(rig, to, 1)
}

#[test]
fn random_changes_forward_as_a_plain_list_of_them_does() {
    let (mut rig, mut random, mut model) = (router(), fastrand::Rng::with_seed(1), BTreeMap::new());
    let address =
        |random: &mut fastrand::Rng| IpAddr::from([70, random.u8(..2), random.u8(..3), random.u8(..8)]);
    for round in 0..3000 {
        let prefix =
            IpNet::new_assert(address(&mut random), random.choice([8, 15, 16, 23, 24, 30, 32]).unwrap())
                .trunc();
        let (metric, port) = (random.u32(..3), random.usize(..3));
        let (wanted, is_possible) = match random.bool() {
            true => {
                model.insert((prefix, metric), port);
                (RouteChange::Replace { prefix, metric, target: via(port) }, true)
            }
            false => (
                RouteChange::Delete { prefix, metric: Some(metric), target: None },
                model.remove(&(prefix, metric)).is_some(),
            ),
        };
        assert_eq!(change(&mut rig, &[wanted]).is_ok(), is_possible);
        if round % 500 == 0 {
            rig.apply(&settings());
        }
        let to = address(&mut random);
        let holding = model.iter().filter(|((prefix, _), _)| prefix.contains(&to));
        let best = holding.min_by_key(|((prefix, metric), _)| (!prefix.prefix_len(), *metric));
        assert_eq!(way(&mut rig, &to.to_string()), best.map(|(_, port)| *port));
    }
    let listed = fib(&mut rig).rib.entries().filter(|entry| entry.owner == Owner::Api);
    assert!(listed.map(|entry| ((entry.prefix, entry.metric), entry.target.hops()[0].port)).eq(model));
}

#[test]
fn a_list_with_one_bad_change_changes_nothing() {
    let mut rig = router();
    let before: Vec<_> = fib(&mut rig).rib.entries().collect();
    for (bad, wanted) in [
        (delete("9.0.0.0/8"), "2: there is no route for 9.0.0.0/8"),
        (add("70.0.0.0/8", 0, via(2)), "2: 70.0.0.0/8 has a different route with metric 0"),
        (add("10.0.1.0/24", 0, via(2)), "2: 10.0.1.0/24 is the subnet of port `p1`"),
        (add("71.0.0.0/8", 0, via(7)), "2: the route for 71.0.0.0/8 does not suit this VRF"),
    ] {
        assert_eq!(
            change(&mut rig, &[delete("20.0.0.0/8"), add("70.0.0.0/8", 0, via(1)), bad]),
            Err(wanted.into())
        );
        assert_eq!((way(&mut rig, FAR[0]), way(&mut rig, "70.0.0.1")), (Some(1), None));
        assert!(fib(&mut rig).rib.entries().eq(before.iter().cloned()));
    }
}

#[test]
fn a_change_of_settings_brings_back_the_files_routes_and_keeps_the_others_with_their_ports() {
    let mut rig = router();
    change(&mut rig, &[delete("20.0.0.0/8"), add("70.0.0.0/8", 0, via(1)), add("71.0.0.0/8", 0, via(2))])
        .unwrap();
    assert!(fib(&mut rig).change(Owner::Linux, &[delete("70.0.0.0/8")]).is_err());
    assert_eq!(way(&mut rig, FAR[0]), None);
    let mut renamed = settings();
    renamed.ports[2].name = "other".into();
    rig.apply(&renamed);
    assert_eq!([FAR[0], "70.0.0.1", "71.0.0.1"].map(|to| way(&mut rig, to)), [Some(1), Some(1), None]);
}

#[test]
fn a_route_inside_a_subnet_diverts_its_neighbours() {
    let mut rig = router();
    for prefix in ["10.0.1.0/25", "10.0.1.2/32"] {
        change(&mut rig, &[add(prefix, 0, via(2))]).unwrap();
        assert_eq!([way(&mut rig, "10.0.1.2"), way(&mut rig, FAR[0])], [Some(2), Some(1)]);
        change(&mut rig, &[delete(prefix)]).unwrap();
        assert_eq!([way(&mut rig, "10.0.1.2"), way(&mut rig, "10.0.1.2")], [Some(1); 2]);
    }
}

#[test]
fn a_lost_link_gives_way_to_a_higher_metric_and_to_other_members() {
    let mut rig = router();
    change(&mut rig, &[add("20.0.0.0/8", 5, via(2))]).unwrap();
    let mut with_down = |down: &[usize]| {
        rig.down = down.into();
        rig.wait(Duration::ZERO);
        (
            way(&mut rig, FAR[0]),
            (0..200).map(|flow| way_of(&mut rig, "40.0.0.1", flow).unwrap_or(9)).collect::<Vec<_>>(),
        )
    };
    let usual = with_down(&[]);
    assert!(usual.0 == Some(1) && usual.1.contains(&1) && usual.1.contains(&2) && !usual.1.contains(&9));
    assert_eq!(with_down(&[1]), (Some(2), vec![2; 200]));
    assert_eq!(with_down(&[1, 2]).0, Some(1));
    assert_eq!(with_down(&[]), usual);
}

#[test]
fn next_hops_are_reused_however_many_come_and_go() {
    let mut rig = router();
    let hop = |n: u32, port| Hop {
        port,
        gateway: Some(std::net::Ipv4Addr::from_bits(0x0b00_0000 + n).into()),
        weight: 1,
    };
    for round in 0..150 {
        let target = |n| Target::Hops(vec![hop(1000 * round + n, 1), hop(n, 2)]);
        let replace = |n| RouteChange::Replace {
            prefix: format!("70.0.{}.{}/32", n / 250, n % 250).parse().unwrap(),
            metric: 0,
            target: target(n),
        };
        change(&mut rig, &(0..1000).map(replace).collect::<Vec<_>>()).unwrap();
        rig.wait(Duration::ZERO);
    }
    assert!(fib(&mut rig).neighbors().len() < 5000);
}
