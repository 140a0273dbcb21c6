//! Horizontal bars. Their labels are HTML, which wraps, and their lengths are percentages, so that
//! they fit any width without shrinking the text.

use maud::{Markup, html};

use super::{Axis, Colour, card, legend};
use crate::{
    estimate::{Bound, Estimate},
    number::percent,
};

pub struct Bar {
    /// Written once for neighbours that share it.
    pub group: String,
    pub label: String,
    pub colour: Colour,
    pub estimate: Estimate,
    /// Drawn as dots.
    pub trials: Vec<f64>,
}

/// What the bars of a chart measure.
#[derive(Clone, Copy)]
pub enum Bars<'a> {
    /// Amounts in this unit, which grow from 0.
    Of(&'a str),
    /// Ratios of this kind, which grow either way from 1.
    Ratios(&'a str),
}

impl Bars<'_> {
    pub fn draw(self, title: &str, bars: &[Bar]) -> Markup {
        let (origin, unit, write): (_, _, fn(Estimate) -> String) = match self {
            Self::Of(unit) => (0.0, unit, Estimate::text),
            Self::Ratios(kind) => (1.0, kind, Estimate::multiple),
        };
        let values = bars.iter().flat_map(|bar| bar.trials.iter().copied().chain(bar.estimate.extent()));
        // The margin keeps a trifling difference from filling the chart.
        let axis = Axis::linear(values.chain([origin, origin * 1.1]));
        let is_grouped = bars.iter().any(|bar| !bar.group.is_empty());
        let body = html! {
            div.bars style={ "--steps:" (axis.ticks.len() - 1) } {
                @for group in bars.chunk_by(|a, b| a.group == b.group) {
                    @if is_grouped { span.group style={ "--bars:" (group.len()) } { (group[0].group) } }
                    @for bar in group {
                        span.label { (bar.label) }
                        svg class={ "track " (bar.colour.class()) } role="img" {
                            title {
                                (bar.group) " " (bar.label) ": " (write(bar.estimate)) " " (unit)
                                @if origin == 0.0 && bar.estimate.interval.is_some() {
                                    " (" (bar.estimate.range()) ")"
                                }
                            }
                            (shapes(bar, &axis, origin))
                        }
                        span.value { (write(bar.estimate)) }
                    }
                    @if is_grouped { span.gap {} }
                }
                svg.ticks aria-hidden="true" {
                    @for (at, label) in &axis.ticks { text x=(along(axis.place(*at))) y="14" { (label) } }
                }
            }
        };
        card(if is_grouped { "wide" } else { "narrow" }, title, unit, body)
    }
}

fn along(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

fn shapes(bar: &Bar, axis: &Axis, origin: f64) -> Markup {
    let Estimate { value, interval, bound, .. } = bar.estimate;
    let (start, end) = (axis.place(origin), axis.place(value));
    let at = |value: f64| along(axis.place(value));
    let arrow = match bound {
        Bound::Lower => Some("M0-7l9 7-9 7z"),
        Bound::Upper => Some("M0-7l-9 7 9 7z"),
        Bound::Exact | Bound::Neither => None,
    };
    html! {
        line.origin x1=(at(origin)) x2=(at(origin)) y2="100%" {}
        rect.pale[bound != Bound::Exact] x=(along(start.min(end))) width=(along((end - start).abs()))
            y="4" height="14" rx="2" {}
        @if let Some(arrow) = arrow { svg x=(at(value)) y="11" { path d=(arrow) {} } }
        @for &trial in &bar.trials { circle.trial cx=(at(trial)) cy="11" r="2" {} }
        @if let Some((lower, upper)) = interval {
            line.whisker x1=(at(lower)) x2=(at(upper)) y1="11" y2="11" {}
            @for end in [lower, upper] { line.whisker x1=(at(end)) x2=(at(end)) y1="7" y2="15" {} }
        }
    }
}

/// Bars of one length, each divided among `parts`. A row has a name, and a share of 1 for each part.
pub fn shares(title: &str, subtitle: &str, parts: &[&str], rows: &[(String, Vec<f64>)]) -> Markup {
    let axis = Axis::from_zero([1.0]);
    let sample = || html! { rect x="-6" y="-6" width="12" height="12" rx="2" {} };
    let body = html! {
        div.shares { @for (name, shares) in rows {
            span { (name) }
            svg role="img" aria-label=(name) {
                @for (index, (part, &share)) in parts.iter().zip(shares).enumerate() {
                    @let before: f64 = shares[..index].iter().sum();
                    g class=(Colour::Step(index).class()) {
                        title { (part) ": " (percent(share)) }
                        rect x=(along(axis.place(before))) width=(along(axis.place(share))) height="100%" {}
                        @if share >= 0.1 {
                            text x=(along(axis.place(before + share / 2.0))) y="14" {
                                (percent((axis.place(share) * 100.0).round() / 100.0))
                            }
                        }
                    }
                }
            }
        } }
        (legend(parts.iter().enumerate().map(|(index, part)| (Colour::Step(index), sample(), *part))))
    };
    card("wide", title, subtitle, body)
}
