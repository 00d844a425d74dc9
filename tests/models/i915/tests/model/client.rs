//! A small client of the ioctls. It writes their arguments as plain quadwords.

use std::ptr;

use clap::Parser;
use scoria_model_i915::{Config, File, Placement, Record};
use tempfile::TempDir;

pub const OBJECT_BYTES: u64 = 4096;
pub const END: u32 = 0x0a << 23;
pub const WRITE_COMBINED: u64 = 1;
pub const WRITE_BACK: u64 = 2;
pub const PINNED: u64 = 1 << 4 | 1 << 3;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    config: Config,
}

pub struct Client {
    file: File,
    folder: TempDir,
}

pub struct Object {
    pub handle: u64,
    words: *mut u32,
}

impl Object {
    pub fn write(&self, first: usize, words: &[u32]) {
        assert!(first + words.len() <= OBJECT_BYTES as usize / 4);
        // SAFETY: the range is inside the mapping, which is never unmapped.
        unsafe { self.words.add(first).copy_from(words.as_ptr(), words.len()) };
    }

    pub fn read(&self, index: usize) -> u32 {
        assert!(index < OBJECT_BYTES as usize / 4);
        // SAFETY: as in `write`.
        unsafe { self.words.add(index).read_volatile() }
    }

    /// Its entry in an execbuffer's list.
    pub fn at(&self, address: u32, flags: u64) -> [u64; 7] {
        [self.handle, 0, 0, address.into(), flags, 0, 0]
    }
}

/// MI_STORE_DATA_IMM.
pub fn store(address: u32, value: u32) -> [u32; 4] {
    [0x20 << 23 | 2, address, 0, value]
}

/// MI_LOAD_REGISTER_IMM.
pub fn set(register: u32, value: u32) -> [u32; 3] {
    [0x22 << 23 | 1, register, value]
}

impl Client {
    pub fn new(options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let record = Record::in_folder(folder.path());
        record.begin(&Arguments::parse_from([&["model"], options].concat()).config).unwrap();
        Self { file: File::open(record).unwrap(), folder }
    }

    pub fn failures(&self) -> Vec<String> {
        Record::in_folder(self.folder.path()).summary().unwrap().failures
    }

    /// An ioctl of i915's own. It gives the argument back, or the error's number.
    pub fn call<const N: usize>(&self, number: u64, mut argument: [u64; N]) -> Result<[u64; N], i32> {
        let request = 3 << 30 | (8 * N as u64) << 16 | u64::from(b'd') << 8 | (0x40 + number);
        // SAFETY: the tests' arguments point only at their own live arrays.
        let result = unsafe { self.file.ioctl(request, argument.as_mut_ptr().cast()) };
        result.map(|()| argument).map_err(|error| error.raw_os_error().unwrap())
    }

    pub fn create(&self, mapping: u64, words: &[u32]) -> Object {
        let handle = self.call(0x1b, [OBJECT_BYTES, 0]).unwrap()[1];
        let offset = self.call(0x24, [handle, 0, mapping, 0]).unwrap()[1];
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED);
        let placement = Placement { address: ptr::null_mut(), length: OBJECT_BYTES as usize, protection, flags };
        // SAFETY: the placement replaces nothing.
        let object = Object { handle, words: unsafe { self.file.mmap(offset, &placement) }.unwrap().cast() };
        object.write(0, words);
        object
    }

    pub fn object(&self, words: &[u32]) -> Object {
        self.create(WRITE_COMBINED, words)
    }

    /// A context that its first hang bans.
    pub fn context(&self) -> u64 {
        const RECOVERABLE: u64 = 8;
        let context = self.call(0x2d, [0]).unwrap()[0];
        self.call(0x35, [context, RECOVERABLE, 0]).unwrap();
        context
    }

    pub fn hangs(&self, context: u64) -> u64 {
        self.call(0x32, [context, 0, 0]).unwrap()[1] >> 32
    }

    /// The last object is the batch.
    pub fn submit(&self, context: u64, list: &mut [[u64; 7]], flags: u64) -> Result<(), i32> {
        self.call(0x29, [list.as_mut_ptr() as u64, list.len() as u64, 0, 0, 0, flags, context, 0]).map(drop)
    }

    pub fn wait(&self, handle: u64) {
        self.call(0x2c, [handle & 0xffff_ffff, 60_000_000_000]).unwrap();
    }

    pub fn run(&self, context: u64, list: &mut [[u64; 7]], flags: u64) -> Result<(), i32> {
        self.submit(context, list, flags).map(|()| self.wait(list[0][0]))
    }
}
