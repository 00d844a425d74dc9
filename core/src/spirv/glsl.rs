//! The GLSL.std.450 instruction set.

use core::f64::consts::PI;

use spirv::GlslStd450Op as Glsl;

use super::arithmetic::unpack_fields;
use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::linear::Matrix;
use super::math::Math;
use super::translator::Translator;
use super::types::Kind;
use super::types::Number::{Float, Integer};
use super::values::{MISMATCH, Numbers, WRONG_RESULT};
use crate::ir::{Builder, Op, Type, Value};

/// The index of the highest bit that is set, or -1.
pub(super) fn highest_bit(b: &Builder, x: Value) -> Value {
    let width = b.ty(x);
    b.sub(b.constant(width, (width.bits() - 1).into()), b.unary(Op::LeadingZeros, x))
}

/// The functions of one operand that exist at 16 and 32 bits only.
fn transcendental<'a, 'w>(function: Glsl) -> Option<fn(Math<'a, 'w>, Value) -> Value> {
    Some(match function {
        Glsl::Sin => |math, x| math.unary(Op::Sin, x),
        Glsl::Cos => |math, x| math.unary(Op::Cos, x),
        Glsl::Exp2 => |math, x| math.unary(Op::Exp2, x),
        Glsl::Log2 => |math, x| math.unary(Op::Log2, x),
        Glsl::Tan => Math::tan,
        Glsl::Asin => Math::asin,
        Glsl::Acos => Math::acos,
        Glsl::Atan => Math::atan,
        Glsl::Sinh => Math::sinh,
        Glsl::Cosh => Math::cosh,
        Glsl::Tanh => Math::tanh,
        Glsl::Asinh => Math::asinh,
        Glsl::Acosh => Math::acosh,
        Glsl::Atanh => Math::atanh,
        Glsl::Exp => Math::exp,
        Glsl::Log => Math::log,
        _ => return None,
    })
}

/// The bits of each field of a normalised packing, and whether it is signed.
fn normalised_fields(function: Glsl) -> (u32, bool) {
    match function {
        Glsl::PackSnorm4x8 | Glsl::UnpackSnorm4x8 => (8, true),
        Glsl::PackUnorm4x8 | Glsl::UnpackUnorm4x8 => (8, false),
        Glsl::PackSnorm2x16 | Glsl::UnpackSnorm2x16 => (16, true),
        _ => (16, false),
    }
}

fn largest_field(bits: u32, signed: bool) -> f64 {
    f64::from((1u32 << (bits - u32::from(signed))) - 1)
}

impl Translator<'_, '_, '_> {
    pub(super) fn extended(&mut self, operation: Operation) -> Result {
        use Glsl::*;
        let ([_, number], operands) = operation.operands.split()?;
        let function = Glsl::from_u32(number).ok_or(Cause::Unknown("GLSL.std.450 instruction", number))?;
        let operation = Operation { operands, ..operation };
        match function {
            SAbs | SSign | UMin | SMin | UMax | SMax | UClamp | SClamp | FindILsb | FindSMsb | FindUMsb => {
                self.integer_function(operation, function)
            }
            Length | Distance | Cross | Normalize | FaceForward | Reflect | Refract | Determinant | MatrixInverse => {
                self.geometric_function(operation, function)
            }
            Modf | ModfStruct | Frexp | FrexpStruct => self.decompose(operation, function),
            InterpolateAtCentroid | InterpolateAtSample | InterpolateAtOffset => self.interpolate(operation, function),
            Ldexp => self.ldexp(operation),
            PackSnorm4x8 | PackUnorm4x8 | PackSnorm2x16 | PackUnorm2x16 | PackHalf2x16 => {
                self.pack(operation, function)
            }
            UnpackSnorm4x8 | UnpackUnorm4x8 | UnpackSnorm2x16 | UnpackUnorm2x16 | UnpackHalf2x16 => {
                self.unpack(operation, function)
            }
            PackDouble2x32 | UnpackDouble2x32 => self.convert(Operation { op: spirv::Op::Bitcast, ..operation }),
            _ => self.float_function(operation, function),
        }
    }

    fn integer_function(&mut self, operation: Operation, function: Glsl) -> Result {
        let b = self.b;
        let width = self.result_width_of(operation, Integer)?;
        let mut unary = |compute: &dyn Fn(Value) -> Value| {
            self.componentwise(operation, Integer, &|[x]| b.resize(compute(x), width, true))
        };
        match function {
            Glsl::SAbs => unary(&|x| b.smax(x, b.neg(x))),
            Glsl::SSign => unary(&|x| b.smin(b.smax(x, -1), 1)),
            Glsl::FindILsb => unary(&|x| b.select(b.ne(x, 0), b.unary(Op::TrailingZeros, x), -1)),
            Glsl::FindUMsb => unary(&|x| highest_bit(b, x)),
            Glsl::FindSMsb => unary(&|x| highest_bit(b, b.xor(x, b.sshr(x, b.ty(x).bits().saturating_sub(1))))),
            Glsl::UMin => self.componentwise(operation, Integer, &|[x, y]| b.umin(x, y)),
            Glsl::SMin => self.componentwise(operation, Integer, &|[x, y]| b.smin(x, y)),
            Glsl::UMax => self.componentwise(operation, Integer, &|[x, y]| b.umax(x, y)),
            Glsl::SMax => self.componentwise(operation, Integer, &|[x, y]| b.smax(x, y)),
            Glsl::UClamp => self.componentwise(operation, Integer, &|[x, low, high]| b.umin(b.umax(x, low), high)),
            _ => self.componentwise(operation, Integer, &|[x, low, high]| b.smin(b.smax(x, low), high)),
        }
    }

    fn float_function(&mut self, operation: Operation, function: Glsl) -> Result {
        let (b, math) = (self.b, self.math(operation));
        let mut unary = |compute: &dyn Fn(Value) -> Value| self.componentwise(operation, Float, &|[x]| compute(x));
        if let Some(compute) = transcendental(function) {
            return unary(&|x| math.in_single([x], |[x]| compute(math, x)));
        }
        match function {
            Glsl::Round | Glsl::RoundEven => unary(&|x| b.round_even(x)),
            Glsl::Trunc => unary(&|x| b.trunc(x)),
            Glsl::Floor => unary(&|x| b.floor(x)),
            Glsl::Ceil => unary(&|x| b.unary(Op::Ceil, x)),
            Glsl::Fract => unary(&|x| math.sub(x, b.floor(x))),
            Glsl::FAbs => unary(&|x| b.fabs(x)),
            Glsl::FSign => unary(&|x| math.sign(x)),
            Glsl::Sqrt => unary(&|x| math.sqrt(x)),
            Glsl::InverseSqrt => unary(&|x| math.unary(Op::InverseSqrt, x)),
            Glsl::Radians => unary(&|x| math.mul(x, PI / 180.0)),
            Glsl::Degrees => unary(&|x| math.mul(x, 180.0 / PI)),
            Glsl::FClamp | Glsl::NClamp | Glsl::FMix | Glsl::SmoothStep | Glsl::Fma => {
                self.ternary_function(operation, function)
            }
            _ => self.binary_function(operation, function),
        }
    }

    fn binary_function(&mut self, operation: Operation, function: Glsl) -> Result {
        let (b, math) = (self.b, self.math(operation));
        let mut binary = |compute: &dyn Fn([Value; 2]) -> Value| self.componentwise(operation, Float, compute);
        match function {
            Glsl::Atan2 => binary(&|pair| math.in_single(pair, |[y, x]| math.atan2(y, x))),
            Glsl::Pow => binary(&|pair| math.in_single(pair, |[x, y]| math.pow(x, y))),
            Glsl::FMin => binary(&|[x, y]| math.extreme(Op::FMin, x, y)),
            Glsl::FMax => binary(&|[x, y]| math.extreme(Op::FMax, x, y)),
            Glsl::NMin => binary(&|[x, y]| math.numeric_extreme(Op::FMin, x, y)),
            Glsl::NMax => binary(&|[x, y]| math.numeric_extreme(Op::FMax, x, y)),
            Glsl::Step => binary(&|[edge, x]| b.select(b.flt(x, edge), math.like(x, 0.0), 1.0)),
            _ => Cause::Unsupported("IMix").into(),
        }
    }

    fn ternary_function(&mut self, operation: Operation, function: Glsl) -> Result {
        let math = self.math(operation);
        self.componentwise(operation, Float, &|all @ [x, y, z]| match function {
            Glsl::FClamp => math.extreme(Op::FMin, math.extreme(Op::FMax, x, y), z),
            Glsl::NClamp => math.numeric_extreme(Op::FMin, math.numeric_extreme(Op::FMax, x, y), z),
            Glsl::FMix => math.widened(all, |[x, y, weight]| math.mix(x, y, weight)),
            Glsl::SmoothStep => math.widened(all, |[low, high, x]| math.smooth_step(low, high, x)),
            _ => math.fma(x, y, z),
        })
    }

    /// The first `N` operands, floats of one type, at 32 bits or more.
    fn widened<const N: usize>(&mut self, operation: Operation) -> Result<[Numbers; N]> {
        let math = self.math(operation);
        Ok(self.alike(operation, Float)?.map(|numbers| numbers.map(|x| math.widen(x))))
    }

    fn geometric_function(&mut self, operation: Operation, function: Glsl) -> Result {
        let (b, math) = (self.b, self.math(operation));
        let width = self.result_width_of(operation, Float)?;
        let result = match function {
            Glsl::Length => Numbers::one(math.length(&self.widened::<1>(operation)?[0])),
            Glsl::Normalize => math.normalize(&self.widened::<1>(operation)?[0]),
            Glsl::Distance => {
                let [from, to] = self.widened(operation)?;
                Numbers::one(math.length(&from.zip(&to, |x, y| math.sub(x, y))))
            }
            Glsl::Cross => {
                let [xs, ys] = self.widened(operation)?;
                require(xs.len() == 3, "a cross product needs three components")?;
                math.cross(&xs, &ys)
            }
            Glsl::FaceForward => {
                let [normal, incident, reference] = self.widened(operation)?;
                let faces = b.flt(math.dot(&reference, &incident), 0.0);
                normal.map(|n| b.select(faces, n, b.fneg(n)))
            }
            Glsl::Reflect => self.widened(operation).map(|[incident, normal]| math.reflect(&incident, &normal))?,
            Glsl::Refract => {
                let [incident, normal] = self.widened(operation)?;
                let eta = self.scalar(operation.operands.take::<3>()?[2], Float)?;
                math.refract(&incident, &normal, math.resize(eta, b.ty(normal[0])))
            }
            _ => {
                let matrix = self.matrix(operation.operands.take::<1>()?[0])?;
                require(matrix.rows > 1 && matrix.rows == matrix.columns(), "the matrix is not square")?;
                let matrix = Matrix { entries: matrix.entries.map(|x| math.widen(x)), ..matrix };
                if function == Glsl::Determinant {
                    Numbers::one(math.determinant(&matrix))
                } else {
                    math.inverse(&matrix)
                }
            }
        };
        self.define(operation, &result.map(|x| math.resize(x, width)))
    }

    /// `Modf` and `Frexp`, whose second result goes through a pointer or into a struct.
    fn decompose(&mut self, operation: Operation, function: Glsl) -> Result {
        let (b, math) = (self.b, self.math(operation));
        let [xs] = self.alike(operation, Float)?;
        let pointer = match function {
            Glsl::Modf | Glsl::Frexp => Some(self.pointer(operation.operands.take::<2>()?[1])?),
            _ => None,
        };
        let second_type = match (pointer, self.info(operation.ty).kind) {
            (Some(pointer), _) => pointer.place.ty,
            (None, Kind::Struct(members)) if members.len == 2 => self.members[members.indices().end - 1].ty,
            _ => return Cause::Invalid(WRONG_RESULT).into(),
        };
        let pair = if matches!(function, Glsl::Modf | Glsl::ModfStruct) {
            [xs.map(|x| math.fraction(x)), xs.map(|x| b.trunc(x))]
        } else {
            let width = self.result_width_of(Operation { ty: second_type, ..operation }, Integer)?;
            let parts: Numbers = xs.iter().flat_map(|&x| math.frexp(x)).collect();
            let exponents = parts.iter().skip(1).step_by(2).map(|&exponent| b.resize(exponent, width, true));
            [parts.iter().copied().step_by(2).collect(), exponents.collect()]
        };
        let Some(pointer) = pointer else { return self.define_pair(operation, pair) };
        require(pair[1].len() == self.info(second_type).scalars as usize, MISMATCH)?;
        let second = self.begin_object(second_type);
        self.scalars.extend_from_slice(&pair[1])?;
        self.write(pointer, second)?;
        self.define(operation, &pair[0])
    }

    fn ldexp(&mut self, operation: Operation) -> Result {
        let math = self.math(operation);
        let [xs, exponents] = operation.operands.take()?;
        let (xs, exponents) = (self.floats(xs)?, self.integers(exponents)?);
        require(xs.len() == exponents.len(), MISMATCH)?;
        self.define(operation, &xs.zip(&exponents, |x, exponent| math.ldexp(x, exponent)))
    }

    fn pack(&mut self, operation: Operation, function: Glsl) -> Result {
        let (b, math) = (self.b, self.math(operation));
        let [xs] = self.alike(operation, Float)?;
        let (bits, signed) = normalised_fields(function);
        require(b.ty(xs[0]) == Type::B32 && xs.len() as u32 * bits == 32, "the vector does not fit this packing")?;
        let fields = xs.map(|x| {
            if function == Glsl::PackHalf2x16 {
                return b.convert(Op::ToHalf, Type::B32, x);
            }
            let scaled = math.mul(math.clamp(x, if signed { -1.0 } else { 0.0 }, 1.0), largest_field(bits, signed));
            let field = b.convert(Op::FToS, Type::B32, b.round_even(scaled));
            if signed { b.and(field, (1u32 << bits) - 1) } else { field }
        });
        let packed = (1u32..).zip(&fields[1..]).fold(fields[0], |low, (at, &field)| b.or(low, b.shl(field, at * bits)));
        self.define(operation, &[packed])
    }

    fn unpack(&mut self, operation: Operation, function: Glsl) -> Result {
        let (b, math) = (self.b, self.math(operation));
        let packed = self.amount(operation.operands.take::<1>()?[0], Type::B32)?;
        if function == Glsl::UnpackHalf2x16 {
            return self
                .define(operation, &[packed, b.ushr(packed, 16)].map(|x| b.convert(Op::FromHalf, Type::B32, x)));
        }
        let (bits, signed) = normalised_fields(function);
        // Multiplying is within the precision of a division, and still takes the largest field to exactly 1.
        let scale = 1.0 / largest_field(bits, signed);
        let results = unpack_fields(b, packed, bits, signed).map(|field| {
            let x = math.mul(b.convert(Op::SToF, Type::B32, field), scale);
            if signed { b.fmax(x, -1.0) } else { x }
        });
        self.define(operation, &results)
    }
}
