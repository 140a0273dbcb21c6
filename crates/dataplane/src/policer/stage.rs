//! Colours a batch under one lock for each of its ports, and then acts on the colours.

use penstock_runtime::{BATCH, Time};

use super::{
    Meter,
    buckets::{Color, GREEN},
    dscp,
    settings::{Excess, PolicerSettings, Treatment},
};
use crate::{
    locked,
    plugin::{Batch, PortId, Stage, View},
};

pub struct Police {
    pub meters: foldhash::HashMap<PortId, Meter>,
}

/// One packet, as a meter sees it.
#[derive(Clone, Copy)]
struct Item {
    port: PortId,
    position: u8,
    /// Its DSCP, and then its colour.
    class: u8,
    bytes: u32,
}

impl Police {
    fn meter(&self, port: PortId) -> &Meter {
        self.meters.get(&port).expect("only policed ports lead here")
    }
}

fn color_at_best(settings: &PolicerSettings, dscp: u8) -> Color {
    if settings.color_aware { dscp::color_of(dscp) } else { GREEN }
}

/// Colours and counts the items of one port.
fn settle(Meter { settings, account }: &Meter, items: &mut [Item], now: Time) {
    let (has_peak, mut counts) = (matches!(settings.excess, Excess::Peak { .. }), [[0; 2]; 3]);
    items.iter_mut().for_each(|item| item.class = color_at_best(settings, item.class));
    let mut shared = locked(&account.buckets);
    let mut buckets = *shared;
    buckets.fill(settings, now);
    for item in items {
        item.class = buckets.meter(has_peak, item.bytes, item.class);
        for (color, [packets, bytes]) in (0..).zip(&mut counts) {
            let is_it = u32::from(item.class == color);
            (*packets, *bytes) = (*packets + is_it, *bytes + is_it * item.bytes);
        }
    }
    *shared = buckets;
    account
        .counts
        .as_flattened()
        .iter()
        .zip(counts.as_flattened())
        .for_each(|(total, &more)| total.add(more.into()));
}

impl Stage for Police {
    fn process(&mut self, batch: &mut Batch) {
        let (mut items, mut count) = ([Item { port: PortId(0), position: 0, class: 0, bytes: 0 }; BATCH], 0);
        for ((position, frame), item) in batch.iter().zip(&mut items) {
            let (bytes, class) = dscp::measure(frame);
            (*item, count) = (Item { port: frame.port(), position: position as u8, class, bytes }, count + 1);
        }
        let (items, now) = (&mut items[..count], Time::default() + batch.now());
        if !items.is_sorted_by_key(|item| item.port.0) {
            items.sort_unstable_by_key(|item| (item.port.0, item.position));
        }
        for items in items.chunk_by_mut(|a, b| a.port == b.port) {
            let meter = self.meter(items[0].port);
            settle(meter, items, now);
            for &mut Item { position, class, .. } in items {
                match (meter.settings.treatments[usize::from(class)], batch.get(position.into())) {
                    (Treatment::Drop, Some(frame)) => frame.discard("policed"),
                    (Treatment::Mark(dscp), Some(mut frame)) => dscp::mark(frame.bytes_mut(), dscp),
                    _ => {}
                }
            }
        }
    }

    fn explain(&self, frame: View) -> Option<String> {
        let (Meter { settings, .. }, (bytes, dscp)) = (self.meter(frame.port()), dscp::measure(frame));
        let color = PolicerSettings::COLORS[usize::from(color_at_best(settings, dscp))];
        Some(format!("policer {}: {bytes} bytes, at best {color}", settings.name))
    }
}
