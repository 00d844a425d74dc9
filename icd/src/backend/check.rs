//! Runs the kernel with known answers on a new device, in each type of its memory.

use ash::vk;
use scoria_core::abi::BufferDescriptor;
use scoria_core::command::{Barrier, BindDynamicBuffers, CopyBytes, Dispatch, FillWords, SetUse, WriteBytes, Writer};
use scoria_core::kernels::{KnownAnswers, WrongAnswer};
use scoria_core::pipeline::Source;
use scoria_core::platform::Platform;
use scoria_core::queue::{LastUse, Point, Purpose, Step, Timeline};
use scoria_os_linux::host::Host;
use zerocopy::IntoBytes;

use crate::Result;
use crate::allocator::{Allocator, Array, OUT_OF_MEMORY};
use crate::api::{Device, queue_error};
use crate::boundary::refuse;

const FAILED: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;
const BYTES: u64 = 4 * KnownAnswers::WORDS as u64;
/// Other programs may be keeping the device busy.
const PATIENCE_NANOSECONDS: u64 = 60_000_000_000;

/// Fails unless the device computes, copies and fills rightly.
pub fn check(device: &Device, allocator: Allocator) -> Result {
    let adapter = device.adapter();
    let (answers, types) = (KnownAnswers(adapter.capabilities.features), adapter.memory.memory_types_as_slice());
    let visible = types.iter().position(|kind| kind.property_flags.contains(vk::MemoryPropertyFlags::HOST_VISIBLE));
    let results = device.allocate(Purpose::Memory(visible.ok_or(FAILED)? as u32), types.len() as u64 * BYTES)?;
    let code = device.load(adapter.isa, Source::KnownAnswers(answers), SetUse::default)?;
    let inputs = KnownAnswers::inputs();
    let written = inputs.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);

    let (mut buffers, mut stream) = (Array::new(allocator), Writer::new(Array::new(allocator)));
    stream.bind_kernel(&code.kernel);
    for index in 0..types.len() as u64 {
        // Filled in the first half, computed in the second.
        buffers.push(device.allocate(Purpose::Memory(index as u32), 2 * BYTES)?)?;
        let (first, address) = (buffers[index as usize].address, buffers[index as usize].address + BYTES);
        stream.push(FillWords { destination: first, words: BYTES / 4, value: 0 });
        stream.push(FillWords { destination: address, words: BYTES / 4, value: u32::MAX.into() });
        stream.push(Barrier {});
        stream.push(CopyBytes { source: first, destination: address, bytes: BYTES });
        stream.push(Barrier {});
        stream.push_with_tail(WriteBytes { destination: address }, inputs[..written].as_bytes());
        stream.push(Barrier {});
        stream.push_with_tail(BindDynamicBuffers { first: 0 }, BufferDescriptor { address, size: BYTES }.as_bytes());
        stream.push(Dispatch { base: [0; 3], count: [1; 3] });
        stream.push(Barrier {});
        stream.push(CopyBytes { source: address, destination: results.address + index * BYTES, bytes: BYTES });
    }
    stream.finish().or(Err(OUT_OF_MEMORY))?;
    run(device, &stream)?;

    for index in 0..types.len() {
        // SAFETY: the memory is mapped, aligned and long enough, and the device has finished with it.
        let words = unsafe { &*results.host_pointer().cast::<[u32; KnownAnswers::WORDS]>().add(index) };
        if let Err(WrongAnswer { name, found, answer }) = answers.check(words) {
            let device = &adapter.name;
            return refuse(
                FAILED,
                format_args!(
                    "{device} computes wrongly: {name} in memory type {index} gave {found:#x}, not {answer:#x}"
                ),
            );
        }
    }
    Ok(())
}

fn run(device: &Device, stream: &Writer<Array<u64>>) -> Result {
    let (queue, runner, last_use, timeline) = (device.queue(), device.runner(), LastUse::default(), Timeline::new(0));
    let done = Point { timeline: &timeline, value: 1 };
    let steps =
        [Step::Execute { stream: stream.words(), cost: stream.cost(), last_use: &last_use }, Step::Signal(done)];
    // SAFETY: the stream's memory is the caller's, and no step is left when this returns.
    unsafe { queue.submit(runner, steps.len(), steps.into_iter()) }.map_err(queue_error)?;
    let waited = queue.wait(runner, done, Host::now() + PATIENCE_NANOSECONDS);
    if waited.is_err() {
        queue.lose("it did not finish its first kernel");
        queue.abandon(runner);
    }
    device.retire(&timeline.last_use);
    waited.or(Err(vk::Result::ERROR_DEVICE_LOST))
}
