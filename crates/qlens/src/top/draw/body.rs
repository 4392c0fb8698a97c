//! The middle of the screen: the open tab, the page that covers it, or why there is nothing to show.

use qlens_model::{NoteKind, words};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::{footer, list, prose};
use crate::output::{self, Page};

use crate::top::state::{Dashboard, OpenQuestion, Overlay, Tab, is_unread};
use crate::views::GAUGE_MARKS;

const AFTER_A_FAILURE: &str = "qlens keeps trying, and r tries now. `qlens doctor` checks the set-up.";

/// Gives the words for where in it the user is.
pub(super) fn draw(frame: &mut Frame, area: Rect, app: &mut Dashboard) -> String {
    let own_page;
    let page = match &app.overlay {
        Some(Overlay::Why(OpenQuestion { answer: Some(page), .. })) => page,
        Some(overlay) => {
            own_page = match overlay {
                Overlay::Keys => keys(),
                Overlay::Notes => notes(app),
                Overlay::Why(_) => working(),
            };
            &own_page
        }
        None if app.tab == Tab::Work => return work(frame, area, app),
        None if app.tab == Tab::Fit => return fit(frame, area, app),
        None => return rows(frame, area, app),
    };
    prose::draw(frame, area, page, &mut app.overlay_scroll)
}

fn rows(frame: &mut Frame, area: Rect, app: &mut Dashboard) -> String {
    let marks_mine = !app.only_mine;
    if let (Some(listing), rows) = app.list(app.tab)
        && rows.place().is_some()
    {
        list::draw(frame, area, listing, rows, marks_mine);
        let (at, shown) = rows.progress();
        return format!("{} of {}", words::grouped(at as u64), words::grouped(shown as u64));
    }
    let page = match app.pane(app.tab).map(|pane| &pane.content) {
        Some(Ok(listing)) => empty(app, listing.len()),
        content => unanswered(app, content.and_then(|content| content.as_ref().err())),
    };
    prose::draw(frame, area, &page, &mut 0);
    String::new()
}

fn work(frame: &mut Frame, area: Rect, app: &mut Dashboard) -> String {
    match app.panes.as_ref().map(|panes| &panes.work.content) {
        Some(Ok(page)) => prose::draw(frame, area, page, &mut app.page_scroll),
        content => prose::draw(
            frame,
            area,
            &unanswered(app, content.and_then(|content| content.as_ref().err())),
            &mut 0,
        ),
    }
}

fn fit(frame: &mut Frame, area: Rect, app: &mut Dashboard) -> String {
    let [line, rest] = area.layout(&Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]));
    let example = "sbatch's flags, such as --gres=gpu:2 -c8 --mem=64G -t 4h";
    footer::field(frame, line, " Shape: ", &app.shape, app.is_typing, example);
    let own_page;
    let page = match (&app.fit, app.panes.as_ref().map(|panes| &panes.availability.content)) {
        (Some(OpenQuestion { answer: Some(page), .. }), _) | (None, Some(Ok(page))) => page,
        (asking, content) => {
            let error = content.and_then(|content| content.as_ref().err());
            own_page = if asking.is_some() { working() } else { unanswered(app, error) };
            &own_page
        }
    };
    prose::draw(frame, rest, page, &mut app.page_scroll)
}

fn working() -> Page {
    Page::default().aside("Working it out…")
}

fn unanswered(app: &Dashboard, error: Option<&String>) -> Page {
    let sources = app.sources();
    let Some(error) = error.filter(|_| sources.is_empty() || !sources.iter().all(is_unread)) else {
        return Page::default().aside("Waiting for the first answer…");
    };
    let advice = if sources.iter().any(|source| !source.ok) && app.schedule.is_live() {
        AFTER_A_FAILURE
    } else if app.only_mine && app.tab.has_owners() {
        "Press m for everyone's."
    } else {
        "`qlens doctor` says what each source can and cannot show."
    };
    Page::default().title("Nothing to show").text(error).aside(advice)
}

/// `hidden` rows are left out by the search or the pool.
fn empty(app: &Dashboard, hidden: usize) -> Page {
    let whose = match &app.users[..] {
        _ if !app.only_mine => String::new(),
        [] => " of yours".into(),
        users => format!(" of {}", words::list(users, 3)),
    };
    let place = app.pool.as_ref().map(|pool| format!(" in {}", pool.pool)).unwrap_or_default();
    let search = app.rows[app.tab as usize].search.value();
    let is_searched = hidden > 0 && !search.is_empty();
    let title = match app.tab {
        _ if is_searched => format!("Nothing matches “{search}”"),
        Tab::Queue => format!("No job{whose} waits{place}"),
        Tab::Running => format!("No job{whose} runs{place}"),
        Tab::Shares => format!("No share{whose} to show"),
        Tab::Work | Tab::Pools | Tab::Fit => "No pool has capacity or jobs".into(),
    };
    let ways = [
        (is_searched, "Esc clears the search."),
        (!is_searched && app.tab.lists_jobs() && app.pool.is_some(), "Esc shows all pools."),
        (app.only_mine && app.tab.has_owners(), "m shows everyone's."),
        (!is_searched && app.tab == Tab::Queue, "4 shows what you could get."),
    ];
    let ways: Vec<&str> = ways.into_iter().filter(|(applies, _)| *applies).map(|(_, way)| way).collect();
    // A note may say that jobs are hidden, or that a source cannot tell whose they are.
    let mut sources: Vec<_> =
        app.sources().iter().filter(|source| source.ok && !is_searched).cloned().collect();
    // The header already tells of failed and stale sources.
    sources.iter_mut().for_each(|source| source.notes.retain(|note| note.kind != NoteKind::Stale));
    Page::default().title(title).aside(ways.join(" ")).items(output::notes(&sources))
}

fn notes(app: &Dashboard) -> Page {
    let (page, notes) = (Page::default().title(format!("Notes on {:?}", app.tab)), app.notes());
    let page = if notes.is_empty() { page.text("There are none.") } else { page.items(notes) };
    if app.schedule.is_live() && app.sources().iter().any(|source| source.stale || !source.ok) {
        page.aside(AFTER_A_FAILURE)
    } else {
        page
    }
}

fn keys() -> Page {
    let [busy, free, unusable] = GAUGE_MARKS;
    let gauge = format!("{busy} busy, {free} free, {unusable} unusable: down, reserved or lent");
    Page::default()
        .title("Keys")
        .items([
            ("0-5 Tab ←→", "Change the tab"),
            ("↑↓ j k", "Move. Also PgUp, PgDn, Home, End, g and G"),
            ("Enter", "A job: why it waits. A pool: its jobs. Fit: type a shape"),
            ("/", "Search every column, for rows with all the words"),
            ("m", "Only mine, or everyone's"),
            ("s S", "Sort within each group by the next order; reverse it"),
            ("Esc", "Go back, or clear the search, the pool or the shape"),
            ("n r", "Notes on what could not be seen; read again now"),
            ("q Ctrl-C", "Quit. Ctrl-Z suspends, and Ctrl-L redraws"),
        ])
        .title("Marks")
        .items([
            ("USE       ", gauge.as_str()),
            ("FREE", "What a new job could use; 50+3 is GPUs + MIG slices"),
            ("#", "Place in line; ~ by age only, - not in line, → in a second queue"),
            ("AHEAD", "The jobs/GPUs before it; in Kueue, jobs/GPUs/pods"),
            ("START", "If nothing else arrives, and every job runs to its limit"),
            ("• ?", "Yours; unknown"),
        ])
}
