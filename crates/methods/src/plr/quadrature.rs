//! Adaptive integration of a density that is known by its logarithm.

/// Enough halvings to exhaust an `f64`.
const ROUNDS: usize = 60;

/// A point of the grid. `value` is whatever the density computed there besides.
pub struct Node<T> {
    pub at: f64,
    pub ln_mass: f64,
    pub value: T,
}

/// Spreads the mass between `low` and `high` over a grid that is fine only where the mass is.
/// `hints` are points likely to lie around the peak. No cell may hold more than `share` of the
/// density's square root; the root keeps enough points in the tails, where an interval ends.
pub fn integrate<T>(
    (low, high): (f64, f64),
    hints: impl IntoIterator<Item = f64>,
    share: f64,
    mut ln_density: impl FnMut(f64) -> (f64, T),
) -> Vec<Node<T>> {
    let mut fresh: Vec<f64> = hints.into_iter().filter(|&at| low < at && at < high).collect();
    fresh.extend([low, high]);
    let mut nodes = Vec::new();
    for _ in 0..ROUNDS {
        nodes.extend(fresh.iter().map(|&at| {
            let (ln, value) = ln_density(at);
            // `max` turns a NaN into no mass.
            Node { at, ln_mass: ln.max(f64::NEG_INFINITY), value }
        }));
        nodes.sort_by(|a, b| a.at.total_cmp(&b.at));
        fresh = coarse_cells(&nodes, share);
        if fresh.is_empty() {
            break;
        }
    }
    // The trapezoid rule turns densities into masses.
    for i in 0..nodes.len() {
        let width = nodes[(i + 1).min(nodes.len() - 1)].at - nodes[i.saturating_sub(1)].at;
        nodes[i].ln_mass += (width / 2.0).ln();
    }
    nodes
}

/// The middles of the cells that may hold too much.
fn coarse_cells<T>(nodes: &[Node<T>], share: f64) -> Vec<f64> {
    let peak = nodes.iter().map(|node| node.ln_mass).fold(f64::NEG_INFINITY, f64::max);
    let bounds: Vec<f64> = nodes
        .windows(2)
        .map(|cell| (cell[1].at - cell[0].at) * ((cell[0].ln_mass.max(cell[1].ln_mass) - peak) / 2.0).exp())
        .collect();
    let limit = share * bounds.iter().sum::<f64>();
    let middle = |cell: &[Node<T>]| {
        let at = cell[0].at.midpoint(cell[1].at);
        (cell[0].at < at && at < cell[1].at).then_some(at)
    };
    nodes
        .windows(2)
        .zip(bounds)
        .filter(|&(_, bound)| bound > limit)
        .filter_map(|(cell, _)| middle(cell))
        .collect()
}

/// The logarithm of the nodes' total mass.
pub fn ln_total<T>(nodes: &[Node<T>]) -> f64 {
    let peak = nodes.iter().map(|node| node.ln_mass).fold(f64::MIN, f64::max);
    peak + nodes.iter().map(|node| (node.ln_mass - peak).exp()).sum::<f64>().ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_narrow_peak_in_a_wide_range() {
        for (centre, deviation) in [(3.3, 1.0), (-17.123, 1e-3), (0.7, 1e-9)] {
            let nodes =
                integrate((-20.0, 20.0), [], 0.08, |x| (-((x - centre) / deviation).powi(2) / 2.0, ()));
            let mass = ln_total(&nodes).exp() / (deviation * std::f64::consts::TAU.sqrt());
            assert!((mass - 1.0).abs() < 0.05, "{mass} at {centre}");
            assert!(nodes.len() < 120, "{} points", nodes.len());
        }
    }

    #[test]
    fn an_impossible_density_has_no_mass() {
        for ln in [f64::NAN, f64::NEG_INFINITY] {
            assert_eq!(ln_total(&integrate((0.0, 1.0), [0.5], 0.08, |_| (ln, ()))), f64::NEG_INFINITY);
        }
    }
}
