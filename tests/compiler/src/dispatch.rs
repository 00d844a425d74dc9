//! Runs a kernel as the engine would, but in memory that shows up stray accesses.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::thread;

use fastrand::Rng;
use scoria_core::abi::{
    BufferDescriptor, DescriptorTable, GroupRun, Isa, KERNEL_ALIGNMENT, KernelArguments, MAX_DESCRIPTOR_SETS,
    MAX_PUSH_CONSTANT_BYTES, MEMORY_PADDING,
};
use scoria_core::ir::interpreter;
use zerocopy::{FromZeros, IntoBytes};

use crate::Compiled;
use crate::mapping::Mapping;

/// The push constants start with the 64-bit address of each buffer, in this many bytes.
pub const ADDRESS_BYTES: usize = 128;
/// Of a buffer's start: enough for the widest scalar, and no more.
const BUFFER_ALIGNMENT: usize = 8;
const PADDING_BYTE: u8 = 0xa5;
/// Scratch memory past this stays zero, and so untouched.
const MAX_JUNK_BYTES: usize = 4 << 20;

/// Where a table describes a buffer. Every table describes them all, set `n` after `n` empty descriptors.
pub fn descriptor_offset(table: DescriptorTable, buffer: usize) -> u32 {
    let skipped = match table {
        DescriptorTable::Set(set) => usize::from(set),
        DescriptorTable::Dynamic => 0,
    };
    ((skipped + buffer) * size_of::<BufferDescriptor>()) as u32
}

/// All that a kernel runs on.
#[derive(Clone, Debug)]
pub struct Dispatch {
    pub buffers: Vec<Vec<u8>>,
    /// What follows the addresses.
    pub push_constants: [u8; MAX_PUSH_CONSTANT_BYTES - ADDRESS_BYTES],
    pub base: [u32; 3],
    pub group_count: [u32; 3],
    pub cancelled: bool,
}

impl Dispatch {
    pub fn new(buffers: Vec<Vec<u8>>, group_count: [u32; 3]) -> Self {
        Self { buffers, push_constants: [0; _], base: [0; 3], group_count, cancelled: false }
    }

    /// Gives the buffers as the kernel leaves them. The number of threads also seeds the lengths of the runs, the
    /// junk in scratch memory, and which end of each buffer is exactly [`MEMORY_PADDING`] from a guard page.
    ///
    /// # Safety
    ///
    /// The host can run the kernel's code. The kernel names no buffer that is missing, and stays within the
    /// buffers when it uses their addresses.
    pub unsafe fn run(&self, kernel: &Compiled, threads: usize) -> Vec<Vec<u8>> {
        let place = |(index, bytes): (usize, &Vec<u8>)| Guarded::new(bytes, (index + threads).is_multiple_of(2));
        let mut buffers: Vec<_> = self.buffers.iter().enumerate().map(place).collect();
        let descriptors: Vec<_> = buffers.iter_mut().map(Guarded::descriptor).collect();
        let mut sets = vec![BufferDescriptor::default(); MAX_DESCRIPTOR_SETS];
        sets.extend(&descriptors);
        let cancel_flag = AtomicU32::new(self.cancelled.into());

        let mut arguments = KernelArguments::new_zeroed();
        arguments.cancel_flag = cancel_flag.as_ptr() as u64;
        arguments.group_count = self.group_count;
        arguments.sets = std::array::from_fn(|set| sets[MAX_DESCRIPTOR_SETS - set..].as_ptr() as u64);
        arguments.dynamic_buffers[..descriptors.len()].copy_from_slice(&descriptors);
        let addresses: Vec<u64> = descriptors.iter().map(|descriptor| descriptor.address).collect();
        arguments.push_constants[..size_of_val(&addresses[..])].copy_from_slice(addresses.as_bytes());
        arguments.push_constants[ADDRESS_BYTES..].copy_from_slice(&self.push_constants);

        let mapped_code = Mapping::executable(&kernel.code);
        let code = &mapped_code.bytes()[..kernel.code.len()];
        let (runs, next) = (self.runs(threads), AtomicUsize::new(0));
        let work = |junk_seed: usize| {
            let len = (kernel.info.scratch_bytes as usize).next_multiple_of(KERNEL_ALIGNMENT);
            let mut mapping = Mapping::new(len);
            let start = mapping.bytes().len() - len;
            let scratch = &mut mapping.bytes_mut()[start..];
            let mut junk = None;
            while let Some(run) = runs.get(next.fetch_add(1, Ordering::Relaxed)) {
                junk.get_or_insert_with(|| {
                    Rng::with_seed(junk_seed as u64).fill(&mut scratch[..len.min(MAX_JUNK_BYTES)])
                });
                // SAFETY: code and scratch are aligned and whole, the arguments point at memory that outlives the
                // threads, and the caller vouches for the kernel.
                unsafe { enter(kernel.isa, code, &arguments, run, scratch.as_mut_ptr()) };
            }
        };
        thread::scope(|scope| (0..threads).for_each(|thread| drop(scope.spawn(move || work(threads * 16 + thread)))));
        buffers.iter().map(Guarded::content).collect()
    }

    /// One thread takes whole rows; more take pieces of them.
    fn runs(&self, threads: usize) -> Vec<GroupRun> {
        let mut rng = Rng::with_seed(threads as u64);
        let ([width, height, depth], [base_x, base_y, base_z]) = (self.group_count, self.base);
        let mut runs = Vec::new();
        for (y, z) in (0..depth).flat_map(|z| (0..height).map(move |y| (y, z))) {
            let mut x = 0;
            while x < width {
                let count = if threads == 1 { width } else { rng.u32(1..=(width - x).min(width.div_ceil(2))) };
                runs.push(GroupRun { first: [base_x + x, base_y + y, base_z + z], count });
                x += count;
            }
        }
        runs
    }
}

/// # Safety
///
/// As for `interpreter::run`, and the host can run code for `isa`.
unsafe fn enter(isa: Isa, code: &[u8], arguments: &KernelArguments, run: &GroupRun, scratch: *mut u8) {
    match isa {
        // SAFETY: the caller promises all that this asks.
        Isa::Interpreter { .. } => unsafe { interpreter::run(code, arguments, run, scratch) },
        // SAFETY: machine code starts with its entry point, and the caller promises what that needs.
        #[cfg(target_arch = "x86_64")]
        _ => unsafe {
            std::mem::transmute::<*const u8, scoria_core::abi::KernelEntry>(code.as_ptr())(arguments, run, scratch);
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => unreachable!("this host cannot run {isa:?}"),
    }
}

/// A buffer with padding around it, at one end of a mapping.
struct Guarded {
    mapping: Mapping,
    start: usize,
    len: usize,
}

impl Guarded {
    fn new(bytes: &[u8], at_start: bool) -> Self {
        let (len, room) = (bytes.len(), bytes.len().next_multiple_of(BUFFER_ALIGNMENT) + MEMORY_PADDING);
        let mut mapping = Mapping::new(MEMORY_PADDING + room);
        let all = mapping.bytes_mut();
        let start = if at_start { MEMORY_PADDING } else { all.len() - room };
        all[start - MEMORY_PADDING..start + room].fill(PADDING_BYTE);
        all[start..][..len].copy_from_slice(bytes);
        Self { mapping, start, len }
    }

    fn descriptor(&mut self) -> BufferDescriptor {
        let address = self.mapping.bytes_mut()[self.start..].as_mut_ptr() as u64;
        if self.len == 0 { BufferDescriptor::default() } else { BufferDescriptor { address, size: self.len as u64 } }
    }

    fn content(&self) -> Vec<u8> {
        let (before, rest) = self.mapping.bytes().split_at(self.start);
        let (content, after) = rest.split_at(self.len);
        let mut padding = before[self.start - MEMORY_PADDING..].iter().chain(&after[..MEMORY_PADDING]);
        assert!(padding.all(|&byte| byte == PADDING_BYTE), "the kernel wrote outside a buffer");
        content.to_vec()
    }
}
