//! What each key does.

use std::time::Instant;

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::backend::crossterm::EventHandler;

use super::{Dashboard, OpenQuestion, Overlay, Tab, UiEffect};
use crate::top::data::UserQuestion;

impl Dashboard {
    pub(in crate::top) fn on_input(&mut self, event: &Event, now: Instant) -> Option<UiEffect> {
        let key = event.as_key_press_event()?;
        self.remark = None;
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            (KeyCode::Char('c'), true) => Some(UiEffect::Quit),
            (KeyCode::Char('z'), true) => Some(UiEffect::Suspend),
            (KeyCode::Char('l'), true) => Some(UiEffect::Repaint),
            _ if self.is_typing => self.on_typing(key),
            _ => match self.motion(key) {
                Some(lines) => {
                    self.step(lines);
                    None
                }
                None if key.modifiers.contains(KeyModifiers::CONTROL) => None,
                None => self.on_command(key.code, now),
            },
        }
    }

    fn motion(&self, key: KeyEvent) -> Option<isize> {
        let page = self.page_height.max(1).cast_signed();
        match (key.code, key.modifiers == KeyModifiers::CONTROL) {
            (KeyCode::Down | KeyCode::Char('j'), false) | (KeyCode::Char('n'), true) => Some(1),
            (KeyCode::Up | KeyCode::Char('k'), false) | (KeyCode::Char('p'), true) => Some(-1),
            (KeyCode::PageDown | KeyCode::Char(' '), false) | (KeyCode::Char('f' | 'd'), true) => Some(page),
            (KeyCode::PageUp, _) | (KeyCode::Char('b' | 'u'), true) => Some(-page),
            (KeyCode::End | KeyCode::Char('G'), false) => Some(isize::MAX),
            (KeyCode::Home | KeyCode::Char('g'), false) => Some(isize::MIN),
            _ => None,
        }
    }

    /// A page's end depends on the width, so the drawing stops a scroll there.
    fn step(&mut self, lines: isize) {
        if self.overlay.is_some() {
            self.overlay_scroll = self.overlay_scroll.saturating_add_signed(lines);
        } else if matches!(self.tab, Tab::Work | Tab::Fit) {
            self.page_scroll = self.page_scroll.saturating_add_signed(lines);
        } else if let (Some(listing), rows) = self.list(self.tab) {
            rows.step(lines, listing);
        }
    }

    fn on_command(&mut self, code: KeyCode, now: Instant) -> Option<UiEffect> {
        let (at, tabs) = (self.tab as usize, Tab::ALL.len());
        match (code, &self.overlay) {
            (KeyCode::Char('q'), _) => return Some(UiEffect::Quit),
            (KeyCode::Char('r'), _) => self.remark = self.schedule.hurry(now).err(),
            (KeyCode::Char(digit @ '0'..='5'), _) => self.open_tab(digit as usize - '0' as usize),
            (KeyCode::Tab | KeyCode::Right | KeyCode::Char('l'), _) => self.open_tab((at + 1) % tabs),
            (
                KeyCode::Esc | KeyCode::Enter | KeyCode::Backspace | KeyCode::Left | KeyCode::Char('h'),
                Some(_),
            )
            | (KeyCode::Char('?'), Some(Overlay::Keys))
            | (KeyCode::Char('n'), Some(Overlay::Notes)) => self.overlay = None,
            (KeyCode::BackTab | KeyCode::Left | KeyCode::Char('h'), _) => {
                self.open_tab((at + tabs - 1) % tabs)
            }
            (KeyCode::Char('?'), _) => self.cover(Overlay::Keys),
            (KeyCode::Char('n'), _) => self.cover(Overlay::Notes),
            (_, Some(_)) => {}
            (KeyCode::Enter, None) if self.tab == Tab::Work => self.toggle_mine(),
            (KeyCode::Char('/'), None) if self.tab == Tab::Work => {
                (self.tab, self.is_typing) = (Tab::Queue, true)
            }
            (KeyCode::Char('/'), None) => self.is_typing = true,
            (KeyCode::Enter, None) => return self.enter(),
            (KeyCode::Esc, None) => self.widen(),
            (KeyCode::Char('m'), None) => self.toggle_mine(),
            (KeyCode::Char(letter @ ('s' | 'S')), None) => self.sort(letter == 'S'),
            _ => {}
        }
        None
    }

    fn on_typing(&mut self, key: KeyEvent) -> Option<UiEffect> {
        match (key.code, self.tab) {
            (KeyCode::Enter, Tab::Fit) => {
                self.is_typing = false;
                return self.ask_shape();
            }
            (KeyCode::Esc, Tab::Fit) => {
                self.is_typing = false;
                self.shape = match self.fit.as_ref().map(|fit| &fit.question) {
                    Some(UserQuestion::Fit(asked)) => asked.as_str().into(),
                    _ => "".into(),
                };
            }
            (_, Tab::Fit) => drop(self.shape.handle_event(&Event::Key(key))),
            (KeyCode::Enter, _) => self.is_typing = false,
            (KeyCode::Esc, tab) => {
                self.is_typing = false;
                self.clear_search(tab);
            }
            (KeyCode::Down, _) => self.step(1),
            (KeyCode::Up, _) => self.step(-1),
            (_, tab) => {
                let rows = &mut self.rows[tab as usize];
                if rows.search.handle_event(&Event::Key(key)).is_some_and(|change| change.value) {
                    rows.rewind();
                    self.arrange(tab);
                }
            }
        }
        None
    }

    fn open_tab(&mut self, index: usize) {
        (self.tab, self.overlay, self.page_scroll) = (Tab::ALL[index], None, 0);
    }

    fn cover(&mut self, overlay: Overlay) {
        (self.overlay, self.overlay_scroll) = (Some(overlay), 0);
    }

    fn enter(&mut self) -> Option<UiEffect> {
        let tab = self.tab;
        self.is_typing = tab == Tab::Fit;
        let (listing, rows) = self.list(tab);
        rows.hold(listing?);
        let subject = rows.selected(listing?)?.subject.clone();
        if tab == Tab::Pools {
            (self.pool, self.tab) = (Some(subject), Tab::Queue);
            [Tab::Queue, Tab::Running].into_iter().for_each(|tab| self.rows[tab as usize].rewind());
            self.arrange_all();
            return None;
        }
        tab.lists_jobs().then(|| {
            let (asking, effect) =
                OpenQuestion::start(UserQuestion::Why { source: subject.source, job: subject.id });
            self.cover(Overlay::Why(asking));
            effect
        })
    }

    fn ask_shape(&mut self) -> Option<UiEffect> {
        let typed = self.shape.value().trim();
        let (asking, effect) =
            (!typed.is_empty()).then(|| OpenQuestion::start(UserQuestion::Fit(typed.into()))).unzip();
        (self.fit, self.page_scroll) = (asking, 0);
        effect
    }

    /// Undoes one narrowing: the shape, the search, or else the pool.
    fn widen(&mut self) {
        if self.tab == Tab::Fit {
            (self.shape, self.fit, self.page_scroll) = ("".into(), None, 0);
        } else if !self.rows[self.tab as usize].search.value().is_empty() {
            self.clear_search(self.tab);
        } else if self.tab.lists_jobs() {
            self.step(0);
            self.pool = None;
            self.arrange_all();
        }
    }

    fn clear_search(&mut self, tab: Tab) {
        self.step(0);
        self.rows[tab as usize].search.reset();
        self.arrange(tab);
    }

    /// Pools and shapes are no one's, so from there it leads to one's own queue.
    fn toggle_mine(&mut self) {
        self.only_mine = !self.only_mine || !self.tab.has_owners();
        self.tab = if self.tab.has_owners() { self.tab } else { Tab::Queue };
        self.arrange_all();
    }

    fn sort(&mut self, only_reverses: bool) {
        let (listing, rows) = self.list(self.tab);
        let orders = listing.map_or(0, |listing| listing.orders.len());
        if orders == 0 {
            self.remark = Some("There is nothing to sort here.".into());
            return;
        }
        rows.is_reversed = only_reverses && !rows.is_reversed;
        if !only_reverses {
            rows.order = Some(rows.order.map_or(0, |order| order + 1)).filter(|next| *next < orders);
        }
        rows.rewind();
        self.arrange(self.tab);
    }
}
