//! A few finished runs of each open workflow. They show the jobs still to come, how long jobs take, and runners that
//! are in no list.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Crawl, settled};
use crate::read::wire::Run;

const RUNS_OF_A_WORKFLOW: usize = 10;
/// Each newly chosen run costs a request, so a choice is kept for this long, or for the second if it came short.
const CHOICE_LASTS: SignedDuration = SignedDuration::from_hours(6);
const SHORT_CHOICE_LASTS: SignedDuration = SignedDuration::from_hours(1);

impl Crawl<'_> {
    /// Gives those whose jobs were read for this alone. `is_planning` also takes the workflows with nothing queued.
    pub(crate) fn earlier_runs(&mut self, is_planning: bool) -> Vec<Run> {
        let open =
            self.runs.values().filter(|run| run.is_open() && (is_planning || self.has_status(run, "queued")));
        let workflows =
            BTreeSet::from_iter(open.filter_map(|run| Some((run.repo()?.to_owned(), run.workflow_id?))));
        let mut earlier = Vec::new();
        for (repo, workflow) in workflows {
            for run in self.choose_earlier(&repo, workflow) {
                let is_rerun =
                    self.runs.get(&run.id).is_some_and(|latest| latest.run_attempt > run.run_attempt);
                if is_rerun || self.job_statuses.contains_key(&run.id) || !self.client.has_quota_to_spare() {
                    continue;
                }
                let path = format!("/repos/{repo}/actions/runs/{}/jobs", run.id);
                let listing = self.paged(&path, "", settled(&run).as_deref(), true);
                if listing.failure.is_none() && !listing.is_short() {
                    self.replies.extend(listing.replies);
                    earlier.push(run);
                }
            }
        }
        earlier
    }

    fn choose_earlier(&mut self, repo: &str, workflow: u64) -> Vec<Run> {
        let (key, now) = (format!("earlier runs of {repo} {workflow}"), self.client.now());
        if let Some((at, runs)) = self.client.cache.get::<(Timestamp, Vec<Run>)>(&key) {
            let lasts = if runs.len() < RUNS_OF_A_WORKFLOW { SHORT_CHOICE_LASTS } else { CHOICE_LASTS };
            if now.duration_since(at).abs() < lasts {
                return runs;
            }
        }
        let is_its =
            |run: &&Run| run.repo() == Some(repo) && run.workflow_id == Some(workflow) && run.is_precedent();
        let mut runs = Vec::from_iter(self.runs.values().filter(is_its).cloned());
        if runs.len() < RUNS_OF_A_WORKFLOW
            && !self.listed_whole.contains(repo)
            && self.client.has_quota_to_spare()
        {
            let path = format!("/repos/{repo}/actions/workflows/{workflow}/runs");
            runs.extend(
                self.paged(&path, "status=completed&", None, false)
                    .runs
                    .into_iter()
                    .filter(Run::is_precedent),
            );
        }
        runs.sort_by_key(|run| std::cmp::Reverse((run.created_at, run.id)));
        runs.dedup_by_key(|run| run.id);
        runs.truncate(RUNS_OF_A_WORKFLOW);
        runs.iter_mut().for_each(|run| run.set_repo(Some(repo)));
        if !runs.is_empty() {
            self.client.cache.put(&key, &(now, &runs));
        }
        runs
    }
}
