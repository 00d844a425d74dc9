//! Puts a dependency's shared library inside an executable.
//!
//! Cargo writes a package's `cdylib` beside its `rlib`, and both before it compiles an executable that depends on
//! them. It tells only the compiler where, which is why this is a macro and not a build script. Nothing is built
//! twice, and profile, target and directory layout are all whatever Cargo chose.

use std::env;

use proc_macro::TokenStream;

/// The bytes of the shared library of the named dependency, whose crate types are `cdylib` and `rlib`.
///
/// They are empty where no code is made, as in `cargo check`.
#[proc_macro]
pub fn shared_library(dependency: TokenStream) -> TokenStream {
    let arguments: Vec<_> = env::args_os().filter_map(|argument| argument.into_string().ok()).collect();
    let links = arguments.iter().any(|argument| argument.starts_with("--emit=") && argument.contains("link"));
    let prefix = format!("{dependency}=");
    let stem = arguments.iter().find_map(|argument| argument.strip_prefix(&prefix)?.strip_suffix(".rlib"));
    let expansion = match stem {
        Some(stem) => format!("include_bytes!({:?})", format!("{stem}.so")),
        None if links => format!("compile_error!(\"the compiler was given no rlib for {dependency}\")"),
        None => "&[]".to_owned(),
    };
    expansion.parse().expect("each expansion is an expression")
}
