//! Pages as GitHub-flavoured Markdown, ready to paste into a pull request.

use std::io::{self, Write};

use super::inert::{for_markdown, for_terminal};
use super::page::{Block, Column, Grid, Page};

/// The one column whose cells are links that qlens made, not text that a user wrote.
const LINK_HEADING: &str = "LINK";

pub(super) fn write(out: &mut impl Write, page: &Page) -> io::Result<()> {
    for (index, block) in page.0.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        match block {
            Block::Title(title) => writeln!(out, "### {}", for_markdown(title))?,
            Block::Text(text) | Block::Aside(text) => writeln!(out, "{}", for_markdown(text))?,
            Block::Command(command) => writeln!(out, "~~~sh\n{}\n~~~", for_terminal(command))?,
            Block::Table(grid) => table(out, grid)?,
            Block::Items(items) => {
                for (label, text) in items {
                    let is_named = label.contains(char::is_alphanumeric);
                    let label =
                        if is_named { format!("**{}** ", for_markdown(label.trim())) } else { String::new() };
                    writeln!(out, "- {label}{}", for_markdown(text))?;
                }
            }
        }
    }
    Ok(())
}

fn table(out: &mut impl Write, grid: &Grid) -> io::Result<()> {
    let mut line = |cell: &dyn Fn(&Column) -> String| {
        writeln!(out, "| {} |", grid.columns.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    line(&|column| for_markdown(&column.heading))?;
    line(&|column| if column.is_right { "--:" } else { "---" }.to_owned())?;
    (0..grid.tones.len()).try_for_each(|row| line(&|column| cell(column, &column.cells[row])))
}

fn cell(column: &Column, text: &str) -> String {
    let is_plain_url =
        text.starts_with("http") && text.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-?=%".contains(c));
    if column.heading == LINK_HEADING && is_plain_url {
        return format!("[open]({text})");
    }
    // Indents show the shape of a tree, and Markdown would drop plain spaces.
    let body = text.trim_start_matches(' ');
    "&nbsp;".repeat(text.len() - body.len()) + &for_markdown(body)
}
