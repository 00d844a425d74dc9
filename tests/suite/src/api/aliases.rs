//! Memory that is only read by one name and written by another. A driver that copies what is read must notice.

use scoria_harness::{Gpu, vk};

use crate::case::{Cases, add_functions, assert_same, random_words};
use crate::glsl;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => read_and_written_in_one_dispatch, read_after_each_kind_of_write, written_by_address);
}

/// The ranges overlap only in part, and start at different places.
fn read_and_written_in_one_dispatch(gpu: &Gpu) {
    let source = "layout(local_size_x = 32) in;
        layout(binding = 0) coherent readonly buffer Whole { uint whole[]; };
        layout(binding = 1) coherent writeonly buffer Part { uint part[]; };
        layout(binding = 2) writeonly buffer Seen { uint seen[]; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            part[i] = whole[64 + i] + whole[i % 64];
            memoryBarrierBuffer();
            barrier();
            seen[i] = whole[64 + (i ^ 1)];
        }";
    let mut words = random_words(64 + 320 + 9);
    let (data, seen) = (gpu.upload(&words), gpu.zeroed(4 * 320));
    let bindings = [data.storage(), data.storage().range(256, 4 * 320), seen.storage()];
    gpu.compute(&glsl::compile(gpu, source), &bindings, &[], [10, 1, 1]);
    (0..320).for_each(|i| words[64 + i] = words[64 + i].wrapping_add(words[i % 64]));
    assert_same(&data.read(), &words, "the buffer");
    assert_same(&seen.read(), &(0..320).map(|i| words[64 + (i ^ 1)]).collect::<Vec<_>>(), "what was seen");
}

const WATCHER: &str = "layout(binding = 0) uniform Constant { uint constant; };
    layout(binding = 1) readonly buffer Stored { uint stored; };
    layout(binding = 2) buffer Log { uint count; uint entries[]; };
    void main() { entries[count++] = constant; entries[count++] = stored; }";

/// The same set stays bound throughout, so only the barriers tell that its memory has changed.
fn read_after_each_kind_of_write(gpu: &Gpu) {
    let writer = "layout(binding = 1) buffer Stored { uint stored; }; void main() { stored += 1; }";
    let (value, other, log) = (gpu.upload(&[1u32; 4]), gpu.upload(&[5u32]), gpu.zeroed(4 * 11));
    let set = gpu.descriptor_set(&[value.uniform(), value.storage(), log.storage()]);
    let [watcher, writer] = [WATCHER, writer].map(|source| gpu.pipeline(&glsl::compile(gpu, source), &[&set]));
    gpu.run(|commands| {
        commands.bind(&watcher, &[&set]).dispatch([1; 3]).barrier();
        commands.bind(&writer, &[]).dispatch([1; 3]).barrier().bind(&watcher, &[]).dispatch([1; 3]).barrier();
        commands.fill(&value, 0, 4, 3).barrier().dispatch([1; 3]).barrier();
        commands.update(&value, 0, &[4]).barrier().dispatch([1; 3]).barrier();
        commands.copy(&other, &value, &[vk::BufferCopy::default().size(4)]).barrier().dispatch([1; 3]);
    });
    assert_eq!(log.read::<u32>(), [10, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]);
}

/// No descriptor shows that the memory is written.
fn written_by_address(gpu: &Gpu) {
    glsl::require_addresses(gpu);
    let writer = "layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
        layout(push_constant) uniform Params { Word word; };
        void main() { word.value *= 7; }";
    let (value, log) = (gpu.upload(&[1u32; 4]), gpu.zeroed(4 * 7));
    let set = gpu.descriptor_set(&[value.uniform(), value.storage(), log.storage()]);
    let [watcher, writer] = [WATCHER, writer].map(|source| gpu.pipeline(&glsl::compile(gpu, source), &[&set]));
    gpu.run(|commands| {
        commands.bind(&watcher, &[&set]).push(0, &[value.address()]);
        for _ in 0..3 {
            commands.bind(&watcher, &[]).dispatch([1; 3]).barrier().bind(&writer, &[]).dispatch([1; 3]).barrier();
        }
    });
    assert_eq!(log.read::<u32>(), [6, 1, 1, 7, 7, 49, 49]);
}
