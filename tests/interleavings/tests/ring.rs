//! However host and card interleave, a stream that is longer than the ring arrives whole, and neither sleeps for good.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::sync::atomic::AtomicU64;
use loom::thread;
use scoria_interleavings::platform::{FOREVER, Mapping, pointer};
use scoria_interleavings::wire::inbox::Inbox;
use scoria_interleavings::wire::outbox::Outbox;
use scoria_interleavings::wire::protocol::{CardStatus, Label, RING_BYTES, RING_WORDS, Status, Tail};
use scoria_interleavings::wire::{Fault, Link, Session};
use scoria_interleavings::{Model, explore};

const STREAM: [u64; 2] = [11, 12];

struct Rig {
    session: Session<'static, Model, ()>,
    /// The host's and the card's.
    rings: [Mapping<Model>; 2],
}

impl Rig {
    fn new() -> Self {
        let rings = [(); 2].map(|()| Mapping::new(RING_BYTES as usize).unwrap());
        let zero = || AtomicU64::new(0);
        let card = CardStatus { finished: zero(), taken: zero(), naps: zero() };
        // SAFETY: the first page of a ring has room for either.
        unsafe {
            pointer::<Status>(rings[0].address()).write(Status {
                tail: [zero(), zero()],
                sent: zero(),
                heard: zero(),
                card,
            });
            pointer::<Tail>(rings[1].address()).write([zero(), zero()]);
        }
        Self { session: Session::default(), rings }
    }

    fn status(&self) -> &Status {
        // SAFETY: `new` wrote it.
        unsafe { &*pointer(self.rings[0].address()) }
    }

    fn be_the_card(&self) {
        // SAFETY: the ring is the rig's.
        let mut inbox = unsafe { Inbox::new(&self.session, self.status(), self.rings[1].address()) };
        let mut words = [0; 5];
        inbox.take(&mut words).unwrap();
        assert_eq!(words, [1, 0, 2, STREAM[0], STREAM[1]]);
        inbox.make_room();
        inbox.finish(1);
        assert!(inbox.wait(FOREVER).is_err(), "there were more words");
    }

    /// It looks at the card's status only when it has been told to.
    fn be_the_host(&self) {
        let (status, (notices, bell)) = (self.status(), &self.session.notices);
        // SAFETY: the ring is the rig's.
        let mut outbox = unsafe { Outbox::new(self.rings[0].address(), self.rings[1].address()) };
        let (mut is_written, mut heard) = (false, 0);
        while status.card.finished.load(Acquire) == 0 {
            is_written = is_written || outbox.put(status, Label { number: 1, cost: 0, words: 2 }, &STREAM).unwrap();
            if outbox.flush(status, self).unwrap() {
                self.session.wakes.fetch_add(1, Release);
                self.session.engine.queue().announce();
            }
            bell.wait_until(FOREVER, || notices.load(Acquire) > heard);
            heard += 1;
        }
        self.session.engine.queue().cancel();
    }
}

impl Link for Rig {
    fn write(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault> {
        // SAFETY: both ranges are in the rings, which start with their tails.
        unsafe {
            if remote == self.rings[1].address() {
                let words = self.status().tail.iter().zip(&*pointer::<Tail>(remote));
                words.for_each(|(from, to)| to.store(from.load(Relaxed), Release));
            } else {
                pointer::<u8>(remote).copy_from_nonoverlapping(pointer(local), bytes as usize);
            }
        }
        Ok(())
    }
}

#[test]
fn a_stream_longer_than_the_ring() {
    assert_eq!(RING_WORDS, 4, "`build.rs` no longer shrinks the ring");
    explore(1, || {
        let rig = Arc::new(Rig::new());
        let card = thread::spawn({
            let rig = rig.clone();
            move || rig.be_the_card()
        });
        rig.be_the_host();
        card.join().unwrap();
    });
}
