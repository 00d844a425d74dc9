//! Buffers, in either kind of memory.

use ash::ext::external_memory_host;
use ash::prelude::VkResult;
use ash::vk;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Binding, Gpu, Owned};

type Usage = vk::BufferUsageFlags;

const COHERENT: vk::MemoryPropertyFlags = vk::MemoryPropertyFlags::from_raw(
    vk::MemoryPropertyFlags::HOST_VISIBLE.as_raw() | vk::MemoryPropertyFlags::HOST_COHERENT.as_raw(),
);

/// On a device with one memory type, both are that type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Mapped and coherent.
    Host,
    /// Device-local. If the host cannot map it, reading and writing go through the queue, and so wait for it.
    Device,
}

/// Where [`Gpu::upload`] and [`Gpu::zeroed`] put their buffers.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    Always(Memory),
    /// Each in either kind, by this seed.
    Seeded(u64),
}

impl Default for Placement {
    fn default() -> Self {
        Self::Always(Memory::Host)
    }
}

impl Placement {
    fn next(&mut self) -> Memory {
        match self {
            Self::Always(memory) => *memory,
            Self::Seeded(seed) => {
                *seed = fastrand::Rng::with_seed(*seed).u64(..);
                if seed.is_multiple_of(2) { Memory::Host } else { Memory::Device }
            }
        }
    }
}

/// A buffer fit for every use but texel views.
pub struct Buffer<'g> {
    pub(crate) handle: Owned<'g, vk::Buffer>,
    pub(crate) memory: Owned<'g, vk::DeviceMemory>,
    pub(crate) memory_type: u32,
    mapping: Option<*mut u8>,
    size: usize,
}

impl Gpu {
    pub fn place_buffers(&self, placement: Placement) {
        *self.placement.lock().unwrap() = placement;
    }

    pub fn has_two_memories(&self) -> bool {
        self.memory_type(Memory::Host, u32::MAX) != self.memory_type(Memory::Device, u32::MAX)
    }

    /// A buffer that holds a copy of `data`.
    pub fn upload<T: IntoBytes + Immutable>(&self, data: &[T]) -> Buffer<'_> {
        let memory = self.placement.lock().unwrap().next();
        self.upload_to(memory, data)
    }

    pub fn upload_to<T: IntoBytes + Immutable>(&self, memory: Memory, data: &[T]) -> Buffer<'_> {
        let buffer = self.allocate(memory, size_of_val(data)).expect("vkAllocateMemory");
        buffer.write(data);
        buffer
    }

    /// A buffer of `size` zero bytes.
    pub fn zeroed(&self, size: usize) -> Buffer<'_> {
        self.upload(&vec![0u8; size])
    }

    pub(crate) fn memory_type(&self, memory: Memory, allowed: u32) -> (u32, vk::MemoryPropertyFlags) {
        let types = (0..).zip(self.memory.memory_types_as_slice().iter().map(|kind| kind.property_flags));
        let mut types = types.filter(|(index, _)| allowed >> index & 1 == 1);
        let found = match memory {
            Memory::Host => types.find(|(_, flags)| flags.contains(COHERENT)),
            Memory::Device => types.find(|(_, flags)| flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL)),
        };
        found.expect("Vulkan promises a buffer both kinds of memory")
    }

    /// A buffer whose contents are undefined.
    pub fn allocate(&self, memory: Memory, size: usize) -> VkResult<Buffer<'_>> {
        self.allocate_for(Usage::empty(), memory, size)
    }

    /// As [`Self::upload`], and also fit for `usage`, which each view's format must support in full.
    pub fn texel_buffer<T: IntoBytes + Immutable>(&self, usage: Usage, data: &[T]) -> Buffer<'_> {
        let memory = self.placement.lock().unwrap().next();
        let buffer = self.allocate_for(usage, memory, size_of_val(data)).expect("vkAllocateMemory");
        buffer.write(data);
        buffer
    }

    fn allocate_for(&self, mut usage: Usage, memory: Memory, size: usize) -> VkResult<Buffer<'_>> {
        let mut flags = vk::MemoryAllocateFlagsInfo::default();
        if self.features.v12.buffer_device_address == vk::TRUE {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
            flags.flags = vk::MemoryAllocateFlags::DEVICE_ADDRESS;
        }
        let info = vk::BufferCreateInfo::default().size(size as u64).usage(usage);
        self.buffer(info, vk::MemoryAllocateInfo::default().push_next(&mut flags), memory, u32::MAX)
    }

    /// A buffer over the caller's own pages, through `VK_EXT_external_memory_host`.
    ///
    /// # Safety
    /// The device must offer the extension. The pages must be writable, and outlive the buffer.
    pub unsafe fn import(&self, usage: Usage, start: *mut u8, size: usize) -> VkResult<Buffer<'_>> {
        let kind = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
        let query = external_memory_host::Device::new(self.api(), &self.device);
        let query = query.fp().get_memory_host_pointer_properties_ext;
        let mut properties = vk::MemoryHostPointerPropertiesEXT::default();
        // SAFETY: the extension is enabled whenever it is offered, and the caller vouches for the pages.
        unsafe { query(self.device.handle(), kind, start.cast(), &mut properties) }.result()?;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
        let info = vk::BufferCreateInfo::default().size(size as u64).usage(usage).push_next(&mut external);
        let mut pages = vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(start.cast());
        let allocation = vk::MemoryAllocateInfo::default().push_next(&mut pages);
        self.buffer(info, allocation, Memory::Host, properties.memory_type_bits)
    }

    fn buffer(
        &self,
        mut info: vk::BufferCreateInfo<'_>,
        allocation: vk::MemoryAllocateInfo<'_>,
        memory: Memory,
        allowed_types: u32,
    ) -> VkResult<Buffer<'_>> {
        info.usage |= Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::INDIRECT_BUFFER;
        info.usage |= Usage::TRANSFER_SRC | Usage::TRANSFER_DST | Usage::VERTEX_BUFFER | Usage::INDEX_BUFFER;
        // SAFETY: the device supports all of these uses.
        let handle = self.own(unsafe { self.device.create_buffer(&info, None) }?, ash::Device::destroy_buffer);
        // SAFETY: the buffer is alive.
        let needs = unsafe { self.device.get_buffer_memory_requirements(*handle) };

        let (memory_type, properties) = self.memory_type(memory, needs.memory_type_bits & allowed_types);
        let allocation = allocation.allocation_size(needs.size).memory_type_index(memory_type);
        // SAFETY: the memory meets the buffer's requirements, is bound once, and is mapped once if it can be.
        unsafe {
            let memory = self.own(self.device.allocate_memory(&allocation, None)?, ash::Device::free_memory);
            self.device.bind_buffer_memory(*handle, *memory, 0)?;
            let map = || self.device.map_memory(*memory, 0, vk::WHOLE_SIZE, Default::default());
            let mapping = properties.contains(COHERENT).then(map).transpose()?.map(|start| start.cast());
            Ok(Buffer { handle, memory, memory_type, mapping, size: info.size as usize })
        }
    }
}

impl Buffer<'_> {
    pub fn size(&self) -> usize {
        self.size
    }

    /// Overwrites the start of the buffer.
    pub fn write<T: IntoBytes + Immutable>(&self, data: &[T]) {
        self.write_at(0, data);
    }

    pub fn write_at<T: IntoBytes + Immutable>(&self, offset: usize, data: &[T]) {
        let (bytes, gpu) = (data.as_bytes(), self.handle.gpu);
        assert!(offset + bytes.len() <= self.size);
        if let Some(mapping) = self.mapping {
            // SAFETY: the mapping holds `size` bytes, and no Rust reference points into it.
            return unsafe { mapping.add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        let staging = gpu.upload_to(Memory::Host, bytes);
        let region = vk::BufferCopy::default().dst_offset(offset as u64).size(bytes.len() as u64);
        gpu.run(|commands| _ = commands.copy(&staging, self, &[region]));
    }

    /// Copies out as many whole elements as the buffer holds.
    pub fn read<T: FromBytes + IntoBytes + Clone>(&self) -> Vec<T> {
        let Some(mapping) = self.mapping else {
            let gpu = self.handle.gpu;
            let staging = gpu.allocate(Memory::Host, self.size).expect("vkAllocateMemory");
            gpu.run(|commands| _ = commands.copy(self, &staging, &[vk::BufferCopy::default().size(self.size as u64)]));
            return staging.read();
        };
        let mut data = vec![T::new_zeroed(); self.size / size_of::<T>()];
        let bytes = data.as_mut_bytes();
        // SAFETY: the mapping holds at least as many bytes as `data`.
        unsafe { mapping.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        data
    }

    pub fn address(&self) -> u64 {
        assert!(self.handle.gpu.features.v12.buffer_device_address == vk::TRUE, "the device has no addresses");
        let info = vk::BufferDeviceAddressInfo::default().buffer(*self.handle);
        // SAFETY: the buffer and its memory were created for device addresses.
        unsafe { self.handle.gpu.device.get_buffer_device_address(&info) }
    }

    /// Asks for the address of a new buffer over the same memory, which lasts until the result is dropped.
    pub fn addressed_alias(&self) -> Owned<'_, vk::Buffer> {
        let (gpu, usage) = (self.handle.gpu, Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS);
        // SAFETY: the memory is long enough, and was allocated for device addresses.
        unsafe {
            let alias =
                gpu.device.create_buffer(&vk::BufferCreateInfo::default().size(self.size as u64).usage(usage), None);
            let alias = gpu.own(alias.expect("vkCreateBuffer"), ash::Device::destroy_buffer);
            gpu.device.bind_buffer_memory(*alias, *self.memory, 0).expect("vkBindBufferMemory");
            gpu.device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(*alias));
            alias
        }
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
