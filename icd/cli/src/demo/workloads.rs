//! The demo's shaders, with their inputs and the results that plain Rust gets.
//!
//! The data are chosen so that no rounding is left open, and results are compared bit for bit.

pub const ALL: [fn() -> Workload; 4] = [saxpy, matrix_product, reduction, mandelbrot];

/// A shader that takes one size as a push constant, reads binding 0 and writes binding 1.
pub struct Workload {
    pub name: &'static str,
    pub spirv: &'static [u8],
    pub size: u32,
    pub groups: [u32; 2],
    pub input: Vec<u32>,
    pub expected: Vec<u32>,
    /// How much one run does, in what `unit` counts billions of.
    pub work: f64,
    pub unit: &'static str,
}

/// Scattered whole numbers below 256.
fn small_numbers(count: u32) -> impl Iterator<Item = u32> {
    (0..count).map(|index| index.wrapping_mul(0x9e37_79b9) >> 24)
}

fn bits(numbers: impl IntoIterator<Item = f32>) -> Vec<u32> {
    numbers.into_iter().map(f32::to_bits).collect()
}

fn saxpy() -> Workload {
    let size = 4_000_000;
    let input: Vec<_> = small_numbers(2 * size).map(|number| number as f32).collect();
    let (x, y) = input.split_at(size as usize);
    Workload {
        name: "saxpy, 4 million floats",
        spirv: include_bytes!("../../shaders/saxpy.spv"),
        size,
        groups: [size.div_ceil(256), 1],
        expected: bits(x.iter().zip(y).map(|(x, y)| 2.5 * x + y)),
        input: bits(input),
        work: 12.0 * f64::from(size),
        unit: "GB/s",
    }
}

fn matrix_product() -> Workload {
    const SIZE: usize = 512;
    let size = SIZE as u32;
    let input: Vec<_> = small_numbers(2 * size * size).map(|number| number as f32 - 128.0).collect();
    let (left, right) = input.split_at(SIZE * SIZE);
    let product = left.chunks(SIZE).flat_map(|left_row| {
        let mut sums = [0.0; SIZE];
        for (factor, right_row) in left_row.iter().zip(right.chunks(SIZE)) {
            sums.iter_mut().zip(right_row).for_each(|(sum, right)| *sum += factor * right);
        }
        sums
    });
    Workload {
        name: "tiled matrix product, 512 x 512",
        spirv: include_bytes!("../../shaders/matrix_product.spv"),
        size,
        groups: [size / 16; 2],
        expected: bits(product),
        input: bits(input),
        work: 2.0 * f64::from(size).powi(3),
        unit: "GFLOP/s",
    }
}

fn reduction() -> Workload {
    let size = 4_000_000;
    let input: Vec<_> = small_numbers(size).collect();
    Workload {
        name: "reduction, 4 million integers",
        spirv: include_bytes!("../../shaders/reduction.spv"),
        size,
        groups: [size.div_ceil(256), 1],
        expected: input.chunks(256).map(|group| group.iter().sum()).collect(),
        input,
        work: 4.0 * f64::from(size),
        unit: "GB/s",
    }
}

fn mandelbrot() -> Workload {
    let size = 1024;
    let (left, top, step) = (-2.0, -1.25, 2.5 / size as f32);
    let escape_time = |pixel: u32| {
        let (real, imaginary) = (left + (pixel % size) as f32 * step, top + (pixel / size) as f32 * step);
        let orbit =
            std::iter::successors(Some((0f32, 0f32)), |(x, y)| Some((x * x - y * y + real, 2.0 * x * y + imaginary)));
        orbit.take(256).take_while(|(x, y)| x * x + y * y <= 4.0).count() as u32
    };
    let expected: Vec<_> = (0..size * size).map(escape_time).collect();
    Workload {
        name: "Mandelbrot set, 1024 x 1024",
        spirv: include_bytes!("../../shaders/mandelbrot.spv"),
        size,
        groups: [size / 16; 2],
        input: bits([left, top, step]),
        work: expected.iter().sum::<u32>().into(),
        expected,
        unit: "Gstep/s",
    }
}
