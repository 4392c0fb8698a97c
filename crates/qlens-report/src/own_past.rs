//! A history as one person may see it.

use std::sync::Arc;

use jiff::Timestamp;
use qlens_model::{Error, Job, PastJob, PastJobs, PastRun};

/// Other people's jobs still count, but are no one's.
pub(crate) struct OwnPast {
    pub all: Arc<dyn PastJobs>,
    pub user: Option<String>,
}

impl OwnPast {
    fn is_own(&self, user: Option<&str>) -> bool {
        user.is_some() && user == self.user.as_deref()
    }

    fn masked<'a>(&self, job: PastJob<'a>) -> PastJob<'a> {
        if self.is_own(job.user) { job } else { PastJob { user: None, account: None, ..job } }
    }
}

impl PastJobs for OwnPast {
    fn each(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastJob)) -> Result<(), Error> {
        self.all.each(since, &mut |job| visit(self.masked(job)))
    }

    fn each_run(&self, since: Option<Timestamp>, visit: &mut dyn FnMut(PastRun)) -> Result<(), Error> {
        self.all.each_run(since, &mut |run| visit(PastRun { job: self.masked(run.job), ..run }))
    }

    fn ended(&self, typed: &str) -> Result<Vec<Job>, Error> {
        Ok(self.all.ended(typed)?.into_iter().filter(|job| self.is_own(job.user.as_deref())).collect())
    }
}
