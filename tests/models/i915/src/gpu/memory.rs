//! What one request can reach: the objects of its execbuffer, directly or through the caches.

use std::ops::Range;
use std::sync::Arc;

use scoria_model_eu::Cache as Port;

use super::cache::{Cache, Home, Page};
use crate::pages::{PAGE, Pages};

/// A cache that holds this many pages is emptied. That is far more than the hardware's hold.
const CAPACITY: usize = 2048;
const ADDRESS_MASK: u64 = (1 << 48) - 1;

pub struct Binding {
    pub address: u64,
    pub pages: Arc<Pages>,
    pub read_only: bool,
}

#[derive(Default)]
pub struct Memory {
    /// In order of address.
    bindings: Vec<Binding>,
    instruction: Cache,
    state: Cache,
    constant: Cache,
    texture: Cache,
    data: Cache,
    /// What walkers wrote before a stall, and no flush has covered. Only atomic operations see it.
    unflushed: Cache,
}

/// Cuts an access at page boundaries. Each piece is an address and a range of the access's bytes.
#[inline]
fn pieces(address: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (start, at) = (done, address.wrapping_add(done as u64) & ADDRESS_MASK);
        done = length.min(start + (PAGE - at % PAGE) as usize);
        (start < length).then_some((at, start..done))
    })
}

impl Memory {
    pub fn new(mut bindings: Vec<Binding>) -> Self {
        bindings.sort_unstable_by_key(|binding| binding.address);
        Self { bindings, ..Self::default() }
    }

    fn home(&self, address: u64) -> Result<Home, String> {
        let index = self.bindings.partition_point(|binding| binding.address <= address).checked_sub(1);
        let home = index.map(|index| (index, address - self.bindings[index].address));
        home.filter(|&(index, offset)| offset < self.bindings[index].pages.size())
            .ok_or_else(|| format!("no object of this execbuffer is at {address:#x}"))
    }

    #[inline]
    fn writable(&self, binding: usize, address: u64) -> Result<&Pages, String> {
        let binding = &self.bindings[binding];
        if binding.read_only { Err(format!("the object at {address:#x} is read-only")) } else { Ok(&binding.pages) }
    }

    /// Reads as the command streamer does, past all caches.
    pub fn read_directly(&self, address: u64, bytes: &mut [u8]) -> Result<(), String> {
        pieces(address, bytes.len()).try_for_each(|(address, piece)| {
            self.home(address).map(|(binding, offset)| self.bindings[binding].pages.read(offset, &mut bytes[piece]))
        })
    }

    pub fn write_directly(&self, address: u64, bytes: &[u8]) -> Result<(), String> {
        pieces(address, bytes.len()).try_for_each(|(address, piece)| {
            let (binding, offset) = self.home(address)?;
            self.writable(binding, address).map(|pages| pages.write(offset, &bytes[piece]))
        })
    }

    #[inline]
    fn cache(&mut self, port: Port) -> (&mut Cache, &[Binding]) {
        let cache = match port {
            Port::Instruction => &mut self.instruction,
            Port::State => &mut self.state,
            Port::Constant => &mut self.constant,
            Port::Texture => &mut self.texture,
            Port::Data | Port::Atomic => &mut self.data,
        };
        (cache, &self.bindings)
    }

    #[cold]
    fn miss(&mut self, port: Port, address: u64) -> Result<usize, String> {
        let (binding, offset) = self.home(address)?;
        if self.cache(port).0.pages().len() >= CAPACITY {
            self.flush(port);
        }
        Ok(self.cache(port).0.insert(address / PAGE, (binding, offset - offset % PAGE)))
    }

    /// The cached page that holds an access within one page, and the access's place in it.
    #[inline(always)]
    fn fetch(&mut self, port: Port, address: u64, length: usize) -> Result<(&mut Page, Range<usize>), String> {
        let index = match self.cache(port).0.find(address / PAGE) {
            Some(index) => index,
            None => self.miss(port, address)?,
        };
        let (cache, bindings) = self.cache(port);
        let (page, start) = (cache.page(index), (address % PAGE) as usize);
        let range = start..start + length;
        let missing = page.missing(&range);
        if missing != 0 {
            page.fill(missing, &bindings[page.home.0].pages);
        }
        Ok((page, range))
    }

    #[inline]
    pub fn read(&mut self, port: Port, address: u64, bytes: &mut [u8]) -> Result<(), String> {
        for (address, piece) in pieces(address, bytes.len()) {
            if port == Port::Atomic && !self.unflushed.pages().is_empty() {
                self.reveal(address, piece.len())?;
            }
            let (page, range) = self.fetch(port, address, piece.len())?;
            copy(&mut bytes[piece], &page.bytes[range]);
        }
        Ok(())
    }

    #[inline]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), String> {
        for (address, piece) in pieces(address, bytes.len()) {
            let (page, range) = self.fetch(Port::Data, address, piece.len())?;
            page.mark_written(&range);
            copy(&mut page.bytes[range], &bytes[piece]);
            let binding = page.home.0;
            // A failure ends the request, and its caches with it.
            self.writable(binding, address)?;
        }
        Ok(())
    }

    /// Brings earlier walkers' unflushed writes to a range back into the data cache.
    fn reveal(&mut self, address: u64, length: usize) -> Result<(), String> {
        let (_, range) = self.fetch(Port::Data, address, length)?;
        if let (Some(new), Some(old)) = (self.data.find(address / PAGE), self.unflushed.find(address / PAGE)) {
            let (new, old) = (self.data.page(new), self.unflushed.page(old));
            for offset in range {
                if old.is_written(offset) && !new.is_written(offset) {
                    new.bytes[offset] = old.bytes[offset];
                }
            }
        }
        Ok(())
    }

    /// Empties a cache. The data cache first puts what was written into memory.
    pub fn flush(&mut self, port: Port) {
        if matches!(port, Port::Data | Port::Atomic) {
            for page in self.unflushed.pages().iter().chain(self.data.pages()) {
                page.write_back(&self.bindings[page.home.0].pages);
            }
            self.unflushed.clear();
        }
        self.cache(port).0.clear();
    }

    /// Hides what has been written from later walkers, until the data cache is flushed.
    pub fn hide_writes(&mut self) {
        self.data.move_writes(&mut self.unflushed);
        if self.unflushed.pages().len() >= CAPACITY {
            self.flush(Port::Data);
        }
    }
}

/// Most accesses are of one word, which is not worth a call to `memcpy`.
#[inline(always)]
fn copy(target: &mut [u8], source: &[u8]) {
    match (<&mut [u8; 4]>::try_from(&mut *target), <&[u8; 4]>::try_from(source)) {
        (Ok(target), Ok(source)) => *target = *source,
        _ => target.copy_from_slice(source),
    }
}
