//! Notices kernels whose short dispatches take longer shared than alone, as when all groups update one counter.
//!
//! Now and then a kernel has a trial: a few dispatches are timed shared, and then a few alone. Atomics need no lock on
//! one thread, which may beat a few. So such a kernel is *eager*: its long dispatches have trials too, of fewer.

const KERNELS: usize = 64;
/// Dispatches timed each way, at most. Odd, so that there is a median and a majority.
const SAMPLES: usize = 9;
/// A kernel that runs fewer times than this has no trial.
const FIRST_REST: u32 = 32;
/// Dispatches between trials. A trial that sharing wins wastes time in proportion to the seats, so it earns this
/// many for each.
const REST: u32 = 512;
/// A dispatch that keeps all its threads busy for longer than this in total is not tried alone, unless it is eager.
const SHORT_NANOSECONDS: u64 = 1_000_000;

/// The kernels that ran lately. One that loses its place to another starts again.
pub struct Paces([((u64, u32, bool), Pace); KERNELS]);

impl Paces {
    pub fn new() -> Self {
        Self([((0, 0, false), Pace::first(false)); _])
    }

    /// Dispatches of about the same size have one pace.
    pub fn of(&mut self, code: u64, units: u64, is_eager: bool) -> &mut Pace {
        const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
        let key = (code, units.ilog2(), is_eager);
        let hash = (code ^ u64::from(key.1)).wrapping_mul(SCATTER) >> (u64::BITS - KERNELS.ilog2());
        let entry = &mut self.0[hash as usize];
        if entry.0 != key {
            *entry = (key, Pace::first(is_eager));
        }
        &mut entry.1
    }
}

#[derive(Clone, Copy)]
pub struct Pace {
    is_eager: bool,
    stage: Stage,
}

/// `shared` is the median time of a shared dispatch in the last trial.
#[derive(Clone, Copy)]
enum Stage {
    Shared { left: u32 },
    TimingShared { times: [u32; SAMPLES], count: usize },
    TimingAlone { shared: u32, wins: usize, losses: usize },
    Alone { shared: u32, left: u32 },
}

const TRIAL: Stage = Stage::TimingShared { times: [0; _], count: 0 };

impl Pace {
    const fn first(is_eager: bool) -> Self {
        Self { is_eager, stage: Stage::Shared { left: if is_eager { 0 } else { FIRST_REST } } }
    }

    /// Calls `dispatch` once, telling it whether to share among its `seats`.
    pub fn run(&mut self, seats: usize, now: impl Fn() -> u64, dispatch: impl Fn(bool)) {
        let time = |is_shared| {
            let start = now();
            dispatch(is_shared);
            u32::try_from(now() - start).unwrap_or(u32::MAX)
        };
        let sharing_wins = Stage::Shared { left: REST * seats as u32 };
        let is_short = |time: u32| u64::from(time) * seats as u64 <= SHORT_NANOSECONDS;
        self.stage = match self.stage {
            Stage::Shared { left } => {
                dispatch(true);
                if left == 0 { TRIAL } else { Stage::Shared { left: left - 1 } }
            }
            Stage::TimingShared { mut times, count } => {
                times[count] = time(true);
                if self.is_eager && !is_short(times[count]) {
                    Stage::TimingAlone { shared: times[count], wins: SAMPLES / 2, losses: SAMPLES / 2 - 1 }
                } else if count + 1 < SAMPLES {
                    Stage::TimingShared { times, count: count + 1 }
                } else {
                    times.sort_unstable();
                    let shared = times[SAMPLES / 2];
                    if is_short(shared) { Stage::TimingAlone { shared, wins: 0, losses: 0 } } else { sharing_wins }
                }
            }
            Stage::TimingAlone { shared, wins, losses } => {
                // The margin keeps noise from deciding.
                let has_won = time(false) < shared - shared / 8;
                match (wins + usize::from(has_won), losses + usize::from(!has_won)) {
                    (wins, _) if wins > SAMPLES / 2 => Stage::Alone { shared, left: REST },
                    (_, losses) if losses > SAMPLES / 2 => sharing_wins,
                    (wins, losses) => Stage::TimingAlone { shared, wins, losses },
                }
            }
            Stage::Alone { shared, left } => {
                let has_grown = time(false) / 2 > shared;
                if has_grown || left == 0 { TRIAL } else { Stage::Alone { shared, left: left - 1 } }
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use core::cell::Cell;

    use super::Pace;

    /// How many of `dispatches` run alone on two seats, where one takes `[alone, shared]` microseconds.
    fn run_alone(pace: &mut Pace, dispatches: usize, microseconds: [u64; 2]) -> usize {
        let (clock, alone) = (Cell::new(0), Cell::new(0));
        let dispatch = |is_shared: bool| {
            clock.update(|now| now + 1000 * microseconds[usize::from(is_shared)]);
            alone.update(|count| count + usize::from(!is_shared));
        };
        (0..dispatches).for_each(|_| pace.run(2, || clock.get(), dispatch));
        alone.get()
    }

    #[test]
    fn the_faster_way_is_taken_nearly_always() {
        assert!(run_alone(&mut Pace::first(false), 10_000, [40, 80]) > 9700);
        assert!(run_alone(&mut Pace::first(false), 10_000, [80, 40]) < 60);
        assert!(run_alone(&mut Pace::first(false), 10_000, [39, 40]) < 60);
    }

    #[test]
    fn long_dispatches_are_tried_alone_only_if_eager() {
        assert!(run_alone(&mut Pace::first(true), 10_000, [400, 800]) > 9900);
        assert!(run_alone(&mut Pace::first(true), 10_000, [1600, 800]) < 24);
        assert_eq!(run_alone(&mut Pace::first(false), 10_000, [400, 800]), 0);
    }

    #[test]
    fn a_verdict_does_not_outlast_its_cause() {
        let mut pace = Pace::first(false);
        run_alone(&mut pace, 100, [40, 80]);
        assert_eq!(run_alone(&mut { pace }, 1000, [9000, 5000]), 1);
        assert!(run_alone(&mut pace, 10_000, [40, 20]) < 600);
        assert!(run_alone(&mut pace, 10_000, [40, 80]) > 8500);
    }
}
