//! A module of the core uses only those declared above it in `lib.rs`.

use std::fs;
use std::path::Path;

/// The top-level modules that a file `depth` modules below the root names, through `crate::` or enough `super::`.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let code: Vec<_> = source.lines().map(|line| line.split("//").next().unwrap_or(line)).collect();
    let code = code.join(" ").replace(&"super::".repeat(depth), "crate::");
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        // Keeps the first name of the path, or of each path in its braces.
        let mut nesting = 0;
        let outermost = path.chars().map_while(|c| {
            nesting += i32::from(c == '{') - i32::from(c == '}');
            (nesting > 0 || is_name(c)).then_some(if nesting > 1 || c == '{' { ' ' } else { c })
        });
        let outermost: String = outermost.collect();
        names.extend(outermost.split(',').map(|path| path.trim().chars().take_while(|&c| is_name(c)).collect()));
    }
    names
}

/// Checks the module whose file or folder is at `path`, and gives the number of files read.
fn check(path: &Path, depth: usize, later: &[&str]) -> usize {
    if path.is_dir() {
        let children = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return children.map(|child| check(&child, depth + usize::from(!child.ends_with("mod.rs")), later)).sum();
    }
    if !path.exists() || path.extension().is_none_or(|extension| extension != "rs") {
        return 0;
    }
    for name in imports(&fs::read_to_string(path).unwrap(), depth) {
        assert!(!later.contains(&name.as_str()), "{} uses `{name}`, which is declared below it", path.display());
    }
    1
}

#[test]
fn modules_use_only_those_above_them() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let declarations = lib.lines().filter(|line| !line.starts_with("//"));
    let modules: Vec<_> = declarations.filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    assert!(modules.contains(&"ir"));
    for (position, module) in modules.iter().enumerate() {
        let (folder, later) = (root.join(module), &modules[position + 1..]);
        assert!(check(&folder, 1, later) + check(&folder.with_extension("rs"), 1, later) > 0, "{module} has no file");
    }
}

#[test]
fn every_spelling_of_an_import_is_seen() {
    let source = "use crate::a::B; // crate::no\nuse crate::{c::{no, E}, f};\nlet x = super::super::g::h(super::no);";
    assert_eq!(imports(source, 2), ["a", "c", "f", "g"]);
}
