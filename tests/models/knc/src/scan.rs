//! Finds, without running them, the instructions that the card lacks.

use elf::ElfBytes;
use elf::abi::{PF_X, PT_LOAD, SHF_EXECINSTR};
use elf::endian::LittleEndian;

use crate::{Fault, FaultKind, Processor};

#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Legal or not.
    pub instructions: usize,
    pub illegal: Vec<Fault>,
}

/// `code` holds nothing but instructions, the first at `address`.
pub fn scan(code: &[u8], address: u64) -> Scan {
    let mut found = Scan::default();
    found.add(code, address);
    found
}

/// Scans the executable sections, or the executable segments of a file that has no sections.
pub fn scan_elf(file: &[u8]) -> Result<Scan, String> {
    let scan = || {
        let (elf, mut found) = (ElfBytes::<LittleEndian>::minimal_parse(file)?, Scan::default());
        if let Some(sections) = elf.section_headers() {
            for section in sections.iter().filter(|section| section.sh_flags & u64::from(SHF_EXECINSTR) != 0) {
                found.add(elf.section_data(&section)?.0, section.sh_addr);
            }
        } else {
            let segments = elf.segments().into_iter().flatten();
            for segment in segments.filter(|segment| segment.p_type == PT_LOAD && segment.p_flags & PF_X != 0) {
                found.add(elf.segment_data(&segment)?, segment.p_vaddr);
            }
        }
        Ok(found)
    };
    scan().map_err(|error: elf::ParseError| format!("not an ELF file: {error}"))
}

impl Scan {
    fn add(&mut self, code: &[u8], address: u64) {
        for instruction in Processor::KnightsCorner.decoder(code, address) {
            self.instructions += 1;
            let encoding = &code[(instruction.ip() - address) as usize..][..instruction.len()];
            if let Err(cause) = Processor::KnightsCorner.check(&instruction, encoding) {
                self.illegal.push(Fault::new(FaultKind::Illegal, &instruction, cause));
            }
        }
    }
}
