//! Buffer device addresses.

use scoria_harness::Gpu;

use crate::case::{Cases, add_functions, assert_same, random_words};
use crate::glsl;

const COUNT: usize = 75;

const FRAME: &str = "layout(local_size_x = 25) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
layout(buffer_reference) buffer Node;
layout(buffer_reference, buffer_reference_align = 16) buffer Node { Node next; uint value; };
#define I gl_GlobalInvocationID.x
";

pub fn add(cases: &mut Cases) {
    add_functions!(cases => arithmetic, linked_lists, chosen_by_invocation, null_is_not_loaded);
}

/// Runs with no descriptor set, and the addresses as push constants.
fn run(gpu: &Gpu, source: &str, addresses: &[u64]) {
    let pipeline = gpu.pipeline(&glsl::compile(gpu, &format!("{FRAME}{source}")), &[]);
    gpu.run(|commands| _ = commands.bind(&pipeline, &[]).push(0, addresses).dispatch([3, 1, 1]));
}

fn arithmetic(gpu: &Gpu) {
    glsl::require_addresses(gpu);
    let source = "layout(push_constant) uniform Params { Words source; Word target; };
        void main() {
            uint indexed = source.at[I];
            uint offset = Word(uint64_t(source) + 8 * I + 4).value;
            uint backwards = Words(uint64_t(source) + 4 * 149).at[-int(I)];
            Word(uvec2(target + I)).value = indexed ^ offset << 1 ^ backwards << 2 ^ source.at[3];
        }";
    let data = random_words(2 * COUNT);
    let (input, target) = (gpu.upload(&data), gpu.zeroed(4 * COUNT));
    run(gpu, source, &[input.address(), target.address()]);
    let expected: Vec<_> = (0..COUNT).map(|i| data[i] ^ data[2 * i + 1] << 1 ^ data[149 - i] << 2 ^ data[3]).collect();
    assert_same(&target.read(), &expected, "results");
}

fn linked_lists(gpu: &Gpu) {
    glsl::require_addresses(gpu);
    let source = "layout(push_constant) uniform Params { Node nodes; Words sums; };
        void main() {
            uint sum = 0;
            for (Node node = nodes + I; uvec2(node) != uvec2(0); node = node.next) sum += node.value;
            sums.at[I] = sum;
        }";
    let (nodes, sums) = (gpu.zeroed(16 * COUNT), gpu.zeroed(4 * COUNT));
    let (mut contents, mut expected) = (Vec::new(), Vec::<u32>::new());
    for i in 0..COUNT {
        let (next, value) = ((i % 9 != 0).then(|| fastrand::usize(..i)), fastrand::u32(..1000));
        contents.push([next.map_or(0, |next| nodes.address() + 16 * next as u64), value.into()]);
        expected.push(value + next.map_or(0, |next| expected[next]));
    }
    nodes.write(&contents);
    run(gpu, source, &[nodes.address(), sums.address()]);
    assert_same(&sums.read(), &expected, "sums");
}

fn chosen_by_invocation(gpu: &Gpu) {
    glsl::require_addresses(gpu);
    let source = "layout(push_constant) uniform Params { Words lists[3]; };
        void append(Words list) { list.at[1 + atomicAdd(list.at[0], 1)] = I; }
        void main() { append(I < 10 ? lists[0] : lists[1 + I % 2]); }";
    let lists = [(); 3].map(|()| gpu.zeroed(4 * COUNT));
    run(gpu, source, &lists.each_ref().map(|list| list.address()));
    for (index, list) in (0..).zip(lists) {
        let words = list.read::<u32>();
        let mut entries = words[1..][..words[0] as usize].to_vec();
        entries.sort_unstable();
        let expected: Vec<_> = (0..COUNT as u32).filter(|&i| index == if i < 10 { 0 } else { 1 + i % 2 }).collect();
        assert_eq!(entries, expected, "list {index}");
    }
}

/// The loads are uniform and invariant, so they tempt a compiler to hoist them.
fn null_is_not_loaded(gpu: &Gpu) {
    glsl::require_addresses(gpu);
    let source = "layout(push_constant) uniform Params { Words nothing; Words counts; };
        void main() {
            uint count = counts.at[I], sum = 1;
            for (uint n = 0; n < count; n++) sum += nothing.at[0] + nothing.at[I];
            if (count > 0) nothing.at[1] = sum;
            counts.at[I] = sum + (uvec2(nothing) != uvec2(0) ? nothing.at[2] : 1);
        }";
    let counts = gpu.zeroed(4 * COUNT);
    run(gpu, source, &[0, counts.address()]);
    assert_eq!(counts.read::<u32>(), [2; COUNT]);
}
