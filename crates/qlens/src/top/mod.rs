//! `qlens top`. `data` reads and answers on other threads, `state` is what keys and answers change,
//! and `draw` shows it. Only this loop joins them, and it waits for nothing but the next event.

mod children;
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
pub(crate) use data::Setup;
use data::{News, Worker};
use screen::Screen;
use state::{App, Effect, SHORTEST_INTERVAL};

/// Ages count up while nothing else happens.
const TICK: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Time between two reads, at least 10s [default: 60s for a scheduler, 15s for a server]
    #[arg(long, value_name = "SPAN", value_parser = interval)]
    interval: Option<Duration>,
}

fn interval(text: &str) -> Result<Duration, String> {
    let least = SHORTEST_INTERVAL.as_secs();
    Some(qlens_report::parse_span(text)?)
        .filter(|span| *span >= SHORTEST_INTERVAL)
        .ok_or_else(|| format!("the shortest interval is {least}s, since everyone shares the scheduler"))
}

enum Event {
    Input(io::Result<input::Event>),
    Signal(i32),
    News(News),
}

pub(crate) fn run(setup: Setup, args: &Args) -> Result<Outcome> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        bail!(Error::Usage(
            "top needs a terminal for its input and output; in a script or a pipe, use `qlens status` or `qlens queue`"
                .into()
        ));
    }
    let (sender, events) = mpsc::channel();
    let mut app = App::new(&setup, args.interval);
    forward_signals(sender.clone())?;
    let mut screen = Screen::open()?;
    forward_input(sender.clone());
    let worker = Worker::start(Arc::new(setup), move |news| drop(sender.send(Event::News(news))));

    let ending = show(&mut app, &mut screen, &worker, &events);
    drop(screen);
    if app.schedule.is_reading() {
        children::end_all();
    }
    if let Some(signal) = ending? {
        // Whoever sent it expects to see that it was the cause.
        emulate_default_handler(signal)?;
    }
    Ok(Outcome::Answered)
}

/// Runs until the user quits, or gives the signal that ended it.
fn show(
    app: &mut App,
    screen: &mut Screen,
    worker: &Worker,
    events: &Receiver<Event>,
) -> Result<Option<i32>> {
    loop {
        app.schedule.start_due(Instant::now()).into_iter().for_each(|origin| worker.read(origin));
        screen.draw(|frame| draw::all(frame, app, Timestamp::now()))?;
        // All that has piled up is handled before the next drawing, so a held key never lags.
        for event in events.recv_timeout(TICK).into_iter().chain(events.try_iter()) {
            let effects = match event {
                Event::Input(event) => app.on_input(&event?, Instant::now()).into_iter().collect(),
                Event::News(news) => app.on_news(news, Instant::now()),
                Event::Signal(SIGTSTP) => screen.suspend().map(|()| Vec::new())?,
                Event::Signal(signal) => return Ok(Some(signal)),
            };
            for effect in effects {
                match effect {
                    Effect::Ask(inquiry) => worker.ask(inquiry),
                    Effect::Repaint => screen.clear()?,
                    Effect::Suspend => screen::ask_to_suspend()?,
                    Effect::Quit => return Ok(None),
                }
            }
        }
    }
}

fn forward_signals(sender: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
    std::thread::spawn(move || signals.forever().all(|signal| sender.send(Event::Signal(signal)).is_ok()));
    Ok(())
}

fn forward_input(sender: Sender<Event>) {
    std::thread::spawn(move || {
        loop {
            let event = input::read();
            let has_failed = event.is_err();
            if sender.send(Event::Input(event)).is_err() || has_failed {
                break;
            }
        }
    });
}
