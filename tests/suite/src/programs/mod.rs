//! Small programs, each with a reference in Rust that says what one invocation must compute.

mod assembly;
mod barriers;
mod built_ins;
mod control_flow;
mod extensions;
mod specialisation;
mod subgroups;
mod variables;

use scoria_harness::{Gpu, Specialisation, shader};

use crate::case::{Cases, assert_same};
use crate::glsl;

/// Below a vector, an odd size, whole vectors, and whole vectors with a remainder.
const GROUP_SIZES: [usize; 4] = [3, 13, 64, 101];
const GROUPS: usize = 7;
/// What a result holds until it is written.
const UNWRITTEN: u32 = 0xdead_beef;

/// A program defines `uint f(uint x)`. Every `x` is below 1,000, so that references need not wrap.
const FRAME: &str = "
layout(local_size_x_id = 0) in;
layout(binding = 0) buffer Inputs { uint inputs[]; };
layout(binding = 1) coherent buffer Results { uint results[]; };
#define SIZE gl_WorkGroupSize.x
#define LOCAL gl_LocalInvocationID.x
#define GLOBAL gl_GlobalInvocationID.x
#define FIRST inputs[gl_WorkGroupID.x * SIZE]
uint f(uint x);
void main() { results[GLOBAL] = f(inputs[GLOBAL]); }
";

pub fn add(cases: &mut Cases) {
    control_flow::add(cases.subject("control_flow"));
    variables::add(cases.subject("variables"));
    barriers::add(cases.subject("barriers"));
    subgroups::add(cases.subject("subgroups"));
    extensions::add(cases.subject("extensions"));
    assembly::add(cases.subject("assembly"));
    specialisation::add(cases.subject("specialisation"));
    built_ins::add(cases.subject("built_ins"));
}

#[derive(Clone, Copy)]
struct Invocation<'a> {
    x: u32,
    local: usize,
    /// The `x` of each invocation in the group. The shader calls the first of them `FIRST`.
    group: &'a [u32],
}

impl Invocation<'_> {
    /// The `x` of the invocation this many places on, around the group.
    fn ahead(self, places: usize) -> u32 {
        self.group[(self.local + places) % self.group.len()]
    }
}

type Reference = fn(Invocation<'_>) -> u32;

/// Checks a program as glslang leaves it, with variables and calls, and as spirv-opt does, with phis.
fn program(cases: &mut Cases, name: &str, source: &str, reference: Reference) {
    let source = source.to_owned();
    let compile = move |gpu: &Gpu| glsl::compile(gpu, &format!("{FRAME}{source}"));
    let plain = compile.clone();
    cases.add(name, move |gpu| check(gpu, &plain(gpu), reference));
    cases.add(format!("{name}::optimised"), move |gpu| check(gpu, &shader::optimised(&compile(gpu)), reference));
}

fn check(gpu: &Gpu, spirv: &[u32], reference: Reference) {
    for size in GROUP_SIZES {
        let (inputs, results) = run::<1>(gpu, spirv, size);
        let expected: Vec<_> = (inputs.chunks(size))
            .flat_map(|group| (0..size).map(move |local| [reference(Invocation { x: group[local], local, group })]))
            .collect();
        assert_same(&results, &expected, format_args!("groups of {size}"));
    }
}

/// Runs groups of `size` on random inputs, and returns those with each invocation's `N` results.
fn run<const N: usize>(gpu: &Gpu, spirv: &[u32], size: usize) -> (Vec<u32>, Vec<[u32; N]>) {
    let mut values: Vec<_> = (0..size * GROUPS).map(|_| fastrand::u32(..1000)).collect();
    // One group in which a branch that could diverge does not.
    values[..size].fill(fastrand::u32(..1000));
    let (inputs, results) = (gpu.upload(&values), gpu.upload(&vec![[UNWRITTEN; N]; values.len()]));
    let set = gpu.descriptor_set(&[inputs.storage(), results.storage()]);
    let constants = Specialisation::default().constant(0, size as u32);
    let pipeline = gpu.try_pipeline(spirv, &[&set], &constants).expect("the driver refused the shader");
    gpu.run(|commands| _ = commands.bind(&pipeline, &[&set]).dispatch([GROUPS as u32, 1, 1]));
    (values, results.read())
}
