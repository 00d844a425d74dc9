//! Replaces the instructions that LLVM assumes of every x86-64 processor, and Knights Corner lacks.

/// `delay` for 64 cycles, which leaves the core to its other threads. No assembler of today knows its name.
/// It keeps the flags, and stays clear of the red zone.
const DELAY: &str = "\tleaq -128(%rsp), %rsp
\tpushq %rax
\tmovl $64, %eax
\t.byte 0xc5, 0xfa, 0xae, 0xf0
\tpopq %rax
\tleaq 128(%rsp), %rsp
";

/// Each condition that LLVM writes, with its opposite.
const CONDITIONS: [[&str; 2]; 8] =
    [["o", "no"], ["b", "ae"], ["e", "ne"], ["be", "a"], ["s", "ns"], ["p", "np"], ["l", "ge"], ["le", "g"]];

/// What floats, fences and other features would bring. `f` starts every x87 instruction, and no other.
const LACKING: [&str; 9] = ["f", "lfence", "mfence", "sfence", "prefetch", "cmpxchg16b", "popcnt", "lzcnt", "tzcnt"];

/// Rewrites assembly in AT&T syntax, or gives a line that has no equivalent on the card.
pub fn for_knights_corner(assembly: &str) -> Result<String, &str> {
    let mut rewritten = String::new();
    for (number, line) in assembly.lines().enumerate() {
        rewritten += &rewrite(line, &format!(".Lknc{number}")).ok_or(line.trim())?;
    }
    Ok(rewritten)
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(char::is_whitespace).map_or((text.trim(), ""), |(word, rest)| (word, rest.trim()))
}

fn rewrite(line: &str, label: &str) -> Option<String> {
    let (mut mnemonic, mut operands) = first_word(line);
    if mnemonic.starts_with(['.', '#']) || mnemonic.ends_with(':') {
        return Some(format!("{line}\n"));
    }
    // Where there is a `tzcnt`, this is its encoding.
    if mnemonic == "rep" && operands.starts_with("bsf") {
        (mnemonic, operands) = first_word(operands);
    }
    if mnemonic == "pause" {
        return Some(DELAY.into());
    }
    if !["cmov", "bsf", "bsr"].iter().any(|family| mnemonic.starts_with(family)) {
        let is_lacking = LACKING.iter().any(|family| mnemonic.starts_with(family)) || operands.contains("%xmm");
        return (!is_lacking).then(|| format!("{line}\n"));
    }

    let (operation, size) = mnemonic.split_at(mnemonic.len() - 1);
    let (source, destination) = operands.rsplit_once(", ")?;
    let mut text = if let Some(condition) = operation.strip_prefix("cmov") {
        let pair = CONDITIONS.iter().find(|pair| pair.contains(&condition))?;
        format!("\tj{} {label}\n\tmov{size} {operands}\n", pair[usize::from(pair[0] == condition)])
    } else {
        // LLVM counts on a scan of zero keeping its destination, which nobody has confirmed of the card.
        format!("\tcmp{size} $0, {source}\n\tje {label}\n\t{mnemonic} {operands}\n")
    };
    text += &format!("{label}:\n");
    // A 32-bit result clears the top of its register on either path.
    if size == "l" {
        text += &format!("\tmovl {destination}, {destination}\n");
    }
    Some(text)
}
