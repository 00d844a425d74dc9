//! Clocks, and the calls that wait for a descriptor or a word.

use std::ptr;
use std::time::{Duration, Instant};

use libc::{FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::files::{File, MAX_DESCRIPTORS};
use super::{Answer, Process, Readiness, error, host, unknown};
use crate::Access;

const TIMESPEC_BYTES: u64 = 16;

/// `struct pollfd`
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Polled {
    descriptor: i32,
    events: i16,
    found: i16,
}

fn timespec(duration: Duration) -> [u64; 2] {
    [duration.as_secs(), duration.subsec_nanos().into()]
}

impl Process {
    pub(super) fn check_unless_null(&self, address: u64, len: u64, access: Access) -> Answer<()> {
        Ok(self.space.check(address, if address == 0 { 0 } else { len }, access)?)
    }

    fn duration(&self, address: u64) -> Answer<Duration> {
        let mut time = [0_i64; 2];
        self.space.read(address, time.as_mut_bytes())?;
        match time {
            [seconds @ 0..=i64::MAX, nanoseconds @ 0..1_000_000_000] => {
                Ok(Duration::new(seconds as u64, nanoseconds as u32))
            }
            _ => error(libc::EINVAL),
        }
    }

    pub(super) fn clock_gettime(&self, clock: u64, address: u64) -> Answer {
        if clock as u32 > libc::CLOCK_MONOTONIC_COARSE as u32 {
            return unknown("clock", clock);
        }
        self.space.check(address, TIMESPEC_BYTES, Access::WRITE)?;
        // SAFETY: the call writes only that.
        unsafe { host(libc::SYS_clock_gettime, &[clock, address]) }
    }

    pub(super) fn nanosleep(&self, address: u64) -> Answer {
        std::thread::sleep(self.duration(address)?);
        Ok(0)
    }

    pub(super) fn futex(&self, arguments @ [word, operation, _, timeout, ..]: [u64; 6]) -> Answer {
        match operation as i32 & !FUTEX_PRIVATE_FLAG {
            FUTEX_WAKE | FUTEX_WAKE_BITSET => {}
            wait if wait == FUTEX_WAIT || wait & !FUTEX_CLOCK_REALTIME == FUTEX_WAIT_BITSET => {
                self.space.check(word, 4, Access::READ)?;
                self.check_unless_null(timeout, TIMESPEC_BYTES, Access::READ)?;
            }
            _ => return unknown("futex operation", operation),
        }
        if self.space.allows(word..word.saturating_add(1), Access::REMOTE) {
            return error(libc::EFAULT);
        }
        // SAFETY: these operations write nothing.
        unsafe { host(libc::SYS_futex, &arguments) }
    }

    pub(super) fn ppoll(&self, list: u64, count: u64, timeout: u64, signals: u64) -> Answer {
        if signals != 0 {
            return unknown("ppoll with the signal mask at", signals);
        }
        if timeout == 0 {
            return self.poll(list, count, None);
        }
        let (limit, start) = (self.duration(timeout)?, Instant::now());
        let ready = self.poll(list, count, Some(limit))?;
        // The kernel reports what is left, if it can.
        _ = self.space.write(timeout, timespec(limit.saturating_sub(start.elapsed())).as_bytes());
        Ok(ready)
    }

    pub(super) fn poll(&self, list: u64, count: u64, limit: Option<Duration>) -> Answer {
        if count as u32 as usize > MAX_DESCRIPTORS {
            return error(libc::EINVAL);
        }
        let (mut entries, start) = (vec![Polled::new_zeroed(); count as u32 as usize], Instant::now());
        self.space.read(list, entries.as_mut_bytes())?;
        let files: Vec<_> = entries.iter().map(|entry| self.file(entry.descriptor as u64).ok()).collect();
        loop {
            let mut watched = Vec::new();
            for (entry, file) in entries.iter_mut().zip(&files) {
                let readiness = match file.as_deref() {
                    None => Readiness::Ready(if entry.descriptor < 0 { 0 } else { libc::POLLNVAL }),
                    Some(File::Device(device)) => device.poll(entry.events),
                    Some(file) => poll_host(file.host_descriptor()? as i32, entry.events)?,
                };
                entry.found = 0;
                match readiness {
                    Readiness::Ready(found) => entry.found = found,
                    Readiness::Wait { descriptor, events } => watched.push(Polled { descriptor, events, found: 0 }),
                }
            }
            let ready = entries.iter().filter(|entry| entry.found != 0).count();
            let left = limit.map(|limit| limit.saturating_sub(start.elapsed()));
            if ready != 0 || left == Some(Duration::ZERO) {
                self.space.write(list, entries.as_bytes())?;
                return Ok(ready as u64);
            }
            wait_for(&mut watched, left)?;
        }
    }
}

fn poll_host(descriptor: i32, events: i16) -> Answer<Readiness> {
    let mut entry = [Polled { descriptor, events, found: 0 }];
    let is_ready = wait_for(&mut entry, Some(Duration::ZERO))? != 0;
    Ok(if is_ready { Readiness::Ready(entry[0].found) } else { Readiness::Wait { descriptor, events } })
}

fn wait_for(entries: &mut [Polled], limit: Option<Duration>) -> Answer {
    let mut limit = limit.map(timespec);
    let limit = limit.as_mut().map_or(ptr::null_mut(), ptr::from_mut);
    // SAFETY: the call writes only the entries and the time.
    unsafe { host(libc::SYS_ppoll, &[entries.as_mut_ptr() as u64, entries.len() as u64, limit as u64]) }
}
