//! What would help, each change with its gain and its command.

use qlens_model::Advice;

use super::{Context, span};
use crate::output::Page;

/// An array's finish is likely if it `has_pace`, and else the latest.
pub(super) fn add(page: Page, advice: &Advice, has_pace: bool, source: &str, context: &Context) -> Page {
    let time = |start| if start <= context.now_at(source) { "now".into() } else { context.time(start) };
    let gain = match (advice.finish, advice.planned_start.map(time), advice.gain_s) {
        (Some(finish), ..) => {
            format!(
                "Done {} {}, {} sooner",
                if has_pace { "about" } else { "by" },
                time(finish),
                span(advice.finish_gain_s)
            )
        }
        (None, Some(start), Some(gain)) => format!("Start: {start}, {} sooner", span(Some(gain))),
        (None, Some(start), None) => format!("Start: {start}"),
        (None, None, _) => "It then waits in line, with no planned start".into(),
    };
    page.text(format!("{} {gain}.", advice.text)).command(&advice.command)
}
