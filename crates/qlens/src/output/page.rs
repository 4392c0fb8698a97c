//! What a view makes: text and tables, before any format's layout and escaping.

use qlens_model::Details;

#[derive(Debug, Default)]
pub(crate) struct Page(pub(super) Vec<Block>);

#[derive(Debug)]
pub(super) enum Block {
    Title(String),
    Text(String),
    /// Of less weight, such as a legend.
    Aside(String),
    /// Labelled sentences.
    Items(Vec<(String, String)>),
    /// To be pasted, so never wrapped.
    Command(String),
    Table(Grid),
}

impl Page {
    fn with(mut self, block: Block) -> Self {
        self.0.push(block);
        self
    }

    pub(crate) fn headed(mut self, heading: String) -> Self {
        self.0.insert(0, Block::Aside(heading));
        self
    }

    pub(crate) fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    /// Its tables keep at most so many.
    pub(super) fn first_rows(mut self, most: Option<usize>) -> Self {
        for (block, most) in self.0.iter_mut().zip(most.iter().cycle()) {
            if let Block::Table(Grid { columns, tones }) = block {
                columns.iter_mut().for_each(|column| column.cells.truncate(*most));
                tones.truncate(*most);
            }
        }
        self
    }

    pub(crate) fn title(self, text: impl Into<String>) -> Self {
        self.with(Block::Title(text.into()))
    }

    pub(crate) fn text(self, text: impl Into<String>) -> Self {
        self.with(Block::Text(text.into()))
    }

    pub(crate) fn aside(self, text: impl Into<String>) -> Self {
        self.with(Block::Aside(text.into()))
    }

    pub(crate) fn command(self, text: impl Into<String>) -> Self {
        self.with(Block::Command(text.into()))
    }

    pub(crate) fn items(self, items: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> Self {
        let items: Vec<_> =
            items.into_iter().map(|(label, text)| (label.to_string(), text.to_string())).collect();
        if items.is_empty() { self } else { self.with(Block::Items(items)) }
    }

    pub(crate) fn table<Row>(self, table: TableBuilder<Row>) -> Self {
        self.with(Block::Table(table.into_grid()))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Trouble,
}

#[derive(Debug, Default)]
pub(crate) struct Grid {
    pub(super) columns: Vec<Column>,
    pub(super) tones: Vec<Tone>,
}

impl Grid {
    pub(crate) fn tone(&self, row: usize) -> Tone {
        self.tones[row]
    }

    /// All of a row, uncut.
    pub(crate) fn cells(&self, row: usize) -> impl Iterator<Item = &str> {
        self.columns.iter().map(move |column| column.cells[row].as_str())
    }
}

#[derive(Debug, Default)]
pub(super) struct Column {
    pub heading: String,
    pub cells: Vec<String>,
    pub is_right: bool,
    /// In a terminal, it heads each run of rows instead of taking up width.
    pub is_section: bool,
    /// In a narrow terminal, the columns of the lowest rank go first. `None` always stays.
    pub rank: Option<u8>,
    /// It goes sooner than have another column cut.
    pub is_spare: bool,
    /// The width that it may be cut to.
    pub least_width: Option<usize>,
}

/// Builds a table column by column. Each modifier applies to the column added last.
pub(crate) struct TableBuilder<'a, Row> {
    rows: &'a [Row],
    grid: Grid,
}

impl<'a, Row> TableBuilder<'a, Row> {
    pub(crate) fn of(rows: &'a [Row]) -> Self {
        Self { rows, grid: Grid { columns: Vec::new(), tones: vec![Tone::Plain; rows.len()] } }
    }

    pub(crate) fn rows(&self) -> &'a [Row] {
        self.rows
    }

    pub(crate) fn column<Text: Into<String>>(
        mut self,
        heading: impl Into<String>,
        cell: impl Fn(&'a Row) -> Text,
    ) -> Self {
        let cells = self.rows.iter().map(|row| cell(row).into()).collect();
        self.grid.columns.push(Column { heading: heading.into(), cells, ..Column::default() });
        self
    }

    pub(crate) fn number(self, heading: impl Into<String>, cell: impl Fn(&'a Row) -> String) -> Self {
        self.column(heading, cell).last(|column| column.is_right = true)
    }

    pub(crate) fn section(self, heading: &str, cell: impl Fn(&'a Row) -> String) -> Self {
        self.column(heading, cell).last(|column| column.is_section = true)
    }

    /// The columns that schedulers add, ranked from `rank` down.
    pub(crate) fn details(mut self, rank: u8, details: impl Fn(&'a Row) -> &'a Details) -> Self {
        let mut headings: Vec<&str> = Vec::new();
        for (heading, _) in self.rows.iter().flat_map(|row| details(row).columns()) {
            if !headings.contains(&&**heading) {
                headings.push(heading);
            }
        }
        for (later, heading) in (0..=u8::MAX).zip(headings) {
            let cell = |row| {
                details(row)
                    .columns()
                    .iter()
                    .find(|(known, _)| *known == heading)
                    .map_or("", |(_, text)| text)
            };
            self = self.column(heading, cell).optional(rank.saturating_sub(later)).last(|column| {
                let is_figure =
                    |cell: &String| cell.chars().all(|c| c.is_ascii_digit() || ".,/%?-GMT".contains(c));
                column.is_right = column.cells.iter().all(is_figure);
                // A cut link or figure is worse than none.
                let is_link = column.cells.iter().any(|cell| cell.contains("://"));
                column.least_width = (!column.is_right && !is_link).then_some(12);
            });
        }
        self
    }

    pub(crate) fn optional(self, rank: u8) -> Self {
        self.last(|column| column.rank = Some(rank))
    }

    pub(crate) fn spare(self, rank: u8) -> Self {
        self.optional(rank).last(|column| column.is_spare = true)
    }

    pub(crate) fn cut_to(self, width: usize) -> Self {
        self.last(|column| column.least_width = Some(width))
    }

    pub(crate) fn tones(mut self, tone: impl Fn(&Row) -> Tone) -> Self {
        self.grid.tones = self.rows.iter().map(tone).collect();
        self
    }

    /// A column that is empty in every row is left out.
    pub(crate) fn into_grid(mut self) -> Grid {
        self.grid.columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        self.grid
    }

    fn last(mut self, change: impl FnOnce(&mut Column)) -> Self {
        self.grid.columns.last_mut().map(change);
        self
    }
}
