//! Runs a kernel as the engine would, but in memory that shows up stray accesses.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{array, iter, thread};

use fastrand::Rng;
use scoria_core::abi::{
    BufferDescriptor, DescriptorTable, GroupRun, HOST_LOCK_BYTES, IMCI_BUFFER_ALIGNMENT, Isa, KERNEL_ALIGNMENT,
    KernelArguments, MAX_DESCRIPTOR_SETS, MAX_PUSH_CONSTANT_BYTES, MEMORY_PADDING,
};
use scoria_core::ir::interpreter;
use scoria_model_knc::Access;
use scoria_os_linux::host::isa;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::Compiled;
use crate::mapping::Mapping;
use crate::model::{Model, is_modelled};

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
    /// Takes the place of the first addresses, for a shader whose push constants start at zero.
    pub over_addresses: Vec<u8>,
    pub base: [u32; 3],
    pub group_count: [u32; 3],
    pub cancelled: bool,
    /// A bit for each buffer that a card reaches across the link.
    pub in_host_memory: u32,
}

/// What runs a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Host,
    Model,
}

impl Runner {
    /// The host where it can, or else a model.
    pub fn best(isa: Isa) -> Option<Self> {
        if isa::missing_feature(isa).is_none() { Some(Self::Host) } else { is_modelled(isa).then_some(Self::Model) }
    }
}

pub struct Outcome {
    pub buffers: Vec<Vec<u8>>,
    /// Only a model counts them.
    pub instructions: u64,
}

impl Dispatch {
    pub fn new(buffers: Vec<Vec<u8>>, group_count: [u32; 3]) -> Self {
        Self {
            buffers,
            push_constants: [0; _],
            over_addresses: Vec::new(),
            base: [0; 3],
            group_count,
            cancelled: false,
            in_host_memory: 0,
        }
    }

    /// Gives the buffers as the kernel leaves them when the host runs it.
    ///
    /// # Safety
    ///
    /// As for [`Self::run_on`].
    pub unsafe fn run(&self, kernel: &Compiled, threads: usize) -> Vec<Vec<u8>> {
        // SAFETY: the caller promises all that this asks.
        unsafe { self.run_on(Runner::Host, kernel, threads) }.expect("only a model reports faults").buffers
    }

    /// The number of threads also seeds the lengths of the runs, the junk in scratch memory, and which end of each
    /// buffer is exactly [`MEMORY_PADDING`] from a guard page. On a model, both ends are.
    ///
    /// # Safety
    ///
    /// The runner can run the kernel's code. On the host, the kernel names no buffer that is missing, and stays
    /// within the buffers when it uses their addresses.
    pub unsafe fn run_on(&self, runner: Runner, kernel: &Compiled, threads: usize) -> Result<Outcome, String> {
        let on_card = kernel.isa == Isa::Imci;
        let place = |(index, bytes): (usize, &Vec<u8>)| {
            let alignment = if on_card { IMCI_BUFFER_ALIGNMENT as usize } else { BUFFER_ALIGNMENT };
            let map =
                if on_card && self.in_host_memory >> index & 1 != 0 { Mapping::in_host_memory } else { Mapping::new };
            Guarded::new(bytes, alignment, (index + threads).is_multiple_of(2), map)
        };
        let buffers: Vec<_> = self.buffers.iter().enumerate().map(place).collect();
        let descriptors: Vec<_> = buffers.iter().map(Guarded::descriptor).collect();
        let table = |bytes: &[u8]| Guarded::new(bytes, BUFFER_ALIGNMENT, threads.is_multiple_of(2), Mapping::new);
        let sets = table([&[BufferDescriptor::default(); MAX_DESCRIPTOR_SETS], &descriptors[..]].concat().as_bytes());
        let cancel_flag = table(u32::from(self.cancelled).as_bytes());
        let locks = Mapping::new(if on_card { HOST_LOCK_BYTES } else { 0 });

        let mut arguments = self.arguments(&descriptors, sets.address());
        (arguments.cancel_flag, arguments.host_locks) = (cancel_flag.address(), locks.bytes().as_ptr() as u64);
        let (arguments, runs) = (table(arguments.as_bytes()), table(self.runs(threads).as_bytes()));
        let mapped_code = Mapping::executable(&kernel.code);
        let code = &mapped_code.bytes()[..kernel.code.len()];
        // SAFETY: each range lies in a mapping of its own, which outlives the model.
        let model = (runner == Runner::Model).then(|| unsafe {
            let model = Model::new(kernel.isa, code);
            [&sets, &cancel_flag, &arguments, &runs].iter().for_each(|table| model.lend(table.padded(), Access::READ));
            let writable = buffers.iter().map(Guarded::padded).chain([locks.bytes()]);
            writable.for_each(|bytes| model.lend(bytes, Access::READ | Access::WRITE));
            model
        });

        let (runs, next) = (<[GroupRun]>::ref_from_bytes(runs.bytes()).expect("they are runs"), AtomicUsize::new(0));
        let len = (kernel.info.scratch_bytes as usize).next_multiple_of(KERNEL_ALIGNMENT);
        let work = |(number, mapping): (usize, &mut Mapping)| {
            let mut runs = iter::from_fn(|| runs.get(next.fetch_add(1, Ordering::Relaxed))).peekable();
            let start = mapping.bytes().len() - len;
            let scratch = &mut mapping.bytes_mut()[start..];
            if runs.peek().is_some() {
                Rng::with_seed((threads * 16 + number) as u64).fill(&mut scratch[..len.min(MAX_JUNK_BYTES)]);
            }
            if let Some(model) = &model {
                // SAFETY: the mapping outlives the threads.
                unsafe { model.lend(scratch, Access::READ | Access::WRITE) };
                return model.run(arguments.address(), runs, scratch.as_mut_ptr() as u64);
            }
            let arguments = KernelArguments::ref_from_bytes(arguments.bytes()).expect("they are arguments");
            // SAFETY: code and scratch are aligned and whole, the arguments point at memory that outlives the
            // threads, and the caller vouches for the kernel.
            runs.for_each(|run| unsafe { enter(kernel.isa, code, arguments, run, scratch.as_mut_ptr()) });
            Ok(0)
        };
        let mut scratches: Vec<_> = (0..threads).map(|_| Mapping::new(len)).collect();
        let instructions = thread::scope(|scope| {
            let workers: Vec<_> = scratches.iter_mut().enumerate().map(|own| scope.spawn(move || work(own))).collect();
            workers.into_iter().map(|worker| worker.join().expect("no worker panics")).sum::<Result<u64, String>>()
        })?;
        Ok(Outcome { buffers: buffers.iter().map(Guarded::content).collect(), instructions })
    }

    fn arguments(&self, descriptors: &[BufferDescriptor], sets: u64) -> KernelArguments {
        let mut arguments = KernelArguments::new_zeroed();
        arguments.group_count = self.group_count;
        arguments.sets =
            array::from_fn(|set| sets + ((MAX_DESCRIPTOR_SETS - set) * size_of::<BufferDescriptor>()) as u64);
        arguments.dynamic_buffers[..descriptors.len()].copy_from_slice(descriptors);
        let addresses: Vec<u64> = descriptors.iter().map(|descriptor| descriptor.address).collect();
        arguments.push_constants[..size_of_val(&addresses[..])].copy_from_slice(addresses.as_bytes());
        arguments.push_constants[..self.over_addresses.len()].copy_from_slice(&self.over_addresses);
        arguments.push_constants[ADDRESS_BYTES..].copy_from_slice(&self.push_constants);
        arguments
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
                runs.push(GroupRun {
                    first: [base_x + x, base_y + y, base_z + z],
                    count,
                    is_alone: (threads == 1).into(),
                });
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
    fn new(bytes: &[u8], alignment: usize, at_start: bool, map: fn(usize) -> Mapping) -> Self {
        let (len, room) = (bytes.len(), bytes.len().next_multiple_of(alignment) + MEMORY_PADDING);
        let mut mapping = map(MEMORY_PADDING + room);
        let all = mapping.bytes_mut();
        let start = if at_start { MEMORY_PADDING } else { all.len() - room };
        all[start - MEMORY_PADDING..start + room].fill(PADDING_BYTE);
        all[start..][..len].copy_from_slice(bytes);
        Self { mapping, start, len }
    }

    fn padded(&self) -> &[u8] {
        &self.mapping.bytes()[self.start - MEMORY_PADDING..self.start + self.len + MEMORY_PADDING]
    }

    fn bytes(&self) -> &[u8] {
        &self.padded()[MEMORY_PADDING..][..self.len]
    }

    fn address(&self) -> u64 {
        self.bytes().as_ptr() as u64
    }

    fn descriptor(&self) -> BufferDescriptor {
        BufferDescriptor { address: if self.len == 0 { 0 } else { self.address() }, size: self.len as u64 }
    }

    fn content(&self) -> Vec<u8> {
        let mut padding = self.padded()[..MEMORY_PADDING].iter().chain(&self.padded()[MEMORY_PADDING + self.len..]);
        assert!(padding.all(|&byte| byte == PADDING_BYTE), "the kernel wrote outside a buffer");
        self.bytes().to_vec()
    }
}
