//! The threads: one for each read, one for the desk, and one for each kind of inquiry.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use qlens_report::Reading;

use super::desk::{Delivery, Desk};
use super::{Inquiry, News, Origin, Setup};

enum Task {
    Take(Delivery),
    Ask(Inquiry),
}

pub(in crate::top) struct Worker {
    setup: Arc<Setup>,
    tasks: Sender<Task>,
}

impl Worker {
    pub(in crate::top) fn start(setup: Arc<Setup>, tell: impl Fn(News) + Clone + Send + 'static) -> Self {
        let (tasks, inbox) = mpsc::channel();
        let worker = Self { setup: Arc::clone(&setup), tasks };
        thread::spawn(move || keep_desk(&setup, &inbox, tell));
        worker
    }

    pub(in crate::top) fn read(&self, origin: Origin) {
        let (setup, tasks) = (Arc::clone(&self.setup), self.tasks.clone());
        thread::spawn(move || drop(tasks.send(Task::Take(setup.read(origin)))));
    }

    pub(in crate::top) fn ask(&self, inquiry: Inquiry) {
        let _only_fails_on_exit = self.tasks.send(Task::Ask(inquiry));
    }
}

fn keep_desk(setup: &Arc<Setup>, inbox: &Receiver<Task>, tell: impl Fn(News) + Clone + Send + 'static) {
    let mut desk = Desk::new(setup);
    let [whys, fits] = [(); 2].map(|()| answerer(Arc::clone(setup), tell.clone()));
    // The screen can name the sources before any has answered.
    tell(News::Board(Vec::new(), Box::new(desk.board(setup))));
    while let Ok(first) = inbox.recv() {
        let mut ended = Vec::new();
        for task in std::iter::once(first).chain(inbox.try_iter()) {
            match task {
                Task::Take(delivery) => {
                    ended.push(delivery.origin());
                    desk.take(delivery);
                }
                Task::Ask(inquiry) => {
                    let answerer = if matches!(inquiry, Inquiry::Why { .. }) { &whys } else { &fits };
                    let _only_fails_on_exit = answerer.send((inquiry, desk.readings.clone()));
                }
            }
        }
        if !ended.is_empty() {
            tell(News::Board(ended, Box::new(desk.board(setup))));
        }
    }
}

/// Answers only the latest inquiry. Each can take several plans, and a login node's cores are shared.
fn answerer(setup: Arc<Setup>, tell: impl Fn(News) + Send + 'static) -> Sender<(Inquiry, Vec<Reading>)> {
    let (sender, inbox) = mpsc::channel::<(Inquiry, Vec<Reading>)>();
    thread::spawn(move || {
        while let Ok(first) = inbox.recv() {
            let (inquiry, readings) = inbox.try_iter().last().unwrap_or(first);
            let reply = inquiry.answer(&setup, readings);
            tell(News::Answer(inquiry, reply));
        }
    });
    sender
}
