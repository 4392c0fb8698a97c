//! The top of the screen: the tabs, each source with its age, and what has gone wrong.

use jiff::Timestamp;
use qlens_model::{NoteKind, words};
use qlens_report::{Provenance, SourceState};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::prose;
use super::theme::{ACCENT, FAINT, PLAIN, STRONG, TROUBLE, WARNING};
use crate::output::inert::for_terminal;

use crate::top::state::{Dashboard, Tab, is_unread};

pub(super) fn lines(app: &Dashboard, now: Timestamp, screen: Rect) -> Vec<Line<'static>> {
    let width = usize::from(screen.width);
    let mut lines = vec![spread(tabs(app, width), activity(app), width), ages(app, now)];
    // Where none has answered, the tab itself says why.
    let has_answer = app.sources().iter().any(|source| source.ok);
    let troubles: Vec<_> = app.sources().iter().filter(|_| has_answer).filter_map(trouble).collect();
    let most = usize::from(screen.height / 8);
    for (text, style) in troubles.iter().take(most) {
        let wrapped = prose::clipped(text, width - 4, (most / troubles.len()).clamp(1, 2));
        let marks = [" ! ", "   "].into_iter().zip(wrapped);
        lines.extend(marks.map(|(mark, line)| Line::styled(format!("{mark}{line}"), *style)));
    }
    lines.extend((screen.height >= 20).then(Line::default));
    lines
}

/// `right` is left out where there is no room for it.
fn spread(mut left: Line<'static>, right: Span<'static>, width: usize) -> Line<'static> {
    if let Some(gap) = width.checked_sub(left.width() + right.width()).filter(|gap| *gap > 0) {
        left.extend([Span::raw(" ".repeat(gap)), right]);
    }
    left
}

fn tabs(app: &Dashboard, width: usize) -> Line<'static> {
    let mut line = Line::from(Span::styled(if width < 86 { "" } else { " qlens  " }, STRONG));
    for (number, tab) in (0..).zip(Tab::ALL) {
        if tab == app.tab {
            line.push_span(Span::styled(format!(" {number} {tab:?} "), ACCENT.reversed()));
        } else {
            line.push_span(Span::styled(format!(" {number} "), FAINT));
            line.extend((width >= 54).then(|| Span::raw(format!("{tab:?} "))));
        }
    }
    line
}

fn activity(app: &Dashboard) -> Span<'static> {
    match app.schedule.shortest_interval() {
        _ if app.sources().iter().any(|source| source.origin == Provenance::Demo) => {
            Span::styled("demo, not your cluster ", WARNING)
        }
        _ if app.schedule.is_reading() => Span::styled("reading… ", PLAIN),
        Some(interval) => Span::styled(
            format!("read every {} ", words::duration(interval.try_into().unwrap_or_default())),
            FAINT,
        ),
        None => Span::styled("a recording ", WARNING),
    }
}

fn ages(app: &Dashboard, now: Timestamp) -> Line<'static> {
    let (mut line, sources) = (Line::from(" "), app.sources());
    let written =
        |instant: Timestamp, format| instant.to_zoned_datetime(app.zone.clone()).strftime(format).to_string();
    let mut days: Vec<_> =
        sources.iter().filter_map(|source| Some(written(source.taken_at?, "%-d %b %Y"))).collect();
    days.dedup();
    let age = |source: &SourceState| match source.taken_at {
        Some(taken) if source.origin == Provenance::Live => {
            format!("{} old", words::duration(now.duration_since(taken)))
        }
        Some(taken) => written(taken, if days.len() > 1 { "%-d %b %Y %H:%M" } else { "%H:%M" }),
        None => String::new(),
    };
    let state = |source: &SourceState| match source {
        _ if is_unread(source) => Span::styled("not read yet", FAINT),
        SourceState { ok: false, .. } => Span::styled("FAILED", TROUBLE.bold()),
        SourceState { stale: true, .. } => Span::styled(format!("STALE, {}", age(source)), WARNING.bold()),
        _ => Span::styled(age(source), FAINT),
    };
    // Neighbours of which the same is to be said share the words.
    for (at, alike) in sources.chunk_by(|a, b| state(a) == state(b)).enumerate() {
        let names: Vec<_> = alike.iter().map(|source| for_terminal(&source.name)).collect();
        line.extend((at > 0).then(|| Span::styled(" · ", FAINT)));
        line.extend([Span::raw(format!("{} ", names.join(", "))), state(&alike[0])]);
    }
    if let ([day], false) =
        (&days[..], sources.iter().any(|source| source.ok && source.origin == Provenance::Live))
    {
        line.push_span(Span::styled(format!(" · recorded on {day}"), FAINT));
    }
    line
}

fn trouble(source: &SourceState) -> Option<(String, Style)> {
    let name = &source.name;
    if source.stale {
        let note = source.notes.iter().find(|note| note.kind == NoteKind::Stale);
        Some((
            format!("{name} is shown as it last answered. {}", note.map_or("", |note| &note.text)),
            WARNING,
        ))
    } else {
        let cause = source.notes.first().filter(|_| !source.ok && !is_unread(source))?;
        Some((format!("{name} is missing: {}", cause.text), TROUBLE))
    }
}
