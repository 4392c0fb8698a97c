//! One answer from readings at hand and from any number of servers.

use std::time::Duration;

use qlens_model::{Error, Needs};
use qlens_report::questions::{Question, Terms};
use qlens_report::{Answer, Reading, ReportScope, Row, SourceState};

use crate::client::{AskError, ServerClient};
use crate::wire::ApiQuery;

/// `sources` picks among those of the servers. The error says whether anything failed, or whether
/// there is just no answer.
pub fn ask<A: Answer>(
    question: &Question<A>,
    terms: &Terms,
    readings: &[Reading],
    servers: &[ServerClient],
    sources: &[String],
) -> Result<A, Unanswered> {
    let query = ApiQuery { terms: terms.clone(), sources: sources.to_vec(), ..ApiQuery::default() };
    std::thread::scope(|threads| {
        let asked = servers.iter().filter_map(|server| Some((server, server.own_query(&query)?)));
        let running: Vec<_> = asked
            .map(|(server, query)| (server, threads.spawn(move || server.ask::<A>(question.name, query))))
            .collect();
        let served = running.into_iter().map(|(server, thread)| {
            (server, thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        join(question, terms, readings, served)
    })
}

#[derive(Debug)]
pub struct Unanswered {
    pub error: Error,
    /// A source failed, so asking again may give an answer.
    pub may_pass: bool,
    /// Where servers did not find a job, how long ago the oldest of their reads began.
    pub read_age: Option<Duration>,
}

/// `served` is taken only after the readings have answered, so the servers can work meanwhile.
pub(crate) fn join<'a, A: Answer>(
    question: &Question<A>,
    terms: &Terms,
    readings: &[Reading],
    served: impl Iterator<Item = (&'a ServerClient, Result<A, AskError>)>,
) -> Result<A, Unanswered> {
    let (mut answers, mut errors, mut failed, mut oldest_read) = (Vec::new(), Vec::new(), Vec::new(), None);
    let scope =
        ReportScope { readings, needs: &Needs::of(question.topics), filter: &terms.filter.among(readings) };
    match readings.iter().any(|reading| !reading.is_background).then(|| (question.answer)(&scope, terms)) {
        Some(Ok(answer)) => answers.push(answer),
        Some(Err(error)) => {
            errors.push(error);
            failed.extend(SourceState::failures(readings));
        }
        None => {}
    }
    for (server, outcome) in served {
        match outcome {
            Ok(answer) => answers.push(answer),
            Err(AskError::NoAnswer { error, read_age }) => {
                errors.push(error);
                oldest_read = oldest_read.max(read_age);
            }
            Err(AskError::Failed(error)) => {
                failed.push(SourceState::failed(
                    server.name.as_ref().unwrap_or(&server.url),
                    "qlens",
                    &error,
                ));
                errors.push(error);
            }
        }
    }
    let mut answers = answers.into_iter();
    let Some(mut whole) = answers.next() else {
        let error = match &errors[..] {
            [] => Error::Usage("no source has that name".into()),
            [first, rest @ ..] if rest.iter().all(|error| error == first) => first.clone(),
            _ => Error::Unavailable(errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")),
        };
        return Err(Unanswered { error, may_pass: !failed.is_empty(), read_age: oldest_read });
    };
    answers.for_each(|answer| whole.join(answer));
    whole.report_mut().sources.extend(failed);
    Row::complete(whole.report_mut(), &terms.call);
    Ok(whole)
}
