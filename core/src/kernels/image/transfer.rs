//! Clears, blits and resolves.
//!
//! As for plain transfers, the destination is dynamic buffer 0 and the source dynamic buffer 1. The parameters are the
//! push constants. An invocation writes one texel, or in [`Job::Linear`] a short column.

use core::array::from_fn;
use core::mem::offset_of;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::compressed::add_decoder_if_called;
use super::descriptor::{AddressMode, SAMPLES, SUBTEXEL_BITS, SamplerState, ViewInfo, ViewState};
use super::filter::{Filter, add_weighted, empty_sum};
use super::texel::{Channels, Encoding};
use super::view::View;
use crate::abi::MAX_PUSH_CONSTANT_BYTES;
use crate::ir::{Access, Builder, Flags, Interface, Op, Space, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::flow::{choose, fold};
use crate::kernels::transfer::dynamic_buffer;

const GROUP_WIDTH: u32 = 64;
/// The texels that one invocation of [`Job::Linear`] writes.
const COLUMN_HEIGHT: u32 = 8;

/// Where a destination texel's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// [`TransferParameters::colour`]
    Clear,
    /// The texel as far from `source_origin`.
    Convert,
    /// The mean of the samples of that texel. Floats only.
    Resolve,
    /// The mean of the four texels twice as far across and down from `source_origin`, which in a blocked source is
    /// even. Floats only.
    Halve,
    /// What is at `start + step * distance`, in texels and clamped to the edges.
    Nearest,
    /// As `Nearest`, filtered within a slice, or in `LinearVolume` between slices too. Floats only.
    Linear,
    LinearVolume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageTransfer {
    pub job: Job,
    pub is_float: bool,
    /// Each may be a state that is not known.
    pub source: ViewState,
    pub destination: ViewState,
}

/// Each view has one level. A multisampled destination counts its samples as layers.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct TransferParameters {
    pub source: ViewInfo,
    pub destination: ViewInfo,
    /// The texels that are written.
    pub origin: [u32; 3],
    pub width: u32,
    pub height: u32,
    pub source_origin: [u32; 3],
    pub start: [f32; 3],
    pub step: [f32; 3],
    /// The floats or integers of a clear, or else what [`Self::set_rows`] leaves.
    pub colour: [u32; 4],
}

/// Bits after the point in the numbers that [`TransferParameters::set_rows`] leaves.
const ROW_FRACTION_BITS: u32 = 32;

impl TransferParameters {
    /// For [`Job::Linear`], `start` and `step` down the source. As integers they stay out of the vector registers.
    pub fn set_rows(&mut self, start: f64, step: f64) {
        let rounding = 0.5 / f64::from(1 << SUBTEXEL_BITS);
        let fixed = [start - 0.5 + rounding, step].map(|rows| (rows * (1u64 << ROW_FRACTION_BITS) as f64) as i64);
        self.colour = zerocopy::transmute!(fixed);
    }
}

const _: () = assert!(size_of::<TransferParameters>() <= MAX_PUSH_CONSTANT_BYTES);

fn parameters(b: &Builder, field: usize) -> Access {
    Access { flags: Flags::READ_ONLY, ..Access::new(Space::Push, Value::NONE, b.u32(0)) }.displaced(field as i32)
}

pub(super) fn words<const N: usize>(b: &Builder, field: usize) -> [Value; N] {
    from_fn(|word| b.load(Type::B32, parameters(b, field + 4 * word)))
}

/// Builds a kernel that runs `body` at each position of a box whose width is at `width` among the parameters.
pub(super) fn for_each_position(b: &Builder, width: usize, body: impl FnOnce([Value; 3])) {
    b.set_interface(Interface { group_size: [GROUP_WIDTH, 1, 1], shared_bytes: 0 });
    b.begin_function(0);
    let ([width], position) = (words(b, width), from_fn(|axis| b.input(Op::GlobalId, axis)));
    b.when(b.ult(position[0], width), || body(position));
    b.ret();
    b.end();
}

/// The source's coordinates, in texels, for the destination's texel at `distance`.
fn coordinates(b: &Builder, distance: [Value; 3]) -> [Value; 3] {
    let [start, step]: [[Value; 3]; 2] =
        [offset_of!(TransferParameters, start), offset_of!(TransferParameters, step)].map(|field| words(b, field));
    from_fn(|axis| b.fma(b.to_float(distance[axis]), step[axis], start[axis]))
}

fn clamping_filter<'a, 'w>(view: View<'a, 'w>, axes: usize, layer: Value) -> Filter<'a, 'w> {
    let (b, state) = (view.b, SamplerState::new([AddressMode::ClampToEdge; 3]).with_unnormalised_coordinates(true));
    let state = b.u32(state.known().unwrap_or(0));
    Filter {
        view,
        state,
        axes,
        layer,
        face: None,
        offset: [b.u32(0); 3],
        reference: None,
        custom_border: [b.u32(0); 4],
    }
    .prepared()
}

/// Scales one column. Texels above each other mostly share rows of the source, so the last two are kept, filtered across.
fn scale_column(source: View, [x, column, z]: [Value; 3], write: impl FnOnce([Value; 3], &Encoding, Channels)) {
    let (b, level) = (source.b, source.level(source.b.u32(0)));
    let (top, [height]) = (b.mul(column, COLUMN_HEIGHT), words(b, offset_of!(TransferParameters, height)));
    let [across, _, deep] = coordinates(b, [x, top, z]);
    let filter = clamping_filter(source, 2, b.to_integer(b.floor(deep)));
    let columns = filter.span(&level, 0, across);
    let [start, step] = [0, 8].map(|at| {
        let [low, high] = words(b, offset_of!(TransferParameters, colour) + at);
        b.join(low, high)
    });
    fold(b, b.umin(b.sub(height, top), COLUMN_HEIGHT), [b.u32(u32::MAX); 10], |kept, number| {
        let [upper_index, lower_index, channels @ ..] = kept;
        let [upper, lower]: [Channels; 2] = from_fn(|row| from_fn(|channel| channels[4 * row + channel]));
        let distance = [x, b.add(top, number), z];
        let down = b.add(start, b.mul(step, b.resize(distance[1], Type::B64, false)));
        let subtexels = b.resize(b.ushr(down, ROW_FRACTION_BITS - SUBTEXEL_BITS), Type::B32, false);
        let rows = filter.span_at(&level, 1, subtexels, false);
        let filtered = rows.indices().map(|index| {
            let other = || choose(b, b.eq(index, upper_index), || upper, || filter.across(&level, columns, index));
            choose(b, b.eq(index, lower_index), || lower, other)
        });
        write(distance, &filter.view.encoding, filter.down(rows, filtered));
        from_fn(|word| if word < 2 { rows.indices()[word] } else { filtered.as_flattened()[word - 2] })
    });
}

impl Job {
    /// The invocations that write a box of texels.
    pub const fn invocations(self, [width, height, depth]: [u32; 3]) -> [u32; 3] {
        [width, if matches!(self, Self::Linear) { height.div_ceil(COLUMN_HEIGHT) } else { height }, depth]
    }
}

impl ImageTransfer {
    /// The groups that cover a box of invocations.
    pub const fn groups([width, height, depth]: [u32; 3]) -> [u32; 3] {
        [width.div_ceil(GROUP_WIDTH), height, depth]
    }

    pub(crate) fn build(self, b: &Builder) {
        for_each_position(b, offset_of!(TransferParameters, width), |distance| {
            let view = |number, flags, info, known| {
                View::new(b, (dynamic_buffer(b, number), flags), parameters(b, info), known, self.is_float)
            };
            let source =
                || view(1, Flags::READ_ONLY, offset_of!(TransferParameters, source), self.source).read_within();
            let destination = view(0, Flags::empty(), offset_of!(TransferParameters, destination), self.destination);
            let origin: [Value; 3] = words(b, offset_of!(TransferParameters, origin));
            let store = |distance: [Value; 3], words| {
                let position = from_fn(|axis| b.add(origin[axis], distance[axis]));
                destination.write(&destination.level(b.u32(0)), position, words);
            };
            let write =
                |distance, from: &Encoding, unscaled| store(distance, destination.encoding.encode_from(from, unscaled));
            match self.job {
                Job::Clear => {
                    store(distance, destination.encoding.encode(words(b, offset_of!(TransferParameters, colour))))
                }
                Job::Linear => scale_column(source(), distance, write),
                _ => write(distance, &source().encoding, self.read(source(), distance)),
            }
        });
        add_decoder_if_called(b);
    }

    /// Unscaled.
    fn read(self, source: View, distance: [Value; 3]) -> Channels {
        let (b, level) = (source.b, source.level(source.b.u32(0)));
        let origin: [Value; 3] = words(b, offset_of!(TransferParameters, source_origin));
        let [x, y, z] = from_fn(|axis| b.add(origin[axis], distance[axis]));
        let mean = |texel: &dyn Fn(u32) -> Channels| {
            (0..4).fold(empty_sum(b), |sum, number| add_weighted(b, sum, b.f32(0.25), texel(number)))
        };
        match self.job {
            Job::Clear | Job::Convert => source.read(&level, [x, y, z]),
            Job::Resolve => mean(&|sample| source.read(&level, [x, y, b.add(b.mul(z, SAMPLES), sample)])),
            Job::Halve => {
                let [x, y] = [0, 1].map(|axis| b.add(origin[axis], b.shl(distance[axis], 1)));
                mean(&|corner| source.read_quad(&level, [x, y, z], corner))
            }
            Job::Nearest | Job::Linear | Job::LinearVolume => {
                // No filter of three axes changes the encoding.
                let filter = clamping_filter(source, 3, b.u32(0));
                filter.either(&level, coordinates(b, distance), b.bool(self.job != Job::Nearest))
            }
        }
    }
}
