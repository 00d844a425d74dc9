//! The kernels of drawing that hold no shader, on every target.

use scoria_compiler_tests::{Compiled, ISAS};
use scoria_core::abi::Isa;
use scoria_core::format::Format;
use scoria_core::kernels::raster::{FixedKernel, Rasteriser, Shape};
use scoria_core::pipeline::Source;

fn compile(kernel: FixedKernel, isa: Isa) -> Compiled {
    Compiled::from_source(Source::Raster(kernel), isa).unwrap_or_else(|error| panic!("{kernel:?}, {isa:?}: {error}"))
}

#[test]
fn every_fixed_kernel_is_valid_and_decodes() {
    let shapes = [Shape::Point, Shape::Line, Shape::SteppedLine, Shape::SmoothLine, Shape::Triangle];
    let rasterisers = shapes.into_iter().flat_map(|shape| {
        (0..16).map(move |bits| Rasteriser {
            shape,
            outlines: bits & 1 != 0,
            is_multisampled: bits & 2 != 0,
            has_extras: bits & 4 != 0,
            is_stippled: bits & 8 != 0 && shape.corners() == 2,
        })
    });
    let mut kernels: Vec<_> =
        Format::all().filter(|format| format.compression.is_none()).map(FixedKernel::Clear).collect();
    for kernel in rasterisers.flat_map(Rasteriser::kernels) {
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
    }
    for (kernel, isa) in kernels.into_iter().flat_map(|kernel| ISAS.map(|isa| (kernel, isa))) {
        compile(kernel, isa).decode().unwrap_or_else(|error| panic!("{kernel:?}, {isa:?}: {error}"));
    }
}

#[test]
fn triangles_are_set_up_without_a_gather_or_a_scatter() {
    let rasteriser = Rasteriser {
        shape: Shape::Triangle,
        outlines: false,
        is_stippled: false,
        is_multisampled: false,
        has_extras: false,
    };
    for (kernel, isa) in
        rasteriser.kernels().into_iter().flat_map(|kernel| [Isa::Avx2, Isa::Avx512].map(|isa| (kernel, isa)))
    {
        let decoded = compile(kernel, isa).decode().unwrap();
        // Shown if the test fails.
        println!("{kernel:?}, {isa:?}\n{}", decoded.lines().join("\n"));
        assert!(!decoded.instructions.iter().any(|instruction| instruction.is_vsib()));
    }
}
