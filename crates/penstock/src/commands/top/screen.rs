//! The terminal and its keys.

use std::{io, sync::mpsc, thread};

use penstock_control::client;
use ratatui::{
    DefaultTerminal, Frame,
    crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
    layout::{Constraint, Layout},
    style::Stylize,
    text::Text,
};

use super::{Frames, layout, rates::Section};
use crate::{Failure, signals};

const KEYS: &str = "q quit   1 ports  2 workers  3 stages  4 drops  0 all   arrows scroll";

enum News {
    Frame(Box<Result<[Section; 4], client::Error>>),
    Terminal(io::Result<Event>),
    Stop,
}

struct View {
    /// Or what to say instead.
    sections: Result<[Section; 4], String>,
    /// The one section that is shown, if not all are.
    chosen: Option<usize>,
    first_row: usize,
    height: usize,
}

/// Takes over the terminal until the user leaves.
pub fn show(frames: Frames) -> Result<(), Failure> {
    let (sender, news) = mpsc::channel();
    let stopper = sender.clone();
    signals::on_leave(move || _ = stopper.send(News::Stop))?;
    // Each source has a thread, so that a data plane that does not answer holds up no key.
    let outcome = ratatui::try_init().and_then(|mut terminal| {
        relay(frames.map(|frame| News::Frame(Box::new(frame))), sender.clone())?;
        relay(std::iter::repeat_with(|| News::Terminal(event::read())), sender)?;
        let outcome = follow(&mut terminal, &news);
        // Dropping it would print, and so panic, if the terminal has gone.
        let shown = terminal.show_cursor();
        std::mem::forget(terminal);
        outcome.and(shown)
    });
    outcome
        .and(ratatui::try_restore())
        .map_err(|error| Failure::work(format!("cannot use the terminal: {error}")))
}

fn relay(mut source: impl Iterator<Item = News> + Send + 'static, to: mpsc::Sender<News>) -> io::Result<()> {
    thread::Builder::new().spawn(move || source.try_for_each(|news| to.send(news).ok())).map(drop)
}

fn follow(terminal: &mut DefaultTerminal, news: &mpsc::Receiver<News>) -> io::Result<()> {
    let mut view = View { sections: Err("Measuring...".into()), chosen: None, first_row: 0, height: 0 };
    loop {
        terminal.draw(|frame| view.draw(frame))?;
        match news.recv().unwrap_or(News::Stop) {
            News::Frame(frame) => view.sections = frame.map_err(|error| format!("{error}\nTrying again...")),
            News::Terminal(event) => {
                if event?.as_key_press_event().is_some_and(|key| !view.stays_after(key)) {
                    return Ok(());
                }
            }
            News::Stop => return Ok(()),
        }
    }
}

impl View {
    fn draw(&mut self, frame: &mut Frame) {
        let [body, foot] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        self.height = body.height.into();
        let text: Text = match (&self.sections, self.chosen) {
            (Ok(sections), None) => layout::overview(sections, self.height).into(),
            (Ok(sections), Some(n)) => layout::alone(&sections[n], &mut self.first_row, self.height).into(),
            (Err(notice), _) => notice.as_str().into(),
        };
        frame.render_widget(text, body);
        frame.render_widget(KEYS.dim(), foot);
    }

    fn stays_after(&mut self, key: KeyEvent) -> bool {
        let page = self.height.saturating_sub(1) as isize;
        let mut scroll = |rows| self.first_row = self.first_row.saturating_add_signed(rows);
        match key.code {
            KeyCode::Char('q') => return false,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char(digit @ '1'..='4') => {
                (self.chosen, self.first_row) = (Some(digit as usize - '1' as usize), 0);
            }
            KeyCode::Char('0') | KeyCode::Esc => self.chosen = None,
            KeyCode::Up => scroll(-1),
            KeyCode::Down => scroll(1),
            KeyCode::PageUp => scroll(-page),
            KeyCode::PageDown => scroll(page),
            _ => {}
        }
        true
    }
}
