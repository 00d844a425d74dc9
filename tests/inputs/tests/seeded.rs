//! Each fuzz target's check, briefly, on random bytes.

use std::{env, fs};

use scoria_core::abi::HOST_MEMORY;

use scoria_inputs::{batches, cache, commands, messages};

/// `quick` inputs, or twenty times as many if `SCORIA_TEST_FULL` is set. A failure's output ends with its seed.
fn inputs(quick: u64) -> impl Iterator<Item = Vec<u8>> {
    (0..quick * if env::var_os("SCORIA_TEST_FULL").is_some() { 20 } else { 1 }).map(|seed| {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        (0..random.usize(..2000)).map(|_| random.u8(..)).collect()
    })
}

#[test]
fn any_words_as_commands() {
    assert!(inputs(2000).map(|bytes| commands::check(&bytes)).sum::<usize>() > 2000);
}

#[test]
fn any_messages_on_the_link() {
    inputs(90).for_each(|bytes| messages::check(&bytes));
    // A fuzzer would run out of mappings.
    for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let start = u64::from_str_radix(line.split_once('-').unwrap().0, 16).unwrap();
        assert!(!HOST_MEMORY.contains(&start), "{line} is still mapped");
    }
}

#[test]
fn any_streams_as_batches() {
    assert!(inputs(40).map(|bytes| batches::check(&bytes)).sum::<usize>() > 1000);
}

#[test]
fn a_count_that_equals_half_an_address_is_not_relocated() {
    let bytes = [0x20, 0xf5, 0x11, 0, 0x1b, 0xb3, 0x08, 0xff, 0xff, 0xff, 0xe0, 0, 0, 0x06, 0x02, 0xff];
    assert!(batches::check(&bytes) > 0);
}

#[test]
fn any_bytes_as_a_pipeline_cache() {
    // SAFETY: that is the driver's function.
    inputs(50).for_each(|bytes| unsafe { cache::check(vulkan_scoria::vk_icdGetInstanceProcAddr, &bytes) });
}
