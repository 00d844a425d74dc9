//! Buffers in mapped, coherent memory.

use ash::vk;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Binding, Gpu, Owned};

/// A buffer fit for every compute and transfer use.
pub struct Buffer<'g> {
    pub(crate) handle: Owned<'g, vk::Buffer>,
    _memory: Owned<'g, vk::DeviceMemory>,
    mapping: *mut u8,
    size: usize,
}

impl Gpu {
    /// A buffer that holds a copy of `data`.
    pub fn upload<T: IntoBytes + Immutable>(&self, data: &[T]) -> Buffer<'_> {
        let buffer = self.allocate(size_of_val(data));
        buffer.write(data);
        buffer
    }

    /// A buffer of `size` zero bytes.
    pub fn zeroed(&self, size: usize) -> Buffer<'_> {
        self.upload(&vec![0u8; size])
    }

    fn allocate(&self, size: usize) -> Buffer<'_> {
        type Usage = vk::BufferUsageFlags;
        let mut usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::INDIRECT_BUFFER;
        usage |= Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::SHADER_DEVICE_ADDRESS;
        let info = vk::BufferCreateInfo::default().size(size as u64).usage(usage);
        // SAFETY: Vulkan 1.3 requires support for all of these uses.
        let handle = unsafe { self.device.create_buffer(&info, None) }.expect("vkCreateBuffer");
        let handle = self.own(handle, ash::Device::destroy_buffer);
        // SAFETY: the buffer is alive.
        let needs = unsafe { self.device.get_buffer_memory_requirements(*handle) };

        let wanted = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        let mut types = (0..).zip(self.memory.memory_types_as_slice());
        let (index, _) = types
            .find(|(index, kind)| needs.memory_type_bits >> index & 1 == 1 && kind.property_flags.contains(wanted))
            .expect("no coherent memory type suits a buffer");
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
        // SAFETY: the memory is host-visible, meets the buffer's requirements, and is bound and mapped once.
        let (memory, mapping) = unsafe {
            let memory = self.device.allocate_memory(&info.push_next(&mut flags), None).expect("vkAllocateMemory");
            self.device.bind_buffer_memory(*handle, memory, 0).expect("vkBindBufferMemory");
            (memory, self.device.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default()).expect("vkMapMemory"))
        };
        Buffer { handle, _memory: self.own(memory, ash::Device::free_memory), mapping: mapping.cast(), size }
    }
}

impl Buffer<'_> {
    pub fn size(&self) -> usize {
        self.size
    }

    /// Overwrites the start of the buffer.
    pub fn write<T: IntoBytes + Immutable>(&self, data: &[T]) {
        let bytes = data.as_bytes();
        assert!(bytes.len() <= self.size);
        // SAFETY: the mapping holds `size` bytes, and no Rust reference points into it.
        unsafe { self.mapping.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    /// Copies out as many whole elements as the buffer holds.
    pub fn read<T: FromBytes + IntoBytes + Clone>(&self) -> Vec<T> {
        let mut data = vec![T::new_zeroed(); self.size / size_of::<T>()];
        let bytes = data.as_mut_bytes();
        // SAFETY: the mapping holds at least as many bytes as `data`.
        unsafe { self.mapping.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        data
    }

    pub fn address(&self) -> u64 {
        let info = vk::BufferDeviceAddressInfo::default().buffer(*self.handle);
        // SAFETY: the buffer and its memory were created for device addresses.
        unsafe { self.handle.gpu.device.get_buffer_device_address(&info) }
    }

    /// The whole buffer as a storage buffer.
    pub fn storage(&self) -> Binding {
        Binding::whole(vk::DescriptorType::STORAGE_BUFFER, *self.handle)
    }

    /// The whole buffer as a uniform buffer.
    pub fn uniform(&self) -> Binding {
        Binding::whole(vk::DescriptorType::UNIFORM_BUFFER, *self.handle)
    }
}
