//! Finds the memory that an access means, and keeps the access inside it.

use core::mem::offset_of;

use super::Vectoriser;
use super::predict::less_or_zero;
use crate::abi::{BufferDescriptor, DescriptorTable, KernelArguments, MAX_PUSH_CONSTANT_BYTES, PAGE_BYTES};
use crate::ir::{Access, Builder, Flags, Inst, Module, Op, Space, Type, Value};
use crate::simd::Layout;
use crate::simd::frame::Pointer;

/// The most bytes that one vector's access may span and still be treated as a whole.
pub(super) const MAX_WINDOW: i64 = 4096;
/// The most bytes that neighbouring accesses of one lane may span and be treated as one.
pub(super) const MAX_GROUP_SPAN: i32 = 64;
/// Room for the operands of a group of stores, and for a result.
const LANE_BUFFERS: u64 = MAX_GROUP_SPAN as u64 + 4;

/// The parts of the frame that accesses use.
pub(super) struct Areas {
    /// Shared memory lies in a zone so wide that any offset, wrapped to twice `shared_reach`, stays inside.
    shared: i32,
    shared_reach: u32,
    pub lane_buffers: i32,
    pub call_values: i32,
    /// Whether some buffer handle may be null.
    chooses_buffers: bool,
}

impl Areas {
    pub fn new(module: &Module, layout: &mut Layout) -> Self {
        let bytes = u64::from(module.interface.shared_bytes);
        let uses_shared = module.contains(|inst| inst.space == Space::Shared);
        let reach = if uses_shared { (bytes + 2 * MAX_WINDOW as u64).next_power_of_two() } else { 0 };
        let lists = module.insts().chunk_by(|a, b| a.op == b.op).filter(|run| matches!(run[0].op, Op::Arg | Op::Param));
        let longest_list = lists.map(<[Inst]>::len).max().unwrap_or(0) as u64;
        let vector_bytes = 8 * u64::from(layout.walk.lanes);
        Self {
            lane_buffers: layout.frame.take(LANE_BUFFERS * vector_bytes),
            call_values: layout.frame.take((longest_list + 1) * vector_bytes),
            shared: layout.frame.take(5 * reach).wrapping_add(2 * reach as i32),
            shared_reach: reach as u32,
            chooses_buffers: module.contains(|inst| module.uses_chosen_buffer(inst)),
        }
    }
}

/// The first byte of an access, or of a group of them.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub start: Pointer,
    /// From `start`. Below 2^31 if there is no `size`.
    pub offset: Value,
    /// What the offset must be checked against, if anything.
    pub size: Option<Value>,
}

impl Place {
    /// Whether `bytes` from here are in range.
    pub fn fits(&self, b: &Builder, bytes: u32) -> Value {
        self.fits_and(b, bytes, b.bool(true))
    }

    /// The same, and `also`, in one comparison.
    pub fn fits_and(&self, b: &Builder, bytes: u32, also: Value) -> Value {
        self.size.map_or(also, |size| b.ult(self.offset, b.select(also, less_or_zero(b, size, bytes - 1), 0)))
    }

    /// Good only where the place fits.
    pub fn unchecked(&self, b: &Builder) -> Pointer {
        self.start.indexed(b, self.offset)
    }

    #[must_use]
    pub fn moved(&self, b: &Builder, bytes: i32) -> Self {
        match self.size {
            Some(_) => Self { offset: b.add(self.offset, bytes), ..*self },
            None => Self { start: self.start.at(bytes), ..*self },
        }
    }

    /// With `extra` bytes more in range, if they are in the same page as the last and so can be read. They must not be used.
    #[must_use]
    pub fn stretched(&self, b: &Builder, extra: i32) -> Self {
        let stretch = |size| {
            let last = b.add(b.resize(self.start.address(b), Type::B32, false), b.sub(size, 1));
            b.select(page_goes_on(b, last, extra), b.add(size, extra), size)
        };
        if extra == 0 { *self } else { Self { size: self.size.map(stretch), ..*self } }
    }

    /// As [`Self::window`], with `extra` bytes after it that can be read and must not be used.
    pub fn long_window(&self, b: &Builder, bytes: u32, extra: i32) -> Pointer {
        let sizes = self.size.zip(self.stretched(b, extra).size).filter(|_| extra > 0);
        let size = sizes.map(|(size, stretched)| b.select(self.fits(b, bytes), stretched, size));
        Self { size: size.or(self.size), ..*self }.window(b, bytes + extra as u32)
    }

    /// Where `bytes` from here can be read, those out of range as zero.
    pub fn window(&self, b: &Builder, bytes: u32) -> Pointer {
        let Some(size) = self.size else { return self.unchecked(b) };
        match (b.as_constant(self.offset), b.as_constant(size)) {
            (Some(offset), Some(size)) if offset + u64::from(bytes) <= size => self.unchecked(b),
            _ => self.start.window(b, self.offset, size, bytes),
        }
    }
}

impl Vectoriser<'_, '_> {
    /// `access` has new values: a uniform handle and, in `Space::Address`, a uniform offset.
    pub(super) fn locate(&self, access: Access) -> Place {
        let b = self.b;
        let (start, size) = match access.space {
            Space::Buffer => self.read_descriptor(access.handle),
            Space::Push => {
                let start = Pointer::arguments(b).at(offset_of!(KernelArguments, push_constants) as i32);
                let offset = b.add(access.offset, access.displacement);
                return Place { start, offset, size: Some(b.u32(MAX_PUSH_CONSTANT_BYTES as u32)) };
            }
            Space::Table => (b.emit(Inst::new(Op::Tables, Type::B64, [])), b.u32(self.source.tables().len() as u32)),
            Space::Address => {
                let address = b.add(access.handle, b.mul(b.resize(access.offset, Type::B64, true), access.scale));
                let start = Pointer::new(b, access.space, address, access.flags).at(access.displacement);
                return Place { start, offset: b.u32(0), size: None };
            }
            Space::Engine => {
                let is_aligned = self.target.aligns_elements() && !access.flags.contains(Flags::READ_ONLY);
                let address = if is_aligned { b.unary(Op::LineAligned, access.handle) } else { access.handle };
                let start = Pointer::new(b, access.space, address, access.flags).at(access.displacement);
                return Place { start, offset: access.offset, size: None };
            }
            Space::Shared | Space::Private | Space::Frame => return self.locate_shared(access),
        };
        let flags = if access.space == Space::Table { Flags::READ_ONLY } else { access.flags };
        let offset = b.add(access.offset, access.displacement);
        Place { start: Pointer::new(b, access.space, start, flags), offset, size: Some(size) }
    }

    /// The address and size of the buffer with a uniform handle. A null one has no bytes.
    fn read_descriptor(&self, handle: Value) -> (Value, Value) {
        let b = self.b;
        let is_null = if self.areas.chooses_buffers { b.eq(handle, 0) } else { b.bool(false) };
        let mut descriptor = Pointer::constant(b, b.select(is_null, Pointer::frame(b, 0).address(b), handle));
        if self.areas.chooses_buffers {
            descriptor = descriptor.in_space(Space::Address, Flags::READ_ONLY);
        }
        let mut address = descriptor.at(offset_of!(BufferDescriptor, address) as i32).read(b, Type::B64);
        if self.layout.has_aligned_buffers {
            address = b.emit(Inst::new(Op::LineAligned, Type::B64, [address]));
        }
        let size = descriptor.at(offset_of!(BufferDescriptor, size) as i32).read(b, Type::B32);
        (address, b.select(is_null, b.u32(0), size))
    }

    /// Wrapping needs no branch, and leaves alone the offset of any vector that has a lane in range.
    fn locate_shared(&self, access: Access) -> Place {
        let (b, reach) = (self.b, self.areas.shared_reach);
        let in_range = (access.displacement as u32) < self.source.interface.shared_bytes;
        let kept = if in_range { access.displacement } else { 0 };
        let offset = b.and(b.add(b.add(access.offset, access.displacement - kept), reach), 2 * reach - 1);
        let start = Pointer::frame(b, self.areas.shared - reach as i32).in_space(Space::Shared, access.flags).at(kept);
        Place { start, offset, size: None }
    }

    /// Whether a gather or scatter can reach each lane's place.
    pub(super) fn has_one_base(&self, old: Value) -> bool {
        let access = self.source[old].access();
        self.uniformity.is_uniform(access.handle) && matches!(access.scale, 1 | 2 | 4 | 8)
    }

    /// For such an access: its places, and the active lanes for which `bytes` from there are in range.
    pub(super) fn lane_places(&self, access: Access, bytes: u32) -> (Pointer, Value) {
        let b = self.b;
        if access.space == Space::Address {
            let start = self.locate(Access { offset: b.u32(0), ..access }).start;
            return (start.with_offsets(b, access.offset).scaled(access.scale as i32), self.mask);
        }
        let place = self.locate(access);
        (place.start.with_offsets(b, place.offset), b.and(self.mask, place.fits(b, bytes)))
    }

    /// The access of an old instruction, for all lanes.
    pub(super) fn access_of(&mut self, old: Value) -> Access {
        self.renamed(old).access()
    }

    /// The access that lane 0 would make if this row's stride held for the whole vector.
    pub(super) fn row_access(&mut self, old: Value, row: u32) -> Access {
        let offset = self.source[old].args[1];
        let before = self.shape(offset).exact_stride().unwrap_or(0).wrapping_mul((row * self.walk.row_lanes) as i32);
        let access = self.source[old].access();
        Access { handle: self.lanes(access.handle), offset: self.b.sub(self.row_start(offset, row), before), ..access }
    }

    /// Bytes from one lane's access to the next one's, if that is known and all fit one window.
    pub(super) fn byte_stride(&self, old: Value) -> Option<i32> {
        let access = self.source[old].access();
        let stride = self.shape(access.offset).exact_stride()?;
        // Another row's addresses are no licence to read where this row's stride would lead.
        let overreaches = access.space == Space::Address && self.walk.rows() > 1;
        self.in_bytes(old, stride).filter(|_| !overreaches || self.uniformity.is_uniform(access.offset))
    }

    pub(super) fn in_bytes(&self, old: Value, stride: i32) -> Option<i32> {
        let access = self.source[old].access();
        let bytes = i64::from(stride) * i64::from(access.scale);
        let longest = (MAX_WINDOW - i64::from(MAX_GROUP_SPAN)) / i64::from(self.walk.lanes);
        let fits = bytes.abs().max(stride.unsigned_abs().into()) <= longest;
        (fits && self.uniformity.is_uniform(access.handle)).then_some(bytes as i32)
    }

    /// Whether an access with a [`Self::byte_stride`] really has it. A device address's offset must not wrap.
    pub(super) fn keeps_stride(&mut self, old: Value) -> Value {
        let access = self.source[old].access();
        let is_exposed = access.space == Space::Address && !self.uniformity.is_uniform(access.offset);
        let index = is_exposed.then(|| self.predict(access.offset)).flatten();
        index
            .map_or(self.b.bool(true), |index| self.stays_beside(index, self.b.u32(i32::MAX as u32), true, true, false))
    }

    /// Where a vector of accesses starts, relative to lane 0's, and its length.
    pub(super) fn extent(&self, stride: i32, span: i32) -> (i32, u32) {
        let reach = stride * (self.walk.lanes as i32 - 1);
        (reach.min(0), (reach.abs() + span) as u32)
    }

    /// A buffer's handle is the address of its descriptor.
    pub(super) fn descriptor(&mut self, old: Value) -> Value {
        let (b, inst) = (self.b, self.renamed(old));
        if inst.op == Op::BufferSize {
            if self.uniformity.is_uniform(old) {
                return self.read_descriptor(inst.args[0]).1;
            }
            let [handles] = self.spread([self.source[old].args[0]]);
            return self.collect_lanes(Type::B32, |lane| self.read_descriptor(handles.get(b, lane)).1);
        }
        let (arguments, (table, offset)) = (Pointer::arguments(b), inst.binding());
        let table = match table {
            DescriptorTable::Dynamic => arguments.at(offset_of!(KernelArguments, dynamic_buffers) as i32).address(b),
            DescriptorTable::Set(set) => {
                arguments.at(offset_of!(KernelArguments, sets) as i32 + 8 * i32::from(set)).read(b, Type::B64)
            }
        };
        let element = b.mul(b.resize(inst.args[0], Type::B64, false), size_of::<BufferDescriptor>() as u32);
        b.add(b.add(table, element), offset)
    }
}

/// Whether `extra` more bytes share a page with the byte whose address ends in the 32 bits `last`, and so can be read.
pub(super) fn page_goes_on(b: &Builder, last: Value, extra: i32) -> Value {
    b.ult(b.and(last, PAGE_BYTES as i32 - 1), PAGE_BYTES as i32 - extra)
}
