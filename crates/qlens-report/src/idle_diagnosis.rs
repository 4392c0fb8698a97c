//! What a pool's idle GPUs and its waiting jobs add to a diagnosis that the scheduler's rules or the counts made.

use qlens_model::{Capacity, Classes, Code, IdleCause, Unit};

use crate::StatusRow;
use crate::wording::Diagnosis;

/// `smallest` is the fewest units that a waiting job asks for, of those that ask for any.
pub(crate) fn refined(row: &StatusRow, smallest: Option<u64>) -> Option<Diagnosis> {
    let (code, noun) = (&row.diagnosis.as_ref()?.code, row.unit.noun());
    let Capacity { total, online, free, .. } = row.capacity;
    let (total, online, free, waiting) =
        (total?, online?, free?, row.jobs_in_line().filter(|waiting| *waiting > 0)?);
    if matches!(code, Code::Saturated | Code::Fragmented | Code::IdleWithQueue)
        && total > 0
        && online * 2 <= total
    {
        return Some(Diagnosis::Degraded { noun, out: total - online, total, waiting });
    }
    if !matches!(code, Code::Fragmented | Code::IdleWithQueue) || row.unit == Unit::Runner || free == 0 {
        return None;
    }
    let idle = |cause| row.idle.iter().flatten().filter(move |idle| idle.cause == cause);
    let amount = |cause| idle(cause).map(|idle| idle.gpus).sum::<u64>();
    let unwanted = amount(IdleCause::UnwantedModel).min(free);
    let useful =
        [IdleCause::Fragmented, IdleCause::Planned, IdleCause::Limit, IdleCause::NoDemand].map(amount);
    let wanted = row.wanted.unwrap_or(0);
    let most_wanted = row.parts.iter().max_by_key(|part| part.wanted).filter(|part| {
        let is_mostly_others = part.capacity.free.is_some_and(|own| own * 4 < free);
        part.wanted.is_some_and(|own| own > wanted / 2) && is_mostly_others && *code == Code::Fragmented
    });
    if let Some(part) = most_wanted {
        let others =
            row.parts.iter().filter(|other| other.name != part.name && !Classes::is_slice(&other.name));
        let others = others
            .filter_map(|other| Some((other.name.clone(), other.capacity.free.filter(|free| *free > 0)?)));
        let (named, own_free) = (part.wanted?, part.capacity.free?);
        return Some(Diagnosis::ScarceModel {
            model: part.name.clone(),
            named,
            wanted,
            free: own_free,
            others: others.collect(),
        });
    }
    match smallest {
        _ if unwanted * 2 > free => {
            let models = idle(IdleCause::UnwantedModel).map(|idle| idle.model.clone()).collect();
            Some(Diagnosis::UnwantedModel { free, unwanted, models })
        }
        _ if *code != Code::Fragmented => None,
        Some(smallest) if smallest > free => Some(Diagnosis::Shortage { noun, free, smallest }),
        _ if amount(IdleCause::Stranded).min(free) * 2 > free
            && (unwanted + useful.iter().sum::<u64>()) * 2 < free =>
        {
            Some(Diagnosis::Stranded { free })
        }
        _ => None,
    }
}
