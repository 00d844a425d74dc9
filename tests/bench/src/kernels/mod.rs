//! The kernels: each pairs a shader in `kernels/` with its inputs and a reference written in Rust.

mod arithmetic;
mod divergent;
mod irregular;
mod packed;
mod shared;
mod streaming;

use std::ops::Range;

use fastrand::Rng;
use scoria_harness::{Features, shader, vk};
use serde::{Deserialize, Serialize};

use crate::job::Job;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Size {
    Small,
    Large,
}

impl Size {
    pub fn pick<T>(self, small: T, large: T) -> T {
        match self {
            Self::Small => small,
            Self::Large => large,
        }
    }
}

pub struct Kernel {
    pub class: &'static str,
    pub name: &'static str,
    source: &'static str,
    build: fn(Size, &mut Rng) -> Job,
}

macro_rules! kernels {
    ($($class:ident: $($name:ident),+;)+) => {
        &[$($(Kernel {
            class: stringify!($class),
            name: stringify!($name),
            source: include_str!(concat!("../../kernels/", stringify!($name), ".comp")),
            build: $class::$name,
        }),+),+]
    };
}

pub const KERNELS: &[Kernel] = kernels! {
    streaming: saxpy, particles, stencil;
    shared: matmul, reduce, scan;
    arithmetic: nbody, black_scholes, hash;
    divergent: mandelbrot, raymarch, collatz;
    irregular: histogram, spmv, bfs;
    packed: rgba_blend, q4_matvec, int8_gemm;
};

impl Kernel {
    pub fn spirv(&self) -> Vec<u32> {
        shader::glsl_for("vulkan1.1", self.source)
    }

    pub fn job(&self, size: Size) -> Job {
        (self.build)(size, &mut Rng::with_seed(1))
    }

    /// A feature that the shader needs and the device lacks.
    pub fn missing_feature(&self, features: &Features) -> Option<&'static str> {
        let needs = [
            ("GL_EXT_shader_16bit_storage", "storageBuffer16BitAccess", features.v11.storage_buffer16_bit_access),
            ("GL_EXT_shader_8bit_storage", "storageBuffer8BitAccess", features.v12.storage_buffer8_bit_access),
        ];
        let missing = needs.iter().find(|(extension, _, has)| self.source.contains(extension) && *has == vk::FALSE);
        missing.map(|&(_, feature, _)| feature)
    }
}

fn floats(rng: &mut Rng, count: usize, range: Range<f32>) -> Vec<f32> {
    (0..count).map(|_| range.start + rng.f32() * (range.end - range.start)).collect()
}

fn words(rng: &mut Rng, count: usize, range: Range<u32>) -> Vec<u32> {
    (0..count).map(|_| rng.u32(range.clone())).collect()
}

/// `value(x, y)` for every cell, row by row.
pub fn grid<T>([width, height]: [usize; 2], value: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..width * height).map(|i| value(i % width, i / width)).collect()
}
