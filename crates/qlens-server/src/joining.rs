//! One answer from readings at hand and from any number of servers.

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
    join(
        question,
        &ApiQuery { terms: terms.clone(), sources: sources.to_vec(), ..ApiQuery::default() },
        readings,
        servers,
    )
}

#[derive(Debug)]
pub struct Unanswered {
    pub error: Error,
    /// A source failed, so asking again may give an answer.
    pub may_pass: bool,
}

pub(crate) fn join<A: Answer>(
    question: &Question<A>,
    query: &ApiQuery,
    readings: &[Reading],
    servers: &[ServerClient],
) -> Result<A, Unanswered> {
    let (mut answers, mut errors, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    let scope = ReportScope { readings, needs: &Needs::of(question.topics), filter: &query.terms.filter };
    std::thread::scope(|threads| {
        let start = |server: &'_ ServerClient| {
            Some(ApiQuery {
                sources: server.own_sources(&query.sources)?,
                hops: query.hops + 1,
                ..query.clone()
            })
        };
        let asked = servers.iter().filter_map(|server| Some((server, start(server)?)));
        let running: Vec<_> = asked
            .map(|(server, query)| (server, threads.spawn(move || server.ask::<A>(question.name, query))))
            .collect();

        match readings
            .iter()
            .any(|reading| !reading.is_background)
            .then(|| (question.answer)(&scope, &query.terms))
        {
            Some(Ok(answer)) => answers.push(answer),
            Some(Err(error)) => {
                errors.push(error);
                failed.extend(SourceState::failures(readings));
            }
            None => {}
        }
        for (server, thread) in running {
            match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(answer) => answers.push(answer),
                Err(AskError::NoAnswer(error)) => errors.push(error),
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
    });
    let mut answers = answers.into_iter();
    let Some(mut whole) = answers.next() else {
        let error = match &errors[..] {
            [] => Error::Usage("no source has that name".into()),
            [first, rest @ ..] if rest.iter().all(|error| error == first) => first.clone(),
            _ => Error::Unavailable(errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")),
        };
        return Err(Unanswered { error, may_pass: !failed.is_empty() });
    };
    answers.for_each(|answer| whole.join(answer));
    whole.report_mut().sources.extend(failed);
    Row::complete(whole.report_mut(), &query.terms.call);
    Ok(whole)
}
