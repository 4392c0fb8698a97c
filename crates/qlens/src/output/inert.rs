//! Anyone on a cluster can name a job. These keep such text from acting on what shows it.

use std::borrow::Cow;

/// Controls, and the marks that reorder or break a line.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, is_escaped: impl Fn(char) -> bool) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(&is_escaped) {
        return text.into();
    }
    let written = |c: char| if is_escaped(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(written).collect::<String>().into()
}

pub(crate) fn for_terminal(text: &str) -> Cow<'_, str> {
    escaped(text, is_active)
}

pub(super) fn for_markdown(text: &str) -> String {
    let mut written = String::new();
    for c in for_terminal(text).chars() {
        if "\\`*_[]<>|&~$#".contains(c) {
            written.push('\\');
        }
        written.push(c);
    }
    // Neither a link nor a mention: the word joiner is invisible, and GitHub honours no backslash there.
    written.replace("://", "\\://").replace("www.", "www\\.").replace('@', "@\u{2060}")
}

/// A spreadsheet would run a cell that begins like a formula. Quoting keeps line breaks safe.
pub(crate) fn for_spreadsheet(text: &str) -> String {
    let guard =
        if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with('\t') { "'" } else { "" };
    format!("{guard}{}", escaped(text, |c| is_active(c) && c != '\n' && c != '\t'))
}
