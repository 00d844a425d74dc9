//! The command streamer's commands, and the state that they point to, as 32-bit words.

use super::Hardware;
use crate::abi::gen9::{Header, REGISTER_BYTES};
use crate::abi::{BufferDescriptor, PAGE_BYTES};

/// Entry 2 of the kernel's table of cache settings: write back, in every cache.
const CACHED: u32 = 2 << 1;

pub struct Packet<const N: usize> {
    pub words: [u32; N],
    /// Where a pair of words holds an address, perhaps with flags below its alignment.
    pub addresses: &'static [usize],
}

const fn plain<const N: usize>(words: [u32; N]) -> Packet<N> {
    Packet { words, addresses: &[] }
}

const fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}

/// The first word of a memory interface command of `words` words.
const fn interface(opcode: u32, words: u32) -> u32 {
    opcode << 23 | words.saturating_sub(2)
}

/// The first word of a command for the graphics pipelines. `opcode` is its upper half, as the manuals list it.
const fn graphics(opcode: u32, words: u32) -> u32 {
    opcode << 16 | words.saturating_sub(2)
}

/// `MI_BATCH_BUFFER_END`.
pub const END: Packet<1> = plain([interface(0x0a, 1)]);
/// An empty `3DSTATE_CC_STATE_POINTERS`.
pub const NO_COLOUR_STATE: Packet<2> = plain([graphics(0x780e, 2), 0]);
/// `PIPELINE_SELECT`: the mask of the selection, and GPGPU.
pub const SELECT_GPGPU: Packet<1> = plain([graphics(0x6904, 1) | 3 << 8 | 2]);
pub const MEDIA_STATE_FLUSH: Packet<2> = plain([graphics(0x7004, 2), 0]);

/// `MI_BATCH_BUFFER_START`.
pub const fn jump(address: u64) -> Packet<3> {
    const OWN_ADDRESS_SPACE: u32 = 1 << 8;
    let [low, high] = halves(address);
    Packet { words: [interface(0x31, 3) | OWN_ADDRESS_SPACE, low, high], addresses: &[1] }
}

/// `MI_STORE_DATA_IMM`.
pub const fn store(address: u64, value: u32) -> Packet<4> {
    let [low, high] = halves(address);
    Packet { words: [interface(0x20, 4), low, high, value], addresses: &[1] }
}

#[derive(Clone, Copy)]
pub enum Register {
    /// `L3CNTLREG`.
    CachePartition = 0x7034,
    /// `SLICE_COMMON_ECO_CHICKEN1`.
    BarrierMode = 0x731c,
}

/// The mask of Gemini Lake's barrier mode, and the mode for compute, which is zero.
pub const COMPUTE_BARRIERS: u32 = 1 << 23;

/// `MI_LOAD_REGISTER_IMM`.
pub const fn load_register(register: Register, value: u32) -> Packet<3> {
    plain([interface(0x22, 3), register as u32, value])
}

bitflags::bitflags! {
    /// What a `PIPE_CONTROL` does.
    #[derive(Clone, Copy)]
    pub struct Control: u32 {
        const FLUSH_DEPTH = 1 << 0;
        const INVALIDATE_STATE = 1 << 2;
        const INVALIDATE_CONSTANTS = 1 << 3;
        const FLUSH_DATA = 1 << 5;
        const INVALIDATE_TEXTURES = 1 << 10;
        const INVALIDATE_INSTRUCTIONS = 1 << 11;
        const FLUSH_RENDER_TARGETS = 1 << 12;
        /// Writes eight zero bytes.
        const WRITE_ZERO = 1 << 14;
        const WRITE_TIMESTAMP = 3 << 14;
        /// The command streamer waits for all earlier work. That may not be asked for alone, hence the second bit,
        /// which is a stall at the pixel scoreboard.
        const STALL = 1 << 20 | 1 << 1;
        /// A flush is company enough.
        const STALL_AND_FLUSH_DATA = 1 << 20 | 1 << 5;
    }
}

pub const fn pipe_control(control: Control) -> Packet<6> {
    plain(pipe_control_to(control, 0).words)
}

pub const fn pipe_control_to(control: Control, address: u64) -> Packet<6> {
    let [low, high] = halves(address);
    Packet { words: [graphics(0x7a00, 6), control.bits(), low, high, 0, 0], addresses: &[2] }
}

/// Memory that offsets in commands and state count from. It starts on a page.
#[derive(Clone, Copy)]
pub struct Area {
    pub start: u64,
    pub bytes: u64,
}

/// `STATE_BASE_ADDRESS`, as Gen9 has it. There is no scratch memory if `scratch` is zero.
pub fn base_addresses(hardware: &Hardware, state: Area, code: Area, scratch: u64) -> Packet<19> {
    const MODIFY: u32 = 1;
    const UNBOUNDED: u32 = 0xffff_f000 | MODIFY;
    let base = |address: u64| halves(address | u64::from(CACHED << 4 | MODIFY));
    let size = |area: Area| area.bytes.next_multiple_of(PAGE_BYTES) as u32 | MODIFY;
    let length = 19 + if hardware.is_gen11() { NO_BINDLESS_SAMPLERS.words.len() as u32 } else { 0 };
    let mut words = [0; 19];
    words[0] = graphics(0x6101, length);
    // Stateless messages.
    words[3] = CACHED << 16;
    // General, surface and dynamic state, indirect objects, instructions and bindless surfaces.
    for (index, address) in [(1, scratch), (4, state.start), (6, state.start), (8, 0), (10, code.start), (16, 0)] {
        words[index..][..2].copy_from_slice(&base(address));
    }
    words[12..16].copy_from_slice(&[UNBOUNDED, size(state), UNBOUNDED, size(code)]);
    Packet { words, addresses: if scratch == 0 { &[4, 6, 10] } else { &[1, 4, 6, 10] } }
}

/// What Gen11 adds to `STATE_BASE_ADDRESS`.
pub const NO_BINDLESS_SAMPLERS: Packet<3> = plain([CACHED << 4 | 1, 0, 0]);

/// From the general state's base to the first thread's scratch memory. Intel's own runtime avoids zero.
pub const SCRATCH_OFFSET: u64 = PAGE_BYTES;

/// `MEDIA_VFE_STATE`. `scratch_bytes` are one thread's.
pub fn front_end(hardware: &Hardware, scratch_bytes: u32, curbe_bytes: u32) -> Packet<9> {
    const URB_ENTRIES: u32 = 2;
    const URB_ENTRY_SIZE: u32 = 2;
    let reset_gateway_timer = u32::from(!hardware.is_gen11()) << 7;
    let scratch = (scratch_bytes >> 10).checked_ilog2().map_or(0, |size| SCRATCH_OFFSET as u32 | size);
    let threads = (hardware.threads() - 1) << 16 | URB_ENTRIES << 8 | reset_gateway_timer;
    let sizes = URB_ENTRY_SIZE << 16 | (curbe_bytes / REGISTER_BYTES as u32).next_multiple_of(2);
    plain([graphics(0x7000, 9), scratch, 0, threads, 0, sizes, 0, 0, 0])
}

/// `MEDIA_CURBE_LOAD`. Both numbers are multiples of 64.
pub const fn load_curbe(offset: u32, bytes: u32) -> Packet<4> {
    plain([graphics(0x7001, 4), 0, bytes, offset])
}

/// `MEDIA_INTERFACE_DESCRIPTOR_LOAD`.
pub const fn load_descriptor(offset: u32) -> Packet<4> {
    plain([graphics(0x7002, 4), 0, 32, offset])
}

/// `GPGPU_WALKER`.
pub const fn walker(kernel: &Header, [x, y, z]: [u32; 3]) -> Packet<15> {
    let shape = (kernel.lanes / 16) << 30 | (kernel.threads - 1);
    plain([graphics(0x7105, 15), 0, 0, 0, shape, 0, 0, x, 0, 0, y, 0, z, kernel.right_mask, u32::MAX])
}

/// `INTERFACE_DESCRIPTOR_DATA`.
pub fn interface_descriptor(kernel: &Header, code_offset: u32, table_offset: u32) -> Packet<8> {
    const KERNEL_SETS_DENORMAL_MODE: u32 = 1 << 19;
    const MOST_PREFETCHED_SURFACES: u32 = 31;
    let shared_size = match kernel.shared_bytes {
        0 => 0,
        bytes => 1 + bytes.div_ceil(1024).next_power_of_two().ilog2(),
    };
    plain([
        code_offset,
        0,
        KERNEL_SETS_DENORMAL_MODE,
        0,
        table_offset | kernel.surface_count.min(MOST_PREFETCHED_SURFACES),
        kernel.thread_registers << 16,
        kernel.has_barrier << 21 | shared_size << 16 | kernel.threads,
        kernel.cross_thread_registers,
    ])
}

/// `RENDER_SURFACE_STATE` for a RAW buffer. An empty one is the null surface, which reads as zero.
pub fn surface(buffer: BufferDescriptor) -> Packet<16> {
    const RAW_BUFFER: u32 = 4 << 29 | 0x1ff << 18;
    /// With the format and the tiling that the manuals ask of it.
    const NULL: u32 = 7 << 29 | 0xd7 << 18 | 3 << 12;
    const ALIGNED_TO_FOUR: u32 = 1 << 16 | 1 << 14;
    const CHANNELS_IN_ORDER: u32 = 4 << 25 | 5 << 22 | 6 << 19 | 7 << 16;
    let mut words = [0; 16];
    words[1] = CACHED << 24;
    let Some(last) = (buffer.size as u32).next_multiple_of(4).checked_sub(1) else {
        words[0] = NULL | ALIGNED_TO_FOUR;
        return plain(words);
    };
    words[0] = RAW_BUFFER | ALIGNED_TO_FOUR;
    // The width, height and depth hold the last byte's offset between them.
    words[2] = (last >> 7 & 0x3fff) << 16 | last & 0x7f;
    words[3] = last >> 21 << 21;
    words[7] = CHANNELS_IN_ORDER;
    words[8..10].copy_from_slice(&halves(buffer.address));
    Packet { words, addresses: &[8] }
}
