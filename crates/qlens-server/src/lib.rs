//! One poller for any number of viewers: `board` keeps each source's last reading, `api` answers
//! from it, `page` is the web page, and `client` asks such a server.
//!
//! This crate serves the `qlens` binary, whose commands and routes are the stable interface.

mod api;
mod board;
mod client;
mod guard;
mod joining;
mod listener;
mod openapi;
mod page;
mod wire;

use std::net::TcpListener;
use std::sync::Arc;

use qlens_model::{Classes, Error, Needs, Shape};
use qlens_report::Reading;

pub use board::{Feed, Polled};
pub use client::{Client, ClientSettings};
pub use guard::Guard;
pub use joining::{Unanswered, ask};

/// Reads a manifest or a script that a request holds.
pub type ShapeReader = fn(&str) -> Result<Shape, Error>;
/// Adds what the history remembers to the readings, for a question about the past.
pub type Recall = Box<dyn Fn(&mut [Reading], &Needs) + Send + Sync>;

pub struct Server {
    pub feeds: Vec<Feed>,
    /// Other servers, whose answers are joined to this one's.
    pub others: Vec<Client>,
    pub guard: Guard,
    pub classes: Classes,
    pub read_shape: ShapeReader,
    pub recall: Recall,
    /// Hears when a source fails or recovers.
    pub log: fn(&str),
}

impl Server {
    /// Serves until SIGTERM or SIGINT, and lets the requests in hand finish.
    pub fn run(self, socket: TcpListener) -> std::io::Result<()> {
        let Self { feeds, others, guard, classes, read_shape, recall, log } = self;
        let board = board::Board::start(feeds, classes.clone(), log);
        let api = Arc::new(api::Api::new(board, others, classes, read_shape, recall));
        listener::serve(socket, guard.protect(api.router()))
    }
}
