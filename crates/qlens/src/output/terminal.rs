//! Pages as plain text. Table crates wrap or cut every column alike, but at 80 columns a queue
//! reads better if the least useful columns go and the rest stay whole.

use std::borrow::Cow;
use std::io::{self, Write};

use console::{Alignment, Style, measure_text_width, pad_str, style, truncate_str};

use super::inert::for_terminal;
use super::page::{Block, Column, Grid, Page, Tone};

const GAP: &str = "  ";
/// One long name must not push every other column off a wide screen.
const WIDEST_CUTTABLE: usize = 48;

pub(super) fn write(out: &mut impl Write, page: &Page, width: Option<usize>) -> io::Result<()> {
    let text = |text: &str, indent| wrapped(&for_terminal(text), width, indent);
    let mut previous: Option<&Block> = None;
    for block in &page.0 {
        if !matches!(
            (previous, block),
            (None | Some(Block::Title(_)), _)
                | (_, Block::Command(_))
                | (Some(Block::Command(_)), Block::Text(_))
        ) {
            writeln!(out)?;
        }
        match block {
            Block::Title(title) => writeln!(out, "{}", style(text(title, 0)).bold())?,
            Block::Text(sentence) => writeln!(out, "{}", text(sentence, 0))?,
            Block::Aside(sentence) => writeln!(out, "{}", style(text(sentence, 0)).dim())?,
            Block::Command(command) => writeln!(out, "    {}", style(for_terminal(command)).cyan())?,
            Block::Table(grid) => table(out, grid, width)?,
            Block::Items(items) => {
                let labels = items.iter().map(|(label, _)| measure_text_width(&for_terminal(label)));
                let label_width = labels.max().unwrap_or(0).min(width.unwrap_or(usize::MAX) / 3);
                for (label, sentence) in items {
                    let label =
                        pad_str(&for_terminal(label), label_width, Alignment::Left, None).into_owned();
                    writeln!(out, "{label}{GAP}{}", text(sentence, measure_text_width(&label) + GAP.len()))?;
                }
            }
        }
        previous = Some(block);
    }
    Ok(())
}

/// Text that goes on from column `indent`, and stays there on later lines.
pub(super) fn wrapped(text: &str, width: Option<usize>, indent: usize) -> String {
    let Some(width) = width else { return text.to_owned() };
    let options = textwrap::Options::new(width.saturating_sub(indent).max(10));
    let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).join(&format!("\n{:indent$}", ""))
}

struct Laid<'a> {
    column: &'a Column,
    cells: Vec<Cow<'a, str>>,
    width: usize,
    least: usize,
}

fn lay_out<'a>(columns: impl Iterator<Item = &'a Column>, room: Option<usize>) -> Vec<Laid<'a>> {
    let measured = |column: &'a Column| {
        let cells: Vec<Cow<str>> = column.cells.iter().map(|cell| for_terminal(cell)).collect();
        let heading = measure_text_width(&column.heading);
        let width = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0).max(heading);
        let least = column.least_width.map_or(width, |least| least.max(heading).min(width));
        Laid {
            column,
            cells,
            width: if room.is_some() { width.min(WIDEST_CUTTABLE).max(least) } else { width },
            least,
        }
    };
    let mut laid: Vec<Laid> = columns.map(measured).collect();
    let Some(room) = room else { return laid };
    let total = |laid: &[Laid], width: fn(&Laid) -> usize| {
        laid.iter().map(|laid| width(laid) + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
    };
    while total(&laid, |laid| laid.least) > room {
        let optional = laid.iter().enumerate().rev().filter_map(|(at, laid)| Some((laid.column.rank?, at)));
        let Some((_, at)) = optional.min_by_key(|(rank, _)| *rank) else { break };
        laid.remove(at);
    }
    while total(&laid, |laid| laid.width) > room {
        let Some(widest) =
            laid.iter_mut().filter(|laid| laid.width > laid.least).max_by_key(|laid| laid.width)
        else {
            break;
        };
        widest.width -= 1;
    }
    laid
}

fn table(out: &mut impl Write, grid: &Grid, width: Option<usize>) -> io::Result<()> {
    let laid = lay_out(grid.columns.iter().filter(|column| !column.is_section), width);
    let line = |cell_of: &dyn Fn(&Laid) -> String| {
        let cell = |laid: &Laid| {
            let alignment = if laid.column.is_right { Alignment::Right } else { Alignment::Left };
            pad_str(&truncate_str(&cell_of(laid), laid.width, "…"), laid.width, alignment, None).into_owned()
        };
        laid.iter().map(cell).collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    writeln!(out, "{}", style(line(&|laid| for_terminal(&laid.column.heading).into_owned())).underlined())?;
    let sections = grid.columns.iter().find(|column| column.is_section).map(|column| &column.cells);
    for (row, tone) in grid.tones.iter().enumerate() {
        if let Some(sections) = sections.filter(|sections| row == 0 || sections[row - 1] != sections[row]) {
            writeln!(
                out,
                "{}{}",
                if row > 0 { "\n" } else { "" },
                style(for_terminal(&sections[row])).bold().cyan()
            )?;
        }
        let style = match tone {
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Faint => Style::new().dim(),
            Tone::Trouble => Style::new().red(),
        };
        writeln!(out, "{}", style.apply_to(line(&|laid| laid.cells[row].to_string())))?;
    }
    Ok(())
}
