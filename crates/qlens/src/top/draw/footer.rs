//! The bottom of the screen: what narrows the rows, the selected row in full, and the keys.

use qlens_model::words;
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use tui_input::Input;

use super::prose;
use super::theme::{ACCENT, FAINT, STRONG, TROUBLE, WARNING};
use crate::output::inert::for_terminal;
use crate::top::data::ListedRow;
use crate::top::state::{Dashboard, Tab};

pub(super) fn rule(frame: &mut Frame, area: Rect, app: &Dashboard, progress: &str) {
    frame.render_widget(Line::styled("─".repeat(area.width.into()), FAINT), area);
    let inner = area.inner(Margin::new(1, 0));
    let labels = [(progress.to_owned(), FAINT, true), (scope(app).join(" · "), ACCENT, false)];
    for (text, style, is_right) in labels.into_iter().filter(|(text, ..)| !text.is_empty()) {
        let line =
            Line::from(Span::styled(format!(" {} ", for_terminal(&text)), Style::reset().patch(style)));
        frame.render_widget(if is_right { line.right_aligned() } else { line }, inner);
    }
}

/// Whatever makes the rows other than the report's own.
fn scope(app: &Dashboard) -> Vec<String> {
    let Some(listing) =
        app.pane(app.tab).and_then(|pane| pane.content.as_ref().ok()).filter(|_| app.overlay.is_none())
    else {
        return Vec::new();
    };
    let rows = &app.rows[app.tab as usize];
    let parts = [
        app.pool.as_ref().filter(|_| app.tab.lists_jobs()).map(|pool| format!("pool {}", pool.pool)),
        (app.only_mine && app.tab.has_owners())
            .then(|| if app.users.is_empty() { "mine".into() } else { app.users.join(", ") }),
        (!rows.search.value().is_empty() && !app.is_typing).then(|| format!("/{}", rows.search.value())),
        rows.order.map(|order| format!("by {}", listing.orders[order])),
        rows.is_reversed.then(|| "reversed".into()),
    ];
    parts.into_iter().flatten().collect()
}

pub(super) fn caption_entry(app: &Dashboard) -> Option<&ListedRow> {
    let listing = app.pane(app.tab)?.content.as_ref().ok().filter(|_| app.overlay.is_none())?;
    app.rows[app.tab as usize].selected(listing).filter(|entry| entry.caption.is_some())
}

pub(super) fn caption(frame: &mut Frame, area: Rect, app: &Dashboard) {
    let Some(ListedRow { caption: Some((title, text)), .. }) = caption_entry(app) else { return };
    let area = area.inner(Margin::new(1, 0));
    let title = prose::clipped(title, usize::from(area.width / 2), 1).concat();
    let lines = prose::clipped(&format!("{title}  {}", text.trim()), area.width.into(), 2);
    let styled = |(at, line): (usize, String)| match line.strip_prefix(&title).filter(|_| at == 0) {
        Some(rest) => Line::from(vec![Span::styled(title.clone(), STRONG), Span::raw(rest.to_owned())]),
        None => Line::from(line),
    };
    frame.render_widget(Paragraph::new(lines.into_iter().enumerate().map(styled).collect::<Vec<_>>()), area);
}

pub(super) fn events(frame: &mut Frame, area: Rect, app: &Dashboard) {
    let event = |(text, is_failure): &(String, bool)| {
        Span::styled(format!(" {}  ", for_terminal(text)), if *is_failure { TROUBLE } else { ACCENT })
    };
    frame.render_widget(Line::from_iter(app.events.latest.iter().map(event)), area);
}

pub(super) fn keys(frame: &mut Frame, area: Rect, app: &Dashboard) {
    if let Some(remark) = &app.remark {
        return frame.render_widget(Line::styled(format!(" {remark}"), WARNING), area);
    }
    let rows = &app.rows[app.tab as usize];
    let is_narrowed = !rows.search.value().is_empty() || (app.tab.lists_jobs() && app.pool.is_some());
    let mine = ("m", if app.only_mine && app.tab.has_owners() { "everyone" } else { "mine" });
    let mut hints = match app.tab {
        Tab::Fit if app.is_typing => vec![("Enter", "ask"), ("Esc", "cancel")],
        _ if app.is_typing => return field(frame, area, " /", &rows.search, true, "words to look for"),
        _ if app.overlay.is_some() => vec![("Esc", "back"), ("↑↓", "scroll")],
        Tab::Fit if app.fit.is_some() => {
            vec![("Enter", "change the shape"), ("Esc", "all shapes"), ("↑↓", "scroll")]
        }
        Tab::Fit => vec![("Enter", "type a shape"), ("↑↓", "scroll")],
        Tab::Work => vec![("Enter", "your queue"), ("1", "pools"), ("4", "what fits")],
        Tab::Pools => vec![("Enter", "its jobs"), ("/", "search"), mine, ("s", "sort")],
        Tab::Queue | Tab::Running => vec![("Enter", "why"), ("/", "search"), mine, ("s", "sort")],
        Tab::Shares => vec![("/", "search"), mine],
    };
    hints.extend((is_narrowed && app.overlay.is_none()).then_some(("Esc", "clear")));
    let notes = app.notes().len();
    let counted = words::count(notes as u64, "note");
    hints.extend((notes > 0 && !app.is_typing && app.overlay.is_none()).then_some(("n", counted.as_str())));
    let always: &[_] = if app.is_typing { &[] } else { &[("?", "keys"), ("q", "quit")] };
    let line = |hints: &[(&'static str, &str)]| -> Line {
        let spans = |(key, effect): &(&'static str, &str)| {
            [Span::raw(" "), Span::styled(*key, ACCENT), Span::styled(format!(" {effect} "), FAINT)]
        };
        hints.iter().flat_map(spans).collect()
    };
    while line(&hints).width() + line(always).width() > area.width.into() && hints.pop().is_some() {}
    frame.render_widget(line(&hints), area);
    frame.render_widget(line(always).right_aligned(), area);
}

/// A line to type in, which scrolls sideways to keep the cursor in sight.
pub(super) fn field(
    frame: &mut Frame,
    area: Rect,
    label: &str,
    input: &Input,
    has_cursor: bool,
    example: &str,
) {
    frame.render_widget(Span::styled(label, ACCENT), area);
    let indent = (label.len() as u16).min(area.width);
    let area = Rect { x: area.x + indent, width: area.width - indent, ..area };
    let scroll = input.visual_scroll(usize::from(area.width).saturating_sub(1));
    let text = match input.value() {
        "" => Span::styled(example, FAINT),
        typed => Span::raw(for_terminal(typed)),
    };
    frame.render_widget(Paragraph::new(text).scroll((0, scroll as u16)), area);
    if has_cursor {
        frame.set_cursor_position((area.x + input.visual_cursor().saturating_sub(scroll) as u16, area.y));
    }
}
