//! Evidence from the jobs of a group that started last.

/// The pace of starts is taken from this many of the latest.
const PACE_STARTS: f32 = 10.0;

/// What a group's latest starts say of a job of some age.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LatestStarts {
    /// The share that arrived after the job.
    pub(crate) overtook: f32,
    /// The share that waited for longer than it has, and the typical seconds by which they did.
    pub(crate) outwaited: f32,
    pub(crate) remained: f32,
    /// Seconds from one start to the next.
    pub(crate) gap: f32,
}

impl LatestStarts {
    /// `starts` are instants with the waits that they ended, the latest first.
    pub(crate) fn of(starts: impl Iterator<Item = (i64, f32)>, now: i64, age: f32) -> Self {
        let (mut count, mut overtook, mut outwaited, mut remained, mut span) = (0.0f32, 0.0, 0.0, 0.0, age);
        for (at, wait) in starts {
            let since = (now - at).max(0) as f32;
            count += 1.0;
            overtook += f32::from(since + wait < age);
            if count <= PACE_STARTS {
                span = since;
            }
            if wait > age {
                outwaited += 1.0;
                remained += (wait - age).sqrt().sqrt();
            }
        }
        Self {
            overtook: overtook / (count + 1.0),
            outwaited: outwaited / (count + 1.0),
            // The job's own age counts as one more, for when few have waited so long.
            remained: ((remained + age.sqrt().sqrt()) / (outwaited + 1.0)).powi(4),
            gap: span / count.clamp(1.0, PACE_STARTS),
        }
    }
}
