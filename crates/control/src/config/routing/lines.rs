//! Cuts a route file, or the `routes` list, into routes. Nothing is allocated for a line.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use super::table::Table;
use crate::config::{Fault, Mistake, Value};

/// Room for the most hops, each at its longest.
const MOST_ROUTE_BYTES: usize = 16 << 10;
/// This also keeps line numbers within 32 bits.
const MOST_FILE_BYTES: u64 = 3 << 30;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn read_list<'a>(file: &'a Path, list: &[Value], table: &mut Table<'a>) -> Result<(), Mistake> {
    let mut routes = Joiner::new(file, table);
    for item in list {
        for line in item.text("192.0.2.0/24 via 10.0.0.2")?.lines() {
            routes.take_line(line.as_bytes(), item.line())?;
        }
    }
    routes.end_route()
}

/// `name` is where the configuration names the file.
pub fn read_file<'a>(path: &'a Path, name: Value, table: &mut Table<'a>) -> Result<(), Mistake> {
    let unreadable = |error: io::Error| {
        let hint = "name a text file of routes; a relative path starts from this file's folder";
        name.mistake(format!("cannot read `{}`: {error}", path.display()), hint)
    };
    let mut reader =
        BufReader::with_capacity(64 << 10, open(path).map_err(unreadable)?.take(MOST_FILE_BYTES));
    let mut routes = Joiner::new(path, table);
    let routes_before = routes.table.len();
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let mut bounded = reader.by_ref().take(MOST_ROUTE_BYTES as u64 + 1);
        if bounded.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            break;
        }
        // If an address comes next, no `nexthop` line continues this one.
        let is_whole_route =
            line.ends_with(b"\n") && reader.buffer().first().is_some_and(u8::is_ascii_hexdigit);
        if is_whole_route && let Some(route) = routes.table.recognise(&line) {
            routes.end_route()?;
            routes.table.add(route, number)?;
        } else {
            routes.take_line(&line, number)?;
        }
    }
    routes.end_route()?;
    if table.len() == routes_before {
        table
            .warnings
            .add(|| name.mistake(format!("`{}` has no routes", path.display()), "check what wrote it"));
    }
    Ok(())
}

/// Opens only what is sure to end: a pipe or a device might not.
fn open(path: &Path) -> io::Result<File> {
    match fs::metadata(path)? {
        found if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        found if found.len() > MOST_FILE_BYTES => {
            Err(io::Error::other(format!("it is larger than {} GiB", MOST_FILE_BYTES >> 30)))
        }
        _ => File::open(path),
    }
}

/// Holds each route back until it is clear that no `nexthop` line follows.
struct Joiner<'t, 'a> {
    file: &'a Path,
    table: &'t mut Table<'a>,
    route: String,
    /// The number of each line in `route`, and where it ends there.
    lines: Vec<(u32, usize)>,
}

impl<'t, 'a> Joiner<'t, 'a> {
    fn new(file: &'a Path, table: &'t mut Table<'a>) -> Self {
        table.begin_file(file);
        Self { file, table, route: String::new(), lines: Vec::new() }
    }

    fn take_line(&mut self, line: &[u8], number: u32) -> Result<(), Mistake> {
        let text = content(line);
        if text == Ok("") {
            return Ok(());
        } else if !text.as_ref().is_ok_and(|text| text.starts_with("nexthop")) {
            self.end_route()?;
        } else if self.route.len() > MOST_ROUTE_BYTES {
            self.end_route()?;
            return Err(too_long().at(self.file, number));
        } else if !self.route.is_empty() {
            self.route.push(' ');
        }
        self.route.push_str(text.map_err(|fault| fault.at(self.file, number))?);
        self.lines.push((number, self.route.len()));
        Ok(())
    }

    #[inline]
    fn end_route(&mut self) -> Result<(), Mistake> {
        if let Some(&(first_line, _)) = self.lines.first() {
            let route =
                self.table.targets.parse(&self.route).map_err(|fault| self.place(fault, first_line))?;
            if let Some(route) = route {
                self.table.add(route, first_line)?;
            }
            self.route.clear();
            self.lines.clear();
        }
        Ok(())
    }

    /// Puts `fault` at the first line by which the route has it.
    #[cold]
    fn place(&mut self, fault: Fault, first_line: u32) -> Mistake {
        let has_it = |&&(_, end): &&(u32, usize)| {
            self.table.targets.parse(&self.route[..end]).is_err_and(|found| found == fault)
        };
        let line = self.lines.iter().find(has_it).map_or(first_line, |&(line, _)| line);
        fault.at(self.file, line)
    }
}

/// A line without its comment, which may be in any encoding, and without the space around it.
fn content(line: &[u8]) -> Result<&str, Fault> {
    // Files that were joined with `cat` have marks in the middle.
    let mut text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii_end();
    if let Some(end) = memchr::memchr3(b'#', b'\r', 0, text) {
        // Where a lone CR ends lines, a comment would swallow the whole file.
        if memchr::memchr2(b'\r', 0, &text[end..]).is_some() {
            return Err(Fault::not_text());
        }
        text = &text[..end];
    }
    if line.len() > MOST_ROUTE_BYTES {
        return Err(too_long());
    }
    str::from_utf8(text).map(str::trim).map_err(|_| Fault::not_text())
}

fn too_long() -> Fault {
    Fault::new(
        format!("the line or route is longer than {} KiB", MOST_ROUTE_BYTES >> 10),
        "write one route on each line",
    )
}
