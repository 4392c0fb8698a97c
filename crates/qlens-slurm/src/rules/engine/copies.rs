//! How many copies of a job would start now.

use jiff::SignedDuration;

use super::limit_space::Rule;
use super::placement::{Bookings, size_on};
use crate::cluster::Room;
use crate::rules::budget;
use crate::rules::candidate::Candidate;
use crate::rules::packing::pack;
use crate::rules::space::{Closed, NodeSpace, SOON, Span, seconds};
use crate::wording::Obstacle;

/// They start one after another, on free room or by preempting. Also gives what stops the next.
pub(super) fn copies_now<'a>(bookings: &mut Bookings<'a>, candidate: &Candidate<'a>) -> (u64, Obstacle) {
    let Candidate { cluster, job, partition, demand, time_limit, .. } = candidate;
    if let Some(begins) = job.eligible.filter(|begins| *begins > cluster.now) {
        return (0, Obstacle::BeginTime(begins.duration_since(cluster.now)));
    }
    if bookings.depth.first_try(job, partition.index) > 0 {
        return (0, Obstacle::NotReached { has_backfill: cluster.backfill().is_some() });
    }
    let (mut limits, run, mut short) = (bookings.limits.clone(), seconds(*time_limit), None);
    let counted = limits.counted_nodes(candidate, 0);
    let preempting = bookings.nodes.without_victims(candidate).map(|view| view.rooms_now(candidate));
    let real = &bookings.nodes.real;
    let rooms = preempting.unwrap_or_else(|| real.rooms_now(candidate));
    let mut count = |rooms: Vec<(usize, Room)>| {
        pack(cluster, demand, real.bound, rooms, |parts| {
            let needs = limits.needs(candidate, &size_on(candidate, parts), parts, 0, run);
            short = limits.short(&needs, 0, run);
            short
                .is_none()
                .then(|| limits.book(&needs, Span { start: 0, end: run, real_end: run }, parts))
                .is_some()
        })
    };
    // A job of one node goes first to those that a limit already counts.
    let (first, rest) =
        rooms.into_iter().partition(|(node, _)| demand.nodes.1 == 1 && counted.binary_search(node).is_ok());
    let copies = count(first) + count(rest);
    let obstacle = match short {
        Some(Rule::Limit(limit)) => {
            Obstacle::AtLimit { limit: limit.clone(), used: budget::counted(cluster, limit).unwrap_or(0) }
        }
        Some(Rule::License(name)) => {
            let license =
                cluster.licenses.as_ref().and_then(|all| all.get(name).copied()).unwrap_or_default();
            Obstacle::LicensesFree {
                name: name.into(),
                total: license.total,
                free: license.unused.saturating_sub(license.reserved),
            }
        }
        _ => kept_for_queue(real, candidate),
    };
    (copies, obstacle)
}

fn kept_for_queue(space: &NodeSpace, candidate: &Candidate) -> Obstacle {
    let Candidate { partition, access, user, time_limit, .. } = candidate;
    let promise = |(node, _)| match space.room_now(node, access, *user, seconds(*time_limit)) {
        Err(Closed::Promised(time)) => Some(time),
        _ => None,
    };
    let first = space.useful_rooms(candidate, &partition.nodes, 0, SOON).filter_map(promise).min();
    Obstacle::KeptForQueue { gap: first.filter(|time| *time >= 60).map(SignedDuration::from_secs) }
}
