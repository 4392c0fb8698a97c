//! Real replies, damaged at random, never cause a panic. `fuzz/` searches further.

use std::panic::catch_unwind;

use fastrand::Rng;

use crate::parsers::{PARSERS, damage};

const MUTANTS: usize = 30;

#[test]
fn no_damaged_input_causes_a_panic() {
    let mut rng = Rng::with_seed(1);
    for parser in PARSERS {
        let seeds = (parser.seeds)();
        for seed in &seeds {
            assert!((parser.run)(seed.as_bytes()), "{} refuses its seed:\n{seed}", parser.name);
        }
        for seed in seeds.iter().cycle().take(MUTANTS) {
            let mut input = seed.clone().into_bytes();
            (0..rng.usize(1..4)).for_each(|_| damage(&mut input, &mut rng));
            let outcome = catch_unwind(|| (parser.run)(&input));
            assert!(outcome.is_ok(), "{} panics on:\n{}", parser.name, String::from_utf8_lossy(&input));
        }
    }
}
