//! The threads: one for each read, one that keeps the latest reads, and one for each kind of question.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use qlens_report::Reading;

use super::latest::{LatestReads, ReadResult};
use super::{TopSetup, Update, Upstream, UserQuestion};

enum Task {
    Take(ReadResult),
    Ask(UserQuestion),
}

pub(in crate::top) struct Worker {
    setup: Arc<TopSetup>,
    tasks: Sender<Task>,
}

impl Worker {
    pub(in crate::top) fn start(
        setup: Arc<TopSetup>,
        tell: impl Fn(Update) + Clone + Send + 'static,
    ) -> Self {
        let (tasks, inbox) = mpsc::channel();
        let worker = Self { setup: Arc::clone(&setup), tasks };
        thread::spawn(move || keep_latest(&setup, &inbox, tell));
        worker
    }

    pub(in crate::top) fn read(&self, upstream: Upstream) {
        let (setup, tasks) = (Arc::clone(&self.setup), self.tasks.clone());
        thread::spawn(move || drop(tasks.send(Task::Take(setup.read(upstream)))));
    }

    pub(in crate::top) fn ask(&self, question: UserQuestion) {
        let _only_fails_on_exit = self.tasks.send(Task::Ask(question));
    }
}

fn keep_latest(
    setup: &Arc<TopSetup>,
    inbox: &Receiver<Task>,
    tell: impl Fn(Update) + Clone + Send + 'static,
) {
    let mut latest = LatestReads::new(setup);
    let [whys, fits] = [(); 2].map(|()| answerer(Arc::clone(setup), tell.clone()));
    // The screen can name the sources before any has answered.
    tell(Update::Panes(Vec::new(), Box::new(latest.panes(setup))));
    while let Ok(first) = inbox.recv() {
        let mut ended = Vec::new();
        for task in std::iter::once(first).chain(inbox.try_iter()) {
            match task {
                Task::Take(read) => {
                    ended.push(read.upstream());
                    latest.take(read);
                }
                Task::Ask(question) => {
                    let answerer = if matches!(question, UserQuestion::Why { .. }) { &whys } else { &fits };
                    let _only_fails_on_exit = answerer.send((question, latest.readings.clone()));
                }
            }
        }
        if !ended.is_empty() {
            tell(Update::Panes(ended, Box::new(latest.panes(setup))));
        }
    }
}

/// Answers only the latest question. Each can take several plans, and a login node's cores are shared.
fn answerer(
    setup: Arc<TopSetup>,
    tell: impl Fn(Update) + Send + 'static,
) -> Sender<(UserQuestion, Vec<Reading>)> {
    let (sender, inbox) = mpsc::channel::<(UserQuestion, Vec<Reading>)>();
    thread::spawn(move || {
        while let Ok(first) = inbox.recv() {
            let (question, readings) = inbox.try_iter().last().unwrap_or(first);
            let reply = question.answer(&setup, readings);
            tell(Update::Answer(question, reply));
        }
    });
    sender
}
