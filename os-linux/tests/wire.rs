//! The session between a host and a card, over a link that is not SCIF. These are the cases that Vulkan cannot set up
//! or observe: broken messages, and what is staged.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use scoria_core::abi::{BufferBinding, BufferDescriptor, DescriptorTable, HOST_MEMORY, Uses};
use scoria_core::caps::Features;
use scoria_core::command::{
    BindDynamicBuffers, BindKernel, BindSet, CopyBytes, Dispatch, FillWords, PushSet, SetUse, WaitEvent, WriteBytes,
    WriteEvent,
};
use scoria_core::kernels::KnownAnswers;
use scoria_core::pipeline::Source;
use scoria_core::platform::FOREVER;
use scoria_core::queue::{Block, Coprocessor, Error};
use scoria_core::wire::protocol::{News, RING_BYTES, RING_WORDS, Verb};
use scoria_core::wire::{Channel, HostLink, Side};
use scoria_inputs::link::{self, CARD_BYTES, Tally};
use scoria_inputs::rig::{HOST_BYTES, Rig, read, with_card, with_client, with_session, write};
use scoria_inputs::stream::{Stream, record};
use zerocopy::IntoBytes;

fn whole(block: &Block) -> BufferDescriptor {
    BufferDescriptor { address: block.address, size: block.bytes }
}

fn dispatch(stream: &mut Stream, groups: u32) {
    stream.push(Dispatch { base: [0; 3], count: [groups, 1, 1] });
}

#[test]
fn random_transfers_in_streams_of_any_length() {
    const BYTES: usize = 3 << 20;
    with_session(|rig, _, _| {
        let mut random = fastrand::Rng::with_seed(3);
        let blocks = [Side::Host, Side::Host, Side::Card, Side::Card]
            .map(|side| rig.client.allocate(side, BYTES as u64).unwrap());
        let mut model = vec![vec![0_u8; BYTES]; blocks.len()];
        let mut add_command = |stream: &mut Stream| {
            let (unit, to, from) = (1 << random.usize(..7), random.usize(..4), random.usize(1..4));
            let (longest, from) = (1 << random.usize(..22), (to + from) % 4);
            // The interpreter is slow to move much within the card.
            let bytes = random.usize(..=if to < 2 { longest } else { longest.min(1 << 14) }) / unit * unit;
            let [start, source] = [(); 2].map(|()| random.usize(..BYTES - bytes) / unit * unit);
            let destination = blocks[to].address + start as u64;
            let data: Vec<u8> = match random.u8(..3) {
                0 if unit >= 4 => {
                    let value = random.u32(..);
                    stream.push(FillWords { destination, words: bytes as u64 / 4, value: value.into() });
                    value.to_le_bytes().repeat(bytes / 4)
                }
                1 => {
                    let data: Vec<u8> = (0..bytes).map(|_| random.u8(..)).collect();
                    stream.push_with_tail(WriteBytes { destination }, &data);
                    data
                }
                _ => {
                    stream.push(CopyBytes {
                        source: blocks[from].address + source as u64,
                        destination,
                        bytes: bytes as u64,
                    });
                    model[from][source..][..bytes].to_vec()
                }
            };
            model[to][start..][..bytes].copy_from_slice(&data);
        };
        let lengths = (0..300).map(|index| if index % 100 == 50 { 300 } else { index % 4 });
        let streams: Vec<_> =
            lengths.map(|length| record(|stream| (0..length).for_each(|_| add_command(stream)))).collect();
        assert!(streams.iter().any(|stream| stream.words().len() as u64 > 2 * RING_WORDS));
        rig.run_with(&streams, || {}).unwrap();
        for (index, block) in blocks.iter().enumerate() {
            if block.host_address == 0 {
                let copy = CopyBytes { source: block.address, destination: blocks[0].address, bytes: block.bytes };
                rig.run(|stream| stream.push(copy)).unwrap();
            }
            assert!(read::<u8>(if index < 2 { block } else { &blocks[0] }) == model[index], "block {index} differs");
        }
    });
}

#[test]
fn streams_behind_a_busy_card_need_no_messages() {
    with_session(|rig, host, card| {
        let [event, out] = [4, 4000].map(|bytes| rig.client.allocate(Side::Host, bytes).unwrap());
        let mut streams = vec![record(|stream| stream.push(WaitEvent { event: event.address }))];
        streams.extend((0..1000).map(|value| {
            record(|stream| stream.push(FillWords { destination: out.address + 4 * value, words: 1, value }))
        }));
        let sends = || host.sends.load(Relaxed) + card.sends.load(Relaxed);
        let before = sends();
        let set_event = || {
            write(&event, &[1_u32]);
            rig.client.event_was_set();
        };
        rig.run_with(&streams, set_event).unwrap();
        assert!(read::<u32>(&out).into_iter().eq(0..1000));
        assert!(sends() - before < 20, "{} messages", sends() - before);
    });
}

#[test]
fn slow_memory_holds_up_no_other_message() {
    const BYTES: u64 = CARD_BYTES / 2;
    for is_freeing in [false, true] {
        with_session(|rig, _, card| {
            let allocate = || rig.client.allocate(Side::Card, BYTES);
            let (event, earlier) = (rig.client.allocate(Side::Host, 4).unwrap(), is_freeing.then(allocate).flatten());
            card.must_stall.store(true, Relaxed);
            thread::scope(|scope| {
                let later = scope.spawn(|| {
                    // SAFETY: nothing has used the block.
                    earlier.into_iter().for_each(|block| unsafe { rig.client.free(block) });
                    allocate()
                });
                while !card.has_stalled.load(Relaxed) {
                    thread::sleep(Duration::from_millis(1));
                }
                let overfill_the_channel = || {
                    (0..20_000).for_each(|_| rig.client.event_was_set());
                    write(&event, &[1_u32]);
                    rig.client.event_was_set();
                };
                let stream = record(|stream| stream.push(WaitEvent { event: event.address }));
                let ran = rig.run_with(&[stream], overfill_the_channel);
                card.must_stall.store(false, Relaxed);
                assert_eq!(ran, Ok(()));
                assert!(later.join().unwrap().is_some());
            });
        });
    }
}

/// Adds one to each word of the second buffer, through the first, and then adds what the second holds.
const ADD: &str = "group_size 64 1 1
    function 0
      %id = global_id b32 0
      %offset = shl b32 %id b32:2
      %target = buffer b64 b32:0 set=0 offset=0
      %source = buffer b64 b32:0 set=0 offset=16
      %before = load b32 buffer %source %offset
      %next = add b32 %before b32:1
      store buffer %target %offset %next
      %after = load b32 buffer %source %offset
      %sum = add b32 %after %next
      store buffer %target %offset %sum
      return
    end";

struct Adder {
    kernel: BindKernel,
    target: Block,
    source: Block,
    set: Block,
}

impl Adder {
    fn new(rig: &Rig, bytes: u64) -> Self {
        let [target, source, set] = [bytes, bytes, 32].map(|bytes| rig.client.allocate(Side::Host, bytes).unwrap());
        write(&set, &[whole(&target), whole(&source)]);
        write(&source, &vec![5_u32; bytes as usize / 4]);
        let sets = SetUse::default().with(BufferBinding { table: DescriptorTable::Set(0), offset: 0, count: 2 }, false);
        Self { kernel: rig.load(Source::IrText(ADD), sets), target, source, set }
    }

    fn bind(&self, stream: &mut Stream) {
        stream.bind_kernel(&self.kernel);
        stream.push(BindSet { address: self.set.address, bytes: 32, index: 0 });
    }
}

fn staged_bytes(rig: &Rig, card: &Tally, commands: impl FnOnce(&mut Stream)) -> u64 {
    let before = card.read_bytes.load(Relaxed);
    rig.run(commands).unwrap();
    card.read_bytes.load(Relaxed) - before
}

#[test]
fn a_range_that_is_only_read_is_staged_once_until_it_is_written() {
    with_session(|rig, _, card| {
        let adder = Adder::new(rig, 4096);
        let twice = |stream: &mut Stream, between: &dyn Fn(&mut Stream)| {
            adder.bind(stream);
            dispatch(stream, 16);
            between(stream);
            dispatch(stream, 16);
        };
        assert_eq!(staged_bytes(rig, card, |stream| twice(stream, &|_| {})), 4096);
        assert_eq!(read::<u32>(&adder.target), [11; 1024]);

        let fill =
            |stream: &mut Stream| stream.push(FillWords { destination: adder.source.address, words: 1024, value: 7 });
        assert_eq!(staged_bytes(rig, card, |stream| twice(stream, &fill)), 2 * 4096);
        assert_eq!(read::<u32>(&adder.target), [15; 1024]);

        let swapped = |stream: &mut Stream| {
            stream.push_with_tail(PushSet { index: 0 }, [whole(&adder.source), whole(&adder.target)].as_bytes());
            dispatch(stream, 16);
            adder.bind(stream);
        };
        assert_eq!(staged_bytes(rig, card, |stream| twice(stream, &swapped)), 3 * 4096);
        assert_eq!(read::<u32>(&adder.target), [63; 1024]);
    });
}

#[test]
fn a_range_that_is_written_under_another_name_is_read_in_place() {
    with_session(|rig, _, card| {
        let adder = Adder::new(rig, 4096);
        write(&adder.set, &[whole(&adder.source); 2]);
        let commands = |stream: &mut Stream| {
            adder.bind(stream);
            dispatch(stream, 16);
        };
        assert_eq!(staged_bytes(rig, card, commands), 0);
        assert_eq!(read::<u32>(&adder.source), [12; 1024]);
    });
}

#[test]
fn a_long_range_is_staged_only_for_a_large_dispatch() {
    const BYTES: u64 = 4 << 20;
    with_session(|rig, _, card| {
        let adder = Adder::new(rig, BYTES);
        for (groups, staged) in [(1, 0), (256, BYTES)] {
            let commands = |stream: &mut Stream| {
                adder.bind(stream);
                dispatch(stream, groups);
            };
            assert_eq!(staged_bytes(rig, card, commands), staged);
            assert_eq!(read::<u32>(&adder.target).iter().filter(|&&word| word == 11).count(), 64 * groups as usize);
        }
    });
}

#[test]
fn what_the_host_writes_before_it_sets_an_event_is_seen() {
    with_session(|rig, _, _| {
        let adder = Adder::new(rig, 4096);
        let [reached, gate] = [(); 2].map(|()| rig.client.allocate(Side::Host, 4).unwrap());
        let stream = record(|stream| {
            adder.bind(stream);
            dispatch(stream, 16);
            stream.push(WriteEvent { event: reached.address, value: 1 });
            stream.push(WaitEvent { event: gate.address });
            dispatch(stream, 16);
        });
        let meanwhile = || {
            while read::<u32>(&reached) == [0] {
                thread::sleep(Duration::from_millis(1));
            }
            write(&adder.source, &[9_u32; 1024]);
            write(&gate, &[1_u32]);
            rig.client.event_was_set();
        };
        rig.run_with(&[stream], meanwhile).unwrap();
        assert_eq!(read::<u32>(&adder.target), [19; 1024]);
    });
}

#[test]
fn the_known_answers_are_the_interpreters_and_each_wrong_one_is_noticed() {
    with_session(|rig, _, _| {
        let (answers, inputs) = (KnownAnswers(Features::all()), KnownAnswers::inputs());
        let buffer = rig.client.allocate(Side::Host, size_of_val(&inputs) as u64).unwrap();
        write(&buffer, &inputs);
        let kernel = rig.load(Source::KnownAnswers(answers), SetUse::default());
        let commands = |stream: &mut Stream| {
            stream.bind_kernel(&kernel);
            stream.push_with_tail(BindDynamicBuffers { first: 0 }, whole(&buffer).as_bytes());
            dispatch(stream, 1);
        };
        rig.run(commands).unwrap();
        let results: [u32; KnownAnswers::WORDS] = read(&buffer).try_into().unwrap();
        assert_eq!(answers.check(&results), Ok(()));
        for index in KnownAnswers::WORDS / 2..KnownAnswers::WORDS {
            let mut damaged = results;
            damaged[index] ^= 0x100;
            assert!(answers.check(&damaged).is_err(), "word {index} is not judged");
        }
    });
}

#[test]
fn full_memory_refuses_until_some_is_freed() {
    with_session(|rig, _, _| {
        for (side, half) in [(Side::Card, CARD_BYTES / 2), (Side::Host, HOST_BYTES / 2)] {
            let allocate = |bytes| rig.client.allocate(side, bytes);
            let first = allocate(half).unwrap();
            assert!([half, u64::MAX - 100, 1 << 62].into_iter().all(|bytes| allocate(bytes).is_none()));
            // SAFETY: nothing has used the block.
            unsafe { rig.client.free(first) };
            assert!(allocate(half).is_some());
        }
    });
}

#[test]
fn code_that_cannot_be_made_executable_is_refused_and_the_device_lives() {
    with_session(|rig, _, card| {
        for is_refused in [true, false] {
            card.must_not_seal.store(is_refused, Relaxed);
            assert_eq!(rig.client.load(&[0; 64], &Uses::UNKNOWN).is_none(), is_refused);
        }
    });
}

#[test]
fn small_blocks_share_pages_and_never_bytes() {
    with_session(|rig, host, card| {
        let mut random = fastrand::Rng::with_seed(5);
        let [source, target] = [(); 2].map(|()| rig.client.allocate(Side::Host, 1 << 20).unwrap());
        let noise: Vec<u8> = (0..source.bytes).map(|_| random.u8(..)).collect();
        write(&source, &noise);
        let copy = |source, destination, bytes| rig.run(|stream| stream.push(CopyBytes { source, destination, bytes }));
        let check_and_free = |(block, offset): (Block, u64)| {
            copy(block.address, target.address, block.bytes).unwrap();
            assert!(
                read::<u8>(&Block { bytes: block.bytes, ..target }) == noise[offset as usize..][..block.bytes as usize]
            );
            // SAFETY: the card is idle.
            unsafe { rig.client.free(block) };
        };
        let (mut held, mut count) = (Vec::new(), 0);
        for _ in 0..3000 {
            if random.u8(..3) == 0 && !held.is_empty() {
                check_and_free(held.swap_remove(random.usize(..held.len())));
                continue;
            }
            let (side, most) = (random.choice([Side::Host, Side::Card]).unwrap(), 1 << random.u32(..13));
            let block = rig.client.allocate(side, random.u64(1..=most)).unwrap();
            assert!(block.address.is_multiple_of(64));
            assert!(side == Side::Card || read::<u8>(&block).iter().all(|&byte| byte == 0));
            let offset = random.u64(..source.bytes - block.bytes);
            copy(source.address + offset, block.address, block.bytes).unwrap();
            held.push((block, offset));
            count += 1;
        }
        held.into_iter().for_each(check_and_free);
        let shares = host.shares.load(Relaxed) + card.shares.load(Relaxed);
        assert!(shares < count / 20, "{shares} windows for {count} blocks");
    });
}

#[test]
fn small_blocks_fill_the_memory_and_give_it_all_back() {
    with_session(|rig, host, card| {
        for (side, tally, total) in [(Side::Card, card, CARD_BYTES), (Side::Host, host, HOST_BYTES)] {
            for bytes in [4000, 256 << 10] {
                let blocks: Vec<_> = std::iter::from_fn(|| rig.client.allocate(side, bytes)).collect();
                assert!(blocks.len() as u64 * bytes > total / 8 * 6);
                // SAFETY: nothing has used the blocks.
                let free = |block| unsafe { rig.client.free(block) };
                blocks.into_iter().for_each(free);
                // The card frees before it answers.
                free(rig.client.allocate(side, 1 << 20).unwrap());
                assert!(tally.shared_bytes.load(Relaxed) < 24 << 20);
                free(rig.client.allocate(side, total / 8 * 7).unwrap());
            }
        }
    });
}

#[test]
fn staging_gives_its_memory_to_an_allocation() {
    const BYTES: u64 = CARD_BYTES / 8;
    with_session(|rig, _, card| {
        let adder = Adder::new(rig, BYTES);
        let commands = |stream: &mut Stream| {
            adder.bind(stream);
            dispatch(stream, 256);
        };
        assert_eq!(staged_bytes(rig, card, commands), BYTES);
        assert!(rig.client.allocate(Side::Card, CARD_BYTES - BYTES).is_some());
        write(&adder.source, &[9_u32]);
        assert_eq!(staged_bytes(rig, card, commands), 0);
        assert_eq!(read::<u32>(&adder.target)[..2], [19, 11]);
    });
}

#[test]
fn a_command_outside_the_clients_memory_loses_the_device() {
    type Command = fn(&mut Stream, u64, BindKernel);
    let commands: [Command; 6] = [
        |stream, start, _| stream.push(CopyBytes { source: start, destination: start + 64, bytes: 1 << 20 }),
        |stream, start, _| stream.push(FillWords { destination: start, words: 1 << 40, value: 0 }),
        |stream, _, _| stream.push(WaitEvent { event: HOST_MEMORY.end - 4 }),
        |stream, _, kernel| stream.push_with_tail(WriteBytes { destination: kernel.code }, &[0]),
        |stream, start, kernel| {
            stream.bind_kernel(&BindKernel { code: start, ..kernel });
            dispatch(stream, 1);
        },
        |stream, _, kernel| {
            stream.bind_kernel(&BindKernel { code: kernel.code + 64, code_bytes: 1, ..kernel });
            dispatch(stream, 1);
        },
    ];
    for command in commands {
        with_session(|rig, _, _| {
            let (block, kernel) = (rig.client.allocate(Side::Card, 4096).unwrap(), Adder::new(rig, 4).kernel);
            assert_eq!(rig.run(|stream| command(stream, block.address, kernel)), Err(Error::DeviceLost));
        });
    }
}

#[test]
fn a_bad_request_ends_the_session_with_a_notice() {
    let page = HOST_MEMORY.start;
    let requests = [
        [0, 0, 0],
        [99, 0, 0],
        [Verb::Open as u64, page, 0],
        [Verb::Allocate as u64, 0, 0],
        [Verb::Allocate as u64, 0, 100],
        [Verb::Load as u64, 0, 8],
        [Verb::Load as u64, 0, u64::MAX],
        [Verb::Map as u64, 1 << 30, 4096],
        [Verb::Map as u64, HOST_MEMORY.end - 4096, 8192],
        [Verb::Map as u64, page, 1 << 45],
        [Verb::Free as u64, 4096, 0],
        [Verb::Wake as u64, 0, 1],
    ];
    for request in requests {
        with_card(|end, _, _| {
            let ask = |request: [u64; 3]| {
                let mut notice = [0_u64; 2];
                end.send(request.as_bytes(), FOREVER).unwrap();
                end.receive(notice.as_mut_bytes(), FOREVER).unwrap();
                notice[0]
            };
            assert_eq!(ask([Verb::Open as u64, end.map(RING_BYTES).unwrap(), 0]), News::Reply as u64);
            assert_eq!(ask(request), News::Lost as u64, "{request:?}");
            _ = end.send([Verb::Leave as u64, 0, 0].as_bytes(), FOREVER);
            assert!(end.receive(&mut [0], FOREVER).is_err());
        });
    }
}

#[test]
fn a_bad_notice_or_silence_loses_the_device() {
    let reply = News::Reply as u64;
    let notices: [&[u64]; 6] =
        [&[0, 0], &[reply, 100], &[reply, HOST_MEMORY.start], &[reply, u64::MAX], &[News::Lost as u64, 77], &[]];
    for notice in notices {
        let tally = Tally::default();
        let (host, card) = link::pair(&tally, &tally);
        card.send([reply, 1 << 30].as_bytes(), FOREVER).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                card.receive([0_u64; 6].as_mut_bytes(), FOREVER).unwrap();
                card.send(notice.as_bytes(), FOREVER).unwrap();
            });
            with_client(host, |rig| {
                assert!(rig.client.allocate(Side::Card, 1).is_none());
                assert_eq!(rig.client.queue().check(), Err(Error::DeviceLost), "{notice:?}");
            });
        });
    }
}
