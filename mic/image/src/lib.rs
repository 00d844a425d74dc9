//! The card's executable, as the build script made it.

/// A static ELF file for Knights Corner, or why this toolchain could not make one.
pub static EXECUTABLE: Result<&[u8], &str> = include!(concat!(env!("OUT_DIR"), "/executable.rs"));
