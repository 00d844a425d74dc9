//! Whatever one end of the link is sent, it answers in good form or ends the session, and gives back all its memory.

use scoria_core::abi::{HOST_MEMORY, PAGE_BYTES};
use scoria_core::command::{CopyBytes, FillWords};
use scoria_core::platform::FOREVER;
use scoria_core::queue::Error;
use scoria_core::wire::protocol::{self, Movers, News, Notice, RING_BYTES, Verb};
use scoria_core::wire::{Channel, HostLink, Side};
use scoria_os_linux::base;
use zerocopy::IntoBytes;

use crate::Choices;
use crate::link::{self, End, Tally};
use crate::rig::{with_card, with_client, with_session};

const MAX_MESSAGES: usize = 64;
const PATIENCE_NANOSECONDS: u64 = 15_000_000_000;

pub fn check(bytes: &[u8]) {
    let mut choices = Choices::new(bytes);
    let check: fn(&mut Choices) = choices.one_of(&[requests, notices, transfers]);
    check(&mut choices);
}

fn hear(end: &End) -> Notice {
    let notice = protocol::receive::<_, { size_of::<Notice>() }>(end, base::now() + PATIENCE_NANOSECONDS);
    notice.expect("the card gave no good answer")
}

fn requests(choices: &mut Choices) {
    use Verb::*;
    with_card(|end, _, _| {
        let ring = end.map(RING_BYTES).unwrap();
        end.send([Open as u64, ring, 0].as_bytes(), FOREVER).unwrap();
        let mut known = vec![ring, hear(&end).value];
        for _ in 0..MAX_MESSAGES {
            let (verb, pages) =
                (choices.one_of(&[Allocate, Load, Map, Clock, Free, Equip, Wake, Ping]), 1 + choices.size(15));
            let mut request = match verb {
                Allocate => [0, pages * PAGE_BYTES],
                Load => [0, choices.size(16)],
                Map => [HOST_MEMORY.start + choices.size(33) * PAGE_BYTES, pages * PAGE_BYTES],
                Free => [choices.one_of(&known), 0],
                _ => [0, 0],
            };
            if choices.up_to(15) == 15 {
                request[choices.one_of(&[0, 1])] = choices.awkward();
            }
            let payload = match verb {
                Load if request[1] > 1 << 16 => {
                    _ = end.send([Load as u64, request[0], request[1]].as_bytes(), FOREVER);
                    break;
                }
                Load => request[1] as usize,
                Equip => size_of::<Movers>(),
                _ => 0,
            };
            // A ping follows what gets no answer of its own.
            let ping = [[Ping as u64, 0, 0]; 1];
            let ping = &ping[..matches!(verb, Free | Equip | Wake).into()];
            let message = [[verb as u64].as_bytes(), request.as_bytes(), &vec![0; payload], ping.as_bytes()].concat();
            _ = end.send(&message, FOREVER);
            match hear(&end) {
                Notice { news: News::Lost, .. } => break,
                Notice { news: News::Reply, value } if matches!(verb, Allocate | Load | Map | Clock) => {
                    known.push(value)
                }
                Notice { news, .. } => assert!(news == News::Alive && matches!(verb, Free | Equip | Wake | Ping)),
            }
        }
    });
}

/// The card says its piece and hangs up.
fn notices(choices: &mut Choices) {
    let tally = Tally::default();
    let (host, card) = link::pair(&tally, &tally);
    card.send([News::Reply as u64, 1 << 30].as_bytes(), FOREVER).unwrap();
    let notice = |_| [choices.up_to(5), if choices.one_of(&[true, false]) { 0 } else { choices.awkward() }];
    let said: Vec<_> = (0..4).map(notice).collect();
    std::thread::scope(|scope| {
        let speaker = scope.spawn(move || {
            card.receive([0_u64; 6].as_mut_bytes(), FOREVER).unwrap();
            _ = card.send(said.as_bytes(), FOREVER);
        });
        with_client(host, |rig| {
            let block = rig.client.allocate(Side::Card, 1 << 20);
            assert!(
                block.is_none_or(|block| !HOST_MEMORY.contains(&block.address)),
                "the card named the host's memory"
            );
            assert_eq!(
                rig.client.queue().wait_until(base::now() + PATIENCE_NANOSECONDS, || false),
                Err(Error::DeviceLost)
            );
        });
        speaker.join().unwrap();
    });
}

/// A transfer within the client's blocks succeeds, and one that reaches far outside loses the device.
fn transfers(choices: &mut Choices) {
    const BYTES: u64 = 1 << 19;
    with_session(|rig, _, _| {
        let blocks = [Side::Host, Side::Card].map(|side| [(); 2].map(|()| rig.client.allocate(side, BYTES).unwrap()));
        for _ in 0..MAX_MESSAGES / 8 {
            let is_wild = choices.up_to(7) == 7;
            let bytes = 4 * if is_wild { BYTES + choices.size(40) } else { choices.size(12) };
            let [source, destination] = [0, 1].map(|which| {
                let start = blocks[choices.one_of(&[0, 1])][which].address;
                start + 4 * choices.up_to(BYTES.saturating_sub(bytes) / 4)
            });
            let outcome = rig.run(|stream| match choices.up_to(1) {
                0 => stream.push(CopyBytes { source, destination, bytes }),
                _ => stream.push(FillWords { destination, words: bytes / 4, value: 1 }),
            });
            assert_eq!(outcome, if is_wild { Err(Error::DeviceLost) } else { Ok(()) });
            if is_wild {
                break;
            }
        }
    });
}
