//! Execution modes that take away a driver's freedom to round and flush as it likes.

use spirv::{Capability, ExecutionMode};

use super::{Operation, Want};
use crate::case::Cases;
use crate::scalar::Scalar::Float;
use crate::scalar::{F32, FLOATS, I32, Scalar, U32};

type Arithmetic = fn(f64, f64) -> f64;

pub fn add(cases: &mut Cases) {
    let nearest = (Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE);
    let pairs = [(F32, Float(16)), (Float(64), Float(16)), (Float(64), F32), (I32, Float(16)), (I32, F32), (U32, F32)];
    for (from, to) in pairs {
        let mut operation = Operation { modes: modes(&[nearest], to), ..Operation::new(from, to, "a") };
        if let Float(_) = from {
            let ties = [0.5, 1.5, -0.5, -1.5].map(|ulps: f64| from.nearest(ulps.signum() + ulps * to.ulp(1.0)));
            operation.edges.extend(ties.iter().flat_map(|&tie| [tie - 1, tie, tie + 1]));
        }
        operation.add(cases, &format!("nearest_{to}"), move |[a]| {
            let value = from.float(a);
            (value.abs() >= to.least_normal()).then(|| rounded(to, value)).flatten()
        });
    }

    let preserve = (Capability::DenormPreserve, ExecutionMode::DenormPreserve);
    let table: [(&str, &str, Arithmetic); 3] =
        [("add", "a + b", |a, b| a + b), ("multiply", "a * b", |a, b| a * b), ("max", "max(a, b)", f64::max)];
    for scalar in FLOATS {
        for (name, code, reference) in table {
            let mut operation = Operation::new(scalar, scalar, code);
            operation.modes = modes(&[nearest, preserve], scalar);
            operation.edges.extend([1, 3, scalar.nearest(scalar.least_normal()) - 1]);
            operation.add(cases, &format!("subnormal_{name}"), move |[a, b]| {
                rounded(scalar, reference(scalar.float(a), scalar.float(b)))
            });
        }
    }
}

fn modes(modes: &[(Capability, ExecutionMode)], scalar: Scalar) -> String {
    let declare = |&(capability, mode): &(Capability, ExecutionMode)| {
        format!("spirv_execution_mode(capabilities = [{}], {}, {});", capability as u32, mode as u32, scalar.bits())
    };
    modes.iter().map(declare).collect()
}

fn rounded(scalar: Scalar, value: f64) -> Option<Want> {
    Some(scalar.float(scalar.nearest(value))).filter(|value| value.is_finite()).map(Want::exactly)
}
