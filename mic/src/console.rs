//! The standard streams, and the log.

use core::fmt::{self, Write};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use rustix::fd::BorrowedFd;
use rustix::io::{self, retry_on_intr};

/// The card's files live in its memory, so no process logs more.
const MAX_LOG_LINES: u32 = 100;

#[derive(Clone, Copy)]
pub struct Stream(pub BorrowedFd<'static>);

// SAFETY: the three standard descriptors are never closed.
const STANDARD: [BorrowedFd; 3] =
    unsafe { [BorrowedFd::borrow_raw(0), BorrowedFd::borrow_raw(1), BorrowedFd::borrow_raw(2)] };
pub const INPUT: Stream = Stream(STANDARD[0]);
pub const OUTPUT: Stream = Stream(STANDARD[1]);
pub const ERRORS: Stream = Stream(STANDARD[2]);

impl Stream {
    /// Reads to the end of a line, of the stream or of `buffer`.
    pub fn read_line(self, buffer: &mut [u8]) -> io::Result<&[u8]> {
        let mut len = 0;
        while !buffer[..len].contains(&b'\n') {
            match retry_on_intr(|| io::read(self.0, &mut buffer[len..]))? {
                0 => break,
                count => len += count,
            }
        }
        Ok(&buffer[..len])
    }
}

impl Write for Stream {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut bytes = text.as_bytes();
        while !bytes.is_empty() {
            bytes = &bytes[retry_on_intr(|| io::write(self.0, bytes)).map_err(|_| fmt::Error)?..];
        }
        Ok(())
    }
}

struct Log {
    lines: AtomicU32,
}

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        self.lines.load(Relaxed) < MAX_LOG_LINES
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            self.lines.fetch_add(1, Relaxed);
            _ = writeln!({ ERRORS }, "scoria-mic: {}", record.args());
        }
    }

    fn flush(&self) {}
}

pub fn start_log() {
    static LOG: Log = Log { lines: AtomicU32::new(0) };
    if log::set_logger(&LOG).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}
