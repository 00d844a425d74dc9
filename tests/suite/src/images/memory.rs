//! Where images live: aliased memory, the host's own pages, and what the device will not make.

use memmap2::MmapMut;
use scoria_harness::{Gpu, Memory, image_info, vk};

use super::format::{Class, Format};
use super::probe::{self, Probe, Query};
use super::reference::Operation;
use super::texture::Kind::{Plane, Planes};
use super::texture::{Contents, Level, positions};
use super::trial::{check_fetches, check_sampling, every_texel, fetch_probes, lod_probes, sampler_for};
use super::{check_each, same_bytes};
use crate::case::{Cases, add_functions, assert_same, random_words, require};
use crate::glsl;

type Name = vk::Format;
type Usage = vk::ImageUsageFlags;

pub fn add(cases: &mut Cases) {
    add_functions!(cases => two_images_in_one_place, linear_image_over_a_buffer, reported_images_can_be_made);
    cases.add("imported_buffer", imported_buffer).imports();
    cases.add("imported_twice_and_unmapped", imported_twice_and_unmapped).imports();
    cases.add("end_of_an_import", end_of_an_import).imports();
    cases.add("imported_image", imported_image).imports();
    cases.add("unsupported_is_refused", unsupported_is_refused).scoria_only().logs(&["not supported"]);
}

fn any_contents(format: Format, size: [u32; 3]) -> Contents {
    let level = Level::new(format, size, positions(size).flat_map(|_| format.any_block()).collect());
    Contents { format, kind: Plane, levels: vec![level], swizzle: Default::default() }
}

/// What a shader stores through one image, a copy reads through the other.
fn two_images_in_one_place(gpu: &Gpu) {
    for usage in [Usage::empty(), Usage::COLOR_ATTACHMENT] {
        check_aliases(gpu, usage | Usage::STORAGE | Usage::TRANSFER_SRC);
    }
}

fn check_aliases(gpu: &Gpu, usage: Usage) {
    let (format, size) = (Format::of(Name::R32_UINT), [13, 6, 2]);
    let info = Planes.info(format, size).mip_levels(1).flags(vk::ImageCreateFlags::ALIAS).usage(usage);
    let needs = gpu.image_needs(info);
    let buffer = gpu.allocate(Memory::Device, (needs.size + needs.alignment) as usize).expect("vkAllocateMemory");
    let [first, second] = [0; 2].map(|_| gpu.image_over(info, &buffer, 1).expect("images refuse device-local memory"));
    let statement = "imageStore(image, q.place.xyz, q.texel)";
    for probe in Probe::in_both_forms(gpu, &["layout(r32ui) writeonly uimage2DArray image"], statement) {
        let queries: Vec<_> =
            positions(size).map(|at| Query { texel: [fastrand::u32(..); 4], ..Query::of_texel(at, 0) }).collect();
        probe.run(&[first.view(Planes.view_type()).storage()], &queries);
        let want: Vec<_> = queries.iter().flat_map(|query| query.texel[0].to_le_bytes()).collect();
        same_bytes(&second.read(second.region(0), want.len()), &want, "the other image").unwrap();
    }
}

/// Rows are where `vkGetImageSubresourceLayout` says, in each kind of memory that images can use.
fn linear_image_over_a_buffer(gpu: &Gpu) {
    let (format, size) = (Format::of(Name::R8G8B8A8_UNORM), [13, 6, 1]);
    let info = image_info(format.name, size).tiling(vk::ImageTiling::LINEAR);
    require(gpu.image_limits(info).is_ok(), "sampling of linear images");
    let (probes, needs) = (fetch_probes(gpu, Class::Float, Plane), gpu.image_needs(info));
    for memory in [Memory::Host, Memory::Device] {
        let buffer = gpu.upload_to(memory, &vec![0u8; (needs.alignment + needs.size) as usize]);
        let Some(image) = gpu.image_over(info, &buffer, 1) else { continue };
        let (contents, layout) = (any_contents(format, size), image.layout());
        for (row, bytes) in (0..).zip(contents.levels[0].bytes.chunks(4 * 13)) {
            buffer.write_at((needs.alignment + layout.offset + row * layout.row_pitch) as usize, bytes);
        }
        check_fetches(gpu, &probes, &image.view(Plane.view_type()), &contents).unwrap();
    }
}

/// The query and the format's features agree on each usage, and creation accepts the longest of each axis.
fn reported_images_can_be_made(gpu: &Gpu) {
    type Features = vk::FormatFeatureFlags;
    let usages = [
        (Usage::SAMPLED, Features::SAMPLED_IMAGE),
        (Usage::STORAGE, Features::STORAGE_IMAGE),
        (Usage::TRANSFER_DST, Features::TRANSFER_DST),
    ];
    check_each(Format::all(gpu), |format| {
        usages.iter().try_for_each(|&(usage, feature)| {
            let info = image_info(format.name, [1; 3]).usage(usage);
            match (gpu.image_limits(info), format.supports(gpu, feature)) {
                (Ok(limits), true) => {
                    let longest =
                        [info.extent.width(limits.max_extent.width), info.extent.height(limits.max_extent.height)];
                    let infos = longest.map(|extent| info.extent(extent).mip_levels(limits.max_mip_levels));
                    let mut infos = infos.into_iter().chain([info.array_layers(limits.max_array_layers)]);
                    infos
                        .all(|info| gpu.image_needs(info).size > 0)
                        .then_some(())
                        .ok_or("an image needs no memory".into())
                }
                (Err(vk::Result::ERROR_FORMAT_NOT_SUPPORTED), false) => Ok(()),
                (limits, has) => Err(format!("for {usage:?} the query gives {limits:?}, but the feature is {has}")),
            }
        })
    });
}

fn unsupported_is_refused(gpu: &Gpu) {
    let sound = image_info(Name::R8G8B8A8_UNORM, [4, 4, 1]);
    let unsupported = [
        sound.format(Name::ASTC_4X4_UNORM_BLOCK),
        sound.format(Name::G8_B8R8_2PLANE_420_UNORM),
        sound.format(Name::UNDEFINED),
        sound.format(Name::from_raw(-7)),
        sound.format(Name::BC1_RGB_UNORM_BLOCK).usage(Usage::STORAGE),
        sound.format(Name::D16_UNORM).usage(Usage::COLOR_ATTACHMENT),
        sound.usage(Usage::DEPTH_STENCIL_ATTACHMENT),
        sound.flags(vk::ImageCreateFlags::SPARSE_BINDING),
        sound.tiling(vk::ImageTiling::DRM_FORMAT_MODIFIER_EXT),
    ];
    for info in unsupported {
        assert_eq!(gpu.image_limits(info).err(), Some(vk::Result::ERROR_FORMAT_NOT_SUPPORTED), "{info:?}");
    }
    let limits = gpu.image_limits(sound).expect("vkGetPhysicalDeviceImageFormatProperties");
    let most = limits.max_extent;
    let huge = sound.extent(most).array_layers(limits.max_array_layers);
    assert!(
        4 * u64::from(most.width) * u64::from(most.height) * u64::from(huge.array_layers) > limits.max_resource_size
    );
    assert!(!limits.sample_counts.contains(vk::SampleCountFlags::TYPE_64));
    let past_a_limit = [
        sound.extent(sound.extent.width(most.width + 1)),
        sound.extent(sound.extent.height(u32::MAX)),
        sound.extent(sound.extent.width(0)),
        sound.extent(sound.extent.depth(2)),
        sound.array_layers(limits.max_array_layers + 1),
        sound.mip_levels(limits.max_mip_levels + 1),
        sound.samples(vk::SampleCountFlags::TYPE_64),
        huge,
    ];
    for info in unsupported.into_iter().chain(past_a_limit) {
        assert!(gpu.try_image(info).is_err(), "an image was made from {info:?}");
    }
    gpu.image(sound);
}

const PAGE: usize = 4096;

/// Pages that lie between two which nothing may touch.
struct Fenced(MmapMut);

impl Fenced {
    fn new(gpu: &Gpu, bytes: &[u8]) -> Self {
        require(gpu.extensions.contains(&vk::EXT_EXTERNAL_MEMORY_HOST_NAME), "VK_EXT_external_memory_host");
        let mut pages = MmapMut::map_anon(bytes.len() + 2 * PAGE).expect("cannot map pages");
        pages[PAGE..][..bytes.len()].copy_from_slice(bytes);
        for fence in [0, PAGE + bytes.len()] {
            // SAFETY: the page is within the mapping, and only `start` is used from here on.
            assert_eq!(unsafe { libc::mprotect(pages.as_mut_ptr().add(fence).cast(), PAGE, libc::PROT_NONE) }, 0);
        }
        Self(pages)
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(PAGE)
    }
}

/// Each side sees the other's writes with no copy between. The last invocations are the only ones active in their row.
fn imported_buffer(gpu: &Gpu) {
    const WORDS: usize = 2 * PAGE / 4;
    let source = "layout(local_size_x = 29) in;
        layout(binding = 0) buffer Data { uint words[]; };
        void main() { uint i = gl_GlobalInvocationID.x; if (i < words.length()) words[i] = words[i] * 3 + i; }";
    let mut words = random_words(WORDS);
    let mut pages = Fenced::new(gpu, zerocopy::IntoBytes::as_bytes(&words[..]));
    let start = pages.start();
    // SAFETY: the extension is there, and the pages are writable and are dropped after the buffer.
    let buffer = unsafe { gpu.import(Default::default(), start, 4 * WORDS) }.expect("cannot import the pages");
    words[WORDS - 1] = 77;
    // SAFETY: the word is in the pages, and the device is idle.
    unsafe { start.cast::<u32>().add(WORDS - 1).write(77) };
    gpu.compute(&glsl::compile(gpu, source), &[buffer.storage()], &[], [WORDS.div_ceil(29) as u32, 1, 1]);
    let want: Vec<_> = (0..).zip(words).map(|(index, word)| word.wrapping_mul(3).wrapping_add(index)).collect();
    // SAFETY: the pages hold this many words, and the device is idle again.
    assert_same(unsafe { std::slice::from_raw_parts(start.cast::<u32>(), WORDS) }, &want, "the host's pages");
}

/// Two imports share their pages. Once both are freed the pages may go.
fn imported_twice_and_unmapped(gpu: &Gpu) {
    let (words, other) = (random_words(PAGE / 4), gpu.zeroed(PAGE));
    let mut pages = Fenced::new(gpu, &[0; PAGE]);
    // SAFETY: the extension is there, and the pages are writable and are dropped after the buffers.
    let [first, second] =
        [0; 2].map(|_| unsafe { gpu.import(Default::default(), pages.start(), PAGE) }.expect("no import"));
    let (source, all) = (gpu.upload(&words), [vk::BufferCopy::default().size(PAGE as u64)]);
    gpu.run(|commands| _ = commands.copy(&source, &first, &all).barrier().copy(&second, &other, &all));
    assert_same(&other.read(), &words, "what came through the pages");
    drop((first, second, pages));
    gpu.run(|commands| _ = commands.fill(&other, 0, PAGE as u64, 7));
    assert_same(&other.read(), &[7u32; PAGE / 4], "a later fill");
}

/// A load of a byte or two must not be widened over the end of the pages, nor a vector of them over either end.
fn end_of_an_import(gpu: &Gpu) {
    let probes = Probe::evaluating(gpu, &["usamplerBuffer image"], "texelFetch(image, q.place.x)");
    let formats = [Name::R8_UINT, Name::R16_UINT, Name::R8G8B8_UINT, Name::R32G32B32A32_UINT].map(Format::of);
    let has_texels = |format: &Format| {
        gpu.format_properties(format.name).buffer_features.contains(vk::FormatFeatureFlags::UNIFORM_TEXEL_BUFFER)
    };
    check_each(formats.into_iter().filter(has_texels), |&format| {
        let contents = any_contents(format, [(3 * PAGE / format.bytes) as u32, 1, 1]);
        let mut pages = Fenced::new(gpu, &contents.levels[0].bytes);
        // SAFETY: the extension is there, and the pages are writable and are dropped after the buffer.
        let buffer = unsafe { gpu.import(vk::BufferUsageFlags::UNIFORM_TEXEL_BUFFER, pages.start(), 3 * PAGE) };
        let buffer = buffer.expect("cannot import the pages");
        let view = buffer.texels(format.name, 0, vk::WHOLE_SIZE);
        let (mut queries, mut bounds) = every_texel(gpu, &contents);
        let middle = 20..queries.len() - 21;
        queries.drain(middle.clone());
        bounds.drain(middle);
        probe::check(&probes, &[view.uniform()], Class::Unsigned, &queries, &bounds)
    });

    let source = "layout(local_size_x = 13) in;
        layout(binding = 0) readonly buffer Data { uint8_t bytes[]; };
        layout(binding = 1) writeonly buffer Results { uvec2 results[]; };
        void main() {
            uint i = gl_LocalInvocationID.x;
            results[i] = uvec2(bytes[bytes.length() - 13 + i], bytes[bytes.length() - 1 - i * i]);
        }";
    let bytes: Vec<_> = (0..PAGE).map(|_| fastrand::u8(..)).collect();
    let (mut pages, results) = (Fenced::new(gpu, &bytes), gpu.zeroed(8 * 13));
    // SAFETY: as above.
    let buffer = unsafe { gpu.import(Default::default(), pages.start(), PAGE) }.expect("cannot import the pages");
    gpu.compute(&glsl::compile(gpu, source), &[buffer.storage(), results.storage()], &[], [1; 3]);
    let want: Vec<_> = (0..13).map(|i| [bytes[PAGE - 13 + i], bytes[PAGE - 1 - i * i]].map(u32::from)).collect();
    assert_same(&results.read(), &want, "the last bytes");
}

/// The image fills the pages, so a filter that reads beside its first or last texel would leave them.
fn imported_image(gpu: &Gpu) {
    let (format, size) = (Format::of(Name::R8G8B8A8_UNORM), [256, 4, 1]);
    let contents = any_contents(format, size);
    let mut pages = Fenced::new(gpu, &[0; PAGE]);
    let kind = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
    let mut external = vk::ExternalMemoryImageCreateInfo::default().handle_types(kind);
    let info = image_info(format.name, size).tiling(vk::ImageTiling::LINEAR).push_next(&mut external);
    require(gpu.image_needs(info).size == PAGE as u64, "linear images without padding");
    // SAFETY: the extension is there, and the pages are writable and are dropped after the buffer.
    let buffer = unsafe { gpu.import(Default::default(), pages.start(), PAGE) }.expect("cannot import the pages");
    let image = gpu.image_over(info, &buffer, 0).expect("images refuse imported memory");
    buffer.write(&contents.levels[0].bytes);
    let (view, probes) = (image.view(Plane.view_type()), lod_probes(gpu, Class::Float, Plane));
    check_each([0, 4, 8, 12, 16], |&round| {
        check_sampling(gpu, &probes, (&view, &contents), sampler_for(gpu, format, round), Operation::default())
    });
}
