//! Typed and sampler messages, as far as buffer copies, uniform loads and array lengths need them.

use super::surface::{Shape, Surface};
use super::{Message, Port};
use crate::isa::{Rule, field, lanes_of, require};
use crate::thread::Thread;

/// A format whose channels need no conversion.
struct Layout {
    channels: usize,
    channel_bytes: usize,
    /// What a missing alpha reads as.
    one: u32,
}

impl Layout {
    fn of(surface: &Surface) -> Result<Layout, Rule> {
        let (channels, channel_bytes) = match surface.format {
            0..=2 => (4, 4),
            133..=135 => (2, 4),
            214..=216 => (1, 4),
            131 => (4, 2),
            207 => (2, 2),
            269 => (1, 2),
            203 => (4, 1),
            265 => (2, 1),
            323 => (1, 1),
            _ if surface.shape == Shape::Null => (4, 4),
            format => return Err(format!("surface format {format} is not modelled")),
        };
        let one = if matches!(surface.format, 133 | 216) { 1f32.to_bits() } else { 1 };
        Ok(Layout { channels, channel_bytes, one })
    }

    /// The address of a texel, if it is in bounds.
    fn address(&self, surface: &Surface, x: u32, y: u32) -> Option<u64> {
        let (x, y) = (u64::from(x), u64::from(y));
        let offset = match surface.shape {
            Shape::Image if y < surface.height => y * surface.pitch + x * (self.channels * self.channel_bytes) as u64,
            Shape::Buffer => x * surface.pitch,
            _ => return None,
        };
        (x < surface.width).then_some(surface.base + offset)
    }
}

impl Message {
    /// A lane's dword in a row that follows the header, or 0 if that is not among the first `rows`.
    fn parameter(&self, thread: &Thread, rows: usize, row: usize, lane: usize) -> u32 {
        if row < rows { thread.dword(self.locate(self.header_bytes() + 4 * (row * self.slots + lane))) } else { 0 }
    }

    fn rows(&self) -> usize {
        (self.payload_bytes() - self.header_bytes()) / (4 * self.slots)
    }

    /// The channels that a sampler message returns.
    fn sampled_channels(&self, thread: &Thread) -> u32 {
        !field(self.header(thread, 2), 15, 12) & 0xf
    }

    fn respond_with_texels(&self, thread: &mut Thread, channels: u32, enabled: u32, texels: &[[u32; 4]; 16]) {
        for (row, channel) in lanes_of(channels).enumerate().take(self.response_registers * 8 / self.slots) {
            for lane in lanes_of(enabled) {
                self.respond(thread, 4 * (row * self.slots + lane), 4, texels[lane][channel].into());
            }
        }
    }
}

impl Port<'_> {
    fn fetch(
        &mut self,
        message: &Message,
        rows: usize,
        channels: u32,
        enabled: u32,
        thread: &mut Thread,
    ) -> Result<(), Rule> {
        let surface = self.surface(message.target)?;
        let layout = Layout::of(&surface)?;
        let mut texels = [[0; 4]; 16];
        for lane in lanes_of(enabled) {
            let [x, y] = [0, 1].map(|row| message.parameter(thread, rows, row, lane));
            let mut bytes = [0; 16];
            if let Some(address) = layout.address(&surface, x, y) {
                self.memory.read(message.cache, address, &mut bytes[..layout.channels * layout.channel_bytes])?;
            }
            texels[lane][3] = layout.one;
            for (value, bytes) in texels[lane].iter_mut().zip(bytes.chunks(layout.channel_bytes)).take(layout.channels)
            {
                *value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
            }
        }
        message.respond_with_texels(thread, channels, enabled, &texels);
        Ok(())
    }

    pub(super) fn typed(
        &mut self,
        message: &Message,
        write: bool,
        channels: u32,
        enabled: u32,
        thread: &mut Thread,
    ) -> Result<(), Rule> {
        let rows = message.rows();
        if !write {
            return self.fetch(message, rows, channels, enabled, thread);
        }
        let surface = self.surface(message.target)?;
        let layout = Layout::of(&surface)?;
        let coordinates = rows - channels.count_ones() as usize;
        require!(
            channels.trailing_ones() as usize >= layout.channels || surface.shape == Shape::Null,
            "a typed write gives every channel of its format"
        );
        for lane in lanes_of(enabled) {
            let [x, y] = [0, 1].map(|row| message.parameter(thread, coordinates, row, lane));
            let Some(address) = layout.address(&surface, x, y) else { continue };
            let mut bytes = [0; 16];
            let bytes = &mut bytes[..layout.channels * layout.channel_bytes];
            for (channel, bytes) in bytes.chunks_mut(layout.channel_bytes).enumerate() {
                let value = message.parameter(thread, rows, coordinates + channel, lane);
                bytes.copy_from_slice(&value.min(u32::MAX >> (32 - 8 * bytes.len())).to_le_bytes()[..bytes.len()]);
            }
            self.memory.write(address, bytes)?;
        }
        Ok(())
    }

    pub(super) fn load(
        &mut self,
        message: &Message,
        has_level: bool,
        enabled: u32,
        thread: &mut Thread,
    ) -> Result<(), Rule> {
        let rows = message.rows();
        require!(field(message.header(thread, 2), 11, 0) == 0, "texel offsets are not modelled");
        require!(
            !has_level || lanes_of(enabled).all(|lane| message.parameter(thread, rows, 2, lane) == 0),
            "mip levels are not modelled"
        );
        self.fetch(message, rows, message.sampled_channels(thread), enabled, thread)
    }

    pub(super) fn surface_size(&mut self, message: &Message, enabled: u32, thread: &mut Thread) -> Result<(), Rule> {
        let surface = self.surface(message.target)?;
        let size = [surface.width as u32, surface.height as u32, 0, u32::from(surface.shape == Shape::Image)];
        message.respond_with_texels(thread, message.sampled_channels(thread), enabled, &[size; 16]);
        Ok(())
    }
}
