//! The questions that a user asks one at a time, answered from the readings at hand or by a server.

use jiff::ZonedDateTime;
use qlens_model::Error;
use qlens_report::questions::{self, Question, Terms};
use qlens_report::{Reading, Report, Row, RowFilter};
use qlens_sbatch::Submission;
use qlens_server::ServerClient;

use super::TopSetup;
use super::reports::for_fit;
use crate::output::{self, Page};
use crate::submitting;
use crate::views::{self, Context};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::top) enum UserQuestion {
    Why {
        source: String,
        job: String,
    },
    /// A shape, as it was typed.
    Fit(String),
}

pub(in crate::top) enum UserAnswer {
    Page(Page),
    /// Only servers could tell, and they failed. An earlier answer is worth more than this page.
    Unreachable(Page),
}

/// Whom a question is put to.
struct Respondents<'a> {
    readings: &'a [Reading],
    servers: &'a [ServerClient],
    picked: &'a [String],
}

impl UserQuestion {
    pub(in crate::top) fn answer(&self, setup: &TopSetup, mut readings: Vec<Reading>) -> UserAnswer {
        let servers = &setup.sources.servers[..];
        match self {
            Self::Why { source, job } => {
                // Two clusters can each have a job of this id.
                readings.iter_mut().for_each(|reading| reading.is_background = reading.name != *source);
                let servers =
                    if readings.iter().all(|reading| reading.is_background) { servers } else { &[] };
                let terms =
                    Terms { job: Some(job.clone()), filter: RowFilter::default(), ..setup.terms.clone() };
                let respondents =
                    Respondents { readings: &readings, servers, picked: std::slice::from_ref(source) };
                respondents.page(&questions::WHY, &terms, views::why)
            }
            Self::Fit(typed) => {
                let respondents = Respondents { readings: &readings, servers, picked: &setup.picked };
                match fit_terms(typed, setup) {
                    Ok(terms) if terms.shape.is_empty() => {
                        respondents.page(&questions::SHAPES, &terms, |report, context| {
                            views::availability(report, &[], context)
                        })
                    }
                    Ok(terms) => respondents.page(&questions::FIT, &terms, |report, context| {
                        views::fit(report, &terms.call, context)
                    }),
                    Err(error) => UserAnswer::Page(
                        Page::default()
                            .title("This is not a shape")
                            .text(error.to_string())
                            .aside("Press Enter to change it. `qlens fit --help` lists the flags."),
                    ),
                }
            }
        }
    }
}

impl Respondents<'_> {
    fn page<R: Row>(
        &self,
        question: &Question<Report<R>>,
        terms: &Terms,
        view: impl Fn(&Report<R>, &Context) -> Page,
    ) -> UserAnswer {
        match qlens_server::ask(question, terms, self.readings, self.servers, self.picked) {
            Ok(report) => {
                let notes = output::notes(&report.sources);
                let page = view(&report, &Context::new(&report, terms.zone()));
                UserAnswer::Page(if notes.is_empty() {
                    page
                } else {
                    page.title("Notes").items(notes.into_iter().map(|(_, text)| ("•", text)))
                })
            }
            Err(missed) => {
                let page = Page::default().title("No answer").text(missed.error.to_string());
                let is_served = self.readings.iter().all(|reading| reading.is_background);
                if missed.may_pass && is_served {
                    UserAnswer::Unreachable(page)
                } else {
                    UserAnswer::Page(page)
                }
            }
        }
    }
}

/// The line is read as an `#SBATCH` directive, so one that is pasted whole also works.
fn fit_terms(typed: &str, setup: &TopSetup) -> Result<Terms, Error> {
    let flags = ["#SBATCH", "sbatch", "srun", "salloc"].iter().find_map(|word| typed.strip_prefix(word));
    let (mut submission, terms) = (Submission::default(), &setup.terms);
    if !terms.filter.pools.is_empty() {
        submission.add_flag("partition", &terms.filter.pools.join(","));
    }
    submission.add_flags(flags.unwrap_or(typed))?;
    let (shape, call) = match submission.is_empty() {
        // Variables alone make no shape, and the table of all shapes is shown.
        true => submission.resolve(&ZonedDateTime::now(), None)?,
        false => submitting::resolve(submission, &setup.sources, terms.zone())?,
    };
    if shape.is_empty() && !shape.unmodelled.is_empty() {
        return Err(Error::Usage(format!("a shape has no {}", shape.unmodelled.join(" or "))));
    }
    let mut terms = for_fit(&Terms { shape, call, ..terms.clone() });
    terms.filter.pools.clone_from(&terms.shape.pools);
    Ok(terms)
}
