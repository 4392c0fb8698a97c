#![no_main]

qlens_fuzz::target!();
