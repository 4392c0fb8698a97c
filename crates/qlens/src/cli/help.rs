//! Help that opens with examples, and keeps a command's own flags in sight.

use clap::Command;

const EXAMPLES: [(&str, &[(&str, &str)]); 9] = [
    (
        "qlens",
        &[
            ("qlens", "your work, and what is free"),
            ("qlens why 1234", "when it starts, why it waits, what would help"),
            ("qlens fit --gres=gpu:2 -t 4h", "where that would start soonest"),
            ("qlens --demo", "try any of it with no cluster"),
        ],
    ),
    (
        "why",
        &[
            ("qlens why", "your next job"),
            ("qlens why 1234", "a job or an array"),
            ("qlens why '#412'", "a pull request"),
        ],
    ),
    (
        "fit",
        &[
            ("qlens fit", "what is free, by GPU model"),
            ("qlens fit --gres=gpu:2 -t 4h", "where that starts soonest"),
            ("qlens fit job.sbatch", "the same for a script"),
            ("qlens fit --gres=gpu:1 --pty", "the same for a shell"),
        ],
    ),
    (
        "queue",
        &[("qlens queue --me", "your waiting jobs"), ("qlens queue h100", "those that may get an h100")],
    ),
    (
        "status",
        &[("qlens status", "every pool"), ("qlens status --remove-nodes n1", "the same, if n1 were drained")],
    ),
    (
        "wait",
        &[
            ("qlens wait 1234", "until it starts"),
            ("qlens wait --me --until done", "until all your work has ended"),
        ],
    ),
    ("usage", &[("qlens usage --by user --since 30d", "each user's month")]),
    ("simulate", &[("qlens simulate --add-nodes n1:2,4", "last week, with 2 or 4 more like n1")]),
    ("serve", &[("qlens serve", "a web page at http://127.0.0.1:9466")]),
];
/// The global flags that a command's own help lists.
const SHAPES_AN_ANSWER: &str = "What to show";
const OTHER_FLAGS: &str =
    "For the flags that say where and how to read, such as --ssh and --demo: qlens --help";

fn with_examples(command: Command) -> Command {
    let Some((_, examples)) = EXAMPLES.iter().find(|(name, _)| *name == command.get_name()) else {
        return command;
    };
    let width = examples.iter().map(|(line, _)| line.len()).max().unwrap_or(0);
    let lines = examples.iter().map(|(line, meaning)| format!("\n  {line:width$}  {meaning}"));
    command.before_help(format!("Examples:{}", String::from_iter(lines)))
}

/// `asked` is the first word after the program's name.
pub(super) fn arranged(command: Command, asked: Option<&std::ffi::OsString>) -> Command {
    let command = with_examples(command).mut_subcommands(with_examples);
    if asked.is_none_or(|word| command.find_subcommand(word).is_none()) {
        return command;
    }
    let hidden = |flag: clap::Arg| {
        let is_elsewhere = flag.get_help_heading() != Some(SHAPES_AN_ANSWER);
        flag.hide(is_elsewhere)
    };
    command.mut_args(hidden).mut_subcommands(|own| own.after_help(OTHER_FLAGS))
}
