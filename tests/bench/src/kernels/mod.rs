//! The kernels: each pairs a shader in `kernels/` with its inputs and a reference written in Rust.

mod arithmetic;
mod divergent;
mod hlsl;
mod irregular;
mod optimised;
mod packed;
mod shared;
mod slang;
mod streaming;
mod wgsl;

use std::ops::Range;

use fastrand::Rng;
use scoria_harness::{Features, vk};
use serde::{Deserialize, Serialize};

use crate::compilers;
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
    compile: fn(&str) -> Vec<u32>,
    build: fn(Size, &mut Rng) -> Job,
}

macro_rules! kernels {
    ($($class:ident, $ending:literal, $compile:ident: $($name:ident),+;)+) => {
        &[$($(Kernel {
            class: stringify!($class),
            name: stringify!($name),
            source: include_str!(concat!("../../kernels/", stringify!($name), ".", $ending)),
            compile: compilers::$compile,
            build: $class::$name,
        }),+),+]
    };
}

pub const KERNELS: &[Kernel] = kernels! {
    streaming, "comp", glsl: saxpy, particles, stencil;
    shared, "comp", glsl: matmul, reduce, scan;
    arithmetic, "comp", glsl: nbody, black_scholes, hash;
    divergent, "comp", glsl: mandelbrot, raymarch, collatz;
    irregular, "comp", glsl: histogram, spmv, bfs;
    packed, "comp", glsl: rgba_blend, q4_matvec, int8_gemm;
    hlsl, "hlsl", hlsl: bitonic, blur, skinning, cull, fft;
    wgsl, "wgsl", wgsl: flock, life, transpose, layer, search, softmax;
    slang, "slang", slang: chacha, bvh, network, kmeans, bytecode;
    optimised, "comp", optimised_glsl: normalise, splat, dct;
};

/// Three of each kind of work, in plain GLSL. The counts of instructions on the models are of these.
pub const BASIC_KERNELS: &[Kernel] = KERNELS.split_at(18).0;

impl Kernel {
    pub fn spirv(&self) -> Vec<u32> {
        (self.compile)(self.source)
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
