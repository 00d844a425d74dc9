//! The part of Scoria that needs no operating system and no allocator.
//!
//! Modules are declared in import order: each uses only those above it.
//!
//! The caller lends all storage. This compiles a shader, given as IR text, in a fixed buffer:
//!
//! ```
//! use core::mem::MaybeUninit;
//!
//! use scoria_core::abi::Isa;
//! use scoria_core::pipeline::{Debug, Error, Request, Source, compile};
//!
//! const SQUARES: &str = "
//!     group_size 64 1 1
//!     function 0
//!       %id = global_id b32 0
//!       %squares = buffer b64 b32:0 set=0 offset=0
//!       %offset = shl b32 %id b32:2
//!       %square = mul b32 %id %id
//!       store buffer %squares %offset %square
//!       return
//!     end
//! ";
//!
//! let request = Request { source: Source::IrText(SQUARES), isa: Isa::Avx2, debug: Debug::empty(), is_memory_padded: true };
//! let mut workspace = [MaybeUninit::uninit(); 1 << 20];
//! let mut listing = heapless::String::<0>::new();
//!
//! let kernel = compile(&request, &mut workspace, &mut listing)?;
//! assert_eq!(kernel.info.group_size, [64, 1, 1]);
//! assert!(!kernel.code.is_empty());
//!
//! // Too small a buffer is an error that names what did not fit.
//! assert!(matches!(compile(&request, &mut workspace[..1000], &mut listing), Err(Error::Workspace(_))));
//! # Ok::<(), Error>(())
//! ```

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
