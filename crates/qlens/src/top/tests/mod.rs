//! The dashboard with no terminal and no threads: reads and answers happen at once, and time is set by hand.

#![allow(clippy::unwrap_used, reason = "a helper's panic is the test's failure")]

mod keys;
mod reads;
mod screens;

use std::time::{Duration, Instant};

use clap::Parser;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_model::Error;
use qlens_report::Reading;
use qlens_report::questions::Terms;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::data::{LatestReads, ReadResult, TopSetup, Update, Upstream};
use super::draw;
use super::state::{Dashboard, UiEffect};
use crate::cli::Cli;
use crate::config::ConfigFile;
use crate::sources::Sources;

struct Bench {
    setup: TopSetup,
    latest: LatestReads,
    app: Dashboard,
    now: Instant,
}

impl Bench {
    /// On the Pools tab, with nothing read yet.
    fn unread(flags: &str) -> Self {
        let (cli, config) =
            (Cli::parse_from(format!("qlens top {flags}").split_whitespace()), ConfigFile::default());
        let terms = Terms {
            filter: cli.filter(None),
            classes: config.classes(),
            zone: Some(TimeZone::UTC),
            ..Terms::default()
        };
        let sources = Sources::choose(&cli, &config).unwrap();
        let setup =
            TopSetup { sources, picked: cli.sources.source, terms, history: None, invents_past: false };
        let mut bench = Self {
            latest: LatestReads::new(&setup),
            app: Dashboard::new(&setup, None),
            setup,
            now: Instant::now(),
        };
        bench.press("1");
        bench
    }

    fn demo(flags: &str) -> Self {
        let mut bench = Self::unread(&format!("--from tests/fixtures/odd {flags}"));
        let due = bench.due_after(0);
        bench.read(&due);
        bench
    }

    fn due_after(&mut self, seconds: u64) -> Vec<Upstream> {
        self.now += Duration::from_secs(seconds);
        self.app.schedule.start_due(self.now)
    }

    fn read(&mut self, upstreams: &[Upstream]) {
        upstreams.iter().for_each(|upstream| self.latest.take(self.setup.read(*upstream)));
        self.post(upstreams);
    }

    fn fail(&mut self, source: usize, cause: &str) {
        let reading = Reading::new("", "", Err(Error::Unavailable(cause.into())));
        self.latest.take(ReadResult::Source(source, Box::new(reading)));
        self.post(&[Upstream::Source(source)]);
    }

    fn post(&mut self, ended: &[Upstream]) {
        let effects = self
            .app
            .on_update(Update::Panes(ended.to_vec(), Box::new(self.latest.panes(&self.setup))), self.now);
        effects.into_iter().filter(|effect| *effect != UiEffect::Bell).for_each(|effect| self.answer(effect));
    }

    fn answer(&mut self, effect: UiEffect) {
        let UiEffect::Ask(question) = effect else { panic!("unexpected {effect:?}") };
        let reply = question.answer(&self.setup, self.latest.readings.clone());
        assert_eq!(self.app.on_update(Update::Answer(question, reply), self.now), []);
    }

    fn key(&mut self, code: KeyCode, modifiers: KeyModifiers) -> Option<UiEffect> {
        self.app.on_input(&Event::Key(KeyEvent::new(code, modifiers)), self.now)
    }

    /// `⏎` is Enter, `⎋` Escape and `⇥` Tab.
    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '⏎' => KeyCode::Enter,
                '⎋' => KeyCode::Esc,
                '⇥' => KeyCode::Tab,
                _ => KeyCode::Char(key),
            };
            if let Some(effect) = self.key(code, KeyModifiers::NONE) {
                self.answer(effect);
            }
        }
        self
    }

    fn screen(&mut self, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| draw::all(frame, &mut self.app, Timestamp::UNIX_EPOCH)).unwrap();
        if width == 0 { String::new() } else { terminal.backend().to_string() }
    }

    #[track_caller]
    fn shows(&mut self, phrase: &str) -> &mut Self {
        let screen = self.screen(80, 24);
        assert!(screen.contains(phrase), "no {phrase:?} in:\n{screen}");
        self
    }

    #[track_caller]
    fn lacks(&mut self, phrase: &str) -> &mut Self {
        let screen = self.screen(80, 24);
        assert!(!screen.contains(phrase), "{phrase:?} in:\n{screen}");
        self
    }

    /// The id of the selected job.
    fn selected(&mut self) -> String {
        let (listing, rows) = self.app.list(self.app.tab);
        rows.selected(listing.unwrap()).unwrap().subject.id.clone()
    }
}
