//! Threads and processes: how they start and end, who they are, and where they run.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::{array, io, mem, thread};

use libc::{CLONE_CHILD_CLEARTID, CLONE_FILES, CLONE_FS, CLONE_PARENT_SETTID, CLONE_SETTLS, CLONE_SIGHAND};
use libc::{CLONE_SYSVSEM, CLONE_THREAD, CLONE_VM};
use zerocopy::IntoBytes;

use super::{Answer, Errno, Process, Refusal, error, host, only_flags, unknown};
use crate::cpu::{FS_BASE, RAX, RDI, RDX, RSI, RSP};
use crate::thread::Stop;
use crate::{Access, Fault, FaultKind, Registers, Thread};

const HOST_STACK_BYTES: usize = 512 << 10;
const ARGUMENT_REGISTERS: [usize; 6] = [RDI, RSI, RDX, 10, 8, 9];
const THREAD_FLAGS: i32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;

/// Each thread has its own, as in the kernel. Real, effective and saved ids are always one.
#[derive(Clone, Copy)]
pub(super) struct Credentials {
    pub uid: u32,
    pub gid: u32,
}

pub(super) struct Task {
    pub process: Arc<Process>,
    pub credentials: Credentials,
    pub thread: Thread,
    /// Cleared and woken when the thread ends, unless it is zero.
    pub id_address: u64,
}

/// Of the calling thread, for guest and host alike.
pub(super) fn id() -> i32 {
    // SAFETY: it only returns a number.
    unsafe { libc::gettid() }
}

impl Task {
    pub fn new(process: Arc<Process>, registers: Registers, credentials: Credentials) -> Self {
        let mut thread = Thread::with_registers(&process.space, registers);
        thread.image = process.image.clone();
        Self { process, credentials, thread, id_address: 0 }
    }

    /// Returns when the thread ends and leaves others running.
    pub fn run(mut self) {
        loop {
            let stop = self.thread.run();
            self.report_counts();
            let general = &self.thread.registers().general;
            let (number, arguments) = (general[RAX], ARGUMENT_REGISTERS.map(|register| general[register]));
            let answer = match stop {
                Ok(Stop::SystemCall) => self.call(number, arguments),
                Ok(Stop::Returned) => Err(Refusal::Fatal("there is no caller to return to".into())),
                Err(fault) => self.die(&fault),
            };
            self.thread.registers().general[RAX] = match answer {
                Ok(result) => result,
                Err(Refusal::Error(Errno(number))) => -i64::from(number) as u64,
                Err(Refusal::Fatal(cause)) => {
                    self.die(&self.process.space.fault(self.thread.last_address, FaultKind::Contract, cause))
                }
                Err(Refusal::ThreadEnded) => return,
            };
        }
    }

    fn report_counts(&mut self) {
        let (tally, in_image) = (mem::take(&mut self.thread.cpu.tally), mem::take(&mut self.thread.image_instructions));
        let counters = self.process.machine.counters();
        counters.image_instructions.fetch_add(in_image, Relaxed);
        counters.kernel_instructions.fetch_add(tally.instructions - in_image, Relaxed);
        counters.remote_reads.fetch_add(tally.remote_reads, Relaxed);
        counters.remote_read_bytes.fetch_add(tally.remote_read_bytes, Relaxed);
    }

    fn die(&self, fault: &Fault) -> ! {
        self.process.machine.faulted(fault);
        let signal = fault.kind.signal();
        // SAFETY: the process ends here, and leaves no core file of the model.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            libc::_exit(128 + signal)
        }
    }

    pub fn exit_group(&self, status: u64) -> ! {
        self.process.machine.exiting(status as u8 as i32);
        // SAFETY: the process ends here.
        unsafe { libc::_exit(status as i32) }
    }

    pub fn exit(&self, status: u64) -> Answer {
        // Held until the end, since the word may be unmapped as soon as it is zero.
        let mut state = self.process.state();
        state.affinities.remove(&id());
        if state.affinities.is_empty() {
            self.exit_group(status);
        }
        if self.process.space.write(self.id_address, &[0; 4]).is_ok() {
            // SAFETY: waking writes nothing.
            drop(unsafe { host(libc::SYS_futex, &[self.id_address, libc::FUTEX_WAKE as u64, 1]) });
        }
        Err(Refusal::ThreadEnded)
    }

    pub fn clone_task(&mut self, [flags, stack, parent_word, child_word, tls, _]: [u64; 6]) -> Answer {
        if flags == libc::SIGCHLD as u64 && stack == 0 {
            return self.fork();
        }
        let has = |wanted: i32| flags as i32 & wanted == wanted;
        only_flags(
            "clone flag",
            flags,
            THREAD_FLAGS | CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
        )?;
        if !has(THREAD_FLAGS) || stack == 0 {
            return unknown("clone with only the flags", flags);
        }
        let mut registers = self.thread.registers().clone();
        (registers.general[RAX], registers.general[RSP]) = (0, stack);
        if has(CLONE_SETTLS) {
            registers.general[FS_BASE] = tls;
        }
        let mut child = Self::new(Arc::clone(&self.process), registers, self.credentials);
        child.id_address = if has(CLONE_CHILD_CLEARTID) { child_word } else { 0 };
        let (parent, tells_parent, (started, has_started)) = (id(), has(CLONE_PARENT_SETTID), mpsc::channel());
        thread::Builder::new().stack_size(HOST_STACK_BYTES).spawn(move || {
            let mut state = child.process.state();
            let inherited = state.affinities[&parent].clone();
            state.affinities.insert(id(), inherited);
            drop(state);
            if tells_parent {
                _ = child.process.space.write(parent_word, id().as_bytes());
            }
            started.send(id()).expect("the parent waits");
            child.run();
        })?;
        Ok(has_started.recv().expect("the child answers") as u64)
    }

    pub fn fork(&mut self) -> Answer {
        let (process, parent) = (&self.process, id());
        let mut state = process.state();
        let child = process.machine.fork(&mut || {
            let _frozen = process.space.freeze();
            // SAFETY: this thread holds every lock of the model's, and the C library looks after its own.
            unsafe { libc::fork() }
        });
        match child {
            ..0 => return Err(io::Error::last_os_error().into()),
            1.. => state.children.push(child),
            0 => {
                state.affinities = [(id(), state.affinities[&parent].clone())].into();
                state.children.clear();
                drop(state);
                self.id_address = 0;
                process.drop_uninherited();
            }
        }
        Ok(child as u64)
    }

    pub fn wait4(&self, [child, status, options, usage, ..]: [u64; 6]) -> Answer {
        only_flags("wait4 option", options, libc::WNOHANG)?;
        if usage != 0 {
            return unknown("wait4 with usage at", usage);
        }
        let mut ending = 0_i32;
        // SAFETY: the call writes only the status.
        let ended = unsafe { host(libc::SYS_wait4, &[child, &raw mut ending as u64, options]) }?;
        self.process.state().children.retain(|&child| child as u64 != ended);
        if ended != 0 && status != 0 {
            self.process.space.write(status, ending.as_bytes())?;
        }
        Ok(ended)
    }

    /// A guest reaches only itself and its children, whatever else runs on the host.
    pub fn kill(&self, target: u64, signal: u64) -> Answer {
        if target as u32 != std::process::id() && !self.process.state().children.contains(&(target as i32)) {
            return error(libc::ESRCH);
        }
        // SAFETY: the process is one of the guest's.
        unsafe { host(libc::SYS_kill, &[target, signal]) }
    }

    pub fn sigaction(&self, signal: u64, new: u64, old: u64) -> Answer {
        let mut action = [0_u64; 4];
        self.process.space.read(new, if new == 0 { &mut [] } else { action.as_mut_bytes() })?;
        if action[0] > libc::SIG_IGN as u64 {
            return unknown("signal handler at", action[0]);
        }
        self.process.check_unless_null(old, size_of_val(&action) as u64, Access::WRITE)?;
        // SAFETY: no handler is installed, and the call writes only the old action.
        unsafe { host(libc::SYS_rt_sigaction, &[signal, new, old, 8]) }
    }

    pub fn prctl(&self, option: u64, value: u64) -> Answer {
        match option as i32 {
            // SAFETY: it only chooses a signal.
            libc::PR_SET_PDEATHSIG => unsafe { host(libc::SYS_prctl, &[option, value]) },
            libc::PR_SET_DUMPABLE | libc::PR_SET_NAME => Ok(0),
            _ => unknown("prctl option", option),
        }
    }

    /// `ids` are the arguments of a call that sets user or group ids, where -1 keeps one.
    pub fn set_id(&mut self, field: fn(&mut Credentials) -> &mut u32, ids: &[u64]) -> Answer {
        let (is_privileged, current) = (self.credentials.uid == 0, field(&mut self.credentials));
        let wanted: Vec<_> = ids.iter().map(|&id| if id as i32 == -1 { *current } else { id as u32 }).collect();
        if wanted.iter().any(|&id| id != *current) {
            if !is_privileged {
                return error(libc::EPERM);
            }
            if wanted.iter().any(|&id| id != wanted[0]) {
                return Err(Refusal::Fatal(format!("the ids {wanted:?} would leave a way back to privilege")));
            }
            *current = wanted[0];
            // The kernel forgets this signal when the ids change.
            self.prctl(libc::PR_SET_PDEATHSIG as u64, 0)?;
        }
        self.process.machine.credentials(self.credentials.uid, self.credentials.gid);
        Ok(0)
    }
}

impl Process {
    pub(super) fn sched_getaffinity(&self, thread: u64, len: u64, address: u64) -> Answer {
        let bytes = self.cpus.next_multiple_of(64) / 8;
        if len < bytes as u64 || !len.is_multiple_of(8) {
            return error(libc::EINVAL);
        }
        let mut bits = vec![0_u8; bytes];
        let cpus = self.state().affinities.get(&thread_or_own(thread)).cloned().ok_or(Errno(libc::ESRCH))?;
        cpus.iter().for_each(|cpu| bits[cpu / 8] |= 1 << (cpu % 8));
        self.space.write(address, &bits)?;
        Ok(bytes as u64)
    }

    pub(super) fn sched_setaffinity(&self, thread: u64, len: u64, address: u64) -> Answer {
        let mut bits = vec![0_u8; self.cpus.div_ceil(8).min(len as usize)];
        self.space.read(address, &mut bits)?;
        let is_set = |cpu: &usize| bits.get(cpu / 8).is_some_and(|byte| byte >> (cpu % 8) & 1 != 0);
        let (thread, cpus) = (thread_or_own(thread), (0..self.cpus).filter(is_set).collect::<Vec<_>>());
        if cpus.is_empty() {
            return error(libc::EINVAL);
        }
        self.state().affinities.get_mut(&thread).ok_or(Errno(libc::ESRCH))?.clone_from(&cpus);
        self.machine.pinned(thread, &cpus);
        Ok(0)
    }

    pub(super) fn sysinfo(&self, address: u64) -> Answer {
        let total = self.machine.memory_bytes();
        // The fields of `struct sysinfo`, in words: total memory, free memory, and the unit of both.
        let words: [u64; 14] = array::from_fn(|word| match word {
            4 => total,
            5 => total.saturating_sub(self.committed(0..u64::MAX)),
            13 => 1,
            _ => 0,
        });
        self.space.write(address, words.as_bytes())?;
        Ok(0)
    }
}

fn thread_or_own(thread: u64) -> i32 {
    if thread as i32 == 0 { id() } else { thread as i32 }
}
