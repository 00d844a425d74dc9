//! The part of Scoria that needs no operating system and no allocator.
//!
//! Modules are declared in import order: each uses only those above it.

#![no_std]
#![deny(unsafe_code)]

pub mod storage;

pub mod platform;

#[cfg(feature = "compiler")]
pub mod format;

pub mod abi;

pub mod caps;

#[cfg(feature = "compiler")]
pub mod ir;

#[cfg(feature = "compiler")]
pub mod kernels;

#[cfg(feature = "compiler")]
pub mod spirv;

#[cfg(feature = "compiler")]
pub mod simd;

#[cfg(feature = "compiler")]
pub mod eu;

#[cfg(feature = "compiler")]
pub mod pipeline;

pub mod command;

pub mod queue;

pub mod engine;

#[cfg(feature = "compiler")]
pub mod batch;

pub mod wire;
