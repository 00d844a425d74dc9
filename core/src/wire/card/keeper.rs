//! The thread that allocates, maps and frees. For gigabytes that takes seconds, in which requests must still be heard.

use super::{Kind, Region, Session};
use crate::platform::{FOREVER, Mutex, Platform, Signal, Task};
use crate::wire::CardLink;
use crate::wire::protocol::{Failure, News};
use crate::wire::regions::Regions;

#[derive(Clone, Copy)]
pub enum Question {
    Allocate { bytes: u64 },
    Map { address: u64, bytes: u64 },
}

enum Errand {
    Free(Region),
    Answer(Question),
    End,
}

struct List<P: Platform> {
    discarded: Regions<P, Kind>,
    /// Those, and the one that is being freed.
    unfreed: usize,
    /// The host asks one at a time. It stays here until its answer is known.
    question: Option<Question>,
    is_closed: bool,
}

/// What the keeper has yet to do.
pub struct Errands<P: Platform> {
    list: Mutex<P, List<P>>,
    changed: Signal<P>,
}

impl<P: Platform> Errands<P> {
    pub fn new() -> Option<Self> {
        let list = List { discarded: Regions::new()?, unfreed: 0, question: None, is_closed: false };
        Some(Self { list: Mutex::new(list), changed: Signal::default() })
    }

    fn change(&self, change: impl FnOnce(&mut List<P>)) {
        change(&mut self.list.lock());
        self.changed.notify();
    }

    pub fn has_question(&self) -> bool {
        self.list.lock().question.is_some()
    }

    pub fn ask(&self, question: Question) {
        self.change(|list| list.question = Some(question));
    }

    /// Takes a region that the session no longer lists.
    pub fn discard(&self, region: Region) {
        self.changed.wait_until(FOREVER, || !self.list.lock().discarded.is_full());
        self.change(|list| {
            list.discarded.insert(region);
            list.unfreed += 1;
        });
    }

    pub fn wait_until_freed(&self) {
        self.changed.wait_until(FOREVER, || self.list.lock().unfreed == 0);
    }

    /// The keeper ends once all that was discarded is free.
    pub fn close(&self) {
        self.change(|list| list.is_closed = true);
    }

    /// Freeing comes first, since a question may need the room or the addresses.
    fn next(&self) -> Errand {
        let mut next = None;
        self.changed.wait_until(FOREVER, || {
            let mut list = self.list.lock();
            let other = if list.is_closed { Some(Errand::End) } else { list.question.map(Errand::Answer) };
            next = list.discarded.pop().map(Errand::Free).or(other);
            next.is_some()
        });
        next.unwrap_or(Errand::End)
    }
}

pub struct Keeper<'s, 'a, P: Platform, L: CardLink>(pub &'s Session<'a, P, L>);

impl<P: Platform, L: CardLink> Task for Keeper<'_, '_, P, L> {
    fn run(&self) {
        let session = self.0;
        loop {
            match session.errands.next() {
                Errand::Free(region) => {
                    // SAFETY: a client that frees what a running stream uses harms only its own process.
                    unsafe { session.free(region) };
                    session.errands.change(|list| list.unfreed -= 1);
                }
                Errand::Answer(question) => self.answer(question).unwrap_or_else(|failure| session.fail(failure)),
                Errand::End => return,
            }
        }
    }
}

impl<P: Platform, L: CardLink> Keeper<'_, '_, P, L> {
    fn answer(&self, question: Question) -> Result<(), Failure> {
        let session = self.0;
        let address = match question {
            Question::Allocate { bytes } => Ok(session.add(bytes, Kind::Data, || session.allocate_for_client(bytes))),
            Question::Map { address, bytes } => session.map_host(address, bytes, Kind::Data),
        };
        session.errands.list.lock().question = None;
        Ok(session.notify(News::Reply, address?.unwrap_or(0))?)
    }
}
