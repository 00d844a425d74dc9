//! The command reader keeps to the framing, and passes only commands that the engine can trust.

use scoria_core::abi::{MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS, MAX_PUSH_CONSTANT_BYTES};
use scoria_core::command::{ClearTarget, Command, Reader, Record};

use crate::Choices;

/// Gives the number of commands that were accepted.
pub fn check(bytes: &[u8]) -> usize {
    let (mut choices, mut words) = (Choices::new(bytes), Vec::new());
    while choices.are_left() {
        let (kind, length) = (choices.up_to((ClearTarget::KIND + 1).into()), choices.size(10));
        words.push(length << 32 | kind);
        words.extend((0..length.div_ceil(8)).map(|_| choices.awkward()));
    }
    // A reader stops at the first fault, so one starts at every word.
    (0..words.len()).map(|start| read(&words[start..])).sum()
}

fn read(mut words: &[u64]) -> usize {
    let (mut reader, mut count) = (Reader::new(words), 0);
    while let Some(Ok(command)) = reader.next() {
        words = &words[1 + (words[0] >> 32).div_ceil(8) as usize..];
        assert_eq!(reader.words_left(), words.len(), "{command:?} has the wrong length");
        assert!(is_in_range(command), "{command:?} was accepted");
        count += 1;
    }
    assert!(reader.next().is_none(), "the reader went on after its end");
    count
}

/// In numbers too wide to wrap.
fn is_in_range(command: Command) -> bool {
    let fits = |start: u64, count: u64, size: u128, limit: usize| {
        u128::from(start) + u128::from(count) * size <= limit as u128
    };
    let reaches = |address, count, size| fits(address, count, size, isize::MAX as usize);
    match command {
        Command::BindKernel(kernel, _) => kernel.groups_per_vector > 0 && reaches(kernel.code, kernel.code_bytes, 1),
        Command::BindSet(set, _) => fits(set.index.into(), 1, 1, MAX_DESCRIPTOR_SETS),
        Command::PushSet(set, tail) => fits(set.index, 1, 1, MAX_DESCRIPTOR_SETS) && tail.len() % 16 == 0,
        Command::BindDynamicBuffers(bind, tail) => {
            fits(bind.first, tail.len().div_ceil(16) as u64, 1, MAX_DYNAMIC_BUFFERS)
        }
        Command::PushConstants(push, tail) => fits(push.offset.into(), tail.len() as u64, 1, MAX_PUSH_CONSTANT_BYTES),
        Command::Dispatch(grid, _) => {
            (0..3).all(|axis| fits(grid.base[axis].into(), grid.count[axis].into(), 1, 1 << 32))
        }
        Command::DispatchIndirect(grid, _) => grid.address % 4 == 0 && reaches(grid.address, 3, 4),
        Command::CopyBytes(copy, _) => reaches(copy.source, copy.bytes, 1) && reaches(copy.destination, copy.bytes, 1),
        Command::FillWords(fill, _) => fill.destination % 4 == 0 && reaches(fill.destination, fill.words, 4),
        Command::WriteBytes(write, tail) => reaches(write.destination, tail.len() as u64, 1),
        Command::ResetQueries(reset, _) => reset.first % 8 == 0 && reaches(reset.first, reset.count, 16),
        Command::CopyQueries(copy, _) => {
            reaches(copy.first, copy.values, 16 * u128::from(copy.count))
                && reaches(copy.destination, copy.count.saturating_sub(1).into(), copy.stride.into())
        }
        Command::BindIndexBuffer(bind, _) => {
            [1, 2, 4].contains(&bind.index_bytes) && reaches(bind.address, bind.bytes, 1)
        }
        Command::DrawIndirect(draw, _) => {
            reaches(draw.address, draw.count.saturating_sub(1).into(), draw.stride.into())
        }
        _ => true,
    }
}
