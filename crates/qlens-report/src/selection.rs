//! Keeping only some rows of an answer, and some of their fields.

use std::collections::BTreeSet;

use qlens_model::{Error, words};
use serde_json::{Map, Value};

use crate::nearest;

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// `a.b` is the field `b` of `a`, or of each item of `a`. Empty for all.
    pub fields: Vec<String>,
    pub limit: Option<usize>,
}

impl Selection {
    pub fn is_whole(&self) -> bool {
        self.fields.is_empty() && self.limit.is_none()
    }

    /// To each list of an answer but its sources. `rows_left_out` then counts what the limit has cut.
    pub fn apply(&self, answer: &mut Value) -> Result<(), Error> {
        let Value::Object(answer) = answer else { return Ok(()) };
        let lists = answer.iter_mut().filter(|(name, _)| !["sources", "cells"].contains(&name.as_str()));
        let mut lists = Vec::from_iter(lists.filter_map(|(_, list)| list.as_array_mut()));
        self.check(lists.iter().flat_map(|list| list.iter()))?;
        let paths = Vec::from_iter(self.fields.iter().map(|field| Vec::from_iter(field.split('.'))));
        let (paths, mut left_out) = (Vec::from_iter(paths.iter().map(Vec::as_slice)), 0);
        for list in &mut lists {
            left_out += list.split_off(self.limit.unwrap_or(usize::MAX).min(list.len())).len();
            list.iter_mut().for_each(|row| keep(row, &paths));
        }
        answer.extend(self.limit.map(|_| ("rows_left_out".into(), left_out.into())));
        Ok(())
    }

    /// Each scheduler's rows have fields of their own, so only the rows tell which there are.
    fn check<'a>(&self, rows: impl Iterator<Item = &'a Value>) -> Result<(), Error> {
        let rows = Vec::from_iter(rows);
        for field in &self.fields {
            let mut holders = rows.clone();
            for name in field.split('.') {
                let objects =
                    Vec::from_iter(holders.into_iter().flat_map(items).filter_map(Value::as_object));
                holders = objects.iter().filter_map(|object| object.get(name)).collect();
                if holders.is_empty() && !objects.is_empty() {
                    return Err(unknown(name, &objects));
                }
            }
        }
        Ok(())
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn unknown(name: &str, objects: &[&Map<String, Value>]) -> Error {
    let known = BTreeSet::from_iter(objects.iter().flat_map(|object| object.keys().map(String::as_str)));
    let hint = match nearest(name, known.iter().copied()) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("there is {}", words::list(&Vec::from_iter(known), 60)),
    };
    Error::Usage(format!("no row has a field {name:?}; {hint}"))
}

/// An empty path, or none, keeps all. Fields come in the order of their paths.
fn keep(value: &mut Value, paths: &[&[&str]]) {
    match value {
        _ if paths.is_empty() || paths.iter().any(|path| path.is_empty()) => {}
        Value::Array(items) => items.iter_mut().for_each(|item| keep(item, paths)),
        Value::Object(fields) => {
            let mut all = std::mem::take(fields);
            for (name, mut field) in paths.iter().filter_map(|path| all.swap_remove_entry(path[0])) {
                keep(
                    &mut field,
                    &Vec::from_iter(paths.iter().filter(|path| path[0] == name).map(|path| &path[1..])),
                );
                fields.insert(name, field);
            }
        }
        _ => {}
    }
}
