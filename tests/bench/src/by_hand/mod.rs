//! Six kernels and two scenes in hand-written AVX-512, as a ceiling for what a compiler could make of them.

mod kernels;
mod lanes;
mod scenes;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use scoria_bench::job::Job;
use scoria_bench::kernels::{KERNELS, Size};
use zerocopy::IntoBytes;

use crate::scenes::{Frame, SCENES, Sprite, frame_size, sprites};
use crate::worker::Failure;
use crate::workload::{Prepared, Task, Workload, timed};

type Compute = unsafe fn(&[u32], &mut [&mut [u32]]);
type Draw = unsafe fn(&mut [u32], [usize; 2], &[Sprite]);

const COMPUTED: [(&str, Compute); 6] = [
    ("saxpy", kernels::saxpy),
    ("matmul", kernels::matmul),
    ("reduce", kernels::reduce),
    ("nbody", kernels::nbody),
    ("hash", kernels::hash),
    ("mandelbrot", kernels::mandelbrot),
];
const DRAWN: [(&str, Draw); 2] = [("overdraw", scenes::overdraw), ("maths", scenes::maths)];

fn find<T: Copy>(list: &[(&str, T)], name: &str) -> Option<T> {
    list.iter().find(|row| row.0 == name && is_x86_feature_detected!("avx512f")).map(|row| row.1)
}

pub fn has(task: Task) -> bool {
    match task {
        Task::Kernel(index, Size::Large) => find(&COMPUTED, KERNELS[index].name).is_some(),
        Task::Scene(index, Size::Large) => find(&DRAWN, SCENES[index].0).is_some(),
        _ => false,
    }
}

pub fn prepare(task: Task) -> Prepared<'static> {
    let lacking = || Failure::Lacks("code by hand".into());
    Ok(match task {
        Task::Kernel(index, size) => {
            let (code, job) = (find(&COMPUTED, KERNELS[index].name).ok_or_else(lacking)?, KERNELS[index].job(size));
            let buffers = job.arguments.iter().map(|argument| Aligned::new(argument.contents.len() / 4)).collect();
            Box::new(Kernel { code, job, buffers })
        }
        Task::Scene(index, size) => {
            let (code, size) = (find(&DRAWN, SCENES[index].0).ok_or_else(lacking)?, frame_size(size));
            Box::new(Scene { code, size, pixels: Aligned::new((size[0] * size[1]) as usize), sprites: sprites() })
        }
        _ => return Err(lacking()),
    })
}

/// Words that start on a cache line.
struct Aligned(Vec<u32>);

impl Aligned {
    fn new(words: usize) -> Self {
        Self(vec![0; words + lanes::LANES])
    }

    fn range(&self) -> std::ops::Range<usize> {
        let skipped = self.0.as_ptr().align_offset(4 * lanes::LANES);
        skipped..skipped + self.0.len() - lanes::LANES
    }

    fn words(&self) -> &[u32] {
        &self.0[self.range()]
    }

    fn words_mut(&mut self) -> &mut [u32] {
        let range = self.range();
        &mut self.0[range]
    }
}

/// On a thread of the pool, which then need not wake for each run.
fn timed_in_pool(work: impl FnOnce() + Send) -> Duration {
    rayon::scope(|_| timed(work))
}

struct Kernel {
    code: Compute,
    job: Job,
    buffers: Vec<Aligned>,
}

impl Workload for Kernel {
    fn run(&mut self) -> Duration {
        let (code, push) = (self.code, &self.job.push_constants);
        let mut buffers = Vec::from_iter(self.buffers.iter_mut().map(Aligned::words_mut));
        // SAFETY: `find` gives code only where the processor has AVX-512.
        timed_in_pool(|| unsafe { code(push, &mut buffers) })
    }

    fn check(&mut self) -> Result<()> {
        for (buffer, argument) in self.buffers.iter_mut().zip(&self.job.arguments) {
            buffer.words_mut().as_mut_bytes().copy_from_slice(&argument.contents);
        }
        self.run();
        self.job.check(|binding| self.buffers[binding].words().as_bytes().into())
    }
}

struct Scene {
    code: Draw,
    size: [u32; 2],
    pixels: Aligned,
    sprites: Vec<Sprite>,
}

impl Workload for Scene {
    fn run(&mut self) -> Duration {
        // SAFETY: `find` gives code only where the processor has AVX-512.
        timed_in_pool(|| unsafe {
            (self.code)(self.pixels.words_mut(), self.size.map(|side| side as usize), &self.sprites)
        })
    }

    /// A driver judges the picture.
    fn check(&mut self) -> Result<()> {
        self.run();
        Ok(())
    }

    fn save(&self, path: &Path) -> Result<()> {
        Frame { size: self.size, pixels: self.pixels.words().iter().map(|pixel| pixel.to_le_bytes()).collect() }
            .save(path)
    }
}
