//! Compiles a kernel for every target and runs it in the interpreter.
//!
//! Built with `panic = "abort"`, as its test does, it has no standard library and no allocator, so it fails to
//! link if anything in the core's compiler wants either. The card's executable shows that of the rest.

#![cfg_attr(panic = "abort", no_std, no_main)]

use core::fmt;
use core::hint::black_box;
use core::mem::MaybeUninit;

use scoria_core::abi::{BufferDescriptor, GroupRun, Isa, KernelArguments, gen9};
use scoria_core::ir::interpreter;
use scoria_core::pipeline::{Debug, Request, Source, compile};
use zerocopy::FromZeros;

const SQUARES: &str = "
    group_size 4 1 1
    function 0
      %id = global_id b32 0
      %out = buffer b64 b32:0 set=dynamic
      %offset = mul b32 %id b32:4
      %square = mul b32 %id %id
      store buffer %out %offset %square
      return
    end";

static mut WORKSPACE: [MaybeUninit<u8>; 32 << 20] = [MaybeUninit::uninit(); _];

#[repr(align(64))]
struct Aligned([u8; 1 << 14]);

struct Discard;

impl fmt::Write for Discard {
    fn write_str(&mut self, _: &str) -> fmt::Result {
        Ok(())
    }
}

fn main() {
    let workspace = &raw mut WORKSPACE;
    // SAFETY: this runs once, and nothing else names the workspace.
    let workspace = unsafe { &mut *workspace };
    // An opaque request keeps the SPIR-V front end in the link.
    let request =
        |isa| black_box(Request { source: Source::IrText(SQUARES), isa, debug: Debug::all(), is_memory_padded: true });
    for isa in [Isa::Avx512, Isa::Avx2, Isa::Imci, Isa::Gen9(gen9::Target::new(gen9::Part::Skylake))] {
        assert!(compile(&request(isa), workspace, &mut Discard).is_ok_and(|kernel| !kernel.code.is_empty()));
    }
    let kernel = compile(&request(Isa::Interpreter { subgroup_size: 8 }), workspace, &mut Discard).unwrap();

    let (mut code, mut scratch, mut squares) = (Aligned([0; _]), Aligned([0; _]), [0u32; 8]);
    let code = &mut code.0[..kernel.code.len()];
    code.copy_from_slice(kernel.code);
    assert!(kernel.info.scratch_bytes <= scratch.0.len() as u64);
    let mut arguments = KernelArguments::new_zeroed();
    let cancel_flag = core::sync::atomic::AtomicU32::new(0);
    arguments.cancel_flag = cancel_flag.as_ptr() as u64;
    arguments.dynamic_buffers[0] = BufferDescriptor { address: squares.as_mut_ptr() as u64, size: 32 };
    // SAFETY: code and scratch are aligned and large enough, and the one buffer outlives the call.
    unsafe {
        interpreter::run(code, &arguments, &GroupRun { first: [0; 3], count: 2, is_alone: 1 }, scratch.0.as_mut_ptr())
    };
    assert_eq!(squares, [0, 1, 4, 9, 16, 25, 36, 49]);
}

/// The C library starts the process, and lends `memcpy` and its kin.
#[cfg(panic = "abort")]
mod start {
    #[link(name = "c")]
    unsafe extern "C" {
        safe fn abort() -> !;
    }

    #[unsafe(no_mangle)]
    extern "C" fn main() -> i32 {
        super::main();
        0
    }

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        abort()
    }

    /// The prebuilt `core` names these two, though nothing here unwinds.
    #[unsafe(no_mangle)]
    extern "C" fn rust_eh_personality() -> ! {
        abort()
    }

    #[unsafe(export_name = "_Unwind_Resume")]
    extern "C" fn resume_unwinding() -> ! {
        abort()
    }
}
