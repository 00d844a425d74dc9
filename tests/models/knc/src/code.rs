//! Runs of instructions, each decoded once for all the threads of a process.

use std::slice;
use std::sync::Arc;

use iced_x86::{DecoderError, FlowControl};

use crate::op::Op;
use crate::{Access, AddressSpace, Fault, FaultKind};

/// Instructions that follow one another in memory. A conditional branch may leave from the middle.
pub(crate) struct Block {
    pub start: u64,
    pub end: u64,
    /// At least one.
    pub ops: Box<[Op]>,
}

impl Block {
    pub const MAX_BYTES: u64 = 512;

    /// Stops before an instruction that cannot run, which is a fault only once a block starts with it.
    fn decode(space: &AddressSpace, start: u64) -> Result<Self, Fault> {
        let bytes = space.code(start);
        let (mut decoder, mut ops, mut end) = (space.processor.decoder(bytes, start), Vec::new(), start);
        loop {
            let instruction = decoder.decode();
            let op = if decoder.last_error() == DecoderError::NoMoreBytes {
                Err((FaultKind::Unmapped, format!("{:#x} is not executable", start + bytes.len() as u64)))
            } else {
                let encoding = &bytes[(end - start) as usize..][..instruction.len()];
                Op::new(space.processor, &instruction, encoding).map_err(|cause| (FaultKind::Illegal, cause))
            };
            match op {
                Ok(op) => ops.push(op),
                Err((kind, cause)) if ops.is_empty() => return Err(Fault::new(kind, &instruction, cause)),
                Err(_) => break,
            }
            end = instruction.next_ip();
            if !matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch) {
                break;
            }
        }
        Ok(Self { start, end, ops: ops.into() })
    }
}

impl AddressSpace {
    pub(crate) fn block(&self, start: u64) -> Result<Arc<Block>, Fault> {
        let mut blocks = self.blocks();
        if let Some(block) = blocks.get(&start) {
            return Ok(Arc::clone(block));
        }
        let block = Arc::new(Block::decode(self, start)?);
        blocks.insert(start, Arc::clone(&block));
        Ok(block)
    }

    /// Blames the instruction at `address`.
    pub(crate) fn fault(&self, address: u64, kind: FaultKind, cause: String) -> Fault {
        let _unchanging = self.blocks();
        Fault::new(kind, &self.processor.decoder(self.code(address), address).decode(), cause)
    }

    /// As much as a block could hold. Good while the blocks are locked.
    fn code(&self, start: u64) -> &[u8] {
        let end = self.extent(start..start.saturating_add(Block::MAX_BYTES), Access::EXECUTE);
        // SAFETY: executable bytes are readable here, and stay lent while the blocks are locked.
        if end == start { &[] } else { unsafe { slice::from_raw_parts(start as *const u8, (end - start) as usize) } }
    }
}
