//! Descriptor sets and push constants.

use scoria_harness::{Binding, Gpu, vk};

use crate::case::{Cases, add_functions, assert_same, random_words, require};
use crate::glsl;

/// The greatest offset alignment that a device may ask for, in words.
const ALIGNED: usize = 64;

/// The array element that an invocation uses.
type Element = fn(usize) -> usize;

pub fn add(cases: &mut Cases) {
    let indices: [(&str, &str, Element); 3] = [
        ("constant", "2", |_| 2),
        ("uniform", "gl_WorkGroupID.x", |i| i / 10),
        ("varying", "nonuniformEXT(i % 4)", |i| i % 4),
    ];
    for (name, code, index) in indices {
        cases.add(format!("array_with_{name}_index"), move |gpu| array(gpu, code, index));
    }
    add_functions!(cases => dynamic_offsets, several_sets, updates_and_copies, aliased_bindings);
    add_functions!(cases => push_constants, narrow_push_constants);
    cases.add("pushed_descriptors", pushed_descriptors).needs(vk::KHR_PUSH_DESCRIPTOR_NAME);
}

/// Each dispatch has what was pushed before it, and a push leaves the other bindings as they were.
fn pushed_descriptors(gpu: &Gpu) {
    let source = "layout(local_size_x = 20) in;
        layout(binding = 0) buffer Sums { uint sums[]; };
        layout(binding = 1) buffer Terms { uint terms[]; };
        void main() { sums[gl_LocalInvocationID.x] += terms[gl_LocalInvocationID.x]; }";
    let terms = [(); 2].map(|()| random_words(20));
    let (inputs, sums) = (terms.each_ref().map(|words| gpu.upload(words)), [(); 2].map(|()| gpu.zeroed(4 * 20)));
    let first = [sums[0].storage(), inputs[0].storage()];
    let set = gpu.pushed_set(&first);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&set]);
    gpu.run(|commands| {
        commands.bind(&pipeline, &[]).push_set(0, &first).dispatch([1; 3]).barrier();
        commands.push_set(1, &[inputs[1].storage()]).dispatch([1; 3]);
        commands.push_set(0, &[sums[1].storage()]).dispatch([1; 3]);
    });
    assert_same(&sums[0].read(), &Vec::from_iter((0..20).map(|i| terms[0][i].wrapping_add(terms[1][i]))), "first sums");
    assert_same(&sums[1].read(), &terms[1], "second sums");
}

fn array(gpu: &Gpu, code: &str, index: Element) {
    require(gpu.features.v10.shader_storage_buffer_array_dynamic_indexing == vk::TRUE, "indexing of buffer arrays");
    let source = format!(
        "layout(local_size_x = 10) in;
        layout(binding = 0) buffer Data {{ uint words[]; }} data[4];
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            data[{code}].words[i] += data[{code}].words[40] + data[gl_WorkGroupID.x].words.length();
        }}"
    );
    let mut contents: Vec<_> = (0..4).map(|element| random_words(41 + element)).collect();
    let buffers: Vec<_> = contents.iter().map(|words| gpu.upload(words)).collect();
    let binding = Binding::array(buffers.iter().map(|buffer| buffer.storage()));
    gpu.compute(&glsl::compile(gpu, &source), &[binding], &[], [4, 1, 1]);
    for i in 0..40 {
        let words = &mut contents[index(i)];
        words[i] = words[i].wrapping_add(words[40]).wrapping_add(41 + i as u32 / 10);
    }
    buffers.iter().zip(contents).for_each(|(buffer, words)| assert_same(&buffer.read(), &words, "an element's words"));
}

fn dynamic_offsets(gpu: &Gpu) {
    let source = "layout(binding = 0) uniform Constant { uint value; } constants[2];
        layout(binding = 1) buffer Fixed { uint fixedValue; };
        layout(binding = 2) buffer Results { uint results[]; };
        void main() {
            results[0] = constants[0].value; results[1] = constants[1].value;
            results[2] = fixedValue; results[3] = results.length();
        }";
    let data = random_words(8 * ALIGNED);
    let (input, results) = (gpu.upload(&data), gpu.zeroed(4 * 4 * ALIGNED));
    let constants = Binding::array([0, 256].map(|offset| input.uniform().range(offset, 16).dynamic()));
    let set =
        gpu.descriptor_set(&[constants, input.storage().range(512, 4), results.storage().range(256, 20).dynamic()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&set]);
    let blocks = [[5, 0, 0], [1, 6, 2], [0, 3, 1]];
    gpu.run(|commands| {
        commands.bind(&pipeline, &[]);
        for blocks in blocks {
            commands.bind_set(0, &set, &blocks.map(|block| 256 * block as u32)).dispatch([1, 1, 1]);
        }
    });
    let mut expected = vec![0; 4 * ALIGNED];
    for [first, second, target] in blocks {
        let values = [data[first * ALIGNED], data[(1 + second) * ALIGNED], data[2 * ALIGNED], 5];
        expected[(1 + target) * ALIGNED..][..4].copy_from_slice(&values);
    }
    assert_same(&results.read(), &expected, "results");
}

/// Binding one set, or another pipeline with the same layout, leaves the other sets bound.
fn several_sets(gpu: &Gpu) {
    let source = |operator: char| {
        format!(
            "layout(set = 0, binding = 0) buffer Total {{ uint total; }};
            layout(set = 1, binding = 1) uniform A {{ uint a; }};
            layout(set = 3, binding = 1) uniform B {{ uint b; }};
            void main() {{ total = total * 100 + a {operator} b; }}"
        )
    };
    let (total, numbers) = (gpu.zeroed(4), [2u32, 3, 7].map(|number| gpu.upload(&[number])));
    let output = gpu.descriptor_set(&[total.storage()]);
    let [two, three, seven] = numbers.each_ref().map(|number| gpu.descriptor_set(&[total.storage(), number.uniform()]));
    let [add, multiply] =
        ['+', '*'].map(|operator| gpu.pipeline(&glsl::compile(gpu, &source(operator)), &[&output, &two, &two, &two]));
    gpu.run(|commands| {
        commands.bind(&add, &[&output, &two, &seven, &three]).dispatch([1, 1, 1]).barrier();
        commands.bind_set(1, &seven, &[]).dispatch([1, 1, 1]).barrier();
        commands.bind(&multiply, &[]).dispatch([1, 1, 1]);
    });
    assert_eq!(total.read::<u32>(), [5 * 10_000 + 10 * 100 + 21]);
}

fn updates_and_copies(gpu: &Gpu) {
    let source = "layout(binding = 0) uniform Digit { uint value; } digits[3];
        layout(binding = 1) buffer Number { uint number; };
        void main() { number = 100 * digits[0].value + 10 * digits[1].value + digits[2].value; }";
    let (number, digits) = (gpu.zeroed(4), [0u32, 1, 2, 3, 4, 5].map(|digit| gpu.upload(&[digit])));
    let array = |values: &[usize]| Binding::array(values.iter().map(|&digit| digits[digit].uniform()));
    let [first, second] = [[1, 2, 3], [0, 0, 0]].map(|values| gpu.descriptor_set(&[array(&values), number.storage()]));
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&first]);
    let read = |set| {
        gpu.run(|commands| _ = commands.bind(&pipeline, &[set]).dispatch([1, 1, 1]));
        number.read::<u32>()[0]
    };
    assert_eq!(read(&first), 123);
    second.copy_from(&first, 0, 2);
    first.update(0, 1, &array(&[4, 5]));
    assert_eq!([read(&first), read(&second)], [145, 120]);
}

fn aliased_bindings(gpu: &Gpu) {
    let source = "layout(local_size_x = 20) in;
        layout(binding = 0) coherent buffer A { uint a[]; };
        layout(binding = 1) coherent buffer B { uint b[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            a[i] = i;
            memoryBarrierBuffer();
            b[i] += 5;
            memoryBarrierBuffer();
            a[i] *= 2;
        }";
    let data = gpu.zeroed(80);
    gpu.compute(&glsl::compile(gpu, source), &[data.storage(), data.storage()], &[], [1, 1, 1]);
    assert_eq!(data.read::<u32>(), (0..20).map(|i| 2 * (i + 5)).collect::<Vec<_>>());
}

/// Each dispatch sees the values of its own time, and a partial update keeps the rest.
fn push_constants(gpu: &Gpu) {
    let source = "layout(local_size_x = 31) in;
        layout(binding = 0) buffer Results { uint results[][31]; };
        layout(push_constant) uniform Params { uint row; uint words[31]; };
        void main() { results[row][gl_LocalInvocationID.x] = words[gl_LocalInvocationID.x]; }";
    let (first, patch, results) = (random_words(31), random_words(3), gpu.zeroed(2 * 31 * 4));
    let set = gpu.descriptor_set(&[results.storage()]);
    let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&set]);
    gpu.run(|commands| {
        commands.bind(&pipeline, &[&set]).push(4, &first).push(0, &[0u32]).dispatch([1, 1, 1]);
        commands.push(0, &[1u32]).push(116, &patch).dispatch([1, 1, 1]).push(0, &[0u32; 32]);
    });
    assert_same(&results.read(), &[&first, &first[..28], &patch].concat(), "words");
}

fn narrow_push_constants(gpu: &Gpu) {
    let source = "layout(binding = 0) buffer Results { ivec4 results; };
        layout(push_constant) uniform Params { layout(offset = 5) int8_t a; uint16_t b; double c; float16_t d; };
        void main() { results = ivec4(a, b, c, d); }";
    let (results, minus_three) = (gpu.zeroed(16), (-3f64).to_bits());
    let words = [0, 0x1234_fe00, minus_three as u32, (minus_three >> 32) as u32, 0x4500];
    gpu.compute(&glsl::compile(gpu, source), &[results.storage()], &words, [1, 1, 1]);
    assert_eq!(results.read::<i32>(), [-2, 0x1234, -3, 5]);
}
