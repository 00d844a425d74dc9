//! Transfers that change no bits, and the speed of memory that bounds them.

use std::num::NonZero;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use scoria_bench::kernels::{Size, grid};
use scoria_harness::vk::{Extent3D, Format, ImageCopy, ImageUsageFlags, Offset3D};
use scoria_harness::{Buffer, Gpu, Image};

use super::{blank, erase};
use crate::workload::{self, Batch, Prepared, Workload, timed};

const LARGE_SIDE: usize = 4096;
pub const LARGE_TRANSFER_BYTES: usize = LARGE_SIDE * LARGE_SIDE * size_of::<u32>();

fn side(size: Size) -> usize {
    size.pick(64, LARGE_SIDE)
}

/// A different word for each texel, and none of them zero.
fn numbered(side: usize) -> Vec<u32> {
    (1..=(side * side) as u32).collect()
}

fn square(gpu: &Gpu, side: usize) -> Image<'_> {
    blank(gpu, Format::R8G8B8A8_UNORM, [side; 2], 1, ImageUsageFlags::SAMPLED)
}

fn holding<'g>(gpu: &'g Gpu, side: usize, words: &[u32]) -> Image<'g> {
    let image = square(gpu, side);
    image.write(image.region(0), words);
    image
}

pub fn buffer_to_image(gpu: &Gpu, size: Size) -> Prepared<'_> {
    let expected = numbered(side(size));
    let (source, target) = (gpu.upload(&expected), square(gpu, side(size)));
    let batch = Batch::new(gpu, |commands| _ = commands.copy_to_image(&source, &target, &[target.region(0)]));
    Transfer::to_image(batch, source, target, expected)
}

pub fn image_to_buffer(gpu: &Gpu, size: Size) -> Prepared<'_> {
    let expected = numbered(side(size));
    let (source, buffer) = (holding(gpu, side(size), &expected), gpu.zeroed(size_of_val(expected.as_slice())));
    let batch = Batch::new(gpu, |commands| _ = commands.copy_from_image(&source, &buffer, &[source.region(0)]));
    Ok(Box::new(Transfer { batch, _source: source, image: None, buffer, expected }))
}

pub fn image_to_image(gpu: &Gpu, size: Size) -> Prepared<'_> {
    between_images(gpu, side(size), 0, [[0, 0]; 2])
}

/// A part of one image to another place in a second, so that no row follows on from the last.
pub fn image_region(gpu: &Gpu, size: Size) -> Prepared<'_> {
    between_images(gpu, side(size), 40, [[5, 30], [19, 7]])
}

/// Copies a square between images that are `margin` wider and taller, from the first corner to the second.
fn between_images(gpu: &Gpu, side: usize, margin: usize, [from, to]: [[usize; 2]; 2]) -> Prepared<'_> {
    let (whole, words) = (side + margin, numbered(side + margin));
    let (source, target) = (holding(gpu, whole, &words), square(gpu, whole));
    let offset = |[x, y]: [usize; 2]| Offset3D { x: x as i32, y: y as i32, z: 0 };
    let region = ImageCopy {
        src_subresource: source.layers(0),
        src_offset: offset(from),
        dst_subresource: target.layers(0),
        dst_offset: offset(to),
        extent: Extent3D { width: side as u32, height: side as u32, depth: 1 },
    };
    let batch = Batch::new(gpu, |commands| _ = commands.copy_image(&source, &target, &[region]));
    let expected = grid([whole; 2], |x, y| {
        let (x, y) = (x.wrapping_sub(to[0]), y.wrapping_sub(to[1]));
        if x < side && y < side { words[(from[1] + y) * whole + from[0] + x] } else { 0 }
    });
    Transfer::to_image(batch, source, target, expected)
}

pub fn fill_buffer(gpu: &Gpu, size: Size) -> Prepared<'_> {
    Ok(Box::new(workload::Transfer::fill(gpu, side(size).pow(2) * size_of::<u32>())))
}

pub fn clear_image(gpu: &Gpu, size: Size) -> Prepared<'_> {
    let (target, bytes) = (square(gpu, side(size)), [51, 102, 204, 255]);
    let colour = bytes.map(|byte| (f32::from(byte) / 255.0).to_bits());
    let batch = Batch::new(gpu, |commands| _ = commands.clear(&target, target.range(), colour));
    Transfer::to_image(batch, (), target, vec![u32::from_le_bytes(bytes); side(size).pow(2)])
}

struct Transfer<'g, Source> {
    batch: Batch<'g>,
    _source: Source,
    /// The target, if that is an image. It is read back through the buffer, which otherwise is the target.
    image: Option<Image<'g>>,
    buffer: Buffer<'g>,
    expected: Vec<u32>,
}

impl<'g, Source: 'g> Transfer<'g, Source> {
    fn to_image(batch: Batch<'g>, source: Source, target: Image<'g>, expected: Vec<u32>) -> Prepared<'g> {
        let buffer = batch.gpu.zeroed(size_of_val(expected.as_slice()));
        Ok(Box::new(Self { batch, _source: source, image: Some(target), buffer, expected }))
    }
}

impl<Source> Workload for Transfer<'_, Source> {
    fn run(&mut self) -> Duration {
        self.batch.run()
    }

    fn check(&mut self) -> Result<()> {
        let gpu = self.batch.gpu;
        gpu.run(|commands| _ = commands.fill(&self.buffer, 0, self.buffer.size() as u64, 0));
        self.image.iter().for_each(|image| erase(gpu, image, 0));
        self.batch.run();
        if let Some(image) = &self.image {
            gpu.run(|commands| _ = commands.copy_from_image(image, &self.buffer, &[image.region(0)]));
        }
        ensure!(self.buffer.read::<u32>() == self.expected, "wrong contents");
        Ok(())
    }
}

/// The C library's `memcpy`, with an equal share for each of the machine's threads.
pub struct Memcpy {
    source: Vec<u8>,
    target: Vec<u8>,
}

impl Memcpy {
    pub fn new(bytes: usize) -> Self {
        // Neither is zero, so that every page is really there.
        Self { source: vec![1; bytes], target: vec![2; bytes] }
    }

    pub fn run(&mut self) -> Duration {
        let share = self.source.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
        let mut shares = self.target.chunks_mut(share).zip(self.source.chunks(share));
        let own = shares.next();
        timed(|| {
            thread::scope(|scope| {
                shares.for_each(|(target, source)| _ = scope.spawn(|| target.copy_from_slice(source)));
                own.into_iter().for_each(|(target, source)| target.copy_from_slice(source));
            });
        })
    }
}
