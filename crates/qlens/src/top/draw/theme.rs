//! Styles, in the terminal's own palette so that they suit light and dark. Colour only ever repeats
//! what a word, a mark or a weight already says.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::output::{Role, Tone};
use crate::views::GAUGE_MARKS;

pub(super) const PLAIN: Style = Style::new();
pub(super) const STRONG: Style = Style::new().bold();
pub(super) const FAINT: Style = Style::new().dim();
pub(super) const ACCENT: Style = Style::new().cyan().bold();
pub(super) const SELECTED: Style = Style::new().reversed();
pub(super) const GOOD: Style = Style::new().green();
pub(super) const WARNING: Style = Style::new().yellow();
pub(super) const TROUBLE: Style = Style::new().red();

pub(super) fn of(role: Role) -> Style {
    match role {
        Role::Body(Tone::Plain) => PLAIN,
        Role::Body(Tone::Strong) => STRONG,
        Role::Body(Tone::Faint) => FAINT,
        Role::Body(Tone::Trouble) => TROUBLE,
        Role::Command => PLAIN.cyan(),
        Role::Heading => FAINT.underlined(),
        Role::Section => ACCENT,
    }
}

/// A cell of a row that has no tone of its own.
pub(super) fn cell(heading: &str, text: String) -> Vec<Span<'static>> {
    let style = match (heading, text.trim()) {
        ("USE", _) => return text.chars().map(gauge_mark).collect(),
        ("DIAGNOSIS", "healthy") | ("START" | "PROBABLY" | "PLANNED", "now") => GOOD,
        ("DIAGNOSIS", "unknown" | "hosted") => FAINT,
        ("DIAGNOSIS", _) => WARNING,
        ("START" | "PROBABLY" | "PLANNED", "never") => TROUBLE,
        _ => PLAIN,
    };
    vec![Span::styled(text, style)]
}

fn gauge_mark(mark: char) -> Span<'static> {
    let styles = GAUGE_MARKS.into_iter().zip([PLAIN.blue(), GOOD, FAINT]);
    let style = styles.into_iter().find(|(known, _)| *known == mark).map_or(PLAIN, |(_, style)| style);
    Span::styled(mark.to_string(), style)
}
