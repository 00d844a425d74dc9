//! What a kernel needs for one run, and how its results are judged.

use std::fmt::Debug;

use anyhow::{Context, Result, bail, ensure};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Fills output buffers, so that an element that was never written cannot pass for a result.
const POISON: u8 = 0x7b;

type Check = Box<dyn Fn(&[u8]) -> Result<()>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Storage,
    Uniform,
    /// A storage buffer that each run clears before its dispatch.
    Cleared,
}

pub struct Argument {
    pub role: Role,
    pub contents: Vec<u8>,
    check: Option<Check>,
}

impl Argument {
    /// What the kernel must find in the buffer.
    pub fn initial_contents(&self) -> Vec<u8> {
        if self.role == Role::Cleared { vec![0; self.contents.len()] } else { self.contents.clone() }
    }
}

/// A dispatch, with its arguments in the order of their bindings.
pub struct Job {
    pub groups: [u32; 3],
    pub push_constants: Vec<u32>,
    pub arguments: Vec<Argument>,
}

impl Job {
    /// Enough groups of `group` invocations to cover `count`.
    pub fn linear(count: usize, group: usize) -> Self {
        Self::planar([count, 1], [group, 1])
    }

    pub fn planar(size: [usize; 2], group: [usize; 2]) -> Self {
        let groups = [size[0].div_ceil(group[0]) as u32, size[1].div_ceil(group[1]) as u32, 1];
        Self { groups, push_constants: Vec::new(), arguments: Vec::new() }
    }

    pub fn push(self, words: &[u32]) -> Self {
        Self { push_constants: words.to_vec(), ..self }
    }

    pub fn uniform(self, words: &[u32]) -> Self {
        self.argument(Role::Uniform, words.as_bytes().to_vec(), None)
    }

    pub fn input<T: IntoBytes + Immutable>(self, data: &[T]) -> Self {
        self.argument(Role::Storage, data.as_bytes().to_vec(), None)
    }

    pub fn in_place<T: IntoBytes + Immutable>(self, data: &[T], expected: Expected) -> Self {
        self.argument(Role::Storage, data.as_bytes().to_vec(), Some(expected.check))
    }

    pub fn output(self, expected: Expected) -> Self {
        self.argument(Role::Storage, vec![POISON; expected.bytes], Some(expected.check))
    }

    pub fn cleared_output(self, expected: Expected) -> Self {
        self.argument(Role::Cleared, vec![POISON; expected.bytes], Some(expected.check))
    }

    /// Judges the buffers after one run. `contents` reads one, by its binding.
    pub fn check(&self, contents: impl Fn(usize) -> Vec<u8>) -> Result<()> {
        for (binding, argument) in self.arguments.iter().enumerate() {
            if let Some(check) = &argument.check {
                check(&contents(binding)).with_context(|| format!("binding {binding}"))?;
            }
        }
        Ok(())
    }

    fn argument(mut self, role: Role, contents: Vec<u8>, check: Option<Check>) -> Self {
        self.arguments.push(Argument { role, contents, check });
        self
    }
}

fn elements<T: FromBytes>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(|element| T::read_from_bytes(element).expect("the size is right")).collect()
}

/// What a buffer must hold after one run.
pub struct Expected {
    bytes: usize,
    check: Check,
}

impl Expected {
    pub fn exactly(expected: Vec<u32>) -> Self {
        Self::matching(expected, 0.0, |got, want| got == want)
    }

    /// Within `tolerance`: relative for magnitudes above one, absolute below.
    pub fn near(expected: Vec<f32>, tolerance: f32) -> Self {
        Self::matching(expected, 0.0, move |got, want| (got - want).abs() <= tolerance * want.abs().max(1.0))
    }

    /// `strays` is the share of elements that may differ, for kernels in which legal rounding can flip a branch.
    pub fn matching<T>(expected: Vec<T>, strays: f64, agree: impl Fn(T, T) -> bool + 'static) -> Self
    where
        T: FromBytes + IntoBytes + Copy + Debug + 'static,
    {
        let bytes = size_of_val(expected.as_slice());
        let check = move |buffer: &[u8]| {
            let got = elements::<T>(buffer);
            let wrong: Vec<_> = (0..expected.len()).filter(|&i| !agree(got[i], expected[i])).collect();
            if wrong.len() as f64 > strays * expected.len() as f64 {
                let (count, first) = (wrong.len(), wrong[0]);
                bail!("{count} wrong elements; [{first}] is {:?}, not {:?}", got[first], expected[first]);
            }
            Ok(())
        };
        Self { bytes, check: Box::new(check) }
    }

    /// The same elements as `sorted`, in any order.
    pub fn permutation_of(sorted: Vec<u32>) -> Self {
        let bytes = size_of_val(sorted.as_slice());
        let check = move |buffer: &[u8]| {
            let mut got = elements::<u32>(buffer);
            got.sort_unstable();
            ensure!(got == sorted, "the wrong set of elements");
            Ok(())
        };
        Self { bytes, check: Box::new(check) }
    }
}
