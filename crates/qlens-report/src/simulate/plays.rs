//! Playing one past on several sites, side by side.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use jiff::Timestamp;
use qlens_model::{Error, JobKind, Rules, Simulated, SimulatedJob, Simulation};

/// Hears the part that is done, from 0 to 1. An error ends the simulation.
type Observer = dyn Fn(f64) -> Result<(), Error> + Send + Sync;

/// How much of the machine a simulation may take, and who hears of its progress.
#[derive(Clone, Default)]
pub struct SimulationControl {
    /// `None` for one on each core.
    pub threads: Option<usize>,
    pub observer: Option<Arc<Observer>>,
}

impl std::fmt::Debug for SimulationControl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("SimulationControl").field("threads", &self.threads).finish_non_exhaustive()
    }
}

/// One for each of the sites.
pub(super) fn play_all(
    sites: &[&dyn Rules],
    (from, until): (Timestamp, Timestamp),
    kinds: &[JobKind],
    jobs: &[SimulatedJob],
    control: &SimulationControl,
) -> Result<Vec<Simulated>, Error> {
    let length_s = until.duration_since(from).as_secs().max(1);
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let played_s = Vec::from_iter(sites.iter().map(|_| AtomicU64::new(0)));
    let observe = |site: usize, reached: Timestamp| {
        played_s[site]
            .store(reached.duration_since(from).as_secs().clamp(0, length_s).unsigned_abs(), Relaxed);
        let done = played_s.iter().map(|seconds| seconds.load(Relaxed) as f64).sum::<f64>();
        control
            .observer
            .as_ref()
            .map_or(Ok(()), |observer| observer(done / length_s as f64 / sites.len() as f64))
    };
    let play = |site: usize| {
        let progress = |reached| observe(site, reached).is_ok() && !has_failed.load(Relaxed);
        observe(site, from)?;
        let simulated =
            sites[site].simulate(&Simulation { from, until, kinds, jobs, progress: &progress })?;
        observe(site, until).map(|()| simulated)
    };
    let work = || {
        let taken =
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|site| *site < sites.len());
        Vec::from_iter(taken.map(|site| (site, play(site).inspect_err(|_| has_failed.store(true, Relaxed)))))
    };
    let threads =
        control.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let mut plays: Vec<_> = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads.clamp(1, sites.len())).map(|_| scope.spawn(work)));
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    plays.sort_by_key(|(site, _)| *site);
    plays.into_iter().map(|(_, play)| play).collect()
}
