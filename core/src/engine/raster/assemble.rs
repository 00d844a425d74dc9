//! From a range of a draw's indices to the vertices that need shading, and the primitives that use them.

use core::num::NonZeroU32;
use core::ops::Range;

use crate::abi::draw::{DrawState, SUBPIXEL_BITS};
use crate::abi::raster::{BATCH_PRIMITIVES, Corners, GROUP_SIZE, VERTEX_BYTES, VertexIds};
use crate::command::{BindIndexBuffer, Draw};
use crate::platform::pointer;

const CACHE_ENTRIES: usize = 1024;

/// How positions in a draw make primitives.
#[derive(Clone, Copy)]
pub struct Topology {
    /// The positions that one takes, and how far it starts from the one before.
    size: u32,
    pub step: u32,
    /// Its vertices among those, with the provoking one first. Every other triangle of a strip swaps the last two.
    picks: [u32; 3],
    alternates: bool,
    /// Whether its third vertex is the first of its run.
    is_fan: bool,
    provoking: u32,
    /// Whether each triangle is drawn three times, once from each corner.
    outlines: bool,
    /// For stippled lines, the length of the pattern in sub-pixels.
    pub dash_period: Option<NonZeroU32>,
}

impl Topology {
    pub fn of(state: &DrawState) -> Option<Self> {
        const FAN: u32 = 5;
        let (size, step, picks) = match state.topology {
            0 => (1, 1, [0, 0, 0]),
            1 => (2, 2, [0, 1, 0]),
            2 => (2, 1, [0, 1, 0]),
            3 => (3, 3, [0, 1, 2]),
            4 => (3, 1, [0, 1, 2]),
            FAN => (3, 1, [1, 2, 0]),
            6 => (4, 4, [1, 2, 1]),
            7 => (4, 1, [1, 2, 1]),
            8 => (6, 6, [0, 2, 4]),
            9 => (6, 2, [0, 2, 4]),
            _ => return None,
        };
        let (is_fan, is_triangle) = (state.topology == FAN, picks[2] != picks[0]);
        Some(Self {
            size,
            step,
            picks,
            alternates: is_triangle && step < size && !is_fan,
            is_fan,
            provoking: if state.provokes_last != 0 { picks[1].max(picks[2]) } else { picks[0] },
            outlines: is_triangle && state.outlines != 0,
            dash_period: NonZeroU32::new(((state.stipple >> u16::BITS) * u16::BITS) << SUBPIXEL_BITS),
        })
    }

    /// What setup takes for each of its primitives.
    pub fn parts(&self) -> u32 {
        if self.outlines { 3 } else { 1 }
    }

    /// The most vertices that this many primitives need.
    pub fn vertices(&self, primitives: u32) -> u32 {
        primitives * self.size.min(3)
    }
}

/// What a draw's positions stand for.
#[derive(Clone, Copy)]
pub struct Indices {
    address: u64,
    /// Zero if the positions are the vertices.
    index_bytes: u64,
    /// Those that are in the buffer, and those that are drawn.
    readable: u32,
    count: u32,
    offset: u32,
    restart: Option<u32>,
}

impl Indices {
    pub fn new(draw: &Draw, buffer: &BindIndexBuffer, restarts: bool) -> Self {
        if draw.is_indexed == 0 {
            return Self {
                address: 0,
                index_bytes: 0,
                readable: 0,
                count: draw.count,
                offset: draw.first,
                restart: None,
            };
        }
        let &BindIndexBuffer { address, bytes, index_bytes } = buffer;
        Self {
            address: address + u64::from(draw.first) * index_bytes,
            index_bytes,
            readable: (bytes / index_bytes).saturating_sub(draw.first.into()).min(draw.count.into()) as u32,
            count: draw.count,
            offset: draw.vertex_offset,
            restart: restarts.then_some(u32::MAX >> (32 - 8 * index_bytes)),
        }
    }

    /// `BYTES` is the size of an index.
    #[inline(always)]
    unsafe fn read<const BYTES: u64>(&self, position: u32) -> u32 {
        let address = self.address + u64::from(position) * BYTES;
        // SAFETY: the caller vouches for the buffer, and the index is in it and aligned.
        unsafe {
            match BYTES {
                0 => position,
                _ if position >= self.readable => 0,
                1 => pointer::<u8>(address).read().into(),
                2 => pointer::<u16>(address).read().into(),
                _ => pointer::<u32>(address).read(),
            }
        }
    }

    /// The positions in `range` that hold the restart index.
    ///
    /// # Safety
    /// The buffer must be readable.
    pub unsafe fn restarts(&self, range: Range<u32>) -> impl DoubleEndedIterator<Item = u32> {
        let range = if self.restart.is_some() { range.start..range.end.min(self.readable) } else { 0..0 };
        // SAFETY: as the caller promises.
        range.filter(|&position| unsafe {
            self.restart
                == Some(match self.index_bytes {
                    1 => self.read::<1>(position),
                    2 => self.read::<2>(position),
                    _ => self.read::<4>(position),
                })
        })
    }
}

/// Some instances of the primitives that start in a range of positions. All the lists of [`Assembly`] can hold them.
#[derive(Clone, Copy)]
pub struct Part {
    pub positions: [u32; 2],
    /// Where the strip, fan or list that the first position is in began.
    pub run_start: u32,
    pub first_instance: u32,
    pub instances: u32,
    /// The offset that its first vertex gets in each plane.
    pub first_vertex: u32,
}

/// Any bits are valid.
pub struct Assembly {
    pub ids: VertexIds,
    pub primitives: [Corners; BATCH_PRIMITIVES],
    /// For stippled lines: whether each primitive follows on from the one before it.
    pub continues: [u8; BATCH_PRIMITIVES],
    /// By a hash of a vertex's id: one more than that id, above 16 bits that say where in `ids` it is.
    cache: [u64; CACHE_ENTRIES],
}

#[derive(Default)]
pub struct Assembled {
    pub vertices: usize,
    pub primitives: usize,
    /// The positions that did not restart.
    pub positions: u32,
}

impl Assembly {
    /// Both lists are padded to whole groups.
    ///
    /// # Safety
    /// The index buffer must be readable.
    pub unsafe fn assemble(&mut self, topology: &Topology, indices: &Indices, part: &Part) -> Assembled {
        // SAFETY: as the caller promises.
        let one = unsafe {
            match indices.index_bytes {
                0 => self.first_instance::<0>(topology, indices, part),
                1 => self.first_instance::<1>(topology, indices, part),
                2 => self.first_instance::<2>(topology, indices, part),
                _ => self.first_instance::<4>(topology, indices, part),
            }
        };
        let VertexIds { vertices, instances } = &mut self.ids;
        for instance in 0..part.instances as usize {
            let first = instance * one.vertices;
            instances[first..][..one.vertices].fill(part.first_instance.wrapping_add(instance as u32));
            if instance > 0 {
                vertices.copy_within(..one.vertices, first);
                if topology.dash_period.is_some() {
                    self.continues.copy_within(..one.primitives, instance * one.primitives);
                }
                for primitive in 0..one.primitives {
                    self.primitives[instance * one.primitives + primitive] =
                        self.primitives[primitive].map(|offset| offset + first as u32 * VERTEX_BYTES);
                }
            }
        }
        let copies = part.instances as usize;
        let all = Assembled {
            vertices: one.vertices * copies,
            primitives: one.primitives * copies,
            positions: one.positions * part.instances,
        };
        pad(vertices, all.vertices);
        pad(instances, all.vertices);
        pad(&mut self.primitives, all.primitives);
        all
    }

    unsafe fn first_instance<const BYTES: u64>(
        &mut self,
        topology: &Topology,
        indices: &Indices,
        part: &Part,
    ) -> Assembled {
        let (&Topology { size, step, picks, .. }, [mut from, end]) = (topology, part.positions);
        let (mut run_start, mut done) = (part.run_start, Assembled::default());
        let reach = end.saturating_add(size).min(indices.count);
        // A small draw empties only as much as it needs.
        let entries = (4 * (reach - from) as usize).next_power_of_two().clamp(2, CACHE_ENTRIES);
        self.cache[..entries].fill(0);
        while from < end {
            // SAFETY: the caller vouches for the buffer.
            let run_end = unsafe { indices.restarts(from..reach) }.next().unwrap_or(reach);
            done.positions += run_end.min(end) - from;
            let whole = (run_end - run_start).checked_sub(size).map_or(0, |spare| spare / step + 1);
            let (mut vertices, first_primitive) = (done.vertices, done.primitives);
            for number in (from - run_start).div_ceil(step)..whole.min((end - run_start).div_ceil(step)) {
                let first = run_start + number * step;
                let is_swapped = topology.alternates && number % 2 == 1;
                let [a, b, c] = if is_swapped { [picks[0], picks[2], picks[1]] } else { picks };
                let mut offset_of = |position| {
                    // SAFETY: the caller vouches for the buffer.
                    let id = unsafe { indices.read::<BYTES>(position) }.wrapping_add(indices.offset);
                    part.first_vertex + self.slot_for(id, entries.ilog2(), &mut vertices) * VERTEX_BYTES
                };
                // A second look could miss the cache, and take a slot that was not reserved.
                let u = offset_of(first + a);
                let v = if b == a { u } else { offset_of(first + b) };
                let w = if c == a { u } else { offset_of(if topology.is_fan { run_start } else { first + c }) };
                let provoking = if topology.provoking == a {
                    u
                } else if topology.provoking == b {
                    v
                } else {
                    w
                };
                self.primitives[done.primitives] = [u, v, w, provoking];
                if topology.outlines {
                    self.primitives[done.primitives + 1..][..2]
                        .copy_from_slice(&[[v, w, u, provoking], [w, u, v, provoking]]);
                }
                done.primitives += topology.parts() as usize;
            }
            done.vertices = vertices;
            if topology.dash_period.is_some() {
                for (number, continues) in self.continues[first_primitive..done.primitives].iter_mut().enumerate() {
                    let in_strip = step < size && (number > 0 || from > run_start);
                    *continues = if topology.outlines { number % 3 > 0 } else { in_strip }.into();
                }
            }
            run_start = run_end.saturating_add(1);
            from = run_start;
        }
        done
    }

    /// Finds a vertex among the first `count`, or adds it. A mesh's hits and misses follow no pattern, so this has no branch.
    #[inline(always)]
    fn slot_for(&mut self, id: u32, cache_bits: u32, count: &mut usize) -> u32 {
        let entry = &mut self.cache[(id.wrapping_mul(0x9e37_79b1) >> (32 - cache_bits)) as usize % CACHE_ENTRIES];
        let key = (u64::from(id) + 1) << u16::BITS;
        let is_new = *entry ^ key > u16::MAX.into();
        *entry = core::hint::select_unpredictable(is_new, key | *count as u64, *entry);
        self.ids.vertices[*count] = id;
        *count += usize::from(is_new);
        u32::from(*entry as u16)
    }
}

/// Repeats the first item from `len` to the end of its group.
pub fn pad<T: Copy>(items: &mut [T], len: usize) {
    let first = items[0];
    items[len..len.next_multiple_of(GROUP_SIZE as usize)].fill(first);
}
