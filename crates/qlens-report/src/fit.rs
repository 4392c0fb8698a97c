//! What could start now, and where.

use std::cmp::Reverse;

use jiff::Timestamp;
use qlens_forecast::Forecaster;
use qlens_model::words::shell_word;
use qlens_model::{Advice, Availability, Classes, Error, Fit, Job, Note, NoteKind, Shape, Unit, Visibility};
use qlens_sbatch::SbatchCall;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reading::AnsweredSource;
use crate::wording::Caveat;
use crate::{Report, ReportScope, RowFilter, Sourced, StartEstimate, estimate};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct FitRow {
    /// It asks for no GPU, and would take CPUs from a pool's GPUs.
    #[serde(default)]
    pub strands_gpus: bool,
    /// Of one such job, if it were submitted now.
    #[serde(flatten)]
    pub estimate: StartEstimate,
    // Last, since its details take every field that is left.
    #[serde(flatten)]
    pub fit: Fit,
}

impl FitRow {
    /// Where the queue cannot be seen, free room is the most that can be waited for.
    pub fn fits_now(&self) -> bool {
        self.fit.now.or(self.fit.free) > Some(0)
    }

    pub fn is_hopeless(&self) -> bool {
        self.fit.exists == Some(0) || self.estimate.is_never()
    }

    /// Sooner first, and then roomier. An unknown count may be more than none.
    fn rank(&self, now: Timestamp) -> impl Ord + use<> {
        let Fit { exists, free, now: starting, .. } = self.fit;
        let wait = self.estimate.likely_start().map_or(i64::MAX, |start| start.duration_since(now).as_secs());
        let room = [starting, free, exists].map(|count| count.map_or(1, |count| count.saturating_mul(2)));
        (
            self.is_hopeless(),
            starting.unwrap_or(0) == 0,
            !self.fits_now(),
            wait,
            self.strands_gpus,
            exists.is_none(),
            Reverse(room),
        )
    }
}

pub(crate) fn rank(report: &mut Report<FitRow>) {
    let taken_at = |name: &str| {
        report.sources.iter().find(|source| source.name == name).and_then(|source| source.taken_at)
    };
    report.rows.sort_by_cached_key(|row| row.rank(taken_at(&row.source).unwrap_or_default()));
}

/// Keeps the clusters that the job may go to, and makes each command whole.
pub(crate) fn complete(report: &mut Report<FitRow>, call: &SbatchCall) {
    // A server's sources have its name before theirs.
    let named = |source: &str| call.clusters.iter().find(|name| source.rsplit('/').next() == Some(name));
    let addressee = |row: &FitRow| row.fit.cluster.clone();
    let is_meant = |row: &Sourced<FitRow>| {
        let is_listed = |cluster| call.clusters.iter().any(|name| *name == cluster || name == "all");
        named(&row.source).is_some() || addressee(row).is_some_and(is_listed)
    };
    let mut meant: Vec<String> =
        report.rows.iter().filter(|row| is_meant(row)).map(|row| row.source.clone()).collect();
    meant
        .extend(report.sources.iter().map(|source| source.name.clone()).filter(|name| named(name).is_some()));
    report.rows.retain(|row| meant.is_empty() || meant.contains(&row.source));
    let unmet =
        Vec::from_iter((meant.is_empty() && !call.clusters.is_empty()).then(|| "--clusters".to_owned()));
    for Sourced { source, row } in &mut report.rows {
        let flag = named(source)
            .filter(|_| addressee(row).is_none())
            .map(|name| format!(" --clusters={}", shell_word(name)));
        // A scheduler that has no sbatch gives `submit` alone.
        let is_sbatch = row.fit.command.is_some() || row.fit.submit.is_none();
        let advised = row.fit.advice.iter_mut().map(|advice| &mut advice.command).filter(|_| is_sbatch);
        for command in advised.chain(&mut row.fit.command) {
            *command = call.around(&format!("{command}{}", flag.as_deref().unwrap_or_default()));
        }
        row.fit.left_out.extend(unmet.clone());
    }
    for source in report.sources.iter_mut().filter(|source| source.ok) {
        source.notes.extend(call.remarks.iter().map(|remark| Note::new(NoteKind::Assumed, &[], remark)));
        source.notes.extend((!unmet.is_empty()).then(|| Caveat::UnmodelledOptions(&unmet).into()));
    }
}

impl ReportScope<'_> {
    /// Best first, across all sources.
    pub fn fit(&self, shape: &Shape) -> Result<Report<FitRow>, Error> {
        let filter = RowFilter { pools: shape.pools.clone(), ..self.filter.clone() };
        let mut report = ReportScope { filter: &filter, ..*self }.gather(|source, notes| {
            let shape = &Shape {
                user: self.limited_user(source, shape.user.as_deref()).map(str::to_owned),
                ..shape.clone()
            };
            let fits = source.rules.fit(shape, &source.run_times())?;
            let pools = &source.snapshot.pools;
            let is_for_no_one = self.filter.viewer.is_some()
                && shape.user.is_none()
                && source.snapshot.visibility == Visibility::All;
            let has_limits = pools.iter().any(|pool| pool.unit != Unit::Runner);
            notes.extend((is_for_no_one && has_limits).then(|| Caveat::NoOnesLimits.into()));
            notes.extend(fits.notes);
            if !shape.unmodelled.is_empty() {
                notes.push(Caveat::UnmodelledOptions(&shape.unmodelled).into());
            }
            let owner = Job {
                user: shape.user.clone().or(source.me.map(str::to_owned)),
                account: shape.account.clone(),
                ..Job::default()
            };
            let forecasts =
                source.history.model.as_deref().map(|model| {
                    Ok(Forecaster::new(model, source.rules)?.of_shape(shape, &owner, &fits.rows))
                });
            let row = |(index, mut fit): (usize, Fit)| {
                fit.advice = Advice::shortlist(fit.advice, source.advice_off);
                fit.left_out.extend(shape.unmodelled.iter().cloned());
                let forecast = forecasts.as_ref().map(|all: &Result<Vec<_>, _>| {
                    all.as_ref().map_or_else(|cause| Err(*cause), |all| all[index])
                });
                notes.extend(
                    fit.only_waits().then(|| estimate::forecast_note(source.history, forecast)).flatten(),
                );
                // Where the room is counted by flavor, those are the models.
                let parts = pools.iter().filter(|pool| pool.name == fit.pool).flat_map(|pool| &pool.parts);
                if fit.gpu_models.is_empty() && !shape.devices.is_empty() {
                    fit.gpu_models = parts
                        .map(|part| part.name.clone())
                        .filter(|name| fit.nodes.contains_key(name))
                        .collect();
                }
                let has_gpus = pools.iter().any(|pool| pool.name == fit.pool && pool.unit == Unit::Gpu);
                FitRow {
                    strands_gpus: has_gpus && shape.devices.is_empty() && shape.document.is_none(),
                    estimate: StartEstimate::new(fit.start.as_ref(), forecast.and_then(Result::ok)),
                    fit,
                }
            };
            Ok(fits.rows.into_iter().enumerate().map(row).collect())
        })?;
        rank(&mut report);
        Ok(report)
    }

    /// Through a server, the limits that apply are the asker's and not those of the server's account.
    fn limited_user<'s>(&self, source: AnsweredSource<'s>, named: Option<&'s str>) -> Option<&'s str> {
        named.filter(|_| !source.is_confined).or(source.me.filter(|_| self.filter.viewer.is_some()))
    }

    pub fn availability(&self, classes: &Classes, user: Option<&str>) -> Result<Report<Availability>, Error> {
        self.gather(|source, _| {
            let mut rows = source.rules.availability(classes, self.limited_user(source, user))?;
            rows.retain(|row| self.filter.shows_pool(&row.pool));
            Ok(rows)
        })
    }
}
