//! Private arrays. A variable is an array of one.

use scoria_core::ir::{Access, Space, Type, Value};

use super::generator::{Features, Generator};
use super::values::Slot;

#[derive(Clone, Copy)]
pub(super) struct Array {
    /// Whether the program has it at all. Every access to it is left out with it.
    kept: bool,
    handle: Value,
    slot: Slot,
    len: u32,
    stride: u32,
}

impl Generator<'_, '_> {
    pub fn declare_arrays(&mut self) -> Vec<Array> {
        let variables = if self.features.contains(Features::VARIABLES) { self.slots(4, true) } else { Vec::new() };
        let arrays = if self.features.contains(Features::ARRAYS) { self.slots(2, false) } else { Vec::new() };
        let lens: Vec<_> = arrays.iter().take(3).map(|&slot| (slot, self.choose(&[2, 3, 4, 4, 8, 13, 40]))).collect();
        let declare = |(slot, len): (Slot, u32)| {
            let (kept, stride) = (self.keeps_next(), slot.kind.ty.bytes().max(4));
            let handle = if kept { self.b.local(len * stride) } else { self.b.undef(Type::B32) };
            Array { kept, handle, slot, len, stride }
        };
        variables.into_iter().map(|slot| (slot, 1)).chain(lens).map(declare).collect()
    }

    pub fn initialise_arrays(&mut self, arrays: &[Array]) {
        for array in arrays {
            self.only_if(array.kept, |this| {
                let values = this.fill(&vec![array.slot; array.len.min(3) as usize]);
                for (index, &value) in (0..array.len).zip(values.iter().cycle()) {
                    this.b.store(Access::new(Space::Private, array.handle, this.b.u32(index * array.stride)), value);
                }
            });
        }
    }

    pub fn access_array(&mut self) {
        let (b, array) = (self.b, self.choose(&self.arrays.clone()));
        self.only_if(array.kept, |this| {
            let offset = match array.len == 1 || this.chance(35) {
                true => b.u32(this.rng.u32(..array.len) * array.stride),
                false => b.mul(this.index_below(array.len).value, array.stride),
            };
            let (access, Slot { kind, uniform }) = (Access::new(Space::Private, array.handle, offset), array.slot);
            let action = this.rng.u32(..3);
            if action != 0 {
                this.offer(b.load(kind.ty, access), kind, uniform);
            }
            if action == 2 {
                this.arithmetic();
            }
            if action != 1 && (this.together || !uniform) {
                b.store(access, this.pick(kind, uniform).value);
            }
        });
    }
}
