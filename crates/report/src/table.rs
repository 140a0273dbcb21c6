//! Text in rows and columns, as HTML or Markdown.

use maud::{Markup, html};

use crate::number::MISSING;

pub struct Table {
    pub title: String,
    headings: Vec<String>,
    /// How many columns, from the left, hold words rather than figures.
    word_columns: usize,
    pub rows: Vec<Vec<String>>,
    /// Whether it only repeats the charts, so that the page folds it away.
    pub repeats_charts: bool,
    /// Whether it is its section's chief result, which the page shows however long it is.
    pub is_chief: bool,
}

impl Table {
    /// Each row needs a cell for each heading. A column whose cells are all empty is left out.
    pub fn new(title: &str, words: &[impl ToString], figures: &[&str]) -> Self {
        let headings = words.iter().map(ToString::to_string).chain(figures.iter().map(ToString::to_string));
        Self {
            title: title.into(),
            headings: headings.collect(),
            word_columns: words.len(),
            rows: Vec::new(),
            repeats_charts: false,
            is_chief: false,
        }
    }

    pub fn repeating_charts(self) -> Self {
        Self { repeats_charts: true, ..self }
    }

    pub fn chief(self) -> Self {
        Self { is_chief: true, ..self }
    }

    fn columns(&self) -> Vec<usize> {
        (0..self.headings.len())
            .filter(|&column| self.rows.iter().any(|row| !row[column].is_empty()))
            .collect()
    }

    /// The headings and then the rows, without the columns that are empty.
    pub fn lines(&self) -> Vec<Vec<String>> {
        let columns = self.columns();
        let line = |cells: &Vec<String>| columns.iter().map(|&column| cells[column].clone()).collect();
        [&self.headings].into_iter().chain(&self.rows).map(line).collect()
    }

    pub fn html(&self) -> Markup {
        let columns = self.columns();
        let class = |column: usize| (column < self.word_columns).then_some("words");
        html! {
            div.scroll tabindex="0" { table {
                thead { tr { @for &column in &columns {
                    th class=[class(column)] { (self.headings[column]) }
                } } }
                tbody { @for row in &self.rows { tr { @for &column in &columns {
                    td class=[class(column)] {
                        @if row[column].is_empty() { (MISSING) } @else { (row[column]) }
                    }
                } } } }
            } }
        }
    }

    pub fn markdown(&self) -> String {
        let columns = self.columns();
        let line = |cells: &Vec<String>| {
            let cells = columns.iter().map(|&column| format!("| {} ", as_markdown(&cells[column])));
            cells.collect::<String>() + "|\n"
        };
        let rule = columns.iter().map(|&column| if column < self.word_columns { "|---" } else { "|--:" });
        line(&self.headings)
            + &rule.collect::<String>()
            + "|\n"
            + &self.rows.iter().map(line).collect::<String>()
    }
}

/// Markdown that reads as `text`, on one line. It must not begin a line.
pub fn as_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => escaped.extend(['\\', character]),
            _ if character.is_control() => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    // GitHub would make links of these.
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}
