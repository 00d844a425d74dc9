//! Where a device's time goes. It is kept in a file as it grows, since a program may end in any way.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use scoria_core::engine::Activity;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::lock;

/// A profile's file is one of these for each account.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Row {
    /// UTF-8, which zeroes follow.
    pub title: [u8; 224],
    /// One if it is whole commands, and zero if it is the calls of kernels on all threads.
    pub is_pass: u64,
    pub runs: u64,
    pub run_nanoseconds: u64,
    pub compile_nanoseconds: u64,
}

impl Row {
    pub const FILE_ENDING: &str = "times";
}

#[derive(Default)]
pub struct Account {
    title: Mutex<String>,
    is_pass: bool,
    runs: AtomicU64,
    run_nanoseconds: AtomicU64,
    compile_nanoseconds: AtomicU64,
    has_changed: AtomicBool,
}

impl Account {
    pub(super) fn rename(&self, title: String) {
        *lock(&self.title) = title;
        self.has_changed.store(true, Relaxed);
    }

    pub fn add_compile(&self, time: Duration) {
        self.compile_nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        self.has_changed.store(true, Relaxed);
    }

    fn row(&self) -> Row {
        let [runs, run_nanoseconds, compile_nanoseconds] =
            [&self.runs, &self.run_nanoseconds, &self.compile_nanoseconds].map(|number| number.load(Relaxed));
        let mut row = Row { title: [0; _], is_pass: self.is_pass.into(), runs, run_nanoseconds, compile_nanoseconds };
        row.title.iter_mut().zip(lock(&self.title).bytes()).for_each(|(to, byte)| *to = byte);
        row
    }
}

pub struct Profile {
    file: File,
    accounts: Mutex<Vec<Arc<Account>>>,
    by_activity: RwLock<HashMap<Activity, Arc<Account>>>,
}

impl Profile {
    pub(super) fn new(folder: Option<&Path>) -> Option<Self> {
        static DEVICES: AtomicU32 = AtomicU32::new(0);
        let Some(folder) = folder else {
            log::warn!("ignored `profile` in SCORIA_DEBUG; use `scoria run --profile`");
            return None;
        };
        let path =
            folder.join(format!("{}-{}.{}", std::process::id(), DEVICES.fetch_add(1, Relaxed), Row::FILE_ENDING));
        let file =
            File::create(&path).inspect_err(|error| log::warn!("cannot write {}: {error}", path.display())).ok()?;
        Some(Self { file, accounts: Mutex::default(), by_activity: RwLock::default() })
    }

    fn open(&self, title: String, is_pass: bool) -> Arc<Account> {
        let account = Arc::new(Account { title: title.into(), is_pass, ..Account::default() });
        lock(&self.accounts).push(account.clone());
        account
    }

    pub fn open_account(&self, title: String) -> Arc<Account> {
        self.open(title, false)
    }

    /// From now on, the kernel at `code` counts there.
    pub fn charge(&self, code: u64, account: Arc<Account>) {
        self.by_activity.write().unwrap_or_else(PoisonError::into_inner).insert(Activity::Kernel(code), account);
    }

    pub(super) fn add(&self, activity: Activity, nanoseconds: u64) {
        let known = self.by_activity.read().unwrap_or_else(PoisonError::into_inner).get(&activity).cloned();
        let account = known.unwrap_or_else(|| {
            let title = match activity {
                Activity::Drawing { size: [width, height], planes } => {
                    format!("render passes of {width}x{height} with {planes} attachment(s)")
                }
                Activity::Transfer => "copies, fills, clears and blits".into(),
                Activity::Dispatch | Activity::Kernel(_) => "dispatches".into(),
            };
            let mut by_activity = self.by_activity.write().unwrap_or_else(PoisonError::into_inner);
            by_activity.entry(activity).or_insert_with(|| self.open(title, true)).clone()
        });
        account.runs.fetch_add(1, Relaxed);
        account.run_nanoseconds.fetch_add(nanoseconds, Relaxed);
        account.has_changed.store(true, Relaxed);
    }

    pub fn save(&self) {
        for (index, account) in lock(&self.accounts).iter().enumerate() {
            if account.has_changed.load(Relaxed) && account.has_changed.swap(false, Relaxed) {
                let written = self.file.write_all_at(account.row().as_bytes(), (index * size_of::<Row>()) as u64);
                written.unwrap_or_else(|error| log::warn!("cannot write the profile: {error}"));
            }
        }
    }
}
