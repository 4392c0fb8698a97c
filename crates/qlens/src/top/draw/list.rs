//! The rows of a tab. Only those on the screen are formatted, however long the queue is.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::theme::{self, ACCENT, SELECTED};
use crate::output::inert::for_terminal;
use crate::output::{GAP, Layout, Role, Tone};
use crate::top::data::RowList;
use crate::top::state::{ListItem, Rows};

/// The heading and the section stay at the top while their rows scroll.
pub(super) const PINNED: usize = 2;
/// Holds the mark for "selected" or "mine".
const GUTTER: usize = 2;

/// `marks_mine` is false where every row is the viewer's.
pub(super) fn draw(frame: &mut Frame, area: Rect, listing: &RowList, rows: &mut Rows, marks_mine: bool) {
    let (height, selected) = (usize::from(area.height), rows.place().unwrap_or(0));
    let last_top = rows.items.len().saturating_sub(height);
    rows.top = rows
        .top
        .min(last_top)
        .min(selected.saturating_sub(PINNED))
        .max((selected + 1).saturating_sub(height));

    let room = Some(usize::from(area.width).saturating_sub(GUTTER));
    let tables = listing.tables.iter().zip(&rows.shown);
    let layouts: Vec<Layout> =
        tables.map(|(table, shown)| Layout::new(&table.grid, &table.widths, shown, room)).collect();
    for (area, (at, item)) in area.rows().zip((rows.top..).zip(visible(rows, height))) {
        let indented = |text: &str, role| {
            Line::from(vec![Span::raw(" ".repeat(GUTTER)), Span::styled(text.to_owned(), theme::of(role))])
        };
        let line = match item {
            ListItem::Blank => continue,
            ListItem::Heading(table) => indented(&layouts[table].heading(), Role::Heading),
            ListItem::Section(table, row) => {
                indented(&for_terminal(&listing.tables[table].entries[row].section), Role::Section)
            }
            ListItem::Row(table, row) => {
                let (listed, layout) = (&listing.tables[table], &layouts[table]);
                let tone = Some(listed.grid.tone(row)).filter(|tone| marks_mine || *tone != Tone::Strong);
                let is_marked = marks_mine && listed.entries[row].is_mine;
                row_line(layout, row, tone.unwrap_or_default(), is_marked, at == selected)
            }
        };
        frame.render_widget(line, area);
    }
}

/// The items on the screen, where the first give way to the heads of those below them.
fn visible(rows: &Rows, height: usize) -> Vec<ListItem> {
    let mut items: Vec<ListItem> = rows.items.iter().skip(rows.top).take(height).copied().collect();
    match items[..] {
        [_, _, ListItem::Row(table, row), ..] | [_, ListItem::Row(table, row), ListItem::Blank, ..] => {
            items[..PINNED].copy_from_slice(&[ListItem::Heading(table), ListItem::Section(table, row)]);
        }
        [_, _, ListItem::Section(table, _), ..] if items[1] == ListItem::Blank => {
            items[0] = ListItem::Heading(table)
        }
        [_, _, ListItem::Section(..) | ListItem::Heading(_), ..] => items[0] = ListItem::Blank,
        _ => {}
    }
    // Nor is a head left at the bottom without its rows.
    while items.pop_if(|item| !matches!(item, ListItem::Row(..))).is_some() {}
    items
}

fn row_line(layout: &Layout, row: usize, tone: Tone, is_mine: bool, is_selected: bool) -> Line<'static> {
    let mut line = Line::from(match (is_selected, is_mine) {
        (true, _) => Span::raw("› "),
        (false, true) => Span::styled("• ", ACCENT),
        (false, false) => Span::raw("  "),
    });
    for (heading, text) in layout.cells(row) {
        if is_selected || tone == Tone::Trouble {
            line.push_span(text);
        } else {
            line.extend(theme::cell(heading, text));
        }
        line.push_span(GAP);
    }
    line.style(if is_selected { SELECTED } else { theme::of(Role::Body(tone)) })
}
