//! The HTML page. Every string passes through `html!`, which escapes it.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::{
    headline,
    number::counted,
    sections::{self, Section, comparison, environment, findings},
    view::View,
};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; \
                      form-action 'none'";
/// A section's further charts are folded away, which spares both the reader and the browser.
const OPEN_CHARTS: usize = 6;
/// A longer table is folded away.
const OPEN_ROWS: usize = 12;

/// A heading of the page, with what each run has under it.
struct Chapter {
    title: &'static str,
    guide: &'static str,
    parts: Vec<(String, Markup)>,
}

impl Chapter {
    fn of<'a>(sections: impl Iterator<Item = (&'a View<'a>, Section)>) -> Option<Self> {
        let sections: Vec<_> = sections.filter(|(_, section)| !section.is_empty()).collect();
        let Section { title, guide, .. } = sections.first()?.1;
        let parts = sections.iter().map(|(view, section)| (view.title(), body(section))).collect();
        Some(Self { title, guide, parts })
    }

    fn id(&self) -> String {
        self.title.to_lowercase().replace(' ', "-")
    }
}

fn chapters(views: &[View]) -> Vec<Chapter> {
    let compared = Chapter::of(views.iter().skip(1).map(|view| (view, comparison::section(&views[0], view))));
    let measured = sections::OF_A_RUN.map(|make| Chapter::of(views.iter().map(|view| (view, make(view)))));
    let findings = Chapter::of(views.iter().map(|view| (view, findings::section(view))));
    let parts = views.iter().map(|view| (view.title(), environment::html(view))).collect();
    let environment = Chapter { title: "Environment", guide: "", parts };
    let nodes = sections::nodes::section(views);
    let nodes = (!nodes.is_empty()).then(|| Chapter {
        title: nodes.title,
        guide: nodes.guide,
        parts: vec![("All nodes".into(), body(&nodes))],
    });
    nodes
        .into_iter()
        .chain(compared)
        .chain(measured.into_iter().flatten())
        .chain(findings)
        .chain([environment])
        .collect()
}

pub fn html(views: &[View]) -> Markup {
    let title = match views {
        [view] => headline::title(view),
        _ => format!("{} compared", counted(views.len(), "run")),
    };
    let (chapters, are_several) = (chapters(views), views.len() > 1);
    let body = html! {
        header {
            p.brand { "penstock benchmark report" }
            h1 { (title) }
            @for view in views.iter().skip(1) { (headline::changes(&views[0], view)) }
            @for (index, view) in views.iter().enumerate() {
                @if are_several { h3 { @if index == 0 { "Baseline: " } (headline::title(view)) } }
                (headline::html(view))
                @if !are_several { (headline::ratios(view)) }
            }
        }
        nav { @for chapter in &chapters { a href={ "#" (chapter.id()) } { (chapter.title) } } }
        main { @for chapter in &chapters {
            section id=(chapter.id()) {
                h2 { (chapter.title) }
                p.guide { (chapter.guide) }
                @for (run, part) in &chapter.parts { @if are_several { h3 { (run) } } (part) }
            }
        } }
    };
    document(&title, body)
}

/// A whole page.
pub fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · penstock" }
                // Without one, a browser asks the server for an icon.
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) }
        }
    }
}

fn body(section: &Section) -> Markup {
    let (open, folded) = section.charts.split_at(section.charts.len().min(OPEN_CHARTS));
    let grid = |charts: &[Markup]| html! { div.charts { @for chart in charts { (chart) } } };
    html! {
        @for note in &section.notes { p.note { (note) } }
        (grid(open))
        @if !folded.is_empty() { details { summary { (counted(folded.len(), "more chart")) } (grid(folded)) } }
        @for table in section.tables.iter().filter(|table| !table.rows.is_empty()) {
            details open[table.is_chief || (table.rows.len() <= OPEN_ROWS && !table.repeats_charts)] {
                summary { (table.title) " " span { "table of " (counted(table.rows.len(), "row")) } }
                (table.html())
            }
        }
    }
}
