//! The kernel's part, and the command streamer's own commands.

use std::collections::BTreeSet;

use crate::client::*;

const NO_RELOC: u64 = 1 << 11;
const DATA: u32 = 0x10_0000;
const BATCH: u32 = 0x20_0000;

/// Runs a batch that stores 7 in the first word of `data`.
fn store_seven(client: &Client, context: u64, data: &Object) -> Result<(), i32> {
    let batch = client.object(&[&store(DATA, 7)[..], &[END]].concat());
    client.run(context, &mut [data.at(DATA, PINNED), batch.at(BATCH, PINNED)], 0)
}

/// A list whose batch has one relocation, for the address in its first command.
fn with_relocation(data: &Object, batch: &Object, relocation: &mut [u64; 4]) -> [[u64; 7]; 2] {
    [data.at(0, 0), [batch.handle | 1 << 32, relocation.as_mut_ptr() as u64, 0, BATCH.into(), 0, 0, 0]]
}

#[test]
fn relocations_follow_objects_that_move() {
    let client = Client::new(&["--no-softpin"]);
    let (data, batch) = (client.object(&[]), client.object(&[&store(0, 0)[..], &[END]].concat()));
    let mut relocation = [data.handle | 8 << 32, 4, u64::MAX, 0];
    let mut list = with_relocation(&data, &batch, &mut relocation);
    let mut addresses = BTreeSet::new();
    for round in 1..40 {
        batch.write(3, &[round]);
        client.run(0, &mut list, if round == 1 { 0 } else { NO_RELOC }).unwrap();
        assert_eq!((data.read(2), relocation[2]), (round, list[0][3]));
        addresses.insert(list[0][3]);
    }
    assert!(addresses.len() > 3);
}

#[test]
fn a_relocation_whose_presumed_offset_is_right_is_skipped() {
    for (presumed, flags, word) in [(0, 0, 0), (u64::MAX, NO_RELOC, 0), (u64::MAX, 0, 2)] {
        let client = Client::new(&[]);
        let (data, batch) = (client.object(&[]), client.object(&[&store(0, 7)[..], &[END]].concat()));
        let mut relocation = [data.handle | 8 << 32, 4, presumed, 0];
        client.run(0, &mut with_relocation(&data, &batch, &mut relocation), flags).unwrap();
        assert_eq!(data.read(word), 7);
    }
}

#[test]
fn bad_lists_are_refused() {
    let client = Client::new(&[]);
    let (data, batch) = (client.object(&[]), client.object(&[END]));
    let not_canonical = [data.handle, 0, 0, 1 << 47, PINNED, 0, 0];
    let high_without_its_flag = [data.handle, 0, 0, 1 << 32, 1 << 4, 0, 0];
    let entries = [
        (data.at(BATCH, PINNED), libc::ENOSPC),
        (data.at(DATA + 64, PINNED), libc::EINVAL),
        (batch.at(DATA, PINNED), libc::EINVAL),
        (not_canonical, libc::EINVAL),
        (high_without_its_flag, libc::EINVAL),
        ([99, 0, 0, 0, 0, 0, 0], libc::ENOENT),
    ];
    for (entry, error) in entries {
        assert_eq!(client.submit(0, &mut [entry, batch.at(BATCH, PINNED)], 0), Err(error), "{entry:x?}");
    }
    let client = Client::new(&["--no-softpin"]);
    assert_eq!(store_seven(&client, 0, &client.object(&[])), Err(libc::EINVAL));
}

#[test]
fn an_object_that_is_bound_but_not_listed_is_out_of_reach() {
    let client = Client::new(&[]);
    let (context, data) = (client.context(), client.object(&[]));
    store_seven(&client, context, &data).unwrap();
    let batch = client.object(&[&store(DATA, 8)[..], &[END]].concat());
    client.run(context, &mut [batch.at(BATCH, PINNED)], 0).unwrap();
    assert!(client.failures()[0].contains("[residency]"));
    assert_eq!((data.read(0), client.hangs(context)), (7, 1));
}

#[test]
fn write_back_mappings_are_coherent_only_with_a_shared_cache_or_snooping() {
    for (part, snoops, seen) in [("skylake", 0, 7), ("broxton", 1, 7), ("broxton", 0, 1)] {
        let client = Client::new(&["--part", part]);
        let data = client.create(WRITE_BACK, &[1, 2]);
        client.call(0x2f, [data.handle | snoops << 32]).unwrap();
        store_seven(&client, 0, &data).unwrap();
        assert_eq!(data.read(0), seen);
        // SET_DOMAIN, for the processor to read.
        client.call(0x1f, [data.handle | 1 << 32, 0]).unwrap();
        assert_eq!([data.read(0), data.read(1)], [7, 2]);
    }
}

#[test]
fn faults_strike_the_chosen_call() {
    let (lost, refused) = (Ok(0), Err(libc::EIO));
    let cases = [
        ("hang:2", [Ok(7), lost, refused], 1),
        ("cancel:2", [Ok(7), lost, Ok(7)], 0),
        ("ban:2", [Ok(7), refused, refused], 0),
        ("execbuffer-enomem:2", [Ok(7), Err(libc::ENOMEM), Ok(7)], 0),
        ("cancel:2..", [Ok(7), lost, lost], 0),
    ];
    for (fault, expected, hangs) in cases {
        let client = Client::new(&["--fault", fault]);
        let context = client.context();
        let outcomes = [(); 3].map(|()| {
            let data = client.object(&[]);
            store_seven(&client, context, &data).map(|()| data.read(0))
        });
        assert_eq!((outcomes, client.hangs(context), client.failures()), (expected, hangs, vec![]), "{fault}");
    }
}

#[test]
fn an_endless_batch_is_cancelled() {
    let client = Client::new(&["--request-limit=1"]);
    let batch = client.object(&[0x31 << 23 | 1 << 8 | 1, BATCH, 0]);
    client.run(0, &mut [batch.at(BATCH, PINNED)], 0).unwrap();
    assert_eq!((client.hangs(0), client.failures()), (0, vec![]));
}

#[test]
fn a_semaphore_wait_yields_to_another_context() {
    let client = Client::new(&[]);
    let wait_for_seven = [0x1c << 23 | 1 << 15 | 4 << 12 | 2, 7, DATA, 0];
    let batch = client.object(&[&wait_for_seven[..], &store(DATA + 4, 8), &[END]].concat());
    let data = client.object(&[]);
    client.submit(client.context(), &mut [data.at(DATA, PINNED), batch.at(BATCH, PINNED)], 0).unwrap();
    assert_eq!(client.call(0x2c, [batch.handle, 5_000_000]), Err(libc::ETIME));
    store_seven(&client, client.context(), &data).unwrap();
    assert_eq!(data.read(1), 8);
}

#[test]
fn arithmetic_predicates_and_calls() {
    let save = |register, word: u32, predicated: u32| [0x24 << 23 | predicated << 21 | 2, register, DATA + 4 * word, 0];
    let alu = |opcode: u32, target: u32, source: u32| opcode << 20 | target << 10 | source;
    let subtract = [alu(0x80, 0x20, 0), alu(0x80, 0x21, 1), alu(0x101, 0, 0), alu(0x180, 2, 0x31), alu(0x180, 3, 0x33)];
    let if_sources_equal = [0x0c << 23 | 2 << 6 | 2];
    let commands: &[&[u32]] = &[
        &set(0x2600, 3),
        &set(0x2608, 5),
        &[0x1a << 23 | 4],
        &subtract,
        &save(0x2610, 0, 0),
        &save(0x261c, 1, 0),
        &if_sources_equal,
        &save(0x2600, 2, 1),
        &[0x31 << 23 | 1 << 22 | 1 << 8 | 1, BATCH + 1024, 0],
        &if_sources_equal,
        &save(0x2600, 3, 1),
        &save(0x2400, 4, 0),
        &[END],
    ];
    let client = Client::new(&[]);
    let (data, batch) = (client.object(&[]), client.object(&commands.concat()));
    batch.write(256, &[&set(0x2400, 9)[..], &[END]].concat());
    client.run(0, &mut [data.at(DATA, PINNED), batch.at(BATCH, PINNED)], 0).unwrap();
    assert_eq!([0, 1, 2, 3, 4].map(|word| data.read(word)), [-2i32 as u32, u32::MAX, 3, 0, 9]);
}
