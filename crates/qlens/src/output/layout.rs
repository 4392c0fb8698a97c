//! Fitting a table to a width. Table crates wrap or cut every column alike, but at 80 columns a
//! queue reads better if the least useful columns go and the rest stay whole.

use console::{measure_text_width, truncate_str};

use super::inert::for_terminal;
use super::page::{Column, Grid};

pub(crate) const GAP: &str = "  ";
/// One long name must not push every other column off a wide screen.
const WIDEST_CUTTABLE: usize = 48;

/// The width of each cell, by column. Measuring is the slow part, so a table that is laid out again
/// and again keeps these.
pub(crate) struct Widths(Vec<Vec<usize>>);

impl Widths {
    pub(crate) fn of(grid: &Grid) -> Self {
        let width = |cell: &String| width_of(&for_terminal(cell));
        Self(grid.columns.iter().map(|column| column.cells.iter().map(width).collect()).collect())
    }
}

/// The columns that fit, each with its width.
pub(crate) struct Layout<'a>(Vec<Laid<'a>>);

struct Laid<'a> {
    column: &'a Column,
    width: usize,
    least: usize,
    /// A longer cell is written whole, and pushes the rest of its own row on.
    overflows: bool,
}

impl<'a> Layout<'a> {
    /// For just these `rows`. With no `room`, nothing is cut.
    pub(crate) fn new(grid: &'a Grid, widths: &Widths, rows: &[usize], room: Option<usize>) -> Self {
        let measured = |(column, widths): (&'a Column, &Vec<usize>)| {
            let widest = rows.iter().map(|row| widths[*row]).max().filter(|widest| *widest > 0)?;
            let heading = measure_text_width(&column.heading);
            let width = widest.max(heading);
            let least = column.least_width.map_or(width, |least| least.max(heading).min(width));
            let usual =
                || rows.iter().map(|row| widths[*row]).filter(|width| *width <= WIDEST_CUTTABLE).max();
            let width = match room {
                Some(_) => width.min(WIDEST_CUTTABLE).max(least),
                None => usual().unwrap_or(0).max(heading),
            };
            Some(Laid { column, width, least, overflows: room.is_none() })
        };
        let columns = grid.columns.iter().zip(&widths.0).filter(|(column, _)| !column.is_section);
        let mut layout = Self(columns.filter_map(measured).collect());
        if let Some(room) = room {
            layout.narrow_to(room);
        }
        layout
    }

    fn narrow_to(&mut self, room: usize) {
        while self.total(|laid| laid.least) > room && self.drop_one(|_| true) {}
        while self.total(|laid| laid.width) > room && self.drop_one(|column| column.is_spare) {}
        while self.total(|laid| laid.width) > room {
            let cuttable = self.0.iter_mut().filter(|laid| laid.width > laid.least);
            let Some(widest) = cuttable.max_by_key(|laid| laid.width) else { break };
            widest.width -= 1;
        }
    }

    fn total(&self, width: fn(&Laid) -> usize) -> usize {
        self.0.iter().map(|laid| width(laid) + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
    }

    /// Drops the optional column of the lowest rank, if there is one.
    fn drop_one(&mut self, may_go: fn(&Column) -> bool) -> bool {
        let candidates = self.0.iter().enumerate().rev().filter(|(_, laid)| may_go(laid.column));
        let lowest =
            candidates.filter_map(|(at, laid)| Some((laid.column.rank?, at))).min_by_key(|one| one.0);
        lowest.map(|(_, at)| self.0.remove(at)).is_some()
    }

    pub(crate) fn heading(&self) -> String {
        self.line(|column| &column.heading)
    }

    /// Each cell of a row, cut or padded, after its column's heading.
    pub(crate) fn cells(&self, row: usize) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(move |laid| {
            let mut cell = String::new();
            laid.write(&laid.column.cells[row], &mut cell);
            (laid.column.heading.as_str(), cell)
        })
    }

    pub(super) fn row(&self, row: usize) -> String {
        self.line(|column| &column.cells[row])
    }

    fn line(&self, cell: impl Fn(&Column) -> &String) -> String {
        let mut line = String::with_capacity(self.total(|laid| laid.width) + GAP.len());
        for laid in &self.0 {
            laid.write(cell(laid.column), &mut line);
            line.push_str(GAP);
        }
        line.truncate(line.trim_end().len());
        line
    }
}

impl Laid<'_> {
    /// Cut or padded to the column's width.
    fn write(&self, text: &str, line: &mut String) {
        let text = for_terminal(text);
        let text = if width_of(&text) > self.width && !self.overflows {
            truncate_str(&text, self.width, "…")
        } else {
            (&*text).into()
        };
        let spare = self.width.saturating_sub(width_of(&text));
        let (before, after) = if self.column.is_right { (spare, 0) } else { (0, spare) };
        line.extend(std::iter::repeat_n(' ', before));
        line.push_str(&text);
        line.extend(std::iter::repeat_n(' ', after));
    }
}

/// Of text that is inert already.
fn width_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { measure_text_width(text) }
}
