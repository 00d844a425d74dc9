//! Streams that grow on the heap.

use std::ops::{Deref, DerefMut};

use scoria_core::command::{Storage, Writer};

#[derive(Default)]
pub struct Words(Vec<u64>);

impl Deref for Words {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }
}

impl Storage for Words {
    fn grow(&mut self, len: usize) {
        self.0.resize(len, 0);
    }
}

pub type Stream = Writer<Words>;

pub fn record(commands: impl FnOnce(&mut Stream)) -> Stream {
    let mut stream = Writer::new(Words::default());
    commands(&mut stream);
    stream
}
