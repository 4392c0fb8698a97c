//! The parsers and their seeds, shared with the workspace's tests.

#[path = "../../crates/qlens/tests/cli/parsers/mod.rs"]
mod parsers;

use std::path::Path;
use std::{fs, io};

use parsers::{PARSERS, Parser};

fn parser(name: &str) -> &'static Parser {
    PARSERS.iter().find(|parser| parser.name == name).expect("each target is named after a parser")
}

pub fn run(name: &str, input: &[u8]) {
    (parser(name).run)(input);
}

/// libFuzzer's own changes mostly break the syntax, so every other one replaces a whole value.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    if rng.bool() {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let mut input = data[..size].to_vec();
    parsers::damage(&mut input, &mut rng);
    input.truncate(max_size);
    data[..input.len()].copy_from_slice(&input);
    input.len()
}

/// Writes a parser's seeds where `cargo fuzz` looks for its corpus.
pub fn seed(name: &str) -> io::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(name);
    fs::create_dir_all(&folder)?;
    let mut seeds = (parser(name).seeds)().into_iter().enumerate();
    seeds.try_for_each(|(index, seed)| fs::write(folder.join(format!("seed-{index}")), seed))
}

/// The target for the parser that has the binary's name.
#[macro_export]
macro_rules! target {
    () => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::seed(env!("CARGO_BIN_NAME")).expect("the corpus can be written"),
            |input: &[u8]| $crate::run(env!("CARGO_BIN_NAME"), input)
        );
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            $crate::mutate(data, size, max_size, seed)
        });
    };
}
