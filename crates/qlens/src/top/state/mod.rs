//! What the dashboard knows, and what keys and updates do to it. It does no I/O and reads no clock.

mod events;
mod keys;
mod rows;
mod schedule;

use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use qlens_model::NoteKind;
use qlens_report::{Owner, SourceState};
use tui_input::Input;

use super::data::{Pane, Panes, RowId, RowList, TopSetup, Update, UserAnswer, UserQuestion};
use crate::output::{self, Page};
pub(super) use rows::{ListItem, Rows};

use events::Events;
use schedule::Schedule;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tab {
    Work,
    Pools,
    Queue,
    Running,
    Fit,
    Shares,
}

impl Tab {
    pub(super) const ALL: [Self; 6] =
        [Self::Work, Self::Pools, Self::Queue, Self::Running, Self::Fit, Self::Shares];

    pub(super) fn lists_jobs(self) -> bool {
        matches!(self, Self::Queue | Self::Running)
    }

    pub(super) fn has_owners(self) -> bool {
        self.lists_jobs() || self == Self::Shares
    }
}

/// What the loop must do for the state.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum UiEffect {
    Ask(UserQuestion),
    Bell,
    Repaint,
    Suspend,
    Quit,
}

/// A page that covers the tab.
pub(super) enum Overlay {
    Keys,
    Notes,
    Why(OpenQuestion),
}

/// A question that is on the screen. It is asked again after each read.
pub(super) struct OpenQuestion {
    pub question: UserQuestion,
    pub answer: Option<Page>,
    is_pending: bool,
    /// A read has ended since it was asked.
    is_outdated: bool,
}

impl OpenQuestion {
    fn start(question: UserQuestion) -> (Self, UiEffect) {
        (
            Self { question: question.clone(), answer: None, is_pending: true, is_outdated: false },
            UiEffect::Ask(question),
        )
    }

    fn take(&mut self, reply: UserAnswer) {
        self.is_pending = false;
        self.answer = match reply {
            UserAnswer::Page(page) => Some(page),
            UserAnswer::Unreachable(page) => self.answer.take().or(Some(page)),
        };
    }

    fn renew(&mut self) -> Option<UiEffect> {
        (self.is_outdated && !self.is_pending).then(|| {
            (self.is_outdated, self.is_pending) = (false, true);
            UiEffect::Ask(self.question.clone())
        })
    }
}

pub(super) struct Dashboard {
    pub panes: Option<Box<Panes>>,
    pub schedule: Schedule,
    pub zone: TimeZone,
    pub tab: Tab,
    pub events: Events,
    /// By tab.
    pub rows: [Rows; Tab::ALL.len()],
    pub only_mine: bool,
    /// The names given to `--user`, who then stand for "mine".
    pub users: Vec<String>,
    /// The pool that the jobs are narrowed to.
    pub pool: Option<RowId>,
    pub shape: Input,
    pub fit: Option<OpenQuestion>,
    /// Keys go to the search, or on the Fit tab to the shape.
    pub is_typing: bool,
    pub overlay: Option<Overlay>,
    pub overlay_scroll: usize,
    /// Of the Work or the Fit tab, whichever is open.
    pub page_scroll: usize,
    /// How many lines a page key moves, which the last drawing tells.
    pub page_height: usize,
    /// The reply to the last key, where it had no other effect.
    pub remark: Option<String>,
}

impl Dashboard {
    pub(super) fn new(setup: &TopSetup, interval: Option<Duration>) -> Self {
        let owner = &setup.terms.filter.owner;
        Self {
            panes: None,
            schedule: Schedule::new(&setup.sources, interval),
            zone: setup.terms.zone(),
            tab: Tab::Work,
            events: Events::default(),
            rows: Default::default(),
            only_mine: *owner != Owner::Anyone,
            users: if let Owner::Named(names) = owner { names.clone() } else { Vec::new() },
            pool: None,
            shape: Input::default(),
            fit: None,
            is_typing: false,
            overlay: None,
            overlay_scroll: 0,
            page_scroll: 0,
            page_height: 1,
            remark: None,
        }
    }

    pub(super) fn on_update(&mut self, update: Update, now: Instant) -> Vec<UiEffect> {
        let mut rings = false;
        match update {
            Update::Panes(ended, panes) => {
                let is_refresh = !self.sources().iter().any(is_unread);
                self.schedule.end(&ended, now);
                // While sources still come in for the first time, the selection stays at the top.
                if let (Some(listing), rows) = self.list(self.tab)
                    && is_refresh
                {
                    rows.hold(listing);
                }
                rings = panes.progress.as_ref().is_some_and(|report| self.events.take(report, &self.zone));
                self.panes = Some(panes);
                self.arrange_all();
                self.askings().for_each(|asking| asking.is_outdated = true);
            }
            Update::Answer(question, reply) => {
                if let Some(asking) = self.askings().find(|asking| asking.question == question) {
                    asking.take(reply);
                }
            }
        }
        self.askings().filter_map(OpenQuestion::renew).chain(rings.then_some(UiEffect::Bell)).collect()
    }

    fn askings(&mut self) -> impl Iterator<Item = &mut OpenQuestion> {
        let why = if let Some(Overlay::Why(asking)) = &mut self.overlay { Some(asking) } else { None };
        why.into_iter().chain(&mut self.fit)
    }

    /// `None` before the first read has ended, and for the tabs that show a page.
    pub(super) fn pane(&self, tab: Tab) -> Option<&Pane<RowList>> {
        pane(self.panes.as_deref()?, tab, self.only_mine)
    }

    /// A tab's listing with its state, both to work on.
    pub(super) fn list(&mut self, tab: Tab) -> (Option<&RowList>, &mut Rows) {
        let pane = self.panes.as_deref().and_then(|panes| pane(panes, tab, self.only_mine));
        (pane.and_then(|pane| pane.content.as_ref().ok()), &mut self.rows[tab as usize])
    }

    /// As the open tab's report tells of them, or failing that the pools'.
    pub(super) fn sources(&self) -> &[SourceState] {
        let Some(panes) = &self.panes else { return &[] };
        match self.pane(self.tab) {
            Some(Pane { content: Ok(_), sources }) => sources,
            None if self.tab == Tab::Fit && panes.availability.content.is_ok() => &panes.availability.sources,
            _ => &panes.pools.sources,
        }
    }

    /// Each with its label. That a source is still being read is no news.
    pub(super) fn notes(&self) -> Vec<(&'static str, String)> {
        let read: Vec<_> = self.sources().iter().filter(|source| !is_unread(source)).cloned().collect();
        output::notes(&read)
    }

    fn arrange(&mut self, tab: Tab) {
        let pool = self.pool.clone().filter(|_| tab.lists_jobs());
        let (listing, rows) = self.list(tab);
        rows.arrange(listing, pool.as_ref());
    }

    fn arrange_all(&mut self) {
        Tab::ALL.into_iter().for_each(|tab| self.arrange(tab));
    }
}

/// Its first read is still under way, so it has not failed.
pub(super) fn is_unread(source: &SourceState) -> bool {
    source.notes.first().is_some_and(|note| note.kind == NoteKind::NotReadYet)
}

fn pane(panes: &Panes, tab: Tab, only_mine: bool) -> Option<&Pane<RowList>> {
    let owned = if only_mine { &panes.mine } else { &panes.everyone };
    match tab {
        Tab::Pools => Some(&panes.pools),
        Tab::Queue => Some(&owned.queue),
        Tab::Running => Some(&owned.running),
        Tab::Work | Tab::Fit => None,
        Tab::Shares => Some(&owned.shares),
    }
}
