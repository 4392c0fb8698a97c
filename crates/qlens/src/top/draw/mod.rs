//! Showing the state. Drawing changes nothing in it but how far things are scrolled.

mod body;
mod footer;
mod header;
mod list;
mod prose;
mod theme;

use jiff::Timestamp;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::widgets::{Paragraph, Wrap};

use super::state::Dashboard;

const SMALLEST: (u16, u16) = (30, 8);
/// Below this height, the selected row's caption gives way to more rows.
const HEIGHT_FOR_CAPTION: u16 = 16;

pub(super) fn all(frame: &mut Frame, app: &mut Dashboard, now: Timestamp) {
    let area = frame.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let text = format!("Too small: top needs {}x{}. q quits.", SMALLEST.0, SMALLEST.1);
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), area);
    }
    let header = header::lines(app, now, area);
    let has_caption = area.height >= HEIGHT_FOR_CAPTION && footer::caption_entry(app).is_some();
    let [top, body, rule, caption, events, keys] = area.layout(&Layout::vertical([
        Constraint::Length(header.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(1),
        Constraint::Length(if has_caption { 2 } else { 0 }),
        Constraint::Length(u16::from(!app.events.latest.is_empty())),
        Constraint::Length(1),
    ]));
    frame.render_widget(Paragraph::new(header), top);
    app.page_height = usize::from(body.height).saturating_sub(list::PINNED);
    let progress = body::draw(frame, body, app);
    footer::rule(frame, rule, app, &progress);
    footer::caption(frame, caption, app);
    footer::events(frame, events, app);
    footer::keys(frame, keys, app);
}
