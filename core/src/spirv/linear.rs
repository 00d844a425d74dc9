//! Vectors and matrices as algebra.

use spirv::Op;

use super::dispatch::Operation;
use super::error::{Result, require};
use super::math::Math;
use super::translator::Translator;
use super::types::Kind;
use super::values::{MISMATCH, Numbers};
use crate::ir::Value;

#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub entries: Numbers,
    pub rows: usize,
}

impl Matrix {
    pub fn columns(&self) -> usize {
        self.entries.len() / self.rows
    }

    fn from_fn(columns: usize, rows: usize, entry: impl Fn(usize, usize) -> Value) -> Self {
        Self { entries: (0..columns * rows).map(|index| entry(index / rows, index % rows)).collect(), rows }
    }

    fn at(&self, column: usize, row: usize) -> Value {
        self.entries[column * self.rows + row]
    }

    fn transposed(&self) -> Self {
        Self::from_fn(self.rows, self.columns(), |column, row| self.at(row, column))
    }

    fn without(&self, column: usize, row: usize) -> Self {
        let entry = |c, r| self.at(c + usize::from(c >= column), r + usize::from(r >= row));
        Self::from_fn(self.rows - 1, self.rows - 1, entry)
    }
}

impl Math<'_, '_> {
    fn sum(self, terms: impl Iterator<Item = Value>) -> Value {
        terms.reduce(|sum, term| self.add(sum, term)).unwrap_or(Value::NONE)
    }

    pub fn dot(self, xs: &[Value], ys: &[Value]) -> Value {
        self.sum(xs.iter().zip(ys).map(|(&x, &y)| self.mul(x, y)))
    }

    pub fn length(self, xs: &[Value]) -> Value {
        match *xs {
            [x] => self.b.fabs(x),
            _ => self.sqrt(self.dot(xs, xs)),
        }
    }

    pub fn normalize(self, xs: &Numbers) -> Numbers {
        let scale = self.unary(crate::ir::Op::InverseSqrt, self.dot(xs, xs));
        xs.map(|x| self.mul(x, scale))
    }

    pub fn cross(self, xs: &[Value], ys: &[Value]) -> Numbers {
        let component = |(i, j): (usize, usize)| self.sub(self.mul(xs[i], ys[j]), self.mul(ys[i], xs[j]));
        [(1, 2), (2, 0), (0, 1)].into_iter().map(component).collect()
    }

    pub fn reflect(self, incident: &Numbers, normal: &Numbers) -> Numbers {
        let scale = self.mul(self.dot(normal, incident), 2.0);
        incident.zip(normal, |i, n| self.sub(i, self.mul(scale, n)))
    }

    pub fn refract(self, incident: &Numbers, normal: &Numbers, eta: Value) -> Numbers {
        let cosine = self.dot(normal, incident);
        let k = self.complement(self.mul(self.mul(eta, eta), self.complement(self.mul(cosine, cosine))));
        let (scale, is_total) = (self.add(self.mul(eta, cosine), self.sqrt(k)), self.b.flt(k, 0.0));
        let refracted = |i, n| self.sub(self.mul(eta, i), self.mul(scale, n));
        incident.zip(normal, |i, n| self.b.select(is_total, self.like(i, 0.0), refracted(i, n)))
    }

    /// Of a square matrix.
    pub fn determinant(self, matrix: &Matrix) -> Value {
        let one = |m: &Matrix| m.entries[0];
        let two = |m: &Matrix| self.expand(m, &one);
        let three = |m: &Matrix| self.expand(m, &two);
        match matrix.rows {
            1 => one(matrix),
            2 => two(matrix),
            3 => three(matrix),
            _ => self.expand(matrix, &three),
        }
    }

    /// Expands a determinant along the first column.
    fn expand(self, matrix: &Matrix, minor: &dyn Fn(&Matrix) -> Value) -> Value {
        let term = |row| self.mul(matrix.at(0, row), minor(&matrix.without(0, row)));
        (1..matrix.rows)
            .fold(term(0), |sum, row| if row % 2 == 0 { self.add(sum, term(row)) } else { self.sub(sum, term(row)) })
    }

    /// Of a square matrix.
    pub fn inverse(self, matrix: &Matrix) -> Numbers {
        let scale = self.reciprocal(self.determinant(matrix));
        let scales = [scale, self.b.fneg(scale)];
        let entry = |column, row| self.mul(self.determinant(&matrix.without(row, column)), scales[(row + column) % 2]);
        Matrix::from_fn(matrix.rows, matrix.rows, entry).entries
    }
}

impl Translator<'_, '_, '_> {
    /// A vector counts as one column.
    pub(super) fn matrix(&mut self, id: u32) -> Result<Matrix> {
        let entries = self.floats(id)?;
        let columns = match self.info(self.type_of(id)?).kind {
            Kind::Matrix { len, .. } => len as usize,
            _ => 1,
        };
        Ok(Matrix { entries, rows: entries.len() / columns })
    }

    pub(super) fn transpose(&mut self, operation: Operation) -> Result {
        let matrix = self.matrix(operation.operands.take::<1>()?[0])?;
        self.define(operation, &matrix.transposed().entries)
    }

    pub(super) fn product(&mut self, operation: Operation) -> Result {
        let math = self.math(operation);
        let [left, right] = operation.operands.take()?;
        let (left, right) = (self.matrix(left)?, self.matrix(right)?);
        let (left, right) = match operation.op {
            Op::VectorTimesScalar | Op::MatrixTimesScalar => (Matrix { rows: left.entries.len(), ..left }, right),
            Op::VectorTimesMatrix | Op::Dot => (left.transposed(), right),
            Op::OuterProduct => (left, right.transposed()),
            _ => (left, right),
        };
        require(left.columns() == right.rows && self.b.ty(left.entries[0]) == self.b.ty(right.entries[0]), MISMATCH)?;
        let entry = |column, row| math.sum((0..right.rows).map(|at| math.mul(left.at(at, row), right.at(column, at))));
        self.define(operation, &Matrix::from_fn(right.columns(), left.rows, entry).entries)
    }
}
