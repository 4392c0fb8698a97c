use jiff::tz::TimeZone;
use qlens_kueue::tournament::{Contender, TournamentRound};

use super::text;
use crate::output::{Page, TableBuilder, Tone};

pub(crate) fn round(round: &TournamentRound, zone: &TimeZone) -> Page {
    let cycles = match round.repeats {
        0 | 1 => format!("Cycle {}", round.cycle),
        times => format!("Cycles {} to {} ({times} alike)", round.cycle, round.last_cycle),
    };
    let at = round
        .at
        .map(|at| at.to_zoned_datetime(zone.clone()).strftime(" at %H:%M:%S").to_string())
        .unwrap_or_default();
    let cohort = round.cohort.as_ref().map(|cohort| format!(", cohort {cohort}")).unwrap_or_default();
    let mut page = Page::default().title(format!("{cycles}{at}{cohort}"));
    let has_won = |one: &Contender| round.winner.as_ref() == Some(&one.workload);
    let result = |one: &Contender| {
        let standing = [has_won(one).then_some("won"), one.lost_below.then_some("lost below"), one.outcome];
        standing.into_iter().flatten().collect::<Vec<_>>().join(", ").replace('_', " ")
    };
    if !round.contenders.is_empty() {
        let table = TableBuilder::of(&round.contenders)
            .column("WORKLOAD", |one| &one.workload)
            .cut_to(20)
            .column("QUEUE", |one| text(one.queue.as_ref()))
            .optional(1)
            .number("SHARE", |one| {
                if one.unbounded {
                    "unbounded".into()
                } else {
                    one.share.map(|share| format!("{share:.3}")).unwrap_or_default()
                }
            })
            .column("RESULT", result)
            .tones(|one| if has_won(one) { Tone::Strong } else { Tone::Plain });
        page = page.table(table);
    } else if let Some(winner) = &round.winner {
        page = page.text(format!("{winner} won."));
    }
    let preemptions = round.preemptions.iter().map(|one| {
        let comparison =
            one.comparison.as_ref().map(|comparison| format!(" {}", comparison.text)).unwrap_or_default();
        (
            "preempts".to_owned(),
            format!("{} preempts {} ({}).{comparison}", one.preemptor, one.target, one.reason),
        )
    });
    page.items(
        preemptions
            .chain(round.flags.iter().map(|flag| (flag.code.as_ref().replace('_', " "), flag.text.clone()))),
    )
}
