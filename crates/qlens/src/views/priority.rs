//! Priorities, and the shares behind them.

use qlens_model::{Share, ShareKind, ShareStanding};
use qlens_report::{PriorityRow, Report, Sourced};

use super::{Context, text};
use crate::output::{Page, TableBuilder, Tone};

/// In the order first met, without those that are zero throughout.
fn factor_names<'a>(rows: impl Iterator<Item = &'a PriorityRow>) -> Vec<&'a str> {
    let mut names: Vec<&str> = Vec::new();
    for (name, _) in rows.flat_map(|row| &row.factors).filter(|(_, value)| *value != 0.0) {
        if !names.contains(&name.as_str()) {
            names.push(name);
        }
    }
    names
}

fn points(value: Option<f64>) -> String {
    value.map(|value| format!("{value:.0}")).unwrap_or_default()
}

/// The terms that would not fit a terminal one by one: all resources, and what closes the sum.
fn column_of(factor: &str) -> &str {
    match factor {
        "fair_share" => "FAIR",
        "job_size" => "SIZE",
        "partition" => "PART",
        "association" => "ASSOC",
        "rounding" | "floor" | "other" => "±",
        _ if factor.starts_with("tres:") => "TRES",
        other => other,
    }
}

pub(crate) fn priorities(report: &Report<PriorityRow>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No job waits with a priority.");
    }
    let mut headings: Vec<&str> = Vec::new();
    for heading in factor_names(report.rows.iter().map(|row| &row.row)).into_iter().map(column_of) {
        headings.extend((!headings.contains(&heading)).then_some(heading));
    }
    headings.sort_by_key(|heading| *heading == "±");
    let mut table = TableBuilder::of(&report.rows)
        .section("POOL", |row| context.pool(&row.source, &row.pool))
        .number("#", |row| row.position.map_or("-".into(), |position| position.to_string()))
        .column("JOB", |row| &row.label)
        .cut_to(7)
        .column("USER", |row| text(row.user.as_ref()))
        .cut_to(7)
        .column("ACCOUNT", |row| text(row.account.as_ref()))
        .optional(1)
        .number("TOTAL", |row| points(row.total.map(|total| total as f64)));
    for heading in headings {
        let terms = |row: &Sourced<PriorityRow>| {
            row.factors
                .iter()
                .filter(|(name, _)| column_of(name) == heading)
                .map(|(_, value)| *value)
                .reduce(|a, b| a + b)
        };
        // The factors that weigh least are the first to go, by their order of magnitude.
        let largest = report.rows.iter().filter_map(terms).map(f64::abs).fold(1.0, f64::max);
        table = table
            .number(heading.to_uppercase(), |row| points(terms(row)))
            .optional(2 + largest.log2().min(64.0) as u8);
    }
    Page::default().table(table).aside(
        "The factors add up to the total, but a narrow terminal leaves out the smallest. \
        `qlens priority JOB` compares a job with the one ahead.",
    )
}

pub(crate) fn priority_comparison(report: &Report<PriorityRow>, context: &Context) -> Page {
    let mut page = Page::default();
    for own in &report.rows {
        let rival = own.job_ahead.as_ref().map(|rival| &rival.job);
        let place =
            own.position.map_or("has no known place".into(), |position| format!("is number {position}"));
        page = page.title(format!("Job {} {place} in {}", own.label, context.pool(&own.source, &own.pool)));
        let names = factor_names(std::iter::once(&own.row).chain(rival));
        let of =
            |row: &PriorityRow, name: &str| row.factor(name).or((!row.factors.is_empty()).then_some(0.0));
        let mut lines: Vec<_> = names
            .iter()
            .map(|name| (name.replace('_', " "), of(own, name), rival.and_then(|rival| of(rival, name))))
            .collect();
        lines.push((
            "total".into(),
            own.total.map(|total| total as f64),
            rival.and_then(|rival| rival.total).map(|total| total as f64),
        ));
        let table = TableBuilder::of(&lines)
            .column("FACTOR", |(name, ..)| name)
            .number("THIS JOB", |(_, own, _)| points(*own))
            .number("JOB AHEAD", |(.., theirs)| points(*theirs))
            .number("ITS LEAD", |(_, own, theirs)| {
                theirs
                    .zip(*own)
                    .filter(|(a, b)| a != b)
                    .map(|(a, b)| format!("{:+.0}", a - b))
                    .unwrap_or_default()
            })
            .tones(|(name, ..)| if name == "total" { Tone::Strong } else { Tone::Plain });
        page = page.table(table);
        if let Some(rival) = &own.job_ahead {
            let owner =
                rival.job.user.as_ref().map(|user| format!(" It belongs to {user}.")).unwrap_or_default();
            page = page.text(format!("{}{owner}", rival.because));
        }
    }
    page
}

/// Adds which of the accounts are over their share.
pub(crate) fn standings(page: Page, all: &[Sourced<ShareStanding>], context: &Context) -> Page {
    let over = all.iter().filter(|one| (one.used * 100.0).round() > (one.entitled * 100.0).round());
    let sentence = |one: &Sourced<ShareStanding>| {
        let who = if one.kind == ShareKind::User { "User" } else { "Account" };
        let within =
            if one.parent == "root" { "the cluster".into() } else { format!("account {}", one.parent) };
        let recovery = match one.level_at {
            Some(level) => format!(
                "If it stopped now and the others went on, it would be level {}",
                context.when(&one.source, level)
            ),
            None => {
                "When it will be level is unknown, since use does not decay here or no other has any".into()
            }
        };
        let [used, entitled] = [one.used, one.entitled].map(|part| (part * 100.0).round());
        format!(
            "{who} {} is over its share: it has {used}% of the recent use of {within}, for a share of {entitled}%. {recovery}.",
            context.pool(&one.source, &one.name)
        )
    };
    match Vec::from_iter(over.map(sentence)) {
        _ if all.is_empty() => page,
        sentences if sentences.is_empty() => Page::default().text("No account is over its share.").then(page),
        sentences => sentences.into_iter().fold(Page::default(), Page::text).then(page),
    }
}

pub(crate) fn shares(report: &Report<Share>, context: &Context) -> Page {
    let mut page = Page::default();
    for rows in report.rows.chunk_by(|a, b| a.source == b.source) {
        if context.has_several_sources() {
            page = page.title(&rows[0].source);
        }
        page = page.table(share_table(rows));
    }
    if report.rows.is_empty() { page.text("No share to show.") } else { page }
}

pub(crate) fn share_table(rows: &[Sourced<Share>]) -> TableBuilder<'_, Sourced<Share>> {
    let share = |row: &Sourced<Share>| match row.share {
        _ if row.unbounded => "unbounded".into(),
        Some(share) if share != 0.0 && share < 0.001 => format!("{share:.1e}"),
        Some(share) => format!("{share:.3}"),
        None => String::new(),
    };
    TableBuilder::of(rows)
        .column("NAME", |row| format!("{:indent$}{}", "", row.name, indent = row.depth.min(16) * 2))
        .cut_to(20)
        .column("KIND", |row| <&str>::from(row.kind).replace('_', " "))
        .optional(3)
        .number("WEIGHT", |row| row.weight.map(|weight| weight.to_string()).unwrap_or_default())
        .number("SHARE", share)
        .column("DOMINANT", |row| text(row.dominant_resource.as_ref()))
        .cut_to(10)
        .details(9, |row| &row.details)
}
