//! The target that `PLIMSOLL_FUZZ` names, under libFuzzer. If `PLIMSOLL_CORPUS` is set, the
//! target's samples are first written to that directory.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use plimsoll_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("PLIMSOLL_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("PLIMSOLL_FUZZ names a target")
});

fn write_samples() {
    let Ok(corpus) = env::var("PLIMSOLL_CORPUS") else { return };
    for (number, sample) in (TARGET.samples)().iter().enumerate() {
        fs::write(format!("{corpus}/sample-{number}"), sample).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_samples(), |input: &[u8]| (TARGET.run)(input));
