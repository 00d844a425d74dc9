//! `debugPrintfEXT`

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use std::collections::BTreeMap;
use std::sync::Arc;

use scoria_core::abi::watch::{Board, MAX_PRINTED_WORDS, PRINT_HEADER_WORDS, PRINTED_SCALAR_WORDS};

use super::{Message, Subject};

/// Its width in bits, which is zero for a double, and its bits.
type Scalar = (u32, u64);

/// Empties the board.
pub fn take_all(board: &Board, subjects: &BTreeMap<u32, Arc<Subject>>, tell: impl Fn(Message)) {
    let asked = board.printed_words.swap(0, Relaxed) as usize;
    let words = Vec::from_iter(board.prints.iter().take(asked).map(|word| word.swap(0, Relaxed)));
    let (mut rest, mut formats) = (&words[..], BTreeMap::new());
    // No instruction is at position zero, so that is the room which a print found too small.
    while let Some((&[number, position, count], later)) = rest.split_first_chunk::<{ PRINT_HEADER_WORDS as usize }>()
        && position != 0
        && let Some((scalars, later)) = later.split_at_checked(count as usize * PRINTED_SCALAR_WORDS as usize)
    {
        rest = later;
        let Some(subject) = subjects.get(&number) else { continue };
        let read_format = || subject.origins().format_of_print(position as usize).map(|text| text.to_string());
        let format = formats.entry((number, position)).or_insert_with(read_format).as_deref().unwrap_or_default();
        let scalars =
            scalars.as_chunks().0.iter().map(|&[bits, low, high]| (bits, u64::from(high) << 32 | u64::from(low)));
        let text = fill_in(format.strip_suffix('\n').unwrap_or(format), scalars);
        tell(Message { is_fault: false, text, pipeline: subject.pipeline() });
    }
    if asked > MAX_PRINTED_WORDS {
        log::warn!("a command buffer printed over {} MiB, and the rest is lost", size_of_val(&board.prints) >> 20);
    }
}

/// A conversion is C's, with `v2` to `v4` before its letter for a vector. What is not understood stays as it is.
fn fill_in(mut format: &str, mut scalars: impl Iterator<Item = Scalar>) -> String {
    let mut text = String::new();
    while let Some((before, after)) = format.split_once('%') {
        text += before;
        let (style, rest) = after.split_at(after.find(|c| !"-+ #.0123456789".contains(c)).unwrap_or(after.len()));
        let (count, rest) = match rest.as_bytes() {
            [b'v', count @ b'2'..=b'4', ..] => (usize::from(count - b'0'), &rest[2..]),
            _ => (1, rest),
        };
        let rest = rest.trim_start_matches('l');
        let Some(letter) = rest.chars().next().filter(|&letter| "diuoxXpaAeEfFgG".contains(letter)) else {
            text.push('%');
            format = after.strip_prefix('%').unwrap_or(after);
            continue;
        };
        let converted = Vec::from_iter(scalars.by_ref().take(count).map(|scalar| convert(style, letter, scalar)));
        text += &converted.join(", ");
        // The extension spells an unsigned 64-bit number `%ul` too.
        format =
            rest.strip_prefix("ul").filter(|_| style.is_empty() && rest.len() == after.len()).unwrap_or(&rest[1..]);
    }
    text + format
}

fn convert(style: &str, letter: char, (width, bits): Scalar) -> String {
    let unused = u64::BITS - width.clamp(1, u64::BITS);
    let (signed, float) = match width {
        0 => (f64::from_bits(bits) as i64, f64::from_bits(bits)),
        _ => ((bits << unused) as i64 >> unused, bits as f64),
    };
    let is_float = "aAeEfFgG".contains(letter);
    let format = match letter {
        'p' => "%#llx\0".into(),
        _ => format!("%{style}{}{letter}\0", if is_float { "" } else { "ll" }),
    };
    let mut text = [0u8; 512];
    let (to, format) = (text.as_mut_ptr().cast::<c_char>(), format.as_ptr().cast());
    // SAFETY: the format has one conversion, of the argument's type, and its style only flags and digits.
    unsafe {
        match letter {
            _ if is_float => libc::snprintf(to, text.len(), format, float),
            _ if width == 0 || "di".contains(letter) => libc::snprintf(to, text.len(), format, signed),
            _ => libc::snprintf(to, text.len(), format, bits),
        }
    };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}
