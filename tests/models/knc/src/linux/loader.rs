//! What `execve` does with a static executable.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use elf::ElfBytes;
use elf::abi::{ET_EXEC, PF_R, PF_W, PF_X, PT_GNU_STACK, PT_INTERP, PT_LOAD};
use elf::endian::LittleEndian;
use elf::file::Class;
use elf::segment::ProgramHeader;
use zerocopy::IntoBytes;

use super::Launch;
use super::mappings::{PAGE, map_anonymous};
use crate::cpu::{RDX, RSP};
use crate::{Access, AddressSpace, Registers};

const EM_K1OM: u16 = 181;
const STACK_BYTES: u64 = 8 << 20;

/// Gives the first thread's registers, and the addresses of the image.
pub(super) fn load(file: &[u8], launch: &Launch, space: &AddressSpace) -> Result<(Registers, Range<u64>), String> {
    let elf = ElfBytes::<LittleEndian>::minimal_parse(file).map_err(|error| format!("not an ELF file: {error}"))?;
    let (header, segments) = (elf.ehdr, elf.segments().into_iter().flatten().collect::<Vec<_>>());
    if header.e_machine != EM_K1OM || header.class != Class::ELF64 {
        return Err(format!("its machine is {}, and the card loads only {EM_K1OM}", header.e_machine));
    }
    if header.e_type != ET_EXEC || segments.iter().any(|segment| segment.p_type == PT_INTERP) {
        return Err("it is not a static executable at a fixed address".into());
    }
    if !segments.iter().any(|segment| segment.p_type == PT_GNU_STACK && segment.p_flags & PF_X == 0) {
        return Err("without a GNU_STACK header that forbids it, every writable page would be executable".into());
    }
    let loaded = || segments.iter().filter(|segment| segment.p_type == PT_LOAD && segment.p_memsz != 0);
    let pages = loaded().map(|segment| load_segment(file, segment, space)).collect::<Result<Vec<_>, _>>()?;
    let first = loaded().next().ok_or("it has nothing to load")?;
    let image = pages[0].start..pages[pages.len() - 1].end;
    let auxiliary = [
        (libc::AT_PAGESZ, PAGE),
        (libc::AT_CLKTCK, 100),
        (libc::AT_PHDR, first.p_vaddr.wrapping_sub(first.p_offset).wrapping_add(header.e_phoff)),
        (libc::AT_PHENT, header.e_phentsize.into()),
        (libc::AT_PHNUM, header.e_phnum.into()),
        (libc::AT_ENTRY, header.e_entry),
        (libc::AT_UID, launch.uid.into()),
        (libc::AT_EUID, launch.uid.into()),
        (libc::AT_GID, launch.gid.into()),
        (libc::AT_EGID, launch.gid.into()),
    ];
    let mut registers = Registers::new(space.processor);
    (registers.rip, registers.general[RSP], registers.general[RDX]) =
        (header.e_entry, stack(launch, &auxiliary, space)?, 0);
    Ok((registers, image))
}

fn load_segment(file: &[u8], segment: &ProgramHeader, space: &AddressSpace) -> Result<Range<u64>, String> {
    let refuse = |why: &str| format!("the segment at {:#x} {why}", segment.p_vaddr);
    if segment.p_flags & (PF_W | PF_X) == PF_W | PF_X {
        return Err(refuse("is both writable and executable"));
    }
    let bytes = file.get(segment.p_offset as usize..).and_then(|rest| rest.get(..segment.p_filesz as usize));
    let end = segment.p_vaddr.checked_add(segment.p_memsz).and_then(|end| end.checked_next_multiple_of(PAGE));
    let is_sound = segment.p_filesz <= segment.p_memsz && segment.p_vaddr % PAGE == segment.p_offset % PAGE;
    let (Some(bytes), Some(end), true) = (bytes, end, is_sound) else { return Err(refuse("is malformed")) };
    let start = segment.p_vaddr / PAGE * PAGE;
    map_anonymous(start, end - start, libc::MAP_FIXED_NOREPLACE).map_err(|_| refuse("needs pages that are in use"))?;
    let protections =
        [(PF_R, Access::READ), (PF_W, Access::WRITE | Access::READ), (PF_X, Access::EXECUTE | Access::READ)];
    let access = protections.into_iter().filter_map(|(flag, access)| (segment.p_flags & flag != 0).then_some(access));
    // SAFETY: the pages are new and the guest's alone, and hold the segment.
    unsafe {
        (segment.p_vaddr as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        space.lend(start..end, access.collect());
    }
    Ok(start..end)
}

/// Gives the stack pointer.
fn stack(launch: &Launch, auxiliary: &[(u64, u64)], space: &AddressSpace) -> Result<u64, String> {
    let bottom = map_anonymous(0, STACK_BYTES, 0).map_err(|error| format!("no stack: {error}"))?;
    let mut top = bottom + STACK_BYTES;
    // SAFETY: the pages are new and the guest's alone. The lowest is left as a guard.
    unsafe { space.lend(bottom + PAGE..top, Access::READ | Access::WRITE) };
    let mut push = |bytes: &[u8], alignment: u64| {
        top = top.saturating_sub(bytes.len() as u64) / alignment * alignment;
        space.write(top, bytes).map(|()| top).map_err(|_| "the arguments are too long".to_owned())
    };
    let mut words = vec![launch.arguments.len() as u64];
    for list in [&launch.arguments, &launch.environment] {
        for text in list.iter().map(OsString::as_os_str) {
            words.push(push(&[text.as_bytes(), &[0]].concat(), 1)?);
        }
        words.push(0);
    }
    let random = push(&fastrand::u128(..).to_le_bytes(), 1)?;
    words.extend(
        auxiliary.iter().chain(&[(libc::AT_RANDOM, random), (libc::AT_NULL, 0)]).flat_map(|&pair| <[_; 2]>::from(pair)),
    );
    push(words.as_bytes(), 16)
}
