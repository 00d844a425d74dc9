//! The buffers that a checked shader may reach by their device addresses.

use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, Release};
use std::collections::BTreeMap;

use ash::vk;
use scoria_core::abi::watch::{Board, MAX_LIVE_BUFFERS};

/// Which entry of the board each has.
#[derive(Default)]
pub struct LiveBuffers {
    entries: BTreeMap<vk::Buffer, usize>,
    free: Vec<usize>,
}

impl LiveBuffers {
    pub fn add(&mut self, board: &Board, buffer: vk::Buffer, address: u64, bytes: u64) {
        if self.entries.contains_key(&buffer) {
            return;
        }
        let entry = self.free.pop().unwrap_or(self.entries.len());
        let Some([start, size]) = board.live_buffers.get(entry) else {
            return log::warn!("over {MAX_LIVE_BUFFERS} buffers have addresses, so the checks take this one for dead");
        };
        self.entries.insert(buffer, entry);
        start.store(address, Relaxed);
        size.store(bytes, Release);
        board.live_count.fetch_max(entry as u32 + 1, Release);
    }

    pub fn remove(&mut self, board: &Board, buffer: vk::Buffer) {
        if let Some(entry) = self.entries.remove(&buffer) {
            board.live_buffers[entry][1].store(0, Relaxed);
            self.free.push(entry);
        }
    }
}

/// A buffer may outlive its memory.
pub fn remove_within(board: &Board, addresses: Range<u64>) {
    let used = &board.live_buffers[..board.live_count.load(Relaxed) as usize];
    used.iter()
        .filter(|[start, _]| addresses.contains(&start.load(Relaxed)))
        .for_each(|[_, size]| size.store(0, Relaxed));
}
