//! What a pool's counts say about it. The first rule that applies speaks.

use qlens_model::{Code, Reason, words};

use crate::StatusRow;

const RULES: [fn(&Counts) -> Option<Reason>; 4] = [down, saturated, idle_with_queue, healthy];

struct Counts {
    noun: &'static str,
    total: Option<u64>,
    online: Option<u64>,
    free: Option<u64>,
    waiting: Option<u64>,
}

pub(crate) fn of(row: &StatusRow) -> Reason {
    // A pool with nothing but slices is judged by those.
    let (noun, capacity) = match row.slices {
        Some(slices) if row.capacity.total == Some(0) => ("MIG slice", slices),
        _ => (row.unit.noun(), row.capacity),
    };
    let counts = Counts {
        noun,
        total: capacity.total,
        online: capacity.online,
        free: capacity.free,
        waiting: row.waiting,
    };
    RULES.iter().find_map(|rule| rule(&counts)).unwrap_or_else(|| unknown(&counts))
}

fn down(counts: &Counts) -> Option<Reason> {
    let total = counts
        .total
        .filter(|total| counts.online == Some(0) && counts.free.unwrap_or(0) == 0 && *total > 0)?;
    Some(Reason::new(Code::Down, format!("None of its {} is in service.", words::count(total, counts.noun))))
}

fn saturated(counts: &Counts) -> Option<Reason> {
    let waiting = counts.waiting.filter(|waiting| *waiting > 0 && counts.free == Some(0))?;
    Some(Reason::new(
        Code::Saturated,
        format!("No {} is free, with {} waiting.", counts.noun, words::count(waiting, "job")),
    ))
}

fn idle_with_queue(counts: &Counts) -> Option<Reason> {
    let (waiting, free) =
        counts.waiting.zip(counts.free).filter(|(waiting, free)| *waiting > 0 && *free > 0)?;
    let text = format!(
        "It has {} and yet {} waiting, for a limit, for other resources, or for room kept for a job ahead.",
        words::count(free, &format!("free {}", counts.noun)),
        words::count(waiting, "job"),
    );
    Some(Reason::new(Code::IdleWithQueue, text))
}

fn healthy(counts: &Counts) -> Option<Reason> {
    let free = counts.free.filter(|_| counts.waiting == Some(0))?;
    Some(Reason::new(Code::Healthy, format!("No job waits, with {} free.", words::count(free, counts.noun))))
}

fn unknown(counts: &Counts) -> Reason {
    let what = if counts.waiting.is_none() { "Its queue" } else { "Its free capacity" };
    Reason::new(Code::Unknown, format!("{what} cannot be seen."))
}

#[cfg(test)]
mod tests {
    use qlens_model::Capacity;

    use super::*;

    fn code(online: u64, free: Option<u64>, waiting: Option<u64>) -> Code {
        let capacity = Capacity { total: Some(8), online: Some(online), busy: None, free };
        of(&StatusRow { capacity, waiting, ..StatusRow::default() }).code
    }

    #[test]
    fn each_rule_has_its_case() {
        assert_eq!(code(0, Some(0), Some(3)), Code::Down);
        assert_eq!(code(8, Some(0), Some(3)), Code::Saturated);
        assert_eq!(code(8, Some(2), Some(3)), Code::IdleWithQueue);
        assert_eq!(code(8, Some(0), Some(0)), Code::Healthy);
    }

    #[test]
    fn what_cannot_be_seen_is_never_healthy() {
        assert_eq!(code(8, Some(2), None), Code::Unknown);
        assert_eq!(code(8, None, Some(0)), Code::Unknown);
    }
}
