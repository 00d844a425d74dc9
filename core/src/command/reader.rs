//! Reads a stream without trusting it.

use zerocopy::IntoBytes;

use super::{Command, Header, WORD_BYTES};

/// A command was cut short, unknown or not sound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// The commands of a stream. It ends after the first that is malformed.
pub struct Reader<'s> {
    words: &'s [u64],
}

impl<'s> Reader<'s> {
    pub fn new(words: &'s [u64]) -> Self {
        Self { words }
    }

    pub fn words_left(&self) -> usize {
        self.words.len()
    }
}

impl<'s> Iterator for Reader<'s> {
    type Item = Result<Command<'s>, Malformed>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&header, rest) = core::mem::take(&mut self.words).split_first()?;
        let Header { kind, bytes } = zerocopy::transmute!(header);
        // No closures: one left out of line returns the command through memory, which nearly doubles a dispatch's cost.
        if let Some((body, rest)) = rest.split_at_checked((bytes as usize).div_ceil(WORD_BYTES))
            && let Some(command) = Command::decode(kind, &body.as_bytes()[..bytes as usize])
            && command.is_sound()
        {
            self.words = rest;
            return Some(Ok(command));
        }
        Some(Err(Malformed))
    }
}
