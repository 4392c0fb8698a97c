//! A page of the command line's own views, scrolled.

use std::convert::Infallible;

use console::truncate_str;
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::theme;
use crate::output::inert::for_terminal;
use crate::output::{Page, Role, typeset};

/// Gives the words for how far it is scrolled.
pub(super) fn draw(frame: &mut Frame, area: Rect, page: &Page, scroll: &mut usize) -> String {
    let area = area.inner(Margin::new(1, 0));
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let mut lines = Vec::new();
    let Ok(()) = typeset::<Infallible>(page, Some(width), &mut |role, text| {
        let styled = |text: &str| Line::styled(text.to_owned(), theme::of(role));
        if role == Role::Command {
            // A shell would wrap it, but here it would run off the edge.
            let options = textwrap::Options::new(width.saturating_sub(2)).subsequent_indent("      ");
            let parts = textwrap::wrap(
                text,
                options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
            );
            lines.extend(parts.join(" \\\n").split('\n').map(styled));
        } else {
            lines.extend(text.split('\n').map(styled));
        }
        Ok(())
    });
    let all = lines.len();
    *scroll = (*scroll).min(all.saturating_sub(height));
    frame.render_widget(
        Paragraph::new(lines.into_iter().skip(*scroll).take(height).collect::<Vec<_>>()),
        area,
    );
    match all.saturating_sub(*scroll + height) {
        0 if *scroll == 0 => String::new(),
        0 => "end".into(),
        more => format!("↓ {more} more"),
    }
}

/// Inert text in at most `most` lines, the last of which shows if it was cut.
pub(super) fn clipped(text: &str, width: usize, most: usize) -> Vec<String> {
    let text = for_terminal(text);
    let options = textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut lines: Vec<String> = textwrap::wrap(&text, options).into_iter().map(Into::into).collect();
    if lines.len() > most {
        let rest = lines.split_off(most.saturating_sub(1)).join(" ");
        lines.push(truncate_str(&rest, width, "…").into_owned());
    }
    lines
}
