//! Which of a listing's rows are shown, in what order, and which is selected.

use std::cmp::Ordering;

use tui_input::Input;

use crate::top::data::{ListedRow, RowId, RowList, SortKey};

/// A line of the list. The numbers are those of a table, and of a row in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::top) enum ListItem {
    Blank,
    Heading(usize),
    Section(usize, usize),
    Row(usize, usize),
}

#[derive(Default)]
pub(in crate::top) struct Rows {
    pub search: Input,
    /// An index in [`RowList::orders`]; `None` is the report's own order.
    pub order: Option<usize>,
    pub is_reversed: bool,
    /// For each table, the rows that are shown.
    pub shown: Vec<Vec<usize>>,
    pub items: Vec<ListItem>,
    /// The first item on the screen.
    pub top: usize,
    /// Where each row stands among the items.
    places: Vec<usize>,
    /// An index in `places`.
    cursor: usize,
    /// What the user last moved to. It is kept while a search hides it.
    chosen: Option<RowId>,
}

impl Rows {
    /// Works out the items anew. `pool` narrows them to that pool's rows.
    pub(super) fn arrange(&mut self, listing: Option<&RowList>, pool: Option<&RowId>) {
        let above = self.place().map_or(usize::MAX, |place| place.saturating_sub(self.top));
        let tables = listing.map_or(&[][..], |listing| &listing.tables);
        self.shown = tables.iter().map(|table| self.pick(&table.entries, pool)).collect();
        (self.items, self.places) = (Vec::new(), Vec::new());
        for (at, (table, rows)) in tables.iter().zip(&self.shown).enumerate() {
            let sections = rows.chunk_by(|a, b| table.entries[*a].section == table.entries[*b].section);
            for (number, section) in sections.enumerate() {
                self.items.extend((!self.items.is_empty()).then_some(ListItem::Blank));
                self.items.extend((number == 0).then_some(ListItem::Heading(at)));
                self.items.push(ListItem::Section(at, section[0]));
                self.places.extend(self.items.len()..self.items.len() + section.len());
                self.items.extend(section.iter().map(|row| ListItem::Row(at, *row)));
                if let Some(chosen) = &self.chosen
                    && let Some(within) =
                        section.iter().position(|row| table.entries[*row].subject == *chosen)
                {
                    self.cursor = self.places.len() - section.len() + within;
                }
            }
        }
        self.cursor = self.cursor.min(self.places.len().saturating_sub(1));
        // The selected row also keeps its line on the screen.
        self.top = self.place().unwrap_or(0).saturating_sub(above);
    }

    fn pick(&self, entries: &[ListedRow], pool: Option<&RowId>) -> Vec<usize> {
        let search = self.search.value();
        let is_shown = |entry: &ListedRow| {
            pool.is_none_or(|pool| (&pool.source, &pool.pool) == (&entry.subject.source, &entry.subject.pool))
                && (search.is_empty() || qlens_report::holds_all(&entry.text, search))
        };
        let mut rows: Vec<usize> = (0..entries.len()).filter(|row| is_shown(&entries[*row])).collect();
        for section in rows.chunk_by_mut(|a, b| entries[*a].section == entries[*b].section) {
            match self.order {
                Some(order) => {
                    section.sort_by(|a, b| self.compare(&entries[*a].keys[order], &entries[*b].keys[order]))
                }
                None if self.is_reversed => section.reverse(),
                None => {}
            }
        }
        rows
    }

    /// What is unknown comes last, in either direction.
    fn compare(&self, a: &Option<SortKey>, b: &Option<SortKey>) -> Ordering {
        match (a, b) {
            (Some(a), Some(b)) if self.is_reversed => b.cmp(a),
            (Some(a), Some(b)) => a.cmp(b),
            _ => a.is_none().cmp(&b.is_none()),
        }
    }

    /// The selected row's index among the items.
    pub(in crate::top) fn place(&self) -> Option<usize> {
        self.places.get(self.cursor).copied()
    }

    /// The selected row's number, and how many there are.
    pub(in crate::top) fn progress(&self) -> (usize, usize) {
        (self.cursor + 1, self.places.len())
    }

    pub(in crate::top) fn selected<'a>(&self, listing: &'a RowList) -> Option<&'a ListedRow> {
        match self.items[self.place()?] {
            ListItem::Row(table, row) => Some(&listing.tables[table].entries[row]),
            _ => None,
        }
    }

    pub(super) fn step(&mut self, by: isize, listing: &RowList) {
        self.cursor = self.cursor.saturating_add_signed(by).min(self.places.len().saturating_sub(1));
        self.hold(listing);
    }

    /// From now on, the selection follows the row that it is on.
    pub(super) fn hold(&mut self, listing: &RowList) {
        self.chosen = self.selected(listing).map(|entry| entry.subject.clone());
    }

    pub(super) fn rewind(&mut self) {
        (self.cursor, self.top, self.chosen) = (0, 0, None);
    }
}
