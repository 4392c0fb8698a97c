use qlens_model::Node;
use qlens_report::Report;

use super::{Context, count};
use crate::output::{Page, TableBuilder};

pub(crate) fn nodes(report: &Report<Node>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No node to show.");
    }
    // Blank where GPUs do not apply, and a question mark where they are unknown.
    let gpus = |node: &Node, number| if node.gpus.unwrap_or(0) == 0 { String::new() } else { count(number) };
    let table = TableBuilder::of(&report.rows)
        .section("SOURCE", |node| context.source(&node.source))
        .column("NODE", |node| &node.name)
        .column("STATE", |node| node.state.replace('_', " "))
        .cut_to(10)
        .number("GPUS", |node| gpus(node, node.gpus))
        .number("USED", |node| gpus(node, node.gpus_used))
        .number("USABLE", |node| gpus(node, node.gpus_usable))
        .details(9, |node| &node.details)
        .column("POOLS", |node| node.pools.join(","))
        .cut_to(10)
        .optional(6);
    Page::default().table(table)
}
