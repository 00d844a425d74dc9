//! Loads, stores and atomics.
//!
//! Other threads may race on buffers, so every access is made of Rust's atomics.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::{Group, Step};
use crate::abi::{BufferDescriptor, DescriptorTable};
use crate::ir::{Inst, Op, Space, evaluate};

impl Group<'_> {
    /// A buffer's handle is the address of its descriptor.
    pub(super) fn descriptor_address(&self, inst: &Inst, element: u64) -> u64 {
        let (table, offset) = inst.binding();
        let table = match table {
            DescriptorTable::Set(set) => self.arguments.sets[usize::from(set)],
            DescriptorTable::Dynamic => self.arguments.dynamic_buffers.as_ptr() as u64,
        };
        table + u64::from(offset) + element * size_of::<BufferDescriptor>() as u64
    }

    /// An undefined handle is zero, and stands for an empty buffer.
    pub(super) fn descriptor(&self, handle: u64) -> BufferDescriptor {
        if handle == 0 {
            return BufferDescriptor::default();
        }
        // SAFETY: the handle is from `descriptor_address`, and the caller of `run` promises that descriptor.
        unsafe { (handle as *const BufferDescriptor).read_unaligned() }
    }

    pub(super) fn access(&self, index: usize, step: &Step) {
        let inst = step.inst();
        let [handle, offset, value, expected] = self.operands(step);
        let place = |i: usize| self.place(&inst, i, handle[i].get(), offset[i].get() as u32);
        match inst.op {
            Op::Load => self.define(index, |i| place(i).map_or(0, |place| place.load() & inst.stored.mask())),
            Op::Store => self.active().for_each(|i| place(i).into_iter().for_each(|to| to.store(value[i].get()))),
            op => {
                let combine = Inst::new(inst.combine, inst.ty, []);
                let replacement = |i: usize, old: u64| match op {
                    Op::Atomic => evaluate(&combine, inst.ty, [old, value[i].get(), 0]),
                    Op::CompareExchange if old != expected[i].get() => old,
                    _ => value[i].get(),
                };
                self.define(index, |i| place(i).map_or(0, |place| place.update(|old| replacement(i, old))));
            }
        }
    }

    /// Where an access goes, if all of it is in range.
    fn place(&self, inst: &Inst, invocation: usize, handle: u64, offset: u32) -> Option<Place> {
        let (access, bytes) = (inst.access(), inst.stored.bytes() as usize);
        let mut start = offset.wrapping_add_signed(access.displacement);
        let writable = |cells: &[Cell<u8>]| (cells.as_ptr().cast::<u8>(), cells.len());
        let readable = |bytes: &[u8]| (bytes.as_ptr(), bytes.len());
        let (base, len) = match access.space {
            Space::Address => {
                let distance = i64::from(offset as i32) * i64::from(access.scale) + i64::from(access.displacement);
                return Some(Place { at: handle.wrapping_add_signed(distance) as *mut u8, bytes });
            }
            Space::Engine => return Some(Place { at: (handle + u64::from(start)) as *mut u8, bytes }),
            Space::Buffer => {
                let buffer = self.descriptor(handle);
                (buffer.address as *const u8, buffer.size as usize)
            }
            Space::Private => {
                start = start.wrapping_add(handle as u32);
                let len = self.code.header.private_bytes as usize;
                writable(&self.private[invocation * len..][..len])
            }
            Space::Shared => writable(self.shared),
            Space::Push => readable(&self.arguments.push_constants),
            Space::Table => readable(self.code.tables),
            Space::Frame => return None,
        };
        (start as usize + bytes <= len).then(|| Place { at: base.wrapping_add(start as usize).cast_mut(), bytes })
    }
}

/// Up to eight live bytes. A valid module writes only those that may be written.
#[derive(Clone, Copy)]
struct Place {
    at: *mut u8,
    bytes: usize,
}

enum View<'a> {
    Word(&'a AtomicU32),
    Long(&'a AtomicU64),
    /// Narrow or misaligned, and so not atomic as a whole.
    Bytes(&'a [AtomicU8]),
}

impl Place {
    fn view(&self) -> View<'_> {
        let aligned = self.at.addr() & (self.bytes - 1) == 0;
        // SAFETY: `Group::place` checked the range, or the caller of `run` promises it; each view is aligned.
        unsafe {
            match self.bytes {
                4 if aligned => View::Word(&*self.at.cast()),
                8 if aligned => View::Long(&*self.at.cast()),
                bytes => View::Bytes(core::slice::from_raw_parts(self.at.cast(), bytes)),
            }
        }
    }

    fn load(self) -> u64 {
        match self.view() {
            View::Word(word) => word.load(Relaxed).into(),
            View::Long(long) => long.load(Relaxed),
            View::Bytes(bytes) => bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(byte.load(Relaxed))),
        }
    }

    fn store(self, bits: u64) {
        match self.view() {
            View::Word(word) => word.store(bits as u32, Relaxed),
            View::Long(long) => long.store(bits, Relaxed),
            View::Bytes(bytes) => bytes.iter().zip(bits.to_le_bytes()).for_each(|(to, byte)| to.store(byte, Relaxed)),
        }
    }

    /// Gives the old content.
    fn update(self, new: impl Fn(u64) -> u64) -> u64 {
        match self.view() {
            View::Word(word) => word.update(SeqCst, SeqCst, |old| new(old.into()) as u32).into(),
            View::Long(long) => long.update(SeqCst, SeqCst, new),
            View::Bytes(_) => {
                let old = self.load();
                self.store(new(old));
                old
            }
        }
    }
}
