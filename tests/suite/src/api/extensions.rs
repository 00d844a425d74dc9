//! Optional features of the API, and limits above the least that Vulkan allows.

use std::time::Duration;
use std::{fs, thread};

use scoria_harness::{Binding, Gpu, Memory, Submission, vk};

use super::Digits;
use crate::case::{Cases, add_functions, assert_same, random_words, require};
use crate::glsl;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => variable_descriptor_counts, foreign_cache_data_is_ignored);
    cases.add("long_sets_cost_what_is_written", long_sets_cost_what_is_written).scoria_only();
    for (name, excess) in [("end_of_the_longest_range", 0), ("a_longer_range_is_cut_short", 4)] {
        cases.add(name, move |gpu| end_of_the_longest_range(gpu, excess)).scoria_only();
    }
    cases.add("null_buffers", null_buffers).robust().needs(vk::EXT_ROBUSTNESS2_NAME);
    cases.add("null_image_queries", null_image_queries).robust().needs(vk::EXT_ROBUSTNESS2_NAME);
    // The validation layers may be older than these two.
    cases.add("layout_without_an_image", layout_without_an_image).scoria_only().needs(vk::KHR_MAINTENANCE5_NAME);
    cases.add("binding_by_stage", binding_by_stage).scoria_only().needs(vk::KHR_MAINTENANCE6_NAME);
    cases.add("memory_budget", memory_budget).scoria_only().needs(vk::EXT_MEMORY_BUDGET_NAME);
    cases.add("calibrated_timestamps", calibrated_timestamps).needs(vk::EXT_CALIBRATED_TIMESTAMPS_NAME);
}

/// Sets of different lengths serve one pipeline.
fn variable_descriptor_counts(gpu: &Gpu) {
    require(gpu.features.v12.descriptor_binding_variable_descriptor_count == vk::TRUE, "variable descriptor counts");
    let source = "layout(local_size_x = 37) in;
        layout(binding = 0) buffer Results { uint results[]; };
        layout(binding = 1) buffer Word { uint value; } words[];
        layout(push_constant) uniform Params { uint count; };
        void main() { uint i = gl_LocalInvocationID.x; results[i] = words[nonuniformEXT(i % count)].value; }";
    let (values, results) = (random_words(20), gpu.zeroed(4 * 37));
    let buffers: Vec<_> = values.iter().map(|&value| gpu.upload(&[value])).collect();
    for upper_bound in [20, 50_000] {
        let array = |count| Binding::array(buffers.iter().take(count).map(|buffer| buffer.storage()));
        let sets =
            [1, 7, 20].map(|count| (count, gpu.descriptor_set(&[results.storage(), array(count).up_to(upper_bound)])));
        let pipeline = gpu.pipeline(&glsl::compile(gpu, source), &[&sets[0].1]);
        for (count, set) in &sets {
            gpu.run(|commands| _ = commands.bind(&pipeline, &[set]).push(0, &[*count as u32]).dispatch([1; 3]));
            assert_same(&results.read(), &(0..37).map(|i| values[i % count]).collect::<Vec<_>>(), "results");
        }
    }
}

fn long_sets_cost_what_is_written(gpu: &Gpu) {
    const DESCRIPTORS: u32 = 1 << 20;
    require(gpu.properties.device_type == vk::PhysicalDeviceType::CPU, "memory that is not pinned");
    // Mapped and resident, of the whole process.
    let mebibytes = || -> [u64; 2] {
        let pages = fs::read_to_string("/proc/self/statm").expect("cannot read the process's size");
        std::array::from_fn(|field| pages.split(' ').nth(field).unwrap().parse::<u64>().unwrap() >> 8)
    };
    let kind = vk::DescriptorType::SAMPLED_IMAGE;
    let bindings = [vk::DescriptorSetLayoutBinding::default().descriptor_type(kind).descriptor_count(DESCRIPTORS)];
    let sizes = [vk::DescriptorPoolSize { ty: kind, descriptor_count: 40 * DESCRIPTORS }];
    let pool = vk::DescriptorPoolCreateInfo::default().flags(vk::DescriptorPoolCreateFlags::FREE_DESCRIPTOR_SET);
    let (device, layout) = (&gpu.device, vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
    // SAFETY: the pool has room for the sets, and each is freed once.
    unsafe {
        let layouts = [device.create_descriptor_set_layout(&layout, None).unwrap(); 40];
        let pool = device.create_descriptor_pool(&pool.max_sets(40).pool_sizes(&sizes), None).unwrap();
        let [mapped, resident] = mebibytes();
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        let mut sets = device.allocate_descriptor_sets(&info).unwrap();
        // Each set may touch a huge page at either end.
        assert!(mebibytes()[1] < resident + 200, "{:?} MiB, from {resident}", mebibytes());
        fastrand::shuffle(&mut sets);
        device.free_descriptor_sets(pool, &sets).unwrap();
        assert!(mebibytes()[0] < mapped + 32, "{:?} MiB, from {mapped}", mebibytes());
        device.destroy_descriptor_pool(pool, None);
        device.destroy_descriptor_set_layout(layouts[0], None);
    }
}

fn end_of_the_longest_range(gpu: &Gpu, excess: usize) {
    const BYTES: usize = 1 << 31;
    let source = "layout(local_size_x = 32) in;
        layout(binding = 0) coherent buffer Long { uint words[]; };
        layout(binding = 1) buffer Results { uint results[]; };
        void main() {
            uint i = gl_LocalInvocationID.x, first = words.length() - 32;
            words[first + i] = first + i;
            memoryBarrierBuffer();
            barrier();
            results[i] = words[first + (i ^ 5)];
        }";
    assert!(gpu.properties.limits.max_storage_buffer_range as usize >= BYTES);
    let long = gpu.allocate(Memory::Device, BYTES + excess);
    require(long.is_ok(), "2 GiB of memory");
    let (long, results) = (long.unwrap(), gpu.zeroed(4 * 32));
    gpu.compute(&glsl::compile(gpu, source), &[long.storage(), results.storage()], &[], [1; 3]);
    assert_eq!(results.read::<u32>(), (0..32).map(|i| (BYTES / 4) as u32 - 32 + (i ^ 5)).collect::<Vec<_>>());
}

fn null_buffers(gpu: &Gpu) {
    let source = "layout(local_size_x = 20) in;
        layout(binding = 0) buffer Results { uvec4 results[]; };
        layout(binding = 1) uniform Constants { uvec4 constants[20]; };
        layout(binding = 2) coherent buffer Words { uint words[]; };
        layout(binding = 3) uniform utextureBuffer texels;
        void main() {
            uint i = gl_LocalInvocationID.x;
            words[i] = 9;
            memoryBarrierBuffer();
            results[i] = uvec4(constants[i].y, words[i], words.length(), texelFetch(texels, int(i)).x + textureSize(texels));
        }";
    use vk::DescriptorType as Type;
    let results = gpu.upload(&[1u32; 80]);
    let nulls = [Type::UNIFORM_BUFFER, Type::STORAGE_BUFFER, Type::UNIFORM_TEXEL_BUFFER].map(Binding::null);
    gpu.compute(&glsl::compile(gpu, source), &[&[results.storage()], &nulls[..]].concat(), &[], [1; 3]);
    assert_same(&results.read(), &[0u32; 80], "results");
}

fn null_image_queries(gpu: &Gpu) {
    let source = "layout(local_size_x = 3) in;
        layout(binding = 0) buffer Results { ivec4 results[]; };
        layout(binding = 1) uniform texture2D plain;
        layout(binding = 2) uniform texture2DMS multisampled;
        void main() {
            int i = int(gl_LocalInvocationID.x);
            results[i] = ivec4(textureSize(plain, i), textureQueryLevels(plain), textureSamples(multisampled));
        }";
    let (results, null) = (gpu.upload(&[1u32; 12]), Binding::null(vk::DescriptorType::SAMPLED_IMAGE));
    gpu.compute(&glsl::compile(gpu, source), &[results.storage(), null.clone(), null], &[], [1; 3]);
    assert_eq!(results.read::<u32>(), [0; 12]);
}

fn layout_without_an_image(gpu: &Gpu) {
    let info = vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(vk::Format::R8G8B8A8_UNORM)
        .extent(vk::Extent3D { width: 37, height: 11, depth: 1 })
        .mip_levels(3)
        .array_layers(2)
        .samples(vk::SampleCountFlags::TYPE_1)
        .tiling(vk::ImageTiling::LINEAR)
        .usage(vk::ImageUsageFlags::TRANSFER_SRC);
    let which = vk::ImageSubresource { aspect_mask: vk::ImageAspectFlags::COLOR, mip_level: 1, array_layer: 1 };
    // SAFETY: the image is used only here.
    let real = unsafe {
        let image = gpu.device.create_image(&info, None).unwrap();
        let layout = gpu.device.get_image_subresource_layout(image, which);
        gpu.device.destroy_image(image, None);
        layout
    };
    let numbers = |layout: vk::SubresourceLayout| [layout.offset, layout.size, layout.row_pitch, layout.array_pitch];
    assert!(real.offset > 0 && real.row_pitch >= 4 * 18);
    assert_eq!(numbers(gpu.planned_layout(&info, which)), numbers(real));
}

fn binding_by_stage(gpu: &Gpu) {
    let digits = Digits::new(gpu);
    gpu.run(|commands| {
        gpu.bind_by_stage(commands, &digits.pipeline, &digits.set, &[7]);
        commands.bind(&digits.pipeline, &[]).dispatch([Digits::GROUPS, 1, 1]);
    });
    assert_eq!(digits.value(), 7);
}

fn memory_budget(gpu: &Gpu) {
    const BYTES: usize = 3 << 20;
    for memory in [Memory::Host, Memory::Device] {
        let small = gpu.allocate(memory, 64).unwrap();
        let [before, budget] = gpu.heap_budget(&small);
        assert!(before > 0 && budget > before + BYTES as u64, "{before} bytes are used, of {budget}");
        let large = gpu.allocate(memory, BYTES).unwrap();
        assert_eq!(gpu.heap_budget(&small)[0], before + BYTES as u64);
        drop(large);
        assert_eq!(gpu.heap_budget(&small)[0], before);
    }
}

/// The clock is that of queries, runs as the host's does, and can be read while the queue is held up.
fn calibrated_timestamps(gpu: &Gpu) {
    let (pool, gate, fence) = (gpu.timestamps(1), gpu.timeline(0), gpu.fence());
    let commands = gpu.record(|commands| _ = commands.reset_timestamps(&pool, 1).write_timestamp(&pool, 0));
    gpu.submit(&Submission::of(&commands).wait(&gate, 1), Some(&fence));
    let [start, host_start, early_slack] = gpu.calibrated_timestamps();
    thread::sleep(Duration::from_millis(50));
    gate.signal(1);
    fence.wait();
    let [end, host_end, late_slack] = gpu.calibrated_timestamps();
    let query = pool.get(0).expect("the query is not available");
    assert!(start < query && query <= end, "{query} is not between {start} and {end}");
    let nanoseconds = ((end - start) as f64 * f64::from(gpu.properties.limits.timestamp_period)) as u64;
    let (host, slack) = (host_end - host_start, early_slack + late_slack);
    assert!(nanoseconds.abs_diff(host) <= slack + host / 100, "{nanoseconds} ns on the device, {host} on the host");
}

fn foreign_cache_data_is_ignored(gpu: &Gpu) {
    let reload = |data: &[u8]| {
        // SAFETY: the cache is used only here.
        unsafe {
            let info = vk::PipelineCacheCreateInfo::default().initial_data(data);
            let cache = gpu.device.create_pipeline_cache(&info, None).expect("the data was not ignored");
            let saved = gpu.device.get_pipeline_cache_data(cache).unwrap();
            gpu.device.destroy_pipeline_cache(cache, None);
            saved
        }
    };
    let empty = reload(&[]);
    assert_eq!(empty[16..32], gpu.properties.pipeline_cache_uuid);
    for byte in 0..32 {
        let mut foreign = [&empty[..], &[0xff; 100]].concat();
        foreign[byte] ^= 0x81;
        assert_eq!([reload(&empty[..byte]), reload(&foreign)], [&empty[..]; 2], "cut or changed at byte {byte}");
    }
}
