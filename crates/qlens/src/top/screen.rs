//! Taking over the terminal, and giving it back however qlens ends.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::style::Print;
use ratatui::crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::style::Color;
use ratatui::{Frame, Terminal};
use rustix::process::{Signal, kill_current_process_group};
use signal_hook::consts::SIGTSTP;
use signal_hook::low_level::emulate_default_handler;

use crate::children;

/// As Rust exits after a panic.
const PANICKED: i32 = 101;

pub(super) struct Screen {
    /// Never dropped, because it would panic on a terminal that has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    has_colour: bool,
}

impl Screen {
    pub(super) fn open() -> io::Result<Self> {
        let report = std::panic::take_hook();
        // Any thread's panic ends qlens: without its reader, the screen would quietly grow old.
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
            children::end_all();
            std::process::exit(PANICKED);
        }));
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?),
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        };
        enter()?;
        Ok(screen)
    }

    pub(super) fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let drawn = self.terminal.draw(|frame| {
            draw(frame);
            // Left to crossterm, NO_COLOR would also take away bold and reverse.
            for cell in frame.buffer_mut().content.iter_mut().filter(|_| !self.has_colour) {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        });
        drawn.map(drop)
    }

    /// The next drawing is a whole one. `Terminal::clear` would wait for the terminal to tell where
    /// its cursor is.
    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.terminal.swap_buffers();
        execute!(io::stdout(), Clear(ClearType::All))
    }

    /// Returns when the shell brings qlens back.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        leave();
        emulate_default_handler(SIGTSTP)?;
        enter()?;
        self.clear()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}

pub(super) fn ring() -> io::Result<()> {
    execute!(io::stdout(), Print('\x07'))
}

/// What the terminal does for Ctrl-Z when it is not in raw mode.
pub(super) fn ask_to_suspend() -> io::Result<()> {
    Ok(kill_current_process_group(Signal::TSTP)?)
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))
}

/// After a hang-up there is no terminal left to restore, or to complain to.
fn leave() {
    let _gone = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    let _gone = terminal::disable_raw_mode();
}
