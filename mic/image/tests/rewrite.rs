//! Rewritten instructions do what the originals do, as judged by the host's processor.

#![cfg(target_arch = "x86_64")]

#[path = "../build/rewrite.rs"]
mod rewrite;

use std::fs;
use std::path::Path;
use std::process::Command;

use rewrite::for_knights_corner;

/// Runs each pair of functions on every pair of values. A function leaves its result and its flags in `out`.
const JUDGE: &str = r#"
    core::arch::global_asm!(include_str!("pairs.s"), options(att_syntax, raw));
    type Function = extern "sysv64" fn(u64, u64, out: &mut [u64; 2]);
    unsafe extern "C" { safe static PAIRS: [[Function; 2]; include!("count")]; }
    fn main() {
        let values = [0, 1, 3, 0x8000, 0x7fff_ffff, 0x8000_0000, 1 << 32, 1 << 63, 0x1234_5678_9abc_0000, !0];
        for (index, pair) in PAIRS.iter().enumerate() {
            for (a, b) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
                let [original, rewritten] = pair.map(|function| { let mut out = [0; 2]; function(a, b, &mut out); out });
                assert_eq!(original, rewritten, "pair {index} on {a:#x} and {b:#x}");
            }
        }
    }"#;

/// The body of a function that ends with `instruction`'s result, and those flags that are in `flags`.
fn body(setup: &str, instruction: &str, flags: u16) -> String {
    let finish = format!("pushfq\npopq %rcx\nandl ${flags}, %ecx\nmovq %rax, (%rdx)\nmovq %rcx, 8(%rdx)\nretq\n");
    format!("movq %rdi, (%rdx)\nmovq %rsi, %rax\n{setup}\n\t{instruction}\n{finish}")
}

/// Originals, and bodies to rewrite that must match them.
fn pairs() -> Vec<[String; 2]> {
    const ARITHMETIC_FLAGS: u16 = 0x8d5;
    const ZERO_FLAG: u16 = 0x40;
    let mut pairs = Vec::new();
    for (size, source, destination) in [("w", "%di", "%ax"), ("l", "%edi", "%eax"), ("q", "%rdi", "%rax")] {
        for operands in [source, "(%rdx)"].map(|source| format!("{source}, {destination}")) {
            for condition in "o no b ae e ne be a s ns p np l ge le g".split(' ') {
                let body = body("cmpq %rsi, %rdi", &format!("cmov{condition}{size}\t{operands}"), ARITHMETIC_FLAGS);
                pairs.push([body.clone(), body]);
            }
            for (prefix, scan) in [("", "bsr"), ("", "bsf"), ("rep\t\t", "bsf")] {
                // LLVM gives a 32-bit scan a 32-bit fallback.
                let setup = if size == "l" { "movl %eax, %eax" } else { "" };
                pairs.push(
                    ["", prefix].map(|prefix| body(setup, &format!("{prefix}{scan}{size}\t{operands}"), ZERO_FLAG)),
                );
            }
        }
    }
    pairs
}

/// Makes every scan of zero fatal, as if the card kept nothing.
fn distrust_scans(assembly: &str) -> String {
    let line = |line: &str| match line.trim().strip_prefix("bs").and_then(|rest| rest[1..].rsplit_once(", ")) {
        Some((size_and_source, _)) => {
            format!("cmp{} $0,{}\njne 1f\nud2\n1:\n{line}\n", &size_and_source[..1], &size_and_source[1..])
        }
        None => format!("{line}\n"),
    };
    assembly.lines().map(line).collect()
}

#[test]
fn moves_and_scans_keep_their_meaning() {
    let pairs = pairs();
    let functions = |side: usize| -> String {
        pairs.iter().enumerate().map(|(index, pair)| format!("side{side}_{index}:\n{}", pair[side])).collect()
    };
    let rewritten = for_knights_corner(&functions(1)).unwrap();
    assert!(!rewritten.contains("cmov") && !rewritten.contains("rep"));
    let table: String = (0..pairs.len()).map(|index| format!(".quad side0_{index}, side1_{index}\n")).collect();
    let data = format!(".data\n.balign 8\n.globl PAIRS\nPAIRS:\n{table}");

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rewrite");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("pairs.s"), functions(0) + &distrust_scans(&rewritten) + &data).unwrap();
    fs::write(folder.join("count"), pairs.len().to_string()).unwrap();
    fs::write(folder.join("judge.rs"), JUDGE).unwrap();
    let mut compile = Command::new("rustc");
    compile.args(["--edition=2024", "judge.rs"]).current_dir(&folder);
    for mut command in [compile, Command::new(folder.join("judge"))] {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn what_has_no_equivalent_is_refused() {
    for line in ["movaps\t%xmm0, (%rdi)", "fucomi\t%st(1), %st", "mfence", "popcntq\t%rdi, %rax", "cmovzl\t%eax, %ecx"]
    {
        assert_eq!(for_knights_corner(&format!("\tretq\n\t{line}\n")), Err(line));
    }
}

#[test]
fn names_and_text_are_left_alone() {
    let assembly = "fork:\ncmov_table:\n\t.ascii\t\"pause %xmm0\"\n\tcallq\tbsf\n\trep;movsq (%rsi), %es:(%rdi)\n";
    assert_eq!(for_knights_corner(assembly).as_deref(), Ok(assembly));
}
