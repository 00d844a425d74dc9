//! What Linux tells of this process, and copies of it.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, mem, panic, ptr, thread};

const CHILD_SECONDS: u32 = 50;

#[track_caller]
pub fn succeeds(status: impl Into<i64>) {
    assert!(status.into() >= 0, "{}", io::Error::last_os_error());
}

/// What a leak would add to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    pub threads: usize,
    pub descriptors: usize,
    /// Outside the C library's heap and the first thread's stack.
    pub mapped_bytes: u64,
}

impl Footprint {
    /// Keeps the C library from mapping or unmapping anything of its own from now on.
    pub fn steady_the_c_library() {
        extern "C" fn nothing(_: *mut c_void) -> *mut c_void {
            ptr::null_mut()
        }
        set_default_stack(1 << 20);
        // SAFETY: these only tune `malloc`, and each thread is joined once. Their stacks then wait in a cache.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1);
            libc::mallopt(libc::M_MMAP_MAX, 0);
            let mut threads = [0; 16];
            for thread in &mut threads {
                assert_eq!(libc::pthread_create(thread, ptr::null(), nothing, ptr::null_mut()), 0);
            }
            threads.into_iter().for_each(|thread| _ = libc::pthread_join(thread, ptr::null_mut()));
        }
    }

    pub fn now() -> Self {
        let count = |folder| fs::read_dir(folder).expect("no /proc").count();
        let maps = read("/proc/self/maps");
        let sizes = maps.lines().filter(|line| !line.ends_with("[heap]") && !line.ends_with("[stack]")).map(|line| {
            let mut ends = line.split(['-', ' ']).map(|end| u64::from_str_radix(end, 16).unwrap());
            ends.next().unwrap().abs_diff(ends.next().unwrap())
        });
        Self { threads: count("/proc/self/task"), descriptors: count("/proc/self/fd"), mapped_bytes: sizes.sum() }
    }

    /// The kernel lists a thread for a moment after it has been joined.
    #[track_caller]
    pub fn assert_not_exceeded(self, context: impl std::fmt::Display) {
        let holds = |now: Self| {
            now.threads <= self.threads && now.descriptors <= self.descriptors && now.mapped_bytes <= self.mapped_bytes
        };
        let pause = |_: &_| thread::sleep(Duration::from_millis(5));
        let settles = holds(Self::now()) || (0..1000).inspect(pause).any(|_| holds(Self::now()));
        assert!(settles, "{context}: {self:?} grew to {:?}", Self::now());
    }
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).expect("no /proc")
}

/// Of threads that ask for no size, as the driver's do.
pub fn set_default_stack(bytes: usize) {
    unsafe extern "C" {
        fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> i32;
    }
    // SAFETY: the attributes are initialised before they are used.
    unsafe {
        let mut attributes = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, bytes);
        assert_eq!(pthread_setattr_default_np(&attributes), 0);
    }
}

pub fn heap_bytes() -> usize {
    // SAFETY: this only reads the allocator's counters.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

/// The files in memory whose names start so.
pub fn loaded(name: &str) -> Vec<PathBuf> {
    let maps = read("/proc/self/maps");
    let paths = maps.lines().filter_map(|line| line.find('/').map(|start| PathBuf::from(&line[start..])));
    let is_named = |path: &PathBuf| path.file_name().is_some_and(|file| file.as_bytes().starts_with(name.as_bytes()));
    let mut paths: Vec<_> = paths.filter(is_named).collect();
    paths.dedup();
    paths
}

pub fn open_library(path: &Path, flags: i32) -> *mut c_void {
    let name = CString::new(path.as_os_str().as_bytes()).unwrap();
    // SAFETY: the tests open only the driver and the system's own libraries.
    let library = unsafe { libc::dlopen(name.as_ptr(), flags) };
    assert!(!library.is_null(), "cannot open {}", path.display());
    library
}

/// The folders in `/proc` of the driver's threads.
pub fn driver_threads() -> Vec<PathBuf> {
    let all = fs::read_dir("/proc/self/task").expect("no /proc").map(|entry| entry.unwrap().path());
    all.filter(|thread| fs::read_to_string(thread.join("comm")).is_ok_and(|name| name == "scoria\n")).collect()
}

/// A thread takes its name only once it runs.
pub fn await_driver_threads(count: usize) {
    let pause = |_: &_| thread::sleep(Duration::from_millis(10));
    assert!((0..2000).inspect(pause).any(|_| driver_threads().len() >= count), "{count} threads have not started");
}

/// This thread's time on a processor, and the most that the process's resident memory grew by, during `work`.
pub fn cost_of(work: impl FnOnce()) -> (Duration, u64) {
    let peak = || {
        let status = read("/proc/self/status");
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    };
    let time = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: this only fills `time`.
        succeeds(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) });
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    fs::write("/proc/self/clear_refs", "5").expect("cannot reset the peak");
    let (start, resident) = (time(), peak());
    work();
    (time() - start, peak().saturating_sub(resident))
}

/// Runs `work` in a forked copy of the process, which then calls `exit` and must do so in time.
pub fn in_child(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the tests' own other threads hold no locks. That the driver's do no harm is what they check.
    unsafe {
        let child = libc::fork();
        succeeds(child);
        if child == 0 {
            libc::alarm(CHILD_SECONDS);
            libc::exit(panic::catch_unwind(panic::AssertUnwindSafe(work)).is_err().into());
        }
        succeeds(libc::waitpid(child, &mut status, 0));
    }
    assert_eq!(status, 0, "the child's wait status");
}

/// Has `action` decide this thread's system calls, and those of threads that it starts: either just those that
/// are `listed`, or all others. Gives a descriptor for a supervisor if the action is to notify one.
pub fn filter_calls(listed: &[i64], are_listed_filtered: bool, action: u32) -> i64 {
    let step = |code: u32, skip: usize, k| libc::sock_filter { code: code as u16, jt: skip as u8, jf: 0, k };
    let mut verdicts = [action, libc::SECCOMP_RET_ALLOW];
    verdicts.rotate_left(are_listed_filtered.into());
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    let tests = listed.iter().enumerate();
    steps.extend(tests.map(|(at, &call)| step(libc::BPF_JMP | libc::BPF_JEQ, listed.len() - at, call as u32)));
    steps.extend(verdicts.map(|verdict| step(libc::BPF_RET, 0, verdict)));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let flags = if action == libc::SECCOMP_RET_USER_NOTIF { libc::SECCOMP_FILTER_FLAG_NEW_LISTENER } else { 0 };
    // SAFETY: the kernel copies the program.
    let listener = unsafe {
        succeeds(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64));
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    };
    succeeds(listener);
    listener
}

/// The bytes of its stack that a new thread touches during `work`, its thread-local storage included.
pub fn stack_use(mut work: impl FnMut() + Send) -> usize {
    const PAINT: u64 = 0x5c0a_1a5c_0a1a_5c0a;
    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: this is the reference below, which outlives the thread.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        ptr::null_mut()
    }
    let (mut stack, mut work): (_, &mut dyn FnMut()) = (vec![PAINT; 1 << 19], &mut work);
    // SAFETY: the stack is the thread's alone until it is joined.
    unsafe {
        let (mut attributes, mut thread) = (mem::zeroed(), 0);
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstack(&mut attributes, stack.as_mut_ptr().cast(), size_of_val(&stack[..]));
        assert_eq!(libc::pthread_create(&mut thread, &attributes, start, (&raw mut work).cast()), 0);
        libc::pthread_join(thread, ptr::null_mut());
    }
    size_of_val(&stack[stack.iter().position(|&word| word != PAINT).unwrap()..])
}
