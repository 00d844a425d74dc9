//! What a compile takes, as shaders grow: workspace, code, work and stack.

use std::mem::MaybeUninit;
use std::time::Duration;
use std::{env, fmt, ptr, thread};

use scoria_compiler_tests::gen9::PARTS;
use scoria_compiler_tests::random::Program;
use scoria_compiler_tests::{ISAS, seeds, spirv_source};
use scoria_core::abi::Isa;
use scoria_core::abi::gen9::Target;
use scoria_core::pipeline::{self, Debug, Error, Request, Source};
use spirv::{BuiltIn, Decoration, Op, StorageClass};

const PAGE_BYTES: usize = 4096;
const MAX_TOUCHED_BYTES_PER_INSTRUCTION: usize = 2048;
const LARGE_INSTRUCTIONS: usize = 500_000;
const STACK_BYTES: usize = 128 << 10;

fn targets() -> impl Iterator<Item = Isa> {
    ISAS.into_iter().chain([Isa::Gen9(Target::new(PARTS[0]))])
}

/// Writes a compute shader that keeps changing `x`.
#[derive(Default)]
struct Shader {
    words: Vec<u32>,
    instructions: usize,
    last_id: u32,
    label: u32,
    x: u32,
}

/// The ids that every shader has.
#[rustfmt::skip]
enum Id { Main = 1, Data, Index, Void, MainType, Bool, Uint, Array, Block, BlockPointer, Pointer, InputPointer, Zero, Seven }

impl Shader {
    fn write(instructions: usize, fill: fn(&mut Self, usize)) -> Vec<u32> {
        use Id::*;
        let (buffer, input) = (StorageClass::StorageBuffer as u32, StorageClass::Input as u32);
        let mut shader =
            Self { words: vec![spirv::MAGIC_NUMBER, 0x1_0300, 0, 0, 0], last_id: Seven as u32, ..Self::default() };
        let head: [(Op, &[u32]); 23] = [
            (Op::Capability, &[spirv::Capability::Shader as u32]),
            (Op::MemoryModel, &[0, 1]),
            (Op::EntryPoint, &[5, Main as u32, u32::from_le_bytes(*b"main"), 0, Index as u32]),
            (Op::ExecutionMode, &[Main as u32, spirv::ExecutionMode::LocalSize as u32, 32, 1, 1]),
            (Op::Decorate, &[Index as u32, Decoration::BuiltIn as u32, BuiltIn::LocalInvocationIndex as u32]),
            (Op::Decorate, &[Array as u32, Decoration::ArrayStride as u32, 4]),
            (Op::Decorate, &[Block as u32, Decoration::Block as u32]),
            (Op::MemberDecorate, &[Block as u32, 0, Decoration::Offset as u32, 0]),
            (Op::Decorate, &[Data as u32, Decoration::DescriptorSet as u32, 0]),
            (Op::Decorate, &[Data as u32, Decoration::Binding as u32, 0]),
            (Op::TypeVoid, &[Void as u32]),
            (Op::TypeFunction, &[MainType as u32, Void as u32]),
            (Op::TypeBool, &[Bool as u32]),
            (Op::TypeInt, &[Uint as u32, 32, 0]),
            (Op::TypeRuntimeArray, &[Array as u32, Uint as u32]),
            (Op::TypeStruct, &[Block as u32, Array as u32]),
            (Op::TypePointer, &[BlockPointer as u32, buffer, Block as u32]),
            (Op::TypePointer, &[Pointer as u32, buffer, Uint as u32]),
            (Op::TypePointer, &[InputPointer as u32, input, Uint as u32]),
            (Op::Constant, &[Uint as u32, Zero as u32, 0]),
            (Op::Constant, &[Uint as u32, Seven as u32, 7]),
            (Op::Variable, &[BlockPointer as u32, Data as u32, buffer]),
            (Op::Variable, &[InputPointer as u32, Index as u32, input]),
        ];
        head.into_iter().for_each(|(op, operands)| shader.emit(op, operands));
        shader.emit(Op::Function, &[Void as u32, Main as u32, 0, MainType as u32]);
        let entry = shader.id();
        shader.begin(entry);
        shader.x = shader.value(Op::Load, Uint, &[Index as u32]);
        fill(&mut shader, instructions);
        shader.store();
        shader.emit(Op::Return, &[]);
        shader.emit(Op::FunctionEnd, &[]);
        shader.words[3] = shader.id();
        shader.words
    }

    fn id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn emit(&mut self, op: Op, operands: &[u32]) {
        self.words.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.words.extend(operands);
        self.instructions += 1;
    }

    fn value(&mut self, op: Op, ty: Id, operands: &[u32]) -> u32 {
        let id = self.id();
        self.emit(op, &[&[ty as u32, id], operands].concat());
        id
    }

    fn begin(&mut self, label: u32) {
        self.emit(Op::Label, &[label]);
        self.label = label;
    }

    fn place(&mut self) -> u32 {
        self.value(Op::AccessChain, Id::Pointer, &[Id::Data as u32, Id::Zero as u32, self.x])
    }

    fn store(&mut self) {
        let place = self.place();
        self.emit(Op::Store, &[place, self.x]);
    }

    fn stir(&mut self) {
        let place = self.place();
        let loaded = self.value(Op::Load, Id::Uint, &[place]);
        let product = self.value(Op::IMul, Id::Uint, &[self.x, loaded]);
        let shifted = self.value(Op::ShiftRightLogical, Id::Uint, &[product, Id::Seven as u32]);
        self.x = self.value(Op::BitwiseXor, Id::Uint, &[shifted, self.x]);
    }

    /// Gives the arguments of [`Self::close_if`].
    fn open_if(&mut self) -> [u32; 3] {
        let (inside, merge, before) = (self.id(), self.id(), self.label);
        let condition = self.value(Op::UGreaterThan, Id::Bool, &[self.x, Id::Seven as u32]);
        self.emit(Op::SelectionMerge, &[merge, 0]);
        self.emit(Op::BranchConditional, &[condition, inside, merge]);
        self.begin(inside);
        [merge, self.x, before]
    }

    fn close_if(&mut self, [merge, x, before]: [u32; 3]) {
        let inside = self.label;
        self.emit(Op::Branch, &[merge]);
        self.begin(merge);
        self.x = self.value(Op::Phi, Id::Uint, &[x, before, self.x, inside]);
    }

    /// Gives the arguments of [`Self::close_loop`].
    fn open_loop(&mut self) -> [u32; 4] {
        let [header, body, latch, merge, next] = [(); 5].map(|()| self.id());
        let before = self.label;
        self.emit(Op::Branch, &[header]);
        self.begin(header);
        self.x = self.value(Op::Phi, Id::Uint, &[self.x, before, next, latch]);
        self.emit(Op::LoopMerge, &[merge, latch, 0]);
        self.emit(Op::Branch, &[body]);
        self.begin(body);
        [header, latch, merge, next]
    }

    fn close_loop(&mut self, [header, latch, merge, next]: [u32; 4]) {
        self.emit(Op::Branch, &[latch]);
        self.begin(latch);
        self.emit(Op::IAdd, &[Id::Uint as u32, next, self.x, Id::Seven as u32]);
        let condition = self.value(Op::UGreaterThan, Id::Bool, &[next, Id::Seven as u32]);
        self.emit(Op::BranchConditional, &[condition, header, merge]);
        self.begin(merge);
        self.x = next;
    }
}

/// Fresh pages, so that those that a compile touches can be counted.
struct Workspace(&'static mut [MaybeUninit<u8>]);

impl Workspace {
    fn new(bytes: usize) -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, and lasts until the slice is dropped.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE);
            Self(std::slice::from_raw_parts_mut(start.cast(), bytes))
        }
    }
}

fn touched_bytes(workspace: *mut [MaybeUninit<u8>]) -> usize {
    let mut pages = vec![0; workspace.len().div_ceil(PAGE_BYTES)];
    // SAFETY: there is a byte for each page, and the workspace is neither read nor written.
    assert_eq!(unsafe { libc::mincore(workspace.cast(), workspace.len(), pages.as_mut_ptr()) }, 0);
    pages.iter().filter(|&&page| page & 1 == 1).count() * PAGE_BYTES
}

/// A listing that notes what has been touched whenever a phase declares its bound.
struct Meter {
    workspace: *mut [MaybeUninit<u8>],
    declared: Vec<usize>,
    touched_before: Vec<usize>,
}

impl fmt::Write for Meter {
    fn write_str(&mut self, line: &str) -> fmt::Result {
        self.declared.push(line.split(' ').find_map(|word| word.parse().ok()).ok_or(fmt::Error)?);
        self.touched_before.push(touched_bytes(self.workspace));
        Ok(())
    }

    fn write_fmt(&mut self, line: fmt::Arguments) -> fmt::Result {
        self.write_str(&line.to_string())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's.
        unsafe { libc::munmap(self.0.as_mut_ptr().cast(), self.0.len()) };
    }
}

/// The core counts no steps, so its thread's own time stands for them. Other work on the machine is not in it.
fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: this only fills `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[derive(Clone, Copy, Debug)]
struct Cost {
    touched_bytes: usize,
    code_bytes: usize,
    time: Duration,
    /// The most that a phase declares, over what has been touched by its end.
    loosest_bound: f32,
}

fn request(source: Source, isa: Isa) -> Request {
    Request { source, isa, debug: Debug::BOUNDS, is_memory_padded: true }
}

fn compile(request: &Request, bytes: usize) -> Result<Cost, Error> {
    let (workspace, start) = (Workspace::new(bytes), processor_time());
    let mut meter = Meter { workspace: &raw mut *workspace.0, declared: Vec::new(), touched_before: Vec::new() };
    let code_bytes = pipeline::compile(request, workspace.0, &mut meter)?.code.len();
    let (time, touched_bytes) = (processor_time() - start, touched_bytes(meter.workspace));
    meter.touched_before.push(touched_bytes);
    // The interpreter has a phase in which no pass runs.
    let phases =
        meter.declared.iter().zip(meter.touched_before.windows(2)).filter(|(_, touched)| touched[1] > touched[0]);
    let loosest_bound = phases.map(|(&bound, touched)| bound as f32 / touched[1] as f32).reduce(f32::max).unwrap();
    Ok(Cost { time, touched_bytes, code_bytes, loosest_bound })
}

/// Ten times the instructions may take 15 times the memory, 20 times the code and 40 times the time. A square takes 100.
fn assert_linear(fill: fn(&mut Shader, usize)) {
    let sizes = &[5_000, 50_000, LARGE_INSTRUCTIONS][..if env::var_os("SCORIA_TEST_FULL").is_some() { 3 } else { 2 }];
    let check = move || {
        let shaders: Vec<_> = sizes.iter().map(|&size| Shader::write(size, fill)).collect();
        for isa in targets() {
            let mut smaller = None::<Cost>;
            for (size, words) in sizes.iter().zip(&shaders) {
                let request = request(spirv_source(words), isa);
                let bound = request.workspace_bytes();
                let cost = compile(&request, bound).unwrap_or_else(|error| panic!("{size} for {isa:?}: {error}"));
                println!("{size} for {isa:?}: {cost:?} of {bound} bytes");
                assert!(cost.touched_bytes < size * MAX_TOUCHED_BYTES_PER_INSTRUCTION);
                assert!(*size < LARGE_INSTRUCTIONS || cost.loosest_bound <= 4.0);
                if let Some(smaller) = smaller.replace(cost) {
                    assert!(
                        cost.touched_bytes < 15 * smaller.touched_bytes && cost.code_bytes < 20 * smaller.code_bytes
                    );
                    assert!(cost.time < 40 * smaller.time);
                }
            }
        }
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(check).unwrap().join().unwrap();
}

#[test]
fn straight_shaders() {
    assert_linear(|shader, size| {
        while shader.instructions < size {
            (0..4).for_each(|_| shader.stir());
            shader.store();
        }
    });
}

#[test]
fn branchy_shaders() {
    assert_linear(|shader, size| {
        while shader.instructions < size {
            let branch = shader.open_if();
            shader.stir();
            shader.store();
            shader.close_if(branch);
        }
    });
}

/// One tower, which is over ten thousand constructs high in the largest.
#[test]
fn nested_shaders() {
    assert_linear(|shader, size| {
        const INSTRUCTIONS_PER_FLOOR: usize = 24;
        let open = |_| {
            let floor = (shader.open_loop(), shader.open_if());
            shader.stir();
            floor
        };
        let floors: Vec<_> = (0..size / INSTRUCTIONS_PER_FLOOR).map(open).collect();
        for (repeat, branch) in floors.into_iter().rev() {
            shader.close_if(branch);
            shader.close_loop(repeat);
        }
    });
}

#[test]
fn random_programs_fit_the_bounds_that_they_declare() {
    for seed in seeds(30) {
        let text = Program::whole(seed).text;
        for request in targets().map(|isa| request(Source::IrText(&text), isa)) {
            let outcome = compile(&request, request.workspace_bytes());
            assert!(!matches!(outcome, Err(Error::Workspace(_))), "SCORIA_TEST_SEED={seed}: {outcome:?}");
        }
    }
}
