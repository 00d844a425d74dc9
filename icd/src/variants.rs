//! Kernels that are compiled when they are first wanted, each for the states of images that its key gives.

use std::sync::Mutex;

use scoria_core::command::BindKernel;
use scoria_core::kernels::raster::Linkage;

use crate::allocator::{Allocator, Array};
use crate::api::Allocation;
use crate::{Result, lock};

/// Past this many, states get the general form. None is ever evicted, so no command buffer can lose its own.
const MAX_VARIANTS: usize = 256;

/// A kernel in the device's memory.
pub struct Code {
    pub kernel: BindKernel,
    pub linkage: Linkage,
    pub _memory: Allocation,
}

/// Its keys are all of one length.
pub struct Variants<Word>(Mutex<Compiled<Word>>);

struct Compiled<Word> {
    keys: Array<Word>,
    kernels: Array<Code>,
}

impl<Word: Copy + PartialEq> Variants<Word> {
    pub fn new(allocator: Allocator) -> Self {
        Self(Mutex::new(Compiled { keys: Array::new(allocator), kernels: Array::new(allocator) }))
    }

    pub fn clear(&self) {
        let mut compiled = lock(&self.0);
        while compiled.kernels.pop().is_some() {}
        while compiled.keys.pop().is_some() {}
    }

    /// The kernel for `key`, or if there are too many that for `general`. `key` is then changed to that.
    pub fn get(
        &self,
        key: &mut [Word],
        general: impl Fn(Word) -> Word,
        compile: impl FnOnce(&[Word]) -> Result<Code>,
    ) -> Result<BindKernel> {
        let mut compiled = lock(&self.0);
        let Compiled { keys, kernels } = &mut *compiled;
        let find = |key: &[Word]| (0..kernels.len()).find(|index| keys[index * key.len()..][..key.len()] == *key);
        let found = find(key).or_else(|| {
            let is_full = kernels.len() >= MAX_VARIANTS;
            key.iter_mut().filter(|_| is_full).for_each(|word| *word = general(*word));
            is_full.then(|| find(key)).flatten()
        });
        if let Some(index) = found {
            return Ok(kernels[index].kernel);
        }
        keys.reserve(key.len())?;
        kernels.push(compile(key)?)?;
        key.iter().try_for_each(|&word| keys.push(word))?;
        Ok(kernels[kernels.len() - 1].kernel)
    }
}
