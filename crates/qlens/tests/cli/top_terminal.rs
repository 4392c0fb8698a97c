//! A pseudo-terminal with qlens in it, and the screen that a user would see there.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pty_process::Size;
use pty_process::blocking::{Pts, Pty};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

pub(crate) struct Terminal {
    child: Child,
    pty: Arc<Pty>,
    /// Held so that its modes can be read after qlens has ended.
    pts: Pts,
    parser: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    pub(crate) fn start(command: &Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, 80)).unwrap();
        let child = pty_process::blocking::Command::new(command.get_program())
            .args(command.get_args())
            .env_clear()
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .current_dir(command.get_current_dir().unwrap())
            .spawn_borrowed(&pts)
            .unwrap();
        let terminal = Self { child, pty: Arc::new(pty), pts, parser: Arc::default() };
        let (pty, parser) = (Arc::clone(&terminal.pty), Arc::clone(&terminal.parser));
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = (&*pty).read(&mut bytes) {
                parser.lock().unwrap().process(&bytes[..length]);
            }
        });
        terminal
    }

    pub(crate) fn press(&self, keys: &str) -> &Self {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(crate) fn resize(&self, rows: u16, columns: u16) -> &Self {
        self.parser
            .lock()
            .unwrap()
            .screen_mut()
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.pty.resize(Size::new(rows, columns)).unwrap();
        self
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn screen(&self) -> vt100::Screen {
        self.parser.lock().unwrap().screen().clone()
    }

    #[track_caller]
    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut() -> bool) -> &Self {
        let began = Instant::now();
        while !holds() {
            assert!(
                began.elapsed().as_secs() < 90,
                "gave up waiting for {what:?}:\n{}",
                self.screen().contents()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
        self
    }

    #[track_caller]
    pub(crate) fn shows(&self, phrase: &str) -> &Self {
        self.until(phrase, || self.screen().contents().contains(phrase))
    }

    /// Whether a shell could use it as it is.
    pub(crate) fn is_restored(&self) -> bool {
        let (modes, screen) = (tcgetattr(&self.pts).unwrap().local_modes, self.screen());
        modes.contains(LocalModes::ICANON | LocalModes::ECHO)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
    }

    /// Waits until qlens has restored the terminal and ended.
    #[track_caller]
    pub(crate) fn ending(&mut self) -> ExitStatus {
        self.until("the terminal to be restored", || self.is_restored());
        self.child.wait().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _already_ended = self.child.kill();
        let _reaped = self.child.wait();
    }
}
