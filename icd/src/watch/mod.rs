//! What the driver tells of a program's shaders: their faults, their prints and their time.
//!
//! Nothing here allocates unless it is asked for, by `SCORIA_DEBUG` or by a shader that prints.

mod buffers;
mod findings;
mod print;
mod profile;
mod subject;

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use ash::vk;
use scoria_core::abi::watch::{Board, Watch};
use scoria_core::command::Dispatch;
use scoria_core::engine::{Activity, Observer};
use scoria_core::spirv::{ExecutionModel, Origins};

use crate::allocator::OUT_OF_MEMORY;
use crate::settings::Settings;
use crate::{Mapping, Result, lock};
use buffers::LiveBuffers;
pub use profile::{Account, Profile, Row};
pub use subject::{Subject, stage_name};

/// In the folder of reports. It is there only if a fault was found.
pub const FAULTS_FILE: &str = "faults";
/// Past this many that wait for the program's next call, messengers miss some. The log has them all.
const MAX_UNDELIVERED: usize = 1 << 20;

pub struct Message {
    pub is_fault: bool,
    pub text: String,
    pub pipeline: vk::Pipeline,
}

/// One to a device.
#[derive(Default)]
pub struct Watcher {
    /// Whether the device runs its kernels in this process.
    is_local: bool,
    checks: bool,
    folder: Option<PathBuf>,
    pub profile: Option<Profile>,
    board: OnceLock<Mapping>,
    next_number: AtomicU32,
    subjects: Mutex<BTreeMap<u32, Weak<Subject>>>,
    /// The fingerprint of a module and a position in it, for each place that has been reported.
    reported: Mutex<BTreeSet<(u64, usize)>>,
    buffers: Mutex<LiveBuffers>,
    undelivered: Mutex<Vec<Message>>,
    has_undelivered: AtomicBool,
}

impl Watcher {
    pub fn new(settings: &Settings, is_local: bool) -> Result<Self> {
        if (settings.checks || settings.profiles) && !is_local {
            log::warn!("only shaders on the cpu device are checked and profiled");
        }
        let folder = settings.report_folder.clone();
        let profile = (settings.profiles && is_local).then(|| Profile::new(folder.as_deref())).flatten();
        let watcher = Self { is_local, checks: settings.checks && is_local, folder, profile, ..Self::default() };
        if watcher.checks {
            watcher.map_board()?;
        }
        Ok(watcher)
    }

    pub fn is_close(&self) -> bool {
        self.checks || self.profile.is_some()
    }

    fn map_board(&self) -> Result<u64> {
        if self.board.get().is_none() {
            let bytes = size_of::<Board>() + if self.checks { Board::VISIT_BYTES } else { 0 };
            _ = self.board.set(Mapping::new(bytes).ok_or(OUT_OF_MEMORY)?);
        }
        self.board.get().map(Mapping::address).ok_or(OUT_OF_MEMORY)
    }

    fn board(&self) -> Option<&Board> {
        // SAFETY: the mapping is large enough and aligned, and a board is all atomics.
        self.board.get().map(|mapping| unsafe { &*mapping.start().cast() })
    }

    /// What stands for a shader in reports, if there may be any.
    pub fn subject(&self, model: ExecutionModel, words: &[u32]) -> Result<Option<Arc<Subject>>> {
        let is_instrumented = self.is_local && !words.is_empty() && (self.checks || Origins(words).prints());
        if !is_instrumented && self.profile.is_none() {
            return Ok(None);
        }
        let number = self.next_number.fetch_add(1, Relaxed);
        let mut subject = Subject::new(model, words, self.checks)?;
        if is_instrumented {
            subject.watch = Some(Watch { board: self.map_board()?, number, findings: subject.findings_address() });
        }
        subject.account = self.profile.as_ref().map(|profile| profile.open_account(subject.title()));
        let (subject, mut subjects) = (Arc::new(subject), lock(&self.subjects));
        if number.is_power_of_two() || number.is_multiple_of(1 << 10) {
            subjects.retain(|_, subject| subject.strong_count() > 0);
        }
        subjects.insert(number, Arc::downgrade(&subject));
        Ok(Some(subject))
    }

    pub fn add_buffer(&self, buffer: vk::Buffer, address: u64, bytes: u64) {
        self.board().filter(|_| self.checks).inspect(|board| lock(&self.buffers).add(board, buffer, address, bytes));
    }

    pub fn remove_buffer(&self, buffer: vk::Buffer) {
        self.board().filter(|_| self.checks).inspect(|board| lock(&self.buffers).remove(board, buffer));
    }

    pub fn remove_memory(&self, addresses: core::ops::Range<u64>) {
        self.board().filter(|_| self.checks).inspect(|board| buffers::remove_within(board, addresses));
    }

    fn tell(&self, message: Message) {
        log::info!("{}", message.text);
        if let Some(path) = self.folder.as_ref().filter(|_| message.is_fault).map(|folder| folder.join(FAULTS_FILE)) {
            let file = OpenOptions::new().create(true).append(true).open(&path);
            if let Err(error) = file.and_then(|mut file| file.write_all(format!("{}\n", message.text).as_bytes())) {
                log::warn!("cannot write {}: {error}", path.display());
            }
        }
        let mut undelivered = lock(&self.undelivered);
        if undelivered.len() < MAX_UNDELIVERED {
            undelivered.push(message);
        }
        self.has_undelivered.store(true, Relaxed);
    }

    /// Vulkan lets a messenger be called only on the program's own threads, so messages wait for one.
    #[inline]
    pub fn deliver(&self, deliver: impl Fn(&Message)) {
        if self.has_undelivered.load(Relaxed) && self.has_undelivered.swap(false, Relaxed) {
            let messages = core::mem::take(&mut *lock(&self.undelivered));
            messages.iter().for_each(deliver);
        }
    }

    #[cold]
    fn read_news(&self, board: &Board) {
        let subjects: BTreeMap<_, _> =
            lock(&self.subjects).iter().filter_map(|(&number, subject)| Some((number, subject.upgrade()?))).collect();
        print::take_all(board, &subjects, |message| self.tell(message));
        for subject in subjects.values() {
            for finding in findings::take_all(subject) {
                if lock(&self.reported).insert((subject.fingerprint, finding.position)) {
                    self.tell(Message {
                        is_fault: true,
                        text: finding.describe(subject),
                        pipeline: subject.pipeline(),
                    });
                }
            }
        }
    }
}

impl Observer for Watcher {
    fn stream_ended(&self) {
        if let Some(board) = self.board().filter(|board| board.has_news.swap(0, Acquire) != 0) {
            self.read_news(board);
        }
        self.profile.iter().for_each(Profile::save);
    }

    fn dispatch_begins(&self, &Dispatch { base, count }: &Dispatch) {
        let Some(board) = self.board() else { return };
        // The last dispatch's numbers, and the one that stood for several of its groups, are used up.
        let (first, has_wrapped) = board.first_group.load(Relaxed).overflowing_add(board.groups.load(Relaxed) + 1);
        let skipped =
            [1, 0].iter().fold(base[2], |outer, &axis| outer.wrapping_mul(count[axis]).wrapping_add(base[axis]));
        board.era.fetch_add(has_wrapped.into(), Relaxed);
        board.first_group.store(first, Relaxed);
        board.group_zero.store(first.wrapping_sub(skipped), Relaxed);
        board.groups.store(count.into_iter().fold(1, u32::saturating_mul).min(i32::MAX as u32), Relaxed);
    }

    fn spent(&self, activity: Activity, nanoseconds: u64) {
        self.profile.iter().for_each(|profile| profile.add(activity, nanoseconds));
    }
}
