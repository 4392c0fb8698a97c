//! A bearer token, as people save one.

use std::fmt;
use std::path::Path;

use crate::{Body, Error};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// A shorter text could stand in a good reply by chance.
const SHORTEST_DISTINCT: usize = 16;

/// One word of visible ASCII. It has no `Display`, and its `Debug` hides it.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Takes the token alone or as in a `.env` file or a header: with comments, quotes, `export`,
    /// `NAME_TOKEN=` or `Bearer`. `place` says where the text came from.
    pub fn new(text: &str, place: &str) -> Result<Self, Error> {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let fault = match (lines.next().map(bare).unwrap_or_default(), lines.next()) {
            ("", None) => "is empty",
            (word, None) if !word.is_ascii() => {
                "holds a character such as a curly quote or an invisible space"
            }
            (word, None) if word.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"') => {
                return Ok(Self(word.to_owned()));
            }
            _ => "must be one word, alone",
        };
        Err(Error::Usage(format!("the token in {place} {fault}")))
    }

    pub fn from_file(path: &Path) -> Result<Self, Error> {
        Self::new(&secret_file("token_file", path)?, &path.display().to_string())
    }

    /// `None` if the variable is not set, or empty.
    pub fn from_variable(name: &str) -> Result<Option<Self>, Error> {
        let text = std::env::var(name).ok().filter(|text| !text.trim().is_empty());
        text.map(|text| Self::new(&text, name)).transpose()
    }

    /// For the header of a request, and nothing else.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// A gateway's page can quote the request's headers, and a page to log in on comes with status 200.
    pub fn hidden_in(&self, reply: String, is_success: bool) -> String {
        let is_quoted = (!is_success || self.0.len() >= SHORTEST_DISTINCT) && reply.contains(&self.0);
        if is_quoted { reply.replace(&self.0, "[token]") } else { reply }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("[token]")
    }
}

/// The text of a file that `setting` names. People paste the secret itself in place of its path, so
/// an error shows no more of the path than exists.
pub fn secret_file(setting: &str, path: &Path) -> Result<String, Error> {
    Body::File(path.to_owned()).text_within(MAX_FILE_BYTES).map_err(|cause| {
        Error::Usage(match path.parent().filter(|folder| folder.is_dir()) {
            _ if path.exists() => format!("{setting} {}: {cause}", path.display()),
            Some(folder) => format!("{setting} names no file in {}: {cause}", folder.display()),
            None => format!("{setting} must be the path of a file that holds the secret: {cause}"),
        })
    })
}

fn bare(line: &str) -> &str {
    let line = line.split(" #").next().unwrap_or(line).trim_end().trim_end_matches(';');
    // A token can hold `=` too, so only a name that speaks of a secret makes an assignment.
    let is_name = |name: &str| {
        let last_word = name.trim_end().rsplit(['_', ' ']).next().unwrap_or_default().to_ascii_lowercase();
        name.starts_with("export ")
            || ["token", "jwt"].iter().any(|end| last_word.ends_with(end))
            || ["pat", "secret", "key", "password"].contains(&&*last_word)
    };
    let value =
        line.split_once('=').filter(|(name, _)| is_name(name)).map_or(line, |(_, value)| value).trim();
    let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    let value = unquoted.unwrap_or(value);
    value.strip_prefix("Bearer ").unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_found_however_it_was_saved() {
        for text in [
            "c2VjcmV0==",
            " c2VjcmV0==\r\n\r\n",
            "SLURM_JWT=c2VjcmV0==\n",
            "# for qlens\nexport GH_TOKEN='c2VjcmV0==' # until May\n",
            "MYTOKEN=c2VjcmV0==",
            "GITHUB_PAT=c2VjcmV0==",
            "token = \"c2VjcmV0==\"",
            "export ANY=\"c2VjcmV0==\";",
            "\"Bearer c2VjcmV0==\"",
        ] {
            assert_eq!(Token::new(text, "a file").unwrap().expose(), "c2VjcmV0==", "{text}");
        }
    }

    #[test]
    fn no_message_holds_it() {
        for (text, fault) in [
            ("", "is empty"),
            ("#hunter2", "is empty"),
            ("GH_TOKEN=", "is empty"),
            ("hunter2 hunter2", "must be one word"),
            ("hunter2\nhunter2", "must be one word"),
            (r#"{"token":"hunter2"}"#, "must be one word"),
            ("\u{201c}hunter2\u{201d}", "curly quote"),
        ] {
            let error = Token::new(text, "a file").unwrap_err().to_string();
            assert!(error.contains(fault) && !error.contains("hunter2"), "{error}");
        }
        assert!(!Token::from_file(Path::new("hunter2")).unwrap_err().to_string().contains("hunter2"));
        assert!(!format!("{:?}", Token::new("hunter2", "")).contains("hunter2"));
    }
}
