//! A cache that never evicts by itself. It fills by the line, and knows which bytes were written.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::pages::{PAGE, Pages};

const LINE: usize = 64;
const LINES: usize = PAGE as usize / LINE;
const RECENT_PAGES: usize = 64;

/// Where a page of the address space is in memory: the index of a binding, and the offset in it.
pub type Home = (usize, u64);

pub struct Page {
    number: u64,
    pub home: Home,
    /// A bit for each line.
    filled: u64,
    written_lines: u64,
    /// A bit for each byte of each line.
    written: [u64; LINES],
    pub bytes: [u8; PAGE as usize],
}

#[inline]
fn bits(first: usize, last: usize) -> u64 {
    u64::MAX << first & u64::MAX >> (63 - last)
}

fn ones(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(index)
    })
}

impl Page {
    /// The lines of a range, which is not empty, that must be filled before it is used.
    #[inline]
    pub fn missing(&self, range: &Range<usize>) -> u64 {
        bits(range.start / LINE, (range.end - 1) / LINE) & !self.filled
    }

    pub fn fill(&mut self, lines: u64, memory: &Pages) {
        for start in ones(lines).map(|line| line * LINE) {
            memory.read(self.home.1 + start as u64, &mut self.bytes[start..start + LINE]);
        }
        self.filled |= lines;
    }

    #[inline]
    pub fn mark_written(&mut self, range: &Range<usize>) {
        let last = range.end - 1;
        for line in range.start / LINE..last / LINE + 1 {
            let start = line * LINE;
            self.written[line] |= bits(range.start.saturating_sub(start), (last - start).min(LINE - 1));
            self.written_lines |= 1 << line;
        }
    }

    pub fn is_written(&self, offset: usize) -> bool {
        self.written[offset / LINE] >> (offset % LINE) & 1 == 1
    }

    /// Calls `take` with the offset and contents of each run of written bytes.
    fn written_runs(&self, mut take: impl FnMut(usize, &[u8])) {
        for line in ones(self.written_lines) {
            let mut mask = self.written[line];
            while mask != 0 {
                let first = mask.trailing_zeros() as usize;
                let length = (mask >> first).trailing_ones() as usize;
                take(line * LINE + first, &self.bytes[line * LINE + first..][..length]);
                mask &= !bits(first, first + length - 1);
            }
        }
    }

    pub fn write_back(&self, memory: &Pages) {
        self.written_runs(|offset, bytes| memory.write(self.home.1 + offset as u64, bytes));
    }
}

pub struct Cache {
    pages: Vec<Page>,
    indices: FxHashMap<u64, usize>,
    /// A guess at the index of each page, by the low bits of its number.
    recent: [u32; RECENT_PAGES],
}

impl Default for Cache {
    fn default() -> Self {
        Self { pages: Vec::new(), indices: FxHashMap::default(), recent: [0; RECENT_PAGES] }
    }
}

impl Cache {
    #[inline]
    pub fn find(&mut self, number: u64) -> Option<usize> {
        let guess = &mut self.recent[(number ^ number >> 6 ^ number >> 12) as usize % RECENT_PAGES];
        if self.pages.get(*guess as usize).is_none_or(|page| page.number != number) {
            *guess = *self.indices.get(&number)? as u32;
        }
        Some(*guess as usize)
    }

    pub fn insert(&mut self, number: u64, home: Home) -> usize {
        self.pages.push(Page { number, home, filled: 0, written_lines: 0, written: [0; _], bytes: [0; _] });
        self.indices.insert(number, self.pages.len() - 1);
        self.pages.len() - 1
    }

    #[inline]
    pub fn page(&mut self, index: usize) -> &mut Page {
        &mut self.pages[index]
    }

    pub fn pages(&self) -> &[Page] {
        &self.pages
    }

    pub fn clear(&mut self) {
        self.pages.clear();
        self.indices.clear();
    }

    /// Moves all written bytes into `other`, and forgets their lines.
    pub fn move_writes(&mut self, other: &mut Cache) {
        for page in self.pages.iter_mut().filter(|page| page.written_lines != 0) {
            let index = other.find(page.number).unwrap_or_else(|| other.insert(page.number, page.home));
            let target = other.page(index);
            page.written_runs(|offset, bytes| {
                target.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
                target.mark_written(&(offset..offset + bytes.len()));
            });
            page.filled &= !page.written_lines;
            (page.written_lines, page.written) = (0, [0; _]);
        }
    }
}
