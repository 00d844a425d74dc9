//! The data port's messages that know no formats.

use std::array::from_fn;

use super::surface::{ADDRESS_MASK, RAW_FORMAT, Shape};
use super::{Access, Atomic, Block, Message, Port, Scattered, Target};
use crate::Cache;
use crate::isa::{Lanes, REGISTER_BYTES, Rule, lanes_of, require};
use crate::thread::Thread;

/// What a read of one or two bytes leaves in the rest of its dword.
const UNDEFINED_BYTES: u32 = 0xa5c3_96e1;

/// The bytes that a message can reach.
struct Window {
    /// None for shared memory.
    cache: Option<Cache>,
    base: u64,
    /// Past this, reads give zero and writes are dropped.
    limit: u64,
    /// Whether that is never what a kernel means.
    strict: bool,
    in_scratch: bool,
}

impl Window {
    /// How many of `bytes` at `offset` are in bounds.
    #[inline]
    fn reach(&self, offset: u64, bytes: usize) -> Result<usize, Rule> {
        let inside = self.limit.saturating_sub(offset).min(bytes as u64) as usize;
        require!(
            inside == bytes || !self.strict,
            "offset {offset:#x} is past the {} bytes of {}",
            self.limit,
            if self.in_scratch { "the thread's scratch memory" } else { "general state" }
        );
        Ok(inside)
    }
}

impl Port<'_> {
    fn window(&mut self, message: &Message, untyped: bool, thread: &Thread) -> Result<Window, Rule> {
        let window = Window { cache: Some(message.cache), base: 0, limit: u64::MAX, strict: false, in_scratch: false };
        Ok(match message.target {
            Target::Flat => window,
            Target::Shared => {
                require!(!self.shared.is_empty(), "the interface descriptor gives the group no shared memory");
                Window { cache: None, limit: self.shared.len() as u64, ..window }
            }
            Target::Stateless => {
                let bases = &self.dispatch.bases;
                let start = u64::from(message.header(thread, 5) & !0x3ff);
                let limit = bases.general_state_bytes.saturating_sub(start);
                let window = Window { base: bases.general_state + start, limit, strict: true, ..window };
                match self.dispatch.scratch {
                    Some(scratch) if start == scratch.offset + u64::from(thread.slot * scratch.bytes_per_thread) => {
                        let declared = 1024 << (message.header(thread, 3) & 0xf);
                        Window {
                            limit: limit.min(scratch.bytes_per_thread.min(declared).into()),
                            in_scratch: true,
                            ..window
                        }
                    }
                    _ => window,
                }
            }
            target => {
                let surface = self.surface(target)?;
                require!(surface.shape != Shape::Image, "the message needs a buffer surface");
                require!(
                    !untyped || surface.shape == Shape::Null || surface.format == RAW_FORMAT,
                    "an untyped message needs a raw surface"
                );
                // Bounds are checked by whole dwords.
                Window { base: surface.base, limit: (surface.width * surface.pitch) & !3, ..window }
            }
        })
    }

    #[inline]
    fn read(&mut self, window: &Window, offset: u64, bytes: &mut [u8]) -> Result<(), Rule> {
        let (inside, outside) = bytes.split_at_mut(window.reach(offset, bytes.len())?);
        if !outside.is_empty() {
            outside.fill(0);
        }
        match window.cache {
            _ if inside.is_empty() => {}
            Some(cache) => self.memory.read(cache, (window.base + offset) & ADDRESS_MASK, inside)?,
            None => inside.copy_from_slice(&self.shared[offset as usize..][..inside.len()]),
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, window: &Window, offset: u64, bytes: &[u8]) -> Result<(), Rule> {
        let inside = &bytes[..window.reach(offset, bytes.len())?];
        match window.cache {
            _ if inside.is_empty() => {}
            Some(_) => self.memory.write((window.base + offset) & ADDRESS_MASK, inside)?,
            None => self.shared[offset as usize..][..inside.len()].copy_from_slice(inside),
        }
        Ok(())
    }

    /// Says whether the message reached scratch memory.
    pub(super) fn scattered(
        &mut self,
        message: &Message,
        form: &Scattered,
        mut enabled: u32,
        thread: &mut Thread,
    ) -> Result<bool, Rule> {
        let window = self.window(message, form.untyped, thread)?;
        let (header, flat) = (message.header_bytes(), message.target == Target::Flat);
        if form.untyped && message.has_header {
            enabled &= message.header(thread, 7);
        }
        let common = if form.untyped { 0 } else { message.header(thread, 2) };
        let offsets: [u64; 16] = if flat {
            let dwords = [message.dwords(thread, 0), message.dwords(thread, 64)];
            from_fn(|lane| {
                let pair = &dwords.as_flattened()[2 * lane..];
                (u64::from(pair[0]) | u64::from(pair[1]) << 32) & ADDRESS_MASK
            })
        } else {
            let dwords = message.dwords(thread, header);
            // Intel's compiler keeps a tag above the bits that address shared memory.
            let significant = if message.target == Target::Shared { 0xffff } else { u64::MAX };
            from_fn(|lane| u64::from(dwords[lane].wrapping_add(common)) << form.unit.trailing_zeros() & significant)
        };
        if let Some(lane) = lanes_of(enabled).find(|&lane| offsets[lane % 16] & (form.alignment - 1) != 0) {
            return Err(format!("lane {lane}'s address {:#x} is misaligned", offsets[lane]));
        }
        let data = header + message.slots * if flat { 8 } else { 4 };
        let transfer = Transfer { message, form, window: &window, offsets: &offsets, enabled, data };
        match form.access {
            Access::Read => transfer.gather(self, thread)?,
            Access::Write => transfer.scatter(self, thread)?,
            Access::Atomic(atomic) => transfer.update(self, atomic, thread)?,
        }
        Ok(window.in_scratch)
    }

    /// Says whether the message reached scratch memory.
    pub(super) fn block(
        &mut self,
        message: &Message,
        block: &Block,
        lanes: &Lanes,
        enabled: u32,
        thread: &mut Thread,
    ) -> Result<bool, Rule> {
        let window = self.window(message, false, thread)?;
        require!(
            window.in_scratch || block.scratch_offset.is_none(),
            "the header does not name the thread's scratch memory"
        );
        let offset = match message.target {
            Target::Flat => thread.read(message.locate(0), 8) & ADDRESS_MASK,
            _ => block.scratch_offset.unwrap_or(u64::from(message.header(thread, 2)) * block.unit),
        };
        require!(offset.is_multiple_of(block.alignment), "the block's address {offset:#x} is misaligned");
        let mut buffer = [0; 8 * REGISTER_BYTES];
        let buffer = &mut buffer[..block.bytes];
        if !block.write {
            self.read(&window, offset, buffer)?;
            if let Some(start) = message.response {
                thread.general[start + block.skip..][..block.bytes].copy_from_slice(buffer);
            }
            return Ok(window.in_scratch);
        }
        for (index, dword) in buffer.as_chunks_mut().0.iter_mut().enumerate() {
            *dword = thread.dword(message.locate(REGISTER_BYTES + block.skip + 4 * index)).to_le_bytes();
        }
        if enabled == lanes.written {
            self.write(&window, offset, buffer)?;
        } else {
            // Each lane guards its own dword of every row.
            for (index, dword) in buffer.chunks(4).enumerate() {
                if enabled >> (index % usize::from(lanes.count)) & 1 == 1 {
                    self.write(&window, offset + 4 * index as u64, dword)?;
                }
            }
        }
        Ok(window.in_scratch)
    }
}

/// A scattered message whose addresses are known.
struct Transfer<'a> {
    message: &'a Message,
    form: &'a Scattered,
    window: &'a Window,
    offsets: &'a [u64; 16],
    enabled: u32,
    /// Where the data starts in the payload.
    data: usize,
}

impl Transfer<'_> {
    /// The bytes from a lane's address to the end of its last element.
    fn span(&self) -> usize {
        (self.form.elements.ilog2() as usize + 1) * self.form.element_bytes
    }

    /// The bytes that an element takes in a register.
    fn cell(&self) -> usize {
        self.form.element_bytes.max(4)
    }

    /// Runs of lanes whose spans follow one another in memory, so that each run is one access.
    fn runs(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let (mut left, span) = (self.enabled, self.span() as u64);
        let follows =
            (1..16).fold(0, |mask, lane| mask | u32::from(self.offsets[lane] == self.offsets[lane - 1] + span) << lane);
        std::iter::from_fn(move || {
            let first = lanes_of(left).next()?;
            let end = first + 1 + ((left & follows) >> (first + 1)).trailing_ones() as usize;
            left = left >> end << end;
            Some(first..end)
        })
    }

    fn gather(&self, port: &mut Port<'_>, thread: &mut Thread) -> Result<(), Rule> {
        let span = self.span();
        let inside = |lane: usize| self.offsets[lane % 16] + span.max(4) as u64 <= self.window.limit;
        if self.window.cache.is_none() && lanes_of(self.enabled).all(inside) {
            let starts = from_fn(|lane| if self.enabled >> lane & 1 == 1 { self.offsets[lane] as usize } else { 0 });
            self.deliver(&port.shared, &starts, thread);
            return Ok(());
        }
        let mut buffer = std::mem::take(&mut port.staging);
        // Where each lane's span is in the buffer. A run that repeats the one before is not read again.
        let mut starts = from_fn(|lane| lane * span);
        let mut previous = 0..0;
        for run in self.runs() {
            if run.len() == previous.len() && self.offsets[run.start] == self.offsets[previous.start] {
                starts.copy_within(previous.clone(), run.start);
            } else {
                port.read(self.window, self.offsets[run.start], &mut buffer[run.start * span..run.end * span])?;
                previous = run;
            }
        }
        self.deliver(&buffer, &starts, thread);
        port.staging = buffer;
        Ok(())
    }

    /// Responds with the elements of the spans at `starts`.
    #[inline(always)]
    fn deliver(&self, source: &[u8], starts: &[usize; 16], thread: &mut Thread) {
        let (message, bytes) = (self.message, self.form.element_bytes);
        let Some(response) = message.response else { return };
        let dword = |at: usize| u32::from_le_bytes(*source[at..].first_chunk().expect("the span is in bounds"));
        let defined = u32::MAX >> (32 - 8 * bytes.min(4));
        for (row, element) in lanes_of(self.form.elements).enumerate() {
            let cells = &mut thread.general[response + row * message.slots * self.cell()..].as_chunks_mut::<4>().0;
            for lane in lanes_of(self.enabled) {
                let at = starts[lane % 16] + element * bytes;
                if bytes == 8 {
                    (cells[2 * lane], cells[2 * lane + 1]) = (dword(at).to_le_bytes(), dword(at + 4).to_le_bytes());
                } else {
                    cells[lane] = (dword(at) & defined | UNDEFINED_BYTES & !defined).to_le_bytes();
                }
            }
        }
    }

    #[inline(always)]
    fn operand(&self, thread: &Thread, row: usize, lane: usize) -> u64 {
        thread.read(self.message.locate(self.data + (row * self.message.slots + lane) * self.cell()), self.cell())
    }

    fn scatter(&self, port: &mut Port<'_>, thread: &Thread) -> Result<(), Rule> {
        let (span, bytes) = (self.span(), self.form.element_bytes);
        let mut buffer = std::mem::take(&mut port.staging);
        for row in lanes_of(self.form.elements) {
            if bytes == 4 {
                let cells = buffer.as_chunks_mut::<4>().0;
                let dwords = self.message.dwords(thread, self.data + 4 * row * self.message.slots);
                (0..16).for_each(|lane| cells[lane * span / 4 + row] = dwords[lane].to_le_bytes());
            } else {
                for lane in lanes_of(self.enabled) {
                    let bits = self.operand(thread, row, lane).to_le_bytes();
                    buffer[lane * span + row * bytes..][..bytes].copy_from_slice(&bits[..bytes]);
                }
            }
        }
        for run in self.runs() {
            port.write(self.window, self.offsets[run.start], &buffer[run.start * span..run.end * span])?;
        }
        port.staging = buffer;
        Ok(())
    }

    fn update(&self, port: &mut Port<'_>, atomic: Atomic, thread: &mut Thread) -> Result<(), Rule> {
        let bytes = self.form.element_bytes;
        let window = Window { cache: self.window.cache.and(Some(Cache::Atomic)), ..*self.window };
        let mut results = [0; 16];
        for lane in lanes_of(self.enabled) {
            let offset = self.offsets[lane];
            if self.window.reach(offset, bytes)? == bytes {
                let operands =
                    [0, 1].map(|row| if row < atomic.operands() { self.operand(thread, row, lane) } else { 0 });
                let mut old = [0; 8];
                port.read(&window, offset, &mut old[..bytes])?;
                let new;
                (new, results[lane]) = atomic.apply(bytes, u64::from_le_bytes(old), operands);
                port.write(self.window, offset, &new.to_le_bytes()[..bytes])?;
            }
        }
        if atomic.returns {
            lanes_of(self.enabled).for_each(|lane| self.message.respond(thread, lane * bytes, bytes, results[lane]));
        }
        Ok(())
    }
}
