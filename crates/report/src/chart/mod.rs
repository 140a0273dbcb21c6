//! Charts as inline SVG. The style sheet colours them, so that they follow the reader's theme.

mod axis;
mod bars;
mod matrix;
mod plot;
mod trend;

pub use axis::Axis;
pub use bars::{Bar, Bars, shares};
pub use matrix::{Square, matrix};
use maud::{Markup, Render, html};
pub use plot::{Plot, Point, Series, Stroke};
pub use trend::trend;

/// A class of the style sheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Device(usize),
    /// One of five steps that differ in lightness as well as hue.
    Step(usize),
    Neutral,
}

impl Colour {
    fn class(self) -> String {
        match self {
            Self::Device(index) => format!("d{index}"),
            Self::Step(index) => format!("s{}", index % 5),
            Self::Neutral => "neutral".into(),
        }
    }
}

fn card(class: &str, title: &str, subtitle: &str, body: Markup) -> Markup {
    html! { figure class=(class) { figcaption { b { (title) } " " span { (subtitle) } } (body) } }
}

/// Each entry has a sample, drawn about the origin, and a name.
fn legend(entries: impl Iterator<Item = (Colour, Markup, impl Render)>) -> Markup {
    html! {
        ul.legend { @for (colour, sample, name) in entries {
            li { svg class=(colour.class()) viewBox="-11 -6 22 12" aria-hidden="true" { (sample) } (name) }
        } }
    }
}
