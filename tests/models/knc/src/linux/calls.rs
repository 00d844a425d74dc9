//! The table of system calls.

use std::fs;
use std::time::Duration;

use super::task::{self, Task};
use super::{Answer, Refusal, error, host, unknown};
use crate::Access;
use crate::cpu::FS_BASE;

/// `prlimit64`
const LAST_CALL: u64 = 302;
const ARCH_SET_FS: u64 = 0x1002;

impl Task {
    pub(super) fn call(&mut self, number: u64, arguments @ [a, b, c, d, ..]: [u64; 6]) -> Answer {
        if number > LAST_CALL {
            return Err(Refusal::Fatal(format!("Linux 2.6.38 has no system call {number}")));
        }
        let (process, call) = (&*self.process, number as i64);
        match call {
            libc::SYS_mmap => process.mmap(arguments),
            libc::SYS_munmap => process.munmap(a, b),
            libc::SYS_mprotect => process.mprotect(a, b, c),
            libc::SYS_madvise => process.madvise(a, b, c),

            libc::SYS_open => process.open(a, b, c),
            libc::SYS_openat if a as i32 == libc::AT_FDCWD => process.open(b, c, d),
            libc::SYS_close => process.close(a),
            libc::SYS_dup => process.dup(a),
            libc::SYS_dup2 => process.dup2(a, b),
            libc::SYS_pipe => process.pipe(a, 0),
            libc::SYS_pipe2 => process.pipe(a, b),
            libc::SYS_eventfd => process.eventfd(a, 0),
            libc::SYS_eventfd2 => process.eventfd(a, b),
            libc::SYS_read | libc::SYS_pread64 => process.on_file(call, arguments, c, Access::WRITE),
            libc::SYS_write | libc::SYS_pwrite64 => process.on_file(call, arguments, c, Access::READ),
            libc::SYS_fstat => process.on_file(call, arguments, size_of::<libc::stat>() as u64, Access::WRITE),
            libc::SYS_lseek if c <= libc::SEEK_END as u64 => process.on_file(call, arguments, 0, Access::empty()),
            libc::SYS_ftruncate | libc::SYS_fsync | libc::SYS_flock => {
                process.on_file(call, arguments, 0, Access::empty())
            }
            libc::SYS_fcntl => process.fcntl(arguments),
            libc::SYS_ioctl => process.ioctl(a, b, c),
            libc::SYS_chdir => process.chdir(a),
            libc::SYS_unlink => Ok(fs::remove_file(process.path(a)?).map(|()| 0)?),
            libc::SYS_rename => Ok(fs::rename(process.path(a)?, process.path(b)?).map(|()| 0)?),

            libc::SYS_poll => process.poll(a, b, u64::try_from(c as i32).ok().map(Duration::from_millis)),
            libc::SYS_ppoll => process.ppoll(a, b, c, d),
            libc::SYS_futex => process.futex(arguments),
            libc::SYS_nanosleep => process.nanosleep(a),
            libc::SYS_clock_gettime => process.clock_gettime(a, b),

            libc::SYS_clone => self.clone_task(arguments),
            libc::SYS_fork => self.fork(),
            libc::SYS_exit => self.exit(a),
            libc::SYS_exit_group => self.exit_group(a),
            libc::SYS_wait4 => self.wait4(arguments),
            libc::SYS_kill => self.kill(a, b),
            libc::SYS_rt_sigaction => self.sigaction(a, b, c),
            libc::SYS_prctl => self.prctl(a, b),
            libc::SYS_sched_getaffinity => process.sched_getaffinity(a, b, c),
            libc::SYS_sched_setaffinity => process.sched_setaffinity(a, b, c),
            libc::SYS_sysinfo => process.sysinfo(a),
            libc::SYS_set_tid_address => {
                self.id_address = a;
                Ok(task::id() as u64)
            }
            libc::SYS_arch_prctl if a == ARCH_SET_FS => {
                self.thread.registers().general[FS_BASE] = b;
                Ok(0)
            }
            libc::SYS_getpid
            | libc::SYS_getppid
            | libc::SYS_gettid
            | libc::SYS_setsid
            | libc::SYS_sched_yield
            | libc::SYS_umask => {
                // SAFETY: these touch no memory.
                unsafe { host(call, &arguments) }
            }

            libc::SYS_getuid | libc::SYS_geteuid => Ok(self.credentials.uid.into()),
            libc::SYS_getgid | libc::SYS_getegid => Ok(self.credentials.gid.into()),
            libc::SYS_setuid => self.set_id(|ids| &mut ids.uid, &[a]),
            libc::SYS_setgid => self.set_id(|ids| &mut ids.gid, &[a]),
            libc::SYS_setresuid => self.set_id(|ids| &mut ids.uid, &[a, b, c]),
            libc::SYS_setresgid => self.set_id(|ids| &mut ids.gid, &[a, b, c]),
            libc::SYS_setgroups if self.credentials.uid == 0 => Ok(0),
            libc::SYS_setgroups => error(libc::EPERM),
            _ => unknown(&format!("system call {number} with the argument"), a),
        }
    }
}
