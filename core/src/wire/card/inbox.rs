//! The card's end of the ring, and the notices that tell the host of progress.

use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::fence;

use super::Session;
use crate::command::Cycles;
use crate::platform::{FOREVER, Platform, pointer, spin_until};
use crate::wire::CardLink;
use crate::wire::protocol::{Failure, News, RING_WORDS, Status, Tail, ring_place};

/// How long the card looks for more work before it tells the host of what is done, and then before it sleeps.
const QUIET_NANOSECONDS: u64 = 20_000;
const AWAKE_NANOSECONDS: u64 = 500_000;
/// News waits while about this much more work is done, so that a run of small streams costs the host few interrupts.
const NEWS_DELAY: Cycles = Cycles(2_000_000);
/// Notices that the host may have left unread. They take well under the room of a channel, so sending never blocks.
const UNREAD_NOTICES: u64 = 32;

pub struct Inbox<'a, P: Platform, L: CardLink> {
    session: &'a Session<'a, P, L>,
    status: &'a Status,
    ring: u64,
    /// Counts of words since the session began.
    taken: u64,
    arrived: u64,
    naps: u64,
    /// The work begun since the oldest news that the host has not been told of.
    since_news: Option<Cycles>,
    told: u64,
    /// What [`Status::heard`] was when last read.
    heard: u64,
}

impl<'a, P: Platform, L: CardLink> Inbox<'a, P, L> {
    /// # Safety
    /// `ring` must be a ring that lasts for `'a`.
    pub unsafe fn new(session: &'a Session<'a, P, L>, status: &'a Status, ring: u64) -> Self {
        Self { session, status, ring, taken: 0, arrived: 0, naps: 0, since_news: None, told: 0, heard: 0 }
    }

    /// Fills `words` from the ring. They are copied, so that the host cannot change them once they are checked.
    pub fn take(&mut self, mut words: &mut [u64]) -> Result<(), Failure> {
        while !words.is_empty() {
            if self.is_empty() {
                // The host may be waiting for room for the rest.
                self.note_news();
                self.wait(FOREVER)?;
            }
            let (offset, straight) = ring_place(self.taken);
            let count = straight.min(self.arrived - self.taken).min(words.len() as u64);
            let part;
            (part, words) = words.split_at_mut(count as usize);
            // SAFETY: the words lie within the ring, and the host leaves them alone until they are taken.
            unsafe { part.as_mut_ptr().copy_from_nonoverlapping(pointer(self.ring + offset), part.len()) };
            self.taken += count;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.arrived == self.taken
    }

    /// Lets the host write over what has been taken.
    pub fn make_room(&mut self) {
        self.status.card.taken.store(self.taken, Release);
    }

    /// Says whether there are words to take, once there are. With a deadline, it also gives up when memory is short.
    pub fn wait(&mut self, deadline: u64) -> Result<bool, Failure> {
        let (session, queue) = (self.session, self.session.engine.queue());
        while self.is_empty() && !self.poll(QUIET_NANOSECONDS)? {
            self.make_room();
            self.tell_news()?;
            if self.poll(AWAKE_NANOSECONDS)? {
                break;
            }
            let wakes = session.wakes.load(Acquire);
            self.naps += 1;
            self.status.card.naps.store(self.naps, Release);
            fence(SeqCst);
            let is_on_its_way = self.status.sent.load(Acquire) != self.taken;
            let is_called_away = || deadline != FOREVER && session.must_release_arena();
            let waited = queue
                .wait_until(deadline, || is_on_its_way || is_called_away() || session.wakes.load(Acquire) != wakes);
            session.check_engine()?;
            if waited.is_err() || is_called_away() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn poll(&mut self, nanoseconds: u64) -> Result<bool, Failure> {
        // SAFETY: the ring starts with its tail, and any bits will do.
        let [count, complement] = unsafe { &*pointer::<Tail>(self.ring) };
        let mut arrived = self.taken;
        let has_arrived = spin_until::<P>(nanoseconds, || {
            arrived = count.load(Acquire);
            arrived != self.taken && complement.load(Acquire) == !arrived
        });
        if has_arrived {
            if arrived.wrapping_sub(self.taken) > RING_WORDS {
                return Err(Failure::Malformed);
            }
            self.arrived = arrived;
        }
        Ok(has_arrived)
    }

    pub fn finish(&mut self, number: u64) {
        self.status.card.finished.store(number, Release);
        self.note_news();
    }

    /// Something has happened that a thread of the host may be asleep for.
    pub fn note_news(&mut self) {
        self.since_news.get_or_insert_default();
    }

    /// To be called before work that costs this much.
    pub fn spend(&mut self, cost: Cycles) -> Result<(), Failure> {
        self.since_news = self.since_news.map(|since| since.plus(cost));
        if self.since_news > Some(NEWS_DELAY) { self.tell_news() } else { Ok(()) }
    }

    fn tell_news(&mut self) -> Result<(), Failure> {
        if self.since_news.take().is_none() {
            return Ok(());
        }
        let is_far_behind = |heard| self.told.wrapping_sub(heard) >= UNREAD_NOTICES;
        if is_far_behind(self.heard) {
            fence(SeqCst);
            self.heard = self.status.heard.load(Acquire);
            // The host looks again after each notice that it has yet to read.
            if is_far_behind(self.heard) {
                return Ok(());
            }
        }
        self.told += 1;
        Ok(self.session.notify(News::Progress, 0)?)
    }
}
