//! Which hardware thread each of a process's threads runs on.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU16, AtomicUsize};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const THREADS_PER_CORE: usize = 4;

/// The processor of each place.
static PLACES: [AtomicU16; CpuSet::MAX_CPU] = [const { AtomicU16::new(0) }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Gives each processor that the calling thread may use a place, and says how many there are.
///
/// Call it before any thread starts or is pinned. Processes that pass different `first_core`s begin on different cores.
pub fn survey(first_core: usize) -> usize {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let processors = (0..CpuSet::MAX_CPU).rfind(|&processor| allowed.is_set(processor)).map_or(0, |last| last + 1);
    let order = spread(processors, first_core).filter(|&processor| allowed.is_set(processor));
    let count = order.zip(&PLACES).map(|(processor, place)| place.store(processor as u16, Relaxed)).count();
    COUNT.store(count, Relaxed);
    count.max(1)
}

/// Every core gets one thread before any gets a second. The core that the system works on comes after all others.
///
/// The card's kernel numbers the threads of its cores from 1 up, four by four. The last core has 0 and the three
/// highest numbers, and is the system's.
fn spread(processors: usize, first_core: usize) -> impl Iterator<Item = usize> {
    let cores = processors.saturating_sub(1) / THREADS_PER_CORE;
    let round = move |thread| (0..cores).map(move |core| 1 + (first_core + core) % cores * THREADS_PER_CORE + thread);
    (0..THREADS_PER_CORE).flat_map(round).chain(1 + cores * THREADS_PER_CORE..processors).chain(0..processors.min(1))
}

/// Pins the calling thread.
pub fn pin(place: usize) {
    assign(None, Some(place));
}

/// Pins `thread` to `place`, or lets it run anywhere.
pub(super) fn assign(thread: Option<Pid>, place: Option<usize>) {
    let all = &PLACES[..COUNT.load(Relaxed)];
    let mut set = CpuSet::new();
    for processor in place.and_then(|place| all.get(place..=place)).unwrap_or(all) {
        set.set(processor.load(Relaxed).into());
    }
    // A thread that cannot move only runs slower.
    _ = sched_setaffinity(thread, &set);
}

#[cfg(all(test, feature = "host"))]
mod tests {
    use super::spread;

    #[test]
    fn every_processor_has_one_place() {
        for (processors, first_core) in (0..=244).flat_map(|processors| [(processors, 0), (processors, 77)]) {
            let mut order: Vec<_> = spread(processors, first_core).collect();
            order.sort();
            assert!(order.into_iter().eq(0..processors), "{processors} processors");
        }
    }

    #[test]
    fn cores_fill_evenly_and_the_systems_comes_last() {
        assert!(spread(12, 0).eq([1, 5, 2, 6, 3, 7, 4, 8, 9, 10, 11, 0]));
        assert!(spread(244, 59).take(3).eq([237, 1, 5]));
    }
}
