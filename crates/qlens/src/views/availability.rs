//! The table of all shapes: one table a pool, with a line for each class and a column for each size.

use std::collections::BTreeSet;

use qlens_model::{Availability, Headroom, Unit, words};
use qlens_report::{Report, Sourced};

use super::{Context, count};
use crate::output::{Page, TableBuilder, Tone};

const LEGEND: &str = "x+ is x or better. CPU/GPU, MEM/GPU and MEM/CPU are the most to ask without starving a node's other \
    GPUs or CPUs: now/when empty.";

/// One class's cells, with the names of all classes that read the same.
struct ClassRow<'a> {
    names: Vec<&'a str>,
    sizes: &'a [Sourced<Availability>],
}

/// Of these `classes` alone, if any is named.
pub(crate) fn availability(report: &Report<Availability>, classes: &[String], context: &Context) -> Page {
    let is_named = |row: &&Sourced<Availability>| {
        classes.is_empty() || classes.iter().any(|class| class.eq_ignore_ascii_case(&row.class))
    };
    let shown = Vec::from_iter(report.rows.iter().filter(is_named).cloned());
    if shown.is_empty() {
        let known = Vec::from_iter(BTreeSet::from_iter(report.rows.iter().map(|row| &row.class)));
        let text = format!("No class has that name. There is {}.", words::list(&known, 20));
        return Page::default().text(if known.is_empty() { "No pool to show.".into() } else { text });
    }
    let mut page = Page::default().aside(LEGEND);
    for rows in shown.chunk_by(|a, b| (&a.source, &a.pool, a.unit) == (&b.source, &b.pool, b.unit)) {
        let first = &rows[0];
        let mut lines = lines(rows);
        let alike = if lines[0].names[0] == "any" { lines[0].names.split_off(1) } else { Vec::new() };
        let alike: Vec<&str> = alike
            .iter()
            .copied()
            .filter(|name| name.strip_suffix('+').is_none_or(|base| !alike.contains(&base)))
            .collect();
        let alike =
            if alike.is_empty() { String::new() } else { format!(" (all {})", words::list(&alike, 3)) };
        let pool = context.pool(&first.source, &first.pool);
        page = page
            .title(format!("{pool}: free/existing jobs of 1, 2… {}s{alike}", first.unit.noun()))
            .table(table(&lines, first.unit));
    }
    page
}

/// A class that is the whole pool joins `any`, and `x+` joins `x` if nothing is better.
fn lines(rows: &[Sourced<Availability>]) -> Vec<ClassRow<'_>> {
    let figures = |availability: &Sourced<Availability>| {
        (availability.exists, availability.free, availability.no_starve, availability.no_starve_now)
    };
    let mut lines: Vec<ClassRow> = Vec::new();
    for sizes in rows.chunk_by(|a, b| a.class == b.class) {
        let name = sizes[0].class.as_str();
        let is_twin = |line: &&mut ClassRow| {
            let is_related = line.names[0] == "any" || name.strip_suffix('+') == Some(line.names[0]);
            is_related
                && sizes[0].exists.is_some()
                && line.sizes.iter().map(figures).eq(sizes.iter().map(figures))
        };
        match lines.iter_mut().find(is_twin) {
            Some(twin) => twin.names.push(name),
            None => lines.push(ClassRow { names: vec![name], sizes }),
        }
    }
    lines
}

fn table<'a>(lines: &'a [ClassRow], unit: Unit) -> TableBuilder<'a, ClassRow<'a>> {
    let name = |line: &ClassRow| {
        if line.names.len() > 1 { format!("{}(+)", line.names[0]) } else { line.names[0].to_owned() }
    };
    let mut table = TableBuilder::of(lines).column("CLASS", name).cut_to(13);
    for (at, availability) in lines[0]
        .sizes
        .iter()
        .enumerate()
        .filter(|(at, availability)| *at == 0 || availability.exists != Some(0))
    {
        let cell = |line: &ClassRow| match line
            .sizes
            .get(at)
            .map(|availability| (availability.free, availability.exists))
        {
            Some((free, exists)) if exists != Some(0) => {
                format!("{}/{}", count(free), count(exists)).replace(',', "")
            }
            _ => "-".into(),
        };
        // Sizes that are not powers of two are the first to go.
        table = table
            .number(availability.size.to_string(), cell)
            .optional(if availability.size.is_power_of_two() { 20 - at as u8 } else { 9 - at as u8 });
    }
    let limit =
        |line: &ClassRow, figure: fn(&Headroom) -> Option<String>| match figure(&line.sizes[0].no_starve) {
            Some(empty) => format!("{}/{empty}", figure(&line.sizes[0].no_starve_now).unwrap_or("-".into())),
            None => String::new(),
        };
    let table = match unit {
        Unit::Gpu => table
            .number("CPU/GPU", |line| limit(line, |most| most.cpus_per_gpu.map(words::grouped)))
            .number("MEM/GPU", |line| limit(line, |most| most.memory_mib_per_gpu.map(words::memory))),
        Unit::Cpu | Unit::Runner => {
            table.number("MEM/CPU", |line| limit(line, |most| most.memory_mib_per_cpu.map(words::memory)))
        }
    };
    table.tones(|line| if line.sizes[0].free == Some(0) { Tone::Faint } else { Tone::Plain })
}
