//! Gathers batches, and takes them through both phases.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::assemble::{Indices, Part, Topology};
use super::geometry::Bench;
use super::grid::{Grid, Tiles};
use super::room::{
    Lists, MAX_BATCHES, MAX_DRAWS, MAX_GRID_WORDS, MAX_MARKS, MAX_PRIMITIVES, MAX_VERTICES, Room, address,
};
use super::tile::Easel;
use crate::abi::draw::{Counter, Role, Targets};
use crate::abi::raster::{Call, DrawArguments, GROUP_SIZE, VERTEX_BYTES};
use crate::abi::{GroupRun, KERNEL_ALIGNMENT};
use crate::command::{BindKernel, ClearTarget, Count, Cycles};
use crate::engine::crew::Leader;
use crate::engine::share::Work;
use crate::engine::{Activity, Engine};
use crate::platform::{Platform, pointer};
use crate::queue::Query;
use crate::storage::{Arena, List};

/// Rough costs, which decide how many threads take part.
const BATCH_COST: Cycles = Cycles(600);
const PRIMITIVE_COST: Cycles = Cycles(80);
const TILE_COST: Cycles = Cycles(4_000);

const ELEMENTS_OFFSET: u64 = core::mem::offset_of!(DrawArguments, elements) as u64;

/// What the batches of one draw or clear share.
#[derive(Clone, Copy)]
pub struct Job<'s> {
    /// What each call of its kernels starts from.
    pub call: Call,
    /// A draw with no setup kernel ends with its vertices.
    pub kernels: [Option<&'s BindKernel>; Role::COUNT],
    pub targets: &'s Targets,
    pub geometry: Option<(Topology, Indices)>,
    pub corners: u8,
    /// Their number in the segment.
    pub arguments: usize,
}

#[derive(Clone, Copy)]
pub enum Task<'s> {
    Primitives { part: Part, view: u32 },
    Clear(&'s ClearTarget),
}

#[derive(Clone, Copy)]
pub struct Batch<'s> {
    pub job: usize,
    pub task: Task<'s>,
    /// Its first slot for primitives.
    pub first_primitive: usize,
    pub grid: Grid,
    pub grid_start: usize,
}

/// What all threads read.
pub struct Gathered<'e, 's, P: Platform> {
    pub engine: &'e Engine<P>,
    pub room: &'e Room,
    pub jobs: List<'e, Job<'s>>,
    pub arguments: List<'e, DrawArguments>,
    pub batches: List<'e, Batch<'s>>,
}

/// How much of the room the batches have reserved.
#[derive(Default)]
struct Used {
    vertices: usize,
    primitives: usize,
    grid_words: usize,
    /// By the hungriest kernel.
    scratch_bytes: u64,
}

pub struct Segment<'e, 's, P: Platform> {
    gathered: Gathered<'e, 's, P>,
    leader: Leader,
    batch_grid: &'e mut [u64],
    /// Each start or end of a query, and how many jobs came before it.
    marks: List<'e, (usize, &'s Count)>,
    totals: [u64; Counter::COUNT],
    used: Used,
    /// Where in its pattern the last stippled line ended.
    dash_phase: u32,
    /// Whether the last of each serves the next batch.
    has_job: bool,
    has_arguments: bool,
}

impl<P: Platform> Gathered<'_, '_, P> {
    /// Runs this many groups of one of a job's kernels.
    ///
    /// # Safety
    /// `call` must be right for the role, and `scratch` this thread's own and as large as the kernel asks.
    #[inline]
    pub unsafe fn run(&self, job: &Job, role: Role, call: &mut Call, groups: usize, scratch: *mut u8) {
        let (address, Some(kernel)) = (address(core::ptr::from_mut(call)), job.kernels[role as usize]) else { return };
        let run = GroupRun { first: [0, address as u32, (address >> 32) as u32], count: groups as u32, is_alone: 0 };
        // SAFETY: as the caller promises.
        unsafe { self.engine.call(kernel, &self.arguments[job.arguments].common, &run, scratch) }
    }

    pub fn count(&self, job: usize, counter: Counter, number: u64) {
        self.room.counts[job][counter as usize].fetch_add(number, Relaxed);
    }
}

impl<'e, 's, P: Platform> Segment<'e, 's, P> {
    /// # Safety
    /// The calling thread must lead for as long as this lives, and have no other.
    pub unsafe fn new(engine: &'e Engine<P>, leader: Leader) -> Option<Self> {
        // SAFETY: as the caller promises.
        let (room, Lists { batch_grid, bytes }) = unsafe { engine.raster.lend() }?;
        let mut arena = Arena::new(bytes);
        let (jobs, arguments) = (arena.list(MAX_DRAWS, "draws").ok()?, arena.list(MAX_DRAWS, "draws").ok()?);
        Some(Self {
            gathered: Gathered { engine, room, jobs, arguments, batches: arena.list(MAX_BATCHES, "draws").ok()? },
            leader,
            batch_grid,
            marks: arena.list(MAX_MARKS, "queries").ok()?,
            totals: [0; _],
            used: Used::default(),
            dash_phase: 0,
            has_job: false,
            has_arguments: false,
        })
    }

    pub fn is_lost(&self) -> bool {
        self.gathered.engine.queue.check().is_err()
    }

    pub fn forget_job(&mut self) {
        self.has_job = false;
    }

    pub fn forget_arguments(&mut self) {
        self.has_arguments = false;
    }

    pub fn count(&mut self, counter: Counter, number: u64) {
        self.totals[counter as usize] = self.totals[counter as usize].wrapping_add(number);
    }

    /// # Safety
    /// The query, and all that has been gathered, must be valid until the next flush.
    pub unsafe fn mark(&mut self, count: &'s Count) {
        while self.marks.push((self.gathered.jobs.len(), count)).is_err() {
            // SAFETY: as the caller promises.
            unsafe { self.flush() };
        }
    }

    /// # Safety
    /// All that the job reaches, and all that has been gathered, must be valid until the next flush.
    pub unsafe fn add(&mut self, job: &Job<'s>, arguments: &mut dyn FnMut() -> DrawArguments, mut task: Task<'s>) {
        let (vertices, primitives) = match (task, job.geometry) {
            (Task::Primitives { part, .. }, Some((topology, _))) => {
                let count = (part.positions[1] - part.positions[0]).div_ceil(topology.step) * part.instances;
                (
                    topology.vertices(count).next_multiple_of(GROUP_SIZE),
                    (count * topology.parts()).next_multiple_of(GROUP_SIZE),
                )
            }
            _ => (0, 0),
        };
        let (vertices, primitives, area) = (vertices as usize, primitives as usize, job.targets.area);
        let grid = Grid::new(if area.is_empty() { Tiles::NONE } else { Tiles::holding(area) }, primitives);
        if self.used.vertices + vertices > MAX_VERTICES
            || self.used.primitives + primitives > MAX_PRIMITIVES
            || self.used.grid_words + grid.words() > MAX_GRID_WORDS
            || self.gathered.batches.len() == MAX_BATCHES
            || (self.gathered.jobs.len() == MAX_DRAWS && !self.has_job)
        {
            // SAFETY: as the caller promises.
            unsafe { self.flush() };
        }
        // None of these lists is full: there are never more arguments than jobs.
        let (Gathered { room, jobs, arguments: all_arguments, batches, .. }, used) =
            (&mut self.gathered, &mut self.used);
        if !core::mem::replace(&mut self.has_job, true) {
            if !self.has_arguments {
                _ = all_arguments.push(arguments());
                self.has_arguments = job.geometry.is_some();
            }
            let (arguments, vertices, primitives) =
                (all_arguments.len() - 1, address(&room.vertices), address(&room.outlines));
            let call = Call {
                elements: address(&all_arguments[arguments]) + ELEMENTS_OFFSET,
                vertices,
                primitives,
                ..job.call
            };
            _ = jobs.push(Job { call, arguments, ..*job });
            used.scratch_bytes =
                job.kernels.iter().flatten().fold(used.scratch_bytes, |most, kernel| most.max(kernel.scratch_bytes));
        }
        if let Task::Primitives { part, .. } = &mut task {
            part.first_vertex = used.vertices as u32 * VERTEX_BYTES;
        }
        _ = batches.push(Batch {
            job: jobs.len() - 1,
            task,
            first_primitive: used.primitives,
            grid,
            grid_start: used.grid_words,
        });
        used.vertices += vertices;
        used.primitives += primitives;
        // Whole cache lines, since neighbours are written by different threads.
        used.grid_words += grid.words().next_multiple_of(8);
    }

    /// # Safety
    /// All that has been gathered must still be valid.
    pub unsafe fn flush(&mut self) {
        // SAFETY: as the caller promises.
        unsafe {
            if let (Some(&Job { targets, .. }), engine) = (self.gathered.jobs.first(), self.gathered.engine) {
                let activity = || Activity::Drawing {
                    size: [0, 1].map(|axis| targets.area.end[axis].saturating_sub(targets.area.start[axis])),
                    planes: targets.planes.iter().filter(|plane| plane.address != 0).count(),
                };
                engine.timed(activity, || self.draw());
            }
            self.settle_queries();
        }
        let Gathered { jobs, arguments, batches, .. } = &mut self.gathered;
        jobs.clear();
        arguments.clear();
        batches.clear();
        (self.used, self.has_job, self.has_arguments) = (Used::default(), false, false);
    }

    /// Calls `run` with some of the units, the running thread's own `T` and its scratch memory for kernels.
    ///
    /// # Safety
    /// Any bits must be a valid `T`.
    unsafe fn share<T>(&self, units: usize, cost: Cycles, run: impl Fn(Range<usize>, &mut T, *mut u8) + Sync) {
        let own_bytes = size_of::<T>().next_multiple_of(KERNEL_ALIGNMENT);
        // SAFETY: scratch memory is aligned, this thread's alone, and as large as asked.
        let run = |units: Range<u64>, scratch: *mut u8| unsafe {
            run(units.start as usize..units.end as usize, &mut *scratch.cast(), scratch.add(own_bytes))
        };
        let (units, scratch_bytes) = (units as u64, own_bytes as u64 + self.used.scratch_bytes);
        // SAFETY: this thread leads.
        unsafe {
            self.gathered
                .engine
                .share(self.leader, &Work { units, unit_cost: Cycles(cost.0 / units), scratch_bytes, run: &run })
        }
    }

    unsafe fn draw(&mut self) {
        let (count, room) = (self.gathered.batches.len(), self.gathered.room);
        let free_pieces = || [&room.pieces, &room.cuts].map(|taken| taken.store(0, Relaxed));
        let cost = BATCH_COST.times(count as u64).plus(PRIMITIVE_COST.times(self.used.primitives as u64));
        // SAFETY: the caller vouches for the batches, each of which goes to one thread. An outcome is read only
        // between the phases.
        unsafe {
            let gathered = &self.gathered;
            free_pieces();
            self.share(count, cost, |batches, bench: &mut Bench, scratch| {
                batches.for_each(|batch| bench.set_up(gathered, batch, scratch))
            });
            let outcome = |batch: usize| *room.outcomes[batch].get();
            let mut start = 0;
            while !self.is_lost() {
                let end = (start..count).find(|&batch| !outcome(batch).is_complete).unwrap_or(count);
                self.paint(start..end, cost);
                if end == count {
                    return;
                }
                // The room for pieces ran out. It now goes to the batches in order, and the first always fits.
                free_pieces();
                let gathered = &self.gathered;
                self.share(1, cost, |_, bench: &mut Bench, scratch| {
                    _ = (end..count)
                        .filter(|&batch| outcome(batch).has_pieces)
                        .all(|batch| bench.sort(gathered, batch, scratch))
                });
                start = end;
            }
        }
    }

    unsafe fn paint(&mut self, batches: Range<usize>, primitives_cost: Cycles) {
        let room = self.gathered.room;
        // SAFETY: no batch is being set up, and none painted yet.
        unsafe { self.gathered.lay_dashes(batches.clone(), &mut self.dash_phase) };
        // SAFETY: no batch is being set up.
        let boxes = batches.clone().map(|batch| unsafe { *room.outcomes[batch].get() }.tiles);
        let tiles = boxes.clone().fold(Tiles::NONE, Tiles::with);
        let ([columns, rows], grid) = (tiles.size(), Grid::new(tiles, batches.len()));
        if columns == 0 {
            return;
        }
        self.batch_grid[..grid.words()].fill(0);
        for (item, tiles) in boxes.enumerate().filter(|(_, tiles)| tiles.size()[0] > 0) {
            grid.add(self.batch_grid, item, tiles);
        }
        let (gathered, words) = (&self.gathered, &*self.batch_grid);
        let cost = TILE_COST.times((columns * rows) as u64).plus(primitives_cost.times(3));
        // SAFETY: the caller vouches for the batches, and each tile goes to one thread.
        unsafe {
            self.share(columns * rows, cost, |units, easel: &mut Easel, scratch| {
                for unit in units.take_while(|_| gathered.engine.queue.check().is_ok()) {
                    let tile = [tiles.first[0] + (unit % columns) as u8, tiles.first[1] + (unit / columns) as u8];
                    let mut painter = easel.painter(gathered, tile, scratch);
                    grid.for_each(words, tile, |item| painter.take(batches.start + item));
                    painter.finish();
                }
            });
        }
    }

    /// Adds up the jobs' counts in order, and gives each query its share.
    unsafe fn settle_queries(&mut self) {
        let (Gathered { engine, room, jobs, .. }, mut counted) = (&self.gathered, 0);
        let mut count_up_to = |end: usize, totals: &mut [u64; Counter::COUNT]| {
            for job in (core::mem::replace(&mut counted, end)..end).filter(|&job| jobs[job].call.is_counted != 0) {
                totals
                    .iter_mut()
                    .zip(&room.counts[job])
                    .for_each(|(total, count)| *total = total.wrapping_add(count.swap(0, Relaxed)));
            }
        };
        for &(jobs_before, count) in self.marks.iter() {
            count_up_to(jobs_before, &mut self.totals);
            // SAFETY: the caller vouches for the query.
            let (query, total) = (unsafe { &*pointer::<Query>(count.query) }, self.totals[count.counter as usize]);
            if count.is_end == 0 { query.start_counting(total) } else { query.finish_counting(total) }
        }
        count_up_to(jobs.len(), &mut self.totals);
        if !self.marks.is_empty() {
            engine.queue.announce();
            self.marks.clear();
        }
    }
}
