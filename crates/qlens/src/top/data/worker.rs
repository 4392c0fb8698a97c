//! The threads: one for the desk, and one for each read or inquiry, so that none delays another.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;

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
        thread::spawn(move || {
            let mut desk = Desk::new(&setup);
            while let Ok(first) = inbox.recv() {
                let mut ended = Vec::new();
                for task in std::iter::once(first).chain(inbox.try_iter()) {
                    match task {
                        Task::Take(delivery) => {
                            ended.push(delivery.origin());
                            desk.take(delivery);
                        }
                        Task::Ask(inquiry) => {
                            let (setup, readings, tell) =
                                (Arc::clone(&setup), desk.readings.clone(), tell.clone());
                            thread::spawn(move || {
                                let reply = inquiry.answer(&setup, readings);
                                tell(News::Answer(inquiry, reply));
                            });
                        }
                    }
                }
                if !ended.is_empty() {
                    tell(News::Board(ended, Box::new(desk.board(&setup))));
                }
            }
        });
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
