//! Points and lines between two axes.

use maud::{Markup, html};

use super::{Axis, Colour, card, legend};
use crate::estimate::{Bound, DAGGER, Estimate};

const LEFT: f64 = 52.0;
const RIGHT: f64 = 342.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 190.0;
/// The most that a character of a tick's label takes.
const CHARACTER_WIDTH: f64 = 7.0;
const LABEL_GAP: f64 = 9.0;
const LONGEST_LABEL: usize = 9;

pub struct Point {
    pub x: f64,
    pub y: Estimate,
    /// Shown on hovering. A point without one has no mark.
    pub title: Option<String>,
}

impl Point {
    /// One that only shapes a line.
    pub fn bare(x: f64, value: f64) -> Self {
        Self { x, y: Estimate { value, ..Estimate::default() }, title: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stroke {
    Solid,
    Dashed,
    Dotted,
    /// Marks with no line.
    Dots,
    Crosses,
}

pub struct Series {
    /// For the legend, which leaves out a series without one.
    pub name: String,
    pub colour: Colour,
    pub stroke: Stroke,
    pub points: Vec<Point>,
}

impl Series {
    /// The values that the vertical axis must cover.
    pub fn heights(all: &[Self]) -> impl Iterator<Item = f64> {
        all.iter().flat_map(|series| &series.points).flat_map(|point| point.y.extent())
    }

    fn line(&self, path: &str) -> Markup {
        let class = match self.stroke {
            Stroke::Solid => "line",
            Stroke::Dashed => "line dashed",
            Stroke::Dotted => "line dotted",
            Stroke::Dots | Stroke::Crosses => return html! {},
        };
        html! { path class=(class) d=(path) { title { (self.name) } } }
    }

    /// Marks differ in shape as well as colour, and bounds are hollow.
    fn mark(&self, at: &str, bound: Bound, title: &str) -> Markup {
        let shape = match (bound, self.stroke, self.colour) {
            (_, Stroke::Crosses, _) => "m-3-3l6 6m0-6l-6 6",
            (Bound::Lower, ..) => "m0-5l4.5 8h-9z",
            (Bound::Upper, ..) => "m0 5l4.5-8h-9z",
            (.., Colour::Device(index)) if index % 3 == 1 => "m-2.5-2.5h5v5h-5z",
            (.., Colour::Device(index) | Colour::Step(index)) if index % 3 == 2 => {
                "m0-3.5l3.5 3.5-3.5 3.5-3.5-3.5z"
            }
            _ => "m-2.7 0a2.7 2.7 0 1 0 0-.01z",
        };
        html! { path.mark.hollow[bound != Bound::Exact] d={ "M" (at) (shape) } { title { (title) } } }
    }
}

pub struct Plot<'a> {
    pub x: Axis,
    pub x_title: &'a str,
    pub y: Axis,
    /// Follows the title, and is the place for the unit of `y`.
    pub subtitle: &'a str,
    pub series: Vec<Series>,
}

impl Plot<'_> {
    pub fn draw(mut self, title: &str) -> Markup {
        self.series.retain(|series| !series.points.is_empty());
        let samples = self.series.iter().filter(|series| !series.name.is_empty()).map(|series| {
            let is_marked = series.points.iter().any(|point| point.title.is_some());
            let sample = html! {
                (series.line("M-10 0H10")) @if is_marked { (series.mark("0 0", Bound::Exact, "")) }
            };
            let has_caveats = series.points.iter().any(|point| point.y.has_caveats);
            (series.colour, sample, html! { (series.name) @if has_caveats { (DAGGER) } })
        });
        let body = html! {
            svg.plot viewBox="0 0 360 228" role="img" aria-label={ (title) ": " (self.subtitle) } {
                @for (at, label) in &self.y.ticks {
                    path.grid d={ "M" (LEFT) " " (self.down(*at)) "H" (RIGHT) } {}
                    text.end x=(LEFT - 6.0) y=(self.down(*at)) dy=".35em" { (label) }
                }
                @for (x, label) in self.x_labels() {
                    path.grid d={ "M" (x) " " (TOP) "V" (BOTTOM + 4.0) } {}
                    text x=(x) y=(BOTTOM + 17.0) { (label) }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 34.0) { (self.x_title) }
                @for series in &self.series { (self.trace(series)) }
            }
            (legend(samples))
        };
        card("narrow", title, self.subtitle, body)
    }

    fn across(&self, x: f64) -> f64 {
        ((LEFT + self.x.place(x) * (RIGHT - LEFT)) * 10.0).round() / 10.0
    }

    fn down(&self, y: f64) -> f64 {
        ((BOTTOM - self.y.place(y) * (BOTTOM - TOP)) * 10.0).round() / 10.0
    }

    /// As many as fit without touching.
    fn x_labels(&self) -> Vec<(f64, String)> {
        let mut free_from = 0.0;
        let fit = |(at, label): &(f64, String)| {
            let mut label = label.clone();
            if label.chars().count() > LONGEST_LABEL {
                label = label.chars().take(LONGEST_LABEL - 2).chain(['…']).collect();
            }
            let (x, half) = (self.across(*at), label.chars().count() as f64 * CHARACTER_WIDTH / 2.0);
            (x - half >= free_from).then(|| {
                free_from = x + half + LABEL_GAP;
                (x, label)
            })
        };
        self.x.ticks.iter().filter_map(fit).collect()
    }

    fn trace(&self, series: &Series) -> Markup {
        let at = |x: f64, y: f64| format!("{} {}", self.across(x), self.down(y));
        let corners: Vec<_> = series.points.iter().map(|point| at(point.x, point.y.value)).collect();
        html! {
            g class=(series.colour.class()) {
                (series.line(&format!("M{}", corners.join("L"))))
                @for (point, corner) in series.points.iter().zip(&corners) {
                    @if let Some((lower, upper)) = point.y.interval {
                        path.spread d={ "M" (at(point.x, lower)) "V" (self.down(upper)) } {}
                    }
                    @if let Some(title) = &point.title { (series.mark(corner, point.y.bound, title)) }
                }
            }
        }
    }
}
