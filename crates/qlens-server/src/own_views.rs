//! A private source as each caller may see it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use qlens_model::Audience;
use qlens_report::Reading;

use crate::locked;

/// Each holds a whole queue.
const MOST_KEPT: usize = 12;

/// Of one poll. Each is made when it is first asked for.
pub struct OwnViews {
    make: Box<dyn Fn(Audience) -> Reading + Send + Sync>,
    /// The latest last.
    kept: Mutex<VecDeque<(Audience, Arc<OnceLock<Reading>>)>>,
}

impl OwnViews {
    pub fn new(make: impl Fn(Audience) -> Reading + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { make: Box::new(make), kept: Mutex::default() })
    }

    pub fn of(&self, audience: Audience) -> Reading {
        let place = {
            let mut kept = locked(&self.kept);
            let known = kept.iter().position(|(own, _)| *own == audience).and_then(|at| kept.remove(at));
            let place = known.map(|(_, place)| place).unwrap_or_default();
            kept.push_back((audience.clone(), Arc::clone(&place)));
            if kept.len() > MOST_KEPT {
                kept.pop_front();
            }
            place
        };
        place.get_or_init(|| (self.make)(audience)).clone()
    }
}
