//! Pages as lines of text, for a terminal or a pipe.

use std::io::{self, Write};

use console::{Alignment, Style, measure_text_width, pad_str};

use super::inert::for_terminal;
use super::layout::{GAP, Layout, Widths};
use super::page::{Block, Grid, Page, Tone};

/// What a line is, which decides how it looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Body(Tone),
    Command,
    Heading,
    Section,
}

const PLAIN: Role = Role::Body(Tone::Plain);

pub(super) fn write(out: &mut impl Write, page: &Page, width: Option<usize>) -> io::Result<()> {
    typeset(page, width, &mut |role, text| {
        let style = match role {
            Role::Body(Tone::Plain) => Style::new(),
            Role::Body(Tone::Strong) => Style::new().bold(),
            Role::Body(Tone::Faint) => Style::new().dim(),
            Role::Body(Tone::Trouble) => Style::new().red(),
            Role::Command => Style::new().cyan(),
            Role::Heading => Style::new().underlined(),
            Role::Section => Style::new().bold().cyan(),
        };
        writeln!(out, "{}", style.apply_to(text))
    })
}

/// Hands on each line, or each wrapped paragraph, with users' text made inert.
pub(crate) fn typeset<E>(
    page: &Page,
    width: Option<usize>,
    emit: &mut impl FnMut(Role, &str) -> Result<(), E>,
) -> Result<(), E> {
    let text = |text: &str, indent| wrapped(&for_terminal(text), width, indent);
    let mut previous: Option<&Block> = None;
    for block in &page.0 {
        if !matches!(
            (previous, block),
            (None | Some(Block::Title(_)), _)
                | (_, Block::Command(_))
                | (Some(Block::Command(_) | Block::Text(_)), Block::Text(_))
        ) {
            emit(PLAIN, "")?;
        }
        match block {
            Block::Title(title) => emit(Role::Body(Tone::Strong), &text(title, 0))?,
            Block::Text(sentence) => emit(PLAIN, &text(sentence, 0))?,
            Block::Aside(sentence) => emit(Role::Body(Tone::Faint), &text(sentence, 0))?,
            Block::Command(command) => emit(Role::Command, &format!("    {}", for_terminal(command)))?,
            Block::Table(grid) => table(grid, width, emit)?,
            Block::Items(items) => {
                let labels = items.iter().map(|(label, _)| measure_text_width(&for_terminal(label)));
                let label_width = labels.max().unwrap_or(0).min(width.unwrap_or(usize::MAX) / 3);
                for (label, sentence) in items {
                    let label =
                        pad_str(&for_terminal(label), label_width, Alignment::Left, None).into_owned();
                    let sentence = text(sentence, measure_text_width(&label) + GAP.len());
                    emit(PLAIN, format!("{label}{GAP}{sentence}").trim_end())?;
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

fn table<E>(
    grid: &Grid,
    width: Option<usize>,
    emit: &mut impl FnMut(Role, &str) -> Result<(), E>,
) -> Result<(), E> {
    let rows: Vec<usize> = (0..grid.tones.len()).collect();
    let layout = Layout::new(grid, &Widths::of(grid), &rows, width);
    emit(Role::Heading, &layout.heading())?;
    let sections = grid.columns.iter().find(|column| column.is_section).map(|column| &column.cells);
    for row in rows {
        if let Some(sections) = sections.filter(|sections| row == 0 || sections[row - 1] != sections[row]) {
            if row > 0 {
                emit(PLAIN, "")?;
            }
            emit(Role::Section, &for_terminal(&sections[row]))?;
        }
        emit(Role::Body(grid.tone(row)), &layout.row(row))?;
    }
    Ok(())
}
