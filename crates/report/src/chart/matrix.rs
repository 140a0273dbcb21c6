//! Figures in rows and columns, each shaded by its size.

use maud::{Markup, html};

use super::card;

/// Of the ink's colour, behind the largest figure. Any more would hide the text.
const DEEPEST: f64 = 55.0;

#[derive(Default)]
pub struct Square {
    pub text: String,
    pub value: Option<f64>,
    /// Shown on hovering.
    pub title: Option<String>,
}

/// `axes` name the rows, and the columns.
pub fn matrix(
    title: &str,
    unit: &str,
    [down, along]: [&str; 2],
    columns: &[u32],
    lines: &[(String, Vec<Square>)],
) -> Markup {
    let most =
        lines.iter().flat_map(|line| &line.1).filter_map(|it| it.value).fold(f64::MIN_POSITIVE, f64::max);
    let shade = |value: f64| format!("--shade:{:.0}%", DEEPEST * (value / most).clamp(0.0, 1.0));
    let body = html! {
        div.scroll tabindex="0" { table.matrix {
            thead {
                tr { th {} th colspan=(columns.len()) { (along) } }
                tr { th { (down) } @for column in columns { th { (column) } } }
            }
            tbody { @for (name, squares) in lines { tr {
                th { (name) }
                @for square in squares {
                    td.absent[square.value.is_none()] style=[square.value.map(shade)] title=[&square.title] {
                        (square.text)
                    }
                }
            } } }
        } }
    };
    card(if columns.len() > 3 { "wide" } else { "narrow" }, title, unit, body)
}
