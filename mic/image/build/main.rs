//! Builds the daemon for the card.
//!
//! Rust has no target for Knights Corner, whose scalar instructions are those of x86-64 less a few. So this compiles
//! the daemon to x86-64 assembly without SSE, rewrites those few, assembles and links the result, and marks the file
//! as the card's.

mod rewrite;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

const FLAGS: [&str; 3] = ["-Ctarget-cpu=x86-64", "-Ctarget-feature=-sse,-sse2", "-Crelocation-model=static"];
/// The place of `e_machine` in an ELF file, and the one value that the card's kernel loads.
const MACHINE_OFFSET: usize = 18;
const EM_K1OM: u16 = 181;
/// Cargo's own list of inputs leaves these out.
const MANIFESTS: [&str; 5] = ["Cargo.toml", "Cargo.lock", "core/Cargo.toml", "os-linux/Cargo.toml", "mic/Cargo.toml"];

fn variable(name: &str) -> Result<OsString> {
    env::var_os(name).with_context(|| format!("Cargo did not set {name}"))
}

/// Gives the standard output.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn watch(path: impl AsRef<Path>) {
    println!("cargo::rerun-if-changed={}", path.as_ref().display());
}

/// The daemon is the same under every profile and under clippy, so all of them share one folder where they can.
fn cargo_folder(out: &Path) -> PathBuf {
    let builds = out.ancestors().nth(2).filter(|builds| builds.ends_with("build"));
    builds.and_then(|builds| builds.ancestors().nth(2)).unwrap_or(out).join("mic")
}

/// Gives the assembly of the whole program.
fn compile(target: &str, out: &Path) -> Result<String> {
    let package = PathBuf::from(variable("CARGO_MANIFEST_DIR")?);
    let workspace = package.ancestors().nth(2).context("there is no workspace")?;
    let folder = cargo_folder(out);
    let assembly = folder.join("scoria-mic.s");
    let path = assembly.to_str().filter(|path| !path.contains(','));
    let path =
        path.context("rustc cannot write assembly under this path; set CARGO_TARGET_DIR to one with no comma")?;
    let mut cargo = Command::new(variable("CARGO")?);
    cargo.args(["rustc", "--locked", "--quiet", "--package=scoria-mic", "--features=executable", "--profile=card"]);
    cargo.args(["--crate-type=staticlib", "--target", target, "--", &format!("--emit=asm={path}")]);
    // Each overrides what the user or clippy has chosen for the host, in the environment or in a file.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", FLAGS.join("\x1f")).env("CARGO_INCREMENTAL", "0");
    cargo.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "");
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    run(cargo.env("CARGO_BUILD_DEP_INFO_BASEDIR", workspace).current_dir(workspace))?;

    // One rule of a makefile, in which a backslash marks the spaces within names.
    let rule = fs::read_to_string(folder.join(target).join("card/libscoria_mic.d"))?.replace("\\ ", "\0");
    let sources = rule.trim_end().split(' ').skip(1).map(|source| source.replace('\0', " "));
    // What the inner build generates is newer than the start of this one, and would never look fresh.
    let sources = sources.chain(MANIFESTS.map(String::from)).map(|source| workspace.join(source));
    sources.filter(|source| !source.starts_with(&folder)).for_each(watch);
    Ok(fs::read_to_string(&assembly)?)
}

fn assemble(target: &str, out: &Path, assembly: &str) -> Result<()> {
    const WRAPPER: &str = r#"#![no_std] core::arch::global_asm!(include_str!("card.s"), options(att_syntax, raw));"#;
    fs::write(out.join("card.s"), assembly)?;
    fs::write(out.join("card.rs"), WRAPPER)?;
    let arguments = ["--edition=2024", "--crate-type=lib", "--emit=obj", "--target", target, "card.rs"];
    run(Command::new(variable("RUSTC")?).args(arguments).current_dir(out)).map(drop)
}

fn link(out: &Path) -> Result<Vec<u8>> {
    let libraries = run(Command::new(variable("RUSTC")?).arg("--print=target-libdir"))?;
    let bundled = Path::new(libraries.trim_end()).with_file_name("bin/rust-lld");
    // Distributions leave it out of their Rust, which then links with the system's.
    let mut linker = Command::new(if bundled.exists() { &bundled } else { Path::new("ld") });
    if bundled.exists() {
        linker.args(["-flavor", "gnu"]);
    }
    run(linker.args(["-static", "--gc-sections", "-z", "noexecstack", "card.o", "-o", "card.elf"]).current_dir(out))?;
    Ok(fs::read(out.join("card.elf"))?)
}

fn build(out: &Path) -> Result<()> {
    let target = env::var("TARGET")?;
    let assembly = compile(&target, out)?;
    match rewrite::for_knights_corner(&assembly) {
        Ok(assembly) => assemble(&target, out, &assembly)?,
        Err(line) => bail!("rustc has emitted an instruction that the card lacks: {line}"),
    }
    let mut executable = link(out)?;
    executable[MACHINE_OFFSET..][..2].copy_from_slice(&EM_K1OM.to_le_bytes());
    Ok(fs::write(out.join("scoria-mic"), executable)?)
}

fn main() -> Result<()> {
    let out = PathBuf::from(variable("OUT_DIR")?);
    watch("build");
    let expression = if variable("CARGO_CFG_TARGET_ARCH")? != "x86_64" {
        r#"Err("the card needs an x86-64 host")"#.into()
    } else if let Err(error) = build(&out) {
        // The other devices need no card executable, so the build goes on, and tries again next time.
        watch(out.join("never-written"));
        let reason = format!("{error:#}");
        println!("cargo::warning=this build will not run on a Xeon Phi card:");
        reason.lines().for_each(|line| println!("cargo::warning={line}"));
        format!("Err({reason:?})")
    } else {
        r#"Ok(include_bytes!("scoria-mic"))"#.into()
    };
    Ok(fs::write(out.join("executable.rs"), expression)?)
}
