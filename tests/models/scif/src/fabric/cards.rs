//! The cards, their processes, and what befalls them.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{Answer, Kernel};
use crate::{Action, CardProcess, Config, Errno, Fault, Flavour, HOST, Note, Report, Result, Side};

/// An armed fault strikes soon after one of this many messages from the host.
const FUSE_MESSAGES: u32 = 64;
const FUSE_MICROSECONDS: u64 = 10_000;
/// How long clients may take to end by themselves, so that a fault on their way out is seen.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Card {
    state_file: Option<PathBuf>,
    online: bool,
    boots: u64,
    pub occupied: u64,
    corruption: Option<(Side, u64)>,
    /// Each action, after so many more messages.
    fuses: Vec<(Action, u32)>,
}

struct Process {
    facts: CardProcess,
    /// The process dies if this closes, and this shows when the process has died.
    lifeline: OwnedFd,
    dying: bool,
}

pub struct Cards {
    flavour: Flavour,
    cards: Vec<Card>,
    processes: BTreeMap<i32, Process>,
    scheduled: Vec<(Instant, u16, Action)>,
    short_counts: bool,
    grace_ends: Option<Instant>,
    faults: Vec<String>,
    logins: Vec<String>,
}

impl Cards {
    pub fn new(config: &Config) -> io::Result<Self> {
        let cards = config.cards.iter().map(|file| Card { state_file: file.clone(), ..Card::default() }).collect();
        let (processes, scheduled, faults, logins) = Default::default();
        let flavour = config.flavour;
        let mut all =
            Self { flavour, cards, processes, scheduled, short_counts: false, grace_ends: None, faults, logins };
        (0..config.cards.len()).try_for_each(|card| all.set_online(card as u16, true))?;
        Ok(all)
    }

    fn set_online(&mut self, card: u16, online: bool) -> io::Result<()> {
        let card = &mut self.cards[usize::from(card)];
        (card.online, card.boots) = (online, card.boots + 1);
        let state = match (self.flavour, online) {
            (Flavour::Mpss3, true) => "online",
            (Flavour::Mpss3, false) => "lost",
            (Flavour::Mainline, true) => "online\n",
            (Flavour::Mainline, false) => "resetting\n",
        };
        card.state_file.as_ref().map_or(Ok(()), |file| fs::write(file, state))
    }

    pub fn get(&self, card: u16) -> Result<&Card> {
        self.cards.get(usize::from(card)).ok_or(Errno::NODEV)
    }

    /// The nodes of the cards that are up.
    pub fn online(&self) -> impl Iterator<Item = u16> {
        (1..).zip(&self.cards).filter(|(_, card)| card.online).map(|(node, _)| node)
    }

    pub fn check_reachable(&self, node: u16) -> Result<()> {
        if node == HOST || self.get(node - 1)?.online { Ok(()) } else { Err(Errno::NODEV) }
    }

    pub fn has_short_counts(&self) -> bool {
        self.short_counts
    }

    /// Which byte to invert, of those that one node sends to another.
    pub fn corruption(&self, sender: u16, receiver: u16) -> Option<u64> {
        let (side, node) = if sender == HOST { (Side::Host, receiver) } else { (Side::Card, sender) };
        let (corrupt_side, position) = self.get(node.checked_sub(1)?).ok()?.corruption?;
        (corrupt_side == side).then_some(position)
    }

    pub(super) fn attach(&mut self, process: i32, card: u16, boot: Option<u64>, user: u32) -> Result<Answer> {
        let &Card { online, boots, .. } = self.get(card)?;
        if !online || boot.is_some_and(|boot| boot != boots) {
            return Err(Errno::NODEV);
        }
        let (theirs, lifeline) = pipe_with(PipeFlags::CLOEXEC)?;
        let facts = CardProcess { card, user, ..CardProcess::default() };
        self.processes.insert(process, Process { facts, lifeline, dying: false });
        Ok(Answer::with_files(boots, vec![theirs]))
    }

    pub fn lifelines(&self) -> impl Iterator<Item = (i32, BorrowedFd<'_>)> {
        self.processes.iter().map(|(&id, process)| (id, process.lifeline.as_fd()))
    }

    pub fn died(&mut self, process: i32) {
        self.processes.remove(&process);
    }

    pub fn any_dying(&self) -> bool {
        self.processes.values().any(|process| process.dying)
    }

    pub fn is_privileged(&self, process: i32) -> bool {
        self.processes.get(&process).map_or(geteuid().is_root(), |process| process.facts.user == 0)
    }

    pub fn listens(&mut self, process: i32, port: u16) {
        self.processes.entry(process).and_modify(|process| process.facts.port = Some(port));
    }

    pub fn note(&mut self, process: i32, note: &Note) {
        match (note, self.processes.get_mut(&process).map(|process| &mut process.facts)) {
            (Note::Login(destination), _) => self.logins.push(destination.clone()),
            (Note::Fault(fault), facts) => {
                eprintln!("scoria-sim: FAULT on mic{}: {fault}", facts.map_or(0, |facts| facts.card));
                self.faults.push(fault.clone());
            }
            (&Note::User(user), Some(facts)) => facts.user = user,
            (Note::Pinned { thread, cpus }, Some(facts)) => match cpus[..] {
                [cpu] => _ = facts.pinned.insert(*thread, cpu),
                _ => _ = facts.pinned.remove(thread),
            },
            (_, None) => {}
        }
    }

    fn signal(&mut self, signal: Signal, chosen: impl Fn(&CardProcess) -> bool) {
        for (&id, process) in self.processes.iter_mut().filter(|(_, process)| chosen(&process.facts)) {
            process.dying |= signal == Signal::KILL;
            _ = Pid::from_raw(id).map(|id| kill_process(id, signal));
        }
    }

    /// Burns down the fuses of the node that the host has sent to.
    pub fn count_message(&mut self, node: u16, random: &mut fastrand::Rng) {
        let Some(card) = node.checked_sub(1) else { return };
        self.cards[usize::from(card)].fuses.retain_mut(|(action, messages)| {
            *messages -= 1;
            if *messages == 0 {
                let delay = Duration::from_micros(random.u64(..FUSE_MICROSECONDS));
                self.scheduled.push((Instant::now() + delay, card, *action));
            }
            *messages > 0
        });
    }

    pub fn next_due(&self) -> Option<Instant> {
        let grace = self.grace_ends.filter(|_| !self.any_dying());
        self.scheduled.iter().map(|&(due, ..)| due).chain(grace).min()
    }

    pub fn due(&mut self, now: Instant) -> Vec<(u16, Action)> {
        self.scheduled.extract_if(.., |(due, ..)| *due <= now).map(|(_, card, action)| (card, action)).collect()
    }

    /// Takes the next step towards empty cards, and says whether they are.
    pub fn wind_down(&mut self) -> bool {
        let grace_ends = *self.grace_ends.get_or_insert(Instant::now() + GRACE);
        if grace_ends <= Instant::now() || self.processes.values().all(|process| process.facts.port.is_some()) {
            self.signal(Signal::KILL, |_| true);
        }
        self.processes.is_empty()
    }

    pub fn report(&self) -> Report {
        let processes = self.processes.values().map(|process| process.facts.clone()).collect();
        Report { processes, faults: self.faults.clone(), logins: self.logins.clone(), ..Report::default() }
    }
}

impl Kernel {
    pub(super) fn act(&mut self, card: u16, action: Action) {
        let cards = &mut self.cards;
        let state = &mut cards.cards[usize::from(card)];
        let is_here = |process: &CardProcess| process.card == card;
        match action {
            Action::KillDaemon => cards.signal(Signal::KILL, |process| is_here(process) && process.port.is_some()),
            Action::KillClients => cards.signal(Signal::KILL, |process| is_here(process) && process.port.is_none()),
            Action::Freeze => cards.signal(Signal::STOP, is_here),
            Action::Thaw => cards.signal(Signal::CONT, is_here),
            Action::Reset => {
                cards.signal(Signal::KILL, is_here);
                _ = cards.set_online(card, false);
                self.lose_node(card + 1);
            }
            Action::Boot if state.online => {}
            Action::Boot => _ = cards.set_online(card, true),
            Action::Corrupt { sender, position } => state.corruption = Some((sender, position)),
            Action::Occupy { bytes } => state.occupied = bytes,
            Action::Arm { fault } => {
                let action = match fault {
                    Fault::ShortCounts => return cards.short_counts = true,
                    Fault::KillDaemon => Action::KillDaemon,
                    Fault::KillClients => Action::KillClients,
                    Fault::Reset => Action::Reset,
                };
                state.fuses.push((action, self.random.u32(1..=FUSE_MESSAGES)));
            }
        }
    }
}
