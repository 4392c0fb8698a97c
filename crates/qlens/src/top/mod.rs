//! `qlens top`. `data` reads and answers on other threads, `state` is what keys and answers change,
//! and `draw` shows it. Only this loop joins them, and it waits for nothing but the next event.

mod data;
mod draw;
mod screen;
mod state;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;
use qlens_model::Error;
use ratatui::crossterm::event as input;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::Outcome;
use crate::cli::TopArgs;
pub(crate) use data::TopSetup;
use data::{Update, Worker};
use screen::Screen;
use state::{Dashboard, UiEffect};

/// Ages count up while nothing else happens.
const TICK: Duration = Duration::from_secs(1);

enum UiEvent {
    Input(io::Result<input::Event>),
    Signal(i32),
    Update(Update),
}

pub(crate) fn run(setup: TopSetup, args: &TopArgs) -> Result<Outcome> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        bail!(Error::Usage(
            "top needs a terminal for its input and output; in a script or a pipe, use `qlens status` or `qlens queue`"
                .into()
        ));
    }
    let (sender, events) = mpsc::channel();
    let mut app = Dashboard::new(&setup, args.interval);
    forward_signals(sender.clone())?;
    let mut screen = Screen::open()?;
    forward_input(sender.clone());
    let worker = Worker::start(Arc::new(setup), move |update| drop(sender.send(UiEvent::Update(update))));

    let ending = show(&mut app, &mut screen, &worker, &events);
    drop(screen);
    if app.schedule.is_reading() {
        crate::children::end_all();
    }
    if let Some(signal) = ending? {
        // Whoever sent it expects to see that it was the cause.
        emulate_default_handler(signal)?;
    }
    Ok(Outcome::Answered)
}

/// Runs until the user quits, or gives the signal that ended it.
fn show(
    app: &mut Dashboard,
    screen: &mut Screen,
    worker: &Worker,
    events: &Receiver<UiEvent>,
) -> Result<Option<i32>> {
    loop {
        app.schedule.start_due(Instant::now()).into_iter().for_each(|upstream| worker.read(upstream));
        screen.draw(|frame| draw::all(frame, app, Timestamp::now()))?;
        // All that has piled up is handled before the next drawing, so a held key never lags.
        for event in events.recv_timeout(TICK).into_iter().chain(events.try_iter()) {
            let effects = match event {
                UiEvent::Input(event) => app.on_input(&event?, Instant::now()).into_iter().collect(),
                UiEvent::Update(update) => app.on_update(update, Instant::now()),
                UiEvent::Signal(SIGTSTP) => screen.suspend().map(|()| Vec::new())?,
                UiEvent::Signal(signal) => return Ok(Some(signal)),
            };
            for effect in effects {
                match effect {
                    UiEffect::Ask(question) => worker.ask(question),
                    UiEffect::Bell => screen::ring()?,
                    UiEffect::Repaint => screen.clear()?,
                    UiEffect::Suspend => screen::ask_to_suspend()?,
                    UiEffect::Quit => return Ok(None),
                }
            }
        }
    }
}

fn forward_signals(sender: Sender<UiEvent>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
    std::thread::spawn(move || signals.forever().all(|signal| sender.send(UiEvent::Signal(signal)).is_ok()));
    Ok(())
}

fn forward_input(sender: Sender<UiEvent>) {
    std::thread::spawn(move || {
        loop {
            let event = input::read();
            let has_failed = event.is_err();
            if sender.send(UiEvent::Input(event)).is_err() || has_failed {
                break;
            }
        }
    });
}
