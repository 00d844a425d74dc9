//! What a stream can say. Addresses are the device's.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::Cycles;
use crate::abi::draw::{
    Counter, DrawState, MAX_VERTEX_BUFFERS, MAX_VIEWPORTS, Rectangle, Role, TARGETS, Targets, Varyings, VertexBuffer,
    Viewport,
};
use crate::abi::{
    BufferBinding, BufferDescriptor, DESCRIPTOR_BYTES, DescriptorTable, KernelInfo, MAX_BUFFER_RANGE,
    MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS, MAX_PUSH_CONSTANT_BYTES,
};

pub trait Record: IntoBytes + Immutable {
    const KIND: u32;

    fn as_command<'s>(&'s self, tail: &'s [u8]) -> Command<'s>;
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {
        #[repr(u32)]
        enum Kind { $($name),* }

        /// A record and its tail.
        #[derive(Clone, Copy, Debug)]
        pub enum Command<'s> { $($name(&'s $name, &'s [u8])),* }

        impl<'s> Command<'s> {
            #[inline(always)]
            pub(super) fn decode(kind: u32, bytes: &'s [u8]) -> Option<Self> {
                match kind {
                    $($name::KIND => $name::ref_from_prefix(bytes).ok().map(|(record, tail)| record.as_command(tail)),)*
                    _ => None,
                }
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
            #[repr(C)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type),* }

            impl Record for $name {
                const KIND: u32 = Kind::$name as u32;

                #[inline]
                fn as_command<'s>(&'s self, tail: &'s [u8]) -> Command<'s> {
                    Command::$name(self, tail)
                }
            }
        )*
    };
}

records! {
    BindKernel {
        code: u64,
        code_bytes: u64,
        scratch_bytes: u64,
        /// In [`Cycles`].
        group_cost: u64,
        groups_per_vector: u16,
        /// Not zero for [`KernelInfo::locks`].
        locks: u16,
        /// Of a group.
        invocations: u32,
        /// How much of each set the kernel may read. It sees a shorter set as one of empty buffers.
        set_bytes: [u32; MAX_DESCRIPTOR_SETS],
        /// Bit `n` is set if the kernel is known to need descriptor `n` of the set to be valid.
        needed_descriptors: [u32; MAX_DESCRIPTOR_SETS],
    }
    BindSet {
        address: u64,
        /// Of the buffer descriptors at `address`.
        bytes: u32,
        index: u32,
    }
    /// Binds the tail as a set.
    PushSet { index: u64, }
    /// The tail holds [`BufferDescriptor`]s.
    BindDynamicBuffers { first: u64, }
    /// The tail holds the bytes.
    PushConstants { offset: u32, }
    Dispatch { base: [u32; 3], count: [u32; 3], }
    /// Reads three 32-bit group counts at `address`.
    DispatchIndirect { address: u64, }
    CopyBytes { source: u64, destination: u64, bytes: u64, }
    /// Repeats the low 32 bits of `value`.
    FillWords { destination: u64, words: u64, value: u64, }
    /// The tail holds the bytes.
    WriteBytes { destination: u64, }
    /// Earlier commands finish, and their writes show, before later ones start.
    Barrier {}
    /// An event is a 32-bit word that is not zero when set.
    WriteEvent { event: u64, value: u64, }
    WaitEvent { event: u64, }
    ResetQueries { first: u64, count: u64, }
    /// Makes a query that counted nothing available.
    EndQuery { query: u64, }
    WriteTimestamp { query: u64, }
    CopyQueries {
        first: u64,
        destination: u64,
        stride: u64,
        /// Of each query, which has a cell for each.
        values: u64,
        count: u32,
        /// [`ResultFormat`]'s bits.
        format: u32,
    }
    /// Starts or ends the counting of one [`Counter`] in a query. The end makes it available.
    Count { query: u64, counter: u32, is_end: u32, }

    /// Gives the bound kernel a [`Role`], which it keeps until another is given it.
    UseKernel { role: u64, }
    /// What the kernels of the next draws were compiled for.
    Link {
        /// What the vertex kernel stores.
        varyings: Varyings,
        /// Of each target that the fragment kernel reaches; zero for the others.
        texel_bytes: [u8; TARGETS],
        samples: u8,
        /// Of the shape that the setup kernel takes: one, two or three.
        corners: u8,
    }
    SetDrawState { state: DrawState, }
    /// The tail holds at least one [`Viewport`].
    SetViewports {}
    /// Draws and clears keep their order at each pixel, whatever their targets. A barrier orders them everywhere.
    SetTargets { targets: Targets, }
    /// The tail holds [`VertexBuffer`]s.
    BindVertexBuffers { first: u64, }
    /// Indices past its end are zero.
    BindIndexBuffer { address: u64, bytes: u64, index_bytes: u64, }
    /// Like a dispatch, it sees the sets, dynamic buffers and push constants that are bound.
    Draw {
        count: u32,
        instances: u32,
        /// The first vertex, or index.
        first: u32,
        /// What is added to each index.
        vertex_offset: u32,
        first_instance: u32,
        draw_index: u32,
        is_indexed: u32,
        /// Whether it uses the kernel in [`Role::Quads`].
        packs: u32,
    }
    DrawIndirect {
        address: u64,
        /// Of a 32-bit count that may lower `count`, or zero.
        count_address: u64,
        count: u32,
        stride: u32,
        is_indexed: u32,
        packs: u32,
    }
    /// Needs a kernel for the target's format in [`Role::Clear`]. Where there are views, it clears their layers.
    ClearTarget {
        target: u64,
        rectangle: Rectangle,
        first_layer: u32,
        layers: u32,
        /// Floats, or integers for a format of those. Depth and stencil are the first.
        channels: [u32; 4],
    }
}

impl BindIndexBuffer {
    pub const NONE: Self = Self { address: 0, bytes: 0, index_bytes: 4 };
}

impl DrawIndirect {
    /// Of the parameters of one draw.
    pub fn words(&self) -> u64 {
        4 + u64::from(self.is_indexed != 0)
    }

    /// The bytes that this many draws' parameters cover.
    pub fn span(&self, count: u32) -> u64 {
        count.checked_sub(1).map_or(0, |last| u64::from(last) * u64::from(self.stride) + 4 * self.words())
    }
}

/// What a kernel reads of each set, gathered while it is compiled.
#[derive(Clone, Copy, Default)]
pub struct SetUse {
    bytes: [u32; MAX_DESCRIPTOR_SETS],
    needed: [u32; MAX_DESCRIPTOR_SETS],
}

impl SetUse {
    /// Adds a binding that the shader uses. If `is_partially_bound`, its buffer may have been destroyed.
    pub fn with(mut self, binding: BufferBinding, is_partially_bound: bool) -> Self {
        if let DescriptorTable::Set(set) = binding.table {
            let set = usize::from(set);
            self.bytes[set] = self.bytes[set].max(binding.offset + binding.count * DESCRIPTOR_BYTES);
            if binding.count == 1 && !is_partially_bound {
                self.needed[set] |= 1u32.unbounded_shl(binding.offset / DESCRIPTOR_BYTES);
            }
        }
        self
    }
}

impl BindKernel {
    pub fn new(code: u64, code_bytes: u64, info: KernelInfo, sets: SetUse) -> Self {
        Self {
            code,
            code_bytes,
            scratch_bytes: info.scratch_bytes,
            group_cost: info.group_cost.map_or(Cycles::UNKNOWN.0, u64::from),
            groups_per_vector: info.groups_per_vector,
            locks: info.locks.into(),
            invocations: info.group_size.iter().product(),
            set_bytes: sets.bytes,
            needed_descriptors: sets.needed,
        }
    }
}

/// The room that one value of a query takes.
pub const QUERY_BYTES: u64 = 16;

bitflags::bitflags! {
    /// How query results are written. The bits are those of `VkQueryResultFlags`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ResultFormat: u32 {
        const WIDE = 1;
        const WITH_AVAILABILITY = 4;
        const PARTIAL = 8;
    }
}

impl CopyQueries {
    pub fn cells(&self) -> u64 {
        self.values.saturating_mul(self.count.into())
    }

    /// The bytes that the results cover.
    pub fn span(&self) -> Option<u64> {
        let Some(last) = self.count.checked_sub(1) else { return Some(0) };
        let format = ResultFormat::from_bits_truncate(self.format);
        let numbers = self.values.checked_add(format.contains(ResultFormat::WITH_AVAILABILITY).into())?;
        self.stride.checked_mul(last.into())?.checked_add(numbers.checked_mul(format.number_bytes() as u64)?)
    }
}

impl ResultFormat {
    pub fn number_bytes(self) -> usize {
        if self.contains(Self::WIDE) { 8 } else { 4 }
    }
}

impl Command<'_> {
    /// Whether indices are in range, addresses aligned and sums free of overflow.
    // Inlined where the writer knows the kind, little of this is left.
    #[inline(always)]
    pub fn is_sound(&self) -> bool {
        let fits = |start: u64, len: u64, limit: usize| start.checked_add(len).is_some_and(|end| end <= limit as u64);
        let spans = |start: u64, bytes: u64| fits(start, bytes, isize::MAX as usize);
        let words = |start: u64, count: u64| start.is_multiple_of(4) && spans(start, count.saturating_mul(4));
        let queries =
            |first: u64, count: u64| first.is_multiple_of(8) && spans(first, count.saturating_mul(QUERY_BYTES));
        let buffers = |tail: &[u8]| {
            <[BufferDescriptor]>::ref_from_bytes(tail)
                .is_ok_and(|buffers| buffers.iter().all(|buffer| buffer.size <= MAX_BUFFER_RANGE.into()))
        };
        match *self {
            Self::BindKernel(kernel, _) => spans(kernel.code, kernel.code_bytes) && kernel.groups_per_vector > 0,
            Self::BindSet(set, _) => {
                fits(set.index.into(), 1, MAX_DESCRIPTOR_SETS) && spans(set.address, set.bytes.into())
            }
            Self::PushSet(set, tail) => fits(set.index, 1, MAX_DESCRIPTOR_SETS) && buffers(tail),
            Self::BindDynamicBuffers(bind, tail) => {
                fits(bind.first, (tail.len() / size_of::<BufferDescriptor>()) as u64, MAX_DYNAMIC_BUFFERS)
                    && buffers(tail)
            }
            Self::PushConstants(push, tail) => fits(push.offset.into(), tail.len() as u64, MAX_PUSH_CONSTANT_BYTES),
            Self::Dispatch(Dispatch { base, count }, _) => {
                (0..3).all(|axis| base[axis].checked_add(count[axis]).is_some())
            }
            Self::DispatchIndirect(dispatch, _) => words(dispatch.address, 3),
            Self::CopyBytes(copy, _) => spans(copy.source, copy.bytes) && spans(copy.destination, copy.bytes),
            Self::FillWords(fill, _) => words(fill.destination, fill.words),
            Self::WriteBytes(write, tail) => spans(write.destination, tail.len() as u64),
            Self::Barrier(..) => true,
            Self::WriteEvent(&WriteEvent { event, .. }, _) | Self::WaitEvent(&WaitEvent { event }, _) => {
                words(event, 1)
            }
            Self::ResetQueries(reset, _) => queries(reset.first, reset.count),
            Self::EndQuery(&EndQuery { query }, _) | Self::WriteTimestamp(&WriteTimestamp { query }, _) => {
                queries(query, 1)
            }
            Self::CopyQueries(copy, _) => {
                copy.values > 0
                    && queries(copy.first, copy.cells())
                    && copy.span().is_some_and(|span| spans(copy.destination, span))
            }
            Self::Count(count, _) => queries(count.query, 1) && fits(count.counter.into(), 1, Counter::COUNT),
            Self::UseKernel(kernel, _) => fits(kernel.role, 1, Role::COUNT),
            Self::Link(link, _) => (1..=3).contains(&link.corners),
            Self::SetDrawState(..) | Self::Draw(..) => true,
            Self::SetViewports(_, tail) => {
                <[Viewport]>::ref_from_bytes(tail).is_ok_and(|viewports| (1..=MAX_VIEWPORTS).contains(&viewports.len()))
            }
            Self::SetTargets(set, _) => set.targets.is_sound(),
            Self::BindVertexBuffers(bind, tail) => <[VertexBuffer]>::ref_from_bytes(tail).is_ok_and(|buffers| {
                fits(bind.first, buffers.len() as u64, MAX_VERTEX_BUFFERS)
                    && buffers.iter().all(|buffer| buffer.bytes <= MAX_BUFFER_RANGE - 64)
            }),
            Self::BindIndexBuffer(bind, _) => {
                matches!(bind.index_bytes, 1 | 2 | 4)
                    && bind.address.is_multiple_of(bind.index_bytes)
                    && spans(bind.address, bind.bytes)
            }
            Self::DrawIndirect(draw, _) => {
                words(draw.address, draw.span(draw.count) / 4)
                    && words(draw.count_address, 1)
                    && (draw.count <= 1 || draw.stride.is_multiple_of(4))
            }
            Self::ClearTarget(clear, _) => fits(clear.target, 1, TARGETS),
        }
    }

    /// Whether it draws, clears a target, counts, or sets what only those use.
    #[inline(always)]
    pub fn is_graphics(&self) -> bool {
        use Command::*;
        matches!(self, Count(..) | UseKernel(..) | Link(..) | SetDrawState(..) | SetViewports(..) | SetTargets(..))
            || matches!(
                self,
                BindVertexBuffers(..) | BindIndexBuffer(..) | Draw(..) | DrawIndirect(..) | ClearTarget(..)
            )
    }

    /// The cost of running the command, where one group of the bound kernel costs `group`.
    #[inline(always)]
    pub(crate) fn cost(&self, group: Cycles) -> Cycles {
        const DECODING: Cycles = Cycles(20);
        DECODING.plus(match *self {
            Self::Dispatch(dispatch, _) => dispatch.count.iter().fold(group, |cost, &count| cost.times(count.into())),
            Self::DispatchIndirect(..) | Self::WaitEvent(..) | Self::Draw(..) | Self::DrawIndirect(..) => {
                Cycles::UNKNOWN
            }
            Self::ClearTarget(clear, _) => {
                let Rectangle { start, end } = clear.rectangle;
                let sides = [end[0].saturating_sub(start[0]), end[1].saturating_sub(start[1]), clear.layers];
                sides.into_iter().fold(Cycles(1), |cost, side| cost.times(side.into()))
            }
            Self::CopyBytes(copy, _) => Cycles::to_move(copy.bytes),
            Self::FillWords(fill, _) => Cycles::to_move(fill.words * 4),
            Self::ResetQueries(reset, _) => DECODING.times(reset.count),
            Self::CopyQueries(copy, _) => DECODING.times(copy.cells()),
            Self::WriteBytes(_, tail) => Cycles::to_move(tail.len() as u64),
            _ => Cycles(0),
        })
    }
}
