//! Intel's OpenCL runtime and its compiler, which share no code with Mesa, compute right answers on the model.

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_GPU, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use scoria_bench::job::Job;
use scoria_bench::kernels::{BASIC_KERNELS, Size};
use scoria_intel_tests::Driver;

const NAMES: [&str; 5] = ["saxpy", "matmul", "reduce", "mandelbrot", "histogram"];

fn run(context: &Context, queue: &CommandQueue, kernel: &Kernel, job: &Job) -> anyhow::Result<()> {
    let mut buffers = Vec::new();
    for argument in &job.arguments {
        let mut bytes = argument.initial_contents();
        // SAFETY: the call copies as many bytes as there are.
        buffers.push(unsafe {
            Buffer::<u8>::create(context, CL_MEM_COPY_HOST_PTR, bytes.len(), bytes.as_mut_ptr().cast())
        }?);
    }
    let group = kernel.get_compile_work_group_size(context.default_device())?;
    let total: Vec<_> = group.iter().zip(job.groups).map(|(size, count)| size * count as usize).collect();
    let mut call = ExecuteKernel::new(kernel);
    // SAFETY: each kernel takes its job's buffers, and then one argument of four bytes for each push constant.
    unsafe {
        buffers.iter().for_each(|buffer| _ = call.set_arg(buffer));
        job.push_constants.iter().for_each(|word| _ = call.set_arg(word));
        call.set_global_work_sizes(&total).set_local_work_sizes(&group).enqueue_nd_range(queue)?;
    }
    job.check(|binding| {
        let mut bytes = vec![0; job.arguments[binding].contents.len()];
        // SAFETY: the buffer is as long as `bytes`, and the call blocks.
        unsafe { queue.enqueue_read_buffer(&buffers[binding], CL_BLOCKING, 0, &mut bytes, &[]) }.unwrap();
        bytes
    })
}

fn five_kernels() {
    let context = Context::from_device(&Device::new(get_all_devices(CL_DEVICE_TYPE_GPU).unwrap()[0])).unwrap();
    let queue = CommandQueue::create_default(&context, 0).unwrap();
    let program = Program::create_and_build_from_source(&context, include_str!("kernels.cl"), "").unwrap();
    for name in NAMES {
        let job = BASIC_KERNELS.iter().find(|kernel| kernel.name == name).unwrap().job(Size::Small);
        run(&context, &queue, &Kernel::create(&program, name).unwrap(), &job).expect(name);
    }
}

#[test]
fn five_kernels_on_skylake() {
    Driver::OpenCl.play(&["--part=skylake"], five_kernels);
}

#[test]
fn five_kernels_on_broxton() {
    Driver::OpenCl.play(&["--part=broxton"], five_kernels);
}

#[test]
fn five_kernels_on_icelake() {
    Driver::OpenCl.play(&["--part=icelake"], five_kernels);
}
