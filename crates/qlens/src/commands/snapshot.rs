use std::path::Path;

use anyhow::{Context, Result};
use qlens_model::{Error, Needs, Origin, words};

use crate::Outcome;
use crate::output::say;
use crate::sources::Sources;

/// One source is saved in the folder itself, and several each in a folder inside it.
pub(super) fn run(sources: &Sources, folder: &Path, anonymize: bool) -> Result<Outcome> {
    if folder.is_file() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(
            Error::Usage(format!("{} is in use; name a new or empty folder", folder.display())).into()
        );
    }
    let (mut saved, mut failed) = (0, 0);
    for (input, (name, capture)) in sources.inputs.iter().zip(sources.capture(&Needs::present())) {
        let capture = capture.and_then(|capture| match capture.origin {
            _ if anonymize => input.source.anonymize(&capture, &mut Default::default()),
            Origin::Requested => Ok(capture),
            // Only a live read strips pod templates and submit lines of their secrets.
            Origin::Files { .. } => {
                Err(Error::Usage("saved files can hold secrets, so copying them takes --anonymize".into()))
            }
        });
        let mut capture = match capture {
            Ok(capture) => capture,
            Err(error) => {
                say("error", &format!("{name}: {error}"));
                failed += 1;
                continue;
            }
        };
        saved += 1;
        if anonymize && sources.inputs.len() > 1 {
            capture.name = format!("{}{saved}", capture.kind);
        }
        let own = capture.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let target = if sources.inputs.len() == 1 { folder.to_owned() } else { folder.join(own) };
        capture.save(&target).with_context(|| format!("cannot write {}", target.display()))?;
        say(
            "saved",
            &format!(
                "{} of {name} in {}",
                words::count(capture.replies.len() as u64, "file"),
                target.display()
            ),
        );
        // The failure is saved, so that it replays, but this is not a snapshot of the queue.
        if let Err(error) = input.source.parse(&capture, &Needs::present()) {
            say("error", &format!("{name}: {error}"));
            failed += 1;
        }
    }
    Ok(Outcome::of_sources(sources.inputs.len(), failed))
}
