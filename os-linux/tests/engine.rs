//! How the engine shares a dispatch among as many threads as a card has, seen from a kernel written in Rust.

#![cfg(target_arch = "x86_64")]

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Condvar, Mutex};
use std::time::Duration;
use std::{fs, ptr, thread};

use scoria_core::abi::{GroupRun, Isa, KernelArguments, KernelEntry};
use scoria_core::caps::CPU;
use scoria_core::command::{BindKernel, Cycles, Dispatch, PushConstants};
use scoria_core::engine::Engine;
use scoria_core::queue::Executor;
use scoria_inputs::stream;
use scoria_os_linux::host::Host;
use zerocopy::FromZeros;

const CARD_THREADS: usize = 244;
const PATIENCE: Duration = Duration::from_secs(60);

/// Does some groups, numbered row by row.
type Body<'b> = &'b (dyn Fn(Range<usize>) + Sync);

unsafe extern "sysv64" fn kernel(arguments: *const KernelArguments, run: *const GroupRun, _: *mut u8) {
    // SAFETY: the engine passes both, and `Rig::dispatch` has pushed the address of its body.
    let (arguments, run, body) =
        unsafe { (&*arguments, &*run, **(&raw const (*arguments).push_constants).cast::<*const Body>()) };
    let first = (run.first[1] * arguments.group_count[0] + run.first[0]) as usize;
    body(first..first + run.count as usize);
}

struct Rig(Engine<Host>);

/// One at a time, so that a test can count the process's threads.
fn with_engine(threads: usize, test: impl FnOnce(&Rig)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    // SAFETY: the engine stays here until `Rig` stops it, and runs only `kernel`.
    test(&Rig(unsafe { Engine::new(&CPU, Isa::Avx2, threads) }.unwrap()));
}

impl Rig {
    fn dispatch(&self, [width, height]: [u32; 2], group_cost: Cycles, body: Body) {
        let code = kernel as KernelEntry as usize as u64;
        let writer = stream::record(|writer| {
            writer.push(BindKernel {
                code,
                group_cost: group_cost.0,
                groups_per_vector: 1,
                ..BindKernel::new_zeroed()
            });
            writer.push_with_tail(PushConstants { offset: 0 }, &ptr::from_ref(&body).expose_provenance().to_ne_bytes());
            writer.push(Dispatch { base: [0; 3], count: [width, height, 1] });
        });
        // SAFETY: only this thread uses the engine, and the body outlives the call.
        unsafe { self.0.execute(writer.words(), Cycles::UNKNOWN) };
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.0.stop();
    }
}

#[test]
fn every_group_runs_once_and_before_the_dispatch_ends() {
    let mut rng = fastrand::Rng::with_seed(1);
    for threads in [2, 3, 7, CARD_THREADS] {
        with_engine(threads, |rig| {
            for _ in 0..200 {
                let most = 1 << rng.u32(0..15);
                let size = [rng.u32(1..=most), rng.u32(1..=5)];
                let cost = Cycles(rng.choice([1, 30, 900, 20_000, u64::MAX]).unwrap());
                let runs: Vec<_> = (0..size[0] * size[1]).map(|_| AtomicU32::new(0)).collect();
                rig.dispatch(size, cost, &|groups| {
                    if groups.start % 7 == 0 {
                        thread::yield_now();
                    }
                    runs[groups].iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
                });
                assert!(runs.iter().all(|count| count.load(Relaxed) == 1), "{threads} threads, {size:?}, {cost:?}");
            }
        });
    }
}

#[test]
fn a_large_dispatch_has_every_thread_at_once() {
    with_engine(CARD_THREADS, |rig| {
        let (seen, changed) = (Mutex::new(HashSet::new()), Condvar::new());
        let (meetings, deadline) = (AtomicUsize::new(0), std::time::Instant::now() + PATIENCE);
        rig.dispatch([CARD_THREADS as u32, 1], Cycles::UNKNOWN, &|_| {
            let mut seen = seen.lock().unwrap();
            seen.insert(thread::current().id());
            changed.notify_all();
            let left = deadline.saturating_duration_since(std::time::Instant::now());
            let (_seen, wait) = changed.wait_timeout_while(seen, left, |seen| seen.len() < CARD_THREADS).unwrap();
            meetings.fetch_add(usize::from(!wait.timed_out()), Relaxed);
        });
        assert_eq!(meetings.into_inner(), CARD_THREADS);
    });
}

#[test]
fn the_range_of_a_thread_that_is_held_up_is_stolen() {
    const GROUPS_PER_THREAD: usize = 64;
    const GROUPS: usize = CARD_THREADS * GROUPS_PER_THREAD;
    with_engine(CARD_THREADS, |rig| {
        // The leader's first group, which nobody else can have taken, and a group of a thread deep in the tree.
        for slow in [0, 200 * GROUPS_PER_THREAD] {
            let (done, changed, held) = (Mutex::new(0), Condvar::new(), AtomicUsize::new(0));
            rig.dispatch([GROUPS as u32, 1], Cycles::UNKNOWN, &|groups| {
                let mut done = done.lock().unwrap();
                *done += groups.len();
                changed.notify_all();
                if groups.contains(&slow) {
                    let (done, _) = changed.wait_timeout_while(done, PATIENCE, |done| *done < GROUPS).unwrap();
                    held.store(groups.len() + GROUPS - *done, Relaxed);
                }
            });
            assert!((1..=GROUPS_PER_THREAD / 16).contains(&held.into_inner()));
        }
    });
}

#[test]
fn a_small_dispatch_starts_few_threads() {
    let started = || {
        let names = fs::read_dir("/proc/self/task").unwrap().map(|task| fs::read(task.unwrap().path().join("comm")));
        names.filter(|name| name.as_ref().is_ok_and(|name| name == b"scoria\n")).count()
    };
    with_engine(CARD_THREADS, |rig| {
        // Slow, so that any thread that is woken has time to come.
        let body: Body = &|_| thread::sleep(Duration::from_millis(20));
        rig.dispatch([1000, 1], Cycles(10), body);
        assert_eq!(started(), 0);
        rig.dispatch([1000, 1], Cycles(50), body);
        assert!((1..=4).contains(&started()));
    });
}
