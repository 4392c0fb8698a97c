//! Making an answer small enough for an agent to read.

use serde_json::Value;

/// No text is cut to fewer characters.
const SHORTEST_TEXT: usize = 60;
/// No name or sentence is of use beyond so many.
const LONGEST_TEXT: usize = 500;
/// Room for saying what was cut.
const SPARE_BYTES: usize = 120;

/// Rows go first, from the end, and then the longest lists and texts within the rest.
pub(super) fn to_fit(answer: &mut Value, most_bytes: usize) {
    let size = |value: &Value| value.to_string().len();
    let room = most_bytes.saturating_sub(SPARE_BYTES);
    if size(answer) <= most_bytes {
        return;
    }
    let mut rows =
        if let Some(Value::Array(rows)) = answer.get_mut("rows") { std::mem::take(rows) } else { Vec::new() };
    rows.iter_mut().for_each(|row| cut(row, usize::MAX, LONGEST_TEXT));
    // Notes may take a third.
    for items in [4, 2, 1] {
        if size(answer) > room / 3 && answer.get("sources").is_some() {
            answer["sources"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(|source| cut(source, items, LONGEST_TEXT));
        }
    }
    let mut used = size(answer);
    let fitting = rows.iter().take_while(|row| {
        used += size(row) + 1;
        used <= room
    });
    let kept = fitting.count().max(1).min(rows.len());
    if !rows.is_empty() {
        answer["rows_left_out"] = rows.split_off(kept).len().into();
        answer["rows"] = rows.into();
    }
    for (items, characters) in [(8, LONGEST_TEXT), (5, 300), (3, 200), (2, 120), (1, SHORTEST_TEXT)] {
        if size(answer) > room {
            cut(answer, items, characters);
        }
    }
    answer["cut"] = "To stay small, this answer is cut. Ask with max_bytes for more.".into();
}

fn cut(value: &mut Value, most_items: usize, most_characters: usize) {
    match value {
        Value::Array(items) => {
            items.truncate(most_items);
            items.iter_mut().for_each(|item| cut(item, most_items, most_characters));
        }
        // A command that is cut would do something else.
        Value::Object(fields) => {
            fields.retain(|name, field| {
                name != "command" || field.to_string().len() <= most_characters.max(LONGEST_TEXT)
            });
            let others = fields.iter_mut().filter(|(name, _)| *name != "command");
            others.for_each(|(_, field)| cut(field, most_items, most_characters));
        }
        Value::String(text) if text.chars().count() > most_characters => {
            *text = text.chars().take(most_characters).chain(['…']).collect();
        }
        _ => {}
    }
}
