//! Where a descriptor set keeps each binding.
//!
//! A set's memory is the table of buffer descriptors that kernels read, then its dynamic buffers, then the bytes of
//! its inline uniform blocks.

use crate::abi::{
    BUFFERS_PER_IMAGE, BufferBinding, BufferDescriptor, DESCRIPTOR_BYTES, DescriptorTable, MAX_BUFFER_RANGE,
};

/// Of a set's memory and of each inline block in it: the most that any device asks of a buffer.
pub const SET_ALIGNMENT: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DescriptorKind {
    Buffer,
    DynamicBuffer,
    /// Its elements are bytes.
    InlineBlock,
    /// Any image, texel buffer or sampler.
    Image,
    /// One whose sampler the layout gives, so that no update changes it.
    FixedSampler,
}

impl DescriptorKind {
    #[inline]
    pub fn element_bytes(self) -> u32 {
        match self {
            Self::Buffer | Self::DynamicBuffer => DESCRIPTOR_BYTES,
            Self::InlineBlock => 1,
            Self::Image | Self::FixedSampler => BUFFERS_PER_IMAGE * DESCRIPTOR_BYTES,
        }
    }

    fn is_image(self) -> bool {
        matches!(self, Self::Image | Self::FixedSampler)
    }

    /// Whether the elements of both are laid out the same.
    #[inline]
    pub fn is_like(self, other: Self) -> bool {
        self == other || (self.is_image() && other.is_image())
    }

    /// What `count` elements use of a set's limit. An inline block counts as the descriptors that would fill it.
    pub fn weight(self, count: u32) -> u64 {
        if self == Self::InlineBlock { 1 + u64::from(count / DESCRIPTOR_BYTES) } else { count.into() }
    }
}

#[derive(Clone, Copy, Default)]
pub struct SetSize {
    pub table_bytes: u32,
    pub dynamic_bytes: u32,
    pub total_bytes: u32,
}

#[derive(Clone, Copy)]
pub struct Binding {
    number: u32,
    kind: DescriptorKind,
    /// At least one.
    count: u32,
    /// Of the elements in the set's memory.
    offset: u32,
    /// Of what kernels read: in the set's table, or among its dynamic buffers.
    table_offset: u32,
}

/// Neighbouring elements of one binding.
#[derive(Clone, Copy)]
pub struct Elements {
    pub kind: DescriptorKind,
    /// In the set's memory.
    pub offset: usize,
    pub count: usize,
}

impl Binding {
    /// A binding that has no place yet. An empty one never needs any.
    pub fn new(number: u32, kind: DescriptorKind, count: u32) -> Option<Self> {
        (count > 0).then_some(Self { number, kind, count, offset: 0, table_offset: 0 })
    }

    /// Sorts a set's bindings, as the other functions need them, and gives each its place.
    pub fn lay_out(bindings: &mut [Self]) -> SetSize {
        use DescriptorKind as Kind;
        bindings.sort_unstable_by_key(|binding| binding.number);
        let append =
            |end: &mut u32, bytes: u32| core::mem::replace(end, *end + bytes.next_multiple_of(DESCRIPTOR_BYTES));
        let mut size = SetSize::default();
        for binding in bindings.iter_mut() {
            binding.table_offset = match binding.kind {
                Kind::Buffer | Kind::Image | Kind::FixedSampler => {
                    append(&mut size.table_bytes, binding.count * binding.kind.element_bytes())
                }
                Kind::DynamicBuffer => append(&mut size.dynamic_bytes, binding.count * DESCRIPTOR_BYTES),
                Kind::InlineBlock => append(&mut size.table_bytes, DESCRIPTOR_BYTES),
            };
        }
        size.total_bytes = size.table_bytes + size.dynamic_bytes;
        for binding in bindings {
            binding.offset = match binding.kind {
                Kind::Buffer | Kind::Image | Kind::FixedSampler => binding.table_offset,
                Kind::DynamicBuffer => size.table_bytes + binding.table_offset,
                Kind::InlineBlock => {
                    size.total_bytes = size.total_bytes.next_multiple_of(SET_ALIGNMENT);
                    append(&mut size.total_bytes, binding.count)
                }
            };
        }
        size
    }

    /// For an inline block: the offset of its descriptor, and what that holds in a set at `address`.
    #[inline]
    pub fn inline_descriptor(&self, address: u64) -> Option<(usize, BufferDescriptor)> {
        let descriptor = BufferDescriptor { address: address + u64::from(self.offset), size: self.count.into() };
        (self.kind == DescriptorKind::InlineBlock).then_some((self.table_offset as usize, descriptor))
    }

    /// Where kernels find binding `number` of `set`, whose dynamic buffers start at byte `dynamic_start`.
    pub fn locate(bindings: &[Self], set: u8, number: u32, dynamic_start: u32) -> Option<BufferBinding> {
        let Self { kind, count, table_offset: offset, .. } =
            bindings[bindings.binary_search_by_key(&number, |binding| binding.number).ok()?];
        let (table, offset, count) = match kind {
            DescriptorKind::Buffer => (DescriptorTable::Set(set), offset, count),
            DescriptorKind::InlineBlock => (DescriptorTable::Set(set), offset, 1),
            DescriptorKind::DynamicBuffer => (DescriptorTable::Dynamic, dynamic_start + offset, count),
            DescriptorKind::Image | DescriptorKind::FixedSampler => return None,
        };
        Some(BufferBinding { table, offset, count })
    }

    /// The offset and number of the images or samplers of binding `number`.
    pub fn locate_images(bindings: &[Self], number: u32) -> Option<(u32, u32)> {
        let binding = bindings[bindings.binary_search_by_key(&number, |binding| binding.number).ok()?];
        binding.kind.is_image().then_some((binding.offset, binding.count))
    }

    /// The offset of a plain buffer's descriptor, if it is found without a search: where bindings count from zero.
    #[inline]
    pub fn buffer_at(bindings: &[Self], number: u32, element: u32) -> Option<usize> {
        let binding = bindings.get(number as usize)?;
        let is_found = binding.number == number && binding.kind == DescriptorKind::Buffer && element < binding.count;
        is_found.then(|| (binding.offset + element * DESCRIPTOR_BYTES) as usize)
    }

    /// At most `count` elements from `first` of binding `number`. Past the end of a binding they go on in the next.
    pub fn span(bindings: &[Self], number: u32, mut first: u32, mut count: u32) -> impl Iterator<Item = Elements> {
        let rest = &bindings[bindings.partition_point(|binding| binding.number < number)..];
        let parts = rest.iter().map_while(move |binding| {
            let skipped = first.min(binding.count);
            let taken = (count > 0).then_some(count.min(binding.count - skipped))?;
            (first, count) = (first - skipped, count - taken);
            let offset = binding.offset + skipped * binding.kind.element_bytes();
            Some(Elements { kind: binding.kind, offset: offset as usize, count: taken as usize })
        });
        parts.filter(|part| part.count > 0)
    }
}

/// A range of a buffer that a dynamic offset may move, as its set holds it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DynamicBuffer {
    address: u64,
    size: u32,
    /// Bytes between the end of the range and the end of the buffer.
    slack: u32,
}

const _: () = assert!(size_of::<DynamicBuffer>() == DESCRIPTOR_BYTES as usize);

impl DynamicBuffer {
    /// `range` bytes at `address`, where the buffer has `room` more.
    #[inline]
    pub fn new(address: u64, room: u64, range: u64) -> Self {
        let size = range.min(room).min(MAX_BUFFER_RANGE.into());
        Self { address, size: size as u32, slack: (room - size).try_into().unwrap_or(u32::MAX) }
    }

    /// The range moved by `offset`, and cut short at the end of the buffer.
    #[inline]
    pub fn at(self, offset: u32) -> BufferDescriptor {
        match self.size.saturating_sub(offset.saturating_sub(self.slack)) {
            0 => BufferDescriptor::default(),
            size => BufferDescriptor { address: self.address + u64::from(offset), size: size.into() },
        }
    }
}
