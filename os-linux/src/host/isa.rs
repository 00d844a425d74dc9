//! Which code this processor can run.

use scoria_core::abi::Isa;

pub const INTERPRETER: Isa = Isa::Interpreter { subgroup_size: 8 };

/// Every code path, best first.
pub const ALL: [Isa; 3] = [Isa::Avx512, Isa::Avx2, INTERPRETER];

/// The word for `isa` in `SCORIA_ISA`.
pub const fn name(isa: Isa) -> &'static str {
    match isa {
        Isa::Avx512 => "avx512",
        Isa::Avx2 => "avx2",
        Isa::Imci => "imci",
        Isa::Gen9(_) => "gen9",
        Isa::Interpreter { .. } => "interp",
    }
}

/// The best code path of this processor. [`missing_feature`] says what rules out each better one.
pub fn best() -> Isa {
    ALL.into_iter().find(|&isa| missing_feature(isa).is_none()).unwrap_or(INTERPRETER)
}

/// The first processor feature that `isa` needs and this host lacks.
#[cfg(target_arch = "x86_64")]
pub fn missing_feature(isa: Isa) -> Option<&'static str> {
    macro_rules! first_missing {
        ($($feature:tt),*) => {
            None$(.or((!std::arch::is_x86_feature_detected!($feature)).then_some($feature)))*
        };
    }
    match isa {
        Isa::Avx512 => first_missing!("avx512f", "avx512bw", "avx512dq", "avx512vl").or(missing_feature(Isa::Avx2)),
        Isa::Avx2 => first_missing!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt"),
        Isa::Gen9(_) => Some("Intel graphics"),
        Isa::Interpreter { .. } => None,
        _ => Some("another device"),
    }
}

/// The first processor feature that `isa` needs and this host lacks.
#[cfg(not(target_arch = "x86_64"))]
pub fn missing_feature(isa: Isa) -> Option<&'static str> {
    (!matches!(isa, Isa::Interpreter { .. })).then_some("x86-64")
}
